//! Where a warp is, and the memory that belongs to its items.

use std::marker::PhantomData;
use std::mem::MaybeUninit;

use outboard_macros::inline_all;

use super::ops::mul;
use super::{Exec, Indexed, Kernel, Mask, Memory, Opening, Ops, Same, Uniform, kind};
use crate::kernel::element::{Element, Val};
use crate::kernel::ir::Position;

/// Consecutive elements, one for each active lane.
#[derive(Clone, Copy, Default)]
pub struct Span {
    pub(crate) first: usize,
    pub(crate) count: usize,
    /// How many elements the launch writes without reading, if these are among them.
    pub(crate) fresh: usize,
    /// Whether to fetch those that follow, because the loop pauses too long for the hardware to.
    pub(crate) reads_ahead: bool,
}

#[inline_all]
impl Span {
    pub(crate) fn new(first: usize, count: usize) -> Self {
        Self { first, count, fresh: 0, reads_ahead: false }
    }
}

/// Where the first lane of a warp is. A warp never spans rows. The recorder ignores the numbers.
#[derive(Clone, Copy, Default)]
pub struct Cursor {
    pub(crate) grid: [usize; 3],
    /// In the grid, or in a group kernel within the group.
    pub(crate) at: [usize; 3],
    /// Among the items of the launch.
    pub(crate) index: usize,
    /// As in [`Launch`](super::Launch).
    pub(crate) outside: [usize; 2],
    /// The warp's own elements.
    pub(crate) span: Span,
    pub(crate) group: [usize; 3],
    pub(crate) group_extents: [usize; 3],
}

#[inline_all]
impl Cursor {
    pub fn extent<U: Uniform>(&self, axis: usize) -> Val<U, usize> {
        U::position(Position::Extent(axis), self.grid[axis])
    }

    pub fn coordinate<U: Uniform>(&self, axis: usize) -> Val<U, usize> {
        U::position(Position::Coordinate(axis), self.at[axis])
    }

    pub fn in_group<U: Uniform>(&self, axis: usize) -> Val<U, usize> {
        U::position(Position::InGroup(axis), self.at[axis])
    }

    pub fn group<U: Uniform>(&self, axis: usize) -> Val<U, usize> {
        U::position(Position::Group(axis), self.group[axis])
    }

    pub fn index<U: Uniform>(&self) -> Val<U, usize> {
        U::position(Position::Index, self.outside[0] + self.index)
    }

    /// The warp's elements of a per-item parameter.
    pub fn own(&self) -> Span {
        Span { fresh: 0, ..self.span }
    }

    /// The same, of an `#[out]` parameter.
    pub fn fresh(&self) -> Span {
        self.span
    }

