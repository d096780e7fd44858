//! `libvortex.so`, once it is known to be of the release that these signatures are from.
//!
//! The library has no version number, and aborts on what it does not know. So nothing here passes
//! on a number that it has not listed.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use libloading::Library;

use crate::{Error, ErrorKind, Result};

type Handle = *mut c_void;

const NAME: &str = "libvortex.so";

/// The longest wait that the header names, in milliseconds.
const DAY: u64 = 24 * 60 * 60 * 1000;

/// Only later releases have these.
const LATER_SYMBOLS: [&str; 4] =
    ["vx_start_wg", "vx_start_g", "vx_max_occupancy_grid", "vx_enqueue_dcr_write"];

/// A release that has this is later than the capabilities of memory banks, which its FPGA drivers
/// ask themselves for when they open.
const SYMBOL_AFTER_BANKS: &str = "vx_copy_dev_to_dev";

/// The decoder of simx before it had votes, on which it aborts. The C interface was the same then.
const EARLIER_DECODER: &str = "_ZNK6vortex8Emulator6decodeEj";

#[derive(Clone, Copy)]
pub(super) enum Capability {
    Version = 0,
    Threads = 1,
    Warps = 2,
    Cores = 3,
    CacheLine = 4,
    GlobalMemory = 5,
    LocalMemory = 6,
    IsaFlags = 7,
    MemoryBanks = 8,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Dcr {
    EntryLow = 1,
    EntryHigh = 2,
    ArgumentLow = 3,
    ArgumentHigh = 4,
    CounterClass = 5,
}

/// What kernels may do. The host's copies may do anything.
#[derive(Clone, Copy)]
pub(super) enum Permission {
    Read = 1,
    ReadWrite = 3,
}

const FIRST_COUNTER: u32 = 0xb00;

macro_rules! functions {
    ($($name:ident($($parameter:ty),*);)*) => {
        struct Functions {
            $($name: unsafe extern "C" fn($($parameter),*) -> c_int,)*
        }

        impl Functions {
            fn of(library: &'static Library) -> Result<Self> {
                let missing = |name| unknown_release(format_args!("it lacks `{name}`"));
                $(
                    // SAFETY: the library stays loaded, and a function whose signature differs among
                    // releases is called only as `check_signatures` does until that has passed.
                    let $name = unsafe { library.get(stringify!($name)) };
                    let $name = *$name.map_err(|_| missing(stringify!($name)))?;
                )*
                Ok(Self { $($name),* })
            }
        }
    };
}

functions! {
    vx_dev_open(*mut Handle);
    vx_dev_caps(Handle, u32, *mut u64);
    vx_mem_reserve(Handle, u64, u64, c_int, *mut Handle);
    vx_mem_free(Handle);
    vx_mem_access(Handle, u64, u64, c_int);
    vx_copy_to_dev(Handle, *const u8, u64, u64);
    vx_copy_from_dev(*mut u8, Handle, u64, u64);
    vx_start(Handle, Handle, Handle);
    vx_ready_wait(Handle, u64);
    vx_dcr_write(Handle, u32, u32);
    // The three that changed. The first two have one more parameter than they do in our release,
    // which a C function ignores: later ones take their result there.
    vx_dcr_read(Handle, u32, *mut u32, *mut u32);
    vx_mpm_query(Handle, u32, u32, *mut u64, *mut u64);
    vx_check_occupancy(Handle, u32, *mut u32);
}

fn unavailable(message: String) -> Error {
    Error::new(ErrorKind::Unavailable, message)
}

pub(super) fn unknown_release(why: impl std::fmt::Display) -> Error {
    unavailable(format!(
        "this `{NAME}` is of a release that Outboard does not know: {why}. It knows Vortex as of \
         October 2025"
    ))
}

/// The driver that the library will load.
pub(super) fn driver_name() -> String {
    std::env::var("VORTEX_DRIVER").unwrap_or_else(|_| "simx".to_owned())
}

/// Refuses a simulator that would abort.
fn check_simulator() -> Result<()> {
    let name = driver_name();
    // SAFETY: the library is about to load it anyway.
    let Ok(driver) = (unsafe { Library::new(format!("libvortex-{name}.so")) }) else {
        return Ok(());
    };
    // SAFETY: the symbol is not used.
    if unsafe { driver.get::<Handle>(EARLIER_DECODER) }.is_ok() {
        return Err(unknown_release("its simulator has no instructions for voting"));
    }
    // A C++ library may not survive being unloaded.
    std::mem::forget(driver);
    if name.contains("sim") {
        let logs = std::fs::create_dir_all("trace").and_then(|()| tempfile::tempfile_in("trace"));
        let why = "the simulator must write to `trace` in the working directory";
        logs.map_err(|error| unavailable(format!("{why}: {error}")))?;
    }
    Ok(())
}

/// A range of the device's memory. It must be given back to the [`Connection`] that it came from.
pub(super) struct Range {
    handle: Handle,
    pub bytes: u64,
}

/// The open device. The library keeps its state in globals, so a process has one, and for good.
pub(super) struct Connection {
    functions: Functions,
    device: Handle,
    /// Whether [`Capability::MemoryBanks`] may be asked for. An earlier driver would abort.
    pub knows_banks: bool,
}

// SAFETY: the library does not mind which thread calls it, if only one does at a time.
unsafe impl Send for Connection {}
// SAFETY: as above, and only a connection uses the handle.
unsafe impl Send for Range {}

/// Calls a function of the library. A failure is `DeviceLost`.
macro_rules! call {
    ($self:ident.$function:ident($($argument:expr),*)) => {{
        let function = $self.functions.$function;
        // SAFETY: the handles are live, and the pointers are valid for what the function takes.
        match unsafe { function($($argument),*) } {
            0 => Ok(()),
            status => Err(Error::new(
                ErrorKind::DeviceLost,
                format!("`{}` failed with {status}", stringify!($function)),
            )),
        }
    }};
}

impl Connection {
    pub fn open() -> Result<Self> {
        // SAFETY: it is the user's own library, which is never unloaded.
        let library = unsafe { Library::new(NAME) }.map_err(|error| {
            let why = std::error::Error::source(&error).unwrap_or(&error);
            unavailable(format!("`{NAME}` could not be loaded: {why}"))
        })?;
        let library = &*Box::leak(Box::new(library));
        // SAFETY: the symbols are not used.
        let is_there = |name: &&str| unsafe { library.get::<Handle>(*name) }.is_ok();
        if let Some(name) = LATER_SYMBOLS.into_iter().find(is_there) {
            return Err(unknown_release(format_args!("it has `{name}`")));
        }
        // `check_simulator` refuses an earlier simx.
        let knows_banks = driver_name() == "simx" || is_there(&SYMBOL_AFTER_BANKS);
        let mut connection =
            Self { functions: Functions::of(library)?, device: null_mut(), knows_banks };
        check_simulator()?;
        call!(connection.vx_dev_open(&mut connection.device)).map_err(|error| {
            unavailable(format!("{}, for the driver `{}`", error.message(), driver_name()))
        })?;
        connection.check_signatures().map(|()| connection)
    }

