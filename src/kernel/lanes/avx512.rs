//! Sixteen lanes, on x86-64 with AVX-512.

use std::arch::x86_64::*;

use outboard_macros::inline_all;

use super::avx2::{DOWN, NEAREST, TO_ZERO, UP};
use super::isa::{Isa, Pair, Quad, by_lane, call, table, target_features};
use crate::kernel::ir::{Scalar, binary, compare, unary};
use crate::kernel::number::Prim;

#[derive(Clone, Copy)]
pub struct Avx512;

target_features!(
    "avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512cd", "avx2", "fma", "bmi1", "bmi2",
    "lzcnt", "popcnt"
);

type Register = __m512i;

/// Sixteen bits, held in more so that the optimiser does not pack a warp's masks into one general register.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Mask(u64);

/// Which of the 32 lanes of two registers each lane of a result takes.
const EVEN: [u32; 16] = [0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30];
const ODD: [u32; 16] = [1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31];
const ZIP_FIRST: [u32; 16] = [0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23];
const ZIP_SECOND: [u32; 16] = [8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31];
const HIGH_HALVES: [u32; 16] = [1, 17, 3, 19, 5, 21, 7, 23, 9, 25, 11, 27, 13, 29, 15, 31];

#[inline_all(optimised)]
impl Isa for Avx512 {
    const LANES: usize = 16;
    const FUSES: bool = true;
    const PERMUTES: bool = true;

    type Register = Register;
    type Mask = Mask;

    fn inlined<T>(body: impl FnOnce() -> T) -> T {
        // SAFETY: the host has the instructions, as the module above argues.
        unsafe { inlined(body) }
    }

    fn outlined<T>(body: impl FnOnce() -> T) -> T {
        // SAFETY: as above.
        unsafe { outlined(body) }
    }

    fn splat(bits: u32) -> Register {
        call!(_mm512_set1_epi32(bits))
    }

    fn splat_pair(bits: u64) -> Register {
        call!(_mm512_set1_epi64(bits))
    }

    fn unary<const OP: u8, P: Prim>(a: Register) -> Register {
        table! { unary::OP, P, (a);
            ABS: I32 => _mm512_abs_epi32,
            SQRT: F32 => _mm512_sqrt_ps,
            SQRT: F64 => _mm512_sqrt_pd,
            FLOOR: F32 => _mm512_roundscale_ps::<DOWN>,
            FLOOR: F64 => _mm512_roundscale_pd::<DOWN>,
            CEIL: F32 => _mm512_roundscale_ps::<UP>,
            CEIL: F64 => _mm512_roundscale_pd::<UP>,
            TRUNC: F32 => _mm512_roundscale_ps::<TO_ZERO>,
            TRUNC: F64 => _mm512_roundscale_pd::<TO_ZERO>,
            ROUND_EVEN: F32 => _mm512_roundscale_ps::<NEAREST>,
            ROUND_EVEN: F64 => _mm512_roundscale_pd::<NEAREST>,
            _ => by_lane::unary::<Self, OP, P>(a)
        }
    }

    fn binary<const OP: u8, P: Prim>(a: Register, mut b: Register) -> Register {
        if const { OP == binary::SHL || OP == binary::SHR } {
            b = call!(_mm512_and_si512(b, Self::splat(31)));
        }
        table! { binary::OP, P, (a, b);
            ADD: U32 | I32 => _mm512_add_epi32,
            SUB: U32 | I32 => _mm512_sub_epi32,
            MUL: U32 | I32 => _mm512_mullo_epi32,
            AND: U32 | I32 => _mm512_and_epi32,
            OR: U32 | I32 => _mm512_or_epi32,
            XOR: U32 | I32 => _mm512_xor_epi32,
            SHL: U32 | I32 => _mm512_sllv_epi32,
            SHR: U32 => _mm512_srlv_epi32,
            SHR: I32 => _mm512_srav_epi32,
            MIN: U32 => _mm512_min_epu32,
            MIN: I32 => _mm512_min_epi32,
            MAX: U32 => _mm512_max_epu32,
            MAX: I32 => _mm512_max_epi32,
            ADD: F32 => _mm512_add_ps,
            ADD: F64 => _mm512_add_pd,
            SUB: F32 => _mm512_sub_ps,
            SUB: F64 => _mm512_sub_pd,
            MUL: F32 => _mm512_mul_ps,
            MUL: F64 => _mm512_mul_pd,
            DIV: F32 => _mm512_div_ps,
            DIV: F64 => _mm512_div_pd,
            _ => by_lane::binary::<Self, OP, P>(a, b)
        }
    }

