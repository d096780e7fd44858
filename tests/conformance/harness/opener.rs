//! The devices under test.

use std::sync::Mutex;
use std::{env, fmt};

use outboard::{Backend, Device, Result};

use crate::mock::{Mock, Script};

const DEFAULT_SPECS: &str = "emu,mock-discrete,mock-queued,mock-discrete-queued";

/// Devices that earlier cases left clean. Opening a GPU and compiling for it is slow.
static IDLE: Mutex<Vec<(Opener, Device)>> = Mutex::new(Vec::new());

/// Opens new devices of one spec.
#[derive(Clone, PartialEq)]
pub struct Opener(String);

impl Opener {
    pub fn under_test() -> Vec<Self> {
        let specs = env::var("OUTBOARD_TEST_DEVICES").ok().filter(|specs| !specs.trim().is_empty());
        specs.as_deref().unwrap_or(DEFAULT_SPECS).split(',').map(Self::new).collect()
    }

    pub fn new(spec: &str) -> Self {
        Self(spec.trim().to_owned())
    }

    /// Adds options. Only `queue` and `memory` are known to every device.
    pub fn with(&self, options: &str) -> Self {
        let separator = if self.0.contains('?') { '&' } else { '?' };
        Self(format!("{self}{separator}{options}"))
    }

    pub async fn open(&self) -> Result<Device> {
        self.backend().await.map(Device::from_backend)
    }

    /// A device whose commands can be held, failed or lost by their label.
    pub async fn scripted(&self) -> Result<(Device, Script)> {
        let (backend, script) = Script::wrap(self.backend().await?);
        Ok((Device::from_backend(backend), script))
    }

    async fn backend(&self) -> Result<Box<dyn Backend>> {
        if self.0.starts_with("mock") {
            return Ok(Box::new(Mock::open(&self.0)?));
        }
        outboard::backend::open(&self.0).await
    }

    pub(super) async fn borrow_idle(&self) -> Result<Device> {
        let idle = IDLE.lock().unwrap().extract_if(.., |(opener, _)| opener == self).next();
        match idle {
            Some((_, device)) => Ok(device),
            None => self.open().await,
        }
    }

    pub(super) fn return_idle(&self, device: Device) {
        IDLE.lock().unwrap().push((self.clone(), device));
    }
}

impl fmt::Display for Opener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
