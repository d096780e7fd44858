//! The test harness and the `sim` device, as their users see them.

#![allow(clippy::needless_borrows_for_generic_args, reason = "borrowed data takes its own path")]

mod attribute;
mod blocking;
mod checks;
mod clock;
mod close;
mod common;
mod mirrors;
mod planted;
mod schedules;
mod script;
mod transfers;
mod verdicts;
