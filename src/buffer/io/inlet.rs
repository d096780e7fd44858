//! Where bytes come from, and the host memory that they are read into.

use std::alloc::Layout;
use std::fs::File;
use std::future::poll_fn;
use std::io::{self, Read};
use std::path::Path;
use std::pin::Pin;
use std::sync::Arc;

use bytemuck::Pod;
use bytes::Bytes;
use tokio::io::{AsyncRead, ReadBuf};

use super::{CHUNK_BYTES, chunk_len};
use crate::backend::host::HostBlock;
use crate::buffer::blocking::blocking;
use crate::schedule::yield_now;
use crate::support::{advise_huge_pages, background, describe_bytes};
use crate::{Device, Error, ErrorKind, Result};

/// What is offered to the first read from a source of unknown size.
const FIRST_BYTES: usize = 8 << 10;

/// A thread reads this much before it looks whether anybody still wants it.
const BYTES_PER_TURN: usize = 32 << 20;

/// Bytes that have been read, in memory that can be uploaded as it is.
pub(super) struct Chunk<T: Pod + Send> {
    elements: Vec<T>,
    pub filled: usize,
    /// Why no more can be read: the source has ended, or has failed.
    pub end: Option<Result<()>>,
}

impl<T: Pod + Send + Sync> Chunk<T> {
    pub fn new() -> Self {
        Self::holding(Vec::new(), 0)
    }

    pub fn holding(elements: Vec<T>, filled: usize) -> Self {
        Self { elements, filled, end: None }
    }

    /// With room for `len` elements, if the host has it.
    pub fn with_room(len: usize) -> Self {
        // A chunk's memory comes back when it has been stored, with its pages still in place.
        if let Ok(layout) = Layout::array::<T>(len)
            && layout.size() <= 2 * CHUNK_BYTES
            && let Some(block) = HostBlock::spare(layout, size_of::<T>())
        {
            // SAFETY: no element is claimed to be initialised, and no device has the block.
            let mut elements = unsafe { block.into_vec(0) };
            elements.resize(len, T::zeroed());
            return Self::holding(elements, 0);
        }
        let mut elements = bytemuck::allocation::try_zeroed_vec::<T>(len).unwrap_or_default();
        advise_huge_pages(elements.as_mut_ptr().cast(), size_of_val(&elements[..]));
        Self::holding(elements, 0)
    }

    /// Where the next read goes, unless the chunk has ended or holds `most` bytes.
    fn spare(&mut self, most: usize) -> Option<&mut [u8]> {
        if self.end.is_some() || self.filled >= most {
            return None;
        }
        if self.filled == size_of_val(&self.elements[..]) {
            // Zeroed only as it is needed, so that the read finds it in the cache.
            let more = self.filled.clamp(FIRST_BYTES, CHUNK_BYTES / 4).min(most - self.filled);
            let more = more.div_ceil(size_of::<T>());
            if self.elements.try_reserve(more).is_err() {
                let size = describe_bytes(self.filled as u128);
                let message = format!("the host has no room for more than the {size} read so far");
                self.end = Some(Err(Error::new(ErrorKind::OutOfMemory, message)));
                return None;
            }
            self.elements.resize(self.elements.len() + more, T::zeroed());
        }
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut self.elements);
        let end = bytes.len().min(most).min(self.filled + CHUNK_BYTES);
        Some(&mut bytes[self.filled..end])
    }

    fn note(&mut self, read: io::Result<usize>, source: &str) {
        match read {
            Ok(0) => self.end = Some(Ok(())),
            Ok(bytes) => self.filled += bytes,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => self.end = Some(Err(Error::io(format!("cannot read {source}"), error))),
        }
    }

    /// The bytes are a whole number of elements.
    pub fn into_elements(mut self) -> Vec<T> {
        self.elements.truncate(self.filled / size_of::<T>());
        std::mem::take(&mut self.elements)
    }

    pub fn into_bytes(self) -> Bytes {
        Bytes::from_owner(self)
    }
}

impl<T: Pod + Send> AsRef<[u8]> for Chunk<T> {
    fn as_ref(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.elements)[..self.filled]
    }
}

