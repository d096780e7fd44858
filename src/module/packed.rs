//! The arguments of a plain C function.

use bytemuck::Pod;

use super::Module;
use super::body::{Action, Line, Order};
use super::signature::{Function, descriptor};
use crate::Offload;
use crate::argument::{Input, Output};
use crate::backend::Access;
use crate::buffer::Data;
use crate::function::Extent;
use crate::offload;

/// A call of a module's C function, from [`Module::call_c`]. The arguments are laid out as the
/// members of a C struct are, in the order of adding.
#[must_use = "a call does nothing until it is launched and awaited"]
pub struct PackedCall<'a> {
    module: &'a Module,
    /// `None` if the call has been refused.
    function: Option<&'a Function>,
    call: offload::Call<'a>,
    order: Order,
}

impl std::fmt::Debug for PackedCall<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("PackedCall").field("function", &self.function).finish_non_exhaustive()
    }
}

impl<'a> PackedCall<'a> {
    #[track_caller]
    pub(super) fn new(module: &'a Module, name: &str) -> Self {
        let (call, function) = module.begin(module.find(name, true), 0);
        let symbol = function.map_or(0, |function| function.symbol);
        Self { module, function, call, order: Order { symbol, ..module.order(Action::Plain) } }
    }

    /// Adds a member by value.
    pub fn value<T: Pod>(mut self, value: T) -> Self {
        const { assert!(align_of::<T>() <= align_of::<Line>(), "it is aligned to over 64 bytes") };
        let values = &mut self.order.values;
        values.resize(values.len().next_multiple_of(align_of::<T>()), 0);
        values.extend_from_slice(bytemuck::bytes_of(&value));
        self
    }

    /// Adds a pointer to what is only read.
    pub fn read<T: Pod + Send + Sync>(self, input: impl Input<'a, Element = T>) -> Self {
        self.pointer(input.into_data(), Access::Read)
    }

    /// Adds a pointer to what may be read and written.
    pub fn write<T: Pod + Send + Sync>(
        self,
        output: &'a mut (impl Output<Element = T> + ?Sized),
    ) -> Self {
        self.pointer(output.data_mut(), Access::Update)
    }

    fn pointer<T: Pod + Send + Sync>(mut self, data: Data<'a, T>, access: Access) -> Self {
        // SAFETY: the caller that writes took `data` from a `&mut`.
        unsafe { self.call.bind::<T, T>("a pointer", data, Extent::Whole, access) };
        self = self.value(0usize);
        self.order.pointers.push(self.order.values.len() - size_of::<usize>());
        self
    }

    /// Makes an offload that calls the function once for each of `blocks`, on all cores.
    /// A return value other than zero fails it as `Failed`.
    ///
    /// # Safety
    /// The function is `int f(const struct arguments *, size_t block, size_t blocks)`, perhaps
    /// without the last two, and these are the struct's members. It stays within them, writes only
    /// what was added for writing, does not race with its other blocks, and does not unwind.
    pub unsafe fn launch(self, blocks: usize) -> Offload<'a, ()> {
        let Self { module, function, mut call, order } = self;
        if let Some(function) = function {
            call.describe(descriptor(function.name(), 1 + order.pointers.len()));
        }
        // SAFETY: the caller vouches for the function, which yields nothing.
        let offload = unsafe { module.finish(call, Order { is_task: blocks == 1, ..order }) };
        if blocks == 1 { offload } else { offload.grid(blocks) }
    }
}
