//! The table: each operation, beside the same work in plain Rust, which is also its check.

use std::hint::black_box;
use std::io::{Cursor, Read};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::{fs, mem};

use futures::FutureExt;
use outboard::{Event, ops};
use rayon::prelude::*;

use crate::cell::{Measure, Ours, Way, measure};
use crate::data::{Data, Plain, Spent};
use crate::functions::*;

pub struct Row {
    pub name: &'static str,
    pub ways: &'static [Way],
    /// How many times the elements must cross to or from a device with memory of its own.
    pub crossings: f64,
    pub measure: Measure,
}

impl Row {
    /// Whether it is left out on a device that runs only kernels.
    pub fn needs_rust(&self) -> bool {
        ["task", "parallel", "resident"].iter().any(|word| self.name.contains(word))
    }
}

/// Each row is `name, ways, crossings, Outboard's side, the plain side`. The ways are `recorded`
/// for all three, `signalled` for two, and `awaited` or `steps`, an async block, for one.
macro_rules! rows {
    (|$d:ident, $p:ident| $($name:literal, $ways:ident, $crossings:expr, $ours:expr, $plain:expr;)*) => {
        vec![$(Row {
            name: $name,
            ways: &Way::ALL[..rows!(@count $ways)],
            crossings: $crossings as f64,
            measure: measure(|| rows!(@ours $ways, $d, $ours), |#[allow(unused)] $p| $plain),
        }),*]
    };
    (@count recorded) => { 3 };
    (@count signalled) => { 2 };
    (@count $one:ident) => { 1 };
    (@ours steps, $d:ident, $ours:expr) => {
        Ours::Steps(|$d: &mut Data| async move { Ok($ours) }.boxed_local())
    };
    (@ours $ways:ident, $d:ident, $ours:expr) => { Ours::Offload(|$d: &mut Data| $ours) };
}

#[rustfmt::skip]
pub fn all() -> Vec<Row> {
    rows! { |d, p|
        "upload-owned", signalled, 1, d.device.upload(d.host.clone()), p.x.clone();
        "upload-borrowed", signalled, 1, d.device.upload(&d.host), cloned(p);
        "zeros", signalled, 0, d.device.zeros::<u32>(d.x.len()), p.collect(|_| 0);
        "pinned", steps, 0, d.device.allocate::<u32>(d.x.len()).pinned().await?, p.collect(|_| 0);
        "into_vec", steps, 2, d.out = d.device.upload(mem::take(&mut d.out)).await?.into_vec().await?, ();
        "into_bytes", steps, 2, d.device.upload(&d.x).await?.into_bytes().await?.len() as u32, size_of_val(&*cloned(p)) as u32;
        "cast", steps, 0, d.device.upload(&d.x).await?.cast::<u8>()?.cast::<u32>()?, cloned(p);
        "read", signalled, 1, d.x.read(), cloned(p);
        "read_into", awaited, 1, d.x.read_into(&mut d.out), p.each_out(copy);
        "write-borrowed", recorded, 1, d.y.write(&d.host), p.each(copy);
        "write-owned", signalled, 1, d.y.write(d.host.clone()), { let x = black_box(p.x.clone()); p.y.copy_from_slice(&x); Spent(x) };
        "fill", recorded, 0, d.y.fill(7), p.each(|_, y| y.fill(7));
        "copy", recorded, 0, d.y.copy_from(&d.x), p.each(copy);
        "copy-across", recorded, 1, d.y.copy_from(&d.on_twin), p.each(copy);
        "copy_within", recorded, 0, d.y.copy_within(..d.x.len() / 2, d.x.len() / 2), p.y.copy_within(..p.x.len() / 2, p.x.len() / 2);
        "map", steps, 1, d.x.map().await?[0], p.x[0];
        "map_mut", steps, 2, d.y.map_mut().await?[0] = 7, p.y[0] = 7;
        "map_overwrite", steps, 1, d.y.map_overwrite().await?.copy_from_slice(&d.host), p.y.copy_from_slice(&p.x);
        "window-read", signalled, 0.25, d.x.window(d.column()).read(), Vec::from_iter(p.x.iter().step_by(4).copied());
        "window-write", steps, 0.25, { let column = d.column(); d.y.window_mut(column).write(column.of(&d.host)).await? }, p.each(copy_column);
        "window-copy", steps, 0, { let column = d.column(); d.y.window_mut(column).copy_from(d.x.window(column)).await? }, p.each(copy_column);
        "load", steps, 1, d.device.load::<u32>(&d.file).await?, load(p);
        "save", steps, 1, d.x.save(&d.file).await?, save(p);
        "receive", steps, 1, d.y.receive(bytemuck::cast_slice::<_, u8>(&d.host)).await?, p.each(copy);
        "send", steps, 1, d.x.send(Cursor::new(bytemuck::cast_slice_mut::<_, u8>(&mut d.out))).await?, p.each_out(copy);

        "task", recorded, 0, task_copy(&d.x, &mut d.y), p.y.copy_from_slice(&p.x);
        "task-borrowed", signalled, 1, task_sum(&d.host).on(&d.device), total(&p.x);
        "task-vec", signalled, 2, task_echo(d.host.clone()).on(&d.device), p.x.clone();
        "parallel", recorded, 0, parallel_flip(&d.x, &mut d.y), p.each(flipped);
        "parallel-collect", signalled, 1, parallel_collect(&d.x), p.collect(|at| !p.x[at]);
        "kernel", recorded, 0, flip(&d.x, &mut d.y), p.each(flipped);
        "kernel-borrowed", awaited, 2, flip(&d.host, &mut d.out).on(&d.device), p.each_out(flipped);
        "reduce", signalled, 0, sum(&d.x), summed(p);
        "reduce-store", recorded, 0, sum(&d.x).store(&mut d.total), p.total = summed(p);
        "group", recorded, 0, spread(&d.x, &mut d.y), p.each(spread_first);
        "scatter", recorded, 0, reverse(&d.x, &mut d.y), reversed(p);
        "tally", recorded, 0, tally(&d.x, &mut d.bins), tallied(p);
        "atomics", recorded, 0, count(&d.x, &mut d.bins), counted(p);

        "mirror-valid", recorded, 0, flip(&d.mirror, &mut d.y), p.each(flipped);
        "mirror-stale", steps, 1, { d.mirror.map_mut().await?[0] = d.host[0]; sum(&d.mirror).on(&d.device).await? }, summed(p);
        "mirror-result", steps, 1, { flip(&d.x, &mut d.result).signal(); d.result.read_into(&mut d.out).await? }, p.each_out(flipped);
        "resident-keep", signalled, 0, table(&d.x).keep(), total(&black_box(p.x.clone()));
        "resident", recorded, 0, table_sum(d.resident.as_ref().expect("tasks run here")), total(&p.x);
        "pool-task", signalled, 1, task_sum(&d.host).on(&d.pool), total(&p.x);
        "pool-reduce", signalled, 0, sum(&d.mirror).on(&d.pool), summed(p);
        "pool-kernel", awaited, 2, flip(&d.host, &mut d.out).on(&d.pool), p.each_out(flipped);
        "stream", recorded, 0, flip(&d.x, &mut d.y).on(&d.stream), p.each(flipped);
        "stream-then", steps, 0, { flip(&d.x, &mut d.y).on(&d.stream).signal(); d.stream.then(async {}).await? }, p.each(flipped);
        "synchronize", steps, 0, { flip(&d.x, &mut d.y).signal(); d.device.synchronize().await? }, p.each(flipped);
        "event", steps, 0, { let (trigger, event) = Event::manual(); let done = flip(&d.x, &mut d.y).after(event).signal(); trigger.fire(); Event::all([done.event()]).await? }, p.each(flipped);

        "inclusive_scan", steps, 0, ops::inclusive_scan(&mut d.y).await?, scan(p, true);
        "exclusive_scan", steps, 0, ops::exclusive_scan(&mut d.y).await?, scan(p, false);
        "compact", steps, 0, ops::compact(&d.x, &d.flags).await?, flagged(p, |at| p.x[at]);
        "positions", steps, 0, ops::positions(&d.flags).await?, flagged(p, |at| at as u32);
        "gather", steps, 0, ops::gather(&d.x, &d.places).await?, p.collect(|at| p.x[p.places[at]]);
        "sort", steps, 0, ops::sort(&d.x).await?, sorted(p, p.x.clone());
        "sort_by_key", steps, 0, ops::sort_by_key(&d.x, &d.flags).await?.1, sorted_by_key(p);
        "top_k", steps, 0, ops::top_k(&d.x, TOP).await?.0, top(p);
    }
}

const TOP: usize = 10;

fn copy(x: &[u32], y: &mut [u32]) {
    y.copy_from_slice(x);
}

fn cloned(p: &Plain) -> Vec<u32> {
    if p.parts == 1 { p.x.clone() } else { p.x.par_iter().copied().collect() }
}

fn copy_column(x: &[u32], y: &mut [u32]) {
    y.iter_mut().zip(x).step_by(4).for_each(|(y, x)| *y = *x);
}

fn flipped(x: &[u32], y: &mut [u32]) {
    y.iter_mut().zip(x).for_each(|(y, x)| *y = !x);
}

fn spread_first(x: &[u32], y: &mut [u32]) {
    y.chunks_mut(GROUP).zip(x.chunks(GROUP)).for_each(|(y, x)| y.fill(x[0]));
}

fn summed(p: &Plain) -> u32 {
    total(&p.fold(total))
}

fn reversed(p: &mut Plain) {
    let len = p.part_len();
    p.x.par_chunks(len).zip(p.y.par_rchunks_mut(len)).for_each(|(x, y)| {
        y.iter_mut().rev().zip(x).for_each(|(y, x)| *y = *x);
    });
}

fn tallied(p: &mut Plain) {
    let tally = |x: &[u32]| {
        let mut bins = [0; BINS];
        x.iter().for_each(|x| bins[*x as usize % BINS] += 1);
        bins
    };
    for part in p.fold(tally) {
        p.bins.iter_mut().zip(part).for_each(|(bin, more)| *bin = bin.wrapping_add(more));
    }
}

fn counted(p: &mut Plain) {
    let bins = Vec::from_iter(p.bins.iter().map(|bin| AtomicU32::new(*bin)));
    p.fold(|x| x.iter().for_each(|x| _ = bins[*x as usize % BINS].fetch_add(1, Relaxed)));
    p.bins = bins.into_iter().map(AtomicU32::into_inner).collect();
}

fn load(p: &Plain) -> Vec<u32> {
    let mut elements = vec![0; p.x.len()];
    let mut file = fs::File::open(&p.file).expect("it has been saved");
    file.read_exact(bytemuck::cast_slice_mut(&mut elements)).expect("it is as long");
    elements
}

/// Replaces the file whole, as Outboard does.
pub fn save(p: &Plain) {
    let new = p.file.with_extension("new");
    fs::write(&new, bytemuck::cast_slice(&p.x)).expect("the folder is ours");
    fs::rename(new, &p.file).expect("the folder is ours");
}

fn scan(p: &mut Plain, is_inclusive: bool) {
    let mut sum = 0u32;
    for y in &mut p.y {
        let before = sum;
        sum = sum.wrapping_add(*y);
        *y = if is_inclusive { sum } else { before };
    }
}

/// Without a branch, which would be mispredicted half of the time.
fn flagged(p: &Plain, element: impl Fn(usize) -> u32) -> Vec<u32> {
    let (mut kept, mut len) = (vec![0; p.flags.len()], 0);
    for (at, flag) in p.flags.iter().enumerate() {
        kept[len] = element(at);
        len += usize::from(*flag != 0);
    }
    kept.truncate(len);
    kept
}

fn sorted<T: Ord + Send>(p: &Plain, mut keys: Vec<T>) -> Vec<T> {
    if p.parts == 1 {
        keys.sort_unstable()
    } else {
        keys.par_sort_unstable()
    }
    keys
}

/// Equal keys have equal flags, so their order does not show.
fn sorted_by_key(p: &Plain) -> Vec<u32> {
    let pairs =
        p.x.iter().zip(&p.flags).map(|(key, flag)| u64::from(*key) << 32 | u64::from(*flag));
    sorted(p, pairs.collect()).into_iter().map(|pair| pair as u32).collect()
}

fn top(p: &Plain) -> Vec<u32> {
    let greatest = |x: &[u32]| {
        let mut top = Vec::with_capacity(TOP + 1);
        for &key in x {
            if top.len() < TOP || key > top[TOP - 1] {
                top.insert(top.partition_point(|other| *other >= key), key);
                top.truncate(TOP);
            }
        }
        top
    };
    greatest(&p.fold(greatest).concat())
}
