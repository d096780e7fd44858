//! Letters between ranks, for any thread. Those from one rank are delivered whole and in order.
//!
//! A thread of the user's only *lends a hand*: it never waits for a lock, and leaves MPI alone
//! while parcels are under way, since any call may then copy megabytes (rule 3). What it cannot
//! do, it rings the bell for. The inbox is locked before the port.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use crossbeam_queue::SegQueue;
use smallvec::SmallVec;

use super::backoff::{Backoff, Bell};
use super::letter::{Bulk, Frame, Letter, Parcel, Parcels};
use super::port::{Port, Requests};
use crate::support::{advise_huge_pages, lock};

/// Where a rank's letters go.
///
/// # Safety
/// The rooms for parcels are valid, and the wire's alone, until their letter is delivered.
pub unsafe trait Office {
    type Room: Send;

    /// Adds a room for each parcel, or none to have them all thrown away.
    fn make_room(&self, head: &[u8], rooms: &mut Parcels) -> Self::Room;

    /// Says whether more letters are likely to follow at once.
    fn deliver(&self, head: &[u8], room: Self::Room) -> bool;
}

/// The letters of one rank that have begun to arrive. The stage is that of the first.
struct Stream<Room> {
    frames: VecDeque<Frame>,
    /// The head, if that is apart.
    head: Vec<u8>,
    stage: Stage<Room>,
    requests: Requests,
}

enum Stage<Room> {
    Unopened,
    Head,
    /// Without a room, the letter is being thrown away.
    Parcels(Option<Room>),
}

pub struct Wire<Room> {
    /// `None` once MPI has been ended.
    port: Mutex<Option<Port>>,
    outbox: SegQueue<(usize, Letter)>,
    inbox: Mutex<BTreeMap<usize, Stream<Room>>>,
    /// The letters that are leaving with bulk, and the streams that are arriving.
    bulk: AtomicUsize,
    has_unsent: AtomicBool,
    pub bell: Bell,
}

impl<Room: Send> Wire<Room> {
    pub fn new(port: Port) -> Self {
        Self {
            port: Mutex::new(Some(port)),
            outbox: SegQueue::new(),
            inbox: Mutex::default(),
            bulk: 0.into(),
            has_unsent: false.into(),
            bell: Bell::default(),
        }
    }

    pub fn has_bulk(&self) -> bool {
        self.bulk.load(Acquire) > 0
    }

    /// Whether some letter needs [`read`](Self::read) to be called, to get further.
    pub fn is_busy(&self) -> bool {
        self.has_bulk() || self.has_unsent.load(Relaxed) || !self.outbox.is_empty()
    }

    pub fn is_being_read(&self) -> bool {
        self.inbox.try_lock().is_err()
    }

    /// Letters to one rank arrive in the order of these calls. It runs nobody else's code.
    #[inline]
    pub fn post(&self, rank: usize, letter: Letter) {
        if letter.bulk.is_some() {
            self.bulk.fetch_add(1, Release);
        }
        self.outbox.push((rank, letter));
        let has_gone = self.lend_a_hand(|port| {
            port.flush(|_| unreachable!("no letter has bulk"));
            !port.has_unsent()
        });
        if has_gone != Some(true) {
            self.bell.ring();
        }
    }

    #[inline]
    fn lend_a_hand<R>(&self, act: impl FnOnce(&mut Port) -> R) -> Option<R> {
        let mut port = self.port.try_lock().ok()?;
        let port = port.as_mut()?;
        self.empty_outbox(port);
        (!self.has_bulk()).then(|| act(port))
    }

    #[inline]
    fn empty_outbox(&self, port: &mut Port) {
        std::iter::from_fn(|| self.outbox.pop()).for_each(|(rank, it)| port.queue(rank, it));
    }

    /// Delivers the next letter if it is brief, for a thread that lends a hand. Says if it has.
    #[inline]
    pub fn read_briefly(&self, office: &impl Office<Room = Room>) -> bool {
        let Ok(mut inbox) = self.inbox.try_lock() else { return false };
        let Some((rank, frame)) = self.lend_a_hand(Port::take_frame).flatten() else {
            return false;
        };
        if frame.is_brief() {
            self.deliver_whole(&frame, office);
            return true;
        }
        self.begin_letter(&mut inbox, rank, frame);
        self.bell.ring();
        false
    }

    /// Moves all letters on, for a thread of ours. Says whether to look again at once.
    pub fn read(&self, office: &impl Office<Room = Room>) -> bool {
        self.inbox.try_lock().is_ok_and(|mut inbox| self.move_letters(&mut inbox, Some(office)))
    }

