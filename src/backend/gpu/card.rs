//! What a process keeps for one physical device, however often it is opened.

use std::alloc::Layout;
use std::any::Any;
use std::sync::{Mutex, OnceLock};
use std::time::Instant;

use super::chains::Chains;
use super::desk::Desk;
use super::garbage::Garbage;
use super::kernels::Kernels;
use super::lanes::MOST_THREADS;
use super::pinned::PinnedRanges;
use super::timing::Timing;
use super::views::Users;
use super::{At, Driver, lock};
use crate::backend::DeviceInfo;
use crate::support::describe_bytes;
use crate::{Error, ErrorKind, Result};

/// What a device with addresses aligns every allocation to.
const USUAL_ALIGNMENT: usize = 256;

pub(super) struct Card<D: Driver> {
    pub driver: D,
    pub info: DeviceInfo,
    pub kernels: Kernels<D>,
    pub chains: Chains<D>,
    pub spare_desks: Mutex<Vec<Desk<D>>>,
    pub pinned: PinnedRanges,
    /// Held while a command takes its turn at its [`Users`].
    pub turns: Mutex<()>,
    spare_queues: Mutex<Vec<D::Queue>>,
    pub garbage: Garbage<D::Memory>,
    /// Apart, so that an allocation on the device does not wait for these slower frees.
    pub pinned_garbage: Garbage<D::Pinned>,
    /// The owners of adopted memory.
    owners: Garbage<Box<dyn Send + Sync>>,
    loss: OnceLock<Error>,
}

impl<D: Driver> Card<D> {
    pub fn get(index: usize) -> Result<&'static Self> {
        static CARDS: Mutex<Vec<(usize, &(dyn Any + Sync + Send))>> = Mutex::new(Vec::new());
        let mut cards = lock(&CARDS);
        let mut numbered = cards.iter().filter(|(number, _)| *number == index);
        let unavailable = |error: Error| {
            let message = format!("cannot open `{}:{index}`: {}", D::KIND, error.message());
            Error::new(ErrorKind::Unavailable, message)
        };
        if let Some(card) = numbered.find_map(|(_, card)| card.downcast_ref::<Self>()) {
            return card.loss().map(|()| card).map_err(unavailable);
        }
        let card = &*Box::leak(Box::new(Self::connect(index).map_err(unavailable)?));
        cards.push((index, card));
        Ok(card)
    }

    fn connect(index: usize) -> Result<Self> {
        let devices = D::devices()?;
        let Some(info) = devices.get(index).cloned() else {
            let found: Vec<_> =
                devices.iter().map(|it| format!("`{}` ({})", it.spec, it.name)).collect();
            let found = if found.is_empty() { "no device".to_owned() } else { found.join(", ") };
            return Err(Error::new(ErrorKind::Unavailable, format!("the driver has {found}")));
        };
        // Made now, because CUDA can make a new stream wait for every kernel that is running.
        let driver = D::connect(index)?;
        let queues = (0..2 * MOST_THREADS).map(|_| driver.queue()).collect::<Result<_>>()?;
        Ok(Self {
            driver,
            info,
            kernels: Kernels::default(),
            chains: Chains::default(),
            spare_desks: Mutex::default(),
            pinned: PinnedRanges::default(),
            turns: Mutex::default(),
            spare_queues: Mutex::new(queues),
            garbage: Garbage::default(),
            pinned_garbage: Garbage::default(),
            owners: Garbage::default(),
            loss: OnceLock::new(),
        })
    }

    /// No driver recovers from this within the process.
    pub fn lose(&self, cause: &Error) {
        self.loss.get_or_init(|| Error::new(ErrorKind::DeviceLost, cause.message().to_owned()));
    }

    pub fn loss(&self) -> Result<()> {
        self.loss.get().cloned().map_or(Ok(()), Err)
    }

    /// An idle queue.
    pub fn take_queue(&self) -> Result<D::Queue> {
        let spare = lock(&self.spare_queues).pop();
        spare.map_or_else(|| self.driver.queue(), Ok)
    }

    pub fn return_queue(&self, queue: D::Queue) {
        lock(&self.spare_queues).push(queue);
    }

    /// Puts `work` on a queue that has nothing else, and waits for it.
    pub fn aside(&self, work: impl FnOnce(&mut D::Queue) -> Result<()>) -> Result<()> {
        let (mut queue, began) = (self.take_queue()?, Instant::now());
        let outcome = work(&mut queue);
        let done = self.driver.mark(&mut queue)?;
        while !self.driver.is_reached(&done)? {
            self.driver.doze(&done, began.elapsed());
        }
        self.return_queue(queue);
        outcome
    }

    /// Rounded up, so that the word around any byte is inside the memory.
    pub fn allocate(&self, bytes: usize) -> Result<D::Memory> {
        self.garbage.collect();
        self.driver.allocate(bytes.max(1).next_multiple_of(16)).map_err(|error| {
            let (size, device) = (describe_bytes(bytes as u128), &self.info.spec);
            Error::new(error.kind(), format!("needs {size} on `{device}`, but {}", error.message()))
        })
    }
}

