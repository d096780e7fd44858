//! Events that involve no device.

use std::time::Duration;

use futures::channel::oneshot;
use outboard::ErrorKind::{Dependency, Failed, InvalidArgument};
use outboard::{Event, Result};

use crate::harness::{Fails, assert_mentions, poll_once};

cases! { once:
    every_clone_of_an_event_is_woken,
    all_needs_each_and_fails_with_the_first,
    any_ends_as_the_first_does,
    when_follows_a_future,
    a_long_chain_of_events_completes,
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
