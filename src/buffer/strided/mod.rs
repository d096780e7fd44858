//! Transfers of elements that do not lie side by side.
//!
//! Host memory is packed by the polls that copy it anyway, so only a buffer's side of a copy is
//! ever strided. That side is an operand with a lattice, and `plan` says what runs it.

mod plan;
mod window;

use std::ptr::slice_from_raw_parts_mut;
use std::sync::Arc;

use bytemuck::Pod;

pub(crate) use plan::check_apart;
pub(super) use plan::{Filling, bind, choose_step};
pub use window::Window;

use super::{Data, Input, Origin, Output, Source, View, ViewMut, copy, named, read};
use crate::backend::{Walk, simplified};
use crate::schedule::{Held, Lattice};
use crate::support::background;
use crate::{Error, Offload};

/// The elements of an argument, where they do not lie side by side.
pub(crate) struct Spread<'a> {
    pub base: Base<'a>,
    /// A window's extents.
    pub shape: Option<[usize; 3]>,
    pub owner: Option<Owner>,
}

#[derive(Clone)]
pub(crate) enum Base<'a> {
    Buffer(&'a Held, Arc<Lattice>),
    /// `Copy` elements, from the first on.
    Host(*mut u8, Walk),
}

impl Spread<'_> {
    /// The same elements, for as long as these are borrowed.
    pub fn reborrow(&self) -> Box<Spread<'_>> {
        Box::new(Spread { base: self.base.clone(), shape: self.shape, owner: None })
    }
}

impl<T> Data<'_, T> {
    /// Borrowed host elements: as many as there are from the first on, and the walk through them.
    pub(super) fn on_loan(&self) -> Option<(*mut [T], Walk)> {
        match &self.origin {
            Origin::Borrowed(host) => Some((*host, Walk::new())),
            Origin::Spread(spread) => match &spread.base {
                Base::Host(first, walk) if spread.owner.is_none() => {
                    Some((slice_from_raw_parts_mut(first.cast(), self.len), walk.clone()))
                }
                _ => None,
            },
            _ => None,
        }
    }
}

type HandBack = Box<dyn FnOnce(Error) -> Error + Send + Sync>;

/// The value that holds spread elements, if it was passed by value.
pub(crate) struct Owner(Option<HandBack>, usize);

impl Owner {
    #[cfg_attr(not(feature = "ndarray"), expect(dead_code))]
    pub fn new(value: impl Send + Sync + 'static, bytes: usize) -> Self {
        Self(Some(Box::new(|error| error.handing_back(value))), bytes)
    }

    pub fn hand_back(mut self, error: Error) -> Error {
        self.0.take().into_iter().fold(error, |error, hand_back| hand_back(error))
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        background::discard(self.0.take(), self.1);
    }
}

/// A [`Window`] of a buffer, from `window` and `window_mut`, or of a slice, from
/// [`Window::of`] and [`Window::of_mut`].
///
/// It is an argument of any transfer. Two windows must have one shape, apart from extents of 1;
/// anything else need only have as many elements. What lies between the rows keeps its values
/// and its poison.
#[derive(Clone, Debug)]
#[must_use]
pub struct Windowed<Of> {
    of: Of,
    window: Window,
}

impl<Of> Windowed<Of> {
    pub(super) fn new(of: Of, window: Window) -> Self {
        Self { of, window }
    }
}

