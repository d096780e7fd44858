//! Rule 3: the executor never blocks, and any executor will do.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Wake, Waker};
use std::thread::{self, ThreadId};
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use futures::channel::oneshot;
use outboard::{Device, Event, Result, offload};

use super::crates::*;
use super::harness::{Opener, assert_clean, let_others_run, poll_once, round_trip};
use super::kernels::{add, count, sum};

cases! {
    any_executor_completes_an_offload_in_a_few_polls,
    work_finishes_without_being_polled,
    the_latest_waker_is_the_one_woken,
    a_timer_ticks_and_drops_return_while_the_device_is_stalled,
    a_large_borrowed_input_is_copied_over_many_polls,
    a_loop_of_quick_offloads_lets_other_tasks_run,
    large_memory_is_freed_on_another_thread,
}

cases! { plain_rust: bodies_never_run_on_the_callers_thread }

/// Room for the short spins, with a yield after each, that a GPU's round trip is given.
const FEW_POLLS: usize = 20;

async fn count_polls<T>(future: impl Future<Output = Result<T>>) -> Result<usize> {
    let (mut future, mut polls) = (pin!(future), 0);
    let counted = poll_fn(|cx| {
        polls += 1;
        future.as_mut().poll(cx)
    });
    counted.await.map(|_| polls)
}

pub async fn work_in_a_few_polls(device: Device) -> Result<()> {
    let polls = count_polls(count().grid(1000).on(&device)).await?;
    assert!(polls <= FEW_POLLS, "{polls} polls");
    count().grid(1).on(&device).after(Event::when(async {})).await?;
    round_trip(&device).await
}

async fn any_executor_completes_an_offload_in_a_few_polls(device: Device) -> Result<()> {
    work_in_a_few_polls(device.clone()).await?;
    // On a thread that knows nothing of the case's own runtime.
    thread::spawn(|| futures::executor::block_on(work_in_a_few_polls(device))).join().unwrap()
}

async fn work_finishes_without_being_polled(device: Device) -> Result<()> {
    let mut y = device.zeros::<u32>(4).await?;
    for _ in 0..10 {
        add(1, &mut y).signal();
    }
    let total = sum(&y).signal();
    while !total.is_done() {
        let_others_run().await;
    }
    assert_eq!(total.now_or_never().expect("it is done")?, 40);
    Ok(())
}

async fn the_latest_waker_is_the_one_woken(device: Device) -> Result<()> {
    struct Flag(AtomicBool);
    impl Wake for Flag {
        fn wake(self: Arc<Self>) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let (trigger, go) = Event::manual();
    let mut signal = count().grid(1).on(&device).after(go).signal();
    let mut event = signal.event();
    let flags = [(); 2].map(|()| Arc::new(Flag(AtomicBool::new(false))));
    poll_once(&mut signal);
    poll_once(&mut event);
    let [first, second] = flags.clone().map(Waker::from);
    assert!(signal.poll_unpin(&mut Context::from_waker(&first)).is_pending());
    assert!(event.poll_unpin(&mut Context::from_waker(&second)).is_pending());
    trigger.fire();
    while !flags.iter().all(|flag| flag.0.load(Ordering::Relaxed)) {
        let_others_run().await;
    }
    signal.await.and(event.await)
}

async fn a_timer_ticks_and_drops_return_while_the_device_is_stalled(opener: Opener) -> Result<()> {
    let (device, script) = opener.scripted().await?;
    let (mut y, stream, held) = (device.zeros::<u32>(4).await?, device.stream(), script.hold("it"));
    let stalled = add(1, &mut y).on(&stream).label("it").signal();
    let command = held.await;
    let ticks = async {
        let mut timer = tokio::time::interval(Duration::from_millis(1));
        for _ in 0..5 {
            timer.tick().await;
        }
    };
    futures::select_biased! {
        _ = y.read().fuse() => panic!("the read overtook the launch"),
        _ = stream.synchronize().fuse() => panic!("the stream is not idle"),
        _ = device.synchronize().fuse() => panic!("the device is not idle"),
        () = ticks.fuse() => {}
    }
    drop((y, stream));
    script.release(command);
    stalled.await?;
    assert_clean(&device).await;
    Ok(())
}

async fn a_large_borrowed_input_is_copied_over_many_polls(device: Device) -> Result<()> {
    let data = vec![1u8; 16 << 20];
    let polls = count_polls(device.upload(&data)).await?;
    assert!(polls > FEW_POLLS, "16 MiB were copied in {polls} polls");
    let polls = count_polls(device.upload(data)).await?;
    assert!(polls <= FEW_POLLS, "owned data took {polls} polls");
    Ok(())
}

/// An empty mapping is as near as an offload comes to completing within its first poll.
async fn a_loop_of_quick_offloads_lets_other_tasks_run(device: Device) -> Result<()> {
    let empty = device.zeros::<u32>(0).await?;
    let other_task = tokio::spawn(async {});
    for _ in 0..10_000 {
        empty.map().await?;
        if other_task.is_finished() {
            return Ok(());
        }
    }
    panic!("the other task never ran");
}

async fn large_memory_is_freed_on_another_thread(device: Device) -> Result<()> {
    struct Reporting(Vec<u8>, Option<oneshot::Sender<ThreadId>>);
    impl AsRef<[u8]> for Reporting {
        fn as_ref(&self) -> &[u8] {
            &self.0
        }
    }
    impl Drop for Reporting {
        fn drop(&mut self) {
            self.1.take().map(|report| report.send(thread::current().id()));
        }
    }
    let (report, freed_on) = oneshot::channel();
    drop(device.upload(Bytes::from_owner(Reporting(vec![0; 8 << 20], Some(report)))).await?);
    assert_ne!(freed_on.await.unwrap(), thread::current().id());
    Ok(())
}

async fn bodies_never_run_on_the_callers_thread(device: Device) -> Result<()> {
    #[offload]
    fn task_thread() -> String {
        format!("{:?} of process {}", thread::current().id(), std::process::id())
    }
    #[offload(parallel)]
    fn item_threads() -> String {
        task_thread::local()
    }
    for _ in 0..100 {
        let (trigger, go) = Event::manual();
        let triggered = task_thread().on(&device).after(go).signal();
        trigger.fire();
        let mut threads = item_threads().grid(3).on(&device).await?;
        threads.extend([task_thread().on(&device).await?, triggered.await?]);
        assert!(!threads.contains(&task_thread::local()));
    }
    Ok(())
}
