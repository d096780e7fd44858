//! Finds integer overflow and clashing scatters, by interpreting a launch before it runs. The
//! interpreter writes to a copy, so the results are still those of the real executors.
//!
//! A lowered kernel may compute both arms of an `if` and keep one. An overflow therefore only
//! *taints* its result, and is reported when that reaches an output, a branch or a check.

mod code;
mod launch;
mod overflow;
mod thread;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::{Fault, Frame, Program};
use crate::support::lock;
use code::Code;
use launch::{Launch, Stop};

/// Gives the first finding, in item order. An item that panics, or a cancellation, ends the audit
/// with none, and is left to the real run.
///
/// # Safety
/// As for [`Program::start`], for the length of the call.
pub(crate) unsafe fn audit(
    program: &'static Program,
    frame: Frame<'_>,
    is_cancelled: &dyn Fn() -> bool,
) -> Result<(), Fault> {
    static KNOWN: Mutex<BTreeMap<usize, Arc<Code>>> = Mutex::new(BTreeMap::new());
    if !program.is_recordable() {
        return Err(launch::finding(0, "cannot be checked, since its methods recurse".into()));
    }
    let key = std::ptr::from_ref(program).addr();
    let code = lock(&KNOWN).entry(key).or_insert_with(|| Arc::new(Code::of(program))).clone();
    // SAFETY: the caller's promise is the same.
    match unsafe { Launch::new(&code, frame, is_cancelled) }.run() {
        Err(Stop::Found(fault)) => Err(fault),
        Ok(()) | Err(Stop::Abandoned) => Ok(()),
    }
}
