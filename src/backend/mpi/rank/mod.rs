//! A rank that serves: it opens devices of its own, and hands them the host's commands.
//!
//! | Module | Job |
//! |---|---|
//! | `inner` | one device, and the thread that opens and closes it |
//! | `ground` | the memory of buffers, and of one command |
//! | `jobs` | commands, from their arrival to their reply |
//! | `shifts` | the two threads that read letters |

mod ground;
mod inner;
mod jobs;
mod shifts;

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Acquire;
use std::sync::{Mutex, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use ground::{Blocks, Ground};
use inner::Devices;
use jobs::Jobs;
use shifts::Shifts;

use super::envelope::{Envelope, Head, Kind, written};
use super::letter::{Letter, Parcels};
use super::port::Port;
use super::wire::{Office, Wire};
use crate::Result;
use crate::backend::remote::events;
use crate::function::travel::{Encoder, image};
use crate::support::lock;

/// How long devices are given to drop their residents and close, when the job ends.
const GRACE: Duration = Duration::from_secs(1);

static RANK: OnceLock<Rank> = OnceLock::new();

struct Rank {
    wire: Wire<Option<Result<Ground>>>,
    devices: Devices,
    blocks: Blocks,
    jobs: Mutex<Jobs>,
    /// How many of the jobs are cancelled. Launches ask between all their chunks.
    cancelled: AtomicUsize,
    shifts: Shifts,
}

fn rank() -> &'static Rank {
    RANK.get().expect("it is set before anything is served")
}

/// Returns when the job has ended.
pub fn serve(port: Port) {
    let rank = RANK.get_or_init(|| Rank {
        wire: Wire::new(port),
        devices: Devices::default(),
        blocks: Blocks::default(),
        jobs: Mutex::default(),
        cancelled: 0.into(),
        shifts: Shifts::new(),
    });
    events::forward(post_event);
    rank.work_in_shifts();
    rank.cancel_all();
    rank.devices.close_all();
    let began = Instant::now();
    rank.wire.close::<Rank>(None);
    while rank.devices.unclosed.load(Acquire) > 0 && began.elapsed() < GRACE {
        thread::sleep(Duration::from_millis(1));
    }
}

fn post_event(write: &mut dyn FnMut(&mut Encoder<'_>) -> Result<()>) {
    if let Ok(event) = written(write) {
        let letter = Letter::new(Envelope::new(Kind::Event, 0, 0).around(event));
        // It runs the user's subscriber.
        rank().wire.post(0, letter.for_a_thread_of_ours());
    }
}

// SAFETY: the rooms are in the ground, which keeps its memory. They are either the command's own,
// or in a buffer that the host has reserved for a command that follows no other.
unsafe impl Office for Rank {
    /// For a command.
    type Room = Option<Result<Ground>>;

    #[inline]
    fn make_room(&self, head: &[u8], rooms: &mut Parcels) -> Self::Room {
        let Head { envelope, spots, .. } = Head::read(head);
        matches!(envelope.kind, Kind::Call | Kind::Copy | Kind::Fill | Kind::Push).then(|| {
            let inner = self.devices.get(envelope.device);
            Ground::new(&self.blocks, inner, envelope.kind, &spots, rooms)
        })
    }

    #[inline]
    fn deliver(&self, head: &[u8], room: Self::Room) -> bool {
        let head = Head::read(head);
        let Envelope { kind, device, number, argument, .. } = head.envelope;
        let inner = || self.devices.get(device);
        match (kind, room) {
            (_, Some(ground)) => rank().accept(head, ground),
            (Kind::Open, _) => rank().open(device, String::from_utf8_lossy(head.payload).into()),
            (Kind::Close, _) => self.devices.close(device),
            (Kind::Cancel, _) => self.cancel(number),
            (Kind::Absolve, _) => lock(&self.jobs).absolve(number),
            (Kind::Free, _) => self.blocks.free(number),
            (Kind::Forget, _) => drop(inner().map(|it| lock(&it.residents).remove(&number))),
            (Kind::Errand, _) => {
                // SAFETY: this is the offset of such a function, in the same executable.
                let errand: fn(u64) =
                    unsafe { std::mem::transmute(image::address_of(number as _)) };
                errand(argument);
                inner().inspect(|inner| inner.backend.built_in().tell_workers(errand, argument));
            }
            (Kind::Leave, _) => self.shifts.end(),
            _ => unreachable!("{kind:?} is for the host"),
        }
        true
    }
}
