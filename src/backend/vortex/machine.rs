//! The one device of a process, which one thread at a time has.
//!
//! Two simulators at once hang, and a copy corrupts one that is running. So every call of the
//! library is made under one lock, which a launch holds until the cores have stopped.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

use super::capabilities::Capabilities;
use super::compiler::Compiler;
use super::counters::{Class, Ledger};
use super::image::Vxbin;
use super::library::{Connection, Dcr, Permission, driver_name};
use super::memory::{Memory, PAGE};
use super::word::Word;
use crate::backend::gpu::as_loss;
use crate::kernel::emit::vortex::abi::{COUNTER_SLOTS, COUNTERS_ADDRESS};
use crate::support::lock;
use crate::{Error, ErrorKind, Result};

/// Where our kernels are linked. Their code and their workspace have 32-bit addresses on any device.
pub(super) const IMAGE_ADDRESS: u64 = Word::Bits32.link_address();
const WORKSPACE_END: u64 = 1 << u32::BITS;

/// Buffers are kept out of this much, wherever images are linked by default.
const IMAGE_ROOM: u64 = 16 << 20;

/// Below this are the console and the counters.
const FIRST_FREE_ADDRESS: u64 = 0x1_0000;
const CONSOLE_ADDRESS: u64 = 0x40;

/// What Vortex's own start-up code gives each thread.
const STACK_BYTES: u64 = 8 << 10;

/// What the counters hold until a core stores them, which it does not after a fault.
const UNSTORED: u64 = 0xdead_c0de_dead_c0de;
const EXIT_CODE_SLOT: usize = 1;
const INSTRUCTIONS_SLOT: usize = 2;

pub(super) struct Shared {
    pub capabilities: Capabilities,
    pub ledger: Mutex<Ledger>,
    compiler: OnceLock<Result<Compiler>>,
    machine: Mutex<Machine>,
    /// Held by the thread that gets the machine next. Without it, a lane with many launches takes
    /// the machine again before a waiting one has woken (rule 8).
    next_in_line: Mutex<()>,
    /// Blocks that were dropped by threads which must not wait for a kernel (rule 3).
    dropped: Mutex<Vec<u64>>,
    /// The simulator stops in the middle of a cycle, and another start would crash the process. So
    /// would opening it again, since its scheduler is a global. Its memory can still be copied.
    /// It is set under the machine's lock.
    has_faulted: AtomicBool,
}

static SHARED: OnceLock<Shared> = OnceLock::new();

impl Shared {
    pub fn get() -> Result<&'static Self> {
        /// A device that was opened and then refused must not be opened again.
        static OPENED: OnceLock<Result<&Shared>> = OnceLock::new();
        OPENED.get_or_init(|| Self::open().map(|shared| SHARED.get_or_init(|| shared))).clone()
    }

    fn open() -> Result<Self> {
        let class = Class::from_environment()?;
        let connection = Connection::open()?;
        let capabilities = Capabilities::of(&connection)?;
        let word = capabilities.word;
        let end = capabilities.global_memory.min(word.memory_end());
        let mut memory = Memory::new(connection, end);
        memory.reserve(0, FIRST_FREE_ADDRESS)?;
        let mut rooms = vec![IMAGE_ADDRESS];
        let usual = word.link_address();
        rooms.extend((usual != IMAGE_ADDRESS && usual + IMAGE_ROOM <= end).then_some(usual));
        rooms.iter().try_for_each(|room| memory.reserve(*room, IMAGE_ROOM))?;
        if driver_name() == "simx" {
            warm_up(&memory)?;
        }
        if end == word.memory_end() {
            let stacks =
                word.stacks_end() - (STACK_BYTES * capabilities.threads() as u64).min(1 << 30);
            memory.reserve(stacks, end - stacks)?;
        }
        let capabilities = capabilities.without(memory.bytes_taken());
        let class = class.unwrap_or_default();
        memory.connection.write_register(Dcr::CounterClass, class as u32)?;
        // A store through a null pointer is then a fault.
        memory.permit(0, CONSOLE_ADDRESS, Permission::Read)?;
        let machine = Machine { memory, class, rooms, workspace: None, loss: None };
        outlive_kernels();
        Ok(Self {
            ledger: Mutex::new(Ledger::new(capabilities.cores)),
            capabilities,
            compiler: OnceLock::new(),
            machine: Mutex::new(machine),
            next_in_line: Mutex::default(),
            dropped: Mutex::default(),
            has_faulted: AtomicBool::new(false),
        })
    }

    /// Only the first call blocks.
    pub fn compiler(&self) -> Result<&Compiler> {
        let found = self.compiler.get_or_init(|| Compiler::find(self.capabilities.word));
        found.as_ref().map_err(Error::clone)
    }

    /// Waits for the device, and has it to itself for `work`.
    pub fn with<T>(&self, work: impl FnOnce(&mut Machine) -> Result<T>) -> Result<T> {
        let place = lock(&self.next_in_line);
        let mut machine = lock(&self.machine);
        drop(place);
        machine.loss.clone().map_or(Ok(()), Err)?;
        let dropped = std::mem::take(&mut *lock(&self.dropped));
        let freed = dropped.into_iter().try_for_each(|address| machine.memory.free(address));
        let outcome = freed.and_then(|()| work(&mut machine));
        // A kernel may still be running, so the library is left alone from now on.
        machine.loss =
            outcome.as_ref().err().filter(|it| it.kind() == ErrorKind::DeviceLost).cloned();
        outcome
    }

    pub fn check_unfaulted(&self) -> Result<()> {
        if self.has_faulted.load(Relaxed) {
            let message = "cannot start, because Vortex runs nothing more in a process after a \
                           memory fault; its buffers can still be read";
            return Err(Error::new(ErrorKind::Unavailable, message));
        }
        Ok(())
    }

    pub fn free_later(&self, address: u64) {
        lock(&self.dropped).push(address);
    }
}

