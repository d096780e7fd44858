//! Functions to offload, and ways to look at a test that fails.

use std::panic::{self, AssertUnwindSafe};
use std::process::Command;

use outboard::test::{Harness, Outcome};
use outboard::{Device, offload};

#[offload]
pub fn echo(number: u32) -> u32 {
    number
}

#[offload(kernel)]
pub fn add(amount: u32, y: &mut u32) {
    *y += amount;
}

#[offload(kernel, reduce = sum)]
pub fn total(x: &u32) -> u32 {
    *x
}

#[offload]
pub fn explode() {
    panic!("it exploded");
}

/// The report of a test that must fail.
#[track_caller]
pub fn report<Run>(harness: Harness, test: impl Fn(Device) -> Run + Send + 'static) -> String
where
    Run: Future<Output: Outcome> + 'static,
{
    let failure = panic::catch_unwind(AssertUnwindSafe(|| harness.run(test)));
    *failure.expect_err("the test passed").downcast().expect("a report is text")
}

#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from:\n{text}");
    }
}

/// Runs one test of this program, even an ignored one, in a process with these variables.
/// Returns whether it passed, and what it printed.
pub fn run_apart(test: &str, variables: &[(&str, &str)]) -> (bool, String) {
    let mut child = Command::new(std::env::current_exe().expect("the test's own path"));
    child.args(["--exact", test, "--include-ignored"]);
    for variable in ["OUTBOARD_SEED", "OUTBOARD_SEEDS", "OUTBOARD_REQUIRE", "RUST_BACKTRACE"] {
        child.env_remove(variable);
    }
    let output = child.envs(variables.iter().copied()).output().expect("the test can start itself");
    let text = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert_mentions(&text, &["running 1 test"]);
    (output.status.success(), text.into_owned())
}
