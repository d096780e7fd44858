//! How a kernel's items are dealt to the threads of a GPU.

use super::{Dialect, Survey};
use crate::kernel::count_items;
use crate::kernel::ir::{Kernel, Role};

const THREADS: usize = 256;

/// How far apart a thread's items are in a row. A constant lets their addresses share one register.
pub(super) const ROW_STEP: usize = 32;

/// From this many items on a GPU is full even if each thread takes several slow ones.
const PLENTY_OF_ITEMS: usize = 1 << 23;

/// The widest load. With less than this in flight for each thread, memory is not kept busy.
pub(super) const LOAD_BYTES: usize = 16;

/// Bounds on a thread's run of items: on the code that is unrolled, and on the registers.
const MOST_UNROLLED: usize = 640;
const MOST_RUN_BYTES: usize = 128;

/// The local memory that a block gives to its tallies, and to folding its results.
pub(super) const TALLY_BYTES: usize = 16 << 10;
const FOLD_BYTES: usize = 8 << 10;

/// A processor's driver compiles a kernel again for each shape of block, so it gets only these.
const CPU_BLOCKS: [[usize; 3]; 4] = [[32, 8, 1], [256, 1, 1], [2, 128, 1], [2, 2, 64]];

/// So many idle threads take a processor less time than a launch does.
const FEW_THREADS: usize = 1 << 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mapping {
    /// A thread takes neighbours, which it loads together and folds in order.
    Consecutive,
    /// Neighbouring threads take neighbouring items, so that their gathers coalesce.
    Interleaved,
    /// The same along each row, with blocks in the grid's three dimensions.
    Rows,
    /// A block is a group of these extents.
    Groups([usize; 3]),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Hardware {
    Gpu,
    /// Its compiler makes SIMD lanes of neighbouring threads, if each has one item.
    Cpu,
}

#[derive(Clone, Debug)]
pub(crate) struct Shape {
    pub(super) hardware: Hardware,
    pub mapping: Mapping,
    /// The threads of a block.
    pub threads: usize,
    /// The items of a thread.
    pub run: usize,
    /// Whether a few blocks go round all the items, so that they merge their tallies rarely.
    pub is_persistent: bool,
    /// The threads of a block of the fold kernel, and the partial results of each.
    pub fold: (usize, usize),
    /// The bytes of `local_pool`.
    pub pooled_local: usize,
}

impl Shape {
    pub(super) fn choose(
        kernel: &Kernel,
        survey: &Survey,
        dialect: Dialect,
        hardware: Hardware,
    ) -> Self {
        let traits = dialect.traits();
        let result = kernel.reduction.as_ref().map_or(0, |reduction| reduction.layout.size);
        let threads = floor_power(FOLD_BYTES / result.max(1)).saturating_mul(traits.warp);
        let threads = threads.min(THREADS);
        let threads = if traits.has_lone_threads { 1 } else { threads };
        // With the identity, a block must fold more than two for there to be fewer each time.
        let shortest = if threads == 1 { 4 } else { 2 };
        let fold = (threads, floor_power(MOST_RUN_BYTES / result.max(1)).clamp(shortest, 16));
        if let Some(extents) = kernel.group {
            let threads: usize = extents.iter().product();
            let bytes = kernel.locals.iter().map(|it| (it.size * threads).next_multiple_of(8));
            let bytes: usize = bytes.sum();
            let pooled_local = if bytes > traits.static_local_bytes { bytes } else { 0 };
            let mapping = Mapping::Groups(extents);
            return Self {
                hardware,
                mapping,
                threads,
                run: 1,
                is_persistent: false,
                fold,
                pooled_local,
            };
        }
        let is_persistent = kernel.params.iter().any(|param| param.role == Role::Tally);
        let mapping = match (survey.uses_coordinates, survey.gathers) {
            _ if kernel.reduction.is_some() => Mapping::Consecutive,
            _ if traits.has_lone_threads => Mapping::Interleaved,
            (true, _) if !is_persistent => Mapping::Rows,
            (_, true) => Mapping::Interleaved,
            (_, false) => Mapping::Consecutive,
        };
        let is_simple = kernel.reduction.is_none() && !is_persistent;
        let run = if hardware == Hardware::Cpu && is_simple
            || traits.has_lone_threads && mapping == Mapping::Interleaved
        {
            1
        } else {
            run_length(kernel, survey, mapping, result)
        };
        // A block of one thread has its counters to itself, and a core runs one at a time anyway.
        let counts_alone = hardware == Hardware::Cpu && is_persistent && kernel.reduction.is_none();
        let threads = if counts_alone { 1 } else { threads };
        Self { hardware, mapping, threads, run, is_persistent, fold, pooled_local: 0 }
    }

    /// Whether a block is an item, so that none is beyond the grid.
    pub(super) fn is_one_item(&self) -> bool {
        self.mapping == Mapping::Interleaved && self.threads * self.run == 1 && !self.is_persistent
    }

    /// Where a run is not unrolled, a launch may lengthen it to share the cost of a thread.
    pub(super) fn has_open_run(&self) -> bool {
        self.mapping == Mapping::Rows && self.run == 1 && self.hardware == Hardware::Gpu
    }

    pub fn run_for(&self, grid: [usize; 3]) -> usize {
        if self.has_open_run() && count_items(grid) >= PLENTY_OF_ITEMS { 4 } else { self.run }
    }

    /// The blocks of a launch along each axis, and the threads of one. A reduction counts one
    /// item more, which is the identity that its tree always has.
    pub fn cover(&self, grid: [usize; 3], reduces: bool) -> ([usize; 3], [usize; 3]) {
        let blocks = |per_block: [usize; 3]| [0, 1, 2].map(|at| grid[at].div_ceil(per_block[at]));
        match self.mapping {
            Mapping::Groups(extents) => (blocks(extents), [self.threads, 1, 1]),
            Mapping::Rows if self.hardware == Hardware::Cpu => {
                let enough = count_items(grid).saturating_mul(2).max(FEW_THREADS);
                let threads = |block| count_items(blocks(block)).saturating_mul(THREADS);
                // The first that is at least half used, or else the best used.
                let block = CPU_BLOCKS.into_iter().min_by_key(|it| threads(*it).max(enough));
                let block = block.expect("there are some");
                (blocks(block), block)
            }
            Mapping::Rows => {
                // A tall block reads its neighbouring rows from the nearest cache.
                let fit = |extent: usize, most: usize| extent.clamp(1, most).next_power_of_two();
                let (run, lanes) = (self.run_for(grid), fit(grid[0], ROW_STEP));
                let y = fit(grid[1], self.threads / lanes);
                let x = lanes * fit(grid[0].div_ceil(ROW_STEP * run), self.threads / lanes / y);
                let z = fit(grid[2], (self.threads / x / y).min(64));
                (blocks([x * run, y, z]), [x, y, z])
            }
            Mapping::Consecutive | Mapping::Interleaved => {
                let items = count_items(grid) + usize::from(reduces);
                ([items.div_ceil(self.threads * self.run), 1, 1], [self.threads, 1, 1])
            }
        }
    }
}

/// An item with a loop or a long body keeps its thread busy alone.
fn run_length(kernel: &Kernel, survey: &Survey, mapping: Mapping, result: usize) -> usize {
    if survey.has_loops {
        return 1;
    }
    let elements = kernel.params.iter().filter(|param| matches!(param.role, Role::Element(_)));
    let sizes = elements.map(|param| param.layout.size).filter(|size| *size > 0);
    let wanted = match mapping {
        Mapping::Consecutive => LOAD_BYTES.div_ceil(sizes.clone().min().unwrap_or(4)),
        Mapping::Rows => 8,
        _ => 4,
    };
    let wanted = wanted.next_power_of_two() << usize::from(kernel.reduction.is_some());
    let by_registers = MOST_RUN_BYTES / (sizes.sum::<usize>() + result).max(1);
    floor_power(wanted.min(by_registers).min(MOST_UNROLLED / survey.size.max(1)))
}

/// The greatest power of two that is no more than `n`, or else one.
fn floor_power(n: usize) -> usize {
    1 << n.max(1).ilog2()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_processor_gets_few_shapes_of_block_and_small_grids_share_one() {
        let shape = Shape {
            hardware: Hardware::Cpu,
            mapping: Mapping::Rows,
            threads: THREADS,
            run: 1,
            is_persistent: false,
            fold: (1, 1),
            pooled_local: 0,
        };
        let shapes = |extents: &[usize]| {
            let count = extents.len();
            let grid =
                |at: usize| [at, at / count, at / count / count].map(|it| extents[it % count]);
            BTreeSet::from_iter((0..count.pow(3)).map(|at| shape.cover(grid(at), false).1))
        };
        assert_eq!(shapes(&[1, 2, 3, 5, 8]).len(), 1);
        assert_eq!(shapes(&[1, 2, 3, 5, 8, 17, 100, 5000]).len(), CPU_BLOCKS.len());
        assert_eq!(shape.cover([1 << 20, 1, 1], false), ([1 << 12, 1, 1], [THREADS, 1, 1]));
    }
}
