//! A kernel with its types erased.

use std::alloc::Layout;
use std::collections::BTreeMap;
use std::panic::catch_unwind;
use std::sync::{Mutex, PoisonError, RwLock};

use super::emit::walk;
use super::host::{Entry, Run, ScratchTooLarge, Single, count_groups};
use super::lang::{Element, Kernel, ParamInfo, Uniform};
use super::{Frame, LaneWidth, Portion, Reach, count_items, ir, portion, record};
use crate::support::lock;

/// A kernel with its types erased.
pub struct Program {
    pub(super) params: &'static [ParamInfo],
    pub(super) group: Option<[usize; 3]>,
    pub(super) uses_coordinates: bool,
    pub(super) reads_effects: bool,
    pub(super) reduction: Option<Reduction>,
    /// Indexed by `Target`.
    pub(super) entries: [Entry; 4],
    record: fn() -> ir::Kernel,
    /// Whether the last parameter is a [`Portion`].
    pub(crate) takes_portion: bool,
}

/// The return type of a kernel that has one.
#[derive(Clone, Copy)]
pub(super) struct Reduction {
    pub layout: Layout,
    #[cfg(feature = "process")]
    scalars: fn() -> ir::Layout,
    pub has_padding: bool,
    /// Writes the identity so many times, leaving the padding as it is.
    pub fill: unsafe fn(*mut u8, usize),
}

impl Program {
    #[doc(hidden)]
    pub const fn of<K: Kernel>() -> Self {
        if let Some([width, height, depth]) = K::GROUP {
            assert!(width * height * depth > 0, "a group needs at least one item");
        }
        Self {
            params: K::PARAMS,
            group: K::GROUP,
            uses_coordinates: K::USES_COORDINATES,
            reads_effects: K::FIT.reads_effects,
            reduction: match K::REDUCTION {
                Some(_) => Some(Reduction {
                    layout: Layout::new::<K::Output>(),
                    #[cfg(feature = "process")]
                    scalars: super::element::layout::<K::Output>,
                    has_padding: K::Output::CENSUS.bytes < size_of::<K::Output>(),
                    fill: fill::<K>,
                }),
                None => None,
            },
            entries: Entry::for_each_target::<K>(),
            record: record::record::<K>,
            takes_portion: false,
        }
    }

    /// Prepares a launch for at most `workers` threads.
    ///
    /// # Safety
    /// The slots match the kernel's parameters and cover the grid. They and the memory that they
    /// name stay alive and unmoved until the `Run` is dropped, and nothing else writes that memory,
    /// or reads what the kernel writes, while units run.
    pub unsafe fn start(
        &'static self,
        frame: Frame<'_>,
        width: LaneWidth,
        workers: usize,
    ) -> Result<Run, ScratchTooLarge> {
        // SAFETY: as the caller promises.
        unsafe { Run::new(self, frame, width, workers) }
    }

    /// The kernel as a program for other compilers.
    #[doc(hidden)]
    pub fn record(&self) -> ir::Kernel {
        let kernel = (self.record)();
        if self.takes_portion { portion::add_parameter(kernel) } else { kernel }
    }

