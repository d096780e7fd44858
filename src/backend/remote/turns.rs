//! When a thread waits for another on the same core, spinning is useless. They hand the core
//! straight to each other instead, which takes two switches where sleeping takes three.

use std::cell::Cell;
use std::thread::yield_now;
use std::time::{Duration, Instant};

/// A longer turn has gone to other work than a brief call.
const BRIEF_TURN: Duration = Duration::from_micros(100);

/// After such a turn the thread yields no more for so many times as long, which bounds the loss.
const PENALTY: u32 = 32;

thread_local! {
    static BARRED_UNTIL: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Lets the other side run, as long as that has been quick.
pub fn give_way() {
    let began = Instant::now();
    if BARRED_UNTIL.get().is_none_or(|until| began >= until) {
        yield_now();
        let time = began.elapsed();
        BARRED_UNTIL.set((time > BRIEF_TURN).then(|| began + time * PENALTY));
    }
}
