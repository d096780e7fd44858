//! A buffer's memory, and what the scheduler knows about it.

use std::any::Any;
use std::ops::{Deref, Range};
use std::sync::{Arc, OnceLock, Weak};

use crossbeam_utils::CachePadded;

use super::hazards::Hazards;
use super::lattice::Lattice;
use super::leases::Leases;
use super::poison::Poison;
use super::range_map::RangeMap;
use super::scheduler::Claim;
use super::{Rights, Scheduler, Use};
use crate::backend::host::{Foreign, HostBlock};
use crate::backend::{Allocation, Place};
use crate::support::sync::{
    AcqRel, Acquire, AtomicBool, AtomicU32, AtomicUsize, Mutex, Relaxed, Release,
};
use crate::{Error, ErrorKind, Result};

pub(crate) enum Memory {
    Host(HostBlock),
    Foreign(Foreign),
    Device(Allocation),
}

/// Why a submission must do more than follow a storage's users. Mostly there is no reason.
#[derive(Clone, Copy)]
pub(super) enum Caution {
    Leased = 1,
    /// The mappings of the storage that it replaced count too.
    Replacement = 1 << 1,
    Protected = 1 << 2,
    Shared = 1 << 3,
    Contested = 1 << 4,
}

pub(crate) struct Storage {
    /// Where the memory is if the host can reach it. Devices read this and the flag below.
    host_address: Option<*mut u8>,
    allocation: Option<Allocation>,
    is_poisoned: AtomicBool,
    pub is_read_only: bool,
    pub bytes: usize,
    pub scheduler: Arc<Scheduler>,
    /// A set of [`Caution`]s.
    cautions: AtomicU32,
    /// The ranges whose rights are limited.
    pub(super) rights: Mutex<RangeMap<Rights>>,
    /// How many [`Held`]s there are.
    holders: AtomicUsize,
    /// Submitters write this, so it stays off the line that devices read.
    pub(super) hazards: CachePadded<Mutex<Hazards>>,
    poison: Mutex<Poison>,
    leases: Mutex<Leases>,
    /// The read-only storage that this one replaced, whose mappings still count.
    replaced: OnceLock<Weak<Storage>>,
    /// Where the buffer has gone from a shared storage, for those who still hold this one.
    successor: OnceLock<Held>,
    this: Weak<Storage>,
    /// The mirror whose home this is.
    pub mirror: OnceLock<Weak<dyn Any + Send + Sync>>,
    /// Locked only to be given away, by `into_vec` or to a writable copy.
    owned: Mutex<(Option<Memory>, Option<Claim>)>,
}

// SAFETY: the pointer is into `owned`, and the scheduler orders every use of it (rule 2).
unsafe impl Send for Storage {}
// SAFETY: as above.
unsafe impl Sync for Storage {}

impl Storage {
    #[inline]
    pub(super) fn needs_caution(&self) -> bool {
        self.cautions.load(Acquire) != 0
    }

    #[inline]
    pub(super) fn is(&self, caution: Caution) -> bool {
        self.cautions.load(Acquire) & caution as u32 != 0
    }

    pub(super) fn mark(&self, caution: Caution, applies: bool) {
        match applies {
            true => self.cautions.fetch_or(caution as u32, AcqRel),
            false => self.cautions.fetch_and(!(caution as u32), AcqRel),
        };
    }

    #[inline]
    pub fn host_address(&self) -> Option<*mut u8> {
        self.host_address
    }

