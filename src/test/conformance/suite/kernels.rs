//! The functions that cases of many topics launch.

use outboard::{Item, offload};

use super::harness::{Gate, Pass};

#[offload(kernel)]
pub fn add(amount: u32, y: &mut u32) {
    *y += amount;
}

/// Two of these with different digits do not commute, so the result spells out their order.
#[offload(kernel)]
pub fn append(digit: u32, y: &mut u32) {
    *y = *y * 10 + digit;
}

#[offload(kernel)]
pub fn add_into(x: &u32, y: &mut u32) {
    *y += *x;
}

#[offload(kernel)]
pub fn number(at: Item, #[out] y: &mut u32) {
    *y = at.index as u32;
}

#[offload(kernel)]
pub fn gather(index: &u32, table: &[u32], #[out] y: &mut u32) {
    *y = table[*index as usize];
}

#[offload(kernel, reduce = sum)]
pub fn sum(x: &u32) -> u32 {
    *x
}

/// Uses no buffer, so only a stream or an event orders it.
#[offload(kernel, reduce = sum)]
pub fn count() -> u64 {
    1
}

/// Adds one, and panics from the item `first` on.
#[offload(kernel)]
pub fn fail_from(at: Item, first: usize, y: &mut u32) {
    assert!(at.index < first, "this item is too far");
    *y += 1;
}

/// Takes as long as it is told to, and no compiler can shorten it.
#[offload(kernel)]
pub fn churn(rounds: u32, y: &mut u32) {
    for round in 0..rounds {
        *y = (*y ^ (*y >> 7)) * 1_664_525 + round;
    }
}

#[offload]
pub fn wait_at(gate: Gate) {
    gate.pass();
}

#[offload(parallel)]
pub fn add_after_gate(gate: Gate, y: &mut u32) {
    gate.pass();
    *y += 1;
}

/// `0, 1, 2, ..`
pub fn numbers(len: usize) -> Vec<u32> {
    (0..len as u32).collect()
}
