//! The host as a device that nobody can name. It has each mirror's home, and runs the transfers
//! that involve no other device.

use std::sync::{Arc, LazyLock, OnceLock};

use futures::FutureExt;

use crate::Result;
use crate::backend::{self, Backend, Command, DeviceInfo, HostRun};
use crate::kernel::LaneWidth;
use crate::schedule::Scheduler;

/// A transfer up to this size is over before a thread could be woken for it (rule 3).
const BRIEF_BYTES: usize = 128 << 10;

static HOST: LazyLock<Arc<Scheduler>> = LazyLock::new(|| Scheduler::new(Box::<Host>::default()));

pub(super) fn host() -> &'static Arc<Scheduler> {
    &HOST
}

pub(crate) fn is_host(scheduler: &Arc<Scheduler>) -> bool {
    LazyLock::get(&HOST).is_some_and(|host| Arc::ptr_eq(host, scheduler))
}

#[derive(Default)]
struct Host {
    threads: OnceLock<Box<dyn Backend>>,
}

impl Host {
    /// A failure is not remembered: the limit on threads may have room next time.
    fn threads(&self) -> Result<&dyn Backend> {
        if let Some(threads) = self.threads.get() {
            return Ok(&**threads);
        }
        let opened = backend::open("emu").now_or_never().expect("`emu` opens without waiting")?;
        Ok(&**self.threads.get_or_init(|| opened))
    }
}

impl Backend for Host {
    fn info(&self) -> DeviceInfo {
        DeviceInfo::new("host", "the host", 0)
    }

    fn copies_strided(&self) -> bool {
        true
    }

    fn submit(&self, command: Command) {
        if command.operation().largest_region() <= BRIEF_BYTES {
            command.start().into_iter().for_each(|it| HostRun::run(it, LaneWidth::best()));
            return;
        }
        match self.threads() {
            Ok(threads) => threads.submit(command),
            Err(error) => command.fail(error),
        }
    }
}
