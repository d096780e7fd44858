//! Which bytes of a buffer are mapped. A look costs the same however many mappings there are.

use std::ops::Range;

use super::range_map::RangeMap;

#[derive(Default)]
pub(super) struct Leases {
    mutable: RangeMap<()>,
    /// How many mappings that only read cover each range.
    readers: RangeMap<usize>,
}

impl Leases {
    /// How many ranges are mapped.
    pub fn len(&self) -> usize {
        self.mutable.len() + self.readers.len()
    }

    /// The first mapped part of `range` that keeps out a reader, or an `exclusive` user.
    pub fn conflict(&self, range: Range<usize>, exclusive: bool) -> Option<Range<usize>> {
        let written = self.mutable.within(range.clone()).next().map(|(part, ())| part);
        written.or_else(|| self.readers.within(range).next().filter(|_| exclusive).map(|it| it.0))
    }

    /// It has no conflict.
    pub fn add(&mut self, range: Range<usize>, is_mutable: bool) {
        if is_mutable {
            return self.mutable.insert(range, ());
        }
        let mut covered = range.start;
        for (part, readers) in self.readers.take(range.clone()) {
            self.readers.insert(std::mem::replace(&mut covered, part.end)..part.start, 1);
            self.readers.insert(part, readers + 1);
        }
        self.readers.insert(covered..range.end, 1);
    }

    pub fn remove(&mut self, range: Range<usize>, is_mutable: bool) {
        if is_mutable {
            return drop(self.mutable.take(range));
        }
        let others = self.readers.take(range).into_iter().filter(|(_, readers)| *readers > 1);
        others.for_each(|(part, readers)| self.readers.insert(part, readers - 1));
    }
}
