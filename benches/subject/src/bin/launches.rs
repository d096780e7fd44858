//! The launch, transfer and memory rows on Outboard.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use outboard::{Buffer, Device, Result, offload};
use subject::tasks::{count, mix};
use workloads::awaited::{self, Offloader};
use workloads::graph::{self, WIDTH};
use workloads::problem::TRIAD_SCALE;
use workloads::{Array, Laps, Request, transfer};

#[offload]
fn increment(value: u64) -> u64 {
    value + 1
}

#[offload]
fn keep_busy() {
    awaited::keep_busy();
}

#[offload(kernel)]
fn triad(b: &f32, c: &f32, #[out] out: &mut f32) {
    *out = b + TRIAD_SCALE * c;
}

static TURN: AtomicUsize = AtomicUsize::new(0);

/// Passes the turn on, if the tasks before it have run in order.
#[offload]
fn take_turn(turn: usize) {
    if TURN.load(Relaxed) == turn {
        TURN.store(turn + 1, Relaxed);
    }
}

struct Outboard;

impl Offloader for Outboard {
    type Triad = [Buffer<f32>; 3];

    async fn increment(value: u64) -> u64 {
        increment(value).await.expect("the task ran")
    }

    async fn submit_increment(value: u64) -> impl Future<Output = u64> + Send {
        let signal = increment(value).submit().await.expect("the task was admitted");
        async { signal.await.expect("the task ran") }
    }

    async fn keep_busy() {
        keep_busy().await.expect("the task ran");
    }

    async fn load_triad(b: Vec<f32>, c: Vec<f32>) -> Self::Triad {
        let device = Device::open_default().await.expect("the device opens");
        let out = device.zeros(b.len()).await;
        [out, device.upload(b).await, device.upload(c).await].map(|made| made.expect("a buffer"))
    }

    async fn triad([out, b, c]: &mut Self::Triad) {
        triad(&*b, &*c, out).await.expect("the kernel ran");
    }

    async fn triad_output([out, ..]: Self::Triad) -> Vec<f32> {
        out.into_vec().await.expect("the output is readable")
    }
}

async fn stream(device: &Device, tasks: usize) -> Result<f64> {
    let (stream, mut laps) = (device.stream(), Laps::default());
    while laps.begin() {
        for turn in 0..tasks {
            drop(take_turn(turn).on(&stream).submit().await?);
        }
        stream.synchronize().await?;
        laps.end();
        assert_eq!(TURN.swap(0, Relaxed), tasks);
    }
    Ok(laps.median() / tasks as f64)
}

async fn chain(device: &Device, tasks: usize) -> Result<f64> {
    let mut laps = Laps::default();
    while laps.begin() {
        let mut counter = device.zeros::<u64>(1).await?;
        for _ in 0..tasks {
            drop(count(&mut counter).submit().await?);
        }
        assert_eq!(counter.read().await?, [tasks as u64]);
        laps.end();
    }
    Ok(laps.median() / tasks as f64)
}

async fn stencil_graph(device: &Device, tasks: usize) -> Result<f64> {
    let (expected, mut laps) = (graph::stencil_result(tasks), Laps::default());
    while laps.begin() {
        let (mut from, mut to) = (Vec::new(), Vec::new());
        for cell in 0..WIDTH as u64 {
            from.push(device.upload(vec![cell]).await?);
            to.push(device.zeros::<u64>(1).await?);
        }
        for _ in 0..tasks / WIDTH {
            for (cell, next) in to.iter_mut().enumerate() {
                let (left, right) = (&from[(cell + WIDTH - 1) % WIDTH], &from[(cell + 1) % WIDTH]);
                drop(mix(left, &from[cell], right, next).submit().await?);
            }
            std::mem::swap(&mut from, &mut to);
        }
        device.synchronize().await?;
        assert_eq!(from[0].read().await?, [expected]);
        laps.end();
    }
    Ok(laps.median() / tasks as f64)
}

/// Each lap allocates afresh, on the device and on the host.
async fn borrowed(device: &Device, len: usize) -> Result<f64> {
    let mut host = Array::zeros::<u8>(len);
    transfer::mark(host.as_mut_slice());
    let mut laps = Laps::default();
    while laps.begin() {
        let back = device.upload(host.as_slice::<u8>()).await?.read().await?;
        laps.end();
        transfer::check(&back, len);
    }
    Ok(laps.median())
}

async fn owned(device: &Device, len: usize) -> Result<f64> {
    let mut host = vec![0; len];
    transfer::mark(&mut host);
    let mut laps = Laps::default();
    while laps.begin() {
        host = device.upload(host).await?.into_vec().await?;
        laps.end();
    }
    transfer::check(&host, len);
    Ok(laps.median())
}

fn resident_bytes() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").expect("this row needs Linux");
    let kib = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB"));
    1024.0 * kib.and_then(|kib| kib.trim().parse::<f64>().ok()).expect("a resident size")
}

/// Launches of every lifetime: awaited, queued on a stream, and ordered by a short-lived buffer.
async fn churn(device: &Device, launches: usize) -> Result<()> {
    const BATCH: u64 = 1000;
    for _ in 0..launches / BATCH as usize {
        let (stream, mut counter) = (device.stream(), device.zeros::<u64>(1).await?);
        for value in 0..BATCH / 10 {
            assert_eq!(increment(value).await?, value + 1);
        }
        for value in 0..BATCH / 2 {
            drop(increment(value).on(&stream).submit().await?);
        }
        let ordered = BATCH - BATCH / 10 - BATCH / 2;
        for _ in 0..ordered {
            drop(count(&mut counter).submit().await?);
        }
        assert_eq!(counter.read().await?, [ordered]);
        stream.synchronize().await?;
    }
    Ok(())
}

async fn memory_growth(device: &Device, launches: usize) -> Result<f64> {
    churn(device, launches / 20).await?;
    let before = resident_bytes();
    churn(device, launches).await?;
    Ok((resident_bytes() - before).max(0.0))
}

fn on_device(case: impl AsyncFnOnce(&Device, usize) -> Result<f64>, size: usize) -> Result<f64> {
    awaited::on_current_thread(async { case(&Device::open_default().await?, size).await })
}

fn main() -> Result<()> {
    let request = Request::from_args();
    let figure = match request.case.as_str() {
        "stream" => on_device(stream, request.size)?,
        "chain" => on_device(chain, request.size)?,
        "graph" => on_device(stencil_graph, request.size)?,
        "borrowed" => on_device(borrowed, request.size)?,
        "owned" => on_device(owned, request.size)?,
        "memory" => on_device(memory_growth, request.size)?,
        _ => awaited::measure::<Outboard>(&request),
    };
    println!("{figure}");
    Ok(())
}
