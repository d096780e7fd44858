//! Residents that are in another process.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use super::bytes::malformed;
use super::{Decoder, Encoder};
use crate::function::Kept;
use crate::{Error, ErrorKind, Result};

/// The values that a process keeps, by number.
pub(crate) type Residents = HashMap<u64, Arc<Kept>>;

/// A device that keeps values in other processes.
pub(crate) trait Keeper: Send + Sync {
    /// The last handle to the value has gone.
    fn forget(self: Arc<Self>, process: u64, number: u64);
}

/// What the host holds in place of a resident's value.
pub(crate) struct Receipt {
    pub keeper: Weak<dyn Keeper>,
    /// Names one life of one process. No two are the same.
    pub process: u64,
    pub number: u64,
}

impl Drop for Receipt {
    fn drop(&mut self) {
        self.keeper.upgrade().into_iter().for_each(|it| it.forget(self.process, self.number));
    }
}

pub(super) fn encode(kept: &Kept, to: &mut Encoder<'_>) -> Result<()> {
    match kept.receipt() {
        Some(receipt) if receipt.process == to.keeper() => to.put(receipt.number),
        Some(_) => Err(Error::new(ErrorKind::DeviceLost, "uses a resident whose worker has died")),
        None => Err(Error::new(ErrorKind::Unsupported, "uses a resident that is in the host")),
    }
}

pub(super) fn decode(from: &mut Decoder<'_>) -> Result<Arc<Kept>> {
    let number = from.get()?;
    let kept = from.residents.and_then(|residents| residents.get(&number));
    kept.cloned().ok_or_else(|| malformed("it names no resident"))
}
