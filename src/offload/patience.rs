//! How a poll waits: it may spin for a few microseconds, and it stays fair (rule 3).

use std::cell::Cell;
use std::task::{Context, Poll};
use std::time::Duration;

use crate::schedule::{Owner, State};
use crate::support::spin::Spinner;

const SPIN: Duration = Duration::from_micros(4);

/// A task whose offloads all complete within their polls would never give its thread up, so
/// it is made to once it has spent this much. The unit is roughly a tenth of a microsecond.
const FAIR_SHARE: u32 = 512;
pub(super) const SUBMIT: u32 = 2;
pub(super) const AWAIT: u32 = 4;
const LOOKS_PER_UNIT: u32 = 4;

thread_local! {
    static SPINNER: Spinner = const { Spinner::new() };
    static SPENT: Cell<u32> = const { Cell::new(0) };
}

/// Charges `cost`, and yields if the thread has had its share. The device works meanwhile.
#[inline]
pub(super) fn poll_fair_share(cx: &Context<'_>, cost: u32) -> Poll<()> {
    let spent = SPENT.get().saturating_add(cost);
    if spent < FAIR_SHARE {
        SPENT.set(spent);
        return Poll::Ready(());
    }
    SPENT.set(0);
    cx.waker().wake_by_ref();
    Poll::Pending
}

#[inline]
pub(super) fn poll_decided(owner: &Owner, cx: &Context<'_>) -> Poll<()> {
    let is_decided = || owner.op().state().is_decided();
    if is_decided() {
        return Poll::Ready(());
    }
    let mut looks = 0;
    let look = || {
        looks += 1;
        is_decided()
    };
    if SPENT.get() < FAIR_SHARE && SPINNER.with(|spinner| spinner.wait(SPIN, look)) {
        SPENT.set(SPENT.get() + looks / LOOKS_PER_UNIT);
        return Poll::Ready(());
    }
    let polled = owner.poll(cx, State::is_decided);
    if polled.is_pending() {
        SPENT.set(0);
    }
    polled
}
