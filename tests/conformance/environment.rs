//! What depends on the whole process, so that each case runs in one of its own: the default
//! device, and what the system allows.

use outboard::ErrorKind::{InvalidArgument, Poisoned, Unavailable};
use outboard::{Device, Graph, Mirror, Result};

use crate::harness::{Fails, assert_mentions};
use crate::kernels::{add, count, numbers, sum};

alone! {
    the_default_device_is_emu_and_opens_once: None,
    the_variable_chooses_the_default_device: Some("emu?cores=3&queue=5"),
    a_bad_variable_is_named_by_each_offload: Some("emu?cores=many"),
    a_signalled_replay_that_finds_no_device_poisons: Some("emu?cores=many"),
}

async fn the_default_device_is_emu_and_opens_once() -> Result<()> {
    let open = || std::thread::spawn(|| futures::executor::block_on(Device::open_default()));
    let racing = [open(), open(), open()];
    assert_eq!(sum(numbers(5)).await?, 10);
    let device = Device::open_default().await?;
    assert_eq!(device.info().spec, "emu");
    for thread in racing {
        assert_eq!(thread.join().unwrap()?, device);
    }
    Ok(())
}

async fn the_variable_chooses_the_default_device() -> Result<()> {
    assert_eq!(count().grid(2).signal().await?, 2);
    let device = Device::open_default().await?;
    assert_eq!((device.info().cores, device.info().queue), (3, 5));

    device.close().await?;
    assert_mentions(count().grid(2).await.unwrap_err(), &["closed"]);
    let elsewhere = Device::open("emu").await?.upload(numbers(5)).await?;
    assert_eq!(sum(&elsewhere).await?, 10, "an offload runs where its buffers are");
    Ok(())
}

async fn a_bad_variable_is_named_by_each_offload() -> Result<()> {
    let awaited = count().grid(1).await.map(drop);
    let signalled = count().grid(1).signal().await.map(drop);
    for outcome in [awaited, signalled, Device::open_default().await.map(drop)] {
        assert_mentions(outcome.fails(InvalidArgument), &["OUTBOARD_DEVICE", "many"]);
    }
    assert_eq!(count().grid(1).on(Device::open("emu").await?).await?, 1);
    Ok(())
}

async fn a_signalled_replay_that_finds_no_device_poisons() -> Result<()> {
    let (mut y, mut graph) = (Mirror::new(vec![7]), Graph::new());
    graph.add(add(1, &mut y))?;
    graph.replay(1).await.fails(InvalidArgument);
    assert_eq!(y.read().await?, [7]);
    graph.replay(1).signal().await.fails(Unavailable);
    y.read().await.fails(Poisoned);
    Ok(())
}

#[cfg(target_os = "linux")]
mod limits {
    use std::collections::HashSet;
    use std::fs;
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
    use std::time::Duration;

    use outboard::ErrorKind::{OutOfMemory, Unavailable};
    use outboard::{Device, Result, offload};
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    use rustix::thread::{CpuSet, sched_getcpu, sched_setaffinity};

    use crate::harness::{Fails, assert_mentions, round_trip};
    use crate::kernels::count;

    alone! {
        an_affinity_of_one_core_keeps_one_thread_busy: None,
        a_refused_thread_is_an_error: None,
        memory_that_the_host_refuses_is_an_error: None,
        an_idle_device_never_wakes_and_a_dropped_one_leaves_no_thread: None,
    }

    /// The status page of each of the emulated devices' threads.
    fn workers() -> Vec<String> {
        let threads = fs::read_dir("/proc/self/task").unwrap().flatten();
        let pages = threads.filter_map(|it| fs::read_to_string(it.path().join("status")).ok());
        pages.filter(|page| field(page, "Name:") == "outboard-emu").collect()
    }

    fn field<'a>(page: &'a str, name: &str) -> &'a str {
        let rest = page.lines().find_map(|line| line.strip_prefix(name));
        rest.and_then(|rest| rest.split_whitespace().next()).expect("the kernel has this field")
    }

    /// Leaves no address space for another stack. Unlike a limit on the number of threads,
    /// this binds root too.
    async fn without_address_space<T>(steps: impl Future<Output = T>) -> T {
        let page = fs::read_to_string("/proc/self/status").unwrap();
        let used = field(&page, "VmSize:").parse::<u64>().unwrap() << 10;
        let before = getrlimit(Resource::As);
        setrlimit(Resource::As, Rlimit { current: Some(used + (1 << 20)), ..before }).unwrap();
        let outcome = steps.await;
        setrlimit(Resource::As, before).unwrap();
        outcome
    }

    async fn an_affinity_of_one_core_keeps_one_thread_busy() -> Result<()> {
        #[offload(parallel)]
        fn busy_threads() -> usize {
            static BUSY: AtomicUsize = AtomicUsize::new(0);
            BUSY.fetch_add(1, SeqCst);
            std::thread::yield_now();
            BUSY.fetch_sub(1, SeqCst)
        }
        let mut one_core = CpuSet::new();
        one_core.set(sched_getcpu());
        sched_setaffinity(None, &one_core).unwrap();
        assert_eq!(Device::open("emu").await?.info().cores, 1);
        let device = Device::open("emu?cores=8").await?;
        let launch = || busy_threads().grid(100).on(&device);
        let (first, second) = futures::try_join!(launch(), launch())?;
        assert_eq!(HashSet::<usize>::from_iter(first.into_iter().chain(second)), [1].into());
        Ok(())
    }

    async fn a_refused_thread_is_an_error() -> Result<()> {
        let device = Device::open("emu?cores=4").await?;
        round_trip(&device).await?;
        without_address_space(async {
            assert_mentions(Device::open("emu").await.fails(Unavailable), &["thread"]);
            assert_eq!(count().grid(200_000).on(&device).await?, 200_000);
            round_trip(&device).await
        })
        .await?;
        round_trip(&Device::open("emu").await?).await
    }

    async fn memory_that_the_host_refuses_is_an_error() -> Result<()> {
        let device = Device::open("emu?memory=8GiB").await?;
        round_trip(&device).await?;
        let refusal = without_address_space(device.zeros::<u8>(1 << 30)).await;
        assert_mentions(refusal.fails(OutOfMemory), &["1073741824"]);
        assert_eq!(device.memory().used, 0);
        round_trip(&device).await
    }

    /// Each loop ends only if the library behaves, so the watchdog is the judge.
    async fn an_idle_device_never_wakes_and_a_dropped_one_leaves_no_thread() -> Result<()> {
        let device = Device::open("emu?cores=4").await?;
        count().grid(200_000).on(&device).await?;
        let wake_ups_if_asleep = || -> Option<Vec<_>> {
            let of = |page: &String| field(page, "voluntary_ctxt_switches:").to_owned();
            workers().iter().map(|page| (field(page, "State:") == "S").then(|| of(page))).collect()
        };
        loop {
            let before = wake_ups_if_asleep();
            tokio::time::sleep(Duration::from_millis(200)).await;
            if before.is_some() && before == wake_ups_if_asleep() {
                break;
            }
        }
        assert!(!workers().is_empty());
        drop(device);
        while !workers().is_empty() {
            std::thread::yield_now();
        }
        Ok(())
    }
}
