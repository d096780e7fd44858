//! Put `#[offload]` on a plain function and `.await` it. It runs off your executor: on other
//! cores, in a worker process, on a GPU or on another machine.
//!
//! ```
//! use outboard::{Device, offload};
//!
//! /// A task: any Rust, run once, off the executor.
//! #[offload]
//! fn longest_line(text: &[u8]) -> usize {
//!     text.split(|&b| b == b'\n').map(<[u8]>::len).max().unwrap_or(0)
//! }
//!
//! /// A kernel: run once per item, on the SIMD lanes of every core.
//! #[offload(kernel)]
//! fn saxpy(a: f32, x: &f32, y: &mut f32) {
//!     *y += a * x;
//! }
//!
//! #[tokio::main]
//! async fn main() -> outboard::Result<()> {
//!     assert_eq!(longest_line(b"no device\nneed be named").await?, 13);
//!
//!     let device = Device::open("emu").await?;
//!     let x = device.upload(vec![1.0f32; 1 << 20]).await?;
//!     let mut y = device.zeros::<f32>(1 << 20).await?;
//!     saxpy(2.0, &x, &mut y).await?;
//!     assert_eq!(y.into_vec().await?[0], 2.0);
//!     Ok(())
//! }
//! ```
//!
//! # Where to look
//!
//! | To | See |
//! |---|---|
//! | write a function | [`#[offload]`](offload), [`Item`], [`Group`], [`Scatter`], [`Tally`], [`ops`] |
//! | choose where it runs | [`Device`], [`Stream`], [`Pool`] |
//! | keep data there | [`Buffer`], [`Mirror`], [`Resident`] |
//! | start, order and repeat work | [`Offload`], [`Signal`], [`Event`], [`Graph`] |
//! | handle a failure | [`Error`], [`ErrorKind`] |
//! | find where the time goes | [`profile`] |
//! | add a kind of device | [`backend`] |
//!
//! The book, in the repository's `book/` folder, has a tutorial and a page on each of these.
//!
//! # Cargo features
//!
//! None is on by default. Without any, the one device is `emu`: the host's own cores.
//!
//! | Feature | Adds | Needs |
//! |---|---|---|
//! | `cuda` | the devices `cuda:N`, and the module `native` | NVIDIA's driver and NVRTC, at run time |
//! | `opencl` | the devices `opencl:N`, and `native` | an OpenCL driver, at run time |
//! | `vortex` | the device `vortex`, and `native` | Vortex's runtime and a C compiler for it, at run time |
//! | `process` | the device `process`, whose workers may crash | Linux |
//! | `modules` | `process`, and the module `module`, which loads shared libraries | Linux |
//! | `mpi` | `process`, the devices `mpi:RANK/SPEC`, and the module `mpi` | Linux; an MPI library and libclang, to build |
//! | `test-util` | the simulated device `sim`, `#[outboard::test]` and the module `test` | |
//! | `ndarray` | `ndarray`'s arrays as arguments and results | |
//! | `half` | `f16` and `bf16` elements, and the module `half` | |
//! | `metrics` | `Device::publish_metrics`, for the `metrics` crate | |
//!
//! # Other crates in the API
//!
//! Elements are [`bytemuck`]'s `Pod`, which is re-exported. Shared bytes are `bytes` 1's `Bytes`,
//! readers and writers are those of `tokio` 1, and a profile is a `Stream` of `futures` 0.3. The
//! features `ndarray` and `half` add those crates' types. No other type of another crate appears.
//!
//! # The rules
//!
//! These hold on every device. These pages cite them by number, and the book has their details.
//!
//! 1. Safe code causes no undefined behaviour and no data race, even if it leaks a future.
//! 2. Results are those of submission order. An offload is submitted at its first poll, or at
//!    [`signal`](Offload::signal).
//! 3. The executor never blocks.
//! 4. Dropping an [`Offload`] cancels it. Dropping a [`Signal`] lets the work finish.
//! 5. No partial or stale result is returned as good. What a failed offload was to write is
//!    *poisoned*: reading it fails, until it is written again.
//! 6. Misuse is an [`Error`], and so is a panic in an offloaded function.
//! 7. A kernel gives the same bits on every device.
//! 8. Queues are bounded and fair.

// Lets the macro's absolute paths resolve inside this crate too.
extern crate self as outboard;

pub mod backend;
#[cfg(doctest)]
mod book;
mod buffer;
mod device;
mod error;
mod event;
#[allow(missing_docs, reason = "reached only through `__private`")]
mod function;
mod graph;
#[cfg(feature = "half")]
pub mod half;
pub mod kernel;
mod mirror;
#[cfg(test)]
mod models;
#[cfg(all(feature = "modules", target_os = "linux"))]
pub mod module;
#[cfg(all(feature = "mpi", target_os = "linux"))]
pub mod mpi;
#[cfg(any(feature = "cuda", feature = "opencl", feature = "vortex"))]
pub mod native;
mod offload;
pub mod ops;
mod pool;
pub mod profile;
mod resident;
mod schedule;
mod stream;
mod support;
#[cfg(feature = "test-util")]
pub mod test;

#[doc(inline)]
pub use backend::{
    Affinity, Backend, Cache, Cores, DeviceInfo, Occupancy, Priority, StreamOptions,
};
pub use buffer::{Allocate, Partial, Window, Windowed};
pub use buffer::{Buffer, ChunksMut, Mapped, MappedMut, Rows, RowsMut, View, ViewMut};
pub use bytemuck;
pub use device::{Device, MemoryUsage};
pub use error::{Error, ErrorKind, Result};
pub use event::{Event, Trigger};
pub use function::cancelled;
pub use graph::{Graph, NodeId};
#[doc(inline)]
pub use kernel::{Element, Float, Group, Integer, Item, Number, Scatter, Signed, Tally};
pub use mirror::{Mirror, Traffic};
pub use offload::{Offload, Signal};
#[cfg(feature = "test-util")]
pub use outboard_macros::test;
pub use outboard_macros::{Element, offload};
pub use pool::Pool;
pub use resident::Resident;
pub use schedule::{Fusion, Rights};
pub use stream::Stream;

/// What may be passed where. Name these traits to write functions that forward their arguments
/// to an offload.
pub mod argument {
    pub use crate::buffer::{Input, Output, Part, RowInput, RowOutput, Source, Text};
    pub use crate::event::Completion;
    pub use crate::offload::{Grid, Target};
    pub use crate::resident::Shared;
}

/// What the code that `#[offload]` generates calls. Nothing here is a promise.
#[doc(hidden)]
pub mod __private {
    pub use crate::function::{Descriptor, Discard, Extent, Fold, Gather, ParallelCall, Parameter};
    pub use crate::function::{Recipe, TaskCall, outcome, probe, reduce, repeat, slots};
    pub use crate::offload::Call;
}
