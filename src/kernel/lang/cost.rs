//! An estimate of whether a kernel is faster on SIMD lanes than one item at a time.
//!
//! The macro writes the sum of a body's steps as a constant, so that a helper's cost reaches its
//! callers across crates.

use crate::kernel::element::Element;
use crate::kernel::lanes;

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
    /// Whether lanes leave a loop one by one, which takes registers for their masks.
    diverges: bool,
    /// Whether it writes at a computed index.
    scatters: bool,
    /// The length of the longest local array.
    array_len: usize,
    /// How many loads from `#[row]`s it has, counting the rounds of its loops.
    row_loads: u64,
    /// Whether a row or a result is anything but a float.
    keeps_others: bool,
    /// The size of the largest element that the kernel loads or stores.
    widest: usize,
    /// Whether it has floats or a division, which the optimiser may not vectorise.
    is_intricate: bool,
}

const fn cost(alone: u64, native: u64, portable: u64) -> Cost {
    Cost {
        alone,
        native,
        portable,
        crowded: false,
        has_loop: false,
        diverges: false,
        scatters: false,
        array_len: 0,
        row_loads: 0,
        keeps_others: false,
        widest: 0,
        is_intricate: false,
    }
}

const fn larger(a: usize, b: usize) -> usize {
    if a > b { a } else { b }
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

/// Up to this cost, one item takes little longer than the jump back to the next.
const SHORT_BODY: u64 = 48;
/// What one item waits, beyond the cost of a load, for the last step of a sum along its row.
const WAIT_FOR_A_FLOAT: u64 = 20;
/// A call spills every register, which only a helper that costs more than this on lanes makes up for.
const WORTH_A_CALL: u64 = 128;

/// A warp holds up to 64 of each array on its thread's stack.
const MAX_ARRAY_LEN: usize = 256;
const MAX_ELEMENT_BYTES: usize = 512;

impl Cost {
    pub const NONE: Self = cost(0, 0, 0);
    /// Mostly counting and indexing, which one item hides or unrolls away.
    pub const SHARED_OPERATION: Self = cost(1, 0, 1);
    pub const OPERATION: Self = cost(4, 1, 1);
    /// A struct's, whose real cost its caller cannot name.
    pub const METHOD: Self = Self { is_intricate: true, ..cost(32, 8, 8) };
    pub const DIVISION: Self = Self { is_intricate: true, ..cost(20, 5, 25) };
    /// By a constant, which the optimiser turns into a mask or a multiplication.
    pub const REMAINDER: Self = Self { is_intricate: true, ..cost(6, 5, 25) };
    /// An operation that gives a float.
    pub const CONVERSION: Self = Self { is_intricate: true, ..Self::OPERATION };
    /// One item pays for the mispredictions.
    pub const BRANCH: Self = cost(40, 2, 8);
    pub const EXIT: Self = cost(5, 2, 5);
    pub const CONSECUTIVE_LOAD: Self = cost(7, 1, 2);
    /// One item reads along its row, and the optimiser may vectorise that.
    pub const ROW_LOAD: Self = Self { row_loads: 1, ..cost(3, 16, 80) };
    pub const GATHER: Self = cost(7, 23, 80);
    pub const SERIAL_WRITE: Self = Self { scatters: true, ..cost(12, 35, 60) };
    /// Of a local array, at an index that differs between lanes.
    pub const INDEXING: Self = cost(5, 100, 150);

    pub const fn plus(self, other: Self, times: u64) -> Self {
        Self {
            alone: self.alone.saturating_add(other.alone.saturating_mul(times)),
            native: self.native.saturating_add(other.native.saturating_mul(times)),
            portable: self.portable.saturating_add(other.portable.saturating_mul(times)),
            crowded: self.crowded | other.crowded,
            has_loop: self.has_loop | other.has_loop,
            diverges: self.diverges | other.diverges,
            scatters: self.scatters | other.scatters,
            array_len: larger(self.array_len, other.array_len),
            row_loads: self.row_loads.saturating_add(other.row_loads.saturating_mul(times)),
            keeps_others: self.keeps_others | other.keeps_others,
            widest: larger(self.widest, other.widest),
            is_intricate: self.is_intricate | other.is_intricate,
        }
    }

    /// Where only one of the two is compiled.
    pub const fn or(self, other: Self) -> Self {
        let Self { alone, native, portable, .. } =
            if self.alone > other.alone { self } else { other };
        Self { alone, native, portable, ..self.plus(other, 1) }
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
        let crowded = self.crowded || !self.has_loop && self.native > ROOMY_LOOP;
        let diverges = self.diverges || divergent;
        Self { crowded, diverges, has_loop: true, ..Self::NONE.plus(round, ROUNDS_OF_A_LOOP) }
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
        let is_intricate = self.is_intricate || !(T::IS_SCALAR && T::CENSUS.integers);
        Self { crowded, is_intricate, ..self.with_slice::<T>().plus(Self::CONSECUTIVE_LOAD, 1) }
    }

    /// The same, with a slice whose loads the body has counted.
    pub const fn with_slice<T: Element>(self) -> Self {
        Self { widest: larger(self.widest, size_of::<T>()), ..self }
    }

    /// The same, with a `#[row]`, or an element that is written.
    pub const fn with_kept<T: Element>(self) -> Self {
        Self { keeps_others: self.keeps_others || !(T::IS_SCALAR && T::CENSUS.floats), ..self }
    }

    /// For a method, whose caller may have chosen lanes without knowing this.
    pub const fn assert_fits_lanes(self) {
        assert!(
            self.array_len <= MAX_ARRAY_LEN,
            "a method's local array holds at most 256 entries; move this to a free helper"
        );
    }

    /// Whether a helper may be left out of line.
    pub const fn is_worth_a_call(self) -> bool {
        self.native > WORTH_A_CALL
    }

    /// The optimiser vectorises a `straight` body, with no branch, load or call, as well as portable
    /// lanes would. It does better with small integers, which lanes extend to 32 bits.
    pub const fn fit(self, straight: bool, fast_math: bool) -> Fit {
        let fits = self.array_len <= MAX_ARRAY_LEN;
        // With debug assertions, lanes are there to be tested.
        let always = cfg!(debug_assertions);
        let packs = straight && !self.is_intricate && matches!(self.widest, 1 | 2);
        // Fused operations leave fewer values between them.
        let crowded = self.crowded || self.diverges && !fast_math;
        // The optimiser may not reorder floats, so one item waits on each step along its row.
        let strides = self.row_loads > 0 && self.has_loop && !self.keeps_others && !self.scatters;
        let waiting = if strides { self.row_loads.saturating_mul(WAIT_FOR_A_FLOAT) } else { 0 };
        Fit {
            native: fits && (always || !packs && self.native <= self.alone.saturating_add(waiting)),
            strides,
            reads_effects: false,
            portable: fits && (always || !straight && self.portable < self.alone),
            crowded,
            roomy: !crowded && self.widest <= size_of::<f32>(),
            unrolls: lanes::COMPILED && self.scatters && !self.has_loop && self.alone <= SHORT_BODY,
        }
    }
}

/// Where lanes pay. They never do unless a warp that fails can be run again to learn why.
#[derive(Clone, Copy)]
pub struct Fit {
    pub(crate) native: bool,
    pub(crate) portable: bool,
    pub(crate) crowded: bool,
    /// Whether the registers would hold a second warp too.
    pub(crate) roomy: bool,
    /// Whether the loop over single items is unrolled, which the optimiser would not do to it.
    pub(crate) unrolls: bool,
    /// Whether each lane walks a row. The lines of more than a few rows evict each other.
    pub(crate) strides: bool,
    /// Whether it reads what it, or another item, has written.
    pub(crate) reads_effects: bool,
}

impl Fit {
    pub const ONE_LANE: Self = Self {
        native: false,
        portable: false,
        crowded: false,
        roomy: false,
        unrolls: false,
        strides: false,
        reads_effects: true,
    };
}
