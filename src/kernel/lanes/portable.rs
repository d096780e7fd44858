//! Registers as plain arrays, which the optimiser maps to the target's own vectors.

use outboard_macros::inline_all;

use super::isa::by_lane::{self, collect, get};
use super::isa::{Isa, Pair, Quad};
use crate::kernel::number::Prim;

#[derive(Clone, Copy)]
pub struct Portable<const N: usize>;

#[cfg(target_arch = "x86_64")]
type Native = std::arch::x86_64::__m128i;
#[cfg(target_arch = "aarch64")]
type Native = std::arch::aarch64::uint32x4_t;
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
type Native = [u32; 4];

/// Names the storage of `N` lanes. A vector type keeps the lanes together between operations.
pub trait Storage {
    type Register: Copy;
}

impl Storage for Portable<4> {
    type Register = Native;
}

impl Storage for Portable<16> {
    type Register = [Native; 4];
}

#[inline_all(optimised)]
impl<const N: usize> Isa for Portable<N>
where
    Self: Storage,
{
    const LANES: usize = N;
    const FUSES: bool = cfg!(any(target_arch = "aarch64", target_feature = "fma"));
    // Only the shape that tests use in place of AVX-512 takes the paths that it takes.
    const PERMUTES: bool = N > 4;
    const ESTIMATES: bool = N > 4;

    type Register = <Self as Storage>::Register;
    /// All ones or all zeros in each lane.
    type Mask = Self::Register;

    #[inline]
    fn inlined<T>(body: impl FnOnce() -> T) -> T {
        body()
    }

    #[inline(never)]
    fn outlined<T>(body: impl FnOnce() -> T) -> T {
        body()
    }

    fn splat(bits: u32) -> Self::Register {
        collect(|_| bits)
    }

    fn splat_pair(bits: u64) -> Self::Register {
        collect(|_| bits)
    }

    fn unary<const OP: u8, P: Prim>(a: Self::Register) -> Self::Register {
        by_lane::unary::<Self, OP, P>(a)
    }

    fn binary<const OP: u8, P: Prim>(a: Self::Register, b: Self::Register) -> Self::Register {
        by_lane::binary::<Self, OP, P>(a, b)
    }

    fn fused<P: Prim>(a: Self::Register, b: Self::Register, c: Self::Register) -> Self::Register {
        collect(|i| P::fused(get(&a, i), get(&b, i), get(&c, i)))
    }

    fn estimate_inverse_root(a: Self::Register) -> Self::Register {
        collect(|i| get::<f32, _>(&a, i).sqrt().recip())
    }

    fn limit<const ABOVE: bool, P: Prim>(
        a: Self::Register,
        bound: Self::Register,
    ) -> Self::Register {
        collect(|i| {
            let (a, bound) = (get::<P, _>(&a, i), get::<P, _>(&bound, i));
            if (ABOVE && bound > a) || (!ABOVE && bound < a) { bound } else { a }
        })
    }

    fn mul_high(a: Self::Register, b: Self::Register) -> Self::Register {
        collect(|i| ((get::<u32, _>(&a, i) as u64 * get::<u32, _>(&b, i) as u64) >> 32) as u32)
    }

    fn compare<const OP: u8, P: Prim>(a: Self::Register, b: Self::Register) -> Self::Mask {
        collect(|i| -(P::compare::<OP>(get(&a, i), get(&b, i)) as i32))
    }

    fn compare_doubles<const OP: u8>(a: Pair<Self>, b: Pair<Self>) -> Self::Mask {
        collect(|i| -(f64::compare::<OP>(get(&a, i), get(&b, i)) as i32))
    }

    fn select(mask: Self::Mask, a: Self::Register, b: Self::Register) -> Self::Register {
        collect(|i| {
            let set = get::<u32, _>(&mask, i);
            get::<u32, _>(&a, i) & set | get::<u32, _>(&b, i) & !set
        })
    }

    fn select_doubles(mask: Self::Mask, a: Pair<Self>, b: Pair<Self>) -> Pair<Self> {
        let [first, second] = Self::zip([mask, mask]);
        [Self::select(first, a[0], b[0]), Self::select(second, a[1], b[1])]
    }

    fn splat_mask(set: bool) -> Self::Mask {
        collect(|_| -(set as i32))
    }

    fn logic<const OP: u8>(a: Self::Mask, b: Self::Mask) -> Self::Mask {
        Self::binary::<OP, u32>(a, b)
    }

    fn bits(mask: Self::Mask) -> u64 {
        let mut bits = 0;
        for i in 0..N {
            bits |= ((get::<i32, _>(&mask, i) < 0) as u64) << i;
        }
        bits
    }

    fn to_float(a: Self::Register) -> Self::Register {
        collect(|i| get::<i32, _>(&a, i) as f32)
    }

    fn to_integer(a: Self::Register) -> Self::Register {
        collect(|i| truncate(get::<f32, _>(&a, i)))
    }

    fn widen<P: Prim>(a: Self::Register) -> Pair<Self> {
        collect(|i| P::cast_to::<f64>(get(&a, i)))
    }

    fn narrow<P: Prim>(a: Pair<Self>) -> Self::Register {
        if const { P::IS_FLOAT } {
            collect(|i| get::<f64, _>(&a, i) as f32)
        } else {
            collect(|i| truncate(get::<f64, _>(&a, i)))
        }
    }

    fn unzip(a: Pair<Self>) -> Pair<Self> {
        [collect(|i| get::<u32, _>(&a, 2 * i)), collect(|i| get::<u32, _>(&a, 2 * i + 1))]
    }

    fn zip(a: Pair<Self>) -> Pair<Self> {
        collect(|i| get::<u32, _>(&a[i % 2], i / 2))
    }

    unsafe fn load_small<const BYTES: usize>(source: *const u8) -> Self::Register {
        // SAFETY: the caller has an integer for each lane.
        collect(|i| unsafe {
            if BYTES == 1 {
                *source.add(i) as u32
            } else {
                source.cast::<u16>().add(i).read_unaligned() as u32
            }
        })
    }

    unsafe fn store_small<const BYTES: usize>(target: *mut u8, a: Self::Register) {
        for i in 0..N {
            let lane = get::<u32, _>(&a, i);
            // SAFETY: the caller has room for each lane.
            unsafe {
                if BYTES == 1 {
                    *target.add(i) = lane as u8;
                } else {
                    target.cast::<u16>().add(i).write_unaligned(lane as u16);
                }
            }
        }
    }

    unsafe fn stream(target: *mut u8, quad: Quad) {
        // SAFETY: the caller has room for it.
        unsafe { target.cast::<Quad>().write(quad) }
    }

    unsafe fn gather<const SCALE: i32>(base: *const u8, offsets: Self::Register) -> Self::Register {
        collect(|i| {
            let offset = get::<i32, _>(&offsets, i) as isize * SCALE as isize;
            // SAFETY: the caller has four bytes at each offset.
            unsafe { base.offset(offset).cast::<u32>().read_unaligned() }
        })
    }

    fn from_quads(quad: impl Fn(usize) -> Quad) -> Self::Register {
        collect(quad)
    }

    fn quad(a: Self::Register, index: usize) -> Quad {
        get(&a, index)
    }

    fn shuffle_quads(a: Self::Register, pattern: Quad) -> Self::Register {
        collect(|i| match pattern[i % 16] {
            128 => 0,
            byte => get::<u8, _>(&a, i / 16 * 16 + byte as usize),
        })
    }
}

#[inline(always)]
fn truncate<P: Prim>(value: P) -> i32 {
    let fits = value >= P::cast_i64(i32::MIN.into()) && value < P::cast_i64(1 << 31);
    if fits { P::cast_to(value) } else { i32::MIN }
}
