//! Where a call goes, and whether it is split.

use futures::StreamExt;
use outboard::{Device, ErrorKind, Event, Graph, Group, Mirror, Pool, Result, Scatter, offload};

use crate::common::{LARGE, append, launches, number, rough_sum, sims, square, total};

#[offload]
fn load(size: usize) -> Vec<u8> {
    vec![1; size]
}

#[offload(parallel)]
#[allow(clippy::ptr_arg, reason = "it is the type of the resident")]
fn look_up(#[shared] table: &Vec<u8>, index: &usize) -> u8 {
    table[*index]
}

#[offload(kernel)]
fn gather(table: &[u32], y: &mut u32) {
    *y = table[*y as usize];
}

#[offload(kernel)]
fn mark(index: &u32, marks: Scatter<u32>) {
    marks.set(*index as usize, 1);
}

#[offload(kernel, group = [64])]
fn clear(group: Group, #[out] y: &mut u32) {
    group.each(|_| *y = 0);
}

#[offload(kernel, reduce = max)]
fn largest(x: &u32) -> u32 {
    *x
}

#[outboard::test]
async fn a_pool_needs_distinct_devices(device: Device) {
    for devices in [vec![], vec![device.clone(), device]] {
        assert_eq!(Pool::new(devices).unwrap_err().kind(), ErrorKind::InvalidArgument);
    }
}

#[outboard::test(seeds = 5)]
async fn a_call_goes_to_the_shortest_queue() -> Result<()> {
    let (sims, pool) = sims(["sim"; 3]);
    let (trigger, go) = Event::manual();
    for (sim, queued) in sims.iter().zip([5, 1, 3]) {
        (0..queued).for_each(|x| drop(square(x).on(sim).after(&go).signal()));
    }
    (0..6).for_each(|x| drop(square(x).on(&pool).after(&go).signal()));
    trigger.fire();
    pool.synchronize().await?;
    assert_eq!(launches(&sims), [5; 3]);
    Ok(())
}

#[outboard::test]
async fn a_large_pool_fills_its_queues_evenly() -> Result<()> {
    let (sims, pool) = sims(["sim"; 100]);
    let (trigger, go) = Event::manual();
    let queue = |on: outboard::argument::Target| drop(largest([1]).on(on).after(&go).signal());
    sims[..50].iter().for_each(|sim| (0..3).for_each(|_| queue(sim.into())));
    (0..250).for_each(|_| queue((&pool).into()));
    trigger.fire();
    pool.synchronize().await?;
    assert!(launches(&sims).iter().all(|it| (3..=5).contains(it)), "{:?}", launches(&sims));
    Ok(())
}

#[outboard::test(seeds = 5)]
async fn a_call_follows_its_mirrors() -> Result<()> {
    let (sims, pool) = sims(["sim"; 3]);
    let (small, mut large) = (Mirror::new(vec![1; 10]), Mirror::new(vec![1; LARGE]));
    small.prefetch(&sims[1].device()).await?;
    large.prefetch(&sims[2].device()).await?;
    for _ in 0..3 {
        assert_eq!(total(&small).on(&pool).await?, 10);
    }
    // What only one device holds stays there, however long its queue, and is not split.
    (0..8).for_each(|_| drop(append(0, &mut large).on(&pool).signal()));
    gather(&small, &mut large.slice_mut(..0)).on(&pool).await?;
    assert_eq!(largest(&large).on(&pool).await?, 100_000_000);
    assert_eq!(launches(&sims), [0, 4, 9]);
    assert_eq!((small.traffic().uploaded, large.traffic().downloaded), (40, 0));
    Ok(())
}

#[outboard::test(seeds = 5)]
async fn readers_of_a_mirror_spread_once_its_holder_is_busy() -> Result<()> {
    let (sims, pool) = sims(["sim?cores=2"; 3]);
    let (table, (trigger, go)) = (Mirror::new(vec![1; 10]), Event::manual());
    (0..30).for_each(|_| drop(total(&table).on(&pool).after(&go).signal()));
    trigger.fire();
    pool.synchronize().await?;
    assert_eq!((launches(&sims), table.traffic().uploaded), ([10; 3], 3 * 40));
    Ok(())
}

