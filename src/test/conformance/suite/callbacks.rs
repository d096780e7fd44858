//! Host code in a stream's order, and a stream's options.

use std::sync::{Arc, Mutex};

use futures::channel::oneshot;
use outboard::ErrorKind::{Cancelled, Dependency, InvalidArgument, Unavailable, Unsupported};
use outboard::{Affinity, Device, Event, Priority, Result, StreamOptions};

use super::crates::*;
use super::harness::{Fails, Opener, assert_mentions, round_trip};
use super::kernels::{add, count};

cases! {
    a_callback_follows_earlier_work_and_holds_later_work,
    a_notification_holds_nothing_back,
    a_callback_that_fails_is_reported_and_the_stream_goes_on,
    a_cancelled_callback_does_not_run,
    closing_cancels_a_callback_and_what_it_holds_back,
    each_option_works_or_is_refused_by_name,
}

async fn a_callback_follows_earlier_work_and_holds_later_work(device: Device) -> Result<()> {
    let (stream, (trigger, go)) = (device.stream(), Event::manual());
    let ((began, has_begun), (end, may_end)) = (oneshot::channel(), oneshot::channel::<()>());
    let earlier = count().grid(1).on(&stream).after(go).signal().event();
    let callback = stream.then(async move {
        began.send(earlier.is_done()).expect("the case is waiting");
        may_end.await
    });
    let later = count().grid(1).on(&stream).signal();
    round_trip(&device).await?;
    trigger.fire();
    assert_eq!(has_begun.await, Ok(true));
    round_trip(&device).await?;
    assert!(!later.is_done() && !callback.is_done() && !stream.is_idle());
    end.send(()).expect("the callback is waiting");
    later.await?;
    callback.await?;

    let order = Arc::new(Mutex::new(Vec::new()));
    for (number, order) in (0..20).map(|number| (number, order.clone())) {
        stream.then(async move { order.lock().unwrap().push(number) });
    }
    stream.synchronize().await?;
    assert_eq!(*order.lock().unwrap(), Vec::from_iter(0..20));
    Ok(())
}

async fn a_notification_holds_nothing_back(device: Device) -> Result<()> {
    let (stream, (trigger, go)) = (device.stream(), Event::manual());
    let ((end, may_end), mut y) = (oneshot::channel::<()>(), device.zeros::<u32>(1).await?);
    let earlier = add(1, &mut y).on(&stream).after(go).signal().event();
    let notification = stream.notify(async move {
        assert!(earlier.is_done());
        may_end.await
    });
    add(1, &mut y).on(&stream).signal();
    round_trip(&device).await?;
    trigger.fire();
    stream.synchronize().await?;
    assert!(y.read().await? == [2] && !notification.is_done());
    end.send(()).expect("the callback is waiting");
    notification.await
}

async fn a_callback_that_fails_is_reported_and_the_stream_goes_on(device: Device) -> Result<()> {
    let stream = device.stream();
    stream.then(async { Err::<(), _>("the disk is full") });
    assert_eq!(count().grid(3).on(&stream).await?, 3);
    assert_mentions(stream.synchronize().await.fails(Dependency), &["the disk is full"]);
    stream.notify(async { Err::<(), _>("nobody is listening") });
    assert_mentions(device.synchronize().await.fails(Dependency), &["nobody is listening"]);
    stream.then(async { assert_eq!(1 + 1, 3, "on purpose") }).await.fails(Dependency);
    stream.then(async {}).await
}

async fn a_cancelled_callback_does_not_run(device: Device) -> Result<()> {
    let (stream, (trigger, go)) = (device.stream(), Event::manual());
    let (ran, has_run) = oneshot::channel();
    count().grid(1).on(&stream).after(go).signal();
    let callback = stream.then(async move { ran.send(()).ok() });
    callback.cancel();
    callback.await.fails(Cancelled);
    trigger.fire();
    assert!(has_run.await.is_err());
    stream.synchronize().await
}

async fn closing_cancels_a_callback_and_what_it_holds_back(opener: Opener) -> Result<()> {
    let (device, (_end, may_end)) = (opener.open().await?, oneshot::channel::<()>());
    let stream = device.stream();
    let (callback, later) = (stream.then(may_end), count().grid(1).on(&stream).signal());
    device.close().await?;
    callback.await.fails(Cancelled);
    later.await.fails(Cancelled);
    stream.notify(async {}).await.fails(Unavailable);
    Ok(())
}

async fn each_option_works_or_is_refused_by_name(device: Device) -> Result<()> {
    let (plain, cores) = (StreamOptions::new(), device.info().cores);
    for (options, name) in [
        (plain.shared_cores(1), "shared cores"),
        (plain.shared_cores(cores).affinity(Affinity::Compact), "affinity"),
        (plain.shared_cores(1).affinity(Affinity::Scatter), "affinity"),
        (plain.priority(Priority::High), "High"),
        (plain.priority(Priority::Low), "Low"),
    ] {
        match device.stream_with(options) {
            Ok(stream) => assert_eq!(count().grid(50_000).on(stream).await?, 50_000),
            refusal => assert_mentions(refusal.fails(Unsupported), &[name]),
        }
    }
    for options in [plain.shared_cores(0), plain.shared_cores(cores + 1)] {
        assert_mentions(device.stream_with(options).fails(InvalidArgument), &["cores"]);
    }
    let adrift = device.stream_with(plain.affinity(Affinity::Compact));
    assert_mentions(adrift.fails(InvalidArgument), &["affinity", "shared_cores"]);
    device.stream_with(plain)?.synchronize().await
}
