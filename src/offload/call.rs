//! What the function that `#[offload]` generates uses to build its offload.

use std::marker::PhantomData;

use super::{Draft, Offload, Yield};
use crate::Error;
use crate::backend::{Access, WorkKind};
use crate::buffer::{Data, Part};
use crate::function::{Body, Descriptor, Extent, KernelCall, Recipe, RustCall, Values};
use crate::kernel::Program;
use crate::profile::dump;
use crate::schedule::{Operand, RustType, Use};

pub struct Call<'a>(Draft, PhantomData<&'a ()>);

impl<'a> Call<'a> {
    #[inline]
    #[track_caller]
    pub fn new(descriptor: &'static Descriptor) -> Self {
        let mut draft = Draft::new(descriptor);
        if dump::is_on() {
            draft.plan.offer_for_dumping();
        }
        Self(draft, PhantomData)
    }

    /// Binds the argument of a parameter whose element type is `Seen`.
    ///
    /// # Safety
    /// Unless `access` is `Read`, `data` came from an exclusive borrow.
    #[inline(always)]
    pub unsafe fn bind<Seen, T: Part<Seen> + Send + Sync + 'static>(
        &mut self,
        name: &'static str,
        data: Data<'a, T>,
        extent: Extent,
        access: Access,
    ) {
        // SAFETY: the caller's promise is the same.
        unsafe { self.bind_chunks(name, data, T::COUNT, extent, access) }
    }

    /// The same, where `chunk` of the argument's elements make one of the parameter's.
    ///
    /// # Safety
    /// That of `bind`.
    #[inline(always)]
    pub(crate) unsafe fn bind_chunks<T: Send + Sync + 'static>(
        &mut self,
        name: &'static str,
        mut data: Data<'a, T>,
        chunk: usize,
        extent: Extent,
        access: Access,
    ) {
        // What is wrong with the argument itself comes before what follows from it.
        if let Some(error) = data.error.take() {
            self.0.refuse(error);
        }
        let elements = self.divide(name, data.len, chunk, "chunks").unwrap_or(0);
        let (len, items) = match extent {
            Extent::Whole => (elements, None),
            Extent::Element => (elements, Some(elements)),
            Extent::Row(len) => (len, self.divide(name, elements, len, "rows")),
        };
        match (self.0.items, items) {
            (None, Some(items)) => self.0.items = Some((items, name)),
            (Some(earlier), Some(items)) if earlier.0 != items => {
                self.refuse_count(earlier, (items, name))
            }
            _ => {}
        }
        let usage = match access {
            Access::Read => Use::Read,
            Access::Update => Use::Update,
            Access::Overwrite => Use::Overwrite,
        };
        if self.0.plan.dump.is_some() {
            self.describe_for_dump(name, RustType::of::<T>(), chunk, extent);
        }
        self.0.bind(data, len, usage);
    }

    #[cold]
    fn describe_for_dump(
        &mut self,
        name: &'static str,
        ty: RustType,
        chunk: usize,
        extent: Extent,
    ) {
        let operand = self.0.plan.operands.len();
        let dumped = self.0.plan.dump.iter_mut();
        dumped.for_each(|it| it.arrays.add_region(name, operand, ty, chunk, extent));
    }

    /// Keeps what has been bound so far out of dumps.
    #[cfg(all(feature = "modules", target_os = "linux"))]
    pub(crate) fn hide_from_dumps(&mut self) {
        self.0.plan.dump.iter_mut().for_each(|it| it.arrays.forget_regions());
    }

    #[cfg(all(feature = "modules", target_os = "linux"))]
    pub(crate) fn refuse(&mut self, error: Error) {
        self.0.refuse(error);
    }

    /// For a call whose parameters are known only once they have been bound.
    #[cfg(all(feature = "modules", target_os = "linux"))]
    pub(crate) fn describe(&mut self, descriptor: &'static Descriptor) {
        self.0.plan.descriptor = descriptor;
    }

    /// Makes the call a user of a resident. The body is given a slot for it, which it ignores.
    ///
    /// # Safety
    /// Every region has been bound. The resident is borrowed for `'a`, and exclusively if written.
    pub(crate) unsafe fn order_by(&mut self, resident: Operand) {
        self.0.plan.operands.push(resident);
    }

    /// `None` if it does not divide, or if any number of empty pieces would do.
    #[inline]
    fn divide(&mut self, name: &str, len: usize, size: usize, pieces: &str) -> Option<usize> {
        if !len.is_multiple_of(size) {
            self.refuse_remainder(name, len, size, pieces);
            return None;
        }
        len.checked_div(size)
    }

    #[cold]
    fn refuse_remainder(&mut self, name: &str, len: usize, size: usize, pieces: &str) {
        let message =
            format!("`{name}` has {len} elements, which do not make whole {pieces} of {size}");
        self.0.refuse(Error::invalid(message));
    }

    #[cold]
    fn refuse_count(&mut self, (earlier, first): (usize, &str), (items, name): (usize, &str)) {
        self.0.refuse(Error::invalid(format!(
            "`{first}` has {earlier} items, but `{name}` has {items}"
        )));
    }

    /// # Safety
    /// `body` uses its slots as they were bound, and its result is an `R`.
    #[inline]
    pub unsafe fn finish<R: 'static>(
        mut self,
        kind: WorkKind,
        body: impl Body + 'static,
    ) -> Offload<'a, R> {
        self.0.plan.call(kind, body);
        if let Some(dumped) = &mut self.0.plan.dump {
            dumped.arrays.set_result::<R>();
        }
        // SAFETY: everything bound is borrowed for `'a`, and exclusively if it is written.
        unsafe { Offload::new(self.0, Yield::returned()) }
    }

    /// # Safety
    /// The call is of this kind, and uses its slots as they were bound.
    #[inline]
    pub unsafe fn finish_rust<B: RustCall + 'static, Make: 'static, P: 'static, M: 'static>(
        self,
        kind: WorkKind,
        recipe: Recipe<B, Make, P, M>,
    ) -> Offload<'a, B::Output>
    where
        Recipe<B, Make, P, M>: Body,
    {
        // SAFETY: the caller's promise is the same.
        unsafe { self.finish(kind, recipe) }
    }

    /// # Safety
    /// The regions and `values` are the arguments of `program`, which returns an `R`.
    #[inline]
    pub unsafe fn finish_kernel<R: Send + 'static>(
        mut self,
        program: &'static Program,
        values: impl Values,
    ) -> Offload<'a, R> {
        self.0.plan.kernel = Some(program);
        // SAFETY: the caller's promise is the same.
        unsafe { self.finish(WorkKind::Kernel, KernelCall::<_, R>::new(program, values)) }
    }
}
