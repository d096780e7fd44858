//! Users' code that blocks the emulated device's threads. A backend with one thread cannot
//! promise these.

use std::sync::{Arc, Barrier};

use outboard::{Device, Event, Result, offload};

use crate::harness::{Gate, Pass, gate, round_trip};

cases! { once:
    a_result_that_is_slow_to_drop_holds_up_nothing_else,
    an_element_that_is_slow_to_drop_holds_up_nothing_else,
    short_tasks_that_suddenly_wait_for_each_other_both_run,
}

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
    let ((keeper, gate), (trigger, go)) = (gate(), Event::manual());
    make(gate).on(&device).after(go).signal();
    trigger.fire();
    keeper.reached(1).await;
    round_trip(&device).await
}

async fn an_element_that_is_slow_to_drop_holds_up_nothing_else() -> Result<()> {
    #[offload(parallel)]
    fn visit(_element: &SlowToDrop) {}

    let device = Device::open("emu").await?;
    let (keeper, gate) = gate();
    let visiting = visit(vec![SlowToDrop(gate)]).on(&device).signal();
    keeper.reached(1).await;
    round_trip(&device).await?;
    keeper.open();
    visiting.await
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
