//! The process rows on Outboard. The variant is the device's spec.

use outboard::{Device, ErrorKind, Item, Result, offload};
use workloads::awaited::{on_current_thread, time_calls};
use workloads::problem::TRIAD_SCALE;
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
fn crash() {
    std::process::abort();
}

#[offload(kernel)]
fn triad(b: &f32, c: &f32, #[out] out: &mut f32) {
    *out = b + TRIAD_SCALE * c;
}

#[offload(kernel)]
fn churn(at: Item, #[out] out: &mut u32) {
    let mut state = at.index as u32;
    for _ in 0..256 {
        state = (state ^ (state >> 15)) * 0x2c1b_3c6d + 1;
    }
    *out = state;
}

async fn mapped(device: &Device, len: usize) -> Result<f64> {
    let (mut buffer, mut laps) = (device.zeros(len).await?, Laps::default());
    while laps.begin() {
        mark(&mut buffer).await?;
        let mut bytes = buffer.map_mut().await?;
        laps.end();
        transfer::check(&bytes, len);
        isolated::unmark(&mut bytes);
    }
    Ok(laps.median())
}

/// From just before the crash to the next call's result.
async fn replacement(device: &Device) -> Result<f64> {
    let mut laps = Laps::default();
    while laps.begin() {
        assert_eq!(crash().on(device).await.unwrap_err().kind(), ErrorKind::Crashed);
        assert_eq!(increment(1).on(device).await?, 2);
        laps.end();
    }
    Ok(laps.median())
}

async fn large_triad(device: &Device, len: usize) -> Result<f64> {
    let (b, c) = (device.upload(vec![1.0; len]).await?, device.upload(vec![2.0; len]).await?);
    let (mut out, mut laps) = (device.zeros(len).await?, Laps::default());
    while laps.begin() {
        triad(&b, &c, &mut out).await?;
        laps.end();
    }
    assert!(out.map().await?.iter().all(|sum| *sum == 1.0 + TRIAD_SCALE * 2.0));
    Ok(laps.median())
}

async fn large_churn(device: &Device, len: usize) -> Result<f64> {
    let (mut out, mut laps) = (device.zeros(len).await?, Laps::default());
    while laps.begin() {
        churn(&mut out).await?;
        laps.end();
    }
    let mut last = 0;
    churn::local(Item::new(len - 1, [len, 1, 1]), &mut last);
    assert_eq!(out.map().await?[len - 1], last);
    Ok(laps.median())
}

fn main() -> Result<()> {
    let request = isolated::request();
    let figure = on_current_thread(async {
        let (device, size) = (&Device::open(&request.variant).await?, request.size);
        match request.case.as_str() {
            "empty" => time_calls(size, async |value| increment(value).on(device).await).await,
            "there-and-back" => {
                transfer::time_echo(Laps::default(), size, async |bytes| {
                    mark(bytes).on(device).await
                })
                .await
            }
            "mapped" => mapped(device, size).await,
            "replacement" => replacement(device).await,
            "triad" => large_triad(device, size).await,
            "churn" => large_churn(device, size).await,
            other => panic!("no case is called {other}"),
        }
    })?;
    println!("{figure}");
    Ok(())
}
