//! Where a call on a pool goes: to one device, or to the dealer.

use smallvec::SmallVec;

use super::Pool;
use super::dealer::{Brief, Dealt};
use super::roster::Holdings;
use super::split::Cut;
use crate::backend::{DeviceInfo, WorkKind};
use crate::function::{Code, run_within_body};
use crate::kernel::{Program, Reach, count_items};
use crate::mirror::{self, MirrorUse, Reading};
use crate::offload::Draft;
use crate::schedule::{Operand, Plan, Step, Use};
use crate::{Error, Result};

/// The fewest items that are split by default: of a kernel without loops, whose nanosecond an
/// item must pay for a few dozen parts; of other launches; and of a `parallel` function that has no
/// mirror to keep on a device, any of whose items may be long.
const BRIEF_ITEMS: usize = 1_000_000;
const LOOPING_ITEMS: usize = 1 << 10;
const RUST_ITEMS: usize = 2;

/// Each device has a tally of its own, which goes there and back with every part.
const MOST_TALLY_BYTES: usize = 1 << 20;

/// What a call asks of a device.
#[derive(Clone, Copy)]
pub(super) struct Needs {
    rust: bool,
    group: usize,
    local_memory: usize,
    memory: usize,
}

impl Needs {
    fn of(plan: &Plan) -> Self {
        let group = plan.program().and_then(Program::group);
        Self {
            rust: matches!(plan.step, Step::Call(WorkKind::Task | WorkKind::Parallel)),
            group: group.map_or(0, count_items),
            local_memory: plan.program().map_or(0, Program::local_bytes),
            memory: 0,
        }
    }

    /// With room for these operands at once.
    fn holding<'a>(self, operands: impl IntoIterator<Item = &'a Operand>) -> Self {
        Self { memory: operands.into_iter().map(|it| it.bytes).sum(), ..self }
    }

    #[inline]
    pub fn are_met_by(self, device: &DeviceInfo) -> bool {
        (device.runs_rust || !self.rust)
            && self.group <= device.max_group_size()
            && self.local_memory <= device.local_memory
            && self.memory <= device.memory
    }
}

/// For each operand that is in a mirror, with its index.
type Mirrors = SmallVec<[(usize, MirrorUse); 4]>;

impl Pool {
    /// Replaces the draft's target. On an error it stays the pool, whose dealer is refused it.
    #[inline(never)]
    pub(crate) fn route(self, draft: &mut Draft, is_recorded: bool) -> Result<()> {
        if !matches!(draft.plan.step, Step::Call(_)) {
            // A transfer runs where its memory is, and a replay where it was recorded to.
            draft.target = None;
            return Ok(());
        }
        if draft.error.is_some() {
            return Ok(());
        }
        let member = match self.pinned(&draft.plan)? {
            Some(member) => member,
            None => {
                let (needs, mirrors) = (Needs::of(&draft.plan), mirrors_of(&draft.plan)?);
                if !is_recorded && self.deal(&mut draft.plan, needs, &mirrors)? {
                    return Ok(());
                }
                self.place(&draft.plan, needs, mirrors)?
            }
        };
        draft.target = Some((&self.devices()[member]).into());
        Ok(())
    }

    /// The device that has the call's buffers and residents, if it has any.
    fn pinned(&self, plan: &Plan) -> Result<Option<usize>> {
        // SAFETY: the plan is yet to be submitted.
        let buffer = unsafe { plan.buffers() }.find(|(storage, ..)| !storage.is_mirror());
        let Some(device) = buffer.map(|(storage, ..)| &storage.scheduler) else { return Ok(None) };
        self.0.roster.member(device.number).map(Some).ok_or_else(|| {
            Error::invalid(format!(
                "has a buffer or a resident of the device `{}`, which is not in the pool",
                device.observers.name
            ))
        })
    }

    fn place(&self, plan: &Plan, needs: Needs, mirrors: Mirrors) -> Result<usize> {
        let (roster, roomy) = (&self.0.roster, needs.holding(&plan.operands));
        let inputs: SmallVec<[_; 4]> =
            mirrors.into_iter().map(|(_, it)| it).filter(|it| it.usage().reads()).collect();
        let info = |member: usize| roster.devices()[member].info();
        let chosen = roster.choose(&inputs, |it| roomy.are_met_by(info(it)));
        // A device that does not fit says why.
        let chosen = chosen.or_else(|| roster.choose(&inputs, |it| needs.are_met_by(info(it))));
        chosen.or_else(|| roster.choose(&[], |_| true)).ok_or_else(|| roster.exhaustion())
    }

