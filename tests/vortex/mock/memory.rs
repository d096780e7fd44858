//! The mock's memory.

use std::collections::BTreeMap;
use std::ops::Range;

pub const LOCAL_BYTES: u64 = 16 << 10;

const PAGE: usize = 4096;

pub struct Fault;

pub struct Memory {
    word_bytes: u64,
    pages: Vec<Option<Box<[u8]>>>,
    /// The end of each block, by its start.
    blocks: BTreeMap<u64, u64>,
    read_only: Vec<Range<u64>>,
}

impl Memory {
    pub fn new(word_bits: u32) -> Self {
        let word_bytes = u64::from(word_bits / 8);
        let pages = vec![None; (word_bytes << 30) as usize / PAGE];
        Self { word_bytes, pages, blocks: BTreeMap::new(), read_only: Vec::new() }
    }

    pub fn end(&self) -> u64 {
        (self.pages.len() * PAGE) as u64
    }

    pub fn local_address(&self) -> u64 {
        self.end() - (64 << 10)
    }

    fn is_taken(&self, range: Range<u64>) -> bool {
        self.blocks.range(..range.end).next_back().is_some_and(|(_, end)| *end > range.start)
    }

    /// As in the library, a range may not even touch another.
    pub fn reserve(&mut self, address: u64, bytes: u64) -> bool {
        let end = address + bytes.next_multiple_of(PAGE as u64);
        let is_free =
            bytes > 0 && end <= self.end() && !self.is_taken(address.saturating_sub(1)..end + 1);
        self.blocks.extend(is_free.then_some((address, end)));
        is_free
    }

    pub fn free(&mut self, address: u64) -> bool {
        self.blocks.remove(&address).inspect(|end| self.protect(address..*end, false)).is_some()
    }

    pub fn protect(&mut self, range: Range<u64>, is_read_only: bool) {
        self.read_only.retain(|it| it.end <= range.start || range.end <= it.start);
        self.read_only.extend(is_read_only.then_some(range));
    }

    /// Fresh memory is not zero.
    pub fn byte(&mut self, address: u64) -> &mut u8 {
        let fresh = || 0xbaad_f00du32.to_le_bytes().repeat(PAGE / 4).into();
        &mut self.pages[address as usize / PAGE].get_or_insert_with(fresh)[address as usize % PAGE]
    }

    /// As in simx, a core has only as many bytes of local memory as it should have words.
    fn physical(&self, core: u32, address: u64) -> u64 {
        let (start, bytes) = (self.local_address(), LOCAL_BYTES / self.word_bytes);
        match address.checked_sub(start) {
            Some(offset) => start + u64::from(core) * bytes + offset % bytes,
            None => address,
        }
    }

    pub fn load(&mut self, core: u32, address: u64, bytes: u64) -> u64 {
        assert!(address % bytes == 0, "a misaligned load");
        let address = self.physical(core, address);
        (0..bytes).map(|at| u64::from(*self.byte(address + at)) << (8 * at)).sum()
    }

    pub fn store(&mut self, core: u32, address: u64, bytes: u64, value: u64) -> Result<(), Fault> {
        assert!(address % bytes == 0, "a misaligned store");
        assert!(
            self.is_taken(address..address + 1),
            "a store outside every block, at {address:#x}"
        );
        if self.read_only.iter().any(|range| range.contains(&address)) {
            return Err(Fault);
        }
        let address = self.physical(core, address);
        (0..bytes).for_each(|at| *self.byte(address + at) = (value >> (8 * at)) as u8);
        Ok(())
    }
}
