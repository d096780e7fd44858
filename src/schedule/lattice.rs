//! The bytes of a buffer that a strided transfer touches.

use std::ops::Range;

use crate::backend::{Walk, simplified};

/// Runs of bytes at regular distances, which neither overlap nor interleave.
pub(crate) struct Lattice {
    /// The order in which a transfer visits the bytes.
    pub walk: Walk,
    /// The largest power of two, up to 8, that the elements are aligned to.
    pub word: usize,
    start: usize,
    /// The same bytes by rising address: each axis steps over all that the earlier ones span.
    rising: Walk,
}

impl Lattice {
    /// The strides are positive. `None` if the runs overlap or interleave.
    pub fn new(start: usize, walk: Walk, word: usize) -> Option<Self> {
        let mut axes = Walk::from_slice(&walk[1..]);
        axes.sort_by_key(|(_, stride)| *stride);
        let rising = simplified(walk[0].0, axes);
        let nests = (1..rising.len()).all(|at| rising[at].1 as usize >= extent(&rising[..at]));
        nests.then_some(Self { walk, word, start, rising })
    }

    /// From the first byte to the last.
    pub fn span(&self) -> Range<usize> {
        self.start..self.start + extent(&self.rising)
    }

    pub fn meets(&self, range: Range<usize>) -> bool {
        self.run_from(range.start).is_some_and(|run| run.start < range.end)
    }

    /// Whether the two are the same bytes, in whatever order.
    pub fn has_bytes_of(&self, other: &Self) -> bool {
        self.start == other.start && self.rising == other.rising
    }

    /// Whether the two have a byte in common. It need not look beyond `range`.
    pub fn overlaps(&self, other: &Self, range: Range<usize>) -> bool {
        if self.rising == other.rising {
            return meets_itself(&self.rising, self.start.abs_diff(other.start));
        }
        let mut at = range.start;
        while let Some(own) = self.run_from(at).filter(|own| own.start < range.end)
            && let Some(theirs) = other.run_from(own.start)
        {
            if theirs.start < own.end {
                return true;
            }
            at = theirs.start;
        }
        false
    }

    /// The first run that ends after `at`, less what lies before `at`.
    pub fn run_from(&self, at: usize) -> Option<Range<usize>> {
        let start = self.start + start_of_run(&self.rising, at.saturating_sub(self.start))?;
        Some(start.max(at)..start + self.rising[0].0)
    }
}

fn extent(rising: &[(usize, isize)]) -> usize {
    rising.iter().map(|&(count, stride)| (count - 1) * stride as usize).sum::<usize>() + 1
}

fn start_of_run(rising: &[(usize, isize)], at: usize) -> Option<usize> {
    let (&(count, stride), inner) = rising.split_last()?;
    if inner.is_empty() {
        return (at < count).then_some(0);
    }
    let (stride, number) = (stride as usize, at / stride as usize);
    match start_of_run(inner, at % stride) {
        Some(start) => (number < count).then(|| number * stride + start),
        None => (number + 1 < count).then(|| (number + 1) * stride),
    }
}

/// Whether the runs meet their own copy, moved by `shift`. Along each axis only the two nearest
/// repetitions can, so this does not depend on the number of rows.
fn meets_itself(rising: &[(usize, isize)], shift: usize) -> bool {
    let Some((&(count, stride), inner)) = rising.split_last() else { return shift == 0 };
    let (stride, number) = (stride as usize, shift / stride as usize);
    (number < count && meets_itself(inner, shift % stride))
        || (number + 1 < count && meets_itself(inner, stride - shift % stride))
}
