//! A module with a function of each form, and some that misbehave.

#![cfg(target_os = "linux")]

use std::num::ParseIntError;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use outboard::{Element, Group, Item, Scatter, Tally, offload};

outboard::module::metadata! {
    "version" = env!("CARGO_PKG_VERSION"),
    "purpose" = "tests = fun",
}

#[offload(kernel, export)]
fn saxpy(a: f32, x: &f32, y: &mut f32) {
    *y += a * x;
}

/// Its sum depends on the order of adding.
#[offload(kernel, export, reduce = sum)]
pub fn dot(x: &f32, y: &f32) -> f32 {
    x * y
}

/// The steps until each point of a grid escapes.
#[offload(kernel, export)]
pub fn mandelbrot(at: Item, #[out] steps: &mut u32) {
    let re = at.x as f32 / at.width as f32 * 3.0 - 2.0;
    let im = at.y as f32 / at.height as f32 * 3.0 - 1.5;
    let (mut x, mut y, mut step) = (0.0f32, 0.0f32, 0u32);
    while step < 256 && x * x + y * y <= 4.0 {
        (x, y) = (x * x - y * y + re, 2.0 * x * y + im);
        step += 1;
    }
    *steps = step;
}

/// Rust is free to reorder its fields.
#[derive(Clone, Copy, Element)]
struct Levels {
    invert: bool,
    gain: u32,
    floor: u8,
}

#[offload(kernel, export)]
fn grey(levels: Levels, pixel: &[u8; 3], #[out] grey: &mut u8) {
    let sum = pixel[0] as u32 + pixel[1] as u32 + pixel[2] as u32;
    let value = ((sum * levels.gain / 3) as u8).max(levels.floor);
    *grey = if levels.invert { 255 - value } else { value };
}

#[offload(kernel, export)]
fn histogram(byte: &u8, bins: Tally<u32>) {
    bins.add(*byte as usize, 1);
}

#[offload(kernel, export)]
fn gather(index: &u32, table: &[u32], #[out] found: &mut u32) {
    *found = table[*index as usize];
}

#[offload(kernel, export, group = [4])]
fn reverse_fours(group: Group, at: Item, from: &[u32], to: Scatter<u32>) {
    let tile = group.each(|_| from[at.index]);
    group.each(|it| to.set(at.index, tile[3 - it.x]));
}

#[offload(parallel, export)]
fn sort_rows(#[row] row: &mut [i32]) {
    row.sort_unstable();
}

#[offload(parallel, export)]
fn spell(prefix: String, #[row] row: &[u8], evens: &[AtomicU32]) -> String {
    evens[0].fetch_add(row.iter().filter(|it| *it % 2 == 0).count() as u32, Relaxed);
    format!("{prefix}{row:?}")
}

#[offload(export)]
fn parse(text: &str, most: Option<usize>) -> Result<Vec<i64>, ParseIntError> {
    text.split(',').take(most.unwrap_or(usize::MAX)).map(str::parse).collect()
}

#[offload(export)]
fn checked_fill(value: u32, to: &mut [u32]) -> Result<(), String> {
    to.fill(value);
    if value == 0 { Err("zero".to_owned()) } else { Ok(()) }
}

#[offload(export)]
fn complain(words: Vec<String>) {
    panic!("{}", words.join(" "));
}

/// Makes the file once it is running.
#[offload(export)]
fn wait_for_cancellation(file: String, written: &mut [u32]) {
    std::fs::write(file, "").unwrap();
    while !outboard::cancelled() {
        std::thread::yield_now();
    }
    written.fill(1);
}

/// Leaves code of this library for the thread to run when it exits.
#[offload(export)]
fn mark_thread() -> usize {
    thread_local!(static NAME: String = format!("{:?}", std::thread::current().id()));
    NAME.with(String::len)
}

#[offload(export)]
fn process_id() -> u32 {
    std::process::id()
}

#[offload(export)]
fn abort() {
    std::process::abort();
}

/// Says why this library cannot have workers.
#[offload(export)]
fn open_workers() -> Option<String> {
    let opening = || futures::executor::block_on(outboard::Device::open("process"));
    std::thread::spawn(opening).join().unwrap().err().map(|it| format!("{:?}: {it}", it.kind()))
}
