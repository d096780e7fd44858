//! Rows, scatters, tallies and atomics.

#![forbid(unsafe_code)]

use std::sync::atomic::{AtomicI64, AtomicU32, Ordering};

use outboard::{Item, Result, Scatter, Tally, offload};

use crate::support::{Random, assert_same, devices};

#[offload(helper)]
fn largest(row: &[f32]) -> f32 {
    let mut largest = f32::MIN;
    for &x in row {
        largest = largest.max(x);
    }
    largest
}

#[offload(kernel)]
fn normalise(
    #[row] row: &[f32],
    #[out]
    #[row]
    scaled: &mut [f32],
    #[out] peak: &mut f32,
) {
    *peak = largest(row);
    for i in 0..row.len() {
        if row[i] > 0.25 {
            scaled[i] += row[i] / *peak;
        }
    }
}

#[offload(kernel)]
fn running_total(#[row] row: &mut [[u32; 2]]) {
    for i in 1..row.len() {
        row[i][1] += row[i - 1][1];
    }
}

#[tokio::test]
async fn each_item_has_its_own_row() -> Result<()> {
    for (rows, len) in [(70, 5), (33, 1), (2, 100)] {
        let numbers = Random(1).fractions(rows * len);
        let peaks: Vec<_> =
            numbers.chunks(len).map(|row| row.iter().copied().fold(0.0, f32::max)).collect();
        let scale = |(i, &x): (usize, &f32)| if x > 0.25 { x / peaks[i / len] } else { 0.0 };
        let scaled: Vec<_> = numbers.iter().enumerate().map(scale).collect();
        for device in devices().await? {
            let input = device.upload(numbers.clone()).await?;
            let (mut output, mut found) =
                (device.upload(vec![7.0; rows * len]).await?, vec![0.0; rows]);
            normalise(input.rows(len), output.rows_mut(len), &mut found).await?;
            assert_same(&device, &found, &peaks, |_| String::new());
            assert_same(&device, &output.read().await?, &scaled, |_| String::new());

            let mut ones = device.upload(vec![[9, 1]; rows * len]).await?;
            running_total(ones.rows_mut(len)).await?;
            assert_eq!(
                ones.read().await?,
                (0..rows * len).map(|i| [9, (i % len) as u32 + 1]).collect::<Vec<_>>()
            );
        }
    }
    Ok(())
}

#[offload(helper)]
fn scramble(mut x: u32) -> u32 {
    x = (x ^ x >> 16).wrapping_mul(0x7feb_352d);
    x ^ x >> 15
}

#[offload(kernel)]
fn spread(at: Item, reversed: Scatter<u16>, contested: Scatter<[u32; 3]>) {
    let tag = scramble(at.index as u32);
    if !at.index.is_multiple_of(3) {
        reversed.set(reversed.len() - 1 - at.index, tag as u16);
    }
    contested.set(at.index % 2, [tag; 3]);
}

#[tokio::test]
async fn a_scatter_keeps_the_rest_and_one_whole_value_wins() -> Result<()> {
    let len = 3000;
    let expected: Vec<_> =
        (0..len).rev().map(|i| if i % 3 == 0 { 5 } else { scramble(i) as u16 }).collect();
    for device in devices().await? {
        let (mut reversed, mut contested) = (vec![5; len as usize], vec![[0, 1, 2]; 2]);
        spread(&mut reversed, &mut contested).grid([len as usize]).on(&device).await?;
        assert_eq!(reversed, expected);
        for (parity, winner) in (0..).zip(contested) {
            assert!((parity..len).step_by(2).any(|i| winner == [scramble(i); 3]), "{winner:?}");
        }
    }
    Ok(())
}

#[offload(kernel)]
fn histogram(byte: &u8, counts: Tally<u32>) {
    counts.add(*byte as usize, 1);
}

#[offload(kernel, fast_math)]
fn weigh(byte: &u8, weights: Tally<f32>, odd: Tally<i64>) {
    weights.add(scramble(*byte as u32) as usize % weights.len(), 0.5);
    if byte % 2 == 1 {
        odd.add(0, -1);
    }
}

