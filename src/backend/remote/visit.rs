//! A worker's side of a call: an operation that any backend there can be handed.

use std::cell::UnsafeCell;
use std::ptr::NonNull;
use std::sync::Arc;
use std::task::Waker;

use smallvec::SmallVec;

use super::reply::{Output, encode_status};
use super::timing::Stopwatch;
use crate::backend::{
    Access, Cache, Follower, Operation, Place, Queued, Region, Slots, Store, StreamOptions,
    Strides, WorkKind,
};
use crate::function::travel::{Block, Encoder, Residents};
use crate::function::{Body, BoxedBody, Cancellation, Descriptor, Keeping};
use crate::kernel::{Program, Slot};
use crate::{Error, ErrorKind, Result};

/// The host, as a call in a worker sees it. Calls are named by the numbers of their requests.
pub trait Caller: Sync {
    fn has_cancelled(&self, call: u64) -> bool;
    fn report_progress(&self, call: u64, fraction: f32);

    /// For a backend that passes the call on, and must pass its cancellation on too.
    fn wake_on_cancel(&self, _call: u64, _waker: Waker) {}

    /// The backend is about to end the call, and will run no other.
    fn note_loss(&self, _call: u64) {}

    /// No thread is running the call any more.
    fn ended(&self, call: u64, status: Result<()>);
}

pub(super) struct Span {
    /// It lasts until the call has ended.
    pub place: Place<'static>,
    pub bytes: usize,
    pub len: usize,
    pub access: Access,
    /// The elements, if they came in the request.
    pub block: Option<Block>,
}

impl Span {
    /// Stands for a resident, by which a backend knows that the call involves one.
    pub const RESIDENT: Self = Self::whole(Place::Host(std::ptr::dangling_mut()), 0, Access::Read);

    const fn whole(place: Place<'static>, bytes: usize, access: Access) -> Self {
        Self { place, bytes, len: bytes, access, block: None }
    }
}

pub struct Visit {
    pub(super) number: u64,
    pub(super) descriptor: &'static Descriptor,
    pub(super) kind: WorkKind,
    pub(super) program: Option<&'static Program>,
    /// With this, the last span is where the result goes.
    pub(super) store: Option<Store>,
    pub(super) pattern: Vec<u8>,
    /// If the host is profiling the call.
    pub(super) stopwatch: Option<Box<Stopwatch>>,
    pub(super) cache: Cache,
    pub(super) grid: [usize; 3],
    pub(super) spans: SmallVec<[Span; 4]>,
    pub(super) body: UnsafeCell<BoxedBody>,
    pub(super) caller: &'static dyn Caller,
}

// SAFETY: the spans are reserved for the call, and the body is `Send`.
unsafe impl Send for Visit {}
// SAFETY: the body is its backend's until the call ends, and then `encode_outcome`'s.
unsafe impl Sync for Visit {}

impl Visit {
    pub(crate) fn task(
        number: u64,
        descriptor: &'static Descriptor,
        body: BoxedBody,
        caller: &'static dyn Caller,
    ) -> Self {
        let (kind, cache, spans) = (WorkKind::Task, Cache::Auto, SmallVec::new());
        let (store, pattern, stopwatch) = (None, Vec::new(), None);
        let (grid, body) = ([1; 3], UnsafeCell::new(body));
        Self {
            number,
            descriptor,
            kind,
            program: None,
            store,
            pattern,
            stopwatch,
            cache,
            grid,
            spans,
            body,
            caller,
        }
    }

