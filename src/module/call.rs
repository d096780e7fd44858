//! The arguments of an `#[offload(export)]` function, checked against its signature.

use bytemuck::Pod;

use super::Module;
use super::body::{Action, Order};
use super::signature::{Form, Function, Parameter, Role};
use super::value::{Portable, Value, bytes_of};
use crate::argument::{Input, Output, RowInput, RowOutput};
use crate::backend::Access;
use crate::buffer::Data;
use crate::function::Extent;
use crate::kernel::Element;
use crate::offload;
use crate::{Error, Offload};

/// A call of a module's Rust function, from [`Module::call`]. Add the arguments in the order of
/// the parameters. If any does not fit, the offload fails as `InvalidArgument`.
#[must_use = "a call does nothing until it is launched and awaited"]
pub struct Call<'a> {
    module: &'a Module,
    /// `None` if the call has been refused.
    function: Option<&'a Function>,
    call: offload::Call<'a>,
    given: usize,
    values: Vec<u8>,
}

impl std::fmt::Debug for Call<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Call").field("function", &self.function).finish_non_exhaustive()
    }
}

impl<'a> Call<'a> {
    #[track_caller]
    pub(super) fn new(module: &'a Module, name: &str) -> Self {
        let function = module.find(name, false);
        let parameters = function.iter().flat_map(|function| &function.parameters);
        let regions = parameters.filter(|parameter| parameter.role != Role::Value).count();
        let (call, function) = module.begin(function, regions);
        Self { module, function, call, given: 0, values: Vec::new() }
    }

    /// Adds the argument of a by-value parameter.
    pub fn value<T: Portable>(mut self, value: T) -> Self {
        let fits = |it: &Parameter| (it.role == Role::Value && it.ty == T::name()).then_some(());
        self.next(fits, || format!("a value of `{}`", T::name()));
        match bytes_of(|to| value.encode(to)) {
            Ok(bytes) if self.values.is_empty() => self.values = bytes,
            Ok(bytes) => self.values.extend(bytes),
            Err(error) => self.call.refuse(error),
        }
        self
    }

    /// Adds the argument of a `&[T]`, a `&str` or a per-item `&T`.
    pub fn read<T: Element + Pod>(self, input: impl Input<'a, Element = T>) -> Self {
        self.region(input.into_data(), None, Access::Read)
    }

    /// Adds the argument of a `&mut [T]`, a per-item `&mut T`, a `Scatter`, a `Tally` or atomics.
    pub fn write<T: Element + Pod>(
        self,
        output: &'a mut (impl Output<Element = T> + ?Sized),
    ) -> Self {
        self.region(output.data_mut(), None, Access::Update)
    }

    /// Adds the argument of a `#[row] &[T]`.
    pub fn read_rows<T: Element + Pod>(self, rows: impl RowInput<'a, Element = T>) -> Self {
        let (data, len) = rows.into_rows();
        self.region(data, Some(len), Access::Read)
    }

    /// Adds the argument of a `#[row] &mut [T]`.
    pub fn write_rows<T: Element + Pod>(self, rows: impl RowOutput<'a, Element = T>) -> Self {
        let (data, len) = rows.into_rows();
        self.region(data, Some(len), Access::Update)
    }

    /// Makes the offload. `R` is what the function yields; an error type arrives as a `String`.
    pub fn launch<R: Value>(mut self) -> Offload<'a, R> {
        if let Some(function) = self.function {
            let (given, wanted) = (self.given, function.parameters.len());
            if given != wanted {
                self.refuse(format!("takes {wanted} arguments, and was given {given}"));
            } else if function.output != R::name() {
                self.refuse(format!("yields `{}`, not `{}`", function.output, R::name()));
            }
        }
        let Self { module, function, call, values, .. } = self;
        let order = Order {
            symbol: function.map_or(0, |function| function.symbol),
            is_task: function.is_none_or(|function| function.form() == Form::Task),
            values,
            ..module.order(Action::Export)
        };
        // SAFETY: the arguments and the result fit the signature, or the call has been refused.
        unsafe { module.finish(call, order) }
    }

    /// An argument that does not fit is bound all the same, so that it is poisoned (rule 5).
    fn region<T: Element + Pod>(
        mut self,
        data: Data<'a, T>,
        row: Option<usize>,
        access: Access,
    ) -> Self {
        let is_read = access == Access::Read;
        let fits = |parameter: &Parameter| {
            let extent = match (parameter.role, row) {
                (Role::Whole | Role::Text, None) => Extent::Whole,
                (Role::Element, None) => Extent::Element,
                (Role::Row, Some(len)) => Extent::Row(len),
                _ => return None,
            };
            let chunk = parameter.chunk_of::<T>()?;
            let binding = (parameter.name, chunk, extent, parameter.access);
            ((parameter.access == Access::Read) == is_read).then_some(binding)
        };
        let describe = || {
            let shape = if row.is_some() { "rows" } else { "elements" };
            format!("{shape} of `{}` to {}", T::name(), if is_read { "read" } else { "write" })
        };
        let (name, chunk, extent, access) =
            self.next(fits, describe).unwrap_or(("", 1, Extent::Whole, access));
        // SAFETY: it is written only if the caller took it from a `&mut`.
        unsafe { self.call.bind_chunks(name, data, chunk, extent, access) };
        self
    }

    /// Holds an argument against the next parameter.
    fn next<B>(
        &mut self,
        fits: impl FnOnce(&Parameter) -> Option<B>,
        describe: impl FnOnce() -> String,
    ) -> Option<B> {
        self.given += 1;
        let parameter = self.function?.parameters.get(self.given - 1)?;
        fits(parameter).or_else(|| {
            self.refuse(format!("takes `{parameter}`, and was given {}", describe()));
            None
        })
    }

    fn refuse(&mut self, why: String) {
        if let Some(function) = self.function.take() {
            self.call.refuse(Error::invalid(format!("{why}; it is `{function}`")));
        }
    }
}
