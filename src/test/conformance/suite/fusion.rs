//! Fused kernels give the results and failures of separate launches.

use outboard::ErrorKind::{Cancelled, Dependency, Panicked, Poisoned};
use outboard::{Cache, Device, Event, Fusion, Item, Result, offload};

use super::crates::*;
use super::harness::{Fails, assert_mentions, poison};
use super::kernels::{add, add_into, append, fail_from, gather, number, numbers, sum};

cases! {
    results_are_those_of_separate_launches,
    a_kernel_that_reads_other_items_waits_for_them_all,
    each_kernel_keeps_its_own_failure,
    earlier_poison_fails_only_the_kernel_that_reads_it,
    a_cancelled_kernel_poisons_only_what_depends_on_it,
    cache_hints_change_no_result,
}

const POLICIES: [Fusion; 3] = [Fusion::Auto, Fusion::Always, Fusion::Never];

/// Large enough to be fused unasked, and no whole number of tiles.
const LEN: usize = 300_007;

#[offload(kernel, reduce = sum)]
fn harmonic(x: &u32) -> f32 {
    1.0 / (1.0 + *x as f32)
}

#[offload(kernel)]
fn add_row(at: Item, #[row] row: &[u32], y: &mut u32) {
    *y += row[0] + row[1] + at.y as u32;
}

async fn results_are_those_of_separate_launches(device: Device) -> Result<()> {
    for len in [0, 1, 63, 5000, LEN] {
        let mut seen = Vec::new();
        for policy in POLICIES {
            let (mut x, mut y) = (device.zeros::<u32>(len).await?, device.zeros(len).await?);
            let rows = device.upload(numbers(2 * len)).await?;
            let (before, after) = policy.scope(|| {
                number(&mut x).signal();
                append(3, &mut x).signal();
                let before = harmonic(&x).signal();
                add_into(&x, &mut y).signal();
                add_row(rows.rows(2), &mut y).grid([1, len]).signal();
                add(1, &mut x).signal();
                (before, sum(&y).signal())
            });
            let (x, y) = (x.read().await?, y.read().await?);
            assert!(x.iter().zip(0..).all(|(x, index)| *x == index * 10 + 4));
            assert!(y.iter().zip(0..).all(|(y, index)| *y == index * 15 + 4));
            seen.push((before.await?.to_bits(), after.await?));
        }
        assert!(seen.iter().all(|it| *it == seen[0]), "{seen:?}");
    }
    Ok(())
}

async fn a_kernel_that_reads_other_items_waits_for_them_all(device: Device) -> Result<()> {
    let reversed = device.upload(Vec::from_iter((0..LEN as u32).rev())).await?;
    let (mut x, mut y) = (device.zeros::<u32>(LEN + 1).await?, device.zeros(LEN).await?);
    let mut total = device.zeros::<u32>(1).await?;
    Fusion::Always.scope(|| {
        number(&mut x.slice_mut(..LEN)).signal();
        gather(&reversed, x.slice(..LEN), &mut y).signal();
        add(1, &mut x.slice_mut(..LEN)).signal();
        add_into(x.slice(1..), &mut y).signal();
        sum(&reversed).store(&mut total).signal();
    });
    let y = y.read().await?;
    assert!(y[..LEN - 1].iter().all(|y| *y == LEN as u32 + 1) && y[LEN - 1] == 0);
    assert_eq!(total.read().await?, [(LEN * (LEN - 1) / 2) as u32]);
    Ok(())
}

async fn each_kernel_keeps_its_own_failure(device: Device) -> Result<()> {
    for policy in POLICIES {
        let [x, y, z] = [(); 3].map(|()| device.zeros::<u32>(LEN));
        let (mut x, mut y, mut z) = futures::try_join!(x, y, z)?;
        let (first, late, early, after, healed, last) = policy.scope(|| {
            let first = add(1, &mut x).signal();
            add_into(&x, &mut z).signal();
            let late = fail_from(LEN - 9, &mut x).label("late").signal();
            let early = fail_from(5, &mut x).signal();
            let after = add(1, &mut y).after(&late).signal();
            (first, late, early, after, number(&mut x).signal(), add_into(&x, &mut z).signal())
        });
        futures::try_join!(first, healed, last)?;
        assert_eq!(late.await.fails(Panicked).item(), Some(LEN - 9));
        assert_mentions(early.await.fails(Poisoned), &["late"]);
        after.await.fails(Dependency);
        y.read().await.fails(Poisoned);
        assert!(z.read().await?.iter().zip(1..).all(|(z, expected)| *z == expected));
    }
    Ok(())
}

async fn earlier_poison_fails_only_the_kernel_that_reads_it(device: Device) -> Result<()> {
    let (mut x, mut y) = (device.zeros::<u32>(LEN).await?, device.zeros::<u32>(LEN).await?);
    poison(y.slice_mut(..1)).await;
    let (first, fed) =
        Fusion::Always.scope(|| (add(1, &mut x).signal(), add_into(&x, &mut y).signal()));
    assert_mentions(fed.await.fails(Poisoned), &["culprit"]);
    first.await
}

async fn a_cancelled_kernel_poisons_only_what_depends_on_it(device: Device) -> Result<()> {
    let [x, y, z] = [(); 3].map(|()| device.zeros::<u32>(LEN));
    let ((mut x, mut y, mut z), (trigger, go)) = (futures::try_join!(x, y, z)?, Event::manual());
    add(1, &mut x).after(go).signal();
    let cancelled = add_into(&x, &mut y).signal();
    let (fed, last) = (add_into(&y, &mut z).signal(), add(1, &mut x).signal());
    cancelled.cancel();
    trigger.fire();
    cancelled.await.fails(Cancelled);
    fed.await.fails(Poisoned);
    last.await?;
    assert_eq!(x.read().await?, vec![2; LEN]);
    Ok(())
}

async fn cache_hints_change_no_result(device: Device) -> Result<()> {
    for (hint, len) in
        [Cache::Preload, Cache::Stream].map(|it| [0, 3, LEN].map(|n| (it, n))).concat()
    {
        let (mut x, mut y) = (device.zeros::<u32>(len).await?, device.zeros(len).await?);
        number(&mut x).cache(hint).await?;
        gather(&x, &x, &mut y).cache(hint).await?;
        assert_eq!(y.read().cache(hint).await?, numbers(len));
    }
    Ok(())
}
