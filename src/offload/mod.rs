//! Transfers and launches as futures.

#[allow(missing_docs, reason = "reached only through `__private`")]
mod call;
mod checks;
mod draft;
mod keep;
mod loan;
mod output;
mod patience;
mod profiling;
mod record;
mod signal;
mod source;
mod target;

use std::future::poll_fn;
use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::{fmt, mem};

use bytemuck::Pod;
use futures::future::FusedFuture;

pub use call::Call;
pub(crate) use draft::Draft;
pub(crate) use loan::Loan;
pub(crate) use output::{Delivery, Yield};
pub(crate) use record::Recording;
pub use signal::Signal;
pub use target::{Grid, Target};

use crate::buffer::Output;
use crate::schedule::{Mode, Owner, State, Undo};
use crate::{Cache, Error, Event, Result};

/// A transfer or a launch that has yet to be awaited.
///
/// It is lazy. It takes its place in the order at its first poll, or at
/// [`signal`](Self::signal), and works on any executor.
///
/// # Dropping it cancels it
///
/// If it had not started, it never runs and changes nothing. If it had, it stops at the next
/// chunk and what it was to write is poisoned, even if it had finished, so that a retry cannot
/// apply it twice (rule 4). Work that must survive a `select!` or a timeout is signalled first.
///
/// ```
/// # use outboard::{Device, offload};
/// #[offload]
/// fn total(numbers: &[u32]) -> u32 {
///     numbers.iter().sum()
/// }
/// # futures::executor::block_on(async {
/// let device = Device::open("emu").await?;
/// assert_eq!(total(&[1, 2, 3]).on(&device).label("small").await?, 6);
/// # outboard::Result::<()>::Ok(()) }).unwrap();
/// ```
#[must_use = "an offload does nothing until it is awaited or signalled, and dropping it cancels it"]
pub struct Offload<'a, T> {
    stage: Stage<T>,
    /// The buffers and host data that the draft and the operation point to.
    borrows: PhantomData<&'a ()>,
}

enum Stage<T> {
    Drafted(Draft, Yield<T>),
    Submitted(Submitted<T>),
    Over,
}

struct Submitted<T> {
    owner: Owner,
    undo: Undo,
    /// Borrowed outputs, to be written back on success.
    loans: Vec<Loan>,
    yields: Yield<T>,
}

impl<'a, T> Offload<'a, T> {
    /// # Safety
    /// What the draft reads is borrowed for `'a`, and what it writes is borrowed exclusively.
    #[inline]
    pub(crate) unsafe fn new(draft: Draft, yields: Yield<T>) -> Self {
        Self { stage: Stage::Drafted(draft, yields), borrows: PhantomData }
    }

    /// Runs it on a [`Device`](crate::Device) or a [`Stream`](crate::Stream), or where a
    /// [`Pool`](crate::Pool) chooses, rather than where its buffers are or on the default device.
    /// Buffers must be that device's.
    #[inline]
    pub fn on(self, target: impl Into<Target>) -> Self {
        self.build(|draft| draft.target = Some(target.into()))
    }

    /// Holds it back until an [`Event`] or a `&`[`Signal`] has happened, without waking the host.
    /// If that fails, this fails as `Dependency`. It may be given any number of times.
    #[inline]
    pub fn after(self, event: impl Into<Event>) -> Self {
        self.build(|draft| draft.after.push(event.into().0.op().clone()))
    }

    /// Gives the items a shape: `[width]`, `[width, height]` or `[width, height, depth]`.
    ///
    /// The product must be the length of the per-item arguments. Without any, it is the number
    /// of items.
    #[inline]
    pub fn grid(self, extents: impl Grid) -> Self {
        self.build(|draft| (draft.plan.grid, draft.has_grid) = (extents.extents(), true))
    }

    /// Names it in errors and logs.
    pub fn label(self, label: impl AsRef<str>) -> Self {
        self.build(|draft| draft.plan.label = Some(label.as_ref().into()))
    }

    /// Has it timed, for [`Signal::timings`].
    pub fn timed(self) -> Self {
        self.build(|draft| draft.is_timed = true)
    }

    /// Says how a kernel should use the caches.
    pub fn cache(self, hint: Cache) -> Self {
        self.build(|draft| draft.plan.cache = hint)
    }