    fn fused<P: Prim>(a: Register, b: Register, c: Register) -> Register {
        if const { size_of::<P>() == 4 } {
            call!(_mm512_fmadd_ps(a, b, c))
        } else {
            call!(_mm512_fmadd_pd(a, b, c))
        }
    }

    fn estimate_inverse_root(a: Register) -> Register {
        call!(_mm512_rsqrt14_ps(a))
    }

    /// These instructions give their second operand unless the first is strictly beyond it.
    fn limit<const ABOVE: bool, P: Prim>(a: Register, bound: Register) -> Register {
        match const { (ABOVE, size_of::<P>()) } {
            (true, 4) => call!(_mm512_max_ps(bound, a)),
            (true, _) => call!(_mm512_max_pd(bound, a)),
            (false, 4) => call!(_mm512_min_ps(bound, a)),
            (false, _) => call!(_mm512_min_pd(bound, a)),
        }
    }

    fn mul_high(a: Register, b: Register) -> Register {
        let odd_a: Register = call!(_mm512_srli_epi64::<32>(a));
        let odd_b: Register = call!(_mm512_srli_epi64::<32>(b));
        let even: Register = call!(_mm512_mul_epu32(a, b));
        let odd: Register = call!(_mm512_mul_epu32(odd_a, odd_b));
        call!(_mm512_permutex2var_epi32(even, HIGH_HALVES, odd))
    }

    fn compare<const OP: u8, P: Prim>(a: Register, b: Register) -> Mask {
        let bits: u16 = table! { compare::OP, P, (a, b);
            EQ: F32 => _mm512_cmp_ps_mask::<_CMP_EQ_OQ>,
            NE: F32 => _mm512_cmp_ps_mask::<_CMP_NEQ_UQ>,
            LT: F32 => _mm512_cmp_ps_mask::<_CMP_LT_OQ>,
            LE: F32 => _mm512_cmp_ps_mask::<_CMP_LE_OQ>,
            EQ: U32 | I32 => _mm512_cmpeq_epi32_mask,
            NE: U32 | I32 => _mm512_cmpneq_epi32_mask,
            LT: U32 => _mm512_cmplt_epu32_mask,
            LT: I32 => _mm512_cmplt_epi32_mask,
            LE: U32 => _mm512_cmple_epu32_mask,
            LE: I32 => _mm512_cmple_epi32_mask,
            _ => unreachable!("not a type of 32 bits")
        };
        Mask(bits as u64)
    }

    fn compare_doubles<const OP: u8>(a: Pair<Self>, b: Pair<Self>) -> Mask {
        let (first, second) = (compare_half::<OP>(a[0], b[0]), compare_half::<OP>(a[1], b[1]));
        let bits: u16 = call!(_mm512_kunpackb(second as u16, first as u16));
        Mask(bits as u64)
    }

    fn select(Mask(mask): Mask, a: Register, b: Register) -> Register {
        call!(_mm512_mask_blend_epi32(mask as u16, b, a))
    }

    fn select_doubles(Mask(mask): Mask, a: Pair<Self>, b: Pair<Self>) -> Pair<Self> {
        [
            call!(_mm512_mask_blend_pd(mask as u8, b[0], a[0])),
            call!(_mm512_mask_blend_pd((mask >> 8) as u8, b[1], a[1])),
        ]
    }

    fn splat_mask(set: bool) -> Mask {
        Mask(if set { 0xffff } else { 0 })
    }

    fn logic<const OP: u8>(a: Mask, b: Mask) -> Mask {
        Mask(u16::binary::<OP>(a.0 as u16, b.0 as u16) as u64)
    }

    fn bits(mask: Mask) -> u64 {
        mask.0
    }

    fn to_float(a: Register) -> Register {
        call!(_mm512_cvtepi32_ps(a))
    }

    fn to_integer(a: Register) -> Register {
        call!(_mm512_cvttps_epi32(a))
    }

