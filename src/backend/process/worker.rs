//! The life of a worker: one call at a time, so that a crash takes no other along.

use std::convert::Infallible;
use std::io::{self, Write};
use std::num::NonZero;
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use rustix::stdio;

use super::channel::{BRIEF_BYTES, Channel, Side};
use super::entry::Setup;
use super::ring::{Garbled, Receiver, Sender};
use super::windows::Windows;
use super::{limits, lock};
use crate::Result;
use crate::backend::emu::{self, Emu};
use crate::backend::remote::{Caller, Request, Visit, events, reply, turns};
use crate::backend::{Command, HostRun, Place, Spec, WorkKind};
use crate::function::travel::{Encoder, Residents};
use crate::function::{Cancellation, run_body};
use crate::support::spin::{Record, spin};

/// Longer than waking the host takes, or the two could put each other to sleep for ever.
const SPIN: Duration = Duration::from_micros(100);

/// How long a reply waits for a thread that is already polling, before the bell wakes another.
const GRACE: Duration = Duration::from_micros(3);

/// Nobody is still polling for a call that has taken longer.
const POLLED_FOR: Duration = Duration::from_micros(100);

/// A call that has taken less cannot have written to a pipe.
const SYSTEM_CALL: Duration = Duration::from_nanos(500);

/// A launch that has taken so long is worth waking the host for, to follow its progress.
const WORTH_FOLLOWING: Duration = Duration::from_millis(2);

static HOST: OnceLock<Host> = OnceLock::new();

/// The way to the host, for any thread.
struct Host {
    channel: Channel,
    sender: Mutex<Sender>,
    message_limit: usize,
    server: Thread,
    status: Mutex<Option<Result<()>>>,
    has_ended: AtomicBool,
    /// When the running launch began, and the bits of its progress.
    began: Mutex<Option<Instant>>,
    progress: AtomicU32,
    /// The call that users' code on the server's thread belongs to.
    current: AtomicU64,
}

pub fn serve(setup: &Setup, [arena, rings, bell]: [OwnedFd; 3]) -> io::Result<Infallible> {
    limits::impose(setup)?;
    let (windows, channel, setup) = (Windows::new(&arena)?, Channel::open(&rings, bell)?, *setup);
    drop((arena, rings));
    let thread = thread::Builder::new().name("outboard-worker".into()).stack_size(setup.stack);
    let server = thread.spawn(move || Server::new(&setup, channel, windows)?.run())?;
    server.join().unwrap_or_else(|_| Err(io::Error::other("it has panicked")))
}

impl Host {
    /// `is_brief` says whether any thread of the host may take a short message.
    fn send(&self, sender: &mut Sender, is_brief: bool) -> io::Result<()> {
        sender.post(is_brief && sender.message.len() <= BRIEF_BYTES);
        loop {
            sender.flush(&self.channel.replies)?;
            if sender.is_flushed() {
                return Ok(());
            }
            self.channel.ring_bell()?;
            let has_room = || sender.has_new_room(&self.channel.replies);
            if self.channel.shares_core_with(Side::Host) || !spin(SPIN, has_room) {
                self.channel.sleep_until(has_room);
            }
        }
    }

    /// A message that cannot be written is left out.
    fn post(write: &mut dyn FnMut(&mut Encoder<'_>) -> Result<()>) {
        let host = HOST.get().expect("it is set before anything is posted");
        let mut sender = lock(&host.sender);
        if write(&mut Encoder::new(&mut sender.message, host.message_limit, 0)).is_ok() {
            let sent = host.send(&mut sender, false).and_then(|()| host.channel.ring_bell());
            sent.unwrap_or_else(|_| std::process::abort());
        }
    }
}

impl Caller for Host {
    fn has_cancelled(&self, call: u64) -> bool {
        self.channel.is_cancelled(call)
    }

    fn report_progress(&self, call: u64, fraction: f32) {
        // The bits of floats that are not negative sort as the floats do.
        if self.progress.fetch_max(fraction.to_bits(), Relaxed) < fraction.to_bits() {
            self.channel.report_progress(call, fraction);
        }
        if lock(&self.began).take_if(|began| began.elapsed() >= WORTH_FOLLOWING).is_some() {
            let _ = self.channel.ring_bell();
        }
    }

    fn ended(&self, _: u64, status: Result<()>) {
        *lock(&self.status) = Some(status);
        self.has_ended.store(true, Release);
        self.server.unpark();
    }
}

impl Cancellation for Host {
    fn is_cancelled(&self) -> bool {
        self.has_cancelled(self.current.load(Relaxed))
    }
}

impl From<Garbled> for io::Error {
    fn from(garbled: Garbled) -> Self {
        match garbled {
            Garbled::NO_MEMORY => Self::other("its heap has no room for the call's arguments"),
            Garbled(why) => Self::other(format!("its ring is garbled: {why}")),
        }
    }
}

struct Server {
    host: &'static Host,
    windows: Windows,
    residents: Residents,
    /// The threads that launches run on, once there has been one.
    emu: Option<Emu>,
    /// Written apart from the sender, since users' code may log meanwhile.
    reply: Vec<u8>,
    has_other_cores: bool,
    pipes_stdout: bool,
    spins: Record,
}

impl Server {
    fn new(setup: &Setup, channel: Channel, windows: Windows) -> io::Result<Self> {
        let host = HOST.get_or_init(|| Host {
            channel,
            sender: Mutex::default(),
            message_limit: setup.message,
            server: thread::current(),
            status: Mutex::default(),
            has_ended: false.into(),
            began: Mutex::default(),
            progress: 0.into(),
            current: 0.into(),
        });
        events::forward(Host::post);
        if setup.heap > 0 {
            limits::limit_heap(setup.heap)?;
        }
        Ok(Self {
            host,
            windows,
            residents: Residents::new(),
            emu: None,
            reply: Vec::new(),
            has_other_cores: setup.host_cores > 1,
            pipes_stdout: setup.pipes_stdout != 0,
            spins: Record::new(),
        })
    }

