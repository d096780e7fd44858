//! The counters of a device whose commands run on the host.
//!
//! A thread that works for the device *sits* at one of its cores, and what a [`HostRun`] does on
//! that thread meanwhile is counted there. So a launch that a graph runs inside another is too.
//!
//! [`HostRun`]: super::HostRun

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use async_trait::async_trait;

use crate::backend::{Controlled, Counted};
use crate::kernel::Run;
use crate::profile::{
    BranchTrace, Counter, Counters, Counting, Counts, KernelTrace, Probe, RegisterInfo,
};
use crate::support::lock;
use crate::{Error, Result};

const MOST_TRACED_LANES: u64 = 64;

const OF_WORK: [Counter; 3] = [Counter::ITEMS, Counter::GROUPS, Counter::BYTES_COPIED];
const OF_WARPS: [Counter; 4] =
    [Counter::BYTES_READ, Counter::BYTES_WRITTEN, Counter::LANES, Counter::ACTIVE_LANES];

thread_local! {
    /// Whether `SEAT` holds one. This is quicker to ask.
    static IS_SEATED: Cell<bool> = const { Cell::new(false) };
    static SEAT: RefCell<Option<(Arc<Meter>, usize)>> = const { RefCell::new(None) };
}

pub(crate) struct Meter {
    is_on: AtomicBool,
    traced_lanes: AtomicUsize,
    /// Whether the cores and their time are real.
    has_cores: bool,
    books: Mutex<Books>,
}

struct Books {
    cores: Vec<Core>,
    /// Of the latest count, which is `Off` before the first.
    level: Counting,
    began: Stamp,
    stopped: Option<Stamp>,
    /// With the address of each one's program.
    kernels: Vec<(usize, KernelTrace)>,
    /// Those that something has escaped, and which are therefore absent.
    missed: HashSet<Counter>,
}

#[derive(Clone)]
struct Core {
    /// Tasks, launches and transfers have threads of their own, so a core may have several.
    threads: usize,
    /// Its time is counted up to here.
    settled: Stamp,
    busy: u64,
    cycles: u64,
    work: [u64; OF_WORK.len()],
    warps: [u64; OF_WARPS.len()],
}

#[derive(Clone, Copy)]
pub(super) struct Stamp {
    time: Instant,
    cycles: Option<u64>,
}

impl Stamp {
    pub fn now() -> Self {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 processor has a time-stamp counter.
        let cycles = Some(unsafe { std::arch::x86_64::_rdtsc() });
        #[cfg(not(target_arch = "x86_64"))]
        let cycles = None;
        Self { time: Instant::now(), cycles }
    }

    fn nanoseconds_since(self, earlier: Self) -> u64 {
        (self.time - earlier.time).as_nanos() as u64
    }

    fn cycles_since(self, earlier: Self) -> Option<u64> {
        Some(self.cycles?.saturating_sub(earlier.cycles?))
    }
}

impl Core {
    fn new(threads: usize, settled: Stamp) -> Self {
        Self { threads, settled, busy: 0, cycles: 0, work: [0; _], warps: [0; _] }
    }

    fn settle(&mut self, now: Stamp) {
        let before = std::mem::replace(&mut self.settled, now);
        if self.threads > 0 {
            self.busy += now.nanoseconds_since(before);
            self.cycles += now.cycles_since(before).unwrap_or(0);
        }
    }
}

impl Books {
    /// The clock stands still once the count has stopped.
    fn now(&self) -> Stamp {
        self.stopped.unwrap_or_else(Stamp::now)
    }

    fn counts(&self, core: &Core, is_timed: bool) -> Counts {
        let idle = core.settled.nanoseconds_since(self.began) - core.busy;
        let cycles = core.settled.cycles.map(|_| (Counter::CYCLES, core.cycles));
        let time = cycles.into_iter().chain([(Counter::BUSY, core.busy), (Counter::IDLE, idle)]);
        let warps =
            OF_WARPS.into_iter().zip(core.warps).filter(|_| self.level == Counting::Branches);
        let work = OF_WORK.into_iter().zip(core.work).chain(warps);
        let work = work.filter(|it| !self.missed.contains(&it.0));
        time.filter(|_| is_timed).chain(work).collect()
    }
}

