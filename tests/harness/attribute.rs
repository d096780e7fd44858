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
#[outboard::test(devices = ["sim", "emu", "mpi:999"])]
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

#[outboard::test(devices = "sim,emu,process,opencl")]
async fn the_default_is_the_tests_device(device: Device) -> Result<()> {
    let mut y = [1; 4];
    add(1, &mut y).await?;
    assert_eq!((y, Device::open_default().await?), ([2; 4], device));
    Ok(())
}

#[test]
fn hiding_devices_skips_no_test_on_sim() {
    let test = "attribute::it_may_take_and_return_nothing";
    let (has_passed, text) = run_apart(test, &[("OUTBOARD_DEVICES", "emu")]);
    assert!(has_passed && !text.contains("skipped"), "{text}");
}

#[outboard::test(seed = 5)]
#[should_panic(expected = "with seed 5")]
async fn a_seed_can_be_kept() -> Result<(), ()> {
    Err(())
}

#[outboard::test(seeds = 2)]
#[ignore = "run by `variables_choose_the_seeds`"]
async fn fails_on_seed_5(sim: Sim) {
    assert_ne!(sim.seed(), 5);
}

#[test]
fn variables_choose_the_seeds() {
    let run = |name, value| run_apart("attribute::fails_on_seed_5", &[(name, value)]);
    assert!(
        run("OUTBOARD_SEED", " ").0 && run("OUTBOARD_SEED", "6").0 && run("OUTBOARD_SEEDS", "5").0
    );
    for (name, value) in [("OUTBOARD_SEED", "0x5"), ("OUTBOARD_SEEDS", "1_000")] {
        assert_mentions(&run(name, value).1, &["FAILED", "OUTBOARD_SEED=5 "]);
    }
    assert_mentions(
        &run("OUTBOARD_SEED", "five").1,
        &["FAILED", "must be a whole number, not `five`"],
    );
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
    for required in ["", "emu, sim:1", "my-card"] {
        let (has_passed, text) = run_apart(test, &[("OUTBOARD_REQUIRE", required)]);
        assert!(has_passed, "{text}");
        assert_mentions(&text, &["skipped attribute::absent::sim_9: `sim:9` is absent"]);
    }
    for required in ["sim", "emu, SIM:9", "emu\nsim\n", "all", "1"] {
        let (has_passed, text) = run_apart(test, &[("OUTBOARD_REQUIRE", required)]);
        assert!(!has_passed, "{text}");
        assert_mentions(&text, &["OUTBOARD_REQUIRE names `sim:9`"]);
    }
}

#[test]
fn a_slip_in_what_is_required_lets_no_skip_pass() {
    for (required, why) in [("smi", "`sim` meant"), ("sim9", "`sim` meant"), ("sim:x", "number")] {
        let (_, text) = run_apart("attribute::absent::sim_9", &[("OUTBOARD_REQUIRE", required)]);
        assert_mentions(&text, &["FAILED", "OUTBOARD_REQUIRE: ", why]);
    }
}

#[outboard::test(devices = "sim:9")]
#[should_panic]
#[ignore = "run by `an_absent_device_is_not_the_panic_that_was_expected`"]
async fn absent_and_to_panic() {}

#[test]
fn an_absent_device_is_not_the_panic_that_was_expected() {
    let test = "attribute::absent_and_to_panic::sim_9";
    assert_mentions(&run_apart(test, &[]).1, &["skipped", "1 passed"]);
    let (_, text) = run_apart(test, &[("OUTBOARD_REQUIRE", "sim")]);
    assert_mentions(&text, &["FAILED", "OUTBOARD_REQUIRE names `sim:9`"]);
}
