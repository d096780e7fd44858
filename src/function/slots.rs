//! A slot as the reference that a task or `parallel` body takes.
//!
//! # Safety
//! For each function here, the slot was bound with this element type and with an access that
//! allows this reference; the index is of an item of the launch; and no other reference that
//! conflicts with this one is made from the slot (rule 1).

#![allow(clippy::missing_safety_doc, clippy::mut_from_ref)]

use std::slice;

use bytemuck::{Pod, Zeroable};

use crate::kernel::{Scatter, Slot, Summand, Tally};

/// The elements of the `row`th row. A whole slice is row 0.
#[inline(always)]
pub unsafe fn row<T>(slot: &Slot, row: usize) -> &[T] {
    // SAFETY: see the module's documentation.
    unsafe { slice::from_raw_parts(slot.ptr.cast::<T>().add(row * slot.len), slot.len) }
}

#[inline(always)]
pub unsafe fn row_mut<T>(slot: &Slot, row: usize) -> &mut [T] {
    // SAFETY: see the module's documentation.
    unsafe { slice::from_raw_parts_mut(slot.ptr.cast::<T>().add(row * slot.len), slot.len) }
}

#[inline(always)]
pub unsafe fn row_out<T: Zeroable>(slot: &Slot, row: usize) -> &mut [T] {
    // SAFETY: see the module's documentation. The memory is initialised before it is referred to.
    unsafe {
        slot.ptr.cast::<T>().add(row * slot.len).write_bytes(0, slot.len);
        row_mut(slot, row)
    }
}

#[inline(always)]
pub unsafe fn element<T>(slot: &Slot, index: usize) -> &T {
    // SAFETY: see the module's documentation.
    unsafe { &*slot.ptr.cast::<T>().add(index) }
}

#[inline(always)]
pub unsafe fn element_mut<T>(slot: &Slot, index: usize) -> &mut T {
    // SAFETY: see the module's documentation.
    unsafe { &mut *slot.ptr.cast::<T>().add(index) }
}

#[inline(always)]
pub unsafe fn element_out<T: Zeroable>(slot: &Slot, index: usize) -> &mut T {
    // SAFETY: see the module's documentation. The memory is initialised before it is referred to.
    unsafe {
        slot.ptr.cast::<T>().add(index).write(T::zeroed());
        element_mut(slot, index)
    }
}

#[inline(always)]
pub unsafe fn text(slot: &Slot) -> &str {
    // SAFETY: see the module's documentation. The bytes came from a `str`.
    unsafe { str::from_utf8_unchecked(row(slot, 0)) }
}

#[inline(always)]
pub unsafe fn scatter<T: Pod>(slot: &Slot) -> Scatter<'_, T> {
    // SAFETY: see the module's documentation.
    unsafe { Scatter::from_slot(*slot) }
}

#[inline(always)]
pub unsafe fn tally<T: Summand>(slot: &Slot) -> Tally<'_, T> {
    // SAFETY: see the module's documentation. Each thread has been given a slot of its own.
    unsafe { Tally::from_slot(*slot) }
}
