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
}