    fn widen<P: Prim>(a: Register) -> Pair<Self> {
        let first: __m256i = call!(_mm512_castsi512_si256(a));
        let second: __m256i = call!(_mm512_extracti64x4_epi64::<1>(a));
        if const { P::IS_FLOAT } {
            [call!(_mm512_cvtps_pd(first)), call!(_mm512_cvtps_pd(second))]
        } else {
            [call!(_mm512_cvtepi32_pd(first)), call!(_mm512_cvtepi32_pd(second))]
        }
    }

    fn narrow<P: Prim>([a, b]: Pair<Self>) -> Register {
        if const { P::IS_FLOAT } {
            join(call!(_mm512_cvtpd_ps(a)), call!(_mm512_cvtpd_ps(b)))
        } else {
            join(call!(_mm512_cvttpd_epi32(a)), call!(_mm512_cvttpd_epi32(b)))
        }
    }

    fn unzip([a, b]: Pair<Self>) -> Pair<Self> {
        [call!(_mm512_permutex2var_epi32(a, EVEN, b)), call!(_mm512_permutex2var_epi32(a, ODD, b))]
    }

    fn zip([even, odd]: Pair<Self>) -> Pair<Self> {
        [
            call!(_mm512_permutex2var_epi32(even, ZIP_FIRST, odd)),
            call!(_mm512_permutex2var_epi32(even, ZIP_SECOND, odd)),
        ]
    }

    unsafe fn load_small<const BYTES: usize>(source: *const u8) -> Register {
        // SAFETY: the caller has an integer for each lane.
        unsafe {
            match BYTES {
                1 => _mm512_cvtepu8_epi32(_mm_loadu_si128(source.cast())),
                _ => _mm512_cvtepu16_epi32(_mm256_loadu_si256(source.cast())),
            }
        }
    }

    unsafe fn store_small<const BYTES: usize>(target: *mut u8, a: Register) {
        // SAFETY: the caller has room for each lane.
        unsafe {
            match BYTES {
                1 => _mm_storeu_si128(target.cast(), _mm512_cvtepi32_epi8(a)),
                _ => _mm256_storeu_si256(target.cast(), _mm512_cvtepi32_epi16(a)),
            }
        }
    }

    unsafe fn stream(target: *mut u8, quad: Quad) {
        // SAFETY: as the caller promises; AVX-512 includes AVX2.
        unsafe { super::avx2::Avx2::stream(target, quad) }
    }

    unsafe fn gather<const SCALE: i32>(base: *const u8, offsets: Register) -> Register {
        // SAFETY: the caller has four bytes at each offset.
        unsafe { _mm512_i32gather_epi32::<SCALE>(offsets, base.cast()) }
    }

    fn from_quads(quad: impl Fn(usize) -> Quad) -> Register {
        join(call!(_mm256_set_m128i(quad(1), quad(0))), call!(_mm256_set_m128i(quad(3), quad(2))))
    }

    fn quad(a: Register, index: usize) -> Quad {
        match index {
            0 => call!(_mm512_castsi512_si128(a)),
            1 => call!(_mm512_extracti32x4_epi32::<1>(a)),
            2 => call!(_mm512_extracti32x4_epi32::<2>(a)),
            _ => call!(_mm512_extracti32x4_epi32::<3>(a)),
        }
    }

    fn shuffle_quads(a: Register, pattern: Quad) -> Register {
        call!(_mm512_shuffle_epi8(a, [pattern; 4]))
    }
}

#[inline_all(optimised)]
mod steps {
    use super::*;

    pub fn join(first: __m256i, second: __m256i) -> Register {
        let low: Register = call!(_mm512_castsi256_si512(first));
        call!(_mm512_inserti64x4::<1>(low, second))
    }

    pub fn compare_half<const OP: u8>(a: Register, b: Register) -> u8 {
        match OP {
            compare::EQ => call!(_mm512_cmp_pd_mask::<_CMP_EQ_OQ>(a, b)),
            compare::NE => call!(_mm512_cmp_pd_mask::<_CMP_NEQ_UQ>(a, b)),
            compare::LT => call!(_mm512_cmp_pd_mask::<_CMP_LT_OQ>(a, b)),
            _ => call!(_mm512_cmp_pd_mask::<_CMP_LE_OQ>(a, b)),
        }
    }
}
use steps::{compare_half, join};
