//! Sizes and types at which a launch takes another path.

use outboard::{Element, Group, Item, Result, Scatter, Tally, offload};

use crate::{agree, gpus, skip, words};

#[offload(kernel)]
fn mix(byte: &u8, triple: &[u16; 3], word: &mut u32) {
    *word = word.rotate_left(*byte as u32) ^ triple[0] as u32 ^ (triple[2] as u32) << 16;
}

#[tokio::test]
async fn views_at_any_alignment_leave_their_neighbours_alone() -> Result<()> {
    let bytes: Vec<_> = words(9000).into_iter().map(|it| it as u8).collect();
    let triples: Vec<_> =
        words(9000).into_iter().map(|it| [it as u16, 0, (it >> 16) as u16]).collect();
    for (start, len) in [(0, 8192), (0, 8191), (1, 4099), (16, 4113), (4, 15)] {
        agree(async |device| {
            let (bytes, triples) = (device.upload(&bytes).await?, device.upload(&triples).await?);
            let (mut all, part) = (device.upload(words(9000)).await?, start..start + len);
            mix(bytes.slice(part.clone()), triples.slice(part.clone()), &mut all.slice_mut(part))
                .await?;
            all.read().await
        })
        .await?;
    }
    Ok(())
}

#[offload(kernel)]
fn place(at: Item, #[out] out: &mut [u32; 3]) {
    *out = [at.x as u32, at.y as u32, at.z as u32];
}

#[offload(kernel, group = [1, 1, 1], reduce = sum)]
fn group_number(group: Group, at: Item) -> u64 {
    let places = group.each(|_| (at.y + 3 * at.z) as u64);
    places[0] ^ group.index as u64
}

#[tokio::test]
async fn grids_of_any_proportions_are_covered() -> Result<()> {
    for grid in [
        [1, 1, 1],
        [1025, 3, 2],
        [3, 700, 1],
        [1, 1, 9000],
        [5, 7, 300],
        [4097, 1, 1],
        [513, 9, 1],
        [33, 2, 1],
    ] {
        agree(async |device| {
            let mut out = vec![[9; 3]; grid.iter().product()];
            place(&mut out).grid(grid).on(device).await.map(|()| out)
        })
        .await?;
    }
    for beyond_one_launch in [[1, 70_000, 1], [1, 2, 66_000]] {
        agree(async |device| group_number().grid(beyond_one_launch).on(device).await).await?;
    }
    Ok(())
}

#[offload(kernel)]
fn count_up(at: Item, count: &mut u8) {
    for step in 0..at.x % 3 + 1 {
        *count += (step + at.x + at.y) as u8;
    }
}

#[tokio::test]
async fn threads_that_take_several_looping_items_take_each_once() -> Result<()> {
    agree(async |device| {
        let mut counts = device.zeros::<u8>(2899 * 2897).await?;
        count_up(&mut counts).grid([2899, 2897]).await?;
        counts.into_vec().await
    })
    .await
}

#[offload(kernel, reduce = sum)]
fn harmonic(at: Item) -> f32 {
    1.0 / (at.index % 1000 + 1) as f32
}

/// Its loop gives each thread one item, so that the partial results need folding twice.
#[offload(kernel, reduce = sum)]
fn spread(at: Item) -> [f32; 70] {
    let mut bins = [0.0; 70];
    for step in 0..2 {
        bins[(at.index + step) % 70] = 1.0 / (at.index + 1) as f32;
    }
    bins
}

#[tokio::test]
async fn the_tree_is_the_same_at_the_edges_of_blocks() -> Result<()> {
    for len in [0, 255, 256, 2047, 2048, 2049, (1 << 23) - 1, 1 << 23] {
        agree(async |device| harmonic().grid([len]).on(device).await.map(f32::to_bits)).await?;
    }
    for len in [0, 300, 5000] {
        agree(async |device| spread().grid([len]).on(device).await).await?;
    }
    Ok(())
}

#[offload(helper)]
fn checked_sum(a: u32, b: u32) -> u32 {
    assert!(a + b < 5000, "too much");
    a + b
}

#[offload(kernel, reduce = checked_sum, identity = 0)]
fn count(one: &u32) -> u32 {
    *one
}