    /// A copy from the first of two regions to the second, or a fill of one with `pattern`.
    ///
    /// # Safety
    /// The regions hold `bytes` each, and are the visit's, as their use needs, until it has ended.
    #[cfg(feature = "mpi")]
    pub unsafe fn transfer(
        number: u64,
        (places, bytes): (&[Place<'static>], usize),
        pattern: &[u8],
        caller: &'static dyn Caller,
    ) -> Self {
        use crate::function::{Parting, named};
        let (kind, descriptor, accesses): (_, _, &[_]) = match places {
            [_] => (WorkKind::Fill, named!("fill"), &[Access::Overwrite]),
            _ => (WorkKind::Copy, named!("copy"), &[Access::Read, Access::Overwrite]),
        };
        let spans = places.iter().zip(accesses).map(|(at, how)| Span::whole(*at, bytes, *how));
        let task = Self::task(number, descriptor, smallbox::smallbox!(Parting(None)), caller);
        Self { kind, spans: spans.collect(), pattern: pattern.to_vec(), ..task }
    }

    /// Gives it items, and regions of which a [`HostRun`](crate::backend::HostRun) that does not
    /// fuse needs only the slots.
    #[cfg(feature = "modules")]
    pub fn into_launch(
        self,
        kind: WorkKind,
        grid: [usize; 3],
        cache: Cache,
        slots: impl Iterator<Item = Slot>,
    ) -> Self {
        let spans = slots.map(|Slot { ptr, len }| Span {
            len,
            ..Span::whole(Place::Host(ptr), 0, Access::Read)
        });
        Self { kind, grid, cache, spans: spans.collect(), ..self }
    }

    #[cfg(feature = "modules")]
    pub fn into_body(self) -> BoxedBody {
        self.body.into_inner()
    }

    /// Writes the reply, keeps what is to stay, and drops the rest. This runs users' code, which
    /// may unwind.
    pub fn encode_outcome(
        self,
        status: Result<()>,
        residents: &mut Residents,
        to: &mut Encoder<'_>,
    ) -> Result<()> {
        let times = self.stopwatch.and_then(|stopwatch| stopwatch.read());
        let head =
            |output, to: &mut Encoder<'_>| encode_status(self.number, &status, output, times, to);
        let mut body = self.body.into_inner();
        body.release();
        let has_returned = status.as_ref().err().is_none_or(|it| it.kind() == ErrorKind::Failed);
        // A backend that has passed the call on has left a receipt.
        let keeping = body.output().downcast_mut::<Keeping>();
        let (keep, receipt) = keeping.map_or((None, None), |it| (Some(it.part), it.receipt.take()));
        let Some(travel) = body.travel().filter(|_| has_returned) else {
            return head(Output::Nothing, to);
        };
        let kept = receipt.or_else(|| travel.keep_output(keep?));
        if kept.is_some() {
            head(Output::Kept, to)?;
        } else if self.store.is_some() {
            head(Output::Nothing, to)?;
        } else {
            head(Output::Value, to)?;
            travel.encode_output(to)?;
        }
        for (index, span) in self.spans.iter().enumerate() {
            if let Some((elements, block)) = travel.elements(index).zip(span.block.as_ref())
                && status.is_ok()
                && span.access != Access::Read
            {
                // SAFETY: the call has succeeded, so it has written all that it was to.
                unsafe { elements.encode(block.0, span.bytes, to)? };
            }
        }
        residents.extend(kept.map(|kept| (self.number, kept)));
        Ok(())
    }
}

impl Cancellation for Visit {
    fn is_cancelled(&self) -> bool {
        self.caller.has_cancelled(self.number)
    }
}

impl Queued for Visit {
    fn program(&self) -> Option<&'static Program> {
        self.program
    }
}

impl Operation for Visit {
    fn descriptor(&self) -> &'static Descriptor {
        self.descriptor
    }

    fn label(&self) -> Option<&str> {
        None
    }

    #[cfg(feature = "test-util")]
    fn origin(&self) -> crate::error::Origin {
        let call_site = std::panic::Location::caller();
        crate::error::Origin { name: self.descriptor.name, call_site, label: None }
    }

    fn kind(&self) -> WorkKind {
        self.kind
    }

    fn stream(&self) -> Option<(u32, &StreamOptions)> {
        None
    }

    fn grid(&self) -> [usize; 3] {
        self.grid
    }

    fn pattern(&self) -> &[u8] {
        &self.pattern
    }

    fn strides(&self) -> Option<&Strides> {
        None
    }

    fn regions(&self) -> usize {
        self.spans.len() - usize::from(self.stores())
    }

    fn largest_region(&self) -> usize {
        self.spans.iter().map(|span| span.bytes).max().unwrap_or(0)
    }

    fn stores(&self) -> bool {
        self.store.is_some()
    }

    fn cache(&self) -> Cache {
        self.cache
    }

    fn may_be_fused(&self) -> bool {
        false
    }

    fn claim_followers(self: Arc<Self>) -> Vec<Follower> {
        Vec::new()
    }

    fn has_followers(&self) -> bool {
        false
    }

    fn prefetch(&self) {}

    unsafe fn add_slots(&self, slots: &mut Slots) -> bool {
        self.spans[..self.regions()].iter().all(|Span { place, len, .. }| {
            place.host_address().map(|ptr| slots.push(Slot { ptr, len: *len })).is_some()
        })
    }

    unsafe fn region(&self, index: usize) -> Region<'_> {
        let Span { place, bytes, len, access, .. } = self.spans[index];
        Region { place, bytes, len, access }
    }

    fn body(&self) -> Option<NonNull<dyn Body>> {
        let is_call = !matches!(self.kind, WorkKind::Copy | WorkKind::Fill);
        // SAFETY: only the started command asks, and it does not borrow the body meanwhile.
        is_call.then(|| NonNull::from(unsafe { &mut **self.body.get() }))
    }

    unsafe fn store_output(&self, target: *mut u8) {
        if let Some((store, mut body)) = self.store.zip(self.body()) {
            // SAFETY: the body is not borrowed, and the host made `store` for its result.
            unsafe { store(body.as_mut().output(), target) }
        }
    }

    fn start(&self) -> Result<()> {
        self.stopwatch.iter().for_each(|stopwatch| stopwatch.start());
        if self.is_cancelled() { Err(Error::stopped()) } else { Ok(()) }
    }

    fn report_progress(&self, fraction: f32) {
        self.caller.report_progress(self.number, fraction);
    }

    fn wake_on_cancel(&self, waker: Waker) {
        self.caller.wake_on_cancel(self.number, waker);
    }

    fn lose_device(&self, _: Error) {
        self.caller.note_loss(self.number);
    }

    fn end(self: Arc<Self>, status: Result<()>) {
        let (caller, number) = (self.caller, self.number);
        // First, so that whoever is told finds itself the only owner.
        drop(self);
        caller.ended(number, status);
    }
}
