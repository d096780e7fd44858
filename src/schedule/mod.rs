//! Ordering, completion, failure, cancellation and back-pressure: once, for every backend.
//!
//! Every transfer, launch and event is an [`Op`]. Submitting one draws edges to it from the
//! unfinished operations that it must follow: those that its buffers remember (`hazards`), its
//! stream's last, and those that it is `.after`. The thread that finishes an operation hands its
//! successors to their devices, so nothing here waits to be polled.
//!
//! Locks are taken in this order, and no user code runs under any of them: the one for shared
//! storages; a scheduler's ledger; a stream's tail or a buffer's hazards; an operation's links; a
//! buffer's poison or a device's failures.

mod abort;
mod command;
mod dump;
mod failures;
mod finish;
mod footprint;
mod fusion;
mod hazards;
mod lattice;
mod leases;
mod ledger;
mod link;
mod moves;
mod op;
mod plan;
mod poison;
mod pooled;
mod profiling;
mod range_map;
mod ready;
mod recycle;
mod replay;
mod rights;
mod scheduler;
mod shutdown;
mod stall;
mod state;
mod storage;
mod submit;
mod wait;
#[cfg(feature = "test-util")]
mod witness;

pub(crate) use dump::{Dumped, RustType};
pub use fusion::Fusion;
pub(crate) use lattice::Lattice;
pub(crate) use link::{Needs, join};
pub(crate) use moves::Guardian;
pub(crate) use op::{Node, Op};
pub(crate) use plan::{Operand, Plan, Step, Use};
pub(crate) use ready::deferring;
pub(crate) use recycle::NewOp;
pub(crate) use replay::{Recorded, Script, Tail};
pub use rights::Rights;
pub(crate) use scheduler::{Claim, Scheduler, StreamState};
pub(crate) use state::State;
pub(crate) use storage::{Held, Lease, Memory, Storage};
pub(crate) use submit::{Mode, Submission, Undo, dropped};
pub(crate) use wait::{Owner, Watch, yield_now};
#[cfg(feature = "test-util")]
pub(crate) use witness::{RealWork, Witness};
