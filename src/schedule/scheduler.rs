//! One device as the scheduler sees it: its backend, its books and its memory limit.

use std::sync::atomic::AtomicU32;
use std::sync::{Arc, OnceLock};

use crossbeam_utils::CachePadded;

use super::failures::Failures;
use super::fusion::Streak;
use super::ledger::Ledger;
use super::ready::{Next, Ready};
use super::wait::yield_now;
use super::{Op, State, Watch};
use crate::backend::{
    Backend, Completions, DeviceInfo, MappedMemory, OwnMemory, Replies, StreamOptions,
};
use crate::kernel::LaneWidth;
use crate::profile::Observers;
use crate::support::describe_bytes;
use crate::support::sync::{AcqRel, AtomicBool, AtomicUsize, Mutex, Relaxed, SeqCst, fence};
use crate::{Error, ErrorKind, Result};

pub(crate) struct Scheduler {
    pub backend: Box<dyn Backend>,
    pub info: DeviceInfo,
    /// Tells devices of one spec apart in messages. The first opened is 1.
    pub number: u32,
    pub observers: Observers,
    pub shares_host_memory: bool,
    /// Set for the host itself, which has the homes of mirrors.
    pub is_host: OnceLock<()>,
    has_replies: bool,
    pub completions: Completions,
    pub(super) has_queues: bool,
    pub(super) host_lanes: Option<LaneWidth>,
    pub(super) streak: Mutex<Streak>,
    /// Whether `ledger.waiting` may hold anything.
    has_waiters: AtomicBool,
    pub(super) is_backend_closed: AtomicBool,
    pub(super) ledger: CachePadded<Mutex<Ledger>>,
    /// How many operations have freed their room.
    pub(super) freed: CachePadded<AtomicUsize>,
    pub(super) failures: Mutex<Failures>,
    memory_used: AtomicUsize,
    streams: AtomicU32,
}

impl Scheduler {
    pub fn new(backend: Box<dyn Backend>) -> Arc<Self> {
        static OPENED: AtomicU32 = AtomicU32::new(0);
        let is_plain = backend.own_memory().is_none() && backend.queues().is_none();
        let (number, info) = (OPENED.fetch_add(1, Relaxed).wrapping_add(1), backend.info());
        let scheduler = Arc::new(Self {
            observers: Observers::new(
                number,
                info.spec.clone(),
                backend.built_in().virtual_clock(),
            ),
            number,
            info,
            has_replies: backend.replies().is_some(),
            completions: Completions::default(),
            is_host: OnceLock::new(),
            shares_host_memory: backend.own_memory().is_none(),
            has_queues: backend.queues().is_some(),
            host_lanes: backend.built_in().host_lanes().filter(|_| is_plain),
            streak: Mutex::default(),
            backend,
            has_waiters: AtomicBool::new(false),
            is_backend_closed: AtomicBool::new(false),
            ledger: CachePadded::default(),
            freed: CachePadded::new(AtomicUsize::new(0)),
            failures: Mutex::default(),
            memory_used: AtomicUsize::new(0),
            streams: AtomicU32::new(0),
        });
        #[cfg(feature = "test-util")]
        super::Witness::note_device(&scheduler);
        scheduler
    }

    #[inline]
    pub fn replies(&self) -> Option<&dyn Replies> {
        if self.has_replies { self.backend.replies() } else { None }
    }

    /// The device's own memory, if the host can use that in place.
    pub fn mapped_memory(&self) -> Option<(&dyn OwnMemory, &dyn MappedMemory)> {
        self.backend.own_memory().and_then(|memory| Some((memory, memory.mapped()?)))
    }

    pub fn memory_used(&self) -> usize {
        self.memory_used.load(Relaxed)
    }

