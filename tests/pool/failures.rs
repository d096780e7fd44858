//! The rules hold for a split launch as for any other, and a lost device is left out.

use std::time::Duration;

use futures::FutureExt;
use outboard::{Device, ErrorKind, Event, Item, Mirror, Pool, Result, offload};

use crate::common::{LARGE, append, divide, launches, number, rough_sum, sims, square};

#[offload(parallel, reduce = explode, identity = 0)]
fn one(_at: Item) -> u32 {
    1
}

fn explode(left: u32, right: u32) -> u32 {
    assert!(left + right < 90, "too many");
    left + right
}

#[derive(Clone)]
struct Untravelled(&'static std::sync::Mutex<u32>);

#[offload(parallel)]
fn bump(counter: Untravelled, y: &u32) {
    *counter.0.lock().unwrap() += y;
}

#[outboard::test(seeds = 10)]
async fn a_split_launch_keeps_its_place_in_the_order() -> Result<()> {
    let (sims, pool) = sims(["sim", "sim?own_memory=false", "sim"]);
    let (pool, mut y) = (pool.split_from(2), Mirror::new(vec![0; 3000]));
    append(1, &mut y.slice_mut(..2000)).on(&sims[0]).signal();
    append(2, &mut y).on(&pool).signal();
    append(3, &mut y.slice_mut(1000..)).on(&pool).signal();
    append(4, &mut y).on(&sims[2]).signal();
    let y = y.read().await?;
    assert_eq!(y, [[124; 1000], [1234; 1000], [234; 1000]].concat());
    Ok(())
}

#[outboard::test(seeds = 5)]
async fn a_failure_poisons_all_that_the_launch_was_to_write() -> Result<()> {
    let (_sims, pool) = sims(["sim"; 3]);
    let (mut by, mut y) = (vec![1; LARGE], Mirror::new(vec![8; LARGE]));
    by[LARGE - 1] = 0;
    let mut borrowed = vec![8; LARGE];
    by[0] = 2;
    divide(&by, &mut borrowed).on(&pool).await.unwrap_err();
    assert_eq!(borrowed[0], 8);

    let line = line!() + 1;
    divide(by, &mut y).on(&pool).label("ratio").signal();
    let poisoned = y.slice(..1).read().await.unwrap_err();
    let cause = poisoned.first_cause();
    assert_eq!((poisoned.kind(), cause.item()), (ErrorKind::Poisoned, Some(LARGE - 1)));
    assert_eq!((cause.label(), cause.call_site().unwrap().line()), (Some("ratio"), line));
    assert_eq!(append(1, &mut y).on(&pool).await.unwrap_err().kind(), ErrorKind::Poisoned);
    assert_eq!(pool.synchronize().await.unwrap_err().item(), Some(LARGE - 1));
    pool.synchronize().await?;

    number(&mut y).on(&pool).await?;
    assert_eq!(y.read().await?[5], 5);
    Ok(())
}

#[outboard::test(seeds = 3)]
async fn a_panic_in_joining_the_parts_is_an_error() {
    let (_sims, pool) = sims(["sim"; 2]);
    let pool = pool.split_from(2);
    let error = one().grid(100).on(&pool).await.unwrap_err();
    assert_eq!((error.kind(), error.message()), (ErrorKind::Panicked, "too many"));
    assert_eq!(error.name(), Some("one"));
}

#[outboard::test(seeds = 5)]
async fn dropping_it_changes_nothing_or_poisons() -> Result<()> {
    let (sims, pool) = sims(["sim"; 2]);
    let (mut y, (_trigger, never)) = (Mirror::new(vec![1; LARGE]), Event::manual());
    assert!(append(2, &mut y).on(&pool).after(never).now_or_never().is_none());
    assert_eq!((y.read().await?, launches(&sims)), (vec![1; LARGE], [0; 2]));

    let gate = sims[1].hold("append");
    tokio::select! {
        _ = append(2, &mut y).on(&pool) => panic!("a part is held"),
        () = gate.reached() => {}
    }
    gate.open();
    let poisoned = y.slice(..1).read().await.unwrap_err();
    assert_eq!(poisoned.first_cause().kind(), ErrorKind::Cancelled);
    Ok(())
}

#[outboard::test]
async fn progress_rises_until_it_is_cancelled() -> Result<()> {
    let (sims, pool) = sims(["sim?item=1ms", "sim?item=1ms&speed=3"]);
    let signal = rough_sum().grid(LARGE).on(&pool).signal();
    let mut seen = vec![signal.progress()];
    for _ in 0..4 {
        tokio::time::sleep(Duration::from_millis(500)).await;
        seen.push(signal.progress());
    }
    // The whole would take 4.1 s.
    assert!(seen.is_sorted_by(|a, b| a < b) && (0.35..0.5).contains(&seen[4]), "{seen:?}");
    let before = launches(&sims);
    signal.cancel();
    assert_eq!(signal.await.unwrap_err().kind(), ErrorKind::Cancelled);
    assert_eq!(launches(&sims), before);
    assert!(sims[0].elapsed() < Duration::from_millis(2100));
    Ok(())
}

#[outboard::test(seeds = 3)]
async fn a_signal_needs_neither_polls_nor_its_pool() -> Result<()> {
    let (sims, pool) = sims(["sim"; 2]);
    let mut y = Mirror::new(vec![1; LARGE]);
    append(2, &mut y).on(pool).signal();
    drop(sims);
    assert_eq!(y.read().await?, [12; LARGE]);
    Ok(())
}

#[outboard::test(seeds = 3)]
async fn split_launches_wait_for_room_like_any_other() -> Result<()> {
    let (sims, pool) = sims(["sim?queue=1"; 2]);
    let (pool, mut y) = (pool.split_from(2), Mirror::new(vec![0; 500]));
    let (trigger, go) = Event::manual();
    let first = append(1, &mut y).on(&pool).after(go).signal();
    append(2, &mut y).on(&pool).signal();
    let refusal = rough_sum().grid(500).on(&pool).signal().await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Overloaded);
    // These fill the devices' queues, and wait for the launch whose parts must get past them.
    sims.iter().for_each(|sim| drop(square(2).on(sim).after(&first).signal()));
    trigger.fire();
    append(3, &mut y).on(&pool).await?;
    assert_eq!(y.read().await?, [123; 500]);
    pool.synchronize().await
}