impl Meter {
    pub const TRACED_LANES: RegisterInfo = RegisterInfo::new(
        "traced_lanes",
        "the lanes of a warp while branches are traced, or 0 for each kernel's own",
    );

    /// Without cores it counts for the device as a whole, and no time.
    pub fn new(cores: Option<usize>) -> Arc<Self> {
        let now = Stamp::now();
        Arc::new(Self {
            is_on: AtomicBool::new(false),
            traced_lanes: AtomicUsize::new(0),
            has_cores: cores.is_some(),
            books: Mutex::new(Books {
                cores: vec![Core::new(0, now); cores.unwrap_or(1)],
                level: Counting::Off,
                began: now,
                stopped: Some(now),
                kernels: Vec::new(),
                missed: HashSet::new(),
            }),
        })
    }

    pub fn set(&self, counting: Counting) {
        let mut books = lock(&self.books);
        self.is_on.store(counting != Counting::Off, Relaxed);
        if counting == Counting::Off {
            books.stopped = Some(books.now());
            return;
        }
        let began = Stamp::now();
        *books = Books {
            cores: books.cores.iter().map(|core| Core::new(core.threads, began)).collect(),
            level: counting,
            began,
            stopped: None,
            kernels: Vec::new(),
            missed: HashSet::new(),
        };
    }

    #[inline]
    pub fn is_on(&self) -> bool {
        self.is_on.load(Relaxed)
    }

    /// `None` once the count has stopped.
    fn open_books(&self) -> Option<MutexGuard<'_, Books>> {
        Some(lock(&self.books)).filter(|books| books.stopped.is_none())
    }

    /// Adds items, groups and bytes copied.
    pub fn add_work(&self, core: usize, amounts: [usize; 3], probe: Option<&Probe>) {
        let amounts = amounts.map(|amount| amount as u64);
        if let Some(mut books) = self.open_books() {
            add(&mut books.cores[core].work, amounts);
            probe.inspect(|probe| probe.add_counts(OF_WORK.into_iter().zip(amounts)));
        }
    }

    /// Makes these absent for the rest of the count.
    pub fn miss(&self, counters: &[Counter]) {
        self.open_books().into_iter().for_each(|mut books| books.missed.extend(counters));
    }

    /// If it is counting, seats this thread at that core.
    #[inline]
    pub fn sit(self: &Arc<Self>, core: usize) -> Option<Seated> {
        self.is_on().then(|| self.take_seat(core))
    }

    #[cold]
    fn take_seat(self: &Arc<Self>, core: usize) -> Seated {
        let mut books = lock(&self.books);
        let now = books.now();
        books.cores[core].settle(now);
        books.cores[core].threads += 1;
        SEAT.set(Some((self.clone(), core)));
        IS_SEATED.set(true);
        Seated(())
    }
}

/// A thread's stay at a core. A thread has one at a time, and drops it itself.
pub(crate) struct Seated(());

impl Drop for Seated {
    #[cold]
    fn drop(&mut self) {
        IS_SEATED.set(false);
        let Some((meter, core)) = SEAT.take() else { return };
        let mut books = lock(&meter.books);
        let now = books.now();
        books.cores[core].settle(now);
        books.cores[core].threads -= 1;
    }
}

#[inline]
pub(super) fn is_seated() -> bool {
    IS_SEATED.get()
}

/// With this thread's meter and core, if it is seated.
fn at_seat<T>(act: impl FnOnce(&Meter, usize) -> T) -> Option<T> {
    SEAT.with_borrow(|seat| seat.as_ref().map(|(meter, core)| act(meter, *core)))
}

fn add<const N: usize>(sums: &mut [u64; N], amounts: [u64; N]) {
    sums.iter_mut().zip(amounts).for_each(|(sum, amount)| *sum += amount);
}

pub(super) fn note_work(items: usize, groups: usize, copied: usize, probe: Option<&Probe>) {
    at_seat(|meter, core| meter.add_work(core, [items, groups, copied], probe));
}

