//! Telling those who watch an operation that it goes to its device, and how it went.

use std::mem;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Weak;

use parking_lot::MutexGuard;
use smallvec::SmallVec;

use super::notes::{Notes, Rare};
use super::{Probe, Probed};
use crate::Error;
use crate::profile::record::Nanos;
use crate::profile::{Launch, Record, environment, span};
use crate::support::aside::aside;

impl Probe {
    /// It is about to go to its device. No lock may be held.
    #[inline]
    pub(crate) fn announce(&self, op: &dyn Probed) {
        let mut notes = self.notes();
        let is_news = notes.kind.is_some() && !mem::replace(&mut notes.is_announced, true);
        let has_listeners = |rare: &Rare| rare.span.is_some() || !rare.hooks.is_empty();
        if is_news
            && (notes.rare.as_deref().is_some_and(has_listeners) || environment::shows_launches())
        {
            self.tell_of_launch(op, notes);
        }
    }

    #[cold]
    fn tell_of_launch(&self, op: &dyn Probed, mut notes: MutexGuard<'_, Notes>) {
        let launch = self.launch(op, &notes);
        let (span, hooks) = (notes.rare().span.clone(), mem::take(&mut notes.rare().hooks));
        drop(notes);
        run_users_code(|| {
            environment::launched(&launch);
            span.iter().for_each(|span| span::place(span, &launch));
        });
        hooks.iter().filter_map(Weak::upgrade).for_each(|hook| {
            let launch = &launch;
            // This may be the last holder of the hook, and drop it.
            run_users_code(move || hook(launch));
        });
    }

    #[inline]
    fn launch(&self, op: &dyn Probed, notes: &Notes) -> Launch {
        let [bytes_in, bytes_out] = notes.copied();
        Launch { bytes_in, bytes_out, ..op.launch(self.id) }
    }

    /// Its life ended `until`, or else with its work.
    #[inline(always)]
    fn record(&self, op: &dyn Probed, notes: &Notes, until: Option<Nanos>) -> Option<Record> {
        notes.kind?;
        let (first, work) = (notes.first_predecessor, notes.work_until(notes.worked_until));
        let mut record = Record {
            launch: self.launch(op, notes),
            failure: None,
            fused_into: None,
            counts: None,
            after: SmallVec::from_buf_and_len([first, 0], usize::from(first != 0)),
            slices: work.map_or_else(SmallVec::new, |work| SmallVec::from_buf([work])),
            life: notes.began..until.unwrap_or(notes.worked_until).max(notes.began),
            ready: notes.ready,
            worked_until: notes.worked_until,
        };
        notes.rare.iter().for_each(|rare| rare.complete(&mut record));
        Some(record)
    }

    /// It is over, and its task may never be polled again. A profile must be able to end anyway.
    #[cold]
    pub(super) fn offer(&self, op: &dyn Probed, mut notes: MutexGuard<'_, Notes>) {
        let Some(record) = self.record(op, &notes, None) else { return };
        let tickets = notes.rare().tickets.iter_mut();
        let readers = Vec::from_iter(tickets.filter_map(|ticket| ticket.offer(&record)));
        drop(notes);
        readers.into_iter().for_each(|reader| run_users_code(|| reader.wake()));
    }

    /// With the record of a life that ended `until`. A second call does nothing.
    pub(super) fn publish(
        &self,
        op: &dyn Probed,
        mut notes: MutexGuard<'_, Notes>,
        until: Option<Nanos>,
    ) {
        let record = self.record(op, &notes, until);
        notes.kind = None;
        let is_announced = notes.is_announced;
        let Some(rare) = notes.rare.as_deref_mut() else {
            drop(notes);
            return record.into_iter().for_each(|record| environment::ended(record, &[]));
        };
        let timed = record.as_ref().filter(|_| rare.keeps_timings);
        let timings = timed.map(|record| record.timings().into()).or(rare.timings.take());
        let clock = rare.clock.take();
        let rare = mem::replace(rare, Rare { timings, clock, ..Rare::default() });
        drop(notes);
        run_users_code(|| rare.deliver(record, is_announced));
    }
}

impl Rare {
    fn complete(&self, record: &mut Record) {
        (record.failure, record.fused_into) =
            (self.error.as_ref().map(Error::kind), self.fused_into);
        record.counts.clone_from(&self.counts);
        record.after.extend_from_slice(&self.more_predecessors);
        let last = record.slices.pop();
        record.slices.extend(self.slices.iter().cloned());
        if let Some(last) = last {
            match record.slices.iter_mut().rfind(|earlier| earlier.leads_into(&last)) {
                Some(earlier) => earlier.time.end = last.time.end,
                None => record.slices.push(last),
            }
        }
        record.slices.sort_by_key(|slice| slice.time.start);
        // The bytes were counted in advance.
        if record.failure.is_some() {
            record.launch.bytes_out = 0;
            if record.time_on_device().is_none() {
                record.launch.bytes_in = self.staged;
            }
        }
    }

    fn deliver(self, record: Option<Record>, is_announced: bool) {
        let launch = record.as_ref().map(|record| &record.launch);
        if let Some(span) = self.span {
            launch.filter(|_| !is_announced).inspect(|launch| span::place(&span, launch));
            span::close(span, launch, self.error.as_ref());
        }
        #[cfg(feature = "metrics")]
        self.metrics.inspect(|metrics| metrics.note_end(record.as_ref()));
        let Some(record) = record else { return };
        self.tickets.into_iter().for_each(|ticket| ticket.deliver(&record));
        environment::ended(record, &self.sent);
    }
}

/// A subscriber or a hook may be slow or panic, and must not take a device's thread along.
fn run_users_code(code: impl FnOnce()) {
    let _ = panic::catch_unwind(AssertUnwindSafe(|| aside(code)));
}
