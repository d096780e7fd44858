//! One launch on one device for a call of the dealer's, and whether another may follow it.
//!
//! An attempt works in the call's own regions, which the call has reserved (rule 2). So the call
//! ends only once every attempt has *landed*: its device, even a lost one, has let go of it.

use std::alloc::Layout;
use std::future::poll_fn;
use std::ops::Range;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use super::dealer::{Brief, Dealt};
use super::lend::lend;
use super::roster::Roster;
use crate::backend::host::HostBlock;
use crate::backend::{Access, Running};
use crate::function::{BoxedBody, TaskCall, named, run_within_body};
use crate::kernel::Slot;
use crate::mirror::{Wish, submit_part};
use crate::schedule::{NewOp, Node, Op, Operand, Owner, Scheduler, State, Step, Use, Watch};
use crate::{Error, ErrorKind, Result};

/// One of a call's regions, in the host's memory.
#[derive(Clone, Copy)]
pub(super) struct Region {
    pub start: *mut u8,
    pub bytes: usize,
    pub len: usize,
    pub usage: Use,
}

// SAFETY: the elements of every region are `Send + Sync`.
unsafe impl Send for Region {}
// SAFETY: as above.
unsafe impl Sync for Region {}

impl Region {
    pub fn operand(self) -> Operand {
        Operand::on_host(self.start, self.bytes, self.len, self.usage)
    }
}

/// A call that the dealer has started.
pub(super) struct Job {
    pub running: Running,
    pub op: Op,
    pub brief: Box<Brief>,
    pub regions: Vec<Region>,
}

/// What follows an attempt.
pub(super) enum Verdict {
    Final(Result<()>),
    /// Its inputs are intact, or can be made so.
    Again {
        error: Error,
        /// If not, nothing has run, and no retry is spent.
        is_retry: bool,
        /// Whether the device cannot run this call at all.
        is_unable: bool,
    },
}

impl Job {
    pub fn new(mut running: Running) -> Self {
        let regions = running.regions().map(|region| Region {
            start: region.place.host_address().expect("the dealer works in the host's memory"),
            bytes: region.bytes,
            len: region.len,
            usage: match region.access {
                Access::Read => Use::Read,
                Access::Update => Use::Update,
                Access::Overwrite => Use::Overwrite,
            },
        });
        let (regions, op) = (regions.collect(), Node::of(running.command()));
        let brief = dealt(&mut running).brief.take().expect("a call starts once");
        Self { running, op, brief, regions }
    }

    pub fn dealt(&mut self) -> &mut Dealt {
        dealt(&mut self.running)
    }

    pub fn is_cancelled(&self) -> bool {
        self.running.is_cancelled()
    }

    pub fn suits(&self, member: usize) -> bool {
        self.brief.needs.are_met_by(self.brief.roster.devices()[member].info())
    }

    /// Sees that there are so many copies of the call, for [`plan`](Self::plan) to take.
    pub async fn stock(&mut self, count: usize) -> Result<()> {
        let missing = count.saturating_sub(self.brief.spares.len());
        let copy = move |call: &mut BoxedBody| {
            Vec::from_iter((0..missing).map(|_| call.again().expect("the route has checked")))
        };
        let call = &mut dealt(&mut self.running).call;
        let copies = if missing > 0 && call.is_costly_to_repeat() {
            let stand_in: BoxedBody =
                smallbox::smallbox!(TaskCall::new((), |_: &[Slot], ()| ((), None)));
            let lent = std::mem::replace(call, stand_in);
            let (lent, copies) = lend(&self.brief.host, named!("pool clone"), lent, copy).await;
            *call = lent;
            copies
        } else {
            run_within_body(|| copy(call))
        };
        self.brief.spares.extend(copies?);
        Ok(())
    }

    /// A plan without operands, whose body is a wrapped copy of the call.
    pub fn plan(&mut self, wrap: impl FnOnce(BoxedBody) -> BoxedBody) -> NewOp {
        NewOp::standing_for(&self.op, wrap(self.brief.spares.pop().expect("it has been stocked")))
    }

    /// Submits `plan`. `wishes` has, for each region, the bytes that its operand stands for, and
    /// whether the device will want them again.
    ///
    /// # Safety
    /// The operands are host memory that is the attempt's until it has landed.
    pub unsafe fn attempt(
        &self,
        member: usize,
        plan: NewOp,
        wishes: &[(Range<usize>, bool)],
    ) -> Result<Attempt> {
        let Brief { roster, host, retries, readings, .. } = &*self.brief;
        let updated = plan.operands.iter().filter(|it| *retries > 0 && it.usage == Use::Update);
        let backups: Vec<_> = updated.map(Backup::of).collect::<Result<_>>()?;
        // SAFETY: the backups are the attempt's too.
        let saves = Vec::from_iter(backups.iter().map(|it| unsafe { it.copy(host, false) }));
        let wishes = Vec::from_iter(readings.iter().map(|&(operand, ref reading)| {
            let (bytes, may_copy) = wishes[operand].clone();
            Wish { operand, reading, bytes, may_copy }
        }));
        let (device, roster, host) = (roster.scheduler(member), roster.clone(), host.clone());
        let follow = |op: &Op| saves.iter().for_each(|save| op.hold_behind(save, true));
        let began = now(device);
        roster.begin_attempt(member);
        // SAFETY: the caller's promise is the same.
        let owner = unsafe { submit_part(plan, device, &wishes, follow) };
        owner.op().hurry();
        Ok(Attempt { member, owner, began, backups, saves, roster, host })
    }

