//! What an operand may do to its buffer, and the poison that it finds and leaves there.
//!
//! An operand with a lattice is ordered, and kept from mappings, by all that it spans. Rights and
//! poison apply to its runs alone.
//!
//! Each method here is unsafe as [`Operand::buffer`] is, and does nothing for host memory.

use super::{NewOp, Operand, Plan, Use};
use crate::{Error, Result};

impl Operand {
    /// Whether mappings and rights let it be submitted now.
    #[inline]
    pub unsafe fn check_access(&self) -> Result<()> {
        // SAFETY: the caller's promise is the same.
        let Some((storage, range)) = (unsafe { self.buffer() }) else { return Ok(()) };
        storage.check_leases(range.clone(), self.usage.excludes_readers())?;
        storage.check_rights(range, self.lattice.as_deref(), self.usage)
    }

    /// Fails if it reads poison.
    #[inline]
    pub unsafe fn check_poison(&self) -> Result<()> {
        // SAFETY: the caller's promise is the same.
        match unsafe { self.buffer() } {
            Some((storage, range)) if storage.has_poison() && self.usage.reads() => {
                storage.check_poison(range, self.lattice.as_deref())
            }
            _ => Ok(()),
        }
    }

    /// Poisons what it was to write, or without a `failure` heals what it has overwritten.
    #[inline]
    pub unsafe fn conclude(&self, failure: Option<&Error>) {
        if !self.usage.writes() {
            return;
        }
        // SAFETY: the caller's promise is the same.
        let Some((storage, range)) = (unsafe { self.buffer() }) else { return };
        let lattice = self.lattice.as_ref();
        match failure {
            None if self.usage != Use::Overwrite || !storage.has_poison() => {}
            None => storage.with_poison(|poison| poison.heal(range, lattice)),
            Some(cause) => storage.with_poison(|poison| poison.add(range, lattice, cause)),
        }
    }
}

impl Plan {
    /// Poisons what a failed operation was to write, or heals what a good one overwrote (rule 5).
    #[inline]
    pub(super) unsafe fn settle_outputs(&self, failure: Option<&Error>) {
        // SAFETY: the caller's promise is the same.
        self.operands.iter().for_each(|operand| unsafe { operand.conclude(failure) });
    }

    /// Whether it is a transfer that skips bytes.
    pub fn is_strided(&self) -> bool {
        self.operands.iter().any(|operand| operand.lattice.is_some())
    }

    /// A plan with only the outputs that may be written, if those are not all.
    ///
    /// # Safety
    /// As for [`Operand::buffer`].
    pub(super) unsafe fn without_protected_outputs(&self) -> Option<NewOp> {
        let (mut plan, mut is_all) = (NewOp::new(self.descriptor), true);
        (plan.call_site, plan.label) = (self.call_site, self.label.clone());
        for operand in self.operands.iter().filter(|it| it.usage.writes()) {
            // SAFETY: the caller's promise is the same.
            let Some((storage, range)) = (unsafe { operand.buffer() }) else { continue };
            let parts = storage.writable(range);
            is_all &= parts.len() == 1;
            for part in parts.into_iter().filter(|part| !part.is_empty()) {
                let mut narrowed = Operand::in_buffer(storage, part, 0, operand.usage);
                narrowed.lattice = operand.lattice.clone();
                plan.operands.push(narrowed);
            }
        }
        (!is_all).then_some(plan)
    }
}
