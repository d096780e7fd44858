//! Runs each case on every device under test, behind a watchdog.
//!
//! A case is an `async fn` that returns `Result<()>` and takes either a [`Device`], which it must
//! leave open, with no memory in use and no failure unseen; or an [`Opener`], for devices that it
//! may configure, script or break.

mod checks;
mod gate;
pub mod log;
mod opener;

use std::io::Write;
use std::process::Command;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{env, panic, thread};

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use outboard::{Device, Result};

pub use checks::{Fails, assert_clean, assert_mentions, poison, poll_once, round_trip};
pub use gate::{Gate, gate};
pub use opener::Opener;

/// Far longer than any case takes on a crowded machine.
const WATCHDOG: Duration = Duration::from_secs(90);

/// Makes a test of each case. Those under `plain_rust` need tasks or `parallel`, and those under
/// `once` take no argument and open what they need.
macro_rules! cases {
    (plain_rust: $($case:ident),+ $(,)?) => {
        cases!(@module on_cpu_devices: $($case => on_each_device(true, super::$case)),+);
    };
    (once: $($case:ident),+ $(,)?) => {
        cases!(@module once: $($case => watched("", super::$case)),+);
    };
    (@module $module:ident: $($case:ident => $runner:ident($($argument:expr),+)),+) => {
        mod $module {
            $(#[test]
            fn $case() {
                crate::harness::$runner($($argument),+);
            })+
        }
    };
    ($($case:ident),+ $(,)?) => {
        cases!(@module on_every_device: $($case => on_each_device(false, super::$case)),+);
    };
}

/// What a case may take.
pub trait Fixture {
    fn new(opener: &Opener, device: &Device) -> Self;
}

impl Fixture for Device {
    fn new(_: &Opener, device: &Device) -> Self {
        device.clone()
    }
}

impl Fixture for Opener {
    fn new(opener: &Opener, _: &Device) -> Self {
        opener.clone()
    }
}

type Case<'a> = dyn Fn(&Opener, &Device) -> LocalBoxFuture<'static, Result<()>> + 'a;

pub fn on_each_device<F: Fixture + 'static, Run: Future<Output = Result<()>> + 'static>(
    needs_plain_rust: bool,
    case: fn(F) -> Run,
) {
    for opener in Opener::under_test() {
        watched(&format!(" on `{opener}`"), move || async move {
            let case: &Case = &|opener, device| case(F::new(opener, device)).boxed_local();
            run_on(&opener, needs_plain_rust, case).await
        });
    }
}

async fn run_on(opener: &Opener, needs_plain_rust: bool, case: &Case<'_>) -> Result<()> {
    let device = opener.borrow_idle().await?;
    if needs_plain_rust && !device.info().runs_rust {
        skipped("it runs only kernels");
    } else {
        case(opener, &device).await?;
        assert_clean(&device).await;
    }
    opener.return_idle(device);
    Ok(())
}

/// Runs the future on a thread and a single-threaded runtime of its own, and fails if it hangs.
pub fn watched<Run: Future<Output = Result<()>> + 'static>(
    suffix: &str,
    case: impl FnOnce() -> Run + Send + 'static,
) {
    watch(suffix, Box::new(|| case().boxed_local()));
}

fn watch(suffix: &str, case: Box<dyn FnOnce() -> LocalBoxFuture<'static, Result<()>> + Send>) {
    log::install();
    let name = format!("{}{suffix}", thread::current().name().unwrap_or("a case"));
    let (running, ended) = mpsc::channel::<()>();
    let run = move || {
        let _running = running;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
        runtime.expect("a runtime").block_on(case())
    };
    let thread = thread::Builder::new().name(name.clone()).spawn(run).expect("a thread");
    assert!(ended.recv_timeout(WATCHDOG) != Err(RecvTimeoutError::Timeout), "{name} hangs");
    match thread.join() {
        Ok(outcome) => outcome.unwrap_or_else(|error| panic!("{name} failed: {error:?}")),
        Err(payload) => panic::resume_unwind(payload),
    }
}

/// Says so past the capture of output, which would hide it from a test that passes.
pub fn skipped(why: &str) {
    let line = format!("skipped {}: {why}\n", thread::current().name().unwrap_or("a case"));
    std::io::stderr().write_all(line.as_bytes()).expect("stderr is writable");
}

/// Runs `case` in a new process of this test alone, with `OUTBOARD_DEVICE` as given.
pub fn in_own_process<Run: Future<Output = Result<()>> + 'static>(
    test: &str,
    default_device: Option<&str>,
    case: fn() -> Run,
) {
    const IS_CHILD: &str = "OUTBOARD_TEST_CHILD";
    if env::var_os(IS_CHILD).is_some() {
        return watched("", case);
    }
    let mut child = Command::new(env::current_exe().expect("the test's own path"));
    child.args(["--exact", test]).env(IS_CHILD, "1").env_remove("OUTBOARD_DEVICE");
    child.envs(default_device.map(|spec| ("OUTBOARD_DEVICE", spec)));
    let output = child.output().expect("the test can start itself");
    let text = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && text.contains("1 passed"), "{}\n{text}", output.status);
}
