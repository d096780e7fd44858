//! `Mirror` under rules 4 and 5: withdrawal, poison, and devices that are closed or lost.

use outboard::ErrorKind::{
    Cancelled, Dependency, DeviceLost, InvalidArgument, OutOfMemory, Overloaded, Panicked,
    Poisoned, Unavailable,
};
use outboard::{Device, Error, Event, Mirror, Result};

use super::harness::{Fails, Opener, assert_clean, poll_once};
use super::kernels::{add, count, fail_from, number, sum};
use super::mirrors::{PAGE, is_discrete, moved};

cases! {
    a_withdrawn_write_changes_nothing,
    a_withdrawn_write_leaves_no_wait_for_its_device,
    a_withdrawn_write_that_others_followed_changes_nothing,
    a_withdrawn_write_whose_copy_was_evicted_changes_nothing,
    a_finished_write_that_is_dropped_poisons_after_its_eviction,
    a_refused_launch_poisons_only_if_signalled,
    poison_shows_in_every_copy_and_spreads_no_further,
    closing_a_device_writes_back,
    closing_drains_work_behind_the_hosts_transfers,
    closing_does_not_wait_for_a_transfer_that_another_device_holds_up,
    closing_writes_back_past_a_stalled_reader,
    a_lost_copy_is_an_error_and_never_old_data,
    a_failed_upload_is_tried_again,
    a_copy_whose_write_back_failed_is_kept,
}

async fn a_withdrawn_write_changes_nothing(device: Device) -> Result<()> {
    let (mut y, (_trigger, never)) = (Mirror::new(vec![7; 4]), Event::manual());
    poll_once(&mut number(&mut y).on(&device).after(&never));
    assert_eq!((y.valid_on_host().len(), moved(&y)), (1, [0, 0]));
    assert_eq!(sum(&y).on(&device).await?, 28);
    poll_once(&mut add(1, &mut y).on(&device).after(&never));
    poll_once(&mut y.fill(0).after(&never));
    assert_eq!((y.read().await?, moved(&y)[1]), (vec![7; 4], 0));
    Ok(())
}

async fn a_withdrawn_write_leaves_no_wait_for_its_device(opener: Opener) -> Result<()> {
    let ((device, script), mut y) = (opener.scripted().await?, Mirror::new(vec![7; 4]));
    let (held, mut write) = (script.hold("stuck"), number(&mut y).on(&device).label("stuck"));
    poll_once(&mut write);
    let command = held.await;
    drop(write);
    assert_eq!(y.read().await?, [7; 4]);
    command.lose_device("it was stuck");
    assert_eq!(y.read().await?, [7; 4]);
    Ok(())
}

async fn a_withdrawn_write_that_others_followed_changes_nothing(opener: Opener) -> Result<()> {
    let devices = [opener.open().await?, opener.open().await?, Opener::emu().open().await?];
    for at in 0..2 * 27 {
        let [holder, writer, reader] = [at % 3, at / 3 % 3, at / 9 % 3].map(|it| &devices[it]);
        let (y, (trigger, go), is_withdrawn) = (Mirror::new(vec![6; 4]), Event::manual(), at < 27);
        let mut view = y.shared_mut();
        add(1, &mut view).on(holder).signal();
        let mut write = number(&mut view).on(writer).after(go);
        poll_once(&mut write);
        let total = sum(&y).on(reader).signal();
        if is_withdrawn {
            drop(write);
        } else {
            trigger.fire();
            write.await?;
        }
        let expected = if is_withdrawn { [7; 4] } else { [0, 1, 2, 3] };
        assert_eq!((total.await?, y.read().await?), (expected.iter().sum(), expected.into()));
    }
    for device in &devices {
        assert_clean(device).await;
    }
    Ok(())
}

async fn a_withdrawn_write_whose_copy_was_evicted_changes_nothing(opener: Opener) -> Result<()> {
    let (device, (_trigger, never)) = (opener.with("memory=4KiB").open().await?, Event::manual());
    let [mut y, mut other] = [7, 1].map(|value| Mirror::new(vec![value; PAGE]));
    let mut write = number(&mut y).on(&device).after(never);
    poll_once(&mut write);
    let evicting = add(1, &mut other).on(&device).signal();
    drop(write);
    evicting.await?;
    assert!(y.read().await? == [7; PAGE] && other.read().await? == [2; PAGE]);
    Ok(())
}

