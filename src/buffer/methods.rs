//! The methods that a buffer shares with its views.

use std::ops::RangeBounds;
use std::panic::Location;
use std::path::Path;

use bytemuck::Pod;
use tokio::io::{AsyncRead, AsyncWrite};

use super::strided::narrow;
use super::{Buffer, ChunksMut, Input, Mapped, MappedMut, Rows, RowsMut, Span, View, ViewMut};
use super::{Output, Window, Windowed, allocate, copy, io, map, named, read};
use crate::{Mirror, Offload, Result, Rights, Signal};

impl<'a, T> View<'a, T> {
    #[inline]
    fn span(&self) -> Span<'a, T> {
        self.0.clone()
    }
}

impl<T> ViewMut<'_, T> {
    #[inline]
    fn span(&self) -> Span<'_, T> {
        self.0.clone()
    }

    #[inline]
    fn span_mut(&mut self) -> Span<'_, T> {
        self.0.clone()
    }
}

/// `$life` is how long the results may borrow the buffer.
macro_rules! reading_methods {
    ($life:lifetime) => {
        /// The number of elements.
        pub fn len(&self) -> usize {
            self.span().len
        }

        /// Whether there are no elements.
        pub fn is_empty(&self) -> bool {
            self.len() == 0
        }

        /// A range of the elements. A bad range fails the offload that uses it.
        #[inline]
        pub fn slice(&self, range: impl RangeBounds<usize>) -> View<$life, T> {
            View(self.span().slice(range))
        }

        /// A block of the elements, for a strided transfer.
        pub fn window(&self, window: Window) -> Windowed<View<$life, T>> {
            Windowed::new(self.slice(..), window)
        }

        /// The elements in rows of `len`, for a `#[row]` parameter.
        pub fn rows(&self, len: usize) -> Rows<View<$life, T>> {
            Rows::new(self.slice(..), len)
        }

        /// Copies the elements to a new `Vec`.
        #[track_caller]
        pub fn read(&self) -> Offload<$life, Vec<T>> {
            read::read(self.span().into_data())
        }

        /// Copies the elements over `target`, of the same length: whole, in the poll that
        /// returns success, or not at all.
        #[track_caller]
        pub fn read_into<'t>(
            &'t self,
            target: &'t mut (impl Output<Element = T> + ?Sized),
        ) -> Offload<'t, ()> {
            read::read_into(self.span().into_data(), target.data_mut())
        }

        /// Waits for earlier writes, and shows the elements to the host, in place if the device
        /// shares its memory. Until the mapping is dropped, writing them fails as `Busy`.
        #[track_caller]
        pub fn map(&self) -> Offload<$life, Mapped<T>> {
            map::map(self.span())
        }

        /// Writes the elements' bytes to `writer`, a chunk at a time, and flushes it. If any
        /// element is poisoned, nothing is written.
        ///
        /// If this future is dropped, the writer may have been given only the first bytes.
        #[track_caller]
        pub fn send(&self, writer: impl AsyncWrite + Unpin) -> impl Future<Output = Result<()>> {
            io::send(self.span(), writer, Location::caller())
        }

        /// Writes the elements' bytes to a file, on any executor. A file that exists is replaced
        /// whole or not at all, also if this future is dropped.
        #[track_caller]
        pub fn save(&self, path: impl AsRef<Path>) -> impl Future<Output = Result<()>> {
            io::save(self.span(), path.as_ref().into(), Location::caller())
        }

        /// Where the first element is, for the device's own code.
        ///
        /// It stays there, except that a buffer made of shared data moves at its first write.
        /// Fails as `Unsupported` on a device without addresses, such as OpenCL's.
        pub fn address(&self) -> Result<u64> {
            allocate::address(self.span())
        }
    };
}

