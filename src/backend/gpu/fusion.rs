//! Consecutive kernels of a lane, launched as one.
//!
//! The scheduler says which may be. This finds what they share, and takes the longest chains that
//! have been compiled. Each command is still started and ended by itself.

use std::thread;

use smallvec::{SmallVec, smallvec};

use super::chains::Link;
use super::kernels::Recorded;
use super::launch::{Call, Passed, Task};
use super::worker::{Baggage, Worker};
use super::{Driver, LONGEST_CHAIN};
use crate::backend::{Access, Command, Fusing, Place, Region, Running};
use crate::kernel::count_items;
use crate::kernel::emit::{MOST_ITEMS, may_share};
use crate::kernel::ir::{Param, Role};

/// What is left for a chain's own parameters of the 1,024 bytes that every device takes.
const PARAMETER_BYTES: usize = 896;

/// At most its pointer, its offset, its length, and a scatter's claims.
const BYTES_OF_A_REGION: usize = 32;

/// In instructions. A longer chain takes long to compile, and saves little more.
const LARGEST_CHAIN: usize = 4096;

/// A kernel that has been started.
pub(super) struct Member<D: Driver> {
    pub running: Running,
    pub call: Call<D>,
}

/// One of a chain's parameters that is not by value.
struct Shared {
    /// Its number among all of them.
    number: usize,
    param: &'static Param,
    /// The address of the block, the offset in it, and the size.
    place: [usize; 3],
    is_written: bool,
    /// The member that has it first, and which of its regions it is.
    first: (usize, usize),
}

/// Some first members, as a chain.
struct Draft<D: Driver> {
    links: Vec<Link<D>>,
    params: SmallVec<[Passed; 8]>,
    shared: SmallVec<[Shared; 8]>,
    /// The members that were first to use or to write a region. Whatever may follow these may
    /// follow the others too.
    witnesses: SmallVec<[usize; 8]>,
    /// That of the members whose items ask where they are in it.
    grid: Option<[usize; 3]>,
    parameter_bytes: usize,
    size: usize,
    is_brief: bool,
}

impl<D: Driver> Draft<D> {
    fn of(driver: &D, members: &[Member<D>]) -> Self {
        let mut draft = Self {
            links: Vec::with_capacity(members.len()),
            params: SmallVec::new(),
            shared: SmallVec::new(),
            witnesses: SmallVec::new(),
            grid: None,
            parameter_bytes: 0,
            size: 0,
            is_brief: true,
        };
        while draft.links.len() < members.len() && draft.extend(driver, members).is_some() {}
        draft
    }

    /// Adds the next member. If it cannot, what it has added is beyond what the links name.
    fn extend(&mut self, driver: &D, members: &[Member<D>]) -> Option<()> {
        let number = self.links.len();
        let Member { running, call } = &members[number];
        let (recorded, grid) = (call.recorded, running.grid());
        let survey = &recorded.checked.emitted.survey;
        let operation = |member: usize| members[member].running.command().operation();
        let goes_on = |last: &Link<D>| {
            let kernel = &last.recorded.kernel;
            kernel.reduction.is_none() && kernel.fast_math == recorded.kernel.fast_math
        };
        self.size += survey.size;
        let fits = self.links.last().is_none_or(goes_on)
            && self.size <= LARGEST_CHAIN
            && (1..=MOST_ITEMS).contains(&count_items(grid))
            && self.witnesses.iter().all(|it| operation(number).may_fuse_behind(operation(*it)))
            && (!survey.uses_grid || *self.grid.get_or_insert(grid) == grid);
        fits.then_some(())?;

        let regions: SmallVec<[_; 8]> = running.regions().collect();
        let (mut params, mut is_witness) = (SmallVec::new(), number == 0);
        for (param, &passed) in recorded.kernel.params.iter().zip(&call.params) {
            params.push(match passed {
                Passed::Value(_) => self.add_param(passed, param.layout.size),
                Passed::Region(at) => {
                    self.add_region(param, regions[at], (number, at), &mut is_witness)?
                }
            });
        }
        let is_on_device = |region: Region| matches!(region.place, Place::Device { .. });
        let fits = running.stored_result().is_none_or(is_on_device);
        (fits && self.parameter_bytes <= PARAMETER_BYTES).then_some(())?;
        self.witnesses.extend(is_witness.then_some(number));
        self.is_brief &= call.is_brief(grid);
        self.links.push(Link { recorded, variant: call.variant(driver, grid, &regions), params });
        Some(())
    }

