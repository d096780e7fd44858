//! The `process` device: calls run in worker processes, so that a crash costs one call.
//!
//! | Part | Modules |
//! |---|---|
//! | memory | `mapping`, `arena`, `staging`, and in a worker `windows` |
//! | transport | `ring`, `channel`; the messages are [`remote`](super::remote)'s |
//! | the host | `roster` picks a `station` of the `yard`, whose `attendant` has a `child` |
//! | a worker | `entry`, `limits`, `worker` |
//!
//! Locks are taken in this order: a station's desk, then the roster.

mod arena;
mod attendant;
mod channel;
mod child;
mod entry;
mod limits;
mod mapping;
mod options;
mod ring;
mod roster;
mod staging;
mod station;
mod windows;
mod worker;
mod yard;

use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use async_trait::async_trait;
use futures::channel::oneshot;
use futures::future::{join_all, try_join_all};

use super::emu::Emu;
use super::{
    Backend, BuiltIn, Command, DeviceInfo, OwnMemory, Priority, Replies, Spec, StreamOptions,
    Streams, WorkKind,
};
use crate::support::background::thread_refused;
use crate::support::lock;
use crate::{Error, ErrorKind, Result};
use arena::Arena;
use attendant::Attendant;
use options::Options;
pub(super) use options::default_info;
use roster::Job;
use yard::Yard;

/// Long enough for a sleeping worker to wake.
const ROUND_TRIP: Duration = Duration::from_micros(64);

/// An attendant's own frames, below a `Deserialize` that goes as deep as the worker's `Serialize`.
const ATTENDANT_STACK: usize = 8 << 20;

pub(super) struct Process {
    yard: Arc<Yard>,
    arena: Arc<Arena>,
    /// Copies and fills run no code of the user's, so the host does them.
    transfers: Emu,
    /// Each is cancelled when its attendant has gone.
    attendants: Mutex<Vec<oneshot::Receiver<()>>>,
}

impl Process {
    pub async fn open(spec: Spec) -> Result<Self> {
        let (yard, arena) =
            Yard::new(Options::read(spec)?, entry::worker_name()?).map_err(|error| {
                Error::new(ErrorKind::Unavailable, format!("no memory can be shared: {error}"))
            })?;
        let transfers = Emu::open(Spec::parse("emu")?)?;
        let process = Self { yard, arena, transfers, attendants: Mutex::default() };
        let starts = (0..process.yard.stations.len()).map(|index| process.hire(index));
        let mut starts = starts.collect::<Result<Vec<_>>>()?;
        let Options { is_eager, info, .. } = &process.yard.options;
        starts.truncate(if *is_eager { info.cores } else { 0 });
        let starts = starts.into_iter().map(|start| async { start.await.unwrap_or(Ok(())) });
        if let Err(error) = try_join_all(starts).await {
            return process.close().await.and(Err(error));
        }
        Ok(process)
    }

    /// Returns how the station's first worker has started.
    fn hire(&self, station: usize) -> Result<oneshot::Receiver<Result<()>>> {
        let ((opener, started), (present, gone)) = (oneshot::channel(), oneshot::channel());
        let attendant = Attendant::new(self.yard.clone(), station, opener);
        let thread = thread::Builder::new().name("outboard-attend".into());
        let work = move || {
            attendant.run();
            drop::<oneshot::Sender<()>>(present);
        };
        thread.stack_size(ATTENDANT_STACK).spawn(work).map_err(thread_refused)?;
        lock(&self.attendants).push(gone);
        Ok(started)
    }
}

#[async_trait]
impl Backend for Process {
    fn info(&self) -> DeviceInfo {
        self.yard.options.info.clone()
    }

    fn submit(&self, command: Command) {
        match command.kind() {
            WorkKind::Copy | WorkKind::Fill => self.transfers.submit(command),
            _ => self.yard.submit(Job::Fresh(command)),
        }
    }

    fn own_memory(&self) -> Option<&dyn OwnMemory> {
        Some(&self.arena)
    }

    fn copies_strided(&self) -> bool {
        true
    }

    fn streams(&self) -> Option<&dyn Streams> {
        Some(self)
    }

    fn hurry(&self) {
        self.transfers.hurry();
    }

    fn replies(&self) -> Option<&dyn Replies> {
        Some(self)
    }

    fn built_in(&self) -> &dyn BuiltIn {
        self
    }

    async fn close(&self) -> Result<()> {
        self.yard.dismiss();
        let attendants = std::mem::take(&mut *lock(&self.attendants));
        join_all(attendants).await;
        self.transfers.close().await
    }
}

impl Streams for Process {
    fn arrange(&self, _: u32, options: StreamOptions) -> Result<Box<dyn Send + Sync>> {
        match options.priority(Priority::Normal) {
            rest if rest == StreamOptions::new() => Ok(Box::new(())),
            rest => Err(rest.unsupported("process")),
        }
    }
}

impl BuiltIn for Process {
    fn tell_workers(&self, errand: fn(u64), argument: u64) {
        self.yard.tell_workers(errand, argument);
    }
}

impl Replies for Process {
    fn round_trip(&self) -> Duration {
        if self.yard.options.host_cores > 1 { ROUND_TRIP } else { Duration::ZERO }
    }

    fn collect(&self) {
        self.yard.collect();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.yard.dismiss();
    }
}
