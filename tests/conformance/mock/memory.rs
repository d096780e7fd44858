//! Memory that the host cannot reach, and the running of commands in it.

use std::alloc::{self, Layout};

use outboard::backend::{Command, Place, Region, Running, Work};
use outboard::kernel::ir::Role;
use outboard::kernel::{Fault, Frame, LaneWidth, Slot};
use outboard::{Error, ErrorKind, Result};

/// What a block holds when new and when freed, so that any use of either shows.
const GARBAGE: u8 = 0xA5;

pub(super) struct Block(*mut u8, Layout);

// SAFETY: it is plain memory, whose users the scheduler orders (rule 2).
unsafe impl Send for Block {}
// SAFETY: as above.
unsafe impl Sync for Block {}

impl Block {
    pub fn new(layout: Layout) -> Self {
        let layout = Layout::from_size_align(layout.size().max(1), layout.align().max(256));
        let layout = layout.expect("the size fits the device");
        // SAFETY: the size is not zero, and the memory is written only if there is some.
        unsafe {
            let start = alloc::alloc(layout);
            assert!(!start.is_null(), "the host has memory for the mock");
            start.write_bytes(GARBAGE, layout.size());
            Self(start, layout)
        }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: it was allocated with this layout.
        unsafe {
            self.0.write_bytes(GARBAGE, self.1.size());
            alloc::dealloc(std::hint::black_box(self.0), self.1);
        }
    }
}

fn address(region: Region<'_>) -> *mut u8 {
    match region.place {
        Place::Host(address) => address,
        Place::Device { allocation, offset } => {
            let block: &Block = allocation.downcast_ref().expect("one of this device's blocks");
            assert!(offset + region.bytes <= block.1.size(), "a region lies within its block");
            block.0.wrapping_add(offset)
        }
    }
}

pub(super) fn run(command: Command, about_to_end: &dyn Fn()) {
    let Some(mut running) = command.start() else { return };
    let outcome = carry_out(&mut running);
    about_to_end();
    match outcome {
        // SAFETY: the work has been carried out.
        Ok(()) => unsafe { running.succeed() },
        Err(error) => running.fail(error),
    }
}

fn carry_out(running: &mut Running) -> Result<()> {
    let regions: Vec<_> = running.regions().map(|it| (address(it), it.bytes)).collect();
    // SAFETY: the regions are this command's, and a copy's two are of one size and apart.
    unsafe {
        match running.work() {
            Work::Copy => regions[0].0.copy_to_nonoverlapping(regions[1].0, regions[0].1),
            Work::Fill(pattern) => {
                let target = std::slice::from_raw_parts_mut(regions[0].0, regions[0].1);
                target.chunks_mut(pattern.len().max(1)).for_each(|it| it.copy_from_slice(pattern));
            }
            Work::Kernel(_) => return launch(running),
            _ => panic!("plain Rust was handed to a device that does not run it"),
        }
    }
    Ok(())
}

fn launch(running: &mut Running) -> Result<()> {
    let regions = running.regions().map(|it| Slot { ptr: address(it), len: it.len });
    let mut regions = regions.collect::<Vec<_>>().into_iter();
    let (grid, stored) = (running.grid(), running.stored_result().map(address));
    let Work::Kernel(kernel) = running.work() else { unreachable!("it is a kernel") };
    let mut values = (0..).map(|index| Slot { ptr: kernel.value(index).cast_mut(), len: 1 });
    let params = kernel.program().record().params;
    let slot = |role| if role == Role::Value { values.next() } else { regions.next() };
    let slots: Vec<_> = params.iter().map(|param| param.role).filter_map(slot).collect();
    let frame = Frame { grid, slots: &slots };
    // SAFETY: the slots are the command's own arguments, and outlive the run.
    let run = unsafe { kernel.program().start(frame, LaneWidth::best(), 1) };
    let mut run = run.map_err(|_| Error::new(ErrorKind::OutOfMemory, "has no scratch memory"))?;
    for unit in 0..run.units() {
        if running.is_cancelled() {
            return Err(Error::new(ErrorKind::Cancelled, "was stopped"));
        }
        // SAFETY: each unit comes up once, on this thread alone.
        unsafe { run.execute(0, unit..unit + 1) }.map_err(panicked)?;
    }
    let Work::Kernel(kernel) = running.work() else { unreachable!("it is a kernel") };
    // SAFETY: every unit has run, and both places have room for the kernel's return type.
    unsafe {
        match stored {
            Some(stored) => run.finish(stored).map_err(panicked),
            None => kernel.set_result(&mut |result| run.finish(result).map_err(panicked)),
        }
    }
}

fn panicked(fault: Fault) -> Error {
    let error = Error::new(ErrorKind::Panicked, fault.message);
    error.at_line(fault.file, fault.line).at_item(fault.item)
}
