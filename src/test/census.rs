//! Who could yet wake a test whose thread is asleep.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use crate::backend::sim::threads::{Activity, Look, Thread, name_of_crew, name_of_test};

/// The tests of this process that are not waiting for another.
static LIVELY: AtomicUsize = AtomicUsize::new(0);

/// Counts a test as one that is bound to end, and so to give up any lock that it holds.
pub(super) struct Lively(());

impl Lively {
    pub fn new() -> Self {
        LIVELY.fetch_add(1, SeqCst);
        Self(())
    }

    pub fn is_any() -> bool {
        LIVELY.load(SeqCst) > 0
    }
}

impl Drop for Lively {
    fn drop(&mut self) {
        LIVELY.fetch_sub(1, SeqCst);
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
