//! Who could yet wake a test whose thread is asleep.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use crate::backend::sim::threads::{Activity, Look, Thread, name_of_crew, name_of_test};
use crate::support::lock;

/// A point in the order of things in this process. No two are equal.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Moment(u64);

impl Moment {
    pub fn now() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self(NEXT.fetch_add(1, SeqCst))
    }
}

/// The runs that are bound to end, and so to give up any lock that they hold, by their starts.
static LIVELY: Mutex<BTreeSet<Moment>> = Mutex::new(BTreeSet::new());

/// When a run that may have been waiting for a lock was last seen to go on.
static REVIVED: AtomicU64 = AtomicU64::new(0);

/// What one test tells the others, which may be waiting for a lock that it holds.
pub(super) struct Standing {
    run: Moment,
    /// Since when it may itself be waiting for one.
    waiting: Option<Moment>,
}

impl Standing {
    pub fn of(run: Moment) -> Self {
        lock(&LIVELY).insert(run);
        Self { run, waiting: None }
    }

    pub fn is_waiting(&self) -> bool {
        self.waiting.is_some()
    }

    pub fn go_on(&mut self) {
        if self.waiting.take().is_some() {
            lock(&LIVELY).insert(self.run);
            REVIVED.fetch_max(Moment::now().0, SeqCst);
        }
    }

    /// Says whether another run may hold the lock: one that began before this wait did, or before
    /// the lock could last have changed hands.
    pub fn wait(&mut self) -> bool {
        let since = self.waiting.get_or_insert_with(Moment::now).0.max(REVIVED.load(SeqCst));
        let mut lively = lock(&LIVELY);
        lively.remove(&self.run);
        lively.first().is_some_and(|first| first.0 < since)
    }
}

impl Drop for Standing {
    fn drop(&mut self) {
        self.go_on();
        lock(&LIVELY).remove(&self.run);
    }
}

/// Of every thread but the test's own. A thread is *busy* unless only another could wake it.
#[derive(Default, PartialEq)]
pub(super) struct Census {
    /// Whether the test has started threads, for itself or for its bodies.
    pub has_family: bool,
    pub is_family_busy: bool,
    /// The name of a busy thread that may or may not be the test's.
    pub stranger: Option<String>,
    asleep: Vec<(Thread, Look)>,
}

impl Census {
    pub fn take(test: Thread, world: u32) -> Self {
        let family = [name_of_test(world), name_of_crew(world)];
        let mut census = Self::default();
        for thread in Thread::all().filter(|thread| *thread != test) {
            let (name, is_enrolled) = (thread.name(), thread.is_enrolled());
            let is_family = family.contains(&name);
            if is_enrolled && !is_family {
                continue;
            }
            census.has_family |= is_family && !is_enrolled;
            let look = thread.look();
            // The timers of the library's chores and of libtest wake nobody.
            let only_ticks = matches!(look.activity, Activity::Waiting { .. })
                && (name.starts_with("outboard-") || thread.is_main());
            if look.is_stuck() {
                census.asleep.push((thread, look));
            } else if is_family {
                census.is_family_busy = true;
            } else if !only_ticks {
                census.stranger = Some(name);
            }
        }
        census
    }
}
