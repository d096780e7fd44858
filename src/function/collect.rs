//! What becomes of the values that the items of a `parallel` launch return.

mod in_place;

use std::any::TypeId;
use std::mem::{self, needs_drop};
use std::ops::Range;
use std::ptr;
use std::sync::{Mutex, PoisonError};

use crate::support::{describe_bytes, lock};
use crate::{Error, ErrorKind, Result};

pub trait Collect<R>: Send + Sync {
    type Output: Send + 'static;
    /// What the body is lent as its `#[fold]` parameter.
    type Lent;

    /// Says how many units the items are cut into.
    fn prepare(&mut self, items: usize) -> Result<usize>;

    fn items_per_unit(&self) -> usize {
        1
    }

    /// Runs the items of `units`.
    ///
    /// # Safety
    /// No unit is run twice, and all are below the prepared number.
    unsafe fn run(&self, units: Range<usize>, items: &mut impl Items<R, Self::Lent>);

    /// # Safety
    /// Every unit has run to its end.
    unsafe fn finish(&mut self) -> Self::Output;

    /// As [`Splittable::grain`](super::Splittable::grain).
    fn grain(&self, _items: usize) -> usize {
        1
    }

    /// It is to have `count` items of `whole`. Says how many pieces those make.
    fn narrow(&mut self, _whole: usize, _count: usize) -> usize {
        1
    }

    /// # Safety
    /// As for `finish`, which this replaces in a part.
    unsafe fn finish_pieces(&mut self) -> Vec<Self::Output> {
        // SAFETY: the caller's promise is the same.
        vec![unsafe { self.finish() }]
    }

    fn append(&self, earlier: Self::Output, piece: Self::Output) -> Self::Output;
}

/// The user's function over a range of items.
pub trait Items<R, Lent = ()> {
    fn fold<A>(
        &mut self,
        lent: &mut Lent,
        range: Range<usize>,
        start: A,
        step: impl FnMut(A, R) -> A,
    ) -> A;
}

/// For a function that returns nothing.
pub struct Discard;

impl Collect<()> for Discard {
    type Output = ();
    type Lent = ();

    fn prepare(&mut self, items: usize) -> Result<usize> {
        Ok(items)
    }

    #[inline(always)]
    unsafe fn run(&self, units: Range<usize>, items: &mut impl Items<()>) {
        items.fold(&mut (), units, (), |(), ()| ());
    }

    unsafe fn finish(&mut self) {}

    fn append(&self, (): (), (): ()) {}
}

/// Keeps every value, in item order.
pub struct Gather<R> {
    /// Empty, with the values in its spare capacity, until all are there.
    values: Vec<R>,
    items: usize,
    /// What to drop if the launch never finishes. Kept only if `R` needs dropping.
    written: Mutex<Vec<Range<usize>>>,
}

// SAFETY: threads only move values in, each to its own index, and never share one.
unsafe impl<R: Send> Sync for Gather<R> {}

impl<R> Default for Gather<R> {
    fn default() -> Self {
        Self { values: Vec::new(), items: 0, written: Mutex::default() }
    }
}

/// The values that one call of `run` has written, even if it unwinds.
struct Written<'a, R>(&'a Gather<R>, Range<usize>);

impl<R> Drop for Written<'_, R> {
    #[inline]
    fn drop(&mut self) {
        if needs_drop::<R>() {
            lock(&self.0.written).push(self.1.clone());
        }
    }
}

impl<R: Send + 'static> Collect<R> for Gather<R> {
    type Output = Vec<R>;
    type Lent = ();

    fn prepare(&mut self, items: usize) -> Result<usize> {
        self.values.try_reserve_exact(items).map_err(|_| {
            let size = describe_bytes(items as u128 * size_of::<R>() as u128);
            Error::new(ErrorKind::OutOfMemory, format!("the host cannot hold {size} of results"))
        })?;
        crate::support::advise_huge_pages(self.values.as_mut_ptr().cast(), items * size_of::<R>());
        self.items = items;
        Ok(items)
    }

    #[inline(always)]
    unsafe fn run(&self, units: Range<usize>, items: &mut impl Items<R>) {
        let values = self.values.as_ptr().cast_mut();
        let mut written = Written(self, units.start..units.start);
        items.fold(&mut (), units, (), |(), value| {
            // SAFETY: the index is within the reserved capacity, and this call's alone.
            unsafe { values.add(written.1.end).write(value) };
            written.1.end += 1;
        });
    }

    unsafe fn finish(&mut self) -> Vec<R> {
        self.written = Mutex::default();
        // SAFETY: every item has written its value.
        unsafe { self.values.set_len(self.items) };
        mem::take(&mut self.values)
    }

    fn append(&self, mut earlier: Vec<R>, mut piece: Vec<R>) -> Vec<R> {
        earlier.append(&mut piece);
        earlier
    }
}

