//! `Mirror`: what moves when, and what a small device does.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use futures::future::try_join_all;
use outboard::ErrorKind::{Busy, Forbidden, InvalidArgument, OutOfMemory, Unsupported};
use outboard::{Device, Event, Graph, Mirror, Result, Rights, Window, offload};

use super::crates::*;
use super::harness::{Fails, Opener, assert_clean, assert_mentions};
use super::kernels::{add, add_into, append, gather, number, numbers, sum};

cases! {
    a_mirror_goes_wherever_a_buffer_does,
    a_mirror_has_a_buffers_transfers,
    windows_and_rights_work_on_a_mirror,
    a_mirror_is_sent_and_received,
    only_stale_ranges_move,
    an_out_parameter_is_not_uploaded,
    prefetch_and_evict_move_early,
    a_mapping_keeps_conflicting_work_out,
    an_empty_mirror_is_legal,
    a_mirror_in_a_static_is_read_and_written,
    threads_share_a_mirror,
    overlapping_arguments_are_refused,
    work_on_two_devices_keeps_its_order,
    a_working_set_larger_than_the_device_runs,
    a_mirror_larger_than_the_device_runs_in_slices,
    a_launch_that_cannot_fit_changes_nothing,
    a_launch_fits_whatever_its_mirrors_held_before,
    a_graph_moves_only_what_is_stale,
    a_graph_runs_beyond_one_devices_memory,
    buffers_push_copies_out,
    an_idle_copy_goes_before_a_busy_one,
}

/// The elements of 4 KiB.
pub const PAGE: usize = 1024;

/// Whether the device has memory of its own.
pub async fn is_discrete(device: &Device) -> Result<bool> {
    let probe = Mirror::new(vec![0u8]);
    probe.prefetch(device).await?;
    Ok(probe.traffic().uploaded > 0)
}

/// The elements uploaded and downloaded so far.
pub fn moved(mirror: &Mirror<u32>) -> [usize; 2] {
    [mirror.traffic().uploaded, mirror.traffic().downloaded].map(|bytes| bytes as usize / 4)
}

fn only(range: Range<usize>) -> Vec<Range<usize>> {
    vec![range]
}

#[offload(kernel)]
fn row_total(#[row] row: &[u32], #[out] total: &mut u32) {
    let mut sum = 0;
    for at in 0..row.len() {
        sum += row[at];
    }
    *total = sum;
}

async fn a_mirror_goes_wherever_a_buffer_does(device: Device) -> Result<()> {
    let (table, mut y) = (Mirror::new(vec![10, 20, 30, 40]), Mirror::new(vec![0; 2]));
    let index = device.upload(vec![3, 0]).await?;
    gather(&index, &table, &mut y).await?;
    assert_eq!(y.read().await?, [40, 10]);
    row_total(table.rows(2), &mut y).on(device.stream()).signal();
    add_into(table.slice(1..3), &mut y).on(&device).submit().await?;
    sum(&table).on(&device).store(&mut y.slice_mut(..1)).signal();
    assert_eq!(y.read().await?, [100, 100]);
    let mut host = [1, 1];
    add_into(&y, &mut host).on(&device).await?;
    assert_eq!(host, [101, 101]);
    add(1, &mut y.slice_mut(1..3)).on(&device).await.fails(InvalidArgument);
    Ok(())
}

async fn a_mirror_has_a_buffers_transfers(device: Device) -> Result<()> {
    for len in [4, 100 * PAGE] {
        let vec = numbers(len);
        let (address, mut expected) = (vec.as_ptr(), vec.clone());
        let (mut mirror, mut other) = (Mirror::new(vec), Mirror::new(vec![0; len]));
        add(1, &mut mirror).on(&device).signal();
        let mut buffer = device.upload(&mirror).await?;
        add(1, &mut buffer).signal();
        other.copy_from(&buffer).signal();
        add(1, &mut other).on(&device).signal();
        mirror.copy_from(&other).signal();
        expected.iter_mut().for_each(|it| *it += 3);
        mirror.slice_mut(..1).fill(7).signal();
        mirror.slice_mut(1..2).fill(8).on(&device).signal();
        mirror.slice_mut(2..3).write(&[9]).on(device.stream()).await?;
        expected[..3].copy_from_slice(&[7, 8, 9]);
        buffer.copy_from(&mirror).signal();
        let mut host = vec![0; len];
        mirror.read_into(&mut host).await?;
        assert!(host == expected && buffer.read().await? == expected);
        add(1, &mut mirror).on(&device).signal();
        let vec = mirror.into_vec().await?;
        assert!(vec.as_ptr() == address && vec.iter().zip(expected).all(|(a, b)| *a == b + 1));
    }
    Ok(())
}