    fn add_param(&mut self, passed: Passed, bytes: usize) -> usize {
        self.parameter_bytes += bytes;
        self.params.push(passed);
        self.params.len() - 1
    }

    /// `None` for host data, and for written bytes that two kernels see as different things.
    fn add_region(
        &mut self,
        param: &'static Param,
        region: Region,
        first: (usize, usize),
        is_news: &mut bool,
    ) -> Option<usize> {
        let Place::Device { allocation, offset } = region.place else { return None };
        let place = [std::ptr::from_ref(allocation).addr(), offset, region.bytes];
        let is_written = region.access != Access::Read;
        let same = || self.shared.iter().enumerate().filter(|(_, it)| it.place == place);
        let clashes = |it: &Shared| (is_written || it.is_written) && !may_share(it.param, param);
        let is_empty_element = region.bytes == 0 && matches!(param.role, Role::Element(_));
        if is_empty_element || same().any(|(_, it)| clashes(it)) {
            return None;
        }
        // Empty rows may differ in everything but their bytes.
        let known = same().find(|(_, it)| region.bytes > 0 && may_share(it.param, param));
        if let Some((at, _)) = known {
            let known = &mut self.shared[at];
            *is_news |= is_written && !known.is_written;
            known.is_written |= is_written;
            return Some(known.number);
        }
        *is_news = true;
        let number = self.add_param(Passed::Region(self.shared.len()), BYTES_OF_A_REGION);
        self.shared.push(Shared { number, param, place, is_written, first });
        Some(number)
    }
}

impl<D: Driver> Worker<D> {
    /// Launches `head`, and the kernels that are waiting behind it and might be fused with it.
    pub(super) fn launch_run(&mut self, head: Member<D>) {
        let fusing = || head.running.command().operation().fusing();
        while fusing() == (Fusing::Forced { is_whole: false }) {
            thread::yield_now();
        }
        if !self.has_jobs() || !is_willing(head.running.command(), head.call.recorded) {
            return match self.take_turn([&head.running].into_iter()) {
                Ok(()) => self.launch_alone(head),
                lost => self.take_off(smallvec![head.running], lost, Baggage::default()),
            };
        }
        let mut members = Vec::with_capacity(LONGEST_CHAIN);
        members.push(head);
        let mut has_dropped_one = false;
        while members.len() < LONGEST_CHAIN
            && let Some((command, recorded)) = self.take_follower(&members[members.len() - 1])
        {
            let Some(mut running) = command.start() else {
                has_dropped_one = true;
                break;
            };
            members.push(Member { call: Call::of(recorded, &mut running), running });
        }
        if let lost @ Err(_) = self.take_turn(members.iter().map(|it| &it.running)) {
            self.take_off(
                members.drain(..).map(|it| it.running).collect(),
                lost,
                Baggage::default(),
            );
        }
        while !members.is_empty() {
            let draft = Draft::of(&self.card.driver, &members);
            if !self.launch_chain(&draft, &mut members) {
                members.drain(..draft.links.len().max(1)).for_each(|it| self.launch_alone(it));
            }
        }
        self.launched += u64::from(has_dropped_one);
    }

