//! Values that stay on a device between calls, and how a body gets at them.

use std::any::Any;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::Arc;

use super::{Body, BoxedBody, Code, Task, inside_body};
use crate::Result;
use crate::kernel::Slot;
use crate::support::background;

/// A resident's value or, if that is in another process, the backend's receipt for it.
///
/// The scheduler settles who may use it when, through the resident's operand (rule 2).
pub struct Kept {
    /// A raw box, so that pointers into it stay good however this is shared.
    value: NonNull<dyn Any + Send>,
    /// The same as a `NonNull<T>`, which can be asked for where `T` may be unsized.
    address: Box<dyn Any>,
}

// SAFETY: the value is `Send`.
unsafe impl Send for Kept {}
// SAFETY: a shared reference gives out only the address, or a receipt, which is `Sync`.
unsafe impl Sync for Kept {}

impl Kept {
    pub(crate) fn new<T: Any + Send>(value: T) -> Arc<Self> {
        let value = NonNull::from(Box::leak(Box::new(value)));
        Arc::new(Self { value, address: Box::new(value) })
    }

    fn address<T: ?Sized + 'static>(&self) -> Option<NonNull<T>> {
        self.address.downcast_ref().copied()
    }

    #[cfg(feature = "process")]
    pub(crate) fn receipt(&self) -> Option<&super::travel::Receipt> {
        // SAFETY: no user can name the type, so no call writes it.
        self.address().map(|receipt| unsafe { receipt.as_ref() })
    }
}

impl Drop for Kept {
    /// The value may be large or slow to drop, so no executor's thread does that (rule 3).
    fn drop(&mut self) {
        #[cfg(feature = "process")]
        let is_quick = self.receipt().is_some();
        #[cfg(not(feature = "process"))]
        let is_quick = false;
        // SAFETY: it came from a box in `new`, and nobody else has a count on it.
        let value = unsafe { Box::from_raw(self.value.as_ptr()) };
        if !(is_quick || inside_body())
            && let Ok(runtime) = background::runtime()
        {
            runtime.spawn_blocking(|| drop(value));
        }
    }
}

const ELSEWHERE: &str = "the resident's value is in another process";

/// The argument of a `&T` parameter.
pub struct Lent<T: ?Sized> {
    /// `None` if the value is in another process.
    address: Option<NonNull<T>>,
    pub(super) lender: Lender<T>,
}

pub(super) enum Lender<T: ?Sized> {
    Shared(Arc<T>),
    Resident(Arc<Kept>),
}

// SAFETY: it is as an `Arc<T>`.
unsafe impl<T: Send + Sync + ?Sized> Send for Lent<T> {}
// SAFETY: as above.
unsafe impl<T: Send + Sync + ?Sized> Sync for Lent<T> {}

impl<T: ?Sized> Lent<T> {
    #[inline]
    pub(crate) fn shared(value: Arc<T>) -> Self {
        Self { address: Some(NonNull::from(&*value)), lender: Lender::Shared(value) }
    }
}

impl<T: ?Sized + 'static> Lent<T> {
    /// # Safety
    /// This and its clones are dereferenced only by calls that are ordered as readers of `kept`.
    pub(crate) unsafe fn resident(kept: Arc<Kept>) -> Self {
        Self { address: kept.address(), lender: Lender::Resident(kept) }
    }
}

impl<T: ?Sized> Clone for Lent<T> {
    fn clone(&self) -> Self {
        let lender = match &self.lender {
            Lender::Shared(value) => Lender::Shared(value.clone()),
            Lender::Resident(kept) => Lender::Resident(kept.clone()),
        };
        Self { address: self.address, lender }
    }
}

impl<T: ?Sized> Deref for Lent<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: the lender keeps it alive, and no call is writing it (rule 2).
        unsafe { self.address.expect(ELSEWHERE).as_ref() }
    }
}

/// The argument of a task's `&mut T` parameter.
pub struct LentMut<T>(pub(super) Lent<T>);

// SAFETY: it is as a `&mut T`.
unsafe impl<T: Send> Send for LentMut<T> {}

impl<T: 'static> LentMut<T> {
    /// # Safety
    /// This and its clones are dereferenced only by calls that are ordered as writers of `kept`.
    pub(crate) unsafe fn resident(kept: Arc<Kept>) -> Self {
        // SAFETY: a writer is a reader too.
        Self(unsafe { Lent::resident(kept) })
    }
}

impl<T> Clone for LentMut<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Deref for LentMut<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for LentMut<T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the lender keeps it alive, and no other call is using it (rule 2).
        unsafe { self.0.address.expect(ELSEWHERE).as_mut() }
    }
}

/// Which part of a call's result stays on the device.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keep {
    Whole,
    /// What is in an `Ok`.
    Success,
}

/// A call whose result is to become a resident. Its output is itself.
pub(crate) struct Keeping {
    pub call: BoxedBody,
    #[cfg_attr(
        not(all(feature = "process", target_os = "linux")),
        allow(dead_code, reason = "only a worker must be told")
    )]
    pub part: Keep,
    /// Set in place of the call's result, by a device that has kept it in another process.
    pub receipt: Option<Arc<Kept>>,
}

impl Body for Keeping {
    fn code(&mut self) -> Code<'_> {
        self.call.code()
    }

    fn release(&mut self) {
        self.call.release();
    }

    fn output(&mut self) -> &mut dyn Any {
        self
    }

    fn discard_output(&mut self) {
        self.receipt = None;
        self.call.discard_output();
    }

    #[cfg(feature = "process")]
    fn travel(&mut self) -> Option<&mut dyn super::travel::Travel> {
        self.call.travel()
    }
}

/// The task that drops a resident's value, after its last use. Its output is itself.
pub(crate) struct Parting(pub Option<Arc<Kept>>);

impl Body for Parting {
    fn code(&mut self) -> Code<'_> {
        Code::Task(self)
    }

    fn release(&mut self) {
        self.0 = None;
    }

    fn output(&mut self) -> &mut dyn Any {
        self
    }

    fn discard_output(&mut self) {}
}

impl Task for Parting {
    unsafe fn run(&mut self, _: &[Slot]) -> Result<()> {
        self.0 = None;
        Ok(())
    }
}
