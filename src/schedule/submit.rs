//! Giving an operation its place in the order, and taking it back.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};

use smallvec::SmallVec;

use super::abort::{abort, abort_locked, lost_dependency};
use super::hazards::Replaced;
use super::link::{follow_events, link, link_behind};
use super::op::{Home, Node, Residence, Wait};
use super::ready::Ready;
use super::{
    Fusion, Guardian, NewOp, Op, Operand, Plan, Scheduler, State, Storage, StreamState, Use, replay,
};
use crate::function::named;
use crate::support::lock;
use crate::{Error, ErrorKind, Result, profile};

/// Who is submitting, which settles what a refusal does (rule 5) and what a full queue does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    /// It waits for room. If it is refused, nothing changes.
    Awaited,
    /// The same, but if there is room at once it becomes a signal, and cannot be withdrawn.
    Offered,
    /// It does not wait for room. If it is refused, its outputs are poisoned.
    Signalled,
    /// Outboard's own bookkeeping, which takes no room and ignores mappings.
    Internal,
}

impl Mode {
    #[inline]
    pub fn is_awaited(self) -> bool {
        matches!(self, Self::Awaited | Self::Offered)
    }
}

pub(crate) struct Submission<'a> {
    pub mode: Mode,
    pub stream: Option<&'a StreamState>,
    pub after: &'a [Op],
    /// The verdict of the checks that were made above the scheduler.
    pub validity: Result<()>,
    /// For a mapping, which has its lease already.
    pub ignores_leases: bool,
}

impl Submission<'_> {
    pub fn internal() -> Self {
        Self {
            mode: Mode::Internal,
            stream: None,
            after: &[],
            validity: Ok(()),
            ignores_leases: true,
        }
    }
}

/// What the withdrawal of an awaited operation must put right. Mostly that is nothing.
#[derive(Default)]
pub(crate) struct Undo(Option<Box<Amends>>);

#[derive(Default)]
struct Amends {
    /// The pending users that its writes replaced, by the number of the output.
    replaced: Vec<(usize, Replaced)>,
    guardian: Option<Box<dyn Guardian>>,
}

impl Undo {
    pub fn guardian(&self) -> Option<&dyn Guardian> {
        self.0.as_ref()?.guardian.as_deref()
    }

    pub fn guard(&mut self, guardian: Box<dyn Guardian>) {
        self.0.get_or_insert_default().guardian = Some(guardian);
    }

    pub(super) fn take_guardian(&mut self) -> Option<Box<dyn Guardian>> {
        self.0.as_mut()?.guardian.take()
    }
}

/// Keeps submissions on shared storages from interleaving, which could make a cycle of them.
#[inline]
fn lock_if_shared<'a>(
    mut buffers: impl Iterator<Item = (&'a Storage, Range<usize>, Use)>,
) -> Option<MutexGuard<'static, ()>> {
    static SHARED: Mutex<()> = Mutex::new(());
    let is_shared = buffers.any(|(storage, ..)| storage.is_shared());
    is_shared.then(|| lock(&SHARED))
}

impl Scheduler {
    /// Gives a new operation to this device, and to one of its streams. It is yet to be submitted.
    #[inline]
    pub fn adopt(self: Arc<Self>, mut new: NewOp, stream: Option<&StreamState>) -> Op {
        if profile::is_on() {
            new.probe_if_recording();
        }
        let (stream, options) = stream.map_or((0, None), |it| (it.id, it.options.clone()));
        new.share_at(Home { scheduler: self, stream, options })
    }

    /// The flags that an operation of this device starts with.
    #[inline]
    pub(super) fn flags_for(&self, plan: &Plan) -> u32 {
        let flag = |applies: bool, flags: u32| if applies { flags } else { 0 };
        flag(self.has_queues, State::ENDS_EARLY)
            | flag(plan.dump.is_some(), State::ENDS_EARLY | State::DUMPED)
            | flag(self.is_host.get().is_some(), State::HOSTS)
    }

    /// Submits bookkeeping that nobody awaits. A failure shows as poison.
    ///
    /// # Safety
    /// As for [`submit`](Self::submit).
    pub unsafe fn submit_chore(self: &Arc<Self>, plan: NewOp) {
        // SAFETY: the caller's promise is the same.
        unsafe { self.submit(&self.clone().adopt(plan, None), Submission::internal()) };
    }

