//! Lowers the body of a kernel or helper to calls that any executor can run.
//!
//! `lower` checks the subset and flattens it to `hir`, `analyse` finds what the lanes of a warp
//! share, `generate` writes the calls, and `program` and `helper` put signatures around them.

mod analyse;
mod assigned;
mod cheap;
mod cost;
mod counters;
mod element;
mod generate;
mod helper;
mod hir;
mod inline;
mod lower;
mod members;
mod program;
mod signature;

pub use element::derive_element;
pub use helper::expand_helper;
pub use inline::inline_all;
pub use lower::mentions;
pub use members::expand_impl;
pub use program::expand;
