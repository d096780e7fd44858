//! Rank 0, which runs the program.
//!
//! | Module | Job |
//! |---|---|
//! | `link` | one device of another rank, as a backend |
//! | `table` | which commands may be sent, and which are under way |
//! | `cargo` | a command as a letter |
//! | `traffic` | sending commands, and taking in their outcomes |
//!
//! The thread that submits a short command sends it, and a task that polls for it takes its reply.
//! One thread, the *pump*, does all the rest.

mod cargo;
mod link;
mod table;
mod traffic;

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Condvar, Mutex, OnceLock};
use std::time::Duration;
use std::{process, thread};

pub use link::Link;
use table::Table;

use super::backoff::Backoff;
use super::envelope::{Envelope, Kind};
use super::letter::Letter;
use super::port::Port;
use super::wire::Wire;
use crate::backend::remote::turns;
use crate::support::lock;

/// While polls take the replies, the pump looks only this often.
const DOZE: Duration = Duration::from_micros(500);

/// After so many looks in vain, a poll is about to give up and leave its reply to the pump.
const LOOKS_OF_A_POLL: u32 = 256;
const LOOKS_PER_TURN: u32 = 16;

/// If the ranks have not left by then, this one exits without them and the launcher kills them.
const LONGEST_FAREWELL: Duration = Duration::from_secs(10);

static HOST: OnceLock<Arc<Host>> = OnceLock::new();

struct Host {
    wire: Wire<()>,
    table: Mutex<Table>,
    /// Whether a poll has looked for a reply since the pump last did.
    is_polled: AtomicBool,
    looks_in_vain: AtomicU32,
    is_dozing: AtomicBool,
    is_leaving: AtomicBool,
    has_left: (Mutex<bool>, Condvar),
    process: u32,
}

fn host() -> &'static Arc<Host> {
    HOST.get().expect("a link is opened only in a job of several ranks")
}

/// Makes this thread the pump, until the process exits.
pub fn serve(port: Port, started: impl FnOnce()) {
    let host = HOST.get_or_init(|| {
        Arc::new(Host {
            wire: Wire::new(port),
            table: Mutex::default(),
            is_polled: false.into(),
            looks_in_vain: 0.into(),
            is_dozing: false.into(),
            is_leaving: false.into(),
            has_left: Default::default(),
            process: process::id(),
        })
    });
    host.wire.bell.listen();
    // SAFETY: it is a function of the executable, and does not unwind.
    unsafe { libc::atexit(dismiss_ranks) };
    started();
    host.pump();
    host.wire.close::<Host>(Some(&|| Letter::new(Envelope::new(Kind::Leave, 0, 0).alone())));
    *lock(&host.has_left.0) = true;
    host.has_left.1.notify_all();
}

/// Runs when `main` returns or unwinds, and when any thread calls `exit`.
extern "C" fn dismiss_ranks() {
    // A child that was forked has the hook but not the pump.
    let Some(host) = HOST.get().filter(|host| host.process == process::id()) else { return };
    host.is_leaving.store(true, SeqCst);
    host.wire.bell.ring();
    let (has_left, changed) = &host.has_left;
    drop(changed.wait_timeout_while(lock(has_left), LONGEST_FAREWELL, |has_left| !*has_left));
}

impl Host {
    fn pump(&self) {
        let mut backoff = Backoff::default();
        while !self.is_leaving.load(SeqCst) {
            if self.wire.bell.answer() | self.send_ready() | self.wire.read(self) {
                backoff = Backoff::default();
            } else if self.wire.is_busy() {
                backoff.pause(self.wire.has_bulk());
            } else if self.is_polled.swap(false, Relaxed) {
                self.is_dozing.store(true, SeqCst);
                thread::park_timeout(DOZE);
                self.is_dozing.store(false, SeqCst);
            } else if lock(&self.table).expects_letters() {
                backoff.pause(false);
            } else {
                thread::park();
            }
        }
    }

    /// A reply is due. A pump that dozes looks at the table when it wakes, which is soon enough.
    #[inline]
    fn expect_reply(&self) {
        self.looks_in_vain.store(0, Relaxed);
        if !self.is_dozing.load(SeqCst) {
            self.wire.bell.ring();
        }
    }

    /// For a task that is spinning.
    #[inline]
    fn collect(&self) {
        let looks = if self.wire.read_briefly(self) { 0 } else { self.looks_in_vain.load(Relaxed) };
        self.looks_in_vain.store(looks.saturating_add(1), Relaxed);
        self.is_polled.store(looks < LOOKS_OF_A_POLL, Relaxed);
        if looks == LOOKS_OF_A_POLL {
            self.wire.bell.ring();
        } else if looks % LOOKS_PER_TURN == LOOKS_PER_TURN - 1 && self.wire.is_being_read() {
            // A task that the pump has woken may have taken its core, in the middle of a letter.
            turns::give_way();
        }
    }

    fn tell(&self, rank: usize, envelope: Envelope) {
        self.wire.post(rank, Letter::new(envelope.alone()));
    }
}
