//! Who last used each range of a buffer, which is what orders operations (rule 2).
//!
//! Only the latest users are remembered. Each of them waits for those that it replaced, so to
//! follow the latest is to follow all.

use std::ops::Range;

use smallvec::SmallVec;

use super::Op;
use super::range_map::RangeMap;

/// The last writer of a range, and its readers since.
#[derive(Clone, Default)]
pub(super) struct Users {
    writer: Option<Op>,
    readers: SmallVec<[Op; 4]>,
}

/// What a write replaced, so that it can be put back if the write is withdrawn.
pub(super) type Replaced = Vec<(Range<usize>, Users)>;

/// One that was cancelled before its start may wait for long, and need not be waited for.
#[inline]
fn will_read(reader: &Op) -> bool {
    !reader.state().is_off_the_device()
}

impl Users {
    fn all(&self) -> impl Iterator<Item = &Op> {
        self.writer.iter().chain(self.readers.iter().filter(|reader| will_read(reader)))
    }

    #[inline]
    fn is_pending(&self) -> bool {
        self.writer.as_ref().is_some_and(|op| !op.is_done()) || self.readers.iter().any(will_read)
    }

    #[inline]
    fn add_reader(&mut self, op: &Op, follow: &mut impl FnMut(&Op)) {
        if let Some(writer) = &self.writer {
            follow(writer);
        }
        if self.readers.len() == self.readers.capacity() {
            self.sweep_readers();
        }
        self.readers.push(op.clone());
    }

    fn sweep_readers(&mut self) {
        self.readers.retain(|reader| !reader.is_done());
        // Room for as many again, or a nearly full list would be swept at every read.
        self.readers.reserve(self.readers.len());
    }

    #[inline]
    fn replace_by_writer(&mut self, op: &Op, follow: &mut impl FnMut(&Op)) {
        if let Some(writer) = self.writer.replace(op.clone()) {
            follow(&writer);
        }
        while let Some(reader) = self.readers.pop() {
            if will_read(&reader) {
                follow(&reader);
            }
        }
    }
}

#[derive(Default)]
pub(super) struct Hazards {
    ranges: RangeMap<Users>,
    ranges_after_sweep: usize,
    /// Users of an empty range follow nothing, but the buffer must outlive them too.
    of_nothing: Users,
}

impl Hazards {
    /// Records a read, and calls `follow` with each operation that must come before it.
    #[inline]
    pub fn read(&mut self, range: Range<usize>, op: &Op, mut follow: impl FnMut(&Op)) {
        match self.ranges.exactly(&range) {
            Some(users) => users.add_reader(op, &mut follow),
            None => self.read_new_range(range, op, &mut follow),
        }
    }

    #[inline(never)]
    fn read_new_range(&mut self, range: Range<usize>, op: &Op, mut follow: &mut dyn FnMut(&Op)) {
        if range.is_empty() {
            return self.of_nothing.add_reader(op, &mut follow);
        }
        let only_this_reader =
            || Users { writer: None, readers: [op.clone()].into_iter().collect() };
        let mut covered = range.start;
        for (part, mut users) in self.take_pending(range.clone()) {
            users.add_reader(op, &mut follow);
            self.ranges.insert(covered..part.start, only_this_reader());
            covered = part.end;
            self.ranges.insert(part, users);
        }
        self.ranges.insert(covered..range.end, only_this_reader());
    }

    /// Records a write, likewise. The pending users that it replaces are given to `undo`.
    #[inline]
    pub fn write(
        &mut self,
        range: Range<usize>,
        op: &Op,
        mut undo: Option<&mut dyn FnMut(Replaced)>,
        mut follow: impl FnMut(&Op),
    ) {
        let Some(users) = self.ranges.exactly(&range) else {
            return self.write_new_range(range, op, undo, &mut follow);
        };
        if let Some(undo) = undo.take_if(|_| users.is_pending()) {
            undo(vec![(range, users.clone())]);
        }
        users.replace_by_writer(op, &mut follow);
    }

    #[inline(never)]
    fn write_new_range(
        &mut self,
        range: Range<usize>,
        op: &Op,
        undo: Option<&mut dyn FnMut(Replaced)>,
        follow: &mut dyn FnMut(&Op),
    ) {
        if range.is_empty() {
            return self.read_new_range(range, op, follow);
        }
        let replaced = self.take_pending(range.clone());
        replaced.iter().flat_map(|(_, users)| users.all()).for_each(follow);
        self.ranges.insert(range, Users { writer: Some(op.clone()), readers: SmallVec::new() });
        if let Some(undo) = undo.filter(|_| !replaced.is_empty()) {
            undo(replaced);
        }
    }

    pub fn forget(&mut self, range: Range<usize>) {
        self.ranges.take(range);
    }

    pub fn restore(&mut self, replaced: Replaced) {
        replaced.into_iter().for_each(|(range, users)| self.ranges.insert(range, users));
    }

    /// The last writer of exactly this range, if nothing has read it since.
    pub fn unread_writer(&mut self, range: &Range<usize>) -> Option<&Op> {
        self.ranges.exactly(range).filter(|users| users.readers.is_empty())?.writer.as_ref()
    }

    /// Whether nothing is pending on the range. It may say no, to stay quick.
    pub fn is_idle(&mut self, range: &Range<usize>) -> bool {
        match self.ranges.exactly(range) {
            Some(users) => !users.is_pending(),
            None => self.ranges.len() <= 16 && self.pending().next().is_none(),
        }
    }

    pub fn pending(&self) -> impl Iterator<Item = &Op> {
        self.ranges
            .values()
            .flat_map(Users::all)
            .chain(&self.of_nothing.readers)
            .filter(|op| !op.is_done())
    }

    /// Finished users are swept out whenever the ranges have doubled, so that the cost of
    /// tracking follows the pending work and not the history.
    fn take_pending(&mut self, range: Range<usize>) -> Replaced {
        if self.ranges.len() >= 2 * self.ranges_after_sweep.max(16) {
            self.ranges.retain(Users::is_pending);
            self.ranges_after_sweep = self.ranges.len();
        }
        let mut taken = self.ranges.take(range);
        taken.retain(|(_, users)| users.is_pending());
        taken
    }
}
