//! One node of a graph: an operation that is never submitted, only copied.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use smallvec::SmallVec;

use crate::backend::{Operation, Slots, WorkKind};
use crate::function::BoxedBody;
use crate::kernel::Slot;
use crate::schedule::{Held, NewOp, Op, Operand, Plan, Scheduler, Step, StreamState};
use crate::support::sync::Mutex;
use crate::{Error, ErrorKind, Result};

/// So many items without a loop, or bytes, take about as long as handing them to a thread.
const BRIEF_ITEMS: usize = 4096;
const BRIEF_BYTES: usize = 32 << 10;

type SharedStream = Arc<dyn AsRef<StreamState> + Send + Sync>;

pub(crate) struct Recorded {
    /// With no body. A brief task that succeeds is run without a look at it.
    pub(super) template: Op,
    pub(super) body: Mutex<Option<BoxedBody>>,
    /// Those of a task in the host's memory that stores no result.
    pub(super) slots: Option<SmallVec<[Slot; 4]>>,
    /// `None` for the default device, while that is still opening.
    scheduler: Option<Arc<Scheduler>>,
    stream: Option<SharedStream>,
    /// One for each operand that is in a buffer.
    pub(super) buffers: SmallVec<[Held; 4]>,
    /// The node of which this is an amended copy, whose plan keeps the host's operands.
    _original: Option<Arc<Self>>,
}

// SAFETY: the slots point into what the node holds, and only a replay whose turn it is uses them.
unsafe impl Send for Recorded {}
// SAFETY: as above.
unsafe impl Sync for Recorded {}

impl Recorded {
    /// # Safety
    /// The plan's operands are alive, and have been shared.
    pub unsafe fn new(
        mut plan: NewOp,
        scheduler: Option<Arc<Scheduler>>,
        stream: Option<SharedStream>,
    ) -> Result<Self> {
        // SAFETY: as the caller promises.
        let buffers = unsafe { plan.buffers() }.map(|(storage, ..)| storage.hold()).collect();
        let (body, template) = (Mutex::new(plan.take_body()), plan.share());
        let mut slots = Slots::new();
        let is_plain = template.kind() == WorkKind::Task && !template.stores();
        // SAFETY: the operands are held.
        let slots =
            (is_plain && unsafe { template.add_slots(&mut slots) }).then(|| slots[..].into());
        let node = Self { template, body, slots, scheduler, stream, buffers, _original: None };
        node.body().map_err(|error| error.during(&node.plan().origin()))?;
        Ok(node)
    }

    pub fn plan(&self) -> &Plan {
        &self.template.plan
    }

    pub fn device(&self) -> Option<&Arc<Scheduler>> {
        self.scheduler.as_ref()
    }

    pub(super) fn scheduler(&self) -> &Arc<Scheduler> {
        self.device().expect("a node has found its device before it is replayed")
    }

    pub(super) fn stream(&self) -> Option<&StreamState> {
        self.stream.as_deref().map(AsRef::as_ref)
    }

    /// The same node on `scheduler`, and on the storages to which its buffers have moved.
    pub fn amended(self: &Arc<Self>, scheduler: Option<Arc<Scheduler>>) -> Result<Self> {
        // SAFETY: this node holds its operands, and a storage holds its successor.
        let follow = |operand: &mut Operand| unsafe { operand.follow_buffer() };
        self.changed(scheduler, |operands| operands.iter_mut().for_each(follow))
    }

    /// The same node with some operands, by index, at these bytes of other shared storages.
    pub fn moved<'a>(
        self: &Arc<Self>,
        moves: impl Iterator<Item = (usize, &'a Held, usize)>,
    ) -> Result<Self> {
        self.changed(self.scheduler.clone(), |operands| {
            moves.for_each(|(index, storage, start)| operands[index].move_within(storage, start));
        })
    }

    fn changed(
        self: &Arc<Self>,
        scheduler: Option<Arc<Scheduler>>,
        change: impl FnOnce(&mut [Operand]),
    ) -> Result<Self> {
        let (mut plan, refusal) = self.again();
        refusal.map_or(Ok(()), Err)?;
        change(&mut plan.operands);
        // SAFETY: both callers leave the operands in shared storages that outlive this call.
        let node = unsafe { Self::new(plan, scheduler, self.stream.clone()) }?;
        Ok(Self { _original: Some(self.clone()), ..node })
    }

    pub fn has_moved_buffers(&self) -> bool {
        self.buffers.iter().any(|held| held.successor().is_some())
    }

    /// A copy to be run while this node lives, or to be failed with the error.
    pub(super) fn again(&self) -> (NewOp, Option<Error>) {
        let mut plan = NewOp::new(self.plan().descriptor);
        let (body, refusal) = self.body().map_or_else(|error| (None, Some(error)), |it| (it, None));
        plan.copy(self.plan(), body);
        (plan, refusal)
    }

    fn body(&self) -> Result<Option<BoxedBody>> {
        let Some(body) = &*self.body.lock() else { return Ok(None) };
        match panic::catch_unwind(AssertUnwindSafe(|| body.again())) {
            Ok(Some(body)) => Ok(Some(body)),
            Ok(None) => Err(Error::new(
                ErrorKind::Unsupported,
                "cannot be recorded, because it runs once: a graph clones the by-value arguments \
                 for each replay, and one is not `Clone`; pass it in an `Arc`",
            )),
            Err(_) => Err(Error::new(ErrorKind::Panicked, "an argument panicked when cloned")),
        }
    }

    pub(super) fn is_task(&self) -> bool {
        matches!(self.plan().step, Step::Call(WorkKind::Task))
    }

    /// Whether it is not worth an operation of its own. For a task that is a guess from its past.
    pub(super) fn is_brief(&self) -> bool {
        let plan = self.plan();
        match (&plan.step, plan.program()) {
            _ if plan.dump.is_some() => false,
            (Step::Call(WorkKind::Task), _) => plan.descriptor.is_brief_task(),
            (_, Some(program)) => plan.items() <= BRIEF_ITEMS && !program.has_loops(),
            (Step::Call(_), None) => false,
            _ => plan.operands.iter().all(|operand| operand.bytes <= BRIEF_BYTES),
        }
    }
}
