//! A launch's arguments and result, as arrays with names, types and shapes.

use std::any::Any;

use super::npy::{ElementType, RustType};
use super::reading::{write_memory, write_operand};
use crate::backend::Operation;
use crate::function::{Code, Extent};
use crate::kernel::ir::{self, Layout, Role};
use crate::profile::dump::{Folder, Side};
use crate::schedule::{Op, Plan};

#[derive(Clone)]
struct Region {
    name: &'static str,
    operand: usize,
    element: RustType,
    /// How many of those make one of the parameter's elements.
    chunk: usize,
    extent: Extent,
}

#[derive(Clone, Copy)]
struct Returned {
    ty: RustType,
    locate: fn(&dyn Any) -> Option<*const u8>,
}

/// What only the caller knows of them.
#[derive(Clone, Default)]
pub(crate) struct Arrays {
    regions: Vec<Region>,
    values: Vec<(&'static str, Layout, Vec<u8>)>,
    returned: Option<Returned>,
}

impl Arrays {
    pub fn add_region(
        &mut self,
        name: &'static str,
        operand: usize,
        element: RustType,
        chunk: usize,
        extent: Extent,
    ) {
        self.regions.push(Region { name, operand, element, chunk, extent });
    }

    /// Leaves out the regions so far, which are none of the caller's.
    #[cfg(all(feature = "modules", target_os = "linux"))]
    pub fn forget_regions(&mut self) {
        self.regions.clear();
    }

    pub fn set_result<R: 'static>(&mut self) {
        let locate = |output: &dyn Any| {
            Some(std::ptr::from_ref(output.downcast_ref::<Option<R>>()?.as_ref()?).cast())
        };
        self.returned = Some(Returned { ty: RustType::of::<R>(), locate });
    }

    /// Copies a kernel's by-value arguments, before a pool can put its body inside another.
    pub(super) fn add_values(&mut self, plan: &mut Plan) {
        let parameters = plan.descriptor.parameters.iter().filter(|it| it.by_value);
        let Some(Code::Kernel(call)) = plan.body().map(|body| body.code()) else { return };
        for (index, (parameter, layout)) in
            parameters.zip(call.program().value_layouts()).enumerate()
        {
            // SAFETY: this is the layout of that argument.
            let bytes = unsafe { layout.bytes_of(call.value(index)) };
            self.values.push((parameter.name, layout, bytes));
        }
    }

    /// Of all that may have a file.
    pub(super) fn names(&self) -> Vec<String> {
        let regions = (0..self.regions.len()).map(|region| self.name_of(region));
        regions.chain(self.values.iter().map(|(name, ..)| name.to_string())).collect()
    }

    /// The pointers of native code have descriptions for names.
    fn name_of(&self, region: usize) -> String {
        match self.regions[region].name {
            name if name.contains(' ') => format!("pointer_{}", region + 1),
            name => name.to_owned(),
        }
    }

    /// # Safety
    /// The operation is `DUMPING`.
    pub(super) unsafe fn write_inputs(&self, op: &Op, folder: &Folder) {
        let kernel = op.plan.program().map(|program| program.record());
        // SAFETY: the caller's promise is the same.
        unsafe { self.write_regions(op, kernel.as_ref(), folder, Side::Input) };
        for (name, layout, bytes) in &self.values {
            let ty = RustType::unnamed(layout.size);
            // SAFETY: they are the bytes of such a value.
            unsafe { write_value(folder, name, Side::Input, ty, Some(layout), bytes.as_ptr()) };
        }
    }

