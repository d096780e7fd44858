//! Describing, closing and dropping a device.

use std::sync::Arc;

use outboard::ErrorKind::{Cancelled, InvalidArgument, Panicked, Unavailable};
use outboard::{Device, Event, Result};

use super::harness::{Fails, Opener, assert_mentions, let_others_run, poll_once, round_trip};
use super::kernels::{add, count, fail_from, numbers, sum};

cases! {
    a_device_describes_itself,
    close_drains_what_can_run_and_cancels_the_rest,
    close_drains_work_behind_a_join_of_its_own_work,
    close_does_not_wait_for_another_device,
    close_does_not_wait_for_another_device_behind_a_refusal,
    a_closed_device_refuses_work_and_loses_nothing,
    close_returns_an_unawaited_failure,
    handles_drop_in_any_order_with_work_pending,
}

async fn a_device_describes_itself(device: Device) -> Result<()> {
    let info = device.info();
    assert!(!info.spec.is_empty() && !info.name.is_empty());
    assert!(![info.cores, info.warps, info.lanes, info.memory, info.queue].contains(&0));
    assert_mentions(format!("{device:?}"), &[&info.spec]);
    assert!(device == device.clone() && device != Device::open("emu").await?);
    Ok(())
}

async fn close_drains_what_can_run_and_cancels_the_rest(opener: Opener) -> Result<()> {
    let (device, script) = opener.with("queue=3").scripted().await?;
    let (mut y, held) = (device.zeros::<u32>(2).await?, script.hold("held"));
    let (_never_fired, never) = Event::manual();
    let stuck = count().grid(1).on(&device).after(never).signal();
    add(1, &mut y).label("held").signal();
    let behind = y.read().signal();
    let mut without_room = sum(&y);
    poll_once(&mut without_room);

    let mut closing = Box::pin(device.close());
    poll_once(&mut closing);
    script.release(held.await);
    closing.await?;
    assert!(behind.is_done());
    assert_eq!((behind.await?, without_room.await?), (vec![1, 1], 2));
    stuck.await.fails(Cancelled);
    Ok(())
}

async fn close_drains_work_behind_a_join_of_its_own_work(opener: Opener) -> Result<()> {
    let (device, script) = opener.scripted().await?;
    let held = script.hold("held");
    let first = count().grid(1).on(&device).label("held").signal();
    let second = count().grid(2).on(&device).after(Event::all([&first])).signal();
    let mut closing = Box::pin(device.close());
    poll_once(&mut closing);
    script.release(held.await);
    closing.await?;
    assert_eq!(second.await?, 2);
    Ok(())
}

async fn close_does_not_wait_for_another_device(opener: Opener) -> Result<()> {
    let (device, other) = (opener.open().await?, Device::open("emu").await?);
    let (mut y, mut source) = (device.zeros::<u32>(2).await?, other.zeros::<u32>(2).await?);
    let (trigger, go) = Event::manual();
    let elsewhere = add(1, &mut source).after(go).signal();
    let following = count().grid(1).on(&device).after(&elsewhere).signal();
    let (copying, behind) = (y.copy_from(&source).signal(), y.read().signal());
    device.close().await?;
    following.await.fails(Cancelled);
    copying.await.fails(Cancelled);
    assert_eq!(behind.await.unwrap_err().first_cause().kind(), Cancelled);
    trigger.fire();
    add(1, &mut source).await?;
    assert_eq!(source.read().await?, [2, 2]);
    Ok(())
}

async fn a_closed_device_refuses_work_and_loses_nothing(opener: Opener) -> Result<()> {
    let device = opener.open().await?;
    let mut y = device.upload(numbers(3)).await?;
    let mapped = y.slice(..1).map().await?;
    device.close().await?;
    assert_mentions(add(1, &mut y.slice_mut(1..)).await.fails(Unavailable), &["closed"]);
    y.read().signal().await.fails(Unavailable);
    count().grid(1).on(device.stream()).await.fails(Unavailable);
    device.zeros::<u32>(1).await.fails(Unavailable);
    assert_eq!(device.upload(numbers(3)).await.fails(Unavailable).into_vec(), Some(numbers(3)));
    assert_eq!(*mapped, [0]);
    drop((y, mapped));
    device.close().await?;
    assert_eq!(device.memory().used, 0);
    round_trip(&opener.open().await?).await
}

async fn close_returns_an_unawaited_failure(opener: Opener) -> Result<()> {
    let device = opener.open().await?;
    fail_from(0, &mut device.zeros::<u32>(1).await?).signal();
    device.close().await.fails(Panicked);
    Ok(())
}

async fn handles_drop_in_any_order_with_work_pending(opener: Opener) -> Result<()> {
    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        let (device, (trigger, go)) = (opener.open().await?, Event::manual());
        let data = Arc::<[u32]>::from([1, 2]);
        let (buffer, stream) = (device.upload(data.clone()).await?, device.stream());
        let total = sum(&buffer).on(&stream).after(go).signal();
        let mut handles: [Option<Box<dyn Send>>; 3] =
            [Some(Box::new(device)), Some(Box::new(buffer)), Some(Box::new(stream))];
        order.into_iter().for_each(|index| handles[index] = None);
        trigger.fire();
        assert_eq!(total.await?, 3);
        // A leak would keep the data for ever, which the watchdog reports.
        while Arc::strong_count(&data) > 1 {
            let_others_run().await;
        }
    }
    Ok(())
}

async fn close_does_not_wait_for_another_device_behind_a_refusal(opener: Opener) -> Result<()> {
    let (device, other) = (Device::open("emu").await?, opener.open().await?);
    let (mut y, mut copy) = (device.zeros::<u32>(2).await?, other.zeros::<u32>(2).await?);
    let (_never_fired, never) = Event::manual();
    let stuck = copy.copy_from(&y).after(never).signal();
    add(1, &mut y).grid(3).signal().await.fails(InvalidArgument);
    let behind = y.fill(1).signal();
    device.close().await?;
    behind.await.fails(Cancelled);
    stuck.cancel();
    stuck.await.fails(Cancelled);
    Ok(())
}
