//! Vortex is built with 32-bit or 64-bit registers, and its map of memory follows from that.

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Word {
    Bits32 = 32,
    Bits64 = 64,
}

impl Word {
    pub const fn bits(self) -> u64 {
        self as u64
    }

    pub const fn bytes(self) -> u64 {
        self.bits() / 8
    }

    /// The end of Vortex's map. Memory beyond it is not used.
    pub const fn memory_end(self) -> u64 {
        match self {
            Self::Bits32 => 4 << 30,
            Self::Bits64 => 8 << 30,
        }
    }

    /// Vortex's own start-up code has its stacks below this, and local memory is above it.
    pub const fn stacks_end(self) -> u64 {
        self.memory_end() - (64 << 10)
    }

    /// Where Vortex's makefiles link an image.
    pub const fn link_address(self) -> u64 {
        self.memory_end() - (2 << 30)
    }

    /// The instruction set that kernels are compiled to.
    pub fn isa(self) -> String {
        format!("rv{}imf", self.bits())
    }
}
