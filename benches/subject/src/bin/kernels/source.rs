//! The kernels, as plain per-item functions. `--cfg fast_math` opts the float ones in.

use outboard::{Group, Item, Tally, offload};
use workloads::problem::{
    KEPLER_STEPS, MANDELBROT_STEPS, RATE, SOFTENING, TRIAD_SCALE, VOLATILITY,
};

/// The side of sgemm's tiles.
const TILE: usize = 32;

#[cfg_attr(not(fast_math), offload(kernel))]
#[cfg_attr(fast_math, offload(kernel, fast_math))]
pub fn triad(b: &f32, c: &f32, #[out] out: &mut f32) {
    *out = b + TRIAD_SCALE * c;
}

#[cfg_attr(not(fast_math), offload(kernel, reduce = sum))]
#[cfg_attr(fast_math, offload(kernel, fast_math, reduce = sum))]
pub fn dot(x: &f32, y: &f32) -> f32 {
    x * y
}

/// Abramowitz and Stegun's formula 26.2.17.
#[offload(helper)]
fn normal_cdf(d: f32) -> f32 {
    let k = 1.0 / (1.0 + 0.231_641_9 * d.abs());
    let high = 1.781_478 + k * (-1.821_256 + k * 1.330_274_5);
    let fit = 0.319_381_54 + k * (-0.356_563_8 + k * high);
    let tail = 0.398_942_3 * (-0.5 * d * d).exp() * k * fit;
    if d > 0.0 { 1.0 - tail } else { tail }
}

#[cfg_attr(not(fast_math), offload(kernel))]
#[cfg_attr(fast_math, offload(kernel, fast_math))]
pub fn black_scholes(spot: &f32, strike: &f32, years: &f32, #[out] call: &mut f32) {
    let spread = VOLATILITY * years.sqrt();
    let d1 = ((spot / strike).ln() + RATE * years) / spread + 0.5 * spread;
    *call = spot * normal_cdf(d1) - strike * (-RATE * years).exp() * normal_cdf(d1 - spread);
}

#[cfg_attr(not(fast_math), offload(kernel))]
#[cfg_attr(fast_math, offload(kernel, fast_math))]
pub fn mandelbrot(at: Item, #[out] out: &mut u32) {
    let scale = 3.0 / at.width as f32;
    let (c_re, c_im) = (at.x as f32 * scale - 2.0, at.y as f32 * scale - 1.5);
    let (mut re, mut im, mut steps) = (0.0f32, 0.0f32, 0);
    while steps < MANDELBROT_STEPS && re * re + im * im <= 4.0 {
        (re, im) = (re * re - im * im + c_re, 2.0 * re * im + c_im);
        steps += 1;
    }
    *out = steps;
}

#[cfg_attr(not(fast_math), offload(kernel))]
#[cfg_attr(fast_math, offload(kernel, fast_math))]
pub fn nbody(at: Item, x: &[f32], y: &[f32], z: &[f32], mass: &[f32], #[out] out: &mut [f32; 3]) {
    let (own_x, own_y, own_z) = (x[at.index], y[at.index], z[at.index]);
    let mut sum = [0.0f32; 3];
    for other in 0..mass.len() {
        let (dx, dy, dz) = (x[other] - own_x, y[other] - own_y, z[other] - own_z);
        let inverse = 1.0 / (dx * dx + dy * dy + dz * dz + SOFTENING).sqrt();
        let pull = mass[other] * inverse * inverse * inverse;
        sum = [sum[0] + dx * pull, sum[1] + dy * pull, sum[2] + dz * pull];
    }
    *out = sum;
}

#[cfg_attr(not(fast_math), offload(kernel))]
#[cfg_attr(fast_math, offload(kernel, fast_math))]
pub fn stencil(at: Item, grid: &[f32], #[out] out: &mut f32) {
    let (i, side) = (at.index, at.width);
    *out = if at.x == 0 || at.y == 0 || at.x == side - 1 || at.y == side - 1 {
        grid[i]
    } else {
        0.2 * (grid[i] + grid[i - 1] + grid[i + 1] + grid[i - side] + grid[i + side])
    };
}

