//! Strided copies between two buffers, beside a loop over the rows of two `Vec`s.

use std::hint::black_box;

use anyhow::{Result, ensure};
use outboard::{Device, Window};

use crate::{compare, median};

pub async fn compare_all(device: &Device) -> Result<()> {
    compare_rows::<1>(device, "a column of 2^20 rows", [16, 1 << 20]).await?;
    fail_column(device).await?;
    compare_rows::<2048>(device, "half of each row", [4096, 4096]).await?;
    compare_rows::<64>(device, "a tile of 64 rows", [4096, 64]).await
}

async fn compare_rows<const ROW: usize>(
    device: &Device,
    what: &str,
    grid: [usize; 2],
) -> Result<()> {
    let [width, height] = grid;
    let (from, mut to) = (Vec::from_iter(0..(width * height) as u32), vec![0; width * height]);
    let (x, mut y) = (device.upload(&from).await?, device.upload(&to).await?);
    let window = Window::new(grid, [1..1 + ROW, 0..height]);
    let ours = async || Ok(y.window_mut(window).copy_from(x.window(window)).await?);
    let plain = async || {
        for (to, from) in black_box(&mut to).chunks_mut(width).zip(from.chunks(width)) {
            to[1..1 + ROW].copy_from_slice(&from[1..1 + ROW]);
        }
        Ok(())
    };
    compare(what, 4 * ROW * height, ours, plain).await?;
    ensure!(y.read().await? == to, "{what} is wrong");
    Ok(())
}

/// What it costs to poison each row of a column, and to heal them again.
async fn fail_column(device: &Device) -> Result<()> {
    let mut table = device.zeros::<u32>(16 << 20).await?;
    let column = Window::new([16, 1 << 20], [1..2, 0..1 << 20]);
    let round = async || {
        let refused = table.window_mut(column).write([]).signal().await;
        ensure!(refused.is_err(), "the lengths differ");
        Ok(table.window_mut(column).fill(0).await?)
    };
    println!("that column, poisoned and healed: {:.1} ms", median(3, round).await? * 1e3);
    Ok(())
}
