//! Rule 6: misuse is an `Error`, not a panic, a hang or an abort. Its other parts are in
//! `bad_input`, `devices`, `events`, `launches` and `loss`.

use futures::executor::block_on;
use outboard::ErrorKind::{InvalidArgument, OutOfMemory, Panicked, Unsupported};
use outboard::{Device, Error, Event, Item, Result, offload};

use super::crates::*;
use super::harness::{Fails, assert_mentions, poll_once, round_trip};
use super::kernels::{add, add_into, count, fail_from, gather, number, numbers, sum};

cases! {
    a_panic_has_its_message_line_and_item,
    the_lowest_failing_item_is_reported,
    a_bad_index_has_its_numbers,
    a_division_by_zero_has_its_line,
    an_error_names_its_offload_and_call_site,
    changing_a_polled_offload_is_an_error,
    length_zero_is_legal_in_every_transfer,
    length_zero_is_legal_in_every_launch,
    fresh_memory_reads_as_zero,
    plain_rust_runs_or_is_unsupported,
}

cases! { plain_rust:
    a_panic_in_plain_rust_has_its_message_line_and_item,
    more_results_than_memory_holds_is_an_error,
}

cases! { same_process:
    an_argument_that_panics_when_dropped_is_an_error,
    offloading_from_inside_a_body_is_unsupported,
}

#[track_caller]
fn assert_panic<T>(outcome: Result<T>, message: &str, line: u32, item: Option<usize>) -> Error {
    let error = outcome.fails(Panicked);
    assert_eq!((error.source_line(), error.item()), (Some((file!(), line)), item), "{error}");
    assert_mentions(error.message(), &[message]);
    assert_mentions(&error, &[message, &format!("{}:{line}", file!())]);
    error
}

async fn a_panic_has_its_message_line_and_item(device: Device) -> Result<()> {
    const LINE: u32 = line!() + 4;
    #[offload(kernel)]
    fn unlucky(at: Item, y: &mut u32) {
        if at.index == 777 {
            panic!("an unlucky item");
        }
        *y += 1;
    }
    let mut y = device.zeros::<u32>(2000).await?;
    let error = assert_panic(unlucky(&mut y).grid([50, 40]).await, "unlucky item", LINE, Some(777));
    assert_mentions(error, &["777"]);
    round_trip(&device).await
}

async fn the_lowest_failing_item_is_reported(device: Device) -> Result<()> {
    let mut y = device.zeros::<u32>(100_000).await?;
    for first in [0, 1, 63, 4096, 31_337, 99_999] {
        y.clear_poison();
        assert_eq!(fail_from(first, &mut y).await.fails(Panicked).item(), Some(first));
    }
    Ok(())
}

async fn a_bad_index_has_its_numbers(device: Device) -> Result<()> {
    let mut indexes = vec![0; 300];
    (indexes[200], indexes[250]) = (123, u32::MAX);
    let mut y = device.zeros::<u32>(300).await?;
    let error = gather(indexes, numbers(45), &mut y).await.fails(Panicked);
    assert_eq!(error.item(), Some(200));
    assert_mentions(error.message(), &["123", "45"]);
    assert!(error.source_line().is_some_and(|(file, _)| file.ends_with("kernels.rs")), "{error}");
    assert_eq!(gather(&[0; 300], &[], &mut y).await.fails(Panicked).item(), Some(0));
    round_trip(&device).await
}

async fn a_division_by_zero_has_its_line(device: Device) -> Result<()> {
    const LINE: u32 = line!() + 3;
    #[offload(kernel, reduce = sum)]
    fn divide(x: &i32) -> i32 {
        100 / *x
    }
    assert_panic(divide(&[5, -1, 0, 0]).on(&device).await, "by zero", LINE, Some(2));
    assert_eq!(divide(&[5, -1]).on(&device).await?, -80);
    Ok(())
}

