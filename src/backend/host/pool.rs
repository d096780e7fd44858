//! Blocks that are kept for a moment after use. The allocator would give their pages back to the
//! system, and faulting those in again takes ten times as long as filling them.

use std::alloc::Layout;
use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::block::{Raw, SMALL};
use crate::support::{background, lock};

const MOST_BYTES: usize = 2 << 30;
const MOST_BLOCKS: usize = 64;

/// A block that nobody has wanted for this long goes back to the system.
const KEPT_FOR: Duration = Duration::from_secs(1);

struct Pool {
    /// Oldest first.
    blocks: VecDeque<(Raw, Instant)>,
    trimming: bool,
}

fn pool() -> MutexGuard<'static, Pool> {
    static POOL: Mutex<Pool> = Mutex::new(Pool { blocks: VecDeque::new(), trimming: false });
    lock(&POOL)
}

/// The newest block that is at most a quarter too large and can still become a `Vec`.
pub(super) fn take(wanted: Layout, element_size: usize) -> Option<Raw> {
    if wanted.size() < SMALL {
        return None;
    }
    let sizes = wanted.size()..=wanted.size() + wanted.size() / 4;
    let mut pool = pool();
    let found = pool.blocks.iter().rposition(|(Raw { layout, .. }, _)| {
        layout.align() == wanted.align()
            && sizes.contains(&layout.size())
            && layout.size().is_multiple_of(element_size)
    });
    pool.blocks.remove(found?).map(|(raw, _)| raw)
}

pub(super) fn has(layout: Layout) -> bool {
    pool().blocks.iter().any(|(raw, _)| raw.layout == layout)
}

pub(super) fn give(raw: Raw) {
    let Ok(runtime) = background::runtime() else { return };
    let mut pool = pool();
    pool.blocks.push_back((raw, Instant::now()));
    let mut bytes: usize = pool.blocks.iter().map(|(raw, _)| raw.layout.size()).sum();
    while bytes > MOST_BYTES || pool.blocks.len() > MOST_BLOCKS {
        let Some((oldest, _)) = pool.blocks.pop_front() else { break };
        let size = oldest.layout.size();
        bytes -= size;
        background::discard(oldest, size);
    }
    if !std::mem::replace(&mut pool.trimming, true) {
        runtime.spawn(trim_until_empty());
    }
}

async fn trim_until_empty() {
    loop {
        tokio::time::sleep(KEPT_FOR).await;
        let mut pool = pool();
        let stale = pool.blocks.partition_point(|(_, since)| since.elapsed() >= KEPT_FOR);
        let stale: Vec<_> = pool.blocks.drain(..stale).collect();
        let empty = pool.blocks.is_empty();
        pool.trimming = !empty;
        // Unlocked first: freeing is the slow part.
        drop(pool);
        drop(stale);
        if empty {
            return;
        }
    }
}
