//! Holding and failing operations by label.

use std::time::Duration;

use outboard::ErrorKind::{self, DeviceLost, Poisoned};
use outboard::test::{Sim, Stage};
use outboard::{Device, Result};
use tokio::time::timeout;

use crate::common::{add, assert_mentions, echo};

const HOUR: Duration = Duration::from_secs(3600);

#[outboard::test(seeds = 20)]
async fn a_gate_holds_its_label_and_nothing_else(sim: Sim) -> Result<()> {
    let gate = sim.hold("held");
    let held = [1, 2].map(|number| echo(number).label("held").signal());
    gate.reached_by(2).await;
    assert_eq!(echo(3).await?, 3);
    assert!(timeout(HOUR, held[0].event()).await.is_err());
    gate.open();
    assert_eq!(futures::future::try_join_all(held).await?, [1, 2]);
    assert_eq!((echo(4).label("held").await?, gate.arrivals()), (4, 2));
    Ok(())
}

#[tokio::test]
async fn dropping_a_gate_opens_it_and_a_name_serves_as_a_label() -> Result<()> {
    let sim = Sim::new(3);
    let gate = sim.hold("upload");
    let upload = sim.device().upload(vec![1, 2]).signal();
    gate.reached().await;
    assert!(!upload.is_done());
    drop(gate);
    assert_eq!(upload.await?.read().await?, [1, 2]);
    Ok(())
}

#[outboard::test(seeds = 20)]
async fn a_held_kernel_keeps_its_memory_when_all_else_is_dropped(sim: Sim) -> Result<()> {
    let (device, gate) = (sim.device(), sim.hold("add"));
    let mut y = device.zeros::<u32>(4).await?;
    assert!(timeout(HOUR, add(1, &mut y)).await.is_err());
    drop(y);
    let fresh = device.upload(vec![7u32; 4]).await?;
    assert_eq!(device.memory().used, 32);
    gate.open();
    device.synchronize().await?;
    assert_eq!((fresh.read().await?, device.memory().used), (vec![7; 4], 16));
    Ok(())
}

#[outboard::test(seeds = 20)]
async fn fail_next_fails_one_operation_and_poisons_its_output(sim: Sim) -> Result<()> {
    let mut y = sim.device().zeros::<u32>(4).await?;
    sim.fail_next("step", ErrorKind::OutOfMemory);
    add(1, &mut y).await?;
    let error = add(1, &mut y).label("step").await.unwrap_err();
    assert_eq!((error.kind(), error.label()), (ErrorKind::OutOfMemory, Some("step")));
    assert_eq!(y.read().await.unwrap_err().kind(), Poisoned);
    y.fill(5).await?;
    add(1, &mut y).label("step").await?;
    assert_eq!(y.read().await?, [6; 4]);
    let stages: Vec<_> = sim.steps().iter().map(|step| step.stage).collect();
    assert!(stages.contains(&Stage::Failed(ErrorKind::OutOfMemory)));
    Ok(())
}

#[outboard::test(seeds = 20)]
async fn a_lost_device_fails_all_that_is_pending(sim: Sim) {
    let (gate, began) = (sim.hold("held"), tokio::time::Instant::now());
    sim.latency("slow", HOUR);
    let pending = ["held", "slow"].map(|label| echo(1).label(label).signal());
    gate.reached().await;
    sim.fail_next("fatal", DeviceLost);
    assert_eq!(echo(1).label("fatal").await.unwrap_err().kind(), DeviceLost);
    for signal in pending {
        assert_eq!(signal.await.unwrap_err().kind(), DeviceLost);
    }
    assert_eq!(echo(1).await.unwrap_err().kind(), DeviceLost);
    assert!(began.elapsed() < HOUR / 2);
}

#[outboard::test]
async fn the_bytes_on_the_link_are_counted(sim: Sim) -> Result<()> {
    let mut y = sim.device().upload(vec![0u32; 100]).await?;
    add(1, &mut y).await?;
    y.slice(..10).read().await?;
    add(1, &mut [0; 5]).await?;
    let usage = sim.usage();
    assert_eq!((usage.uploaded, usage.downloaded, usage.launches), (420, 60, 2));
    Ok(())
}

#[outboard::test]
async fn a_spec_sets_the_limits_and_a_wrong_one_says_why() -> Result<()> {
    let device = Device::open("SIM? seed=0x2a & memory=1KiB & queue=3 & cores=7").await?;
    assert_eq!((device.info().queue, device.info().cores), (3, 7));
    assert_eq!(device.zeros::<u8>(1025).await.unwrap_err().kind(), ErrorKind::OutOfMemory);
    let like_a_gpu = Sim::open("sim?runs_rust=false&latency=1.5 ms&bandwidth=2GiB/s&speed=2x")?;
    assert_eq!(echo(1).on(&like_a_gpu).await.unwrap_err().kind(), ErrorKind::Unsupported);
    for option in ["seed=-1", "latency=5", "latency=1e30s", "bandwidth=0", "speed=0", "sped=1"] {
        let error = Device::open(format!("sim?{option}")).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidArgument);
        assert_mentions(error.message(), &[option.split('=').next().unwrap()]);
    }
    assert_mentions(Sim::open("emu").unwrap_err().message(), &["must be `sim`"]);
    Ok(())
}
