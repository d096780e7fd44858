//! The outputs that many items write at once: [`Scatter`], [`Tally`] and atomics.

use std::marker::PhantomData;
use std::mem::transmute_copy;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{
    AtomicBool, AtomicI32, AtomicI64, AtomicU8, AtomicU16, AtomicU32, AtomicU64,
};

use bytemuck::Pod;

use super::ir::atomic;
use super::lang::{SUM, Single, Uniform, combine};
use super::number::{Integer, Number};
use super::{Element, Slot};

/// An output that any item may write at any index.
///
/// Where several items write one index, one whole value wins; which is not specified. Elements that
/// no item writes keep what they held.
///
/// ```
/// # use outboard::{Scatter, offload};
/// #[offload(kernel)]
/// fn place(value: &u32, index: &usize, out: Scatter<u32>) {
///     out.set(*index, *value);
/// }
/// # futures::executor::block_on(async {
/// let mut out = [0; 3];
/// place(&[10, 20], &[2, 0], &mut out).await?;
/// assert_eq!(out, [20, 0, 10]);
/// # outboard::Result::<()>::Ok(()) }).unwrap();
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Scatter<'a, T>(pub(crate) Slot, PhantomData<&'a [std::cell::Cell<T>]>);

/// An output that any item may add to at any index, such as a histogram.
///
/// Each core or group adds to a copy of its own, and the copies are added to what the buffer held.
/// An element is a number or an array of numbers. Integers wrap.
/// Floats are added in no fixed order, so a kernel needs `fast_math` to tally them.
///
/// ```
/// # use outboard::{Tally, offload};
/// #[offload(kernel)]
/// fn histogram(bin: &u8, counts: Tally<u32>) {
///     counts.add(*bin as usize, 1);
/// }
/// # futures::executor::block_on(async {
/// let mut counts = [0; 3];
/// histogram(&[2, 0, 2], &mut counts).await?;
/// assert_eq!(counts, [1, 0, 2]);
/// # outboard::Result::<()>::Ok(()) }).unwrap();
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Tally<'a, T>(pub(crate) Slot, PhantomData<&'a [std::cell::Cell<T>]>);

/// What a [`Tally`] adds up: a [`Number`], or an array of these, element by element.
#[diagnostic::on_unimplemented(message = "a `Tally` holds numbers or arrays of them, not `{Self}`")]
pub trait Summand: Element + Pod + sealed::Sealed {}

mod sealed {
    pub trait Sealed {}
    impl<T: super::Number> Sealed for T {}
    impl<T: Sealed, const N: usize> Sealed for [T; N] {}
}

#[diagnostic::do_not_recommend]
impl<T: Number> Summand for T {}
impl<T: Summand, const N: usize> Summand for [T; N] {}

macro_rules! output {
    ($name:ident, $bound:path, $contract:literal) => {
        impl<'a, T: $bound> $name<'a, T> {
            /// Wraps host memory, for calling a function through `::local`.
            pub fn new(elements: &'a mut [T]) -> Self {
                Self(Slot { ptr: elements.as_mut_ptr().cast(), len: elements.len() }, PhantomData)
            }

            /// # Safety
            /// The slot holds `T`s that are valid for `'a`.
            #[doc = $contract]
            #[doc(hidden)]
            pub unsafe fn from_slot(slot: Slot) -> Self {
                Self(slot, PhantomData)
            }

            /// The number of elements.
            pub fn len(&self) -> usize {
                self.0.len
            }

            /// Whether there are no elements.
            pub fn is_empty(&self) -> bool {
                self.0.len == 0
            }

            #[inline]
            #[track_caller]
            fn element(&self, index: usize) -> *mut T {
                let len = self.0.len;
                assert!(
                    index < len,
                    "index out of bounds: the len is {len} but the index is {index}"
                );
                self.0.ptr.cast::<T>().wrapping_add(index)
            }
        }
    };
}
output!(Scatter, Pod, "Meanwhile nothing but scatters of the same `T`s touches them.");
output!(Tally, Summand, "Meanwhile no other thread touches them.");

impl<T: Pod> Scatter<'_, T> {
    /// Writes `value` at `index`.
    ///
    /// # Panics
    /// If `index` is out of bounds.
    #[inline]
    #[track_caller]
    pub fn set(&self, index: usize, value: T) {
        // SAFETY: the element is in bounds, and only scatters touch it.
        unsafe { write_whole(self.element(index), value) }
    }
}

impl<T: Summand> Tally<'_, T> {
    /// Adds `value` to the element at `index`.
    ///
    /// # Panics
    /// If `index` is out of bounds.
    #[inline]
    #[track_caller]
    pub fn add(&self, index: usize, value: T) {
        // SAFETY: the element is in bounds, and belongs to this thread.
        unsafe { add_to(self.element(index), value) }
    }
}

