//! The host's end of one worker after another: the rings, and the call that is in there.
//!
//! Its attendant thread can do everything. To spare a wake-up each way, the thread that submits
//! a brief call sends it itself, and one that is polling takes a brief reply. Those never wait for
//! the desk: if it is in use, they leave the work to the attendant.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::task::Wake;

use super::arena::Arena;
use super::channel::{BRIEF_BYTES, Channel, Side};
use super::lock;
use super::ring::{Garbled, Receiver, Sender};
use super::roster::Job;
use super::staging::Staging;
use crate::backend::remote::{Departure, request, turns};
use crate::function::travel::{Encoder, Keeper, Receipt};
use crate::{Error, Result};

/// About as long to copy as a brief message is to encode.
const BRIEF_STAGING: usize = 64 << 10;

pub struct Station {
    index: usize,
    pub channel: Arc<Channel>,
    /// The channel's memory, for each new worker.
    pub file: OwnedFd,
    pub desk: Mutex<Desk>,
    /// The job that the station has been taken for, if the taker has left it to the attendant.
    pub left: Mutex<Option<Job>>,
    /// Names the life of the worker that is ready, or is zero. It changes under the desk's lock.
    pub process: AtomicU64,
    /// Whether a reply may be on its way. A hint for those who poll.
    pub is_expecting: AtomicBool,
}

pub struct Desk {
    pub sender: Sender,
    pub receiver: Receiver,
    pub staging: Staging,
    pub flight: Option<Flight>,
    /// The number of the latest request.
    pub requests: u64,
    /// Why the worker must be killed.
    pub fault: Option<Garbled>,
    pub has_said_goodbye: bool,
}

impl Desk {
    /// For the next worker.
    pub fn reset(&mut self) {
        (self.sender, self.receiver, self.fault) = Default::default();
        self.staging.reset(0);
    }
}

/// The request that a worker has been sent.
pub struct Flight {
    /// `None` for a resident that is to be forgotten.
    pub departure: Option<Departure>,
    pub deaths: u32,
    /// Where it starts in the ring.
    pub position: u64,
    pub is_brief: bool,
}

/// What has become of a job that was to be sent. Unless it was, the station is still taken.
#[must_use]
pub enum Sent {
    Yes,
    /// Nothing needs to be sent, but for the end of a call.
    Over(Option<(Departure, Error)>),
    TooLarge(Job),
    NoWorker(Job),
}

/// A call that is over. It is ended once no lock is held.
#[must_use]
pub struct Landing(Option<(Departure, Result<()>)>);

impl Landing {
    pub fn end(self) {
        if let Some((departure, outcome)) = self.0 {
            // SAFETY: `land` had the outcome from `conclude`, and wrote back what was staged.
            unsafe { departure.end(outcome) }
        }
    }
}

impl Station {
    pub fn new(index: usize, arena: &Arc<Arena>) -> io::Result<Self> {
        let (channel, file) = Channel::create()?;
        let desk = Desk {
            sender: Sender::default(),
            receiver: Receiver::default(),
            staging: Staging::new(arena.clone()),
            flight: None,
            requests: 0,
            fault: None,
            has_said_goodbye: false,
        };
        let (channel, desk) = (Arc::new(channel), Mutex::new(desk));
        Ok(Self {
            index,
            channel,
            file,
            desk,
            left: Mutex::default(),
            process: 0.into(),
            is_expecting: false.into(),
        })
    }

    pub fn wake_attendant(&self) {
        self.channel.ring_bell().expect("the bell is open");
    }

    pub fn leave_to_attendant(&self, job: Job) {
        *lock(&self.left) = Some(job);
        self.wake_attendant();
    }

    /// Starts the job, which ends it if it must not run. No lock may be held.
    pub fn start(&self, job: Job) -> Option<Job> {
        let Job::Fresh(command) = job else { return Some(job) };
        Departure::start(command, self.process.load(Relaxed)).map(|it| Job::Started(it, 0))
    }

