//! What a stream's options do on the emulated device.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use outboard::Priority::{High, Low, Normal};
use outboard::{Device, Result, StreamOptions, offload};

use crate::harness::gate;
use crate::kernels::{churn, wait_at};

cases! { once:
    waiting_tasks_start_by_priority_and_none_is_starved,
    a_launch_of_low_priority_moves_on_beside_an_endless_one,
    shared_cores_limit_a_launch_and_keep_nobody_out,
}

#[offload]
fn note(order: Arc<Mutex<String>>, letter: char) {
    order.lock().unwrap().push(letter);
}

async fn waiting_tasks_start_by_priority_and_none_is_starved() -> Result<()> {
    let (device, (keeper, gate)) = (Device::open("emu?cores=1").await?, gate());
    wait_at(gate).on(&device).signal();
    keeper.reached(1).await;
    let order = Arc::<Mutex<String>>::default();
    for (priority, letter, count) in [(Low, 'l', 2), (Normal, 'n', 4), (High, 'H', 16)] {
        for _ in 0..count {
            let stream = device.stream_with(StreamOptions::new().priority(priority))?;
            note(order.clone(), letter).on(stream).signal();
        }
    }
    keeper.open();
    device.synchronize().await?;
    assert_eq!(*order.lock().unwrap(), "HHHHHHHnHHHHnHHlHHHnnl");
    Ok(())
}

async fn a_launch_of_low_priority_moves_on_beside_an_endless_one() -> Result<()> {
    let device = Device::open("emu?cores=1").await?;
    let [high, low] = [High, Low].map(|it| device.stream_with(StreamOptions::new().priority(it)));
    let (mut large, mut small) = (device.zeros::<u32>(1 << 24).await?, device.zeros(64).await?);
    let endless = churn(2000, &mut large).on(high?).signal();
    churn(2000, &mut small).on(low?).await?;
    churn(2000, &mut small).await?;
    assert!(!endless.is_done());
    endless.cancel();
    device.synchronize().await
}

async fn shared_cores_limit_a_launch_and_keep_nobody_out() -> Result<()> {
    #[offload(parallel)]
    fn busy_threads(busy: Arc<AtomicUsize>) -> usize {
        busy.fetch_add(1, SeqCst);
        std::thread::yield_now();
        busy.fetch_sub(1, SeqCst)
    }
    let (device, (keeper, gate)) = (Device::open("emu?cores=2").await?, gate());
    let stream = device.stream_with(StreamOptions::new().shared_cores(1))?;
    let seen = busy_threads(Arc::default()).grid(300).on(&stream).await?;
    assert_eq!(HashSet::<usize>::from_iter(seen), [1].into());
    (0..2).for_each(|_| _ = wait_at(gate.clone()).on(&device).signal());
    keeper.reached(2).await;
    Ok(())
}

#[cfg(target_os = "linux")]
mod tied {
    use std::collections::HashSet;

    use outboard::{Affinity, Device, Result, StreamOptions, offload};
    use rustix::thread::{CpuSet, sched_getaffinity};

    #[test]
    fn tied_work_runs_on_its_processors_and_other_work_anywhere() {
        crate::harness::watched("", compare_processors);
    }

    #[offload(parallel)]
    fn allowed() -> Vec<usize> {
        let set = sched_getaffinity(None).unwrap();
        (0..CpuSet::MAX_CPU).filter(|number| set.is_set(*number)).collect()
    }

    #[offload]
    fn how_many_allowed() -> u32 {
        sched_getaffinity(None).unwrap().count()
    }

    async fn compare_processors() -> Result<()> {
        let (device, all) = (Device::open("emu?cores=4096").await?, how_many_allowed::local());
        let options = StreamOptions::new().affinity(Affinity::Compact);
        let streams =
            [options.exclusive_cores(1), options.shared_cores(1).affinity(Affinity::Scatter)];
        let (mut taken, mut kept) = (HashSet::new(), Vec::new());
        for options in streams {
            let stream = device.stream_with(options)?;
            taken.extend(allowed().grid(500).on(&stream).await?);
            assert_eq!(how_many_allowed().on(&stream).await?, 1);
            kept.push(stream);
        }
        assert!(taken.iter().all(|set| set.len() == 1) && taken.len() == all.min(2) as usize);
        let elsewhere = allowed().grid(2000).on(&device).await?;
        assert!(elsewhere.iter().all(|set| set.len() == all as usize));
        Ok(())
    }
}
