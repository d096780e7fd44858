//! Spinning, for only as long as it has been paying off (rule 3).

use std::cell::Cell;
use std::hint::spin_loop;
use std::time::{Duration, Instant};

/// Looks between readings of the clock. A short wait never reads it.
const LOOKS_PER_READING: u32 = 32;

/// After this many misses in a row, only one wait in `2^MOST_MISSES` spins.
const MOST_MISSES: u32 = 7;

/// One thread's record of whether spinning works. Each miss doubles the number of waits that
/// go straight to sleep, and a hit forgives them all.
pub struct Spinner {
    misses: Cell<u32>,
    waits_to_skip: Cell<u32>,
}

impl Spinner {
    pub const fn new() -> Self {
        Self { misses: Cell::new(0), waits_to_skip: Cell::new(0) }
    }

    /// Whether `ready` came true within `limit`.
    #[inline]
    pub fn wait(&self, limit: Duration, mut ready: impl FnMut() -> bool) -> bool {
        // loom explores the sleeping path; a spin would only multiply its states.
        if cfg!(test) {
            return false;
        }
        if let Some(left) = self.waits_to_skip.get().checked_sub(1) {
            self.waits_to_skip.set(left);
            return false;
        }
        let mut began = None;
        loop {
            for _ in 0..LOOKS_PER_READING {
                if ready() {
                    self.misses.set(0);
                    return true;
                }
                spin_loop();
            }
            let now = Instant::now();
            if now - *began.get_or_insert(now) >= limit {
                self.waits_to_skip.set((1 << self.misses.get()) - 1);
                self.misses.set(MOST_MISSES.min(self.misses.get() + 1));
                return false;
            }
        }
    }
}
