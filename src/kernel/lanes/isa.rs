//! What an instruction set provides.

use outboard_macros::inline_all;

use crate::kernel::number::Prim;

/// The most lanes in a register, and in a warp.
pub const MAX_LANES: usize = 16;
pub const MAX_WARP: usize = 64;

/// Operations on one register of 32-bit lanes. [`Portable`](super::portable::Portable) shows what
/// each must do.
///
/// `P` says how to read the register: as `u32`, `i32` or `f32`, or as half as many `f64`. A pair of
/// registers holds one `f64` for each lane, in order.
#[inline_all(optimised)]
pub trait Isa: Copy + 'static {
    const LANES: usize;
    const FUSES: bool;
    /// Whether refining an estimate is faster than a root and a division.
    const ESTIMATES: bool = true;
    /// Whether `gather` and the operations on quads beat a loop over the lanes.
    const PERMUTES: bool;
    /// Whether moving lanes between quads is slow enough to be left to loads and stores.
    const DEALS_BY_QUADS: bool = false;

    /// Four bytes for each lane; any bits are valid.
    type Register: Copy;
    type Mask: Copy;

    /// Compiles `body` with these instructions, as a function that is optimised and then inlined.
    fn inlined<T>(body: impl FnOnce() -> T) -> T;
    /// The same, kept out of line.
    fn outlined<T>(body: impl FnOnce() -> T) -> T;

    /// Gives the registers back, but makes the compiler finish all of them before it uses any.
    fn in_step<const R: usize>(registers: [Self::Register; R]) -> [Self::Register; R] {
        registers
    }

    fn splat(bits: u32) -> Self::Register;
    fn splat_pair(bits: u64) -> Self::Register;
    fn unary<const OP: u8, P: Prim>(a: Self::Register) -> Self::Register;
    fn binary<const OP: u8, P: Prim>(a: Self::Register, b: Self::Register) -> Self::Register;
    fn fused<P: Prim>(a: Self::Register, b: Self::Register, c: Self::Register) -> Self::Register;
    /// Of `f32`, to at least 11 bits.
    fn estimate_inverse_root(a: Self::Register) -> Self::Register;
    /// As [`Ops::limit`](crate::kernel::lang::Ops::limit).
    fn limit<const ABOVE: bool, P: Prim>(
        a: Self::Register,
        bound: Self::Register,
    ) -> Self::Register;
    /// The high halves of the unsigned products.
    fn mul_high(a: Self::Register, b: Self::Register) -> Self::Register;

    fn compare<const OP: u8, P: Prim>(a: Self::Register, b: Self::Register) -> Self::Mask;
    fn compare_doubles<const OP: u8>(a: Pair<Self>, b: Pair<Self>) -> Self::Mask;
    fn select(mask: Self::Mask, a: Self::Register, b: Self::Register) -> Self::Register;
    fn select_doubles(mask: Self::Mask, a: Pair<Self>, b: Pair<Self>) -> Pair<Self>;
    fn splat_mask(set: bool) -> Self::Mask;
    /// `AND`, `OR` or `XOR`.
    fn logic<const OP: u8>(a: Self::Mask, b: Self::Mask) -> Self::Mask;
    /// One bit for each lane.
    fn bits(mask: Self::Mask) -> u64;

    /// From `i32` to `f32`.
    fn to_float(a: Self::Register) -> Self::Register;
    /// From `f32` to `i32`, truncating; `i32::MIN` for what does not fit.
    fn to_integer(a: Self::Register) -> Self::Register;
    /// From `i32` or `f32` to `f64`.
    fn widen<P: Prim>(a: Self::Register) -> Pair<Self>;
    /// From `f64` to `f32`, or to `i32` as `to_integer` does.
    fn narrow<P: Prim>(a: Pair<Self>) -> Self::Register;

    /// The even lanes of both registers, and the odd ones.
    fn unzip(a: Pair<Self>) -> Pair<Self>;
    fn zip(a: Pair<Self>) -> Pair<Self>;
    /// The same within each quad, if `DEALS_BY_QUADS`.
    fn unzip_quads(a: Pair<Self>) -> Pair<Self> {
        Self::unzip(a)
    }
    fn zip_quads(a: Pair<Self>) -> Pair<Self> {
        Self::zip(a)
    }

    /// Reads an integer of `BYTES` (1 or 2) for each lane, and extends it with zeros.
    unsafe fn load_small<const BYTES: usize>(source: *const u8) -> Self::Register;
    /// Writes the low `BYTES` of each lane.
    unsafe fn store_small<const BYTES: usize>(target: *mut u8, a: Self::Register);
    /// Writes past the caches, to an address that is a multiple of 16.
    unsafe fn stream(target: *mut u8, quad: Quad);
    /// Reads four bytes at `base + offset * SCALE` for each lane's signed offset.
    unsafe fn gather<const SCALE: i32>(base: *const u8, offsets: Self::Register) -> Self::Register;

    /// Builds a register from its quads, each four lanes.
    fn from_quads(quad: impl Fn(usize) -> Quad) -> Self::Register;
    fn quad(a: Self::Register, index: usize) -> Quad;
    /// Rearranges the bytes of each quad. A pattern byte of 128 gives zero.
    fn shuffle_quads(a: Self::Register, pattern: Quad) -> Self::Register;
}

