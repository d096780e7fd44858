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
    /// Freestanding C for Vortex, as a stock RISC-V GCC compiles it.
    Vortex,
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
    /// Declares `local_pool`.
    pub pool: &'static str,
    pub adds_floats_atomically: bool,
    /// What an entry point takes after its buffers.
    pub last_parameter: Option<&'static str>,
    /// The type that holds the number of any item, and the length of any buffer.
    pub position: Scalar,
    /// Whether every block but a group is one thread, because threads are few and barriers dear.
    pub has_lone_threads: bool,
}

impl Dialect {
    pub(super) fn traits(self) -> Traits {
        match self {
            Self::Cuda => Traits {
                prelude: concat!(include_str!("types.h"), include_str!("cuda.h")),
                exact_pragma: "/* Compile with --fmad=false for exact results. */",
                long: "LL",
                warp: 32,
                passes_offsets: false,
                parameter_bytes: 4096,
                static_local_bytes: 40 << 10,
                pool: "extern LOCAL_ARRAY u64 local_pool[];",
                adds_floats_atomically: true,
                last_parameter: None,
                position: Scalar::U64,
                has_lone_threads: false,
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
                ..Self::Cuda.traits()
            },
            Self::Vortex => Traits {
                prelude: concat!(
                    include_str!("types.h"),
                    include_str!("vortex/prelude.h"),
                    include_str!("vortex/numbers.h")
                ),
                exact_pragma: "/* Compile with -ffp-contract=off for exact results. */",
                long: "LL",
                warp: 1,
                passes_offsets: false,
                parameter_bytes: usize::MAX,
                static_local_bytes: 0,
                pool: "u64* const local_pool = place.pool;",
                adds_floats_atomically: false,
                last_parameter: Some("const Place place"),
                position: Scalar::U32,
                has_lone_threads: true,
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
            Self::OpenCl | Self::Vortex => format!("atomic_{opencl}"),
        }
    }

    /// Raises a word of a fault's report, and gives what it was.
    pub(super) fn report_max(self) -> String {
        match self {
            Self::Vortex => "private_max".to_owned(),
            _ => self.atomic(AtomicOp::Max, Scalar::U64),
        }
    }

    /// A function of C's mathematical library.
    pub(super) fn math(self, name: &str, ty: Scalar) -> String {
        let suffix = if self != Self::OpenCl && ty == Scalar::F32 { "f" } else { "" };
        format!("{name}{suffix}")
    }
}
