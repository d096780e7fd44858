//! Tests that cannot run here, and say so.

use std::collections::BTreeSet;
use std::io::Write;

use super::Sim;
use crate::backend::{KINDS, Spec};
use crate::support::switch;
use crate::{Device, Error, ErrorKind, Result};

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
/// has no such device. Dropping this future gives up the device, if it had been opened.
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
            let list = std::env::var_os(REQUIRE).unwrap_or_default();
            let is_required = names(&list.to_string_lossy(), &Spec::parse(spec)?);
            if is_required.map_err(|error| Error::invalid(format!("{REQUIRE}: {error}")))? {
                let message = format!("{REQUIRE} names `{spec}`, which is absent: {error}");
                return Err(Error::new(error.kind(), message));
            }
            skip(format_args!("`{spec}` is absent: {error}"));
            Ok(None)
        }
        opened => opened.map(Some),
    }
}

/// `OUTBOARD_DEVICES` hides hardware, and must not skip the tests that need none.
pub(super) async fn open_for_test(spec: &str) -> Result<Option<Device>> {
    match Sim::open(spec) {
        Ok(sim) => Ok(Some(sim.device())),
        Err(_) => open_or_skip(spec).await,
    }
}

/// Says whether a `#[should_panic]` test can run. For such a test, a skip is a panic with the
/// `expected` text, and a failure is a return.
#[doc(hidden)]
pub fn can_panic_on(spec: &str, expected: &str) -> bool {
    match futures::executor::block_on(open_for_test(spec)) {
        Ok(Some(_)) => true,
        Ok(None) => std::panic::resume_unwind(Box::new(expected.to_owned())),
        Err(error) => {
            eprintln!("{error}");
            false
        }
    }
}

/// A kind without a number stands for all its devices. A slip is an error, since it would let the
/// skips pass that it was to forbid.
fn names(list: &str, device: &Spec) -> Result<bool> {
    let entries = list.split(|c: char| c == ',' || c == ';' || c.is_whitespace());
    for entry in entries.filter(|entry| !entry.is_empty()) {
        let named = Spec::parse(entry)?;
        let has_number = !named.has_index() || named.index() == device.index();
        match named.kind() {
            kind if kind == "all" || switch::parse(kind) == Some(true) => return Ok(true),
            kind if kind == device.kind() && has_number => return Ok(true),
            // Other unknown kinds may be those of other crates' backends.
            kind if KINDS.contains(&device.kind()) && is_slip_for(kind, device.kind()) => {
                return Err(named.refuse(format_args!("is `{}` meant?", device.kind())));
            }
            _ => {}
        }
    }
    Ok(false)
}

/// Whether the two have the same letters, but for two.
fn is_slip_for(typed: &str, kind: &str) -> bool {
    let difference = |letter| typed.matches(letter).count().abs_diff(kind.matches(letter).count());
    let letters = BTreeSet::from_iter(typed.chars().chain(kind.chars()));
    !KINDS.contains(&typed) && letters.into_iter().map(difference).sum::<usize>() <= 2
}
