//! An operation's uses of mirrors: where each is to be, and submitting the operation around them.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::Core;
use super::books::Books;
use super::host::is_host;
use super::validity::Site;
use super::withdrawal::{Ticket, Warden};
use crate::schedule::{Held, Mode, Operand, Owner, Scheduler, Storage, Undo, Use};
use crate::{Error, ErrorKind, Result, buffer};

/// Part of a mirror, and what an operation does to it. It keeps the mirror alive.
#[derive(Clone)]
pub(crate) struct MirrorUse {
    core: Arc<Core>,
    /// In the home.
    pub(super) operand: Operand,
    start: usize,
}

impl MirrorUse {
    /// What an operand stands for, if it is in a mirror's home.
    ///
    /// # Safety
    /// As for [`Operand::buffer`].
    pub unsafe fn of(operand: &Operand) -> Option<Result<Self>> {
        // SAFETY: the caller's promise is the same.
        let (storage, Range { start, .. }) = unsafe { operand.buffer() }?;
        let core = storage.mirror.get()?.upgrade().and_then(|core| core.downcast().ok());
        let core = core.ok_or_else(|| Error::invalid("uses a mirror that has been dropped"));
        Some(core.map(|core| Self { core, operand: operand.clone(), start }))
    }

    pub(super) fn mirror(&self) -> usize {
        self.core.key
    }

    pub(super) fn range(&self) -> Range<usize> {
        self.start..self.start + self.operand.bytes
    }

    pub fn bytes(&self) -> usize {
        self.operand.bytes
    }

    pub(super) fn home(&self) -> &Held {
        &self.core.home
    }

    /// The same use of some of its bytes.
    pub(super) fn within(&self, bytes: Range<usize>) -> Self {
        let range = self.start + bytes.start..self.start + bytes.end;
        let operand = Operand::in_buffer(self.home(), range.clone(), 0, self.usage());
        Self { core: self.core.clone(), operand, start: range.start }
    }

    pub fn usage(&self) -> Use {
        self.operand.usage
    }

    pub(super) fn conflicts_with(&self, other: &Self) -> bool {
        self.mirror() == other.mirror()
            && (self.usage().excludes_readers() || other.usage().excludes_readers())
            // SAFETY: the cores hold the home.
            && unsafe { buffer::check_apart(&self.operand, &other.operand) }.is_err()
    }

    /// `clear_poison` overwrites only in name.
    fn needs_contents(&self, mode: Mode) -> bool {
        self.usage() != Use::Overwrite || self.operand.lattice.is_some() || mode == Mode::Internal
    }

    /// Whether the mirror's mappings and rights let it be submitted now.
    pub(super) fn check_access(&self) -> Result<()> {
        // SAFETY: the core holds the home.
        unsafe { self.operand.check_access() }
    }
}

#[derive(Clone)]
pub(super) struct Placed {
    pub of: MirrorUse,
    pub device: Arc<Scheduler>,
    /// Pinned. Without one, the use is of the home.
    pub replica: Option<usize>,
}

impl Placed {
    pub fn new(of: MirrorUse, device: &Arc<Scheduler>) -> Self {
        Self { of, device: device.clone(), replica: None }
    }
}

/// The indexes of `uses` by mirror and start.
pub(super) fn in_order(uses: &[Placed]) -> SmallVec<[usize; 8]> {
    let mut order: SmallVec<[usize; 8]> = (0..uses.len()).collect();
    order.sort_unstable_by_key(|at| (uses[*at].of.mirror(), uses[*at].of.start));
    order
}