    /// Submits an operation that has been adopted, or that is homeless. If it is refused, it
    /// is decided as failed.
    ///
    /// # Safety
    /// Its operands are alive, and those that it writes are borrowed exclusively.
    #[inline]
    pub unsafe fn submit(self: &Arc<Self>, op: &Op, submission: Submission<'_>) -> Undo {
        let Submission { mode, stream, after, mut validity, ignores_leases } = submission;
        if let Residence::Awaited(home) = &op.home {
            home.get_or_init(|| Home { scheduler: self.clone(), stream: 0, options: None });
            op.set(self.flags_for(&op.plan));
        }
        if op.probe().is_some() {
            // SAFETY: it is being submitted.
            unsafe { op.attach_probe() };
        }
        let mut one_at_a_time = None;
        // SAFETY: it is yet to be submitted.
        unsafe {
            if op.plan.buffers().any(|(storage, ..)| storage.needs_caution()) {
                one_at_a_time = lock_if_shared(op.plan.buffers());
                let check = |it: &Operand| if ignores_leases { Ok(()) } else { it.check_access() };
                validity = validity.and_then(|()| op.plan.operands.iter().try_for_each(check));
            }
        }
        let mut ready = Ready::default();
        let mut undo = Undo::default();
        match validity.and_then(|()| self.enter(op, mode, stream, &mut ready)) {
            Ok(()) => {
                // SAFETY: the caller's promise is the same.
                unsafe { self.follow_buffers(op, mode, &mut undo, &mut ready) };
                if !after.is_empty() {
                    self.follow_events(op, after, &mut ready);
                }
                if op.plan.fusion != Fusion::Never {
                    self.offer_for_fusion(op, &mut ready);
                } else if op.plan.is_replay() {
                    replay::enlist(op, &mut ready);
                }
            }
            // SAFETY: the caller's promise is the same.
            Err(refusal) => unsafe { self.refuse(op, mode, refusal, &mut ready) },
        }
        drop(one_at_a_time);
        ready.release(op);
        ready.run();
        undo
    }

    /// Room and the place on the stream are taken under one lock. Otherwise an operation could
    /// hold the last room while it waited for one that had none.
    #[inline]
    fn enter(
        &self,
        op: &Op,
        mode: Mode,
        stream: Option<&StreamState>,
        ready: &mut Ready,
    ) -> Result<()> {
        let mut ledger = self.ledger.lock();
        if let Some(refusal) = &ledger.refusal {
            return Err(refusal.clone());
        }
        match mode {
            Mode::Internal => {}
            _ if self.take_room(&mut ledger, ready) => {
                op.set(State::ADMITTED | if mode == Mode::Awaited { 0 } else { State::DETACHED });
            }
            Mode::Awaited | Mode::Offered => self.wait_for_room(op, &mut ledger, ready),
            Mode::Signalled => return Err(self.overloaded()),
        }
        ledger.add(op);
        let follow = |previous: Op| self.follow(&previous, op, ready);
        if op.plan.is_replay() {
            replay::take_tails(op, stream).into_iter().for_each(follow);
        } else if let Some(stream) = stream {
            let previous = stream.last.lock().replace(op.clone());
            previous.into_iter().for_each(follow);
        }
        Ok(())
    }

    #[cold]
    pub(super) fn overloaded(&self) -> Error {
        let message = format!(
            "the queue of `{}` is full, at {} operations; use `.submit().await` to wait for room, \
             or raise `?queue=`",
            self.info.spec, self.info.queue
        );
        Error::new(ErrorKind::Overloaded, message)
    }

    /// How an operation of this device waits for `earlier`.
    #[inline]
    pub(super) fn wait_for(&self, earlier: &Node) -> Wait {
        match earlier.scheduler() {
            Some(other) if !std::ptr::eq(self, &**other) => earlier.wait_from(self),
            _ if self.has_queues => Wait::Enqueued,
            _ => Wait::Done,
        }
    }

    #[inline]
    unsafe fn follow_buffers(&self, op: &Op, mode: Mode, undo: &mut Undo, ready: &mut Ready) {
        let may_withdraw =
            mode == Mode::Awaited || (mode == Mode::Offered && !op.state().has(State::ADMITTED));
        let mut outputs = 0;
        // Buffers that are used together mostly have the same users. The addresses cannot come to
        // mean other operations meanwhile, since all that this one can meet are older than it.
        let mut followed = [std::ptr::null(); 3];
        // SAFETY: the caller keeps the buffers alive until this returns.
        for (storage, range, usage) in unsafe { op.plan.buffers() } {
            let follow = |earlier: &Op| {
                if !followed.contains(&Arc::as_ptr(earlier)) {
                    followed = [Arc::as_ptr(earlier), followed[0], followed[1]];
                    self.follow(earlier, op, ready);
                }
            };
            let mut hazards = storage.hazards.lock();
            if usage.excludes_readers() {
                let is_undoable = may_withdraw && usage.writes();
                let keep =
                    &mut |users| undo.0.get_or_insert_default().replaced.push((outputs, users));
                hazards.write(range, op, is_undoable.then_some(keep), follow);
                outputs += usize::from(usage.writes());
            } else {
                hazards.read(range, op, follow);
            }
        }
    }

    #[inline(always)]
    fn follow(&self, earlier: &Op, op: &Op, ready: &mut Ready) {
        if !earlier.is_done() || op.probe().is_some() {
            link_behind(earlier, op, self.wait_for(earlier), ready);
        }
    }

    /// An operation of the same device is waited for as a buffer's user is, on the device.
    fn follow_events(self: &Arc<Self>, op: &Op, after: &[Op], ready: &mut Ready) {
        let mut outside = SmallVec::<[&Op; 4]>::new();
        for event in after {
            if !event.scheduler().is_some_and(|other| Arc::ptr_eq(self, other)) {
                outside.push(event);
            } else if let Some(cause) = link(event, op, self.wait_for(event), true, ready) {
                return abort(op, lost_dependency(&cause), ready);
            }
        }
        if !outside.is_empty() {
            follow_events(op, &outside, outside.len(), ready);
            // A `close` that came between `enter` and here has not seen that it waits for events.
            self.refusal().into_iter().for_each(|refusal| abort(op, refusal, ready));
        }
    }