#[offload(kernel)]
pub fn histogram(byte: &u8, counts: Tally<u32>) {
    counts.add(*byte as usize, 1);
}

#[cfg_attr(not(fast_math), offload(kernel, group = [TILE, TILE]))]
#[cfg_attr(fast_math, offload(kernel, fast_math, group = [TILE, TILE]))]
pub fn sgemm(group: Group, at: Item, a: &[f32], b: &[f32], side: usize, #[out] c: &mut f32) {
    for depth in (0..side).step_by(TILE) {
        let a_tile = group.each(|t| a[at.y * side + depth + t.x]);
        let b_tile = group.each(|t| b[(depth + t.y) * side + at.x]);
        group.each(|t| {
            for k in 0..TILE {
                *c += a_tile[[k, t.y]] * b_tile[[t.x, k]];
            }
        });
    }
}

#[offload(kernel)]
pub fn blur(at: Item, src: &[f32], #[out] dst: &mut f32) {
    let row = at.y * at.width;
    let (left, right) = (at.x.saturating_sub(1), (at.x + 1).min(at.width - 1));
    *dst = (src[row + left] + src[row + at.x] + src[row + right]) / 3.0;
}

#[offload(kernel)]
pub fn hash(key: &u32, #[out] out: &mut u32) {
    let mut word = *key;
    for round in 0..4 {
        word = word.rotate_left(5) ^ round;
        word = (word ^ (word >> 16)).wrapping_mul(0x85eb_ca6b);
        word = (word ^ (word >> 13)).wrapping_mul(0xc2b2_ae35);
        word ^= word >> 16;
    }
    *out = word;
}

#[offload(kernel)]
pub fn grey(pixel: &[u8; 3], #[out] out: &mut u8) {
    *out = ((77 * pixel[0] as u32 + 150 * pixel[1] as u32 + 29 * pixel[2] as u32 + 128) >> 8) as u8;
}

#[offload(kernel)]
pub fn lookup(code: &u16, table: &[f32], #[out] out: &mut f32) {
    *out = table[*code as usize];
}

#[offload(kernel)]
pub fn sparse(
    at: Item,
    starts: &[u32],
    columns: &[u32],
    values: &[f32],
    vector: &[f32],
    #[out] out: &mut f32,
) {
    let mut sum = 0.0;
    for entry in starts[at.index] as usize..starts[at.index + 1] as usize {
        sum += values[entry] * vector[columns[entry] as usize];
    }
    *out = sum;
}

#[offload(kernel)]
pub fn stencil3d(at: Item, grid: &[f32], #[out] out: &mut f32) {
    let (side, last) = (at.width, at.width - 1);
    let row = (at.z * side + at.y) * side;
    let across = grid[row + at.x.saturating_sub(1)] + grid[row + (at.x + 1).min(last)];
    let north = grid[(at.z * side + at.y.saturating_sub(1)) * side + at.x];
    let south = grid[(at.z * side + (at.y + 1).min(last)) * side + at.x];
    let front = grid[(at.z.saturating_sub(1) * side + at.y) * side + at.x];
    let back = grid[((at.z + 1).min(last) * side + at.y) * side + at.x];
    *out = across + north + south + front + back - 6.0 * grid[at.index];
}

#[offload(kernel)]
pub fn kepler(mean: &f64, eccentricity: &f64, #[out] out: &mut f64) {
    let mut anomaly = *mean;
    for _ in 0..KEPLER_STEPS {
        let (sin, cos) = (anomaly.sin(), anomaly.cos());
        anomaly -= (anomaly - eccentricity * sin - mean) / (1.0 - eccentricity * cos);
    }
    *out = anomaly;
}