#[outboard::test]
async fn many_holders_of_a_mirror_share_its_readers() -> Result<()> {
    let (sims, pool) = sims(["sim"; 24]);
    let (table, (trigger, go)) = (Mirror::new(vec![1; 10]), Event::manual());
    for sim in sims.iter().step_by(2) {
        table.prefetch(&sim.device()).await?;
    }
    (0..36).for_each(|_| drop(total(&table).on(&pool).after(&go).signal()));
    trigger.fire();
    pool.synchronize().await?;
    assert_eq!(launches(&sims), [3, 0].repeat(12)[..]);
    Ok(())
}

#[outboard::test(seeds = 3)]
async fn buffers_and_residents_pin_a_call(outsider: Device) -> Result<()> {
    let (sims, pool) = sims(["sim"; 3]);
    let mut y = sims[1].device().zeros::<u32>(LARGE).on(&pool).await?;
    number(&mut y).on(&pool).await?;
    assert_eq!(y.read().on(&pool).await?[LARGE - 1], LARGE as u32 - 1);
    assert_eq!(launches(&sims), [0, 1, 0]);

    let table = load(4).keep().on(&pool).await?;
    let before = launches(&sims);
    for _ in 0..3 {
        assert_eq!(look_up(&table, vec![3; 100]).on(&pool).await?, [1; 100]);
    }
    let mut added: [_; 3] = std::array::from_fn(|at| launches(&sims)[at] - before[at]);
    added.sort_unstable();
    assert_eq!(added, [0, 0, 3]);

    let mut foreign = outsider.upload(vec![1]).await?;
    let refusal = append(1, &mut foreign).on(&pool).await.unwrap_err();
    assert!(refusal.message().contains("not in the pool"), "{refusal}");
    assert_eq!(foreign.read().await?, [1]);
    Ok(())
}

#[outboard::test]
async fn a_call_goes_only_where_it_can_run() -> Result<()> {
    let (sims, pool) = sims(["sim?runs_rust=false", "sim"]);
    for x in 0..4 {
        assert_eq!(square(x).on(&pool).await?, x * x);
    }
    assert_eq!(launches(&sims), [0, 4]);
    let refusal = square(2).on(Pool::new([sims[0].device()])?).await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Unsupported);
    Ok(())
}

#[outboard::test]
async fn a_call_passes_over_a_full_queue_and_too_small_a_memory() -> Result<()> {
    let (sims, pool) = sims(["sim?queue=1&memory=1KiB", "sim"]);
    for _ in 0..2 {
        assert_eq!(total(&Mirror::new(vec![1; 300])).on(&pool).await?, 300);
    }
    let (trigger, go) = Event::manual();
    (0..6).for_each(|x| drop(square(x).on(&pool).after(&go).signal()));
    trigger.fire();
    pool.synchronize().await?;
    assert_eq!(launches(&sims), [1, 7]);
    Ok(())
}

#[outboard::test]
async fn a_part_fits_its_devices_memory() -> Result<()> {
    let (sims, pool) = sims(["sim?memory=16KiB"; 2]);
    let (profile, mut y) = (sims[0].device().profile(), Mirror::new(vec![1; LARGE]));
    append(2, &mut y).on(&pool).await?;
    assert_eq!(y.read().await?, [12; LARGE]);
    profile.stop();
    let sizes: Vec<_> = profile.map(|record| record.launch.bytes_in).collect().await;
    assert_eq!(sizes.iter().max(), Some(&(8 << 10)));
    Ok(())
}

