//! Tools for testing code that offloads. They need the feature `test-util`.

#[doc(hidden)]
pub mod conformance;

#[doc(inline)]
pub use crate::__conformance as conformance;
