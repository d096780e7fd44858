//! How threads share one command.
//!
//! Units are claimed in rising order, in chunks sized by the clock. After a failure no more are
//! claimed, and those under way finish, so the lowest failing item is always found (rule 6).

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use super::crew::{Job, priority_of};
use super::worker::Turn;
use crate::Error;
use crate::backend::{Command, HostRun, WorkKind};
use crate::function::{SHORT_TASK, UNKNOWN_COST};
use crate::support::lock;

// Times are in nanoseconds.

/// How long a chunk should take: the delay of a cancellation, or of another launch's turn.
/// Its register changes it.
pub(super) const CHUNK_TIME: u64 = 100_000;

/// Less work than this is finished before a second thread could wake.
const WORTH_SHARING: u64 = 25_000;

/// Reading the clock would add much to a launch that is shorter.
const WORTH_TIMING: u64 = 4_000;

/// With every core taken, a second thread may be preempted while it holds a chunk.
const WORTH_CROWDING: u64 = 4 * CHUNK_TIME;

/// A shorter chunk says more about cold caches than about the units.
const WORTH_TRUSTING: u64 = 2_000;

/// Reading the clock would add much to a short task. A prime, so that no pattern hides from it.
const TIMED_ONE_IN: usize = 17;

/// Units may differ in cost, so a chunk is at most this many times the last one.
const GROWTH: usize = 32;

/// Items of plain Rust differ the most, and a thread that is alone has nobody to fall back on.
const PLAIN_RUST_GROWTH: usize = 4;

const LARGEST_FIRST_CHUNK: usize = 256;

/// A command that several threads may be running. The last to let go of it ends it.
pub(super) struct Gang {
    run: HostRun,
    threads: usize,
    next_unit: AtomicUsize,
    units_done: AtomicUsize,
    /// With the first unit of its chunk.
    lowest_failure: Mutex<Option<(usize, Error)>>,
}

/// One thread's estimate of how fast the units go.
struct Pace {
    chunk_time: u64,
    since: Instant,
    next_chunk: usize,
    last_units: u64,
    last_time: u64,
}

impl Pace {
    #[inline]
    fn new(turn: &Turn<'_>) -> Self {
        let chunk_time = turn.crew.chunk_time.load(Relaxed);
        Self { chunk_time, since: Instant::now(), next_chunk: 1, last_units: 1, last_time: 0 }
    }

    #[inline]
    fn ran(&mut self, units: usize) {
        let now = Instant::now();
        self.last_time = (now - std::mem::replace(&mut self.since, now)).as_nanos().max(1) as u64;
        self.last_units = units as u64;
        let fitting = self.chunk_time.saturating_mul(self.last_units) / self.last_time;
        self.next_chunk = (fitting as usize).clamp(1, units.saturating_mul(GROWTH));
    }

    #[inline]
    fn time_for(&self, units: usize) -> u64 {
        self.last_time.saturating_mul(units as u64) / self.last_units
    }
}

/// Whether the job is a task whose function has lately been over in no time.
#[inline]
pub(super) fn is_short(job: &Job) -> bool {
    matches!(job, Job::Start(command) if command.kind() == WorkKind::Task) && starts_briefly(job)
}

/// The same of a task, or of each unit of a launch. A launch of many finds that out in `lead`.
#[inline]
pub(super) fn starts_briefly(job: &Job) -> bool {
    matches!(job, Job::Start(command) if command.operation().descriptor().is_brief_task())
}

/// Runs the worker's `number`th job, and leaves its class.
#[inline]
pub(super) fn serve(turn: Turn<'_>, job: Job, number: usize) {
    match job {
        Job::Start(command) if command.kind() == WorkKind::Task => {
            run_task(turn.follow(&command), command, number)
        }
        Job::Start(command) => start(turn.follow(&command), command),
        Job::Resume(gang) => share(turn, *gang),
        Job::Join(gang, worker, _) => match gang.upgrade() {
            Some(gang) => take_turn(turn, gang, worker),
            None => turn.leave(),
        },
    }
}

