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

/// Where a block came from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Source {
    /// The pool was asked for it, and so will be for its like.
    Asked,
    /// It is a user's `Vec`, or was made zeroed. Such blocks would pile up, so only one is kept,
    /// for a download of what has just been uploaded, or for the next chunk of a file.
    Given,
}

struct Spare {
    raw: Raw,
    source: Source,
    since: Instant,
}

impl Spare {
    fn discard(self) {
        let bytes = self.raw.layout.size();
        background::discard(self, bytes);
    }
}

struct Pool {
    /// Oldest first.
    blocks: VecDeque<Spare>,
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
    let found = pool.blocks.iter().rposition(|Spare { raw: Raw { layout, .. }, .. }| {
        layout.align() == wanted.align()
            && sizes.contains(&layout.size())
            && layout.size().is_multiple_of(element_size)
    });
    pool.blocks.remove(found?).map(|spare| spare.raw)
}

pub(super) fn give(raw: Raw, source: Source) {
    let Ok(runtime) = background::runtime() else { return };
    let mut pool = pool();
    let spare = Spare { raw, source, since: Instant::now() };
    if source == Source::Given
        && let Some(at) = pool.blocks.iter().position(|it| it.source == source)
    {
        // Swapping it for its like would only make the user's next `Vec` come from fresh pages.
        if pool.blocks[at].raw.layout == spare.raw.layout {
            return spare.discard();
        }
        pool.blocks.remove(at).into_iter().for_each(Spare::discard);
    }
    pool.blocks.push_back(spare);
    let mut bytes: usize = pool.blocks.iter().map(|it| it.raw.layout.size()).sum();
    while bytes > MOST_BYTES || pool.blocks.len() > MOST_BLOCKS {
        let Some(oldest) = pool.blocks.pop_front() else { break };
        bytes -= oldest.raw.layout.size();
        oldest.discard();
    }
    if !std::mem::replace(&mut pool.trimming, true) {
        runtime.spawn(trim_until_empty());
    }
}

async fn trim_until_empty() {
    loop {
        tokio::time::sleep(KEPT_FOR).await;
        let mut pool = pool();
        let stale = pool.blocks.partition_point(|spare| spare.since.elapsed() >= KEPT_FOR);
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
