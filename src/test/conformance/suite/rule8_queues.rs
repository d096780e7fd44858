//! Rule 8: queues are bounded and fair.

use futures::{StreamExt, stream};
use outboard::ErrorKind::{Overloaded, Poisoned};
use outboard::{Device, Event, Graph, Result};

use super::crates::*;
use super::harness::{Fails, Opener, assert_clean, assert_mentions, gate, poll_once, round_trip};
use super::kernels::{add, append, count, wait_at};

cases! {
    a_signal_past_the_limit_is_overloaded_and_submit_waits,
    waiting_work_is_admitted_in_order_without_polls,
    giving_up_frees_the_place_in_the_queue,
    cancelled_work_behind_a_stall_takes_no_room,
    a_buffered_loop_that_awaits_other_work_finishes,
    many_threads_share_a_small_queue,
}

cases! { plain_rust: long_tasks_starve_neither_kernels_nor_transfers }

async fn a_signal_past_the_limit_is_overloaded_and_submit_waits(opener: Opener) -> Result<()> {
    let device = opener.with("queue=3").open().await?;
    assert_eq!(device.info().queue, 3);
    let (mut y, mut refused) = (device.zeros::<u32>(2).await?, device.zeros::<u32>(2).await?);
    let (trigger, go) = Event::manual();
    for _ in 0..3 {
        add(1, &mut y).after(&go).signal();
    }
    let error = add(1, &mut refused).signal().await.fails(Overloaded);
    assert_mentions(error.message(), &["3", "submit"]);
    let mut submitting = Box::pin(add(10, &mut y).submit());
    poll_once(&mut submitting);
    trigger.fire();
    submitting.await?.await?;
    assert_eq!(y.read().await?, [13, 13]);
    assert_eq!(refused.read().await.fails(Poisoned).first_cause().kind(), Overloaded);
    Ok(())
}

async fn waiting_work_is_admitted_in_order_without_polls(opener: Opener) -> Result<()> {
    let device = opener.with("queue=1").open().await?;
    let (mut y, (trigger, go)) = (device.zeros::<u32>(1).await?, Event::manual());
    append(1, &mut y).after(go).signal();
    let mut unpolled = [(); 3].map(|()| count().grid(5).on(&device));
    unpolled.iter_mut().for_each(poll_once);
    for digit in 2..=4 {
        let mut waiting = append(digit, &mut y);
        poll_once(&mut waiting);
        waiting.signal();
    }
    trigger.fire();
    assert_eq!(y.read().await?, [1234]);
    for offload in unpolled {
        assert_eq!(offload.await?, 5);
    }
    Ok(())
}

async fn giving_up_frees_the_place_in_the_queue(opener: Opener) -> Result<()> {
    let device = opener.with("queue=1").open().await?;
    let (mut y, (_never_fired, go)) = (device.zeros::<u32>(1).await?, Event::manual());
    let occupant = count().grid(1).on(&device).after(&go).signal();
    for _ in 0..100 {
        poll_once(&mut add(1, &mut y));
        poll_once(&mut Box::pin(add(1, &mut y).submit()));
    }
    occupant.cancel();
    poll_once(&mut add(1, &mut y).after(&go));
    assert_eq!(y.into_vec().await?, [0]);
    assert_clean(&device).await;
    Ok(())
}

async fn a_buffered_loop_that_awaits_other_work_finishes(opener: Opener) -> Result<()> {
    let device = opener.with("queue=2").open().await?;
    let in_order = device.stream();
    let mut counts = stream::iter(0..50).map(|n| count().grid(n).on(&in_order)).buffered(4);
    let mut total = 0;
    while let Some(counted) = counts.next().await {
        total += counted? + count().grid(1).on(&in_order).await?;
    }
    assert_eq!(total, 1225 + 50);
    Ok(())
}

async fn many_threads_share_a_small_queue(opener: Opener) -> Result<()> {
    let device = opener.with("queue=2").open().await?;
    let (mut y, shared) = (device.zeros::<u32>(4).await?, device.stream());
    std::thread::scope(|scope| {
        for mut own in y.chunks_mut(1) {
            let shared = &shared;
            let work = async move {
                for _ in 0..100 {
                    add(1, &mut own).submit().await.unwrap();
                    add(1, &mut own).on(shared).submit().await.unwrap();
                }
            };
            scope.spawn(|| futures::executor::block_on(work));
        }
    });
    assert_eq!(y.into_vec().await?, [200; 4]);
    assert_clean(&device).await;
    Ok(())
}

async fn long_tasks_starve_neither_kernels_nor_transfers(device: Device) -> Result<()> {
    let (keeper, gate) = gate();
    let cores = device.info().cores;
    let tasks = (0..cores + 2).map(|_| wait_at(gate.clone()).on(&device).signal());
    let all_done = Event::all(tasks);
    keeper.reached(cores).await;
    round_trip(&device).await?;
    let (mut y, mut graph) = (device.zeros::<u32>(1).await?, Graph::new());
    graph.add(y.fill(1))?;
    graph.add(add(1, &mut y))?;
    graph.replay(1).await?;
    keeper.open();
    all_done.await
}

async fn cancelled_work_behind_a_stall_takes_no_room(opener: Opener) -> Result<()> {
    let device = opener.with("queue=2").open().await?;
    let (mut y, stream) = (device.zeros::<u32>(1).await?, device.stream());
    let (trigger, go) = Event::manual();
    let stalled = add(1, &mut y).on(&stream).after(go).signal();
    poll_once(&mut count().grid(1).on(&stream));
    round_trip(&device).await?;
    y.read().signal().cancel();
    round_trip(&device).await?;
    trigger.fire();
    stalled.await
}
