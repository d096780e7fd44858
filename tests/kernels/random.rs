//! Seeded random kernels against the same source as plain Rust.
//!
//! For more of them, build with a range such as `OUTBOARD_KERNEL_SEEDS=100..300`.

use outboard::{Buffer, Item, Offload, Result, offload};

use crate::support::{Random, assert_same, devices};

type Plain = fn(Item, u32, &[u64; 2], &[f64; 2], &[u32], &mut [u64; 4]);
type Launch = for<'a> fn(
    u32,
    &'a [[u64; 2]],
    &'a [[f64; 2]],
    &'a [u32],
    &'a mut Buffer<[u64; 4]>,
) -> Offload<'a, ()>;

/// Rebuilds this file when the variable changes.
const _: Option<&str> = option_env!("OUTBOARD_KERNEL_SEEDS");

async fn compare(seed: u64, source: &str, plain: Plain, launch: Launch) -> Result<()> {
    let (mut random, devices) = (Random(seed), devices().await?);
    for (n, grid) in [(2, [150, 2, 1]), (7, [37, 3, 1]), (u32::MAX, [64, 1, 1])] {
        let len = grid.iter().product();
        let (a, b, all) = (random.samples(len), random.samples(len), random.samples(len));
        let mut expected = vec![[0; 4]; len];
        for (i, out) in expected.iter_mut().enumerate() {
            plain(Item::new(i, grid), n, &a[i], &b[i], &all, out);
        }
        for device in &devices {
            let mut found = device.zeros(len).await?;
            launch(n, &a, &b, &all, &mut found).grid(grid).await?;
            let context =
                |i: usize| format!("n = {n}, a = {:?}, b = {:?}, in\n{source}", a[i], b[i]);
            assert_same(device, &found.read().await?, &expected, context);
        }
    }
    Ok(())
}

random_kernels::random_kernels!("0..12");
