//! Logs a long wait behind a manual event that nobody has fired (rule 6).

use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use tracing::Dispatch;
use tracing::subscriber::NoSubscriber;

use super::Op;
use super::op::{Links, Node};
use crate::support::sync::MutexGuard;
use crate::support::{background, lock};

const LONG: Duration = Duration::from_secs(5);
const CHAIN_SHOWN: usize = 8;

struct Awaited {
    event: Weak<Node>,
    since: Instant,
    /// The subscriber of whoever began to wait.
    log: Dispatch,
}

/// A task checks on these for as long as there are any.
static AWAITED: Mutex<Vec<Awaited>> = Mutex::new(Vec::new());

/// Somebody has begun to wait for `op`.
#[inline(always)]
pub(super) fn note_waiter(op: &Op, mut links: MutexGuard<'_, Links>) {
    let is_first = links.rare.as_mut().is_some_and(|r| std::mem::take(&mut r.is_unwatched_trigger));
    drop(links);
    // loom's operations cannot be shown to a real thread.
    if is_first && !cfg!(test) {
        #[cfg(feature = "test-util")]
        super::Witness::note_wait(op, None);
        watch(op);
    }
}

#[cold]
fn watch(event: &Op) {
    let Ok(runtime) = background::runtime() else { return };
    let log = tracing::dispatcher::get_default(Dispatch::clone);
    let mut awaited = lock(&AWAITED);
    if awaited.is_empty() {
        runtime.spawn(check_until_empty());
    } else if awaited.len() == awaited.capacity() {
        awaited.retain(|entry| entry.event.strong_count() > 0);
        let survivors = awaited.len();
        awaited.reserve(survivors);
    }
    awaited.push(Awaited { event: Arc::downgrade(event), since: Instant::now(), log });
}

async fn check_until_empty() {
    loop {
        tokio::time::sleep(LONG / 4).await;
        let mut awaited = lock(&AWAITED);
        let is_due =
            |entry: &mut Awaited| entry.event.strong_count() == 0 || entry.since.elapsed() >= LONG;
        let due: Vec<_> = awaited.extract_if(.., is_due).collect();
        let is_empty = awaited.is_empty();
        drop(awaited);
        for Awaited { event, log, .. } in due {
            let Some(event) = event.upgrade() else { continue };
            // If the first waiter has given up, the next one starts the clock again.
            event.links.lock().rare().is_unwatched_trigger = true;
            if let Some(chain) = waiting_chain(event.clone()) {
                event.links.lock().rare().is_unwatched_trigger = false;
                // Without one, `tracing` would silence this line for subscribers that came later.
                let _subscriber =
                    (!log.is::<NoSubscriber>()).then(|| tracing::dispatcher::set_default(&log));
                tracing::warn!(%chain, "work has waited over {LONG:?} for a host event that has not happened");
            }
        }
        if is_empty {
            return;
        }
    }
}

/// The event and what it holds up, if it still holds up anything.
fn waiting_chain(event: Op) -> Option<String> {
    let is_watched = event.links.lock().rare.as_ref().is_some_and(|rare| !rare.watchers.is_empty());
    let is_pending = |op: &Op| !op.state().is_decided();
    let first_waiter = |op: &Op| {
        op.links.lock().successors.iter().map(|edge| edge.successor.clone()).find(is_pending)
    };
    let chain = std::iter::successors(Some(event).filter(is_pending), first_waiter);
    let chain: Vec<_> = chain.take(CHAIN_SHOWN).map(|op| op.plan.origin().to_string()).collect();
    (chain.len() + usize::from(is_watched) > 1).then(|| chain.join(" holds up "))
}
