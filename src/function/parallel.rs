//! The body of a `parallel` launch: any Rust, once per item.

use std::any::Any;
use std::collections::VecDeque;
use std::ops::Range;

use super::collect::{Collect, Items};
use super::{Body, Code, Parallel, RustCall, Splittable};
use crate::Result;
use crate::kernel::{Frame, Item, Portion, Reach, Slot, TallyType, count_items};
use crate::support::aside::drop_aside;

/// `A` is the list of by-value arguments, and `SLOTS` the number of regions. `F` captures nothing,
/// and is given the item's index in the slots. `POSITIONS` says whether it looks at the [`Item`].
pub struct ParallelCall<A, F, C: Collect<R>, R, const SLOTS: usize, const POSITIONS: bool> {
    live: Option<(A, C)>,
    call: F,
    reaches: fn(usize) -> Reach,
    output: Option<C::Output>,
    part: Option<Box<(Portion, VecDeque<C::Output>)>>,
}

impl<A, F, C: Collect<R>, R, const SLOTS: usize, const POSITIONS: bool>
    ParallelCall<A, F, C, R, SLOTS, POSITIONS>
{
    pub fn new(arguments: A, collect: C, reaches: fn(usize) -> Reach, call: F) -> Self
    where
        F: Fn(&[Slot; SLOTS], usize, Item, &A, &mut C::Lent) -> R,
    {
        Self { live: Some((arguments, collect)), call, reaches, output: None, part: None }
    }
}

const RELEASED: &str = "a body is released only after its device is done with it";

impl<A, F, C, R, const SLOTS: usize, const POSITIONS: bool> Body
    for ParallelCall<A, F, C, R, SLOTS, POSITIONS>
where
    A: Send + Sync + 'static,
    F: Fn(&[Slot; SLOTS], usize, Item, &A, &mut C::Lent) -> R + Send + Sync + 'static,
    C: Collect<R> + 'static,
    R: 'static,
{
    fn code(&mut self) -> Code<'_> {
        Code::Parallel(self)
    }

    fn release(&mut self) {
        drop_aside(&mut self.live);
    }

    fn output(&mut self) -> &mut dyn Any {
        &mut self.output
    }

    fn discard_output(&mut self) {
        drop_aside(&mut self.output);
        drop_aside(&mut self.part);
    }
}

impl<A, F, C: Collect<R>, R, const SLOTS: usize, const POSITIONS: bool> RustCall
    for ParallelCall<A, F, C, R, SLOTS, POSITIONS>
{
    type Arguments = A;
    type Output = C::Output;

    fn arguments(&self) -> Option<&A> {
        self.live.as_ref().map(|(arguments, _)| arguments)
    }
}

// SAFETY: a shared reference reaches only what is `Sync`; the output and the pieces need `&mut`.
unsafe impl<A: Sync, F: Sync, C: Collect<R>, R, const SLOTS: usize, const POSITIONS: bool> Sync
    for ParallelCall<A, F, C, R, SLOTS, POSITIONS>
{
}

impl<A: Sync, F, C, R, const SLOTS: usize, const POSITIONS: bool> Parallel
    for ParallelCall<A, F, C, R, SLOTS, POSITIONS>
where
    F: Fn(&[Slot; SLOTS], usize, Item, &A, &mut C::Lent) -> R + Sync,
    C: Collect<R>,
{
    fn prepare(&mut self, items: usize) -> Result<usize> {
        self.live.as_mut().expect(RELEASED).1.prepare(items)
    }

    fn items_per_unit(&self) -> usize {
        self.live.as_ref().expect(RELEASED).1.items_per_unit()
    }

    fn tally_type(&self, region: usize) -> Option<TallyType> {
        (self.reaches)(region).tally_type()
    }

    unsafe fn run(&self, frame: Frame<'_>, units: Range<usize>, failed_item: &mut usize) {
        let (arguments, collect) = self.live.as_ref().expect(RELEASED);
        let slots = *frame.slots.first_chunk().expect("one slot for each region");
        let whole = Portion { first: 0, grid: frame.grid };
        let (call, portion) = (&self.call, self.part.as_ref().map_or(whole, |part| part.0));
        let items = Loop::<A, F, SLOTS, POSITIONS> { call, arguments, slots, portion, failed_item };
        // SAFETY: the caller's promise is the same, and the processor has what is enabled.
        unsafe {
            #[cfg(all(
                target_arch = "x86_64",
                not(target_feature = "avx2"),
                not(debug_assertions)
            ))]
            if is_x86_feature_detected!("avx2") {
                return run_with_avx2(collect, units, items);
            }
            collect.run(units, &mut { items });
        }
    }

    unsafe fn finish(&mut self) {
        let collect = &mut self.live.as_mut().expect(RELEASED).1;
        // SAFETY: the caller's promise is the same.
        unsafe {
            match &mut self.part {
                None => self.output = Some(collect.finish()),
                Some(part) => part.1 = collect.finish_pieces().into(),
            }
        }
    }

    fn splittable(&mut self) -> &mut dyn Splittable {
        self
    }
}