    /// Without an office, letters are thrown away.
    #[inline]
    fn move_letters(
        &self,
        inbox: &mut BTreeMap<usize, Stream<Room>>,
        office: Option<&impl Office<Room = Room>>,
    ) -> bool {
        let mut sent = SmallVec::<[Box<Bulk>; 2]>::new();
        let mut guard = lock(&self.port);
        let Some(port) = guard.as_mut() else { return false };
        self.empty_outbox(port);
        let (mut is_lively, arrival) = (port.flush(|bulk| sent.push(bulk)), port.take_frame());
        self.has_unsent.store(port.has_unsent(), Relaxed);
        drop(guard);
        for bulk in sent {
            self.bulk.fetch_sub(1, Release);
            bulk.when_sent.into_iter().for_each(|when_sent| when_sent());
        }
        match (arrival, office) {
            (Some((rank, frame)), Some(office))
                if frame.is_brief() && !inbox.contains_key(&rank) =>
            {
                is_lively |= self.deliver_whole(&frame, office);
            }
            (Some((rank, frame)), _) => self.begin_letter(inbox, rank, frame),
            (None, _) => {}
        }
        inbox.retain(|rank, stream| {
            while self.advance(*rank, stream, office) {
                is_lively = true;
            }
            let is_over = stream.frames.is_empty();
            self.bulk.fetch_sub(is_over.into(), Release);
            !is_over
        });
        is_lively
    }

    #[inline]
    fn deliver_whole(&self, frame: &Frame, office: &impl Office<Room = Room>) -> bool {
        let (head, mut rooms) = (frame.head().expect("the letter is brief"), Parcels::new());
        let room = office.make_room(head, &mut rooms);
        // SAFETY: the office vouches for its rooms.
        unsafe { unpack(frame, &rooms) };
        office.deliver(head, room)
    }

    fn begin_letter(&self, inbox: &mut BTreeMap<usize, Stream<Room>>, rank: usize, frame: Frame) {
        let stream = inbox.entry(rank).or_insert_with(|| {
            self.bulk.fetch_add(1, Release);
            let (frames, head, requests) = Default::default();
            Stream { frames, head, stage: Stage::Unopened, requests }
        });
        stream.frames.push_back(frame);
    }

    fn with_port<R>(&self, act: impl FnOnce(&mut Port) -> R) -> R {
        act(lock(&self.port).as_mut().expect("MPI is ended only with the inbox locked and empty"))
    }

    /// Takes a stream's first letter to its next stage, if it can.
    fn advance(
        &self,
        rank: usize,
        Stream { frames, head, stage, requests }: &mut Stream<Room>,
        office: Option<&impl Office<Room = Room>>,
    ) -> bool {
        let Some(frame) = frames.front() else { return false };
        if !self.with_port(|port| port.has_finished(requests)) {
            return false;
        }
        match std::mem::replace(stage, Stage::Unopened) {
            Stage::Unopened => {
                let bytes = frame.head().err().unwrap_or(0);
                *head = vec![0; bytes];
                advise_huge_pages(head.as_mut_ptr(), bytes);
                let room = Parcel { start: head.as_mut_ptr(), bytes };
                // SAFETY: the head is not touched until the requests are over.
                self.with_port(|port| unsafe { port.take_parcel(rank, room, requests) });
                *stage = Stage::Head;
            }
            Stage::Head => {
                let (head, mut rooms) = (frame.head().unwrap_or(head), Parcels::new());
                *stage = Stage::Parcels(office.map(|office| office.make_room(head, &mut rooms)));
                // SAFETY: the office vouches for its rooms.
                unsafe { unpack(frame, &rooms) };
                for (at, &bytes) in frame.sizes.iter().enumerate() {
                    self.with_port(|port| match rooms.get(at) {
                        _ if frame.parcels().is_some() => {}
                        // SAFETY: as above.
                        Some(room) => unsafe { port.take_parcel(rank, *room, requests) },
                        None => port.drain_parcel(rank, bytes),
                    });
                }
            }
            Stage::Parcels(room) => {
                let head = frame.head().unwrap_or(head);
                office.zip(room).map(|(office, room)| office.deliver(head, room));
                frames.pop_front();
            }
        }
        true
    }

    /// Ends MPI, together with the other ranks, each of which is first sent `last`. What is still
    /// on its way here is thrown away.
    pub fn close<O: Office<Room = Room>>(&self, last: Option<&dyn Fn() -> Letter>) {
        let (mut inbox, mut backoff) = (lock(&self.inbox), Backoff::default());
        self.with_port(|port| {
            self.empty_outbox(port);
            // The memory of what has been sent is let go with the process.
            port.flush(std::mem::forget);
            port.seal(last);
        });
        while !(inbox.is_empty() && self.with_port(|port| port.is_drained())) {
            self.move_letters(&mut inbox, None::<&O>);
            backoff.pause(true);
        }
        drop(lock(&self.port).take());
    }
}

/// Checks that the rooms fit, and fills them if the parcels are in the frame.
///
/// # Safety
/// The rooms are valid, and the caller's alone.
#[inline]
unsafe fn unpack(frame: &Frame, rooms: &[Parcel]) {
    let sizes = rooms.iter().map(|room| room.bytes);
    assert!(rooms.is_empty() || sizes.eq(frame.sizes.iter().copied()), "the rooms do not fit");
    let Some(mut parcels) = frame.parcels() else { return };
    for room in rooms.iter().filter(|room| room.bytes > 0) {
        let parcel = parcels.split_off(..room.bytes).expect("the frame holds its parcels");
        // SAFETY: both hold so many bytes.
        unsafe { room.start.copy_from_nonoverlapping(parcel.as_ptr(), room.bytes) };
    }
}
