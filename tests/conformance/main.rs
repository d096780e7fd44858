//! What every device must do, checked through the public API: a module for each rule or topic.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `OUTBOARD_TEST_DEVICES` | the specs to test, separated by commas; by default `emu` and the mocks |
//! | `OUTBOARD_SEED` | replays one random program |
//! | `OUTBOARD_TEST_SEEDS` | how many random programs to run on each device |

#![allow(clippy::needless_borrows_for_generic_args, reason = "borrowed data takes its own path")]

#[macro_use]
mod harness;
mod kernels;
mod mock;

mod bad_input;
mod buffers;
mod devices;
mod environment;
mod events;
mod launches;
mod loss;
mod model;
mod races;
mod rule1_safety;
mod rule2_order;
mod rule3_executors;
mod rule4_cancellation;
mod rule5_poison;
mod rule6_misuse;
mod rule7_same_bits;
mod rule8_queues;
mod streams;
mod user_code;
mod zero_copy;