    fn run(mut self) -> io::Result<Infallible> {
        Host::post(&mut reply::encode_ready);
        let (channel, mut receiver) = (&self.host.channel, Receiver::default());
        loop {
            let has_news = || receiver.has_news(&channel.requests);
            if !(self.may_spin()
                && self.spins.allows_spin()
                && self.spins.note(spin(SPIN, has_news)))
            {
                channel.sleep_until(has_news);
            }
            let Some(message) = receiver.receive(&channel.requests, usize::MAX)? else {
                channel.ring_bell()?;
                continue;
            };
            let Some(request) = Request::decode(message.bytes).map_err(io::Error::other)? else {
                self.leave();
            };
            let (number, began) = (request.number, Instant::now());
            self.host.current.store(number, Relaxed);
            let visit = self.receive_call(request);
            receiver.tidy();
            if let Err(error) = visit.and_then(|visit| self.call(visit, began)) {
                let to = &mut Encoder::new(&mut self.reply, usize::MAX, 0);
                reply::encode_bare(number, &Err(error), to).map_err(io::Error::other)?;
            }
            flush_output();
            self.send_reply(began.elapsed(), &receiver)?;
        }
    }

    fn may_spin(&self) -> bool {
        self.has_other_cores && !self.host.channel.shares_core_with(Side::Host)
    }

    fn receive_call(&mut self, request: Request<'_>) -> Result<Arc<Visit>> {
        let Self { host, windows, residents, .. } = self;
        windows.begin();
        let resolve = &mut |kind, offset, bytes, access| {
            Place::Host(windows.want(kind, offset as usize, bytes, access))
        };
        // SAFETY: the request has passed its checksum, and the host has reserved its regions.
        run_body(*host, || unsafe { request.into_visit(residents, *host, resolve) })?
    }

    /// Runs the call, and writes its reply.
    fn call(&mut self, visit: Arc<Visit>, began: Instant) -> Result<()> {
        let (host, command) = (self.host, Command::new(visit.clone()));
        let kind = command.kind();
        match if kind == WorkKind::Kernel { Ok(()) } else { self.windows.open() } {
            Err(error) => command.fail(error),
            Ok(()) if kind != WorkKind::Task => self.launch(command, began),
            Ok(()) => command.start().into_iter().for_each(|it| HostRun::run_task(it, || ())),
        }
        // The last of a launch's threads ends it, at about the same time as this one.
        let has_ended = || host.has_ended.load(Acquire);
        while !spin(SPIN, has_ended) {
            thread::park();
        }
        host.has_ended.store(false, Relaxed);
        let status = lock(&host.status).take().expect("the call has ended");
        let visit = Arc::into_inner(visit).expect("its command has let go of it");
        let to = &mut Encoder::new(&mut self.reply, host.message_limit, 0);
        run_body(host, || visit.encode_outcome(status, &mut self.residents, to))?
    }

    fn launch(&mut self, command: Command, began: Instant) {
        *lock(&self.host.began) = Some(began);
        self.host.progress.store(0, Relaxed);
        match self.emu.take().map_or_else(open_emu, Ok) {
            Ok(emu) => self.emu.insert(emu).launch_here(command),
            Err(error) => command.fail(error),
        }
    }

    fn send_reply(&mut self, time: Duration, receiver: &Receiver) -> io::Result<()> {
        // Now, so that the call that did it takes the blame, and not the next.
        receiver.check_is_idle(&self.host.channel.requests)?;
        // What a call has printed reaches the host's streams before its result does.
        let is_quiet = time < SYSTEM_CALL || !self.has_unread_output();
        let (host, mut sender) = (self.host, lock(&self.host.sender));
        std::mem::swap(&mut sender.message, &mut self.reply);
        host.send(&mut sender, is_quiet)?;
        host.channel.note_cpu(Side::Worker);
        let end = sender.position();
        drop(sender);
        if is_quiet && time < POLLED_FOR {
            // The next request also says that it was taken, and watching for that holds no line
            // that the host must write first.
            let has_news = || receiver.has_news(&host.channel.requests);
            if !self.may_spin() {
                turns::give_way();
            } else if spin(GRACE, has_news) {
                return Ok(());
            }
            if host.channel.replies.consumed() == end {
                return Ok(());
            }
        }
        host.channel.ring_bell()
    }

    fn has_unread_output(&self) -> bool {
        let is_unread = |pipe| rustix::io::ioctl_fionread(pipe).is_ok_and(|bytes| bytes > 0);
        is_unread(stdio::stderr()) || self.pipes_stdout && is_unread(stdio::stdout())
    }

    /// The device is closing.
    fn leave(mut self) -> ! {
        let _ = run_body(self.host, || self.residents.clear());
        flush_output();
        std::process::exit(0)
    }
}

fn open_emu() -> Result<Emu> {
    let threads = thread::available_parallelism().map_or(1, NonZero::get);
    // Without the room, launches have fewer threads.
    let _ = limits::raise_heap_limit(threads * emu::STACK);
    Emu::open(Spec::parse("emu")?)
}

/// What stayed in a buffer would be lost if the next call crashed.
fn flush_output() {
    let _ = io::stdout().flush();
    // SAFETY: null asks for all of C's streams.
    unsafe { libc::fflush(std::ptr::null_mut()) };
}
