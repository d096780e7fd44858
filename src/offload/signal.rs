//! An offload that has been submitted.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures::future::FusedFuture;

use super::{Yield, patience};
use crate::profile::Timings;
use crate::schedule::Owner;
use crate::{Event, Result};

/// An offload that has been submitted: a `'static` future of its result.
///
/// Dropping it lets the work finish. If that then fails, the failure is logged, and comes out
/// of [`Device::synchronize`](crate::Device::synchronize).
///
/// ```
/// # use outboard::offload;
/// # #[offload] fn square(x: u64) -> u64 { x * x }
/// # futures::executor::block_on(async {
/// let (a, b) = (square(3).signal(), square(4).signal()); // both are running
/// assert_eq!(a.await? + b.await?, 25);
/// # outboard::Result::<()>::Ok(()) }).unwrap();
/// ```
pub struct Signal<T> {
    owner: Owner,
    yields: Option<Yield<T>>,
}

impl<T> Signal<T> {
    #[inline]
    pub(crate) fn new(owner: Owner, yields: Yield<T>) -> Self {
        Self { owner, yields: Some(yields) }
    }

    /// For an operation that was submitted as awaited.
    #[inline]
    pub(super) fn detached(owner: Owner, yields: Yield<T>) -> Self {
        owner.detach();
        Self::new(owner, yields)
    }

    /// The same, for one that has stopped waiting for room. It may have been refused.
    #[inline]
    pub(super) fn admitted(owner: Owner, yields: Yield<T>) -> Result<Self> {
        let was_refused = owner.op().state().was_refused();
        let mut signal = Self::detached(owner, yields);
        match was_refused {
            true => Err(signal.take().err().expect("a refused operation has failed")),
            false => Ok(signal),
        }
    }

    /// Whether awaiting it would return at once.
    pub fn is_done(&self) -> bool {
        self.owner.op().state().is_decided()
    }

    /// The share of the work that is done, from 0 to 1. It never falls, and is 1 only after
    /// success. A task goes from 0 straight to 1.
    pub fn progress(&self) -> f64 {
        self.owner.op().progress().into()
    }

    /// Stops the work at the next chunk, or before it starts. It then fails as `Cancelled` and
    /// what it was to write is poisoned. If it has already finished, nothing changes.
    pub fn cancel(&self) {
        self.owner.cancel();
    }

    /// Where its time went, once it has been awaited, if the offload was
    /// [`timed`](crate::Offload::timed). Await `&mut signal` to keep the signal.
    pub fn timings(&self) -> Option<Timings> {
        self.owner.probe()?.timings()
    }

    /// Its completion, for others to wait on.
    #[inline]
    pub fn event(&self) -> Event {
        Event::of(self.owner.op().clone())
    }

    #[inline]
    fn take(&mut self) -> Result<T> {
        self.owner.wake(None::<fn()>);
        self.yields
            .take()
            .expect("a signal was polled after it had completed")
            .take(&mut self.owner)
    }
}

impl<T> Future for Signal<T> {
    type Output = Result<T>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<T>> {
        if let Err(refusal) = self.owner.op().check_may_wait() {
            self.yields = None;
            return Poll::Ready(Err(refusal));
        }
        self.owner.begin_wait();
        ready!(patience::poll_decided(&mut self.owner, cx, 0));
        Poll::Ready(self.take())
    }
}

impl<T> FusedFuture for Signal<T> {
    fn is_terminated(&self) -> bool {
        self.yields.is_none()
    }
}

impl<T> From<&Signal<T>> for Event {
    #[inline]
    fn from(signal: &Signal<T>) -> Self {
        signal.event()
    }
}

impl<T> From<Signal<T>> for Event {
    #[inline]
    fn from(signal: Signal<T>) -> Self {
        signal.event()
    }
}

impl<T> fmt::Debug for Signal<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.owner.op().plan.descriptor.name;
        f.debug_struct("Signal").field("of", &name).field("is_done", &self.is_done()).finish()
    }
}
