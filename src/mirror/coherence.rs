//! Moving the stale parts of a mirror to where they are needed.
//!
//! Every move is ordinary work in the order of the storages that it uses, so nothing waits here.
//! Between two devices the contents go through the home.

use std::alloc::Layout;
use std::ops::Range;
use std::sync::Arc;

use super::books::Books;
use super::host::host;
use super::residence::Birth;
use super::validity::{Holder, Holders, Site};
use super::{Traffic, submit_internally};
use crate::Result;
use crate::backend::host::HostBlock;
use crate::function::{Descriptor, named};
use crate::schedule::{Held, Memory, Op, Operand, Scheduler, Step, Use};

impl Books {
    /// Makes `site` a holder of `range`. It fails if a part is only on a device that has stopped
    /// working. That part is left stale, or if the caller `insists`, poisoned.
    pub fn fetch(
        &mut self,
        mirror: usize,
        range: Range<usize>,
        site: Site,
        insists: bool,
    ) -> Result<()> {
        let mut outcome = Ok(());
        for (part, mut holders) in self.mirrors[mirror].validity.pieces(range) {
            if holders.has(site) {
                continue;
            }
            let mut source = self.nearest(&holders, site).clone();
            if let Some(refusal) = self.device_of(source.site).and_then(|device| device.refusal()) {
                outcome = outcome.and(Err(refusal));
                if !insists {
                    break;
                }
            }
            if ![source.site, site].contains(&Site::Home) && !self.are_together(source.site, site) {
                source = self.bring(mirror, &part, source, Site::Home);
                holders.add(source.clone());
            }
            holders.add(self.bring(mirror, &part, source, site));
            self.mirrors[mirror].validity.set(part, holders);
        }
        outcome
    }

