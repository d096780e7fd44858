//! The test harness and the `sim` device, as their users see them.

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
