//! What is known of an operation: before it runs, and once it is over.

use std::fmt;
use std::ops::Range;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;

use super::{Counts, Phase, Timings};
use crate::ErrorKind;

/// Nanoseconds on the clock of the operation's device.
pub(crate) type Nanos = u64;

/// What sort of work an operation is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// An `#[offload]` task.
    Task,
    /// An `#[offload(parallel)]` function.
    Parallel,
    /// A kernel, in Rust or in the device's own language.
    Kernel,
    /// An upload, a download, a copy, a fill or a mapping.
    Transfer,
    /// A graph's replay. Its nodes have records of their own.
    Replay,
}

/// Which device ran an operation.
#[derive(Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub struct DeviceName {
    /// Tells devices of one spec apart. The first that the process opened is 1.
    pub number: u32,
    /// Its [`DeviceInfo::spec`](crate::DeviceInfo::spec).
    pub spec: String,
}

impl fmt::Display for DeviceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} #{}", self.spec, self.number)
    }
}

/// An operation as it was submitted.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Launch {
    /// Unique in the process, and rising with time.
    pub id: u64,
    /// The function's name, or the transfer's.
    pub name: &'static str,
    /// What [`Offload::label`](crate::Offload::label) was given.
    pub label: Option<Arc<str>>,
    /// Where the offload was made.
    pub call_site: &'static Location<'static>,
    /// Where it runs.
    pub device: Arc<DeviceName>,
    /// The number of its stream, counted from 1 on each device.
    pub stream: Option<u32>,
    /// What sort of work it is.
    pub kind: Kind,
    /// The width, height and depth of its items; all 1 if it has none.
    pub grid: [usize; 3],
    /// The bytes copied to the device. Data that is handed over without a copy does not count.
    pub bytes_in: u64,
    /// The bytes copied from it. In the record of a failure there are none.
    pub bytes_out: u64,
    /// Whether it took room in the queue, which a graph's node and a pool's share do not.
    pub(crate) is_admitted: bool,
}

/// The part of a device, or of the host, that did some work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Track {
    /// The task that polled the offload, or a compiler.
    Host,
    /// A thread that runs bodies, a worker process, or a GPU's compute queue.
    Core(u16),
    /// A thread or an engine that copies.
    Channel(u16),
}

impl fmt::Display for Track {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host => f.write_str("host"),
            Self::Core(number) => write!(f, "core {number}"),
            Self::Channel(number) => write!(f, "copy channel {number}"),
        }
    }
}

/// A stretch of work on one track.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Slice {
    /// What was done.
    pub phase: Phase,
    /// Where.
    pub track: Track,
    pub(super) time: Range<Nanos>,
}

impl Slice {
    /// When, on the clock of [`Record::time`].
    pub fn time(&self) -> Range<Duration> {
        durations(self.time.clone())
    }

    pub(super) fn leads_into(&self, next: &Self) -> bool {
        (self.phase, self.track, self.time.end) == (next.phase, next.track, next.time.start)
    }
}

/// An operation that is over.
#[derive(Clone, Debug)]
pub struct Record {
    /// Which it was.
    pub launch: Launch,
    /// Why it failed, if it did.
    pub failure: Option<ErrorKind>,
    /// The [`Launch::id`] of the kernel with which it ran as one, if it was fused behind another.
    /// That kernel's record has the slices of them all.
    pub fused_into: Option<u64>,
    pub(super) after: SmallVec<[u64; 2]>,
    /// In the order of their starts.
    pub(super) slices: SmallVec<[Slice; 1]>,
    pub(super) counts: Option<Box<Counts>>,
    pub(super) life: Range<Nanos>,
    /// When the last thing that it waited for was over, and when its device was done with it.
    pub(super) ready: Nanos,
    pub(super) worked_until: Nanos,
}

impl Record {
    /// Its whole life, counted from when the process first profiled anything. On `sim` it is
    /// counted in virtual time.
    pub fn time(&self) -> Range<Duration> {
        durations(self.life.clone())
    }

    /// The [`Launch::id`]s of the recorded operations that it had to follow.
    pub fn after(&self) -> &[u64] {
        &self.after
    }

    /// Its work, in the order of starting. Slices on different tracks may overlap.
    pub fn slices(&self) -> &[Slice] {
        &self.slices
    }

    /// Its own part of the device's [counters](crate::Device::counters), if it is a launch or a
    /// transfer that ran while they were counting.
    pub fn counts(&self) -> Option<&Counts> {
        self.counts.as_deref()
    }

    /// From the start of its device's work on it to the end, if it ran.
    pub fn time_on_device(&self) -> Option<Range<Duration>> {
        let first = self.slices.iter().find(|slice| slice.track != Track::Host)?;
        Some(durations(first.time.start..self.worked_until.max(first.time.start)))
    }

    /// Its life, cut into phases: in order, with no gaps.
    pub fn steps(&self) -> Vec<(Phase, Range<Duration>)> {
        let mut steps = Vec::<(Phase, Range<Duration>)>::new();
        self.for_each_step(|phase, time| match steps.last_mut() {
            Some((last, before)) if *last == phase => before.end = durations(time).end,
            _ => steps.push((phase, durations(time))),
        });
        steps
    }

    /// The time in each phase.
    pub fn timings(&self) -> Timings {
        let mut timings = Timings::default();
        self.for_each_step(|phase, time| {
            timings.0[phase as usize] += Duration::from_nanos(time.end - time.start);
        });
        timings
    }

    /// A moment belongs to the earliest slice that covers it, or else to what it was waiting for.
    fn for_each_step(&self, mut step: impl FnMut(Phase, Range<Nanos>)) {
        let mut reached = self.life.start;
        let mut advance = |phase, until: Nanos| {
            let until = until.min(self.life.end);
            if until > reached {
                step(phase, std::mem::replace(&mut reached, until)..until);
            }
        };
        let end = Slice { phase: Phase::WakeUp, track: Track::Host, time: self.life.end..0 };
        for Slice { phase, time, .. } in self.slices.iter().chain([&end]) {
            advance(Phase::Dependencies, time.start.min(self.ready));
            advance(Phase::Queued, time.start.min(self.worked_until));
            advance(Phase::WakeUp, time.start);
            advance(*phase, time.end);
        }
    }
}

fn durations(time: Range<Nanos>) -> Range<Duration> {
    Duration::from_nanos(time.start)..Duration::from_nanos(time.end)
}
