//! Backends that stand in for an accelerator's abilities, written with the public trait alone.
//!
//! | Spec | Ability |
//! |---|---|
//! | `mock-discrete` | memory of its own; runs only kernels |
//! | `mock-queued` | in-order queues that resolve waits themselves |
//! | `mock-discrete-queued` | both, as a GPU has |

mod memory;
mod queues;

use std::alloc::Layout;

use outboard::backend::{Allocation, Command, HostRun, OwnMemory, Position, Queues, Spec};
use outboard::kernel::LaneWidth;
use outboard::{Backend, DeviceInfo, Result};

pub struct Mock {
    info: DeviceInfo,
    is_discrete: bool,
    shows_queues: bool,
    queues: queues::InOrderQueues,
}

impl Mock {
    pub fn open(text: &str) -> Result<Self> {
        let mut spec = Spec::parse(text)?;
        let [is_discrete, shows_queues] = ["discrete", "queued"].map(|it| spec.kind().contains(it));
        let memory = spec.take_size("memory")?.unwrap_or(1 << 30);
        let mut info = DeviceInfo::new(spec.kind(), "mock device", memory);
        info.queue = spec.take_queue()?;
        info.runs_rust = !is_discrete;
        spec.finish()?;
        let run = if is_discrete { memory::run } else { run_in_host_memory };
        Ok(Self { info, is_discrete, shows_queues, queues: queues::InOrderQueues::new(run) })
    }
}

impl Backend for Mock {
    fn info(&self) -> DeviceInfo {
        self.info.clone()
    }

    fn submit(&self, command: Command) {
        self.queues.push(command, &[]);
    }

    fn own_memory(&self) -> Option<&dyn OwnMemory> {
        self.is_discrete.then_some(self)
    }

    fn queues(&self) -> Option<&dyn Queues> {
        self.shows_queues.then_some(self)
    }
}

impl OwnMemory for Mock {
    fn allocate(&self, layout: Layout) -> Result<Allocation> {
        Ok(Box::new(memory::Block::new(layout)))
    }
}

// SAFETY: a queue's thread waits for the positions in `after` before each command, run or not.
unsafe impl Queues for Mock {
    fn enqueue(&self, command: Command, after: &[Position]) -> Position {
        self.queues.push(command, after)
    }
}

fn run_in_host_memory(command: Command, about_to_end: &dyn Fn()) {
    let Some(run) = command.start().and_then(|running| HostRun::new(running, LaneWidth::best(), 1))
    else {
        return;
    };
    // SAFETY: each unit comes up once, on this thread alone, and the outcome is theirs.
    unsafe {
        let outcome = (0..run.units()).try_for_each(|unit| run.execute(0, unit..unit + 1));
        run.end(outcome, about_to_end);
    }
}