async fn windows_and_rights_work_on_a_mirror(device: Device) -> Result<()> {
    let column = |x: usize| Window::new([3, 2], [x..x + 1, 0..2]);
    let (mut y, mut pair) = (Mirror::new(numbers(6)), device.zeros::<u32>(2).await?);
    add(10, &mut y).on(&device).signal();
    pair.copy_from(y.window(column(1))).signal();
    add(10, &mut y).on(&device).signal();
    y.window_mut(column(0)).copy_from(&pair).signal();
    assert_eq!(y.read().await?, [11, 21, 22, 14, 24, 25]);
    add(10, &mut y).on(&device).signal();
    y.copy_window(column(0), column(2)).signal();
    y.window_mut(column(0)).fill(0).signal();
    assert_eq!(y.window(column(2)).read().await?, [21, 24]);
    let mut grid = device.zeros::<u32>(6).await?;
    grid.window_mut(column(1)).copy_from(y.slice(1..3)).signal();
    y.slice_mut(4..).copy_from(grid.window(column(1))).signal();
    assert_eq!(y.read().await?, [0, 31, 21, 0, 31, 21]);

    add(1, &mut y).on(&device).signal();
    y.slice_mut(..2).protect(Rights::Read)?;
    number(&mut y).on(&device).signal().await.fails(Forbidden);
    assert_eq!(y.slice(..2).read().await?, [1, 32]);
    Ok(())
}

async fn a_mirror_is_sent_and_received(device: Device) -> Result<()> {
    let (mut y, mut sent) = (Mirror::new(vec![0; 3]), Vec::new());
    number(&mut y).on(&device).signal();
    y.send(&mut sent).await?;
    add(10, &mut y).on(&device).signal();
    y.slice_mut(..2).receive(&sent[4..]).await?;
    assert_eq!(sum(&y).on(&device).await?, 1 + 2 + 12);
    y.address().fails(Unsupported);
    Ok(())
}

async fn only_stale_ranges_move(device: Device) -> Result<()> {
    let (one, mut y) = (usize::from(is_discrete(&device).await?), Mirror::new(vec![1; 100]));
    assert_eq!(sum(y.slice(10..20)).on(&device).await?, 10);
    assert_eq!(moved(&y), [10 * one, 0]);
    for _ in 0..2 {
        assert_eq!(sum(&y).on(&device).await?, 100);
    }
    add(1, &mut y.slice_mut(90..)).on(&device).await?;
    assert_eq!((moved(&y), y.valid_on(&device)), ([100 * one, 0], only(0..100)));
    assert_eq!(y.valid_on_host(), only(0..100 - 10 * one));
    for _ in 0..2 {
        assert_eq!(y.read().await?[89..91], [1, 2]);
    }
    y.slice_mut(..5).map_mut().await?.fill(0);
    assert_eq!(y.valid_on(&device), only(5 * one..100));
    assert_eq!(sum(&y).on(&device).await?, 105);
    assert_eq!(moved(&y), [105 * one, 10 * one]);
    Ok(())
}

async fn an_out_parameter_is_not_uploaded(device: Device) -> Result<()> {
    let (one, mut y) = (usize::from(is_discrete(&device).await?), Mirror::new(vec![7; 6]));
    number(&mut y.slice_mut(..2)).on(&device).await?;
    number(&mut y.slice_mut(4..)).on(&device).signal();
    assert_eq!(y.read().await?, [0, 1, 7, 7, 0, 1]);
    assert_eq!(moved(&y), [0, 4 * one]);
    number(&mut y).on(&device).signal();
    y.write(vec![1; 6]).await?;
    assert_eq!((y.read().await?, moved(&y)), (vec![1; 6], [0, 4 * one]));
    Ok(())
}