macro_rules! writing_methods {
    () => {
        /// A range of the elements. A bad range fails the offload that uses it.
        #[inline]
        pub fn slice_mut(&mut self, range: impl RangeBounds<usize>) -> ViewMut<'_, T> {
            ViewMut(self.span_mut().slice(range))
        }

        /// A block of the elements, for a strided transfer.
        pub fn window_mut(&mut self, window: Window) -> Windowed<ViewMut<'_, T>> {
            Windowed::new(self.slice_mut(..), window)
        }

        /// The elements before `middle`, and the rest.
        pub fn split_at_mut(&mut self, middle: usize) -> (ViewMut<'_, T>, ViewMut<'_, T>) {
            let span = self.span_mut();
            (ViewMut(span.clone().slice(..middle)), ViewMut(span.slice(middle..)))
        }

        /// The elements in views of `size`, the last perhaps shorter.
        pub fn chunks_mut(&mut self, size: usize) -> ChunksMut<'_, T> {
            ChunksMut::new(self.span_mut(), size)
        }

        /// The elements in rows of `len`, for a `#[row]` parameter.
        pub fn rows_mut(&mut self, len: usize) -> RowsMut<'_, T> {
            RowsMut::new(self, len)
        }

        /// Replaces the elements with host data of the same length. If that fails,
        /// [`Error::into_vec`](crate::Error::into_vec) gives a `Vec` back.
        #[track_caller]
        pub fn write<'s>(&'s mut self, data: impl Input<'s, Element = T>) -> Offload<'s, ()> {
            copy::copy(named!("write"), data.into_data(), self.span_mut().into_data())
        }

        /// Replaces the elements with those of a buffer or view of the same length, on any device.
        #[track_caller]
        pub fn copy_from<'s>(&'s mut self, source: impl Input<'s, Element = T>) -> Offload<'s, ()> {
            copy::copy(named!("copy_from"), source.into_data(), self.span_mut().into_data())
        }

        /// Replaces the elements with the next bytes of `reader`, and reads no further.
        ///
        /// After a failure, [`Error::take_input`](crate::Error::take_input) gives a
        /// [`Partial`](crate::Partial). If it says that some elements were replaced, the others
        /// are poisoned, as they are if this future is dropped by then.
        #[track_caller]
        pub fn receive(
            &mut self,
            reader: impl AsyncRead + Unpin,
        ) -> impl Future<Output = Result<()>> {
            // Not before the first poll, since this may give the buffer memory of its own.
            let site = Location::caller();
            async move { io::receive_into(self.span_mut(), reader, site).await }
        }

        /// Copies a range of the elements to those from `target` on. They must not overlap.
        #[track_caller]
        pub fn copy_within(
            &mut self,
            source: impl RangeBounds<usize>,
            target: usize,
        ) -> Offload<'_, ()> {
            let span = self.span_mut();
            let source = span.clone().slice(source);
            let target = span.slice(target..target.saturating_add(source.len));
            copy::copy_within(named!("copy_within"), source.into_data(), target.into_data())
        }

        /// Copies one window of the elements over another. They may interleave, as two columns
        /// do, but must have no element in common.
        #[track_caller]
        pub fn copy_window(&mut self, source: Window, target: Window) -> Offload<'_, ()> {
            let span = self.span_mut();
            let [from, to] = [source, target].map(|it| narrow(span.clone().into_data(), it));
            copy::copy_within(named!("copy_window"), from, to)
        }

        /// Sets every element to `value`.
        #[track_caller]
        pub fn fill(&mut self, value: T) -> Offload<'_, ()> {
            copy::fill(self.span_mut().into_data(), value)
        }

        /// Waits for earlier work, and lets the host change the elements. Until the mapping is
        /// dropped, any other use of them fails as `Busy`.
        #[track_caller]
        pub fn map_mut(&mut self) -> Offload<'_, MappedMut<T>> {
            map::map_mut(self.span_mut())
        }

        /// The same for elements that are all to be replaced: they start as zeros, nothing is
        /// fetched from the device, and poison is healed.
        #[track_caller]
        pub fn map_overwrite(&mut self) -> Offload<'_, MappedMut<T>> {
            map::map_overwrite(self.span_mut())
        }

        /// Limits what work submitted from now on may do to the elements. Whatever oversteps
        /// that fails as `Forbidden`, and leaves them as they are.
        ///
        /// Fails for a bad range, and as `Busy` if a live mapping has rights that these lack.
        pub fn protect(&mut self, rights: Rights) -> Result<()> {
            self.span().protect(rights)
        }

        /// Declares the elements good as they are, for work submitted from now on. What a failed
        /// operation left in them is unspecified. There is no need to await this.
        #[track_caller]
        pub fn clear_poison(&mut self) -> Signal<()> {
            copy::clear_poison(self.span_mut())
        }
    };
}

impl<T: Pod + Send + Sync> Buffer<T> {
    reading_methods!('_);
    writing_methods!();
}

impl<T: Pod + Send + Sync> Mirror<T> {
    reading_methods!('_);
    writing_methods!();
}

impl<'a, T: Pod + Send + Sync> View<'a, T> {
    reading_methods!('a);
}

impl<T: Pod + Send + Sync> ViewMut<'_, T> {
    reading_methods!('_);
    writing_methods!();
}
