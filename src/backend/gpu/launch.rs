//! Launching a recorded kernel.

use smallvec::{SmallVec, smallvec};

use super::desk::{Answer, Desk, MOST_RESULT_BYTES, RESULT_OFFSET, Value};
use super::fusion::Member;
use super::kernels::{Entry, Functions, Recorded, Variant};
use super::worker::{Baggage, Worker};
use super::{At, Driver, Geometry, Parameter, lock};
use crate::backend::{Access, Place, Region, Running, Work};
use crate::kernel::count_items;
use crate::kernel::emit::{
    Argument, Buffer, Emitted, Facts, Interface, Launch, MOST_ITEMS, Mapping,
};
use crate::kernel::ir::{self, Constant, Role};
use crate::profile::Phase;
use crate::{Error, ErrorKind, Result};

/// Up to this many items with no loop take about as long as launching them.
const BRIEF_ITEMS: usize = 1 << 16;

/// The blocks that a multiprocessor holds at once.
const RESIDENT_BLOCKS: usize = 8;

/// A kernel and its by-value arguments.
pub(super) struct Call<D: Driver> {
    pub recorded: &'static Recorded<D>,
    /// For each parameter, the address of its value or the number of its region.
    pub params: SmallVec<[Passed; 8]>,
}

#[derive(Clone, Copy)]
pub(super) enum Passed {
    Value(*const u8),
    Region(usize),
}

impl<D: Driver> Call<D> {
    /// `running` is a launch of that kernel. Its values stay where they are until it ends.
    pub fn of(recorded: &'static Recorded<D>, running: &mut Running) -> Self {
        let Work::Kernel(call) = running.work() else { unreachable!("it has a program") };
        let mut values = (0..).map(|index| Passed::Value(call.value(index)));
        let mut regions = (0..).map(Passed::Region);
        let params = recorded.kernel.params.iter();
        let params = params
            .filter_map(|it| if it.role == Role::Value { values.next() } else { regions.next() });
        Self { recorded, params: params.collect() }
    }

    pub fn is_brief(&self, grid: [usize; 3]) -> bool {
        count_items(grid) <= BRIEF_ITEMS && !self.recorded.checked.emitted.survey.has_loops
    }

    fn region(&self, param: usize) -> Option<usize> {
        if let Passed::Region(region) = self.params[param] { Some(region) } else { None }
    }

    fn field(&self, param: usize, field: usize) -> Constant {
        let ir::Field { offset, ty } = self.recorded.kernel.params[param].layout.fields[field];
        let mut bits = [0; 8];
        if let Passed::Value(value) = self.params[param] {
            // SAFETY: the running command owns the value, which has a scalar here.
            unsafe { value.add(offset).copy_to_nonoverlapping(bits.as_mut_ptr(), ty.size()) };
        }
        Constant::new(ty, u64::from_le_bytes(bits))
    }

    fn len(&self, param: usize, regions: &[Region]) -> usize {
        self.region(param).map_or(1, |region| regions[region].len)
    }

    pub fn variant(&self, driver: &D, grid: [usize; 3], regions: &[Region]) -> &'static Variant<D> {
        let checked = &self.recorded.checked;
        let survey = &checked.emitted.survey;
        if !survey.can_fail || self.is_brief(grid) || count_items(grid) < D::MANY_LOOPING_ITEMS {
            return checked;
        }
        let arguments = survey.arguments.iter().map(|&it| (it, self.field(it.0, it.1)));
        self.recorded.variant_for(
            driver,
            Facts {
                grid,
                lens: (0..self.params.len()).map(|param| self.len(param, regions)).collect(),
                arguments: arguments.filter(|(_, value)| value.ty().is_integer()).collect(),
            },
        )
    }

    /// The struct of arguments. `offset` says where each of the interface's buffers starts.
    fn pack(
        &self,
        interface: &Interface,
        regions: &[Region],
        offset: impl Fn(Buffer) -> usize,
    ) -> SmallVec<[u8; 128]> {
        let mut bytes = SmallVec::new();
        for &argument in &interface.arguments {
            let bits = match argument {
                Argument::Field { param, field } => self.field(param, field).bits(),
                Argument::Len(param) => self.len(param, regions) as u64,
                Argument::Offset(buffer) => offset(interface.buffers[buffer]) as u64,
            };
            bytes.extend_from_slice(
                &bits.to_le_bytes()[..argument.ty(&self.recorded.kernel).size()],
            );
        }
        bytes.resize(Interface::padded(bytes.len()), 0);
        bytes
    }
}

