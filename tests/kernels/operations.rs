//! Every operator, method and cast, on every type.

use outboard::{Float, Number, Result, offload};

use crate::support::{Random, assert_same, devices};

macro_rules! integer_tests {
    ($($module:ident: $t:ident;)*) => {$(
        mod $module {
            like_plain_rust!(arithmetic, |a: $t, b: $t| -> [$t; 24] {
                let divisor = if b == 0 { 3 } else { b };
                let by = b as u32;
                [
                    a.wrapping_add(b), a.wrapping_sub(b), a.wrapping_mul(b), a.wrapping_neg(),
                    a.wrapping_div(divisor), a.wrapping_rem(divisor), a / 7, a % 8,
                    a & b | !a ^ b, a.wrapping_shl(by), a.wrapping_shr(by), a.rotate_left(by),
                    a.min(b), a.max(b).clamp(3, 100), a.saturating_add(b), a.saturating_sub(b),
                    a.saturating_mul(b), a.abs_diff(b) as $t, a.reverse_bits(), a.swap_bytes(),
                    a.count_ones() as $t, a.leading_zeros() as $t, a.trailing_zeros() as $t,
                    (a < b) as $t | ((a >= b) as $t) << 1 | ((a == b) as $t) << 2 | ((a != 1) as $t) << 3,
                ]
            });

            like_plain_rust!(casts, |a: $t, b: $t| -> [u64; 10] {
                [
                    a as u8 as u64, a as i8 as u64, a as u16 as u64, a as i16 as u64, a as u32 as u64,
                    a as i32 as u64, a as u64, (a as f32).to_bits() as u64, (a as f64).to_bits(),
                    ((a as u16 as $t) as f32).to_bits() as u64,
                ]
            });
        }
    )*};
}

integer_tests! {
    of_u8: u8;
    of_i8: i8;
    of_u16: u16;
    of_i16: i16;
    of_u32: u32;
    of_i32: i32;
    of_u64: u64;
    of_i64: i64;
}

macro_rules! float_tests {
    ($($module:ident: $t:ident;)*) => {$(
        mod $module {
            like_plain_rust!(arithmetic, |a: $t, b: $t| -> [$t; 22] {
                [
                    a + b, a - b, a * b, a / b, a % b, -a, a.abs(), a.sqrt(), a.floor(), a.ceil(), a.trunc(),
                    a.round(), a.round_ties_even(), a.fract(), a.signum(), a.sqrt().recip() + b / a.sqrt() + b.recip(), a.mul_add(b, 0.1),
                    a * b + 0.1, a.clamp(-2.0, 9.5), a.to_degrees(), a.to_radians(),
                    if b.is_nan() { a } else { a.copysign(b) },
                ]
            });

            like_plain_rust!(casts_and_tests, |a: $t, b: $t| -> [u64; 12] {
                let finite = if a.is_nan() { 1.0 } else { a };
                let tests = (a < b) as u64 | ((a <= b) as u64) << 1 | ((a == b) as u64) << 2 | ((a != b) as u64) << 3
                    | (a.is_finite() as u64) << 4 | (a.is_infinite() as u64) << 5 | (finite.is_sign_negative() as u64) << 6;
                [
                    a as u8 as u64, a as i8 as u64, a as u16 as u64, a as i16 as u64, a as u32 as u64,
                    a as i32 as u64, a as u64, a as i64 as u64, a.clamp(-9.0, 9.0) as i64 as u64,
                    (finite as f32).to_bits() as u64, (finite as f64).to_bits(), tests,
                ]
            });
        }
    )*};
}

float_tests! {
    of_f32: f32;
    of_f64: f64;
}