/// Charges a command with this thread's time since `began`. The core's own is counted by its seat.
pub(super) fn note_time(began: Stamp, probe: &Probe) {
    let now = Stamp::now();
    if at_seat(|meter, _| meter.has_cores) == Some(true) {
        let cycles = now.cycles_since(began).map(|cycles| (Counter::CYCLES, cycles));
        probe.add_counts(cycles.into_iter().chain([(Counter::BUSY, now.nanoseconds_since(began))]));
    }
}

/// A module's code has run, which keeps its items and its warps to itself.
#[cfg(all(feature = "modules", target_os = "linux"))]
pub(super) fn note_unseen_items() {
    at_seat(|meter, _| meter.miss(&[&[Counter::ITEMS, Counter::GROUPS][..], &OF_WARPS].concat()));
}

/// Has a launch that is about to begin traced, if branches are being counted.
#[cold]
pub(super) fn trace_if_asked(run: &mut Run, workers: usize) {
    let asked =
        at_seat(|meter, _| Some((meter.open_books()?.level, meter.traced_lanes.load(Relaxed))));
    if let Some((Counting::Branches, lanes)) = asked.flatten() {
        run.interpret((lanes > 0).then_some(lanes), workers);
        note_warps(run, 0, 1, None);
    }
}

/// Takes what a worker has seen of a launch, if that is traced.
pub(super) fn note_warps(run: &Run, worker: usize, launches: u64, probe: Option<&Probe>) {
    let Some(observed) = run.take_observed(worker) else { return };
    let (program, trace) = (std::ptr::from_ref(run.program()).addr(), observed.trace);
    let amounts = [observed.bytes_read, observed.bytes_written, trace.lanes, trace.active_lanes];
    let trace = KernelTrace { launches, ..trace };
    at_seat(|meter, core| {
        let Some(mut books) = meter.open_books() else { return };
        add(&mut books.cores[core].warps, amounts);
        probe.inspect(|probe| probe.add_counts(OF_WARPS.into_iter().zip(amounts)));
        match books.kernels.iter_mut().find(|it| (it.0, it.1.width) == (program, trace.width)) {
            Some((_, known)) => known.absorb(&trace),
            None => books.kernels.push((program, trace)),
        }
    });
}

#[async_trait]
impl Counted for Meter {
    async fn count(&self, counting: Counting) -> Result<()> {
        self.set(counting);
        Ok(())
    }

    async fn counters(&self) -> Result<Option<Counters>> {
        let mut books = lock(&self.books);
        let now = books.now();
        books.cores.iter_mut().for_each(|core| core.settle(now));
        let mut cores: Vec<_> =
            books.cores.iter().map(|it| books.counts(it, self.has_cores)).collect();
        let shared = cores.pop_if(|_| !self.has_cores).unwrap_or_default();
        Ok((books.level != Counting::Off).then(|| Counters::new(cores, shared)))
    }

    async fn branch_trace(&self) -> Result<Option<BranchTrace>> {
        let books = lock(&self.books);
        let kernels = books.kernels.iter().map(|(_, trace)| trace.clone()).collect();
        Ok((books.level == Counting::Branches).then_some(BranchTrace { kernels }))
    }
}

#[async_trait]
impl Controlled for Meter {
    fn registers(&self) -> Vec<RegisterInfo> {
        vec![Self::TRACED_LANES]
    }

    async fn read(&self, _: &RegisterInfo) -> Result<u64> {
        Ok(self.traced_lanes.load(Relaxed) as u64)
    }

    async fn write(&self, register: &RegisterInfo, lanes: u64) -> Result<()> {
        if lanes > MOST_TRACED_LANES || (lanes > 0 && !lanes.is_power_of_two()) {
            let expected = format_args!("0, or a power of two up to {MOST_TRACED_LANES}");
            return Err(refuse_value(register, lanes, expected));
        }
        self.traced_lanes.store(lanes as usize, Relaxed);
        Ok(())
    }
}

pub(crate) fn refuse_value(
    register: &RegisterInfo,
    value: impl std::fmt::Debug,
    expected: impl std::fmt::Display,
) -> Error {
    Error::invalid(format!("the register `{}` takes {expected}, not {value:?}", register.name))
}
