//! Runs one program on many machines, under `mpiexec` or `srun`.
//!
//! ```
//! use outboard::{Device, offload};
//!
//! #[offload]
//! fn process_id() -> u32 {
//!     std::process::id()
//! }
//!
//! #[tokio::main]
//! async fn main() -> outboard::Result<()> {
//!     let world = outboard::mpi::init()?; // only rank 0 goes on from here
//!     for rank in 0..world.ranks() {
//!         let device = Device::open(format!("mpi:{rank}/emu")).await?;
//!         println!("rank {rank} is process {}", process_id().on(&device).await?);
//!     }
//!     Ok(())
//! }
//! ```

use futures::future::try_join_all;

use crate::device::entries;
use crate::{Device, Result};

/// Joins the MPI job. Call it at the top of `main`.
///
/// It returns only on rank 0. Every other rank serves as the devices `mpi:RANK/SPEC` until rank 0
/// exits, and then exits too. Without a launcher, the job has one rank. A second call returns what
/// the first did.
///
/// # Errors
/// `Unavailable` if some rank runs another executable, if the launcher belongs to another MPI
/// library, or if the program has started MPI itself. The other ranks have then exited.
pub fn init() -> Result<World> {
    crate::backend::mpi::start().map(|ranks| World { ranks })
}

/// The ranks of the job, from [`init`]. The job lasts until the process exits, with or without it.
#[derive(Clone, Copy, Debug)]
pub struct World {
    ranks: usize,
}

impl World {
    /// How many ranks there are, this one included.
    pub fn ranks(&self) -> usize {
        self.ranks
    }

    /// Opens a device such as `emu` or `cuda:0` on every rank, and gives them in the ranks' order.
    /// With a list, such as `cuda:0,emu`, each rank opens the first that it has.
    /// Dropping this future gives up those that had been opened.
    pub async fn open(&self, spec: impl AsRef<str>) -> Result<Vec<Device>> {
        let list_for = |rank| {
            let on_rank = |entry| format!("mpi:{rank}/{entry}");
            Vec::from_iter(entries(spec.as_ref()).map(on_rank)).join(",")
        };
        try_join_all((0..self.ranks).map(list_for).map(Device::open)).await
    }
}
