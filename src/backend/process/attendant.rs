//! The thread that looks after one station: it starts workers, carries large messages, passes
//! their output on, and kills and buries them.

use std::os::fd::AsFd;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, MutexGuard};
use std::time::{Duration, Instant};

use futures::channel::oneshot;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use smallvec::SmallVec;

use super::channel::Shared;
use super::child::{Child, Death};
use super::lock;
use super::ring::Garbled;
use super::roster::{Job, Life};
use super::station::{Desk, Flight, Landing, Sent, Station};
use super::yard::Yard;
use crate::backend::remote::{Reply, logged, request};
use crate::function::travel::Encoder;
use crate::profile::{Phase, Track};
use crate::support::spin::{Record, spin};
use crate::{Error, ErrorKind, Result};

/// After so many deaths in a row of workers that did nothing, the attendant stops trying.
const MOST_ATTEMPTS: u32 = 5;

/// A worker that has lived so long has started well, though it was given no call.
const SETTLED: Duration = Duration::from_secs(1);
const LONGEST_START: Duration = Duration::from_secs(60);

/// How often a long launch's progress is read.
const PROGRESS: Duration = Duration::from_millis(10);

/// In a run of short calls, the next reply comes sooner than this thread could wake.
const SPIN: Duration = Duration::from_micros(20);

/// A flood of events or replies does not keep a kill waiting.
const MESSAGES_AT_ONCE: usize = 256;

pub struct Attendant {
    yard: Arc<Yard>,
    index: usize,
    worker: Option<Worker>,
    /// Workers in a row that died while starting, and that died idle soon after.
    failed_starts: u32,
    early_deaths: u32,
    /// Told how the first start went.
    opener: Option<oneshot::Sender<Result<()>>>,
    spins: Record,
}

struct Worker {
    child: Child,
    born: Instant,
    /// The station's latest request when it was born, and when its output was last read.
    requests_at_birth: u64,
    requests_at_output: u64,
    /// The request that has been cancelled, and when it runs out of grace.
    doomed: Option<(u64, Instant)>,
    /// When it must have left by, once the device is closed.
    dismissed: Option<Instant>,
}

/// What taking a message leaves to be done, once no lock is held.
enum Taken {
    Nothing,
    More,
    Ready,
    Landed(Landing),
}

impl Attendant {
    pub fn new(yard: Arc<Yard>, index: usize, opener: oneshot::Sender<Result<()>>) -> Self {
        let (opener, spins) = (Some(opener), Record::new());
        Self { yard, index, worker: None, failed_starts: 0, early_deaths: 0, opener, spins }
    }

    fn station(&self) -> &Station {
        &self.yard.stations[self.index]
    }

    pub fn run(mut self) {
        let yard = self.yard.clone();
        loop {
            let left = lock(&self.station().left).take();
            self.send(left);
            let (is_closed, life) = {
                let roster = lock(&self.yard.roster);
                (roster.is_closed, roster.life(self.index))
            };
            if self.worker.is_none() {
                if is_closed {
                    return;
                } else if life == Life::Starting {
                    self.start_worker();
                    continue;
                }
            }
            let is_behind = self.take_messages();
            let mut desk = lock(&yard.stations[self.index].desk);
            match self.deadline(&mut desk, is_closed) {
                Ok(deadline) => {
                    drop(desk);
                    self.wait(if is_behind { Some(Instant::now()) } else { deadline });
                }
                // With the desk still held, or the next call could get in and take the blame.
                Err(cause) => self.bury(desk, Some(&cause)),
            }
        }
    }

    fn start_worker(&mut self) {
        let Yard { options, worker_name, arena_file, .. } = &*self.yard;
        let station = self.station();
        let files = [arena_file.as_fd(), station.file.as_fd(), station.channel.bell.as_fd()];
        let requests = lock(&station.desk).requests;
        match Child::spawn(options, worker_name, files) {
            Ok(child) => {
                self.worker = Some(Worker {
                    child,
                    born: Instant::now(),
                    requests_at_birth: requests,
                    requests_at_output: requests,
                    doomed: None,
                    dismissed: None,
                });
            }
            Err(error) => self.note_failed_start(&format!("could not be made: {error}"), None),
        }
    }

    /// Sends a job that the station has been taken for; if that is over already, the next.
    fn send(&self, mut next: Option<Job>) {
        let (station, limit) = (self.station(), Some(self.yard.options.message));
        while let Some(job) = next {
            let send = |job| station.send(&mut lock(&station.desk), job, limit);
            let sent = station.start(job).map_or(Sent::Over(None), send);
            next = self.yard.follow_up(self.index, sent);
        }
    }

