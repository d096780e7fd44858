//! Buffers to and from readers, writers and files, a chunk at a time.

mod inlet;
mod receive;
mod save;
mod send;

use std::panic::Location;
use std::path::Path;

use bytemuck::Pod;
use bytes::Bytes;
use tokio::io::AsyncRead;

pub(super) use receive::receive_into;
pub(super) use save::save;
pub(super) use send::send;

use super::Buffer;
use crate::{Device, Error, Result};
use inlet::{Chunk, FileInlet, ReaderInlet};

/// One chunk moves to or from the device while the next is read or written.
const CHUNK_BYTES: usize = 1 << 20;

/// The elements in a chunk.
fn chunk_len<T>() -> usize {
    CHUNK_BYTES.div_ceil(size_of::<T>().max(1))
}

/// All that a failed `load` or `receive` had read, from [`Error::take_input`]: first `len`
/// elements on the device, and then `bytes`.
#[derive(Debug)]
#[non_exhaustive]
pub struct Partial<T> {
    /// How many elements have reached the device.
    pub len: usize,
    /// The new buffers that begin with those elements, in order. There are none if an existing
    /// buffer was being filled: its own front has them.
    pub buffers: Vec<Buffer<T>>,
    /// What was read after them.
    pub bytes: Bytes,
}

impl Device {
    /// Makes a buffer of a file's bytes, on any executor. It may also be a pipe.
    ///
    /// Fails as `InvalidArgument` if they are not a whole number of elements.
    ///
    /// Dropping this future frees what it had read. From a pipe, those bytes are then lost.
    #[track_caller]
    pub fn load<T: Pod + Send + Sync>(
        &self,
        path: impl AsRef<Path>,
    ) -> impl Future<Output = Result<Buffer<T>>> {
        let (path, site) = (path.as_ref().into(), Location::caller());
        async move {
            refuse_sizeless::<T>()?;
            let (inlet, first) = FileInlet::open(path, self.clone()).await?;
            let expected = inlet.expected_bytes;
            receive::gather(self, inlet, first, expected, site).await
        }
    }

    /// Makes a buffer of all that `reader` gives.
    ///
    /// Fails as `InvalidArgument` if that is not a whole number of elements. After any failure,
    /// [`Error::take_input`] gives what was read as a [`Partial`].
    ///
    /// A device with its own memory briefly needs room for twice the result. If the length is
    /// known, [`Buffer::receive`] needs none.
    ///
    /// Dropping this future loses what it had read.
    #[track_caller]
    pub fn receive<T: Pod + Send + Sync>(
        &self,
        reader: impl AsyncRead + Unpin,
    ) -> impl Future<Output = Result<Buffer<T>>> {
        let site = Location::caller();
        async move {
            refuse_sizeless::<T>()?;
            receive::gather(self, ReaderInlet(reader), Chunk::new(), 0, site).await
        }
    }
}

fn refuse_sizeless<T>() -> Result<()> {
    if size_of::<T>() == 0 {
        let name = std::any::type_name::<T>();
        return Err(Error::invalid(format!("`{name}` has no bytes, so none can be read")));
    }
    Ok(())
}
