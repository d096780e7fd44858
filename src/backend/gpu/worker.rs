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
use std::thread;
use std::time::{Duration, Instant};

use super::card::Card;
use super::desk::Answer;
use super::lanes::{Job, Lane, Lanes, Marks};
use super::{BATCH, Driver, lock};
use crate::backend::{Running, Work};
use crate::support::spin::{Record, spin};
use crate::{Error, ErrorKind, Result};

/// Commands on the device at once. The driver's own queue is deeper, so launching never blocks.
const WINDOW: usize = 4 * BATCH;

/// How long an idle lane looks for the next command, while that pays off.
const LINGER: Duration = Duration::from_micros(50);

/// Beyond this, a wait gives its core to whoever else wants it.
const SHORT_WAIT: Duration = Duration::from_micros(50);

/// What must last until the device has got past a command.
pub(super) struct Baggage<D: Driver> {
    pub answer: Option<Answer<D>>,
    pub memory: Vec<D::Memory>,
}

struct Flight<D: Driver> {
    number: u64,
    running: Running,
    launched: Result<()>,
    baggage: Baggage<D>,
}

pub(super) struct Worker<D: Driver> {
    pub card: &'static Card<D>,
    /// Where the partial results of reductions go, in turn, with their sizes.
    pub scratch: [Option<(D::Memory, usize)>; 2],
    lane: Arc<Lane<D>>,
    queue: Option<D::Queue>,
    flights: VecDeque<Flight<D>>,
    /// The last command that is wholly on the queue.
    launched: u64,
    /// What `launched` was at the latest mark.
    marked: u64,
    /// Whether the queue has been given anything since its last mark.
    has_unmarked_work: bool,
    lingering: Record,
}

impl<D: Driver> Worker<D> {
    /// Starts on `lane`, whose commands up to `ended` are over.
    pub fn serve(lanes: &Lanes<D>, lane: Arc<Lane<D>>, ended: u64) {
        let card = lanes.card;
        let mut worker = Self {
            card,
            scratch: [None, None],
            lane,
            queue: None,
            flights: VecDeque::new(),
            launched: ended,
            marked: ended,
            has_unmarked_work: false,
            lingering: Record::new(),
        };
        while worker.turn(lanes) {}
        worker.scratch = [None, None];
        if let Some(queue) = worker.queue {
            card.return_queue(queue);
            card.collect();
            card.driver.trim();
        }
    }

    /// False once the lane is closed and empty.
    fn turn(&mut self, lanes: &Lanes<D>) -> bool {
        while (self.has_room() || self.marked < self.launched)
            && let Some(job) = self.lane.jobs.pop()
        {
            self.begin(job);
            if self.launched - self.marked >= BATCH as u64 {
                self.mark();
                while self.pass_mark(|_| true) {}
            }
        }
        self.mark();
        if !lock(&self.lane.marks).ahead.is_empty() {
            self.pass_mark(|it| it.has_room() && !it.lane.jobs.is_empty());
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
        if self.lane.jobs.is_empty() {
            if is_closed {
                return false;
            }
            thread::park();
        }
        true
    }

    fn move_on(&mut self, lanes: &Lanes<D>) -> bool {
        let Some(next) = lanes.move_on(&self.lane) else { return false };
        let ended = next.ended.load(Acquire);
        (self.lane, self.launched, self.marked) = (next, ended, ended);
        true
    }

    /// Whether a whole batch fits on the device.
    fn has_room(&self) -> bool {
        self.flights.len() + BATCH <= WINDOW
    }

    /// Whether a command came soon.
    fn linger(&self) -> bool {
        self.lingering.allows_spin()
            && self.lingering.note(spin(LINGER, || !self.lane.jobs.is_empty()))
    }

    /// The queue, for work that is about to be put on it.
    pub fn queue(&mut self) -> Result<&mut D::Queue> {
        self.has_unmarked_work = true;
        self.idle_queue()
    }

    /// The queue, for work that is over when the driver returns.
    pub fn idle_queue(&mut self) -> Result<&mut D::Queue> {
        match &mut self.queue {
            Some(queue) => Ok(queue),
            none => {
                self.card.driver.enter()?;
                Ok(none.insert(self.card.take_queue()?))
            }
        }
    }

    fn begin(&mut self, Job { command, after }: Job<D>) {
        // Even a cancelled command waits, because those behind it count on that.
        let followed = after.iter().try_for_each(|(lane, number)| self.follow(lane, *number));
        match followed.and(self.card.loss()).and_then(|()| self.idle_queue().map(drop)) {
            Err(error) if after.is_empty() && error.kind() != ErrorKind::DeviceLost => {
                command.fail(error)
            }
            Err(error) => command.lose_device(error.message()),
            Ok(()) => {
                if let Some(mut running) = command.start() {
                    let mut baggage = Baggage { answer: None, memory: Vec::new() };
                    let launched = self.run(&mut running, &mut baggage);
                    let number = self.launched + 1;
                    self.flights.push_back(Flight { number, running, launched, baggage });
                }
            }
        }
        self.launched += 1;
    }

    fn run(&mut self, running: &mut Running, baggage: &mut Baggage<D>) -> Result<()> {
        match running.work() {
            Work::Kernel(kernel) => {
                let call = self.call_of(kernel)?;
                self.launch(running, &call, baggage)
            }
            Work::Copy => self.copy(running),
            Work::Strided(strides) => {
                let strides = strides.clone();
                self.copy_strided(running, &strides)
            }
            Work::Fill(pattern) => {
                let pattern = pattern.to_vec();
                self.fill(running, &pattern)
            }
            Work::Native(_) => self.run_native(running),
            Work::Rust => Err(Error::new(ErrorKind::Unsupported, "a GPU cannot run plain Rust")),
        }
    }

    /// Holds the queue back until another lane has got past its command `number`.
    fn follow(&mut self, other: &Lane<D>, number: u64) -> Result<()> {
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
        let fresh = match &mut self.queue {
            Some(queue) if self.has_unmarked_work => Some(self.card.driver.mark(queue)),
            _ => None,
        };
        (self.has_unmarked_work, self.marked) = (false, self.launched);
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
        let failure = loop {
            match driver.is_reached(&mark) {
                Ok(false) if has_better_to_do(self) => return false,
                Ok(false) => {}
                outcome => break outcome.err(),
            }
            let waited = began.elapsed();
            if waited >= SHORT_WAIT.min(driver.patience()) {
                if waited < driver.patience() {
                    thread::yield_now()
                } else {
                    driver.doze(&mark, waited)
                }
            }
        };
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
            let Flight { mut running, launched, baggage, .. } = flight;
            if let Some(error) = &failure {
                running.lose_device(error.message());
                continue;
            }
            let answered = |answer: Answer<D>| answer.deliver(self.card, &mut running);
            let outcome = launched.and_then(|()| baggage.answer.map_or(Ok(()), answered));
            drop(baggage.memory);
            match outcome {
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

fn wake_waiters<D: Driver>(marks: &mut Marks<D>) {
    marks.waiters.drain(..).for_each(|waiter| waiter.unpark());
}
