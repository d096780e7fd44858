//! Runs a case on `sim`: under several seeds, dropped at its await points, and with faults.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::Once;

use futures::FutureExt;
use outboard::test::Harness;
use outboard::{Device, Error, ErrorKind, Result};

use super::super::crates::*;
use super::number_in;

/// `OUTBOARD_SEEDS` replaces it.
const SEEDS: u64 = 2;

thread_local! {
    /// Whether the latest panic was one of the suite's own assertions.
    static WAS_ASSERTION: Cell<bool> = const { Cell::new(false) };
}

pub(super) fn explore<Run: Future<Output = Result<()>> + 'static>(
    spec: &str,
    case: impl Fn(Device) -> Run + Clone + Send + 'static,
) {
    let harness = Harness::new().device(spec).seeds(SEEDS);
    let Some(reruns @ 1..) = number_in("OUTBOARD_TEST_RERUNS") else { return harness.run(case) };
    let harness = harness.most_reruns(reruns as usize);
    harness.clone().cancel().run(case.clone());
    harness.faults().run(move |device| despite_assertions(case(device)));
}

/// A case knows nothing of the fault that it meets, so its assertions may fail. The library must
/// still not panic, hang or leak.
async fn despite_assertions(case: impl Future<Output = Result<()>>) -> Result<()> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let (earlier, suite) = (panic::take_hook(), Path::new(file!()).ancestors().nth(2).unwrap());
        panic::set_hook(Box::new(move |info| {
            let file = Path::new(info.location().map_or("", |at| at.file()));
            WAS_ASSERTION.set(file.starts_with(suite) || file.starts_with("tests"));
            earlier(info);
        }));
    });
    AssertUnwindSafe(case).catch_unwind().await.unwrap_or_else(|payload| {
        match WAS_ASSERTION.get() {
            true => Err(Error::new(ErrorKind::Failed, "an assertion failed")),
            false => panic::resume_unwind(payload),
        }
    })
}