    #[inline]
    pub fn place(&self, offset: usize) -> Place<'_> {
        match (&self.allocation, self.host_address) {
            (Some(allocation), None) => Place::Device { allocation: &**allocation, offset },
            (_, address) => Place::Host(address.unwrap_or_default().wrapping_add(offset)),
        }
    }

    /// Whether another device can copy from it without the host's help.
    pub fn is_in_reach_of(&self, device: &Scheduler) -> bool {
        let own = device.backend.own_memory().zip(self.allocation.as_deref());
        self.host_address.is_some() || own.is_some_and(|(memory, block)| memory.reaches(block))
    }

    /// Declares that work may be submitted on it by somebody who does not borrow its buffer,
    /// as a graph's replay is. The caller borrows what that work will use, as the work would.
    ///
    /// What borrows otherwise ensure then falls to a lock: such submissions are made one at a
    /// time. And a poll no longer reads or writes the memory in place.
    pub fn share(&self) {
        self.mark(Caution::Shared, true);
    }

    /// Shares it with work that a user may submit while another offload borrows the buffer. Such
    /// an offload cannot count on its borrow to keep its place in the order.
    pub fn contest(&self) {
        self.mark(Caution::Contested, true);
        self.share();
    }

    pub fn is_contested(&self) -> bool {
        self.is(Caution::Contested)
    }

    #[inline]
    pub fn is_shared(&self) -> bool {
        self.is(Caution::Shared)
    }

    #[inline]
    pub fn is_mirror(&self) -> bool {
        self.is_shared() && self.mirror.get().is_some()
    }

    /// Another count, for one who has borrowed a count.
    pub fn hold(&self) -> Held {
        self.holders.fetch_add(1, Relaxed);
        Held(self.this.upgrade().expect("it is borrowed"))
    }

    /// The storage that has taken this one's place in its buffer.
    pub fn successor(&self) -> Option<&Held> {
        self.successor.get().map(|next| next.successor().unwrap_or(next))
    }

    pub fn inspect_block<R>(&self, look: impl FnOnce(&HostBlock) -> R) -> Option<R> {
        match &self.owned.lock().0 {
            Some(Memory::Host(block)) => Some(look(block)),
            _ => None,
        }
    }

    /// Takes the host block, if that is what the memory is.
    ///
    /// # Safety
    /// No operation or mapping uses the storage, now or later.
    pub unsafe fn take_block(&self) -> Option<HostBlock> {
        match self.owned.lock().0.take_if(|memory| matches!(memory, Memory::Host(_))) {
            Some(Memory::Host(block)) => Some(block),
            _ => None,
        }
    }

    pub fn take_claim(&self) -> Option<Claim> {
        self.owned.lock().1.take()
    }

    #[inline]
    pub(super) fn has_poison(&self) -> bool {
        self.is_poisoned.load(Acquire)
    }

    /// Poison is read and written only by an operation whose turn it is, so what it finds is
    /// what the operations submitted before it left (rule 5).
    #[cold]
    pub(super) fn check_poison(
        &self,
        range: Range<usize>,
        lattice: Option<&Lattice>,
    ) -> Result<()> {
        self.poison.lock().check(range, lattice)
    }

    #[cold]
    pub(super) fn with_poison<R>(&self, change: impl FnOnce(&mut Poison) -> R) -> R {
        let mut poison = self.poison.lock();
        let result = change(&mut poison);
        self.is_poisoned.store(!poison.is_empty(), Release);
        result
    }

    /// Lets the host write a range at once, if nothing is pending or mapped there. The range is
    /// poisoned by `interruption` until an operation heals it.
    ///
    /// The caller borrows the range exclusively, so nothing can be submitted on it meanwhile.
    pub fn begin_host_write(
        &self,
        range: Range<usize>,
        interruption: impl FnOnce() -> Error,
    ) -> Option<*mut u8> {
        let is_idle = self.hazards.lock().is_idle(&range);
        let is_free = is_idle
            && !self.is_shared()
            && self.check_leases(range.clone(), true).is_ok()
            && self.check_rights(range.clone(), None, Use::Overwrite).is_ok()
            && self.scheduler.refusal().is_none();
        let start = self.host_address.filter(|_| is_free)?.wrapping_add(range.start);
        self.poison(range, &interruption());
        Some(start)
    }

    pub(super) fn poison(&self, range: Range<usize>, cause: &Error) {
        self.with_poison(|poison| poison.add(range, None, cause));
    }

    #[inline]
    pub(super) fn heal(&self, range: Range<usize>) {
        if self.has_poison() {
            self.with_poison(|poison| poison.heal(range, None));
        }
    }

    #[inline]
    pub fn check_leases(&self, range: Range<usize>, exclusive: bool) -> Result<()> {
        let is_free = !self.is(Caution::Leased) && !self.is(Caution::Replacement);
        if is_free { Ok(()) } else { self.search_leases(range, exclusive) }
    }

    #[cold]
    fn search_leases(&self, range: Range<usize>, exclusive: bool) -> Result<()> {
        if let Some(replaced) = self.replaced.get().and_then(Weak::upgrade) {
            replaced.check_leases(range.clone(), exclusive)?;
        }
        self.leases.lock().conflict(range.clone(), exclusive).map_or(Ok(()), |held| {
            let message = format!(
                "uses bytes {range:?} of a buffer whose bytes {held:?} are mapped, or being saved, \
                 sent or received; drop the mapping, or let that finish, first"
            );
            Err(Error::new(ErrorKind::Busy, message))
        })
    }
}

