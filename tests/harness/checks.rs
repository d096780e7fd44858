//! `checks`: overflow and clashing scatters in kernels.

use std::sync::atomic::{AtomicU32, Ordering};

use outboard::test::Sim;
use outboard::{Device, Error, ErrorKind, Group, Item, Result, Scatter, Tally, offload, ops};

use crate::common::{add, assert_mentions, total};

#[track_caller]
fn finding<T>(outcome: Result<T>, item: usize, message: &str) -> Error {
    let error = outcome.err().unwrap_or_else(|| panic!("{message:?} was not found"));
    assert_eq!((error.kind(), error.item()), (ErrorKind::Panicked, Some(item)), "{error}");
    assert_mentions(error.message(), &[message]);
    error
}

#[outboard::test(checks, seeds = 3)]
async fn overflow_is_reported_with_its_line_item_and_numbers(device: Device) -> Result<()> {
    #[offload(kernel)]
    fn scale(by: u8, y: &mut u8) {
        *y *= by;
    }
    let line = line!() - 2;
    let mut y = device.upload(vec![1, 127, 128, 200]).await?;
    let error =
        finding(scale(2, &mut y).await, 2, "attempt to multiply with overflow: 128 * 2 in `u8`");
    assert_eq!(error.source_line(), Some((file!(), line)));
    assert_eq!(y.read().await.unwrap_err().kind(), ErrorKind::Poisoned);
    Ok(())
}

#[outboard::test]
async fn without_the_request_integers_wrap() -> Result<()> {
    let mut y = [u32::MAX];
    add(2, &mut y).await?;
    assert_eq!(y, [1]);
    finding(add(u32::MAX, &mut y).on(Sim::open("sim?checks=true")?).await, 0, "add with overflow");
    Ok(())
}

#[outboard::test(checks)]
async fn each_operation_is_checked() {
    #[offload(helper)]
    fn affine(a: i32, b: i32) -> i32 {
        a * 2 + b
    }
    #[offload(kernel, reduce = max)]
    fn apply(which: u8, a: i32, b: i32) -> i32 {
        match which {
            0 => a - b,
            1 => a / b,
            2 => -a,
            3 => a.abs(),
            4 => a << b,
            5 => a >> b,
            _ => affine(a, b),
        }
    }
    let verbs =
        ["subtract", "divide", "negate", "negate", "shift left", "shift right", "multiply", "add"];
    let operands = [
        (-2, i32::MAX),
        (i32::MIN, -1),
        (i32::MIN, 0),
        (i32::MIN, 0),
        (1, 32),
        (1, -1),
        (1 << 30, 0),
        (1, i32::MAX),
    ];
    for (which, (verb, (a, b))) in (0..).zip(verbs.into_iter().zip(operands)) {
        finding(apply(which, a, b).grid(1).await, 0, &format!("attempt to {verb} with overflow"));
        assert_eq!(apply(which, 6, 3).grid(1).await.unwrap(), apply::local(which, 6, 3));
    }
}

#[outboard::test(checks)]
async fn sums_tallies_and_indexes_are_checked() {
    #[offload(kernel)]
    fn count(counts: Tally<u8>) {
        counts.add(1, 1);
    }
    #[offload(kernel)]
    fn previous(at: Item, x: &[u32], #[out] y: &mut u32) {
        *y = x[at.index - 1];
    }
    finding(total(&[1, u32::MAX - 2, 2]).await, 2, "in the sum of the results");
    finding(count(&mut [0, 0]).grid(300).await, 255, "255 + 1 in `u8`, at `counts[1]`");
    finding(previous(&[1, 2], &mut [0, 0]).await, 0, "attempt to subtract with overflow: 0 - 1");
}

#[outboard::test(checks)]
async fn what_plain_rust_allows_is_no_finding(device: Device) -> Result<()> {
    const TABLE: [(u8, u32); 2] = [(1, 2), (3, 4)];
    #[offload(kernel)]
    fn innocent(at: Item, tickets: &[AtomicU32], #[row] row: &mut [u32], #[out] y: &mut u32) {
        let x = row[0];
        let guarded = if x > 5 { x - 5 } else { 0 };
        let is_small = x > 0 && x - 1 < 3;
        let mut parts =
            [guarded, is_small as u32, x.wrapping_sub(9).wrapping_mul(x).rotate_left(7) >> 8];
        for i in (0..3).rev() {
            parts[i] = parts[i].saturating_sub(1) + TABLE[at.index % 2].1;
        }
        row[1] = x.wrapping_pow(40) / 2 + (x as f32).exp().sin().abs().ln().max(0.0) as u32;
        *y = parts[0] + parts[1] + row[1] % 7 + tickets[0].fetch_sub(1, Ordering::Relaxed) % 1;
    }
    let mut results = Vec::new();
    for device in [device.clone(), Device::open("emu").await?] {
        let (mut rows, mut y) = (device.upload(Vec::from_iter(0..16)).await?, [0; 8]);
        innocent(&mut [0][..], &mut rows.rows_mut(2), &mut y).await?;
        results.push((y, rows.read().await?));
    }
    assert_eq!(results[0], results[1]);
    let sorted = ops::sort(&device.upload(vec![3, i32::MIN, i32::MAX, -1]).await?).await?;
    assert_eq!(sorted.read().await?, [i32::MIN, -1, 3, i32::MAX]);
    Ok(())
}

#[outboard::test(checks)]
async fn overflow_is_followed_through_local_memory() {
    #[offload(kernel, group = [4])]
    fn rotate(group: Group, x: &u8, #[out] y: &mut u8) {
        let tile = group.each(|_| *x - 1);
        group.each(|t| *y = tile[t.x ^ 1]);
    }
    let mut y = [0; 6];
    rotate(&[1, 2, 3, 4, 5, 6], &mut y).await.unwrap();
    assert_eq!(y, [1, 0, 3, 2, 5, 4]);
    finding(rotate(&[1, 2, 3, 4, 5, 0], &mut y).await, 5, "0 - 1 in `u8`");
}

#[outboard::test(checks)]
async fn scatters_clash_only_with_different_values() {
    #[offload(kernel)]
    fn place(index: &u32, value: &u32, out: Scatter<u32>) {
        out.set(*index as usize, 0);
        out.set(*index as usize, *value);
    }
    let mut out = [0; 3];
    place(&[2, 0, 2], &[7, 8, 7], &mut out).await.unwrap();
    assert_eq!(out, [8, 0, 7]);
    let clash = place(&[2, 0, 2], &[7, 8, 9], &mut out).await;
    finding(clash, 2, "item 0 sets `out[2]` to 7, and item 2 to 9");
}
