//! Runs any command on the host's own cores, in units that threads can share.

use std::ops::Range;
use std::ptr::NonNull;

use super::copy::{copy_part, fill};
use super::meter;
use super::tiles::Tiles;
use crate::backend::{Cache, Region, Running, Slots, WorkKind};
use crate::function::{Code, Kernel, Parallel, Task, run_body};
use crate::kernel::{self, Fault, Frame, LaneWidth, ScratchTooLarge, Slot, Tallies};
use crate::support::describe_bytes;
use crate::{Error, ErrorKind, Result};

/// The bytes in one unit of a copy or a fill.
const TRANSFER_UNIT: usize = 64 << 10;

/// A chunk that was sized on cheap items may hold dear ones, so it can be stopped within.
const UNITS_PER_LOOK: usize = 2048;

const FEW_ITEMS: usize = 16 << 10;

/// A started command, ready to run on host threads.
///
/// A backend in the host's memory needs only [`HostRun::run`]. One that spreads a command over
/// several threads calls [`new`](Self::new), [`execute`](Self::execute) and [`end`](Self::end).
pub struct HostRun {
    /// Points into the other two, so it is dropped first.
    job: Job,
    slots: Vec<Slot>,
    running: Running,
    units: usize,
    grid: [usize; 3],
    tiles: Option<Box<Tiles>>,
}

#[allow(clippy::large_enum_variant, reason = "a box would cost every launch an allocation")]
enum Job {
    Task(NonNull<dyn Task>),
    Parallel(NonNull<dyn Parallel>, Option<Box<Tallies>>),
    Kernel(NonNull<dyn Kernel>, kernel::Run),
    #[cfg(all(feature = "modules", target_os = "linux"))]
    Divided(Box<dyn crate::function::Division>),
    Copy,
    Strided,
    /// With the bytes in one unit, a whole number of patterns.
    Fill(usize),
}

// SAFETY: the pointers lead into the command, whose body is `Send` and whose regions are
// reserved for it.
unsafe impl Send for HostRun {}
// SAFETY: `execute` is the only shared use. Threads get disjoint units, so just one reaches a
// task; `parallel` bodies and kernels are `Sync`.
unsafe impl Sync for HostRun {}

impl HostRun {
    /// Runs the whole command on this thread, and ends it.
    pub fn run(running: Running, width: LaneWidth) {
        let Some(run) = Self::new(running, width, 1) else { return };
        let step = run.units.div_ceil(256).max(1);
        let outcome = (0..run.units).step_by(step).try_for_each(|first| {
            // SAFETY: each unit comes up once.
            unsafe { run.execute(0, first..run.units.min(first + step)) }
        });
        // SAFETY: the outcome is `Ok` only if every unit was.
        unsafe { run.end(outcome, || ()) }
    }

    /// The same for a task, at less cost. `about_to_end` is as for [`end`](Self::end).
    #[inline]
    pub(crate) fn run_task(running: Running, about_to_end: impl FnOnce()) {
        let operation = running.command().operation();
        let mut slots = Slots::new();
        // SAFETY: the command has started, so its body and regions are this thread's (rule 2).
        unsafe {
            let outcome = match operation.body().map(|mut body| body.as_mut().code()) {
                Some(Code::Task(task)) if operation.add_slots(&mut slots) => {
                    run_body(operation, || task.run(&slots)).flatten()
                }
                _ => Err(out_of_reach()),
            };
            conclude(running, outcome, about_to_end);
        }
    }

    /// Prepares the command for up to `workers` threads. On `None` it has been ended as failed.
    #[inline]
    pub fn new(mut running: Running, width: LaneWidth, workers: usize) -> Option<Self> {
        let (mut slots, grid) = (Vec::new(), running.grid());
        match prepare(&mut running, &mut slots, grid, width, workers) {
            Ok((job, units)) => Some(Self { job, slots, running, units, grid, tiles: None }),
            Err(error) => {
                running.fail(error);
                None
            }
        }
    }

    /// Takes over the kernels that wait only for this one and can share its tiles, so that the
    /// backend is never handed them. Call it before `units`, with what `new` was given.
    #[inline]
    pub fn fuse(mut self, width: LaneWidth, workers: usize) -> Self {
        if matches!(self.job, Job::Kernel(..)) && self.tiles.is_none() {
            let followers = self.running.claim_followers();
            let is_preloaded = self.running.command().cache() == Cache::Preload
                && self.kernel().program().group().is_none();
            if is_preloaded || !followers.is_empty() {
                let tiles = Box::new(Tiles::new(&mut self, followers, width, workers));
                (self.units, self.tiles) = (tiles.units(), Some(tiles));
            }
        }
        self
    }

