//! Shared libraries that are loaded at run time, and whose functions are launched by name.
//! This needs the feature `modules`, and Linux.
//!
//! A module is a Rust `cdylib` of `#[offload(export)]` functions, or any library of C functions.
//! It is loaded where the device runs Rust: on `process`, in the workers alone.
//!
//! ```no_run
//! use outboard::module::Module;
//! # futures::executor::block_on(async {
//! let device = outboard::Device::open("process").await?;
//! // SAFETY: the library is our own.
//! let filters = unsafe { Module::load(&device, "target/release/libfilters.so") }.await?;
//! let x = device.upload(vec![1.0f32; 1024]).await?;
//! let mut y = device.zeros::<f32>(1024).await?;
//! filters.call("saxpy").value(2.0f32).read(&x).write(&mut y).launch::<()>().await?;
//! filters.unload().await?;
//! # outboard::Result::<()>::Ok(()) }).unwrap();
//! ```

mod abi;
mod body;
mod bundle;
mod call;
mod elf;
#[doc(hidden)]
#[allow(missing_docs, reason = "only generated code reaches it")]
pub mod guest;
mod library;
mod linker;
mod packed;
#[allow(missing_docs, reason = "only generated code reaches what has none")]
mod signature;
mod value;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Weak};

pub use call::Call;
pub use library::Library;
pub use packed::PackedCall;
pub use signature::{Form, Function};
pub use value::{Portable, Value};

#[doc(inline)]
pub use crate::__module_metadata as metadata;
use crate::argument::Input;
use crate::backend::{Access, WorkKind};
use crate::buffer::blocking::blocking;
use crate::function::{Extent, named};
use crate::offload;
use crate::schedule::Scheduler;
use crate::{Buffer, Device, Error, ErrorKind, Offload, Result};
use body::{Action, ModuleCall, Order};
use library::Packed;

/// A shared library that has been loaded on a device.
///
/// Dropping it never waits: it is unloaded after the last call that has been submitted or recorded.
pub struct Module {
    name: String,
    /// Every call reads it, which also puts the calls on its device and ahead of the unloading.
    bundle: Buffer<u8>,
    lease: Arc<Lease>,
    functions: Vec<Function>,
    /// How many of the functions are Rust's. Those come first, and each run is sorted.
    exports: usize,
    metadata: BTreeMap<String, String>,
}

impl Module {
    /// Reads and checks a [`Library`] or the file at a path, and loads it with its dependencies.
    ///
    /// If this future is dropped, the library's constructors may still run.
    ///
    /// # Safety
    /// The library and its dependencies are sound, as if they had been linked into this program:
    /// loading and unloading run their code, and what it says of its Rust functions is true. On
    /// `process`, a crash in it fails only the load or the call.
    #[track_caller]
    pub unsafe fn load(
        device: &Device,
        library: impl Into<Library>,
    ) -> impl Future<Output = Result<Self>> + Send {
        let call = offload::Call::new(signature::descriptor("load", 1));
        // SAFETY: the caller's promise is the same.
        unsafe { Self::load_with(call, device, library.into()) }
    }

    /// # Safety
    /// That of `load`.
    async unsafe fn load_with(
        call: offload::Call<'static>,
        device: &Device,
        library: Library,
    ) -> Result<Self> {
        static NUMBERS: AtomicU64 = AtomicU64::new(0);
        if !device.info().runs_rust {
            let message = format!("`{}` cannot run a shared library", device.info().spec);
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        let Packed { title, bundle, contents } = blocking(|| library.pack()).await??;
        let pairs = contents.metadata.lines().filter_map(|line| line.split_once('='));
        let mut module = Self {
            bundle: device.upload(bundle).label(&title).await?,
            name: title,
            lease: Arc::new(Lease {
                module: NUMBERS.fetch_add(1, Relaxed),
                scheduler: Arc::downgrade(device.scheduler()),
                has_ended: false.into(),
            }),
            functions: Vec::new(),
            exports: contents.exports.len(),
            metadata: pairs.map(|(key, value)| (key.trim().into(), value.trim().into())).collect(),
        };
        let call = module.with_bundle(call);
        // SAFETY: the caller vouches for the library, and this is what describing it yields.
        let load = unsafe { module.finish::<Vec<Vec<u8>>>(call, module.order(Action::Describe)) };
        let signatures = load.label(&module.name).await?;
        for (symbol, export) in contents.exports.iter().enumerate() {
            let (_, name) = elf::split_export(export).expect("it was chosen for its name");
            let signature = signatures.get(symbol).map_or(&[][..], Vec::as_slice);
            module.functions.push(Function::decode(name.to_owned(), symbol, signature)?);
        }
        let plain = contents.functions.into_iter().zip(module.exports..);
        module.functions.extend(plain.map(|(name, symbol)| Function::plain(name, symbol)));
        Ok(module)
    }

    /// Its `#[offload(export)]` functions and then its C functions, each in the order of the names.
    pub fn functions(&self) -> &[Function] {
        &self.functions
    }

    /// The function of that name.
    pub fn function(&self, name: &str) -> Result<&Function> {
        self.find(name, false).or_else(|missing| self.find(name, true).or(Err(missing)))
    }

    /// What the library says of itself, with [`metadata!`] or in a C array `outboard_metadata`.
    pub fn metadata(&self) -> &BTreeMap<String, String> {
        &self.metadata
    }

    /// Begins a call of an `#[offload(export)]` function.
    #[track_caller]
    pub fn call(&self, name: &str) -> Call<'_> {
        Call::new(self, name)
    }

