//! Borrowed ranges of a buffer.

use std::fmt;

use super::Span;
use crate::Error;

/// A range of a [`Buffer`](super::Buffer), for reading.
///
/// Making one never fails: a bad range fails the offload that uses it.
///
/// ```
/// # futures::executor::block_on(async {
/// # let device = outboard::Device::open("emu").await?;
/// let buffer = device.upload(vec![1, 2, 3, 4]).await?;
/// assert_eq!(buffer.slice(1..3).read().await?, [2, 3]);
/// assert!(buffer.slice(1..9).read().await.is_err());
/// # outboard::Result::<()>::Ok(()) }).unwrap();
/// ```
#[derive(Clone)]
#[must_use]
pub struct View<'a, T>(pub(super) Span<'a, T>);

/// A range of a [`Buffer`](super::Buffer), for reading and writing. Work on ranges that do not
/// overlap may run at once.
///
/// Making one never fails: a bad range fails the offload that uses it.
///
/// ```
/// # futures::executor::block_on(async {
/// # let device = outboard::Device::open("emu").await?;
/// let mut buffer = device.zeros::<u8>(4).await?;
/// let (mut left, mut right) = buffer.split_at_mut(1);
/// futures::try_join!(left.fill(1), right.fill(2))?;
/// assert_eq!(buffer.read().await?, [1, 2, 2, 2]);
/// # outboard::Result::<()>::Ok(()) }).unwrap();
/// ```
#[must_use]
pub struct ViewMut<'a, T>(pub(super) Span<'a, T>);

/// Consecutive [`ViewMut`]s of one size, and a shorter last one.
#[must_use]
pub struct ChunksMut<'a, T> {
    rest: Option<Span<'a, T>>,
    size: usize,
}

impl<'a, T> ChunksMut<'a, T> {
    pub(super) fn new(span: Span<'a, T>, size: usize) -> Self {
        let span =
            span.unless((size == 0).then(|| Error::invalid("a chunk cannot have 0 elements")));
        // One view is left to carry an error, so that it is not lost with an empty iterator.
        let size = if span.error.is_some() { usize::MAX } else { size };
        Self { rest: Some(span).filter(|span| span.len > 0 || span.error.is_some()), size }
    }
}

impl<'a, T> Iterator for ChunksMut<'a, T> {
    type Item = ViewMut<'a, T>;

    fn next(&mut self) -> Option<ViewMut<'a, T>> {
        let rest = self.rest.take()?;
        let size = self.size.min(rest.len);
        self.rest = (size < rest.len).then(|| rest.clone().slice(size..));
        Some(ViewMut(rest.slice(..size)))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let count = self.rest.as_ref().map_or(0, |rest| rest.len.div_ceil(self.size).max(1));
        (count, Some(count))
    }
}

impl<T> ExactSizeIterator for ChunksMut<'_, T> {}

impl<T> fmt::Debug for View<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "View of bytes {:?}", self.0.bytes())
    }
}

impl<T> fmt::Debug for ViewMut<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ViewMut of bytes {:?}", self.0.bytes())
    }
}

impl<T> std::fmt::Debug for ChunksMut<'_, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ChunksMut").field("size", &self.size).finish_non_exhaustive()
    }
}
