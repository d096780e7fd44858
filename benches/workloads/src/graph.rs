//! Graphs of dependent tasks, and what they must compute.

/// The cells in one step of the stencil graph. They form a ring.
pub const WIDTH: usize = 4;

/// One task of the stencil graph: a cell's next value from its own and its neighbours'.
#[inline]
pub fn mix(left: u64, middle: u64, right: u64) -> u64 {
    left.wrapping_add(middle.wrapping_mul(3)).wrapping_add(right.wrapping_mul(5)).wrapping_add(1)
}

/// The first cell after `tasks` tasks of the stencil graph, whose cells start as 0, 1, 2, 3.
pub fn stencil_result(tasks: usize) -> u64 {
    let mut cells: [u64; WIDTH] = std::array::from_fn(|cell| cell as u64);
    for _ in 0..tasks / WIDTH {
        cells = std::array::from_fn(|cell| {
            mix(cells[(cell + WIDTH - 1) % WIDTH], cells[cell], cells[(cell + 1) % WIDTH])
        });
    }
    cells[0]
}