async fn prefetch_and_evict_move_early(device: Device) -> Result<()> {
    let (one, mut y) = (usize::from(is_discrete(&device).await?), Mirror::new(vec![1; PAGE]));
    y.prefetch_range(..10, &device).await?;
    assert_eq!(moved(&y), [10 * one, 0]);
    y.prefetch(&device).on(device.stream()).await?;
    assert_eq!((moved(&y), device.memory().used), ([PAGE * one, 0], 4 * PAGE));
    add(1, &mut y.slice_mut(..3)).on(&device).signal();
    y.evict(&device).await?;
    assert_eq!((moved(&y), device.memory().used), ([PAGE * one, 3 * one], 0));
    assert_eq!(y.valid_on(&device).len(), 1 - one);
    y.evict(&device).await?;
    assert_eq!(y.slice(2..4).read().await?, [2, 1]);
    y.prefetch_range(..=PAGE, &device).await.fails(InvalidArgument);
    y.prefetch(&device).on(Opener::emu().open().await?).await.fails(InvalidArgument);
    Ok(())
}

async fn a_mapping_keeps_conflicting_work_out(device: Device) -> Result<()> {
    let mut y = Mirror::new(vec![1; 4]);
    add(1, &mut y).on(&device).signal();
    let mapped = y.slice(..2).map().await?;
    add(1, &mut y).on(&device).await.fails(Busy);
    add(1, &mut y.slice_mut(2..)).on(&device).await?;
    assert_eq!((&*mapped, sum(&y).on(&device).await?), (&[2, 2][..], 10));
    let mut y: Mirror<u32> = y.into_vec().await.fails(Busy).take_input().expect("it comes back");
    drop(mapped);
    let mut mapped = y.map_mut().await?;
    sum(&y).on(&device).await.fails(Busy);
    mapped[0] = 100;
    drop(mapped);
    assert_eq!(sum(&y).on(&device).await?, 108);
    y.slice_mut(..2).map_overwrite().on(device.stream()).await?[1] = 1;
    assert_eq!(sum(&y).on(&device).await?, 7);
    Ok(())
}

async fn an_empty_mirror_is_legal(device: Device) -> Result<()> {
    let mut y = Mirror::<u32>::new(Vec::new());
    add(1, &mut y).on(&device).await?;
    y.prefetch(&device).await?;
    y.evict(&device).await?;
    assert_eq!(sum(&y).on(&device).await?, 0);
    assert!(y.valid_on(&device).is_empty() && y.read().await?.is_empty());
    assert!(y.into_vec().await?.is_empty());
    Ok(())
}

async fn a_mirror_in_a_static_is_read_and_written(opener: Opener) -> Result<()> {
    static TABLE: LazyLock<Mirror<u32>> = LazyLock::new(|| Mirror::new(vec![0; 3]));
    let device = opener.open().await?;
    number(&mut TABLE.shared_mut()).on(&device).signal();
    add(1, &mut TABLE.shared_mut().slice_mut(1..)).on(&device).await?;
    assert_eq!(sum(&TABLE).on(&device).await?, 5);
    drop(device);
    assert_eq!((TABLE.valid_on_host(), TABLE.read().await?), (only(0..3), vec![0, 2, 3]));

    // The first is still first, although it has much to copy.
    let (device, y) = (opener.open().await?, Mirror::new(vec![0; 1 << 18]));
    let (ones, mut first, mut second) = (vec![1; y.len()], y.shared_mut(), y.shared_mut());
    futures::try_join!(
        add_into(&ones, &mut first).on(&device),
        append(2, &mut second).on(&device)
    )?;
    assert_eq!(y.slice(..1).read().await?, [12]);
    Ok(())
}

async fn threads_share_a_mirror(opener: Opener) -> Result<()> {
    let (y, small) = (Arc::new(Mirror::new(vec![0; PAGE])), opener.with("memory=4KiB"));
    let devices = [small.open().await?, small.open().await?];
    let work = async |thread: usize| {
        let own = Mirror::new(vec![1; PAGE]);
        for round in 0..20 {
            let device = &devices[(thread + round) % 2];
            add(1, &mut y.shared_mut()).on(device).await?;
            assert_eq!(sum(&own).on(device).await?, PAGE as u32);
            let seen = y.read().await?;
            assert!(seen.iter().all(|it| *it == seen[0]) && seen[0] > round as u32);
        }
        Result::Ok(())
    };
    std::thread::scope(|scope| {
        let work = &work;
        let threads =
            [0, 1, 2].map(|it| scope.spawn(move || futures::executor::block_on(work(it))));
        threads.into_iter().try_for_each(|thread| thread.join().expect("it does not panic"))
    })?;
    assert_eq!(sum(&y).on(&devices[0]).await?, 60 * PAGE as u32);
    Ok(())
}

