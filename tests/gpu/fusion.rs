//! Chains really are launched as one kernel, and give what separate launches give on `emu`.

use std::sync::mpsc;

use futures::future::join_all;
use outboard::native::Arguments;
use outboard::{Buffer, Device, ErrorKind, Fusion, Item, Result, Scatter, Tally, offload};

use crate::{agree, gpus, log, words};

#[offload(kernel)]
fn stir(salt: u32, word: &mut u32) {
    *word = word.rotate_left(3) ^ salt;
}

/// Holds back the lane of `words` until the sender is dropped, so that it finds all that follows.
pub fn hold(words: &mut Buffer<u32>) -> mpsc::Sender<()> {
    let (open, gate) = mpsc::channel::<()>();
    // SAFETY: the closure uses no handle.
    unsafe { Arguments::new().update(words).call(move |_| gate.recv().or(Ok(()))) }.signal();
    open
}

/// The lengths of those that were launched since the last call. A test has `last` to itself.
fn chains(last: &str) -> Vec<usize> {
    log::take(&["fused", &format!("last={last:?}")], "kernels")
}

/// As `agree`, and each GPU must have launched chains of these lengths that end in `last`.
async fn agree_in_chains<T: PartialEq + std::fmt::Debug>(
    last: &str,
    lengths: &[usize],
    work: impl AsyncFn(&Device) -> Result<T>,
) -> Result<()> {
    chains(last);
    agree(work).await?;
    assert_eq!(chains(last), lengths.repeat(gpus().await?.len()));
    Ok(())
}

#[offload(kernel)]
fn spread(at: Item, word: &mut u32, table: &[u32], #[out] pair: &mut [u16; 2]) {
    for step in 0..at.y % 3 {
        *word += table[(at.x + step) % table.len()];
    }
    *pair = [*word as u16, [3, 1, 4, 1][at.x % 4]];
}

#[offload(kernel)]
fn count(
    at: Item,
    word: &mut u32,
    pair: &[u16; 2],
    counts: Tally<u32>,
    reversed: Scatter<[u16; 2]>,
) {
    counts.add((pair[0] + pair[1]) as usize % 7, 1);
    *word ^= pair[1] as u32;
    reversed.set(reversed.len() - 1 - at.index, *pair);
}

#[offload(kernel)]
fn roll(word: &mut u32, #[row] row: &mut [u32]) {
    (row[0], row[1], *word) = (row[1], *word, row[0] + 1);
}

#[offload(kernel, reduce = sum)]
fn weigh(word: &u32, #[row] row: &[u32]) -> f32 {
    ((word ^ row[1]) as f32 + 1.0).ln()
}

#[tokio::test]
async fn every_kind_of_parameter_goes_through_one_kernel() -> Result<()> {
    // The second is large enough to lose checks.
    for grid @ [width, height] in [[13, 7], [300, 231]] {
        agree_in_chains("weigh", &[6], async |device| {
            let len = width * height;
            let (mut x, table) = (device.upload(words(len)).await?, device.upload(words(5)).await?);
            let (mut pairs, mut reversed) =
                (device.zeros::<[u16; 2]>(len).await?, device.zeros::<[u16; 2]>(len).await?);
            let (mut counts, mut rows) =
                (device.zeros::<u32>(7).await?, device.zeros::<u32>(2 * len).await?);
            let weight = Fusion::Always.scope(|| {
                stir(1, &mut x).signal();
                spread(&mut x, &table, &mut pairs).grid(grid).signal();
                roll(&mut x, rows.rows_mut(2)).signal();
                roll(&mut x, rows.rows_mut(2)).signal();
                count(&mut x, &pairs, &mut counts, &mut reversed).signal();
                weigh(&x, rows.rows(2)).signal()
            });
            let words = [x.read().await?, counts.read().await?, rows.read().await?];
            Ok((weight.await?.to_bits(), words, reversed.read().await?))
        })
        .await?;
    }
    Ok(())
}

#[offload(kernel)]
fn fail_at(at: Item, item: usize, word: &mut u32, #[out] copy: &mut u32) {
    assert!(at.index < item, "{} is too far", at.index);
    *word += 1;
    *copy = *word;
}

