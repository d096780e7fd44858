//! Each thread's own copy of a launch's tallies.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::scratch::{Block, ScratchTooLarge};
use crate::kernel::shared::add_to;
use crate::kernel::{Slot, Summand};

/// Keeps the copies of different threads out of each other's cache lines.
const GAP: usize = 128;

/// The element type of a tally.
#[derive(Clone, Copy)]
pub struct TallyType {
    size: usize,
    merge: unsafe fn(Slot, Slot),
}

impl TallyType {
    /// Describes `Tally<T>`.
    pub const fn of<T: Summand>() -> Self {
        Self { size: size_of::<T>(), merge: merge::<T> }
    }
}

/// # Safety
/// The slots have as many `T`s each, and no other thread touches them.
unsafe fn merge<T: Summand>(total: Slot, part: Slot) {
    for i in 0..total.len {
        // SAFETY: as the caller promises.
        unsafe { add_to(total.ptr.cast::<T>().add(i), *part.ptr.cast::<T>().add(i)) };
    }
}

/// The slots of a launch for each worker. The first adds to the buffers themselves, and the others
/// to zeroed copies.
pub struct Tallies {
    types: Vec<Option<TallyType>>,
    /// One run of slots for each worker.
    slots: Vec<Slot>,
    used: Vec<AtomicBool>,
    _copies: Block,
}

// SAFETY: it hands out addresses, and only `merge`, which is unsafe, follows them.
unsafe impl Send for Tallies {}
// SAFETY: as above.
unsafe impl Sync for Tallies {}

impl Tallies {
    /// `types` has an entry for each slot. Gives `None` if no worker needs a copy.
    pub fn new(
        slots: &[Slot],
        types: impl Iterator<Item = Option<TallyType>> + Clone,
        workers: usize,
    ) -> Result<Option<Box<Self>>, ScratchTooLarge> {
        if workers < 2 || types.clone().all(|ty| ty.is_none()) {
            return Ok(None);
        }
        let types: Vec<_> = types.collect();
        let room = |slot: &Slot, ty: TallyType| (slot.len * ty.size + GAP).next_multiple_of(GAP);
        let each = slots.iter().zip(&types).filter_map(|(slot, ty)| Some(room(slot, (*ty)?)));
        // A small alignment lets the allocator hand out untouched pages.
        let copies =
            Block::new(each.sum::<usize>().saturating_mul(workers - 1), align_of::<u64>())?;
        let (mut all, mut next) = (slots.repeat(workers), copies.start());
        for (slot, ty) in all[slots.len()..].iter_mut().zip(types.iter().cycle()) {
            if let Some(ty) = *ty {
                slot.ptr = next;
                next = next.wrapping_add(room(slot, ty));
            }
        }
        let used = (0..workers).map(|_| AtomicBool::new(false)).collect();
        Ok(Some(Box::new(Self { types, slots: all, used, _copies: copies })))
    }

    /// The slots that this worker must use.
    pub fn slots(&self, worker: usize) -> &[Slot] {
        self.used[worker].store(true, Relaxed);
        &self.slots[worker * self.types.len()..][..self.types.len()]
    }

    /// Adds the copies to the buffers.
    ///
    /// # Safety
    /// The slots hold what `types` said, and every worker is done with them.
    pub unsafe fn merge(self) {
        let mut workers = self.slots.chunks(self.types.len()).zip(&self.used);
        let Some((totals, _)) = workers.next() else { return };
        for (parts, _) in workers.filter(|(_, used)| used.load(Relaxed)) {
            for ((&total, &part), ty) in totals.iter().zip(parts).zip(&self.types) {
                if let Some(ty) = ty {
                    // SAFETY: as the caller promises.
                    unsafe { (ty.merge)(total, part) };
                }
            }
        }
    }
}
