//! The notes that are taken on one operation while it lives.
//!
//! They become a [`Record`](super::Record) when the operation has ended and nobody is waiting for
//! it: on the thread that finishes it, or in the poll that takes its result.

mod notes;
mod publish;

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use parking_lot::{Mutex, MutexGuard};
use tracing::Span;

use super::record::Nanos;
use super::{Counter, Fingerprint, Kind, Launch, Observers, Phase, Timings, Track, clock};
use crate::Error;
use notes::Notes;

thread_local! {
    /// The probe of this thread's latest turn and the end of it, if it has done nothing since.
    static LAST_TURN: Cell<Option<(u64, Nanos)>> = const { Cell::new(None) };
}

/// Its next turn will not follow on from its last.
pub(crate) fn note_thread_is_idle() {
    LAST_TURN.set(None);
}

/// Where a [`Backend`](crate::Backend) says what a profiled command did, from
/// [`Command::probe`](crate::backend::Command::probe).
///
/// If the backend says nothing, the command worked from its start to its end.
pub struct Probe {
    id: u64,
    notes: Mutex<Notes>,
}

impl std::fmt::Debug for Probe {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Probe").field("id", &self.id).finish_non_exhaustive()
    }
}

/// The operation that a probe is in.
pub(crate) trait Probed {
    /// With no bytes counted. It is asked only once the operation has been submitted.
    fn launch(&self, id: u64) -> Launch;
}

/// A time, and on which sort of clock.
#[derive(Clone, Copy)]
pub(crate) struct Moment {
    time: Nanos,
    is_virtual: bool,
}

impl Probe {
    /// Says that the device, or the host on its behalf, spent `time` on `phase`.
    pub fn note(&self, phase: Phase, track: Track, time: Range<Instant>) {
        self.notes().note(phase, track, clock::at(time.start)..clock::at(time.end));
    }

    /// Adds bytes that crossed to and from the device outside the command's regions.
    pub fn add_bytes(&self, bytes_in: u64, bytes_out: u64) {
        let mut notes = self.notes();
        let copied = &mut notes.rare().copied;
        *copied = [copied[0] + bytes_in, copied[1] + bytes_out];
    }

    /// Adds to what the device has counted for this command.
    pub fn add_counts(&self, more: impl IntoIterator<Item = (Counter, u64)>) {
        let mut notes = self.notes();
        let counts = notes.rare().counts.get_or_insert_default();
        **counts = counts.iter().chain(more).collect();
    }

    /// Says that the kernel runs as one with an earlier one, whose probe takes the notes of both.
    pub fn fuse_into(&self, head: &Self) {
        self.notes().rare().fused_into = Some(head.id);
    }

    /// The same as `note`, on the device's virtual clock.
    #[cfg(feature = "test-util")]
    pub(crate) fn note_virtual(
        &self,
        phase: Phase,
        track: Track,
        time: Range<std::time::Duration>,
    ) {
        self.notes().note(phase, track, clock::nanos(time.start)..clock::nanos(time.end));
    }

    #[inline]
    fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock()
    }
}

/// The offload's side.
impl Probe {
    #[inline]
    pub(crate) fn new(span: Option<Span>) -> Self {
        static MADE: AtomicU64 = AtomicU64::new(1);
        let mut notes = Notes::new(clock::now());
        if span.is_some() {
            notes.rare().span = span;
        }
        Self { id: MADE.fetch_add(1, Relaxed), notes: Mutex::new(notes) }
    }

    /// The host has spent the time since its last lap on `phase`.
    pub(crate) fn lap(&self, phase: Phase) {
        let mut notes = self.notes();
        let now = notes.now();
        let since = std::mem::replace(&mut notes.ready, now);
        notes.note(phase, Track::Host, since..now);
    }

    pub(crate) fn note_sent(&self, sent: Vec<Fingerprint>) {
        self.notes().rare().sent = sent;
    }

    pub(crate) fn keep_timings(&self) {
        self.notes().rare().keeps_timings = true;
    }

    pub(crate) fn timings(&self) -> Option<Timings> {
        self.notes().rare.as_ref()?.timings.as_deref().copied()
    }

    pub(crate) fn span(&self) -> Option<Span> {
        self.notes().rare.as_ref()?.span.clone()
    }

    /// The record is to wait for the task, unless it is made already.
    pub(crate) fn begin_wait(&self) {
        let mut notes = self.notes();
        notes.is_awaited |= !notes.is_over;
    }