    /// The warp's rows, given the first row.
    ///
    /// # Safety
    /// A row follows for each item of the grid.
    pub unsafe fn rows<'a, E: Exec, T, K>(
        &self,
        first: Memory<'a, E::Uniform, T, K>,
    ) -> Memory<'a, E::Index, T, K> {
        let Memory { address, len, .. } = first;
        let index: Indexed<E, usize> =
            E::consecutive(E::Uniform::position(Position::Index, self.span.first));
        let ([width, height, depth], [before, after]) = (self.grid, self.outside);
        let items: Same<E, usize> = E::Uniform::constant(width * height * depth - before - after);
        let start = mul(index, E::Index::splat(len));
        Memory { address, start, len, extent: mul(items, len), marker: PhantomData }
    }

    /// # Safety
    /// As for `rows`, and the rows are writable.
    pub unsafe fn clear_rows<U: Uniform, T: Element>(
        &self,
        first: Memory<'_, U, T, kind::SliceMut>,
    ) {
        // SAFETY: as the caller promises.
        unsafe { U::clear_rows::<T>(first.address, first.len, self.span) }
    }

    pub fn begin_phase<E: Exec>(&mut self) {
        E::Uniform::open(Opening::Phase);
        self.at = [0; 3];
    }

    /// Finds the elements of the phase's current warp, and gives its lanes.
    pub fn enter_warp<E: Exec>(&mut self) -> E::Mask {
        let ([x, y, z], [width, height, depth]) = (self.item_in_grid(), self.grid);
        let lanes = self.lanes_in_group::<E>();
        let count = if y < height && z < depth { lanes.min(width.saturating_sub(x)) } else { 0 };
        self.span = Span::new((z * height + y) * width + x, count);
        E::Mask::first(lanes)
    }

    /// The same warp of the group's next row, entered.
    pub fn below<E: Exec>(&self) -> Self {
        let mut below = *self;
        below.at[1] += 1;
        below.enter_warp::<E>();
        below
    }

    /// Says whether the phase, which takes `ROWS` at a time, has another warp. If not, the cursor
    /// is back at the first item.
    pub fn next_warp<E: Exec, const ROWS: usize>(&mut self) -> bool {
        if E::Uniform::RECORDS {
            E::Uniform::close();
            return false;
        }
        let [width, height, depth] = self.group_extents;
        if width > E::LANES && self.at[0] + E::LANES < width {
            self.at[0] += E::LANES;
        } else if self.at[1] + ROWS < height {
            self.at = [0, self.at[1] + ROWS, self.at[2]];
        } else if depth > 1 && self.at[2] + 1 < depth {
            self.at = [0, 0, self.at[2] + 1];
        } else {
            self.at = [0; 3];
            return false;
        }
        true
    }

    /// The warp's elements of a tile.
    pub fn in_tile<E: Exec>(&self) -> Span {
        let ([x, y, z], [width, height, _]) = (self.at, self.group_extents);
        Span::new((z * height + y) * width + x, self.lanes_in_group::<E>())
    }

    fn lanes_in_group<E: Exec>(&self) -> usize {
        let width = self.group_extents[0];
        if width.is_multiple_of(E::LANES) { E::LANES } else { E::LANES.min(width - self.at[0]) }
    }

    /// In a group kernel, the coordinates of the first lane, which may lie beyond the grid.
    pub(crate) fn item_in_grid(&self) -> [usize; 3] {
        let Self { group, group_extents: extents, at, .. } = self;
        [
            group[0] * extents[0] + at[0],
            group[1] * extents[1] + at[1],
            group[2] * extents[2] + at[2],
        ]
    }
}

/// Whether a phase whose loop waits on one sum runs two rows at a time.
pub const fn pairs_rows<K: Kernel, E: Exec>() -> bool {
    let is_even = matches!(K::GROUP, Some([_, height, _]) if height.is_multiple_of(2));
    // With debug assertions, lanes are there to be tested.
    E::LANES > 1 && is_even && (cfg!(debug_assertions) || K::FIT.roomy)
}

/// A larger tile counts as local memory even if it is not shared, so that a device can refuse it.
const LARGEST_PRIVATE_TILE: usize = 64 << 10;

/// Room for what one phase of a group yields.
#[repr(align(64))]
pub struct TileStorage<U: Uniform, T, const W: usize, const H: usize, const D: usize>(
    MaybeUninit<U::Storage<[[[T; W]; H]; D]>>,
);

#[inline_all]
impl<U: Uniform, T: Element, const W: usize, const H: usize, const D: usize>
    TileStorage<U, T, W, H, D>
{
    pub fn uninit<K: Kernel>() -> Self {
        const {
            let fits = matches!(K::GROUP, Some([w, h, d]) if w == W && h == H && d == D);
            assert!(fits, "the body redefines a constant that `group` uses");
        }
        // As in `Spilled::uninit`, the `const` block saves a copy.
        const { Self(MaybeUninit::uninit()) }
    }

    /// # Safety
    /// A phase stores every element before any is read.
    pub unsafe fn tile(
        &mut self,
        name: &'static str,
        shared: bool,
    ) -> Memory<'_, U, T, kind::Slice> {
        let shared = shared || size_of::<T>() * W * H * D > LARGEST_PRIVATE_TILE;
        let address = U::tile::<T>(name, self.0.as_mut_ptr().cast(), shared);
        // SAFETY: the storage is borrowed for as long, and the caller fills it.
        unsafe { Memory::new((address, U::constant(W * H * D))) }
    }
}

/// # Safety
/// The span is in bounds, and no other thread writes it.
#[inline(always)]
pub unsafe fn load_own<E: Exec, T: Element, K>(
    memory: Memory<'_, E::Uniform, T, K>,
    span: Span,
) -> Val<E, T> {
    // SAFETY: as the caller promises.
    unsafe { E::load_own(memory.address, span) }
}

/// # Safety
/// The span is in bounds and writable, and no other thread touches it.
#[inline(always)]
pub unsafe fn store_own<E: Exec, T: Element, K>(
    memory: Memory<'_, E::Uniform, T, K>,
    span: Span,
    value: Val<E, T>,
) {
    // SAFETY: as the caller promises.
    unsafe { E::store_own(memory.address, span, value) }
}