    /// Readies the plan for the dealer, if it is to be split or may be retried.
    fn deal(&self, plan: &mut Plan, needs: Needs, mirrors: &Mirrors) -> Result<bool> {
        let (roster, retries) = (&self.0.roster, self.0.retries);
        let able = |needs: Needs, count: usize| {
            let is_able = |it: &usize| needs.are_met_by(roster.devices()[*it].info());
            let mut able = (0..roster.devices().len()).filter(is_able);
            able.by_ref().filter(|it| roster.works(*it)).nth(count - 1).is_some()
        };
        let cut = self.cut(plan, mirrors).filter(|_| able(needs, 2));
        if cut.is_none() && (retries == 0 || !able(needs, 1)) {
            return Ok(false);
        }
        // Parts are cut to fit, but each has the whole of every other operand.
        let reach = |at: usize| cut.as_ref()?.reaches.get(at);
        let is_whole = |(at, _): &(usize, _)| !reach(*at).is_some_and(|it| it.is_per_item());
        let roomy = needs.holding(plan.operands.iter().enumerate().filter(is_whole).map(|it| it.1));
        let needs = if able(roomy, 1) { roomy } else { needs };
        let body = plan.body().expect("a call has a body");
        // Only a cheap copy may be made here, in the caller's poll (rule 3).
        let is_costly = body.is_costly_to_repeat();
        let spare = if is_costly { None } else { run_within_body(|| body.again())? };
        if spare.is_none() && !is_costly {
            return Ok(false);
        }
        let is_read = |(_, of): &&(usize, MirrorUse)| of.usage() == Use::Read;
        let readings =
            mirrors.iter().filter(is_read).map(|(at, of)| (*at, Reading::new(of.clone())));
        let brief = Brief {
            roster: roster.clone(),
            host: mirror::host(),
            needs,
            retries,
            cut,
            spares: Vec::from_iter(spare),
            readings: readings.collect(),
        };
        plan.forgo_fusion();
        plan.wrap_body(|call| Dealt { call, brief: Some(Box::new(brief)) });
        Ok(true)
    }

    /// How the launch can be split, if it should be.
    fn cut(&self, plan: &mut Plan, mirrors: &Mirrors) -> Option<Cut> {
        let items = count_items(plan.grid);
        let usual = match (&plan.step, plan.program()) {
            (_, Some(program)) if program.group().is_some() || items < RUST_ITEMS => return None,
            (_, Some(_)) if self.0.split_from.is_none() && items < LOOPING_ITEMS => return None,
            (_, Some(program)) if !program.has_loops() => BRIEF_ITEMS,
            (Step::Call(WorkKind::Parallel), _) if mirrors.is_empty() => RUST_ITEMS,
            (Step::Call(WorkKind::Parallel | WorkKind::Kernel), _) => LOOPING_ITEMS,
            _ => return None,
        };
        if items < self.0.split_from.unwrap_or(usual).max(RUST_ITEMS) {
            return None;
        }
        let regions = plan.operands.len() - usize::from(plan.store.is_some());
        let (grain, reaches): (_, Vec<_>) = match plan.body()?.code() {
            Code::Kernel(kernel) => (1, kernel.program().reaches().collect()),
            Code::Parallel(parallel) => {
                let call = parallel.splittable();
                (call.grain(items), (0..regions).map(|region| call.reach(region)).collect())
            }
            _ => return None,
        };
        let is_shareable = |(reach, operand): (&Reach, &Operand)| match reach {
            Reach::Element | Reach::Row => true,
            Reach::Whole => operand.usage == Use::Read,
            Reach::Tally(_) => operand.bytes <= MOST_TALLY_BYTES,
        };
        if !reaches.iter().zip(&plan.operands).all(is_shareable) || self.is_held(mirrors, &reaches)
        {
            return None;
        }
        let is_plain = (0..regions).map(|region| has_plain_elements(plan, region)).collect();
        Some(Cut { grain, reaches, is_plain })
    }

    /// Whether one device's own memory, and no other's, has all the per-item mirrors that are read.
    fn is_held(&self, mirrors: &Mirrors, reaches: &[Reach]) -> bool {
        let is_input = |(at, of): &&(usize, MirrorUse)| {
            of.usage().reads() && reaches.get(*at).is_some_and(|it| it.is_per_item())
        };
        let inputs = Vec::from_iter(mirrors.iter().filter(is_input).map(|(_, of)| of.clone()));
        let roster = &self.0.roster;
        let holdings = (!inputs.is_empty()).then(|| roster.holdings(&inputs, usize::MAX)).flatten();
        holdings.is_some_and(|Holdings { held, all, .. }| {
            let holds_all = |&&(member, bytes): &&(usize, usize)| {
                bytes == all && !roster.scheduler(member).shares_host_memory && roster.works(member)
            };
            all > 0 && held.iter().filter(holds_all).count() == 1
        })
    }
}

fn mirrors_of(plan: &Plan) -> Result<Mirrors> {
    let mut mirrors = Mirrors::new();
    for (at, operand) in plan.operands.iter().enumerate() {
        // SAFETY: the plan is yet to be submitted.
        mirrors.extend(unsafe { MirrorUse::of(operand) }.transpose()?.map(|of| (at, of)));
    }
    Ok(mirrors)
}

/// Whether a copy of the region's bytes is known to be a copy of its elements.
fn has_plain_elements(plan: &mut Plan, _region: usize) -> bool {
    #[cfg(feature = "process")]
    return plan.has_plain_elements(_region);
    #[cfg(not(feature = "process"))]
    return plan.program().is_some();
}