/// The window's part of a buffer's range or a borrowed slice.
pub(super) fn narrow<T>(data: Data<'_, T>, window: Window) -> Data<'_, T> {
    let placed = match window.place(data.len) {
        _ if data.error.is_some() => return data,
        Ok(placed) => placed,
        Err(error) => return Data { error: Some(error), ..data },
    };
    let (size, shape) = (size_of::<T>(), placed.shape);
    let len = if shape.contains(&0) { 0 } else { shape.iter().product() };
    if len * size == 0 {
        let origin = match data.origin {
            Origin::Borrowed(host) => Origin::Borrowed(slice_from_raw_parts_mut(host.cast(), len)),
            origin => origin,
        };
        return Data::new(origin, len);
    }
    // The stride of an axis with one position is never used, and may be anything.
    let strides = placed.strides.map(|stride| stride.wrapping_mul(size) as isize);
    let walk = simplified(size, shape.into_iter().zip(strides));
    let start = if let Origin::Buffer(_, start) = data.origin { start } else { 0 };
    let first = start + placed.first * size;
    let Some(lattice) = Lattice::new(first, walk, align_of::<T>().min(8)) else {
        return Data { error: Some(window.overlapping(placed)), ..data };
    };
    let base = match data.origin {
        Origin::Buffer(held, _) => Base::Buffer(held, Arc::new(lattice)),
        Origin::Borrowed(host) => Base::Host(host.cast::<u8>().wrapping_add(first), lattice.walk),
        _ => unreachable!("a window is of a view or a slice"),
    };
    Data::new(Origin::Spread(Box::new(Spread { base, shape: Some(shape), owner: None })), len)
}

/// Why `source` cannot be copied over `target`, if their sizes or shapes differ.
pub(super) fn mismatch<T>(source: &Data<'_, T>, target: &Data<'_, T>) -> Option<Error> {
    let shape = |data: &Data<'_, T>| match &data.origin {
        Origin::Spread(spread) => spread.shape,
        _ => None,
    };
    let extents = |shape: [usize; 3]| shape.into_iter().filter(|extent| *extent != 1);
    let message = match (shape(source), shape(target)) {
        (Some(from), Some(to)) if extents(from).ne(extents(to)) => {
            format!("cannot copy a window of {from:?} over one of {to:?}")
        }
        _ if source.len == target.len => return None,
        _ => format!("cannot copy {} elements over {}", source.len, target.len),
    };
    Some(Error::invalid(message))
}

#[diagnostic::do_not_recommend]
impl<Of: Source> Source for Windowed<Of> {
    type Element = Of::Element;

    fn data(&self) -> Data<'_, Of::Element> {
        narrow(self.of.data(), self.window)
    }
}

impl<'a, Of: Input<'a>> Input<'a> for Windowed<Of> {
    type Element = Of::Element;

    fn into_data(self) -> Data<'a, Of::Element> {
        narrow(self.of.into_data(), self.window)
    }
}

// SAFETY: the elements are some of an `Output`'s, and none comes twice.
unsafe impl<Of: Output> Output for Windowed<Of> {
    type Element = Of::Element;

    fn data_mut(&mut self) -> Data<'_, Of::Element> {
        narrow(self.of.data_mut(), self.window)
    }
}

macro_rules! reading_methods {
    ($life:lifetime) => {
        /// Copies the elements to a new `Vec`, row after row.
        #[track_caller]
        pub fn read(&self) -> Offload<$life, Vec<T>> {
            read::read(narrow(self.of.0.clone().into_data(), self.window))
        }

        /// Copies the elements over `target`.
        #[track_caller]
        pub fn read_into<'t>(
            &'t self,
            target: &'t mut (impl Output<Element = T> + ?Sized),
        ) -> Offload<'t, ()> {
            read::read_into(self.data(), target.data_mut())
        }
    };
}

impl<'a, T: Pod + Send + Sync> Windowed<View<'a, T>> {
    reading_methods!('a);
}

impl<T: Pod + Send + Sync> Windowed<ViewMut<'_, T>> {
    reading_methods!('_);

    /// Replaces the elements with host data.
    #[track_caller]
    pub fn write<'s>(&'s mut self, data: impl Input<'s, Element = T>) -> Offload<'s, ()> {
        copy::copy(named!("write"), data.into_data(), self.data_mut())
    }

    /// Replaces the elements with those of a buffer, a view or a window, on any device.
    #[track_caller]
    pub fn copy_from<'s>(&'s mut self, source: impl Input<'s, Element = T>) -> Offload<'s, ()> {
        copy::copy(named!("copy_from"), source.into_data(), self.data_mut())
    }

    /// Sets every element to `value`.
    #[track_caller]
    pub fn fill(&mut self, value: T) -> Offload<'_, ()> {
        copy::fill(self.data_mut(), value)
    }
}
