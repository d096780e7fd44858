//! Copies of rows that lie apart.

use std::ops::Range;

use smallvec::SmallVec;

use super::host::copy_part;

/// One side of a copy: for each axis, the fastest first, a count and the bytes between
/// neighbours. The first axis is that of the bytes which lie together, so its stride is 1.
pub(crate) type Walk = SmallVec<[(usize, isize); 4]>;

/// The same bytes in the same order, along as few axes as will do. No count may be zero.
pub(crate) fn simplified(run: usize, axes: impl IntoIterator<Item = (usize, isize)>) -> Walk {
    let mut walk = Walk::from_slice(&[(run, 1)]);
    for (count, stride) in axes.into_iter().filter(|(count, _)| *count > 1) {
        match walk.last_mut() {
            Some(last) if last.1.checked_mul(last.0 as isize) == Some(stride) => last.0 *= count,
            _ => walk.push((count, stride)),
        }
    }
    walk
}

/// A direction along which a strided copy repeats.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Axis {
    /// How often.
    pub count: usize,
    /// The bytes from one repetition to the next in the source.
    pub from: isize,
    /// The same in the target.
    pub to: isize,
}

/// Which bytes a strided copy moves: a run of them, repeated along some axes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Strides {
    run: usize,
    axes: SmallVec<[Axis; 3]>,
}

impl Strides {
    /// Pairs two walks that were simplified from one shape, or of which one is a single run.
    pub(crate) fn between(mut from: Walk, mut to: Walk) -> Self {
        let mut axes = SmallVec::<[Axis; 3]>::new();
        while let (Some(&(a, from_stride)), Some(&(b, to_stride))) = (from.first(), to.first()) {
            let count = a.min(b);
            assert!(a.max(b).is_multiple_of(count), "the walks have one shape");
            axes.push(Axis { count, from: from_stride, to: to_stride });
            for walk in [&mut from, &mut to] {
                match walk[0] {
                    (all, _) if all == count => _ = walk.remove(0),
                    (all, stride) => walk[0] = (all / count, stride * count as isize),
                }
            }
        }
        Self { run: axes.remove(0).count, axes }
    }

    /// From a walk to the same bytes side by side.
    pub(crate) fn packing(from: Walk) -> Self {
        let bytes = from.iter().map(|(count, _)| count).product();
        Self::between(from, simplified(bytes, []))
    }

    pub(crate) fn reversed(&self) -> Self {
        let axes = self.axes.iter().map(|it| Axis { from: it.to, to: it.from, ..*it }).collect();
        Self { run: self.run, axes }
    }

    /// How many bytes lie together on both sides.
    pub fn run(&self) -> usize {
        self.run
    }

    /// The axes, the fastest first.
    pub fn axes(&self) -> &[Axis] {
        &self.axes
    }

    /// How many bytes are moved in all.
    pub fn bytes(&self) -> usize {
        self.axes.iter().fold(self.run, |bytes, axis| bytes * axis.count)
    }

    /// Copies some of the [`bytes`](Self::bytes), numbered in the order of the axes.
    ///
    /// # Safety
    /// Every run is valid at its distance from `from` and `to`, and none that is read is written.
    pub unsafe fn copy(&self, from: *const u8, to: *mut u8, mut part: Range<usize>) {
        let run = self.run;
        let fastest = self.axes.first().copied().unwrap_or(Axis { count: 1, from: 0, to: 0 });
        while !part.is_empty() {
            let (number, within) = (part.start / run, part.start % run);
            let (from, to, _) =
                self.axes.iter().fold((from, to, number), |(from, to, rest), it| {
                    let at = (rest % it.count) as isize;
                    (
                        from.wrapping_offset(at * it.from),
                        to.wrapping_offset(at * it.to),
                        rest / it.count,
                    )
                });
            let count = (fastest.count - number % fastest.count).min(part.len() / run);
            if within > 0 || count == 0 {
                let bytes = part.len().min(run - within);
                // SAFETY: these bytes lie within one run.
                unsafe { copy_part(from.add(within), to.add(within), bytes, bytes) };
                part.start += bytes;
                continue;
            }
            let along = Axis { count, ..fastest };
            // SAFETY: these are whole runs. A size that is known makes each a single move.
            unsafe {
                match run {
                    1 => copy_runs(from, to, 1, along),
                    2 => copy_runs(from, to, 2, along),
                    4 => copy_runs(from, to, 4, along),
                    8 => copy_runs(from, to, 8, along),
                    16 => copy_runs(from, to, 16, along),
                    _ => copy_runs(from, to, run, along),
                }
            }
            part.start += count * run;
        }
    }
}

#[inline(always)]
unsafe fn copy_runs(from: *const u8, to: *mut u8, run: usize, along: Axis) {
    for at in 0..along.count as isize {
        // SAFETY: the caller vouches for each run.
        unsafe { copy_part(from.offset(at * along.from), to.offset(at * along.to), run, run) }
    }
}
