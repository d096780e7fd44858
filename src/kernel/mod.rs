//! The types and functions that kernels use.
//!
//! A kernel's own code needs only [`math`] and the types that the crate's root also exports. What a
//! backend needs to compile or run a kernel by itself is hidden, and may change in any release.

// | Module | Job |
// |---|---|
// | `number`, `element` | the types of the language, and the meaning of each operation |
// | `lang` | what the macro expands to, generic over an executor |
// | `host` | the executor of one item, and the loops that drive a launch on host threads |
// | `lanes` | the executor of a warp of SIMD lanes |
// | `record`, `ir` | the executor that writes a kernel down, and what it writes |

mod abi;
#[cfg(feature = "test-util")]
pub(crate) mod audit;
mod element;
#[doc(hidden)]
pub mod emit;
mod host;
#[doc(hidden)]
pub mod ir;
mod item;
mod lanes;
#[doc(hidden)]
pub mod lang;
pub mod math;
mod number;
mod portion;
mod program;
mod record;
mod shared;
mod width;

pub(crate) use abi::count_items;
#[doc(hidden)]
pub use abi::{Fault, Frame, Slot};
pub use element::Element;
#[cfg(all(feature = "modules", target_os = "linux"))]
pub(crate) use element::layout;
#[doc(inline)]
pub use emit::Dialect;
pub(crate) use host::Subtrees;
#[doc(hidden)]
pub use host::{Run, ScratchTooLarge};
#[doc(hidden)]
pub use host::{Tallies, TallyType};
pub use item::{Group, Item};
pub use number::{Float, Integer, Number, Signed};
#[doc(hidden)]
pub use portion::Reach;
pub(crate) use portion::{Portion, Words};
#[doc(hidden)]
pub use program::Program;
pub use shared::{Scatter, Summand, Tally};
pub use width::LaneWidth;
