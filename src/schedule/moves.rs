//! What the scheduler does for mirrors: copies that take poison along, and a few ways to wait.

use std::ops::Range;
use std::sync::Arc;

use super::abort::share_failure;
use super::link::link;
use super::op::{Node, Wait};
use super::ready::Ready;
use super::{Op, Operand, Scheduler, State, Step, Storage, Undo};
use crate::Error;
use crate::support::sync::Acquire;

/// Sees to the withdrawal of an operation whose operands are not all its offload's own.
pub(crate) trait Guardian: Send + Sync {
    /// What the offload itself was to write.
    fn outputs(&self) -> &[Operand];

    /// # Safety
    /// As for [`Node::withdraw`].
    unsafe fn withdraw(self: Box<Self>, op: &Op, undo: Undo);
}

/// Whose work an operation of the host's waits for, directly or not, apart from the host's own.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Behind {
    #[default]
    Nothing,
    Device(u32),
    Others,
}

impl Step {
    /// Whether no backend is to see it. What a move depends on is done when this is asked.
    #[inline]
    pub(super) fn does_nothing(&self) -> bool {
        match self {
            Self::Wait | Self::Replay(_) => true,
            Self::Move(Some(replaced)) => !replaced.is_withdrawn(),
            _ => false,
        }
    }
}

impl Node {
    pub fn is_withdrawn(&self) -> bool {
        self.state().has(State::WITHDRAWN)
    }

    pub fn has_failed(&self) -> bool {
        self.state().has(State::FAILED)
    }

    pub fn has_succeeded(&self) -> bool {
        self.is_done() && !self.has_failed()
    }

    /// Whether it is done, and may have left results that are not poisoned. A replay in which a
    /// node has failed leaves those of the other nodes.
    pub fn has_left_results(&self) -> bool {
        self.has_succeeded() || (self.is_done() && self.state().has(State::SETTLED))
    }

    pub fn may_yet_be_withdrawn(&self) -> bool {
        !self.state().has(State::STARTED | State::ABORTED)
    }

    #[inline]
    pub(super) fn is_the_hosts(&self) -> bool {
        self.state().has(State::HOSTS)
    }

    /// What must happen for it to end, as `close` sees it.
    fn needs(&self) -> Behind {
        match self.scheduler() {
            None => Behind::Others,
            Some(scheduler) if !self.is_the_hosts() => Behind::Device(scheduler.number),
            _ if self.plan.is_replay() => Behind::Others,
            _ if self.blockers.load(Acquire) == 0 => Behind::Nothing,
            _ => self.links.lock().rare().behind,
        }
    }

    /// For an operation of the host's that has been made to wait for `earlier`.
    #[cold]
    pub(super) fn note_wait_for(&self, earlier: &Self, wait: Wait) {
        let needed = if wait == Wait::Event { Behind::Others } else { earlier.needs() };
        let mut links = self.links.lock();
        let behind = &mut links.rare().behind;
        *behind = match (*behind, needed) {
            (Behind::Nothing, only) | (only, Behind::Nothing) => only,
            (one, other) if one == other => one,
            _ => Behind::Others,
        };
    }

    /// How another device waits for it. Closing that device does wait for a copy of the host's
    /// that needs nobody else.
    pub(super) fn wait_from(&self, device: &Scheduler) -> Wait {
        match self.needs() {
            Behind::Nothing => Wait::Done,
            Behind::Device(number) if number == device.number => Wait::Done,
            _ => Wait::Foreign,
        }
    }

    /// Keeps an operation that is yet to be submitted from its device until `earlier` is done,
    /// even if the device has queues.
    pub fn hold_behind(self: &Op, earlier: &Op, shares_failure: bool) {
        let is_foreign = self.scheduler().map(Arc::as_ptr) != earlier.scheduler().map(Arc::as_ptr);
        let wait = if is_foreign { Wait::Foreign } else { Wait::Done };
        let mut ready = Ready::default();
        if let Some(cause) = link(earlier, self, wait, shares_failure, &mut ready) {
            share_failure(self, wait, &cause, &mut ready);
        }
        ready.run();
    }

    /// Leaves a move's target as poisoned as its source, or all poisoned if the move failed.
    ///
    /// # Safety
    /// The operation is in its buffers' order, and not done.
    #[cold]
    pub(super) unsafe fn carry_poison(&self, failure: Option<&Error>) {
        if self.is_withdrawn() || self.plan.step.does_nothing() {
            return;
        }
        let part = |index: usize| -> (&Storage, Range<usize>) {
            // SAFETY: the caller's promise is the same. The source is not asked for after a
            // failure, when the move may have left its order.
            unsafe { self.plan.operands[index].buffer() }.expect("a move is between buffers")
        };
        let (target, to) = part(1);
        target.heal(to.clone());
        if let Some(cause) = failure {
            return target.poison(to, cause);
        }
        let (source, from) = part(0);
        let mut found = Vec::new();
        source.with_poison(|it| {
            found.extend(it.within(from.clone()).map(|(at, by)| (at, by.clone())))
        });
        for (poisoned, cause) in found {
            let start = poisoned.start - from.start + to.start;
            target.poison(start..start + poisoned.len(), &cause);
        }
    }
}

impl Storage {
    /// To follow these is to follow all that is pending on it.
    pub fn pending_users(&self) -> Vec<Op> {
        self.hazards.lock().pending().cloned().collect()
    }

    pub fn is_idle(&self) -> bool {
        self.hazards.lock().pending().next().is_none()
    }
}
