//! Reading and writing at an index that differs from lane to lane.

use std::hint::cold_path;

use outboard_macros::inline_all;

use super::consecutive::{Extract, Spilled};
use super::index::Lines;
use super::isa::Isa;
use super::transpose::{Dealing, Planes};
use super::warp::{Active, Lanes, by_register, each};
use super::word::Word;
use crate::kernel::element::{Element, Val};
use crate::kernel::host::Single;
use crate::kernel::ir::binary;
use crate::kernel::lang::{Exec, Indexed, Memory, Ops, Readable, Step, attempt};

/// Gather instructions take signed 32-bit offsets.
const MAX_GATHERED_BYTES: usize = i32::MAX as usize;

#[inline_all(optimised)]
impl<I: Isa, const R: usize> Lanes<I, R> {
    /// Reads without a gather, and with one check for the whole warp, if the indexes allow it.
    #[track_caller]
    pub fn load_line<T: Element, K: Readable>(
        mask: Active<I, R>,
        memory: Memory<'_, Lines<I, R>, T, K>,
        index: Indexed<Self, usize>,
    ) -> Step<Val<Self, T>> {
        let at = memory.start.0.along(index.0);
        let (base, stride) = at.parts();
        let mut first = memory.address.cast::<T>().cast_const().wrapping_add(base);
        let mut gathered = Spilled::uninit();
        let in_bounds =
            const { K::FROZEN } && index.0.is_below(memory.len.0) && at.is_below(memory.extent.0);
        // SAFETY: every lane's element, active or not, lies in memory that nothing writes, or else
        // they have all been gathered.
        unsafe {
            if in_bounds && stride == 0 {
                return Ok(Self::splat(Single::read_at(first)));
            } else if const { R == 1 && I::LANES == 8 && T::IS_SCALAR && T::CENSUS.floats }
                && in_bounds
                && stride != 1
            {
                // Along rows of floats, eight loads are faster than a gather.
                let lanes: [T; 8] =
                    std::array::from_fn(|lane| *first.offset(lane as isize * stride));
                return Ok(Self::load_all(lanes.as_ptr()));
            } else if const { Self::gathers_whole::<T>() } && in_bounds && stride != 1 {
                return Ok(Self::gather_whole(first, Lines::<I, R>::steps(stride as u32)));
            } else if in_bounds && stride != 1 {
                copy_strided(first, stride, gathered.start(), Self::LANES);
                first = gathered.start();
            } else if !in_bounds {
                cold_path();
                // Only an address leaves this path, so that the other keeps its value in registers.
                let target = gathered.start();
                attempt!(I::outlined(move || {
                    Self::store_all(target, attempt!(Self::gather(mask, memory, index)));
                    Ok(())
                }));
                first = target;
            }
            Ok(Self::load_all(first))
        }
    }

    #[track_caller]
    pub fn gather<T: Element, K: Readable>(
        mask: Active<I, R>,
        memory: Memory<'_, Lines<I, R>, T, K>,
        index: Indexed<Self, usize>,
    ) -> Step<Val<Self, T>> {
        let index = Self::dense(attempt!(Self::locate(mask, memory, index)));
        let (first, extent) = (memory.address.cast::<T>().cast_const(), memory.extent.0);
        // SAFETY: `locate` has checked each active lane. So the memory is not empty, and an inactive
        // lane may read its first element, which nothing writes.
        unsafe {
            if const { K::FROZEN && (Self::gathers_whole::<T>() || Self::gathers_part::<T>()) } {
                let bytes = extent * size_of::<T>();
                if (4..=MAX_GATHERED_BYTES).contains(&bytes) {
                    let (active, index) = (mask.lanes, index.0);
                    let offsets =
                        by_register!(I, |active, index| active.select(index[0], Word::splat(0)));
                    return Ok(if const { Self::gathers_whole::<T>() } {
                        Self::gather_whole(first, offsets)
                    } else {
                        Self::gather_part(first, offsets, bytes as u32)
                    });
                }
                cold_path();
            }
            Ok(Self::fetch_each(mask, index, move |at| *first.add(at)))
        }
    }

