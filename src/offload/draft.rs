//! An offload before its submission: its arguments are bound and checked here, once for every
//! backend.

use std::any::Any;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytemuck::Pod;
use futures::FutureExt;
use smallvec::SmallVec;

use super::checks::{check_device, resolve_grid, wrong_device};
use super::{Loan, Target, Yield};
use crate::backend::WorkKind;
use crate::backend::host::Foreign;
use crate::buffer::{Base, Data, Origin};
use crate::device::{Opening, default_device, is_default_open};
use crate::function::{Descriptor, inside_body};
use crate::profile::{Fingerprint, Phase};
use crate::schedule::{Mode, NewOp, Op, Operand, Owner, Scheduler, Step, Submission};
use crate::schedule::{Undo, Use, dropped};
use crate::support::background;
use crate::{Error, ErrorKind, Result, Stream, mirror};

/// Kept small, because each builder moves it.
pub(crate) struct Draft {
    pub plan: NewOp,
    pub target: Option<Target>,
    pub after: SmallVec<[Op; 1]>,
    /// The number of items, and the parameter that first said so.
    pub items: Option<(usize, &'static str)>,
    /// The first thing found wrong.
    pub error: Option<Error>,
    pub has_grid: bool,
    pub ignores_leases: bool,
    pub is_prepared: bool,
    pub(super) is_timed: bool,
    rare: Option<Box<Rare>>,
}

#[derive(Default)]
struct Rare {
    loans: Vec<Loan>,
    /// The device that a transfer has chosen.
    home: Option<Arc<Scheduler>>,
    opening: Option<Opening>,
    pins: Option<mirror::Pins>,
    /// What is to run first, if the draft is being recorded for a graph.
    recorded: Option<Vec<(Arc<Scheduler>, NewOp)>>,
    sent: Vec<Fingerprint>,
}

impl Draft {
    #[inline]
    #[track_caller]
    pub fn new(descriptor: &'static Descriptor) -> Self {
        Self {
            plan: NewOp::new(descriptor),
            target: None,
            after: SmallVec::new(),
            items: None,
            error: None,
            has_grid: false,
            ignores_leases: false,
            is_prepared: false,
            is_timed: false,
            rare: None,
        }
    }

    /// A draft with the name, device and outputs of `op`, and nothing to do. It is to be refused.
    pub(super) fn standing_in_for(op: &Op, undo: &Undo) -> Self {
        let mut draft = Self::new(op.plan.descriptor);
        (draft.plan.call_site, draft.plan.label) = (op.plan.call_site, op.plan.label.clone());
        draft.rare.get_or_insert_default().home = op.scheduler().cloned();
        draft.plan.inherit_outputs(undo.guardian().map_or(&op.plan.operands, |it| it.outputs()));
        draft.is_prepared = true;
        draft
    }

    pub fn lend(&mut self, loan: Loan) {
        self.rare.get_or_insert_default().loans.push(loan);
    }

    pub(super) fn sent(&mut self) -> &mut Vec<Fingerprint> {
        &mut self.rare.get_or_insert_default().sent
    }

    pub(super) fn take_sent(&mut self) -> Option<Vec<Fingerprint>> {
        self.rare.as_mut().map(|rare| std::mem::take(&mut rare.sent))
    }

    /// For a replay whose mirrors have been placed.
    pub fn hold(&mut self, pins: mirror::Pins) {
        self.rare.get_or_insert_default().pins = Some(pins);
    }

    #[cold]
    pub fn refuse(&mut self, error: Error) {
        self.error.get_or_insert(error);
    }

    /// Adds an operand that the function sees as `len` long.
    #[inline(always)]
    pub fn bind<T: Send + Sync + 'static>(&mut self, data: Data<'_, T>, len: usize, usage: Use) {
        match data {
            Data { origin: Origin::Buffer(held, start), len: elements, error: None } => {
                let bytes = start..start + elements * size_of::<T>();
                self.plan.operands.push(Operand::in_buffer(held, bytes, len, usage));
                // There is nothing in it to drop, which the optimiser cannot see.
                std::mem::forget(data);
            }
            _ => self.bind_any(data, len, usage),
        }
    }

