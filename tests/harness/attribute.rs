//! The ways to write `#[outboard::test]`.

use std::error::Error;
use std::time::Duration;

use outboard as renamed;
use outboard::test::Sim;
use outboard::{Device, Result};

use crate::common::{add, assert_mentions, echo, run_apart};

const MANY: usize = 3;

#[outboard::test]
async fn it_may_take_and_return_nothing() {
    assert_eq!(echo(1).await.unwrap(), 1);
}

#[outboard::test]
async fn its_device_is_the_default_in_its_tasks_too(device: Device) -> Result<(), Box<dyn Error>> {
    let blocking = || futures::executor::block_on(Device::open_default());
    assert_eq!(device.info().spec, "sim");
    assert_eq!(Device::open_default().await?, device);
    assert_eq!(tokio::spawn(Device::open_default()).await??, device);
    assert_eq!(tokio::task::spawn_blocking(blocking).await??, device);
    Ok(())
}

#[renamed::test(crate = renamed, seeds = MANY, faults, cancel,)]
async fn options_combine(device: &Device, sim: Sim) -> Result<u32> {
    assert_eq!(sim.device(), *device);
    let mut y = device.zeros::<u32>(4).await?;
    add(1, &mut y).await?;
    assert_eq!(y.read().await?, [1; 4]);
    echo(1).await
}

#[outboard::test]
#[should_panic(expected = "its own words")]
async fn should_panic_sees_the_message() -> Result<()> {
    panic!("its own words");
}

#[should_panic(expected = "no luck")]
#[outboard::test(devices = ["sim", "emu"])]
async fn an_error_fails_it() -> Result<(), &'static str> {
    Err("no luck")
}

#[outboard::test(devices = "sim, emu?cores=1,sim?own_memory=false", seeds = 5, cancel)]
async fn each_device_has_a_test(device: Device) -> Result<()> {
    assert!(std::thread::current().name().unwrap().contains(&device.info().spec));
    let mut y = device.upload(vec![1; 4]).await?;
    add(echo(2).await?, &mut y).await?;
    assert_eq!(y.read().await?, [3; 4]);
    Ok(())
}

#[outboard::test(start_paused = false)]
async fn the_clock_can_run() {
    let began = std::time::Instant::now();
    tokio::time::sleep(Duration::from_millis(5)).await;
    assert!(began.elapsed() >= Duration::from_millis(5));
}

#[outboard::test(devices = "sim:9")]
#[ignore = "run by `an_absent_device_is_skipped_unless_required`"]
async fn absent() {
    panic!("it ran");
}

#[test]
fn an_absent_device_is_skipped_unless_required() {
    let test = "attribute::absent::sim_9";
    for required in ["", "emu, sim:1"] {
        let (has_passed, text) = run_apart(test, &[("OUTBOARD_REQUIRE", required)]);
        assert!(has_passed, "{text}");
        assert_mentions(&text, &["skipped attribute::absent::sim_9: `sim:9` is absent"]);
    }
    for required in ["sim", "emu, SIM:9", "all"] {
        let (has_passed, text) = run_apart(test, &[("OUTBOARD_REQUIRE", required)]);
        assert!(!has_passed, "{text}");
        assert_mentions(&text, &["OUTBOARD_REQUIRE names `sim:9`"]);
    }
}
