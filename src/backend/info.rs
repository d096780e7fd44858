use crate::{Error, ErrorKind, Result};

/// What a device is and can do.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// The spec that opens such a device, without options: `emu`, `cuda:0`.
    pub spec: String,
    /// A name for people.
    pub name: String,
    /// Cores, or a GPU's multiprocessors.
    pub cores: usize,
    /// The warps that one group may span.
    pub warps: usize,
    /// The items that one warp runs in lock step.
    pub lanes: usize,
    /// The cores' clock rate in MHz, if the driver or the system gives it.
    pub clock_mhz: Option<u32>,
    /// Global memory, in bytes: the most that buffers may hold together.
    pub memory: usize,
    /// The local memory that one group may use, in bytes.
    pub local_memory: usize,
    /// Whether tasks and `parallel` functions run here. Kernels run everywhere.
    pub runs_rust: bool,
    /// The most operations that the device holds at once.
    pub queue: usize,
}

impl DeviceInfo {
    /// Deep enough for a burst of signals, and about 60 MB when full.
    pub(crate) const DEFAULT_QUEUE: usize = 1 << 17;

    /// A one-core CPU device, as a starting point for a backend's own figures.
    pub fn new(spec: impl Into<String>, name: impl Into<String>, memory: usize) -> Self {
        Self {
            spec: spec.into(),
            name: name.into(),
            cores: 1,
            warps: 1024,
            lanes: 1,
            clock_mhz: None,
            memory,
            local_memory: 64 << 10,
            runs_rust: true,
            queue: Self::DEFAULT_QUEUE,
        }
    }

    /// The most items that one group may have.
    pub fn max_group_size(&self) -> usize {
        self.warps.saturating_mul(self.lanes)
    }

    /// How groups of `group_size` items share a core, or why they do not fit one.
    pub fn occupancy(&self, group_size: usize) -> Result<Occupancy> {
        let most = self.max_group_size();
        if group_size == 0 {
            return Err(Error::invalid("a group has at least one item"));
        }
        if group_size > most {
            let message = format!(
                "a group of {group_size} items is past the {most} that `{}` allows",
                self.spec
            );
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        let warps_per_group = group_size.div_ceil(self.lanes);
        let groups_per_core = self.warps / warps_per_group;
        Ok(Occupancy {
            warps_per_group,
            groups_per_core,
            local_memory_per_group: self.local_memory / groups_per_core,
        })
    }
}

/// How groups of one size share a core, from [`DeviceInfo::occupancy`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Occupancy {
    /// The warps that one group takes, the last perhaps in part.
    pub warps_per_group: usize,
    /// How many groups [`DeviceInfo::warps`] hold at once.
    pub groups_per_core: usize,
    /// The local memory that this leaves each of them, in bytes. A group may use more, up to
    /// [`DeviceInfo::local_memory`], and fewer groups then run at once.
    pub local_memory_per_group: usize,
}