    /// Sends a started job, in a message of at most `limit` bytes; if `None`, in a brief one.
    pub fn send(&self, desk: &mut Desk, job: Job, limit: Option<usize>) -> Sent {
        let process = self.process.load(Relaxed);
        if matches!(job, Job::Forget { process: keeper, .. } if keeper != process) {
            return Sent::Over(None);
        }
        if process == 0 || desk.fault.is_some() {
            return if matches!(job, Job::Errand(..)) {
                Sent::Over(None)
            } else {
                Sent::NoWorker(job)
            };
        }
        let number = desk.requests + 1;
        desk.staging.reset(limit.map_or(BRIEF_STAGING, |_| usize::MAX));
        let to = &mut Encoder::new(&mut desk.sender.message, limit.unwrap_or(BRIEF_BYTES), process);
        let (departure, deaths) = match job {
            Job::Fresh(_) => unreachable!("the job has been started"),
            Job::Forget { resident, .. } => match request::encode_forget(number, resident, to) {
                Ok(()) => (None, 0),
                Err(_) => return Sent::Over(None),
            },
            Job::Errand(errand, argument) => {
                match request::encode_errand(number, errand, argument, to) {
                    Ok(()) => (None, 0),
                    Err(_) => return Sent::Over(None),
                }
            }
            Job::Started(mut departure, deaths) => {
                let is_cancelled = departure.running().is_cancelled();
                let encoded = if is_cancelled {
                    Err(Error::stopped())
                } else {
                    departure.encode(number, &mut desk.staging, to)
                };
                if let Err(error) = encoded {
                    let is_too_large = to.is_over_limit() || desk.staging.is_over_budget();
                    desk.staging.reset(0);
                    if limit.is_none() && is_too_large {
                        return Sent::TooLarge(Job::Started(departure, deaths));
                    }
                    desk.sender.message = Vec::new();
                    return Sent::Over(Some((departure, error)));
                }
                departure.show_on(self.index);
                (Some(departure), deaths)
            }
        };
        let is_brief =
            desk.sender.message.len() <= BRIEF_BYTES && desk.staging.bytes() <= BRIEF_STAGING;
        let position = desk.sender.position();
        desk.requests = number;
        desk.sender.post(false);
        self.channel.note_cpu(Side::Host);
        self.is_expecting.store(true, Relaxed);
        self.flush(desk);
        if let Some(departure) = &departure {
            let canceller = Canceller(Arc::downgrade(&self.channel), number);
            departure.running().wake_on_cancel(Arc::new(canceller).into());
        }
        desk.flight = Some(Flight { departure, deaths, position, is_brief });
        Sent::Yes
    }

    /// Sends more of the request.
    #[inline]
    pub fn flush(&self, desk: &mut Desk) {
        match desk.sender.flush(&self.channel.requests) {
            Ok(()) => self.channel.wake_worker(),
            Err(garbled) => self.condemn(desk, garbled),
        }
    }

    #[cold]
    pub fn condemn(&self, desk: &mut Desk, garbled: Garbled) {
        desk.fault.get_or_insert(garbled);
        self.wake_attendant();
    }

    /// For a thread that is spinning for a reply.
    #[inline]
    pub fn make_way_for_worker(&self) {
        if self.channel.shares_core_with(Side::Worker) {
            turns::give_way();
        }
    }

    /// The desk, if the next reply is one that any thread may take.
    #[inline]
    pub fn desk_with_brief_reply(&self) -> Option<MutexGuard<'_, Desk>> {
        if !self.is_expecting.load(Relaxed) {
            return None;
        }
        if self.channel.replies.is_empty() {
            self.make_way_for_worker();
            return None;
        }
        self.desk.try_lock().ok().filter(|desk| {
            desk.flight.as_ref().is_some_and(|flight| flight.is_brief)
                && desk.fault.is_none()
                && desk.receiver.is_at_brief(&self.channel.replies, BRIEF_BYTES)
        })
    }

    /// Takes the outcome of request `number`.
    pub fn land(
        &self,
        (flight, staging, requests): (&mut Option<Flight>, &mut Staging, u64),
        (number, outcome): (u64, &[u8]),
        keeper: impl FnOnce() -> Weak<dyn Keeper>,
    ) -> Result<Landing, Garbled> {
        let flight = flight.take_if(|_| number == requests);
        let flight = flight.ok_or(Garbled("a reply answers no request"))?;
        self.is_expecting.store(false, Relaxed);
        let process = self.process.load(Relaxed);
        let landing = flight.departure.map(|mut departure| {
            let receipt = || Receipt { keeper: keeper(), process, number };
            let outcome = departure.conclude(outcome, staging, receipt);
            // SAFETY: the call has succeeded.
            let outcome = outcome.map(|()| unsafe { staging.write_back() });
            (departure, outcome)
        });
        staging.reset(0);
        Ok(Landing(landing))
    }
}

/// Tells the worker at once, and the attendant, which starts the grace period.
struct Canceller(Weak<Channel>, u64);

impl Wake for Canceller {
    fn wake(self: Arc<Self>) {
        if let Some(channel) = self.0.upgrade() {
            channel.cancel(self.1);
            let _ = channel.ring_bell();
        }
    }
}
