//! Offloads recorded once and replayed as one.

mod dot;
mod replay;

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};

use crate::offload::Recording;
use crate::schedule::{Script, Tail};
use crate::support::lock;
use crate::{Error, Offload, Result};

/// Launches and transfers, on any devices, recorded once and replayed many times.
///
/// A replay gives the results and failures of submitting them in the order in which they were
/// added. It costs less, and consecutive kernels are [fused](crate::Fusion).
///
/// The graph keeps its buffers' memory alive without borrowing them, so they can be read and
/// written between replays. Dropping it lets signalled replays finish.
///
/// ```
/// # use outboard::{Device, Graph, offload};
/// #[offload(kernel)]
/// fn add(x: &u32, total: &mut u32) {
///     *total += x;
/// }
/// # futures::executor::block_on(async {
/// # let device = Device::open("emu").await?;
/// let mut x = device.upload(vec![1, 2]).await?;
/// let mut total = device.zeros::<u32>(2).await?;
/// let mut graph = Graph::new();
/// graph.add(add(&x, &mut total))?;
/// graph.replay(10).await?;
/// x.fill(100).await?;
/// graph.replay(1).await?;
/// assert_eq!(total.read().await?, [110, 120]);
/// # outboard::Result::<()>::Ok(()) }).unwrap();
/// ```
pub struct Graph {
    number: u64,
    shared: Arc<Shared>,
}

/// An offload's place in its [`Graph`], for [`Graph::replace`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NodeId {
    graph: u64,
    index: usize,
}

#[derive(Default)]
struct Shared {
    contents: Mutex<Contents>,
    tail: Arc<Tail>,
}

#[derive(Default)]
struct Contents {
    recordings: Vec<Recording>,
    /// Made for the first replay after a change.
    ready: Option<replay::Ready>,
}

impl Shared {
    fn contents(&self) -> MutexGuard<'_, Contents> {
        lock(&self.contents)
    }
}

impl Contents {
    fn script(&self) -> Script {
        Script::new(self.recordings.iter().flat_map(|it| &it.nodes).cloned().collect())
    }
}

impl Graph {
    /// An empty graph.
    pub fn new() -> Self {
        static MADE: AtomicU64 = AtomicU64::new(0);
        Self { number: MADE.fetch_add(1, Relaxed), shared: Arc::default() }
    }

    /// Records a launch, or a `write`, `fill` or copy, without running it.
    ///
    /// Borrowed host inputs are copied now, and by-value arguments are cloned for each run. A
    /// launch's result is dropped, unless it has [`.store(..)`](Offload::store). What would fail
    /// as soon as it was submitted fails here, and the graph is unchanged.
    pub fn add<T>(&mut self, offload: Offload<'_, T>) -> Result<NodeId> {
        let recording = offload.record()?;
        let mut contents = self.shared.contents();
        contents.ready = None;
        contents.recordings.push(recording);
        Ok(NodeId { graph: self.number, index: contents.recordings.len() - 1 })
    }

    /// Puts another offload in a node's place, as for new by-value arguments or other buffers.
    /// Replays that have been submitted keep the old one.
    pub fn replace<T>(&mut self, node: NodeId, offload: Offload<'_, T>) -> Result<()> {
        if node.graph != self.number {
            return Err(Error::invalid("cannot replace a node of another graph"));
        }
        let recording = offload.record()?;
        let mut contents = self.shared.contents();
        contents.ready = None;
        contents.recordings[node.index] = recording;
        Ok(())
    }

    /// Runs everything `times` times, each round after the one before.
    ///
    /// It is one offload, which waits for all earlier work on the graph's buffers and streams, and
    /// which all later work on them waits for. If a node fails, the nodes that do not depend on it
    /// go on, and the result is the first failure. If it is dropped or cancelled once it has
    /// started, all that the graph writes is poisoned (rule 4).
    #[track_caller]
    pub fn replay(&self, times: usize) -> Offload<'_, ()> {
        replay::offload(self, times)
    }

    /// How many offloads have been added.
    pub fn len(&self) -> usize {
        self.shared.contents().recordings.len()
    }

    /// Whether none has.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The nodes, grouped by device, and what each waits for, in Graphviz's DOT language.
    pub fn to_dot(&self) -> String {
        let mut contents = self.shared.contents();
        // A node that cannot follow its buffer is drawn where it was, and fails the next replay.
        let _ = contents.recordings.iter_mut().try_for_each(|it| it.amend(None));
        let mut text = String::new();
        dot::write(&contents.script(), &mut text).expect("a string takes any text");
        text
    }
}

impl Default for Graph {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Graph of {} offloads", self.len())
    }
}
