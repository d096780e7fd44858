//! `Event`, `Trigger` and `Signal`.

use std::time::Duration;

use futures::channel::oneshot;
use futures::future::{Either, select};
use outboard::ErrorKind::{Cancelled, Dependency, Failed, InvalidArgument};
use outboard::{Device, Event, Result};

use crate::harness::{Fails, Opener, assert_mentions, poll_once, round_trip};
use crate::kernels::{churn, count};

cases! {
    after_waits_for_every_event_that_it_is_given,
    events_combine_signals,
    a_dropped_trigger_fails_what_follows_it,
    progress_rises_to_one,
    progress_is_what_the_device_reports,
}

cases! { once:
    every_clone_of_an_event_is_woken,
    all_needs_each_and_fails_with_the_first,
    any_ends_as_the_first_does,
    when_follows_a_future,
    a_long_chain_of_events_completes,
}

async fn after_waits_for_every_event_that_it_is_given(device: Device) -> Result<()> {
    let [(first, a), (second, b)] = [(); 2].map(|()| Event::manual());
    let on_device = count().grid(1).on(&device).after(b).signal();
    let last = count().grid(2).on(&device).after(&a).after(&on_device).after(a).signal();
    first.fire();
    round_trip(&device).await?;
    assert!(!last.is_done());
    second.fire();
    assert_eq!(last.await?, 2);
    assert!(on_device.is_done());
    assert_eq!(count().grid(3).on(&device).after(on_device).await?, 3);
    Ok(())
}

async fn events_combine_signals(device: Device) -> Result<()> {
    let (trigger, go) = Event::manual();
    let mut slow = count().grid(1).on(&device).after(go).signal();
    let quick = count().grid(2).on(&device).signal();
    let both = count().grid(3).on(&device).after(Event::all([&slow, &quick])).signal();
    count().grid(4).on(&device).after(Event::any([&slow, &quick])).await?;
    assert!(matches!(select(&mut slow, quick).await, Either::Right((Ok(2), _))));
    assert!(!both.is_done());
    trigger.fire();
    assert_eq!(futures::try_join!(slow, both)?, (1, 3));
    Ok(())
}

async fn a_dropped_trigger_fails_what_follows_it(device: Device) -> Result<()> {
    let (trigger, go) = Event::manual();
    let waiting = count().grid(1).on(&device).after(&go).signal();
    drop(trigger);
    assert_mentions(go.await.fails(Cancelled), &["trigger", file!()]);
    assert_eq!(waiting.await.fails(Dependency).first_cause().kind(), Cancelled);
    Ok(())
}

async fn progress_rises_to_one(device: Device) -> Result<()> {
    let (mut y, (trigger, go)) = (device.zeros::<u32>(20_000).await?, Event::manual());
    let signal = churn(10, &mut y).after(go).signal();
    let mut latest = signal.progress();
    assert_eq!(latest, 0.0);
    trigger.fire();
    while latest < 1.0 {
        let earlier = std::mem::replace(&mut latest, signal.progress());
        assert!((earlier..=1.0).contains(&latest), "from {earlier} to {latest}");
        std::thread::yield_now();
    }
    assert!(signal.is_done());
    signal.await
}

async fn progress_is_what_the_device_reports(opener: Opener) -> Result<()> {
    let (device, script) = opener.scripted().await?;
    let held = script.hold("held");
    let signal = count().grid(1).on(&device).label("held").signal();
    let running = held.await.start().expect("nothing has cancelled it");
    for (reported, shown) in [(0.5, 0.5), (0.25, 0.5), (f32::NAN, 0.5)] {
        running.report_progress(reported);
        assert_eq!(signal.progress(), shown);
    }
    running.report_progress(1.0);
    running.fail(outboard::Error::new(Failed, "at the last moment"));
    assert!(signal.is_done() && signal.progress() < 1.0);
    Ok(())
}

async fn every_clone_of_an_event_is_woken() -> Result<()> {
    let (trigger, event) = Event::manual();
    let waiters = [(); 3].map(|()| tokio::spawn(event.clone()));
    tokio::task::yield_now().await;
    poll_once(&mut event.clone());
    assert!(!event.is_done());
    trigger.fire();
    for waiter in waiters {
        waiter.await.unwrap()?;
    }
    assert!(event.is_done());
    event.await
}

async fn all_needs_each_and_fails_with_the_first() -> Result<()> {
    let [(first, a), (second, b), (third, c)] = [(); 3].map(|()| Event::manual());
    let (good, bad) = (Event::all([&a, &b, &a]), Event::all([&b, &c]));
    first.fire();
    third.fail("no signal");
    assert_eq!(bad.await.fails(Dependency).first_cause().message(), "no signal");
    Event::all([&b, &c]).await.fails(Dependency);
    assert!(!good.is_done());
    second.fire();
    good.await?;
    Event::all([a, b]).await?;
    Event::all(Vec::<Event>::new()).await
}

async fn any_ends_as_the_first_does() -> Result<()> {
    let [(first, a), (second, b), (_never_fired, c)] = [(); 3].map(|()| Event::manual());
    let (good, bad) = (Event::any([&b, &a, &c]), Event::any([&c, &b]));
    assert!(!good.is_done());
    first.fire();
    second.fail("too late");
    good.await?;
    assert_mentions(bad.await.fails(Dependency), &["too late"]);
    Event::any([c, a]).await?;
    Event::any(Vec::<Event>::new()).await.fails(InvalidArgument);
    Ok(())
}

async fn when_follows_a_future() -> Result<()> {
    let (sender, receiver) = oneshot::channel::<u8>();
    let received = Event::when(receiver);
    Event::when(tokio::time::sleep(Duration::from_millis(1))).await?;
    assert!(!received.is_done());
    sender.send(1).unwrap();
    received.await?;
    assert_mentions(
        Event::when(async { Err::<(), _>("refused") }).await.fails(Failed),
        &["refused"],
    );
    Event::when(async { None::<u8> }).await.fails(Failed);
    assert!(Event::when(async { assert_eq!(1, 2) }).await.is_err());

    let timer = async { tokio::time::sleep(Duration::from_millis(1)).await };
    std::thread::spawn(|| Event::when(timer)).join().unwrap().await
}

async fn a_long_chain_of_events_completes() -> Result<()> {
    let (trigger, first) = Event::manual();
    let last = (0..50_000).fold(first, |earlier, _| Event::all([earlier]));
    trigger.fire();
    last.await
}
