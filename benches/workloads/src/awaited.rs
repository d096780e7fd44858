//! The launch rows, written once for everything that Rust can await.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};
use tokio::runtime::Builder;
use tokio::task::JoinSet;

use crate::problem::{Problem, TRIAD_SCALE};
use crate::{Laps, Request};

/// How long each piece of background work keeps a core.
const BACKGROUND_SLICE: Duration = Duration::from_micros(50);
/// The tokio tasks that submit at once in the unordered rows.
const SUBMITTERS: usize = 64;

/// A way to run work on another thread and await it.
pub trait Offloader: 'static {
    /// The three arrays of a triad, wherever this side keeps them.
    type Triad: Send;

    /// The empty task: yields `value + 1`.
    fn increment(value: u64) -> impl Future<Output = u64> + Send;
    /// Submits the empty task, and yields the future of its result.
    fn submit_increment(
        value: u64,
    ) -> impl Future<Output = impl Future<Output = u64> + Send> + Send;
    /// Runs [`keep_busy`] as a task.
    fn keep_busy() -> impl Future<Output = ()> + Send;
    /// Takes a triad's inputs.
    fn load_triad(b: Vec<f32>, c: Vec<f32>) -> impl Future<Output = Self::Triad> + Send;
    /// Computes the triad once.
    fn triad(arrays: &mut Self::Triad) -> impl Future<Output = ()> + Send;
    /// Gives the triad's output back.
    fn triad_output(arrays: Self::Triad) -> impl Future<Output = Vec<f32>> + Send;
}

/// The triad as a plain loop.
#[inline]
pub fn plain_triad(out: &mut [f32], b: &[f32], c: &[f32]) {
    for ((out, b), c) in out.iter_mut().zip(b).zip(c) {
        *out = b + TRIAD_SCALE * c;
    }
}

/// One piece of background work.
pub fn keep_busy() {
    let start = Instant::now();
    while start.elapsed() < BACKGROUND_SLICE {}
}

/// Measures the requested case with `O`.
pub fn measure<O: Offloader>(request: &Request) -> f64 {
    let size = request.size;
    match request.case.as_str() {
        "empty" => on_current_thread(empty::<O>(size)),
        "empty-on-workers" => on_workers(empty::<O>(size)),
        "after-idle" => on_current_thread(after_idle::<O>(size)).latency,
        "after-idle-cpu" => on_current_thread(after_idle::<O>(size)).cpu_share,
        "idle-cpu" => on_current_thread(idle_cpu::<O>(size)),
        "unordered" => on_workers(unordered(size, one_by_one::<O>)),
        "unordered-burst" => on_workers(unordered(size, all_at_once::<O>)),
        "small-triad" => on_current_thread(triad::<O>(size, Laps::default(), 50)).median() / 50.0,
        "empty-busy-runtime" => on_workers(beside(busy_runtime, empty_tail::<O>())),
        "empty-busy-device" => on_workers(beside(O::keep_busy, empty_tail::<O>())),
        "triad-busy-runtime" => on_workers(beside(busy_runtime, triad_tail::<O>(size))),
        "triad-busy-device" => on_workers(beside(O::keep_busy, triad_tail::<O>(size))),
        other => panic!("no case is called {other}"),
    }
}

/// Runs `work` on tokio's current-thread runtime.
pub fn on_current_thread<T>(work: impl Future<Output = T>) -> T {
    Builder::new_current_thread().enable_all().build().expect("a runtime").block_on(work)
}

/// Runs `work` as a task of tokio's multi-thread runtime, where a server's handlers run.
fn on_workers(work: impl Future<Output = f64> + Send + 'static) -> f64 {
    let runtime = Builder::new_multi_thread().enable_all().build().expect("a runtime");
    runtime.block_on(runtime.spawn(work)).expect("the measurement panicked")
}

async fn one_by_one<O: Offloader>(tasks: usize) {
    for value in 0..tasks as u64 {
        assert_eq!(O::increment(value).await, value + 1);
    }
}

async fn all_at_once<O: Offloader>(tasks: usize) {
    let mut results = Vec::with_capacity(tasks);
    for value in 0..tasks as u64 {
        results.push(O::submit_increment(value).await);
    }
    for (expected, result) in (1..).zip(results) {
        assert_eq!(result.await, expected);
    }
}

/// Gives the thread up between laps, or a side that never waits would keep background work off it.
async fn end_lap(laps: &mut Laps) {
    laps.end();
    tokio::task::yield_now().await;
}

