//! A whole backend: two threads that work in the host's memory. `cargo test -p two-threads` runs
//! the conformance suite on it.

use std::sync::mpsc::{Sender, channel};
use std::thread;

use outboard::backend::{Command, HostRun, Spec, WorkKind};
use outboard::kernel::LaneWidth;
use outboard::{Backend, DeviceInfo, Error, ErrorKind, Result};

#[cfg(test)]
outboard::test::conformance!("two-threads", open);

/// Opens `two-threads`, or `two-threads?memory=1GiB&queue=64`, for
/// [`Device::from_backend`](outboard::Device::from_backend).
pub async fn open(spec: &str) -> Result<Box<dyn Backend>> {
    let mut spec = Spec::parse(spec)?;
    let memory = spec.take_size("memory")?.unwrap_or(1 << 30);
    let mut info = DeviceInfo::new("two-threads", "two host threads", memory);
    info.queue = spec.take_queue()?;
    spec.finish()?;
    Ok(Box::new(TwoThreads { info, plain_rust: start_thread()?, the_rest: start_thread()? }))
}

struct TwoThreads {
    info: DeviceInfo,
    /// Plain Rust may block for long, and must not hold up kernels and transfers (rule 8).
    plain_rust: Sender<Command>,
    the_rest: Sender<Command>,
}

impl Backend for TwoThreads {
    fn info(&self) -> DeviceInfo {
        self.info.clone()
    }

    fn submit(&self, command: Command) {
        let thread = match command.kind() {
            WorkKind::Task | WorkKind::Parallel => &self.plain_rust,
            _ => &self.the_rest,
        };
        // A command that is dropped fails as `DeviceLost`, so nobody waits for ever.
        let _ = thread.send(command);
    }
}

/// The thread ends when the backend, and with it the sender, is dropped.
fn start_thread() -> Result<Sender<Command>> {
    let (sender, commands) = channel::<Command>();
    let work = move || {
        // `start` ends a command that was cancelled, or whose input is poisoned.
        for running in commands.into_iter().filter_map(Command::start) {
            HostRun::run(running, LaneWidth::best());
        }
    };
    match thread::Builder::new().spawn(work) {
        Ok(_) => Ok(sender),
        Err(error) => Err(Error::new(ErrorKind::Unavailable, format!("has no thread: {error}"))),
    }
}