    /// A refused signal stays in its outputs' order, to poison them when its turn comes.
    #[cold]
    unsafe fn refuse(self: &Arc<Self>, op: &Op, mode: Mode, refusal: Error, ready: &mut Ready) {
        // SAFETY: the caller keeps the buffers alive until this returns.
        let outputs = || unsafe { op.plan.outputs() };
        // Retrying against a stalled device must not pile up refusals that all say the same.
        let is_doomed_already = |(storage, range, _): (&Storage, _, Use)| {
            let mut hazards = storage.hazards.lock();
            let dooms = |writer: &Op| writer.state().will_poison() && !writer.plan.is_strided();
            hazards.unread_writer(&range).is_some_and(dooms)
        };
        if mode.is_awaited() || outputs().all(is_doomed_already) {
            op.set(State::WITHDRAWN);
        // SAFETY: as above.
        } else if let Some(plan) = unsafe { op.plan.without_protected_outputs() } {
            // Not even poison changes a protected range, so a stand-in poisons the rest.
            op.set(State::WITHDRAWN);
            let stand_in = self.clone().adopt(plan, None);
            // SAFETY: its operands are some of this operation's.
            unsafe { self.refuse(&stand_in, Mode::Internal, refusal.clone(), ready) };
            ready.unblock(stand_in);
        } else {
            self.ledger.lock().add(op);
            for (storage, range, _) in outputs() {
                storage
                    .hazards
                    .lock()
                    .write(range, op, None, |earlier| self.follow(earlier, op, ready));
            }
        }
        abort(op, refusal, ready);
    }

    /// Drops `value` once all of `users` are done.
    pub fn release_after(self: &Arc<Self>, users: &[Op], value: Box<dyn Send>) -> Op {
        let mut plan = NewOp::new(named!("release"));
        plan.keep(value);
        let op = self.clone().adopt(plan, None);
        let mut ready = Ready::default();
        users.iter().for_each(|user| self.follow(user, &op, &mut ready));
        // On the books, so that `synchronize` waits until the memory is free.
        self.ledger.lock().add(&op);
        ready.release(&op);
        ready.run();
        op
    }
}

pub(crate) fn dropped() -> Error {
    Error::new(ErrorKind::Cancelled, "was cancelled by being dropped")
}

impl Node {
    /// Fails an operation that has found no device. It has no buffers, or it would have.
    pub fn refuse_homeless(self: &Op, refusal: Error) {
        let mut ready = Ready::default();
        self.set(State::WITHDRAWN);
        abort(self, refusal, &mut ready);
        ready.unblock(self.clone());
        ready.run();
    }

    /// Cancels an awaited operation whose future is being dropped (rule 4).
    ///
    /// # Safety
    /// What it was to write is still borrowed exclusively, so nothing has followed it there; or
    /// is shared, and held.
    pub unsafe fn withdraw(self: &Op, undo: Undo) {
        let error = dropped();
        let mut ready = Ready::default();
        // SAFETY: the borrow keeps the outputs alive.
        let outputs = || unsafe { self.plan.outputs() };
        let links = self.links.lock();
        if self.is_done() {
            if links.error.is_none() || self.state().has(State::SETTLED) {
                let error = error.during(&self.plan.origin());
                // SAFETY: as above.
                unsafe { self.plan.settle_outputs(Some(&error)) };
            }
            return;
        }
        let before = self.set(State::ABORTED);
        let is_untouched = !before.has(State::STARTED | State::ABORTED);
        if is_untouched {
            self.set(State::WITHDRAWN);
        }
        abort_locked(self, links, error, &mut ready);
        // A dump that is reading its ranges keeps them, and finishes it at the next piece.
        if is_untouched && !before.has(State::DUMPING) {
            let _one_at_a_time = lock_if_shared(outputs());
            // Later work counts on a stream's member, a replay or a claim to follow its predecessors.
            let mut is_counted_on = self.home.get().is_none_or(|home| home.stream != 0)
                || self.plan.is_replay()
                || self.plan.operands.iter().any(|operand| operand.usage == Use::Claim);
            let mut replaced = undo.0.into_iter().flat_map(|it| it.replaced).peekable();
            for (output, (storage, range, _)) in outputs().enumerate() {
                let users = replaced.next_if(|(of, _)| *of == output);
                let mut hazards = storage.hazards.lock();
                let is_last = |writer: &Op| Arc::ptr_eq(writer, self);
                if storage.is_shared() && !hazards.unread_writer(&range).is_some_and(is_last) {
                    // So does work that has followed it without a borrow.
                    is_counted_on = true;
                    continue;
                }
                hazards.forget(range);
                users.into_iter().for_each(|(_, users)| hazards.restore(users));
            }
            if !is_counted_on {
                ready.finish_early(self);
            }
        }
        ready.run();
    }
}
