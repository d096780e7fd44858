//! Loading and storing one element for each lane of a warp, side by side in memory.

use std::hint::cold_path;
use std::marker::PhantomData;
use std::mem::MaybeUninit;

use outboard_macros::inline_all;

use super::STREAMED_BYTES;
use super::isa::{Isa, MAX_LANES, MAX_WARP};
use super::transpose::{
    Dealing, Planes, extract, insert, load_scalars, store_scalars, write_words,
};
use super::warp::{Lanes, by_register, each};
use crate::kernel::element::{Element, Nothing, Val, zip};
use crate::kernel::lang::{Exec, Span};

/// Room for one element for each lane.
#[repr(C, align(64))]
pub struct Spilled<T>(MaybeUninit<[T; MAX_WARP]>);

#[inline_all(optimised)]
impl<T: Element> Spilled<T> {
    pub fn uninit() -> Self {
        // Outside a `const` block, rustc copies the undefined bytes from a constant.
        const { Self(MaybeUninit::uninit()) }
    }

    pub fn start(&mut self) -> *mut T {
        self.0.as_mut_ptr().cast()
    }

    /// For a lane that was written.
    pub fn get(&self, lane: usize) -> T {
        // SAFETY: `Lanes::spill` writes every lane of its warp, which is all that masks name.
        unsafe { *self.0.as_ptr().cast::<T>().add(lane % MAX_WARP) }
    }
}

/// Reads the scalar at each offset of elements `stride` bytes apart.
struct Load<I, const R: usize, const ADJACENT: bool>(*const u8, usize, PhantomData<I>);

zip!(
    #[cfg_attr(not(debug_assertions), inline(always))]
    impl[I: Isa, const R: usize, const ADJACENT: bool] Load<I, R, ADJACENT>: (Nothing, Nothing) -> Lanes<I, R>,
    |self, P, offset, _, _| {
        let Load(first, stride, _) = *self;
        let source = each::<_, R>(|r| first.wrapping_add(offset + r * I::LANES * stride));
        // SAFETY: `load_all` has an element for each lane.
        Val(by_register!(I, |source| unsafe {
            if const { ADJACENT } {
                return load_scalars::<I, P>(source.cast());
            }
            let mut scalars = MaybeUninit::<[P; MAX_LANES]>::uninit();
            let scalars = scalars.as_mut_ptr().cast::<P>();
            for lane in 0..I::LANES {
                scalars.add(lane).write(*source.add(lane * stride).cast::<P>());
            }
            load_scalars::<I, P>(scalars)
        }))
    }
);

struct Store<I, const R: usize, const ADJACENT: bool, const STREAM: bool>(
    *mut u8,
    usize,
    PhantomData<I>,
);

zip!(
    #[cfg_attr(not(debug_assertions), inline(always))]
    impl[I: Isa, const R: usize, const ADJACENT: bool, const STREAM: bool] Store<I, R, ADJACENT, STREAM>:
        (Lanes<I, R>, Nothing) -> Nothing,
    |self, P, offset, value, _| {
        let (Store(first, stride, _), value) = (&*self, value.0);
        let (target, stride) = (each::<_, R>(|r| first.wrapping_add(offset + r * I::LANES * stride)), *stride);
        // SAFETY: `store_all` has room for an element for each lane, and `store_some` has checked
        // the alignment for streaming.
        let _: [(); R] = by_register!(I, |target, value| unsafe {
            if const { STREAM } {
                write_words::<I, P, true>(target.cast(), value);
            } else if const { ADJACENT } {
                store_scalars::<I, P>(target.cast(), value);
            } else {
                let mut scalars = MaybeUninit::<[P; MAX_LANES]>::uninit();
                let scalars = scalars.as_mut_ptr().cast::<P>();
                store_scalars::<I, P>(scalars, value);
                for lane in 0..I::LANES {
                    *target.add(lane * stride).cast::<P>() = *scalars.add(lane);
                }
            }
        });
        Val(())
    }
);

pub struct Extract<'a, I: Isa, const R: usize>(pub &'a [Planes<I>; R]);

zip!(
    #[cfg_attr(not(debug_assertions), inline(always))]
    impl[I: Isa, const R: usize] Extract<'_, I, R>: (Nothing, Nothing) -> Lanes<I, R>,
    |self, P, offset, _, _| Val(each(
        #[cfg_attr(not(debug_assertions), inline(always))]
        |r| extract::<I, P>(&self.0[r], offset)
    ))
);

