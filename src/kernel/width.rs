//! The vector widths that the host can run.

use super::lanes;
use super::lang::Exec;

/// What a kernel is compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Target {
    Scalar,
    Baseline,
    Avx2,
    Avx512,
}

/// A way to run a kernel's items side by side. Holding one proves that the host supports it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LaneWidth(pub(crate) Target);

impl LaneWidth {
    pub(crate) const SCALAR: Self = Self(Target::Scalar);

    /// The widest that the host supports; or in a build with debug assertions, one lane.
    pub fn best() -> Self {
        if cfg!(debug_assertions) {
            return Self::SCALAR;
        }
        Self::supported().next_back().unwrap_or(Self::SCALAR)
    }

    /// All that the host supports, narrowest first.
    pub fn available() -> Vec<Self> {
        Self::supported().collect()
    }

    /// `"scalar"`, `"baseline"`, `"avx2"` or `"avx512"`.
    pub fn name(self) -> &'static str {
        match self.0 {
            Target::Scalar => "scalar",
            Target::Baseline => "baseline",
            Target::Avx2 => "avx2",
            Target::Avx512 => "avx512",
        }
    }

    /// The most items that run side by side. A kernel that would not gain runs fewer.
    pub fn lanes(self) -> usize {
        match self.0 {
            _ if !lanes::COMPILED => 1,
            Target::Scalar => 1,
            Target::Baseline => lanes::Baseline::LANES,
            Target::Avx2 => lanes::Avx2::<4>::LANES,
            Target::Avx512 => lanes::Avx512::<4>::LANES,
        }
    }

    fn supported() -> impl DoubleEndedIterator<Item = Self> {
        let targets = [Target::Scalar, Target::Baseline, Target::Avx2, Target::Avx512];
        targets.into_iter().filter(|target| target.is_supported()).map(Self)
    }
}

impl Target {
    fn is_supported(self) -> bool {
        match self {
            Self::Scalar | Self::Baseline => true,
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => lanes::avx2::is_supported(),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => lanes::avx512::is_supported(),
            #[cfg(not(target_arch = "x86_64"))]
            Self::Avx2 | Self::Avx512 => false,
        }
    }
}
