//! Typed device memory, and the transfers that fill and read it.

mod arguments;
mod copy;
mod create;
mod data;
mod map;
mod methods;
mod read;
mod span;
mod view;

use std::fmt;
use std::marker::PhantomData;

use bytemuck::Pod;
use bytes::Bytes;

pub use arguments::{
    Input, Output, Part, RowInput, RowOutput, Rows, RowsMut, Shared, Source, Text,
};
pub(crate) use create::{upload, zeros};
pub use data::Data;
pub(crate) use data::Origin;
pub use map::{Mapped, MappedMut};
use span::Span;
pub use view::{ChunksMut, View, ViewMut};

use crate::schedule::Held;
use crate::{Device, Error, Offload, Result};

/// Typed memory on a device, from [`Device::upload`] or [`Device::zeros`].
///
/// Work on overlapping ranges runs in the order of submission, whichever stream, task or thread
/// it comes from (rule 2). Dropping a buffer never waits: its memory is freed when the work
/// that uses it is done.
///
/// ```
/// # futures::executor::block_on(async {
/// let device = outboard::Device::open("emu").await?;
/// let mut buffer = device.upload(vec![1, 2, 3, 4]).await?;
/// buffer.slice_mut(2..).fill(0).await?;
/// assert_eq!(buffer.into_vec().await?, [1, 2, 0, 0]);
/// # outboard::Result::Ok(()) }).unwrap();
/// ```
pub struct Buffer<T> {
    held: Held,
    device: Device,
    len: usize,
    elements: PhantomData<T>,
}

/// A static descriptor, for the name of a transfer.
macro_rules! named {
    ($name:literal) => {{
        static DESCRIPTOR: crate::function::Descriptor =
            crate::function::Descriptor::new($name, &[]);
        &DESCRIPTOR
    }};
}
use named;

impl<T: Pod + Send + Sync> Buffer<T> {
    fn new(held: Held, device: Device, len: usize) -> Self {
        Self { held, device, len, elements: PhantomData }
    }

    /// The device that holds it.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Gives up the buffer for its contents, without a copy if the device shares the host's
    /// memory. If that fails, [`Error::take_input`] gives the buffer back.
    #[track_caller]
    pub fn into_vec(self) -> Offload<'static, Vec<T>> {
        read::into_vec(self)
    }

    /// The same as bytes, which is also free of a copy for an uploaded `Bytes` or `Arc<[T]>`.
    #[track_caller]
    pub fn into_bytes(self) -> Offload<'static, Bytes> {
        map::into_bytes(self)
    }

    /// The same memory as elements of another type.
    ///
    /// Fails if the size or the alignment does not fit, and [`Error::take_input`] then gives the
    /// buffer back. Memory that Outboard allocated is aligned for any primitive type.
    pub fn cast<U: Pod + Send + Sync>(self) -> Result<Buffer<U>> {
        let (bytes, name) = (self.held.bytes, std::any::type_name::<U>());
        // A device's own allocations are aligned to at least this.
        let address = self.held.host_address().map_or(256.max(align_of::<T>()), <*mut u8>::addr);
        let why = if size_of::<U>() == 0 || !bytes.is_multiple_of(size_of::<U>()) {
            format!("{bytes} bytes are not a whole number of `{name}`, of {} each", size_of::<U>())
        } else if !address.is_multiple_of(align_of::<U>()) {
            format!("its memory is not aligned to the {} bytes of `{name}`", align_of::<U>())
        } else {
            return Ok(Buffer::new(self.held, self.device, bytes / size_of::<U>()));
        };
        Err(Error::invalid(format!("cannot cast a buffer: {why}")).handing_back(self))
    }

    #[inline]
    fn span(&self) -> Span<'_, T> {
        Span::whole(&self.held, self.len)
    }

    #[inline]
    fn span_mut(&mut self) -> Span<'_, T> {
        let writable = if self.held.is_read_only { create::make_writable(self) } else { Ok(()) };
        self.span().unless(writable.err())
    }
}

impl<T> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let element = std::any::type_name::<T>();
        write!(f, "Buffer<{element}>[{}] on {}", self.len, self.device.info().spec)
    }
}
