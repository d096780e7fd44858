//! The devices that a rank has opened for the host. Opening and closing may take seconds, so each
//! has a thread for that, which sleeps in between.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use futures::executor::block_on;

use super::Rank;
use crate::Result;
use crate::backend::mpi::envelope::{Envelope, Kind, bare_outcome, encode_info, written};
use crate::backend::mpi::letter::Letter;
use crate::backend::mpi::{identity, launch};
use crate::backend::{self, Backend, Command};
use crate::function::travel::Residents;
use crate::function::{Cancellation, run_body};
use crate::kernel::LaneWidth;
use crate::support::lock;

pub struct Inner {
    pub backend: Box<dyn Backend>,
    pub residents: Mutex<Residents>,
    /// How many commands it has.
    pub running: AtomicUsize,
    /// The lanes of its kernels, if any thread can run its commands.
    pub host_lanes: Option<LaneWidth>,
    pub is_lost: AtomicBool,
}

impl Inner {
    pub fn submit(&self, command: Command) {
        match self.backend.queues() {
            Some(queues) => _ = queues.enqueue(command, &[]),
            None => self.backend.submit(command),
        }
        self.backend.hurry();
    }
}

/// For users' code that belongs to no call that could be cancelled.
pub struct Uncancelled;

impl Cancellation for Uncancelled {
    fn is_cancelled(&self) -> bool {
        false
    }
}

struct Entry {
    /// Once it is open.
    inner: Option<Arc<Inner>>,
    /// Dropping this has the device closed.
    _keep_open: mpsc::Sender<()>,
}

#[derive(Default)]
pub struct Devices {
    entries: Mutex<BTreeMap<u32, Entry>>,
    pub unclosed: AtomicUsize,
}

impl Devices {
    #[inline]
    pub fn get(&self, device: u32) -> Option<Arc<Inner>> {
        lock(&self.entries).get(&device)?.inner.clone()
    }

    pub fn close(&self, device: u32) {
        lock(&self.entries).remove(&device);
    }

    pub fn close_all(&self) {
        lock(&self.entries).clear();
    }
}

impl Rank {
    pub(super) fn open(&'static self, device: u32, spec: String) {
        let (_keep_open, closing) = mpsc::channel();
        lock(&self.devices.entries).insert(device, Entry { inner: None, _keep_open });
        self.devices.unclosed.fetch_add(1, Relaxed);
        let say_closed = move |status: Result<()>| {
            self.answer(Envelope::new(Kind::Closed, device, 0), bare_outcome(&status));
            self.devices.unclosed.fetch_sub(1, Release);
        };
        let keep = move || say_closed(self.keep(device, &spec, &closing));
        launch::spawn("outboard-device", keep).unwrap_or_else(|error| say_closed(Err(error)));
    }

    /// A device's whole life.
    fn keep(&self, device: u32, spec: &str, closing: &mpsc::Receiver<()>) -> Result<()> {
        let backend = block_on(backend::open(spec))?;
        let (mut info, own) = (backend.info(), backend.own_memory());
        info.name = format!("{} on {}", info.name, identity::machine());
        let alignment = own.map_or(usize::MAX, |memory| memory.largest_alignment());
        let host_lanes = backend.built_in().host_lanes().filter(|_| own.is_none());
        let (residents, running, is_lost) = Default::default();
        let inner = Arc::new(Inner { backend, residents, running, host_lanes, is_lost });
        if let Some(entry) = lock(&self.devices.entries).get_mut(&device) {
            entry.inner = Some(inner.clone());
        }
        let opened = Envelope::new(Kind::Opened, device, 0).with_argument(alignment as u64);
        self.answer(opened, written(|to| encode_info(&info, to))?);

        let _ = closing.recv();
        // Another device may still be copying from this one.
        while Arc::strong_count(&inner) > 1 && !inner.is_lost.load(Relaxed) {
            thread::sleep(Duration::from_micros(200));
        }
        let residents = std::mem::take(&mut *lock(&inner.residents));
        residents.into_values().for_each(|value| _ = run_body(&Uncancelled, || drop(value)));
        block_on(inner.backend.close())
    }

    fn answer(&self, envelope: Envelope, payload: Vec<u8>) {
        self.wire.post(0, Letter::new(envelope.around(payload)));
        self.wire.bell.ring();
    }
}