/// One launch, of a kernel or of a chain.
pub(super) struct Task<'a, D: Driver> {
    pub call: &'a Call<D>,
    pub variant: &'static Variant<D>,
    pub grid: [usize; 3],
    pub regions: SmallVec<[Region<'a>; 8]>,
    pub stored: Option<Region<'a>>,
    pub is_brief: bool,
}

/// One launch, with all its memory on the device.
struct Plan<'a, D: Driver> {
    call: &'a Call<D>,
    emitted: &'a Emitted,
    functions: &'static Functions<D>,
    grid: [usize; 3],
    regions: &'a [Region<'a>],
    addresses: &'a [At<'a, D>],
    desk: Option<&'a Desk<D>>,
    /// Where the value of a reduction goes.
    result: Option<At<'a, D>>,
}

impl<D: Driver> Worker<D> {
    pub(super) fn launch_alone(&mut self, Member { running, call }: Member<D>) {
        let (card, grid, mut baggage) = (self.card, running.grid(), Baggage::default());
        self.time_for([&running]);
        let items = count_items(grid);
        let launched = if items > MOST_ITEMS {
            let message =
                format!("has {items} items, but `{}` allows {MOST_ITEMS}", card.info.spec);
            Err(Error::new(ErrorKind::Unsupported, message))
        } else {
            let regions: SmallVec<_> = running.regions().collect();
            let variant = call.variant(&card.driver, grid, &regions);
            let (stored, is_brief) = (running.stored_result(), call.is_brief(grid));
            self.launch(
                Task { call: &call, variant, grid, regions, stored, is_brief },
                &mut baggage,
            )
        };
        self.take_off(smallvec![running], launched, baggage);
    }

    pub(super) fn launch(&mut self, task: Task<D>, baggage: &mut Baggage<D>) -> Result<()> {
        let Task { call, variant, grid, mut regions, stored, is_brief } = task;
        let (card, kernel) = (self.card, &call.recorded.kernel);
        let compile = || variant.compile(&card.driver, kernel);
        let (functions, emitted) = (
            self.compiled(|settle| variant.functions.get_or_make(settle, compile))?,
            &variant.emitted,
        );
        self.mark_if(!is_brief);

        // A result that is not for the mailbox is written as one more region.
        let own_regions = regions.len();
        regions.extend(stored);
        let mut value = match kernel.reduction.as_ref().map(|reduction| reduction.layout.size) {
            Some(_) if regions.len() > own_regions => Value::Unwanted,
            Some(..=MOST_RESULT_BYTES) => Value::InMailbox,
            Some(bytes) => Value::Fetched(vec![0; bytes]),
            None => Value::Unwanted,
        };
        if let Value::Fetched(bytes) = &mut value {
            regions.push(on_host(bytes, Access::Overwrite));
        }
        let Baggage { answer, memory } = baggage;
        if emitted.survey.can_fail || !matches!(value, Value::Unwanted) {
            *answer = Some(Answer { kernel, desk: self.take_desk()?, value });
        }
        let desk = answer.as_ref().map(|answer| &answer.desk);
        self.on_device(&regions, |worker, addresses| {
            let in_mailbox = desk.map(|desk| At { memory: &desk.mailbox, offset: RESULT_OFFSET });
            let result = addresses.get(own_regions).copied().or(in_mailbox);
            let regions = &regions[..own_regions];
            let plan = Plan { call, emitted, functions, grid, regions, addresses, desk, result };
            worker.timed(Phase::Compute, |worker| worker.carry_out(&plan, memory))
        })
    }

    /// It is ready for the launches that follow.
    fn take_desk(&mut self) -> Result<Desk<D>> {
        let (card, spare) = (self.card, lock(&self.card.spare_desks).pop());
        spare.map_or_else(|| Desk::new(card, self.queue()?), Ok)
    }

