//! `Resident`: order, poison, cancellation and drop. None of these values can be serialized.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};
use std::thread::{self, ThreadId};

use outboard::ErrorKind::{Cancelled, Failed, InvalidArgument, Panicked, Poisoned};
use outboard::{Device, Event, Resident, Result, offload};

use super::crates::*;
use super::harness::{Gate, Opener, Pass, gate, poll_once};

cases! { plain_rust:
    calls_on_a_resident_run_in_submission_order,
    parallel_shares_a_resident_and_makes_one,
    a_value_that_is_not_sync_can_be_changed_from_any_task,
    try_keep_returns_the_error_and_keeps_the_success,
    a_failed_writer_poisons_and_a_failed_reader_does_not,
    a_dropped_writer_poisons_only_if_it_had_started,
    misuse_is_refused_and_loses_nothing,
}

cases! { same_process:
    the_device_drops_the_value_after_its_last_use,
    a_value_is_dropped_off_the_executor_when_its_device_is_closed,
}

struct Digits(u64);

#[offload]
fn digits(first: u64) -> Digits {
    Digits(first)
}

#[offload]
fn append(digits: &mut Digits, digit: u64) -> Result<(), String> {
    digits.0 = digits.0 * 10 + digit;
    assert!(digit < 10);
    if digit == 0 { Err("zero".to_owned()) } else { Ok(()) }
}

#[offload]
fn value(digits: &Digits) -> u64 {
    digits.0
}

async fn fresh(device: &Device) -> Result<Resident<Digits>> {
    digits(1).on(device).keep().await
}

async fn calls_on_a_resident_run_in_submission_order(device: Device) -> Result<()> {
    let (mut number, (trigger, go)) = (fresh(&device).await?, Event::manual());
    append(&mut number, 2).after(go).signal();
    let between = value(&number).on(device.stream()).signal();
    append(&mut number, 3).on(device.stream()).signal();
    trigger.fire();
    assert_eq!((value(&number).await?, between.await?), (123, 12));
    Ok(())
}

async fn parallel_shares_a_resident_and_makes_one(device: Device) -> Result<()> {
    #[offload(parallel)]
    fn shifted(#[shared] by: &Digits, x: &mut u64) -> Digits {
        *x += by.0;
        Digits(*x)
    }

    #[offload]
    #[allow(clippy::ptr_arg)]
    fn total(all: &Vec<Digits>) -> u64 {
        all.iter().map(|digits| digits.0).sum()
    }

    let number = Arc::new(fresh(&device).await?);
    let mut x = device.upload(vec![2; 5000]).await?;
    let all = shifted(&number, &mut x).keep().signal().await?;
    assert_eq!((total(&all).await?, x.read().await?), (15_000, vec![3; 5000]));
    Ok(())
}

async fn a_value_that_is_not_sync_can_be_changed_from_any_task(device: Device) -> Result<()> {
    #[offload]
    fn counter<T: Default>() -> Cell<T> {
        Cell::default()
    }

    #[offload]
    fn swap<T>(cell: &mut Cell<T>, new: T) -> T {
        cell.replace(new)
    }

    let mut cell = counter::<u8>().on(&device).keep().await?;
    let swaps =
        async move { Result::<_>::Ok([swap(&mut cell, 7).await?, swap(&mut cell, 8).await?]) };
    assert_eq!(tokio::spawn(swaps).await.unwrap()?, [0, 7]);
    Ok(())
}

async fn try_keep_returns_the_error_and_keeps_the_success(device: Device) -> Result<()> {
    #[offload]
    fn parse(text: &str) -> Result<Digits, String> {
        text.parse().map(Digits).map_err(|_| text.to_owned())
    }

    assert_eq!(parse("x").on(&device).try_keep().await?.unwrap_err(), "x");
    assert_eq!(value(&parse("42").on(&device).try_keep().await?.unwrap()).await?, 42);
    Ok(())
}

async fn a_failed_writer_poisons_and_a_failed_reader_does_not(device: Device) -> Result<()> {
    #[offload]
    fn dislike(_: &Digits) {
        panic!("no");
    }

    let mut number = fresh(&device).await?;
    assert_eq!(dislike(&number).await.unwrap_err().kind(), Panicked);
    for (digit, cause, left) in [(0, Failed, 10), (11, Panicked, 111)] {
        assert!(!matches!(append(&mut number, digit).await, Ok(Ok(()))));
        let error = value(&number).await.unwrap_err();
        assert_eq!((error.kind(), error.first_cause().kind()), (Poisoned, cause));
        number.clear_poison();
        assert_eq!(value(&number).await?, left);
    }
    Ok(())
}

async fn a_dropped_writer_poisons_only_if_it_had_started(device: Device) -> Result<()> {
    #[offload]
    fn stall(digits: &mut Digits, gate: Gate) {
        gate.pass();
        digits.0 += 1;
    }

    let (mut number, (_trigger, never)) = (fresh(&device).await?, Event::manual());
    poll_once(&mut append(&mut number, 2).after(never));
    assert_eq!(value(&number).await?, 1);

    let (keeper, gate) = gate();
    let mut stalled = stall(&mut number, gate);
    poll_once(&mut stalled);
    keeper.reached(1).await;
    drop((stalled, keeper));
    assert_eq!(value(&number).await.unwrap_err().first_cause().kind(), Cancelled);
    Ok(())
}

struct Telltale(Sender<ThreadId>);

impl Drop for Telltale {
    fn drop(&mut self) {
        self.0.send(thread::current().id()).unwrap();
    }
}

#[offload]
fn telltale(to: Sender<ThreadId>) -> Telltale {
    Telltale(to)
}

async fn the_device_drops_the_value_after_its_last_use(device: Device) -> Result<()> {
    #[offload]
    fn spoil(_: &mut Telltale) {
        panic!("poisoned values are dropped too");
    }

    let (to, dropped_on) = channel();
    let (mut kept, (trigger, go)) = (telltale(to).on(&device).keep().await?, Event::manual());
    let last_use = spoil(&mut kept).after(go).signal();
    drop(kept);
    assert!(dropped_on.try_recv().is_err());
    trigger.fire();
    assert_eq!(last_use.await.unwrap_err().kind(), Panicked);
    device.synchronize().await?;
    assert_ne!(dropped_on.try_recv().unwrap(), thread::current().id());
    Ok(())
}

async fn a_value_is_dropped_off_the_executor_when_its_device_is_closed(
    opener: Opener,
) -> Result<()> {
    let (device, (to, dropped_on)) = (opener.open().await?, channel());
    let kept = telltale(to).on(&device).keep().await?;
    device.close().await?;
    drop(kept);
    assert_ne!(dropped_on.recv().unwrap(), thread::current().id());
    device.synchronize().await
}

async fn misuse_is_refused_and_loses_nothing(device: Device) -> Result<()> {
    let (mut number, other) = (fresh(&device).await?, Device::open("emu").await?);
    assert_eq!(append(&mut number, 2).on(&other).await.unwrap_err().kind(), InvalidArgument);
    assert_eq!(value(&number).await?, 1);
    assert_eq!(digits(1).on(&device).keep().keep().await.unwrap_err().kind(), InvalidArgument);
    let refusal = device.upload(vec![1u8, 2]).keep().await.unwrap_err();
    assert_eq!((refusal.kind(), refusal.into_vec::<u8>()), (InvalidArgument, Some(vec![1, 2])));
    Ok(())
}
