//! The simulated device: real results, in an order that a seed decides, on virtual time.
//!
//! | Module | Job |
//! |---|---|
//! | `machine`, `script`, `model`, `memory`, `log` | one device |
//! | `job`, `execution` | one command, as a series of steps |
//! | `world`, `agenda`, `clock`, `trial` | the one order and time of all the devices of a thread |
//! | `driver`, `standby`, `crew`, `threads` | who takes the steps |

mod agenda;
mod blocking;
mod clock;
mod crew;
mod driver;
mod execution;
mod job;
mod log;
mod machine;
mod memory;
mod model;
mod options;
mod random;
mod script;
mod standby;
pub(crate) mod threads;
mod trial;
mod world;

use std::alloc::Layout;
use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

pub(crate) use blocking::block_on;
pub(crate) use crew::LONGEST_CLOCK_STOP;
pub use log::{Stage, Step};
pub(crate) use machine::Machine;
pub(super) use memory::address;
pub use model::Usage;
pub(crate) use random::{number_in, seed_to_replay};
pub(crate) use trial::{Fault, Request};
pub(crate) use world::World;

use super::{Allocation, Backend, Command, Controlled, Counted, DeviceInfo, OwnMemory, Spec};
use super::{BuiltIn, StreamOptions, Streams};
use crate::profile::VirtualClock;
use crate::support::describe_bytes;
use crate::{Error, ErrorKind, Result};
use job::Job;
use options::Options;

pub(crate) struct Simulated {
    info: DeviceInfo,
    pub machine: Arc<Machine>,
    reserved_cores: Arc<AtomicUsize>,
}

impl Simulated {
    pub fn open(spec: Spec) -> Result<Self> {
        let options = Options::read(spec)?;
        let machine = World::of_this_thread().open(&options)?;
        Ok(Self { info: options.info, machine, reserved_cores: Arc::default() })
    }
}

impl Backend for Simulated {
    fn info(&self) -> DeviceInfo {
        self.info.clone()
    }

    fn submit(&self, command: Command) {
        self.machine.world.visit(Some(Job::new(self.machine.clone(), command)));
    }

    fn own_memory(&self) -> Option<&dyn OwnMemory> {
        self.machine.has_own_memory.then_some(self)
    }

    fn built_in(&self) -> &dyn BuiltIn {
        self
    }

    fn counted(&self) -> Option<&dyn Counted> {
        Some(&*self.machine.meter)
    }

    fn controlled(&self) -> Option<&dyn Controlled> {
        Some(&*self.machine.meter)
    }

    fn hurry(&self) {
        self.machine.world.visit(None);
    }

    fn streams(&self) -> Option<&dyn Streams> {
        Some(self)
    }
}

impl BuiltIn for Simulated {
    fn virtual_clock(&self) -> Option<VirtualClock> {
        let world = self.machine.world.clone();
        Some(Arc::new(move || world.now()))
    }
}

impl Streams for Simulated {
    /// The cores are counted, and change no timing.
    fn arrange(&self, _: u32, options: StreamOptions) -> Result<Box<dyn Send + Sync>> {
        if options.beside_own_cores() != StreamOptions::new() {
            return Err(options.beside_own_cores().unsupported("sim"));
        }
        let cores = options.cores.count().unwrap_or(0);
        let all = self.info.cores;
        let add = |reserved: usize| reserved.checked_add(cores).filter(|sum| *sum < all);
        self.reserved_cores.fetch_update(Relaxed, Relaxed, add).map_err(|reserved| {
            Error::invalid(format!(
                "cannot set {cores} cores aside: `sim` has {all}, streams hold {reserved}, and one must remain"
            ))
        })?;
        Ok(Box::new(Reservation(self.reserved_cores.clone(), cores)))
    }
}

impl OwnMemory for Simulated {
    fn allocate(&self, layout: Layout) -> Result<Allocation> {
        if self.machine.world.meet(Request::Allocation(layout.size())).is_some() {
            let size = describe_bytes(layout.size() as u128);
            let message = format!("the device has no room for {size} (injected by `faults`)");
            return Err(Error::new(ErrorKind::OutOfMemory, message));
        }
        self.machine.books().blocks.allocate(layout, None)
    }

    fn address(&self, block: &(dyn Any + Send + Sync)) -> Option<u64> {
        address(block).map(|start| start.addr() as u64)
    }

    fn allocate_at(&self, layout: Layout, address: u64) -> Result<Allocation> {
        self.machine.books().blocks.allocate(layout, Some(address))
    }
}

struct Reservation(Arc<AtomicUsize>, usize);

impl Drop for Reservation {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Relaxed);
    }
}
