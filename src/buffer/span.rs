//! A range of a buffer: what a `Buffer`, a `View` and a `ViewMut` have in common.

use std::marker::PhantomData;
use std::ops::{Bound, Range, RangeBounds};

use super::{Data, Origin};
use crate::schedule::{Held, Lease, Operand, Use};
use crate::{Error, Result, Rights};

pub(super) struct Span<'a, T> {
    pub held: &'a Held,
    start: usize,
    pub len: usize,
    /// A bad range fails the offload that uses it. The span is then the part that does exist.
    pub error: Option<Error>,
    elements: PhantomData<T>,
}

impl<T> Clone for Span<'_, T> {
    #[inline]
    fn clone(&self) -> Self {
        Self { error: self.error.clone(), ..*self }
    }
}

impl<'a, T> Span<'a, T> {
    #[inline]
    pub fn whole(held: &'a Held, len: usize) -> Self {
        Self { held, start: 0, len, error: None, elements: PhantomData }
    }

    #[inline]
    pub fn unless(self, error: Option<Error>) -> Self {
        Self { error: self.error.or(error), ..self }
    }

    #[inline]
    pub fn slice(self, range: impl RangeBounds<usize>) -> Self {
        // Wide enough that `..=usize::MAX` is merely out of bounds.
        let start = match range.start_bound() {
            Bound::Included(start) => *start as u128,
            Bound::Excluded(start) => *start as u128 + 1,
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(end) => *end as u128 + 1,
            Bound::Excluded(end) => *end as u128,
            Bound::Unbounded => self.len as u128,
        };
        let error = (start > end || end > self.len as u128).then(|| {
            Error::invalid(format!("the range {start}..{end} does not fit {} elements", self.len))
        });
        let end = end.min(self.len as u128) as usize;
        let start = start.min(end as u128) as usize;
        Self { start: self.start + start, len: end - start, ..self }.unless(error)
    }

    #[inline]
    pub fn bytes(&self) -> Range<usize> {
        self.start * size_of::<T>()..(self.start + self.len) * size_of::<T>()
    }

    /// Whether work that used it so would be accepted now.
    pub fn check_access(&self, usage: Use) -> Result<()> {
        self.error.clone().or_else(|| self.held.scheduler.refusal()).map_or(Ok(()), Err)?;
        // SAFETY: the span borrows the buffer.
        unsafe { Operand::in_buffer(self.held, self.bytes(), 0, usage).check_access() }
    }

    /// For a transfer in several steps, between which a graph or a mirror's sharer could come.
    /// Work that conflicts with it is `Busy` meanwhile (rule 2).
    pub fn lease_if_contested(&self, usage: Use) -> Result<Option<Lease>> {
        let is_contested = self.held.is_contested();
        is_contested.then(|| self.held.lease(self.bytes(), usage.excludes_readers())).transpose()
    }

    pub fn protect(&self, rights: Rights) -> Result<()> {
        self.error.clone().map_or(Ok(()), Err)?;
        if rights != Rights::ReadWrite {
            self.held.check_leases(self.bytes(), rights != Rights::Read)?;
        }
        self.held.protect(self.bytes(), rights);
        Ok(())
    }

    #[inline]
    pub fn into_data(self) -> Data<'a, T> {
        Data {
            origin: Origin::Buffer(self.held, self.bytes().start),
            len: self.len,
            error: self.error,
        }
    }
}
