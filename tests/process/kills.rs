//! Workers are killed at random under load: each call ends in the right answer or a typed error,
//! and nothing leaks.

use std::alloc::{GlobalAlloc, Layout, System};
use std::fs;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use futures::executor::block_on;
use outboard::ErrorKind::{Crashed, DeviceLost, Poisoned, Unavailable};
use outboard::{Device, Result, offload};
use rustix::process::Signal;

use crate::support::{alone, children, eventually, fails, numbers_in, signal, status_of};

const CLIENTS: u64 = 6;

/// What is made once and kept, such as the library's timers.
const SLACK: usize = 64 << 10;

/// Counts the bytes in use, which unlike the resident size leaves out what the allocator keeps.
struct Counting(AtomicUsize);

#[global_allocator]
static HEAP: Counting = Counting(AtomicUsize::new(0));

// SAFETY: it is the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.0.fetch_add(layout.size(), Relaxed);
        // SAFETY: the caller's promise is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        self.0.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's promise is the same.
        unsafe { System.dealloc(start, layout) }
    }
}

#[offload]
fn reverse(bytes: Vec<u8>) -> Vec<u8> {
    bytes.into_iter().rev().collect()
}

#[offload]
fn bump_all(counts: &mut [u32]) {
    counts.iter_mut().for_each(|count| *count += 1);
}

#[offload(kernel)]
fn bump_each(count: &mut u32) {
    *count += 1;
}

#[offload(parallel, reduce = sum)]
fn total(count: &u32) -> u64 {
    u64::from(*count)
}

#[offload]
fn counter(start: u32) -> std::cell::Cell<u32> {
    start.into()
}

#[offload]
fn tick(counter: &mut std::cell::Cell<u32>) -> u32 {
    counter.replace(counter.get() + 1)
}

/// One call, or a few that belong together. An error leaves `counts` as it was, or poisoned.
async fn step(
    device: &Device,
    random: &mut fastrand::Rng,
    counts: &mut outboard::Buffer<u32>,
    expected: &mut u32,
) -> Result<()> {
    match random.u8(..6) {
        0 => {
            let mut bytes = vec![0; 1 << random.u8(..19)];
            random.fill(&mut bytes);
            let reversed = reverse(bytes.clone()).on(device).await?;
            assert!(bytes.iter().eq(reversed.iter().rev()));
        }
        1 => bump_all(counts).await.map(|()| *expected += 1)?,
        2 => bump_each(counts).await.map(|()| *expected += 1)?,
        3 => assert_eq!(total(&*counts).await?, u64::from(*expected) * counts.len() as u64),
        4 => {
            let mut borrowed = [5; 2000];
            let outcome = bump_all(&mut borrowed).on(device).await;
            assert_eq!(borrowed, [5 + u32::from(outcome.is_ok()); 2000]);
            outcome?;
        }
        _ => {
            let mut kept = counter(*expected).on(device).keep().await?;
            assert_eq!(
                (tick(&mut kept).await?, tick(&mut kept).await?),
                (*expected, *expected + 1)
            );
        }
    }
    Ok(())
}

#[derive(Default)]
struct Score {
    right: AtomicUsize,
    failed: AtomicUsize,
    is_over: AtomicBool,
}

async fn client(device: &Device, seed: u64, score: &Score) -> Result<()> {
    let (mut random, mut expected) = (fastrand::Rng::with_seed(seed), 0);
    let mut counts = device.zeros(5000).await?;
    while !score.is_over.load(Relaxed) {
        match step(device, &mut random, &mut counts, &mut expected).await {
            Ok(()) => score.right.fetch_add(1, Relaxed),
            Err(error) => {
                assert!(matches!(error.kind(), Crashed | DeviceLost | Unavailable), "{error:?}");
                score.failed.fetch_add(1, Relaxed)
            }
        };
        match counts.read().await {
            Ok(seen) => assert!(seen == [expected; 5000], "a call was applied twice, or in part"),
            poisoned => {
                fails(poisoned, Poisoned, &[]);
                counts.fill(expected).await?;
            }
        }
    }
    Ok(())
}

async fn kill_under_load(kills: usize) -> Result<()> {
    let (device, score) =
        (Device::open("process?workers=3&output=discard").await?, Score::default());
    std::thread::scope(|scope| {
        let (device, score) = (&device, &score);
        let clients: Vec<_> = (0..CLIENTS)
            .map(|seed| scope.spawn(move || block_on(client(device, seed, score)).unwrap()))
            .collect();
        let has_stopped = || clients.iter().any(|client| client.is_finished());
        let (mut random, mut left) = (fastrand::Rng::with_seed(kills as u64), kills);
        while left > 0 && !has_stopped() {
            let due = score.right.load(Relaxed) + random.usize(..30);
            eventually(|| score.right.load(Relaxed) >= due || has_stopped());
            let victim =
                random.choice(children()).filter(|it| status_of(*it).is_some_and(|it| it.0 != 'Z'));
            left -= usize::from(victim.is_some_and(|victim| signal(victim, Signal::KILL)));
        }
        score.is_over.store(true, Relaxed);
    });
    let (right, failed) = (score.right.into_inner(), score.failed.into_inner());
    println!("{kills} kills: {right} right answers, {failed} typed errors");
    device.synchronize().await?;
    assert_eq!(device.memory().used, 0);
    device.close().await
}

/// Descriptors, threads, child processes and shared mappings; and the bytes of heap in use.
fn holdings() -> ([usize; 4], usize) {
    let [descriptors, threads] =
        ["fd", "task"].map(|it| numbers_in(format!("/proc/self/{it}")).len());
    let maps = fs::read_to_string("/proc/self/maps").unwrap().matches("memfd:").count();
    ([descriptors, threads, children().len(), maps], HEAP.0.load(Relaxed))
}

fn prove(kills: usize) {
    let case = async {
        // The library's one thread for chores stays, so it is started first.
        drop(Device::open("emu").await?.zeros::<u8>(2 << 20).await?);
        let name_of = |thread| {
            fs::read_to_string(format!("/proc/self/task/{thread}/comm")).unwrap_or_default()
        };
        eventually(|| {
            !numbers_in("/proc/self/task")
                .into_iter()
                .any(|it| name_of(it).contains("outboard-emu"))
        });
        eventually(|| holdings().1 < 1 << 20);
        let before = holdings();
        // A thread keeps some finished operations' memory for reuse, until it ends.
        std::thread::spawn(move || block_on(kill_under_load(kills))).join().unwrap()?;
        eventually(|| holdings().0 == before.0 && holdings().1 < before.1 + SLACK);
        let after = holdings();
        println!("descriptors, threads, children, mappings and heap: {before:?}, then {after:?}");
        Ok(())
    };
    alone(|it| it, case).into_iter().for_each(|[out, _]| print!("{out}"));
}

#[test]
fn fifty_kills() {
    prove(50);
}

#[test]
#[ignore = "the whole proof: cargo test --test process -- --ignored --nocapture"]
fn a_thousand_kills() {
    prove(1000);
}