    /// Says whether it stopped short of the last.
    fn take_messages(&mut self) -> bool {
        (0..MESSAGES_AT_ONCE).all(|_| {
            match self.take_message() {
                Taken::Nothing => return false,
                Taken::More => {}
                Taken::Ready => {
                    self.failed_starts = 0;
                    let job = lock(&self.yard.roster).ready(self.index);
                    let probe = job.as_ref().and_then(Job::command).and_then(|it| it.probe());
                    if let Some((probe, worker)) = probe.zip(self.worker.as_ref()) {
                        let core = Track::Core(self.index as u16);
                        probe.note(Phase::StartUp, core, worker.born..Instant::now());
                    }
                    self.opener.take().into_iter().for_each(|opener| drop(opener.send(Ok(()))));
                    self.send(job);
                }
                Taken::Landed(landing) => {
                    // First, so that what follows the call finds its worker free.
                    self.send(self.yard.next(self.index));
                    landing.end();
                    self.await_next_reply();
                }
            }
            true
        })
    }

    fn await_next_reply(&self) {
        let station = self.station();
        if station.is_expecting.load(Relaxed) && self.spins.allows_spin() {
            self.spins.note(spin(SPIN, || {
                station.make_way_for_worker();
                !station.channel.replies.is_empty()
            }));
        }
    }

    fn take_message(&mut self) -> Taken {
        let station = &self.yard.stations[self.index];
        let mut desk = lock(&station.desk);
        let Some(worker) = self.worker.as_mut().filter(|_| desk.fault.is_none()) else {
            return Taken::Nothing;
        };
        if !desk.sender.is_flushed() {
            station.flush(&mut desk);
        }
        let taken = worker.take_message(&self.yard, station, &mut desk);
        desk.receiver.tidy();
        match taken {
            Ok(Taken::Nothing) if await_next_piece(station, &desk) => Taken::More,
            Ok(taken) => taken,
            Err(garbled) => {
                desk.fault = Some(garbled);
                Taken::Nothing
            }
        }
    }

    /// When to look again, if ever; or why the worker is to be killed now.
    fn deadline(&mut self, desk: &mut Desk, is_closed: bool) -> Result<Option<Instant>, String> {
        let (station, grace) = (&self.yard.stations[self.index], self.yard.options.kill_after);
        let Some(worker) = &mut self.worker else { return Ok(None) };
        let now = Instant::now();
        let until = |deadline, cause: &str| {
            if now < deadline { Ok(Some(deadline)) } else { Err(cause.to_owned()) }
        };
        if let Some(Garbled(why)) = desk.fault {
            return Err(format!("garbled its ring ({why}), and was killed"));
        }
        if station.process.load(Relaxed) == 0 {
            let deadline = if is_closed { now } else { worker.born + LONGEST_START };
            return until(deadline, "hung before it was ready");
        }
        if is_closed {
            if desk.flight.is_none() && desk.sender.is_flushed() && !desk.has_said_goodbye {
                desk.has_said_goodbye = true;
                let _ = request::encode_leave(&mut Encoder::new(&mut desk.sender.message, 64, 0));
                desk.sender.post(false);
                station.flush(desk);
            }
            return until(*worker.dismissed.get_or_insert(now + grace), "did not leave");
        }
        let Some(Flight { departure: Some(departure), .. }) = &desk.flight else { return Ok(None) };
        if departure.running().is_cancelled() {
            worker.doomed.take_if(|(request, _)| *request != desk.requests);
            let (_, deadline) = worker.doomed.get_or_insert((desk.requests, now + grace));
            return until(*deadline, "did not stop, and was killed");
        }
        let progress = station.channel.progress(desk.requests);
        Ok(progress.map(|it| departure.running().report_progress(it)).map(|()| now + PROGRESS))
    }

    /// Sleeps until the bell rings, the worker prints or dies, or the deadline passes.
    fn wait(&mut self, deadline: Option<Instant>) {
        let station = &self.yard.stations[self.index];
        let of_worker = self.worker.iter().flat_map(|worker| worker.child.descriptors());
        let descriptors = [station.channel.bell.as_fd()].into_iter().chain(of_worker);
        let mut watched: SmallVec<[_; 4]> =
            descriptors.map(|it| PollFd::from_borrowed_fd(it, PollFlags::IN)).collect();
        let timeout = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let _ = poll(&mut watched, timeout.and_then(|it| Timespec::try_from(it).ok()).as_ref());
        let mut happened = watched.into_iter().map(|it| !it.revents().is_empty());
        let [has_rung, has_died] = [(); 2].map(|()| happened.next() == Some(true));
        let has_printed = happened.any(|it| it);
        drop(happened);
        if has_rung {
            station.channel.silence_bell();
        }
        if let Some(worker) = self.worker.as_mut().filter(|_| has_printed) {
            // Under the lock, so that no result overtakes output that has been read.
            worker.forward_output(lock(&station.desk).requests);
        }
        if has_died {
            // A call that was done before the death is not lost with it.
            while self.take_messages() {}
            let yard = self.yard.clone();
            self.bury(lock(&yard.stations[self.index].desk), None);
        }
    }

