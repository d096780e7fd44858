//! Tells a test that can never go on from one that is waiting.
//!
//! It is deadlocked when its thread sleeps with no timer set and no I/O registered, no device has
//! work that can run, and every thread that could wake it sleeps in the same way. That is a fact
//! and not a timeout. Only for a busy thread that may or may not be the test's is there a limit.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use super::attempt::Attempt;
use super::census::{Census, Moment, Standing};
use super::report::Failure;
use crate::backend::sim::threads::{Activity, Look};
use crate::support::lock;

const SHORTEST_NAP: Duration = Duration::from_millis(2);
const LONGEST_NAP: Duration = Duration::from_millis(50);

/// How long busy strangers may put the verdict off, for a test that waits for Outboard alone and
/// for one that may be waiting for a lock of theirs.
const FOR_STRANGERS: Duration = Duration::from_secs(5);
const FOR_STRANGERS_LOCKS: Duration = Duration::from_secs(30);

/// A test that has just been given a shared lock is counted as lively again within this time.
const FOR_HANDING_OVER: Duration = LONGEST_NAP.saturating_mul(4);

/// A thread that keeps waking for a timer that never comes cannot be caught asleep by two looks.
const FOR_A_STANDING_CLOCK: Duration = Duration::from_secs(1);

/// How long timers alone may keep a test going while its operations wait, and how long it may be
/// quiet where threads cannot be looked at.
const WITHOUT_PROGRESS: Duration = Duration::from_secs(15);

/// A test that has slept this long without a verdict says what it is waiting for.
const UNTIL_NOTICE: Duration = Duration::from_secs(60);

/// A rerun that was cut short may leave work running that the plain run cancelled, so the time of
/// that run is no measure of it.
const FOR_WORK_LEFT_BEHIND: Duration = Duration::from_secs(120);

/// How long a test that has been given up on may take to clean up.
const FOR_CLEANING_UP: Duration = Duration::from_secs(1);

/// Waits for the verdict of the test's thread, or gives one.
pub(super) fn watch(
    finished: &Receiver<Result<(), String>>,
    current: impl Fn() -> Option<Arc<Attempt>>,
) -> Result<(), String> {
    let mut vigil: Option<Vigil> = None;
    let mut until_first_look = Some(Standing::of(Moment::now()));
    loop {
        let quiet = vigil.as_ref().map_or(Duration::ZERO, |vigil| vigil.times.quiet);
        let nap = (quiet / 4).clamp(SHORTEST_NAP, LONGEST_NAP);
        match finished.recv_timeout(nap) {
            Ok(verdict) => return verdict,
            Err(RecvTimeoutError::Disconnected) => {
                return Err("the test panicked while it was cleaning up".into());
            }
            Err(RecvTimeoutError::Timeout) => {}
        }
        let Some(attempt) = current() else { continue };
        let former = vigil.take_if(|vigil| vigil.attempt.moment != attempt.moment);
        let vigil = vigil.get_or_insert_with(|| Vigil::new(attempt.clone()));
        drop((former, until_first_look.take()));
        if let Some(how) = vigil.judge(nap) {
            vigil.standing.go_on();
            let report = attempt.report(&Failure::Stuck(how, vigil.waits()));
            attempt.stop();
            let _ = finished.recv_timeout(FOR_CLEANING_UP);
            return Err(report);
        }
        if (UNTIL_NOTICE..UNTIL_NOTICE + nap).contains(&vigil.times.asleep) {
            let name = std::thread::current().name().unwrap_or_default().to_owned();
            let how = format!("{name} has long been waiting for a thread, a device or I/O");
            super::skip::say(&attempt.report(&Failure::Stuck(how, vigil.waits())));
        }
    }
}

struct Vigil {
    attempt: Arc<Attempt>,
    standing: Standing,
    times: Times,
    progress: u64,
    parks: u64,
    parked_at: Option<tokio::time::Instant>,
    look: Look,
}

/// They are sums of naps, so that a process that is stopped for a while loses none of them.
#[derive(Default)]
struct Times {
    /// Without the waits for what another test may hold.
    age: Duration,
    /// Since a device last started or ended anything.
    quiet: Duration,
    /// Since the test's thread last ran for more than a timer or I/O.
    asleep: Duration,
    /// Since it could last count on being woken.
    alone: Duration,
}

impl Vigil {
    fn new(attempt: Arc<Attempt>) -> Self {
        Self {
            standing: Standing::of(attempt.moment),
            attempt,
            times: Times::default(),
            progress: 0,
            parks: 0,
            parked_at: None,
            look: Look::default(),
        }
    }

