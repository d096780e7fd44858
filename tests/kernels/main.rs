//! The kernel language against plain Rust, bit for bit (rule 7).
//!
//! Each test runs on every spec in `OUTBOARD_TEST_DEVICES` (comma-separated), or else on `emu` at
//! each lane width that the host has, and once more with its branches traced.

#[macro_use]
mod support;

mod aggregates;
mod control;
mod faults;
mod groups;
mod indexing;
mod iterators;
mod libraries;
mod methods;
mod operations;
mod outputs;
mod random;
mod reductions;
mod two_rows;
mod units;
