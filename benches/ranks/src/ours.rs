//! The same on Outboard.

use std::thread;
use std::time::Duration;

use outboard::{Device, Item, Pool, Result, offload};
use workloads::awaited::{on_current_thread, time_calls};
use workloads::{Laps, transfer};

#[offload]
fn increment(value: u64) -> u64 {
    value + 1
}

#[offload]
fn mark(bytes: &mut [u8]) {
    transfer::mark(bytes);
}

#[offload]
fn cpu_time() -> f64 {
    crate::cpu_time()
}

#[offload(kernel, reduce = sum)]
fn churn(at: Item) -> u32 {
    let mut state = at.index as u32;
    for _ in 0..1024 {
        state = (state ^ (state >> 15)) * 0x2c1b_3c6d + 1;
    }
    state
}

pub fn long_laps() -> Laps {
    Laps::at_least(3, Duration::from_millis(400))
}

async fn chain(device: &Device, calls: usize) -> Result<f64> {
    let (stream, mut laps) = (device.stream(), Laps::default());
    while laps.begin() {
        (0..calls as u64).for_each(|value| drop(increment(value).on(&stream).signal()));
        stream.synchronize().await?;
        laps.end();
    }
    Ok(laps.median() / calls as f64)
}

async fn pinned(device: &Device, len: usize) -> Result<f64> {
    let (mut host, mut laps) = (device.allocate::<u8>(len).pinned().await?, long_laps());
    while laps.begin() {
        mark(&mut host).await?;
        laps.end();
        let mut bytes = host.map_mut().await?;
        transfer::check(&bytes, len);
        bytes.fill(0);
    }
    Ok(laps.median())
}

async fn owned(device: &Device, len: usize) -> Result<f64> {
    let (mut bytes, mut laps) = (vec![0; len], long_laps());
    while laps.begin() {
        let mut buffer = device.upload(bytes).await?;
        mark(&mut buffer).signal();
        bytes = buffer.into_vec().await?;
        laps.end();
        transfer::check(&bytes, len);
        bytes.fill(0);
    }
    Ok(laps.median())
}

async fn compute(devices: Vec<Device>, items: usize) -> Result<f64> {
    let expected = churn().grid(items).on(&devices[0]).await?;
    let (pool, mut laps) = (Pool::new(devices)?, long_laps());
    while laps.begin() {
        assert_eq!(churn().grid(items).on(&pool).await?, expected);
        laps.end();
    }
    Ok(laps.median())
}

/// The rank's share of a core, over the first seconds in which it has nothing to do.
async fn idle(device: &Device, seconds: u64) -> Result<f64> {
    let before = cpu_time().on(device).await?;
    thread::sleep(Duration::from_secs(seconds));
    Ok((cpu_time().on(device).await? - before) / seconds as f64)
}

/// Returns only on rank 0.
pub fn measure(case: &str, size: usize) -> Result<f64> {
    let world = outboard::mpi::init()?;
    on_current_thread(async {
        if case == "compute" {
            return compute(world.open("emu?cores=1").await?, size).await;
        }
        let device = &Device::open("mpi:1").await?;
        match case {
            "call" => time_calls(size, async |value| increment(value).on(device).await).await,
            "chain" => chain(device, size).await,
            "pinned" => pinned(device, size).await,
            "owned" => owned(device, size).await,
            "borrowed" => {
                transfer::time_echo(long_laps(), size, async |bytes| mark(bytes).on(device).await)
                    .await
            }
            "idle" => idle(device, size as u64).await,
            other => panic!("no case is called {other}"),
        }
    })
}