#[tokio::test]
async fn combining_fails_only_on_the_tree() -> Result<()> {
    // Any of the items being combined may be blamed.
    let message = |error: outboard::Error| error.message().to_owned();
    for ones in [
        vec![1; 4999],
        vec![1; 5000],
        vec![150; 33],
        [vec![0; 8], vec![4000], vec![0; 300]].concat(),
    ] {
        agree(async |device| Ok(count(&ones).on(device).await.map_err(message))).await?;
    }
    Ok(())
}

#[offload(kernel)]
fn look_up(table: [u64; 600], flag: bool, word: &mut u32) {
    *word = table[*word as usize % 600] as u32 + flag as u32;
}

#[tokio::test]
async fn values_too_large_for_parameters_arrive() -> Result<()> {
    agree(async |device| {
        let mut all = words(100);
        look_up(std::array::from_fn(|at| 7 * at as u64), true, &mut all)
            .on(device)
            .await
            .map(|()| all)
    })
    .await
}

#[derive(
    Clone, Copy, Debug, PartialEq, Element, outboard::bytemuck::Pod, outboard::bytemuck::Zeroable,
)]
#[bytemuck(crate = "outboard::bytemuck")]
#[repr(C)]
struct Trio(u32, u32, u32);

#[offload(kernel)]
fn contend(at: Item, out: Scatter<Trio>) {
    let me = at.index as u32 + 1;
    out.set(at.index % 3, Trio(me, me, me));
}

#[tokio::test]
async fn a_scattered_struct_is_never_torn() -> Result<()> {
    agree(async |device| {
        let mut out = vec![Trio(0, 0, 0); 4];
        contend(&mut out).grid([50_000]).on(device).await?;
        Ok(out.iter().map(|&Trio(a, b, c)| (a == b && b == c, a > 0)).collect::<Vec<_>>())
    })
    .await
}

#[offload(kernel, reduce = sum)]
fn tally(word: &u32, bytes: Tally<u8>, shorts: Tally<i16>, longs: Tally<i64>) -> u32 {
    bytes.add(*word as usize % bytes.len(), 3);
    shorts.add(*word as usize % shorts.len(), -7);
    longs.add(*word as usize % longs.len(), -(*word as i64));
    *word
}

#[tokio::test]
async fn tallies_of_any_width_and_length_wrap() -> Result<()> {
    for bins in [3, 5001] {
        agree(async |device| {
            let mut bytes = device.upload(vec![250u8; bins + 2]).await?;
            let (mut shorts, mut longs) = (vec![1; bins], vec![2; bins]);
            let sum = tally(words(40_000), &mut bytes.slice_mut(1..=bins), &mut shorts, &mut longs)
                .await?;
            Ok((sum, bytes.read().await?, shorts, longs))
        })
        .await?;
    }
    Ok(())
}

#[offload(kernel, group = [512])]
fn reverse(group: Group, run: &mut [u32; 30]) {
    let runs = group.each(|_| *run);
    group.each(|t| *run = runs[511 - t.index]);
}

#[tokio::test]
async fn a_group_gets_more_than_the_plain_limit_of_local_memory() -> Result<()> {
    if gpus().await?.iter().any(|gpu| gpu.info().local_memory < 60 << 10) {
        skip("a device has less than 60 KiB of local memory");
        return Ok(());
    }
    agree(async |device| {
        let mut all = words(30 * 1024);
        reverse(&mut all).on(device).await.map(|()| all)
    })
    .await
}

#[tokio::test]
async fn transfers_and_fills_of_many_pieces_are_whole() -> Result<()> {
    for len in [(1 << 18) + 1, 3 << 18, (27 << 18) - 5] {
        agree(async |device| {
            let mut buffer = device.upload(words(len)).await?;
            buffer.slice_mut(7..len / 3).fill(0x0102_0102).await?;
            let mut triples = device.zeros::<[u8; 3]>(len).await?;
            triples.slice_mut(1..len - 1).fill([1, 2, 3]).await?;
            Ok((buffer.read().await?, triples.read().await?))
        })
        .await?;
    }
    Ok(())
}