#[outboard::test(seeds = 5)]
async fn a_lost_or_closed_device_is_no_longer_used() -> Result<()> {
    let (sims, pool) = sims(["sim"; 4]);
    let mut y = Mirror::new(vec![1; LARGE]);
    sims[0].fail_next("append", ErrorKind::DeviceLost);
    assert_eq!(append(2, &mut y).on(&pool).await.unwrap_err().kind(), ErrorKind::DeviceLost);
    assert_eq!(y.read().await.unwrap_err().first_cause().kind(), ErrorKind::DeviceLost);
    sims[1].device().close().await?;
    assert_eq!(pool.working(), pool.devices()[2..]);

    let before = launches(&sims);
    number(&mut y).on(&pool).await?;
    for x in 0..10 {
        assert_eq!(square(x).on(&pool).await?, x * x);
    }
    assert_eq!(launches(&sims)[..2], before[..2]);
    pool.synchronize().await?;

    sims[2].device().close().await?;
    sims[3].device().close().await?;
    let refusal = append(2, &mut y).on(&pool).await.unwrap_err();
    assert!(refusal.message().contains("no device of the pool is left"), "{refusal}");
    assert_eq!((refusal.kind(), y.read().await?[7]), (ErrorKind::DeviceLost, 7));
    Ok(())
}

#[outboard::test(seeds = 10)]
async fn a_device_that_closes_meanwhile_costs_nothing() -> Result<()> {
    let (sims, pool) = sims(["sim"; 2]);
    let mut y = Mirror::new(vec![1; LARGE]);
    let signal = append(2, &mut y).on(&pool).signal();
    sims[0].device().close().await?;
    signal.await?;
    assert_eq!(y.read().await?, [12; LARGE]);
    Ok(())
}

#[outboard::test(devices = "process")]
async fn parts_that_cannot_travel_stay_on_the_other_devices(device: Device) -> Result<()> {
    static COUNTER: std::sync::Mutex<u32> = std::sync::Mutex::new(0);
    let pool = Pool::new([device, Device::open("emu").await?])?;
    bump(Untravelled(&COUNTER), vec![1; 500]).on(&pool).await?;
    assert_eq!(*COUNTER.lock().unwrap(), 500);
    Ok(())
}

/// Each of these fails on the thread that ended the last, whose stack must not grow with them.
#[tokio::test]
async fn launches_that_wait_while_every_device_closes_all_fail() -> Result<()> {
    let pool = Pool::new([Device::open("emu").await?, Device::open("emu").await?])?.split_from(2);
    let (mut y, (trigger, go)) = (Mirror::new(vec![0; 8]), Event::manual());
    number(&mut y).on(&pool).after(go).signal();
    let waiting = Vec::from_iter((0..3000).map(|_| number(&mut y).on(&pool).signal()));
    futures::future::try_join_all(pool.devices().iter().map(Device::close)).await?;
    trigger.fire();
    for launch in waiting {
        assert_eq!(launch.await.unwrap_err().kind(), ErrorKind::Unavailable);
    }
    assert_eq!(y.read().await.unwrap_err().kind(), ErrorKind::Poisoned);
    Ok(())
}

#[outboard::test(devices = "emu,process")]
async fn a_result_that_is_kept_comes_from_one_device(device: Device) -> Result<()> {
    #[offload(parallel)]
    fn doubled(x: &u32) -> u32 {
        2 * x
    }
    #[offload]
    #[allow(clippy::ptr_arg, reason = "it is a resident")]
    fn last(kept: &Vec<u32>) -> u32 {
        kept[kept.len() - 1]
    }
    let pool = Pool::new([device, Device::open("emu").await?])?.with_retries(1);
    for _ in pool.devices() {
        let kept = doubled(Vec::from_iter(0..100)).on(&pool).keep().await?;
        assert_eq!(last(&kept).on(&pool).await?, 198);
    }
    Ok(())
}