    /// Says how the test is stuck, if it is.
    fn judge(&mut self, nap: Duration) -> Option<String> {
        let attempt = self.attempt.clone();
        let (progress, parks) = (attempt.world.progress(), attempt.parks.load(Relaxed));
        let has_parked = mem::replace(&mut self.parks, parks) != parks;
        let has_progress = mem::replace(&mut self.progress, progress) != progress;
        let look = if has_progress { Look::default() } else { attempt.thread.look() };
        let has_slept = mem::replace(&mut self.look, look) == look && !has_parked && !has_progress;
        let has_work = has_progress || self.has_work();
        let grown =
            |time: Duration, goes_on: bool| if goes_on { time + nap } else { Duration::ZERO };
        let Times { age, quiet, asleep, alone } = self.times;
        let is_clock_stuck = self.is_clock_stuck(look) && !has_progress;
        let is_stuck = has_slept && !has_work && look.is_stuck() || is_clock_stuck;
        self.times = Times {
            age: if self.standing.is_waiting() { age } else { age + nap },
            quiet: grown(quiet, !has_work),
            asleep: grown(
                asleep,
                has_slept && look.activity != Activity::Running || has_parked && !has_work,
            ),
            alone: grown(alone, is_stuck),
        };
        if !is_stuck {
            self.standing.go_on();
        } else if let Some(how) = self.find_deadlock(is_clock_stuck) {
            return Some(how);
        }
        let least =
            if attempt.has_returned.load(Relaxed) { FOR_WORK_LEFT_BEHIND } else { Duration::ZERO };
        let limit = attempt.time_limit.map(|limit| limit.max(least));
        if let Some(limit) = limit.filter(|limit| age > *limit) {
            return Some(format!("the test hangs: it has not ended after {limit:.0?}"));
        }
        if is_stuck || !attempt.is_paused || self.times.quiet < WITHOUT_PROGRESS {
            return None;
        }
        if has_parked {
            let is_held_up = self.waits_for_outboard() && !self.census().is_family_busy;
            is_held_up.then(|| self.deadlock("its timers fire, and its operations never move"))
        } else {
            let is_idle = look.activity == Activity::Unknown && attempt.is_parked.load(Relaxed);
            is_idle.then(|| self.deadlock(&format!("it has been idle for {WITHOUT_PROGRESS:?}")))
        }
    }

    /// Whether it sleeps until a timer, on a paused clock that has not moved since the last look.
    fn is_clock_stuck(&mut self, look: Look) -> bool {
        let (attempt, parked_at) = (&self.attempt, *lock(&self.attempt.parked_at));
        let has_stood = mem::replace(&mut self.parked_at, parked_at) == parked_at;
        let awaits_timer = match look.activity {
            Activity::Running => !self.times.alone.is_zero(),
            activity => activity == Activity::Waiting { has_timeout: true },
        };
        attempt.is_paused
            && has_stood
            && awaits_timer
            && attempt.is_parked.load(Relaxed)
            && !attempt.world.has_errands()
            && !attempt.real_work().is_under_way
    }

    /// For a test whose thread only another could wake.
    fn find_deadlock(&mut self, is_clock_stuck: bool) -> Option<String> {
        let census = self.census();
        // Anything but an await of Outboard's may be a wait for a lock that another test holds.
        let keeps_to_itself = self.attempt.is_parked.load(Relaxed)
            && !census.has_family
            && !self.attempt.world.has_errands()
            && self.waits_for_outboard();
        let needs_no_other = keeps_to_itself || census.is_family_busy;
        if needs_no_other {
            self.standing.go_on();
        }
        if census.is_family_busy || !needs_no_other && self.standing.wait() {
            self.times.alone = Duration::ZERO;
            return None;
        }
        let patience = match (&census.stranger, keeps_to_itself) {
            (None, true) => Duration::ZERO,
            (None, false) => FOR_HANDING_OVER,
            (Some(_), true) => FOR_STRANGERS,
            (Some(_), false) => FOR_STRANGERS_LOCKS,
        };
        if is_clock_stuck {
            let is_certain = census.has_family
                && self.look.activity != Activity::Running
                && self.times.alone >= patience.max(FOR_A_STANDING_CLOCK);
            return is_certain.then(|| {
                self.deadlock(
                    "a `spawn_blocking` call is waiting, and tokio's paused clock stands until it \
                     returns; use `start_paused = false`, or `std::thread::spawn`",
                )
            });
        }
        // A wake-up that passes from thread to thread could slip through one census, but not two.
        let is_certain = self.times.alone >= patience
            && (census.stranger.is_some() || census == self.census())
            && !self.has_work()
            && self.attempt.thread.look() == self.look;
        is_certain.then(|| match census.stranger {
            None => self.deadlock("nothing is left that could wake it"),
            Some(name) => self.deadlock(&format!(
                "in {patience:?} nothing has woken it, though the thread `{name}` is at work"
            )),
        })
    }

    fn deadlock(&self, evidence: &str) -> String {
        let when = if self.attempt.has_returned.load(Relaxed) { " after it returned" } else { "" };
        format!("the test is in a deadlock{when}: {evidence}")
    }

    fn has_work(&self) -> bool {
        self.attempt.world.has_steps() || self.attempt.real_work().is_under_way
    }

    fn census(&self) -> Census {
        Census::take(self.attempt.thread, self.attempt.world.number)
    }

    fn waits_for_outboard(&self) -> bool {
        self.attempt.witness.is_anything_awaited()
            || self.attempt.world.trial().machines.iter().any(|it| it.is_a_gate_awaited())
    }

    fn waits(&self) -> Vec<String> {
        let mut lines = self.attempt.witness.describe_waits();
        let machines = self.attempt.world.trial().machines;
        lines.extend(machines.iter().flat_map(|machine| machine.describe_gates()));
        if !self.waits_for_outboard() {
            lines.push("no operation or event is awaited, so it waits for something else".into());
        }
        lines
    }
}