    /// What is allocated for the launch is left in `kept`.
    fn carry_out(&mut self, plan: &Plan<D>, kept: &mut Vec<D::Memory>) -> Result<()> {
        let kernel = &plan.call.recorded.kernel;
        let (blocks, threads) = plan.emitted.shape.cover(plan.grid, kernel.reduction.is_some());
        let partials = count_items(blocks);
        // The one block of a per-item kernel holds the whole tree.
        let needs_folding = kernel.reduction.is_some() && (partials != 1 || kernel.group.is_some());
        if let Some(reduction) = kernel.reduction.as_ref().filter(|_| needs_folding) {
            let (first, second) = (partials, plan.fold_blocks(partials));
            self.reserve_scratch(
                [first, second].map(|it| it.saturating_mul(reduction.layout.size)),
                kept,
            )?;
        }
        let claims = self.clear_outputs(plan, kept)?;

        let scratch = std::mem::take(&mut self.scratch);
        let spare = scratch.each_ref().map(|it| it.as_ref().map(|(memory, _)| At::start(memory)));
        let results = if needs_folding { spare[0] } else { plan.result };
        let geometry = Geometry { blocks, threads, local_bytes: plan.emitted.shape.pooled_local };
        let mut outcome = self.run_items(plan, geometry, results, &kept[claims..]);
        if needs_folding {
            outcome = outcome.and_then(|()| self.fold(plan, partials, spare));
        }
        self.scratch = scratch;
        outcome?;
        let Some(desk) = plan.desk.filter(|_| !D::HAS_MAPPED_MAILBOXES) else { return Ok(()) };
        let size = kernel.reduction.as_ref().map_or(0, |it| it.layout.size.min(MOST_RESULT_BYTES));
        let (card, from) = (self.card, At::start(&desk.mailbox));
        // SAFETY: the mailbox is this launch's, and both its parts are as large.
        unsafe { card.driver.queue_download(self.queue()?, from, desk.host, RESULT_OFFSET + size) }
    }

    fn reserve_scratch(&mut self, sizes: [usize; 2], kept: &mut Vec<D::Memory>) -> Result<()> {
        for (scratch, bytes) in self.scratch.iter_mut().zip(sizes) {
            if scratch.as_ref().is_none_or(|(_, size)| *size < bytes) {
                let larger = (self.card.allocate(bytes)?, bytes);
                // Earlier launches may still be using the old one.
                kept.extend(scratch.replace(larger).map(|(memory, _)| memory));
            }
        }
        Ok(())
    }

    /// Zeroes the outputs that the kernel need not write whole, and makes the scatters' claims.
    /// Says where in `kept` those start.
    fn clear_outputs(&mut self, plan: &Plan<D>, kept: &mut Vec<D::Memory>) -> Result<usize> {
        let first_claims = kept.len();
        for &buffer in &plan.emitted.interface.buffers {
            let (Buffer::Param(param) | Buffer::Claims(param)) = buffer else { continue };
            let Some(at) = plan.call.region(param) else { continue };
            let (region, role) = (plan.regions[at], plan.call.recorded.kernel.params[param].role);
            let (target, bytes) = if buffer == Buffer::Claims(param) {
                let bytes = region.len * size_of::<u64>();
                kept.push(self.card.allocate(bytes)?);
                (At::start(&kept[kept.len() - 1]), bytes)
            } else if region.access == Access::Overwrite
                && !matches!(role, Role::Element(_) | Role::Row(_))
            {
                (plan.addresses[at], region.bytes)
            } else {
                continue;
            };
            // SAFETY: the memory has this size, and is this command's until it ends (rule 2).
            unsafe { self.repeat(&[0], target, bytes) }?;
        }
        Ok(first_claims)
    }

    fn run_items(
        &mut self,
        plan: &Plan<D>,
        mut geometry: Geometry,
        results: Option<At<D>>,
        claims: &[D::Memory],
    ) -> Result<()> {
        let Emitted { interface, shape, .. } = plan.emitted;
        let address = |buffer| match buffer {
            Buffer::Param(param) => plan.call.region(param).map(|at| plan.addresses[at]),
            Buffer::Claims(_) => {
                let earlier = interface.buffers.iter().take_while(|it| **it != buffer);
                Some(At::start(
                    &claims[earlier.filter(|it| matches!(it, Buffer::Claims(_))).count()],
                ))
            }
            Buffer::Report => plan.desk.map(|desk| At::start(&desk.report)),
            Buffer::Flag => plan.desk.map(|desk| At::start(&desk.mailbox)),
            Buffer::Results => results,
        };
        let address = |buffer| address(buffer).expect("the plan has what the interface names");
        let mut arguments =
            plan.call.pack(interface, plan.regions, |buffer| address(buffer).offset);
        let params = plan.call.recorded.kernel.params.iter().enumerate();
        let mut elements = params.filter(|(_, param)| matches!(param.role, Role::Element(_)));
        let is_aligned = shape.mapping == Mapping::Consecutive
            && elements.all(|(at, _)| address(Buffer::Param(at)).offset.is_multiple_of(16));
        let launch = Launch {
            is_aligned: is_aligned.into(),
            run: shape.run_for(plan.grid) as u32,
            ..plan.launch(count_items(plan.grid))
        };
        if shape.is_persistent {
            geometry.blocks[0] = geometry.blocks[0].min(self.card.info.cores * RESIDENT_BLOCKS);
        }
        let spilled = interface.spills.then(|| on_host(&mut arguments, Access::Read));
        self.on_device(spilled.as_slice(), |worker, spilled| {
            let arguments =
                spilled.first().map_or(Parameter::Bytes(&arguments), |at| Parameter::Buffer(*at));
            let buffers =
                interface.buffers.iter().map(|&buffer| Parameter::Buffer(address(buffer)));
            let parameters = [arguments].into_iter().chain(buffers);
            worker.launch_in_parts(&plan.functions.main, launch, geometry, parameters)
        })
    }