pub type Pair<I> = [<I as Isa>::Register; 2];

pub type Quad = [u8; 16];

/// Registers as arrays, for what an instruction set has no instruction for.
#[inline_all(optimised)]
pub mod by_lane {
    use std::mem::MaybeUninit;

    use super::{Isa, Prim};

    /// The `index`th `P` of a register or of an array of them.
    pub fn get<P: Copy, A: Copy>(lanes: &A, index: usize) -> P {
        assert!(index < size_of::<A>() / size_of::<P>());
        // SAFETY: it is in bounds, and this module's callers read numbers from plain bytes.
        unsafe { std::ptr::from_ref(lanes).cast::<P>().add(index).read_unaligned() }
    }

    /// A register, or an array of them, from each of its `P`s.
    pub fn collect<P: Copy, A: Copy>(lane: impl Fn(usize) -> P) -> A {
        let mut lanes = MaybeUninit::<A>::uninit();
        let mut index = 0;
        while index < const { size_of::<A>() / size_of::<P>() } {
            // SAFETY: it is in bounds.
            unsafe { lanes.as_mut_ptr().cast::<P>().add(index).write_unaligned(lane(index)) };
            index += 1;
        }
        // SAFETY: every byte was written, and any bits are valid for a register.
        unsafe { lanes.assume_init() }
    }

    pub fn unary<I: Isa, const OP: u8, P: Prim>(a: I::Register) -> I::Register {
        collect(|i| P::unary::<OP>(get(&a, i)))
    }

    pub fn binary<I: Isa, const OP: u8, P: Prim>(a: I::Register, b: I::Register) -> I::Register {
        collect(|i| P::binary::<OP>(get(&a, i), get(&b, i)))
    }
}

/// Implements `Isa::inlined` and `Isa::outlined`, and `is_supported`, for some target features.
#[cfg(target_arch = "x86_64")]
macro_rules! target_features {
    ($($feature:tt),*) => {
        pub fn is_supported() -> bool {
            $(std::arch::is_x86_feature_detected!($feature))&&*
        }

        #[inline]
        $(#[target_feature(enable = $feature)])*
        fn inlined<T>(body: impl FnOnce() -> T) -> T {
            body()
        }

        #[inline(never)]
        $(#[target_feature(enable = $feature)])*
        fn outlined<T>(body: impl FnOnce() -> T) -> T {
            body()
        }
    };
}
#[cfg(target_arch = "x86_64")]
pub(super) use target_features;

/// Calls an intrinsic, converting its operands and result between register types of one size.
#[cfg(target_arch = "x86_64")]
macro_rules! call {
    ($intrinsic:ident $(::<$constant:tt>)? ($($operand:expr),*)) => {{
        #[allow(clippy::missing_transmute_annotations, clippy::useless_transmute, unused_unsafe)]
        #[allow(unnecessary_transmutes, clippy::macro_metavars_in_unsafe)]
        // SAFETY: the host has the instruction, as the module above argues, and any bits are valid
        // for a register.
        let result = unsafe {
            std::mem::transmute($intrinsic $(::<$constant>)? ($(std::mem::transmute($operand)),*))
        };
        result
    }};
}
#[cfg(target_arch = "x86_64")]
pub(super) use call;

/// Matches an operation and a lane type to an intrinsic, compiling only the arm that applies.
#[cfg(target_arch = "x86_64")]
macro_rules! table {
    (
        $codes:ident::$op:ident, $p:ident, $operands:tt;
        $($code:ident: $($ty:ident)|+ => $intrinsic:ident $(::<$constant:tt>)?,)*
        _ => $otherwise:expr
    ) => {
        $(if const { $op == $codes::$code && matches!($p::TYPE, $(Scalar::$ty)|+) } {
            call!($intrinsic $(::<$constant>)? $operands)
        } else)* {
            $otherwise
        }
    };
}
#[cfg(target_arch = "x86_64")]
pub(super) use table;