    /// Leaves a launch's result in the one element of `target`, where later launches can read it
    /// without a trip to the host.
    pub fn store<'b>(
        mut self,
        target: &'b mut (impl Output<Element = T> + ?Sized),
    ) -> Offload<'b, ()>
    where
        'a: 'b,
        T: Pod + Send + Sync,
    {
        self = self.build(|draft| draft.store(target.data_mut()));
        let Stage::Drafted(draft, yields) = mem::replace(&mut self.stage, Stage::Over) else {
            panic!("{ALREADY_OVER}")
        };
        // SAFETY: `'b` is within `'a`, and covers the target.
        unsafe { Offload::new(draft, yields.discarded()) }
    }

    /// Submits it now, and gives back what it borrowed: later work is ordered behind it.
    ///
    /// Borrowed host inputs are copied before this returns, and borrowed host outputs are
    /// refused. If the queue is full the signal fails as `Overloaded`; [`submit`](Self::submit)
    /// waits instead. A signal that fails, for whatever reason, poisons what it was to write.
    #[inline]
    pub fn signal(mut self) -> Signal<T> {
        self.refuse_write_back();
        match mem::replace(&mut self.stage, Stage::Over) {
            Stage::Drafted(mut draft, mut yields) => {
                draft.begin_profiling();
                draft.prepare(&mut yields, usize::MAX);
                // SAFETY: `'a` has not ended.
                Signal::new(unsafe { draft.submit(Mode::Signalled) }.0, yields)
            }
            Stage::Submitted(Submitted { owner, yields, .. }) => Signal::detached(owner, yields),
            Stage::Over => panic!("{ALREADY_OVER}"),
        }
    }

    /// Waits for room in the device's queue, and then is [`signal`](Self::signal).
    ///
    /// If it is refused, the error comes from here and nothing has changed. Until this future
    /// completes, dropping it is dropping the offload.
    #[inline]
    pub fn submit(mut self) -> impl Future<Output = Result<Signal<T>>> + use<'a, T> {
        poll_fn(move |cx| self.poll_admitted(cx))
    }

    #[inline]
    fn poll_admitted(&mut self, cx: &mut Context<'_>) -> Poll<Result<Signal<T>>> {
        if !matches!(&self.stage, Stage::Submitted(submitted) if submitted.loans.is_empty()) {
            self.refuse_write_back();
            // Across a yield it could still be dropped, which must cancel it.
            let must_yield = patience::spend(patience::SUBMIT);
            let mode = if must_yield { Mode::Awaited } else { Mode::Offered };
            ready!(self.poll_prepared(cx));
            let (draft, yields) = self.take_draft();
            // SAFETY: `'a` has not ended.
            let (owner, undo) = unsafe { draft.submit(mode) };
            if !must_yield && owner.op().state().is_past_the_queue() {
                return Poll::Ready(Signal::admitted(owner, yields));
            }
            self.stage = Stage::Submitted(Submitted { owner, undo, loans: Vec::new(), yields });
            if must_yield {
                cx.waker().wake_by_ref();
                return Poll::Pending;
            }
        }
        ready!(self.submitted().owner.poll(cx, State::is_past_the_queue));
        let Submitted { owner, yields, .. } = self.take_submitted().expect(ALREADY_OVER);
        Poll::Ready(Signal::admitted(owner, yields))
    }

    #[inline]
    fn build(mut self, change: impl FnOnce(&mut Draft)) -> Self {
        match &mut self.stage {
            Stage::Drafted(draft, _) if !draft.is_prepared => change(draft),
            _ => self.refuse("cannot be changed once it has been polled"),
        }
        self
    }

    /// For one step of a call that the user has made at `site`.
    pub(crate) fn called_at(self, site: &'static std::panic::Location<'static>) -> Self {
        self.build(|draft| draft.plan.call_site = site)
    }

    #[inline]
    fn refuse_write_back(&mut self) {
        let writes_back = match &self.stage {
            Stage::Drafted(draft, _) => draft.writes_back(),
            Stage::Submitted(submitted) => !submitted.loans.is_empty(),
            Stage::Over => false,
        };
        if writes_back {
            self.refuse("cannot be signalled, because it writes borrowed host memory; await it, or pass a `Buffer`");
        }
    }

    /// Leaves a draft that fails. If the offload was under way, it is cancelled.
    #[cold]
    fn refuse(&mut self, why: &'static str) {
        if let Some(Submitted { owner, undo, yields, .. }) = self.take_submitted() {
            let draft = Draft::standing_in_for(owner.op(), &undo);
            // SAFETY: `'a` has not ended, and a buffer being made is still held by `yields`.
            unsafe { owner.withdraw(undo) };
            self.stage = Stage::Drafted(draft, yields);
        }
        let Stage::Drafted(draft, _) = &mut self.stage else { panic!("{ALREADY_OVER}") };
        draft.refuse(Error::invalid(why));
    }

    /// Copies borrowed inputs, a bounded amount at a time (rule 3).
    ///
    /// No conflicting work can overtake it meanwhile, as that would need what it has borrowed. Work
    /// on its stream could, and a place held by an unpolled future would stall that stream
    /// (rule 8), so there the inputs are copied at once.
    #[inline]
    fn poll_prepared(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let Stage::Drafted(draft, yields) = &mut self.stage else { panic!("{ALREADY_OVER}") };
        draft.begin_profiling();
        ready!(draft.poll_device(cx));
        let budget = if draft.stream().is_some() { usize::MAX } else { loan::BYTES_PER_POLL };
        if !draft.prepare(yields, budget) {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        Poll::Ready(())
    }

    #[inline(always)]
    fn take_draft(&mut self) -> (Draft, Yield<T>) {
        match mem::replace(&mut self.stage, Stage::Over) {
            Stage::Drafted(draft, yields) => (draft, yields),
            _ => panic!("{ALREADY_OVER}"),
        }
    }

    #[inline]
    fn submitted(&mut self) -> &mut Submitted<T> {
        match &mut self.stage {
            Stage::Submitted(submitted) => submitted,
            _ => panic!("{ALREADY_OVER}"),
        }
    }

    #[inline]
    fn take_submitted(&mut self) -> Option<Submitted<T>> {
        if !matches!(self.stage, Stage::Submitted(_)) {
            return None;
        }
        match mem::replace(&mut self.stage, Stage::Over) {
            Stage::Submitted(submitted) => Some(submitted),
            _ => None,
        }
    }
}

