//! What the device says that it is.

use super::library::{Capability, Connection, driver_name, unknown_release};
use super::word::Word;
use crate::backend::DeviceInfo;
use crate::{Error, ErrorKind, Result};

/// A mask of threads is a 32-bit word.
const MOST_LANES: usize = 32;

/// As many as have room for their counters below the first buffer.
const MOST_CORES: usize = 255;

/// The bits of the ISA flags beyond the standard extensions, which are one for each letter.
#[derive(Clone, Copy)]
pub(super) enum Extension {
    InstructionCache = 32,
    DataCache = 33,
    L2Cache = 34,
    L3Cache = 35,
    LocalMemory = 36,
}

pub(super) struct Capabilities {
    pub version: u64,
    pub word: Word,
    pub cores: usize,
    pub warps: usize,
    pub lanes: usize,
    pub cache_line: u64,
    pub global_memory: u64,
    /// What buffers can have of that.
    free_memory: u64,
    pub local_memory: u64,
    pub isa_flags: u64,
    /// Zero if it is not known.
    pub memory_banks: u64,
}

impl Capabilities {
    pub fn of(connection: &Connection) -> Result<Self> {
        let ask = |which| connection.capability(which);
        let version = ask(Capability::Version)?;
        if version != 0 {
            return Err(unknown_release(format_args!("its device has version {version}")));
        }
        let global_memory = ask(Capability::GlobalMemory)?;
        let isa_flags = ask(Capability::IsaFlags)?;
        let word = match 16 << (isa_flags >> 30 & 3) {
            32 => Word::Bits32,
            64 => Word::Bits64,
            bits => return Err(unknown_release(format_args!("it is a {bits}-bit build"))),
        };
        let found = Self {
            version,
            word,
            cores: ask(Capability::Cores)? as usize,
            warps: ask(Capability::Warps)? as usize,
            lanes: ask(Capability::Threads)? as usize,
            cache_line: ask(Capability::CacheLine)?,
            global_memory,
            free_memory: global_memory.min(word.memory_end()),
            local_memory: ask(Capability::LocalMemory)?,
            isa_flags,
            memory_banks: if connection.knows_banks { ask(Capability::MemoryBanks)? } else { 0 },
        };
        let Self { cores, warps, lanes, .. } = found;
        if (1..=MOST_LANES).contains(&lanes) && (1..=MOST_CORES).contains(&cores) && warps > 0 {
            return Ok(found);
        }
        let refusal =
            format!("Outboard cannot use {cores} cores of {warps} warps of {lanes} threads");
        Err(Error::new(ErrorKind::Unavailable, refusal))
    }

    pub fn without(self, taken: u64) -> Self {
        Self { free_memory: self.free_memory.saturating_sub(taken), ..self }
    }

    pub fn threads(&self) -> usize {
        self.cores * self.warps * self.lanes
    }

    /// Whether it can run what kernels are compiled to.
    pub fn check_isa(&self) -> Result<()> {
        if "IMF".chars().all(|letter| self.has_standard(letter)) {
            return Ok(());
        }
        let message = format!("needs RV{}IMF, but this Vortex is {}", self.word.bits(), self.isa());
        Err(Error::new(ErrorKind::Unsupported, message))
    }

    /// `letter` is a capital.
    fn has_standard(&self, letter: char) -> bool {
        self.isa_flags >> (letter as u8 - b'A') & 1 == 1
    }

    pub fn has(&self, extension: Extension) -> bool {
        self.isa_flags >> extension as u32 & 1 == 1
    }

    /// Such as `RV32IMF`.
    fn isa(&self) -> String {
        let letters = "IEMAFDQCV".chars().filter(|letter| self.has_standard(*letter));
        format!("RV{}{}", self.word.bits(), String::from_iter(letters))
    }

    pub fn info(&self) -> DeviceInfo {
        let name = format!("Vortex {} ({})", self.isa(), driver_name());
        DeviceInfo {
            cores: self.cores,
            warps: self.warps,
            lanes: self.lanes,
            local_memory: self.local_memory as usize,
            runs_rust: false,
            ..DeviceInfo::new("vortex:0", name, self.free_memory as usize)
        }
    }
}
