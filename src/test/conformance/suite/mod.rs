//! What every device must do, checked through the public API: a module for each rule or topic.
//!
//! These files are compiled in the crate that invokes `conformance!`, which may depend on nothing
//! but Outboard. They reach other crates through `crates`.

#![allow(clippy::pedantic, clippy::nursery, clippy::restriction, reason = "the invoker's lints")]
#![allow(clippy::needless_borrows_for_generic_args, reason = "borrowed data takes its own path")]

use outboard::test::conformance::crates;

use super::CONFORMANCE_SUBJECT as SUBJECT;

#[macro_use]
pub mod harness;
pub mod kernels;

mod bad_input;
mod buffers;
mod callbacks;
mod devices;
mod events;
mod fusion;
mod graph_sharing;
mod graphs;
mod launches;
mod loss;
mod memory;
mod mirror_failures;
mod mirrors;
mod model;
mod races;
mod residents;
mod rule1_safety;
mod rule2_order;
pub mod rule3_executors;
mod rule4_cancellation;
mod rule5_poison;
mod rule6_misuse;
pub mod rule7_same_bits;
mod rule8_queues;
mod streams;
mod user_code;
mod windows;
mod zero_copy;