struct Insert<'a, I: Isa, const R: usize>(&'a mut [Planes<I>; R]);

zip!(
    #[cfg_attr(not(debug_assertions), inline(always))]
    impl[I: Isa, const R: usize] Insert<'_, I, R>: (Lanes<I, R>, Nothing) -> Nothing,
    |self, P, offset, value, _| {
        each::<_, R>(
            #[cfg_attr(not(debug_assertions), inline(always))]
            |r| insert::<I, P>(&mut self.0[r], offset, value.0[r]),
        );
        Val(())
    }
);

#[inline_all(optimised)]
impl<I: Isa, const R: usize> Lanes<I, R> {
    /// # Safety
    /// There is an element for each lane.
    pub unsafe fn load_all<T: Element>(source: *const T) -> Val<Self, T> {
        if const { T::IS_SCALAR } {
            Val::build(Load::<I, R, true>(source.cast(), size_of::<T>(), PhantomData))
        } else if const { Dealing::<I, T>::CAN_LOAD } {
            let source = each::<_, R>(|r| source.wrapping_add(r * I::LANES));
            // SAFETY: as the caller promises.
            Val::build(Extract(&by_register!(I, |source| unsafe {
                Dealing::<I, T>::load(source.cast())
            })))
        } else {
            Val::build(Load::<I, R, false>(source.cast(), size_of::<T>(), PhantomData))
        }
    }

    /// # Safety
    /// There is room for an element for each lane.
    pub unsafe fn store_all<T: Element>(target: *mut T, value: Val<Self, T>) {
        if const { T::IS_SCALAR } {
            value.map(Store::<I, R, true, false>(target.cast(), size_of::<T>(), PhantomData));
        } else if const { Dealing::<I, T>::CAN_STORE } {
            let mut planes = each::<_, R>(|_| Dealing::<I, T>::empty());
            value.map(Insert(&mut planes));
            let target = each::<_, R>(|r| target.wrapping_add(r * I::LANES));
            // SAFETY: as the caller promises.
            let _: [(); R] = by_register!(I, |target, planes| unsafe {
                Dealing::<I, T>::store(target.cast(), planes)
            });
        } else {
            value.map(Store::<I, R, false, false>(target.cast(), size_of::<T>(), PhantomData));
        }
    }

    pub fn spill<T: Element>(value: Val<Self, T>) -> Spilled<T> {
        let mut spilled = Spilled::uninit();
        // SAFETY: it has room for the widest warp.
        unsafe { Self::store_all(spilled.start(), value) };
        spilled
    }

    /// The lanes beyond `count` get zero.
    ///
    /// # Safety
    /// There are `count` elements, and no more than lanes.
    pub unsafe fn load_some<T: Element>(mut source: *const T, count: usize) -> Val<Self, T> {
        let mut padded = Spilled::<T>::uninit();
        // SAFETY: a partial warp reads a padded copy.
        unsafe {
            if count != Self::LANES {
                cold_path();
                let size = size_of::<T>();
                copy_padded(source.cast(), padded.start().cast(), count * size, Self::LANES * size);
                source = padded.start();
            }
            Self::load_all(source)
        }
    }

    /// # Safety
    /// There is room for the span's count of elements, which is no more than that of the lanes.
    pub unsafe fn store_some<T: Element>(target: *mut T, span: Span, value: Val<Self, T>) {
        let whole = span.count == Self::LANES;
        if const { T::IS_SCALAR && size_of::<T>() >= 4 }
            && span.fresh >= STREAMED_BYTES / size_of::<T>()
            && whole
            && target.addr().is_multiple_of(16)
        {
            value.map(Store::<I, R, true, true>(target.cast(), size_of::<T>(), PhantomData));
            return;
        }
        let mut spare = Spilled::uninit();
        // SAFETY: a partial warp goes by way of a copy.
        unsafe {
            Self::store_all(if whole { target } else { spare.start() }, value);
            if !whole {
                cold_path();
                let bytes = span.count * size_of::<T>();
                copy_padded(spare.start().cast(), target.cast(), bytes, bytes);
            }
        }
    }
}

/// # Safety
/// The source has `bytes`, and the target, which lies elsewhere, has room for `total`.
#[inline(never)]
unsafe fn copy_padded(source: *const u8, target: *mut u8, bytes: usize, total: usize) {
    // SAFETY: as the caller promises.
    unsafe {
        target.copy_from_nonoverlapping(source, bytes);
        if total > bytes {
            target.add(bytes).write_bytes(0, total - bytes);
        }
    }
}
