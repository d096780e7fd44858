//! The thread of a lane: it puts the commands on its queue, and ends them as the device
//! gets past them.
//!
//! It learns of that by asking the driver, never from a callback, so it also learns of a fault
//! that kills the device. Before anything slow on the host it [settles](Worker::settle), so that
//! no command's end waits for a later command.
//!
//! Lanes cannot deadlock: a command follows only earlier ones, and a lane marks what it has
//! launched before it waits for anything.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};
use std::{ptr, thread};

use smallvec::{SmallVec, smallvec};

use super::batch::Batch;
use super::card::Card;
use super::desk::{Answer, Mail};
use super::fusion::Member;
use super::kernels::{Entry, Recorded};
use super::lanes::{Job, Lane, Lanes, Marks};
use super::launch::Call;
use super::timing::{Lap, Timing};
use super::{BATCH, Driver, Geometry, Held, Packed, Parameter, lock};
use crate::backend::{Command, Running, Work, WorkKind};
use crate::kernel::Program;
use crate::profile::set_track_of_this_thread;
use crate::support::spin::{Record, spin};
use crate::{Error, ErrorKind, Result};

/// Commands on the device at once. The driver's own queue is deeper, so launching never blocks.
const WINDOW: usize = 4 * BATCH;

/// A batch of long chains is only a launch or two, so it goes on until it has this many.
const FEWEST_FLIGHTS: usize = 4;

/// How long an idle lane looks for the next command, while that pays off.
const LINGER: Duration = Duration::from_micros(50);

/// Beyond this, a wait gives its core to whoever else wants it.
const SHORT_WAIT: Duration = Duration::from_micros(50);

/// A driver on the host's own cores ends brief work within this, and sooner than a sleeper wakes.
const GLANCE: Duration = Duration::from_micros(40);

/// What must last until the device has got past a command.
pub(super) struct Baggage<D: Driver> {
    pub answer: Option<Answer<D>>,
    pub memory: Vec<D::Memory>,
}

impl<D: Driver> Default for Baggage<D> {
    fn default() -> Self {
        Self { answer: None, memory: Vec::new() }
    }
}

/// One command, or the kernels of a chain.
struct Flight<D: Driver> {
    /// That of the last.
    number: u64,
    commands: SmallVec<[Running; 1]>,
    launched: Result<()>,
    baggage: Baggage<D>,
    laps: Option<Vec<Lap<D>>>,
}

pub(super) struct Worker<D: Driver> {
    pub card: &'static Card<D>,
    /// Where the partial results of reductions go, in turn, with their sizes.
    pub scratch: [Option<(D::Memory, usize)>; 2],
    pub lane: Arc<Lane<D>>,
    /// The lane's next job, once it has been looked at.
    next: Option<Job<D>>,
    queue: Option<D::Queue>,
    /// Launches that are to go on the queue before anything else does.
    batch: Batch<D>,
    /// How many launches the driver or the batch has taken.
    pub calls: u64,
    flights: VecDeque<Flight<D>>,
    /// The last command that is wholly on the queue.
    pub launched: u64,
    /// What `launched` was at the latest mark.
    marked: u64,
    unmarked_flights: usize,
    /// Whether the queue has been given anything since its last mark.
    has_unmarked_work: bool,
    /// Whether a graph's round has ended in the latest launches.
    has_ended_round: bool,
    lingering: Record,
    glancing: Record,
    pub timing: Timing<D>,
    /// The kernel of the latest launch, which saves a look at the card's table.
    latest: Option<(&'static Program, &'static Recorded<D>)>,
}

impl<D: Driver> Worker<D> {
    /// Starts on `lane`, whose commands up to `ended` are over.
    pub fn serve(lanes: &Lanes<D>, lane: Arc<Lane<D>>, ended: u64) {
        let card = lanes.card;
        set_track_of_this_thread(lane.number as u16);
        let mut worker = Self {
            card,
            scratch: [None, None],
            lane,
            next: None,
            queue: None,
            batch: Batch::new(),
            calls: 0,
            flights: VecDeque::new(),
            launched: ended,
            marked: ended,
            unmarked_flights: 0,
            has_unmarked_work: false,
            has_ended_round: false,
            lingering: Record::new(),
            glancing: Record::new(),
            timing: Timing::default(),
            latest: None,
        };
        while worker.turn(lanes) {}
        worker.time_for([]);
        // A loss has been told to the card.
        let _ = worker.settle();
        worker.scratch = [None, None];
        if let Some(queue) = worker.queue {
            card.return_queue(queue);
            card.garbage.collect();
            card.driver.trim();
        }
    }

