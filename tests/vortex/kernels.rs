//! Kernels whose threads disagree, meet and share.

use std::sync::atomic::{AtomicI64, AtomicU32, Ordering::Relaxed};

use outboard::profile::{Counter, Counting, Register};
use outboard::{Device, ErrorKind, Group, Item, Result, Scatter, Tally, offload};

use crate::support::{agree, memory_end, words};

cases!(
    compiled: each_thread_takes_its_own_way,
    the_lowest_fault_is_found_whichever_thread_has_it,
    a_reduction_has_the_bits_of_the_tree,
    a_tiled_product_covers_a_ragged_grid,
    groups_of_any_size_meet_at_barriers,
    tiles_beyond_what_simx_has_stay_apart,
    a_fault_in_a_phase_stops_its_group,
    atomics_tallies_and_scatters_lose_nothing,
    a_large_array_gets_a_large_stack,
    buffers_may_be_at_high_addresses,
    every_thread_works_and_is_counted,
    a_record_has_the_counts_of_its_own_launch,
    a_grid_beyond_32_bits_is_refused,
    a_group_beyond_a_core_is_refused,
    the_process_may_end_while_a_kernel_runs,
);

#[offload(kernel)]
fn collatz(start: &u32, #[out] steps: &mut u32) {
    let mut n = (*start % 200) as u64 + 1;
    while n != 1 {
        n = if n % 2 == 0 { n / 2 } else { 3 * n + 1 };
        *steps += 1;
        if n > 5000 {
            return;
        }
    }
}

async fn each_thread_takes_its_own_way(device: Device) -> Result<()> {
    for len in [1, 3, 17, 70] {
        agree(&device, async |device| {
            let mut steps = device.zeros(len).await?;
            collatz(words(len), &mut steps).await?;
            steps.read().await
        })
        .await?;
    }
    Ok(())
}

async fn the_lowest_fault_is_found_whichever_thread_has_it(device: Device) -> Result<()> {
    #[offload(kernel, reduce = sum)]
    fn gather(at: Item, from: usize, all: &[u32]) -> u32 {
        // Its low half alone is in bounds.
        if at.index >= from && at.index % 3 == 0 {
            all[(1 << 32) + at.index]
        } else {
            all[at.index]
        }
    }

    for from in [0, 20, 97] {
        let work = async |device: &Device| gather(from, words(100)).grid([100]).on(device).await;
        assert_eq!(agree(&device, work).await.unwrap_err().item(), Some(from.next_multiple_of(3)));
    }
    agree(&device, async |it| gather(100, words(100)).grid([100]).on(it).await).await.map(drop)
}

async fn a_reduction_has_the_bits_of_the_tree(device: Device) -> Result<()> {
    #[offload(kernel, reduce = sum)]
    fn total(x: &u32) -> f32 {
        *x as i32 as f32 / 7.0
    }

    for len in [0, 1, 8, 127, 128, 1500] {
        agree(&device, async |it| total(words(len)).on(it).await.map(f32::to_bits)).await?;
    }
    Ok(())
}

async fn a_tiled_product_covers_a_ragged_grid(device: Device) -> Result<()> {
    #[offload(kernel, group = [4, 4])]
    fn product(group: Group, at: Item, inner: usize, a: &[u32], b: &[u32], #[out] c: &mut u32) {
        for k in (0..inner).step_by(4) {
            let left = group.each(|t| {
                if at.y < at.height && k + t.x < inner { a[at.y * inner + k + t.x] } else { 0 }
            });
            let right = group.each(|t| {
                if at.x < at.width && k + t.y < inner { b[(k + t.y) * at.width + at.x] } else { 0 }
            });
            group.each(|t| {
                for i in 0..4 {
                    *c += left[[i, t.y]] * right[[t.x, i]];
                }
            });
        }
    }

    let work = async |device: &Device| {
        let mut c = device.zeros(9 * 7).await?;
        product(10, words(7 * 10), words(10 * 9), &mut c).grid([9, 7]).await?;
        c.read().await
    };
    agree(&device, work).await.map(drop)
}

