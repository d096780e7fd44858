//! Bad input gives a typed error with the cause and the numbers, and the device keeps working.

use outboard::ErrorKind::{OutOfMemory, Unsupported};
use outboard::{Device, Event, Group, Result, offload};

use super::harness::{Fails, Opener, assert_clean, assert_invalid, assert_mentions, round_trip};
use super::kernels::{add, add_into, count, numbers, sum};

cases! {
    a_bad_option,
    a_bad_range,
    lengths_that_disagree,
    a_bad_grid,
    a_group_that_is_too_large,
    a_bad_place_to_store,
    buffers_of_another_device,
    exhausted_memory,
    memory_is_free_once_its_last_user_has_been_awaited,
    memory_that_was_mapped_is_free_once_its_last_user_has_been_awaited,
}

async fn a_bad_option(opener: Opener) -> Result<()> {
    assert_invalid(opener.with("queue=0").open().await, &["queue", "`0`"]);
    assert_invalid(opener.with("memory=plenty").open().await, &["memory", "`plenty`"]);
    assert_invalid(opener.with("memory=-1").open().await, &["memory", "`-1`"]);
    assert_invalid(opener.with("colour=red").open().await, &["colour", "queue"]);
    Ok(())
}

async fn a_bad_range(device: Device) -> Result<()> {
    let mut y = device.upload(numbers(10)).await?;
    let (low, high) = (3, 7);
    assert_invalid(y.slice(5..12).read().await, &["5..12", "10"]);
    assert_invalid(y.slice(high..low).map().await, &["7..3"]);
    assert_invalid(sum(y.slice(11..)).await, &["11..", "10"]);
    assert_invalid(sum(y.slice(..=usize::MAX)).await, &["10"]);
    assert_invalid(y.slice(2..6).slice(..5).read().await, &["0..5", "4"]);
    assert_invalid(y.slice(..20).slice(..1).read().await, &["0..20"]);
    assert_invalid(device.upload(y.slice(..20)).await, &["0..20"]);
    assert_invalid(add(1, &mut y.slice_mut(5..12)).await, &["5..12"]);
    assert_invalid(y.slice_mut(9..11).write(&[1, 2]).await, &["9..11"]);
    assert_invalid(y.slice_mut(9..11).clear_poison().await, &["9..11"]);
    assert_invalid(y.split_at_mut(11).0.fill(0).await, &["11", "10"]);
    assert_invalid(y.chunks_mut(0).next().expect("a view to fail").fill(0).await, &["0"]);
    assert_eq!(y.read().await?, numbers(10));
    Ok(())
}

async fn lengths_that_disagree(device: Device) -> Result<()> {
    #[offload(kernel, reduce = sum)]
    fn firsts(pair: &[u32; 2], #[row] row: &[u32]) -> u32 {
        pair[0] + row[0]
    }
    let (x, mut y) = (device.upload(numbers(13)).await?, device.upload(numbers(10)).await?);
    assert_invalid(add_into(&x, &mut y).await, &["`x`", "13", "`y`", "10"]);
    assert_invalid(y.copy_from(&x).await, &["13", "10"]);
    assert_invalid(y.write(&[1; 4]).await, &["4", "10"]);
    assert_invalid(y.read_into(&mut [0; 11]).await, &["10", "11"]);
    assert_invalid(firsts(&x, y.rows(2)).await, &["`pair`", "13", "2"]);
    assert_invalid(firsts(&y, y.rows(3)).await, &["`row`", "10", "3"]);
    assert_invalid(firsts(&y, y.rows(0)).await, &["`row`", "10", "0"]);
    assert_eq!(firsts(&y, y.rows(2)).await?, 40);
    Ok(())
}