pub(super) struct Machine {
    pub memory: Memory,
    pub class: Class,
    /// The blocks that keep a place for images between launches.
    rooms: Vec<u64>,
    /// The address and the size of the block that holds a launch's argument.
    workspace: Option<(u64, u64)>,
    loss: Option<Error>,
}

impl Machine {
    /// The address of at least `bytes`, for the argument of the next [`run`](Self::run).
    pub fn workspace(&mut self, bytes: u64) -> Result<u64> {
        if let Some((address, _)) = self.workspace.take_if(|(_, size)| *size < bytes) {
            self.memory.free(address)?;
        }
        let (address, _) = match self.workspace {
            Some(workspace) => workspace,
            None => {
                *self.workspace.insert((self.memory.allocate_below(WORKSPACE_END, bytes)?, bytes))
            }
        };
        Ok(address)
    }

    /// Runs an image on every core, and gives its exit code. It is loaded for this launch only, so
    /// any number of images may have one link address.
    pub fn run(&mut self, shared: &Shared, image: &Vxbin, argument: u64) -> Result<u32> {
        shared.check_unfaulted()?;
        if image.start() >= shared.capabilities.word.memory_end() {
            let message = format!("is {image:?}, a 64-bit image, but this Vortex is 32-bit");
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        let cores = shared.capabilities.cores;
        let mut slots = vec![UNSTORED; cores * COUNTER_SLOTS];
        self.memory.write(COUNTERS_ADDRESS.into(), bytemuck::cast_slice(&slots))?;
        self.rooms.iter().try_for_each(|room| self.memory.free(*room))?;
        let ran = self.load_and_run(image, argument);
        if ran.as_ref().is_err_and(|error| error.kind() == ErrorKind::DeviceLost) {
            return ran.map(|()| 0);
        }
        self.rooms
            .iter()
            .try_for_each(|room| self.memory.reserve(*room, IMAGE_ROOM))
            .map_err(as_loss)?;
        ran?;

        self.memory.read(COUNTERS_ADDRESS.into(), bytemuck::cast_slice_mut(&mut slots))?;
        let (exit_code, cores) =
            (slots[EXIT_CODE_SLOT] as u32, slots.as_chunks::<COUNTER_SLOTS>().0);
        if exit_code == UNSTORED as u32 || cores.iter().any(|it| it[INSTRUCTIONS_SLOT] == UNSTORED)
        {
            shared.has_faulted.store(true, Relaxed);
            let message = "stopped before its exit, as a kernel does at a memory fault";
            return Err(Error::new(ErrorKind::Crashed, message));
        }
        lock(&shared.ledger).add(&shared.capabilities, self.class, cores);
        Ok(exit_code)
    }

    fn load_and_run(&mut self, image: &Vxbin, argument: u64) -> Result<()> {
        let (start, contents) = (image.start(), image.contents());
        // Vortex's start-up code puts its threads' variables beyond the end.
        self.memory.reserve(start, image.bytes_in_memory() + PAGE).map_err(|error| {
            Error::invalid(format!("cannot be loaded at its link address: {}", error.message()))
        })?;
        let memory = &self.memory;
        memory.write(start, contents)?;
        memory.permit(start, contents.len() as u64, Permission::Read)?;
        memory.connection.run(memory.find(start)?.0, memory.find(argument)?.0)?;
        self.memory.free(start)
    }
}

/// simx makes some of its static data when it first runs. That must be before [`outlive_kernels`],
/// or the end of the process would free it first, under a running kernel.
fn warm_up(memory: &Memory) -> Result<()> {
    const CODE: [u32; 5] = [
        0x0000_0517, // auipc a0, 0
        0x0005_2583, // lw a1, 0(a0)
        0x04b5_2023, // sw a1, 64(a0)
        0x0ff0_000f, // fence
        0x0000_000b, // tmc zero
    ];
    memory.write(IMAGE_ADDRESS, bytemuck::cast_slice(&CODE))?;
    memory.connection.run(memory.find(IMAGE_ADDRESS)?.0, memory.find(0)?.0)
}

/// A simulator that is running, or has faulted, crashes when the process destroys its static data,
/// and a kernel cannot be stopped. So such a process ends there and then, with its own status.
fn outlive_kernels() {
    #[cfg(target_env = "gnu")]
    {
        use std::ffi::{c_int, c_void};
        extern "C" fn leave(status: c_int, _: *mut c_void) {
            let Some(shared) = SHARED.get() else { return };
            match shared.machine.try_lock() {
                Ok(machine) if machine.loss.is_none() && !shared.has_faulted.load(Relaxed) => {
                    std::mem::forget(machine)
                }
                // SAFETY: flushing all streams and ending the process have no preconditions.
                _ => unsafe {
                    libc::fflush(std::ptr::null_mut());
                    libc::_exit(status)
                },
            }
        }
        // SAFETY: that is its signature in glibc.
        unsafe extern "C" {
            safe fn on_exit(handler: extern "C" fn(c_int, *mut c_void), _: *mut c_void) -> c_int;
        }
        // Handlers run in reverse order, so this one precedes those of the driver.
        on_exit(leave, std::ptr::null_mut());
    }
}
