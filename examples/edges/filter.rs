//! The kernels. Each is written for one pixel, and runs on SIMD lanes or a GPU.

use outboard::{Item, offload};

/// Half of a 5×5 Gaussian blur. Beyond the border, the border repeats.
#[offload(kernel)]
pub fn blur_across(at: Item, src: &[u16], #[out] dst: &mut u16) {
    let (row, last) = (at.y * at.width, at.width - 1);
    *dst = binomial(
        src[row + at.x.saturating_sub(2)],
        src[row + at.x.saturating_sub(1)],
        src[row + at.x],
        src[row + (at.x + 1).min(last)],
        src[row + (at.x + 2).min(last)],
    );
}

/// The other half.
#[offload(kernel)]
pub fn blur_down(at: Item, src: &[u16], #[out] dst: &mut u16) {
    let last = at.height - 1;
    *dst = binomial(
        src[at.y.saturating_sub(2) * at.width + at.x],
        src[at.y.saturating_sub(1) * at.width + at.x],
        src[at.y * at.width + at.x],
        src[(at.y + 1).min(last) * at.width + at.x],
        src[(at.y + 2).min(last) * at.width + at.x],
    );
}

/// The mean under the weights 1, 4, 6, 4, 1.
#[offload(helper)]
fn binomial(a: u16, b: u16, c: u16, d: u16, e: u16) -> u16 {
    ((a as u32 + 4 * b as u32 + 6 * c as u32 + 4 * d as u32 + e as u32 + 8) >> 4) as u16
}

/// How steeply the brightness changes at each pixel. The launch gives the sum of that.
#[offload(kernel, reduce = sum)]
pub fn sobel(at: Item, src: &[u16], #[out] slope: &mut u16) -> u64 {
    let (left, right) = (at.x.saturating_sub(1), (at.x + 1).min(at.width - 1));
    let above = at.y.saturating_sub(1) * at.width;
    let row = at.y * at.width;
    let below = (at.y + 1).min(at.height - 1) * at.width;

    let rising = src[above + right] as i32 - src[below + left] as i32;
    let falling = src[below + right] as i32 - src[above + left] as i32;
    let across = src[row + right] as i32 - src[row + left] as i32;
    let down = src[below + at.x] as i32 - src[above + at.x] as i32;
    let dx = (falling + rising + 2 * across) as f32;
    let dy = (falling - rising + 2 * down) as f32;

    *slope = ((dx * dx + dy * dy).sqrt() / 4.0) as u16;
    *slope as u64
}

/// Scales slopes to brightness by the picture's own mean, so that dim and soft pictures show too.
#[offload(kernel)]
pub fn expose(mean: f32, slope: &u16, #[out] pixel: &mut u8) {
    // The floor keeps the rounding steps of a nearly flat picture from showing as edges.
    let mid_grey = (4.0 * mean).max(512.0);
    let slope = *slope as f32;
    *pixel = (255.0 * slope / (slope * slope + 3.0 * mid_grey * mid_grey).sqrt()) as u8;
}

/// Shades each pixel by how long its point takes to escape.
#[offload(kernel)]
pub fn mandelbrot(at: Item, #[out] grey: &mut u16) {
    const STEPS: u32 = 256;
    let scale = 3.6 / at.width as f32;
    let re = (at.x as f32 - 0.5 * at.width as f32) * scale - 0.7;
    let im = (at.y as f32 - 0.5 * at.height as f32) * scale;

    let (mut x, mut y, mut steps) = (0.0f32, 0.0f32, 0);
    while steps < STEPS && x * x + y * y <= 4.0 {
        (x, y) = (x * x - y * y + re, 2.0 * x * y + im);
        steps += 1;
    }
    *grey = ((steps as f32 / STEPS as f32).sqrt() * 65535.0) as u16;
}
