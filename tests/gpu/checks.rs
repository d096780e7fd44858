//! Large launches lose the checks that they cannot fail, and must keep every other.

use outboard::{Group, Item, Result, offload};

use crate::{agree, words};

const GRID: [usize; 2] = [300, 231];
const ITEMS: usize = GRID[0] * GRID[1];

#[offload(kernel, reduce = sum)]
fn cross(at: Item, cells: &[u32], margin: usize) -> u32 {
    let (i, side) = (at.index, at.width);
    if at.x == 0 || at.y < margin || at.x == side - 1 || at.y + margin >= at.height {
        cells[i]
    } else {
        cells[i - 1] ^ cells[i + 1] ^ cells[i - side] ^ cells[i + side]
    }
}

#[tokio::test]
async fn a_launch_that_is_one_short_fails_after_one_that_fitted() -> Result<()> {
    for (len, margin) in
        [(ITEMS, 1), (ITEMS - 1, 1), (ITEMS, 0), (ITEMS + 300, 0), (ITEMS, 2), (0, 1)]
    {
        agree(async |device| cross(words(len), margin).grid(GRID).on(device).await).await?;
    }
    Ok(())
}

#[offload(kernel, reduce = sum)]
fn wander(at: Item, cells: &[u32], shift: i32, steps: usize) -> u32 {
    let mut place = (at.x as i32 + shift) as usize;
    let mut sum = cells[(at.y * shift as usize) as u8 as usize];
    for step in 0..steps {
        sum += cells[step] + cells[place];
        if at.y > 200 && step == 1 {
            place += 50;
        }
    }
    sum / (at.x as i32 - 299 + shift) as u32
}

#[tokio::test]
async fn wrapping_and_loops_prove_nothing_false() -> Result<()> {
    let cases =
        [(1000, 300, 3), (649, 300, 3), (649, 300, 2), (1000, -1, 1), (1000, 0, 1), (255, 301, 0)];
    for (len, shift, steps) in cases {
        agree(async |device| wander(words(len), shift, steps).grid(GRID).on(device).await).await?;
    }
    Ok(())
}

#[offload(kernel, group = [8, 8], reduce = sum)]
fn overhang(group: Group, at: Item, cells: &[u32], stride: usize) -> u32 {
    let mut sum = 0;
    for start in (0..stride).step_by(8) {
        let tile = group.each(|t| cells[at.y * stride + start + t.x]);
        sum += tile[63];
    }
    sum
}

#[tokio::test]
async fn threads_beyond_the_grid_are_checked_too() -> Result<()> {
    for (rows, stride, len) in
        [(64, 16, 1024), (64, 16, 1023), (65, 16, 1040), (64, 17, 1088), (64, 17, 1095)]
    {
        agree(async |device| overhang(words(len), stride).grid([64, rows]).on(device).await)
            .await?;
    }
    Ok(())
}

#[offload(kernel, reduce = sum)]
fn stride_past(at: Item, cells: &[u32], start: u8, end: u8) -> u32 {
    let (mut place, mut sum) = (start, 0);
    for _ in 0..at.x % 9 {
        if place > end {
            break;
        }
        sum += cells[place as usize - start as usize];
        place += 50;
    }
    sum
}

#[tokio::test]
async fn a_counter_that_wraps_keeps_its_checks() -> Result<()> {
    for (len, start, end) in [(101, 20, 160), (100, 20, 160), (201, 20, 230), (256, 20, 255)] {
        agree(async |device| stride_past(words(len), start, end).grid(GRID).on(device).await)
            .await?;
    }
    Ok(())
}

#[offload(kernel)]
fn complain(at: Item, from: usize, word: &u32) {
    assert!(at.index < from, "{} {} {}", *word, -(*word as i64), *word as f32 / 3.0);
}

#[tokio::test]
async fn among_many_faults_the_lowest_comes_back_whole() -> Result<()> {
    for from in [0, 777, 1 << 16, ITEMS] {
        agree(async |device| complain(from, words(ITEMS)).on(device).await).await?;
    }
    Ok(())
}
