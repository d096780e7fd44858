//! What `#[offload]` makes of a function: a descriptor, and for each call a body that owns the
//! by-value arguments and the result.

mod cache;
mod collect;
mod context;
#[cfg(all(feature = "modules", target_os = "linux"))]
mod divisible;
mod kept;
mod kernel;
mod parallel;
mod part;
pub mod probe;
mod recipe;
pub mod reduce;
pub mod repeat;
pub mod slots;
mod task;
#[cfg(feature = "process")]
pub(crate) mod travel;
#[cfg(not(feature = "process"))]
mod travel {
    /// Nothing travels in this build.
    pub trait Manifest<A, R>: Copy + Send + 'static {}
    impl<A, R, M: Copy + Send + 'static> Manifest<A, R> for M {}
}

use std::any::Any;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use smallbox::SmallBox;
use smallbox::space::S4;

pub use cache::Cache;
pub use collect::{Discard, Fold, Gather};
pub use context::cancelled;
#[cfg(feature = "test-util")]
pub(crate) use context::hook_panics;
pub(crate) use context::{Cancellation, inside_body, run_body, run_within_body};
#[cfg(all(feature = "modules", target_os = "linux"))]
pub use divisible::{Divisible, Division};
pub(crate) use kept::{Keep, Keeping, Kept, Parting};
pub use kept::{Lent, LentMut};
pub use kernel::{KernelCall, Values};
pub use parallel::ParallelCall;
pub(crate) use part::Part;
pub use part::Splittable;
pub use recipe::{Recipe, RustCall};
pub use task::{TaskCall, outcome};

use crate::Result;
use crate::kernel::{Frame, Program, Slot, TallyType};

/// The facts about one `#[offload]` function that every call shares.
pub struct Descriptor {
    pub name: &'static str,
    /// The parameters that the caller passes, in order.
    pub parameters: &'static [Parameter],
    /// How long one unit of work has lately taken, in nanoseconds. A hint for CPU devices.
    pub(crate) unit_cost: AtomicU32,
    /// Whether it is a kernel with loops, once a CPU device has asked.
    pub(crate) has_loops: OnceLock<bool>,
}

/// The cost of a function that has not run yet: as if very high.
pub(crate) const UNKNOWN_COST: u32 = u32::MAX;

/// A task of fewer nanoseconds costs less than passing it to another core.
pub(crate) const SHORT_TASK: u32 = 1_000;

impl Descriptor {
    #[inline]
    pub(crate) fn is_brief_task(&self) -> bool {
        self.unit_cost.load(Relaxed) < SHORT_TASK
    }

    pub const fn new(name: &'static str, parameters: &'static [Parameter]) -> Self {
        Self {
            name,
            parameters,
            unit_cost: AtomicU32::new(UNKNOWN_COST),
            has_loops: OnceLock::new(),
        }
    }
}

/// The descriptor of something that has a name and no parameters: a transfer or an event.
macro_rules! named {
    ($name:literal) => {{
        static DESCRIPTOR: $crate::function::Descriptor =
            $crate::function::Descriptor::new($name, &[]);
        &DESCRIPTOR
    }};
}
pub(crate) use named;

pub struct Parameter {
    pub name: &'static str,
    /// Whether the body holds the argument itself. If not, it is the next of the call's regions.
    pub by_value: bool,
}

/// How much of an argument one item sees.
#[derive(Clone, Copy)]
pub enum Extent {
    Whole,
    Element,
    Row(usize),
}

/// One call's code, by-value arguments and result.
pub trait Body: Send {
    fn code(&mut self) -> Code<'_>;

    /// Drops everything but the result.
    fn release(&mut self);

    /// The result so far, as an `Option` of the call's output type.
    fn output(&mut self) -> &mut dyn Any;

    fn discard_output(&mut self);

    /// The same call once more, if this one has not run and its arguments can be cloned.
    fn again(&self) -> Option<BoxedBody> {
        None
    }

    /// Whether [`again`](Self::again) gives a call, by cloning what may be of any size.
    fn is_costly_to_repeat(&self) -> bool {
        false
    }

    /// Itself, if it is a pool's wrapping of a call.
    fn pooled(&mut self) -> Option<&mut dyn Any> {
        None
    }

    /// How another process can run the call, if it can.
    #[cfg(feature = "process")]
    fn travel(&mut self) -> Option<&mut dyn travel::Travel> {
        None
    }
}

pub type BoxedBody = SmallBox<dyn Body, S4>;

pub enum Code<'a> {
    Task(&'a mut dyn Task),
    Parallel(&'a mut dyn Parallel),
    Kernel(&'a mut dyn Kernel),
    Native(&'a mut dyn Any),
    #[cfg(all(feature = "modules", target_os = "linux"))]
    Divisible(&'a mut dyn Divisible),
}

pub trait Task {
    /// Runs the body, which may unwind.
    ///
    /// # Safety
    /// `slots` are the call's regions in host memory, reserved for it (rule 2).
    unsafe fn run(&mut self, slots: &[Slot]) -> Result<()>;
}

pub trait Parallel: Sync {
    /// Makes room for the results, and says how many units the items are cut into.
    fn prepare(&mut self, items: usize) -> Result<usize>;

    /// The items of each unit but the last, once it is prepared.
    fn items_per_unit(&self) -> usize;

    /// The element type of the region, if each thread is to add to a copy of its own.
    fn tally_type(&self, region: usize) -> Option<TallyType>;

    /// Runs the items of `units`. If one unwinds, its index is left in `failed_item`.
    ///
    /// # Safety
    /// As for [`Task::run`]; the grid has the prepared number of items; no unit is run twice.
    unsafe fn run(&self, frame: Frame<'_>, units: Range<usize>, failed_item: &mut usize);

    /// Assembles the result, which may unwind.
    ///
    /// # Safety
    /// Every unit has run to its end.
    unsafe fn finish(&mut self);

    fn splittable(&mut self) -> &mut dyn Splittable;
}

/// One call of a kernel.
pub trait Kernel {
    /// The compiled kernel. Its address identifies it.
    fn program(&self) -> &'static Program;

    /// The address of the `index`th by-value argument.
    fn value(&self, index: usize) -> *const u8;

    /// The address of the result, once it is set.
    #[doc(hidden)]
    fn result(&self) -> Option<*const u8> {
        None
    }

    /// Has `write` produce the kernel's result.
    ///
    /// # Safety
    /// If `write` returns `Ok`, it has left a value of the kernel's return type at the address
    /// that it was given.
    unsafe fn set_result(&mut self, write: &mut dyn FnMut(*mut u8) -> Result<()>) -> Result<()>;
}
