//! The devices under test.

use std::sync::Mutex;
use std::{env, fmt};

use outboard::backend::Spec;
use outboard::test::skip_if_absent;
use outboard::{Backend, Device, Result};

use super::super::SUBJECT;
use super::Script;

/// Devices that earlier cases left clean. Opening a GPU and compiling for it is slow.
static IDLE: Mutex<Vec<(Opener, Device)>> = Mutex::new(Vec::new());

/// Opens new devices of one spec.
#[derive(Clone, PartialEq)]
pub struct Opener {
    spec: String,
    is_built_in: bool,
}

impl Opener {
    pub fn under_test() -> Vec<Self> {
        let specs = specs_asked_for();
        let opener = |spec: &str| Self { spec: spec.trim().to_owned(), is_built_in: false };
        specs.as_deref().unwrap_or(SUBJECT.specs).split(',').map(opener).collect()
    }

    /// The emulated device, as a partner for the one under test.
    pub fn emu() -> Self {
        Self { spec: "emu".to_owned(), is_built_in: true }
    }

    pub fn is_simulated(&self) -> bool {
        Spec::parse(&self.spec).is_ok_and(|spec| spec.kind() == "sim")
    }

    /// Adds options, or replaces them. Only `queue` and `memory` are known to every device.
    pub fn with(&self, options: &str) -> Self {
        let name = |option: &str| option.split('=').next().map(|name| name.trim().to_lowercase());
        let is_kept = |old: &&str| options.split('&').all(|new| name(new) != name(old));
        let (kind, old) = self.spec.split_once('?').unwrap_or((&self.spec, ""));
        let all = old.split_terminator('&').filter(is_kept).chain([options]);
        Self { spec: format!("{kind}?{}", Vec::from_iter(all).join("&")), ..*self }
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
        if self.is_built_in {
            return outboard::backend::open(&self.spec).await;
        }
        (SUBJECT.open)(&self.spec).await
    }

    /// `None` means that the device is absent, and the case skipped. To ask for one by name is to
    /// require it.
    pub(super) async fn borrow_idle(&self) -> Result<Option<Device>> {
        let idle = IDLE.lock().unwrap().extract_if(.., |(opener, _)| opener == self).next();
        match idle {
            Some((_, device)) => Ok(Some(device)),
            None if specs_asked_for().is_some() => self.open().await.map(Some),
            None => skip_if_absent(&self.spec, self.open().await),
        }
    }

    pub(super) fn return_idle(&self, device: Device) {
        IDLE.lock().unwrap().push((self.clone(), device));
    }
}

fn specs_asked_for() -> Option<String> {
    env::var("OUTBOARD_TEST_DEVICES").ok().filter(|specs| !specs.trim().is_empty())
}

impl fmt::Display for Opener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.spec)
    }
}
