//! Users' code that misbehaves on the library's threads: it blocks, waits, chains or panics.

use std::sync::{Arc, Barrier};

use outboard::{Device, ErrorKind, Event, Result, Signal, Trigger, offload};

use crate::harness::{Fails, Gate, gate, poll_once, round_trip};
use crate::kernels::{add, fail_from};

// A backend with one thread cannot promise these.
cases!(once:
    a_result_that_is_slow_to_drop_holds_up_nothing_else,
    an_element_that_is_slow_to_drop_holds_up_nothing_else,
    short_tasks_that_suddenly_wait_for_each_other_both_run,
);

cases!(plain_rust:
    a_body_cannot_wait_for_a_signal,
    a_failure_that_is_being_awaited_is_not_news,
    a_cancelled_call_behind_a_stall_lets_go_of_its_arguments,
    a_long_chain_of_triggers_fails_without_overflowing_the_stack,
    a_panic_is_not_given_the_line_of_an_earlier_one,
);

struct SlowToDrop(Gate);

impl Drop for SlowToDrop {
    fn drop(&mut self) {
        self.0.pass();
    }
}

async fn a_result_that_is_slow_to_drop_holds_up_nothing_else() -> Result<()> {
    #[offload]
    fn make(gate: Gate) -> SlowToDrop {
        SlowToDrop(gate)
    }

    let device = Device::open("emu").await?;
    let ((mut keeper, gate), (trigger, go)) = (gate(), Event::manual());
    make(gate).on(&device).after(go).signal();
    trigger.fire();
    keeper.reached(1).await;
    round_trip(&device).await
}

async fn an_element_that_is_slow_to_drop_holds_up_nothing_else() -> Result<()> {
    #[offload(parallel)]
    fn visit(_element: &SlowToDrop) {}

    let device = Device::open("emu").await?;
    let (mut keeper, gate) = gate();
    let visiting = visit(vec![SlowToDrop(gate)]).on(&device).signal();
    keeper.reached(1).await;
    round_trip(&device).await?;
    keeper.open();
    visiting.await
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

async fn short_tasks_that_suddenly_wait_for_each_other_both_run() -> Result<()> {
    #[offload]
    fn meet(place: Option<Arc<Barrier>>) {
        place.iter().for_each(|place| _ = place.wait());
    }

    let (device, place) = (Device::open("emu?cores=2").await?, Arc::new(Barrier::new(2)));
    for _ in 0..40 {
        for _ in 0..1000 {
            meet(None).on(&device).signal();
        }
        let pair = [0, 1].map(|_| meet(Some(place.clone())).on(&device).signal());
        Event::all(&pair).await?;
    }
    device.synchronize().await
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
