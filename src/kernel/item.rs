/// Where one item sits in the grid of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
