//! Checking and timing one operation, in one way, at one size.

use std::hint::black_box;
use std::time::Duration;

use anyhow::ensure;
use futures::FutureExt;
use futures::future::LocalBoxFuture;
use outboard::{Graph, Offload, Result};
use workloads::Laps;

use crate::data::{Data, Outcome, Plain};

/// How many are signalled in a row, or are nodes of the graph.
pub const BATCH: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Await,
    Signal,
    Graph,
}

impl Way {
    pub const ALL: [Self; 3] = [Self::Await, Self::Signal, Self::Graph];

    pub fn name(self) -> &'static str {
        ["await", "signal", "graph"][self as usize]
    }

    fn batch(self) -> usize {
        if self == Self::Await { 1 } else { BATCH }
    }
}

/// Outboard's side of a row.
pub enum Ours<T> {
    Offload(fn(&mut Data) -> Offload<'_, T>),
    /// Something that can only be awaited.
    Steps(fn(&mut Data) -> LocalBoxFuture<'_, Result<T>>),
}

impl<T> Ours<T> {
    /// Runs a batch, and gives the last result unless it is a graph's.
    async fn run(&self, data: &mut Data, way: Way, graph: &Graph) -> Result<Option<T>> {
        match (self, way) {
            (Self::Steps(steps), _) => steps(data).await.map(Some),
            (Self::Offload(offload), Way::Await) => offload(data).await.map(Some),
            (Self::Offload(offload), Way::Signal) => {
                let mut last = None;
                for signal in [(); BATCH].map(|()| offload(data).signal()) {
                    last = Some(signal.await?);
                }
                Ok(last)
            }
            (_, Way::Graph) => graph.replay(1).await.map(|()| None),
        }
    }
}

/// One cell: where it runs, and for how long it is timed.
pub struct Cell<'a> {
    pub data: &'a mut Data,
    pub plain: &'a mut Plain,
    pub way: Way,
    pub budget: Duration,
    pub fewest_laps: usize,
}

/// Gives the seconds of one operation on Outboard, and of the same work in plain Rust.
pub type Measure = Box<dyn Fn(Cell<'_>) -> LocalBoxFuture<'_, anyhow::Result<[f64; 2]>>>;

pub fn measure<T: Outcome + 'static, P: Outcome + Send + 'static>(
    ours: impl Fn() -> Ours<T> + 'static,
    work: fn(&mut Plain) -> P,
) -> Measure {
    Box::new(move |cell| {
        let ours = ours();
        async move {
            let Cell { data, plain, way, budget, fewest_laps } = cell;
            let mut graph = Graph::new();
            if let (Ours::Offload(offload), Way::Graph) = (&ours, way) {
                (0..BATCH).try_for_each(|_| graph.add(offload(data)).map(drop))?;
            }
            data.reset().await?;
            plain.reset();
            let results = Vec::from_iter((0..way.batch()).map(|_| work(plain)));
            let expected = results.into_iter().next_back().expect("a batch is not empty");
            if let Some(result) = ours.run(data, way, &graph).await? {
                ensure!(result.elements().await? == expected.elements().await?, "a wrong result");
            }
            ensure!(data.matches(plain).await?, "wrong elements");

            let mut laps = Laps::at_least(fewest_laps, budget);
            while laps.begin() {
                ours.run(data, way, &graph).await?;
                laps.end();
            }
            let floor = time_plain(plain, budget / 4, way.batch(), work);
            Ok([laps.median(), floor].map(|seconds| seconds / way.batch() as f64))
        }
        .boxed_local()
    })
}

/// The better of one thread and all. It is timed within rayon's pool, which leaves out the way there.
fn time_plain<P>(
    plain: &mut Plain,
    budget: Duration,
    batch: usize,
    work: fn(&mut Plain) -> P,
) -> f64 {
    let times = [1, rayon::current_num_threads()].map(|parts| {
        plain.parts = parts;
        rayon::scope(|_| {
            let mut laps = Laps::at_least(3, budget);
            while laps.begin() {
                // A batch's results are alive together, as those of signals are.
                black_box(Vec::from_iter((0..batch).map(|_| work(plain))));
                laps.end();
            }
            laps.median()
        })
    });
    times[0].min(times[1])
}
