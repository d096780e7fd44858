//! The kernel language: what a lowered body calls, and the executors that run it.

mod abi;
pub mod ir;
mod item;
mod program;
mod width;

pub use abi::{Fault, Frame, Slot};
pub use item::Item;
pub use program::{Program, Run, ScratchTooLarge};
pub use width::LaneWidth;