    /// The next command, if starting it now makes nothing wait, and it may be fused behind `last`.
    fn take_follower(&mut self, last: &Member<D>) -> Option<(Command, &'static Recorded<D>)> {
        let last = last.running.command().operation();
        let job = self.peek().filter(|job| job.is_free())?;
        let operation = job.command.operation();
        let is_forced = matches!(operation.fusing(), Fusing::Forced { .. });
        let program = operation.program().filter(|_| operation.may_fuse_behind(last))?;
        let recorded = self.recorded(program, false).ok()?;
        let job = self.peek()?;
        let is_compiled = recorded.has_been_compiled();
        let may_go_unchecked = !recorded.checked.emitted.survey.has_steered_loops;
        if !(may_go_unchecked && is_willing(&job.command, recorded) && (is_compiled || is_forced)) {
            return None;
        }
        Some((self.next_job()?.command, recorded))
    }

    /// Launches some of the first members as one, and says whether it did.
    fn launch_chain(&mut self, draft: &Draft<D>, members: &mut Vec<Member<D>>) -> bool {
        let (card, Some(fused)) = (self.card, self.choose(draft, members)) else { return false };
        let (chain, stages) = (&members[..fused.checked.stages], fused.checked.stages);
        let params = draft.params[..fused.kernel.params.len()].into();
        let shared = draft.shared.iter().take_while(|it| it.number < fused.kernel.params.len());
        let regions = shared.filter_map(|it| chain[it.first.0].running.regions().nth(it.first.1));
        let task = Task {
            call: &Call { recorded: fused, params },
            variant: &fused.checked,
            grid: draft.grid.unwrap_or(chain[0].running.grid()),
            regions: regions.collect(),
            stored: chain[stages - 1].running.stored_result(),
            is_brief: draft.is_brief,
        };
        let (mut baggage, calls) = (Baggage::default(), self.calls);
        self.time_for(chain.iter().map(|it| &it.running));
        let launched = self.launch(task, &mut baggage);
        // What failed before anything ran may be the fault of one kernel, or of none.
        if launched.is_err() && self.calls == calls {
            // The queue may yet clear what was set aside.
            let _ = self.settle();
            baggage.answer.into_iter().for_each(|answer| answer.abandon(card));
            return false;
        }
        tracing::trace!(
            kernels = stages,
            last = chain[stages - 1].running.command().name(),
            "fused"
        );
        self.take_off(members.drain(..stages).map(|it| it.running).collect(), launched, baggage);
        true
    }

    fn choose(&mut self, draft: &Draft<D>, members: &[Member<D>]) -> Option<&'static Recorded<D>> {
        let (card, links @ [_, _, ..]) = (self.card, &draft.links[..]) else { return None };
        let ready = card.chains.ready(links);
        let (covered, grid) = (
            ready.map_or(1, |fused| fused.checked.stages),
            draft.grid.unwrap_or(members[0].running.grid()),
        );
        if covered >= links.len() {
            return ready;
        }
        let is_forced = |member: &Member<D>| {
            matches!(member.running.command().operation().fusing(), Fusing::Forced { .. })
        };
        let forced = members[..links.len()].iter().take_while(|it| is_forced(it)).count();
        if forced > covered {
            let chain = card.chains.entry(&links[..forced]);
            return chain
                .and_then(|it| self.compiled(|settle| it.compiled(card, grid, settle)))
                .or(ready);
        }
        // A run of small kernels that nothing has ended is as long as the lane was late, so a few
        // lengths must serve for all.
        let is_ended = links.len() < members.len()
            || links[links.len() - 1].recorded.kernel.reduction.is_some();
        let wanted =
            if draft.is_brief && !is_ended { 1 << links.len().ilog2() } else { links.len() };
        if wanted > covered {
            card.wish_for(&links[..wanted], grid);
        }
        ready
    }
}

fn is_willing<D: Driver>(command: &Command, recorded: &Recorded<D>) -> bool {
    match command.operation().fusing() {
        Fusing::Never => false,
        Fusing::WithoutLoops => !recorded.checked.emitted.survey.has_loops,
        Fusing::Gladly | Fusing::Forced { .. } => true,
    }
}