/// Each item ends with its group's sum up to it. Those at `bad` fail in the second phase.
#[offload(kernel, group = [SIZE], reduce = max)]
fn scan<const SIZE: usize>(group: Group, at: Item, bad: usize, x: &mut u32) -> u32 {
    let mut sums = group.each(|_| *x);
    let mut reach = 1;
    while reach < SIZE {
        sums = group.each(|t| {
            assert!(at.x != bad, "item {} is bad", at.x);
            if t.x >= reach { sums[t.x] + sums[t.x - reach] } else { sums[t.x] }
        });
        reach *= 2;
    }
    group.each(|t| *x = sums[t.x]);
    sums[SIZE - 1]
}

async fn scans_agree<const SIZE: usize>(device: &Device, bad: usize) -> Result<()> {
    let work = async |device: &Device| {
        let mut x = device.upload(words(41)).await?;
        Ok((scan::<SIZE>(bad, &mut x).await?, x.read().await?))
    };
    agree(device, work).await.map(drop)
}

async fn groups_of_any_size_meet_at_barriers(device: Device) -> Result<()> {
    scans_agree::<1>(&device, 99).await?;
    scans_agree::<3>(&device, 99).await?;
    scans_agree::<6>(&device, 99).await?;
    scans_agree::<11>(&device, 99).await
}

async fn a_fault_in_a_phase_stops_its_group(device: Device) -> Result<()> {
    for bad in [0, 7, 40] {
        assert_eq!(scans_agree::<11>(&device, bad).await.unwrap_err().item(), Some(bad));
    }
    scans_agree::<11>(&device, 99).await
}

async fn tiles_beyond_what_simx_has_stay_apart(device: Device) -> Result<()> {
    #[offload(kernel, group = [16])]
    fn mirror<const N: usize>(group: Group, x: &mut u32) {
        let tile = group.each(|_| [*x; N]);
        group.each(|t| *x = tile[15 - t.x][*x as usize % N]);
    }

    let work = async |device: &Device| {
        let mut x = device.upload(words(32)).await?;
        // Too much for either build of simx, and then for the 64-bit one alone.
        mirror::<128>(&mut x).await?;
        mirror::<48>(&mut x.slice_mut(..16)).await?;
        x.read().await
    };
    agree(&device, work).await.map(drop)
}

async fn atomics_tallies_and_scatters_lose_nothing(device: Device) -> Result<()> {
    #[offload(kernel)]
    fn share(
        x: &u32,
        count: &[AtomicU32],
        least: &[AtomicI64],
        bins: Tally<u8>,
        last: Scatter<[u32; 2]>,
    ) {
        if *x % 3 != 0 {
            count[0].fetch_add(1, Relaxed);
        }
        least[0].fetch_min(*x as i32 as i64 * 999, Relaxed);
        bins.add(*x as usize % 5, 7);
        last.set(0, [*x, !*x]);
    }

    let work = async |device: &Device| {
        let (mut count, mut least, mut bins, mut last) = ([0], [0], [0; 5], [[0; 2]]);
        share(words(60), &mut count, &mut least, &mut bins, &mut last).on(device).await?;
        assert_eq!(last[0][0], !last[0][1]);
        Ok((count, least, bins))
    };
    agree(&device, work).await.map(drop)
}

async fn a_large_array_gets_a_large_stack(device: Device) -> Result<()> {
    #[offload(kernel)]
    fn remember(x: &mut u32) {
        let mut seen = [*x as u64; 150];
        seen[*x as usize % 150] += 1;
        *x = (seen[0] + seen[149] + seen[(*x as usize + 150) % 150]) as u32;
    }

    let work = async |device: &Device| {
        let mut x = words(20);
        remember(&mut x).on(device).await.map(|()| x)
    };
    agree(&device, work).await.map(drop)
}

async fn buffers_may_be_at_high_addresses(device: Device) -> Result<()> {
    // On a 64-bit device the first lies across 4 GiB, and the second beyond.
    let end = memory_end(&device);
    let mut start = device.allocate::<u32>(8).at((end / 2).max(3 << 30) - 16).await?;
    let mut steps = device.allocate::<u32>(8).at(end - (1 << 28)).await?;
    start.write(Vec::from_iter(0..8)).await?;
    collatz(&start, &mut steps).await?;
    assert_eq!(steps.read().await?, [0, 1, 7, 2, 5, 8, 16, 3]);
    Ok(())
}

