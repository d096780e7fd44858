//! One launch of a kernel, cut into units for host threads.

use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::entry::{Entry, Stopped, count_groups};
use super::failure::take_fault;
use super::interpret::{Interpreter, Observed, coordinates};
use super::scratch::{Block, InPlace, ScratchTooLarge};
use super::tallies::Tallies;
use super::tree::{self, Tree};
use crate::kernel::lang::Launch;
use crate::kernel::{Fault, Frame, Item, LaneWidth, Portion, Program, Slot, count_items, lanes};
use crate::support::lock;

/// Room for the partial results of a small reduction.
const IN_PLACE_BYTES: usize = 128;

/// Enough items to fill a warp and a cache line at any width.
const ITEMS_PER_UNIT: usize = 64;

/// So few folds are done sooner one by one than by a partial warp.
const FOLDS_WITHOUT_LANES: usize = 16;

/// With fewer units than this for each thread, threads finish far apart.
const UNITS_PER_WORKER: usize = 8;

/// One launch of a [`Program`], cut into units that threads run in any order.
pub struct Run {
    program: &'static Program,
    entry: &'static Entry,
    grid: [usize; 3],
    slots: *const [Slot],
    /// Items, or for a group kernel groups.
    steps: usize,
    /// A unit is this power of two of steps.
    unit_shift: u32,
    /// As in [`Launch`].
    fresh: usize,
    outside: [usize; 2],
    /// One result for each unit, then room for padding.
    partials: InPlace<IN_PLACE_BYTES>,
    spilled: Option<Block>,
    tallies: Option<Box<Tallies>>,
    /// A group's fault waits here for `finish`, since a later group may hold an earlier item.
    held: Mutex<Option<Box<Held>>>,
    interpreter: Option<Box<Interpreter>>,
}

struct Held {
    fault: Fault,
    /// The groups from this one on hold only later items.
    end: usize,
}

// SAFETY: the contracts of `start` and `execute` give each thread its own items, partial results and
// tallies, and make all else read-only or atomic.
unsafe impl Send for Run {}
// SAFETY: as above.
unsafe impl Sync for Run {}

impl Run {
    /// # Safety
    /// That of [`Program::start`].
    #[inline]
    pub(crate) unsafe fn new(
        program: &'static Program,
        Frame { grid, slots }: Frame<'_>,
        width: LaneWidth,
        workers: usize,
    ) -> Result<Self, ScratchTooLarge> {
        let extents = program.group.map_or(grid, |group| count_groups(grid, group));
        let steps = if extents.contains(&0) { 0 } else { extents.iter().product() };
        let (grid, outside) = match slots.last().filter(|_| program.takes_portion) {
            Some(slot) => {
                // SAFETY: the slots match the parameters.
                let Portion { first, grid } = unsafe { Portion::read(slot) };
                (grid, [first, count_items(grid) - first - steps])
            }
            None => (grid, [0; 2]),
        };
        let row = if program.uses_coordinates { grid[0] } else { steps };
        let mut entry = &program.entries[width.0 as usize];
        if program.group.is_none() && row < entry.lanes / 8 {
            entry = &program.entries[LaneWidth::SCALAR.0 as usize];
        }
        let wanted = UNITS_PER_WORKER * workers;
        if let Some(one_lane) = entry.for_few_rows
            && row < wanted * entry.lanes
        {
            entry = one_lane;
        }
        let finest = if program.group.is_some() { 1 } else { entry.lanes };
        let unit = match (&program.reduction, program.group) {
            (Some(reduction), _) => {
                let in_place = IN_PLACE_BYTES / reduction.layout.size().max(1);
                tree::unit(steps, finest, wanted.max(in_place.saturating_sub(tree::RADIX)))
            }
            (None, None) if steps >= ITEMS_PER_UNIT * wanted => ITEMS_PER_UNIT,
            (None, _) => finest,
        };
        let (mut partials, mut spilled) = (InPlace::uninit(), None);
        if let Some(reduction) = &program.reduction {
            spilled = partials
                .reserve(*reduction, (steps.div_ceil(unit) + 1).next_multiple_of(tree::RADIX))?;
        }
        let tallies = Tallies::new(slots, program.params.iter().map(|param| param.tally), workers)?;
        let unit_shift = unit.trailing_zeros();
        Ok(Self {
            program,
            entry,
            grid,
            slots,
            steps,
            unit_shift,
            fresh: if program.group.is_some() { 0 } else { steps },
            outside,
            partials,
            spilled,
            tallies,
            held: Mutex::new(None),
            interpreter: None,
        })
    }

    /// How many indivisible units the launch has, in item order.
    #[inline]
    pub fn units(&self) -> usize {
        self.steps.div_ceil(1 << self.unit_shift)
    }