    /// Folds the `count` partial results in the first of `spare` until one is left.
    fn fold(
        &mut self,
        plan: &Plan<D>,
        mut count: usize,
        mut spare: [Option<At<D>>; 2],
    ) -> Result<()> {
        loop {
            let blocks = plan.fold_blocks(count);
            let target = if blocks == 1 { plan.result } else { spare[1] };
            let (Some(function), Some(from), Some(to)) = (&plan.functions.fold, spare[0], target)
            else {
                unreachable!("a reduction has its function, its scratch and a place for its result")
            };
            let threads = [plan.emitted.shape.fold.0, 1, 1];
            let geometry = Geometry { blocks: [blocks, 1, 1], threads, local_bytes: 0 };
            let offset = (to.offset as u64).to_le_bytes();
            let desk = plan.desk.filter(|_| plan.emitted.survey.can_fail);
            let faults =
                desk.into_iter().flat_map(|desk| [&desk.report, &desk.mailbox]).map(At::start);
            let buffers = [from, to].into_iter().chain(faults).map(Parameter::Buffer);
            let parameters = [Parameter::Bytes(&offset)].into_iter().chain(buffers);
            self.launch_in_parts(function, plan.launch(count), geometry, parameters)?;
            if blocks == 1 {
                return Ok(());
            }
            count = blocks;
            spare.reverse();
        }
    }

    /// Launches as often as the device's limits on blocks demand, which for no blocks is never.
    fn launch_in_parts<'a>(
        &mut self,
        entry: &'static Entry<D>,
        launch: Launch,
        whole: Geometry,
        others: impl Iterator<Item = Parameter<'a, D>> + Clone,
    ) -> Result<()> {
        if whole.blocks.contains(&0) {
            return Ok(());
        }
        let starts = |axis: usize| (0..whole.blocks[axis]).step_by(D::MOST_BLOCKS[axis]);
        for first in
            starts(2).flat_map(|z| starts(1).flat_map(move |y| starts(0).map(move |x| [x, y, z])))
        {
            let launch = Launch { first: first.map(|block| block as u64), ..launch };
            let blocks = [0, 1, 2].map(|at| (whole.blocks[at] - first[at]).min(D::MOST_BLOCKS[at]));
            let mut parameters = SmallVec::<[Parameter<D>; 12]>::new();
            parameters.push(Parameter::Bytes(bytemuck::bytes_of(&launch)));
            for parameter in others.clone() {
                parameters.push(parameter);
            }
            // SAFETY: the parameters follow the kernel's interface, and name memory that is the
            // command's until it ends (rule 2). The kernel checks each index that is not proved.
            unsafe { self.call(entry, Geometry { blocks, ..whole }, &parameters) }?;
        }
        Ok(())
    }
}

impl<D: Driver> Plan<'_, D> {
    fn launch(&self, items: usize) -> Launch {
        Launch {
            grid: self.grid.map(|extent| extent as u64),
            items: items as u64,
            ..Launch::default()
        }
    }

    /// One more than `count` is folded, which is the identity that the tree always has.
    fn fold_blocks(&self, count: usize) -> usize {
        let (threads, run) = self.emitted.shape.fold;
        (count + 1).div_ceil(threads * run)
    }
}

/// The bytes must outlast the use of the region.
fn on_host(bytes: &mut [u8], access: Access) -> Region<'static> {
    Region { place: Place::Host(bytes.as_mut_ptr()), bytes: bytes.len(), len: 1, access }
}
