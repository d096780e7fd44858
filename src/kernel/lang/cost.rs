//! An estimate of whether a kernel is faster on SIMD lanes than one item at a time.
//!
//! The macro writes the sum of a body's steps as a constant, so that a helper's cost reaches its
//! callers across crates.

use crate::kernel::element::Element;

/// Tenths of a cycle for each item, roughly as measured on Zen 3.
#[derive(Clone, Copy)]
pub struct Cost {
    alone: u64,
    /// On lanes with instructions for gathers and masks.
    native: u64,
    portable: u64,
    /// Whether a loop keeps so much alive that registers run short.
    crowded: bool,
    has_loop: bool,
    /// The length of the longest local array.
    array_len: usize,
}

const fn cost(alone: u64, native: u64, portable: u64) -> Cost {
    Cost { alone, native, portable, crowded: false, has_loop: false, array_len: 0 }
}

const ROUNDS_OF_A_LOOP: u64 = 8;
/// In a loop that lanes leave one by one, about half of them idle.
const IDLE_FACTOR: u64 = 2;
/// A loop that costs more than this on lanes has too much alive for four registers to a value.
const ROOMY_LOOP: u64 = 16;
/// The same of any body that works on `f64`, which takes two registers for one.
const ROOMY_DOUBLES: u64 = 48;
/// Splitting a 64-bit integer into halves costs more than lanes gain on this little work.
const TRIVIAL: u64 = 4 * Cost::OPERATION.alone;

/// A warp holds up to 64 of each array on its thread's stack.
const MAX_ARRAY_LEN: usize = 256;
const MAX_ELEMENT_BYTES: usize = 512;

impl Cost {
    pub const NONE: Self = cost(0, 0, 0);
    /// Mostly counting and indexing, which one item hides or unrolls away.
    pub const SHARED_OPERATION: Self = cost(1, 0, 1);
    pub const OPERATION: Self = cost(4, 1, 1);
    pub const DIVISION: Self = cost(20, 5, 25);
    /// One item pays for the mispredictions.
    pub const BRANCH: Self = cost(40, 2, 8);
    pub const EXIT: Self = cost(5, 2, 5);
    pub const CONSECUTIVE_LOAD: Self = cost(7, 1, 2);
    /// One item reads along its row, and the optimiser may vectorise that.
    pub const ROW_LOAD: Self = cost(3, 16, 80);
    pub const GATHER: Self = cost(7, 23, 80);
    pub const SERIAL_WRITE: Self = cost(12, 35, 60);
    /// Of a local array, at an index that differs between lanes.
    pub const INDEXING: Self = cost(5, 100, 150);

    pub const fn plus(self, other: Self, times: u64) -> Self {
        Self {
            alone: self.alone.saturating_add(other.alone.saturating_mul(times)),
            native: self.native.saturating_add(other.native.saturating_mul(times)),
            portable: self.portable.saturating_add(other.portable.saturating_mul(times)),
            crowded: self.crowded | other.crowded,
            has_loop: self.has_loop | other.has_loop,
            array_len: if self.array_len > other.array_len {
                self.array_len
            } else {
                other.array_len
            },
        }
    }

    pub const fn of_array(len: usize) -> Self {
        Self { array_len: len, ..Self::NONE }
    }

    /// A load in a helper, whose caller says whether the indexes that it passes are scattered.
    pub const fn of_load(scattered: bool) -> Self {
        if scattered { Self::GATHER } else { Self::CONSECUTIVE_LOAD }
    }

    /// That of a loop with this body.
    pub const fn repeated(self, divergent: bool) -> Self {
        let idle = cost(0, self.native, self.portable);
        let round = self.plus(idle, if divergent { IDLE_FACTOR - 1 } else { 0 });
        let crowded = self.crowded || divergent || !self.has_loop && self.native > ROOMY_LOOP;
        Self { crowded, has_loop: true, ..Self::NONE.plus(round, ROUNDS_OF_A_LOOP) }
    }

    /// The kernel's cost, with one of its per-item parameters or its result.
    pub const fn with_element<T: Element>(self, body: Self) -> Self {
        let is_wide = T::IS_SCALAR && T::CENSUS.integers && size_of::<T>() == 8;
        if size_of::<T>() > MAX_ELEMENT_BYTES {
            return self.plus(Self::of_array(size_of::<T>()), 1);
        } else if is_wide && body.alone <= TRIVIAL {
            return self.plus(cost(0, u64::MAX, u64::MAX), 1);
        }
        let is_double = T::CENSUS.floats && align_of::<T>() == 8;
        let crowded = self.crowded || is_double && body.native > ROOMY_DOUBLES;
        Self { crowded, ..self.plus(Self::CONSECUTIVE_LOAD, 1) }
    }

    /// The optimiser vectorises a `straight` body, with no branch, load or call, as well as portable
    /// lanes would.
    pub const fn fit(self, straight: bool) -> Fit {
        let fits = self.array_len <= MAX_ARRAY_LEN;
        // With debug assertions, lanes are there to be tested.
        let always = cfg!(debug_assertions);
        Fit {
            native: fits && (always || self.native <= self.alone),
            portable: fits && (always || !straight && self.portable < self.alone),
            crowded: self.crowded,
        }
    }
}

/// Where lanes pay. They never do unless a warp that fails can be run again to learn why.
#[derive(Clone, Copy)]
pub struct Fit {
    pub(crate) native: bool,
    pub(crate) portable: bool,
    pub(crate) crowded: bool,
}

impl Fit {
    pub const ONE_LANE: Self = Self { native: false, portable: false, crowded: false };
}