    /// Makes calls that are harmless under either signature, and sees where the answers go.
    fn check_signatures(&self) -> Result<()> {
        let changed =
            |name| Err(unknown_release(format_args!("its `{name}` has other parameters")));
        let mut local = u32::MAX;
        if call!(self.vx_check_occupancy(self.device, 1, &mut local)).is_err() || local == u32::MAX
        {
            return changed("vx_check_occupancy");
        }
        if self.read_register(Dcr::CounterClass).is_err() {
            return changed("vx_dcr_read");
        }
        let [mut ours, mut later] = [u64::MAX; 2];
        let asked = call!(self.vx_mpm_query(self.device, FIRST_COUNTER, 0, &mut ours, &mut later));
        if asked.is_err() || later != u64::MAX {
            return changed("vx_mpm_query");
        }
        Ok(())
    }

    pub fn capability(&self, which: Capability) -> Result<u64> {
        let mut value = 0;
        call!(self.vx_dev_caps(self.device, which as u32, &mut value)).map(|()| value)
    }

    pub fn read_register(&self, register: Dcr) -> Result<u32> {
        let [mut ours, mut later] = [u32::MAX; 2];
        call!(self.vx_dcr_read(self.device, register as u32, &mut ours, &mut later))?;
        (later == u32::MAX).then_some(ours).ok_or_else(|| unknown_release("a register moved"))
    }

    pub fn write_register(&self, register: Dcr, value: u32) -> Result<()> {
        call!(self.vx_dcr_write(self.device, register as u32, value))
    }

    /// It holds garbage. `None` if it touches another range, or is beyond the memory.
    pub fn reserve(&self, address: u64, bytes: u64) -> Option<Range> {
        let (mut handle, all) = (null_mut(), Permission::ReadWrite as c_int);
        call!(self.vx_mem_reserve(self.device, address, bytes, all, &mut handle)).ok()?;
        Some(Range { handle, bytes })
    }

    pub fn free(&self, range: Range) -> Result<()> {
        call!(self.vx_mem_free(range.handle))
    }

    pub fn permit(&self, range: &Range, offset: u64, bytes: u64, to: Permission) -> Result<()> {
        call!(self.vx_mem_access(range.handle, offset, bytes, to as c_int))
    }

    pub fn write(&self, range: &Range, offset: u64, from: &[u8]) -> Result<()> {
        call!(self.vx_copy_to_dev(range.handle, from.as_ptr(), offset, from.len() as u64))
    }

    pub fn read(&self, range: &Range, offset: u64, to: &mut [u8]) -> Result<()> {
        call!(self.vx_copy_from_dev(to.as_mut_ptr(), range.handle, offset, to.len() as u64))
    }

    /// Returns when the cores have stopped, which they also do at a fault.
    pub fn run(&self, image: &Range, argument: &Range) -> Result<()> {
        call!(self.vx_start(self.device, image.handle, argument.handle))?;
        call!(self.vx_ready_wait(self.device, DAY))
    }
}