    /// False once the lane is closed and empty.
    fn turn(&mut self, lanes: &Lanes<D>) -> bool {
        while (self.has_room() || self.marked < self.launched)
            && let Some(job) = self.next_job()
        {
            self.begin(job);
            if D::IS_SYNCHRONOUS {
                // The next command would hold up the end of this one. It also finds any loss.
                let _ = self.settle();
            }
            // A batch that ends with a round is likely to be like the one before it.
            let full = if std::mem::take(&mut self.has_ended_round) { BATCH / 2 } else { BATCH };
            if self.launched - self.marked >= full as u64 && self.unmarked_flights >= FEWEST_FLIGHTS
            {
                self.mark();
                while self.pass_mark(|_| true) {}
            }
        }
        self.mark();
        if !lock(&self.lane.marks).ahead.is_empty() {
            self.pass_mark(|it| it.has_room() && it.has_jobs());
            return true;
        }
        if (lanes.has_line.load(Relaxed) && self.move_on(lanes))
            || self.linger()
            || self.move_on(lanes)
        {
            return true;
        }
        // Read now, because a wait in this turn may have used up the wake-up that came with it.
        let is_closed = lanes.is_closed.load(Acquire);
        if !self.has_jobs() {
            if is_closed {
                return false;
            }
            thread::park();
        }
        true
    }

    pub fn has_jobs(&self) -> bool {
        self.next.is_some() || !self.lane.jobs.is_empty()
    }

    pub fn next_job(&mut self) -> Option<Job<D>> {
        let job = self.next.take().or_else(|| self.lane.jobs.pop())?;
        self.next = self.lane.jobs.pop().inspect(|next| next.command.prefetch());
        Some(job)
    }

    pub fn peek(&mut self) -> Option<&Job<D>> {
        if self.next.is_none() {
            self.next = self.lane.jobs.pop();
        }
        self.next.as_ref()
    }

    fn move_on(&mut self, lanes: &Lanes<D>) -> bool {
        let Some(next) = lanes.move_on(&self.lane) else { return false };
        let ended = next.ended.load(Acquire);
        set_track_of_this_thread(next.number as u16);
        (self.lane, self.launched, self.marked) = (next, ended, ended);
        true
    }

    /// Whether a whole batch fits on the device.
    fn has_room(&self) -> bool {
        self.flights.len() + BATCH <= WINDOW
    }

    /// Whether a command came soon.
    fn linger(&self) -> bool {
        self.lingering.allows_spin() && self.lingering.note(spin(LINGER, || self.has_jobs()))
    }

    /// The queue, for work that is about to be put on it.
    pub fn queue(&mut self) -> Result<&mut D::Queue> {
        self.has_unmarked_work = true;
        self.idle_queue()
    }

    /// The queue, for work that is over when the driver returns.
    pub fn idle_queue(&mut self) -> Result<&mut D::Queue> {
        self.open_queue()?;
        let queue = self.queue.as_mut().expect("it has just been opened");
        self.batch.send(&self.card.driver, queue).map(|()| queue)
    }

    fn open_queue(&mut self) -> Result<()> {
        if self.queue.is_none() {
            self.card.driver.enter()?;
            self.queue = Some(self.card.take_queue()?);
        }
        Ok(())
    }

    /// Launches an emitted kernel, or holds it back if the driver gains by that and is sure to
    /// accept it. Its shape is always within the limits once it has been launched.
    ///
    /// # Safety
    /// As for [`Driver::launch`].
    pub unsafe fn call(
        &mut self,
        Entry { function, has_launched }: &'static Entry<D>,
        geometry: Geometry,
        parameters: &[Parameter<D>],
    ) -> Result<()> {
        let driver = &self.card.driver;
        // SAFETY: the caller's promise is the same.
        unsafe {
            if has_launched.load(Acquire) && driver.may_hold(parameters) {
                self.batch.hold(Held { function, geometry, parameters: Packed::of(parameters) });
                self.has_unmarked_work = true;
            } else {
                driver.launch(self.queue()?, function, geometry, parameters)?;
                has_launched.store(true, Release);
            }
        }
        self.calls += 1;
        Ok(())
    }

