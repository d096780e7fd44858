//! Several threads at once. Whoever wins each race, nothing hangs, leaks or is applied twice.

use std::sync::Barrier;
use std::thread;

use fastrand::Rng;
use futures::FutureExt;
use futures::executor::block_on;
use outboard::ErrorKind::{Cancelled, DeviceLost, Poisoned, Unavailable};
use outboard::{Buffer, Device, Event, Result, Stream, ViewMut};

use super::crates::*;
use super::harness::{Fails, Opener, assert_clean};
use super::kernels::{add, add_into, count, sum};

cases! {
    threads_cancel_and_map_neighbouring_ranges,
    close_races_its_submitters,
    a_loss_races_its_submitters,
    firing_races_following_and_cancelling,
}

const THREADS: usize = 3;

/// Gives each thread one element, and runs `meanwhile` as they start.
fn share_out(
    buffer: &mut Buffer<u32>,
    work: impl AsyncFn(u64, ViewMut<'_, u32>) -> Result<()> + Sync,
    meanwhile: impl FnOnce(),
) {
    let start = Barrier::new(buffer.len() + 1);
    thread::scope(|scope| {
        for (seed, own) in (0..).zip(buffer.chunks_mut(1)) {
            let (start, work) = (&start, &work);
            scope.spawn(move || {
                start.wait();
                block_on(work(seed, own)).unwrap();
            });
        }
        start.wait();
        meanwhile();
    });
}

async fn threads_cancel_and_map_neighbouring_ranges(opener: Opener) -> Result<()> {
    let device = opener.with("queue=4").open().await?;
    let (one, mut y) = (device.upload(vec![1]).await?, device.zeros::<u32>(THREADS).await?);
    let shared = device.stream();
    let work = async |seed, mut own: ViewMut<'_, u32>| {
        let (mut random, mut expected) = (Rng::with_seed(seed), 0);
        for _ in 0..150 {
            let stream = if random.bool() { shared.clone() } else { device.stream() };
            let adding = add_into(&one, &mut own).on(stream);
            let is_applied = match random.u8(..3) {
                0 => adding.submit().await.map(|_| true)?,
                1 => adding.now_or_never().transpose()?.is_some(),
                _ => adding.submit().await.inspect(|signal| signal.cancel())?.await.is_ok(),
            };
            expected += u32::from(is_applied);
            match own.map().await {
                Ok(mapped) => assert_eq!(*mapped, [expected]),
                Err(error) => {
                    assert_eq!((error.kind(), is_applied), (Poisoned, false), "{error}");
                    own.fill(expected).await?;
                }
            }
        }
        Ok(())
    };
    share_out(&mut y, work, || ());
    drop((one, y));
    assert_clean(&device).await;
    Ok(())
}

/// Counts up until the device ends, and returns what ended it. Every total is exact until then.
async fn count_until_stopped(stream: &Stream, mut own: ViewMut<'_, u32>) -> outboard::Error {
    for expected in 1.. {
        let step = async {
            let (trigger, go) = Event::manual();
            let added = add(1, &mut own).on(stream).after(go).submit().await;
            trigger.fire();
            sum(&own).after(added?).await
        };
        match step.await {
            Ok(total) => assert_eq!(total, expected),
            Err(error) => return error.first_cause().clone(),
        }
    }
    unreachable!("the device ends first")
}

async fn close_races_its_submitters(opener: Opener) -> Result<()> {
    for head_start in 0..4 {
        let device = opener.with("queue=2").open().await?;
        let (mut y, stream) = (device.zeros::<u32>(THREADS).await?, device.stream());
        let work = async |_, own: ViewMut<'_, u32>| {
            let error = count_until_stopped(&stream, own).await;
            assert!([Unavailable, Cancelled].contains(&error.kind()), "{error}");
            Ok(())
        };
        share_out(&mut y, work, || {
            (0..head_start * 5).for_each(|_| block_on(count().grid(1).on(&device).map(drop)));
            // What it may report is a submitter's failure, which that submitter checks.
            let _ = block_on(device.close());
        });
        drop(y);
        let _ = device.synchronize().await;
        assert_eq!(device.memory().used, 0);
    }
    Ok(())
}

async fn a_loss_races_its_submitters(opener: Opener) -> Result<()> {
    for head_start in 0..4 {
        let (device, script) = opener.with("queue=3").scripted().await?;
        let (mut y, stream) = (device.zeros::<u32>(THREADS).await?, device.stream());
        let held = script.hold("fatal");
        count().grid(1).on(&device).label("fatal").signal();
        let fatal = held.await;
        let work = async |_, own: ViewMut<'_, u32>| {
            assert_eq!(count_until_stopped(&stream, own).await.kind(), DeviceLost);
            Ok(())
        };
        share_out(&mut y, work, || {
            (0..head_start * 5).for_each(|_| block_on(count().grid(1).on(&device).map(drop)));
            fatal.lose_device("it fell off the bus");
        });
        device.synchronize().await.fails(DeviceLost);
    }
    Ok(())
}

async fn firing_races_following_and_cancelling(device: Device) -> Result<()> {
    let (sender, triggers) = std::sync::mpsc::channel::<outboard::Trigger>();
    let firing = thread::spawn(move || triggers.into_iter().for_each(|trigger| trigger.fire()));
    for _ in 0..200 {
        let [(first, a), (second, b)] = [(); 2].map(|()| Event::manual());
        sender.send(first).unwrap();
        let doomed = count().grid(1).on(&device).after(&a).after(&b).signal();
        sender.send(second).unwrap();
        let after_both = count().grid(2).on(&device).after(Event::all([&a, &b])).signal();
        doomed.cancel();
        assert_eq!(after_both.await?, 2);
        assert!(a.is_done() && b.is_done());
        assert!(doomed.await.map_or_else(|error| error.kind() == Cancelled, |total| total == 1));
    }
    drop(sender);
    firing.join().unwrap();
    Ok(())
}
