//! The test harness and the `sim` device, as their users see them.

mod attribute;
mod blocking;
mod clock;
mod common;
mod schedules;
mod script;
mod verdicts;