    /// Begins a call of a C function.
    #[track_caller]
    pub fn call_c(&self, name: &str) -> PackedCall<'_> {
        PackedCall::new(self, name)
    }

    /// Waits for the calls that have been submitted, and unloads the library; a worker does that
    /// before its next call. A graph that has recorded a call fails from then on.
    ///
    /// Dropping this future drops the module, which is then unloaded without anybody waiting.
    pub async fn unload(mut self) -> Result<()> {
        self.bundle.clear_poison().await?;
        self.lease.has_ended.store(true, Relaxed);
        let (scheduler, module) = (self.bundle.device().scheduler(), self.lease.module);
        scheduler.backend.built_in().tell_workers(linker::close, module);
        blocking(move || linker::close(module)).await
    }

    fn find(&self, name: &str, is_plain: bool) -> Result<&Function> {
        const SHOWN: usize = 12;
        let (exports, plain) = self.functions.split_at(self.exports);
        let position = |among: &[Function]| among.binary_search_by(|it| it.name().cmp(name)).ok();
        let (wanted, others) = if is_plain { (plain, exports) } else { (exports, plain) };
        position(wanted).map(|at| &wanted[at]).ok_or_else(|| {
            let names: Vec<_> = self.functions.iter().take(SHOWN).map(Function::name).collect();
            let more = if self.functions.len() > SHOWN { " and more" } else { "" };
            let why = match (position(others), is_plain) {
                (Some(_), true) => format!("has `{name}` as a Rust function; use `call`"),
                (Some(_), false) => format!("has `{name}` as a C function; use `call_c`"),
                _ if names.is_empty() => format!(
                    "has no function `{name}`, nor any other; a Rust one needs `#[offload(export)]`"
                ),
                _ => format!("has no function `{name}`; it has {}{more}", names.join(", ")),
            };
            Error::invalid(format!("`{}` {why}", self.name))
        })
    }

    /// A call that is to have so many regions of its own. It is refused if there is no function.
    #[track_caller]
    fn begin<'a>(
        &'a self,
        function: Result<&'a Function>,
        regions: usize,
    ) -> (offload::Call<'a>, Option<&'a Function>) {
        let descriptor = match &function {
            Ok(function) => signature::descriptor(function.name(), 1 + regions),
            Err(_) => named!("call"),
        };
        let mut call = self.with_bundle(offload::Call::new(descriptor));
        let function = function.map_err(|error| call.refuse(error)).ok();
        (call, function)
    }

    fn with_bundle<'a>(&'a self, mut call: offload::Call<'a>) -> offload::Call<'a> {
        let bundle = (&self.bundle).into_data();
        // SAFETY: it is only read.
        unsafe { call.bind::<u8, u8>("the module", bundle, Extent::Whole, Access::Read) };
        call.hide_from_dumps();
        call
    }

    fn order(&self, action: Action) -> Order {
        let (values, pointers) = Default::default();
        Order { module: self.lease.module, action, symbol: 0, is_task: true, values, pointers }
    }

    /// # Safety
    /// The call has been refused; or it and the order fit the function, which yields an `R`.
    unsafe fn finish<'a, R: Value>(&self, call: offload::Call<'a>, order: Order) -> Offload<'a, R> {
        let kind = if order.is_task { WorkKind::Task } else { WorkKind::Parallel };
        // SAFETY: the caller's promise is the same, and `load` was promised a sound library.
        unsafe { call.finish(kind, ModuleCall::<R>::new(order, Some(self.lease.clone()))) }
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Module({:?} on {:?})", self.name, self.bundle.device())
    }
}

/// Keeps a module loaded. Its handle holds this, and so does each call that may yet run.
struct Lease {
    module: u64,
    scheduler: Weak<Scheduler>,
    has_ended: AtomicBool,
}

impl Lease {
    fn check(&self) -> Result<()> {
        if self.has_ended.load(Relaxed) {
            return Err(Error::new(ErrorKind::Unavailable, "its module has been unloaded"));
        }
        Ok(())
    }
}

/// Also after `unload`, since a replay may have raced with that and loaded the module again.
impl Drop for Lease {
    fn drop(&mut self) {
        let (module, scheduler) = (self.module, self.scheduler.clone());
        drop(blocking(move || {
            scheduler
                .upgrade()
                .inspect(|it| it.backend.built_in().tell_workers(linker::close, module));
            linker::close(module);
        }));
    }
}