    pub(crate) fn program(&self) -> &'static Program {
        self.program
    }

    /// A unit is this power of two of items, or of groups.
    pub(crate) fn unit_shift(&self) -> u32 {
        self.unit_shift
    }

    /// Runs the launch from its recording instead, on warps of its own width or of a power of two
    /// of `lanes`, if it can be recorded. Call it before `units`.
    pub(crate) fn interpret(&mut self, lanes: Option<usize>, workers: usize) {
        if !self.program.is_recordable() {
            return;
        }
        let lanes = lanes.unwrap_or(self.entry.lanes);
        if self.program.group.is_none() && lanes > 1 << self.unit_shift {
            self.unit_shift = lanes.ilog2().next_multiple_of(tree::RADIX.ilog2());
        }
        let interpreter = Interpreter::new(self.program, *self.entry, lanes, workers);
        self.interpreter = Some(Box::new(interpreter));
    }

    /// What the worker's warps have done since the last call, if the launch is interpreted.
    pub(crate) fn take_observed(&self, worker: usize) -> Option<Observed> {
        Some(self.interpreter.as_ref()?.take_observed(worker))
    }

    /// The items and the groups of units that have just been executed without an error.
    pub(crate) fn work_of(&self, units: Range<usize>) -> (usize, usize) {
        let steps = self.steps_of(units);
        let Some(extents) = self.program.group else { return (steps.len(), 0) };
        if self.held().is_some() {
            return (0, 0);
        }
        let inside_grid = |group| {
            let at = coordinates(group, count_groups(self.grid, extents));
            let along = |axis: usize| extents[axis].min(self.grid[axis] - at[axis] * extents[axis]);
            (0..3).map(along).product::<usize>()
        };
        (steps.clone().map(inside_grid).sum(), steps.len())
    }

    #[inline]
    fn steps_of(&self, units: Range<usize>) -> Range<usize> {
        units.start << self.unit_shift..self.steps.min(units.end << self.unit_shift)
    }

    /// Writes `#[out]` elements past the caches, or through them, whatever their number.
    pub(crate) fn bypass_caches(&mut self, bypasses: bool) {
        self.fresh = if bypasses { usize::MAX } else { 0 };
    }

    /// Whether `#[out]` numbers of this size are written past the caches.
    pub(crate) fn streams(&self, size: usize) -> bool {
        matches!(size, 4 | 8) && self.fresh >= lanes::STREAMED_BYTES / size
    }

    /// Runs some of the units, and reports the lowest failing item among them. Never unwinds.
    ///
    /// A kernel whose groups span rows leaves its fault to `finish`.
    ///
    /// # Safety
    /// The units exist and none is run twice. Calls that overlap in time have distinct
    /// `worker < workers`.
    pub unsafe fn execute(&self, worker: usize, units: Range<usize>) -> Result<(), Fault> {
        let steps = self.steps_of(units);
        if steps.is_empty() {
            return Ok(());
        }
        let Some(band) = self.groups_side_by_side() else {
            // SAFETY: as the caller promises.
            return unsafe { self.run(worker, steps) };
        };
        if self.held().as_ref().is_some_and(|held| steps.start >= held.end) {
            return Ok(());
        }
        // SAFETY: as the caller promises.
        if let Err(fault) = unsafe { self.run(worker, steps) } {
            let mut held = self.held();
            if held.as_ref().is_none_or(|held| fault.item < held.fault.item) {
                let end = (self.group_of(fault.item) + 1).next_multiple_of(band);
                *held = Some(Box::new(Held { fault, end }));
            }
        }
        Ok(())
    }

    /// How many successive groups hold items of the same rows, if more than one does.
    fn groups_side_by_side(&self) -> Option<usize> {
        self.program.group.map(|extents| band(self.grid, extents)).filter(|&groups| groups > 1)
    }

    fn group_of(&self, item: usize) -> usize {
        let extents @ [width, height, depth] = self.program.group.unwrap_or([1; 3]);
        let (Item { x, y, z, .. }, [across, down, _]) =
            (Item::new(item, self.grid), count_groups(self.grid, extents));
        (z / depth * down + y / height) * across + x / width
    }

    fn held(&self) -> MutexGuard<'_, Option<Box<Held>>> {
        lock(&self.held)
    }

    /// # Safety
    /// That of `execute`, for these steps.
    unsafe fn run(&self, worker: usize, steps: Range<usize>) -> Result<(), Fault> {
        let worker = self.worker(worker);
        // SAFETY: these steps and their partial results are this thread's.
        unsafe {
            match self.program.reduction {
                None => worker.run(steps, std::ptr::null_mut()),
                Some(reduction) => Tree { worker, reduction }.reduce(
                    steps,
                    self.steps,
                    1 << self.unit_shift,
                    self.partials.start(&self.spilled),
                ),
            }
        }
    }

    /// Merges tallies, and writes the kernel's reduced return value, if it has one, to `result`.
    ///
    /// # Safety
    /// Every unit has been run, this is the only call, and `result` is valid for a write of the
    /// kernel's return type.
    pub unsafe fn finish(&mut self, result: *mut u8) -> Result<(), Fault> {
        if let Some(held) = self.held.get_mut().unwrap_or_else(PoisonError::into_inner).take() {
            return Err(held.fault);
        }
        if let Some(tallies) = self.tallies.take() {
            // SAFETY: every unit has been run.
            unsafe { tallies.merge() };
        }
        let Some(reduction) = self.program.reduction else { return Ok(()) };
        let tree = Tree { worker: self.worker(0), reduction };
        // SAFETY: each unit has written its partial result, and `new` left room for the padding.
        unsafe { tree.finish(self.partials.start(&self.spilled), self.units(), result) }
    }

    fn worker(&self, worker: usize) -> Worker<'_> {
        // SAFETY: the caller of `start` keeps the slots alive.
        let slots = self.tallies.as_ref().map_or(unsafe { &*self.slots }, |all| all.slots(worker));
        Worker {
            program: self.program,
            entry: self.interpreter.as_ref().map_or(self.entry, |it| &it.entry),
            interpreter: self.interpreter.as_deref().map(|interpreter| (interpreter, worker)),
            launch: Launch { grid: self.grid, slots, fresh: self.fresh, outside: self.outside },
        }
    }
}

