//! Bodies that block, and hosts that do.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Barrier, mpsc};
use std::thread::{self, ThreadId};
use std::time::Duration;

use futures::channel::oneshot;
use futures::executor::block_on;
use outboard::test::Sim;
use outboard::{Device, ErrorKind, Result, offload};
use tokio::time::timeout;

use crate::common::echo;
use crate::schedules::outcomes;

const HOUR: Duration = Duration::from_secs(3600);

#[offload]
fn receive(channel: mpsc::Receiver<u32>) -> u32 {
    channel.recv().unwrap_or(0)
}

#[outboard::test(seeds = 5)]
async fn bodies_run_on_other_threads() -> Result<()> {
    #[offload(parallel)]
    fn thread_of_item() -> ThreadId {
        thread::current().id()
    }
    assert!(!thread_of_item().grid(3).await?.contains(&thread::current().id()));
    Ok(())
}

#[outboard::test(seeds = 20)]
#[cfg_attr(not(target_os = "linux"), ignore = "it would wait for time limits")]
async fn a_blocked_body_is_held_until_it_is_let_go() -> Result<()> {
    let (send, channel) = mpsc::channel();
    let mut received = receive(channel).signal();
    assert!(timeout(HOUR, &mut received).await.is_err());
    send.send(echo(7).await?).unwrap();
    assert_eq!(timeout(Duration::from_nanos(1), received).await.expect("the clock waited")?, 7);
    Ok(())
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it would wait for time limits")]
fn a_seed_repeats_with_blocked_bodies() {
    let program = async |_| {
        let (sim, (send, channel)) = (Sim::open("sim")?, mpsc::channel());
        let received = receive(channel).on(&sim).signal();
        let others = [1, 2, 3].map(|number| echo(number).on(&sim).signal());
        send.send(echo(4).on(&sim).await?).unwrap();
        futures::try_join!(received, futures::future::try_join_all(others))?;
        Ok(sim.steps())
    };
    for (seed, (first, again)) in
        outcomes(20, program).iter().zip(outcomes(20, program)).enumerate()
    {
        assert_eq!(*first, again, "seed {seed}");
    }
}

#[outboard::test(seeds = 3)]
async fn bodies_can_wait_for_each_other() -> Result<()> {
    #[offload]
    fn meet(barrier: Arc<Barrier>) -> bool {
        barrier.wait().is_leader()
    }
    let barrier = Arc::new(Barrier::new(3));
    let leaders = futures::future::try_join_all([(); 3].map(|()| meet(barrier.clone()))).await?;
    assert_eq!(leaders.iter().filter(|is_leader| **is_leader).count(), 1);
    Ok(())
}

#[outboard::test(seeds = 3)]
async fn a_body_can_spin_until_it_is_cancelled() {
    #[offload]
    fn spin(started: oneshot::Sender<()>) {
        started.send(()).unwrap();
        while !outboard::cancelled() {
            thread::yield_now();
        }
    }
    let (started, has_started) = oneshot::channel();
    let signal = spin(started).signal();
    has_started.await.unwrap();
    signal.cancel();
    assert_eq!(signal.await.unwrap_err().kind(), ErrorKind::Cancelled);
}

#[outboard::test]
async fn a_body_can_spin_on_other_work() -> Result<()> {
    #[offload]
    fn spin(flag: Arc<AtomicBool>) {
        while !flag.load(Ordering::Relaxed) {
            thread::yield_now();
        }
    }
    let flag = Arc::new(AtomicBool::new(false));
    let spinning = spin(flag.clone()).signal();
    flag.store(echo(1).await? == 1, Ordering::Relaxed);
    spinning.await
}

#[outboard::test(seeds = 2)]
async fn work_goes_on_while_the_host_blocks_or_spins(device: Device) -> Result<()> {
    assert_eq!(block_on(echo(1))?, 1);
    assert_eq!(thread::spawn(move || block_on(echo(2).on(device))).join().unwrap()?, 2);
    let signal = echo(3).signal();
    while !signal.is_done() {
        thread::yield_now();
    }
    Ok(())
}

#[test]
fn a_device_outlives_its_runtime_and_joins_the_next() -> Result<()> {
    let runtime =
        || tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    let sim = Sim::new(1);
    sim.latency("echo", HOUR);
    let (left_behind,) = runtime().unwrap().block_on(async { (echo(1).on(&sim).signal(),) });
    assert_eq!(block_on(left_behind)?, 1);
    runtime().unwrap().block_on(async {
        assert!(timeout(HOUR / 2, echo(2).on(&sim)).await.is_err());
        Ok(())
    })
}
