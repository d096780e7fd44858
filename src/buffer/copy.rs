//! Transfers that write a buffer.

use std::marker::PhantomData;
use std::ops::Range;
use std::panic::Location;
use std::sync::Arc;

use bytemuck::Pod;

use super::create::layout_of;
use super::{CallSite, Data, Input, Origin, Span, named, strided};
use crate::backend::host::{Foreign, HostBlock};
use crate::function::Descriptor;
use crate::offload::{Delivery, Draft, Yield};
use crate::schedule::{Held, Memory, Mode, NewOp, Operand, Owner, Scheduler, Step, Storage, Use};
use crate::{Error, Offload, Result, Signal};

/// The target came from an exclusive borrow, here and below.
#[track_caller]
pub(super) fn fill<T: Pod + Send + Sync>(target: Data<'_, T>, value: T) -> Offload<'_, ()> {
    let mut draft = Draft::new(named!("fill"));
    strided::bind(&mut draft, target, Use::Overwrite);
    draft.plan.step = Step::Fill(bytemuck::bytes_of(&value).into());
    let yields = match draft.plan.is_strided() {
        true => Yield::Delivered(Box::new(strided::Filling(value))),
        false => Yield::nothing(),
    };
    // SAFETY: the target is borrowed exclusively.
    unsafe { Offload::new(draft, yields) }
}

#[track_caller]
pub(super) fn copy<'a, T: Pod + Send + Sync>(
    name: &'static Descriptor,
    source: Data<'a, T>,
    target: Data<'a, T>,
) -> Offload<'a, ()> {
    let (draft, copying) = draft_copy(name, source, target);
    // SAFETY: the source is borrowed for `'a`, and the target exclusively.
    unsafe { Offload::new(draft, Yield::Delivered(Box::new(Replacing(copying)))) }
}

/// A `write` whose target has been found writable, and whose only lease is the caller's own.
#[track_caller]
pub(super) fn write_leased<T: Pod + Send + Sync>(
    elements: Vec<T>,
    target: Span<'_, T>,
) -> Offload<'_, ()> {
    let (mut draft, copying) =
        draft_copy(named!("write"), elements.into_data(), target.into_data());
    draft.ignores_leases = true;
    // SAFETY: the target is borrowed exclusively, and nobody can have mapped it.
    unsafe { Offload::new(draft, Yield::Delivered(Box::new(Replacing(copying)))) }
}

/// The source and the target are parts of one buffer.
#[track_caller]
pub(super) fn copy_within<'a, T: Pod + Send + Sync>(
    name: &'static Descriptor,
    source: Data<'a, T>,
    target: Data<'a, T>,
) -> Offload<'a, ()> {
    let (mut draft, copying) = draft_copy(name, source, target);
    // SAFETY: both are borrowed exclusively for `'a`, and it runs only if they are apart.
    unsafe {
        if let Err(overlap) = strided::check_apart(&draft.plan.operands[0], &draft.plan.operands[1])
        {
            draft.refuse(overlap);
        }
        Offload::new(draft, Yield::Delivered(Box::new(Replacing(copying))))
    }
}

#[track_caller]
fn draft_copy<T: Pod + Send + Sync>(
    name: &'static Descriptor,
    source: Data<'_, T>,
    target: Data<'_, T>,
) -> (Draft, Copying<T>) {
    let (mut draft, mismatch) = (Draft::new(name), strided::mismatch(&source, &target));
    let copying = Copying::from(source, &mut draft);
    strided::bind(&mut draft, target, Use::Overwrite);
    mismatch.into_iter().for_each(|mismatch| draft.refuse(mismatch));
    (draft, copying)
}

#[track_caller]
pub(super) fn clear_poison<T>(target: Span<'_, T>) -> Signal<()> {
    let bytes = if target.error.is_none() { target.bytes() } else { 0..0 };
    let owner = mark(named!("clear_poison"), target.held, bytes, target.error, Location::caller());
    Signal::new(owner, Yield::nothing())
}

/// Heals bytes that are borrowed exclusively, or poisons them, for work submitted from now on.
pub(super) fn mark(
    name: &'static Descriptor,
    held: &Held,
    bytes: Range<usize>,
    poison: Option<Error>,
    site: CallSite,
) -> Owner {
    let mut draft = Draft::new(name);
    draft.plan.call_site = site;
    draft.plan.operands.push(Operand::in_buffer(held, bytes, 0, Use::Overwrite));
    (draft.error, draft.ignores_leases) = (poison, true);
    // SAFETY: the caller has the borrow.
    unsafe { draft.submit(Mode::Internal) }.0
}

pub(super) fn copy_plan(name: &'static Descriptor, operands: [Operand; 2]) -> NewOp {
    let mut plan = NewOp::new(name);
    plan.step = Step::Copy;
    plan.operands.extend(operands);
    plan
}

/// A copy from the first operand of a draft to its second, which is a buffer's.
pub(super) struct Copying<T> {
    consumed: Option<Consumed>,
    elements: PhantomData<T>,
}

/// A source that was passed by value, to be handed back on failure.
enum Consumed {
    /// With its length.
    Vec(Arc<HostBlock>, usize),
    Foreign(Arc<Foreign>),
    Spread(strided::Owner),
}

