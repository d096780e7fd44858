//! The device's memory, by address.
//!
//! An image's range is reserved at each launch, and the library reserves no range that touches
//! another. Its own allocator leaves no gaps, so blocks are placed here, a page apart.

use std::collections::BTreeMap;

use super::library::{Connection, Permission, Range};
use crate::{Error, ErrorKind, Result};

/// The library reserves whole pages.
pub(super) const PAGE: u64 = 4096;

/// The drivers of FPGAs copy only whole lines of this size.
pub(super) const LINE: u64 = 64;

pub(super) struct Memory {
    pub connection: Connection,
    blocks: BTreeMap<u64, Range>,
    end: u64,
}

impl Memory {
    pub fn new(connection: Connection, end: u64) -> Self {
        Self { connection, blocks: BTreeMap::new(), end }
    }

    pub fn bytes_taken(&self) -> u64 {
        self.blocks.values().map(|block| block.bytes).sum()
    }

    /// Gives the block's address.
    pub fn allocate(&mut self, bytes: u64) -> Result<u64> {
        self.allocate_below(self.end, bytes)
    }

    pub fn allocate_below(&mut self, limit: u64, bytes: u64) -> Result<u64> {
        let bytes = bytes.clamp(1, self.end).next_multiple_of(PAGE);
        let starts = self.blocks.iter().map(|(start, block)| start + block.bytes + PAGE);
        let ends = self.blocks.keys().skip(1).map(|next| next - PAGE).chain([self.end]);
        let gap = starts.zip(ends).find(|(start, end)| start + bytes <= limit.min(*end));
        let full = || Error::new(ErrorKind::OutOfMemory, "no free range is that large");
        let (address, _) = gap.ok_or_else(full)?;
        self.reserve(address, bytes).map(|()| address).map_err(|_| full())
    }

    /// Makes a block from `address` to the end of the page that has the last of the `bytes`.
    pub fn reserve(&mut self, address: u64, bytes: u64) -> Result<()> {
        let refuse = |why| Error::invalid(format!("the {bytes} bytes at {address:#x} {why}"));
        let end = address.checked_add(bytes).filter(|end| *end <= self.end);
        let end = end.ok_or_else(|| refuse("are beyond the memory"))?.next_multiple_of(PAGE);
        // The library would refuse them too, but it prints that.
        let below = self.blocks.range(..=end).next_back();
        if below.is_some_and(|(start, block)| start + block.bytes >= address) {
            return Err(refuse("are taken, or a page next to them is"));
        }
        let range = self.connection.reserve(address, end - address);
        let range = range.ok_or_else(|| refuse("are not the device's to give"))?;
        self.blocks.insert(address, range);
        Ok(())
    }

    pub fn free(&mut self, address: u64) -> Result<()> {
        self.blocks.remove(&address).map_or(Ok(()), |block| self.connection.free(block))
    }

    /// The block that holds `address`, and the offset in it.
    pub fn find(&self, address: u64) -> Result<(&Range, u64)> {
        let below = self.blocks.range(..=address).next_back();
        let found = below.map(|(start, block)| (block, address - start));
        let stray = || Error::invalid(format!("{address:#x} is in no buffer of the device"));
        found.filter(|(range, offset)| *offset < range.bytes).ok_or_else(stray)
    }

    pub fn permit(&self, address: u64, bytes: u64, to: Permission) -> Result<()> {
        if bytes == 0 {
            return Ok(());
        }
        let (range, offset) = self.find(address)?;
        self.connection.permit(range, offset, bytes, to)
    }

    pub fn read(&self, address: u64, to: &mut [u8]) -> Result<()> {
        self.each_piece(address, to.len(), |range, line, within, part| {
            if let Some(within) = within {
                let mut whole = [0; LINE as usize];
                self.connection.read(range, line, &mut whole)?;
                to[part.clone()].copy_from_slice(&whole[within..][..part.len()]);
                return Ok(());
            }
            self.connection.read(range, line, &mut to[part])
        })
    }

    pub fn write(&self, address: u64, from: &[u8]) -> Result<()> {
        self.each_piece(address, from.len(), |range, line, within, part| {
            if let Some(within) = within {
                let mut whole = [0; LINE as usize];
                self.connection.read(range, line, &mut whole)?;
                whole[within..][..part.len()].copy_from_slice(&from[part]);
                return self.connection.write(range, line, &whole);
            }
            self.connection.write(range, line, &from[part])
        })
    }

    /// Splits a copy into whole lines, and the parts of lines around them. `copy` gets the offset of
    /// the line, where in it a part starts, and which of the `bytes` the piece is.
    fn each_piece(
        &self,
        address: u64,
        bytes: usize,
        mut copy: impl FnMut(&Range, u64, Option<usize>, std::ops::Range<usize>) -> Result<()>,
    ) -> Result<()> {
        let (mut done, line) = (0, LINE as usize);
        while done < bytes {
            let (range, offset) = self.find(address + done as u64)?;
            let (within, left) = ((offset % LINE) as usize, bytes - done);
            let is_part = within > 0 || left < line;
            let length = if is_part { left.min(line - within) } else { left - left % line };
            copy(range, offset - within as u64, is_part.then_some(within), done..done + length)?;
            done += length;
        }
        Ok(())
    }
}
