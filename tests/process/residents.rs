//! Residents live in a worker, and die with it.

use std::cell::Cell;
use std::path::PathBuf;
use std::{fs, io};

use outboard::ErrorKind::{Cancelled, Crashed, DeviceLost, Poisoned};
use outboard::{Device, Graph, Result, offload};

use crate::support::{Gate, abort, eventually, fails, open, pass};

/// Neither `Serialize` nor `Clone`. It leaves a file behind when dropped.
struct Model(u64, PathBuf);

impl Drop for Model {
    fn drop(&mut self) {
        fs::write(&self.1, self.0.to_string()).unwrap();
    }
}

#[offload]
fn load(weight: u64, will: PathBuf) -> io::Result<Model> {
    fs::metadata(will.parent().unwrap()).map(|_| Model(weight, will))
}

#[offload]
fn train(model: &mut Model, by: u64) -> Result<u64, &'static str> {
    match by {
        0 => return Err("nothing to learn"),
        u64::MAX => abort::local(),
        _ => model.0 += by,
    }
    Ok(model.0)
}

#[offload(parallel)]
fn predict(x: &u64, #[shared] first: &Model, #[shared] second: &Model) -> u64 {
    x * first.0 + second.0
}

#[tokio::test]
async fn values_that_cannot_travel_are_kept_used_together_and_dropped() -> Result<()> {
    let (device, wills) = (Device::open("process?workers=3").await?, tempfile::tempdir().unwrap());
    let will = |name| wills.path().join(name);
    let [first, second] =
        ["a", "b"].map(|name| load(1, will(name)).on(&device).try_keep().signal());
    let (mut first, second) = (first.await?.unwrap(), second.await?.unwrap());
    let missing = load(1, will("no/such")).on(&device).try_keep().await?.unwrap_err();
    assert_eq!(missing.kind(), io::ErrorKind::NotFound);

    train(&mut first, 2).signal();
    assert_eq!(predict(vec![1, 10], &first, &second).await?, [4, 31]);
    assert_eq!(train(&mut first, 0).await?, Err("nothing to learn"));
    fails(train(&mut first, 1).await, Poisoned, &["nothing to learn"]);
    drop(first);
    device.synchronize().await?;
    assert_eq!(fs::read_to_string(will("a")).unwrap(), "3");
    assert!(!will("b").exists());
    device.close().await?;
    assert!(will("b").exists(), "closing drops what is left");
    Ok(())
}

#[tokio::test]
async fn residents_of_a_dead_worker_are_lost_and_the_device_is_not() -> Result<()> {
    let (device, wills) = (open("").await?, tempfile::tempdir().unwrap());
    let fresh = async || load(1, wills.path().join("a")).on(&device).try_keep().await;
    let (mut culprit, mut bystander) = (fresh().await?.unwrap(), fresh().await?.unwrap());
    fails(train(&mut culprit, u64::MAX).await, Crashed, &[]);
    let mut successor = fresh().await?.unwrap();
    for lost in [&mut culprit, &mut bystander] {
        fails(train(lost, 1).await, DeviceLost, &["worker has died"]);
        fails(train(lost, 1).await, DeviceLost, &["worker has died"]);
    }
    drop((culprit, bystander));
    assert_eq!(train(&mut successor, 1).await?, Ok(2));
    device.close().await
}

#[tokio::test]
async fn other_calls_keep_away_from_the_residents_worker() -> Result<()> {
    #[offload]
    fn cell() -> Cell<u8> {
        Cell::new(7)
    }

    #[offload]
    fn take(cell: &mut Cell<u8>) -> u8 {
        cell.take()
    }

    #[offload]
    fn die_after(gate: PathBuf) {
        pass(&gate);
        abort::local();
    }

    let device = Device::open("process?workers=2").await?;
    let mut kept = cell().on(&device).keep().await?;
    let gates = [Gate::new(), Gate::new()];
    let calls = gates.each_ref().map(|gate| die_after(gate.path()).on(&device).signal());
    gates.iter().for_each(|gate| _ = gate.arrival());
    assert_eq!(take(&mut kept).await?, 7, "while every other worker is busy");
    drop(gates);
    for call in calls {
        fails(call.await, Crashed, &[]);
    }
    assert_eq!(take(&mut kept).await?, 0);
    Ok(())
}

#[tokio::test]
async fn a_value_that_nobody_takes_is_dropped() -> Result<()> {
    #[offload]
    fn slowly(gate: PathBuf, will: PathBuf) -> Model {
        pass(&gate);
        Model(0, will)
    }

    let (device, gate, wills) =
        (open("kill_after=1h").await?, Gate::new(), tempfile::tempdir().unwrap());
    let call = slowly(gate.path(), wills.path().join("a")).on(&device).keep().signal();
    gate.arrival();
    call.cancel();
    drop(gate);
    fails(call.await, Cancelled, &[]);
    eventually(|| wills.path().join("a").exists());
    Ok(())
}

#[tokio::test]
async fn a_graph_keeps_its_residents_alive() -> Result<()> {
    #[offload]
    fn step(model: &mut Model) {
        model.0 += 1;
    }

    for spec in ["emu", "process"] {
        let (device, wills) = (Device::open(spec).await?, tempfile::tempdir().unwrap());
        let will = wills.path().join("a");
        let (mut model, mut graph) =
            (load(1, will.clone()).on(&device).try_keep().await?.unwrap(), Graph::new());
        graph.add(step(&mut model))?;
        drop(model);
        graph.replay(5).await?;
        drop(graph);
        eventually(|| fs::read_to_string(&will).is_ok_and(|weight| weight == "6"));
    }
    Ok(())
}