/// A buffer's memory, which its first command allocates.
pub(super) struct Block<D: Driver> {
    card: &'static Card<D>,
    layout: Layout,
    /// With where the buffer starts in it.
    memory: OnceLock<(D::Memory, usize)>,
    /// What keeps memory that other code has allocated.
    owner: Option<Box<dyn Send + Sync>>,
    pub users: Users<D>,
}

impl<D: Driver> Block<D> {
    pub fn new(card: &'static Card<D>, layout: Layout) -> Self {
        Self { card, layout, memory: OnceLock::new(), owner: None, users: Users::default() }
    }

    pub fn adopted(
        card: &'static Card<D>,
        layout: Layout,
        memory: D::Memory,
        owner: Box<dyn Send + Sync>,
    ) -> Self {
        let mut block = Self::new(card, layout);
        (block.memory, block.owner) = (OnceLock::from((memory, 0)), Some(owner));
        block
    }

    pub fn bytes(&self) -> usize {
        self.layout.size()
    }

    /// Allocates at once, which may wait for the driver.
    pub fn at(card: &'static Card<D>, layout: Layout, address: u64) -> Result<Self> {
        card.driver.enter()?;
        card.garbage.collect();
        let memory = card.driver.allocate_at(address, layout.size().max(1))?;
        let skipped = D::address(&memory).map_or(0, |start| address - start);
        let mut block = Self::new(card, layout);
        block.memory = OnceLock::from((memory, skipped as usize));
        Ok(block)
    }

    pub fn start(&self, timing: &mut Timing<D>) -> Result<At<'_, D>> {
        let (memory, offset) = match self.memory.get() {
            Some(memory) => memory,
            None => {
                let fresh = timing.allocating(|| self.allocate())?;
                self.memory.get_or_init(|| fresh)
            }
        };
        Ok(At { memory, offset: *offset })
    }

    fn allocate(&self) -> Result<(D::Memory, usize)> {
        let align = self.layout.align();
        let slack = if align > USUAL_ALIGNMENT { align } else { 0 };
        let memory = self.card.allocate(self.layout.size() + slack)?;
        let start = D::address(&memory).filter(|_| slack > 0).unwrap_or(0);
        Ok((memory, (start.next_multiple_of(align as u64) - start) as usize))
    }

    pub fn address(&self) -> Option<u64> {
        let (memory, offset) = self.memory.get()?;
        Some(D::address(memory)? + *offset as u64)
    }
}

impl<D: Driver> Drop for Block<D> {
    fn drop(&mut self) {
        if let Some((memory, _)) = self.memory.take() {
            self.card.garbage.add(memory);
        }
        self.owner.take().into_iter().for_each(|owner| self.card.owners.add(owner));
    }
}
