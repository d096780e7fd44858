//! Virtual time, and its ties to tokio's.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use outboard::test::Sim;
use outboard::{Device, ErrorKind, Result, offload};
use tokio::time::{Instant, sleep, timeout};

use crate::common::{add, echo, total};

const HOUR: Duration = Duration::from_secs(3600);
const MILLISECOND: Duration = Duration::from_millis(1);

#[offload]
fn dawdle() {
    std::thread::sleep(Duration::from_millis(20));
}

#[offload]
fn delegate() {
    std::thread::spawn(dawdle::local).join().unwrap();
}

async fn assert_work_beats_the_clock(device: Device) -> Result<()> {
    let work = async {
        let mut y = device.zeros::<u32>(1 << 17).await?;
        for _ in 0..3 {
            add(1, &mut y).await?;
        }
        dawdle().on(&device).await?;
        delegate().on(&device).await?;
        total(&y).await
    };
    assert_eq!(timeout(Duration::from_nanos(1), work).await.expect("the clock waited")?, 3 << 17);
    Ok(())
}

#[outboard::test(seeds = 2)]
async fn work_beats_the_harness_clock(device: Device) -> Result<()> {
    assert_work_beats_the_clock(device).await
}

#[outboard::test]
async fn so_does_the_work_of_a_real_device() -> Result<()> {
    assert_work_beats_the_clock(Device::open("emu").await?).await
}

#[outboard::test(seeds = 20)]
async fn so_does_the_loading_of_a_file(device: Device) -> Result<()> {
    let loading = timeout(Duration::from_nanos(1), device.load::<u8>(file!()));
    assert_eq!(loading.await.expect("the clock waited")?.len(), include_bytes!("clock.rs").len());
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn work_beats_tokios_own_paused_clock() -> Result<()> {
    assert_work_beats_the_clock(Sim::new(5).device()).await
}

async fn assert_latency_is_exact(sim: Sim) -> Result<()> {
    for time in [HOUR, Duration::from_micros(2500), Duration::from_nanos(700), Duration::ZERO] {
        sim.latency("slow", time);
        let (began, slow) = (Instant::now(), || echo(1).on(&sim).label("slow"));
        futures::try_join!(slow(), slow())?;
        assert_eq!(began.elapsed(), time);
    }
    Ok(())
}

#[outboard::test(seeds = 20)]
async fn a_latency_is_exact_under_the_harness(sim: Sim) -> Result<()> {
    assert_latency_is_exact(sim).await
}

#[tokio::test(start_paused = true)]
async fn a_latency_is_exact_on_tokios_paused_clock() -> Result<()> {
    assert_latency_is_exact(Sim::new(1)).await
}

#[tokio::test]
async fn a_latency_is_real_on_a_running_clock() -> Result<()> {
    let (sim, began) = (Sim::new(1), std::time::Instant::now());
    sim.latency("echo", 20 * MILLISECOND);
    echo(1).on(&sim).await?;
    assert!(began.elapsed() >= 19 * MILLISECOND);
    Ok(())
}

#[test]
fn time_jumps_without_tokio() -> Result<()> {
    let sim = Sim::new(1);
    sim.latency("echo", 24 * HOUR);
    futures::executor::block_on(echo(1).on(&sim))?;
    assert_eq!(sim.elapsed(), 24 * HOUR);
    Ok(())
}

#[outboard::test(seeds = 20)]
async fn a_timer_overtakes_slow_work_which_then_stops(sim: Sim) -> Result<()> {
    let (mut y, began) = (sim.device().zeros::<u32>(100).await?, Instant::now());
    sim.latency("add", HOUR);
    assert!(timeout(MILLISECOND, add(1, &mut y)).await.is_err());
    assert_eq!(y.read().await.unwrap_err().kind(), ErrorKind::Poisoned);
    assert!(began.elapsed() < 3 * MILLISECOND);

    y.fill(0).await?;
    let signal = add(1, &mut y).signal();
    sleep(HOUR * 6 / 10).await;
    assert_eq!(signal.progress(), 0.5);
    signal.await
}

/// The time of 64 chunks that are each uploaded, computed on and read, so many at once.
async fn pipeline(sim: &Sim, in_flight: usize) -> Result<Duration> {
    let (device, began) = (&sim.device(), Instant::now());
    let chunk = async |number| {
        let mut y = device.upload(vec![number; 256]).await?;
        add(1, &mut y).await?;
        y.read().await.map(|y| assert_eq!(y, [number + 1; 256]))
    };
    stream::iter(0..64).map(chunk).buffered(in_flight).try_collect::<()>().await?;
    Ok(began.elapsed())
}

#[outboard::test(seeds = 5)]
async fn transfers_overlap_compute() -> Result<()> {
    const SPEC: &str = "sim?bandwidth=1MB&item=16us&latency=10us";
    let (serial, overlapped) = (Sim::open(SPEC)?, Sim::open(SPEC)?);
    let (serial_time, time) = (pipeline(&serial, 1).await?, pipeline(&overlapped, 8).await?);
    let usage = overlapped.usage();
    let stages = [usage.upload_time, usage.compute_time, usage.download_time];
    assert_eq!(stages, [Duration::from_micros(64 * 1024); 3]);
    assert_eq!(serial_time, 3 * stages[0] + 3 * 64 * Duration::from_micros(10));
    assert!(time <= stages[0].mul_f64(1.2), "{time:?} for stages of {:?}", stages[0]);
    Ok(())
}

#[outboard::test(seeds = 5)]
async fn the_default_model_shows_overlap_too(sim: Sim) -> Result<()> {
    assert!(pipeline(&sim, 8).await? < pipeline(&sim, 1).await?);
    Ok(())
}

#[outboard::test(seeds = 2)]
async fn many_devices_of_mixed_speed_share_one_clock() -> Result<()> {
    let finish = async |speed: u32| {
        let sim = Sim::open(format!("sim?latency=0&task=720us&speed={}", 1 + speed % 6))?;
        let began = Instant::now();
        for _ in 0..3 {
            echo(1).on(&sim).await?;
        }
        assert_eq!(began.elapsed(), Duration::from_micros(3 * 720) / (1 + speed % 6));
        Ok(())
    };
    futures::future::try_join_all((0..256).map(finish)).await.map(drop)
}
