//! Transfers that write a buffer.

use std::marker::PhantomData;
use std::sync::Arc;

use bytemuck::Pod;

use super::create::layout_of;
use super::{Data, Origin, Span, named};
use crate::backend::host::HostBlock;
use crate::function::Descriptor;
use crate::offload::{Delivery, Draft, Yield};
use crate::schedule::{
    Held, Memory, Mode, NewOp, Operand, Owner, Scheduler, Step, Submission, Use,
};
use crate::{Error, Offload, Result, Signal};

#[track_caller]
pub(super) fn fill<T: Pod + Send + Sync>(target: Span<'_, T>, value: T) -> Offload<'_, ()> {
    let mut draft = Draft::new(named!("fill"));
    draft.plan.step = Step::Fill(bytemuck::bytes_of(&value).into());
    draft.bind(target.into_data(), 0, Use::Overwrite);
    // SAFETY: the span came from an exclusive borrow.
    unsafe { Offload::new(draft, Yield::nothing()) }
}

#[track_caller]
pub(super) fn copy<'a, T: Pod + Send + Sync>(
    name: &'static Descriptor,
    source: Data<'a, T>,
    target: Span<'a, T>,
) -> Offload<'a, ()> {
    let mut draft = Draft::new(name);
    let (from, to) = (source.len, target.len);
    let copying = Copying::from(source, &mut draft);
    draft.bind(target.into_data(), 0, Use::Overwrite);
    if from != to {
        draft.refuse(unequal_lengths(from, to));
    }
    // SAFETY: the source is borrowed for `'a`, and the span came from an exclusive borrow.
    unsafe { Offload::new(draft, Yield::Delivered(Box::new(Replacing(copying)))) }
}

pub(super) fn unequal_lengths(from: usize, to: usize) -> Error {
    Error::invalid(format!("cannot copy {from} elements over {to}"))
}

#[track_caller]
pub(super) fn clear_poison<T>(target: Span<'_, T>) -> Signal<()> {
    let mut plan = NewOp::new(named!("clear_poison"));
    if target.error.is_none() {
        plan.operands.push(Operand::in_buffer(target.held, target.bytes(), 0, Use::Overwrite));
    }
    let owner = Owner::new(target.held.scheduler.clone().adopt(plan, None), Mode::Internal);
    let validity = target.error.map_or(Ok(()), Err);
    // SAFETY: the span came from an exclusive borrow.
    unsafe {
        target.held.scheduler.submit(owner.op(), Submission { validity, ..Submission::internal() })
    };
    Signal::new(owner, Yield::nothing())
}

fn copy_plan(name: &'static Descriptor, operands: [Operand; 2]) -> NewOp {
    let mut plan = NewOp::new(name);
    plan.step = Step::Copy;
    plan.operands.extend(operands);
    plan
}

/// Submits bookkeeping that nobody awaits. A failure shows as poison.
///
/// # Safety
/// The operands are alive, those on the host are owned by `kept`, and no conflicting work is
/// being submitted.
pub(super) unsafe fn internally(
    name: &'static Descriptor,
    scheduler: &Arc<Scheduler>,
    operands: [Operand; 2],
    kept: Option<Box<dyn Send>>,
) {
    let mut plan = copy_plan(name, operands);
    kept.into_iter().for_each(|kept| plan.keep(kept));
    // SAFETY: the caller's promise is the same.
    unsafe { scheduler.submit(&scheduler.clone().adopt(plan, None), Submission::internal()) };
}

/// A copy from the first operand of a draft to its second, which is a buffer's.
pub(super) struct Copying<T> {
    /// The `Vec` being copied, and its length, to be handed back on failure.
    vec: Option<(Arc<HostBlock>, usize)>,
    elements: PhantomData<T>,
}

impl<T: Pod + Send + Sync> Copying<T> {
    pub fn from(source: Data<'_, T>, draft: &mut Draft) -> Self {
        draft.plan.step = Step::Copy;
        let Origin::Vec(vec) = source.origin else {
            draft.bind(source, 0, Use::Read);
            return Self { vec: None, elements: PhantomData };
        };
        let block = Arc::new(HostBlock::from_vec(vec));
        let bytes = source.len * size_of::<T>();
        draft.plan.operands.push(Operand::on_host(block.start(), bytes, 0, Use::Read));
        draft.plan.keep(Box::new(block.clone()));
        Self { vec: Some((block, source.len)), elements: PhantomData }
    }

    pub fn hand_back(self, error: Error) -> Error {
        let Some((block, len)) = self.vec else { return error };
        // SAFETY: the block is the `Vec` that it was made of. If the operation still has it,
        // it is only reading.
        error.handing_back(unsafe {
            Arc::try_unwrap(block)
                .map_or_else(|block| block.to_vec::<T>(len), |block| block.into_vec(len))
        })
    }

    /// Chooses who runs a copy between two devices: the one with its own memory, if the other
    /// has none; else the target's, from host memory that the source's device fills first.
    pub fn prepare(&mut self, draft: &mut Draft) -> Result<()> {
        let operands = &mut draft.plan.operands;
        // SAFETY: the draft is yet to be submitted.
        let (source, target) = unsafe { (operands[0].buffer(), operands[1].buffer()) };
        let Some((target, _)) = target else { return Ok(()) };
        let Some((source, range)) =
            source.filter(|(it, _)| !Arc::ptr_eq(&it.scheduler, &target.scheduler))
        else {
            return draft.require_device(&target.scheduler);
        };
        let named = draft.target.as_ref().map(|named| named.device().scheduler());
        let source_may_run = target.host_address().is_some();
        let runs_on_source = match named {
            Some(named) => source_may_run && Arc::ptr_eq(named, &source.scheduler),
            None => source_may_run && source.host_address().is_none(),
        };
        if runs_on_source {
            return draft.require_device(&source.scheduler);
        }
        draft.require_device(&target.scheduler)?;
        if source.host_address().is_none() {
            source.check_leases(range.clone(), false)?;
            let bytes = range.len();
            let block = HostBlock::new(layout_of::<u8>(bytes), 1)?;
            let bounce = Held::new(&source.scheduler, Memory::Host(block), bytes, None);
            let of_bounce = |usage| Operand::in_buffer(&bounce, 0..bytes, 0, usage);
            let from = std::mem::replace(&mut draft.plan.operands[0], of_bounce(Use::Read));
            let download = copy_plan(named!("copy_from"), [from, of_bounce(Use::Overwrite)]);
            // SAFETY: the source is borrowed, and the draft keeps the bounce block, which is its own.
            unsafe { draft.precede(&source.scheduler, download) };
            draft.plan.keep(Box::new(bounce));
        }
        Ok(())
    }
}

/// A copy over a buffer that exists already.
struct Replacing<T>(Copying<T>);

impl<T: Pod + Send + Sync> Delivery<()> for Replacing<T> {
    fn prepare(&mut self, draft: &mut Draft) -> Result<()> {
        self.0.prepare(draft).map(|()| draft.skip_staging_if_idle())
    }

    fn is_recordable(&self) -> bool {
        true
    }

    fn deliver(self: Box<Self>, outcome: Result<()>) -> Result<()> {
        outcome.map_err(|error| self.0.hand_back(error))
    }
}