impl Books {
    /// Pins a replica for each use on a device, or for none. A window stays in the home.
    pub fn place(&mut self, uses: &mut [Placed]) -> Result<()> {
        let mut order = in_order(uses);
        order.retain(|at| {
            let placed = &uses[*at];
            !placed.of.range().is_empty()
                && !is_host(&placed.device)
                && placed.of.operand.lattice.is_none()
        });
        order.sort_by_key(|at| uses[*at].device.number);
        // The first must not evict what a later one would find.
        let later = order.iter().skip(1).map(|at| &uses[*at]);
        let found =
            later.filter_map(|it| self.covering(it.of.mirror(), it.device.number, &it.of.range()));
        let found: SmallVec<[_; 4]> =
            found.filter(|it| !self.replicas[*it].is_stillborn()).collect();
        found.iter().for_each(|key| self.pin(*key));
        let mut outcome = self.place_in_order(uses, &order, false);
        found.iter().for_each(|key| self.unpin(*key));
        if outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::OutOfMemory) {
            self.unplace(uses);
            outcome = self.place_in_order(uses, &order, true);
        }
        outcome.inspect_err(|_| self.unplace(uses))
    }

    /// Uses that overlap on one device get one replica, so that each sees the others' writes.
    fn place_in_order(
        &mut self,
        uses: &mut [Placed],
        order: &[usize],
        is_tight: bool,
    ) -> Result<()> {
        let mut rest = order;
        while let Some(&first) = rest.first() {
            let (mirror, device) = (uses[first].of.mirror(), uses[first].device.clone());
            let mut hull = uses[first].of.range();
            let joins = |at: &&usize| {
                let Placed { of, device: other, .. } = &uses[**at];
                let joins =
                    of.mirror() == mirror && of.start < hull.end && Arc::ptr_eq(other, &device);
                hull.end = if joins { hull.end.max(of.range().end) } else { hull.end };
                joins
            };
            let together;
            (together, rest) = rest.split_at(rest.iter().take_while(joins).count());
            let key = self.reside(mirror, &device, hull, is_tight)?;
            together.iter().for_each(|at| uses[*at].replica = Some(key));
            together.iter().skip(1).for_each(|_| self.pin(key));
        }
        Ok(())
    }

    pub fn unplace(&mut self, uses: &mut [Placed]) {
        uses.iter_mut().filter_map(|it| it.replica.take()).for_each(|key| self.unpin(key));
    }

    pub fn locate_use(&self, placed: &Placed) -> (&Held, Range<usize>) {
        self.locate(placed.of.mirror(), self.site_of(placed.replica), &placed.of.range())
    }

    /// Brings each use up to date where it is placed, has `submit` submit the operation with the
    /// verdict so far, and notes what that will write.
    pub fn run(
        &mut self,
        uses: &[Placed],
        mode: Mode,
        mut verdict: Result<()>,
        submit: impl FnOnce(&Self, Result<()>) -> (Owner, Undo),
    ) -> (Owner, Undo) {
        if verdict.is_err() && mode.is_awaited() {
            return submit(self, verdict);
        }
        for Placed { of, replica, .. } in uses {
            self.settle(of.mirror(), of.range());
            // A refused signal poisons no more than it may write, and the rest must be right.
            let (site, is_final) = (self.site_of(*replica), !mode.is_awaited());
            if (verdict.is_ok() && of.needs_contents(mode)) || (verdict.is_err() && is_final) {
                let fetched = self.fetch(of.mirror(), of.range(), site, is_final);
                verdict = if mode == Mode::Internal { verdict } else { verdict.and(fetched) };
            }
        }
        uses.iter().for_each(|placed| self.begin(self.site_of(placed.replica)));
        let (owner, mut undo) = submit(self, verdict);
        if mode.is_awaited() && owner.op().is_withdrawn() {
            return (owner, undo);
        }
        let writes = || uses.iter().filter(|placed| placed.of.usage().writes());
        let ticket =
            (mode.is_awaited() && writes().next().is_some()).then(|| Ticket::new(owner.op()));
        self.note_writes(uses, ticket.as_ref());
        if let Some(ticket) = ticket {
            let address = |storage: &Storage| std::ptr::from_ref(storage);
            let sites = BTreeSet::from_iter(writes().map(|it| address(self.locate_use(it).0)));
            let is_buffer = |it: &&Operand| it.span().is_some_and(|(at, _)| !sites.contains(&at));
            let written = owner.op().plan.operands.iter().filter(|it| it.usage.writes());
            let buffers = written.filter(is_buffer);
            let outputs = buffers.chain(writes().map(|it| &it.of.operand)).cloned().collect();
            let writes = writes().map(|placed| placed.of.clone()).collect();
            undo.guard(Box::new(Warden { ticket, writes, outputs }));
        }
        (owner, undo)
    }

    fn note_writes(&mut self, uses: &[Placed], ticket: Option<&Arc<Ticket>>) {
        let mut noted = None;
        for Placed { of, replica, .. } in in_order(uses).into_iter().map(|at| &uses[at]) {
            let (mirror, Range { start, end }) = (of.mirror(), of.range());
            let start =
                noted.filter(|(it, _)| *it == mirror).map_or(start, |(_, to)| start.max(to));
            if of.usage().excludes_readers() && start < end {
                let ticket = ticket.filter(|_| of.usage().writes());
                self.note_write(mirror, start..end, self.site_of(*replica), ticket);
                noted = Some((mirror, end));
            }
        }
    }

    /// The parts of `range` that work on `device` would find up to date.
    pub fn valid_on(
        &mut self,
        mirror: usize,
        range: Range<usize>,
        device: &Scheduler,
    ) -> Vec<Range<usize>> {
        let pieces = self.mirrors[mirror].validity.pieces(range);
        let is_there = |site| match site {
            Site::Home => device.shares_host_memory,
            Site::Replica(key) => {
                self.replicas[key].device.number == device.number
                    && !self.replicas[key].is_leaving()
            }
        };
        let mut valid = Vec::<Range<usize>>::new();
        for (part, _) in pieces.into_iter().filter(|(_, it)| it.iter().any(|it| is_there(it.site)))
        {
            match valid.last_mut() {
                Some(last) if last.end == part.start => last.end = part.end,
                _ => valid.push(part),
            }
        }
        valid
    }
}

pub(super) fn check_usable(uses: &[Placed], ignores_leases: bool) -> Result<()> {
    uses.iter().try_for_each(|Placed { of, device, .. }| {
        device.refusal().map_or(Ok(()), Err)?;
        if ignores_leases { Ok(()) } else { of.check_access() }
    })
}
