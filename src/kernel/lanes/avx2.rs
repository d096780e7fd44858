//! Eight lanes, on x86-64 with AVX2 and FMA.

use std::arch::asm;
use std::arch::x86_64::*;

use outboard_macros::inline_all;

use super::isa::{Isa, Pair, Quad, by_lane, call, table, target_features};
use crate::kernel::ir::{Scalar, binary, compare, unary};
use crate::kernel::number::Prim;

#[derive(Clone, Copy)]
pub struct Avx2;

target_features!("avx2", "fma", "bmi1", "bmi2", "lzcnt", "popcnt");

pub const DOWN: i32 = _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC;
pub const UP: i32 = _MM_FROUND_TO_POS_INF | _MM_FROUND_NO_EXC;
pub const TO_ZERO: i32 = _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC;
pub const NEAREST: i32 = _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC;

/// Exchanges the middle two of four 64-bit lanes.
const SWAP_MIDDLE: i32 = 0b11_01_10_00;

type Register = __m256i;

#[inline_all(optimised)]
impl Isa for Avx2 {
    const LANES: usize = 8;
    const FUSES: bool = true;
    const PERMUTES: bool = true;
    const DEALS_BY_QUADS: bool = true;

    type Register = Register;
    /// All ones or all zeros in each lane.
    type Mask = Register;

    fn inlined<T>(body: impl FnOnce() -> T) -> T {
        // SAFETY: the host has the instructions, as the module above argues.
        unsafe { inlined(body) }
    }

    fn outlined<T>(body: impl FnOnce() -> T) -> T {
        // SAFETY: as above.
        unsafe { outlined(body) }
    }

    fn in_step<const R: usize>(registers: [Register; R]) -> [Register; R] {
        // SAFETY: the host has the instructions, as the module above argues.
        unsafe { in_step(registers) }
    }

    fn splat(bits: u32) -> Register {
        call!(_mm256_set1_epi32(bits))
    }

    fn splat_pair(bits: u64) -> Register {
        call!(_mm256_set1_epi64x(bits))
    }

    fn unary<const OP: u8, P: Prim>(a: Register) -> Register {
        table! { unary::OP, P, (a);
            ABS: I32 => _mm256_abs_epi32,
            SQRT: F32 => _mm256_sqrt_ps,
            SQRT: F64 => _mm256_sqrt_pd,
            FLOOR: F32 => _mm256_round_ps::<DOWN>,
            FLOOR: F64 => _mm256_round_pd::<DOWN>,
            CEIL: F32 => _mm256_round_ps::<UP>,
            CEIL: F64 => _mm256_round_pd::<UP>,
            TRUNC: F32 => _mm256_round_ps::<TO_ZERO>,
            TRUNC: F64 => _mm256_round_pd::<TO_ZERO>,
            ROUND_EVEN: F32 => _mm256_round_ps::<NEAREST>,
            ROUND_EVEN: F64 => _mm256_round_pd::<NEAREST>,
            _ => by_lane::unary::<Self, OP, P>(a)
        }
    }

    fn binary<const OP: u8, P: Prim>(a: Register, mut b: Register) -> Register {
        if const { OP == binary::SHL || OP == binary::SHR } {
            b = call!(_mm256_and_si256(b, Self::splat(31)));
        }
        table! { binary::OP, P, (a, b);
            ADD: U32 | I32 => _mm256_add_epi32,
            SUB: U32 | I32 => _mm256_sub_epi32,
            MUL: U32 | I32 => _mm256_mullo_epi32,
            AND: U32 | I32 => _mm256_and_si256,
            OR: U32 | I32 => _mm256_or_si256,
            XOR: U32 | I32 => _mm256_xor_si256,
            SHL: U32 | I32 => _mm256_sllv_epi32,
            SHR: U32 => _mm256_srlv_epi32,
            SHR: I32 => _mm256_srav_epi32,
            MIN: U32 => _mm256_min_epu32,
            MIN: I32 => _mm256_min_epi32,
            MAX: U32 => _mm256_max_epu32,
            MAX: I32 => _mm256_max_epi32,
            ADD: F32 => _mm256_add_ps,
            ADD: F64 => _mm256_add_pd,
            SUB: F32 => _mm256_sub_ps,
            SUB: F64 => _mm256_sub_pd,
            MUL: F32 => _mm256_mul_ps,
            MUL: F64 => _mm256_mul_pd,
            DIV: F32 => _mm256_div_ps,
            DIV: F64 => _mm256_div_pd,
            _ => by_lane::binary::<Self, OP, P>(a, b)
        }
    }

    fn fused<P: Prim>(a: Register, b: Register, c: Register) -> Register {
        if const { size_of::<P>() == 4 } {
            call!(_mm256_fmadd_ps(a, b, c))
        } else {
            call!(_mm256_fmadd_pd(a, b, c))
        }
    }