    fn begin(&mut self, Job { command, after }: Job<D>) {
        // Even a cancelled command waits, because those behind it count on that.
        let followed = after.iter().try_for_each(|(lane, number)| self.follow(lane, *number));
        let opened = followed.and(self.card.loss()).and_then(|()| self.open_queue());
        match opened.and_then(|()| self.await_sound_inputs(&command)) {
            Err(error) if after.is_empty() && error.kind() != ErrorKind::DeviceLost => {
                command.fail(error)
            }
            Err(error) => command.lose_device(error.message()),
            Ok(()) => {
                if let Some(running) = command.start() {
                    return self.run(running);
                }
            }
        }
        self.timing.take_laps();
        self.launched += 1;
    }

    /// Holds back a kernel that might never end on what a failed predecessor leaves, until its
    /// start can see their poison (rule 6). An error means that the device is lost.
    fn await_sound_inputs(&mut self, command: &Command) -> Result<()> {
        let operation = command.operation();
        let is_in_doubt = || operation.has_unfinished_predecessors() && !operation.is_cancelled();
        let Some(program) = is_in_doubt().then(|| operation.program()).flatten() else {
            return Ok(());
        };
        let recorded = self.recorded(program, true);
        if !recorded.is_ok_and(|it| it.checked.emitted.survey.has_steered_loops) {
            return Ok(());
        }
        self.settle()?;
        // The device is past them all, and other lanes' threads are about to end theirs.
        let began = Instant::now();
        while is_in_doubt() {
            thread::sleep(began.elapsed() / 8);
        }
        Ok(())
    }

