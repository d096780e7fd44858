//! One device of another rank.

use std::alloc::Layout;
use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::time::Duration;

use async_trait::async_trait;
use futures::channel::oneshot;

use super::{Host, host};
use crate::backend::mpi::envelope::{Envelope, Kind, Spot, decode_info};
use crate::backend::mpi::letter::Letter;
use crate::backend::{
    Allocation, Backend, BuiltIn, Command, DeviceInfo, OwnMemory, Position, Queues, Replies,
};
use crate::function::travel::{Keeper, image};
use crate::support::lock;
use crate::{Error, Result};

/// Long enough for a rank to wake a thread of its device.
const ROUND_TRIP: Duration = Duration::from_micros(64);

/// A rank, and the number of one of its devices. No two devices of a job have the same.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Route {
    pub rank: usize,
    pub device: u32,
}

impl Route {
    /// What the receipts of its residents call it.
    pub fn process(self) -> u64 {
        (self.rank as u64) << 32 | u64::from(self.device)
    }

    pub fn envelope(self, kind: Kind, number: u64) -> Envelope {
        Envelope::new(kind, self.device, number)
    }

    pub fn tell(self, kind: Kind, number: u64) {
        host().tell(self.rank, self.envelope(kind, number));
    }
}

impl Keeper for Host {
    fn forget(self: Arc<Self>, process: u64, resident: u64) {
        Route { rank: (process >> 32) as usize, device: process as u32 }
            .tell(Kind::Forget, resident);
    }
}

pub struct Link {
    route: Route,
    info: DeviceInfo,
    largest_alignment: usize,
    is_closed: AtomicBool,
}

impl Link {
    pub async fn open(rank: usize, spec: &str) -> Result<Self> {
        static OPENED: AtomicU32 = AtomicU32::new(0);
        let route = Route { rank, device: OPENED.fetch_add(1, Relaxed) };
        // Made first, so that the device is closed if this future is dropped.
        let info = DeviceInfo::new("", "", 0);
        let mut link = Self { route, info, largest_alignment: 0, is_closed: false.into() };
        let blame = |it: Error| Error::new(it.kind(), format!("on rank {rank}: {}", it.message()));
        let (alignment, info) = link.ask(Kind::Open, spec).await.map_err(blame)?;
        (link.largest_alignment, link.info) = (alignment as usize, decode_info(&info)?);
        link.info.spec = format!("mpi:{rank}/{}", link.info.spec);
        Ok(link)
    }

    /// Returns the argument and the payload of the answer.
    async fn ask(&self, kind: Kind, text: &str) -> Result<(u64, Vec<u8>)> {
        let (answer, answered) = oneshot::channel();
        lock(&host().table).questions.insert(self.route.device, answer);
        let head = self.route.envelope(kind, 0).around(text.into());
        host().wire.post(self.route.rank, Letter::new(head));
        host().wire.bell.ring();
        answered.await.expect("a question is kept until it is answered")
    }
}

#[async_trait]
impl Backend for Link {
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

    fn copies_strided(&self) -> bool {
        true
    }

    fn replies(&self) -> Option<&dyn Replies> {
        Some(self)
    }

    fn built_in(&self) -> &dyn BuiltIn {
        self
    }

    async fn close(&self) -> Result<()> {
        if self.is_closed.swap(true, Relaxed) {
            return Ok(());
        }
        self.ask(Kind::Close, "").await.map(drop)
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        if !*self.is_closed.get_mut() {
            self.route.tell(Kind::Close, 0);
        }
    }
}

// SAFETY: the table keeps a command until those that it follows have ended, or have been sent to
// its rank, which then does the same.
unsafe impl Queues for Link {
    fn enqueue(&self, command: Command, after: &[Position]) -> Position {
        // The rest of the rank's memory is for buffers.
        let room = self.info.memory / 4;
        Position { queue: 0, number: host().enqueue(self.route, room, command, after) }
    }
}

impl BuiltIn for Link {
    fn tell_workers(&self, errand: fn(u64), argument: u64) {
        if let Ok(offset) = image::offset_of(errand as *const ()) {
            let envelope = self.route.envelope(Kind::Errand, offset as u64);
            host().tell(self.route.rank, envelope.with_argument(argument));
        }
    }
}

impl Replies for Link {
    fn round_trip(&self) -> Duration {
        ROUND_TRIP
    }

    fn collect(&self) {
        host().collect();
    }
}

impl OwnMemory for Link {
    fn allocate(&self, layout: Layout) -> Result<Allocation> {
        static BLOCKS: AtomicU64 = AtomicU64::new(1);
        let number = BLOCKS.fetch_add(1, Relaxed);
        Ok(Box::new(Block { route: self.route, number, layout, is_known: false.into() }))
    }

    fn reaches(&self, block: &(dyn Any + Send + Sync)) -> bool {
        block.is::<Block>()
    }

    fn largest_alignment(&self) -> usize {
        self.largest_alignment
    }
}

/// Memory of another rank.
pub struct Block {
    pub route: Route,
    number: u64,
    layout: Layout,
    /// Whether the rank may have heard of it.
    is_known: AtomicBool,
}

impl Block {
    pub fn spot(&self, offset: usize, bytes: usize) -> Spot {
        self.is_known.store(true, Relaxed);
        let (block_bytes, align) = (self.layout.size(), self.layout.align());
        Spot { bytes, block: self.number, block_bytes, align, offset, travel: 0 }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if *self.is_known.get_mut() {
            self.route.tell(Kind::Free, self.number);
        }
    }
}
