//! Tells a test that can never go on from one that is waiting.
//!
//! It is deadlocked when its thread sleeps with no timer set and no I/O registered, no device has
//! work that can run, and every thread that could wake it sleeps in the same way. That is a fact
//! and not a timeout. Only for a busy thread that may or may not be the test's is there a limit.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use super::attempt::Attempt;
use super::report::Failure;
use crate::backend::sim::threads::{Activity, Look, Thread, name_of_crew, name_of_test};

const SHORTEST_NAP: Duration = Duration::from_millis(2);
const LONGEST_NAP: Duration = Duration::from_millis(50);

/// How long the busy threads of others may keep a test from being called deadlocked.
const FOR_STRANGERS: Duration = Duration::from_secs(5);

/// How long timers alone may keep a test going while its operations wait, and how long it may be
/// quiet where threads cannot be looked at.
const WITHOUT_PROGRESS: Duration = Duration::from_secs(15);

/// How long a test that has been given up on may take to clean up.
const FOR_CLEANING_UP: Duration = Duration::from_secs(1);

/// Waits for the verdict of the test's thread, or gives one.
pub(super) fn watch(
    finished: &Receiver<Result<(), String>>,
    current: impl Fn() -> Option<Arc<Attempt>>,
) -> Result<(), String> {
    let mut vigil: Option<Vigil> = None;
    loop {
        let quiet = vigil.as_ref().map_or(Duration::ZERO, |vigil| vigil.quiet);
        let nap = (quiet / 4).clamp(SHORTEST_NAP, LONGEST_NAP);
        match finished.recv_timeout(nap) {
            Ok(verdict) => return verdict,
            Err(RecvTimeoutError::Disconnected) => {
                return Err("the test panicked while it was cleaning up".into());
            }
            Err(RecvTimeoutError::Timeout) => {}
        }
        let Some(attempt) = current() else { continue };
        vigil.take_if(|vigil| !Arc::ptr_eq(&vigil.attempt, &attempt));
        if let Some(how) = vigil.get_or_insert_with(|| Vigil::new(attempt.clone())).judge(nap) {
            let report = attempt.report(&Failure::Stuck(how, describe_waits(&attempt)));
            attempt.stop();
            let _ = finished.recv_timeout(FOR_CLEANING_UP);
            return Err(report);
        }
    }
}

fn describe_waits(attempt: &Attempt) -> Vec<String> {
    let mut lines = attempt.witness.describe_waits();
    lines.extend(attempt.world.trial().machines.iter().flat_map(|it| it.describe_gates()));
    if lines.is_empty() {
        lines.push("no operation or event is pending, so it waits for something else".into());
    }
    lines
}

/// Times are sums of naps, so that a process that is stopped for a while loses none of them.
struct Vigil {
    attempt: Arc<Attempt>,
    age: Duration,
    /// Since a device last did anything.
    quiet: Duration,
    /// Since the test's thread last ran, too.
    stuck: Duration,
    progress: u64,
    parks: u64,
    look: Look,
}

/// Who could yet wake the test.
#[derive(PartialEq)]
enum Outlook {
    Nobody(Vec<(Thread, Look)>),
    Strangers,
    Family,
}

impl Vigil {
    fn new(attempt: Arc<Attempt>) -> Self {
        let zero = Duration::ZERO;
        Self {
            attempt,
            age: zero,
            quiet: zero,
            stuck: zero,
            progress: 0,
            parks: 0,
            look: Look::default(),
        }
    }

    /// Says how the test is stuck, if it is.
    fn judge(&mut self, nap: Duration) -> Option<String> {
        let attempt = &*self.attempt;
        self.age += nap;
        if let Some(limit) = attempt.time_limit.filter(|limit| self.age > *limit) {
            return Some(format!("the test hangs: it has not ended after {limit:.0?}"));
        }
        let (progress, parks) = (attempt.world.progress(), attempt.parks.load(Relaxed));
        let has_parked = std::mem::replace(&mut self.parks, parks) != parks;
        if std::mem::replace(&mut self.progress, progress) != progress || self.has_work() {
            (self.quiet, self.stuck) = (Duration::ZERO, Duration::ZERO);
            return None;
        }
        self.quiet += nap;
        let look = attempt.thread.look();
        let has_slept_on = std::mem::replace(&mut self.look, look) == look && !has_parked;
        self.stuck = if has_slept_on { self.stuck + nap } else { Duration::ZERO };
        let is_deadlocked = match look.activity {
            Activity::Unknown => attempt.is_paused && parks > 0 && self.stuck > WITHOUT_PROGRESS,
            _ => has_slept_on && look.is_stuck() && self.is_forsaken(),
        };
        if is_deadlocked {
            let when = if attempt.has_returned.load(Relaxed) { " after it returned" } else { "" };
            return Some(format!(
                "the test is in a deadlock{when}: nothing is left that could wake it"
            ));
        }
        let only_ticks = has_parked && attempt.is_paused && self.quiet > WITHOUT_PROGRESS;
        (only_ticks
            && self.outlook() != Outlook::Family
            && !attempt.witness.describe_waits().is_empty())
        .then(|| "the test is in a deadlock: its timers fire, and its operations never move".into())
    }

    fn has_work(&self) -> bool {
        self.attempt.world.has_steps() || self.attempt.real_work().is_some()
    }

    /// A wake-up that passes from thread to thread could slip through one census, but would show
    /// in the second.
    fn is_forsaken(&self) -> bool {
        let is_forsaken = match self.outlook() {
            Outlook::Family => false,
            Outlook::Strangers => self.stuck > FOR_STRANGERS,
            nobody => nobody == self.outlook(),
        };
        is_forsaken && !self.has_work() && self.attempt.thread.look() == self.look
    }

    fn outlook(&self) -> Outlook {
        let world = self.attempt.world.number;
        let family = [name_of_test(world), name_of_crew(world)];
        let (mut asleep, mut has_strangers) = (Vec::new(), false);
        for thread in Thread::all().filter(|thread| *thread != self.attempt.thread) {
            let name = thread.name();
            let is_family = family.contains(&name);
            if !is_family && thread.is_enrolled() {
                continue;
            }
            let look = thread.look();
            // The timers of the library's chores and of libtest wake nobody.
            let is_ticking = matches!(look.activity, Activity::Waiting { .. })
                && (name.starts_with("outboard-") || thread.is_main());
            match look.is_stuck() {
                true => asleep.push((thread, look)),
                false if is_family => return Outlook::Family,
                false => has_strangers |= !is_ticking,
            }
        }
        if has_strangers { Outlook::Strangers } else { Outlook::Nobody(asleep) }
    }
}
