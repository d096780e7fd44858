//! What the cases launch, and on which pools.

use outboard::test::Sim;
use outboard::{Item, Pool, offload};

/// The size from which the pools of [`sims`] split a launch.
pub const LARGE: usize = 1 << 16;

#[offload]
pub fn square(x: u64) -> u64 {
    x * x
}

#[offload]
pub fn total(numbers: &[u32]) -> u32 {
    numbers.iter().sum()
}

/// Running it twice on an element, or not at all, shows.
#[offload(kernel)]
pub fn append(digit: u32, y: &mut u32) {
    *y = *y * 10 + digit;
}

#[offload(kernel)]
pub fn number(at: Item, #[out] y: &mut u32) {
    *y = at.index as u32;
}

#[offload(kernel)]
pub fn divide(by: &u32, y: &mut u32) {
    *y /= by;
}

/// A sum whose bits depend on the order of its terms.
#[offload(kernel, reduce = sum)]
pub fn rough_sum(at: Item) -> f32 {
    let noise = (at.index as u32).wrapping_mul(0x9e37_79b9) >> 8;
    (noise as f32 - 8e6) / (1 + at.index % 1000) as f32
}

pub fn sims<const N: usize>(specs: [&str; N]) -> ([Sim; N], Pool) {
    let sims = specs.map(|spec| Sim::open(spec).expect("the spec is good"));
    let pool = Pool::new(sims.iter().map(Sim::device)).expect("the devices differ");
    (sims, pool.split_from(LARGE))
}

pub fn launches<const N: usize>(sims: &[Sim; N]) -> [u64; N] {
    sims.each_ref().map(|sim| sim.usage().launches)
}