    /// Counts `bytes` against the device's memory.
    pub fn claim(self: &Arc<Self>, bytes: u128) -> Result<Claim> {
        let fits = |used: usize| {
            let all = used.checked_add(bytes.try_into().ok()?)?;
            (all <= self.info.memory.min(isize::MAX as usize)).then_some(all)
        };
        match self.memory_used.fetch_update(Relaxed, Relaxed, fits) {
            Ok(_) => {
                self.publish_memory();
                Ok(Claim { scheduler: self.clone(), bytes: bytes as usize })
            }
            Err(used) => {
                let all = self.info.memory as u128;
                let [wanted, free, all] = [bytes, all - used as u128, all].map(describe_bytes);
                let message =
                    format!("needs {wanted}, but `{}` has {free} free of {all}", self.info.spec);
                Err(Error::new(ErrorKind::OutOfMemory, message))
            }
        }
    }

    pub fn publish_memory(&self) {
        #[cfg(feature = "metrics")]
        self.observers.metrics.get().inspect(|it| it.note_memory(|| self.memory_used()));
    }

    /// Takes room in the queue if there is some and nobody is ahead.
    #[inline]
    pub(super) fn take_room(&self, ledger: &mut Ledger, ready: &mut Ready) -> bool {
        if !ledger.waiting.is_empty() {
            self.admit_waiting(ledger, ready);
        }
        let has_room = ledger.waiting.is_empty() && self.has_room(ledger);
        ledger.admitted = ledger.admitted.wrapping_add(has_room.into());
        has_room
    }

    /// Fails if a signal would be refused for lack of room.
    pub fn check_room(&self) -> Result<()> {
        if self.has_room(&mut self.ledger.lock()) { Ok(()) } else { Err(self.overloaded()) }
    }

    /// The finishers' counter is read only when the last reading says that the queue is full.
    #[inline]
    fn has_room(&self, ledger: &mut Ledger) -> bool {
        let fits = |ledger: &Ledger| ledger.admitted.wrapping_sub(ledger.freed) < self.info.queue;
        fits(ledger) || {
            ledger.freed = self.freed.load(Relaxed);
            fits(ledger)
        }
    }

    /// This and `free_room` each write, fence, and read what the other writes. So either the
    /// finisher sees the waiter, or the waiter sees the room.
    pub(super) fn wait_for_room(&self, op: &Op, ledger: &mut Ledger, ready: &mut Ready) {
        {
            let _links = op.links.lock();
            if op.state().has(State::ABORTED) {
                return;
            }
            op.blockers.fetch_add(1, Relaxed);
            op.set(State::QUEUED);
        }
        ledger.wait_for_room(op);
        self.has_waiters.store(true, Relaxed);
        fence(SeqCst);
        self.admit_waiting(ledger, ready);
    }

    #[inline]
    pub(super) fn free_room(&self, ready: &mut Ready) {
        self.freed.fetch_add(1, Relaxed);
        fence(SeqCst);
        if self.has_waiters.load(Relaxed) {
            self.admit_waiting(&mut self.ledger.lock(), ready);
        }
    }

    #[cold]
    fn admit_waiting(&self, ledger: &mut Ledger, ready: &mut Ready) {
        while self.has_room(ledger)
            && let Some(op) = ledger.waiting.pop_front()
        {
            let _links = op.links.lock();
            if op.state().has(State::QUEUED) {
                op.state.fetch_xor(State::QUEUED | State::ADMITTED, AcqRel);
                ledger.admitted = ledger.admitted.wrapping_add(1);
                ready.push(op.clone(), Next::Admit);
            }
        }
        self.has_waiters.store(!ledger.waiting.is_empty(), Relaxed);
    }

    /// Waits for everything submitted so far, and returns the first failure that nobody has seen.
    pub async fn synchronize(&self) -> Result<()> {
        self.wait_for_all(State::is_done).await;
        self.first_unseen_failure(None)
    }

    /// Whether `synchronize` would find nothing to wait for.
    pub fn is_idle(&self) -> bool {
        self.ledger.lock().latest_before(u64::MAX, |state| !state.is_done()).is_none()
    }

