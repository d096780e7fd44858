//! Counters and control registers.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier};
use std::time::{Duration, Instant};

use futures::future::try_join_all;
use outboard::kernel::LaneWidth;
use outboard::profile::{Counter, Counters, Counting, Counts, Register};
use outboard::{Device, ErrorKind, Graph, Group, Result, offload};

use crate::branches::find_warps;

#[offload(kernel)]
fn double(x: &mut u32) {
    *x *= 2;
}

#[offload(kernel, group = [8, 4])]
fn number_groups(group: Group, #[out] out: &mut u32) {
    group.each(|_| *out = group.x as u32);
}

#[offload(parallel, reduce = sum)]
fn add_up(x: &u32) -> u64 {
    u64::from(*x)
}

#[offload]
fn meet(barrier: Arc<Barrier>) {
    barrier.wait();
}

/// How many were running, this one included.
#[offload]
fn count_company(running: Arc<AtomicUsize>) -> usize {
    let company = running.fetch_add(1, SeqCst) + 1;
    (0..50).for_each(|_| std::thread::yield_now());
    running.fetch_sub(1, SeqCst);
    company
}

#[offload(parallel)]
fn thread_of_item(_: &u32) -> std::thread::ThreadId {
    std::thread::yield_now();
    std::thread::current().id()
}

fn work(counts: &Counts) -> [Option<u64>; 3] {
    [Counter::ITEMS, Counter::GROUPS, Counter::BYTES_COPIED].map(|counter| counts.get(counter))
}

/// Each kind of device that this machine has.
async fn every_kind() -> Result<Vec<Device>> {
    let kinds = Device::list().await.into_iter().map(|info| info.spec);
    try_join_all(kinds.chain(["sim".into()]).map(Device::open)).await
}

