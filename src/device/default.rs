//! The device of offloads that name none.

use std::borrow::Cow;
use std::sync::{Mutex, OnceLock};

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};

use crate::support::lock;
use crate::{Device, Error, Result};

const VARIABLE: &str = "OUTBOARD_DEVICE";

static DEFAULT: OnceLock<Device> = OnceLock::new();

/// Shared, so that it is opened once and whoever polls drives it (rule 8).
pub(crate) type Opening = Shared<BoxFuture<'static, Result<&'static Device>>>;

/// The default device if it is open, or opens without waiting; else a future of it.
#[inline]
pub(crate) fn default_device() -> Result<Cow<'static, Device>, Opening> {
    #[cfg(feature = "test-util")]
    if let Ok(Some(device)) = OF_TEST.try_with(|device| device.borrow().clone()) {
        return Ok(Cow::Owned(device));
    }
    DEFAULT.get().map_or_else(begin_opening, Ok).map(Cow::Borrowed)
}

#[inline]
pub(crate) fn is_default_open() -> bool {
    DEFAULT.get().is_some()
}

#[cfg(feature = "test-util")]
thread_local! {
    static OF_TEST: std::cell::RefCell<Option<Device>> = const { std::cell::RefCell::new(None) };
}

/// Gives a test's threads a default device of their own.
#[cfg(feature = "test-util")]
pub(crate) fn set_default_of_this_thread(device: Option<Device>) {
    drop(OF_TEST.replace(device));
}

#[cold]
fn begin_opening() -> Result<&'static Device, Opening> {
    static OPENING: Mutex<Option<Opening>> = Mutex::new(None);
    let mut current = lock(&OPENING);
    // A failure is not remembered: its cause may have passed.
    current.take_if(|opening| matches!(opening.peek(), Some(Err(_))));
    let opening = current.get_or_insert_with(|| open().boxed().shared()).clone();
    // Polled under the lock, so that a second caller finds a quick device open.
    opening.clone().now_or_never().and_then(Result::ok).ok_or(opening)
}

async fn open() -> Result<&'static Device> {
    let spec = std::env::var_os(VARIABLE).unwrap_or_default().to_string_lossy().into_owned();
    let device = if spec.trim().is_empty() {
        Device::open(super::opening::default_specs()?).await?
    } else {
        let blame = |error: Error| Error::new(error.kind(), format!("{VARIABLE}: {error}"));
        Device::open(spec).await.map_err(blame)?
    };
    Ok(DEFAULT.get_or_init(|| device))
}