    /// For an attempt that is decided, after so many failures of the same items. If the failure of
    /// the whole call is certain and known, it is made known at once.
    pub fn judge(&self, attempt: &Attempt, failures: u32) -> Verdict {
        let op = attempt.op();
        let Err(error) = op.observe() else { return Verdict::Final(Ok(())) };
        let refusal = self.brief.roster.scheduler(attempt.member).refusal();
        // The call's own inputs were sound, so poison comes of a failed move to the device.
        let (kind, error) = (error.kind(), error.first_cause().clone());
        let is_the_devices = match kind {
            ErrorKind::DeviceLost | ErrorKind::Crashed | ErrorKind::Unavailable => true,
            ErrorKind::OutOfMemory | ErrorKind::Poisoned => true,
            ErrorKind::Cancelled => refusal.is_some(),
            _ => false,
        };
        let is_unable = kind == ErrorKind::Unsupported;
        let is_intact = self.brief.retries > 0
            || !op.has_started()
            || op.plan.operands.iter().all(|it| it.usage != Use::Update);
        let never_ran = is_unable || (refusal.is_some() && !op.has_started());
        let error = refusal.filter(|_| kind == ErrorKind::Cancelled).unwrap_or(error);
        if !self.is_cancelled()
            && is_intact
            && (never_ran || (is_the_devices && failures < self.brief.retries))
        {
            return Verdict::Again { error, is_retry: !never_ran, is_unable };
        }
        if is_the_devices {
            self.op.abort(error.clone());
        }
        Verdict::Final(Err(error))
    }

    /// Lets go of the devices and the mirrors. Every attempt has landed.
    pub async fn end(mut self) -> Running {
        let readings = std::mem::take(&mut self.brief.readings);
        for moving in Vec::from_iter(readings.iter().flat_map(|(_, reading)| reading.moves())) {
            let _ = until_done(moving).await;
        }
        // The spares are dropped as the call's own arguments are.
        dealt(&mut self.running).brief = Some(self.brief);
        self.running
    }
}

pub(super) fn dealt(running: &mut Running) -> &mut Dealt {
    // SAFETY: the body is this started command's alone, and `&mut` lends it once.
    let body = running.command().operation().body().map(|mut body| unsafe { body.as_mut() });
    let dealt = body.and_then(|body| body.pooled()?.downcast_mut());
    dealt.expect("the dealer is given only what its pool has routed")
}

pub(super) struct Attempt {
    pub member: usize,
    pub owner: Owner,
    began: Duration,
    backups: Vec<Backup>,
    saves: Vec<Op>,
    roster: Arc<Roster>,
    host: Arc<Scheduler>,
}

impl Attempt {
    pub fn op(&self) -> &Op {
        self.owner.op()
    }

    pub fn poll_decided(&self, cx: &Context<'_>) -> Poll<()> {
        self.owner.poll(cx, State::is_decided)
    }

    pub fn elapsed(&self) -> Duration {
        now(self.roster.scheduler(self.member)).saturating_sub(self.began)
    }

    /// Waits until nothing uses its memory, having put back what it updated if that is wanted.
    pub async fn land(&mut self, restores: bool) -> Result<()> {
        poll_fn(|cx| self.owner.poll(cx, State::is_done)).await;
        self.roster.end_attempt(self.member);
        let mut outcome = Ok(());
        for (save, backup) in
            std::mem::take(&mut self.saves).into_iter().zip(self.backups.drain(..))
        {
            outcome = outcome.and(until_done(save).await);
            if restores && outcome.is_ok() && self.owner.op().has_started() {
                // SAFETY: the memory is still the attempt's, and the backup is whole.
                outcome = until_done(unsafe { backup.copy(&self.host, true) }).await;
            }
        }
        outcome
    }
}

/// What a region held before an attempt.
struct Backup {
    of: Operand,
    block: HostBlock,
}

impl Backup {
    fn of(operand: &Operand) -> Result<Self> {
        let layout = Layout::array::<u8>(operand.bytes).expect("the region is as large");
        Ok(Self { of: operand.clone(), block: HostBlock::new(layout, 1)? })
    }

    /// # Safety
    /// Nothing else uses the region or the backup until the copy is done.
    unsafe fn copy(&self, host: &Arc<Scheduler>, is_back: bool) -> Op {
        let kept = Operand::on_host(self.block.start(), self.of.bytes, 0, Use::Read);
        let [mut from, mut to] = [self.of.clone(), kept];
        if is_back {
            std::mem::swap(&mut from, &mut to);
        }
        (from.usage, to.usage) = (Use::Read, Use::Overwrite);
        let mut plan = NewOp::new(named!("pool backup"));
        plan.step = Step::Copy;
        plan.operands.extend([from, to]);
        // SAFETY: the caller's promise is the same.
        unsafe { submit_part(plan, host, &[], |_| ()) }.op().clone()
    }
}

pub(super) async fn until_done(op: Op) -> Result<()> {
    let mut watch = Watch::new(op);
    poll_fn(|cx| watch.poll(cx, State::is_done)).await;
    watch.op().observe()
}

/// Only differences between readings for one device mean anything.
fn now(device: &Scheduler) -> Duration {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    device.backend.built_in().virtual_clock().map_or_else(|| START.elapsed(), |clock| clock())
}