async fn a_finished_write_that_is_dropped_poisons_after_its_eviction(opener: Opener) -> Result<()> {
    let (device, (trigger, go)) = (opener.with("memory=4KiB").open().await?, Event::manual());
    let [mut y, other] = [7, 1].map(|value| Mirror::new(vec![value; PAGE]));
    let mut write = add(1, &mut y).on(&device).after(go);
    poll_once(&mut write);
    trigger.fire();
    sum(&other).on(&device).await?;
    device.synchronize().await?;
    drop(write);
    assert_eq!(y.read().await.fails(Poisoned).first_cause().kind(), Cancelled);
    sum(&y).on(&device).await.fails(Poisoned);
    Ok(())
}

async fn a_refused_launch_poisons_only_if_signalled(opener: Opener) -> Result<()> {
    let (device, mut y) = (opener.with("queue=1").open().await?, Mirror::new(vec![7; 4]));
    number(&mut y).on(&device).grid(5).await.fails(InvalidArgument);
    assert_eq!(sum(&y).on(&device).await?, 28);
    number(&mut y.slice_mut(..1)).on(&device).grid(5).signal().await.fails(InvalidArgument);
    let (trigger, go) = Event::manual();
    let filling = count().grid(1).on(&device).after(go).signal();
    number(&mut y.slice_mut(3..)).on(&device).signal().await.fails(Overloaded);
    let mut other = Mirror::new(vec![0; 4]);
    add(1, &mut other).on(&device).signal().await.fails(Overloaded);
    assert_eq!(moved(&other), [0, 0]);
    trigger.fire();
    filling.await?;
    for (at, cause) in [(0, InvalidArgument), (3, Overloaded)] {
        assert_eq!(y.slice(at..=at).read().await.fails(Poisoned).first_cause().kind(), cause);
        sum(y.slice(at..=at)).on(&device).await.fails(Poisoned);
    }
    device.close().await?;
    number(&mut y).on(&device).await.fails(Unavailable);
    assert_eq!(y.slice(1..3).read().await?, [7, 7]);
    Ok(())
}

async fn poison_shows_in_every_copy_and_spreads_no_further(opener: Opener) -> Result<()> {
    let [one, other] = [opener.open().await?, opener.open().await?];
    let mut y = Mirror::new(vec![1; 6]);
    add(1, &mut y).on(&one).signal();
    fail_from(0, &mut y.slice_mut(2..4)).on(&one).label("culprit").await.fails(Panicked);
    for _ in 0..2 {
        assert_eq!(y.read().await.fails(Poisoned).first_cause().label(), Some("culprit"));
        for device in [&other, &one] {
            sum(&y).on(device).await.fails(Poisoned);
            assert_eq!(sum(y.slice(4..)).on(device).await?, 4);
            y.evict(device).await?;
        }
        assert_eq!(y.slice(..2).read().await?, [2, 2]);
    }
    number(&mut y.slice_mut(2..3)).on(&other).signal();
    assert_eq!(sum(y.slice(..3)).on(&one).await?, 4);
    y.slice(3..).map().await.fails(Poisoned);
    add(1, &mut y.slice_mut(4..)).on(&one).signal();
    y.clear_poison();
    sum(&y).on(&other).await?;
    assert_eq!(y.read().await?[4..], [3, 3]);
    Ok(())
}

async fn closing_a_device_writes_back(opener: Opener) -> Result<()> {
    let (device, mut y) = (opener.open().await?, Mirror::new(vec![0; 1 << 18]));
    y.fill(1).signal();
    add(1, &mut y).on(&device).signal();
    device.close().await?;
    assert!(y.read().await? == vec![2; 1 << 18] && device.memory().used == 0);
    Ok(())
}

async fn closing_drains_work_behind_the_hosts_transfers(opener: Opener) -> Result<()> {
    let ((device, script), mut y) = (opener.scripted().await?, Mirror::new(vec![0; 4]));
    let held = script.hold("first");
    add(1, &mut y).on(&device).label("first").signal();
    let between = y.read().signal();
    y.slice_mut(..1).fill(5).signal();
    add(1, &mut y).on(&device).signal();
    let (held, mut closing) = (held.await, Box::pin(device.close()));
    poll_once(&mut closing);
    script.release(held);
    closing.await?;
    assert_eq!((between.await?, y.read().await?), (vec![1; 4], vec![6, 2, 2, 2]));
    Ok(())
}

