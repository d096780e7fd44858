//! What the device did for a profiled command, and when, by its own clock.
//!
//! Other commands get no stopwatch, so they cost a driver nothing more.

use std::ops::Range;
use std::time::Instant;

use super::Driver;
use super::worker::Worker;
use crate::Result;
use crate::backend::Running;
use crate::profile::{Counts, Phase, Track};

/// Times the work that is put on a queue between its making and its stop. Profiling never makes
/// a command fail: at worst it has no times.
pub(crate) trait Stopwatch<D: Driver> {
    fn stop(&mut self, queue: &mut D::Queue);

    /// What the device's own counters have for that work.
    fn counts(&self) -> Option<&Counts> {
        None
    }

    /// On the host's clock. The queue has got past the work, and earlier stopwatches are read.
    fn read(self: Box<Self>, driver: &D) -> Option<Range<Instant>>;
}

pub(super) enum Lap<D: Driver> {
    OnHost(Phase, Range<Instant>),
    OnDevice(Phase, Box<dyn Stopwatch<D>>),
}

pub(super) struct Timing<D: Driver> {
    /// Whether the commands that are being launched are profiled.
    is_on: bool,
    has_running_stopwatch: bool,
    /// Those of the commands that are being launched.
    laps: Vec<Lap<D>>,
}

impl<D: Driver> Timing<D> {
    /// The laps of the commands that have just been launched or dropped, if they are profiled.
    #[inline]
    pub fn take_laps(&mut self) -> Option<Vec<Lap<D>>> {
        Some(std::mem::take(&mut self.laps)).filter(|_| self.is_on)
    }

    pub fn allocating<T>(&mut self, allocate: impl FnOnce() -> T) -> T {
        let (began, allocated) = (self.is_on.then(Instant::now), allocate());
        self.laps.extend(began.map(|began| Lap::OnHost(Phase::Allocation, began..Instant::now())));
        allocated
    }
}

impl<D: Driver> Default for Timing<D> {
    fn default() -> Self {
        Self { is_on: false, has_running_stopwatch: false, laps: Vec::new() }
    }
}

impl<D: Driver> Worker<D> {
    /// The work that follows is that of these commands.
    #[inline]
    pub(super) fn time_for<'a>(&mut self, commands: impl IntoIterator<Item = &'a Running>) {
        let is_on = commands.into_iter().any(|running| running.command().probe().is_some());
        let card = self.card;
        if std::mem::replace(&mut self.timing.is_on, is_on)
            && !is_on
            && let Ok(queue) = self.queue()
        {
            card.driver.leave_timing(queue);
        }
    }

    /// Counts what `work` puts on the queue as `phase`, unless it is part of other timed work.
    #[inline]
    pub(super) fn timed(
        &mut self,
        phase: Phase,
        work: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let stopwatch = if self.timing.is_on { self.start_stopwatch() } else { None };
        let outcome = work(self);
        if let Some(stopwatch) = stopwatch {
            self.stop_stopwatch(phase, stopwatch);
        }
        outcome
    }

    #[cold]
    fn start_stopwatch(&mut self) -> Option<Box<dyn Stopwatch<D>>> {
        if self.timing.has_running_stopwatch {
            return None;
        }
        let card = self.card;
        let stopwatch = card.driver.start_stopwatch(self.queue().ok()?)?;
        self.timing.has_running_stopwatch = true;
        Some(stopwatch)
    }

    #[cold]
    fn stop_stopwatch(&mut self, phase: Phase, mut stopwatch: Box<dyn Stopwatch<D>>) {
        self.timing.has_running_stopwatch = false;
        if let Ok(queue) = self.queue() {
            stopwatch.stop(queue);
            self.timing.laps.push(Lap::OnDevice(phase, stopwatch));
        }
    }

    /// Gets something that may have to be compiled. `get` calls what it is given before it waits
    /// for a compiler, which lets earlier commands end.
    #[inline]
    pub(super) fn compiled<T>(
        &mut self,
        get: impl FnOnce(&mut dyn FnMut() -> Result<()>) -> T,
    ) -> T {
        let mut began = None;
        let got = get(&mut || self.settle().map(|()| began = Some(Instant::now())));
        if let Some(began) = began {
            self.timing.laps.push(Lap::OnHost(Phase::StartUp, began..Instant::now()));
        }
        got
    }

    /// Tells the first of these commands that is profiled what they did together. They are over.
    #[cold]
    pub(super) fn report(&self, laps: Vec<Lap<D>>, commands: &[Running]) {
        let mut probes = commands.iter().filter_map(|running| running.command().probe());
        let (Some(probe), number) = (probes.next(), self.lane.number as u16) else { return };
        probes.for_each(|follower| follower.fuse_into(probe));
        for lap in laps {
            let (phase, time) = match lap {
                Lap::OnHost(phase, time) => (phase, Some(time)),
                Lap::OnDevice(phase, stopwatch) => {
                    stopwatch.counts().inspect(|counts| probe.add_counts(counts.iter()));
                    (phase, stopwatch.read(&self.card.driver))
                }
            };
            let track = match phase {
                Phase::StartUp | Phase::Allocation => Track::Host,
                Phase::Compute => Track::Core(number),
                _ => Track::Channel(number),
            };
            time.into_iter().for_each(|time| probe.note(phase, track, time));
        }
    }
}
