//! The host's view of a buffer's elements.

use std::fmt;
use std::ops::{Deref, DerefMut, Range};
use std::sync::Arc;

use bytemuck::Pod;
use bytes::Bytes;

use super::create::layout_of;
use super::{Buffer, CallSite, Span, copy, named, read};
use crate::backend::host::HostBlock;
use crate::offload::{Delivery, Draft, Yield};
use crate::schedule::{Held, Lease, Operand, Step, Use};
use crate::{Offload, Result};

/// A buffer's elements as a slice, from [`Buffer::map`].
///
/// It keeps the memory alive by itself. Until it is dropped, work that would write these
/// elements fails as `Busy` (rule 2).
///
/// ```
/// # futures::executor::block_on(async {
/// # let device = outboard::Device::open("emu").await?;
/// let mut buffer = device.upload(vec![1, 2, 3]).await?;
/// let mapped = buffer.map().await?;
/// assert_eq!(mapped.iter().sum::<i32>(), 6);
/// assert_eq!(buffer.fill(0).await.unwrap_err().kind(), outboard::ErrorKind::Busy);
/// # outboard::Result::<()>::Ok(()) }).unwrap();
/// ```
pub struct Mapped<T> {
    elements: *mut [T],
    bytes: Range<usize>,
    /// The host's copy, for a device with its own memory.
    copy: Option<Arc<HostBlock>>,
    lease: Lease,
    site: CallSite,
}

// SAFETY: it is as an `Arc<[T]>`, or in a `MappedMut` as a `Box<[T]>`.
unsafe impl<T: Send + Sync> Send for Mapped<T> {}
// SAFETY: as above.
unsafe impl<T: Send + Sync> Sync for Mapped<T> {}

/// A buffer's elements as a mutable slice, from [`Buffer::map_mut`] or
/// [`Buffer::map_overwrite`].
///
/// Until it is dropped, any work that uses these elements fails as `Busy` (rule 2). Work
/// submitted after that sees the changes.
///
/// ```
/// # futures::executor::block_on(async {
/// # let device = outboard::Device::open("emu").await?;
/// let mut buffer = device.upload(vec![1, 2, 3]).await?;
/// buffer.map_mut().await?.reverse();
/// assert_eq!(buffer.read().await?, [3, 2, 1]);
/// # outboard::Result::<()>::Ok(()) }).unwrap();
/// ```
pub struct MappedMut<T>(Mapped<T>);

impl<T> Deref for Mapped<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: earlier writes are done, and the lease refuses later ones.
        unsafe { &*self.elements }
    }
}

impl<T> Deref for MappedMut<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T> DerefMut for MappedMut<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: all earlier work is done, and the mutable lease refuses any later.
        unsafe { &mut *self.0.elements }
    }
}

impl<T> Drop for MappedMut<T> {
    fn drop(&mut self) {
        let Mapped { copy, bytes, lease, site, .. } = &mut self.0;
        if let Some(block) = copy.take() {
            let from = Operand::on_host(block.start(), bytes.len(), 0, Use::Read);
            let to = Operand::in_buffer(&lease.storage, bytes.clone(), 0, Use::Restore);
            let mut plan = copy::copy_plan(named!("map_mut"), [from, to]);
            plan.call_site = site;
            plan.keep(Box::new(block));
            // SAFETY: the lease, dropped after this, holds the buffer and keeps others out.
            unsafe { lease.storage.scheduler.submit_chore(plan) };
        }
    }
}

impl<T> AsRef<[T]> for Mapped<T> {
    fn as_ref(&self) -> &[T] {
        self
    }
}

impl<T: fmt::Debug> fmt::Debug for Mapped<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

