//! What a device hands to a per-item function, and what it gets back.

/// One argument of a launch, resolved to memory.
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    /// The first element, or the value itself for a by-value parameter. Aligned for its type.
    pub ptr: *mut u8,
    /// The number of elements of the parameter's type. For `#[row]`, the length of one row.
    pub len: usize,
}

/// The grid and arguments of one launch.
#[derive(Clone, Copy, Debug)]
pub struct Frame<'a> {
    /// Width, height and depth. With an extent of zero there are no items.
    pub grid: [usize; 3],
    /// One for each parameter that the caller passes, in order.
    pub slots: &'a [Slot],
}

/// A panic, bad index or division by zero in one item.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// What plain Rust would have said.
    pub message: String,
    /// The source file of the failing expression.
    pub file: &'static str,
    /// Its line.
    pub line: u32,
    /// The lowest failing item of the range that was run.
    pub item: usize,
}

/// The items of a checked grid. Beside an extent of zero, the others may be too large to multiply.
#[inline]
pub(crate) fn count_items([width, height, depth]: [usize; 3]) -> usize {
    width.wrapping_mul(height).wrapping_mul(depth)
}