#[tokio::test]
async fn a_tally_adds_to_what_was_there() -> Result<()> {
    let bytes = Random(1).samples::<u8>(20_000);
    let (mut counts, mut weights, mut odd) = (vec![1; 256], vec![0.0; 7], vec![0]);
    for &byte in &bytes {
        counts[usize::from(byte)] += 1;
        weigh::local(&byte, Tally::new(&mut weights), Tally::new(&mut odd));
    }
    assert_eq!(weights.iter().sum::<f32>(), 10_000.0);
    for device in devices().await? {
        let mut found = (vec![1; 256], vec![0.0; 7], vec![0]);
        histogram(&bytes, &mut found.0).on(&device).await?;
        weigh(&bytes, &mut found.1, &mut found.2).on(&device).await?;
        assert_eq!(found, (counts.clone(), weights.clone(), odd.clone()));
    }
    Ok(())
}

#[offload(kernel)]
fn bounds(x: &u32, extremes: &[AtomicI64]) {
    let mixed = scramble(*x) as i64 - (1 << 31);
    extremes[0].fetch_min(mixed, Ordering::Relaxed);
    extremes[1].fetch_max(mixed, Ordering::Relaxed);
}

#[offload(kernel)]
fn keep_even(x: &u32, state: &[AtomicU32], kept: Scatter<u32>) {
    if x.is_multiple_of(2) {
        kept.set(state[0].fetch_add(1, Ordering::Relaxed) as usize, *x);
    }
    loop {
        let seen = state[1].load(Ordering::Relaxed);
        if state[1].compare_exchange(seen, seen + 3, Ordering::Relaxed, Ordering::Relaxed).is_ok() {
            break;
        }
    }
}

#[tokio::test]
async fn atomics_lose_no_update() -> Result<()> {
    let numbers: Vec<u32> = (0..1000).collect();
    let mixed = || numbers.iter().map(|&x| i64::from(scramble(x)) - (1 << 31));
    for device in devices().await? {
        let (mut extremes, mut state, mut kept) = (vec![0i64; 2], vec![0u32; 2], vec![0; 500]);
        bounds(&numbers, &mut extremes).on(&device).await?;
        assert_eq!((Some(extremes[0]), Some(extremes[1])), (mixed().min(), mixed().max()));
        keep_even(&numbers, &mut state, &mut kept).on(&device).await?;
        kept.sort_unstable();
        assert_eq!((state, kept), (vec![500, 3000], (0..1000).step_by(2).collect()));
    }
    Ok(())
}

#[offload(kernel)]
fn total_by_class(
    class: &u8,
    point: &[u16; 3],
    totals: Tally<[u16; 3]>,
    wide: Tally<[[u64; 1]; 2]>,
) {
    totals.add(*class as usize, *point);
    wide.add(point[0] as usize % wide.len(), [[1], [point[1] as u64]]);
}

#[tokio::test]
async fn a_tally_of_arrays_adds_element_by_element() -> Result<()> {
    let mut random = Random(8);
    let classes: Vec<_> = (0..331).map(|_| random.below(5) as u8).collect();
    let points = random.samples::<[u16; 3]>(331);
    // The second is too long for a GPU's local memory.
    let start = (vec![[7u16; 3]; 5], vec![[[1u64]; 2]; 600]);
    let mut expected = start.clone();
    for (&class, point) in classes.iter().zip(&points) {
        let (total, wide) =
            (&mut expected.0[class as usize], &mut expected.1[point[0] as usize % 600]);
        *total = std::array::from_fn(|i| total[i].wrapping_add(point[i]));
        *wide = [[wide[0][0] + 1], [wide[1][0] + point[1] as u64]];
    }
    for device in devices().await? {
        let mut found = start.clone();
        total_by_class(&classes, &points, &mut found.0, &mut found.1).on(&device).await?;
        assert_eq!(found, expected);
        let beyond =
            total_by_class(&[5], &points[..1], &mut found.0, &mut found.1).on(&device).await;
        assert!(beyond.unwrap_err().to_string().contains("the len is 5 but the index is 5"));
    }
    Ok(())
}