impl<T: Pod + Send> Drop for Chunk<T> {
    fn drop(&mut self) {
        let bytes = size_of_val(&self.elements[..]);
        background::discard(std::mem::take(&mut self.elements), bytes);
    }
}

pub(super) trait Inlet {
    /// What messages call it.
    fn name(&self) -> &str;

    /// Reads until the chunk has ended or holds `most` bytes.
    async fn fill<T: Pod + Send + Sync>(&mut self, chunk: Chunk<T>, most: usize) -> Chunk<T>;
}

pub(super) struct ReaderInlet<R>(pub R);

impl<R: AsyncRead + Unpin> Inlet for ReaderInlet<R> {
    fn name(&self) -> &str {
        "the input"
    }

    async fn fill<T: Pod + Send + Sync>(&mut self, mut chunk: Chunk<T>, most: usize) -> Chunk<T> {
        let mut yielded_at = chunk.filled;
        while let Some(spare) = chunk.spare(most) {
            let mut spare = ReadBuf::new(spare);
            let outcome = poll_fn(|cx| Pin::new(&mut self.0).poll_read(cx, &mut spare)).await;
            let read = outcome.map(|()| spare.filled().len());
            let was_interrupted = read.is_err();
            chunk.note(read, self.name());
            // A reader that is always ready must not hold the executor (rule 3).
            if was_interrupted || chunk.filled - yielded_at >= CHUNK_BYTES / 2 {
                yielded_at = chunk.filled;
                yield_now().await;
            }
        }
        chunk
    }
}

#[derive(Clone)]
pub(super) struct FileInlet {
    file: Arc<File>,
    name: Arc<str>,
    /// Only a hint: a pipe has no size, `/proc` gives a wrong one, and a file may grow.
    pub expected_bytes: usize,
}

impl FileInlet {
    /// Also reads a first chunk, so that a small file takes one trip to a thread.
    pub async fn open<T: Pod + Send + Sync>(
        path: Box<Path>,
        device: Device,
    ) -> Result<(Self, Chunk<T>)> {
        let opened = blocking(move || {
            let name: Arc<str> = format!("`{}`", path.display()).into();
            let failed = |error| Error::io(format!("cannot read {name}"), error);
            let file = File::open(&path).map_err(failed)?;
            let metadata = file.metadata().map_err(failed)?;
            let size = if metadata.is_file() { metadata.len() } else { 0 };
            // What is plain from a large file's size is said before any of it is read.
            if size > CHUNK_BYTES as u64 {
                super::receive::check_whole::<T>(&name, size)?;
                super::receive::check_fits(&device, &name, size)?;
            }
            // One more element shows the end without growing the chunk.
            let (whole, element) = (size as usize / size_of::<T>() + 1, size_of::<T>());
            let (len, most) = match device.scheduler().shares_host_memory {
                true => (whole, (whole * element).clamp(CHUNK_BYTES, BYTES_PER_TURN)),
                false => (whole.min(chunk_len::<T>()), chunk_len::<T>() * element),
            };
            let inlet = Self { file: Arc::new(file), name, expected_bytes: size as usize };
            let first = inlet.read(Chunk::with_room(len), most);
            Ok((inlet, first))
        });
        opened.await?
    }

    fn read<T: Pod + Send + Sync>(&self, mut chunk: Chunk<T>, most: usize) -> Chunk<T> {
        while let Some(spare) = chunk.spare(most) {
            let read = (&*self.file).read(spare);
            chunk.note(read, &self.name);
        }
        chunk
    }
}

impl Inlet for FileInlet {
    fn name(&self) -> &str {
        &self.name
    }

    async fn fill<T: Pod + Send + Sync>(&mut self, mut chunk: Chunk<T>, most: usize) -> Chunk<T> {
        while chunk.end.is_none() && chunk.filled < most {
            let (inlet, most) = (self.clone(), most.min(chunk.filled + BYTES_PER_TURN));
            chunk = blocking(move || inlet.read(chunk, most)).await.unwrap_or_else(|error| {
                let mut failed = Chunk::new();
                failed.end = Some(Err(error));
                failed
            });
        }
        chunk
    }
}
