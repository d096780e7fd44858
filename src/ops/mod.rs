//! Scan, compaction, sorting and top-k, for buffers on any device.
//!
//! ```
//! # #[tokio::main] async fn main() -> outboard::Result<()> {
//! use outboard::{Device, ops};
//!
//! let device = Device::open("emu").await?;
//! let scores = device.upload(vec![0.5f32, 0.9, 0.1, 0.7]).await?;
//! let (best, positions) = ops::top_k(&scores, 2).await?;
//! assert_eq!(best.into_vec().await?, [0.9, 0.7]);
//! assert_eq!(positions.into_vec().await?, [1, 3]);
//! # Ok(()) }
//! ```
//!
//! Each is a few kernels written on the public API, and gives the same bits everywhere (rule 7).
//! The scans work in place. The others leave their inputs alone, and give new buffers.
//!
//! [`ranges_of`] is plain host code, which cuts an input into items for a `parallel` function.

mod compact;
mod order;
mod ranges;
mod scan;
mod settle;
mod sort;
mod top;

pub use compact::{compact, gather, positions};
pub use ranges::ranges_of;
pub use scan::{exclusive_scan, inclusive_scan};
pub use sort::{sort, sort_by_key};
pub use top::top_k;

use crate::{Buffer, Error, ErrorKind, Result};
use bytemuck::Pod;

/// How a buffer is cut into runs, each of which one item walks in order.
#[derive(Clone, Copy)]
struct Runs {
    count: usize,
    len: usize,
}

impl Runs {
    /// Shorter runs spend more on their bookkeeping than on their elements.
    const SHORTEST: usize = 2048;
    /// The cores of a CPU share the cache lines at the ends of runs, and cannot stop within one.
    const ON_A_CPU: (usize, usize) = (32 << 10, 64 << 10);
    const PER_LANE: usize = 4;

    fn of<T: Pod + Send + Sync>(buffer: &Buffer<T>) -> Self {
        let info = buffer.device().info();
        let most = info.cores * info.lanes * Self::PER_LANE;
        let (shortest, longest) =
            if info.runs_rust { Self::ON_A_CPU } else { (Self::SHORTEST, usize::MAX) };
        let len = buffer.len().div_ceil(most).clamp(shortest, longest);
        Self { count: buffer.len().div_ceil(len), len }
    }
}

/// Refuses two buffers, each with what to call it, unless they match in length and device.
fn require_alike<A: Pod + Send + Sync, B: Pod + Send + Sync>(
    operation: &str,
    (first, a): (&str, &Buffer<A>),
    (second, b): (&str, &Buffer<B>),
) -> Result<()> {
    let why = if a.len() != b.len() {
        format!("`{first}` has {} elements but `{second}` has {}", a.len(), b.len())
    } else if a.device() != b.device() {
        format!("`{first}` and `{second}` are on different devices")
    } else {
        return Ok(());
    };
    Err(Error::new(ErrorKind::InvalidArgument, format!("{operation}: {why}")))
}
