//! Typed device memory, and the transfers that fill and read it.

mod allocate;
mod arguments;
pub(crate) mod blocking;
mod copy;
mod create;
mod data;
mod io;
mod map;
mod methods;
mod mirrored;
#[cfg(feature = "ndarray")]
mod ndarray;
mod read;
mod span;
mod strided;
mod view;

use std::fmt;
use std::marker::PhantomData;

use bytemuck::Pod;
use bytes::Bytes;

pub use allocate::Allocate;
pub use arguments::{Input, Output, Part, RowInput, RowOutput, Rows, RowsMut, Source, Text};
pub(crate) use create::{upload, zeros};
pub use data::Data;
pub(crate) use data::Origin;
pub use io::Partial;
pub use map::{Mapped, MappedMut};
use span::Span;
pub(crate) use strided::check_apart;
pub(crate) use strided::{Base, Spread};
pub use strided::{Window, Windowed};
pub use view::{ChunksMut, View, ViewMut};

use crate::function::named;
use crate::schedule::Held;
use crate::{Device, Error, Offload, Result};

/// Where the user has made a call, which errors and profiles name for each of its steps.
type CallSite = &'static std::panic::Location<'static>;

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
/// # outboard::Result::<()>::Ok(()) }).unwrap();
/// ```
pub struct Buffer<T> {
    held: Held,
    device: Device,
    len: usize,
    elements: PhantomData<T>,
}

impl<T: Pod + Send + Sync> Buffer<T> {
    pub(crate) fn new(held: Held, device: Device, len: usize) -> Self {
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

    /// The same bytes as elements of another type. They are copied only if they lie in host
    /// memory that is not aligned for it, as an uploaded `Bytes` may.
    ///
    /// Fails if the size does not fit, and [`Error::take_input`] then gives the buffer back.
    pub fn cast<U: Pod + Send + Sync>(mut self) -> Result<Buffer<U>> {
        match self.fit::<U>() {
            Ok(len) => Ok(Buffer::new(self.held, self.device, len)),
            Err(error) => Err(error.handing_back(self)),
        }
    }

    /// Aligns the memory for `U`, and says how many of those it holds.
    fn fit<U>(&mut self) -> Result<usize> {
        let (bytes, size, name) = (self.held.bytes, size_of::<U>(), std::any::type_name::<U>());
        let refusal = |why: String| Err(Error::invalid(format!("cannot cast a buffer: {why}")));
        if size == 0 || !bytes.is_multiple_of(size) {
            return refusal(format!(
                "{bytes} bytes are not a whole number of `{name}`, of {size} each"
            ));
        }
        let (len, align) = (bytes / size, align_of::<U>());
        match self.held.host_address() {
            Some(start) if !start.addr().is_multiple_of(align) => {
                self.held.check_leases(0..bytes, true)?;
                create::relocate(&mut self.held, create::layout_of::<U>(len)).map(|()| len)
            }
            // A device's own allocations are aligned to at least this.
            None if align > align_of::<T>().max(256) => {
                refusal(format!("its memory is not aligned to the {align} bytes of `{name}`"))
            }
            _ => Ok(len),
        }
    }

    #[inline]
    fn span(&self) -> Span<'_, T> {
        Span::whole(&self.held, self.len)
    }

    #[inline]
    fn span_mut(&mut self) -> Span<'_, T> {
        if !self.held.is_read_only {
            return self.span();
        }
        // Copy on write, for an `Arc<[T]>` or `Bytes` that others still hold.
        let copied = create::relocate(&mut self.held, create::layout_of::<T>(self.len));
        self.span().unless(copied.err())
    }
}

impl<T> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let element = std::any::type_name::<T>();
        write!(f, "Buffer<{element}>[{}] on {}", self.len, self.device.info().spec)
    }
}
