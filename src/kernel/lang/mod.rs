//! What `#[offload]` expands to. Nothing here is stable.
//!
//! The macro lowers a body once, to calls that are generic over an [`Exec`]. It sorts the values by
//! name into three shapes, each a [`Domain`] of that executor:
//!
//! | Shape | Domain | On SIMD lanes |
//! |---|---|---|
//! | uniform | `E::Uniform` | one scalar for the whole warp |
//! | index | `E::Index` | a base and a stride, for as long as that describes the lanes |
//! | varying | `E` | vector registers |
//!
//! Control flow stays Rust's own, around a mask of the active lanes. Code runs only while some lane
//! is active, unless it can neither fail nor have an effect.

#![allow(missing_docs, clippy::missing_safety_doc)]

mod cost;
mod direct;
mod exec;
mod kernel;
mod memory;
mod ops;
mod overload;
mod position;
mod reduce;

pub use cost::*;
pub use direct::Direct;
pub use exec::*;
pub use kernel::*;
pub use memory::*;
pub use ops::*;
pub use overload::*;
pub use position::*;
pub use reduce::*;

pub use super::element::{Census, Domain, Element, Val, Zip, layout, zeroed};
pub use super::host::{Single, call_local, launch_local};
pub use super::ir::{Access, Constant, Role, atomic};
pub use super::record::marks::mark_round;
pub use super::record::watch::written;
pub use super::{Group, Item, Program, Slot, math};