async fn a_record_has_the_counts_of_its_own_launch(device: Device) -> Result<()> {
    use futures::StreamExt;

    let (short, long) = (device.upload(vec![2]).await?, device.upload(vec![27]).await?);
    let (mut a, mut b) = (device.zeros(1).await?, device.zeros(1).await?);
    let profile = device.profile_next(2);
    device.count(Counting::Work).await?;
    futures::try_join!(collatz(&short, &mut a), collatz(&long, &mut b))?;
    let mut records: Vec<_> = profile.collect().await;
    records.sort_by_key(|record| record.launch.id);
    let [short, long] =
        [0, 1].map(|at| records[at].counts().unwrap().get(Counter::INSTRUCTIONS).unwrap());
    assert!(short < long, "{short} and {long}");
    assert_eq!(device.counters().await?.total().get(Counter::INSTRUCTIONS), Some(short + long));
    Ok(())
}

async fn every_thread_works_and_is_counted(device: Device) -> Result<()> {
    let info = device.info();
    let threads = info.cores * info.warps * info.lanes;
    let count = async |len| {
        device.count(Counting::Work).await?;
        collatz(vec![96; len], &mut device.zeros(len).await?).await?;
        device.counters().await
    };
    let (one, all) = (count(1).await?, count(threads).await?);
    let growth = |counter| {
        all.cores()[0].get(counter).unwrap() as f64 / one.cores()[0].get(counter).unwrap() as f64
    };
    // Threads that took turns would need as many more cycles as instructions.
    assert!(growth(Counter::INSTRUCTIONS) > 2.0 * growth(Counter::CYCLES), "{one}{all}");
    assert!(
        all.cores()
            .iter()
            .all(|core| core.get(Counter::INSTRUCTIONS) > one.total().get(Counter::INSTRUCTIONS))
    );

    let misses = Counter::new("dcache read misses");
    assert_eq!(all.total().get(misses), None);
    device.set_register(Register::<u32>::named("counter_class"), 2).await?;
    let counted = count(1).await?;
    assert!(counted.total().get(misses).is_some_and(|misses| misses < 10_000), "{counted}");
    device.set_register(Register::<u32>::named("counter_class"), 1).await?;
    let counted = count(1).await?;
    assert!(counted.total().get(Counter::new("fetches")).is_some(), "{counted}");
    device.count(Counting::Off).await?;
    collatz(vec![1], &mut device.zeros(1).await?).await?;
    assert_eq!(device.counters().await?, counted);
    Ok(())
}

async fn a_grid_beyond_32_bits_is_refused(device: Device) -> Result<()> {
    #[offload(kernel)]
    fn mark(at: Item, last: Scatter<u64>) {
        last.set(0, at.index as u64);
    }

    let mut last = device.upload(vec![7]).await?;
    let error = mark(&mut last).grid([1 << 16, 1 << 16]).await.unwrap_err();
    assert_eq!(last.read().await?, [7]);
    assert!(
        error.kind() == ErrorKind::Unsupported && error.message().contains("32 bits"),
        "{error}"
    );
    Ok(())
}

async fn a_group_beyond_a_core_is_refused(device: Device) -> Result<()> {
    let mut x = device.upload(words(41)).await?;
    assert_eq!(scan::<256>(99, &mut x).await.unwrap_err().kind(), ErrorKind::Unsupported);
    assert_eq!(x.read().await?, words(41));
    Ok(())
}

async fn the_process_may_end_while_a_kernel_runs(device: Device) -> Result<()> {
    #[offload(kernel)]
    fn churn(rounds: u64, x: &mut u32) {
        for _ in 0..rounds {
            *x = *x * *x + 1;
        }
    }

    let mut x = device.zeros(1).await?;
    let (brief, endless) = (churn(1, &mut x).signal(), churn(u64::MAX, &mut x).signal());
    brief.await?;
    assert!(!endless.is_done());
    Ok(())
}