impl<T: Pod + Send + Sync> Copying<T> {
    pub fn from(mut source: Data<'_, T>, draft: &mut Draft) -> Self {
        draft.plan.step = Step::Copy;
        if matches!(source.origin, Origin::Vec(_) | Origin::Foreign(_)) {
            draft.note_sent(&source);
        }
        let mut read_in_place = |start, kept| {
            let bytes = source.len * size_of::<T>();
            draft.plan.operands.push(Operand::on_host(start, bytes, 0, Use::Read));
            draft.plan.keep(kept);
        };
        let consumed = match source.origin {
            Origin::Vec(vec) => {
                let block = Arc::new(HostBlock::from_vec(vec));
                read_in_place(block.start(), Box::new(block.clone()));
                Some(Consumed::Vec(block, source.len))
            }
            Origin::Foreign(foreign) => {
                let foreign = Arc::new(foreign);
                read_in_place(foreign.start(), Box::new(foreign.clone()));
                Some(Consumed::Foreign(foreign))
            }
            ref mut origin => {
                let owner = if let Origin::Spread(it) = origin { it.owner.take() } else { None };
                strided::bind(draft, source, Use::Read);
                owner.map(Consumed::Spread)
            }
        };
        Self { consumed, elements: PhantomData }
    }

    pub fn hand_back(self, error: Error) -> Error {
        match self.consumed {
            // SAFETY: the block is the `Vec` that it was made of. If the operation still has it,
            // it is only reading.
            Some(Consumed::Vec(block, len)) => error.handing_back(unsafe {
                Arc::try_unwrap(block)
                    .map_or_else(|block| block.to_vec::<T>(len), |block| block.into_vec(len))
            }),
            Some(Consumed::Foreign(foreign)) => match Arc::into_inner(foreign) {
                Some(foreign) => foreign.hand_back(error),
                None => error,
            },
            Some(Consumed::Spread(owner)) => owner.hand_back(error),
            None => error,
        }
    }

    /// Chooses who runs the copy, and how.
    ///
    /// Between two devices that is the one with its own memory, if the other has none; else the
    /// target's, from host memory that the source's device fills first, unless it reaches the
    /// source. A window is always packed or unpacked where it is, so that only its own elements
    /// travel.
    pub fn prepare(&mut self, draft: &mut Draft) -> Result<()> {
        let [from, to] = [0, 1].map(|at| &draft.plan.operands[at]);
        // SAFETY: the draft is yet to be submitted.
        let (source, target) = unsafe { (from.buffer(), to.buffer()) };
        let Some((target, _)) = target else { return Ok(()) };
        let source = source.map(|(source, _)| source);
        let is_on_host = [source.is_none_or(is_on_host), is_on_host(target)];
        let is_strided = [from, to].map(|operand| operand.lattice.is_some());
        let foreign = source.filter(|it| !Arc::ptr_eq(&it.scheduler, &target.scheduler));

        let named = draft.target.as_ref().map(|named| named.device().scheduler());
        let runs_on_source = |source: &&Storage| {
            let is_wanted = named.map_or(!is_on_host[0], |it| Arc::ptr_eq(it, &source.scheduler));
            is_wanted && is_on_host[1] && !is_strided[1]
        };
        let is_read_in_place = |source: &Storage| match is_strided {
            [false, false] if !is_on_host[1] => source.is_in_reach_of(&target.scheduler),
            _ => is_on_host[0] && !is_strided[0],
        };
        let (runner, must_bounce) = match foreign.filter(runs_on_source) {
            Some(source) => (&source.scheduler, false),
            None => (&target.scheduler, foreign.is_some_and(|source| !is_read_in_place(source))),
        };
        let has_window_on_host =
            (0..2).any(|it| is_strided[it] && is_on_host[it] && !is_on_host[1 - it]);
        draft.require_device(runner)?;
        // SAFETY: the draft is yet to be submitted.
        unsafe {
            if let Some(source) = source.filter(|_| must_bounce || has_window_on_host) {
                bounce::<T>(draft, &source.scheduler)?;
            }
            strided::choose_step(&mut draft.plan, runner);
        }
        Ok(())
    }
}

fn is_on_host(storage: &Storage) -> bool {
    storage.host_address().is_some()
}

/// Has the source's device pack it into host memory, which the draft then reads instead.
///
/// # Safety
/// The draft is yet to be submitted.
unsafe fn bounce<T>(draft: &mut Draft, scheduler: &Arc<Scheduler>) -> Result<()> {
    // SAFETY: the caller's promise is the same.
    unsafe { draft.plan.operands[0].check_access() }?;
    let bytes = draft.plan.operands[0].packed_bytes();
    let block = HostBlock::new(layout_of::<T>(bytes / size_of::<T>().max(1)), size_of::<T>())?;
    let bounce = Held::new(scheduler, Memory::Host(block), bytes, None);
    let of_bounce = |usage| Operand::in_buffer(&bounce, 0..bytes, 0, usage);
    let from = std::mem::replace(&mut draft.plan.operands[0], of_bounce(Use::Read));
    let mut packing = copy_plan(named!("copy_from"), [from, of_bounce(Use::Overwrite)]);
    // SAFETY: the source is borrowed, and the draft keeps the bounce block, which is its own.
    unsafe {
        strided::choose_step(&mut packing, scheduler);
        draft.precede(scheduler, packing);
    }
    draft.plan.keep(Box::new(bounce));
    Ok(())
}

/// A copy over a buffer that exists already.
struct Replacing<T>(Copying<T>);

impl<T: Pod + Send + Sync> Delivery<()> for Replacing<T> {
    fn prepare(&mut self, draft: &mut Draft) -> Result<()> {
        self.0.prepare(draft)?;
        if matches!(draft.plan.step, Step::Copy) {
            draft.skip_staging_if_idle();
        }
        Ok(())
    }

    fn is_recordable(&self) -> bool {
        true
    }

    fn deliver(self: Box<Self>, outcome: Result<()>) -> Result<()> {
        outcome.map_err(|error| self.0.hand_back(error))
    }
}