async fn a_bad_grid(device: Device) -> Result<()> {
    let mut y = device.upload(numbers(10)).await?;
    assert_invalid(add(1, &mut y).grid([4, 3]).await, &["4, 3", "12", "10"]);
    assert_invalid(add(1, &mut y).grid([10, 0]).await, &["10, 0"]);
    assert_invalid(count().grid([1 << 40, 1 << 40]).on(&device).await, &["1099511627776"]);
    assert_invalid(count().on(&device).await, &[".grid"]);
    assert_invalid(y.fill(0).grid(10).await, &[".grid"]);
    assert_eq!(y.read().await?, numbers(10));
    Ok(())
}

async fn a_group_that_is_too_large(device: Device) -> Result<()> {
    #[offload(kernel, group = [SIZE])]
    fn reverse<const SIZE: usize>(group: Group, y: &mut u32) {
        let tile = group.each(|_| *y);
        group.each(|t| *y = tile[SIZE - 1 - t.x]);
    }
    let mut y = device.upload(numbers(4)).await?;
    let most = device.info().max_group_size().to_string();
    assert_mentions(reverse::<4096>(&mut y).await.fails(Unsupported), &["4096", &most]);
    reverse::<2>(&mut y).await?;
    assert_eq!(y.read().await?, [1, 0, 3, 2]);
    Ok(())
}

async fn a_bad_place_to_store(device: Device) -> Result<()> {
    let (x, mut y) = (device.upload(numbers(3)).await?, device.upload(numbers(5)).await?);
    assert_invalid(sum(&x).store(&mut y).await, &[".store", "5"]);
    assert_invalid(sum(&x).store(&mut y.slice_mut(5..6)).await, &["5..6"]);
    assert_eq!(y.read().await?, numbers(5));
    Ok(())
}

async fn buffers_of_another_device(opener: Opener) -> Result<()> {
    let (device, other) = (opener.open().await?, Device::open("emu").await?);
    let (mut y, foreign) = (device.upload(numbers(2)).await?, other.upload(numbers(2)).await?);
    let names = [&*device.info().spec, "emu"];
    assert_invalid(add_into(&foreign, &mut y).await, &names);
    assert_invalid(add(1, &mut y).on(&other).await, &names);
    assert_invalid(y.fill(9).on(other.stream()).await, &names);
    assert_invalid(y.read().on(&other).await, &names);
    assert_invalid(y.write(&[9, 9]).on(&other).await, &names);
    assert_invalid(device.zeros::<u32>(1).on(&other).await, &names);
    assert_eq!(y.read().await?, numbers(2));
    Ok(())
}

async fn exhausted_memory(opener: Opener) -> Result<()> {
    let device = opener.with("memory=1000").open().await?;
    let most = device.zeros::<u8>(700).await?;
    let error = device.zeros::<u32>(100).await.fails(OutOfMemory);
    assert_mentions(error.message(), &["400", "300", "1000"]);
    device.upload(&[0u8; 301]).await.fails(OutOfMemory);
    let error = device.zeros::<u64>(usize::MAX).await.fails(OutOfMemory);
    assert_mentions(error.message(), &[&(usize::MAX as u128 * 8).to_string()]);
    assert_eq!(device.memory().used, 700);
    drop(most);
    assert_eq!(device.zeros::<u8>(1000).await?.len(), 1000);
    round_trip(&device).await?;
    assert_clean(&device).await;
    Ok(())
}

async fn memory_is_free_once_its_last_user_has_been_awaited(opener: Opener) -> Result<()> {
    let device = opener.with("memory=1000").open().await?;
    for _ in 0..500 {
        sum(device.zeros::<u32>(250).await?).await?;
        let adding = add(1, &mut device.zeros::<u32>(250).await?).signal();
        adding.await?;
    }
    Ok(())
}

async fn memory_that_was_mapped_is_free_once_its_last_user_has_been_awaited(
    opener: Opener,
) -> Result<()> {
    let device = opener.with("memory=1000").open().await?;
    for _ in 0..300 {
        let (y, (trigger, go)) = (device.zeros::<u32>(250).await?, Event::manual());
        let total = sum(&y).after(go).signal();
        y.map().await?;
        drop(y);
        trigger.fire();
        total.await?;
    }
    Ok(())
}
