//! Rule 1: safe code cannot cause undefined behaviour or a data race.

use std::mem;

use outboard::ErrorKind::{Cancelled, Dependency, InvalidArgument, OutOfMemory, Panicked};
use outboard::{Device, Event, Result};

use super::crates::*;
use super::harness::{Fails, Opener, assert_clean, gate, poll_once, round_trip};
use super::kernels::{add, add_after_gate, add_into, fail_from, numbers, sum};

cases! {
    pending_work_keeps_its_dropped_buffers,
    pending_work_keeps_a_buffer_of_which_it_uses_nothing,
    a_started_command_keeps_its_buffers_after_its_future_is_dropped,
    memory_is_not_reused_while_another_stream_needs_it,
    a_forgotten_future_touches_no_borrowed_memory,
    a_signal_has_copied_its_borrowed_inputs,
    borrowed_outputs_change_only_in_the_poll_that_succeeds,
    borrowed_outputs_are_untouched_by_a_failure,
    borrowed_outputs_cannot_be_signalled,
    a_failed_transfer_hands_its_vec_back,
    a_mapping_outlives_its_buffer_and_device,
}

cases! { plain_rust: aborting_the_awaiting_task_frees_memory_only_after_the_body_ends }

async fn pending_work_keeps_its_dropped_buffers(device: Device) -> Result<()> {
    let (trigger, go) = Event::manual();
    let (x, mut y) = (device.upload(vec![1; 100]).await?, device.upload(vec![2; 100]).await?);
    add_into(&x, &mut y).after(go).signal();
    let total = sum(&y).signal();
    drop((x, y));
    let fresh = [device.upload(vec![7u32; 100]).await?, device.upload(vec![7; 100]).await?];
    assert_eq!(device.memory().used, 1600);
    trigger.fire();
    assert_eq!(total.await?, 300);
    device.synchronize().await?;
    assert_eq!(device.memory().used, 800);
    for buffer in fresh {
        assert_eq!(buffer.read().await?, [7; 100]);
    }
    Ok(())
}

async fn pending_work_keeps_a_buffer_of_which_it_uses_nothing(device: Device) -> Result<()> {
    let (trigger, go) = Event::manual();
    let (x, mut y) = (device.zeros::<u32>(10).await?, device.zeros::<u32>(0).await?);
    let added = add_into(x.slice(3..3), &mut y).after(go).signal();
    drop((x, y));
    // Whatever was freed too early is now overwritten.
    let litter: Vec<_> = (1..200).map(|words| vec![u64::MAX; words]).collect();
    trigger.fire();
    added.await?;
    assert!(litter.iter().flatten().all(|word| *word == u64::MAX));
    Ok(())
}

async fn a_started_command_keeps_its_buffers_after_its_future_is_dropped(
    opener: Opener,
) -> Result<()> {
    let (device, script) = opener.scripted().await?;
    let (mut y, held) = (device.zeros::<u32>(100).await?, script.hold("held"));
    let mut adding = add(1, &mut y).label("held");
    poll_once(&mut adding);
    let running = held.await.start().expect("nothing has cancelled it yet");
    drop(adding);
    drop(y);
    assert!(running.is_cancelled());
    round_trip(&device).await?;
    assert_eq!(device.memory().used, 400);
    running.fail(outboard::Error::new(Cancelled, "was stopped"));
    assert_clean(&device).await;
    Ok(())
}

async fn aborting_the_awaiting_task_frees_memory_only_after_the_body_ends(
    device: Device,
) -> Result<()> {
    let (keeper, gate) = gate();
    let mut y = device.zeros::<u32>(100).await?;
    let task = tokio::spawn(async move { add_after_gate(gate, &mut y).await });
    keeper.reached(1).await;
    task.abort();
    assert!(task.await.is_err_and(|error| error.is_cancelled()));
    let fresh = device.zeros::<u32>(100).await?;
    assert_eq!(device.memory().used, 800);
    keeper.open();
    device.synchronize().await?;
    assert_eq!((device.memory().used, fresh.read().await?), (400, vec![0; 100]));
    Ok(())
}