like_plain_rust!(derived_integer_methods, |a: i32, b: u32| -> [i32; 12] {
    let (divisor, small) = (if b as i32 == 0 || b as i32 == -1 { 5 } else { b as i32 }, b % 1000);
    [
        a.rem_euclid(divisor),
        a.div_euclid(divisor),
        a.wrapping_abs(),
        a.signum(),
        a.unsigned_abs() as i32,
        a.wrapping_pow(b % 9),
        b.div_ceil(small + 1) as i32,
        small.next_multiple_of(12) as i32,
        (b | 1).ilog2() as i32,
        b.is_power_of_two() as i32 + 2 * b.is_multiple_of(small) as i32,
        a.rotate_right(b),
        std::cmp::max(i32::from(b as u8), i32::min(a, 9)) + (-5..=5).contains(&a) as i32,
    ]
});

like_plain_rust!(literals_take_the_type_of_their_cast, |a: u64, b: u8| -> [u64; 3] {
    const SHIFT: u32 = 40;
    [a ^ 3_000_000_000 as usize as u64, (b as u64) << SHIFT, (b as i8).max(-128) as u64 ^ u64::MAX]
});

#[offload(kernel)]
fn extremes<T: Float>(pair: &[T; 2], #[out] out: &mut [T; 2]) {
    *out = [pair[0].min(pair[1]), pair[0].max(pair[1])];
}

#[tokio::test]
async fn min_and_max_skip_nan_and_order_the_zeros() -> Result<()> {
    let nan = f32::NAN;
    let pairs =
        [[0.0, -0.0], [-0.0, 0.0], [nan, 1.0], [1.0, nan], [nan, nan], [2.0, -3.0]].repeat(20);
    let expected =
        [[-0.0, 0.0], [-0.0, 0.0], [1.0, 1.0], [1.0, 1.0], [nan, nan], [-3.0, 2.0]].repeat(20);
    let widen = |all: &[[f32; 2]]| all.iter().map(|pair| pair.map(f64::from)).collect::<Vec<_>>();
    for device in devices().await? {
        let (mut singles, mut doubles) = (vec![[0.0; 2]; pairs.len()], vec![[0.0; 2]; pairs.len()]);
        extremes::<f32>(&pairs, &mut singles).on(&device).await?;
        extremes::<f64>(widen(&pairs), &mut doubles).on(&device).await?;
        assert_same(&device, &singles, &expected, |i| format!("given {:?}", pairs[i]));
        assert_same(&device, &doubles, &widen(&expected), |i| format!("given {:?}", pairs[i]));
    }
    Ok(())
}

#[offload(kernel)]
fn bound<T: Float>(&[x, low, high]: &[T; 3], #[out] out: &mut T, #[out] casts: &mut [i32; 5]) {
    *out = x.clamp(low, high);
    *casts = [x as u8 as i32, x as i8 as i32, x as u16 as i32, x as i16 as i32, x as i32];
}

#[tokio::test]
async fn clamps_and_casts_keep_to_rust_at_their_bounds() -> Result<()> {
    macro_rules! check {
        ($($t:ident),*) => {$(
            let ends = [0.0, 127.0, 128.0, 255.0, 32_767.0, 32_768.0, 65_535.0, 2_147_483_647.0];
            let near = ends.into_iter().flat_map(|end: $t| [end, end.next_up(), end + 1.0]);
            let values = near.chain([$t::INFINITY, $t::NAN]).flat_map(|x| [x, -x]);
            let bounds = [[0.0, 0.0], [-0.0, -0.0], [0.0, -0.0], [-0.0, 0.0], [-$t::INFINITY, 128.0]];
            let cases: Vec<_> = values.flat_map(|x| bounds.map(|[low, high]| [x, low, high])).collect();
            let (clamped, cast): (Vec<_>, Vec<_>) = cases.iter().map(|&[x, low, high]| (
                if x < low { low } else if x > high { high } else { x },
                [x as u8 as i32, x as i8 as i32, x as u16 as i32, x as i16 as i32, x as i32],
            )).unzip();
            for device in devices().await? {
                let (mut out, mut casts) = (vec![1.0; cases.len()], vec![[1; 5]; cases.len()]);
                bound::<$t>(&cases, &mut out, &mut casts).on(&device).await?;
                assert_same(&device, &out, &clamped, |i| format!("given {:?}", cases[i]));
                assert_same(&device, &casts, &cast, |i| format!("given {:?}", cases[i]));
            }
        )*};
    }
    check!(f32, f64);
    Ok(())
}

