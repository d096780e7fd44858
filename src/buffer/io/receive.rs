//! From an inlet to a device.

use bytemuck::Pod;
use bytes::Bytes;
use futures::future::join;
use tokio::io::AsyncRead;

use super::inlet::{Chunk, Inlet, ReaderInlet};
use super::{Partial, chunk_len};
use crate::buffer::{Buffer, CallSite, Span, ViewMut, copy, named};
use crate::schedule::Use;
use crate::support::describe_bytes;
use crate::{Device, Error, ErrorKind, Result};

pub(super) fn check_whole<T>(source: &str, bytes: u64) -> Result<()> {
    let (size, name) = (size_of::<T>() as u64, std::any::type_name::<T>());
    if bytes.is_multiple_of(size) {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "{source} has {bytes} bytes, which are not a whole number of `{name}`, of {size} each: \
         {} left over",
        bytes % size
    )))
}

pub(super) fn check_fits(device: &Device, source: &str, bytes: u64) -> Result<()> {
    let info = device.info();
    if bytes <= info.memory as u64 {
        return Ok(());
    }
    let [bytes, all] = [bytes.into(), info.memory as u128].map(describe_bytes);
    let message = format!("{source} has at least {bytes}, but `{}` has {all} in all", info.spec);
    Err(Error::new(ErrorKind::OutOfMemory, message))
}

/// Where chunks go: over a range that exists, and beyond that into buffers of their own.
struct Outlet<'a, T> {
    range: Option<ViewMut<'a, T>>,
    /// The device of the further buffers, if there may be any.
    overflow: Option<&'a Device>,
    buffers: Vec<Buffer<T>>,
    /// The elements that have been stored.
    len: usize,
    site: CallSite,
}

/// A failure, and the bytes that were read and not stored.
type Failure = (Error, Bytes);

impl<T: Pod + Send + Sync> Outlet<'_, T> {
    /// The bytes of the chunk that begins at element `at`.
    fn room(&self, at: usize) -> usize {
        let left = self.range.as_ref().map_or(0, |range| range.len().saturating_sub(at));
        let left = if left == 0 && self.overflow.is_some() { usize::MAX } else { left };
        left.min(chunk_len::<T>()) * size_of::<T>()
    }

    async fn store(&mut self, elements: Vec<T>) -> Result<()> {
        let end = self.len + elements.len();
        match (&mut self.range, self.overflow) {
            _ if elements.is_empty() => {}
            (Some(range), overflow) if end <= range.len() => {
                if self.len == 0 && overflow.is_none() && end < range.len() {
                    // Until the later chunks heal it, however this future ends (rule 4).
                    let cause =
                        Error::new(ErrorKind::Cancelled, "stopped before it had every element");
                    let rest = range.0.clone().slice(end..);
                    copy::mark(named!("receive"), rest.held, rest.bytes(), Some(cause), self.site);
                }
                copy::write_leased(elements, range.0.clone().slice(self.len..end))
                    .called_at(self.site)
                    .await?;
            }
            (_, device) => {
                let device = device.expect("no more is read than there is room for");
                self.buffers.push(device.upload(elements).called_at(self.site).await?);
            }
        }
        self.len = end;
        Ok(())
    }

    /// Stores `chunk`, which is full or has ended, and all that follows it.
    async fn pump(&mut self, inlet: &mut impl Inlet, mut chunk: Chunk<T>) -> Result<(), Failure> {
        loop {
            let bytes = self.len * size_of::<T>() + chunk.filled;
            if let Some(end) = &chunk.end
                && let Err(error) = end.clone().and_then(|()| self.check_end(inlet.name(), bytes))
            {
                return Err((error, chunk.into_bytes()));
            }
            let room = if chunk.end.is_some() { 0 } else { self.room(bytes / size_of::<T>()) };
            let next = inlet.fill(Chunk::with_room(room / size_of::<T>()), room);
            let (stored, next) = join(self.store(chunk.into_elements()), next).await;
            if let Err(error) = stored {
                let refused = error.take_input::<Vec<T>>().unwrap_or_default();
                let bytes = size_of_val(&refused[..]);
                let refused = Chunk::holding(refused, bytes);
                let unstored = match next.filled {
                    0 => refused.into_bytes(),
                    _ => [refused.as_ref(), next.as_ref()].concat().into(),
                };
                return Err((error, unstored));
            }
            if room == 0 {
                return Ok(());
            }
            chunk = next;
        }
    }

    fn check_end(&self, source: &str, bytes: usize) -> Result<()> {
        let (Some(range), None) = (&self.range, self.overflow) else {
            return check_whole::<T>(source, bytes as u64);
        };
        let doing = format!("{source} ended after {bytes} of {} bytes", range.0.bytes().len());
        Err(Error::io(doing, std::io::ErrorKind::UnexpectedEof.into()))
    }
}

