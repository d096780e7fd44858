//! Regions of host memory whose elements are more than their bytes: a `String`, a `bool`.
//! These are never shared with another process, which could leave an invalid one (rule 1).

use super::bytes::{malformed, no_memory};
use super::codec::Codec;
use super::{Decoder, Encoder};
use crate::Result;
use crate::function::probe::{Many, Probe, Region};

/// Elements, and what owns them.
pub struct Block(pub *mut u8, #[allow(dead_code, reason = "held for its drop")] Box<dyn Send>);

// SAFETY: the pointer leads into the box.
unsafe impl Send for Block {}

impl Block {
    fn of<T: Send + 'static>(mut elements: Vec<T>) -> Self {
        Self(elements.as_mut_ptr().cast(), Box::new(elements))
    }
}

pub trait Elements {
    fn check(&self) -> Result<()>;

    /// # Safety
    /// `start` points to `bytes` of valid elements, which nothing is writing.
    unsafe fn encode(&self, start: *const u8, bytes: usize, to: &mut Encoder<'_>) -> Result<()>;

    /// Exactly `bytes` of valid elements.
    fn decode(&self, bytes: usize, from: &mut Decoder<'_>) -> Result<Block>;

    /// Room for `bytes` of elements, which are not dropped.
    fn allocate(&self, bytes: usize) -> Result<Block>;
}

fn count<T>(bytes: usize) -> usize {
    bytes.checked_div(size_of::<T>()).unwrap_or(0)
}

impl<T: Send + 'static, C: Codec<T>> Elements for Region<Probe<T>, C> {
    fn check(&self) -> Result<()> {
        C::check()
    }

    unsafe fn encode(&self, start: *const u8, bytes: usize, to: &mut Encoder<'_>) -> Result<()> {
        // SAFETY: the caller's promise is the same.
        let elements = unsafe { std::slice::from_raw_parts(start.cast(), count::<T>(bytes)) };
        Many::<C>::encode_slice::<T>(elements, to)
    }

    fn decode(&self, bytes: usize, from: &mut Decoder<'_>) -> Result<Block> {
        let elements: Vec<T> = Many::<C>::decode(from)?;
        if elements.len() != count::<T>(bytes) {
            return Err(malformed("a slice has changed its length"));
        }
        Ok(Block::of(elements))
    }

    fn allocate(&self, bytes: usize) -> Result<Block> {
        let mut room = Vec::<T>::new();
        room.try_reserve_exact(count::<T>(bytes)).map_err(|_| no_memory())?;
        Ok(Block::of(room))
    }
}

/// The codecs of a call's regions, as a list.
pub trait Regions: Copy + Send + Sync + 'static {
    /// `None` for plain elements.
    fn get(&self, index: usize) -> Option<&dyn Elements>;
}

impl Regions for () {
    fn get(&self, _: usize) -> Option<&dyn Elements> {
        None
    }
}

impl<T: Send + 'static, C: Codec<T>, Rest: Regions> Regions for (Region<Probe<T>, C>, Rest) {
    fn get(&self, index: usize) -> Option<&dyn Elements> {
        match index.checked_sub(1) {
            Some(index) => self.1.get(index),
            None => (!C::is_plain()).then_some(&self.0),
        }
    }
}