#[tokio::test]
async fn every_device_counts_items_groups_and_bytes_exactly() -> Result<()> {
    for device in every_kind().await? {
        let spec = &device.info().spec;
        let mut large = device.zeros::<u32>(100_003).await?;
        let mut copy = device.zeros::<u32>(100_003).await?;
        let mut image = device.zeros::<u32>(20 * 9).await?;
        device.count(Counting::Work).await?;
        large.fill(3).await?;
        copy.copy_from(&large).await?;
        // These two may be fused.
        let first = double(&mut large).signal();
        double(&mut large).await?;
        first.await?;
        number_groups(&mut image).grid([20, 9]).await?;
        let before = device.counters().await?;
        assert_eq!(work(before.total()), [200_006 + 180, 3 * 3, 800_024].map(Some), "{spec}");
        assert_eq!(before.total().get(Counter::ACTIVE_LANES), None);
        assert_eq!(before.total().get(Counter::INSTRUCTIONS), None);

        let mut graph = Graph::new();
        graph.add(number_groups(&mut image).grid([20, 9]))?;
        graph.replay(50).await?;
        let replayed = device.counters().await?;
        assert_eq!(work(replayed.since(&before).total()), [9000, 450, 0].map(Some), "{spec}");

        if device.info().runs_rust {
            assert_eq!(add_up(&large).await?, 12 * 100_003);
            let since = device.counters().await?.since(&replayed);
            assert_eq!(since.total().get(Counter::ITEMS), Some(100_003), "{spec}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn what_a_device_lacks_is_absent_or_refused() -> Result<()> {
    let sim = Device::open("sim").await?;
    sim.count(Counting::Work).await?;
    let counters = sim.counters().await?;
    assert!(counters.cores().is_empty());
    assert_eq!([Counter::CYCLES, Counter::IDLE].map(|it| counters.total().get(it)), [None; 2]);
    assert_eq!(counters.total().get(Counter::ITEMS), Some(0));
    let error = sim.register(Register::CORES).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert!(error.to_string().contains("no register `cores`; it has traced_lanes"), "{error}");

    if cfg!(target_os = "linux") {
        let process = Device::open("process").await?;
        let refusal = process.count(Counting::Branches).await.unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::Unsupported);
        assert_eq!(process.counters().await.unwrap_err().kind(), ErrorKind::InvalidArgument);
    }
    Ok(())
}

#[tokio::test]
async fn a_count_starts_from_zero_and_stands_still_once_stopped() -> Result<()> {
    let device = Device::open("emu").await?;
    let mut x = device.zeros::<u32>(1000).await?;
    let error = device.counters().await.unwrap_err();
    assert!(error.to_string().contains("call `count(Counting::Work)` first"), "{error}");
    for _ in 0..2 {
        device.count(Counting::Work).await?;
        double(&mut x).await?;
        device.count(Counting::Off).await?;
        let stopped = device.counters().await?;
        assert_eq!(stopped.total().get(Counter::ITEMS), Some(1000));
        double(&mut x).await?;
        assert_eq!(device.counters().await?, stopped);
    }
    assert_eq!(device.branch_trace().await.unwrap_err().kind(), ErrorKind::InvalidArgument);
    device.close().await?;
    assert_eq!(device.counters().await?.total().get(Counter::ITEMS), Some(1000));
    assert_eq!(device.count(Counting::Work).await.unwrap_err().kind(), ErrorKind::Unavailable);
    Ok(())
}

#[tokio::test]
async fn each_core_is_busy_or_idle_for_the_whole_count() -> Result<()> {
    let began = Instant::now();
    let device = Device::open("emu?cores=4&count=work").await?;
    let barrier = Arc::new(Barrier::new(4));
    try_join_all((0..4).map(|_| meet(barrier.clone()).on(&device))).await?;
    let (counters, elapsed) = (device.counters().await?, began.elapsed());
    assert_eq!(counters.cores().len(), 4);
    let time = |core: &Counts, counter| core.time(counter).unwrap();
    let whole = |core| time(core, Counter::BUSY) + time(core, Counter::IDLE);
    for core in counters.cores() {
        assert!(time(core, Counter::BUSY) > Duration::ZERO, "{counters}");
        assert_eq!(
            core.get(Counter::CYCLES).map(|it| it > 0),
            cfg!(target_arch = "x86_64").then_some(true)
        );
        assert!(whole(core) <= elapsed);
        assert_eq!(4 * whole(core), whole(counters.total()));
    }
    let later = device.counters().await?.since(&counters);
    assert_eq!(later.total().get(Counter::BUSY), Some(0));
    Ok(())
}

#[test]
fn the_summary_shows_only_what_was_measured() {
    const READS: Counter = Counter::new("reads");
    const MISSES: Counter = Counter::new("misses").part_of(READS);
    let core = |cycles| [(Counter::CYCLES, cycles), (Counter::INSTRUCTIONS, 300), (READS, 40)];
    let cores =
        vec![core(1000).into_iter().chain([(MISSES, 10)]).collect(), Counts::from_iter(core(1200))];
    let counters = Counters::new(cores, Counts::from_iter([(Counter::BYTES_COPIED, 2048)]));
    assert_eq!(counters.total().get(MISSES), None);
    let expected = "\
core  cycles  instructions  reads      misses   copied
0       1000           300     40  10 (25.0%)        -
1       1200           300     40           -        -
all     2200           600     80           -  2.0 KiB
0.500 instructions for each cycle of the slowest core
";
    assert_eq!(counters.to_string(), expected);
}

#[tokio::test]
async fn the_lanes_register_changes_the_warps_of_launches_and_graphs() -> Result<()> {
    let device = Device::open("emu?cores=1").await?;
    let mut starts = device.zeros(129).await?;
    let mut graph = Graph::new();
    graph.add(find_warps(&mut starts).grid([128]))?;
    for width in LaneWidth::available() {
        device.set_register(Register::LANES, width.lanes()).await?;
        assert_eq!(device.register(Register::LANES).await?, width.lanes());
        let opened = Device::open(format!("emu?cores=1&lanes={}", width.lanes())).await?;
        let mut expected = [0; 129];
        find_warps(&mut expected[..]).grid([128]).on(&opened).await?;
        // An optimised build has lanes only where they pay.
        let warps = expected.iter().sum::<u32>() as usize;
        assert!(warps * width.lanes() == 128 || !cfg!(debug_assertions), "{warps} warps");
        find_warps(&mut starts).grid([128]).await?;
        assert_eq!(starts.read().await?, expected);
        graph.replay(20).await?;
        assert_eq!(starts.read().await?, expected);
    }
    Ok(())
}

#[tokio::test]
async fn the_cores_register_limits_tasks_and_launches() -> Result<()> {
    let device = Device::open("emu?cores=4&count=work").await?;
    device.set_register(Register::CORES, 1).await?;
    assert_eq!(device.register(Register::CORES).await?, 1);
    let running = Arc::new(AtomicUsize::new(0));
    let company = try_join_all((0..40).map(|_| count_company(running.clone()).on(&device))).await?;
    assert_eq!(company, [1; 40]);
    let threads = thread_of_item(vec![0; 2000]).on(&device).await?;
    assert_eq!(HashSet::<_>::from_iter(threads).len(), 1);
    let counters = device.counters().await?;
    assert!(counters.cores()[1..].iter().all(|core| core.get(Counter::BUSY) == Some(0)));
    assert_eq!(device.stream_with_cores(1).unwrap_err().kind(), ErrorKind::InvalidArgument);

    // These wait for each other, so they end only once the limit has risen.
    let barrier = Arc::new(Barrier::new(4));
    let waiting: Vec<_> = (0..4).map(|_| meet(barrier.clone()).on(&device).signal()).collect();
    device.set_register(Register::CORES, 4).await?;
    try_join_all(waiting).await?;

    let stream = device.stream_with_cores(2)?;
    let error = device.set_register(Register::CORES, 2).await.unwrap_err();
    assert!(error.to_string().contains("streams hold 2"), "{error}");
    drop(stream);
    device.set_register(Register::CORES, 2).await
}

#[tokio::test]
async fn a_bad_value_is_refused_and_changes_nothing() -> Result<()> {
    let device = Device::open("emu?cores=4&channels=3").await?;
    assert_eq!(device.register(Register::CHANNELS).await?, 3);
    for (register, value, expected) in [
        (Register::CORES, 0, "`cores` takes 1 to 4, not 0"),
        (Register::CORES, 5, "`cores` takes 1 to 4, not 5"),
        (Register::LANES, 0, "`lanes` takes a power of two, not 0"),
        (Register::LANES, 12, "`lanes` takes a power of two, not 12"),
        (Register::CHANNELS, usize::MAX, "`channels` takes 1 to 4096"),
        (Register::TRACED_LANES, 128, "takes 0, or a power of two up to 64, not 128"),
    ] {
        let before = device.register(register).await?;
        let error = device.set_register(register, value).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidArgument);
        assert!(error.to_string().contains(expected), "{error}");
        assert_eq!(device.register(register).await?, before);
    }
    for time in [Duration::ZERO, Duration::from_secs(2), Duration::MAX] {
        let error = device.set_register(Register::CHUNK_TIME, time).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidArgument);
    }
    assert_eq!(device.register(Register::CHUNK_TIME).await?, Duration::from_micros(100));
    assert_eq!(device.register(Register::at(5)).await.unwrap_err().kind(), ErrorKind::Unsupported);
    let error = Device::open("emu?count=yes").await.unwrap_err();
    assert!(error.to_string().contains("off, work or branches"), "{error}");
    Ok(())
}

