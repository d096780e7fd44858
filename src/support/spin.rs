//! Spinning, for only as long as it has been paying off (rule 3).

use std::cell::Cell;
use std::hint::spin_loop;
use std::time::{Duration, Instant};

/// Looks between readings of the clock. A short wait never reads it.
const LOOKS_PER_READING: u32 = 16;

/// After this many misses in a row, only one wait in `2^MOST_MISSES` spins.
const MOST_MISSES: u32 = 7;

thread_local! {
    /// How much of its fair share the running task has used.
    pub static SPENT: Cell<u32> = const { Cell::new(0) };
    static IS_PREDICTABLE: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread's polls must do the same in every run, whatever the clock says.
#[inline]
pub fn is_predictable() -> bool {
    cfg!(feature = "test-util") && IS_PREDICTABLE.get()
}

/// For a thread that opens a simulated device. What it did before no longer counts.
#[cfg(feature = "test-util")]
pub fn become_predictable() {
    IS_PREDICTABLE.set(true);
    SPENT.set(0);
}

/// Whether `ready` came true within about `limit`.
#[inline]
pub fn spin(limit: Duration, mut ready: impl FnMut() -> bool) -> bool {
    let mut began = None;
    loop {
        for _ in 0..LOOKS_PER_READING {
            if ready() {
                return true;
            }
            spin_loop();
        }
        let now = Instant::now();
        if now - *began.get_or_insert(now) >= limit {
            return false;
        }
    }
}

/// One thread's record of whether spinning works. Each miss doubles the number of waits that
/// go straight to sleep, and a hit forgives them all.
#[derive(Default)]
pub struct Record {
    misses: Cell<u32>,
    waits_to_skip: Cell<u32>,
}

impl Record {
    pub const fn new() -> Self {
        Self { misses: Cell::new(0), waits_to_skip: Cell::new(0) }
    }

    /// Whether the wait that is beginning should spin.
    #[inline]
    pub fn allows_spin(&self) -> bool {
        // loom explores the sleeping path; a spin would only multiply its states.
        self.waits_to_skip.replace(self.waits_to_skip.get().saturating_sub(1)) == 0 && !cfg!(test)
    }

    /// Notes whether a spin paid off, and passes that on.
    #[inline]
    pub fn note(&self, is_hit: bool) -> bool {
        let misses = if is_hit { 0 } else { self.misses.get() };
        self.waits_to_skip.set((1 << misses) - 1);
        self.misses.set(MOST_MISSES.min(misses + u32::from(!is_hit)));
        is_hit
    }
}
