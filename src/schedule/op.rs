//! One operation's shared state.
//!
//! # Who may touch the payload
//!
//! 0. Until it starts: whoever holds the `links` lock, to move the payload out.
//! 1. The backend, from a successful `start` until it ends the command.
//! 2. Then the thread that finishes the operation, until it sets `DONE`. It is the only one, and
//!    an operation that has been started is finished only after its backend has ended it.
//! 3. Then the owner; or the finisher still, if it found `ABANDONED` when it set `DONE`.
//!
//! Every flag but `STARTED`, `OBSERVED` and those set at submission is changed under the `links` lock.

use std::mem::MaybeUninit;
use std::sync::{Arc, OnceLock, Weak};
use std::task::Waker;
use std::time::Duration;

use slab::Slab;
use smallvec::SmallVec;

use super::moves::Behind;
use super::{Claim, Plan, Scheduler, State, Step};
use crate::backend::{Position, StreamOptions};
use crate::function::{Descriptor, inside_body};
use crate::profile::{self, Probe};
use crate::support::cache::prefetch_shared;
use crate::support::sync::{AcqRel, Acquire, AtomicU32, Mutex, Relaxed};
use crate::{Error, ErrorKind, Result};

pub(crate) type Op = Arc<Node>;

/// How a successor waits for its predecessor.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wait {
    /// It is handed over when the predecessor is done.
    Done,
    /// The same, for a buffer of another device. `close` does not wait for these.
    Foreign,
    /// For an event, which no buffer depends on: an abort cuts these waits short.
    Event,
    /// It is handed over when the predecessor has been: the device keeps them in order.
    Enqueued,
    /// It has been released for that, and only its end waits for the predecessor's.
    Ended,
    /// The successor is a replay, and the predecessor one of its parts.
    Part,
}

pub(super) struct Edge {
    pub successor: Op,
    pub wait: Wait,
    /// Whether the predecessor's failure is the successor's too.
    pub shares_failure: bool,
    /// Whether the successor has a probe, which the finisher then need not fetch to find out.
    pub is_probed: bool,
}

#[derive(Default)]
pub(super) struct Links {
    pub successors: SmallVec<[Edge; 4]>,
    pub owner: Option<Waker>,
    pub error: Option<Error>,
    pub rare: Option<Box<RareLinks>>,
}

/// What a plain launch on a CPU never needs.
#[derive(Default)]
pub(super) struct RareLinks {
    /// Those who wait for it, other than its owner.
    pub watchers: Slab<Waker>,
    /// Its backend, if that wants to be told of an abort while it runs.
    pub on_cancel: Option<Waker>,
    /// Unfinished `Wait::Event`s. Together they are one blocker.
    pub events: usize,
    /// All that it was given, and how many of them must happen, for `close` to judge.
    pub awaited: Vec<Weak<Node>>,
    pub events_needed: usize,
    /// Its `Wait::Foreign`s, and how many of them are over.
    pub foreign_linked: usize,
    pub foreign_done: usize,
    pub behind: Behind,
    /// Where the device queued it, and where it queued its predecessors.
    pub position: Option<Position>,
    pub after: SmallVec<[Position; 1]>,
    /// How the backend ended it, while its predecessors are yet to end.
    pub ended: Option<Error>,
    /// Shares of the memory of dropped buffers, given back before it is seen to be done.
    pub claims: Vec<Arc<Claim>>,
    /// Whether it is a manual event on which nobody has waited yet.
    pub is_unwatched_trigger: bool,
}

impl Links {
    pub fn rare(&mut self) -> &mut RareLinks {
        self.rare.get_or_insert_default()
    }
}

/// Where an operation was submitted.
pub(super) struct Home {
    pub scheduler: Arc<Scheduler>,
    /// Zero for none.
    pub stream: u32,
    /// Its stream's, unless they are the plain ones.
    pub options: Option<Arc<StreamOptions>>,
}

pub(super) enum Residence {
    /// For an event that no device runs.
    None,
    Known(Home),
    /// For a signal to a default device that is still opening.
    Awaited(Box<OnceLock<Home>>),
}

impl Residence {
    #[inline]
    pub fn get(&self) -> Option<&Home> {
        match self {
            Self::Known(home) => Some(home),
            Self::Awaited(home) => home.get(),
            Self::None => None,
        }
    }
}

// In this order, what several threads write lies together. The padding keeps the counts of the
// next operation in memory off the last line.
#[repr(C)]
pub(crate) struct Node {
    pub(super) state: AtomicU32,
    /// What it must wait for before it is handed over. It starts at one, for the submitter.
    pub(super) blockers: AtomicU32,
    /// On a device with queues: its own run, and each predecessor's, that has yet to end.
    pub(super) unended: AtomicU32,
    pub(super) progress: std::sync::atomic::AtomicU32,
    /// The address of an operation submitted a little later, as a hint for prefetching.
    pub(super) upcoming: std::sync::atomic::AtomicUsize,
    pub(super) home: Residence,
    pub(super) links: Mutex<Links>,
    pub plan: Plan,
    /// In place, so that it is fetched with the rest. Other threads look only if it is `PROBED`.
    pub(super) probe: Option<Probe>,
    _padding: MaybeUninit<[u8; 48]>,
}