    /// If it must be recorded first, earlier commands end before that only if it `may_settle`.
    pub fn recorded(
        &mut self,
        program: &'static Program,
        may_settle: bool,
    ) -> Result<&'static Recorded<D>> {
        if let Some((_, recorded)) = self.latest.filter(|it| ptr::eq(it.0, program)) {
            return Ok(recorded);
        }
        let card = self.card;
        let recorded =
            self.compiled(|settle| {
                card.kernels
                    .recorded(&card.driver, program, || if may_settle { settle() } else { Ok(()) })
            })?;
        Ok(self.latest.insert((program, recorded)).1)
    }

    fn run(&mut self, mut running: Running) {
        // A kernel does these with those that may be fused with it.
        if running.command().kind() != WorkKind::Kernel {
            if let Err(error) = self.take_turn([&running].into_iter()) {
                return self.take_off(smallvec![running], Err(error), Baggage::default());
            }
            self.time_for([&running]);
        }
        let launched = match running.work() {
            Work::Kernel(kernel) => match self.recorded(kernel.program(), true) {
                Ok(recorded) => {
                    let call = Call::of(recorded, &mut running);
                    return self.launch_run(Member { running, call });
                }
                Err(error) => Err(error),
            },
            Work::Copy => self.copy(&running),
            Work::Strided(strides) => {
                let strides = strides.clone();
                self.copy_strided(&running, &strides)
            }
            Work::Fill(pattern) => {
                let pattern = pattern.to_vec();
                self.fill(&running, &pattern)
            }
            Work::Native(_) => self.run_native(&mut running),
            Work::Rust => Err(Error::new(ErrorKind::Unsupported, "a GPU cannot run plain Rust")),
        };
        self.take_off(smallvec![running], launched, Baggage::default());
    }

    /// The next `commands` are wholly on the queue, or have failed to get there.
    pub fn take_off(
        &mut self,
        commands: SmallVec<[Running; 1]>,
        launched: Result<()>,
        baggage: Baggage<D>,
    ) {
        if commands.iter().any(|running| running.command().operation().ends_round()) {
            self.batch.end_round();
            self.has_ended_round = true;
        }
        self.launched += commands.len() as u64;
        self.unmarked_flights += 1;
        let (number, laps) = (self.launched, self.timing.take_laps());
        self.flights.push_back(Flight { number, commands, launched, baggage, laps });
    }

    /// Holds the queue back until another lane has got past its command `number`.
    pub fn follow(&mut self, other: &Lane<D>, number: u64) -> Result<()> {
        self.mark();
        loop {
            let mut marks = lock(&other.marks);
            if other.ended.load(Acquire) >= number {
                return Ok(());
            }
            if let Some((_, mark)) = marks.ahead.iter().find(|(last, _)| *last >= number) {
                let mark = mark.clone();
                drop(marks);
                return self.card.driver.follow(self.queue()?, &mark);
            }
            marks.waiters.push(thread::current());
            drop(marks);
            if !self.pass_mark(|_| false) {
                thread::park();
            }
        }
    }

    /// Lets the commands so far end, and other lanes follow them, without waiting for later ones.
    pub fn mark(&mut self) {
        let driver = &self.card.driver;
        let fresh =
            self.has_unmarked_work.then(|| self.idle_queue().and_then(|queue| driver.mark(queue)));
        (self.has_unmarked_work, self.marked, self.unmarked_flights) = (false, self.launched, 0);
        let mut marks = lock(&self.lane.marks);
        match (fresh.transpose(), marks.ahead.back_mut()) {
            (Ok(Some(mark)), _) => marks.ahead.push_back((self.launched, Arc::new(mark))),
            (Ok(None), Some((last, _))) => *last = self.launched,
            (outcome, _) => {
                drop(marks);
                return self.end_up_to(self.launched, outcome.err());
            }
        }
        wake_waiters(&mut marks);
    }

    /// Waits until the queue is idle, and ends the commands that were on it. An error means that
    /// the device is lost.
    pub fn settle(&mut self) -> Result<()> {
        self.mark();
        while self.pass_mark(|_| false) {}
        self.card.loss()
    }

    /// Waits for the oldest mark, unless `has_better_to_do`, and ends the commands before it.
    /// Says whether it did.
    fn pass_mark(&mut self, has_better_to_do: impl Fn(&Self) -> bool) -> bool {
        let Some((number, mark)) = lock(&self.lane.marks).ahead.front().cloned() else {
            return false;
        };
        let (driver, began) = (&self.card.driver, Instant::now());
        // Longer work needs this thread's core, and so does the work of several lanes.
        let is_glancing =
            driver.patience().is_zero() && self.lane.number == 0 && self.glancing.allows_spin();
        let failure = loop {
            match driver.is_reached(&mark) {
                Ok(false) if has_better_to_do(self) => return false,
                Ok(false) => {}
                outcome => break outcome.err(),
            }
            let waited = began.elapsed();
            if waited >= SHORT_WAIT.min(driver.patience()) {
                if waited < driver.patience() || (is_glancing && waited < GLANCE) {
                    thread::yield_now()
                } else {
                    driver.doze(&mark, waited)
                }
            }
        };
        if is_glancing {
            self.glancing.note(began.elapsed() < GLANCE);
        }
        lock(&self.lane.marks).ahead.pop_front();
        self.end_up_to(number, failure);
        true
    }

    /// With a `failure`, nobody knows what the device has done or may yet do.
    fn end_up_to(&mut self, number: u64, failure: Option<Error>) {
        if let Some(error) = &failure {
            self.card.lose(error);
        }
        // First, so that whoever is woken finds the lane idle.
        let mut marks = lock(&self.lane.marks);
        self.lane.ended.fetch_max(number, Release);
        wake_waiters(&mut marks);
        drop(marks);
        while let Some(flight) = self.flights.pop_front_if(|flight| flight.number <= number) {
            let Flight { commands, launched, baggage: Baggage { answer, memory }, laps, .. } =
                flight;
            if let (Some(laps), None) = (laps, &failure) {
                self.report(laps, &commands);
            }
            let stages = commands.len();
            let open = |answer: Answer<D>| answer.open(self.card, stages);
            let mail = match &failure {
                Some(error) => Err(super::as_loss(error.clone())),
                None => launched.and_then(|()| answer.map_or_else(|| Ok(Mail::default()), open)),
            };
            drop(memory);
            for (mut running, stages_left) in commands.into_iter().zip((0..stages).rev()) {
                let mail = mail.as_ref().map_err(Error::clone);
                match mail.and_then(|mail| mail.deliver(stages_left, &mut running)) {
                    // SAFETY: all of the work was put on the queue, which has got past it.
                    Ok(()) => unsafe { running.succeed() },
                    Err(error) if error.kind() == ErrorKind::DeviceLost => {
                        self.card.lose(&error);
                        running.lose_device(error.message());
                    }
                    Err(error) => running.fail(error),
                }
            }
        }
    }
}

fn wake_waiters<D: Driver>(marks: &mut Marks<D>) {
    marks.waiters.drain(..).for_each(|waiter| waiter.unpark());
}