    /// The waiting task has the outcome, and `write_back` copies its outputs.
    pub(crate) fn wake(
        &self,
        op: &dyn Probed,
        error: Option<Error>,
        write_back: Option<impl FnOnce()>,
    ) {
        let mut notes = self.notes();
        let mut now = notes.now();
        // One that fails before it starts may keep its place in the order for long.
        notes.end(error.as_ref(), Some(now));
        if let Some(write_back) = write_back {
            drop(notes);
            write_back();
            notes = self.notes();
            let woken = std::mem::replace(&mut now, notes.now());
            notes.note(Phase::TransferOut, Track::Host, woken..now);
        }
        self.publish(op, notes, Some(now));
    }

    /// Nobody is waiting any more.
    pub(crate) fn end_wait(&self, op: &dyn Probed) {
        let mut notes = self.notes();
        if std::mem::take(&mut notes.is_awaited) && notes.is_over {
            self.publish(op, notes, None);
        }
    }
}

/// The scheduler's side.
impl Probe {
    /// It has been submitted to the device that these observe, which is to copy `bytes` each way.
    /// If it `is_tentative`, it may yet be [discarded](Self::discard).
    #[inline]
    pub(crate) fn attach(
        &self,
        observers: &Observers,
        stream: Option<u32>,
        kind: Kind,
        bytes: [u64; 2],
        is_tentative: bool,
    ) {
        let enrolled = observers.enrol(stream, is_tentative);
        let notes = &mut *self.notes();
        notes.kind = Some(kind);
        notes.rare.iter_mut().for_each(|rare| rare.staged = rare.copied[0]);
        if bytes != [0; 2] {
            // Borrowed memory is counted when it is staged, and is then the host's own.
            let copied = &mut notes.rare().copied;
            *copied = [copied[0].max(bytes[0]), copied[1].max(bytes[1])];
        }
        if let Some((tickets, hooks)) = enrolled {
            (notes.rare().tickets, notes.rare().hooks) = (tickets, hooks);
        }
        if let Some(clock) = &observers.clock {
            notes.begin_again_on(clock.clone());
        }
        #[cfg(feature = "metrics")]
        if let Some(metrics) = observers.metrics.get() {
            metrics.note_submission();
            notes.rare().metrics = Some(metrics.clone());
        }
    }

    #[inline]
    pub(crate) fn follow(&self, earlier: &Self) {
        if earlier.id != self.id {
            self.notes().follow(earlier.id);
        }
    }

    /// Something that it waited for ended then, or else now.
    #[inline]
    pub(crate) fn unblock(&self, ended: Option<Moment>) {
        let mut notes = self.notes();
        let ended = ended.filter(|ended| ended.is_virtual == notes.clock().is_some());
        notes.ready = notes.ready.max(ended.map_or_else(|| notes.now(), |ended| ended.time));
    }

    /// It has turned out not to be needed, and is to leave no record.
    pub(crate) fn discard(&self, op: &dyn Probed) {
        let mut notes = self.notes();
        notes.kind = None;
        self.publish(op, notes, None);
    }

    /// This thread works on it from now on.
    #[inline]
    pub(crate) fn resume(&self) {
        let mut notes = self.notes();
        let since = self.end_of_last_turn().unwrap_or_else(|| notes.now());
        notes.begin_work(since);
    }

    /// Turns of one thread with nothing between them are one slice.
    #[inline]
    fn end_of_last_turn(&self) -> Option<Nanos> {
        LAST_TURN.take().filter(|(id, _)| *id == self.id).map(|(_, end)| end)
    }

    fn end_turn(&self, notes: &mut Notes) {
        let now = notes.now();
        notes.end_work(now);
        LAST_TURN.set(Some((self.id, now)));
    }

    /// That thread has stopped.
    pub(crate) fn pause(&self) {
        self.end_turn(&mut self.notes());
    }

    /// This thread, among others, has worked on it since `began`.
    pub(crate) fn note_turn(&self, began: Instant) {
        let mut notes = self.notes();
        notes.begin_work(self.end_of_last_turn().unwrap_or_else(|| clock::at(began)));
        self.end_turn(&mut notes);
    }

    /// It is being finished. Returns when its device was done with it. No lock may be held.
    #[inline]
    pub(crate) fn end(&self, op: &dyn Probed, error: Option<&Error>) -> Moment {
        let mut notes = self.notes();
        notes.end(error, None);
        let ended = Moment { time: notes.worked_until, is_virtual: notes.clock().is_some() };
        if !notes.is_awaited {
            self.publish(op, notes, None);
        } else if notes.rare.as_ref().is_some_and(|rare| !rare.tickets.is_empty()) {
            self.offer(op, notes);
        }
        ended
    }
}