    fn bury(&mut self, mut desk: MutexGuard<'_, Desk>, cause: Option<&str>) {
        let Some(mut worker) = self.worker.take() else { return };
        let station = &self.yard.stations[self.index];
        let was_ready = station.process.swap(0, Relaxed) != 0;
        let (flight, has_served) = (desk.flight.take(), desk.requests > worker.requests_at_birth);
        let is_early = was_ready && !has_served && worker.born.elapsed() < SETTLED;
        self.early_deaths = if is_early { self.early_deaths + 1 } else { 0 };
        let is_wanted = self.yard.options.is_eager && self.early_deaths < MOST_ATTEMPTS;
        lock(&self.yard.roster).died(self.index, is_wanted || !was_ready);

        worker.forward_output(desk.requests);
        // Until it is gone it may write, so neither the rings nor a call's memory are free.
        let death = worker.child.bury();
        let is_unseen = |flight: &Flight| {
            [desk.sender.position(), station.channel.requests.consumed()].contains(&flight.position)
        };
        let was_unseen = flight.as_ref().is_some_and(is_unseen);
        desk.reset();
        station.is_expecting.store(false, Relaxed);
        station.channel.reset();
        drop(desk);

        let story = death.describe(cause);
        if !was_ready {
            return self.note_failed_start(&story, Some(&death));
        }
        let Some(Flight { departure, deaths, .. }) = flight else {
            if worker.dismissed.is_none() {
                logged(|| tracing::warn!("an idle worker process {story}"));
            }
            return;
        };
        let next = self.yard.next(self.index);
        debug_assert!(next.is_none(), "a station without a worker takes no job");
        match departure {
            Some(departure) if was_unseen && deaths + 1 < MOST_ATTEMPTS => {
                self.yard.requeue(Job::Started(departure, deaths + 1));
            }
            Some(departure) => {
                let error = Error::new(ErrorKind::Crashed, format!("its worker process {story}"));
                departure.fail(error.with_exit_status(death.status));
            }
            None => logged(|| {
                tracing::warn!("a worker that was dropping a resident or a module {story}")
            }),
        }
    }

    fn note_failed_start(&mut self, story: &str, death: Option<&Death>) {
        self.failed_starts += 1;
        if self.failed_starts < MOST_ATTEMPTS {
            return;
        }
        self.failed_starts = 0;
        let message =
            format!("a worker process failed to start {MOST_ATTEMPTS} times; the last {story}");
        let error = Error::new(ErrorKind::Unavailable, message);
        let error = error.with_exit_status(death.and_then(|death| death.status));
        let stranded = lock(&self.yard.roster).give_up(self.index);
        let is_told = self.opener.take().is_some_and(|it| it.send(Err(error.clone())).is_ok());
        if stranded.is_empty() && !is_told {
            logged(|| tracing::error!("{error}"));
        }
        stranded.into_iter().for_each(|job| job.fail(&error));
    }
}

/// Says whether a long message can go on, which it does sooner than this thread could wake.
fn await_next_piece(station: &Station, desk: &Desk) -> bool {
    let Shared { requests, replies, .. } = &**station.channel;
    let is_sending = !desk.sender.is_flushed();
    (is_sending || desk.receiver.is_midway())
        && spin(SPIN, || {
            station.make_way_for_worker();
            desk.receiver.has_news(replies) || (is_sending && desk.sender.has_new_room(requests))
        })
}

impl Worker {
    fn forward_output(&mut self, requests: u64) {
        if std::mem::replace(&mut self.requests_at_output, requests) != requests {
            self.child.forget_output();
        }
        logged(|| self.child.forward_output());
    }

    fn take_message(
        &mut self,
        yard: &Arc<Yard>,
        station: &Station,
        desk: &mut Desk,
    ) -> Result<Taken, Garbled> {
        static LIVES: AtomicU64 = AtomicU64::new(1);
        let Desk { receiver, flight, staging, requests, .. } = desk;
        if !receiver.has_news(&station.channel.replies) {
            return Ok(Taken::Nothing);
        }
        let message = receiver.receive(&station.channel.replies, yard.options.message)?;
        if message.as_ref().is_none_or(|message| !message.is_brief) {
            station.channel.wake_worker();
        }
        let Some(message) = message else { return Ok(Taken::More) };
        match Reply::decode(message.bytes) {
            Ok(Reply::Ready) if station.process.load(Relaxed) == 0 => {
                station.process.store(LIVES.fetch_add(1, Relaxed), Relaxed);
                Ok(Taken::Ready)
            }
            Ok(Reply::Event(event)) => {
                logged(|| event.emit());
                Ok(Taken::More)
            }
            Ok(Reply::Outcome(number, outcome)) => {
                if !message.is_brief {
                    self.forward_output(*requests);
                }
                let keeper = || yard.keeper();
                station
                    .land((flight, staging, *requests), (number, outcome), keeper)
                    .map(Taken::Landed)
            }
            _ => Err(Garbled("a message makes no sense")),
        }
    }
}