    /// How many commands it runs: more than one if [`fuse`](Self::fuse) found any.
    pub fn commands(&self) -> usize {
        1 + self.followers().count()
    }

    /// Whether it is one kernel of few items, which take about the same time whatever their data.
    #[inline]
    pub(crate) fn is_small_and_steady(&self) -> bool {
        let (Job::Kernel(_, run), None) = (&self.job, &self.tiles) else { return false };
        let descriptor = self.running.command().operation().descriptor();
        kernel::count_items(self.grid) <= FEW_ITEMS
            && !descriptor.has_loops.get_or_init(|| run.program().has_loops())
    }

    /// Publishes how much of each command is done, from 0 to 1.
    pub fn report_progress(&self, fraction: f32) {
        self.followers().chain([self]).for_each(|run| run.running.report_progress(fraction));
    }

    fn followers(&self) -> impl Iterator<Item = &Self> {
        self.tiles.iter().flat_map(|tiles| tiles.followers())
    }

    #[inline]
    pub(super) fn kernel(&self) -> &kernel::Run {
        let Job::Kernel(_, run) = &self.job else { unreachable!("only kernels are tiled") };
        run
    }

    pub(super) fn kernel_mut(&mut self) -> &mut kernel::Run {
        let Job::Kernel(_, run) = &mut self.job else { unreachable!("only kernels are tiled") };
        run
    }

    /// The command.
    pub fn running(&self) -> &Running {
        &self.running
    }

    /// Looks for overflow and clashing scatters in a kernel that has yet to run.
    #[cfg(feature = "test-util")]
    pub(crate) fn audit(&mut self) -> Result<()> {
        let Job::Kernel(kernel, _) = &self.job else { return Ok(()) };
        let frame = Frame { grid: self.grid, slots: &self.slots };
        // SAFETY: `prepare` made the frame for this kernel, and `&mut self` keeps its units out.
        unsafe {
            kernel::audit::audit(kernel.as_ref().program(), frame, &|| self.running.is_cancelled())
        }
        .map_err(|fault| match fault.line {
            0 => Error::new(ErrorKind::Panicked, fault.message).at_item(fault.item),
            _ => panicked(fault),
        })
    }

    /// How many indivisible pieces the work has, in item order. A task is one.
    pub fn units(&self) -> usize {
        self.units
    }

    /// Runs some units, unless the command is cancelled. An error names their lowest failing item.
    ///
    /// # Safety
    /// `units` are below [`units`](Self::units), and none is given twice. Threads that are in
    /// here at once have different `worker` numbers, below the number given to `new`.
    #[inline]
    pub unsafe fn execute(&self, worker: usize, units: Range<usize>) -> Result<()> {
        // SAFETY: the caller's promise is the same.
        unsafe {
            match &self.tiles {
                Some(tiles) => tiles.execute(self, worker, units),
                None => self.execute_alone(worker, units),
            }
        }
    }

    /// # Safety
    /// That of `execute`, in this command's own units.
    #[inline]
    pub(super) unsafe fn execute_alone(&self, worker: usize, units: Range<usize>) -> Result<()> {
        let began = meter::is_seated().then(meter::Stamp::now);
        // SAFETY: the caller's promise is the same.
        let outcome = unsafe { self.execute_job(worker, units.clone()) };
        if let Some(began) = began {
            self.count(worker, units, outcome.is_ok(), began);
        }
        outcome
    }

    /// Of units that have failed, nobody knows how many items were finished.
    #[cold]
    fn count(&self, worker: usize, units: Range<usize>, has_succeeded: bool, began: meter::Stamp) {
        let operation = self.running.command().operation();
        let probe = operation.probe();
        probe.inspect(|probe| meter::note_time(began, probe));
        let part = |unit: usize, all: usize| all.min(units.end * unit) - units.start * unit;
        if let Job::Kernel(_, run) = &self.job {
            meter::note_warps(run, worker, 0, probe);
        }
        match &self.job {
            _ if !has_succeeded || units.is_empty() => {}
            Job::Task(_) => {}
            Job::Parallel(parallel, _) => {
                // SAFETY: the body is this command's, and `Sync`.
                let unit = unsafe { parallel.as_ref() }.items_per_unit();
                meter::note_work(part(unit, kernel::count_items(self.grid)), 0, 0, probe);
            }
            Job::Kernel(_, run) => {
                let (items, groups) = run.work_of(units);
                meter::note_work(items, groups, 0, probe);
            }
            #[cfg(all(feature = "modules", target_os = "linux"))]
            Job::Divided(_) => meter::note_unseen_items(),
            Job::Strided => {
                let all = operation.strides().map_or(0, |strides| strides.bytes());
                meter::note_work(0, 0, part(TRANSFER_UNIT, all), probe);
            }
            Job::Copy => meter::note_work(0, 0, part(TRANSFER_UNIT, self.slots[0].len), probe),
            Job::Fill(unit) => meter::note_work(0, 0, part(*unit, self.slots[0].len), probe),
        }
    }