#[inline]
fn run_task(turn: Turn<'_>, command: Command, number: usize) {
    let cost = unit_cost(&command);
    let Some(running) = command.start() else { return turn.leave() };
    let is_timed = cost.load(Relaxed) >= SHORT_TASK || number.is_multiple_of(TIMED_ONE_IN);
    let began = is_timed.then(Instant::now);
    HostRun::run_task(running, || {
        if let Some(began) = began {
            // Only the verdict is kept, so that one interrupted run is soon forgotten. The line
            // is read at every submission, and is written only when the verdict changes.
            let verdict =
                if began.elapsed().as_nanos() < SHORT_TASK.into() { 0 } else { SHORT_TASK };
            if cost.load(Relaxed) != verdict {
                cost.store(verdict, Relaxed);
            }
        }
        turn.leave();
    });
}

#[inline(never)]
fn start(turn: Turn<'_>, command: Command) {
    let (width, threads) = (turn.crew.width.load(), turn.crew.threads_for(turn.class, &command));
    match command.start().and_then(|running| HostRun::new(running, width, threads)) {
        Some(run) => {
            let run = run.fuse(width, threads);
            lead(turn, run, threads);
        }
        None => turn.leave(),
    }
}

/// Begins alone, so that a small command costs no sharing.
#[inline]
fn lead(turn: Turn<'_>, run: HostRun, threads: usize) {
    let units = run.units();
    let mut outcome = Ok(());
    // A few units may each be long. What they cost before says whether to wait and see.
    let mut time_left =
        u64::from(unit_cost(run.running().command()).load(Relaxed)).saturating_mul(units as u64);
    if units == 1 || (units > 1 && time_left < WORTH_TIMING && run.is_small_and_steady()) {
        // SAFETY: these are all the units.
        outcome = unsafe { run.execute(0, 0..units) };
    } else if units > 1 {
        let (mut pace, mut done) = (Pace::new(&turn), 0);
        // If it is as cheap as it was, a second chunk will finish it.
        pace.next_chunk = units.div_ceil(GROWTH).min(LARGEST_FIRST_CHUNK);
        let is_plain_rust = run.running().command().kind() == WorkKind::Parallel;
        let growth = if is_plain_rust { PLAIN_RUST_GROWTH } else { GROWTH };
        let mut largest_chunk = usize::MAX;
        loop {
            if time_left >= WORTH_CROWDING
                || (time_left >= WORTH_SHARING && !turn.crew.fills_the_host())
            {
                return share(turn, Gang::new(run, threads, done));
            }
            let chunk = pace.next_chunk.min(units - done).min(largest_chunk);
            largest_chunk = chunk.saturating_mul(growth);
            // SAFETY: the units come up in order, on this thread alone.
            outcome = unsafe { run.execute(0, done..done + chunk) };
            done += chunk;
            if outcome.is_err() || done == units {
                if run.commands() == 1 {
                    pace.ran(chunk);
                    remember_cost(unit_cost(run.running().command()), pace.time_for(1));
                }
                break;
            }
            pace.ran(chunk);
            if pace.last_time >= WORTH_TRUSTING {
                time_left = pace.time_for(units - done);
            }
        }
    }
    // SAFETY: the outcome is `Ok` only after the last unit.
    unsafe { run.end(outcome, || turn.leave()) }
}

fn share(mut turn: Turn<'_>, gang: Gang) {
    turn.give_up_pass();
    gang.command().probe().inspect(|probe| probe.pause());
    let gang = Arc::new(gang);
    let priority = priority_of(gang.command());
    // The invitations are weak, so that one still in the queue does not hold up the end.
    for worker in 1..gang.threads.min(gang.units_left()) {
        turn.crew.push(turn.class, Job::Join(Arc::downgrade(&gang), worker, priority));
    }
    take_turn(turn, gang, 0);
}