    #[inline(never)]
    fn bind_any<T: Send + Sync + 'static>(&mut self, data: Data<'_, T>, len: usize, usage: Use) {
        let bytes = data.len * size_of::<T>();
        if usage.reads() {
            self.note_sent(&data);
        }
        if let Some(error) = data.error {
            self.refuse(error);
        }
        let mut keep = |foreign: Foreign| {
            let start = foreign.start();
            self.plan.keep(Box::new(foreign));
            Operand::on_host(start, bytes, len, usage)
        };
        let operand = match data.origin {
            Origin::Buffer(held, start) => {
                Operand::in_buffer(held, start..start + bytes, len, usage)
            }
            Origin::Vec(vec) => keep(Foreign::new(vec, |_| None, |vec| vec)),
            Origin::Foreign(foreign) => keep(foreign),
            Origin::Moved(held) => {
                let operand = Operand::in_buffer(&held, 0..bytes, len, usage);
                self.plan.keep(Box::new(held));
                operand
            }
            Origin::Borrowed(host) => {
                self.lend(Loan::staged(host, self.plan.operands.len(), usage));
                Operand::on_host(std::ptr::null_mut(), bytes, len, usage)
            }
            Origin::Spread(spread) => match spread.base {
                Base::Host(first, walk) => {
                    let host = std::ptr::slice_from_raw_parts_mut(first.cast::<T>(), data.len);
                    self.lend(Loan::staged(host, self.plan.operands.len(), usage).along(walk));
                    spread.owner.into_iter().for_each(|owner| self.plan.keep(Box::new(owner)));
                    Operand::on_host(std::ptr::null_mut(), bytes, len, usage)
                }
                Base::Buffer(held, lattice) => {
                    let message =
                        "cannot take a window of a buffer; copy it to a buffer of its own";
                    self.refuse(Error::invalid(message));
                    let mut operand = Operand::in_buffer(held, lattice.span(), len, usage);
                    operand.lattice = Some(lattice);
                    operand
                }
            },
        };
        self.plan.operands.push(operand);
    }

    pub(super) fn store<T: Pod + Send + Sync>(&mut self, target: Data<'_, T>) {
        unsafe fn copy_result<T: Pod>(output: &mut dyn Any, target: *mut u8) {
            if let Some(Some(result)) = output.downcast_ref::<Option<T>>() {
                // SAFETY: the target is one element of type `T`.
                unsafe { target.cast::<T>().write(*result) }
            }
        }
        if !matches!(self.plan.step, Step::Call(_)) || self.plan.store.is_some() {
            self.refuse(Error::invalid("has no result for `.store` to keep"));
        } else if target.len != 1 && target.error.is_none() {
            let message = format!("`.store` needs one element, and was given {}", target.len);
            self.refuse(Error::invalid(message + "; pass `&mut buffer.slice_mut(i..i + 1)`"));
        }
        self.plan.store = Some(copy_result::<T>);
        self.bind(target, 1, Use::Overwrite);
    }

    /// For a copy from borrowed memory to a buffer: if it need wait for nothing, it starts now,
    /// with the polls copying straight into the buffer. The operation then only heals the range.
    pub fn skip_staging_if_idle(&mut self) {
        let (None, true, Some(rare)) =
            (self.target.as_ref().and_then(Target::stream), self.after.is_empty(), &mut self.rare)
        else {
            return;
        };
        // SAFETY: the plan is yet to be submitted.
        let ([loan], Some((target, range))) =
            (&mut rare.loans[..], unsafe { self.plan.operands[1].buffer() })
        else {
            return;
        };
        let interruption = || dropped().during(&self.plan.origin());
        if let Some(address) = target.begin_host_write(range, interruption) {
            // SAFETY: the range is borrowed exclusively, and nothing is pending on it.
            unsafe { loan.redirect(address) };
            self.plan.step = Step::Wait;
            self.plan.operands.remove(0);
        }
    }

    /// Has a device run `plan` first, as bookkeeping whose failure shows as poison.
    ///
    /// # Safety
    /// The draft borrows or keeps the plan's operands as it does its own.
    pub unsafe fn precede(&mut self, scheduler: &Arc<Scheduler>, mut plan: NewOp) {
        plan.call_site = self.plan.call_site;
        if let Some(recorded) = self.rare.as_mut().and_then(|rare| rare.recorded.as_mut()) {
            return recorded.push((scheduler.clone(), plan));
        }
        if mirror::is_host(scheduler) {
            let draft = Self { plan, ignores_leases: true, ..Self::new(self.plan.descriptor) };
            // SAFETY: the caller's promise is the same.
            return drop(unsafe { draft.submit(Mode::Internal) });
        }
        // SAFETY: the caller's promise is the same.
        unsafe { scheduler.submit_chore(plan) };
    }

    pub(super) fn begin_recording(&mut self) {
        self.rare.get_or_insert_default().recorded = Some(Vec::new());
    }

    pub(super) fn take_recorded(&mut self) -> Vec<(Arc<Scheduler>, NewOp)> {
        self.rare.as_mut().and_then(|rare| rare.recorded.take()).unwrap_or_default()
    }

    /// Chooses the device, unless `.on` does.
    pub fn settle_on(&mut self, scheduler: &Arc<Scheduler>) {
        self.rare.get_or_insert_default().home = Some(scheduler.clone());
    }

    /// Settles the device of a transfer. `.on` must agree.
    pub fn require_device(&mut self, scheduler: &Arc<Scheduler>) -> Result<()> {
        match self.target.as_ref().map(|target| target.device().scheduler()) {
            Some(named) if !Arc::ptr_eq(named, scheduler) && !mirror::is_host(scheduler) => {
                return Err(wrong_device(scheduler, named));
            }
            Some(_) => {}
            None => self.settle_on(scheduler),
        }
        Ok(())
    }

    #[inline]
    pub fn stream(&self) -> Option<&Stream> {
        self.target.as_ref()?.stream()
    }

    #[inline]
    pub(super) fn writes_back(&self) -> bool {
        self.rare.as_ref().is_some_and(|rare| rare.loans.iter().any(|loan| loan.writes_back))
    }

    #[inline]
    pub(super) fn take_write_backs(&mut self) -> Vec<Loan> {
        let Self { rare: Some(rare), error: None, .. } = self else { return Vec::new() };
        rare.loans.extract_if(.., |loan| loan.writes_back).collect()
    }

    /// Waits for the default device to open, if this offload is to run there.
    #[inline]
    pub(super) fn poll_device(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let is_known = is_default_open() || self.is_prepared || self.named_scheduler().is_some();
        if is_known { Poll::Ready(()) } else { self.poll_opening(cx) }
    }

    #[cold]
    fn poll_opening(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if let Err(opening) = default_device() {
            let opening = self.rare.get_or_insert_default().opening.get_or_insert(opening);
            ready!(opening.poll_unpin(cx)).err().into_iter().for_each(|error| self.refuse(error));
            self.lap(Phase::StartUp);
        }
        Poll::Ready(())
    }

    /// Checks, allocates, and copies up to `budget` borrowed bytes. Says whether it is ready.
    #[inline]
    pub(super) fn prepare<T>(&mut self, yields: &mut Yield<T>, mut budget: usize) -> bool {
        if !std::mem::replace(&mut self.is_prepared, true) {
            if let Err(error) = self.check() {
                self.refuse(error);
            }
            if let Yield::Delivered(delivery) = yields
                && self.error.is_none()
            {
                delivery.prepare(self).unwrap_or_else(|error| self.refuse(error));
                self.lap(Phase::Allocation);
            }
            #[cfg(feature = "process")]
            if self.rare.as_ref().is_some_and(|rare| !rare.loans.is_empty()) {
                self.stage_on_device();
            }
        }
        let Self { rare: Some(rare), plan, error, .. } = self else { return true };
        // SAFETY: the plan is yet to be submitted.
        if !rare.loans.is_empty() && unsafe { plan.buffers() }.any(|(it, ..)| it.is_contested()) {
            budget = usize::MAX;
        }
        let has_failed = error.is_some();
        let is_ready = has_failed
            || rare.loans.iter_mut().all(|loan| {
                // SAFETY: this is called from the offload, which has the borrows.
                let copied = unsafe { loan.copy_in(plan, &mut budget) };
                copied.map_err(|failure| *error = Some(failure)).unwrap_or(true)
            });
        if let Some(probe) = plan.probe().filter(|_| is_ready && !has_failed) {
            Loan::note(&rare.loans, probe);
        }
        is_ready
    }

    #[cfg(feature = "process")]
    fn stage_on_device(&mut self) {
        let device = self.open_scheduler().filter(|_| self.error.is_none());
        if let (Some(device), Some(rare)) = (device, &mut self.rare) {
            rare.loans.iter_mut().for_each(|loan| loan.stage_on(&device, &mut self.plan));
        }
    }

    #[inline]
    fn check(&mut self) -> Result<()> {
        if inside_body() {
            let message = "was offloaded from inside an offloaded body; call `::local` instead";
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        let is_recorded = self.rare.as_ref().is_some_and(|it| it.recorded.is_some());
        if matches!(self.plan.step, Step::Call(WorkKind::Kernel | WorkKind::Parallel)) {
            self.plan.grid = resolve_grid(self.has_grid.then_some(self.plan.grid), self.items)?;
            self.plan.choose_fusion(is_recorded);
        } else if self.has_grid {
            return Err(Error::invalid("has no items, so `.grid` means nothing"));
        }
        if self.plan.dump.is_some() {
            self.plan.choose_dumping(is_recorded);
        }
        self.consult_pool(is_recorded)
    }

    /// The scheduler of the device that `.on` names, else of the first buffer. A mirror
    /// is on no device, and the host runs its transfers.
    #[inline]
    pub(super) fn named_scheduler(&self) -> Option<&Arc<Scheduler>> {
        let chosen = || self.rare.as_ref()?.home.as_ref();
        let of_buffer = || {
            // SAFETY: the plan is yet to be submitted.
            let storages = || unsafe { self.plan.buffers() }.map(|(storage, ..)| storage);
            let of_transfer =
                || storages().next().filter(|_| !matches!(self.plan.step, Step::Call(_)));
            storages().find(|it| !it.is_mirror()).or_else(of_transfer).map(|it| &it.scheduler)
        };
        self.target.as_ref().map(|it| it.device().scheduler()).or_else(chosen).or_else(of_buffer)
    }

    fn open_scheduler(&self) -> Option<Arc<Scheduler>> {
        let default = || default_device().ok().map(|device| device.scheduler().clone());
        self.named_scheduler().cloned().or_else(default)
    }

    /// The device that is to run it, if that is open. The draft is refused if it does not fit.
    pub fn checked_device(&mut self) -> Option<Arc<Scheduler>> {
        let scheduler = self.open_scheduler()?;
        self.error = self.error.take().or_else(|| check_device(&self.plan, &scheduler).err());
        Some(scheduler)
    }

    /// # Safety
    /// The offload's borrows have not ended.
    #[inline]
    pub unsafe fn submit(mut self, mode: Mode) -> (Owner, Undo) {
        // SAFETY: the plan is yet to be submitted, and the caller's promise is the same.
        unsafe {
            if let Some(pins) = self.rare.as_mut().and_then(|rare| rare.pins.take()) {
                return pins.submit(self, mode);
            }
            if self.plan.buffers().any(|(storage, ..)| storage.is_mirror()) {
                return mirror::submit(self, mode);
            }
            self.submit_as_bound(mode)
        }
    }

    /// # Safety
    /// As for [`submit`](Self::submit), and no mirror's copies need be brought up to date.
    #[inline(always)]
    pub unsafe fn submit_as_bound(self, mode: Mode) -> (Owner, Undo) {
        let scheduler = self
            .named_scheduler()
            .cloned()
            .map_or_else(|| default_device().map(|device| device.scheduler().clone()), Ok);
        let Self { plan, target, after, error, ignores_leases, .. } = self;
        let scheduler = match scheduler {
            Ok(scheduler) => scheduler,
            Err(opening) => {
                let owner = Owner::new(plan.share_homeless(), mode);
                submit_when_open(owner.op().clone(), opening, after.into_vec(), error);
                return (owner, Undo::default());
            }
        };
        let validity = error.map_or_else(|| check_device(&plan, &scheduler), Err);
        let stream = target.as_ref().and_then(Target::stream).map(Stream::state);
        let owner = Owner::new(scheduler.adopt(plan, stream), mode);
        let scheduler = owner.op().scheduler().expect("it has been adopted");
        let submission = Submission { mode, stream, after: &after, validity, ignores_leases };
        // SAFETY: the caller's promise is the same.
        let undo = unsafe { scheduler.submit(owner.op(), submission) };
        (owner, undo)
    }
}

/// For a signal to a default device that is still opening. With no buffer and no stream, it
/// has no place in any order to lose by waiting.
#[cold]
fn submit_when_open(op: Op, opening: Opening, after: Vec<Op>, error: Option<Error>) {
    let runtime = match error.map_or_else(background::runtime, Err) {
        Ok(runtime) => runtime,
        Err(error) => return op.refuse_homeless(error),
    };
    runtime.spawn(async move {
        let scheduler = match opening.await {
            Ok(device) => device.scheduler(),
            Err(error) => return op.refuse_homeless(error),
        };
        op.probe().inspect(|probe| probe.lap(Phase::StartUp));
        let validity = check_device(&op.plan, scheduler);
        let (mode, after) = (Mode::Signalled, &after[..]);
        let submission = Submission { mode, stream: None, after, validity, ignores_leases: false };
        // SAFETY: all its operands are host memory that its plan keeps.
        unsafe { scheduler.submit(&op, submission) };
    });
}