    /// # Safety
    /// That of `execute_alone`.
    #[inline]
    unsafe fn execute_job(&self, worker: usize, units: Range<usize>) -> Result<()> {
        self.check_not_cancelled()?;
        let operation = self.running.command().operation();
        let slots = &self.slots[..];
        let part = |unit: usize| (units.start * unit, slots[0].len.min(units.end * unit));
        // SAFETY: the regions are reserved for this command (rule 2), the units are this
        // thread's alone, and `prepare` made the job from this command's own body and slots.
        unsafe {
            match &self.job {
                Job::Task(task) => run_body(operation, || (*task.as_ptr()).run(slots))?,
                Job::Parallel(parallel, tallies) => {
                    let slots = tallies.as_ref().map_or(slots, |tallies| tallies.slots(worker));
                    let (frame, mut item) = (Frame { grid: self.grid, slots }, 0);
                    units.clone().step_by(UNITS_PER_LOOK).try_for_each(|first| {
                        self.check_not_cancelled()?;
                        let part = first..units.end.min(first.saturating_add(UNITS_PER_LOOK));
                        run_body(operation, || parallel.as_ref().run(frame, part, &mut item))
                            .map_err(|error| error.at_item(item))
                    })
                }
                Job::Kernel(_, run) => run.execute(worker, units).map_err(panicked),
                #[cfg(all(feature = "modules", target_os = "linux"))]
                Job::Divided(call) => run_body(operation, || call.execute(worker, units))?,
                Job::Strided => {
                    let strides = operation.strides().expect("the job was made from them");
                    let end = strides.bytes().min(units.end * TRANSFER_UNIT);
                    strides.copy(slots[0].ptr, slots[1].ptr, units.start * TRANSFER_UNIT..end);
                    Ok(())
                }
                Job::Copy => {
                    let ((start, end), from, to) = (part(TRANSFER_UNIT), slots[0], slots[1]);
                    copy_part(from.ptr.add(start), to.ptr.add(start), end - start, to.len);
                    Ok(())
                }
                Job::Fill(unit) => {
                    let (start, end) = part(*unit);
                    fill(slots[0].ptr.add(start), end - start, operation.pattern());
                    Ok(())
                }
            }
        }
    }

    #[inline]
    fn check_not_cancelled(&self) -> Result<()> {
        if self.running.is_cancelled() { Err(Error::stopped()) } else { Ok(()) }
    }

    /// Assembles the result and ends the command. `about_to_end` is called between the two,
    /// when the work is over and before anybody can see the outcome.
    ///
    /// # Safety
    /// If `outcome` is `Ok`, every unit was executed with success.
    #[inline]
    pub unsafe fn end(self, mut outcome: Result<()>, about_to_end: impl FnOnce()) {
        let Self { mut job, running, slots, tiles, .. } = self;
        if let Some(tiles) = tiles {
            // SAFETY: the caller's promise is the same.
            outcome = unsafe { tiles.end(outcome) };
        }
        // SAFETY: every unit has succeeded.
        let outcome = outcome.and_then(|()| unsafe { assemble(&mut job, &running) });
        drop((job, slots));
        // SAFETY: the work is done, and its result is set.
        unsafe { conclude(running, outcome, about_to_end) }
    }
}

/// # Safety
/// If `outcome` is `Ok`, the work is done and the body holds its result.
#[inline]
pub(crate) unsafe fn conclude(
    running: Running,
    mut outcome: Result<()>,
    about_to_end: impl FnOnce(),
) {
    if let (Ok(()), Some(region)) = (&outcome, running.stored_result()) {
        // SAFETY: the stored region has the result's size.
        outcome = host_address(region)
            .map(|to| unsafe { running.command().operation().store_output(to) });
    }
    about_to_end();
    match outcome {
        // SAFETY: the work is done, and its result is set and stored.
        Ok(()) => unsafe { running.succeed() },
        Err(error) => running.fail(error),
    }
}

