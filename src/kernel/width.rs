//! The vector widths that the host can run.

/// An instruction set that kernels are compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Isa {
    Scalar,
    Baseline,
    Avx2,
    Avx512,
}

/// A way to run a kernel's items side by side. Holding one proves that the host supports it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LaneWidth(Isa);

impl LaneWidth {
    const NARROWEST_FIRST: [Isa; 4] = [Isa::Scalar, Isa::Baseline, Isa::Avx2, Isa::Avx512];

    /// The widest that the host supports.
    pub fn best() -> Self {
        Self::supported().next_back().unwrap_or(Self(Isa::Scalar))
    }

    /// All that the host supports, narrowest first.
    pub fn available() -> Vec<Self> {
        Self::supported().collect()
    }

    /// `"scalar"`, `"baseline"`, `"avx2"` or `"avx512"`.
    pub fn name(self) -> &'static str {
        match self.0 {
            Isa::Scalar => "scalar",
            Isa::Baseline => "baseline",
            Isa::Avx2 => "avx2",
            Isa::Avx512 => "avx512",
        }
    }

    /// How many items run side by side.
    pub fn lanes(self) -> usize {
        match self.0 {
            Isa::Scalar => 1,
            Isa::Baseline => 16,
            Isa::Avx2 => 32,
            Isa::Avx512 => 64,
        }
    }

    fn supported() -> impl DoubleEndedIterator<Item = Self> {
        Self::NARROWEST_FIRST.into_iter().filter(|isa| isa.is_supported()).map(Self)
    }
}

impl Isa {
    fn is_supported(self) -> bool {
        #[cfg(target_arch = "x86_64")]
        use std::arch::is_x86_feature_detected as has;
        match self {
            Self::Scalar | Self::Baseline => true,
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => has!("avx2") && has!("fma"),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => has!("avx512f") && has!("avx512bw") && has!("avx512dq"),
            #[cfg(not(target_arch = "x86_64"))]
            Self::Avx2 | Self::Avx512 => false,
        }
    }
}