/// Makes a buffer of `first` and all that follows it.
pub(super) async fn gather<T: Pod + Send + Sync>(
    device: &Device,
    mut inlet: impl Inlet,
    first: Chunk<T>,
    expected_bytes: usize,
    site: CallSite,
) -> Result<Buffer<T>> {
    let failed = |error: Error, len, buffers, bytes| {
        error.handing_back(Partial::<T> { len, buffers, bytes })
    };
    // Where the chunk can become the buffer, there is only one, and it grows.
    let is_adopted = device.scheduler().shares_host_memory;
    let most = match is_adopted {
        true => device.info().memory.saturating_add(1),
        false => chunk_len::<T>() * size_of::<T>(),
    };
    let mut first = inlet.fill(first, most).await;
    if is_adopted && first.end.is_none() {
        first.end = Some(check_fits(device, inlet.name(), first.filled as u64));
    }
    let mut expected = None;
    if first.end.is_none() && expected_bytes > first.filled {
        match device.zeros::<T>(expected_bytes / size_of::<T>()).called_at(site).await {
            Ok(buffer) => expected = Some(buffer),
            Err(error) => first.end = Some(Err(error)),
        }
    }
    let range = expected.as_mut().map(|buffer| buffer.slice_mut(..));
    let mut outlet = Outlet { range, overflow: Some(device), buffers: Vec::new(), len: 0, site };
    let outcome = outlet.pump(&mut inlet, first).await;
    let Outlet { buffers, len, .. } = outlet;
    let mut buffers = Vec::from_iter(expected.into_iter().chain(buffers));
    if let Err((error, bytes)) = outcome {
        return Err(failed(error, len, buffers, bytes));
    }
    if let Some(only) = buffers.pop_if(|last| last.len() == len) {
        return Ok(only);
    }
    let joined = concatenate(device, &buffers, len, site).await;
    joined.map_err(|error| failed(error, len, buffers, Bytes::new()))
}

/// The first `len` elements of the parts.
async fn concatenate<T: Pod + Send + Sync>(
    device: &Device,
    parts: &[Buffer<T>],
    len: usize,
    site: CallSite,
) -> Result<Buffer<T>> {
    let (mut whole, mut at) = (device.zeros(len).called_at(site).await?, 0);
    for part in parts {
        let count = part.len().min(len - at);
        whole.slice_mut(at..at + count).copy_from(part.slice(..count)).called_at(site).await?;
        at += count;
    }
    Ok(whole)
}

pub(in crate::buffer) async fn receive_into<T: Pod + Send + Sync>(
    target: Span<'_, T>,
    reader: impl AsyncRead + Unpin,
    site: CallSite,
) -> Result<()> {
    // What is refused must not have read anything.
    target.check_access(Use::Overwrite)?;
    if target.bytes().is_empty() {
        return Ok(());
    }
    let _lease = target.lease_if_contested(Use::Overwrite)?;
    let (range, mut inlet) = (Some(ViewMut(target)), ReaderInlet(reader));
    let mut outlet = Outlet { range, overflow: None, buffers: Vec::new(), len: 0, site };
    let room = outlet.room(0);
    let first = inlet.fill(Chunk::with_room(room / size_of::<T>()), room).await;
    outlet.pump(&mut inlet, first).await.map_err(|(error, bytes)| {
        error.handing_back(Partial::<T> { len: outlet.len, buffers: Vec::new(), bytes })
    })
}
