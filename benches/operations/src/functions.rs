//! What the rows offload. Each does so little that the operation around it shows.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use outboard::{Group, Item, Scatter, Tally, offload};

pub const BINS: usize = 256;
pub const GROUP: usize = 16;

pub fn total(x: &[u32]) -> u32 {
    x.iter().fold(0, |sum, x| sum.wrapping_add(*x))
}

#[offload]
pub fn task_copy(x: &[u32], y: &mut [u32]) {
    y.copy_from_slice(x);
}

#[offload]
pub fn task_sum(x: &[u32]) -> u32 {
    total(x)
}

#[offload]
pub fn task_echo(x: Vec<u32>) -> Vec<u32> {
    x
}

pub struct Table(Vec<u32>);

#[offload]
pub fn table(x: &[u32]) -> Table {
    Table(x.to_vec())
}

#[offload]
pub fn table_sum(table: &Table) -> u32 {
    total(&table.0)
}

#[offload(parallel)]
pub fn parallel_flip(x: &u32, #[out] y: &mut u32) {
    *y = !x;
}

#[offload(parallel)]
pub fn parallel_collect(x: &u32) -> u32 {
    !x
}

#[offload(kernel)]
pub fn flip(x: &u32, #[out] y: &mut u32) {
    *y = !*x;
}

#[offload(kernel, reduce = sum)]
pub fn sum(x: &u32) -> u32 {
    *x
}

/// Gives each item the first element of its group.
#[offload(kernel, group = [GROUP])]
pub fn spread(group: Group, x: &u32, #[out] y: &mut u32) {
    let tile = group.each(|_| *x);
    group.each(|_| *y = tile[0]);
}

#[offload(kernel)]
pub fn reverse(at: Item, x: &u32, y: Scatter<u32>) {
    y.set(at.width - 1 - at.index, *x);
}

#[offload(kernel)]
pub fn tally(x: &u32, bins: Tally<u32>) {
    bins.add(*x as usize % BINS, 1);
}

#[offload(kernel)]
pub fn count(x: &u32, bins: &[AtomicU32]) {
    bins[*x as usize % BINS].fetch_add(1, Relaxed);
}
