//! Launching an emitted kernel: the host seats each thread, since the device has no scheduler.

use bytemuck::{Pod, Zeroable};

use super::Vortex;
use super::capabilities::{Capabilities, Extension};
use super::compiler::Module;
use super::counters::Class;
use super::library::unknown_release;
use super::machine::Shared;
use super::memory::{LINE, Memory};
use crate::backend::gpu::{Driver, Geometry, Parameter};
use crate::kernel::count_items;
use crate::kernel::emit::vortex::abi::{Control, Seat, VOTES_BYTES, Warp};
use crate::kernel::emit::{Launch, Report};
use crate::{Error, ErrorKind, Result};

/// Entry points count in 32 bits, with room to step past the end.
const MOST_ITEMS: u64 = 1 << 31;

/// An entry point of a module.
pub(crate) struct Function {
    pub(super) module: Module,
    pub(super) address: u32,
    /// Which of its buffers is the report.
    pub(super) report: usize,
}

/// How the blocks of a launch are dealt to the device's threads.
struct Seating<'a> {
    device: &'a Capabilities,
    /// Of one block.
    threads: usize,
    /// Those that take part.
    cores: usize,
}

impl Seating<'_> {
    fn warps_of_a_block(&self) -> usize {
        self.threads.div_ceil(self.device.lanes)
    }

    /// How many a core runs at once.
    fn blocks_of_a_core(&self) -> usize {
        match self.threads {
            1 => self.device.warps * self.device.lanes,
            _ => self.device.warps / self.warps_of_a_block(),
        }
    }

    /// The block of its core that a thread works on, and its number in that block.
    fn place(&self, core: usize, warp: usize, lane: usize) -> Option<(usize, usize)> {
        let (lanes, warps) = (self.device.lanes, self.warps_of_a_block());
        let (block, thread) = match self.threads {
            1 => (warp * lanes + lane, 0),
            _ => (warp / warps, warp % warps * lanes + lane),
        };
        let has_work =
            core < self.cores && block < self.blocks_of_a_core() && thread < self.threads;
        has_work.then_some((block, thread))
    }
}

/// Where each part of the workspace starts, after the control block and the seats.
struct Layout {
    parameters: Array,
    warps: Array,
    /// For each warp, its word in the lock.
    flags: Array,
    reports: Array,
    /// From here on nothing needs a first value.
    pools: Array,
    stacks: Array,
}

#[derive(Clone, Copy)]
struct Array {
    start: u64,
    stride: u64,
    end: u64,
}

impl Array {
    fn after(end: u64, count: usize, stride: usize) -> Self {
        let (start, stride) = (end.next_multiple_of(LINE), stride as u64);
        Self { start, stride, end: start + count as u64 * stride }
    }

    fn at(&self, index: usize) -> u64 {
        self.start + index as u64 * self.stride
    }
}

impl Layout {
    fn new(seating: &Seating, module: &Module, parameters: usize, local_bytes: usize) -> Self {
        let device = seating.device;
        let (threads, warps, line) = (device.threads(), device.cores * device.warps, LINE as usize);
        let seats = size_of::<Control>() + threads * size_of::<Seat>();
        let parameters = Array::after(seats as u64, 1, parameters);
        let records = Array::after(parameters.end, warps, Warp::record_bytes(device.lanes));
        let flags = Array::after(records.end, warps, size_of::<u32>());
        let reports = module.manifest.reports as usize * size_of::<Report>();
        let reports = Array::after(flags.end, threads, reports);
        let pool = (VOTES_BYTES + local_bytes).next_multiple_of(16);
        let pools = Array::after(reports.end, device.cores * seating.blocks_of_a_core(), pool);
        // An odd number of lines apart, the stacks do not all want one set of the cache.
        let stack = (module.stack_bytes as usize).next_multiple_of(2 * line) + line;
        let stacks = Array::after(pools.end, threads, stack);
        Self { parameters, warps: records, flags, reports, pools, stacks }
    }
}

/// The part of the workspace that the host writes.
struct Draft {
    base: u64,
    bytes: Vec<u8>,
}

impl Draft {
    fn put(&mut self, offset: u64, value: &impl Pod) {
        let value = bytemuck::bytes_of(value);
        self.bytes[offset as usize..][..value.len()].copy_from_slice(value);
    }

    fn address(&self, offset: u64) -> u32 {
        (self.base + offset) as u32
    }