#[offload(kernel)]
fn divide<T: Number>(divisor: T, x: &T, #[out] out: &mut [T; 2]) {
    *out = [x / divisor, x % divisor];
}

#[tokio::test]
async fn a_divisor_that_every_item_shares_divides_exactly() -> Result<()> {
    macro_rules! check {
        ($($t:ident),*) => {$(
            let mut random = Random(1);
            let numbers = random.samples::<$t>(100);
            for device in devices().await? {
                for divisor in random.samples::<$t>(25).into_iter().filter(|&divisor| divisor != 0) {
                    let mut found = vec![[0; 2]; numbers.len()];
                    divide(divisor, &numbers, &mut found).on(&device).await?;
                    let expected: Vec<_> = numbers.iter().map(|x| [x.wrapping_div(divisor), x.wrapping_rem(divisor)]).collect();
                    assert_same(&device, &found, &expected, |i| format!("{} / {divisor}", numbers[i]));
                }
            }
        )*};
    }
    check!(i8, u16, u32, i32, u64, i64);
    Ok(())
}

#[offload(kernel)]
fn overflow(by: u32, x: &mut i32) {
    *x = ((*x + i32::MAX) * 3) << by;
}

#[offload(kernel)]
fn powers(x: &f32, #[out] out: &mut [f32; 3]) {
    *out = [x.powi(2), x.powi(5), x.powi(-2)];
}

#[test]
fn integers_wrap_and_powers_multiply_through_local_too() {
    let (mut x, mut out) = (5, [0.0; 3]);
    overflow::local(33, &mut x);
    assert_eq!(x, 5i32.wrapping_add(i32::MAX).wrapping_mul(3) << 1);
    powers::local(&2.0, &mut out);
    assert_eq!(out, [4.0, 32.0, 0.25]);
}

#[offload(kernel, fast_math)]
fn fused(a: &f32, b: &f32, #[out] out: &mut [f32; 9]) {
    *out = [
        a * a - b * b + 3.0,
        a * b - 3.0,
        3.0 - a * b,
        a / (b + 1.0).sqrt(),
        a * b - a * a + b * b + a,
        a * b * b,
        (b * 0.0).sqrt().recip(),
        (b + f32::INFINITY).sqrt().recip(),
        (-1.0 - b).sqrt().recip(),
    ];
}

#[tokio::test]
async fn fast_math_stays_close() -> Result<()> {
    let (a, b) = (Random(1).fractions(100), Random(2).fractions(100));
    for device in devices().await? {
        let mut found = vec![[0.0; 9]; 100];
        fused(&a, &b, &mut found).on(&device).await?;
        for ((a, b), found) in a.iter().zip(&b).zip(found) {
            let expected = [
                a * a - b * b + 3.0,
                a * b - 3.0,
                3.0 - a * b,
                a / (b + 1.0).sqrt(),
                a * b - a * a + b * b + a,
                a * b * b,
            ];
            assert_eq!(found[6..8], [f32::INFINITY, 0.0]);
            assert!(found[8].is_nan());
            assert!(
                found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-6)
            );
        }
    }
    Ok(())
}

#[offload(kernel, fast_math)]
fn regrouped(&[a, b, c]: &[u32; 3], #[out] out: &mut [u32; 2]) {
    *out = [a * b - b * c + c, (a - 5) * b * b];
}

#[outboard::test(checks)]
async fn an_overflow_that_only_regrouping_makes_is_no_finding() -> Result<()> {
    let mut found = [[0; 2]];
    regrouped(&[[5, 70_000, 2]], &mut found).await?;
    assert_eq!(found, [[210_002, 0]]);
    let failure = regrouped(&[[4, 1, 1]], &mut found).await.unwrap_err();
    assert!(failure.to_string().contains("4 - 5"), "{failure}");
    Ok(())
}
