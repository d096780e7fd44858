//! The device's own memory. It is host memory that only the simulator's commands can reach.

use std::alloc::Layout;
use std::any::Any;
use std::sync::{Arc, OnceLock, Weak};

use crate::Result;
use crate::backend::host::{Foreign, HostBlock, pages_at};
use crate::backend::{Allocation, Place, Running};
use crate::error::Origin;

enum Backing {
    Anywhere(HostBlock),
    Placed(Foreign),
}

struct Block {
    memory: Backing,
    bytes: usize,
    /// The first command that used it.
    maker: OnceLock<Origin>,
}

/// Every block that is alive, and some that are not.
#[derive(Default)]
pub(super) struct Blocks(Vec<Weak<Block>>);

impl Blocks {
    pub fn allocate(&mut self, layout: Layout, address: Option<u64>) -> Result<Allocation> {
        let memory = match address {
            None => Backing::Anywhere(HostBlock::new(layout, 1)?),
            Some(address) => Backing::Placed(pages_at(address as usize, layout.size())?),
        };
        let block = Arc::new(Block { memory, bytes: layout.size(), maker: OnceLock::new() });
        if self.0.len() == self.0.capacity() {
            self.0.retain(|block| block.strong_count() > 0);
            self.0.reserve(self.0.len());
        }
        self.0.push(Arc::downgrade(&block));
        Ok(Box::new(block))
    }

    /// The size and the maker of each.
    pub fn alive(&self) -> impl Iterator<Item = (usize, Origin)> {
        let blocks = self.0.iter().filter_map(Weak::upgrade);
        blocks.filter_map(|block| Some((block.bytes, block.maker.get()?.clone())))
    }
}

pub(super) fn note_maker(running: &Running, origin: &Origin) {
    for region in running.regions() {
        if let Place::Device { allocation, .. } = region.place
            && let Some(block) = allocation.downcast_ref::<Arc<Block>>()
        {
            block.maker.get_or_init(|| origin.clone());
        }
    }
}

/// Where an allocation starts, if it is a simulated device's.
pub(in crate::backend) fn address(allocation: &dyn Any) -> Option<*mut u8> {
    allocation.downcast_ref::<Arc<Block>>().map(|block| match &block.memory {
        Backing::Anywhere(memory) => memory.start(),
        Backing::Placed(memory) => memory.start(),
    })
}
