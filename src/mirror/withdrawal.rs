//! Taking back an awaited write whose offload is dropped (rule 4).
//!
//! A write makes its site the only holder when it is submitted, and an `#[out]` does so without
//! the old contents having been sent there. If it is withdrawn before anything else has touched
//! the range, the old holders are simply put back. What does touch the range first *settles* the
//! write: it queues the skipped moves behind it, to run only if it turns out to be withdrawn.

use std::ops::Range;
use std::sync::{Arc, Mutex, Weak};

use super::Traffic;
use super::books::{Books, with_books};
use super::host::host;
use super::placement::{MirrorUse, Placed};
use super::validity::{Holders, Pieces, Site};
use crate::schedule::{Guardian, Mode, NewOp, Op, Operand, Owner, Submission, Undo, dropped};
use crate::support::lock;

/// An operation that can be withdrawn for as long as this lives.
pub(super) struct Ticket {
    op: Op,
    /// What each mirror will move if it is.
    repairs: Mutex<Vec<(usize, Traffic)>>,
}

impl Ticket {
    pub fn new(op: &Op) -> Arc<Self> {
        Arc::new(Self { op: op.clone(), repairs: Mutex::default() })
    }
}

pub(super) struct Tentative {
    ticket: Weak<Ticket>,
    end: usize,
    site: Site,
    before: Pieces,
}

impl Books {
    /// Makes `site` the only holder of a range that has been settled.
    pub fn note_write(
        &mut self,
        mirror: usize,
        range: Range<usize>,
        site: Site,
        ticket: Option<&Arc<Ticket>>,
    ) {
        let entry = &mut self.mirrors[mirror];
        entry.writes += 1;
        let before = entry.validity.pieces(range.clone());
        if before.iter().all(|(_, holders)| holders.is_only(site)) {
            return;
        }
        entry.validity.set(range.clone(), Holders::only(site));
        if let Some(ticket) = ticket.map(Arc::downgrade) {
            entry.tentative.insert(range.start, Tentative { ticket, end: range.end, site, before });
        }
    }

    /// Makes the holders of `range` true whether or not the writes to it are withdrawn.
    pub fn settle(&mut self, mirror: usize, range: Range<usize>) {
        while let tentative = &mut self.mirrors[mirror].tentative
            && let Some((&start, last)) = tentative.range(..range.end).next_back()
            && last.end > range.start
            && let Some(Tentative { ticket, site, before, .. }) = tentative.remove(&start)
        {
            if let Some(ticket) = ticket.upgrade().filter(|it| it.op.may_yet_be_withdrawn()) {
                let skipped = before.iter().filter(|(_, holders)| !holders.has(site));
                skipped
                    .for_each(|(part, holders)| self.repair(mirror, part, holders, site, &ticket));
            }
        }
    }

    fn repair(&mut self, mirror: usize, part: &Range<usize>, old: &Holders, to: Site, of: &Ticket) {
        let mut source =
            old.get(Site::Home).unwrap_or_else(|| self.nearest(old, Site::Home)).clone();
        // This leg is not held back, or the old holder's eviction would wait for the write.
        if source.site != Site::Home && to != Site::Home {
            source = self.bring(mirror, part, source, Site::Home);
        }
        self.submit_move(mirror, part, [source.site, to], Some(&of.op));
        let traffic = Traffic::of_move(source.site, to, part.len());
        lock(&of.repairs).push((mirror, traffic));
    }

    fn take_back(&mut self, ticket: &Arc<Ticket>, writes: &[MirrorUse]) {
        let is_this = |_: &_, it: &mut Tentative| it.ticket.as_ptr() == Arc::as_ptr(ticket);
        for write in writes {
            let entry = &mut self.mirrors[write.mirror()];
            for (_, Tentative { before, .. }) in entry.tentative.extract_if(write.range(), is_this)
            {
                before.into_iter().for_each(|(part, holders)| entry.validity.set(part, holders));
            }
        }
        let repairs = lock(&ticket.repairs);
        repairs.iter().for_each(|(mirror, traffic)| self.mirrors[*mirror].traffic.add(*traffic));
    }
}

/// Stands between an offload and an operation on replicas, which may be evicted once it is done.
pub(super) struct Warden {
    pub ticket: Arc<Ticket>,
    pub writes: Vec<MirrorUse>,
    /// The homes of those, and the buffers that it writes.
    pub outputs: Vec<Operand>,
}

impl Guardian for Warden {
    fn outputs(&self) -> &[Operand] {
        &self.outputs
    }

    unsafe fn withdraw(self: Box<Self>, op: &Op, undo: Undo) {
        let Self { ticket, writes, outputs } = *self;
        let _poisoning = with_books(|books| {
            // The ticket goes while the books are locked, so nothing is settled for it later.
            let ticket = ticket;
            if !op.is_done() {
                // SAFETY: its replicas depart after it is done, and only with the books.
                unsafe { op.withdraw(undo) };
            }
            if op.is_withdrawn() {
                books.take_back(&ticket, &writes);
            }
            // SAFETY: the offload still borrows its buffers, and `writes` holds the homes.
            op.has_left_results().then(|| unsafe { poison(books, op, &writes, outputs) })
        });
    }
}

/// Poisons what a finished operation has written, wherever that has been moved since.
///
/// # Safety
/// The outputs are alive, and those of buffers are borrowed exclusively or shared.
unsafe fn poison(books: &mut Books, op: &Op, writes: &[MirrorUse], outputs: Vec<Operand>) -> Owner {
    let mut plan = NewOp::new(op.plan.descriptor);
    (plan.call_site, plan.label) = (op.plan.call_site, op.plan.label.clone());
    plan.operands.extend(outputs);
    let host = host();
    let at_home: Vec<_> = writes.iter().map(|it| Placed::new(it.clone(), &host)).collect();
    let submit = |_: &Books, validity| {
        let owner = Owner::new(host.clone().adopt(plan, None), Mode::Internal);
        let submission = Submission { validity, ..Submission::internal() };
        // SAFETY: the caller's promise is the same.
        let undo = unsafe { host.submit(owner.op(), submission) };
        (owner, undo)
    };
    books.run(&at_home, Mode::Internal, Err(dropped()), submit).0
}
