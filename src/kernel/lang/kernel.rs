//! What the macro says about a kernel.

use super::{Cursor, Exec, Fit, Step, Uniform};
use crate::kernel::element::{Element, Val, layout};
use crate::kernel::ir::{Layout, Role};
use crate::kernel::shared::{Scatter, Summand, Tally};
use crate::kernel::{Slot, TallyType};

/// A lowered kernel.
///
/// # Safety
/// `bind` and `run` use each slot only as `PARAMS` describes it.
pub unsafe trait Kernel {
    const NAME: &'static str;
    const PARAMS: &'static [ParamInfo];
    const GROUP: Option<[usize; 3]>;
    const FAST_MATH: bool;
    /// Whether it reads an item's `x`, `y` or `z`. If not, a warp may run on into the next row.
    const USES_COORDINATES: bool;
    const FIT: Fit;
    const REDUCTION: Option<Order>;

    /// `()` without a reduction.
    type Output: Element;
    type Args<'a, U: Uniform>;

    /// # Safety
    /// The slots match `PARAMS`.
    unsafe fn bind<'a, U: Uniform>(launch: &Launch<'a>) -> Self::Args<'a, U>;

    /// Runs a warp, or a whole group.
    ///
    /// # Safety
    /// The cursor's items are in the grid, and no other thread is running them.
    unsafe fn run<E: Exec>(
        args: &Self::Args<'_, E::Uniform>,
        cursor: &mut Cursor,
        mask: E::Mask,
    ) -> Step<Val<E, Self::Output>>;

    fn identity() -> Self::Output;

    fn combine<E: Exec>(
        mask: E::Mask,
        left: Val<E, Self::Output>,
        right: Val<E, Self::Output>,
    ) -> Step<Val<E, Self::Output>>;
}

/// Whether every tree gives the kernel's reduction the same bits.
pub(crate) const fn is_any_order<K: Kernel>() -> bool {
    match K::REDUCTION {
        Some(Order::Any) => true,
        Some(Order::Sum) => !K::Output::CENSUS.floats,
        Some(Order::Fixed) | None => false,
    }
}

/// Whether a reduction's result depends on its tree.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    Any,
    /// Only that of its floats does.
    Sum,
    Fixed,
}

/// A parameter that the caller passes.
#[derive(Clone, Copy)]
pub struct ParamInfo {
    pub(crate) name: &'static str,
    pub(crate) role: Role,
    pub(crate) layout: fn() -> Layout,
    pub(crate) tally: Option<TallyType>,
}

impl ParamInfo {
    pub const fn of<T: Element>(name: &'static str, role: Role) -> Self {
        if matches!(role, Role::Value | Role::Element(_)) {
            T::CENSUS.assert_holdable();
        }
        Self { name, role, layout: layout::<T>, tally: None }
    }

    pub const fn tally<T: Summand>(name: &'static str, fast_math: bool) -> Self {
        assert!(fast_math || !T::CENSUS.floats, "a `Tally` of floats needs `fast_math`");
        assert!(size_of::<T>() > 0, "a `Tally`'s arrays cannot be empty");
        Self { tally: Some(TallyType::of::<T>()), ..Self::of::<T>(name, Role::Tally) }
    }
}

/// A launch as one thread sees it.
#[derive(Clone, Copy)]
pub struct Launch<'a> {
    pub(crate) grid: [usize; 3],
    pub(crate) slots: &'a [Slot],
    /// How many elements an `#[out]` parameter counts as having, for whether it bypasses the caches.
    pub(crate) fresh: usize,
    /// How many of the grid's items lie before and after those of this launch.
    pub(crate) outside: [usize; 2],
}

/// An argument of `::local`, or of a helper that is called as a plain function.
pub trait IntoSlot {
    fn into_slot(self) -> Slot;
}

impl<T> IntoSlot for &[T] {
    #[inline(always)]
    fn into_slot(self) -> Slot {
        Slot { ptr: self.as_ptr().cast_mut().cast(), len: self.len() }
    }
}

impl<T> IntoSlot for &mut [T] {
    #[inline(always)]
    fn into_slot(self) -> Slot {
        Slot { ptr: self.as_mut_ptr().cast(), len: self.len() }
    }
}

impl<T> IntoSlot for Scatter<'_, T> {
    #[inline(always)]
    fn into_slot(self) -> Slot {
        self.0
    }
}

impl<T> IntoSlot for Tally<'_, T> {
    #[inline(always)]
    fn into_slot(self) -> Slot {
        self.0
    }
}
