//! The elements of one argument, wherever they are.

use super::Spread;
use crate::Error;
use crate::backend::host::Foreign;
use crate::schedule::Held;

/// The elements of one argument. Only Outboard makes these.
pub struct Data<'a, T> {
    pub(crate) origin: Origin<'a, T>,
    pub(crate) len: usize,
    pub(crate) error: Option<Error>,
}

pub(crate) enum Origin<'a, T> {
    /// From this byte on.
    Buffer(&'a Held, usize),
    Moved(Held),
    /// Of `Copy` elements.
    Borrowed(*mut [T]),
    Vec(Vec<T>),
    Foreign(Foreign),
    Spread(Box<Spread<'a>>),
}

// SAFETY: it is as a `&'a mut [T]` or a `Vec<T>`.
unsafe impl<T: Send + Sync> Send for Data<'_, T> {}
// SAFETY: as above.
unsafe impl<T: Send + Sync> Sync for Data<'_, T> {}

impl<'a, T> Data<'a, T> {
    #[inline]
    pub(super) fn new(origin: Origin<'a, T>, len: usize) -> Self {
        Self { origin, len, error: None }
    }

    #[inline]
    pub(super) fn borrowed(elements: &'a [T]) -> Self
    where
        T: Copy,
    {
        Self::new(Origin::Borrowed(std::ptr::from_ref(elements).cast_mut()), elements.len())
    }

    #[inline]
    pub(super) fn borrowed_mut(elements: &'a mut [T]) -> Self
    where
        T: Copy,
    {
        let len = elements.len();
        Self::new(Origin::Borrowed(elements), len)
    }
}
