//! The host's side of an operation: polling it, taking its result, and letting go of it.

use std::any::Any;
use std::future::poll_fn;
use std::mem::ManuallyDrop;
use std::task::{Context, Poll, Waker};

use super::op::Links;
use super::recycle::recycle;
use super::{Mode, Op, State, Undo, failures, finish, fusion, stall};
use crate::profile::Probe;
use crate::support::sync::MutexGuard;
use crate::{Error, ErrorKind};

/// The one holder of an operation who may take its result. Dropping it lets the work finish.
pub(crate) struct Owner {
    /// Recycled when the owner is dropped.
    op: ManuallyDrop<Op>,
    has_taken_output: bool,
    /// Kept here, because by the time that it is asked another core has the operation.
    is_probed: bool,
    holds_record: bool,
    /// How many polls have spun for it.
    pub spins: u8,
}

impl Owner {
    /// For an operation that is about to be submitted.
    #[inline]
    pub fn new(op: Op, mode: Mode) -> Self {
        if !mode.is_awaited() {
            op.set(State::DETACHED);
        }
        let is_probed = op.probe().is_some();
        let op = ManuallyDrop::new(op);
        let mut owner =
            Self { op, has_taken_output: false, is_probed, holds_record: false, spins: 0 };
        if mode == Mode::Awaited {
            owner.begin_wait();
        }
        owner
    }

    #[inline]
    pub fn probe(&self) -> Option<&Probe> {
        if self.is_probed { self.op.probe() } else { None }
    }

    /// The record is to include the wait of the task that is polling.
    #[inline]
    pub fn begin_wait(&mut self) {
        if let Some(probe) = self.probe() {
            probe.begin_wait();
            self.holds_record = true;
        }
    }

    #[inline]
    fn end_wait(&self) {
        if self.holds_record {
            self.probe().inspect(|probe| probe.end_wait(&**self.op));
        }
    }

    /// The operation is decided, and its waiting task is about to return.
    #[inline]
    pub fn wake(&self, write_back: Option<impl FnOnce()>) {
        match self.probe() {
            Some(probe) => probe.wake(&**self.op, self.op.observe().err(), write_back),
            None => write_back.into_iter().for_each(|write_back| write_back()),
        }
    }

    #[inline]
    pub fn op(&self) -> &Op {
        &self.op
    }

    /// Marks an operation that is under way, and may have failed, as one that may never be polled.
    #[inline]
    pub fn detach(&self) {
        self.end_wait();
        if self.op.state().has(State::DETACHED) {
            return;
        }
        let links = self.op.links.lock();
        let before = self.op.set(State::DETACHED);
        if before.has(State::FAILED) {
            failures::report(&self.op, &links);
        }
    }

    #[inline]
    pub fn poll(&self, cx: &Context<'_>, is_ready: impl Fn(State) -> bool) -> Poll<()> {
        if is_ready(self.op.state()) {
            return Poll::Ready(());
        }
        fusion::release_held();
        let waker = cx.waker().clone();
        let mut links = self.op.links.lock();
        if is_ready(self.op.state()) {
            return Poll::Ready(());
        }
        let _replaced = links.owner.replace(waker);
        drop(links);
        Poll::Pending
    }

    /// Lends the body's result, if the operation is done and has a body.
    #[inline]
    pub fn take_output<R>(&mut self, take: impl FnOnce(&mut dyn Any) -> Option<R>) -> Option<R> {
        if !self.op.is_done() {
            return None;
        }
        // SAFETY: it is done, and this is its owner (payload rule 3).
        let payload = self.op.plan.payload.with_mut(|payload| unsafe { &mut *payload });
        let output = take(payload.body.as_mut()?.output());
        self.has_taken_output = output.is_some();
        output
    }

    /// Cancels the operation as dropping its offload does (rule 4).
    ///
    /// # Safety
    /// What it was to write is still borrowed exclusively.
    pub unsafe fn withdraw(self, mut undo: Undo) {
        self.detach();
        // SAFETY: the caller's promise is the same.
        unsafe {
            match undo.take_guardian() {
                Some(guardian) => guardian.withdraw(&self.op, undo),
                None => self.op.withdraw(undo),
            }
        }
        self.drop_unused_arguments();
    }

    pub fn cancel(&self) {
        self.op.abort(Error::new(ErrorKind::Cancelled, "was cancelled"));
        self.drop_unused_arguments();
    }

    /// A cancelled operation may keep its place for long, behind a stall. Only the owner does
    /// this, because it knows that the submission, which needs the arguments, is over.
    fn drop_unused_arguments(&self) {
        let state = self.op.state();
        if state.is_off_the_device() && !state.is_done() {
            finish::drop_unstarted_payload(&self.op);
        }
    }
}

impl Drop for Owner {
    #[inline]
    fn drop(&mut self) {
        self.end_wait();
        if !self.has_taken_output && (self.op.is_done() || self.op.set(State::ABANDONED).is_done())
        {
            // SAFETY: the finisher did not see `ABANDONED` when it set `DONE` (payload rule 3).
            unsafe { finish::discard_output(&self.op) };
        }
        // SAFETY: the field is not used again.
        recycle(unsafe { ManuallyDrop::take(&mut self.op) });
    }
}

/// Anybody else who waits for an operation.
pub(crate) struct Watch {
    op: Op,
    key: Option<usize>,
}

impl Watch {
    #[inline]
    pub fn new(op: Op) -> Self {
        Self { op, key: None }
    }

    #[inline]
    pub fn op(&self) -> &Op {
        &self.op
    }

    pub fn poll(&mut self, cx: &Context<'_>, is_ready: impl Fn(State) -> bool) -> Poll<()> {
        if is_ready(self.op.state()) {
            return Poll::Ready(());
        }
        self.op.hurry();
        fusion::release_held();
        let waker = cx.waker().clone();
        let mut links = self.op.links.lock();
        if is_ready(self.op.state()) {
            return Poll::Ready(());
        }
        let watchers = &mut links.rare().watchers;
        let _replaced = self.key.map(|key| watchers.remove(key));
        self.key = Some(watchers.insert(waker));
        stall::note_waiter(&self.op, links);
        Poll::Pending
    }

    pub(super) async fn until(mut self, is_ready: impl Fn(State) -> bool) {
        poll_fn(|cx| self.poll(cx, &is_ready)).await;
    }
}

impl Drop for Watch {
    #[inline]
    fn drop(&mut self) {
        // The waker is dropped after the lock is released.
        let _waker = self.key.map(|key| self.op.links.lock().rare().watchers.remove(key));
    }
}

/// Unlocks, and then wakes everybody who waits for a change of state.
#[inline]
pub(super) fn wake(mut links: MutexGuard<'_, Links>) {
    let owner = links.owner.take();
    if let Some(rare) = &links.rare {
        let watchers: Vec<Waker> = rare.watchers.iter().map(|(_, waker)| waker.clone()).collect();
        drop(links);
        watchers.into_iter().for_each(wake_one);
    } else {
        drop(links);
    }
    if let Some(owner) = owner {
        wake_one(owner);
    }
}

/// An executor's panic must not take a device's thread, and the successors that it holds, along.
#[inline]
fn wake_one(waker: Waker) {
    let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| waker.wake()));
}

/// Lets other tasks run, on any executor.
pub(crate) async fn yield_now() {
    let mut has_yielded = false;
    poll_fn(|cx| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