async fn overlapping_arguments_are_refused(device: Device) -> Result<()> {
    let y = Mirror::new(numbers(4));
    let (mut one, mut other) = (y.shared_mut(), y.shared_mut());
    let overlap = add_into(y.slice(..2), &mut one.slice_mut(1..3)).on(&device).await;
    assert_mentions(overlap.fails(InvalidArgument), &["0..8", "4..12"]);
    other.copy_from(&y).await.fails(InvalidArgument);
    add_into(y.slice(..2), &mut one.slice_mut(2..)).on(&device).await?;
    assert_eq!(y.read().await?, [0, 1, 2, 4]);
    Ok(())
}

async fn work_on_two_devices_keeps_its_order(opener: Opener) -> Result<()> {
    let devices = [opener.open().await?, opener.open().await?, Opener::emu().open().await?];
    let (mut y, (trigger, go)) = (Mirror::new(vec![0; 2]), Event::manual());
    let mut totals = Vec::new();
    for digit in 1..=6 {
        let device = &devices[digit as usize % 3];
        totals.push(sum(&y).on(device).after(&go).signal());
        append(digit, &mut y.slice_mut(digit as usize % 2..)).on(device).signal();
    }
    trigger.fire();
    assert_eq!(y.read().await?, [246, 123456]);
    assert_eq!(try_join_all(totals).await?, [0, 1, 14, 125, 1258, 12369]);
    Ok(())
}

async fn a_working_set_larger_than_the_device_runs(opener: Opener) -> Result<()> {
    let device = opener.with("memory=16KiB").open().await?;
    let sizes = [1, 3, 2, 1, 4, 2, 1];
    let mut mirrors = sizes.map(|pages| Mirror::new(vec![0; pages * PAGE]));
    let (trigger, go) = Event::manual();
    for digit in 1..=2 {
        mirrors.iter_mut().for_each(|y| _ = append(digit, y).on(&device).after(&go).signal());
        assert!(device.memory().used <= 16 << 10);
    }
    trigger.fire();
    try_join_all(mirrors.iter_mut().map(|y| append(3, y).on(&device))).await?;
    for y in &mut mirrors {
        append(4, y).on(&device).await?;
    }
    for y in mirrors {
        assert!(y.into_vec().await?.iter().all(|it| *it == 1234));
    }
    assert_clean(&device).await;
    Ok(())
}

async fn a_mirror_larger_than_the_device_runs_in_slices(opener: Opener) -> Result<()> {
    let device = opener.with("memory=8KiB").open().await?;
    let (mut y, mut expected) = (Mirror::new(numbers(10 * PAGE)), numbers(10 * PAGE));
    for start in (0..9 * PAGE).step_by(700) {
        add(1, &mut y.slice_mut(start..start + PAGE)).on(&device).signal();
        expected[start..start + PAGE].iter_mut().for_each(|it| *it += 1);
    }
    assert!(y.into_vec().await? == expected);
    assert_clean(&device).await;
    Ok(())
}

async fn a_launch_that_cannot_fit_changes_nothing(opener: Opener) -> Result<()> {
    let device = opener.with("memory=12KiB").open().await?;
    let [x, mut y] = [1, 2].map(|value| Mirror::new(vec![value; 2 * PAGE]));
    assert_mentions(add_into(&x, &mut y).on(&device).await.fails(OutOfMemory), &["8192", "12288"]);
    assert_eq!(sum(&y).on(&device).await?, 4 * PAGE as u32);
    let mut large = Mirror::new(vec![5; 4 * PAGE]);
    number(&mut large).on(&device).await.fails(OutOfMemory);
    assert_eq!((large.read().await?[0], y.valid_on(&device)), (5, only(0..2 * PAGE)));
    Ok(())
}

