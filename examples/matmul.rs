//! A matrix product in tiles: a group kernel, with local memory and phases.
//!
//! ```text
//! cargo run --release --example matmul
//! ```

use std::time::Instant;

use outboard::{Buffer, Device, Group, Item, Result, offload};

const TILE: usize = 32;

/// `c = a b`, all in row-major order. `inner` is the width of `a` and the height of `b`.
///
/// The body runs once for each group of items. Each `group.each` is a phase that all of them run,
/// and its results are a tile in local memory, which any of them may read in later phases.
#[offload(kernel, group = [TILE, TILE])]
fn multiply(group: Group, at: Item, inner: usize, a: &[f32], b: &[f32], #[out] c: &mut f32) {
    for start in (0..inner).step_by(TILE) {
        let a_tile = group.each(|t| element(a, inner, start + t.x, at.y));
        let b_tile = group.each(|t| element(b, at.width, at.x, start + t.y));
        group.each(|t| {
            for k in 0..TILE {
                *c += a_tile[[k, t.y]] * b_tile[[t.x, k]];
            }
        });
    }
}

/// Zero outside the matrix, so that its sizes need not be multiples of a tile.
#[offload(helper)]
fn element(matrix: &[f32], width: usize, x: usize, y: usize) -> f32 {
    let index = y * width + x;
    if x < width && index < matrix.len() { matrix[index] } else { 0.0 }
}

async fn product(
    a: &Buffer<f32>,
    b: &Buffer<f32>,
    [rows, inner, columns]: [usize; 3],
) -> Result<Buffer<f32>> {
    let mut c = a.device().zeros(rows * columns).await?;
    multiply(inner, a, b, &mut c).grid([columns, rows]).await?;
    Ok(c)
}

fn random(len: usize) -> Vec<f32> {
    let mut rng = fastrand::Rng::with_seed(len as u64);
    (0..len).map(|_| rng.f32() - 0.5).collect()
}

#[tokio::main]
async fn main() -> Result<()> {
    const SIZE: usize = 1024;
    let device = Device::open_default().await?;
    let matrix = device.upload(random(SIZE * SIZE)).await?;

    let start = Instant::now();
    let square = product(&matrix, &matrix, [SIZE; 3]).await?;
    let elapsed = start.elapsed();

    let rate = 2e-9 * SIZE.pow(3) as f64 / elapsed.as_secs_f64();
    println!("squared a {SIZE}x{SIZE} matrix in {elapsed:.2?}: {rate:.0} GFLOP/s");
    println!("it begins {:?}", square.slice(..4).read().await?);
    Ok(())
}

#[tokio::test]
async fn the_product_has_the_bits_of_the_plain_loop() -> Result<()> {
    let device = Device::open_default().await?;
    for sizes @ [rows, inner, columns] in [[1, 1, 1], [32, 32, 32], [37, 70, 45], [3, 0, 2]] {
        let (a, b) = (random(rows * inner), random(inner * columns));
        let entry = |y, x| (0..inner).map(|k| a[y * inner + k] * b[k * columns + x]).sum();
        let expected: Vec<f32> =
            (0..rows * columns).map(|i| entry(i / columns, i % columns)).collect();
        let c = product(&device.upload(&a).await?, &device.upload(&b).await?, sizes).await?;
        assert_eq!(c.into_vec().await?, expected, "{sizes:?}");
    }
    Ok(())
}
