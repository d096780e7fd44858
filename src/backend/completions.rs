//! The counters that any device has: those of the commands that it has ended with success.

use std::sync::Arc;

use async_trait::async_trait;

use super::host::Meter;
use super::{Counted, Operation, WorkKind};
use crate::kernel::{Program, count_items};
use crate::profile::{Counter, Counters, Counting};
use crate::{Error, ErrorKind, Result};

/// Stands in for the counters of a backend that has none of its own.
pub(crate) struct Completions(Arc<Meter>);

impl Default for Completions {
    fn default() -> Self {
        Self(Meter::new(None))
    }
}

impl Completions {
    #[inline]
    pub fn is_on(&self) -> bool {
        self.0.is_on()
    }

    /// `program` is the operation's, if it is a kernel that this executable has compiled.
    #[cold]
    pub fn note(&self, operation: &dyn Operation, program: Option<&Program>) {
        let grid = operation.grid();
        let (items, groups, copied) = match operation.kind() {
            WorkKind::Copy | WorkKind::Fill => {
                (0, 0, operation.strides().map_or(operation.largest_region(), |it| it.bytes()))
            }
            WorkKind::Parallel => (count_items(grid), 0, 0),
            WorkKind::Kernel => {
                if program.is_none() {
                    self.0.miss(&[Counter::GROUPS]);
                }
                (count_items(grid), program.map_or(0, |it| it.count_groups(grid)), 0)
            }
            WorkKind::Task | WorkKind::Native => return,
        };
        self.0.add_work(0, [items, groups, copied], operation.probe());
    }
}

#[async_trait]
impl Counted for Completions {
    async fn count(&self, counting: Counting) -> Result<()> {
        if counting == Counting::Branches {
            let message = "this device cannot trace branches; `emu` and `sim` can, at any width";
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        self.0.count(counting).await
    }

    async fn counters(&self) -> Result<Option<Counters>> {
        self.0.counters().await
    }
}
