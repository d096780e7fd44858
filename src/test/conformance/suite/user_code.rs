//! Users' code that misbehaves on the library's threads: it waits, chains or panics.

use std::sync::Arc;

use outboard::{Device, ErrorKind, Event, Result, Signal, Trigger, offload};

use super::crates::*;
use super::harness::{Fails, poll_once};
use super::kernels::{add, fail_from};

cases! { a_failure_that_is_being_awaited_is_not_news }

cases! { plain_rust: a_panic_is_not_given_the_line_of_an_earlier_one }

cases! { same_process:
    a_body_cannot_wait_for_a_signal,
    a_cancelled_call_behind_a_stall_lets_go_of_its_arguments,
    a_long_chain_of_triggers_fails_without_overflowing_the_stack,
}

async fn a_cancelled_call_behind_a_stall_lets_go_of_its_arguments(device: Device) -> Result<()> {
    #[offload]
    fn hold(_input: &[u32], _token: Arc<()>) {}

    let (stream, (trigger, go), token) = (device.stream(), Event::manual(), Arc::new(()));
    let (mut stalled, mut input) = (device.zeros(1).await?, device.zeros(1).await?);
    let stall = add(1, &mut stalled).on(&stream).after(go).signal();
    poll_once(&mut hold(&input, token.clone()).on(&stream));
    let signal = hold(&input, token.clone()).on(&stream).signal();
    signal.cancel();
    assert_eq!(Arc::strong_count(&token), 1);
    input.fill(1).await?;
    trigger.fire();
    stall.await
}

async fn a_long_chain_of_triggers_fails_without_overflowing_the_stack(
    device: Device,
) -> Result<()> {
    #[offload]
    fn relay(next: Trigger) {
        next.fire();
    }

    let (first, mut last) = Event::manual();
    for _ in 0..20_000 {
        let (trigger, event) = Event::manual();
        relay(trigger).on(&device).after(last).signal();
        last = event;
    }
    drop(first);
    last.await.fails(ErrorKind::Cancelled);
    device.synchronize().await.fails(ErrorKind::Dependency);
    Ok(())
}

async fn a_panic_is_not_given_the_line_of_an_earlier_one(device: Device) -> Result<()> {
    #[offload]
    fn catches() -> bool {
        std::panic::catch_unwind(|| panic!("caught")).is_err()
    }

    #[offload]
    fn raises_again() {
        std::panic::resume_unwind(Box::new("from elsewhere"));
    }

    assert!(catches().on(&device).await?);
    let error = raises_again().on(&device).await.fails(ErrorKind::Panicked);
    assert_eq!((error.message(), error.source_line()), ("from elsewhere", None));
    Ok(())
}

async fn a_body_cannot_wait_for_a_signal(device: Device) -> Result<()> {
    #[offload]
    fn wait(signal: Signal<()>) -> Option<ErrorKind> {
        futures::executor::block_on(signal).err().map(|error| error.kind())
    }

    let (mut buffer, (trigger, go)) = (device.zeros(1).await?, Event::manual());
    let held = add(1, &mut buffer).after(go).signal();
    assert_eq!(wait(held).on(&device).await?, Some(ErrorKind::Unsupported));
    trigger.fire();
    Ok(())
}

async fn a_failure_that_is_being_awaited_is_not_news(device: Device) -> Result<()> {
    let (mut buffer, (trigger, go)) = (device.zeros(1).await?, Event::manual());
    let [mut awaited, mut given_up] = [0, 1].map(|_| fail_from(0, &mut buffer).after(&go).signal());
    poll_once(&mut awaited);
    poll_once(&mut given_up);
    trigger.fire();
    device.synchronize().await?;
    awaited.await.fails(ErrorKind::Panicked);
    drop(given_up);
    device.synchronize().await.fails(ErrorKind::Poisoned);
    Ok(())
}
