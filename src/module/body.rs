//! A call of a module's function, in the process that runs it.

use std::any::Any;
use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::ptr::{self, NonNull};
use std::sync::Arc;

use smallvec::SmallVec;

use super::Lease;
use super::abi::{self, Answer, CACHES, Export, Launch, Reply, Span};
use super::linker::{self, Opened};
use super::value::{Portable, Value, bytes_of, from_bytes};
use crate::backend::Cache;
use crate::function::travel::{Arrival, Decoder, Elements, Encoder, Travel};
use crate::function::{Body, BoxedBody, Code, Divisible, Division, Keep, Kept, Task};
use crate::kernel::{Frame, Slot, count_items};
use crate::{Error, ErrorKind, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    /// Loads the module, and yields each export's signature.
    Describe,
    Export,
    Plain,
}

const ACTIONS: [Action; 3] = [Action::Describe, Action::Export, Action::Plain];

/// What to call, and with which values. The regions are the module's bundle and then the call's.
#[derive(Clone)]
pub struct Order {
    pub module: u64,
    pub action: Action,
    pub symbol: usize,
    pub is_task: bool,
    pub values: Vec<u8>,
    /// For a plain function, where each region's address goes among the values.
    pub pointers: Vec<usize>,
}

pub struct ModuleCall<R> {
    order: Order,
    /// Only the host has one.
    lease: Option<Arc<Lease>>,
    output: Option<R>,
}

impl<R: Value> ModuleCall<R> {
    /// # Safety
    /// The module is sound, the order and the call's regions fit the function, and it yields an `R`.
    pub unsafe fn new(order: Order, lease: Option<Arc<Lease>>) -> Self {
        Self { order, lease, output: None }
    }

    fn check_lease(&self) -> Result<()> {
        self.lease.as_deref().map_or(Ok(()), Lease::check)
    }
}

impl<R: Value> Body for ModuleCall<R> {
    fn code(&mut self) -> Code<'_> {
        if self.order.is_task { Code::Task(self) } else { Code::Divisible(self) }
    }

    fn release(&mut self) {
        (self.lease, self.order.values) = (None, Vec::new());
    }

    fn output(&mut self) -> &mut dyn Any {
        &mut self.output
    }

    fn discard_output(&mut self) {
        self.output = None;
    }

    fn again(&self) -> Option<BoxedBody> {
        let (order, lease) = (self.order.clone(), self.lease.clone());
        Some(smallbox::smallbox!(Self { order, lease, output: None }))
    }

    fn travel(&mut self) -> Option<&mut dyn Travel> {
        Some(self)
    }
}

impl<R: Value> Task for ModuleCall<R> {
    unsafe fn run(&mut self, slots: &[Slot]) -> Result<()> {
        // SAFETY: the caller's promise is the same, and each unit is run once.
        unsafe {
            let mut call = self.divide(Frame { grid: [1; 3], slots }, 1, Cache::Auto)?;
            call.execute(0, 0..call.units()).and_then(|()| call.finish())
        }
    }
}

impl<R: Value> Divisible for ModuleCall<R> {
    unsafe fn divide(
        &mut self,
        Frame { grid, slots }: Frame<'_>,
        workers: usize,
        cache: Cache,
    ) -> Result<Box<dyn Division>> {
        self.check_lease()?;
        let (Order { module, action, symbol, values, pointers, .. }, output) =
            (&self.order, NonNull::from(&mut self.output));
        let (bundle, regions) = slots.split_first().expect("the bundle is a region of every call");
        // SAFETY: it is the call's to read (rule 2), and `new` was promised that it is sound.
        let module = unsafe { linker::open(*module, crate::function::slots::row(bundle, 0)) }?;
        let address = |symbol: usize| {
            let missing = || Error::invalid("is in the library's table, but cannot be linked");
            module.symbols[symbol].map(ptr::with_exposed_provenance::<c_void>).ok_or_else(missing)
        };
        let (units, work) = match action {
            Action::Describe => {
                let signatures = (0..module.exports).map(|symbol| {
                    let export = address(symbol)?.cast::<Export>();
                    // SAFETY: a symbol of such a name is an export.
                    let answer = Reply::collect(|reply| unsafe { ((*export).describe)(reply) });
                    answer.status.map(|()| answer.value.unwrap_or_default())
                });
                let signatures = signatures.collect::<Result<Vec<_>>>()?;
                (0, Work::Done(bytes_of(|to| signatures.encode(to))?))
            }
            Action::Export => {
                let export = address(*symbol)?.cast::<Export>();
                let regions = regions.iter().map(|slot| Span { start: slot.ptr, len: slot.len });
                let regions: SmallVec<[_; 8]> = regions.collect();
                let launch = Launch {
                    grid,
                    values: Span::of(values),
                    regions: Span::of(&regions),
                    workers,
                    is_cancelled,
                    cache: abi::index_in(&CACHES, cache),
                };
                let (mut call, mut units) = (ptr::null_mut(), 0);
                let answer = Reply::collect(|reply| {
                    // SAFETY: `new` was promised that these are the function's arguments.
                    call = unsafe { ((*export).start)(&launch, &mut units, reply) };
                });
                answer.status?;
                (units, Work::Export(export, call))
            }
            Action::Plain => {
                // SAFETY: `new` was promised that it is such a function.
                let function =
                    unsafe { std::mem::transmute::<*const c_void, Plain>(address(*symbol)?) };
                (count_items(grid), Work::Plain(function, pack(values, pointers, regions)))
            }
        };
        Ok(Box::new(Started { work, units, output, _module: module }))
    }
}