    const fn gathers_whole<T: Element>() -> bool {
        I::PERMUTES && Dealing::<I, T>::CAN_LOAD && matches!(size_of::<T>(), 4 | 8 | 12 | 16)
    }

    const fn gathers_part<T: Element>() -> bool {
        I::PERMUTES && Dealing::<I, T>::CAN_LOAD && size_of::<T>() < 4
    }

    /// # Safety
    /// There is an element at each signed offset, less than 2³¹ words away.
    unsafe fn gather_whole<T: Element>(first: *const T, offsets: [Word<I>; R]) -> Val<Self, T> {
        let planes: [Planes<I>; R] = by_register!(I, |offsets| {
            let words = offsets * Word::splat(Dealing::<I, T>::PLANES as u32);
            let mut planes = Dealing::<I, T>::empty();
            for (k, plane) in planes.iter_mut().enumerate().take(Dealing::<I, T>::PLANES) {
                // SAFETY: as the caller promises.
                *plane = Word(unsafe { I::gather::<4>(first.cast::<u8>().add(4 * k), words.0) });
            }
            planes
        });
        Val::build(Extract(&planes))
    }

    /// Reads the word that holds each element, keeping within the memory's `bytes`.
    ///
    /// # Safety
    /// There is an element at each offset, and at least four `bytes`, none of them being written.
    unsafe fn gather_part<T: Element>(
        first: *const T,
        offsets: [Word<I>; R],
        bytes: u32,
    ) -> Val<Self, T> {
        let planes: [Planes<I>; R] = by_register!(I, |offsets| {
            let wanted = offsets * Word::splat(size_of::<T>() as u32);
            let read = wanted.op::<{ binary::MIN }, u32>(Word::splat(bytes - 4));
            // SAFETY: as the caller promises.
            let word = Word(unsafe { I::gather::<1>(first.cast(), read.0) });
            let mut planes = Dealing::<I, T>::empty();
            planes[0] = word.op::<{ binary::SHR }, u32>((wanted - read).shl(3));
            planes
        });
        Val::build(Extract(&planes))
    }

    /// Calls `fetch` with each active lane's index.
    pub fn fetch_each<T: Element>(
        mask: Active<I, R>,
        index: Val<Self, usize>,
        fetch: impl Fn(usize) -> T,
    ) -> Val<Self, T> {
        Self::for_each_active(mask, index, |_, at| fetch(at))
    }

    /// Calls `visit` with each active lane and its index, in order. The other lanes get zero.
    pub fn for_each_active<T: Element>(
        mask: Active<I, R>,
        index: Val<Self, usize>,
        visit: impl Fn(usize, usize) -> T,
    ) -> Val<Self, T> {
        let (indexes, mut results) = (Self::spill(index), Spilled::<T>::uninit());
        let (results, mut pending) = (results.start(), mask.bits());
        // SAFETY: there is room for every lane, and each is written before it is read.
        unsafe {
            // Counting takes half as long as finding each next bit.
            if const { size_of::<T>() == 0 } && pending.count_ones() as usize == Self::LANES {
                for lane in 0..Self::LANES {
                    visit(lane, indexes.get(lane));
                }
                pending = 0;
            }
            results.write_bytes(0, Self::LANES);
            while pending != 0 {
                let lane = pending.trailing_zeros() as usize;
                results.add(lane).write(visit(lane, indexes.get(lane)));
                pending &= pending - 1;
            }
            Self::load_all(results)
        }
    }
}

#[inline_all(optimised)]
impl<I: Isa, const R: usize> Lines<I, R> {
    /// Each lane's number times `stride`.
    pub fn steps(stride: u32) -> [Word<I>; R] {
        let first = each::<_, R>(|r| (r * I::LANES) as u32);
        by_register!(I, |first| (Word::lane_numbers() + Word::splat(first)) * Word::splat(stride))
    }
}

/// # Safety
/// There are `count` elements, `stride` apart, and room for them.
#[inline(never)]
unsafe fn copy_strided<T: Copy>(first: *const T, stride: isize, target: *mut T, count: usize) {
    for i in 0..count {
        // SAFETY: as the caller promises.
        unsafe { target.add(i).write(*first.offset(i as isize * stride)) };
    }
}