    /// The latest comes first, because by the time that it is over the others mostly are.
    pub(super) async fn wait_for_all(&self, is_over: fn(State) -> bool) {
        let mut end = self.ledger.lock().submitted;
        loop {
            let latest = self.ledger.lock().latest_before(end, |state| !is_over(state));
            let Some((number, op)) = latest else { break };
            Watch::new(op).until(|state| is_over(state) || state.is_stranded()).await;
            end = number;
        }
        while self.ledger.lock().drop_finished_front() {
            yield_now().await;
        }
    }

    /// Takes them all off the books; those that the caller reads count as seen.
    pub(super) fn unseen_failures(&self, stream: Option<u32>) -> impl Iterator<Item = Error> {
        let failures = self.failures.lock().take(stream);
        let unseen = failures.into_iter().filter(|op| !op.state().has(State::OBSERVED));
        unseen.filter_map(|op| op.take_failure())
    }

    fn first_unseen_failure(&self, stream: Option<u32>) -> Result<()> {
        let lost = || self.refusal().filter(|error| error.kind() == ErrorKind::DeviceLost);
        self.unseen_failures(stream).next().or_else(lost).map_or(Ok(()), Err)
    }

    /// Why the device accepts no more work, if it does not.
    pub fn refusal(&self) -> Option<Error> {
        self.ledger.lock().refusal.clone()
    }

    /// Entries and failures point back here, so somebody must drop them once no handle is left.
    /// Each operation keeps itself alive without them.
    pub fn orphan(&self) {
        let entries = self.ledger.lock().abandon();
        let failures = self.failures.lock().abandon();
        drop((entries, failures));
        self.observers.close();
    }
}

/// A share of a device's memory, given back when dropped.
pub(crate) struct Claim {
    scheduler: Arc<Scheduler>,
    bytes: usize,
}

impl Claim {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Takes over part of another share of the same device.
    pub fn take(&mut self, from: &mut Self, bytes: usize) {
        (self.bytes, from.bytes) = (self.bytes + bytes, from.bytes - bytes);
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.scheduler.memory_used.fetch_sub(self.bytes, Relaxed);
        self.scheduler.publish_memory();
    }
}

/// An in-order queue.
pub(crate) struct StreamState {
    pub scheduler: Arc<Scheduler>,
    pub id: u32,
    pub(super) options: Option<Arc<StreamOptions>>,
    pub(super) last: Mutex<Option<Op>>,
    reservation: Option<Box<dyn Send + Sync>>,
}

impl StreamState {
    pub fn new(scheduler: &Arc<Scheduler>) -> Self {
        let (id, last) = (scheduler.streams.fetch_add(1, Relaxed) % u32::MAX + 1, Mutex::default());
        Self { scheduler: scheduler.clone(), id, options: None, last, reservation: None }
    }

    /// Has the backend take on the options of a new stream.
    pub fn with(mut self, options: StreamOptions) -> Result<Self> {
        if options != StreamOptions::new() {
            let Scheduler { backend, info, .. } = &*self.scheduler;
            let streams = backend.streams().ok_or_else(|| options.unsupported(&info.spec))?;
            self.reservation = Some(streams.arrange(self.id, options)?);
            self.options = Some(options.into());
        }
        Ok(self)
    }

    /// Has `first` follow all that is on the stream, and all later work follow `last`. Both are
    /// yet to be submitted, as on no stream.
    pub fn insert(&self, first: &Op, last: &Op) {
        let previous = self.last.lock().replace(last.clone());
        previous.into_iter().for_each(|previous| first.hold_behind(&previous, false));
    }

    pub fn unfinished_last(&self) -> Option<Op> {
        self.last.lock().clone().filter(|op| !op.is_done())
    }

    pub async fn synchronize(&self) -> Result<()> {
        if let Some(last) = self.unfinished_last() {
            Watch::new(last).until(|state| state.is_done() || state.is_stranded()).await;
        }
        self.scheduler.first_unseen_failure(Some(self.id))
    }
}

impl Drop for StreamState {
    fn drop(&mut self) {
        if let (Some(reservation), Some(last)) = (self.reservation.take(), self.unfinished_last()) {
            self.scheduler.release_after(&[last], reservation);
        }
    }
}
