//! Rule 5: no partial or stale result is ever returned as good.

use outboard::ErrorKind::{self, Busy, Dependency, InvalidArgument, Panicked, Poisoned};
use outboard::{Buffer, Device, Error, Event, Result, offload};

use super::harness::{Fails, Opener, assert_clean, assert_mentions, poison, poll_once};
use super::kernels::{add, add_into, churn, count, fail_from, gather, number, numbers, sum};

cases! {
    a_failure_poisons_what_it_was_to_write_and_no_more,
    every_way_of_reading_shows_the_first_cause,
    poison_spreads_through_work_that_was_already_submitted,
    poison_travels_in_copies_between_devices,
    a_fault_on_poisoned_input_is_reported_as_poison,
    a_failed_transfer_poisons_its_target,
    a_lost_dependency_fails_and_poisons,
    a_long_chain_fails_with_one_cause,
    a_refusal_poisons_only_if_it_was_signalled,
    a_signal_that_is_refused_after_a_poll_poisons_too,
    dropping_a_mapping_heals_nothing,
    each_write_only_operation_heals_what_it_wrote,
    clear_poison_heals_for_later_work_only,
    unrelated_work_on_the_stream_goes_on,
    an_unawaited_failure_comes_out_of_synchronize_once,
    an_awaited_failure_is_not_reported_again,
}

cases! { plain_rust: the_err_of_a_task_counts_as_a_failure }

#[track_caller]
fn assert_blames_culprit<T>(outcome: Result<T>, kind: ErrorKind) -> Error {
    let error = outcome.fails(kind);
    let cause = error.first_cause();
    assert_eq!((cause.kind(), cause.label()), (Panicked, Some("culprit")), "{error}");
    assert_mentions(&error, &["culprit", "this item is too far"]);
    error
}

/// The elements, with `None` for each that is poisoned.
async fn survey(buffer: &Buffer<u32>) -> Vec<Option<u32>> {
    let mut elements = Vec::new();
    for index in 0..buffer.len() {
        let element = buffer.slice(index..=index).read().await;
        elements.push(element.map_err(|error| assert_eq!(error.kind(), Poisoned)).ok());
    }
    elements.into_iter().map(|element| Some(element?[0])).collect()
}

async fn a_failure_poisons_what_it_was_to_write_and_no_more(device: Device) -> Result<()> {
    let (table, mut y) = (device.upload(numbers(3)).await?, device.upload(numbers(5)).await?);
    gather(&[0, 1, 99], &table, &mut y.slice_mut(1..4)).await.fails(Panicked);
    assert_eq!(survey(&y).await, [Some(0), None, None, None, Some(4)]);
    assert_eq!((table.read().await?, y.slice(2..2).read().await?), (numbers(3), vec![]));
    Ok(())
}

async fn every_way_of_reading_shows_the_first_cause(device: Device) -> Result<()> {
    let mut y = device.zeros::<u32>(4).await?;
    poison(y.slice_mut(3..)).await;
    let mut host = [7; 4];
    assert_blames_culprit(y.read().await, Poisoned);
    assert_blames_culprit(y.read_into(&mut host).await, Poisoned);
    assert_blames_culprit(y.map().await, Poisoned);
    assert_blames_culprit(y.map_mut().await, Poisoned);
    assert_blames_culprit(sum(&y).await, Poisoned);
    assert_blames_culprit(gather(&[0; 4], &y, &mut host).await, Poisoned);
    assert_blames_culprit(device.upload(&y).await, Poisoned);
    assert_eq!(host, [7; 4]);
    let y: Buffer<u32> = assert_blames_culprit(y.into_vec().await, Poisoned).take_input().unwrap();
    let y: Buffer<u32> =
        assert_blames_culprit(y.into_bytes().await, Poisoned).take_input().unwrap();
    let bytes = y.cast::<u8>()?;
    assert_blames_culprit(bytes.slice(15..).read().await, Poisoned);
    assert_eq!(bytes.slice(..12).read().await?, [0; 12]);
    Ok(())
}

