//! Tasks and steps that the cases share.

use std::fmt::{Debug, Display};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use outboard::{Device, Error, ErrorKind, Result, offload};
use rustix::process::{Pid, Signal, kill_process};

/// Far longer than anything takes on a crowded machine.
const PATIENCE: Duration = Duration::from_secs(60);
const IS_ALONE: &str = "OUTBOARD_TEST_ALONE";

#[offload]
pub fn pid() -> u32 {
    std::process::id()
}

#[offload]
pub fn abort() {
    std::process::abort();
}

#[offload]
pub fn wait_at(gate: PathBuf, count: &mut [u32]) {
    count[0] += 1;
    pass(&gate);
}

/// Says which process has come, and waits for the gate to go. It ignores cancellation.
pub fn pass(gate: &Path) {
    fs::write(gate.join(std::process::id().to_string()), "").unwrap();
    eventually(|| !gate.exists());
}

/// Dropping it lets everybody through.
pub struct Gate(tempfile::TempDir);

impl Gate {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self) -> PathBuf {
        self.0.path().to_owned()
    }

    /// Waits for a process to come.
    pub fn arrival(&self) -> u32 {
        let first = || numbers_in(self.0.path()).pop();
        eventually(|| first().is_some());
        first().unwrap()
    }
}

/// For what another process does, which has no other way to say so.
#[track_caller]
pub fn eventually(mut is_so: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_so() {
        assert!(began.elapsed() < PATIENCE, "it has not happened");
        thread::park_timeout(Duration::from_millis(1));
    }
}

pub fn numbers_in(directory: impl AsRef<Path>) -> Vec<u32> {
    let entries = fs::read_dir(directory).unwrap().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// The state and the parent of a process that exists.
pub fn status_of(pid: u32) -> Option<(char, u32)> {
    let line = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = line.rsplit_once(") ")?.1.split(' ');
    Some((fields.next()?.parse().ok()?, fields.next()?.parse().ok()?))
}

/// Zombies too.
pub fn children() -> Vec<u32> {
    let is_child = |pid: &u32| status_of(*pid).is_some_and(|it| it.1 == std::process::id());
    numbers_in("/proc").into_iter().filter(is_child).collect()
}

pub fn signal(pid: u32, signal: Signal) -> bool {
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).is_ok()
}

/// A device of one worker, whose output is of no interest.
pub async fn open(options: &str) -> Result<Device> {
    Device::open(format!("process?workers=1&output=discard&{options}")).await
}

#[track_caller]
pub fn fails<T: Debug>(result: Result<T>, kind: ErrorKind, parts: &[&str]) -> Error {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert_mentions(&error, parts);
    error
}

#[track_caller]
pub fn assert_mentions(text: impl Display, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from: {text}");
    }
}

/// The command that runs the current test in a process of its own, unless this is that process.
pub fn command_alone() -> Option<Command> {
    let mut command = Command::new(env::current_exe().unwrap());
    let test = thread::current().name().expect("a test's thread has its name").to_owned();
    command.args(["--exact", &test, "--nocapture", "--include-ignored"]).env(IS_ALONE, "1");
    env::var_os(IS_ALONE).is_none().then_some(command)
}

/// Runs `case` in a process of its own, and there gives `None`; here, its stdout and stderr.
pub fn alone(
    prepare: impl FnOnce(&mut Command) -> &mut Command,
    case: impl Future<Output = Result<()>>,
) -> Option<[String; 2]> {
    let Some(mut command) = command_alone() else {
        futures::executor::block_on(case).unwrap();
        return None;
    };
    let output = prepare(&mut command).output().unwrap();
    let [out, err] =
        [output.stdout, output.stderr].map(|it| String::from_utf8_lossy(&it).into_owned());
    assert!(output.status.success() && out.contains("1 passed"), "{}\n{out}\n{err}", output.status);
    Some([out, err])
}
