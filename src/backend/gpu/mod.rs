//! A GPU, whoever made it: all that CUDA and OpenCL share, above a thin [`Driver`].
//!
//! | File | Job |
//! |---|---|
//! | `card` | what a process keeps for one physical device: memory, queues and kernels |
//! | `lanes` | which in-order queue a command joins |
//! | `views` | the order of work on parts of one buffer, where a driver needs one |
//! | `worker` | the thread of a lane, which launches commands and ends them |
//! | `transfer`, `launch`, `native` | what each kind of command asks of the driver |
//! | `kernels`, `cache` | compiling once in a process, and once on a machine |
//! | `fusion`, `chains` | consecutive kernels as one |
//! | `batch` | runs of launches as one call of the driver |
//! | `pinned` | host memory that transfers need not stage |
//! | `garbage` | frees, which may wait for the driver |
//! | `timing` | what the device did for a profiled command, and when |
//! | `desk` | how a kernel's fault or result gets to the host |

mod batch;
mod cache;
mod card;
mod chains;
mod desk;
mod driver;
mod exit;
mod fusion;
mod garbage;
mod kernels;
mod lanes;
mod launch;
pub(crate) mod native;
mod pinned;
mod timing;
mod transfer;
mod views;
mod worker;

use std::alloc::Layout;
use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
pub(crate) use batch::{Held, Packed};
pub(crate) use driver::{At, Driver, Geometry, Language, Parameter, Replays};
pub(crate) use timing::Stopwatch;

use super::{Allocation, Backend, Command, DeviceInfo, OwnMemory, Position, Queues, Spec};
use super::{BuiltIn, Controlled, Counted, PinnedMemory, Replies, WorkKind};
pub(super) use crate::support::background::off_the_executor;
pub(super) use crate::support::lock;
use crate::{Error, ErrorKind, Result};
use card::{Block, Card};
use lanes::Lanes;
use pinned::Pinned;

/// A mark costs as much as a launch, so about this many brief commands share one.
const BATCH: usize = 64;

/// The most kernels that are fused into one.
const LONGEST_CHAIN: usize = 32;

/// A small launch comes back in about half this.
const ROUND_TRIP: Duration = Duration::from_micros(24);

struct Gpu<D: Driver> {
    info: DeviceInfo,
    card: &'static Card<D>,
    lanes: Arc<Lanes<D>>,
}

pub(super) async fn open<D: Driver>(mut spec: Spec) -> Result<Box<dyn Backend>> {
    let (index, memory, queue) = (spec.index(), spec.take_size("memory")?, spec.take_queue()?);
    spec.finish()?;
    let card = off_the_executor(move || Card::<D>::get(index)).await?;
    let memory = memory.map_or(card.info.memory, |limit| limit.min(card.info.memory));
    let info = DeviceInfo { memory, queue, ..card.info.clone() };
    Ok(Box::new(Gpu { info, card, lanes: Lanes::new(card)? }))
}

pub(super) async fn list<D: Driver>() -> Vec<DeviceInfo> {
    off_the_executor(D::devices).await.unwrap_or_default()
}

/// For a failure after which nobody knows what the device has done.
pub(super) fn as_loss(error: Error) -> Error {
    Error::new(ErrorKind::DeviceLost, error.message().to_owned())
}

#[async_trait]
impl<D: Driver> Backend for Gpu<D> {
    fn info(&self) -> DeviceInfo {
        self.info.clone()
    }

    fn submit(&self, command: Command) {
        self.enqueue(command, &[]);
    }

    fn own_memory(&self) -> Option<&dyn OwnMemory> {
        Some(self)
    }

    fn queues(&self) -> Option<&dyn Queues> {
        Some(self)
    }

    fn counted(&self) -> Option<&dyn Counted> {
        self.card.driver.counted()
    }

    fn controlled(&self) -> Option<&dyn Controlled> {
        self.card.driver.controlled()
    }

    fn copies_strided(&self) -> bool {
        true
    }

    fn built_in(&self) -> &dyn BuiltIn {
        self
    }

    fn replies(&self) -> Option<&dyn Replies> {
        Some(self)
    }

    async fn close(&self) -> Result<()> {
        self.lanes.close();
        Ok(())
    }
}

impl<D: Driver> BuiltIn for Gpu<D> {
    unsafe fn adopt(
        &self,
        address: u64,
        layout: Layout,
        owner: Box<dyn Send + Sync>,
    ) -> Option<Result<Allocation>> {
        // SAFETY: the caller's promise is the same.
        let memory = unsafe { self.card.driver.adopt(address, layout.size()) }?;
        Some(memory.map(|memory| Box::new(Block::adopted(self.card, layout, memory, owner)) as _))
    }

    fn screen(&self, kind: WorkKind, grid: [usize; 3]) -> Result<()> {
        self.card.driver.screen(kind, grid)
    }
}

impl<D: Driver> Replies for Gpu<D> {
    fn round_trip(&self) -> Duration {
        // A device made of the host's own cores needs them more than a spinning poll does.
        ROUND_TRIP.min(self.card.driver.patience())
    }
}

impl<D: Driver> OwnMemory for Gpu<D> {
    fn allocate(&self, layout: Layout) -> Result<Allocation> {
        Ok(Box::new(Block::new(self.card, layout)))
    }

    fn largest_alignment(&self) -> usize {
        self.card.driver.largest_alignment()
    }

    fn address(&self, block: &(dyn Any + Send + Sync)) -> Option<u64> {
        block.downcast_ref::<Block<D>>()?.address()
    }

    fn allocate_at(&self, layout: Layout, address: u64) -> Result<Allocation> {
        Ok(Box::new(Block::at(self.card, layout, address)?))
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<Option<Box<dyn PinnedMemory>>> {
        Ok(Some(Box::new(Pinned::new(self.card, bytes.max(1))?)))
    }
}

// SAFETY: a lane is in order, and follows other lanes for each command, whether it runs or not.
unsafe impl<D: Driver> Queues for Gpu<D> {
    fn enqueue(&self, command: Command, after: &[Position]) -> Position {
        self.lanes.enqueue(command, after)
    }
}

impl<D: Driver> Drop for Gpu<D> {
    fn drop(&mut self) {
        self.lanes.close();
    }
}