// SAFETY: the payload, which is `Send`, is touched by one thread at a time, as listed above.
unsafe impl Sync for Node {}

impl Node {
    /// Field by field, because the optimiser would build a whole one on the stack and copy it.
    ///
    /// # Safety
    /// `at` is valid for writes.
    #[inline(always)]
    #[track_caller]
    pub(super) unsafe fn write(at: *mut Self, descriptor: &'static Descriptor) {
        // SAFETY: the caller gives the memory. Every field but the padding is written.
        unsafe {
            (&raw mut (*at).state).write(AtomicU32::new(0));
            (&raw mut (*at).blockers).write(AtomicU32::new(1));
            (&raw mut (*at).unended).write(AtomicU32::new(1));
            (&raw mut (*at).progress).write(0.into());
            (&raw mut (*at).upcoming).write(0.into());
            (&raw mut (*at).home).write(Residence::None);
            (&raw mut (*at).links).write(Mutex::default());
            (&raw mut (*at).plan).write(Plan::new(descriptor));
            (&raw mut (*at).probe).write(None);
        }
    }

    /// Starts fetching the operation at this address, which may be gone by now.
    #[inline]
    pub(super) fn prefetch_at(address: usize) {
        match profile::is_on() {
            true => prefetch_shared::<{ size_of::<Self>() }>(address),
            false => prefetch_shared::<{ size_of::<Self>() - size_of::<Option<Probe>>() }>(address),
        }
    }

    #[inline]
    pub fn state(&self) -> State {
        State(self.state.load(Acquire))
    }

    #[inline]
    pub fn is_done(&self) -> bool {
        self.state().is_done()
    }

    #[inline]
    pub fn hurry(&self) {
        self.scheduler().into_iter().for_each(|scheduler| scheduler.backend.hurry());
    }

    /// A body that waited for a device could be holding the very core that it waits for (rule 6).
    #[inline]
    pub fn check_may_wait(&self) -> Result<()> {
        if inside_body() && self.scheduler().is_some() && !self.state().is_decided() {
            let message = "cannot be awaited from inside an offloaded body; use `.after` instead";
            return Err(Error::new(ErrorKind::Unsupported, message).during(&self.plan.origin()));
        }
        Ok(())
    }

    /// For an owner that is about to spin.
    #[inline]
    pub fn use_the_wait(&self) {
        self.scheduler().into_iter().for_each(|scheduler| scheduler.ledger.lock().tidy_ahead());
    }

    pub fn round_trip(&self) -> Duration {
        let replies = self.scheduler().and_then(|scheduler| scheduler.replies());
        replies.map_or(Duration::ZERO, |replies| replies.round_trip())
    }

    pub fn progress(&self) -> f32 {
        let succeeded = self.is_done() && !self.state().has(State::FAILED);
        // Rounding must not show a running launch as complete.
        let reported = f32::from_bits(self.progress.load(Relaxed)).min(1f32.next_down());
        if succeeded { 1.0 } else { reported }
    }

    /// The outcome of a decided operation. Its failure now counts as seen.
    #[inline]
    pub fn observe(&self) -> Result<()> {
        if !self.state().has(State::FAILED) {
            return Ok(());
        }
        self.take_failure().map_or(Ok(()), Err)
    }

    #[cold]
    pub(super) fn take_failure(&self) -> Option<Error> {
        self.set(State::OBSERVED);
        self.links.lock().error.clone()
    }

    #[inline]
    pub fn scheduler(&self) -> Option<&Arc<Scheduler>> {
        self.home.get().map(|home| &home.scheduler)
    }

    /// Returns the state as it was.
    #[inline]
    pub(super) fn set(&self, flags: u32) -> State {
        State(self.state.fetch_or(flags, AcqRel))
    }

    /// Wins or loses the race with an abort.
    #[inline]
    pub(super) fn try_start(&self) -> bool {
        let start = |state| (state & State::ABORTED == 0).then_some(state | State::STARTED);
        self.state.fetch_update(AcqRel, Acquire, start).is_ok()
    }

    /// # Safety
    /// The operation has started and is not done.
    #[inline]
    pub(super) unsafe fn check_inputs(&self) -> Result<()> {
        // SAFETY: a started operation cannot be withdrawn from its buffers' order.
        let checked = self.plan.operands.iter().try_for_each(|it| unsafe { it.check_poison() });
        checked.or_else(|it| if let Step::Move(_) = self.plan.step { Ok(()) } else { Err(it) })
    }
}