#[inline]
fn prepare(
    running: &mut Running,
    slots: &mut Vec<Slot>,
    grid: [usize; 3],
    width: LaneWidth,
    workers: usize,
) -> Result<(Job, usize)> {
    let operation = running.command().operation();
    let Some(body) = operation.body() else {
        for region in running.regions() {
            slots.push(Slot { ptr: host_address(region)?, len: region.bytes });
        }
        if let Some(strides) = operation.strides() {
            return Ok((Job::Strided, strides.bytes().div_ceil(TRANSFER_UNIT)));
        }
        let (job, unit) = match operation.kind() {
            WorkKind::Copy => (Job::Copy, TRANSFER_UNIT),
            _ => {
                let unit = TRANSFER_UNIT.next_multiple_of(operation.pattern().len().max(1));
                (Job::Fill(unit), unit)
            }
        };
        return Ok((job, slots[0].len.div_ceil(unit)));
    };
    let mut regions = Slots::new();
    // SAFETY: the command is running.
    if !unsafe { operation.add_slots(&mut regions) } {
        return Err(out_of_reach());
    }
    // SAFETY: the body is the started command's alone, and `HostRun` takes the command with it.
    match unsafe { &mut *body.as_ptr() }.code() {
        Code::Native(_) => Err(Error::new(ErrorKind::Unsupported, "is a GPU's own code")),
        #[cfg(all(feature = "modules", target_os = "linux"))]
        Code::Divisible(call) => {
            let frame = Frame { grid, slots: &regions };
            // SAFETY: the regions and the body are this command's, which outlives its job.
            let divide = || unsafe { call.divide(frame, workers, operation.cache()) };
            let call = run_body(operation, divide)??;
            let units = call.units();
            Ok((Job::Divided(call), units))
        }
        Code::Task(task) => {
            slots.extend_from_slice(&regions);
            Ok((Job::Task(task.into()), 1))
        }
        Code::Parallel(parallel) => {
            slots.extend_from_slice(&regions);
            let units = parallel.prepare(kernel::count_items(grid))?;
            let types = (0..slots.len()).map(|slot| parallel.tally_type(slot));
            let tallies = Tallies::new(slots, types, workers).map_err(no_scratch)?;
            Ok((Job::Parallel(parallel.into(), tallies), units))
        }
        Code::Kernel(kernel) => {
            let mut values =
                (0..).map(|index| Slot { ptr: kernel.value(index).cast_mut(), len: 1 });
            let mut regions = regions.iter().copied();
            slots.reserve_exact(operation.descriptor().parameters.len());
            for parameter in operation.descriptor().parameters {
                let slot = if parameter.by_value { values.next() } else { regions.next() };
                slots.push(slot.expect("one argument for each parameter"));
            }
            if kernel.program().takes_portion {
                slots.extend(values.next());
            }
            // SAFETY: the launch was validated above the backend, and the slots stay where they
            // are on the heap until the run is dropped.
            let run = unsafe { kernel.program().start(Frame { grid, slots }, width, workers) };
            let mut run = run.map_err(no_scratch)?;
            if meter::is_seated() {
                meter::trace_if_asked(&mut run, workers);
            }
            match operation.cache() {
                Cache::Auto => {}
                hint => run.bypass_caches(hint == Cache::Stream),
            }
            let units = run.units();
            Ok((Job::Kernel(kernel.into(), run), units))
        }
    }
}

/// # Safety
/// Every unit of `job`, which was prepared from `running`, has succeeded.
#[inline]
unsafe fn assemble(job: &mut Job, running: &Running) -> Result<()> {
    let operation = running.command().operation();
    // SAFETY: no thread is executing any more, so the body is free; `Run::finish` writes the
    // kernel's return type.
    unsafe {
        match job {
            Job::Parallel(parallel, tallies) => {
                tallies.take().into_iter().for_each(|tallies| tallies.merge());
                run_body(operation, || parallel.as_mut().finish())?;
            }
            Job::Kernel(kernel, run) => {
                kernel.as_mut().set_result(&mut |result| run.finish(result).map_err(panicked))?;
            }
            #[cfg(all(feature = "modules", target_os = "linux"))]
            Job::Divided(call) => run_body(operation, || call.finish())??,
            Job::Task(_) | Job::Copy | Job::Strided | Job::Fill(_) => {}
        }
    }
    Ok(())
}

#[cold]
fn out_of_reach() -> Error {
    Error::new(ErrorKind::Unsupported, "the host cannot reach a device's own memory")
}

fn host_address(region: Region<'_>) -> Result<*mut u8> {
    region.place.host_address().ok_or_else(out_of_reach)
}

#[cold]
pub(crate) fn no_scratch(ScratchTooLarge { bytes }: ScratchTooLarge) -> Error {
    let size = describe_bytes(bytes as u128);
    Error::new(ErrorKind::OutOfMemory, format!("the host has no {size} for the launch's scratch"))
}

#[cold]
pub(crate) fn panicked(Fault { message, file, line, item }: Fault) -> Error {
    Error::new(ErrorKind::Panicked, message).at_line(file, line).at_item(item)
}

impl std::fmt::Debug for HostRun {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("HostRun").field(self.running.command()).finish()
    }
}