extern "C" fn is_cancelled() -> bool {
    crate::cancelled()
}

/// Takes the arguments, its block's number and the number of blocks.
type Plain = unsafe extern "C" fn(*const c_void, usize, usize) -> c_int;

/// Aligned for any member of a C struct of packed arguments.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
pub struct Line([u8; 64]);

fn pack(values: &[u8], pointers: &[usize], regions: &[Slot]) -> Vec<Line> {
    let mut lines = vec![Line([0; _]); values.len().div_ceil(size_of::<Line>()).max(1)];
    let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut lines);
    bytes[..values.len()].copy_from_slice(values);
    for (offset, region) in pointers.iter().zip(regions) {
        let address = region.ptr.expose_provenance().to_ne_bytes();
        bytes[*offset..][..address.len()].copy_from_slice(&address);
    }
    lines
}

enum Work {
    /// With the result.
    Done(Vec<u8>),
    Export(*const Export, *mut c_void),
    Plain(Plain, Vec<Line>),
}

struct Started<R: Value> {
    work: Work,
    units: usize,
    /// In the body, which outlives this.
    output: NonNull<Option<R>>,
    _module: Arc<Opened>,
}

impl<R: Value> Started<R> {
    fn end(&mut self, has_succeeded: bool) -> Result<()> {
        let Answer { value, status } =
            match std::mem::replace(&mut self.work, Work::Done(Vec::new())) {
                Work::Export(export, call) => {
                    // SAFETY: the call has started, no thread is running it, and it ends once.
                    Reply::collect(|reply| unsafe { ((*export).end)(call, has_succeeded, reply) })
                }
                _ if !has_succeeded => return Ok(()),
                Work::Done(result) => Answer { value: Some(result), status: Ok(()) },
                Work::Plain(..) => Answer { value: Some(Vec::new()), status: Ok(()) },
            };
        if let Some(value) = value {
            // SAFETY: the body is this command's alone.
            unsafe { *self.output.as_mut() = Some(from_bytes(&value)?) };
        }
        status
    }
}

impl<R: Value> Division for Started<R> {
    fn units(&self) -> usize {
        self.units
    }

    unsafe fn execute(&self, worker: usize, mut units: Range<usize>) -> Result<()> {
        match &self.work {
            Work::Done(_) => Ok(()),
            &Work::Export(export, call) => {
                // SAFETY: the caller's promise is the same.
                let run = |reply: &_| unsafe {
                    ((*export).run)(call, worker, units.start, units.end, reply)
                };
                Reply::collect(run).status
            }
            Work::Plain(function, arguments) => {
                units.try_for_each(|block| {
                    if crate::cancelled() {
                        return Err(Error::stopped());
                    }
                    // SAFETY: `new` was promised that these are its arguments.
                    match unsafe { function(arguments.as_ptr().cast(), block, self.units) } {
                        0 => Ok(()),
                        code => Err(Error::new(ErrorKind::Failed, format!("returned {code}"))
                            .at_item(block)),
                    }
                })
            }
        }
    }

    unsafe fn finish(&mut self) -> Result<()> {
        self.end(true)
    }
}

/// A task that has failed by returning `Err` gives that value here.
impl<R: Value> Drop for Started<R> {
    fn drop(&mut self) {
        let _ = self.end(false);
    }
}

impl<R: Value> Travel for ModuleCall<R> {
    fn arrival(&self) -> Arrival {
        |from| {
            let order = Order {
                module: from.get()?,
                action: from.choice(&ACTIONS)?,
                symbol: from.count()?,
                is_task: from.flag()?,
                values: Value::decode(from)?,
                pointers: Value::decode(from)?,
            };
            // SAFETY: the host has made the same promise of the same order.
            Ok(smallbox::smallbox!(unsafe { Self::new(order, None) }))
        }
    }

    fn check_output(&self, keep: Option<Keep>) -> Result<()> {
        let message = "is a module's, so another process can `keep` only the whole of its result";
        match keep {
            Some(Keep::Success) => Err(Error::new(ErrorKind::Unsupported, message)),
            _ => Ok(()),
        }
    }

    fn encode_arguments(&self, to: &mut Encoder<'_>) -> Result<()> {
        self.check_lease()?;
        let Order { module, action, symbol, is_task, values, pointers } = &self.order;
        to.put(*module)?;
        to.choice(&ACTIONS, *action)?;
        to.count(*symbol)?;
        to.flag(*is_task)?;
        values.encode(to).and_then(|()| pointers.encode(to))
    }

    fn elements(&self, _: usize) -> Option<&dyn Elements> {
        None
    }

    fn keep_output(&mut self, _: Keep) -> Option<Arc<Kept>> {
        self.output.take().map(Kept::new)
    }

    /// A plain function that has failed has none.
    fn encode_output(&mut self, to: &mut Encoder<'_>) -> Result<()> {
        self.output.encode(to)
    }

    fn decode_output(&mut self, from: &mut Decoder<'_>) -> Result<()> {
        Value::decode(from).map(|output| self.output = output)
    }
}