async fn memory_is_not_reused_while_another_stream_needs_it(device: Device) -> Result<()> {
    let (first, second, (trigger, go)) = (device.stream(), device.stream(), Event::manual());
    let mut old = device.zeros::<u32>(1 << 18).on(&first).await?;
    let filled = old.fill(5).on(&second).after(go).signal();
    drop(old);
    let new = device.zeros::<u32>(1 << 18).on(&first).await?;
    trigger.fire();
    filled.await?;
    assert!(new.read().await? == vec![0; 1 << 18]);
    Ok(())
}

async fn a_forgotten_future_touches_no_borrowed_memory(device: Device) -> Result<()> {
    let (trigger, go) = Event::manual();
    let (mut input, mut output, mut copy) = (vec![1; 64], vec![2; 64], vec![3; 64]);
    let mut y = device.zeros::<u32>(64).await?;
    fn forget_pending(mut future: impl Future + Unpin) {
        poll_once(&mut future);
        mem::forget(future);
    }
    forget_pending(add_into(&input, &mut y).after(go));
    forget_pending(add_into(&y, &mut output));
    forget_pending(y.read_into(&mut copy));
    input.fill(9);
    trigger.fire();
    device.synchronize().await?;
    assert_eq!((y.read().await?, output, copy), (vec![1; 64], vec![2; 64], vec![3; 64]));
    Ok(())
}

async fn a_signal_has_copied_its_borrowed_inputs(device: Device) -> Result<()> {
    let (trigger, go) = Event::manual();
    let mut input = vec![1u32; 1 << 18];
    let uploaded = device.upload(&input).after(&go).signal();
    let total = sum(&input[..100]).on(&device).after(go).signal();
    input.fill(9);
    trigger.fire();
    assert!(uploaded.await?.read().await? == vec![1; 1 << 18]);
    assert_eq!(total.await?, 100);
    Ok(())
}

async fn borrowed_outputs_change_only_in_the_poll_that_succeeds(device: Device) -> Result<()> {
    let (trigger, go) = Event::manual();
    let mut host = [1; 8];
    let mut adding = add(1, &mut host).on(&device).after(go);
    poll_once(&mut adding);
    trigger.fire();
    device.synchronize().await?;
    drop(adding);
    assert_eq!(host, [1; 8]);
    add(1, &mut host).on(&device).await?;
    assert_eq!(host, [2; 8]);
    Ok(())
}

async fn borrowed_outputs_are_untouched_by_a_failure(device: Device) -> Result<()> {
    let mut host = numbers(5000);
    fail_from(4000, &mut host).on(&device).await.fails(Panicked);
    assert_eq!(host, numbers(5000));
    Ok(())
}

async fn borrowed_outputs_cannot_be_signalled(device: Device) -> Result<()> {
    let (mut host, buffer) = ([1; 4], device.zeros::<u32>(4).await?);
    add(1, &mut host).on(&device).signal().await.fails(InvalidArgument);
    add(1, &mut host).on(&device).submit().await.fails(InvalidArgument);
    buffer.read_into(&mut host).signal().await.fails(InvalidArgument);

    let (trigger, go) = Event::manual();
    let mut polled = add(1, &mut host).on(&device).after(go);
    poll_once(&mut polled);
    trigger.fire();
    device.synchronize().await?;
    polled.signal().await.fails(InvalidArgument);
    assert_eq!(host, [1; 4]);
    Ok(())
}

async fn a_failed_transfer_hands_its_vec_back(opener: Opener) -> Result<()> {
    let device = opener.with("memory=1000").open().await?;
    let error = device.upload(numbers(251)).await.fails(OutOfMemory);
    assert_eq!(error.into_vec(), Some(numbers(251)));

    let (_, abandoned) = Event::manual();
    let error = device.upload(numbers(5)).after(abandoned).await.fails(Dependency);
    assert_eq!(error.into_vec(), Some(numbers(5)));

    let error = device.zeros(4).await?.write(numbers(5)).await.fails(InvalidArgument);
    assert_eq!(error.into_vec(), Some(numbers(5)));
    assert_clean(&device).await;
    Ok(())
}

async fn a_mapping_outlives_its_buffer_and_device(opener: Opener) -> Result<()> {
    let mut buffer = opener.open().await?.upload(numbers(8)).await?;
    let shown = buffer.slice(..4).map().await?;
    let mut changed = buffer.slice_mut(4..).map_mut().await?;
    drop(buffer);
    changed[0] += 10;
    assert_eq!((&*shown, &*changed), (&[0, 1, 2, 3][..], &[14, 5, 6, 7][..]));
    Ok(())
}
