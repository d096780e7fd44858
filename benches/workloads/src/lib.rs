//! What every side of a benchmark shares: inputs, checks and the stopwatch.
//!
//! A side is a program. It is started with the name of a case and a size, checks its results,
//! prints one figure and exits. A wrong result is a panic.

mod array;
pub mod awaited;
pub mod graph;
mod laps;
pub mod problem;
pub mod text;
pub mod transfer;

pub use array::Array;
pub use laps::{Laps, quantile};

/// What the driver asked this process to measure.
pub struct Request {
    /// Which of the program's ways of working to use, where it has several.
    pub variant: String,
    /// The workload.
    pub case: String,
    /// Its size, in the workload's own terms.
    pub size: usize,
}

impl Request {
    /// Reads `[VARIANT] CASE SIZE` from the command line.
    pub fn from_args() -> Self {
        const USAGE: &str = "usage: PROGRAM [VARIANT] CASE SIZE";
        let mut args = std::env::args().skip(1).rev();
        let size = args.next().and_then(|size| size.parse().ok()).expect(USAGE);
        let case = args.next().expect(USAGE);
        Self { variant: args.next().unwrap_or_default(), case, size }
    }
}
