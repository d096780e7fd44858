//! What may be passed for a parameter that refers to one value.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Resident;
use crate::function::{Lent, LentMut};
use crate::offload::Call;
use crate::schedule::Use;

/// What a task's `&T` parameter, or a `#[shared] &T`, takes: a reference to a [`Resident<T>`],
/// an `Arc<T>` or a reference to one. For `&Path`, also a path itself.
#[diagnostic::on_unimplemented(
    message = "this `&{T}` parameter takes a `&Resident<{T}>` or an `Arc<{T}>`, not a `{Self}`",
    note = "the call may outlive the borrow, so pass an `Arc<{T}>`, or take the value itself"
)]
pub trait Shared<'a, T: ?Sized> {
    /// # Safety
    /// Every region of `call` is bound. The result goes into its body, and nowhere else.
    #[doc(hidden)]
    unsafe fn lend(self, call: &mut Call<'a>) -> Lent<T>;
}

impl<'a, T: 'static> Shared<'a, T> for &'a Resident<T> {
    unsafe fn lend(self, call: &mut Call<'a>) -> Lent<T> {
        // SAFETY: the resident is borrowed for `'a`, and the call is now among its readers.
        unsafe {
            call.order_by(self.operand(Use::Read));
            Lent::resident(self.kept())
        }
    }
}

macro_rules! forwarding {
    ($($handle:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<'a, T: 'static> Shared<'a, T> for $handle {
            unsafe fn lend(self, call: &mut Call<'a>) -> Lent<T> {
                let resident: &'a Resident<T> = self;
                // SAFETY: the caller's promise is the same.
                unsafe { resident.lend(call) }
            }
        }
    )*};
}
forwarding!(&'a mut Resident<T>, &'a Arc<Resident<T>>);

impl<'a, T: ?Sized> Shared<'a, T> for Arc<T> {
    #[inline]
    unsafe fn lend(self, _: &mut Call<'a>) -> Lent<T> {
        Lent::shared(self)
    }
}

impl<'a, T: ?Sized> Shared<'a, T> for &Arc<T> {
    #[inline]
    unsafe fn lend(self, _: &mut Call<'a>) -> Lent<T> {
        Lent::shared(self.clone())
    }
}

macro_rules! copied_paths {
    ($($path:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<'a> Shared<'a, Path> for $path {
            unsafe fn lend(self, _: &mut Call<'a>) -> Lent<Path> {
                Lent::shared(Path::new(&self).into())
            }
        }
    )*};
}
copied_paths!(&Path, &PathBuf, PathBuf);

impl<T: 'static> Resident<T> {
    /// # Safety
    /// Every region of `call` is bound. The result goes into its body, and nowhere else.
    #[doc(hidden)]
    pub unsafe fn __lend_mut<'a>(&'a mut self, call: &mut Call<'a>) -> LentMut<T> {
        // SAFETY: the resident is borrowed exclusively for `'a`, and the call is now its writer.
        unsafe {
            call.order_by(self.operand(Use::Update));
            LentMut::resident(self.kept())
        }
    }
}
