//! Rule 7: a kernel gives the same bits on every device, core count and lane width.

use outboard::{Device, Result, offload};

use super::crates::*;

cases! {
    floats_are_not_fused_or_flushed,
    integers_wrap_and_casts_saturate,
    min_and_max_skip_nan_and_order_zeros,
    divergent_code_and_math_match_local,
    reductions_use_the_one_tree,
}

/// Numbers of both signs and many magnitudes, so that any change in the order of a sum shows.
fn scattered(len: usize) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(len as u64);
    (0..len).map(|_| (random.f32() - 0.5) * 2f32.powi(random.i32(-8..8))).collect()
}

/// A NaN's sign and payload are exempt.
fn bits(values: &[f32]) -> Vec<u32> {
    values.iter().map(|value| if value.is_nan() { u32::MAX } else { value.to_bits() }).collect()
}

pub async fn floats_are_not_fused_or_flushed(device: Device) -> Result<()> {
    #[offload(kernel)]
    fn arithmetic(x: &f32, #[out] y: &mut [f32; 3]) {
        *y = [*x * *x - 1.0, 1e-38 / *x, x.sqrt()];
    }
    let mut x = scattered(500);
    x.extend([1.0 + f32::EPSILON, 1e-40, -0.0, f32::INFINITY, f32::NAN]);
    let mut y = vec![[0f32; 3]; x.len()];
    arithmetic(&x, &mut y).on(&device).await?;
    let expected: Vec<_> = x.iter().flat_map(|x| [x * x - 1.0, 1e-38 / x, x.sqrt()]).collect();
    assert_eq!(bits(y.as_flattened()), bits(&expected));
    Ok(())
}

pub async fn integers_wrap_and_casts_saturate(device: Device) -> Result<()> {
    #[offload(kernel)]
    fn convert(x: &f32, #[out] y: &mut [i32; 4]) {
        let whole = *x as i32;
        let divides = whole != 0 && 100 / whole > 3;
        *y = [whole, *x as u8 as i32, whole * 3 + 1, divides as i32];
    }
    let x = [0.0, -1.9, 7.5, 300.0, 3e9, -3e9, f32::INFINITY, f32::NAN];
    let mut y = [[0; 4]; 8];
    convert(&x, &mut y).on(&device).await?;
    for (x, y) in x.into_iter().zip(y) {
        let whole = x as i32;
        let wrapped = whole.wrapping_mul(3).wrapping_add(1);
        assert_eq!(y, [whole, (x as u8).into(), wrapped, (whole == 7).into()], "from {x}");
    }
    Ok(())
}

pub async fn min_and_max_skip_nan_and_order_zeros(device: Device) -> Result<()> {
    #[offload(kernel)]
    fn order(pair: &mut [f32; 2]) {
        *pair = [pair[0].min(pair[1]), pair[0].max(pair[1])];
    }
    #[offload(kernel, reduce = max)]
    fn greatest(x: &f32) -> f32 {
        *x
    }
    let mut pairs = [0.0, -0.0, -0.0, 0.0, f32::NAN, 2.0, 3.0, f32::NAN];
    order(&mut pairs).on(&device).await?;
    assert_eq!(bits(&pairs), bits(&[-0.0, 0.0, -0.0, 0.0, 2.0, 2.0, 3.0, 3.0]));
    assert_eq!(greatest(&[-0.0, f32::NAN, 0.0, -0.0]).on(&device).await?.to_bits(), 0);
    Ok(())
}

pub async fn divergent_code_and_math_match_local(device: Device) -> Result<()> {
    #[offload(kernel)]
    fn wander(x: &mut f32) {
        let mut steps = 0u32;
        while x.abs() < 40.0 && steps < 12 {
            *x = if *x < 0.0 { x.exp() + x.sin() } else { *x * 1.7 - (*x + 0.5).ln() };
            steps += 1;
        }
    }
    let (mut on_device, mut local) = (scattered(1001), scattered(1001));
    wander(&mut on_device).on(&device).await?;
    local.iter_mut().for_each(wander::local);
    assert_eq!(bits(&on_device), bits(&local));
    Ok(())
}

pub async fn reductions_use_the_one_tree(device: Device) -> Result<()> {
    #[offload(kernel, reduce = sum)]
    fn total(x: &f32) -> f32 {
        *x
    }
    for len in [1, 7, 64, 1000, 33_333] {
        let mut level = scattered(len);
        let flat = total(&level).on(&device).await?;
        let as_column = total(&level).grid([1, len]).on(&device).await?;
        while level.len() > 1 {
            level = level.chunks(2).map(|pair| pair.iter().sum()).collect();
        }
        assert_eq!(bits(&[flat, as_column]), bits(&[level[0]; 2]), "{len} items");
    }
    Ok(())
}