#[tokio::test]
async fn work_is_done_at_the_extremes_of_the_registers() -> Result<()> {
    let device = Device::open("emu?count=work").await?;
    let [least, most] = [Duration::from_micros(1), Duration::from_secs(1)];
    for (chunk, spin, channels) in [(least, Duration::ZERO, 1), (most, least, 16)] {
        device.set_register(Register::CHUNK_TIME, chunk).await?;
        device.set_register(Register::SPIN_TIME, spin).await?;
        device.set_register(Register::CHANNELS, channels).await?;
        assert_eq!(device.register(Register::SPIN_TIME).await?, spin);
        let mut x = device.zeros::<u32>(200_000).await?;
        x.fill(1).await?;
        double(&mut x).await?;
        assert_eq!(add_up(&x).await?, 400_000);
    }
    assert_eq!(device.counters().await?.total().get(Counter::ITEMS), Some(800_000));
    Ok(())
}

#[tokio::test]
async fn launches_that_overlap_have_their_own_counts() -> Result<()> {
    for device in every_kind().await? {
        let (mut few, mut many) = (device.zeros(100).await?, device.zeros(100_000).await?);
        let profile = device.profile();
        double(&mut few).await?;
        device.count(Counting::Work).await?;
        futures::try_join!(double(&mut few), double(&mut many))?;
        let records = crate::common::records_of(profile).await;
        let each = |counter| Vec::from_iter(records.iter().map(|it| it.counts()?.get(counter)));
        assert_eq!(each(Counter::ITEMS), [None, Some(100), Some(100_000)], "{device:?}");

        let (busy, all) =
            (each(Counter::BUSY), device.counters().await?.total().get(Counter::BUSY));
        assert_eq!(busy[2].is_some(), all.is_some(), "{device:?}");
        assert!(busy.into_iter().flatten().sum::<u64>() <= all.unwrap_or(0), "{device:?}");
    }
    Ok(())
}

#[tokio::test]
async fn the_clock_rate_is_the_hosts() -> Result<()> {
    let rate = Device::open("emu").await?.info().clock_mhz;
    if std::fs::read_to_string("/proc/cpuinfo").is_ok_and(|text| text.contains("cpu MHz")) {
        assert!(rate.is_some_and(|mhz| (100..10_000).contains(&mhz)), "{rate:?}");
    } else {
        outboard::test::skip("the system does not say");
    }
    Ok(())
}