    /// The holder from which `site` gets the contents at least cost.
    pub fn nearest<'h>(&self, holders: &'h Holders, site: Site) -> &'h Holder {
        let cost = |holder: &&Holder| match holder.site {
            Site::Home => 1,
            Site::Replica(key) if self.replicas[key].is_leaving() => 3,
            other if self.are_together(other, site) => 0,
            Site::Replica(_) => 2,
        };
        holders.iter().min_by_key(cost).expect("every range has a holder")
    }

    fn device_of(&self, site: Site) -> Option<&Arc<Scheduler>> {
        if let Site::Replica(key) = site { Some(&self.replicas[key].device) } else { None }
    }

    fn are_together(&self, one: Site, other: Site) -> bool {
        self.device_of(one).map(Arc::as_ptr) == self.device_of(other).map(Arc::as_ptr)
    }

    pub fn bring(&mut self, mirror: usize, part: &Range<usize>, from: Holder, to: Site) -> Holder {
        self.mirrors[mirror].traffic.add(Traffic::of_move(from.site, to, part.len()));
        let mut arrivals = from.arrivals;
        arrivals.push(self.submit_move(mirror, part, [from.site, to], None));
        Holder { site: to, arrivals }
    }

    /// With `instead_of`, the move happens only if that operation is withdrawn.
    pub fn submit_move(
        &mut self,
        mirror: usize,
        part: &Range<usize>,
        [from, to]: [Site; 2],
        instead_of: Option<&Op>,
    ) -> Op {
        let (name, runner) = match (from, to) {
            (_, Site::Home) => (named!("mirror download"), from),
            (Site::Home, _) => (named!("mirror upload"), to),
            _ => (named!("mirror copy"), to),
        };
        let operands = [(from, Use::Read), (to, Use::Restore)]
            .map(|(site, usage)| self.operand(mirror, site, part, usage));
        let runner = self.device_of(runner).expect("no move is from the home to the home");
        let op = self.new_move(name, runner, operands, instead_of);
        match to {
            Site::Replica(key) if self.replicas[key].window == *part => self.begin_with(key, &op),
            _ => {
                self.begin(to);
                // SAFETY: the books hold both storages, and are locked.
                unsafe { submit_internally(&op, &[]) };
            }
        }
        op
    }

    /// Has a new replica written whole, as the first command on an allocation must.
    pub fn begin(&mut self, site: Site) {
        let Site::Replica(key) = site else { return };
        if let (Birth::Due(_), Some(memory)) =
            (&self.replicas[key].birth, &self.replicas[key].memory)
        {
            let mut plan = self.plan(named!("mirror allocation"), Step::Fill(Box::new([0])));
            plan.operands.push(Operand::in_buffer(memory, 0..memory.bytes, 0, Use::Overwrite));
            self.begin_with(key, &memory.scheduler.clone().adopt(plan, None));
        }
    }

    /// Submits `op`, which writes the whole replica.
    fn begin_with(&mut self, key: usize, op: &Op) {
        let birth = &mut self.replicas[key].birth;
        let room = if let Birth::Due(room) = birth { Some(std::mem::take(room)) } else { None };
        room.iter().for_each(|_| *birth = Birth::Begun(op.clone()));
        // SAFETY: the books hold its storages, and are locked.
        unsafe { submit_internally(op, &room.unwrap_or_default()) };
    }

    /// The parts that would be lost with this replica.
    pub fn unsaved(&mut self, key: usize) -> Vec<(Range<usize>, Holders)> {
        let Some(mirror) = self.replicas[key].mirror else { return Vec::new() };
        let this = Site::Replica(key);
        let pieces = self.mirrors[mirror].validity.pieces(self.replicas[key].window.clone());
        let stays = |holder: &Holder| match holder.site {
            Site::Home => true,
            Site::Replica(other) => other != key && !self.replicas[other].is_leaving(),
        };
        pieces.into_iter().filter(|(_, it)| it.has(this) && !it.iter().any(stays)).collect()
    }

    /// Downloads what would be lost with this replica. Returns the moves.
    ///
    /// Closing a device cancels what waits for other devices, as a download does for the home's
    /// readers. So one that `is_closing` downloads to a block of its own, if there could be any.
    pub fn save(&mut self, key: usize, is_closing: bool) -> Vec<Op> {
        let (Some(mirror), this) = (self.replicas[key].mirror, Site::Replica(key)) else {
            return Vec::new();
        };
        let takes_detour = is_closing && !self.mirrors[mirror].home.is_idle();
        let mut moves = Vec::new();
        for (part, mut holders) in self.unsaved(key) {
            let source =
                holders.get(this).expect("it is a holder of what it has not saved").clone();
            let home = match takes_detour.then(|| self.detour(mirror, &part, this)).flatten() {
                Some(arrivals) => Holder { site: Site::Home, arrivals },
                None => self.bring(mirror, &part, source, Site::Home),
            };
            moves.extend(home.arrivals.last().cloned());
            holders.add(home);
            self.mirrors[mirror].validity.set(part, holders);
        }
        moves
    }

    fn detour(&mut self, mirror: usize, part: &Range<usize>, from: Site) -> Option<Vec<Op>> {
        let (device, host, bytes) = (self.device_of(from)?, host(), part.len());
        let block = HostBlock::new(Layout::array::<u8>(bytes).ok()?, 1).ok()?;
        let stop = Held::new(device, Memory::Host(block), bytes, None);
        let at_stop = |usage| Operand::in_buffer(&stop, 0..bytes, 0, usage);
        let legs = [
            (device, [self.operand(mirror, from, part, Use::Read), at_stop(Use::Restore)]),
            (&host, [at_stop(Use::Read), self.operand(mirror, Site::Home, part, Use::Restore)]),
        ];
        let legs =
            legs.map(|(runner, it)| self.new_move(named!("mirror download"), runner, it, None));
        // SAFETY: the books hold the mirror's storages, and are locked. The third is held here.
        legs.iter().for_each(|leg| unsafe { submit_internally(leg, &[]) });
        // Its release is not the closing device's business.
        host.release_after(&legs, Box::new(stop));
        self.mirrors[mirror].traffic.add(Traffic::of_move(from, Site::Home, bytes));
        Some(legs.into())
    }

    fn new_move(
        &self,
        name: &'static Descriptor,
        runner: &Arc<Scheduler>,
        operands: [Operand; 2],
        instead_of: Option<&Op>,
    ) -> Op {
        let mut plan = self.plan(name, Step::Move(instead_of.cloned()));
        plan.operands.extend(operands);
        let op = runner.clone().adopt(plan, None);
        instead_of.into_iter().for_each(|replaced| op.hold_behind(replaced, false));
        op
    }
}