const ALREADY_OVER: &str = "an offload was used after it had completed";

impl<T> Future for Offload<'_, T> {
    type Output = Result<T>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<T>> {
        let mut cost = 0;
        if let Stage::Drafted(..) = self.stage {
            ready!(self.poll_prepared(cx));
            let (mut draft, yields) = self.take_draft();
            let loans = draft.take_write_backs();
            // SAFETY: `'a` has not ended.
            let (owner, undo) = unsafe { draft.submit(Mode::Awaited) };
            self.stage = Stage::Submitted(Submitted { owner, undo, loans, yields });
            cost = patience::AWAIT;
        }
        ready!(patience::poll_decided(&mut self.submitted().owner, cx, cost));
        let Submitted { mut owner, loans, yields, .. } = self.take_submitted().expect(ALREADY_OVER);
        // SAFETY: `'a` has not ended, and the operation has succeeded (rule 1).
        let write_back = || loans.iter().for_each(|loan| unsafe { loan.write_back() });
        owner.wake((!loans.is_empty() && owner.op().observe().is_ok()).then_some(write_back));
        Poll::Ready(yields.take(&mut owner))
    }
}

impl<T> FusedFuture for Offload<'_, T> {
    fn is_terminated(&self) -> bool {
        matches!(self.stage, Stage::Over)
    }
}

impl<T> Drop for Offload<'_, T> {
    #[inline]
    fn drop(&mut self) {
        if let Some(Submitted { owner, undo, yields, .. }) = self.take_submitted() {
            // SAFETY: `'a` has not ended, and a buffer being made is still held by `yields`.
            unsafe { owner.withdraw(undo) };
            drop(yields);
        }
    }
}

impl<T> fmt::Debug for Offload<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match &self.stage {
            Stage::Drafted(draft, _) => draft.plan.descriptor.name,
            Stage::Submitted(submitted) => submitted.owner.op().plan.descriptor.name,
            Stage::Over => "completed",
        };
        f.debug_tuple("Offload").field(&name).finish()
    }
}

/// Nothing in it is pinned: the device is given the operation, never the future.
impl<T> Unpin for Offload<'_, T> {}