#[offload(kernel, reduce = max)]
fn divide(by: u32, word: &u32) -> u32 {
    word / by
}

#[offload(kernel)]
fn restart(at: Item, #[out] word: &mut u32) {
    *word = at.index as u32;
}

#[tokio::test]
async fn each_stage_has_its_own_fault_and_the_others_go_on() -> Result<()> {
    for (items, by) in [([900, 7, 999], 3), ([999, 999, 0], 1), ([5, 999, 999], 0), ([999; 3], 0)] {
        agree_in_chains("divide", &[7], async |device| {
            let mut x = device.zeros::<u32>(999).await?;
            let copies = items.map(|_| device.zeros::<u32>(999));
            let mut copies = futures::future::try_join_all(copies).await?;
            let (stages, last) = Fusion::Always.scope(|| {
                let stages = items.iter().zip(&mut copies).map(|(item, copy)| {
                    let stage = fail_at(*item, &mut x, copy).signal();
                    restart(&mut x).signal();
                    stage
                });
                (Vec::from_iter(stages), divide(by, &x).signal())
            });
            let fault = |it: outboard::Error| (it.kind(), it.message().to_owned(), it.item());
            let stages =
                Vec::from_iter(join_all(stages).await.into_iter().map(|it| it.map_err(fault)));
            let copies = join_all(copies.iter().map(|copy| copy.read())).await;
            let copies = Vec::from_iter(copies.into_iter().map(|it| it.map_err(|it| it.kind())));
            Ok((stages, copies, last.await.map_err(fault), x.read().await?))
        })
        .await?;
    }
    Ok(())
}

#[offload(kernel)]
fn take_from(at: Item, source: &[u32], word: &mut u32) {
    *word ^= source[source.len() - 1 - at.index];
}

#[tokio::test]
async fn a_chain_ends_where_an_item_needs_another() -> Result<()> {
    agree_in_chains("take_from", &[2, 2], async |device| {
        let (mut x, mut y) = (device.upload(words(700)).await?, device.zeros::<u32>(700).await?);
        Fusion::Always.scope(|| {
            stir(1, &mut x).signal();
            take_from(&y, &mut x).signal();
            take_from(&x, &mut y).signal();
            take_from(&x, &mut y.slice_mut(..)).signal();
            take_from(&x, &mut y.slice_mut(1..)).signal();
        });
        Ok((x.read().await?, y.read().await?))
    })
    .await
}

#[offload(kernel)]
fn raise(by: u32, word: &mut u32) {
    *word += by;
}

#[tokio::test]
async fn small_kernels_are_fused_once_they_have_come_often_and_a_cancelled_one_is_left_out()
-> Result<()> {
    let fused = || chains("raise");
    for gpu in gpus().await? {
        let (mut x, mut rounds) = (gpu.zeros::<u32>(100).await?, 0);
        let mut round = async |policy: Fusion| {
            let open = hold(&mut x);
            policy.scope(|| (0..8).for_each(|by| drop(raise(by, &mut x).signal())));
            drop(open);
            rounds += 1;
            assert_eq!(x.read().await?, [28 * rounds; 100]);
            Result::<_>::Ok(fused())
        };
        fused();
        assert_eq!(round(Fusion::Auto).await?, [0; 0], "it waited for the compiler");
        while round(Fusion::Auto).await? != [8] {}
        assert_eq!(round(Fusion::Never).await?, [0; 0]);

        let open = hold(&mut x);
        let mut chain = Vec::from_iter((0..17).map(|_| raise(1, &mut x).signal()));
        chain[8].cancel();
        drop(open);
        let after = join_all(chain.split_off(8)).await;
        futures::future::try_join_all(chain).await?;
        let kinds = Vec::from_iter(after.into_iter().map(|it| it.unwrap_err().kind()));
        assert_eq!(kinds[0], ErrorKind::Cancelled);
        assert_eq!(kinds[1..], [ErrorKind::Poisoned; 8]);
        assert_eq!(fused()[0], 8);
    }
    Ok(())
}