impl<R> Drop for Gather<R> {
    fn drop(&mut self) {
        for range in self.written.get_mut().unwrap_or_else(PoisonError::into_inner).drain(..) {
            // SAFETY: these values were written, and the empty `Vec` does not own them.
            unsafe {
                let first = self.values.as_mut_ptr().add(range.start);
                ptr::drop_in_place(ptr::slice_from_raw_parts_mut(first, range.len()));
            }
        }
    }
}

/// Folds the values in item order, in blocks that depend on the number of items alone, so that
/// the result does not vary with the cores or their timing.
pub struct Fold<R, Identity, Combine> {
    identity: Identity,
    combine: Combine,
    items: usize,
    /// The items of the whole launch, if this is a part.
    whole: Option<usize>,
    most_blocks: usize,
    blocks: Gather<R>,
}

/// Enough to balance many cores, and few enough that joining them costs little.
const MOST_BLOCKS: usize = 512;

/// Each float operation waits for the last, so a block of floats is folded in parts of this length,
/// which the core overlaps.
const PART: usize = 16;

impl<R: 'static, Identity: Fn() -> R, Combine: Fn(R, R) -> R> Fold<R, Identity, Combine> {
    pub fn new(identity: Identity, combine: Combine) -> Self {
        Self {
            identity,
            combine,
            items: 0,
            whole: None,
            most_blocks: MOST_BLOCKS,
            blocks: Gather::default(),
        }
    }

    fn block_len(&self, items: usize) -> usize {
        // Past the cap, more blocks rather than longer ones, to keep cancellation prompt.
        let len = items.div_ceil(self.most_blocks).clamp(1, 1 << 16);
        if Self::has_parts(items) { len.next_multiple_of(PART) } else { len }
    }

    #[inline(always)]
    fn has_parts(items: usize) -> bool {
        let is = |float| TypeId::of::<R>() == float;
        (is(TypeId::of::<f32>()) || is(TypeId::of::<f64>())) && items >= PART * MOST_BLOCKS
    }
}

/// The items of a block, among `count` in blocks of `len`.
#[inline(always)]
fn block_of(block: usize, len: usize, count: usize) -> Range<usize> {
    block * len..(block + 1).saturating_mul(len).min(count)
}

/// Presents each block of `len` items as one item, whose value is the fold of the block.
struct Blocks<'a, F, I> {
    fold: &'a F,
    items: &'a mut I,
    count: usize,
    len: usize,
}

impl<R, Identity, Combine, I> Items<R> for Blocks<'_, Fold<R, Identity, Combine>, I>
where
    Identity: Fn() -> R,
    Combine: Fn(R, R) -> R,
    I: Items<R>,
{
    #[inline(always)]
    fn fold<A>(
        &mut self,
        (): &mut (),
        blocks: Range<usize>,
        mut sum: A,
        mut step: impl FnMut(A, R) -> A,
    ) -> A {
        let Self { fold, items, count, len } = self;
        for block in blocks {
            let range = block_of(block, *len, *count);
            sum = step(sum, items.fold(&mut (), range, (fold.identity)(), &fold.combine));
        }
        sum
    }
}

impl<R, Identity, Combine> Collect<R> for Fold<R, Identity, Combine>
where
    R: Send + 'static,
    Identity: Fn() -> R + Send + Sync,
    Combine: Fn(R, R) -> R + Send + Sync,
{
    type Output = R;
    type Lent = ();

    fn prepare(&mut self, items: usize) -> Result<usize> {
        self.items = items;
        self.blocks.prepare(items.div_ceil(self.items_per_unit()))
    }

    fn items_per_unit(&self) -> usize {
        self.block_len(self.whole.unwrap_or(self.items))
    }

    #[inline(always)]
    unsafe fn run(&self, units: Range<usize>, items: &mut impl Items<R>) {
        let whole = self.whole.unwrap_or(self.items);
        let (fold, count, len) = (self, self.items, self.block_len(whole));
        // SAFETY: a unit here is a unit there.
        unsafe {
            if Self::has_parts(whole) {
                let parts = &mut Blocks { fold, items, count, len: PART };
                let (count, len) = (count.div_ceil(PART), len / PART);
                self.blocks.run(units, &mut Blocks { fold, items: parts, count, len });
            } else {
                self.blocks.run(units, &mut Blocks { fold, items, count, len });
            }
        }
    }

    unsafe fn finish(&mut self) -> R {
        // SAFETY: a unit here is a unit there.
        let blocks = unsafe { self.blocks.finish() };
        blocks.into_iter().reduce(&self.combine).unwrap_or_else(&self.identity)
    }

    fn grain(&self, items: usize) -> usize {
        self.block_len(items)
    }

    fn narrow(&mut self, whole: usize, count: usize) -> usize {
        self.whole = Some(whole);
        count.div_ceil(self.block_len(whole))
    }

    unsafe fn finish_pieces(&mut self) -> Vec<R> {
        // SAFETY: a unit here is a unit there.
        unsafe { self.blocks.finish() }
    }

    fn append(&self, earlier: R, piece: R) -> R {
        (self.combine)(earlier, piece)
    }
}
