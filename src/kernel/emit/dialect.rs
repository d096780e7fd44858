//! Everything in which the languages differ. A new one needs an entry here and a prelude.

use crate::kernel::ir::{AtomicOp, Scalar};

/// A GPU's kind of C.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Dialect {
    /// CUDA C, as NVRTC compiles it.
    Cuda,
    /// OpenCL C 1.2, with 64-bit atomics.
    OpenCl,
}

pub(super) struct Traits {
    /// Defines the types and the capitalised words that the rest of the source uses.
    pub prelude: &'static str,
    pub exact_pragma: &'static str,
    /// The suffix of a signed 64-bit literal.
    pub long: &'static str,
    /// How many threads can exchange values by `SHUFFLE_DOWN`.
    pub warp: usize,
    /// Whether a buffer arrives as its whole allocation, with an offset among the arguments.
    pub passes_offsets: bool,
    /// The bytes of parameters that every device takes.
    pub parameter_bytes: usize,
    /// Local arrays beyond this size are parts of `local_pool`, which the launch sizes.
    pub static_local_bytes: usize,
    pub adds_floats_atomically: bool,
}

impl Dialect {
    pub(super) fn traits(self) -> Traits {
        match self {
            Self::Cuda => Traits {
                prelude: include_str!("cuda.h"),
                exact_pragma: "/* Compile with --fmad=false for exact results. */",
                long: "LL",
                warp: 32,
                passes_offsets: false,
                parameter_bytes: 4096,
                static_local_bytes: 40 << 10,
                adds_floats_atomically: true,
            },
            Self::OpenCl => Traits {
                prelude: include_str!("opencl.h"),
                exact_pragma: "#pragma OPENCL FP_CONTRACT OFF",
                long: "L",
                warp: 1,
                passes_offsets: true,
                parameter_bytes: 1024,
                static_local_bytes: usize::MAX,
                adds_floats_atomically: false,
            },
        }
    }

    /// A load is an `or` with zero, and a subtraction the addition of the negated operand.
    pub(super) fn atomic(self, op: AtomicOp, ty: Scalar) -> String {
        let (cuda, opencl) = match op {
            AtomicOp::Swap => ("Exch", "xchg"),
            AtomicOp::Add | AtomicOp::Sub => ("Add", "add"),
            AtomicOp::And => ("And", "and"),
            AtomicOp::Or | AtomicOp::Load => ("Or", "or"),
            AtomicOp::Xor => ("Xor", "xor"),
            AtomicOp::Min => ("Min", "min"),
            AtomicOp::Max => ("Max", "max"),
            AtomicOp::CompareExchange => ("CAS", "cmpxchg"),
        };
        match self {
            Self::Cuda => format!("atomic{cuda}"),
            Self::OpenCl if ty.size() == 8 => format!("atom_{opencl}"),
            Self::OpenCl => format!("atomic_{opencl}"),
        }
    }

    /// A function of C's mathematical library.
    pub(super) fn math(self, name: &str, ty: Scalar) -> String {
        let suffix = if self == Self::Cuda && ty == Scalar::F32 { "f" } else { "" };
        format!("{name}{suffix}")
    }
}
