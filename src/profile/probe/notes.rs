//! What a probe holds. A plain launch needs only what travels between cores with its operation.

use std::ops::Range;
use std::sync::Weak;

use tracing::Span;

use crate::Error;
use crate::profile::clock::{self, VirtualClock};
use crate::profile::observers::Callback;
use crate::profile::record::Nanos;
use crate::profile::sampling::Ticket;
use crate::profile::{Counts, Fingerprint, Kind, Phase, Slice, Timings, Track};

/// Past these, a slice lengthens the last on its track, and a predecessor is not listed.
const MOST_SLICES: usize = 1024;
const MOST_PREDECESSORS: usize = 64;

#[derive(Default)]
pub(super) struct Notes {
    pub began: Nanos,
    /// The end of the latest thing that the host did for it, or that it waited for.
    pub ready: Nanos,
    /// The slice that is under way, or that the end cut off, if `is_working`.
    working_since: Nanos,
    track: u16,
    is_working: bool,
    /// Known once it `is_over`.
    pub worked_until: Nanos,
    /// Zero for none.
    pub first_predecessor: u64,
    /// From its submission until its record is made.
    pub kind: Option<Kind>,
    pub is_announced: bool,
    pub is_awaited: bool,
    pub is_over: bool,
    pub rare: Option<Box<Rare>>,
}

#[derive(Default)]
pub(super) struct Rare {
    pub slices: Vec<Slice>,
    pub more_predecessors: Vec<u64>,
    pub copied: [u64; 2],
    /// The borrowed bytes that were copied before its submission.
    pub staged: u64,
    pub sent: Vec<Fingerprint>,
    pub counts: Option<Box<Counts>>,
    pub fused_into: Option<u64>,
    pub error: Option<Error>,
    pub clock: Option<VirtualClock>,
    pub span: Option<Span>,
    pub tickets: Vec<Ticket>,
    pub hooks: Vec<Weak<Callback>>,
    #[cfg(feature = "metrics")]
    pub metrics: Option<std::sync::Arc<crate::profile::Metrics>>,
    pub keeps_timings: bool,
    pub timings: Option<Box<Timings>>,
}

impl Notes {
    #[inline]
    pub fn new(began: Nanos) -> Self {
        Self { began, ready: began, ..Self::default() }
    }

    pub fn rare(&mut self) -> &mut Rare {
        self.rare.get_or_insert_default()
    }

    #[inline]
    pub fn clock(&self) -> Option<&VirtualClock> {
        self.rare.as_ref()?.clock.as_ref()
    }

    #[inline]
    pub fn now(&self) -> Nanos {
        self.clock().map_or_else(clock::now, |clock| clock::nanos(clock()))
    }

    /// What the host has done so far took no time on that clock.
    pub fn begin_again_on(&mut self, clock: VirtualClock) {
        self.rare().clock = Some(clock);
        self.rare().slices.clear();
        self.began = self.now();
        self.ready = self.began;
    }

    #[inline]
    pub fn follow(&mut self, earlier: u64) {
        if self.first_predecessor == 0 {
            self.first_predecessor = earlier;
        } else if self.first_predecessor != earlier {
            let more = &mut self.rare().more_predecessors;
            more.extend(
                (more.len() + 1 < MOST_PREDECESSORS && !more.contains(&earlier)).then_some(earlier),
            );
        }
    }

    /// A device's own slice takes the place of the one under way, and the host's puts it off.
    pub fn note(&mut self, phase: Phase, track: Track, time: Range<Nanos>) {
        if !self.is_over {
            self.is_working &= track == Track::Host;
            self.working_since = self.working_since.max(time.end);
        }
        let slices = &mut self.rare().slices;
        let is_full = slices.len() >= MOST_SLICES;
        match slices.iter_mut().rfind(|last| (last.phase, last.track) == (phase, track)) {
            Some(last) if is_full || last.time.end == time.start => {
                last.time.end = last.time.end.max(time.end);
            }
            _ => slices.push(Slice { phase, track, time: time.start..time.end.max(time.start) }),
        }
    }

    #[inline]
    pub fn begin_work(&mut self, now: Nanos) {
        if !self.is_over {
            (self.is_working, self.working_since) = (true, now);
            self.track = clock::track_of_this_thread();
        }
    }

    pub fn end_work(&mut self, now: Nanos) {
        if let Some(Slice { phase, track, time }) = self.work_until(now).filter(|_| !self.is_over) {
            self.note(phase, track, time);
        }
    }

    #[inline]
    pub fn work_until(&self, end: Nanos) -> Option<Slice> {
        let (phase, track) = match (self.kind.filter(|_| self.is_working)?, self.copied()) {
            (Kind::Transfer, [up, down]) if down > up => {
                (Phase::TransferOut, Track::Channel(self.track))
            }
            (Kind::Transfer, _) => (Phase::TransferIn, Track::Channel(self.track)),
            _ => (Phase::Compute, Track::Core(self.track)),
        };
        Some(Slice { phase, track, time: self.working_since.min(end)..end })
    }

    #[inline]
    pub fn copied(&self) -> [u64; 2] {
        self.rare.as_ref().map_or([0; 2], |rare| rare.copied)
    }

    /// Settles when the work was over, the first time.
    #[inline]
    pub fn end(&mut self, error: Option<&Error>, now: Option<Nanos>) {
        if let Some(error) = error {
            self.rare().error = Some(error.clone());
        }
        if self.is_over {
            return;
        }
        let now = now.unwrap_or_else(|| self.now());
        if !self.is_announced {
            self.ready = now;
        } else if self.kind == Some(Kind::Replay) {
            self.note(Phase::Compute, Track::Host, self.ready..now);
        }
        self.worked_until = match self.rare.as_deref() {
            Some(Rare { fused_into: Some(_), .. }) => {
                self.is_working = false;
                self.ready
            }
            Some(Rare { slices, .. }) if !self.is_working => {
                let on_device = slices.iter().filter(|slice| slice.track != Track::Host);
                on_device.map(|slice| slice.time.end).max().map_or(now, |end| end.min(now))
            }
            _ => now,
        };
        self.is_over = true;
    }
}