impl<A, F, C: Collect<R>, R, const SLOTS: usize, const POSITIONS: bool> Splittable
    for ParallelCall<A, F, C, R, SLOTS, POSITIONS>
{
    fn reach(&self, region: usize) -> Reach {
        (self.reaches)(region)
    }

    fn grain(&self, items: usize) -> usize {
        self.live.as_ref().expect(RELEASED).1.grain(items)
    }

    fn narrow(&mut self, portion: Portion, count: usize) -> usize {
        self.part = Some(Box::new((portion, VecDeque::new())));
        self.live.as_mut().expect(RELEASED).1.narrow(count_items(portion.grid), count)
    }

    fn show_piece(&mut self) -> bool {
        self.output = self.part.as_mut().and_then(|part| part.1.pop_front());
        self.output.is_some()
    }

    #[cfg(feature = "process")]
    fn bank_output(&mut self) {
        self.part.iter_mut().for_each(|part| part.1.extend(self.output.take()));
    }

    fn append(&mut self, output: &mut dyn Any) {
        let collect = &self.live.as_ref().expect(RELEASED).1;
        let piece = output.downcast_mut::<Option<C::Output>>().and_then(Option::take);
        let both = self.output.take().into_iter().chain(piece);
        self.output = both.reduce(|earlier, piece| collect.append(earlier, piece));
    }
}

/// Wider vectors for whatever of the body is inlined. Rust never fuses or reorders arithmetic,
/// so the results are the same.
#[cfg(all(target_arch = "x86_64", not(target_feature = "avx2"), not(debug_assertions)))]
#[target_feature(enable = "avx2")]
unsafe fn run_with_avx2<R, C: Collect<R>>(
    collect: &C,
    units: Range<usize>,
    items: impl Items<R, C::Lent>,
) {
    // SAFETY: the caller's promise is the same.
    unsafe { collect.run(units, &mut { items }) }
}

struct Loop<'a, A, F, const SLOTS: usize, const POSITIONS: bool> {
    call: &'a F,
    arguments: &'a A,
    /// A copy on the stack, so that the optimiser knows that no store changes the slots.
    slots: [Slot; SLOTS],
    portion: Portion,
    failed_item: &'a mut usize,
}

/// Keeps the index in a register, and stores it only on the way out.
struct Cursor<'a> {
    own: usize,
    last_seen: &'a mut usize,
}

impl Drop for Cursor<'_> {
    #[inline]
    fn drop(&mut self) {
        *self.last_seen = self.own;
    }
}

impl<V, F, R, L, const SLOTS: usize, const POSITIONS: bool> Items<R, L>
    for Loop<'_, V, F, SLOTS, POSITIONS>
where
    F: Fn(&[Slot; SLOTS], usize, Item, &V, &mut L) -> R,
{
    #[inline(always)]
    fn fold<A>(
        &mut self,
        lent: &mut L,
        range: Range<usize>,
        mut sum: A,
        mut step: impl FnMut(A, R) -> A,
    ) -> A {
        let mut next = range.start;
        while next < range.end {
            // Without positions the rows do not matter, and the whole range is one loop.
            let endless = Portion { first: 0, grid: [usize::MAX, 1, 1] };
            let Portion { first, grid } = if POSITIONS { self.portion } else { endless };
            let mut at = Item::new(first + next, grid);
            let mut cursor = Cursor { own: next, last_seen: self.failed_item };
            let in_row = (range.end - next).min(grid[0] - at.x);
            for _ in 0..in_row {
                sum = step(sum, (self.call)(&self.slots, cursor.own, at, self.arguments, lent));
                cursor.own += 1;
                at.index += 1;
                at.x += 1;
            }
            next += in_row;
        }
        sum
    }
}
