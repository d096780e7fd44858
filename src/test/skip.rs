//! Tests that cannot run here, and say so.

use std::io::Write;

use crate::backend::Spec;
use crate::{Device, ErrorKind, Result};

const REQUIRE: &str = "OUTBOARD_REQUIRE";

/// Says that the current test is skipped, and why. The line goes past the capture of output,
/// which would hide it from a test that passes.
pub fn skip(why: impl std::fmt::Display) {
    say(&format!("skipped {}: {why}", std::thread::current().name().unwrap_or("a test")));
}

/// Unlike `eprintln!`, this is not captured. If it cannot be written, nobody is reading.
pub(super) fn say(text: &str) {
    let _ = std::io::stderr().write_all(format!("{text}\n").as_bytes());
}

/// Opens a device, or [skips](skip) the test and yields `None` if this machine or this build
/// has no such device.
///
/// # Errors
/// If the spec is wrong, or if the device is absent and `OUTBOARD_REQUIRE` names it.
pub async fn open_or_skip(spec: &str) -> Result<Option<Device>> {
    skip_if_absent(spec, Device::open(spec).await)
}

/// The same for a device that was opened in any other way.
pub fn skip_if_absent<T>(spec: &str, opened: Result<T>) -> Result<Option<T>> {
    match opened {
        Err(error) if error.kind() == ErrorKind::Unavailable => {
            if is_required(&Spec::parse(spec)?) {
                let message = format!("{REQUIRE} names `{spec}`, which is absent: {error}");
                return Err(crate::Error::new(error.kind(), message));
            }
            skip(format_args!("`{spec}` is absent: {error}"));
            Ok(None)
        }
        opened => opened.map(Some),
    }
}

/// A kind without a number stands for all its devices.
fn is_required(spec: &Spec) -> bool {
    let list = std::env::var(REQUIRE).unwrap_or_default();
    list.split([',', ';', ' ']).any(|name| {
        Spec::parse(name).is_ok_and(|named| {
            let is_same = named.kind() == spec.kind()
                && (!name.contains(':') || named.index() == spec.index());
            is_same || named.kind() == "all"
        })
    })
}