async fn a_launch_fits_whatever_its_mirrors_held_before(opener: Opener) -> Result<()> {
    let device = opener.with("memory=16KiB").open().await?;
    let [mut x, mut y] = [4, 2].map(|pages| Mirror::new(vec![1; pages * PAGE]));
    add(1, &mut x).on(&device).signal();
    add_into(x.slice(..2 * PAGE), &mut y).on(&device).signal();
    assert_eq!((x.read().await?[4 * PAGE - 1], y.read().await?[0]), (2, 3));
    Ok(())
}

async fn a_graph_moves_only_what_is_stale(opener: Opener) -> Result<()> {
    let device = opener.with("memory=12KiB").open().await?;
    let one = usize::from(is_discrete(&device).await?);
    let [mut x, mut scratch, mut y] = [1, 9, 0].map(|value| Mirror::new(vec![value; PAGE]));
    let mut graph = Graph::new();
    graph.add(number(&mut scratch).on(&device))?;
    graph.add(add_into(&x, &mut scratch).on(&device))?;
    graph.add(add_into(&scratch, &mut y).on(&device))?;
    graph.replay(2).signal();
    x.slice_mut(..1).fill(5).signal();
    graph.replay(1).await?;
    assert_eq!(y.slice(..2).read().await?, [7, 6]);
    assert_eq!(
        [&x, &scratch, &y].map(moved),
        [[(PAGE + 1) * one, 0], [0, 0], [PAGE * one, 2 * one]]
    );

    drop((x, scratch, device.zeros::<u32>(3 * PAGE).await?));
    graph.replay(1).signal();
    assert_eq!(y.into_vec().await?[..2], [12, 8]);
    graph.replay(1).signal();
    drop(graph);
    assert_clean(&device).await;
    Ok(())
}

async fn a_graph_runs_beyond_one_devices_memory(opener: Opener) -> Result<()> {
    let devices = [opener.with("memory=8KiB").open().await?, opener.open().await?];
    for second in &devices {
        let (mut mirrors, mut graph) = ([0; 3].map(|it| Mirror::new(vec![it; PAGE])), Graph::new());
        for y in &mut mirrors {
            append(1, y).on(&devices[0]).signal();
            graph.add(append(2, y).on(&devices[0]))?;
            graph.add(append(3, y).on(second))?;
        }
        graph.replay(2).signal();
        for y in &mirrors {
            assert_eq!(sum(y.slice(..1)).on(&devices[0]).await?, 12323);
        }
    }
    Ok(())
}

async fn buffers_push_copies_out(opener: Opener) -> Result<()> {
    let device = opener.with("memory=16KiB").open().await?;
    let mut mirrors = [(); 2].map(|()| Mirror::new(vec![0; 2 * PAGE]));
    mirrors.iter_mut().for_each(|y| _ = add(1, y).on(&device).signal());
    device.zeros::<u32>(5 * PAGE).await.fails(OutOfMemory);
    assert_eq!(device.memory().used, 16 << 10, "what cannot fit evicts nothing");
    let buffers = (device.zeros::<u32>(PAGE).await?, device.upload(vec![0; 3 * PAGE]).await?);
    add(1, &mut mirrors[0]).on(&device).await.fails(OutOfMemory);
    drop::<(_, outboard::Buffer<u32>)>(buffers);
    for y in mirrors {
        assert_eq!(sum(&y).on(&device).await?, 2 * PAGE as u32);
    }
    assert_clean(&device).await;
    Ok(())
}

async fn an_idle_copy_goes_before_a_busy_one(opener: Opener) -> Result<()> {
    let (device, (trigger, go)) = (opener.with("memory=8KiB").open().await?, Event::manual());
    let [mut busy, mut idle, mut new] = [(); 3].map(|()| Mirror::new(vec![0; PAGE]));
    add(1, &mut busy).on(&device).after(go).signal();
    add(2, &mut idle).on(&device).await?;
    add(3, &mut new).on(&device).await?;
    trigger.fire();
    let firsts = try_join_all([&busy, &idle, &new].map(|y| y.slice(..1).read())).await?;
    assert_eq!(firsts, [[1], [2], [3]]);
    Ok(())
}