/// How many successive groups hold items of the same rows.
fn band(grid: [usize; 3], extents: [usize; 3]) -> usize {
    let [across, down, _] = count_groups(grid, extents);
    match extents {
        [_, 1, 1] => 1,
        [_, _, 1] => across,
        _ => across * down,
    }
}

/// One thread's view of a launch.
pub struct Worker<'a> {
    program: &'static Program,
    entry: &'a Entry,
    /// With this worker's number.
    interpreter: Option<(&'a Interpreter, usize)>,
    launch: Launch<'a>,
}

impl Worker<'_> {
    /// # Safety
    /// The steps are this thread's, and `results` has room for their results.
    pub unsafe fn run(&self, steps: Range<usize>, results: *mut u8) -> Result<(), Fault> {
        // SAFETY: as the caller promises; a `LaneWidth` chose the entry.
        let outcome = unsafe {
            match self.interpreter {
                None => (self.entry.run)(&self.launch, steps.clone(), results),
                Some((it, worker)) => it.run(worker, &self.launch, steps.clone(), results),
            }
        };
        lanes::publish_streamed(self.launch.fresh);
        // SAFETY: as above.
        outcome.map_err(|stopped| unsafe { self.diagnose(stopped, steps.end, results) })
    }

    pub fn entry(&self) -> &Entry {
        self.entry
    }

    /// Finds the lowest failing item from `stopped` on. The outputs are lost anyway (rule 5).
    #[cold]
    unsafe fn diagnose(&self, stopped: Stopped, end: usize, results: *mut u8) -> Fault {
        let first = take_fault(stopped.item);
        let retry = |steps| {
            // SAFETY: they are among the caller's steps.
            let outcome = unsafe { (self.scalar().run)(&self.launch, steps, results) };
            outcome.err().map(|stopped| take_fault(stopped.item))
        };
        let on_lanes = self.entry.lanes > 1 && self.interpreter.is_none();
        let Some(extents) = self.program.group else {
            let warp = stopped.at..end.min(stopped.at + self.entry.lanes);
            return on_lanes.then(|| retry(warp)).flatten().unwrap_or(first);
        };
        let first = on_lanes.then(|| retry(stopped.at..stopped.at + 1)).flatten().unwrap_or(first);
        // The groups beside this one hold items of the same rows, which may come earlier.
        let beside = band(self.launch.grid, extents);
        let others = stopped.at + 1..end.min((stopped.at + 1).next_multiple_of(beside));
        let faults = others.filter_map(|group| retry(group..group + 1));
        faults.fold(first, |lowest, fault| if fault.item < lowest.item { fault } else { lowest })
    }

    /// Folds `4 * count` results to `count`. A fault blames `item`.
    ///
    /// # Safety
    /// The source holds that many, and the target, which may be the source, has room.
    pub unsafe fn fold(
        &self,
        source: *mut u8,
        target: *mut u8,
        count: usize,
        item: usize,
    ) -> Result<(), Fault> {
        // SAFETY: as the caller promises. A warp that fails has written nothing.
        unsafe {
            let entry = if count <= FOLDS_WITHOUT_LANES { self.scalar() } else { self.entry };
            (entry.fold)(source, target, 0..count)
                .or_else(|stopped| (self.scalar().fold)(source, target, stopped.at..count))
                .map_err(|_| take_fault(item))
        }
    }

    fn scalar(&self) -> &Entry {
        &self.program.entries[LaneWidth::SCALAR.0 as usize]
    }
}
