//! The primitives that the protocols are built on. In unit tests they are loom's, so the models
//! explore the real code.

#[cfg(test)]
use loom as base;
#[cfg(not(test))]
use std as base;

pub use base::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, fence};
pub use base::thread::yield_now;
pub use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};

// A launch takes about ten locks, and `std`'s spend more on poisoning than on locking.
#[cfg(not(test))]
pub use parking_lot::{Mutex, MutexGuard};

#[cfg(test)]
pub use loom::sync::MutexGuard;

#[cfg(test)]
#[derive(Default)]
pub struct Mutex<T>(loom::sync::Mutex<T>);

#[cfg(test)]
impl<T> Mutex<T> {
    pub fn new(value: T) -> Self {
        Self(loom::sync::Mutex::new(value))
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}

/// For threads that sleep, which `std` wakes with one system call.
pub mod sleeping {
    pub use super::base::sync::{Condvar, Mutex, MutexGuard};
}

#[cfg(test)]
pub use loom::cell::UnsafeCell;

/// `std`'s cell behind loom's interface, which marks where each access begins.
#[cfg(not(test))]
pub struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

#[cfg(not(test))]
impl<T> UnsafeCell<T> {
    pub fn new(value: T) -> Self {
        Self(std::cell::UnsafeCell::new(value))
    }

    #[inline]
    pub fn with_mut<R>(&self, access: impl FnOnce(*mut T) -> R) -> R {
        access(self.0.get())
    }
}
