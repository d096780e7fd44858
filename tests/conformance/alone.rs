//! Runs a case that depends on the whole process in one of its own.

use std::env;
use std::process::Command;

use outboard::Result;

use crate::harness::watched;

/// Makes a test of each case, which is given the value of `OUTBOARD_DEVICE`.
macro_rules! alone {
    ($($case:ident: $default_device:expr),+ $(,)?) => {
        mod alone {
            $(#[test]
            fn $case() {
                let (_, name) = concat!(module_path!(), "::", stringify!($case)).split_once("::").unwrap();
                crate::alone::in_own_process(name, $default_device, super::$case);
            })+
        }
    };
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
