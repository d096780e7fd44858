use outboard_macros::Element;

/// Where one item sits in the grid of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Element)]
pub struct Item {
    /// The column, below `width`.
    pub x: usize,
    /// The row, below `height`.
    pub y: usize,
    /// The plane, below `depth`.
    pub z: usize,
    /// The position in row-major order.
    pub index: usize,
    /// The grid's first extent.
    pub width: usize,
    /// The grid's second extent, or 1.
    pub height: usize,
    /// The grid's third extent, or 1.
    pub depth: usize,
}

impl Item {
    /// The item at `index` of a grid, for calling a per-item function through `::local`.
    ///
    /// # Panics
    /// If the grid's width or height is zero.
    #[inline]
    pub fn new(index: usize, [width, height, depth]: [usize; 3]) -> Self {
        let (x, row) = (index % width, index / width);
        let (y, z) = (row % height, row / height);
        Self { x, y, z, index, width, height, depth }
    }
}

/// Where one group sits among the groups of a launch: the parameter of a group kernel.
///
/// The body of `#[offload(kernel, group = [w, h])]` runs once for each group. In it,
/// `group.each(|t| ..)` is a phase: it runs the closure for each item `t` of the group, and gives
/// the results as an array that later phases index by `t`, by a position in row-major order, or by
/// `[x, y]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Element)]
pub struct Group {
    /// The group's column, below `width`.
    pub x: usize,
    /// The group's row, below `height`.
    pub y: usize,
    /// The group's plane, below `depth`.
    pub z: usize,
    /// The group's position in row-major order.
    pub index: usize,
    /// The number of groups across the grid.
    pub width: usize,
    /// The number of groups down the grid.
    pub height: usize,
    /// The number of groups through the grid.
    pub depth: usize,
}