/// Runs chunks until none are left, or another command is waiting for the thread (rule 8).
fn take_turn(turn: Turn<'_>, gang: Arc<Gang>, worker: usize) {
    let (turn, priority) = (turn.follow(gang.command()), priority_of(gang.command()));
    let (mut pace, mut units_run, mut time) = (Pace::new(&turn), 0, 0);
    let began = pace.since;
    while let Some(units) = gang.claim(pace.next_chunk) {
        let count = units.len();
        gang.execute(worker, units);
        pace.ran(count);
        (units_run, time) = (units_run + count as u64, time + pace.last_time);
        if time >= pace.chunk_time && turn.crew.is_crowded(turn.class) {
            break;
        }
    }
    gang.command().probe().filter(|_| units_run > 0).inspect(|probe| probe.note_turn(began));
    if let Some(cost) = time.checked_div(units_run).filter(|_| gang.run.commands() == 1) {
        remember_cost(unit_cost(gang.run.running().command()), cost);
    }
    let (unfinished, invitation) = (gang.units_left() > 0, Arc::downgrade(&gang));
    match Arc::into_inner(gang) {
        Some(gang) if gang.units_left() == 0 => return gang.end(|| turn.leave()),
        Some(gang) => turn.crew.push(turn.class, Job::Resume(Box::new(gang))),
        None if unfinished => turn.crew.push(turn.class, Job::Join(invitation, worker, priority)),
        None => {}
    }
    turn.leave();
}

#[inline]
fn unit_cost(command: &Command) -> &'static AtomicU32 {
    &command.operation().descriptor().unit_cost
}

/// Rises at once and falls slowly: a needless helper costs less than a missing one.
fn remember_cost(remembered: &AtomicU32, cost: u64) {
    let cost = cost.min(u64::from(UNKNOWN_COST - 1)) as u32;
    let before = remembered.load(Relaxed);
    let after = if before == UNKNOWN_COST { cost } else { cost.max(before / 2) };
    if after != before {
        remembered.store(after, Relaxed);
    }
}

impl Gang {
    fn new(run: HostRun, threads: usize, done: usize) -> Self {
        let (next_unit, units_done) = (AtomicUsize::new(done), AtomicUsize::new(done));
        Self { run, threads, next_unit, units_done, lowest_failure: Mutex::new(None) }
    }

    pub fn command(&self) -> &Command {
        self.run.running().command()
    }

    fn units_left(&self) -> usize {
        self.run.units() - self.next_unit.load(Relaxed)
    }

    /// Chunks shrink towards the end, so that the threads finish together.
    fn claim(&self, wanted: usize) -> Option<Range<usize>> {
        let units = self.run.units();
        let end = |first: usize| first + wanted.min((units - first).div_ceil(2 * self.threads));
        let advance = |first| (first < units).then(|| end(first));
        let first = self.next_unit.fetch_update(Relaxed, Relaxed, advance).ok()?;
        Some(first..end(first))
    }

    fn execute(&self, worker: usize, units: Range<usize>) {
        let (first, count, all) = (units.start, units.len(), self.run.units());
        // SAFETY: `claim` gives each unit once, and each worker number is with one thread.
        match unsafe { self.run.execute(worker, units) } {
            Ok(()) => {
                let done = self.units_done.fetch_add(count, Relaxed) + count;
                self.run.report_progress(done as f32 / all as f32);
            }
            Err(error) => {
                self.next_unit.store(all, Relaxed);
                let mut lowest = lock(&self.lowest_failure);
                if lowest.as_ref().is_none_or(|(earlier, _)| first < *earlier) {
                    *lowest = Some((first, error));
                }
            }
        }
    }

    fn end(self, about_to_end: impl FnOnce()) {
        self.command().probe().inspect(|probe| probe.resume());
        let failure = self.lowest_failure.into_inner().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: every unit was claimed, and a chunk that did not succeed left a failure.
        unsafe { self.run.end(failure.map_or(Ok(()), |(_, error)| Err(error)), about_to_end) }
    }
}