    fn estimate_inverse_root(a: Register) -> Register {
        call!(_mm256_rsqrt_ps(a))
    }

    /// These instructions give their second operand unless the first is strictly beyond it.
    fn limit<const ABOVE: bool, P: Prim>(a: Register, bound: Register) -> Register {
        match const { (ABOVE, size_of::<P>()) } {
            (true, 4) => call!(_mm256_max_ps(bound, a)),
            (true, _) => call!(_mm256_max_pd(bound, a)),
            (false, 4) => call!(_mm256_min_ps(bound, a)),
            (false, _) => call!(_mm256_min_pd(bound, a)),
        }
    }

    fn mul_high(a: Register, b: Register) -> Register {
        let even: Register = call!(_mm256_mul_epu32(a, b));
        let odd: Register = call!(_mm256_mul_epu32(high_halves(a), high_halves(b)));
        call!(_mm256_blend_epi32::<0b1010_1010>(high_halves(even), odd))
    }

    fn compare<const OP: u8, P: Prim>(a: Register, b: Register) -> Register {
        table! { compare::OP, P, (a, b);
            EQ: F32 => _mm256_cmp_ps::<_CMP_EQ_OQ>,
            EQ: F64 => _mm256_cmp_pd::<_CMP_EQ_OQ>,
            NE: F32 => _mm256_cmp_ps::<_CMP_NEQ_UQ>,
            NE: F64 => _mm256_cmp_pd::<_CMP_NEQ_UQ>,
            LT: F32 => _mm256_cmp_ps::<_CMP_LT_OQ>,
            LT: F64 => _mm256_cmp_pd::<_CMP_LT_OQ>,
            LE: F32 => _mm256_cmp_ps::<_CMP_LE_OQ>,
            LE: F64 => _mm256_cmp_pd::<_CMP_LE_OQ>,
            EQ: U32 | I32 => _mm256_cmpeq_epi32,
            _ => match OP {
                compare::NE => not(call!(_mm256_cmpeq_epi32(a, b))),
                compare::LT => greater::<P>(b, a),
                _ => not(greater::<P>(a, b)),
            }
        }
    }

    fn compare_doubles<const OP: u8>(a: Pair<Self>, b: Pair<Self>) -> Register {
        Self::unzip([Self::compare::<OP, f64>(a[0], b[0]), Self::compare::<OP, f64>(a[1], b[1])])[0]
    }

    fn select(mask: Register, a: Register, b: Register) -> Register {
        call!(_mm256_blendv_ps(b, a, mask))
    }

    fn select_doubles(mask: Register, a: Pair<Self>, b: Pair<Self>) -> Pair<Self> {
        let first: Register = call!(_mm256_cvtepi32_epi64(Self::quad(mask, 0)));
        let second: Register = call!(_mm256_cvtepi32_epi64(Self::quad(mask, 1)));
        [call!(_mm256_blendv_pd(b[0], a[0], first)), call!(_mm256_blendv_pd(b[1], a[1], second))]
    }

    fn splat_mask(set: bool) -> Register {
        Self::splat(if set { u32::MAX } else { 0 })
    }

    fn logic<const OP: u8>(a: Register, b: Register) -> Register {
        Self::binary::<OP, u32>(a, b)
    }

    fn bits(mask: Register) -> u64 {
        let bits: u32 = call!(_mm256_movemask_ps(mask));
        bits as u64
    }

    fn to_float(a: Register) -> Register {
        call!(_mm256_cvtepi32_ps(a))
    }

    fn to_integer(a: Register) -> Register {
        call!(_mm256_cvttps_epi32(a))
    }

    fn widen<P: Prim>(a: Register) -> Pair<Self> {
        let (first, second) = (Self::quad(a, 0), Self::quad(a, 1));
        if const { P::IS_FLOAT } {
            [call!(_mm256_cvtps_pd(first)), call!(_mm256_cvtps_pd(second))]
        } else {
            [call!(_mm256_cvtepi32_pd(first)), call!(_mm256_cvtepi32_pd(second))]
        }
    }

    fn narrow<P: Prim>(a: Pair<Self>) -> Register {
        Self::from_quads(|i| {
            if const { P::IS_FLOAT } {
                call!(_mm256_cvtpd_ps(a[i]))
            } else {
                call!(_mm256_cvttpd_epi32(a[i]))
            }
        })
    }

    fn unzip(a: Pair<Self>) -> Pair<Self> {
        let [even, odd] = Self::unzip_quads(a);
        [swap_middle(even), swap_middle(odd)]
    }

    fn zip([even, odd]: Pair<Self>) -> Pair<Self> {
        Self::zip_quads([swap_middle(even), swap_middle(odd)])
    }