async fn an_error_names_its_offload_and_call_site(device: Device) -> Result<()> {
    fn is_shareable(_: &(impl std::error::Error + Clone + Send + Sync + 'static)) {}
    let mut y = device.zeros::<u32>(1).await?;
    let (launch, line) = (fail_from(0, &mut y).label("frame 7").await.fails(Panicked), line!());
    let transfer = y.read().await.unwrap_err();
    for (error, name, line) in [(&launch, "fail_from", line), (&transfer, "read", line + 1)] {
        let site = error.call_site().map(|site| (site.file(), site.line()));
        assert_eq!((error.name(), site), (Some(name), Some((file!(), line))));
        assert_mentions(error, &[name, "frame 7", &format!("{}:{line}", file!())]);
        is_shareable(error);
    }
    assert_eq!((launch.label(), transfer.label()), (Some("frame 7"), None));
    Ok(())
}

async fn length_zero_is_legal_in_every_transfer(device: Device) -> Result<()> {
    let nothing: &[u32] = &[];
    let mut filled = device.upload(numbers(3)).await?;
    let from_bytes = device.upload(Vec::<u8>::new()).await?.cast::<u32>()?;
    for mut empty in [device.zeros(0).await?, device.upload(nothing).await?, from_bytes] {
        empty.fill(1).await?;
        empty.write(nothing).await?;
        empty.copy_from(filled.slice(3..)).await?;
        filled.slice_mut(1..1).copy_from(&empty).await?;
        empty.read_into(&mut []).await?;
        empty.clear_poison().await?;
        assert!(empty.map().await?.is_empty() && empty.map_mut().await?.is_empty());
        assert_eq!((empty.chunks_mut(4).count(), empty.split_at_mut(0).1.len()), (0, 0));
        assert!(empty.is_empty() && empty.read().await?.is_empty());
        assert!(empty.into_vec().await?.is_empty());
    }
    assert!(device.zeros::<u64>(0).await?.into_bytes().await?.is_empty());
    assert_eq!(device.upload(vec![[0u32; 0]; 5]).await?.into_vec().await?.len(), 5);
    assert_eq!(filled.read().await?, numbers(3));
    Ok(())
}

async fn length_zero_is_legal_in_every_launch(device: Device) -> Result<()> {
    #[offload(kernel, reduce = min)]
    fn least(x: &f32) -> f32 {
        *x
    }
    let (mut empty, mut total) = (device.zeros::<u32>(0).await?, device.upload(vec![9]).await?);
    fail_from(0, &mut empty).await?;
    number(&mut empty).grid([4, 0, 7]).await?;
    add_into(&empty, &mut Vec::new()).await?;
    sum(&empty).store(&mut total).await?;
    assert_eq!((sum(&empty).await?, total.read().await?), (0, vec![0]));
    assert_eq!(count().grid([0, usize::MAX]).on(&device).await?, 0);
    assert_eq!(least(Vec::new()).on(&device).await?, f32::INFINITY);
    Ok(())
}

async fn fresh_memory_reads_as_zero(device: Device) -> Result<()> {
    for len in [3, 5000, 1 << 19] {
        drop(device.upload(&vec![u32::MAX; len]).await?);
        assert!(device.zeros::<u32>(len).await?.read().await? == vec![0; len], "{len} elements");
    }
    Ok(())
}

async fn plain_rust_runs_or_is_unsupported(device: Device) -> Result<()> {
    #[offload]
    fn reverse(y: &mut [u32]) {
        y.reverse();
    }
    #[offload(parallel)]
    fn double(y: &mut u32) {
        *y *= 2;
    }
    let mut y = device.upload(numbers(3)).await?;
    if device.info().runs_rust {
        reverse(&mut y).await.and(double(&mut y).await)?;
        assert_eq!(y.read().await?, [4, 2, 0]);
    } else {
        assert_mentions(reverse(&mut y).await.fails(Unsupported), &[&device.info().spec, "kernel"]);
        double(&mut y).await.fails(Unsupported);
        assert_eq!(y.read().await?, [0, 1, 2]);
    }
    Ok(())
}

async fn a_panic_in_plain_rust_has_its_message_line_and_item(device: Device) -> Result<()> {
    const LINE: u32 = line!() + 3;
    #[offload]
    fn task(index: usize) -> u8 {
        [1, 2][index]
    }
    #[offload(parallel)]
    fn items(at: Item) -> String {
        assert!(at.index < 777, "item {} is unlucky", at.index);
        at.index.to_string()
    }
    assert_panic(task(5).on(&device).await, "the len is 2 but the index is 5", LINE, None);
    assert_panic(items().grid(2000).on(&device).await, "item 777 is", LINE + 4, Some(777));
    assert_eq!(task(1).on(&device).await?, 2);
    Ok(())
}

async fn an_argument_that_panics_when_dropped_is_an_error(device: Device) -> Result<()> {
    struct Touchy;
    impl Drop for Touchy {
        fn drop(&mut self) {
            panic!("dropped");
        }
    }
    #[offload(parallel)]
    fn look_at(_item: &Touchy) {}
    #[offload]
    fn make() -> Touchy {
        Touchy
    }
    look_at(vec![Touchy]).on(&device).signal().await.fails(Panicked);
    make().on(&device).signal();
    device.synchronize().await?;
    round_trip(&device).await
}

async fn offloading_from_inside_a_body_is_unsupported(device: Device) -> Result<()> {
    #[offload]
    fn nest(device: Device) -> [Result<()>; 6] {
        [
            block_on(count().grid(1).on(&device)).map(drop),
            block_on(count().grid(1).on(&device).signal()).map(drop),
            block_on(device.zeros::<u8>(1)).map(drop),
            block_on(device.synchronize()),
            block_on(device.stream().synchronize()),
            block_on(device.close()),
        ]
    }
    for outcome in nest(device.clone()).on(&device).await? {
        assert_mentions(outcome.fails(Unsupported), &["inside"]);
    }
    Ok(())
}

async fn changing_a_polled_offload_is_an_error(device: Device) -> Result<()> {
    let (mut y, (_never_fired, go)) = (device.zeros::<u32>(1).await?, Event::manual());
    let mut polled = add(1, &mut y).after(go);
    poll_once(&mut polled);
    assert_mentions(polled.grid(1).await.fails(InvalidArgument), &["polled"]);
    assert_eq!(y.read().await?, [0]);
    Ok(())
}

async fn more_results_than_memory_holds_is_an_error(device: Device) -> Result<()> {
    #[offload(parallel)]
    fn index(at: Item) -> usize {
        at.index
    }
    index().grid(1 << 55).on(&device).await.fails(OutOfMemory);
    index().grid(1 << 62).on(&device).await.fails(OutOfMemory);
    Ok(())
}
