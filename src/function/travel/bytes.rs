//! A message being written or read, with its bounds checked.

use std::fmt::Display;

use bytemuck::Pod;

use super::Residents;
use crate::support::{advise_huge_pages, describe_bytes};
use crate::{Error, ErrorKind, Result};

pub struct Encoder<'a> {
    bytes: &'a mut Vec<u8>,
    limit: usize,
    is_over_limit: bool,
    /// The process that the message is for, as its residents' receipts name it.
    keeper: u64,
}

impl<'a> Encoder<'a> {
    /// Replaces `bytes`, with at most `limit` of them.
    pub(crate) fn new(bytes: &'a mut Vec<u8>, limit: usize, keeper: u64) -> Self {
        bytes.clear();
        Self { bytes, limit, is_over_limit: false, keeper }
    }

    pub(crate) fn keeper(&self) -> u64 {
        self.keeper
    }

    /// How many bytes have been written.
    pub(crate) fn position(&self) -> usize {
        self.bytes.len()
    }

    /// Whether the limit is why encoding failed.
    pub(crate) fn is_over_limit(&self) -> bool {
        self.is_over_limit
    }

    #[inline]
    pub(crate) fn raw(&mut self, bytes: &[u8]) -> Result<()> {
        if bytes.len() > self.limit - self.bytes.len() {
            return Err(self.refuse_size());
        }
        if bytes.len() > self.bytes.capacity() - self.bytes.len() {
            self.grow(bytes.len())?;
        }
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }

    /// With room for the few fields that follow a large value, which would double the message.
    #[cold]
    fn grow(&mut self, more: usize) -> Result<()> {
        const TAIL: usize = 256;
        self.bytes.try_reserve(more + TAIL).map_err(|_| no_memory())?;
        // Advice splits the mapping, which the allocator then has to copy in order to grow it.
        if more > self.bytes.len() {
            advise_huge_pages(self.bytes.as_mut_ptr(), self.bytes.capacity());
        }
        Ok(())
    }

    #[cold]
    fn refuse_size(&mut self) -> Error {
        self.is_over_limit = true;
        let limit = describe_bytes(self.limit as u128);
        let message = format!(
            "its arguments or its result take more than {limit}; use a `Buffer`, or raise `?message=`"
        );
        Error::new(ErrorKind::OutOfMemory, message)
    }

    #[inline]
    pub(crate) fn put<T: Pod>(&mut self, value: T) -> Result<()> {
        self.raw(bytemuck::bytes_of(&value))
    }

    /// Seven bits to the byte, since most numbers are small and a cache line is dear.
    #[inline]
    pub(crate) fn count(&mut self, mut count: usize) -> Result<()> {
        while count >= 0x80 {
            self.put(count as u8 | 0x80)?;
            count >>= 7;
        }
        self.put(count as u8)
    }

    #[inline]
    pub(crate) fn flag(&mut self, flag: bool) -> Result<()> {
        self.put(u8::from(flag))
    }

    /// Which of `choices` the value is.
    pub(crate) fn choice<T: PartialEq>(&mut self, choices: &[T], value: T) -> Result<()> {
        self.count(choices.iter().position(|choice| *choice == value).unwrap_or(0))
    }

    pub(crate) fn optional<T>(
        &mut self,
        value: Option<T>,
        write: impl FnOnce(&mut Self, T) -> Result<()>,
    ) -> Result<()> {
        self.flag(value.is_some())?;
        value.map_or(Ok(()), |value| write(self, value))
    }

    pub(crate) fn counted(&mut self, bytes: &[u8]) -> Result<()> {
        self.count(bytes.len()).and_then(|()| self.raw(bytes))
    }

    pub(crate) fn text(&mut self, text: &str) -> Result<()> {
        self.counted(text.as_bytes())
    }
}

pub struct Decoder<'a> {
    rest: &'a [u8],
    pub(super) residents: Option<&'a Residents>,
}

impl<'a> Decoder<'a> {
    pub(crate) fn new(bytes: &'a [u8], residents: Option<&'a Residents>) -> Self {
        Self { rest: bytes, residents }
    }

    pub(crate) fn rest(&self) -> &'a [u8] {
        self.rest
    }

    #[inline]
    pub(crate) fn raw(&mut self, len: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..len).ok_or_else(|| malformed("it ends early"))
    }

    #[inline]
    pub(crate) fn get<T: Pod>(&mut self) -> Result<T> {
        self.raw(size_of::<T>()).map(bytemuck::pod_read_unaligned)
    }

    #[inline]
    pub(crate) fn count(&mut self) -> Result<usize> {
        let mut count = 0;
        for shift in (0..usize::BITS).step_by(7) {
            let byte = self.get::<u8>()?;
            count |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(count);
            }
        }
        Err(malformed("a number is too long"))
    }

    #[inline]
    pub(crate) fn flag(&mut self) -> Result<bool> {
        self.choice(&[false, true])
    }

    #[inline]
    pub(crate) fn choice<T: Copy>(&mut self, choices: &[T]) -> Result<T> {
        choices.get(self.count()?).copied().ok_or_else(|| malformed("a tag is unknown"))
    }

    pub(crate) fn optional<T>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Option<T>> {
        self.flag()?.then(|| read(self)).transpose()
    }

    pub(crate) fn counted(&mut self) -> Result<&'a [u8]> {
        self.count().and_then(|len| self.raw(len))
    }

    pub(crate) fn text(&mut self) -> Result<&'a str> {
        str::from_utf8(self.counted()?).map_err(malformed)
    }

    pub(crate) fn finish(&self) -> Result<()> {
        if self.rest.is_empty() { Ok(()) } else { Err(malformed("it goes on past its end")) }
    }
}

#[cold]
pub(super) fn malformed(why: impl Display) -> Error {
    Error::invalid(format!("a message between processes cannot be read: {why}"))
}

#[cold]
pub(super) fn no_memory() -> Error {
    Error::new(ErrorKind::OutOfMemory, "there is no memory for its arguments or its result")
}
