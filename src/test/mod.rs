//! Tools for testing code that offloads. They need the feature `test-util`.

mod attempt;
mod census;
#[doc(hidden)]
#[allow(missing_docs, reason = "reached only through the macro")]
pub mod close;
#[doc(hidden)]
pub mod conformance;
mod harness;
mod labels;
mod leaks;
mod panics;
mod report;
mod signature;
mod sim;
mod skip;
mod watchdog;

pub use harness::Harness;
pub use signature::{Fixture, Outcome};
pub use sim::{Gate, Sim};
pub use skip::{can_panic_on, open_or_skip, skip, skip_if_absent};

#[doc(inline)]
pub use crate::__conformance as conformance;
pub use crate::assert_close;
pub use crate::backend::sim::{Stage, Step, Usage};