    /// The same per-item kernel, for launches of a [`Portion`] of the grid.
    pub(crate) fn for_portions(&'static self) -> &'static Self {
        static MADE: Mutex<BTreeMap<usize, &'static Program>> = Mutex::new(BTreeMap::new());
        if !self.facts().has_positions {
            return self;
        }
        let mut made = lock(&MADE);
        made.entry(std::ptr::from_ref(self).addr()).or_insert_with(|| {
            let params = [self.params, &[Portion::PARAM]].concat().leak();
            Box::leak(Box::new(Self { params, takes_portion: true, ..*self }))
        })
    }

    /// Which of the by-value arguments is the portion.
    pub(crate) fn portion_value(&self) -> Option<usize> {
        let values = || self.params.iter().filter(|it| it.role == ir::Role::Value).count();
        self.takes_portion.then(|| values() - 1)
    }

    /// For each parameter that is not by value.
    pub(crate) fn reaches(&self) -> impl Iterator<Item = Reach> {
        self.params.iter().filter_map(|param| match param.role {
            ir::Role::Value => None,
            ir::Role::Element(_) => Some(Reach::Element),
            ir::Role::Row(_) => Some(Reach::Row),
            _ => Some(param.tally.map_or(Reach::Whole, Reach::Tally)),
        })
    }

    pub(crate) fn has_result(&self) -> bool {
        self.reduction.is_some()
    }

    /// The scalars of each by-value parameter.
    pub(crate) fn value_layouts(&self) -> impl Iterator<Item = ir::Layout> {
        self.params.iter().filter(|it| it.role == ir::Role::Value).map(|it| (it.layout)())
    }

    /// The scalars of the result, for a kernel that has one.
    #[cfg(feature = "process")]
    pub(crate) fn result_layout(&self) -> Option<ir::Layout> {
        self.reduction.map(|reduction| (reduction.scalars)())
    }

    /// The extents of a group, for a group kernel.
    pub fn group(&self) -> Option<[usize; 3]> {
        self.group
    }

    /// How many groups cover the grid: none, unless it is a group kernel.
    pub(crate) fn count_groups(&self, grid: [usize; 3]) -> usize {
        self.group.map_or(0, |extents| count_items(count_groups(grid, extents)))
    }

    /// The local memory that one group needs.
    pub fn local_bytes(&self) -> usize {
        if self.group.is_none() { 0 } else { self.facts().local_bytes }
    }

    /// Otherwise `record` panics.
    pub(super) fn is_recordable(&self) -> bool {
        self.facts().is_recordable
    }

    /// Whether one item may take any time.
    pub(crate) fn has_loops(&self) -> bool {
        self.facts().has_loops
    }

    /// For each parameter that is not by value, whether an item uses only its own part of it.
    pub(crate) fn regions_are_per_item(&self) -> impl Iterator<Item = bool> {
        self.reaches().map(Reach::is_per_item)
    }

    fn facts(&self) -> Facts {
        static KNOWN: RwLock<BTreeMap<usize, Facts>> = RwLock::new(BTreeMap::new());
        let key = self.record as usize;
        let known = KNOWN.read().unwrap_or_else(PoisonError::into_inner).get(&key).copied();
        known.unwrap_or_else(|| {
            // Methods that recurse cannot be recorded, and a scheduler that asks must not unwind.
            let unknown = Facts { has_loops: true, has_positions: true, ..Facts::default() };
            let facts = catch_unwind(self.record).map_or(unknown, |kernel| Facts::of(&kernel));
            KNOWN.write().unwrap_or_else(PoisonError::into_inner).insert(key, facts);
            facts
        })
    }
}

/// What only a recording can tell, since a body's types are inferred and its helpers lie elsewhere.
#[derive(Clone, Copy, Default)]
struct Facts {
    is_recordable: bool,
    local_bytes: usize,
    has_loops: bool,
    has_positions: bool,
}

impl Facts {
    fn of(kernel: &ir::Kernel) -> Self {
        let mut facts =
            Self { is_recordable: true, local_bytes: kernel.local_bytes(), ..Self::default() };
        walk(&kernel.body, &mut |stmt| {
            facts.has_loops |= matches!(stmt, ir::Stmt::Loop(..));
            facts.has_positions |= matches!(stmt, ir::Stmt::Let(_, ir::Op::Position(_)));
        });
        facts
    }
}

/// # Safety
/// `first` is valid for `count` writes of the kernel's return type.
unsafe fn fill<K: Kernel>(first: *mut u8, count: usize) {
    for i in 0..count {
        // SAFETY: as the caller promises.
        unsafe {
            Single::write_at(first.cast::<K::Output>().add(i), Single::constant(K::identity()))
        };
    }
}
