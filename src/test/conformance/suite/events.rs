//! `Event`, `Trigger` and `Signal`.

use futures::future::{Either, select};
use outboard::ErrorKind::{Cancelled, Dependency, Failed};
use outboard::{Device, Event, Result};

use super::crates::*;
use super::harness::{Fails, Opener, assert_mentions, let_others_run, round_trip};
use super::kernels::{churn, count};

cases! {
    after_waits_for_every_event_that_it_is_given,
    events_combine_signals,
    a_dropped_trigger_fails_what_follows_it,
    progress_rises_to_one,
    progress_is_what_the_device_reports,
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
    while !signal.is_done() {
        let earlier = std::mem::replace(&mut latest, signal.progress());
        assert!(latest < 1.0 || signal.is_done());
        assert!((earlier..=1.0).contains(&latest), "from {earlier} to {latest}");
        let_others_run().await;
    }
    assert_eq!(signal.progress(), 1.0);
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
    signal.await.fails(Failed);
    Ok(())
}