    fn unzip_quads([a, b]: Pair<Self>) -> Pair<Self> {
        [
            call!(_mm256_shuffle_ps::<0b10_00_10_00>(a, b)),
            call!(_mm256_shuffle_ps::<0b11_01_11_01>(a, b)),
        ]
    }

    fn zip_quads([even, odd]: Pair<Self>) -> Pair<Self> {
        [call!(_mm256_unpacklo_epi32(even, odd)), call!(_mm256_unpackhi_epi32(even, odd))]
    }

    unsafe fn load_small<const BYTES: usize>(source: *const u8) -> Register {
        // SAFETY: the caller has an integer for each lane.
        unsafe {
            match BYTES {
                1 => _mm256_cvtepu8_epi32(_mm_loadu_si64(source)),
                _ => _mm256_cvtepu16_epi32(_mm_loadu_si128(source.cast())),
            }
        }
    }

    unsafe fn store_small<const BYTES: usize>(target: *mut u8, a: Register) {
        let low_bytes = match BYTES {
            1 => [0, 4, 8, 12, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0],
            _ => [0, 1, 4, 5, 8, 9, 12, 13, 0, 0, 0, 0, 0, 0, 0, 0],
        };
        let packed = Self::shuffle_quads(a, low_bytes);
        let (first, second) = (Self::quad(packed, 0), Self::quad(packed, 1));
        // SAFETY: the caller has room for each lane.
        unsafe {
            match BYTES {
                1 => _mm_storeu_si64(target, call!(_mm_unpacklo_epi32(first, second))),
                _ => _mm_storeu_si128(target.cast(), call!(_mm_unpacklo_epi64(first, second))),
            }
        }
    }

    /// The intrinsic is assembly in the legacy encoding, which is slow to mix with AVX.
    unsafe fn stream(target: *mut u8, quad: Quad) {
        // SAFETY: the caller has aligned room for it, and any bits are valid for a register.
        unsafe {
            let quad = std::mem::transmute::<Quad, __m128i>(quad);
            asm!("vmovntdq [{}], {}", in(reg) target, in(xmm_reg) quad, options(nostack, preserves_flags));
        }
    }

    unsafe fn gather<const SCALE: i32>(base: *const u8, offsets: Register) -> Register {
        // SAFETY: the caller has four bytes at each offset.
        unsafe { _mm256_i32gather_epi32::<SCALE>(base.cast(), offsets) }
    }

    fn from_quads(quad: impl Fn(usize) -> Quad) -> Register {
        call!(_mm256_set_m128i(quad(1), quad(0)))
    }

    fn quad(a: Register, index: usize) -> Quad {
        match index {
            0 => call!(_mm256_castsi256_si128(a)),
            _ => call!(_mm256_extracti128_si256::<1>(a)),
        }
    }

    fn shuffle_quads(a: Register, pattern: Quad) -> Register {
        call!(_mm256_shuffle_epi8(a, [pattern; 2]))
    }
}

/// Short of registers, the compiler would work through one register's long chain of operations
/// before it began the next, and the core cannot look far enough ahead to overlap them.
#[inline]
#[target_feature(enable = "avx")]
fn in_step<const R: usize>(mut registers: [Register; R]) -> [Register; R] {
    // SAFETY: the assembly is a comment.
    unsafe {
        match registers.as_mut_slice() {
            [a, b] => asm!(
                "/* {} {} */",
                inout(ymm_reg) * a,
                inout(ymm_reg) * b,
                options(pure, nomem, nostack, preserves_flags),
            ),
            [a, b, c, d] => asm!(
                "/* {} {} {} {} */",
                inout(ymm_reg) * a,
                inout(ymm_reg) * b,
                inout(ymm_reg) * c,
                inout(ymm_reg) * d,
                options(pure, nomem, nostack, preserves_flags),
            ),
            _ => {}
        }
    }
    registers
}

#[inline_all(optimised)]
mod steps {
    use super::*;

    pub fn not(mask: Register) -> Register {
        call!(_mm256_xor_si256(mask, Avx2::splat_mask(true)))
    }

    /// The instruction is signed; flipping the top bits makes it unsigned.
    pub fn greater<P: Prim>(mut a: Register, mut b: Register) -> Register {
        if const { !P::IS_SIGNED } {
            a = call!(_mm256_xor_si256(a, Avx2::splat(1 << 31)));
            b = call!(_mm256_xor_si256(b, Avx2::splat(1 << 31)));
        }
        call!(_mm256_cmpgt_epi32(a, b))
    }

    pub fn high_halves(a: Register) -> Register {
        call!(_mm256_srli_epi64::<32>(a))
    }

    pub fn swap_middle(a: Register) -> Register {
        call!(_mm256_permute4x64_epi64::<SWAP_MIDDLE>(a))
    }
}
use steps::{greater, high_halves, not, swap_middle};
