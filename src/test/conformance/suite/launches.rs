//! Each kind of parameter, grid and result reaches the device and comes back.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use outboard::test::skip;
use outboard::{Device, Item, Result, Scatter, Tally, offload};

use super::kernels::{add, add_into, count, gather, number, numbers, sum};

cases! {
    every_item_runs_once,
    host_data_serves_as_input_and_output,
    a_grid_gives_items_their_position,
    an_output_starts_zeroed,
    rows_and_chunks_belong_to_their_item,
    scatters_tallies_and_atomics_write_anywhere,
    store_leaves_a_result_on_the_device,
    offsets_beyond_two_to_the_31_are_right,
    items_beyond_two_to_the_31_are_right,
}

async fn every_item_runs_once(device: Device) -> Result<()> {
    for len in [1, 15, 64, 65, 1023, 70_001] {
        let mut buffer = device.upload(vec![7; len + 2]).await?;
        let mut inside = buffer.slice_mut(1..=len);
        number(&mut inside).await?;
        add(1, &mut inside).await?;
        let expected = [&[7], &numbers(len + 1)[1..], &[7]].concat();
        assert!(buffer.read().await? == expected, "{len} items");
        assert_eq!(count().grid(len).on(&device).await?, len as u64);
    }
    Ok(())
}

async fn host_data_serves_as_input_and_output(device: Device) -> Result<()> {
    let mut host = [10, 20, 30];
    let buffer = device.upload(numbers(3)).await?;
    add_into(&buffer, &mut host).await?;
    add_into(vec![1, 1, 1], &mut host).on(&device).await?;
    assert_eq!(host, [11, 22, 33]);
    let mut picked = vec![9; 2];
    gather(Arc::<[u32]>::from([2, 0]), &host, &mut picked).on(&device).await?;
    assert_eq!((picked, sum(buffer).await?), (vec![33, 11], 3));
    Ok(())
}

async fn a_grid_gives_items_their_position(device: Device) -> Result<()> {
    #[offload(kernel)]
    fn locate(at: Item, #[out] place: &mut [u32; 4]) {
        let extents = (at.width * 100 + at.height) * 100 + at.depth;
        *place = [at.x as u32, at.y as u32, at.z as u32, extents as u32];
    }
    let mut places = device.zeros::<[u32; 4]>(67 * 5 * 3).await?;
    locate(&mut places).grid([67, 5, 3]).await?;
    for (index, place) in (0..).zip(places.read().await?) {
        assert_eq!(place, [index % 67, index / 67 % 5, index / 335, 670_503]);
    }
    Ok(())
}

async fn an_output_starts_zeroed(device: Device) -> Result<()> {
    #[offload(kernel)]
    fn mark_odd(at: Item, #[out] y: &mut u32) {
        if at.index % 2 == 1 {
            *y += 1;
        }
    }
    let (mut buffer, mut host) = (device.upload(vec![9; 4]).await?, [9; 4]);
    mark_odd(&mut buffer).await?;
    mark_odd(&mut host).on(&device).await?;
    assert_eq!((buffer.read().await?, host), (vec![0, 1, 0, 1], [0, 1, 0, 1]));
    Ok(())
}

async fn rows_and_chunks_belong_to_their_item(device: Device) -> Result<()> {
    #[offload(kernel)]
    fn weigh(
        pair: &[u32; 2],
        #[row] weights: &[u32],
        #[out]
        #[row]
        out: &mut [u32],
    ) {
        out[1] = pair[0] * weights[0] + pair[1] * weights[2];
    }
    let pairs = device.upload(vec![1u32, 2, 3, 4]).await?;
    let weights = device.upload(vec![10, 0, 1, 100, 0, 2]).await?;
    let mut out = device.upload(vec![9; 4]).await?;
    weigh(&pairs, weights.rows(3), out.rows_mut(2)).await?;
    assert_eq!(out.read().await?, [0, 12, 0, 308]);
    Ok(())
}

async fn scatters_tallies_and_atomics_write_anywhere(device: Device) -> Result<()> {
    #[offload(kernel)]
    fn spread(x: &u32, reversed: Scatter<u32>, digits: Tally<u32>, most: &[AtomicU32]) {
        reversed.set(999 - *x as usize, *x);
        digits.add(*x as usize % 10, 1);
        most[0].fetch_max(*x, Ordering::Relaxed);
    }
    let mut reversed = device.upload(vec![7; 1001]).await?;
    let (mut digits, mut most) = (device.upload(vec![1; 10]).await?, [0]);
    spread(numbers(1000), &mut reversed, &mut digits, &mut most).await?;
    assert_eq!(reversed.read().await?, Vec::from_iter((0..1000).rev().chain([7])));
    assert_eq!((digits.read().await?, most), (vec![101; 10], [999]));
    Ok(())
}

async fn store_leaves_a_result_on_the_device(device: Device) -> Result<()> {
    let (values, mut totals) = (device.upload(numbers(100)).await?, device.zeros(3).await?);
    sum(&values).store(&mut totals.slice_mut(1..2)).signal();
    add(1, &mut totals).signal();
    assert_eq!(totals.read().await?, [1, 4951, 1]);
    let mut host = [0];
    sum(&values).store(&mut host).await?;
    assert_eq!(host, [4950]);
    Ok(())
}

const HUGE: usize = (1 << 31) + (1 << 20);

fn has_room_for_huge(device: &Device) -> bool {
    let has_room = device.memory().free >= 2 * HUGE;
    if !has_room {
        skip("it has under 4 GiB of memory");
    }
    has_room
}

/// A few items with long rows, which even an unoptimised build gets through.
async fn offsets_beyond_two_to_the_31_are_right(device: Device) -> Result<()> {
    #[offload(kernel)]
    fn mark_end(at: Item, table: &[u8], #[row] row: &mut [u8]) {
        row[row.len() - 1] = table[at.index % 3];
    }
    #[offload(kernel)]
    fn pick(index: &u64, all: &[u8], #[out] picked: &mut u8) {
        *picked = all[*index as usize];
    }
    if !has_room_for_huge(&device) {
        return Ok(());
    }
    let mut all = device.zeros::<u8>(HUGE).await?;
    mark_end(&[1, 2, 3], all.rows_mut(1 << 20)).await?;
    let mut picked = [0; 2];
    pick([(1u64 << 31) - 1, HUGE as u64 - 1], &all, &mut picked).await?;
    assert_eq!((picked, all.slice(HUGE - 2..).read().await?), ([2, 3], vec![0, 3]));
    Ok(())
}

async fn items_beyond_two_to_the_31_are_right(device: Device) -> Result<()> {
    #[offload(kernel)]
    fn stripe(at: Item, table: &[u8], #[out] y: &mut u8) {
        *y = table[(at.index >> 31) * 2 + at.index % 2];
    }
    if cfg!(debug_assertions) && device.info().runs_rust {
        skip("two billion items need `--release`");
    } else if device.info().spec.starts_with("vortex") {
        skip("Vortex refuses so many items");
    } else if has_room_for_huge(&device) {
        let mut all = device.zeros::<u8>(HUGE).await?;
        stripe(&[1, 2, 3, 4], &mut all).await?;
        assert_eq!(all.slice((1 << 31) - 2..(1 << 31) + 2).read().await?, [1, 2, 3, 4]);
        assert_eq!(all.slice(HUGE - 2..).read().await?, [3, 4]);
    }
    Ok(())
}
