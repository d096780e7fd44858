//! A lost device fails everything pending (rule 6), even if it never lets go of a command.

use futures::future::join_all;
use outboard::ErrorKind::DeviceLost;
use outboard::backend::Running;
use outboard::{Buffer, Device, Event, Result};

use super::crates::*;
use super::harness::{Fails, Opener, Script, assert_mentions, poll_once};
use super::kernels::{add, count, numbers};

cases! {
    everything_pending_and_later_fails,
    a_command_that_the_backend_drops_fails,
    synchronize_and_close_do_not_wait_for_a_stuck_command,
    another_device_does_not_wait_for_a_stuck_command,
    a_buffer_that_the_lost_device_only_read_stays_good,
}

async fn lose(device: &Device, script: &Script) {
    let held = script.hold("fatal");
    let fatal = count().grid(1).on(device).label("fatal").signal();
    held.await.lose_device("it fell off the bus");
    fatal.await.fails(DeviceLost);
}

/// A buffer, and a command that writes it and does not end while it is kept.
async fn stuck_buffer(device: &Device, script: &Script) -> Result<(Buffer<u32>, Running)> {
    let (mut y, held) = (device.zeros::<u32>(2).await?, script.hold("stuck"));
    add(1, &mut y).label("stuck").signal();
    Ok((y, held.await.start().expect("nothing has cancelled it")))
}

async fn everything_pending_and_later_fails(opener: Opener) -> Result<()> {
    let (device, script) = opener.with("queue=81").scripted().await?;
    let (mut y, held) = (device.zeros::<u32>(2).await?, script.hold("fatal"));
    let (stream, (_never_fired, never)) = (device.stream(), Event::manual());
    let first = add(1, &mut y).on(&stream).label("fatal").signal();
    let mut pending = Vec::new();
    for _ in 0..20 {
        pending.push(add(1, &mut y).signal().event());
        pending.push(count().grid(1).on(&stream).signal().event());
        pending.push(count().grid(1).on(&device).after(&first).signal().event());
        pending.push(count().grid(1).on(&device).after(&never).signal().event());
    }
    let mut without_room = Vec::from_iter((0..19).map(|_| y.read()));
    without_room.iter_mut().for_each(poll_once);
    held.await.lose_device("it fell off the bus");

    assert_mentions(first.await.fails(DeviceLost), &["fell off the bus"]);
    join_all(pending).await.into_iter().for_each(|outcome| drop(outcome.fails(DeviceLost)));
    join_all(without_room).await.into_iter().for_each(|outcome| drop(outcome.fails(DeviceLost)));
    y.read().await.fails(DeviceLost);
    assert_eq!(device.upload(numbers(3)).await.fails(DeviceLost).into_vec(), Some(numbers(3)));
    drop(y);
    stream.synchronize().await.fails(DeviceLost);
    device.synchronize().await.fails(DeviceLost);
    assert_eq!(device.memory().used, 0);
    Ok(())
}

async fn a_command_that_the_backend_drops_fails(opener: Opener) -> Result<()> {
    let (device, script) = opener.scripted().await?;
    let held = script.hold("dropped");
    let signal = count().grid(1).on(&device).label("dropped").signal();
    drop(held.await);
    signal.await.fails(DeviceLost);
    Ok(())
}

async fn synchronize_and_close_do_not_wait_for_a_stuck_command(opener: Opener) -> Result<()> {
    let (device, script) = opener.scripted().await?;
    let ((mut y, _stuck), stream) = (stuck_buffer(&device, &script).await?, device.stream());
    let reading = y.read().signal();
    add(1, &mut y).on(&stream).signal().cancel();
    lose(&device, &script).await;
    reading.await.fails(DeviceLost);
    drop(y);
    stream.synchronize().await.fails(DeviceLost);
    device.synchronize().await.fails(DeviceLost);
    device.close().await?;
    assert_eq!(device.memory().used, 8, "the stuck command may still write its buffer");
    Ok(())
}

async fn another_device_does_not_wait_for_a_stuck_command(opener: Opener) -> Result<()> {
    let ((device, script), other) = (opener.scripted().await?, Device::open("emu").await?);
    let (y, _stuck) = stuck_buffer(&device, &script).await?;
    let mut copy = other.zeros::<u32>(2).await?;
    let copying = copy.copy_from(&y).signal();
    lose(&device, &script).await;
    assert_eq!(copying.await.unwrap_err().first_cause().kind(), DeviceLost);
    device.synchronize().await.fails(DeviceLost);
    Ok(())
}

async fn a_buffer_that_the_lost_device_only_read_stays_good(opener: Opener) -> Result<()> {
    let ((device, script), other) = (opener.scripted().await?, Device::open("emu").await?);
    let (mut copy, mut source) = (device.zeros::<u32>(2).await?, other.upload(numbers(2)).await?);
    let held = script.hold("fatal");
    copy.copy_from(&source).label("fatal").signal();
    let adding = add(1, &mut source).signal();
    held.await.lose_device("it fell off the bus");
    adding.await?;
    assert_eq!(source.read().await?, [1, 2]);
    device.synchronize().await.fails(DeviceLost);
    other.synchronize().await
}
