//! The two threads that read a rank's letters.
//!
//! Passing a brief command to another core would take longer than its trip from the host, so the
//! *reader* runs it. A task may turn out to be long, so the *standby* looks every millisecond
//! while there are any, and reads in the reader's place for as long as that is held up.

use std::cell::{Cell, RefCell};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use super::Rank;
use super::inner::Inner;
use crate::backend::mpi::backoff::Backoff;
use crate::backend::mpi::launch;
use crate::backend::{Command, HostRun, WorkKind};
use crate::function::SHORT_TASK;
use crate::kernel::{LaneWidth, count_items};

const TICK: Duration = Duration::from_millis(1);

/// What tasks take beyond the allowance adds up. The one that passes the limit goes to its device
/// the next time, which times it anew. So an interrupt is forgiven, and work worth cores gets them.
const ALLOWANCE: Duration = Duration::from_micros(5);
const MOST_OVERTIME: Duration = Duration::from_micros(100);

/// Transfers, and kernels without loops, take a few microseconds up to these sizes.
const BRIEF_BYTES: usize = 64 << 10;
const BRIEF_ITEMS: usize = 4 << 10;

thread_local! {
    static IS_READER: Cell<bool> = const { Cell::new(false) };
    static OVERTIME: Cell<Duration> = const { Cell::new(Duration::ZERO) };
    /// What the reader runs once it has let go of the inbox.
    static NEXT_COMMAND: RefCell<Option<(Command, LaneWidth)>> = const { RefCell::new(None) };
}

pub struct Shifts {
    /// Rises before and after each task of the reader's, so it is odd during one.
    tasks: AtomicU64,
    standby: Thread,
    standby_is_parked: AtomicBool,
    has_ended: AtomicBool,
}

impl Shifts {
    /// For the thread that is to stand by.
    pub fn new() -> Self {
        let (tasks, standby_is_parked, has_ended) = Default::default();
        Self { tasks, standby: thread::current(), standby_is_parked, has_ended }
    }

    pub fn end(&self) {
        self.has_ended.store(true, SeqCst);
        self.standby.unpark();
    }

    fn run_here(&self, command: Command, width: LaneWidth) {
        // This and `stand_by` each write, and then read what the other writes.
        self.tasks.fetch_add(1, SeqCst);
        if self.standby_is_parked.load(SeqCst) {
            self.standby.unpark();
        }
        match command.kind() {
            WorkKind::Task => run_task(command),
            _ => command.start().into_iter().for_each(|it| HostRun::run(it, width)),
        }
        self.tasks.fetch_add(1, SeqCst);
    }
}

fn run_task(command: Command) {
    let (cost, began) = (&command.operation().descriptor().unit_cost, Instant::now());
    command.start().into_iter().for_each(|task| HostRun::run_task(task, || ()));
    match (OVERTIME.take() + began.elapsed()).saturating_sub(ALLOWANCE) {
        overtime if overtime > MOST_OVERTIME => cost.store(SHORT_TASK, Relaxed),
        overtime => OVERTIME.set(overtime),
    }
}

#[inline]
fn is_brief(command: &Command) -> bool {
    let operation = command.operation();
    let is_small = || operation.largest_region() <= BRIEF_BYTES;
    match command.kind() {
        WorkKind::Task => operation.descriptor().is_brief_task(),
        WorkKind::Copy | WorkKind::Fill => is_small(),
        _ => {
            count_items(operation.grid()) <= BRIEF_ITEMS
                && is_small()
                && operation.program().is_some_and(|program| !program.has_loops())
        }
    }
}

impl Rank {
    /// Returns when the host has said to leave, even if the reader is held up.
    pub(super) fn work_in_shifts(&'static self) {
        let read = || {
            IS_READER.set(true);
            self.wire.bell.listen();
            self.read_while(|| true);
        };
        match launch::spawn("outboard-reader", read) {
            Ok(()) => self.stand_by(),
            Err(_) => self.read_while(|| true),
        }
    }

    fn read_while(&self, is_on_duty: impl Fn() -> bool) {
        let mut backoff = Backoff::default();
        while is_on_duty() && !self.shifts.has_ended.load(Relaxed) {
            if let Some((command, width)) = NEXT_COMMAND.take() {
                self.shifts.run_here(command, width);
            }
            if self.wire.bell.answer() | self.wire.read(self) {
                backoff = Backoff::default();
            } else {
                backoff.pause(self.wire.has_bulk());
            }
        }
    }

    fn stand_by(&self) {
        let Shifts { tasks, standby_is_parked, has_ended, .. } = &self.shifts;
        while !has_ended.load(SeqCst) {
            let before = tasks.load(SeqCst);
            let is_unchanged = || tasks.load(SeqCst) == before;
            thread::park_timeout(TICK);
            if before % 2 == 1 {
                self.read_while(is_unchanged);
                continue;
            }
            standby_is_parked.store(true, SeqCst);
            if is_unchanged() && !has_ended.load(SeqCst) {
                thread::park();
            }
            standby_is_parked.store(false, SeqCst);
        }
    }

    /// Hands a command to its device, or keeps it for this thread.
    #[inline]
    pub(super) fn run(&self, command: Command, inner: &Inner) {
        let is_alone = inner.running.fetch_add(1, Relaxed) == 0;
        let is_free = IS_READER.get() && NEXT_COMMAND.with_borrow(Option::is_none);
        if let Some(width) = inner.host_lanes.filter(|_| is_alone && is_free && is_brief(&command))
        {
            return NEXT_COMMAND.set(Some((command, width)));
        }
        inner.submit(command);
    }
}