/// # Safety
/// `target` is valid, and no other thread touches it.
#[inline(always)]
pub(crate) unsafe fn add_to<T: Summand>(target: *mut T, value: T) {
    // SAFETY: as the caller promises.
    unsafe {
        let sum = combine::<SUM, Single, T>(Single::read_at(target), Single::constant(value));
        Single::write_at(target, sum);
    }
}

/// Writes so that racing writers leave one whole value (rule 1).
///
/// # Safety
/// `target` is valid, and other threads touch it only through this function, as a `T`.
#[inline(always)]
pub(crate) unsafe fn write_whole<T: Pod>(target: *mut T, value: T) {
    // Stores that miss the cache wait one by one, but prefetches overlap. A little further on is
    // mostly this line, and otherwise the one that a run of writes needs next.
    super::lanes::prefetch(target.cast::<u8>().wrapping_add(8));
    // Every writer of one address takes the same arm.
    let aligned = align_of::<T>() == size_of::<T>() || target.addr().is_multiple_of(size_of::<T>());
    // SAFETY: the atomic has the size of `T`, which has no padding, and the address is aligned.
    unsafe {
        match size_of::<T>() {
            1 => AtomicU8::from_ptr(target.cast()).store(transmute_copy(&value), Relaxed),
            2 if aligned => {
                AtomicU16::from_ptr(target.cast()).store(transmute_copy(&value), Relaxed)
            }
            4 if aligned => {
                AtomicU32::from_ptr(target.cast()).store(transmute_copy(&value), Relaxed)
            }
            8 if aligned => {
                AtomicU64::from_ptr(target.cast()).store(transmute_copy(&value), Relaxed)
            }
            _ => {
                let lock = lock_address(target.addr());
                target.write(value);
                lock.store(false, Release);
            }
        }
    }
}

/// The same for an element whose size is known only at run time.
///
/// # Safety
/// That of [`write_whole`], for the type whose bytes these are.
pub(crate) unsafe fn write_whole_bytes(target: *mut u8, bytes: &[u8]) {
    // SAFETY: as the caller promises. Each size takes the arm that its type would.
    unsafe {
        match *bytes {
            [a] => write_whole(target, a),
            [a, b] => write_whole(target.cast(), [a, b]),
            [a, b, c, d] => write_whole(target.cast(), [a, b, c, d]),
            [a, b, c, d, e, f, g, h] => write_whole(target.cast(), [a, b, c, d, e, f, g, h]),
            _ => {
                let lock = lock_address(target.addr());
                target.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
                lock.store(false, Release);
            }
        }
    }
}

/// Takes one of a fixed set of locks. Neighbours share one, as they share cache lines.
fn lock_address(address: usize) -> &'static AtomicBool {
    #[repr(align(64))]
    struct Lock(AtomicBool);
    static LOCKS: [Lock; 256] = [const { Lock(AtomicBool::new(false)) }; 256];

    let lock = &LOCKS[address / 1024 % LOCKS.len()].0;
    while lock.swap(true, Acquire) {
        std::thread::yield_now();
    }
    lock
}

/// `AtomicU32`, `AtomicI32`, `AtomicU64` or `AtomicI64`.
pub trait Atomic: Sync + 'static {
    type Value: Integer;

    /// Gives the previous contents.
    fn apply<const OP: u8>(&self, value: Self::Value, expected: Self::Value) -> Self::Value;
}

macro_rules! atomics {
    ($($atomic:ty: $value:ty),*) => {$(
        impl Atomic for $atomic {
            type Value = $value;

            #[inline(always)]
            fn apply<const OP: u8>(&self, value: $value, expected: $value) -> $value {
                match OP {
                    atomic::LOAD => self.load(Relaxed),
                    atomic::SWAP => self.swap(value, Relaxed),
                    atomic::ADD => self.fetch_add(value, Relaxed),
                    atomic::SUB => self.fetch_sub(value, Relaxed),
                    atomic::AND => self.fetch_and(value, Relaxed),
                    atomic::OR => self.fetch_or(value, Relaxed),
                    atomic::XOR => self.fetch_xor(value, Relaxed),
                    atomic::MIN => self.fetch_min(value, Relaxed),
                    atomic::MAX => self.fetch_max(value, Relaxed),
                    _ => match self.compare_exchange(expected, value, Relaxed, Relaxed) {
                        Ok(previous) | Err(previous) => previous,
                    },
                }
            }
        }
    )*};
}
atomics!(AtomicU32: u32, AtomicI32: i32, AtomicU64: u64, AtomicI64: i64);
