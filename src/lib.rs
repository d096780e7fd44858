//! Put `#[offload]` on a plain function and `.await` it.

// Lets the macro's absolute paths resolve inside this crate too.
extern crate self as outboard;

pub mod kernel;

pub use kernel::Item;
pub use outboard_macros::offload;