/// Behind a slow launch, a device with queues has all of these before the failure is known.
async fn poison_spreads_through_work_that_was_already_submitted(device: Device) -> Result<()> {
    let mut a = device.zeros::<u32>(2).await?;
    let (mut b, mut c) = (device.zeros::<u32>(2).await?, device.zeros::<u32>(1).await?);
    churn(10_000, &mut a).signal();
    let before = a.read().signal();
    fail_from(1, &mut a).label("culprit").signal();
    b.copy_from(&a).signal();
    sum(&b).store(&mut c).signal();
    a.fill(3).signal();
    let (poisoned, healed) = (c.read().signal(), a.read().signal());
    assert_blames_culprit(poisoned.await, Poisoned);
    assert_eq!((before.await?.len(), healed.await?), (2, vec![3, 3]));
    assert_blames_culprit(device.synchronize().await, Panicked);
    Ok(())
}

async fn poison_travels_in_copies_between_devices(opener: Opener) -> Result<()> {
    let devices = [opener.open().await?, opener.open().await?, Device::open("emu").await?];
    let mut source = devices[0].zeros::<u32>(2).await?;
    poison(source.slice_mut(1..)).await;
    for next in [1, 2, 0] {
        let mut copy = devices[next].zeros::<u32>(2).await?;
        assert_blames_culprit(copy.copy_from(&source).await, Poisoned);
        assert_blames_culprit(copy.read().await, Poisoned);
        source = copy;
    }
    Ok(())
}

async fn a_fault_on_poisoned_input_is_reported_as_poison(device: Device) -> Result<()> {
    let (mut indexes, mut y) = (device.upload(vec![99; 2]).await?, device.zeros(2).await?);
    let culprit = fail_from(0, &mut indexes).label("culprit").signal();
    assert_blames_culprit(gather(&indexes, &[0], &mut y).await, Poisoned);
    culprit.await.fails(Panicked);
    Ok(())
}

async fn a_failed_transfer_poisons_its_target(opener: Opener) -> Result<()> {
    let (device, script) = opener.scripted().await?;
    let (mut y, held) = (device.zeros::<u32>(3).await?, script.hold("write"));
    let writing = y.slice_mut(1..).write(vec![5, 6]).label("write").signal();
    held.await.fail(Error::new(ErrorKind::OutOfMemory, "has no staging memory"));
    assert_eq!(writing.await.fails(ErrorKind::OutOfMemory).into_vec(), Some(vec![5u32, 6]));
    assert_eq!(survey(&y).await, [Some(0), None, None]);
    assert_mentions(y.into_vec().await.fails(Poisoned), &["no staging memory"]);
    assert_clean(&device).await;
    Ok(())
}

async fn a_lost_dependency_fails_and_poisons(device: Device) -> Result<()> {
    let (trigger, go) = Event::manual();
    let (mut x, mut y) = (device.zeros::<u32>(1).await?, device.zeros::<u32>(3).await?);
    let culprit = fail_from(0, &mut x).label("culprit").after(go).signal();
    let before_the_failure = y.slice_mut(..1).fill(1).after(&culprit).signal();
    trigger.fire();
    assert_blames_culprit(before_the_failure.await, Dependency);
    assert_blames_culprit(add(1, &mut y.slice_mut(1..2)).after(&culprit).await, Dependency);
    assert_eq!(survey(&y).await, [None, None, Some(0)]);
    assert_blames_culprit(y.read().await, Poisoned);
    culprit.await.fails(Panicked);
    Ok(())
}

async fn a_long_chain_fails_with_one_cause(device: Device) -> Result<()> {
    let (trigger, mut last) = Event::manual();
    for _ in 0..10_000 {
        last = count().grid(1).on(&device).after(last).signal().event();
    }
    trigger.fail("the camera is unplugged");
    let error = last.await.fails(Dependency);
    assert_eq!(error.first_cause().message(), "the camera is unplugged");
    assert!(error.to_string().len() < 500, "{error}");
    device.synchronize().await.fails(Dependency);
    Ok(())
}

async fn a_refusal_poisons_only_if_it_was_signalled(device: Device) -> Result<()> {
    let mut y = device.upload(numbers(2)).await?;
    add_into(&[1], &mut y).await.fails(InvalidArgument);
    add_into(&[1], &mut y).submit().await.fails(InvalidArgument);
    let (trigger, go) = Event::manual();
    let earlier = y.read().after(go).signal();
    add_into(&[1], &mut y).signal().await.fails(InvalidArgument);
    trigger.fire();
    assert_eq!(earlier.await?, [0, 1]);
    assert_eq!(y.read().await.fails(Poisoned).first_cause().kind(), InvalidArgument);
    Ok(())
}