    /// # Safety
    /// The operation's device has ended it with success, and it is not finished.
    pub(super) unsafe fn write_outputs(&self, op: &Op, folder: &Folder) {
        let kernel = op.plan.program().map(|program| program.record());
        let layout = kernel.as_ref().and_then(|it| it.reduction.as_ref()).map(|it| &it.layout);
        // SAFETY: the caller's promise is the same, so the body too is this thread's.
        unsafe {
            self.write_regions(op, kernel.as_ref(), folder, Side::Output);
            let (Some(Returned { ty, locate }), Some(mut body)) = (self.returned, op.body()) else {
                return;
            };
            let output = &*body.as_mut().output();
            if let Some(stored) = op.plan.operands.last().filter(|_| op.stores()) {
                // Only plain data is stored.
                let element =
                    ElementType::of(ty, layout).unwrap_or_else(|| ElementType::opaque(ty));
                folder.write("", Side::Result, |out| {
                    out.write_all(&element.header(&[]))?;
                    write_operand(op, stored, element.padded.as_ref(), out)
                });
            } else if let Some((ty, bytes)) = gathered(output) {
                let element = ElementType::of(ty, None).expect("it is a number");
                folder.write("", Side::Result, |out| {
                    out.write_all(&element.header(&[bytes.len() / ty.size]))?;
                    out.write_all(bytes)
                });
            } else if let Some(value) = locate(output) {
                write_value(folder, "", Side::Result, ty, layout, value);
            }
        }
    }

    /// # Safety
    /// That of the method for this side.
    unsafe fn write_regions(&self, op: &Op, kernel: Option<&ir::Kernel>, to: &Folder, side: Side) {
        let mut params =
            kernel.iter().flat_map(|it| &it.params).filter(|it| it.role != Role::Value);
        for (index, region) in self.regions.iter().enumerate() {
            let (operand, name) = (&op.plan.operands[region.operand], self.name_of(index));
            // What is in a buffer is plain data. Other types may have padding, or own memory.
            let opaque = || operand.span().map(|_| ElementType::opaque(region.element));
            let layout = params.next().map(|param| &param.layout);
            let element = ElementType::of(region.element, layout).or_else(opaque);
            let has_side =
                if side == Side::Input { operand.usage.reads() } else { operand.usage.writes() };
            let Some(element) = element.filter(|_| has_side) else { continue };
            to.write(&name, side, |out| {
                out.write_all(&element.header(&region.shape(op.plan.grid, operand.bytes)))?;
                // SAFETY: the caller's promise is the same. An input is initialised, and so is an
                // output after success.
                unsafe { write_operand(op, operand, element.padded.as_ref(), out) }
            });
        }
    }
}

impl Region {
    /// As the function sees it: the grid's axes from the slowest on, then an item's own.
    fn shape(&self, [width, height, depth]: [usize; 3], bytes: usize) -> Vec<usize> {
        let grid = [depth, height].into_iter().skip_while(|len| *len == 1).chain([width]);
        let len = bytes.checked_div(self.element.size * self.chunk).unwrap_or(0);
        let mut shape = match self.extent {
            Extent::Whole => vec![len],
            Extent::Element => grid.collect(),
            Extent::Row(row) => grid.chain([row]).collect(),
        };
        if shape.iter().try_fold(1, |all: usize, len| all.checked_mul(*len)) != Some(len) {
            shape = vec![len];
        }
        shape.extend((self.chunk != 1).then_some(self.chunk));
        shape
    }
}

/// # Safety
/// `value` points to a live `ty`, whose layout this is.
unsafe fn write_value(
    folder: &Folder,
    name: &str,
    side: Side,
    ty: RustType,
    layout: Option<&Layout>,
    value: *const u8,
) {
    let Some(element) = ElementType::of(ty, layout) else { return };
    folder.write(name, side, |out| {
        out.write_all(&element.header(&[]))?;
        // SAFETY: it consists of numbers, and of padding only if the element says so.
        unsafe { write_memory(value, ty.size, element.padded.as_ref(), out) }
    });
}

/// The elements of a result that is a `Vec` of numbers.
fn gathered(output: &dyn Any) -> Option<(RustType, &[u8])> {
    fn of<T: bytemuck::NoUninit>(output: &dyn Any) -> Option<(RustType, &[u8])> {
        let elements = output.downcast_ref::<Option<Vec<T>>>()?.as_ref()?;
        Some((RustType::of::<T>(), bytemuck::cast_slice(elements)))
    }
    let unsigned = [of::<bool>, of::<u8>, of::<u16>, of::<u32>, of::<u64>, of::<usize>];
    let signed = [of::<i8>, of::<i16>, of::<i32>, of::<i64>, of::<isize>, of::<f32>, of::<f64>];
    unsigned.into_iter().chain(signed).find_map(|of| of(output))
}
