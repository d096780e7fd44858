//! The rows on graphs and fusion.

use outboard::{Buffer, Device, Fusion, Graph, Offload, Result, offload};
use subject::Trial;
use subject::tasks::{count, mix};
use workloads::graph::{self, WIDTH};
use workloads::{Laps, Request, awaited};

#[offload(kernel)]
fn scale(x: &f32, #[out] y: &mut f32) {
    *y = 3.0 * x;
}

#[offload(kernel)]
fn shift(y: &mut f32) {
    *y += 0.5;
}

#[offload(kernel)]
fn square(y: &mut f32) {
    *y *= *y;
}

#[offload(kernel)]
fn subtract(x: &f32, y: &mut f32) {
    *y -= x;
}

#[offload(kernel)]
fn cap(y: &mut f32) {
    *y = y.min(8.0);
}

#[offload(kernel)]
fn magnitude(y: &mut f32) {
    *y = y.abs();
}

fn six_kernels(x: &Buffer<f32>, y: &mut Buffer<f32>, mut take: impl FnMut(Offload<'_, ()>)) {
    take(scale(x, y));
    take(shift(y));
    take(square(y));
    take(subtract(x, y));
    take(cap(y));
    take(magnitude(y));
}

async fn six_passes(request: &Request, fusion: Fusion) -> Result<f64> {
    let trial = Trial::new(request).await?;
    let x = trial.input::<f32>(0).await?;
    let signal_all = async |y: &mut Buffer<f32>| {
        fusion.scope(|| six_kernels(&x, y, |launch| drop(launch.signal())));
        x.device().synchronize().await
    };
    trial.time(signal_all).await
}

async fn replayed_chain(tasks: usize) -> Result<f64> {
    let mut counter = Device::open_default().await?.zeros::<u64>(1).await?;
    let (mut graph, mut laps) = (Graph::new(), Laps::default());
    graph.add(counter.fill(0))?;
    for _ in 0..tasks {
        graph.add(count(&mut counter))?;
    }
    while laps.begin() {
        graph.replay(1).await?;
        assert_eq!(counter.read().await?, [tasks as u64]);
        laps.end();
    }
    Ok(laps.median() / tasks as f64)
}

async fn replayed_stencil(tasks: usize) -> Result<f64> {
    let (device, mut graph) = (Device::open_default().await?, Graph::new());
    let (mut from, mut to) = (Vec::new(), Vec::new());
    for cell in 0..WIDTH {
        from.push(device.zeros::<u64>(1).await?);
        to.push(device.zeros::<u64>(1).await?);
        graph.add(from[cell].fill(cell as u64))?;
    }
    for _ in 0..tasks / WIDTH {
        for (cell, next) in to.iter_mut().enumerate() {
            let (left, right) = (&from[(cell + WIDTH - 1) % WIDTH], &from[(cell + 1) % WIDTH]);
            graph.add(mix(left, &from[cell], right, next))?;
        }
        std::mem::swap(&mut from, &mut to);
    }
    let (expected, mut laps) = (graph::stencil_result(tasks), Laps::default());
    while laps.begin() {
        graph.replay(1).await?;
        assert_eq!(from[0].read().await?, [expected]);
        laps.end();
    }
    Ok(laps.median() / tasks as f64)
}

fn main() -> Result<()> {
    let request = Request::from_args();
    let figure = awaited::on_current_thread(async {
        match request.case.as_str() {
            "replayed_chain" => replayed_chain(request.size).await,
            "replayed_graph" => replayed_stencil(request.size).await,
            _ if request.variant == "unfused" => six_passes(&request, Fusion::Never).await,
            _ => six_passes(&request, Fusion::Auto).await,
        }
    });
    println!("{}", figure?);
    Ok(())
}
