//! Virtual time, and how it is joined to tokio's.

use std::time::Duration;

use futures::FutureExt;
use tokio::time::Instant;

/// tokio's timers fire on whole milliseconds from the start of their runtime.
const TICK: Duration = Duration::from_millis(1);

#[derive(Default)]
pub(super) struct Clock {
    pub now: Duration,
    joined: Option<Joined>,
}

struct Joined {
    /// Taken to be on a tick. A paused clock leaves the ticks only when it is moved by hand.
    epoch: Instant,
    last_read: Instant,
    is_paused: bool,
}

/// Every method but `leave` is called within the runtime that the clock has joined.
impl Clock {
    pub fn join(&mut self) {
        let now = Instant::now();
        self.joined = Some(Joined { epoch: now, last_read: now, is_paused: is_paused(now) });
    }

    pub fn leave(&mut self) {
        self.joined = None;
    }

    pub fn is_paused(&self) -> bool {
        self.joined.as_ref().is_some_and(|joined| joined.is_paused)
    }

    /// Follows tokio's clock. One that is running counts only towards the next timed step, so
    /// that the host's speed changes neither times nor order.
    pub fn catch_up(&mut self, next_timed: Option<Duration>) {
        let Some(joined) = &mut self.joined else { return };
        let now = Instant::now();
        joined.is_paused = now == joined.last_read && joined.is_paused || is_paused(now);
        let followed = self.now + (now - std::mem::replace(&mut joined.last_read, now));
        let limit = if joined.is_paused { followed } else { next_timed.unwrap_or_default() };
        self.now = self.now.max(followed.min(limit));
    }

    /// Moves on for a ready step. A paused clock comes along, as far as fires no timer.
    pub fn pass(&mut self, until: Duration) {
        let time = until.saturating_sub(self.now);
        self.now += time;
        if let Some(joined) = self.joined.as_mut().filter(|joined| joined.is_paused) {
            joined.advance(time.min(joined.until_tick() - Duration::from_nanos(1)));
        }
    }

    /// Moves on to a timed step, or says until when to sleep first, so that timers keep their turn.
    pub fn approach(&mut self, due: Duration) -> Option<Instant> {
        let time = due.saturating_sub(self.now);
        match &self.joined {
            Some(joined) if joined.is_paused && time >= joined.until_tick() => {
                let due = joined.last_read + time;
                Some(due - past_tick(due - joined.epoch))
            }
            Some(joined) if time >= TICK => Some(joined.last_read + time),
            _ => {
                self.pass(due);
                None
            }
        }
    }
}

impl Joined {
    fn until_tick(&self) -> Duration {
        TICK - past_tick(self.last_read - self.epoch)
    }

    fn advance(&mut self, time: Duration) {
        if !time.is_zero() {
            // It moves the clock in its first poll, and then only yields.
            let _ = tokio::time::advance(time).now_or_never();
            self.last_read += time;
        }
    }
}

fn past_tick(time: Duration) -> Duration {
    Duration::new(0, time.subsec_nanos() % TICK.subsec_nanos())
}

/// tokio does not say, but only a paused clock stays at `reading` while the real one moves.
fn is_paused(reading: Instant) -> bool {
    let began = std::time::Instant::now();
    while std::time::Instant::now() == began {}
    Instant::now() == reading
}
