//! Records for a program's own use, as a stream.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, Waker};

use futures::Stream;

use super::Record;
use super::switch::Interest;
use crate::support::lock;

/// About 16 MB.
const MOST_UNREAD: usize = 1 << 16;

/// The records of a device's or a stream's operations, in the order in which they end, from
/// [`Device::profile`](crate::Device::profile) or [`Stream::profile`](crate::Stream::profile).
///
/// It covers what is submitted until it is [stopped](Self::stop), has its samples, or its device
/// is closed. It ends once those operations have. Dropping it stops it, and changes no work.
///
/// ```
/// # use futures::StreamExt;
/// # use outboard::{Device, offload};
/// # #[offload] fn square(x: u64) -> u64 { x * x }
/// # futures::executor::block_on(async {
/// let device = Device::open("emu").await?;
/// let profile = device.profile_next(2);
/// for x in 0..5 {
///     square(x).on(&device).await?;
/// }
/// let records: Vec<_> = profile.collect().await;
/// assert_eq!(records.len(), 2);
/// println!("{:?}", records[0].timings());
/// # outboard::Result::<()>::Ok(()) }).unwrap();
/// ```
#[must_use = "dropping a profile stops it"]
pub struct Profile(Arc<Sampler>);

pub(super) struct Sampler {
    stream: Option<u32>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// How many more operations it has room for.
    samples: usize,
    /// Until it has stopped, or has no more room.
    interest: Option<Interest>,
    is_stopped: bool,
    unfinished: usize,
    /// By their ids, those of the unfinished that only wait for their tasks to be polled.
    offered: BTreeMap<u64, Record>,
    unread: VecDeque<Record>,
    dropped: u64,
    reader: Option<Waker>,
}

/// A place in a profile for one operation's record.
pub(super) struct Ticket {
    sampler: Arc<Sampler>,
    /// Its operation may turn out not to be needed, so it takes room only with its record.
    is_tentative: bool,
    offered: Option<u64>,
    record: Option<Record>,
}

impl Profile {
    pub(super) fn new(stream: Option<u32>, samples: usize) -> Self {
        let interest = (samples > 0).then(Interest::new);
        let state = State { samples, interest, ..State::default() };
        Self(Arc::new(Sampler { stream, state: Mutex::new(state) }))
    }

    pub(super) fn sampler(&self) -> Arc<Sampler> {
        self.0.clone()
    }

    /// Takes no later operation. The records of earlier ones still come, and wait no longer for
    /// their tasks to be polled.
    pub fn stop(&self) {
        self.0.stop();
    }

    /// How many records were lost because 65,536 were waiting to be read.
    pub fn dropped(&self) -> u64 {
        lock(&self.0.state).dropped
    }
}

impl Stream for Profile {
    type Item = Record;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Record>> {
        let waker = cx.waker().clone();
        let mut state = lock(&self.0.state);
        let next = state.unread.pop_front().or_else(|| state.take_offered());
        if next.is_some() || (state.interest.is_none() && state.unfinished == 0) {
            return Poll::Ready(next);
        }
        let _replaced = state.reader.replace(waker);
        drop(state);
        Poll::Pending
    }
}

impl State {
    /// Says whether there was room.
    fn take_room(&mut self) -> bool {
        let Some(left) = self.samples.checked_sub(1) else { return false };
        self.samples = left;
        self.interest.take_if(|_| left == 0);
        true
    }

    fn take_offered(&mut self) -> Option<Record> {
        let (_, record) = self.is_stopped.then(|| self.offered.pop_first())??;
        self.unfinished -= 1;
        Some(record)
    }
}

impl Drop for Profile {
    fn drop(&mut self) {
        self.stop();
        let _unread = std::mem::take(&mut lock(&self.0.state).unread);
    }
}

impl fmt::Debug for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unread = lock(&self.0.state).unread.len();
        f.debug_struct("Profile").field("unread", &unread).finish_non_exhaustive()
    }
}

impl Sampler {
    pub fn is_sampling(&self) -> bool {
        lock(&self.state).interest.is_some()
    }

    pub fn ticket(self: &Arc<Self>, stream: Option<u32>, is_tentative: bool) -> Option<Ticket> {
        if self.stream.is_some() && self.stream != stream {
            return None;
        }
        let mut state = lock(&self.state);
        if state.interest.is_none() || !(is_tentative || state.take_room()) {
            return None;
        }
        state.unfinished += 1;
        Some(Ticket { sampler: self.clone(), is_tentative, offered: None, record: None })
    }

    pub fn stop(&self) {
        let mut state = lock(&self.state);
        (state.interest, state.is_stopped) = (None, true);
        wake_reader(state);
    }
}

impl Ticket {
    /// Gives a record that will do if the profile stops before the final one comes, and returns
    /// the reader that is to be woken for it.
    pub fn offer(&mut self, record: &Record) -> Option<Waker> {
        let mut state = lock(&self.sampler.state);
        state.offered.insert(*self.offered.insert(record.launch.id), record.clone());
        state.is_stopped.then(|| state.reader.take())?
    }

    pub fn deliver(mut self, record: &Record) {
        self.record = Some(record.clone());
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut state = lock(&self.sampler.state);
        let was_taken = self.offered.is_some_and(|id| state.offered.remove(&id).is_none());
        if was_taken {
            return;
        }
        state.unfinished -= 1;
        match self.record.take().filter(|_| !self.is_tentative || state.take_room()) {
            Some(_) if state.unread.len() >= MOST_UNREAD => state.dropped += 1,
            record => state.unread.extend(record),
        }
        wake_reader(state);
    }
}

fn wake_reader(mut state: MutexGuard<'_, State>) {
    let reader = state.reader.take();
    drop(state);
    reader.into_iter().for_each(Waker::wake);
}
