//! A module's side of the interface: what `#[offload(export)]` generates calls this.
//!
//! A call is run by the module's own copy of [`HostRun`], on the host's threads.

use std::ffi::c_void;
use std::ptr;
use std::sync::{Arc, Mutex};

pub use super::abi::Export;
use super::abi::{self, CACHES, Launch, Reply};
pub use super::signature::{Form, Parameter, Role};
use super::value::bytes_of;
use super::{Function, Portable};
use crate::backend::remote::{Caller, Visit};
use crate::backend::{Command, HostRun, WorkKind};
pub use crate::function::travel::Decoder;
use crate::function::{Body, Cancellation, Descriptor, run_body};
pub use crate::function::{BoxedBody, KernelCall};
use crate::kernel::{LaneWidth, Slot};
use crate::support::lock;
use crate::{Error, Result};

/// Says things of a module, for [`Module::metadata`](crate::module::Module::metadata). Use it once
/// in a `cdylib`. Each value is one line, and a literal or a macro that gives one.
///
/// ```
/// outboard::module::metadata! {
///     "version" = env!("CARGO_PKG_VERSION"),
///     "purpose" = "image filters",
/// }
/// ```
#[doc(hidden)]
#[macro_export]
macro_rules! __module_metadata {
    ($($key:literal = $value:expr),* $(,)?) => {
        const _: () = {
            const TEXT: &[u8] = ::core::concat!($($key, "=", $value, "\n",)* "\0").as_bytes();
            #[unsafe(export_name = "outboard_metadata")]
            static METADATA: [u8; TEXT.len()] = *TEXT.first_chunk().unwrap();
        };
    };
}

/// # Safety
/// The body yields an `Output`, and uses its values and slots as the parameters say.
pub unsafe trait Exported {
    type Output: Portable + 'static;
    const FORM: Form;

    fn descriptor() -> &'static Descriptor;
    fn parameters() -> Vec<Parameter>;
    fn body(values: &mut Decoder<'_>) -> Result<BoxedBody>;

    /// The names of the `&str` parameters, with their places among the regions.
    const TEXTS: &[(&str, usize)];
}

pub fn boxed(body: impl Body + 'static) -> BoxedBody {
    smallbox::smallbox!(body)
}

impl Export {
    pub const fn of<F: Exported>() -> Self {
        Self { describe: describe::<F>, start: start::<F>, run, end: end::<F> }
    }
}

/// Keeps a panic in the module (rule 6), and tells the host of any failure.
fn guarded<T>(reply: &Reply, work: impl FnOnce() -> Result<T>) -> Option<T> {
    run_body(&Host, work).flatten().inspect_err(|error| reply.fail(error)).ok()
}

extern "C" fn describe<F: Exported>(reply: &Reply) {
    guarded(reply, || {
        bytes_of(|to| Function::encode(F::FORM, &F::parameters(), &F::Output::name(), to))
            .map(|bytes| reply.give(&bytes))
    });
}

/// What [`Host`] is told of a call, whose number is this one's address.
struct Status {
    is_cancelled: extern "C" fn() -> bool,
    outcome: Mutex<Option<Result<()>>>,
}

struct Started {
    run: HostRun,
    visit: Arc<Visit>,
    status: Arc<Status>,
}

struct Host;

impl Host {
    fn status(&self, call: u64) -> &Status {
        // SAFETY: only a call's visit asks, and the status is kept for longer than that.
        unsafe { &*ptr::with_exposed_provenance(call as usize) }
    }
}

impl Caller for Host {
    fn has_cancelled(&self, call: u64) -> bool {
        (self.status(call).is_cancelled)()
    }

    /// The host counts the units itself.
    fn report_progress(&self, _: u64, _: f32) {}

    fn ended(&self, call: u64, outcome: Result<()>) {
        *lock(&self.status(call).outcome) = Some(outcome);
    }
}

/// For what the module does around a body.
impl Cancellation for Host {
    fn is_cancelled(&self) -> bool {
        false
    }
}

impl Status {
    fn outcome(&self) -> Result<()> {
        lock(&self.outcome).take().expect("the call has ended")
    }
}

/// # Safety
/// The launch fits the function's signature, and its regions are the call's until it ends.
unsafe extern "C" fn start<F: Exported>(
    launch: &Launch,
    units: &mut usize,
    reply: &Reply,
) -> *mut c_void {
    let started = guarded(reply, || {
        // SAFETY: the host is showing them.
        let values = &mut Decoder::new(unsafe { launch.values.get() }, None);
        let body = F::body(values).and_then(|body| values.finish().map(|()| body))?;
        let kind = match F::FORM {
            Form::Kernel => WorkKind::Kernel,
            Form::Parallel => WorkKind::Parallel,
            _ => WorkKind::Task,
        };
        // SAFETY: the caller's promise is the same.
        unsafe { prepare(launch, F::descriptor(), kind, F::TEXTS, body) }
    });
    started.map_or(ptr::null_mut(), |started| {
        *units = started.run.units();
        Box::into_raw(started).cast()
    })
}

/// # Safety
/// That of `start`, for the function that the rest are from.
unsafe fn prepare(
    launch: &Launch,
    descriptor: &'static Descriptor,
    kind: WorkKind,
    texts: &[(&str, usize)],
    body: BoxedBody,
) -> Result<Box<Started>> {
    // SAFETY: the host is showing them.
    let regions = unsafe { launch.regions.get() };
    for (name, region) in texts {
        // SAFETY: the region is bytes, and is the call's to read.
        let text = str::from_utf8(unsafe { regions[*region].get() });
        text.map_err(|error| Error::invalid(format!("`{name}` is not text: {error}")))?;
    }
    let status = Arc::new(Status { is_cancelled: launch.is_cancelled, outcome: Mutex::default() });
    let number = Arc::as_ptr(&status).expose_provenance() as u64;
    let slots = regions.iter().map(|region| Slot { ptr: region.start.cast_mut(), len: region.len });
    let cache = abi::chosen(&CACHES, launch.cache);
    let visit = Visit::task(number, descriptor, body, &Host);
    let visit = Arc::new(visit.into_launch(kind, launch.grid, cache, slots));
    let running = Command::new(visit.clone()).start();
    match running.and_then(|running| HostRun::new(running, LaneWidth::best(), launch.workers)) {
        Some(run) => Ok(Box::new(Started { run, visit, status })),
        None => Err(status.outcome().expect_err("it has not run")),
    }
}

/// # Safety
/// The call is from `start`, and the rest is as for [`HostRun::execute`].
unsafe extern "C" fn run(
    call: *mut c_void,
    worker: usize,
    first: usize,
    end: usize,
    reply: &Reply,
) {
    // SAFETY: the caller's promise is the same.
    guarded(reply, || unsafe { (*call.cast::<Started>()).run.execute(worker, first..end) });
}

/// # Safety
/// The call is from `start` for this function, and is not used again. `has_succeeded` is true only
/// if every unit has.
unsafe extern "C" fn end<F: Exported>(call: *mut c_void, has_succeeded: bool, reply: &Reply) {
    guarded(reply, || {
        // SAFETY: as the caller promises.
        let Started { run, visit, status } = *unsafe { Box::from_raw(call.cast()) };
        // SAFETY: as the caller promises.
        unsafe { run.end(if has_succeeded { Ok(()) } else { Err(Error::stopped()) }, || ()) };
        let mut body = Arc::into_inner(visit).expect("its command has ended").into_body();
        if let Some(Some(output)) = body.output().downcast_ref::<Option<F::Output>>() {
            reply.give(&bytes_of(|to| output.encode(to))?);
        }
        status.outcome()
    });
}
