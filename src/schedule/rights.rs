//! What work may do to each range of a buffer.

use std::ops::Range;

use super::storage::Caution;
use super::{Lattice, Storage, Use};
use crate::{Error, ErrorKind, Result};

/// What launches, transfers and mappings may do to a range: see
/// [`Buffer::protect`](crate::Buffer::protect).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rights {
    /// Nothing.
    None,
    /// Read it.
    Read,
    /// Replace it without reading it, as `write`, `fill` and an `#[out]` parameter do.
    Write,
    /// Anything, as in a new buffer.
    ReadWrite,
}

impl Rights {
    fn allow(self, reads: bool, writes: bool) -> bool {
        match self {
            Self::None => false,
            Self::Read => !writes,
            Self::Write => !reads,
            Self::ReadWrite => true,
        }
    }
}

impl Storage {
    /// The rights hold for work that is submitted from now on.
    pub fn protect(&self, range: Range<usize>, rights: Rights) {
        let mut ranges = self.rights.lock();
        ranges.take(range.clone());
        if rights != Rights::ReadWrite {
            ranges.insert(range, rights);
        }
        self.mark(Caution::Protected, ranges.len() > 0);
    }

    pub(super) fn inherit_rights(&self, earlier: &Self) {
        for (range, rights) in earlier.rights.lock().within(0..earlier.bytes) {
            self.protect(range, *rights);
        }
    }

    /// With a lattice, only its part of `range` counts.
    #[inline]
    pub fn check_rights(
        &self,
        range: Range<usize>,
        lattice: Option<&Lattice>,
        usage: Use,
    ) -> Result<()> {
        let is_protected = self.is(Caution::Protected);
        if is_protected { self.search_rights(range, lattice, usage) } else { Ok(()) }
    }

    #[cold]
    fn search_rights(
        &self,
        range: Range<usize>,
        lattice: Option<&Lattice>,
        usage: Use,
    ) -> Result<()> {
        let ranges = self.rights.lock();
        let violated = ranges.within(range).find(|(part, rights)| {
            !rights.allow(usage.reads() || usage == Use::Keep, usage.writes())
                && lattice.is_none_or(|it| it.meets(part.clone()))
        });
        violated.map_or(Ok(()), |(part, rights)| {
            let does = if usage.writes() && *rights != Rights::Write { "writes" } else { "reads" };
            let message = format!(
                "{does} bytes {part:?} of a buffer, which are protected as `Rights::{rights:?}`"
            );
            Err(Error::new(ErrorKind::Forbidden, message))
        })
    }

    /// The parts of `range` that may be written.
    pub(super) fn writable(&self, range: Range<usize>) -> Vec<Range<usize>> {
        let (ranges, mut parts) = (self.rights.lock(), Vec::new());
        let mut start = range.start;
        for (closed, _) in ranges.within(range.clone()).filter(|(_, it)| !it.allow(false, true)) {
            parts.push(std::mem::replace(&mut start, closed.end)..closed.start);
        }
        parts.push(start..range.end);
        parts
    }
}
