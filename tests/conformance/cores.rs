//! How the emulated device shares its cores.

use std::iter::repeat_n;

use outboard::ErrorKind::InvalidArgument;
use outboard::kernel::LaneWidth;
use outboard::{Device, Event, Result};

use crate::conformance::rule7_same_bits;
use crate::harness::{Fails, assert_mentions, gate, round_trip};
use crate::kernels::{add, add_after_gate, churn, count, wait_at};

cases! { once:
    every_core_count_and_lane_width_agrees,
    launches_share_one_core_at_chunk_boundaries,
    a_busy_submitter_gets_its_turn_among_as_many_workers_as_cores,
    a_kernel_that_waits_for_busy_threads_runs_although_they_block,
    a_stream_keeps_its_cores_while_the_others_are_taken,
    reserved_cores_come_back_when_the_stream_has_finished,
}

async fn every_core_count_and_lane_width_agrees() -> Result<()> {
    for width in LaneWidth::available() {
        for cores in [1, 2, 7] {
            let device = Device::open(format!("emu?cores={cores}&lanes={}", width.name())).await?;
            println!("on {cores} cores of {width:?}");
            assert_eq!((device.info().cores, device.info().lanes), (cores, width.lanes()));
            rule7_same_bits::floats_are_not_fused_or_flushed(device.clone()).await?;
            rule7_same_bits::integers_wrap_and_casts_saturate(device.clone()).await?;
            rule7_same_bits::min_and_max_skip_nan_and_order_zeros(device.clone()).await?;
            rule7_same_bits::divergent_code_and_math_match_local(device.clone()).await?;
            rule7_same_bits::reductions_use_the_one_tree(device).await?;
        }
    }
    Ok(())
}

async fn launches_share_one_core_at_chunk_boundaries() -> Result<()> {
    let device = Device::open("emu?cores=1").await?;
    let mut y = device.zeros::<u32>(1 << 24).await?;
    let endless = churn(2000, &mut y).signal();
    while endless.progress() == 0.0 {
        std::thread::yield_now();
    }
    round_trip(&device).await?;
    assert!(!endless.is_done());
    endless.cancel();
    device.synchronize().await
}

async fn a_busy_submitter_gets_its_turn_among_as_many_workers_as_cores() -> Result<()> {
    let device = Device::open("emu").await?;
    let (keeper, gate) = gate();
    for _ in 0..device.info().cores {
        wait_at(gate.clone()).on(&device).signal();
    }
    keeper.reached(device.info().cores).await;
    keeper.open();
    let mut y = device.zeros::<u32>(1).await?;
    for _ in 0..5000 {
        add(1, &mut y).await?;
    }
    assert_eq!(y.read().await?, [5000]);
    Ok(())
}

/// The tasks at the open gate keep the standby at its post, so that no thread is woken for a kernel.
async fn a_kernel_that_waits_for_busy_threads_runs_although_they_block() -> Result<()> {
    let device = Device::open("emu").await?;
    let (cores, mut y) = (device.info().cores, device.zeros::<u32>(1).await?);
    for _ in 0..20 {
        let ((keeper, gate), (unguarded, open_gate)) = (gate(), gate());
        unguarded.open();
        let gates = repeat_n(open_gate, 100 * cores).chain(repeat_n(gate, cores));
        let tasks = Vec::from_iter(gates.map(|gate| wait_at(gate).on(&device).signal()));
        while !tasks[99 * cores].is_done() {
            add(0, &mut y).await?;
        }
        for _ in 0..20 {
            add(1, &mut y).await?;
        }
        keeper.open();
        Event::all(tasks).await?;
    }
    assert_eq!(y.read().await?, [400]);
    Ok(())
}

async fn a_stream_keeps_its_cores_while_the_others_are_taken() -> Result<()> {
    let device = Device::open("emu?cores=2").await?;
    let reserved = device.stream_with_cores(1)?;
    let ((keeper, gate), (unguarded, open_gate)) = (gate(), gate());
    unguarded.open();
    let others = [(); 2].map(|()| wait_at(gate.clone()).on(&device).signal());
    keeper.reached(1).await;
    wait_at(open_gate.clone()).on(&reserved).await?;
    let mut y = [0; 100];
    add_after_gate(open_gate, &mut y).on(&reserved).await?;
    assert_eq!(y, [1; 100]);
    keeper.open();
    Event::all(others).await
}

async fn reserved_cores_come_back_when_the_stream_has_finished() -> Result<()> {
    let (device, (trigger, go)) = (Device::open("emu?cores=4").await?, Event::manual());
    count().grid(1).on(device.stream_with_cores(3)?).after(go).signal();
    assert_mentions(device.stream_with_cores(2).fails(InvalidArgument), &["2", "4", "3"]);
    round_trip(&device).await?;
    trigger.fire();
    device.synchronize().await?;
    assert_eq!(count().grid(7).on(device.stream_with_cores(3)?).await?, 7);
    Ok(())
}
