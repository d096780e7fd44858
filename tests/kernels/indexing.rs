//! Positions in the grid, and loads at indexes computed from them.

use outboard::{Float, Item, Result, offload};

use crate::reductions::tree;
use crate::support::{Random, assert_same, devices};

#[offload(kernel)]
fn position(at: Item, #[out] out: &mut [usize; 7]) {
    *out = [at.x, at.y, at.z, at.index, at.width, at.height, at.depth];
}

#[tokio::test]
async fn each_item_knows_where_it_is() -> Result<()> {
    for device in devices().await? {
        for grid in [[1, 1, 1], [70, 3, 2], [3, 40, 2], [16, 9, 5], [0, 4, 1]] {
            let items = (0..grid.iter().product()).map(|index| Item::new(index, grid));
            let expected: Vec<_> =
                items.map(|at| [at.x, at.y, at.z, at.index, grid[0], grid[1], grid[2]]).collect();
            let mut found = vec![[9; 7]; expected.len()];
            position(&mut found).grid(grid).on(&device).await?;
            assert_same(&device, &found, &expected, |_| format!("in {grid:?}"));
        }
    }
    Ok(())
}

#[offload(kernel)]
fn blur(at: Item, src: &[f32], #[out] dst: &mut f32) {
    let row = at.y * at.width;
    let (left, right) = (at.x.saturating_sub(1), (at.x + 1).min(at.width - 1));
    *dst = (src[row + left] + src[row + at.x] + src[row + right]) / 3.0;
}

#[offload(helper)]
fn pixel(image: &[u8], at: Item, dx: i32, dy: i32) -> u16 {
    let x = (at.x as i32 + dx).clamp(0, at.width as i32 - 1) as usize;
    let y = (at.y as i32 + dy).clamp(0, at.height as i32 - 1) as usize;
    image[y * at.width + x].into()
}

#[offload(kernel)]
fn box_blur(at: Item, image: &[u8], #[out] out: &mut u8) {
    let mut sum = 0;
    for dy in -1..=1 {
        for dx in -1..=1 {
            sum += pixel(image, at, dx, dy);
        }
    }
    *out = (sum / 9) as u8;
}

#[tokio::test]
async fn stencils_clamp_at_the_edges() -> Result<()> {
    for (width, height) in [(1, 1), (2, 3), (16, 2), (67, 4), (200, 3)] {
        let (floats, bytes) =
            (Random(1).fractions(width * height), Random(2).samples::<u8>(width * height));
        let near = |i: usize, dx: isize, dy: isize| {
            let (x, y) =
                ((i % width).saturating_add_signed(dx), (i / width).saturating_add_signed(dy));
            y.min(height - 1) * width + x.min(width - 1)
        };
        let blurred: Vec<_> = (0..floats.len())
            .map(|i| (floats[near(i, -1, 0)] + floats[i] + floats[near(i, 1, 0)]) / 3.0)
            .collect();
        let around =
            |i| (0..9).map(|k| u16::from(bytes[near(i, k % 3 - 1, k / 3 - 1)])).sum::<u16>();
        let boxed: Vec<_> = (0..bytes.len()).map(|i| (around(i) / 9) as u8).collect();
        for device in devices().await? {
            let (mut found_floats, mut found_bytes) =
                (vec![0.0; floats.len()], vec![0; bytes.len()]);
            blur(&floats, &mut found_floats).grid([width, height]).on(&device).await?;
            box_blur(&bytes, &mut found_bytes).grid([width, height]).on(&device).await?;
            assert_same(&device, &found_floats, &blurred, |_| format!("{width} wide"));
            assert_same(&device, &found_bytes, &boxed, |_| format!("{width} wide"));
        }
    }
    Ok(())
}

macro_rules! gathers {
    ($($name:ident: $t:ty;)*) => {$(
        like_plain_rust!($name, |a: $t, b: u32, at, all| -> [$t; 8] {
            let (i, n) = (at.index, all.len());
            let mut ahead = i + 20;
            if ahead >= n {
                ahead = 0;
            }
            [
                all[n - 1 - i], all[i / 2], all[(i + 5) % n], all[ahead], all[n / 2], all[b as usize % n],
                if 3 * i + 1 < n { all[3 * i + 1] } else { a },
                if i > 0 { all[i - 1] } else { a },
            ]
        });
    )*};
}

gathers! {
    bytes_are_gathered: u8;
    words_are_gathered: i16;
    floats_are_gathered: f32;
    doubles_are_gathered: f64;
}