impl<T: fmt::Debug> fmt::Debug for MappedMut<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[track_caller]
pub(super) fn map<T: Pod + Send + Sync>(span: Span<'_, T>) -> Offload<'_, Mapped<T>> {
    mapping(Draft::new(named!("map")), span, Use::Read, |mapped| mapped)
}

#[track_caller]
pub(super) fn map_mut<T: Pod + Send + Sync>(span: Span<'_, T>) -> Offload<'_, MappedMut<T>> {
    mapping(Draft::new(named!("map_mut")), span, Use::Claim, MappedMut)
}

#[track_caller]
pub(super) fn map_overwrite<T: Pod + Send + Sync>(span: Span<'_, T>) -> Offload<'_, MappedMut<T>> {
    let mut draft = Draft::new(named!("map_overwrite"));
    draft.plan.step = Step::Fill(Box::new([0]));
    mapping(draft, span, Use::Overwrite, MappedMut)
}

#[track_caller]
pub(super) fn into_bytes<T: Pod + Send + Sync>(buffer: Buffer<T>) -> Offload<'static, Bytes> {
    let mut draft = Draft::new(named!("into_bytes"));
    let span = Span::<u8>::whole(&buffer.held, buffer.held.bytes);
    let mapping = Mapping::new(&mut draft, span, Use::Read, |mapped| mapped);
    // SAFETY: the offload holds the buffer itself.
    unsafe { Offload::new(draft, Yield::Delivered(Box::new(Surrender(buffer, Box::new(mapping))))) }
}

fn mapping<T: Pod + Send + Sync, Guard: 'static>(
    mut draft: Draft,
    span: Span<'_, T>,
    usage: Use,
    guard: fn(Mapped<T>) -> Guard,
) -> Offload<'_, Guard> {
    let mapping = Mapping::new(&mut draft, span, usage, guard);
    // SAFETY: the span is borrowed for as long, and exclusively unless it is only read.
    unsafe { Offload::new(draft, Yield::Delivered(Box::new(mapping))) }
}

struct Mapping<T, Guard> {
    held: Held,
    bytes: Range<usize>,
    len: usize,
    usage: Use,
    /// Made when the mapping takes its place, and shown when its turn has come.
    mapped: Option<Mapped<T>>,
    guard: fn(Mapped<T>) -> Guard,
}

impl<T: Pod + Send + Sync, Guard> Mapping<T, Guard> {
    fn new(
        draft: &mut Draft,
        span: Span<'_, T>,
        usage: Use,
        guard: fn(Mapped<T>) -> Guard,
    ) -> Self {
        let (held, bytes, len) = (span.held.clone(), span.bytes(), span.len);
        draft.ignores_leases = true;
        draft.bind(span.into_data(), 0, usage);
        Self { held, bytes, len, usage, mapped: None, guard }
    }
}

impl<T: Pod + Send + Sync, Guard> Delivery<Guard> for Mapping<T, Guard> {
    fn prepare(&mut self, draft: &mut Draft) -> Result<()> {
        let needs = if self.usage == Use::Claim { Use::Update } else { self.usage };
        self.held.check_rights(self.bytes.clone(), None, needs)?;
        let lease = self.held.lease(self.bytes.clone(), self.usage.excludes_readers())?;
        let (start, copy) = match self.held.host_address() {
            Some(start) => (start.wrapping_add(self.bytes.start), None),
            None if !self.usage.reads() => {
                let block = HostBlock::zeroed(layout_of::<T>(self.len))?;
                (block.start(), Some(Arc::new(block)))
            }
            None => {
                read::download::<T>(draft, self.len).map(|block| (block.start(), Some(block)))?
            }
        };
        let elements = std::ptr::slice_from_raw_parts_mut(start.cast(), self.len);
        let site = draft.plan.call_site;
        self.mapped = Some(Mapped { elements, bytes: self.bytes.clone(), copy, lease, site });
        Ok(())
    }

    fn deliver(self: Box<Self>, outcome: Result<()>) -> Result<Guard> {
        outcome.map(|()| (self.guard)(self.mapped.expect("it was prepared")))
    }
}

/// A mapping that lasts as long as the `Bytes` made of it.
struct Surrender<T>(Buffer<T>, Box<Mapping<u8, Mapped<u8>>>);

impl<T: Pod + Send + Sync> Delivery<Bytes> for Surrender<T> {
    fn prepare(&mut self, draft: &mut Draft) -> Result<()> {
        self.1.prepare(draft)
    }

    fn deliver(self: Box<Self>, outcome: Result<()>) -> Result<Bytes> {
        let Self(buffer, mapping) = *self;
        let mut mapped = match mapping.deliver(outcome) {
            Ok(mapped) => mapped,
            Err(error) => return Err(error.handing_back(buffer)),
        };
        let Some(block) = mapped.copy.take() else {
            // The memory is the host's from now on, and no longer counts against the device.
            drop(buffer.held.take_claim());
            return Ok(Bytes::from_owner(mapped));
        };
        // SAFETY: the download has succeeded.
        Ok(unsafe { read::downloaded::<u8>(Some(block), buffer.held.bytes) }.into())
    }
}
