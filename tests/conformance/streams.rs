//! `Stream`.

use outboard::ErrorKind::{InvalidArgument, Unsupported};
use outboard::{Device, Event, Result};

use crate::harness::{Fails, assert_mentions, gate, poll_once, round_trip};
use crate::kernels::{add, add_after_gate, count, wait_at};

cases! {
    a_stream_orders_work_that_shares_nothing,
    synchronize_waits_only_for_earlier_work,
    a_dropped_stream_finishes_its_work,
    a_stream_with_cores_works_or_is_refused,
}

cases! { once:
    a_stream_keeps_its_cores_while_the_others_are_taken,
    reserved_cores_come_back_when_the_stream_has_finished,
}

async fn a_stream_orders_work_that_shares_nothing(device: Device) -> Result<()> {
    let (stream, (trigger, go)) = (device.stream(), Event::manual());
    assert!(stream.is_idle() && *stream.device() == device);
    let earlier = count().grid(1).on(&stream).after(go).signal();
    let launch = count().grid(2).on(stream.clone()).signal();
    let transfer = device.zeros::<u32>(1).on(&stream).signal();
    count().grid(3).on(device.stream()).await?;
    assert!(!stream.is_idle() && !launch.is_done() && !transfer.is_done());
    trigger.fire();
    transfer.await?;
    assert!(earlier.is_done() && launch.is_done() && stream.is_idle());
    Ok(())
}

async fn synchronize_waits_only_for_earlier_work(device: Device) -> Result<()> {
    let [(first, a), (second, b)] = [(); 2].map(|()| Event::manual());
    let stream = device.stream();
    let earlier = count().grid(1).on(&stream).after(a).signal();
    let mut of_stream = Box::pin(stream.synchronize());
    let mut of_device = Box::pin(device.synchronize());
    poll_once(&mut of_stream);
    poll_once(&mut of_device);
    let later = count().grid(1).on(&stream).after(b).signal();
    first.fire();
    futures::try_join!(of_stream, of_device)?;
    assert!(earlier.is_done() && !later.is_done());
    second.fire();
    Ok(())
}

async fn a_dropped_stream_finishes_its_work(device: Device) -> Result<()> {
    let (mut y, (trigger, go)) = (device.zeros::<u32>(1).await?, Event::manual());
    add(1, &mut y).on(device.stream()).after(go).signal();
    trigger.fire();
    assert_eq!(y.read().await?, [1]);
    Ok(())
}

async fn a_stream_with_cores_works_or_is_refused(device: Device) -> Result<()> {
    assert_mentions(device.stream_with_cores(0).fails(InvalidArgument), &["0"]);
    assert!(device.stream_with_cores(device.info().cores).is_err());
    match device.stream_with_cores(1) {
        Ok(stream) => assert_eq!(count().grid(5000).on(stream).await?, 5000),
        Err(error) if device.info().cores == 1 && error.kind() == InvalidArgument => {}
        refusal => drop(refusal.fails(Unsupported)),
    }
    round_trip(&device).await
}

async fn a_stream_keeps_its_cores_while_the_others_are_taken() -> Result<()> {
    let device = Device::open("emu?cores=2").await?;
    let reserved = device.stream_with_cores(1)?;
    let ((mut keeper, gate), (unguarded, open_gate)) = (gate(), gate());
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
