//! The kernel language: what a lowered body calls, and the executors that run it.

mod abi;
mod item;

pub use abi::{Fault, Frame, Slot};
pub use item::Item;
