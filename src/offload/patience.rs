//! How a poll waits: it may spin for a few microseconds, and it stays fair (rule 3).

use std::cell::Cell;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use crate::backend::Operation;
use crate::schedule::{Owner, State};
use crate::support::spin::{Record, SPENT, is_predictable, spin};

const SPIN: Duration = Duration::from_micros(4);
const LONGEST_ROUND_TRIP: Duration = Duration::from_micros(64);
const STOPPED_SPINNING: u8 = u8::MAX;

/// A task whose offloads all complete within their polls would never give its thread up, so
/// it is made to once it has spent this much. The unit is roughly a tenth of a microsecond.
const FAIR_SHARE: u32 = 512;
pub(super) const SUBMIT: u32 = 2;
pub(super) const AWAIT: u32 = 4;
const LONGEST_HEAD_START: u32 = 64;

thread_local! {
    static RECORD: Record = const { Record::new() };
    /// The operation for which this thread last returned `Pending`, and the task that awaits it.
    static LEFT_WAITING: Cell<Option<(usize, usize)>> = const { Cell::new(None) };
    /// How many pauses pass before a new operation is likely to be done.
    static HEAD_START: Cell<u32> = const { Cell::new(0) };
}

/// Charges `cost`, and says whether the thread has had its share and must now yield.
#[inline]
pub(super) fn spend(cost: u32) -> bool {
    let spent = SPENT.get().saturating_add(cost);
    // A loom model must not depend on what its earlier runs spent.
    let must_yield = spent >= FAIR_SHARE && cost > 0 && !cfg!(test);
    SPENT.set(if must_yield { 0 } else { spent });
    must_yield
}

/// A device whose round trip is longer than one spin gets several, with a yield after each.
#[inline]
pub(super) fn poll_decided(owner: &mut Owner, cx: &Context<'_>, cost: u32) -> Poll<()> {
    let (op, task) = (Arc::as_ptr(owner.op()).addr(), cx.waker().data().addr());
    // When tasks take turns on a thread, the others' work fills the wait better than a spin.
    let has_company = LEFT_WAITING.get().is_some_and(|left| left.0 != op && left.1 != task);
    let polled = if spend(cost) {
        // The device works meanwhile.
        cx.waker().wake_by_ref();
        Poll::Pending
    } else {
        poll_with_spins(owner, cx, cost > 0, has_company)
    };
    if polled.is_pending() {
        LEFT_WAITING.set(Some((op, task)));
    } else if !has_company {
        LEFT_WAITING.set(None);
    }
    polled
}

#[inline]
fn poll_with_spins(
    owner: &mut Owner,
    cx: &Context<'_>,
    is_new: bool,
    has_company: bool,
) -> Poll<()> {
    if owner.op().state().is_decided() {
        return Poll::Ready(());
    }
    if !has_company || is_predictable() {
        owner.op().hurry();
    }
    let may_spin = match owner.spins {
        _ if is_predictable() => false,
        STOPPED_SPINNING => false,
        0 => !has_company && SPENT.get() < FAIR_SHARE && RECORD.with(Record::allows_spin),
        _ => true,
    };
    if may_spin {
        if is_new {
            owner.op().use_the_wait();
        }
        let head_start = if is_new { HEAD_START.get() } else { 0 };
        let replies = owner.op().scheduler().and_then(|scheduler| scheduler.replies());
        let mut looks = 0;
        let is_hit = spin(SPIN, || {
            // Each look takes the line away from the worker, which is still writing to it.
            (0..if looks == 0 { head_start } else { 1 }).for_each(|_| std::hint::spin_loop());
            looks += 1;
            replies.inspect(|replies| replies.collect());
            owner.op().state().is_decided()
        });
        if is_new {
            let next =
                if looks > 1 && is_hit { head_start + 3 } else { head_start.saturating_sub(1) };
            HEAD_START.set(next.min(LONGEST_HEAD_START));
        }
        owner.spins += 1;
        if !is_hit && SPIN * owner.spins.into() < owner.op().round_trip().min(LONGEST_ROUND_TRIP) {
            SPENT.set(0);
            // A signal's failure is no news to `synchronize` once its owner has left a waker.
            if !is_new && owner.spins == 1 {
                let _ = owner.poll(cx, State::is_decided);
            }
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        if RECORD.with(|record| record.note(is_hit)) {
            owner.op().prefetch();
            SPENT.set(SPENT.get() + head_start / 4 + looks / 2);
            return Poll::Ready(());
        }
    }
    owner.spins = STOPPED_SPINNING;
    let polled = owner.poll(cx, State::is_decided);
    if polled.is_pending() {
        SPENT.set(0);
    }
    polled
}
