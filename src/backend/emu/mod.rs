//! The emulated many-core device: host threads and SIMD lanes, in the host's memory.

mod affinity;
mod crew;
mod gang;
mod hatch;
mod idle;
mod options;
mod queue;
mod registers;
mod seats;
mod standby;
mod system;
mod worker;

use std::sync::Arc;

use async_trait::async_trait;

use super::{
    Backend, BuiltIn, Command, Controlled, Cores, Counted, DeviceInfo, Spec, StreamOptions, Streams,
};
use crate::Result;
use crate::kernel::LaneWidth;
use crew::Crew;
use options::Options;
#[cfg(all(feature = "process", target_os = "linux"))]
pub(super) use {affinity::take_cpus, crew::STACK};

pub(super) struct Emu {
    info: DeviceInfo,
    crew: Arc<Crew>,
}

impl Emu {
    pub fn open(spec: Spec) -> Result<Self> {
        let options = Options::read(spec)?;
        Ok(Self { crew: Crew::start(&options)?, info: options.info })
    }

    /// Runs a launch that has no successors, starting on this thread.
    #[cfg(all(feature = "process", target_os = "linux"))]
    pub fn launch_here(&self, command: Command) {
        worker::lead_as_guest(&self.crew, command);
    }

    pub fn default_info() -> DeviceInfo {
        Options::default().info
    }
}

#[async_trait]
impl Backend for Emu {
    fn info(&self) -> DeviceInfo {
        self.info.clone()
    }

    fn submit(&self, command: Command) {
        self.crew.submit(command);
    }

    fn copies_strided(&self) -> bool {
        true
    }

    fn built_in(&self) -> &dyn BuiltIn {
        self
    }

    fn counted(&self) -> Option<&dyn Counted> {
        Some(&*self.crew.meter)
    }

    fn controlled(&self) -> Option<&dyn Controlled> {
        Some(self)
    }

    fn hurry(&self) {
        self.crew.hurry();
    }

    fn streams(&self) -> Option<&dyn Streams> {
        Some(self)
    }

    async fn close(&self) -> Result<()> {
        self.crew.dismiss();
        Ok(())
    }
}

impl Streams for Emu {
    fn arrange(&self, number: u32, options: StreamOptions) -> Result<Box<dyn Send + Sync>> {
        let own = match options.cores {
            Cores::Exclusive(cores) => Some(self.crew.reserve(cores)?),
            _ => None,
        };
        let asks_more = options.beside_own_cores() != StreamOptions::new();
        let arranged = asks_more.then(|| self.crew.arrange(number, options));
        Ok(Box::new((own, arranged.transpose()?)))
    }
}

impl BuiltIn for Emu {
    fn host_lanes(&self) -> Option<LaneWidth> {
        Some(self.crew.width.load())
    }
}

impl Drop for Emu {
    fn drop(&mut self) {
        self.crew.dismiss();
    }
}
