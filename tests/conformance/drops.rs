//! Users' `Drop` code, which may block, offload or chain, and which the library runs.

use std::sync::Arc;

use outboard::{Device, ErrorKind, Event, Result, Trigger, offload};

use crate::harness::{Fails, Gate, gate, poll_once, round_trip};
use crate::kernels::add;

cases!(plain_rust:
    a_result_that_is_slow_to_drop_holds_up_nothing_else,
    an_element_that_is_slow_to_drop_holds_up_nothing_else,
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

async fn a_result_that_is_slow_to_drop_holds_up_nothing_else(device: Device) -> Result<()> {
    #[offload]
    fn make(gate: Gate) -> SlowToDrop {
        SlowToDrop(gate)
    }

    let ((mut keeper, gate), (trigger, go)) = (gate(), Event::manual());
    make(gate).on(&device).after(go).signal();
    trigger.fire();
    keeper.reached(1).await;
    round_trip(&device).await
}

async fn an_element_that_is_slow_to_drop_holds_up_nothing_else(device: Device) -> Result<()> {
    #[offload(parallel)]
    fn visit(_element: &SlowToDrop) {}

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
