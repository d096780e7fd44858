//! Rule 2: results are those of submission order.

use std::sync::Arc;

use futures::executor::block_on;
use futures::future::try_join_all;
use outboard::ErrorKind::Busy;
use outboard::{Buffer, Device, Event, Result};

use super::crates::*;
use super::harness::{Fails, Opener, assert_clean, poll_once, round_trip};
use super::kernels::{add, add_into, append, churn, numbers, sum};

cases! {
    an_offload_takes_its_place_at_its_first_poll,
    overlapping_work_is_ordered_across_streams,
    work_behind_a_slow_launch_waits_for_it,
    a_write_waits_for_every_earlier_read,
    work_is_ordered_across_threads_and_tasks,
    unrelated_work_overtakes,
    identical_pipelines_give_identical_results,
    two_devices_interleave_on_one_thread,
    a_mapping_waits_for_earlier_work,
    a_mapping_makes_writes_busy,
    a_mutable_mapping_makes_every_use_busy,
}

async fn an_offload_takes_its_place_at_its_first_poll(device: Device) -> Result<()> {
    let (stream, (trigger, go)) = (device.stream(), Event::manual());
    let x = device.upload(numbers(4)).await?;
    let mut made_first = sum(&x).on(&stream).after(go);
    assert!(stream.is_idle());
    assert_eq!(sum(&x).on(&stream).await?, 6);

    poll_once(&mut made_first);
    let behind = sum(&x).on(&stream).signal();
    round_trip(&device).await?;
    assert!(!behind.is_done());
    trigger.fire();
    assert_eq!((behind.await?, made_first.await?), (6, 6));
    Ok(())
}

async fn overlapping_work_is_ordered_across_streams(device: Device) -> Result<()> {
    let (trigger, go) = Event::manual();
    let mut y = device.zeros::<u32>(5).await?;
    append(1, &mut y.slice_mut(0..3)).on(device.stream()).after(go).signal();
    append(2, &mut y.slice_mut(2..5)).on(device.stream()).signal();
    let halfway = y.read().on(device.stream()).signal();
    append(3, &mut y.slice_mut(1..4)).signal();
    append(4, &mut y).on(device.stream()).signal();
    trigger.fire();
    assert_eq!(y.read().await?, [14, 134, 1234, 234, 24]);
    assert_eq!(halfway.await?, [1, 1, 12, 2, 2]);
    Ok(())
}

/// No event holds these back on the host, so a device with queues has to keep the order itself.
async fn work_behind_a_slow_launch_waits_for_it(device: Device) -> Result<()> {
    let mut expected = 0;
    churn::local(20_000, &mut expected);
    let (mut y, mut copy) = (device.zeros::<u32>(2).await?, device.zeros::<u32>(2).await?);
    churn(20_000, &mut y).signal();
    copy.copy_from(&y).on(device.stream()).signal();
    let total = sum(y.slice(1..)).on(device.stream()).signal();
    add(1, &mut y).signal().cancel();
    y.write(&[5, 6]).on(device.stream()).signal();
    assert_eq!(y.read().await?, [5, 6]);
    assert_eq!((copy.read().await?, total.await?), (vec![expected; 2], expected));
    assert_eq!(y.read().await?, [5, 6]);
    Ok(())
}

async fn a_write_waits_for_every_earlier_read(device: Device) -> Result<()> {
    let mut x = device.upload(numbers(20)).await?;
    let held_read = |index| {
        let (trigger, go) = Event::manual();
        (trigger, x.slice(index..).read().after(go).signal())
    };
    let reads: Vec<_> = (0..20).map(held_read).collect();
    let filled = x.fill(0).signal();
    for (index, (trigger, read)) in reads.into_iter().enumerate().rev() {
        assert!(!filled.is_done());
        trigger.fire();
        assert_eq!(read.await?, numbers(20)[index..]);
    }
    filled.await
}

async fn work_is_ordered_across_threads_and_tasks(device: Device) -> Result<()> {
    fn on_a_thread<T: Send>(step: impl FnOnce() -> T + Send) -> T {
        std::thread::scope(|scope| scope.spawn(step).join().unwrap())
    }
    let (trigger, go) = Event::manual();
    let mut y = on_a_thread(|| block_on(device.zeros::<u32>(3)))?;
    on_a_thread(|| drop(append(1, &mut y).after(go).signal()));
    on_a_thread(|| drop(append(2, &mut y).signal()));
    let y = Arc::new(y);
    let read_in_a_task = |y: Arc<Buffer<u32>>| tokio::spawn(async move { y.read().await });
    let readers = [read_in_a_task(y.clone()), read_in_a_task(y.clone())];
    on_a_thread(|| trigger.fire());
    for reader in readers {
        assert_eq!(reader.await.unwrap()?, [12; 3]);
    }
    on_a_thread(|| drop(y));
    Ok(())
}