like_plain_rust!(evenly_spaced_integers_wrap_as_others_do, |a: u32,
                                                            b: u32,
                                                            at,
                                                            all|
 -> [u64; 10] {
    let i = at.index;
    let near_the_top = (i as u32).wrapping_add(u32::MAX - 40);
    let signed = (i as i32).wrapping_mul(3).wrapping_add(i32::MAX - 100);
    [
        near_the_top as u64,
        near_the_top.min(1000) as u64,
        (near_the_top < 9) as u64,
        signed as i64 as u64,
        (signed / 1000) as u64,
        (i as u8 as u64) + 1,
        (i.wrapping_sub(20) as f32).to_bits() as u64,
        ((i as i32 - 50) % 64) as u64,
        ((i << 30) / 3) as u64,
        (100usize.saturating_sub(i) == 0) as u64,
    ]
});

like_plain_rust!(a_slice_of_arrays_is_indexed_twice, |a: [u16; 20], b: u8, at, all| -> [u16; 2] {
    [all[at.index][19], all[b as usize % all.len()][b as usize % 20]]
});

#[offload(kernel)]
fn number(at: Item, #[out] single: &mut u32, #[out] double: &mut f64) {
    (*single, *double) = (at.index as u32, at.index as f64);
}

#[tokio::test]
#[cfg_attr(debug_assertions, ignore = "too slow unless optimised")]
async fn an_output_too_large_for_the_caches_is_whole() -> Result<()> {
    let len = (8 << 20) + 5;
    for device in devices().await? {
        let (mut singles, mut doubles) = (device.zeros(len + 1).await?, device.zeros(len).await?);
        number(&mut singles.slice_mut(1..), &mut doubles).await?;
        assert!(singles.slice(1..).read().await?.into_iter().eq(0..len as u32));
        assert!(doubles.read().await?.into_iter().eq((0..len).map(|i| i as f64)));
    }
    Ok(())
}

#[offload(kernel)]
fn weigh_row<T: Float>(#[row] row: &[T], weights: &[T], #[out] sum: &mut T) {
    for i in 0..row.len() {
        *sum += row[i] * weights[i];
    }
}

#[tokio::test]
async fn rows_of_floats_are_summed_in_order_whether_or_not_lanes_walk_them() -> Result<()> {
    for device in devices().await? {
        let many = 64 * device.info().cores + 3;
        for (rows, len) in [(many, 33), (9, 33)] {
            let (all, weights) = (Random(1).fractions(rows * len), Random(2).fractions(len));
            let weigh = |row: &[f32]| row.iter().zip(&weights).fold(0.0, |sum, (x, w)| sum + x * w);
            let expected: Vec<_> = all.chunks(len).map(weigh).collect();
            let (all, mut found) = (device.upload(all).await?, vec![1.0; rows]);
            weigh_row(all.rows(len), &weights, &mut found).await?;
            assert_same(&device, &found, &expected, |_| format!("in rows of {len}"));

            let failure = weigh_row(all.rows(len), &weights[1..], &mut found).await.unwrap_err();
            assert!(failure.to_string().contains("index out of bounds"), "{failure}");
        }
    }
    Ok(())
}

/// Its loads go backwards and skip, and its lanes leave the loop one by one.
#[offload(kernel, reduce = sum)]
fn sum_tails(at: Item, #[row] row: &[f64], all: &[f64]) -> f64 {
    let mut sum = all[all.len() - 1 - 2 * at.index];
    for i in (0..row.len()).rev() {
        if row[i] < 0.1 {
            break;
        }
        sum += row[i] / 3.0;
    }
    sum
}

#[tokio::test]
async fn few_rows_and_many_are_reduced_by_the_same_tree() -> Result<()> {
    for device in devices().await? {
        let many = 64 * device.info().cores;
        for (rows, len) in [(many + 13, 7), (many, 2), (11, 7)] {
            let all: Vec<f64> =
                Random(1).fractions(rows * len).into_iter().map(f64::from).collect();
            let tail = |(i, row)| sum_tails::local(Item::new(i, [rows, 1, 1]), row, &all);
            let expected = tree(all.chunks(len).enumerate().map(tail).collect(), 0.0, |a, b| a + b);
            let all = device.upload(all).await?;
            assert_eq!(sum_tails(all.rows(len), &all).await?, expected);
        }
    }
    Ok(())
}
