use outboard::{Group, Item, Scatter, Tally, offload};

#[offload(kernel)]
fn closure(x: &mut f32) {
    let double = |v: f32| v * 2.0;
    *x = double(*x);
}

#[offload(kernel)]
fn allocation(x: &mut u32) {
    *x = vec![1, 2][0];
}

#[offload(kernel)]
fn iterator(all: &[f32], #[out] total: &mut f32) {
    *total = all.iter().skip(1).sum();
}

#[offload(kernel)]
fn option(x: &mut u32) {
    *x = x.checked_add(1).unwrap_or(0);
}

#[offload(kernel)]
fn part_of_a_slice(at: Item, all: &[f32], #[out] out: &mut f32) {
    for x in &all[at.index..] {
        *out += x;
    }
}

#[offload(kernel)]
fn writes_its_input(x: &f32) {
    *x = 1.0;
}

#[offload(kernel)]
fn indexes_a_scatter(at: Item, out: Scatter<u32>) {
    out[at.index] = 1;
}

#[offload(kernel)]
fn tallies_floats(x: &f32, total: Tally<f32>) {
    total.add(0, *x);
}

#[offload(helper)]
fn recursion(n: u32) -> u32 {
    if n == 0 { 1 } else { n * recursion(n - 1) }
}

#[offload(kernel, group = [64])]
fn races_in_a_phase(group: Group, x: &u32) {
    let mut total = 0;
    group.each(|_| total += x);
}

#[offload(kernel, group = [64])]
fn element_between_phases(group: Group, x: &mut u32) {
    *x = group.index as u32;
}

#[offload(kernel, group = [64])]
fn writes_a_tile_that_it_reads(group: Group, x: &u32) {
    let mut tile = group.each(|_| *x);
    group.each(|t| tile[t] += tile[0]);
}

#[offload(helper)]
fn returns_an_option(t: f32) -> Option<f32> {
    if t > 0.0 { Some(t) } else { None }
}

#[offload(kernel)]
fn keeps_an_option(x: &mut f32) {
    let best = None;
}

#[offload(kernel)]
fn breaks_out_of_a_map(all: &[f32], #[out] total: &mut f32) {
    for _ in 0..2 {
        *total = all.iter().map(|x| if *x < 0.0 { break } else { *x }).sum();
    }
}

#[offload(kernel)]
fn other_ending(all: &[f32], #[out] total: &mut f32) {
    *total = all.iter().copied().min_by(f32::total_cmp).unwrap();
}

#[offload(kernel)]
fn keeps_a_mutable_item(pair: &mut [f32; 2]) {
    let mut first = pair.iter_mut().find(|x| **x > 0.0).unwrap();
    *first = 0.0;
}

fn main() {}