/// A count on a storage. The last one queues its release behind the work that uses it.
pub(crate) struct Held(Arc<Storage>);

impl Clone for Held {
    fn clone(&self) -> Self {
        self.holders.fetch_add(1, Relaxed);
        Self(self.0.clone())
    }
}

impl Held {
    /// `claim` is the memory's share of the device's limit.
    pub fn new(
        scheduler: &Arc<Scheduler>,
        memory: Memory,
        bytes: usize,
        claim: Option<Claim>,
    ) -> Self {
        let is_read_only = matches!(&memory, Memory::Foreign(it) if !it.is_writable());
        let (host_address, allocation, memory) = match memory {
            Memory::Host(ref block) => (Some(block.start()), None, Some(memory)),
            Memory::Foreign(ref foreign) => (Some(foreign.start()), None, Some(memory)),
            Memory::Device(allocation) => {
                let address =
                    scheduler.mapped_memory().map(|(_, it)| it.host_address(&*allocation));
                (address, Some(allocation), None)
            }
        };
        Self(Arc::new_cyclic(|this| Storage {
            host_address,
            allocation,
            is_poisoned: AtomicBool::new(false),
            is_read_only,
            bytes,
            scheduler: scheduler.clone(),
            cautions: AtomicU32::new(0),
            rights: Mutex::default(),
            holders: AtomicUsize::new(1),
            hazards: CachePadded::default(),
            poison: Mutex::default(),
            leases: Mutex::default(),
            replaced: OnceLock::new(),
            successor: OnceLock::new(),
            this: this.clone(),
            mirror: OnceLock::new(),
            owned: Mutex::new((memory, claim)),
        }))
    }

    /// Makes the mappings and rights of `earlier` count as this storage's, and leads its sharers here.
    /// The copy from there must have been submitted.
    pub fn replaces(&self, earlier: &Self) {
        self.replaced.get_or_init(|| Arc::downgrade(&earlier.0));
        self.mark(Caution::Replacement, true);
        self.inherit_rights(earlier);
        if earlier.is_shared() {
            self.contest();
            earlier.successor.get_or_init(|| self.clone());
        }
    }

    /// Whether this is the only count.
    pub fn is_sole(&self) -> bool {
        self.holders.load(Acquire) == 1
    }

    /// Reserves a range for a mapping. The borrow that the caller has keeps conflicting work
    /// from being submitted between the check and the entry.
    pub fn lease(&self, range: Range<usize>, mutable: bool) -> Result<Lease> {
        let _in_place_of_the_borrow = self.is_shared().then(|| self.hazards.lock());
        self.check_leases(range.clone(), mutable)?;
        let mut leases = self.leases.lock();
        leases.add(range.clone(), mutable);
        self.mark(Caution::Leased, true);
        Ok(Lease { storage: self.clone(), range, mutable })
    }
}

impl Deref for Held {
    type Target = Storage;

    #[inline]
    fn deref(&self) -> &Storage {
        &self.0
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        if self.holders.fetch_sub(1, AcqRel) > 1 {
            return;
        }
        let users = self.pending_users();
        if users.is_empty() {
            return;
        }
        // Whoever awaits the last user may allocate at once, before the memory itself is freed.
        if let Some(claim) = self.take_claim().map(Arc::new) {
            for user in &users {
                let mut links = user.links.lock();
                if !user.is_done() {
                    links.rare().claims.push(claim.clone());
                }
            }
        }
        self.scheduler.release_after(&users, Box::new(self.0.clone()));
    }
}

/// A mapping's hold on a range: work that conflicts with it is `Busy` (rule 2).
pub(crate) struct Lease {
    pub storage: Held,
    range: Range<usize>,
    mutable: bool,
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut leases = self.storage.leases.lock();
        leases.remove(self.range.clone(), self.mutable);
        self.storage.mark(Caution::Leased, leases.len() > 0);
    }
}
