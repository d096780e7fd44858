//! The time that one seed takes, for tests of twenty operations.

use std::time::Duration;

use outboard::test::{Fixture, Harness, Sim};
use outboard::{Device, Result, offload};
use workloads::{Laps, Request};

const OPERATIONS: u32 = 20;

#[offload]
fn double(number: u32) -> u32 {
    2 * number
}

#[offload(kernel)]
fn add(amount: u32, y: &mut u32) {
    *y += amount;
}

/// Four pipelines of an upload, three kernels and a read.
async fn kernels(device: Device) -> Result<()> {
    let mut reads = Vec::new();
    for start in 0..OPERATIONS / 5 {
        let mut y = device.upload(vec![start; 256]).await?;
        (1..=3).for_each(|amount| drop(add(amount, &mut y).signal()));
        reads.push((start + 6, y.read().signal()));
    }
    for (expected, read) in reads {
        assert_eq!(read.await?, [expected; 256]);
    }
    Ok(())
}

/// Tasks cost more, since each runs on another thread.
async fn tasks(_: Device) -> Result<()> {
    for number in 0..OPERATIONS {
        assert_eq!(double(number).await?, 2 * number);
    }
    Ok(())
}

async fn hour(device: Device) -> Result<()> {
    const HOUR: Duration = Duration::from_secs(3600);
    let sim = Sim::of(&device);
    sim.latency("double", HOUR / OPERATIONS);
    tasks(device).await?;
    assert_eq!(sim.elapsed(), HOUR);
    Ok(())
}

fn main() {
    let Request { case, size, .. } = Request::from_args();
    let seconds = Laps::time(|| {
        let harness = Harness::new().seeds(size as u64);
        match case.as_str() {
            "kernels" => harness.run(kernels),
            "tasks" => harness.run(tasks),
            "hour" => harness.run(hour),
            other => panic!("no case is called {other}"),
        }
    });
    println!("{}", seconds / size as f64);
}