async fn empty_laps<O: Offloader>(mut laps: Laps, tasks_per_lap: usize) -> Laps {
    while laps.begin() {
        one_by_one::<O>(tasks_per_lap).await;
        end_lap(&mut laps).await;
    }
    laps
}

async fn empty<O: Offloader>(tasks_per_lap: usize) -> f64 {
    empty_laps::<O>(Laps::default(), tasks_per_lap).await.median() / tasks_per_lap as f64
}

/// The seconds of one of `calls` awaited calls of `increment`, which yields `value + 1`.
pub async fn time_calls<E>(
    calls: usize,
    increment: impl AsyncFn(u64) -> Result<u64, E>,
) -> Result<f64, E> {
    let mut laps = Laps::default();
    while laps.begin() {
        for value in 0..calls as u64 {
            assert_eq!(increment(value).await?, value + 1);
        }
        laps.end();
    }
    Ok(laps.median() / calls as f64)
}

struct Sparse {
    latency: f64,
    cpu_share: f64,
}

async fn after_idle<O: Offloader>(tasks: usize) -> Sparse {
    one_by_one::<O>(1).await;
    let (start, cpu_start) = (Instant::now(), cpu_seconds(ClockId::ProcessCPUTime));
    let mut laps = Laps::at_least(tasks, Duration::ZERO);
    while laps.begin() {
        one_by_one::<O>(1).await;
        laps.end();
        // tokio's timer would round the millisecond up to two.
        thread::sleep(Duration::from_millis(1));
    }
    let cpu = cpu_seconds(ClockId::ProcessCPUTime) - cpu_start;
    Sparse { cpu_share: cpu / start.elapsed().as_secs_f64(), latency: laps.median() }
}

/// The share of a core that the other threads use, from 20 ms after a burst of `tasks`.
async fn idle_cpu<O: Offloader>(tasks: usize) -> f64 {
    const WATCHED: Duration = Duration::from_millis(200);
    let others = || cpu_seconds(ClockId::ProcessCPUTime) - cpu_seconds(ClockId::ThreadCPUTime);
    one_by_one::<O>(tasks).await;
    thread::sleep(Duration::from_millis(20));
    let before = others();
    thread::sleep(WATCHED);
    (others() - before).max(0.0) / WATCHED.as_secs_f64()
}

fn cpu_seconds(clock: ClockId) -> f64 {
    let time = clock_gettime(clock);
    time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
}

async fn unordered<F>(tasks: usize, submitter: fn(usize) -> F) -> f64
where
    F: Future<Output = ()> + Send + 'static,
{
    let each = tasks.div_ceil(SUBMITTERS);
    let mut laps = Laps::default();
    while laps.begin() {
        (0..SUBMITTERS).map(|_| submitter(each)).collect::<JoinSet<()>>().join_all().await;
        laps.end();
    }
    laps.median() / (each * SUBMITTERS) as f64
}

async fn triad<O: Offloader>(len: usize, mut laps: Laps, triads_per_lap: usize) -> Laps {
    let problem = Problem::new("triad", len);
    let mut arrays = O::load_triad(problem.input(0).to_vec(), problem.input(1).to_vec()).await;
    while laps.begin() {
        for _ in 0..triads_per_lap {
            O::triad(&mut arrays).await;
        }
        end_lap(&mut laps).await;
    }
    problem.check(&O::triad_output(arrays).await);
    laps
}

fn tail_laps() -> Laps {
    Laps::at_least(200, Duration::from_millis(150))
}

async fn empty_tail<O: Offloader>() -> f64 {
    empty_laps::<O>(tail_laps(), 1).await.p99()
}

async fn triad_tail<O: Offloader>(len: usize) -> f64 {
    triad::<O>(len, tail_laps(), 1).await.p99()
}

async fn busy_runtime() {
    keep_busy();
    tokio::task::yield_now().await;
}

/// Runs `measurement` while two tokio tasks a core repeat `background`.
async fn beside<F>(background: fn() -> F, measurement: impl Future<Output = f64>) -> f64
where
    F: Future<Output = ()> + Send + 'static,
{
    let done = Arc::new(AtomicBool::new(false));
    let mut load = JoinSet::new();
    for _ in 0..2 * thread::available_parallelism().map_or(1, usize::from) {
        let done = Arc::clone(&done);
        load.spawn(async move {
            while !done.load(Relaxed) {
                background().await;
            }
        });
    }
    // Lets the load start first.
    background().await;
    let figure = measurement.await;
    done.store(true, Relaxed);
    load.join_all().await;
    figure
}