#[outboard::test(seeds = 3)]
async fn a_device_too_small_for_a_whole_input_is_left_out() -> Result<()> {
    let (sims, pool) = sims(["sim?memory=64KiB", "sim", "sim"]);
    let (table, mut y) = (vec![1; LARGE], vec![0; LARGE]);
    for pool in [pool.clone(), pool.with_retries(1)] {
        gather(&table, &mut y).on(&pool).await?;
        gather(&Mirror::new(table.clone()), &mut y).on(&pool).await?;
        for _ in &sims {
            assert_eq!(total(&table).on(&pool).await?, LARGE as u32);
        }
    }
    let [small, first, second] = launches(&sims);
    assert!(small == 0 && first > 4 && second > 4 && y == table, "{:?}", launches(&sims));
    Ok(())
}

#[outboard::test(seeds = 1)]
async fn a_light_kernel_is_split_from_a_million_items() -> Result<()> {
    let (sims, _) = sims(["sim"; 2]);
    let pool = Pool::new(sims.iter().map(|sim| sim.device()))?;
    rough_sum().grid(999_999).on(&pool).await?;
    assert_eq!(launches(&sims).iter().sum::<u64>(), 1);
    rough_sum().grid(1_000_000).on(&pool).await?;
    assert!(launches(&sims).iter().all(|launches| *launches > 1));
    Ok(())
}

#[outboard::test]
async fn only_large_launches_of_independent_items_are_split() -> Result<()> {
    let (sims, pool) = sims(["sim"; 2]);
    let count = || launches(&sims).iter().sum::<u64>();
    let mut y = vec![0; LARGE];
    number(&mut y[1..]).on(&pool).await?;
    clear(&mut y).on(&pool).await?;
    mark(&y, &mut [0]).on(&pool).await?;
    number(&mut y).on(pool.clone().split_from(usize::MAX)).await?;
    number(&mut []).on(pool.clone().split_from(0)).await?;
    assert_eq!(count(), 5);

    let (mut graph, mut z) = (Graph::new(), Mirror::new(vec![0; LARGE]));
    graph.add(append(1, &mut z).on(&pool))?;
    graph.replay(2).on(&pool).await?;
    assert_eq!((count(), z.read().await?[LARGE - 1]), (7, 11));

    let before = launches(&sims);
    number(&mut y).on(&pool).await?;
    assert!(launches(&sims).iter().zip(before).all(|(now, before)| *now > before + 1));
    Ok(())
}

#[outboard::test(seeds = 3)]
async fn a_whole_input_is_sent_to_each_device_once() -> Result<()> {
    let (sims, pool) = sims(["sim"; 2]);
    let uploaded = || sims.iter().map(|sim| sim.usage().uploaded as usize / 4).sum::<usize>();
    let table = Vec::from_iter(1..=5000u32);
    let mut y = vec![0; LARGE];
    gather(&table, &mut y).on(&pool).await?;
    assert_eq!(uploaded(), LARGE + 2 * 5000);

    // A mirror's copies also serve later launches, until it is written.
    let mut table = Mirror::new(table);
    gather(&table, &mut y).on(&pool).await?;
    gather(&table, &mut y).on(&pool).await?;
    assert_eq!((uploaded(), &y), (3 * LARGE + 4 * 5000, &vec![3; LARGE]));

    let (mut y, (trigger, go)) = (Mirror::new(y), Event::manual());
    gather(&table, &mut y).on(&pool).after(go).signal();
    append(7, &mut table).on(&sims[0]).signal();
    sims[0].device().synchronize().await?;
    trigger.fire();
    assert_eq!((y.read().await?, table.read().await?[3]), (vec![4; LARGE], 47));
    Ok(())
}

#[outboard::test(seeds = 3)]
async fn parts_use_per_item_mirrors_that_their_devices_hold() -> Result<()> {
    let (sims, pool) = sims(["sim"; 2]);
    let x = Mirror::from_iter(0..LARGE as u32);
    for sim in &sims {
        x.prefetch(&sim.device()).await?;
    }
    assert_eq!(largest(&x).on(&pool).await?, LARGE as u32 - 1);
    for sim in &sims {
        assert!(sim.usage().launches > 1 && sim.usage().uploaded == 4 * LARGE as u64);
    }
    Ok(())
}
