//! The buffers and mirrors of a program.

use outboard::{Buffer, Device, Mirror, Offload, View, ViewMut};

pub enum Memory {
    Buffer(Buffer<u32>),
    Mirror(Mirror<u32>),
}

pub struct Store {
    /// In the model.
    pub number: usize,
    pub memory: Memory,
    /// A graph may then keep it alive.
    pub was_recorded: bool,
}

impl Store {
    /// A mirror has none.
    pub fn device(&self) -> Option<&Device> {
        match &self.memory {
            Memory::Buffer(buffer) => Some(buffer.device()),
            Memory::Mirror(_) => None,
        }
    }

    pub fn view(&self) -> View<'_, u32> {
        match &self.memory {
            Memory::Buffer(buffer) => buffer.slice(..),
            Memory::Mirror(mirror) => mirror.slice(..),
        }
    }

    pub fn view_mut(&mut self) -> ViewMut<'_, u32> {
        match &mut self.memory {
            Memory::Buffer(buffer) => buffer.slice_mut(..),
            Memory::Mirror(mirror) => mirror.slice_mut(..),
        }
    }

    pub fn into_vec(self) -> Offload<'static, Vec<u32>> {
        match self.memory {
            Memory::Buffer(buffer) => buffer.into_vec(),
            Memory::Mirror(mirror) => mirror.into_vec(),
        }
    }
}

/// Where the store with this number is, if the program still has it.
pub fn slot_of(stores: &[Store], number: usize) -> Option<usize> {
    stores.iter().position(|store| store.number == number)
}