    fn seat_warp(&mut self, seating: &Seating, layout: &Layout, is_local: bool, number: usize) {
        let Capabilities { warps, lanes, .. } = *seating.device;
        let (core, warp, at_once) = (number / warps, number % warps, seating.blocks_of_a_core());
        let place = |lane| seating.place(core, warp, lane);
        let record = layout.warps.at(number);
        let head = Warp {
            top: self.address(record + size_of::<Warp>() as u64),
            barrier: (warp / seating.warps_of_a_block()) as u32,
            peers: place(0).map_or(1, |_| seating.warps_of_a_block() as u32),
            flag: self.address(layout.flags.at(number)),
            first_flag: self.address(layout.flags.at(core * warps)),
            flags_end: self.address(layout.flags.at((core + 1) * warps)),
            ..Warp::default()
        };
        self.put(record, &head);
        let working = (0..lanes).filter(|lane| place(*lane).is_some());
        // An idle warp keeps one thread, which finds that it has no block.
        let mask = working.fold(1, |mask, lane| mask | 1 << lane);
        for (lane, hart) in (number * lanes..).take(lanes).enumerate() {
            let (block, thread) = place(lane).unwrap_or_default();
            let pool = self.address(layout.pools.at(core * at_once + block));
            let seat = Seat {
                mask,
                stack: self.address(layout.stacks.at(hart + 1)),
                warp: self.address(record),
                thread: thread as u32,
                block: place(lane).map_or(u32::MAX, |_| (core * at_once + block) as u32),
                step: (seating.cores * at_once) as u32,
                pool: if is_local { (block as u64 * layout.pools.stride) as u32 } else { pool },
                reports: self.address(layout.reports.at(hart)),
            };
            self.put((size_of::<Control>() + hart * size_of::<Seat>()) as u64, &seat);
        }
    }
}

pub(super) fn check_items(items: u64) -> Result<()> {
    if items > MOST_ITEMS {
        let message =
            format!("has {items} items, but Vortex counts them in 32 bits and allows {MOST_ITEMS}");
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    Ok(())
}

/// The parameters follow the function's interface.
pub(super) fn launch(
    shared: &Shared,
    function: &Function,
    geometry: Geometry,
    parameters: &[Parameter<Vortex>],
) -> Result<()> {
    let (mut packed, mut buffers) = (Vec::new(), Vec::new());
    for parameter in parameters {
        match *parameter {
            Parameter::Bytes(bytes) => packed.extend(bytes),
            Parameter::Buffer(at) | Parameter::Pointer(at, _) => {
                buffers.push(Vortex::raw_address(at).0)
            }
        }
    }
    packed.extend(buffers.iter().flat_map(|address| address.to_le_bytes()));
    let Launch { items, .. } = bytemuck::pod_read_unaligned(&packed[..size_of::<Launch>()]);
    check_items(items)?;

    let (device, module) = (&shared.capabilities, &function.module);
    let cores = if module.manifest.has_atomics == 0 { device.cores } else { 1 };
    let seating = Seating { device, threads: geometry.threads[0], cores };
    let layout = Layout::new(&seating, module, packed.len(), geometry.local_bytes);
    let pools = seating.blocks_of_a_core() as u64 * layout.pools.stride;
    // simx takes local memory's size in words for its size in bytes, and wraps addresses there.
    let sound_bytes = device.local_memory / device.word.bytes();
    let is_local = device.has(Extension::LocalMemory) && pools <= sound_bytes;
    shared.with(|machine| {
        let base = machine.workspace(layout.stacks.end).map_err(|error| {
            Error::new(
                error.kind(),
                format!("needs stacks for its threads, but {}", error.message()),
            )
        })?;
        let mut draft = Draft { base, bytes: vec![0; layout.pools.start as usize] };
        let control = Control {
            entry: function.address,
            parameters: draft.address(layout.parameters.start),
            blocks_x: geometry.blocks[0] as u32,
            blocks_y: geometry.blocks[1] as u32,
            blocks: count_items(geometry.blocks) as u32,
            has_class: (machine.class != Class::Plain).into(),
            pools_are_local: if is_local { u32::MAX } else { 0 },
        };
        draft.put(0, &control);
        draft.bytes[layout.parameters.start as usize..][..packed.len()].copy_from_slice(&packed);
        (0..device.cores * device.warps)
            .for_each(|it| draft.seat_warp(&seating, &layout, is_local, it));
        machine.memory.write(base, &draft.bytes)?;
        if machine.run(shared, &module.image, base)? != 0 {
            return Err(unknown_release("its hardware has no instructions for voting"));
        }
        match module.manifest.reports as usize {
            0 => Ok(()),
            stages => {
                let (from, to) = (base + layout.reports.start, &buffers[function.report..]);
                merge_reports(&machine.memory, from, [device.threads(), stages], [to[0], to[1]])
            }
        }
    })
}

/// If the flag is set, leaves the lowest of the threads' faults in each stage's report.
fn merge_reports(
    memory: &Memory,
    of_threads: u64,
    [threads, stages]: [usize; 2],
    [reports, flag]: [u64; 2],
) -> Result<()> {
    let mut has_failed = [0];
    memory.read(flag, &mut has_failed)?;
    if has_failed == [0] {
        return Ok(());
    }
    // An earlier launch for the same command may have left a fault too.
    let (mut merged, mut all) =
        (vec![Report::zeroed(); stages], vec![Report::zeroed(); threads * stages]);
    memory.read(reports, bytemuck::cast_slice_mut(&mut merged))?;
    memory.read(of_threads, bytemuck::cast_slice_mut(&mut all))?;
    all.iter().enumerate().for_each(|(at, report)| merged[at % stages].merge(report));
    memory.write(reports, bytemuck::cast_slice(&merged))
}