async fn dropping_a_mapping_heals_nothing(device: Device) -> Result<()> {
    let mut y = device.zeros::<u32>(2).await?;
    let mut mapped = y.map_mut().await?;
    mapped.fill(7);
    add(1, &mut y.slice_mut(1..)).signal().await.fails(Busy);
    drop(mapped);
    assert_eq!(survey(&y).await, [Some(7), None]);
    Ok(())
}

async fn each_write_only_operation_heals_what_it_wrote(device: Device) -> Result<()> {
    let (good, mut y) = (device.upload(vec![4]).await?, device.zeros::<u32>(7).await?);
    poison(y.slice_mut(..)).await;
    y.slice_mut(0..1).fill(1).await?;
    y.slice_mut(1..2).write(&[2]).await?;
    y.slice_mut(2..3).copy_from(&good).await?;
    number(&mut y.slice_mut(3..4)).await?;
    sum(&good).store(&mut y.slice_mut(4..5)).await?;
    add(1, &mut y.slice_mut(5..6)).await.fails(Poisoned);
    assert_eq!(survey(&y).await, [Some(1), Some(2), Some(4), Some(0), Some(4), None, None]);
    Ok(())
}

async fn clear_poison_heals_for_later_work_only(device: Device) -> Result<()> {
    let (trigger, go) = Event::manual();
    let mut y = device.upload(numbers(4)).await?;
    let culprit = fail_from(0, &mut y.slice_mut(2..)).label("culprit").after(go).signal();
    let earlier = y.read().signal();
    y.clear_poison();
    let later = y.read().signal();
    trigger.fire();
    assert_blames_culprit(earlier.await, Poisoned);
    assert_eq!(later.await?[..2], [0, 1]);
    culprit.await.fails(Panicked);
    Ok(())
}

async fn unrelated_work_on_the_stream_goes_on(device: Device) -> Result<()> {
    let stream = device.stream();
    let (mut bad, mut good) = (device.zeros::<u32>(2).await?, device.zeros::<u32>(2).await?);
    fail_from(0, &mut bad).label("culprit").on(&stream).signal();
    add(1, &mut good).on(&stream).signal();
    assert_eq!(good.read().on(&stream).await?, [1, 1]);
    device.stream().synchronize().await?;
    assert_blames_culprit(stream.synchronize().await, Panicked);
    stream.synchronize().await
}

async fn an_unawaited_failure_comes_out_of_synchronize_once(device: Device) -> Result<()> {
    let mut y = device.zeros::<u32>(2).await?;
    fail_from(1, &mut y).label("culprit").signal();
    add(1, &mut y).signal();
    assert_blames_culprit(device.synchronize().await, Panicked);
    device.synchronize().await
}

async fn an_awaited_failure_is_not_reported_again(device: Device) -> Result<()> {
    let mut y = device.zeros::<u32>(3).await?;
    let mut parts = y.chunks_mut(1);
    let mut signal = || fail_from(0, &mut parts.next().unwrap()).signal();
    signal().await.fails(Panicked);
    let watched = signal();
    watched.event().await.fails(Panicked);
    drop(watched);
    fail_from(0, &mut y.slice_mut(2..)).await.fails(Panicked);
    device.synchronize().await
}

async fn the_err_of_a_task_counts_as_a_failure(device: Device) -> Result<()> {
    #[offload]
    fn give_up(y: &mut [u32]) -> Result<(), String> {
        y[0] = 9;
        Err("half done".to_owned())
    }
    let (mut y, mut host) = (device.zeros::<u32>(2).await?, [0; 2]);
    assert_eq!(give_up(&mut host).on(&device).await?, Err("half done".to_owned()));
    assert_eq!(host, [0; 2]);
    let task = give_up(&mut y).signal();
    let dependant = count().grid(1).on(&device).after(&task).await;
    assert_mentions(dependant.fails(Dependency), &["give_up", "half done"]);
    assert_mentions(y.read().await.fails(Poisoned), &["give_up", "half done"]);
    assert_mentions(device.synchronize().await.fails(ErrorKind::Failed), &["half done"]);
    assert!(task.await?.is_err());
    Ok(())
}

async fn a_signal_that_is_refused_after_a_poll_poisons_too(device: Device) -> Result<()> {
    let (mut y, (_never_fired, go)) = (device.zeros::<u32>(1).await?, Event::manual());
    let mut polled = add(1, &mut y).after(go);
    poll_once(&mut polled);
    polled.label("too late").signal().await.fails(InvalidArgument);
    y.read().await.fails(Poisoned);
    Ok(())
}