async fn unrelated_work_overtakes(device: Device) -> Result<()> {
    let (trigger, go) = Event::manual();
    let (x, mut y) = (device.upload(vec![1, 2]).await?, device.zeros::<u32>(4).await?);
    let held = add_into(&x, &mut y.slice_mut(..2)).after(go).signal();
    add_into(&x, &mut y.slice_mut(2..)).await?;
    assert_eq!(y.slice(2..).read().await?, [1, 2]);
    assert!(!held.is_done());
    trigger.fire();
    held.await
}

async fn identical_pipelines_give_identical_results(device: Device) -> Result<()> {
    let input = numbers(10_000);
    let pipeline = async || {
        let stream = device.stream();
        let mut y = device.upload(&input).on(&stream).await?;
        add_into(&input, &mut y).on(&stream).signal();
        y.read().on(&stream).await
    };
    let expected = Vec::from_iter(input.iter().map(|n| 2 * n));
    assert!(try_join_all([(); 4].map(|()| pipeline())).await? == vec![expected; 4]);
    Ok(())
}

async fn two_devices_interleave_on_one_thread(opener: Opener) -> Result<()> {
    let (first, second) = (opener.open().await?, opener.open().await?);
    let (mut a, mut b) = (first.zeros::<u32>(2).await?, second.zeros::<u32>(2).await?);
    for digit in 1..=4 {
        let on_first = append(digit, &mut a).signal();
        append(digit + 4, &mut b).after(&on_first).signal();
    }
    assert_eq!((a.into_vec().await?, b.into_vec().await?), (vec![1234; 2], vec![5678; 2]));
    assert_clean(&first).await;
    assert_clean(&second).await;
    Ok(())
}

async fn a_mapping_waits_for_earlier_work(device: Device) -> Result<()> {
    let mut y = device.zeros::<u32>(2).await?;
    let (trigger, go) = Event::manual();
    add(1, &mut y).after(go).signal();
    let mut mapping = y.map();
    poll_once(&mut mapping);
    trigger.fire();
    assert_eq!(*mapping.await?, [1, 1]);

    let (trigger, go) = Event::manual();
    let earlier_read = y.read().after(go).signal();
    let mapping = y.map_mut().signal();
    round_trip(&device).await?;
    assert!(!mapping.is_done());
    trigger.fire();
    mapping.await?.fill(9);
    assert_eq!((earlier_read.await?, y.read().await?), (vec![1, 1], vec![9, 9]));
    Ok(())
}

async fn a_mapping_makes_writes_busy(device: Device) -> Result<()> {
    let mut y = device.upload(numbers(4)).await?;
    let mapped = y.slice(..2).map().await?;
    add(1, &mut y).await.fails(Busy);
    y.slice_mut(1..3).fill(9).await.fails(Busy);
    y.map_mut().await.fails(Busy);
    add(10, &mut y.slice_mut(2..)).await?;
    assert_eq!((sum(&y).await?, &*y.map().await?), (26, &[0, 1, 12, 13][..]));
    let y: Buffer<u32> = y.into_vec().await.fails(Busy).take_input().expect("it comes back");
    assert_eq!(*mapped, [0, 1]);
    drop(mapped);
    assert_eq!(y.into_vec().await?, [0, 1, 12, 13]);
    Ok(())
}

async fn a_mutable_mapping_makes_every_use_busy(device: Device) -> Result<()> {
    let mut y = device.upload(numbers(4)).await?;
    let mut mapped = y.slice_mut(..2).map_mut().await?;
    mapped[0] = 7;
    y.read().await.fails(Busy);
    y.slice(1..2).map().await.fails(Busy);
    sum(&y).await.fails(Busy);
    device.upload(&y).await.fails(Busy);
    add(10, &mut y.slice_mut(2..)).await?;
    drop(mapped);
    assert_eq!(y.read().await?, [7, 1, 12, 13]);
    Ok(())
}
