//! A simulated device with a script.

use std::fmt;
use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use crate::backend::Spec;
use crate::backend::sim::{Machine, Simulated, Step, Usage, World};
use crate::{Device, ErrorKind, Result};

/// A `sim` device, with the means to hold, fail and delay its operations, and to see what it did.
///
/// A *label* is what [`Offload::label`](crate::Offload::label) was given, or else a name: the
/// function's, or a transfer's such as `"upload"`. Under [`#[outboard::test]`](macro@crate::test), a
/// failure or a latency for a label that never reaches a device fails the test. Clones share the
/// device and its script.
///
/// ```
/// # use outboard::{ErrorKind, offload, test::Sim};
/// #[offload]
/// fn double(x: u32) -> u32 {
///     2 * x
/// }
/// # futures::executor::block_on(async {
/// let sim = Sim::new(7);
/// let gate = sim.hold("slow");
/// let slow = double(1).on(sim.device()).label("slow").signal();
/// gate.reached().await;
/// assert_eq!(double(2).on(sim.device()).await?, 4);
/// assert!(!slow.is_done());
/// gate.open();
/// assert_eq!(slow.await?, 2);
/// # outboard::Result::<()>::Ok(()) }).unwrap();
/// ```
#[derive(Clone)]
pub struct Sim {
    device: Device,
    machine: Arc<Machine>,
}

impl Sim {
    /// Opens `sim?seed=..`. Seed 0 is the plain schedule, in which nothing is put off.
    ///
    /// # Panics
    /// If the system refuses a thread.
    pub fn new(seed: u64) -> Self {
        Self::open(format!("sim?seed={seed}")).unwrap_or_else(|error| panic!("{error}"))
    }

    /// Opens a spec with options, such as `sim?memory=1MiB&bandwidth=1GB`. Without a `seed`, it
    /// takes one from the test that is running.
    pub fn open(spec: impl AsRef<str>) -> Result<Self> {
        let spec = Spec::parse(spec.as_ref())?;
        if spec.kind() != "sim" {
            return Err(spec.refuse("the kind must be `sim`"));
        }
        let backend = Simulated::open(spec)?;
        Ok(Self {
            machine: backend.machine.clone(),
            device: Device::from_backend(Box::new(backend)),
        })
    }

    /// For the device that the harness has opened for this thread's test, if it is simulated.
    pub(super) fn of_test(device: &Device) -> Option<Self> {
        let machine = World::of_this_thread().trial().machines.into_iter().next();
        Some(Self {
            device: device.clone(),
            machine: machine.filter(|_| is_simulated(device.info()))?,
        })
    }

    /// A handle to the device.
    pub fn device(&self) -> Device {
        self.device.clone()
    }

    /// The seed that its choices come from.
    pub fn seed(&self) -> u64 {
        self.machine.seed
    }

    /// Stops every operation with this label until the gate is opened or dropped. A held operation
    /// has started, like a long kernel: it keeps its buffers, and cancelling it poisons its outputs.
    pub fn hold(&self, label: impl AsRef<str>) -> Gate {
        Gate { key: self.machine.hold(label.as_ref()), machine: self.machine.clone() }
    }

    /// Makes the next operation with this label that reaches the device, or leaves a gate, fail
    /// without doing its work. `DeviceLost` loses the device. Each call is good for one failure.
    pub fn fail_next(&self, label: impl AsRef<str>, kind: ErrorKind) {
        self.machine.fail_next(label.as_ref(), kind);
    }

    /// Makes each operation with this label take so long, in place of its modelled time. Timers
    /// can overtake it, and it delays only the work that depends on it.
    pub fn latency(&self, label: impl AsRef<str>, duration: Duration) {
        self.machine.set_latency(label.as_ref(), duration);
    }

    /// Virtual time since the device was opened.
    pub fn elapsed(&self) -> Duration {
        self.machine.elapsed()
    }

    /// The bytes moved each way, and how long each channel was busy.
    pub fn usage(&self) -> Usage {
        self.machine.usage()
    }

    /// What the device has done, in order: the latest 262,144 steps.
    pub fn steps(&self) -> Vec<Step> {
        self.machine.steps().into_iter().map(|(_, step)| step).collect()
    }
}

pub(super) fn is_simulated(info: &crate::DeviceInfo) -> bool {
    info.spec == "sim"
}

impl From<Sim> for crate::argument::Target {
    fn from(sim: Sim) -> Self {
        sim.device.into()
    }
}

impl fmt::Debug for Sim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sim").field("seed", &self.seed()).finish_non_exhaustive()
    }
}

/// Holds operations back, from [`Sim::hold`]. Dropping it opens it.
#[must_use = "dropping a gate opens it"]
pub struct Gate {
    machine: Arc<Machine>,
    key: usize,
}

impl Gate {
    /// Lets the held operations go on, and all later ones pass.
    pub fn open(&self) {
        self.machine.open(self.key);
    }

    /// Waits until an operation has stopped here, or the gate is open. Dropping this future
    /// changes nothing.
    pub async fn reached(&self) {
        self.reached_by(1).await;
    }

    /// Waits until `count` operations have stopped here, or the gate is open. Dropping this
    /// future changes nothing.
    pub async fn reached_by(&self, count: usize) {
        poll_fn(|cx| self.machine.poll_reached(self.key, count, cx)).await;
    }

    /// How many operations have stopped here.
    pub fn arrivals(&self) -> usize {
        self.machine.arrivals(self.key)
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        self.machine.remove(self.key);
    }
}

impl fmt::Debug for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gate").field("arrivals", &self.arrivals()).finish_non_exhaustive()
    }
}