async fn closing_does_not_wait_for_a_transfer_that_another_device_holds_up(
    opener: Opener,
) -> Result<()> {
    let (device, other) = (opener.open().await?, Opener::emu().open().await?);
    let (mut y, (trigger, go)) = (Mirror::new(vec![0; 4]), Event::manual());
    add(1, &mut y).on(&other).after(go).signal();
    add(1, &mut y).on(&device).signal();
    y.slice_mut(..1).fill(5).signal();
    let last = add(1, &mut y).on(&device).signal();
    device.close().await?;
    last.await.fails(Cancelled);
    trigger.fire();
    other.synchronize().await
}

async fn closing_writes_back_past_a_stalled_reader(opener: Opener) -> Result<()> {
    let (device, (trigger, go)) = (opener.open().await?, Event::manual());
    if !is_discrete(&device).await? {
        return closing_a_device_writes_back(opener).await;
    }
    let mut y = Mirror::new(vec![1; 4]);
    let earlier = y.read().after(go).signal();
    add(1, &mut y).on(&device).await?;
    device.close().await?;
    trigger.fire();
    assert_eq!((earlier.await?, y.read().await?), (vec![1; 4], vec![2; 4]));
    Ok(())
}

async fn a_lost_copy_is_an_error_and_never_old_data(opener: Opener) -> Result<()> {
    let ((device, script), other) = (opener.scripted().await?, opener.open().await?);
    let (is_discrete, mut y) = (is_discrete(&device).await?, Mirror::new(vec![1; 4]));
    y.prefetch(&device).await?;
    add(1, &mut y.slice_mut(..2)).on(&device).await?;
    let (held, last) = (script.hold("last"), count().grid(1).on(&device).label("last").signal());
    held.await.lose_device("it was unplugged");
    last.await.fails(DeviceLost);
    add(1, &mut y).on(&device).await.fails(DeviceLost);
    assert_eq!(sum(y.slice(2..)).on(&other).await?, 2);
    if !is_discrete {
        assert_eq!(y.read().await?, [2, 2, 1, 1]);
        return Ok(());
    }
    y.read().await.fails(DeviceLost);
    y.evict(&device).await.fails(DeviceLost);
    sum(&y).on(&other).await.fails(DeviceLost);
    drop((device, script));
    let mut error = y.into_vec().await.expect_err("part of it is lost");
    assert_eq!(error.first_cause().kind(), DeviceLost);
    let mut y: Mirror<u32> = error.take_input().expect("it comes back");
    error = y.slice(1..2).read().await.expect_err("it stays lost");
    assert_eq!(error.first_cause().kind(), DeviceLost);
    y.slice_mut(..2).fill(5).await?;
    assert_eq!(y.read().await?, [5, 5, 1, 1]);
    Ok(())
}

fn hiccup() -> Error {
    Error::new(OutOfMemory, "the driver had no staging memory")
}

async fn a_failed_upload_is_tried_again(opener: Opener) -> Result<()> {
    let ((device, script), y) = (opener.scripted().await?, Mirror::new(vec![1; 4]));
    if is_discrete(&device).await? {
        let (held, total) = (script.hold("mirror upload"), sum(&y).on(&device).signal());
        held.await.fail(hiccup());
        assert_eq!(total.await.fails(Poisoned).first_cause().kind(), OutOfMemory);
    }
    assert_eq!((y.read().await?, sum(&y).on(&device).await?), (vec![1; 4], 4));
    Ok(())
}

async fn a_copy_whose_write_back_failed_is_kept(opener: Opener) -> Result<()> {
    let ((device, script), mut y) = (opener.scripted().await?, Mirror::new(vec![1; 4]));
    add(1, &mut y).on(&device).await?;
    if is_discrete(&device).await? {
        let (held, eviction) = (script.hold("mirror download"), y.evict(&device).signal());
        held.await.fail(hiccup());
        assert_eq!(eviction.await.fails(Dependency).first_cause().kind(), OutOfMemory);
        device.synchronize().await?;
    }
    assert_eq!(y.into_vec().await?, [2; 4]);
    assert_clean(&device).await;
    Ok(())
}
