//! Values that stay on a device: order, poison, cancellation and drop.

use std::cell::Cell;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Barrier};
use std::thread::{self, ThreadId};

use futures::FutureExt;
use outboard::ErrorKind::{Cancelled, Failed, InvalidArgument, Panicked, Poisoned};
use outboard::{Device, Event, Resident, Result, offload};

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

async fn fresh() -> Result<(Device, Resident<Digits>)> {
    let device = Device::open("emu?cores=2").await?;
    let resident = digits(1).on(&device).keep().await?;
    Ok((device, resident))
}

#[tokio::test]
async fn calls_on_a_resident_run_in_submission_order() -> Result<()> {
    let ((device, mut number), (trigger, go)) = (fresh().await?, Event::manual());
    append(&mut number, 2).after(go).signal();
    let between = value(&number).on(device.stream()).signal();
    append(&mut number, 3).on(device.stream()).signal();
    trigger.fire();
    assert_eq!((value(&number).await?, between.await?), (123, 12));
    Ok(())
}

#[tokio::test]
async fn readers_run_together() -> Result<()> {
    #[offload]
    fn meet(digits: &Digits, place: &Barrier) -> u64 {
        place.wait();
        digits.0
    }

    let (number, place) = (Arc::new(fresh().await?.1), Arc::new(Barrier::new(2)));
    assert_eq!(futures::try_join!(meet(&number, &place), meet(&number, &place))?, (1, 1));
    Ok(())
}

#[tokio::test]
async fn parallel_shares_a_resident_and_makes_one() -> Result<()> {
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

    let (device, number) = fresh().await?;
    let mut x = device.upload(vec![2; 5000]).await?;
    let all = shifted(&number, &mut x).keep().signal().await?;
    assert_eq!((total(&all).await?, x.read().await?), (15_000, vec![3; 5000]));
    Ok(())
}

#[tokio::test]
async fn a_value_that_is_not_sync_can_be_changed_from_any_task() -> Result<()> {
    #[offload]
    fn counter<T: Default>() -> Cell<T> {
        Cell::default()
    }

    #[offload]
    fn swap<T>(cell: &mut Cell<T>, new: T) -> T {
        cell.replace(new)
    }

    let mut cell = counter::<u8>().keep().await?;
    let swaps =
        async move { Result::<_>::Ok([swap(&mut cell, 7).await?, swap(&mut cell, 8).await?]) };
    assert_eq!(tokio::spawn(swaps).await.unwrap()?, [0, 7]);
    Ok(())
}

#[tokio::test]
async fn try_keep_returns_the_error_and_keeps_the_success() -> Result<()> {
    #[offload]
    fn parse(text: &str) -> Result<Digits, std::num::ParseIntError> {
        text.parse().map(Digits)
    }

    assert!(parse("x").try_keep().await?.is_err());
    assert_eq!(value(&parse("42").try_keep().await?.unwrap()).await?, 42);
    Ok(())
}

#[tokio::test]
async fn a_failed_writer_poisons_and_a_failed_reader_does_not() -> Result<()> {
    #[offload]
    fn dislike(_: &Digits) {
        panic!("no");
    }

    let (_, mut number) = fresh().await?;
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

#[tokio::test]
async fn a_dropped_writer_poisons_only_if_it_had_started() -> Result<()> {
    #[offload]
    fn stall(digits: &mut Digits, arrived: Sender<()>, go: Receiver<()>) {
        arrived.send(()).unwrap();
        go.recv().unwrap_err();
        digits.0 += 1;
    }

    let ((_, mut number), (_trigger, never)) = (fresh().await?, Event::manual());
    assert!(append(&mut number, 2).after(never).now_or_never().is_none());
    assert_eq!(value(&number).await?, 1);

    let ((arriving, arrived), (release, go)) = (channel(), channel());
    let mut stalled = stall(&mut number, arriving, go);
    assert!((&mut stalled).now_or_never().is_none());
    arrived.recv().unwrap();
    drop((stalled, release));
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

#[tokio::test]
async fn the_device_drops_the_value_after_its_last_use() -> Result<()> {
    #[offload]
    fn spoil(_: &mut Telltale) {
        panic!("poisoned values are dropped too");
    }

    let (device, (to, dropped_on)) = (Device::open("emu").await?, channel());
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

#[tokio::test]
async fn a_value_is_dropped_off_the_executor_when_its_device_is_closed() -> Result<()> {
    let (device, (to, dropped_on)) = (Device::open("emu").await?, channel());
    let kept = telltale(to).on(&device).keep().await?;
    device.close().await?;
    drop(kept);
    assert_ne!(dropped_on.recv().unwrap(), thread::current().id());
    device.synchronize().await
}

#[tokio::test]
async fn misuse_is_refused_and_loses_nothing() -> Result<()> {
    let ((device, mut number), other) = (fresh().await?, Device::open("emu").await?);
    assert_eq!(append(&mut number, 2).on(&other).await.unwrap_err().kind(), InvalidArgument);
    assert_eq!(value(&number).await?, 1);
    assert_eq!(digits(1).keep().keep().await.unwrap_err().kind(), InvalidArgument);
    let refusal = device.upload(vec![1u8, 2]).keep().await.unwrap_err();
    assert_eq!((refusal.kind(), refusal.into_vec::<u8>()), (InvalidArgument, Some(vec![1, 2])));
    Ok(())
}
