//! A device's in-order queues, and the choice among them.
//!
//! A command joins the lane whose last command it depends on, or else an idle one, so it waits
//! behind nothing that it does not need. Only with every lane busy does it share one.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::thread::{self, Thread};

use crossbeam_queue::SegQueue;
use crossbeam_utils::CachePadded;
use smallvec::SmallVec;

use super::card::Card;
use super::worker::Worker;
use super::{Driver, lock};
use crate::Result;
use crate::backend::{Command, Position};
use crate::support::background::thread_refused;

/// A lane's thread also copies host memory, and it takes about twelve to keep the bus and the
/// card busy at once.
const MOST_LANES: usize = 16;

/// Lanes that are kept from commands which would only sit there waiting for another lane.
const KEPT_FOR_READY_WORK: usize = 2;

pub(super) struct Job<D: Driver> {
    pub command: Command,
    /// The commands of other lanes that it follows.
    pub after: SmallVec<[(Arc<Lane<D>>, u64); 1]>,
}

/// The part of a lane that other threads see. Its commands are numbered from one.
pub(super) struct Lane<D: Driver> {
    pub jobs: SegQueue<Job<D>>,
    /// The device is done with the commands up to this number.
    pub ended: CachePadded<AtomicU64>,
    /// Whether it is in the middle of something long.
    pub is_stalled: AtomicBool,
    pub is_closed: AtomicBool,
    pub marks: Mutex<Marks<D>>,
}

pub(super) struct Marks<D: Driver> {
    /// The marks that are yet to be reached, each with the last command before it.
    pub ahead: VecDeque<(u64, Arc<D::Mark>)>,
    /// The threads of lanes that wait for a new mark, or for `ended` to rise.
    pub waiters: Vec<Thread>,
}

struct Entrance<D: Driver> {
    lane: Arc<Lane<D>>,
    thread: Thread,
    last: u64,
}

impl<D: Driver> Entrance<D> {
    fn open(card: &'static Card<D>) -> Result<Self> {
        let lane = Arc::new(Lane {
            jobs: SegQueue::new(),
            ended: CachePadded::default(),
            is_stalled: AtomicBool::new(false),
            is_closed: AtomicBool::new(false),
            marks: Mutex::new(Marks { ahead: VecDeque::new(), waiters: Vec::new() }),
        });
        let shared = lane.clone();
        // A vendor's compiler runs on this stack.
        let builder =
            thread::Builder::new().name(format!("outboard-{}", D::KIND)).stack_size(16 << 20);
        let handle = builder.spawn(move || Worker::serve(card, shared)).map_err(thread_refused)?;
        Ok(Self { lane, thread: handle.thread().clone(), last: 0 })
    }

    fn pending(&self) -> u64 {
        self.last - self.lane.ended.load(Acquire)
    }
}

pub(super) struct Lanes<D: Driver> {
    card: &'static Card<D>,
    entrances: Mutex<Vec<Entrance<D>>>,
}

impl<D: Driver> Lanes<D> {
    pub fn new(card: &'static Card<D>) -> Result<Self> {
        Ok(Self { card, entrances: Mutex::new(vec![Entrance::open(card)?]) })
    }

    pub fn enqueue(&self, command: Command, after: &[Position]) -> Position {
        let mut entrances = lock(&self.entrances);
        let is_pending =
            |it: &&Position| entrances[it.queue as usize].lane.ended.load(Acquire) < it.number;
        let after: SmallVec<[Position; 4]> = after.iter().filter(is_pending).copied().collect();
        let chosen = self.choose(&mut entrances, &after);
        let elsewhere = after.iter().filter(|it| it.queue as usize != chosen);
        let after =
            elsewhere.map(|it| (entrances[it.queue as usize].lane.clone(), it.number)).collect();
        let entrance = &mut entrances[chosen];
        entrance.last += 1;
        entrance.lane.jobs.push(Job { command, after });
        entrance.thread.unpark();
        Position { queue: chosen as u32, number: entrance.last }
    }

    fn choose(&self, entrances: &mut Vec<Entrance<D>>, after: &[Position]) -> usize {
        if let Some(last) = after.iter().find(|it| entrances[it.queue as usize].last == it.number) {
            return last.queue as usize;
        }
        if let Some(earlier) = after.first() {
            let busy = entrances.iter().filter(|entrance| entrance.pending() > 0).count();
            if busy + KEPT_FOR_READY_WORK >= MOST_LANES {
                return earlier.queue as usize;
            }
        }
        // The first idle lane is the likeliest to be still awake.
        if let Some(idle) = entrances.iter().position(|entrance| entrance.pending() == 0) {
            return idle;
        }
        if entrances.len() < MOST_LANES
            && let Ok(entrance) = Entrance::open(self.card)
        {
            entrances.push(entrance);
            return entrances.len() - 1;
        }
        let load =
            |at: &usize| (entrances[*at].lane.is_stalled.load(Relaxed), entrances[*at].pending());
        (0..entrances.len()).min_by_key(load).unwrap_or(0)
    }

    /// Each thread leaves when it has nothing more to do.
    pub fn close(&self) {
        for entrance in lock(&self.entrances).iter() {
            entrance.lane.is_closed.store(true, Release);
            entrance.thread.unpark();
        }
    }
}
