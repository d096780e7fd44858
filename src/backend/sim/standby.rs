//! The thread that takes the steps when no driver does: without tokio, or while the runtime's
//! thread is blocked. Work thus finishes without polls (rule 8).
//!
//! It steps only while the host's thread is asleep, which keeps the order the same in every run.
//! A host that stays busy may be spinning on a result, so in the end it is overtaken.

use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use super::threads::{self, Activity, Look, Thread};
use super::world::{Mover, Next, World};
use crate::Result;

/// Between looks, with a driver and without.
const NAP: Duration = Duration::from_millis(2);
const SHORT_NAP: Duration = Duration::from_micros(20);

/// It keeps looking for so many naps after the last work, to spare the host a call each time.
const LINGERING: u32 = 50;

/// A driver's thread is blocked, and not just held up, once it has slept through so many naps.
const NAPS_UNTIL_BLOCKED: u32 = 3;

/// The same for a sleep that mostly ends by itself.
const NAPS_UNTIL_STUCK: u32 = 75;

/// How much processor time a host may use, with steps waiting, before it is overtaken.
const LONGEST_BUSY: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(super) struct Standby {
    thread: Option<thread::Thread>,
    is_asleep: bool,
}

impl Standby {
    pub fn start(&mut self, world: &Arc<World>) -> Result<()> {
        if self.thread.is_none() {
            let world = Arc::downgrade(world);
            self.thread = Some(threads::spawn_mover(None, move || stand_by(&world))?);
        }
        Ok(())
    }

    pub fn rouse(&mut self, is_urgent: bool) {
        if std::mem::take(&mut self.is_asleep) || is_urgent {
            self.thread.iter().for_each(thread::Thread::unpark);
        }
    }
}

impl Drop for Standby {
    fn drop(&mut self) {
        self.rouse(true);
    }
}

fn stand_by(world: &Weak<World>) {
    let mut watch = Watch::default();
    while let Some(nap) = world.upgrade().map(|world| watch.look(&world)) {
        match nap {
            Some(Duration::ZERO) => {}
            Some(nap) => thread::park_timeout(nap),
            None => thread::park(),
        }
    }
}

#[derive(Default)]
struct Watch {
    idle_naps: u32,
    /// The host and the driver's turns, when they were last seen to change.
    seen: (Thread, Option<u64>),
    /// The host's processor time since then, or since it last slept.
    busy_since: Option<Duration>,
    last: Look,
    naps_asleep: u32,
}

impl Watch {
    /// Takes a step if that is for the standby to do, and says how long to nap.
    fn look(&mut self, world: &Arc<World>) -> Option<Duration> {
        let mut state = world.state();
        if !state.has_work() || state.driver.as_ref().is_some_and(|driver| driver.is_asleep()) {
            *self = Self { idle_naps: self.idle_naps + 1, ..Self::default() };
            state.standby.is_asleep = self.idle_naps > LINGERING;
            return (!state.standby.is_asleep).then_some(NAP);
        }
        let seen = (state.host, state.driver.as_ref().map(|driver| driver.turns));
        drop(state);
        let has_driver = seen.1.is_some();
        if seen != self.seen {
            *self = Self { seen, ..Self::default() };
            if has_driver {
                return Some(NAP);
            }
        }
        if !self.is_host_away(has_driver) {
            return Some(if has_driver { NAP } else { SHORT_NAP });
        }
        Some(match world.step(Mover::Outsider) {
            Next::Step | Next::Yield => Duration::ZERO,
            Next::Sleep(_) => NAP,
        })
    }

    fn is_host_away(&mut self, has_driver: bool) -> bool {
        let look = self.seen.0.look();
        let has_slept_on = std::mem::replace(&mut self.last, look) == look;
        self.naps_asleep = if has_slept_on { self.naps_asleep + 1 } else { 0 };
        let naps_needed = match look.activity {
            Activity::Running => {
                return look.processor_time - *self.busy_since.get_or_insert(look.processor_time)
                    > LONGEST_BUSY;
            }
            Activity::Locking => NAPS_UNTIL_STUCK,
            _ if has_driver => NAPS_UNTIL_BLOCKED,
            // A call of the system, as for memory, may sleep for a moment.
            Activity::Outside => NAPS_UNTIL_STUCK,
            _ => 0,
        };
        let is_asleep = self.naps_asleep >= naps_needed;
        if is_asleep {
            self.busy_since = None;
        }
        is_asleep
    }
}
