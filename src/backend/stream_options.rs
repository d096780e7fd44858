//! Where a stream's work runs, and how urgently.

use crate::{Error, ErrorKind};

/// What [`Device::stream_with`](crate::Device::stream_with) takes. A device refuses a setting
/// that it cannot honour.
///
/// ```
/// # use outboard::{Device, Priority, StreamOptions};
/// # futures::executor::block_on(async {
/// let device = Device::open("emu?cores=8").await?;
/// let chores = device.stream_with(StreamOptions::new().shared_cores(2).priority(Priority::Low))?;
/// # outboard::Result::<()>::Ok(()) }).unwrap();
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
#[non_exhaustive]
pub struct StreamOptions {
    /// How many cores its work may use.
    pub cores: Cores,
    /// Which those are. Without this, the system chooses from moment to moment.
    pub affinity: Option<Affinity>,
    /// Whose work goes first when cores are short.
    pub priority: Priority,
}

/// The cores of a stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cores {
    /// All that no stream has to itself.
    #[default]
    All,
    /// So many, which other work uses too.
    Shared(usize),
    /// So many, which other work leaves alone until the stream is dropped.
    Exclusive(usize),
}

/// How a stream's cores lie in the machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Affinity {
    /// As close together as can be, to share caches.
    Compact,
    /// As far apart as can be, to have the most cache and memory bandwidth.
    Scatter,
}

/// Which of the work that is ready gets a core first. None is ever starved (rule 8).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Priority {
    /// After other work.
    Low,
    /// As work on no stream.
    #[default]
    Normal,
    /// Before other work.
    High,
}

impl StreamOptions {
    /// Those of [`Device::stream`](crate::Device::stream).
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives it cores of its own. At least one must remain for other work.
    pub fn exclusive_cores(self, count: usize) -> Self {
        Self { cores: Cores::Exclusive(count), ..self }
    }

    /// Keeps its launches to so many cores, without keeping others off them.
    pub fn shared_cores(self, count: usize) -> Self {
        Self { cores: Cores::Shared(count), ..self }
    }

    /// Ties its cores to particular processors.
    pub fn affinity(self, affinity: Affinity) -> Self {
        Self { affinity: Some(affinity), ..self }
    }

    /// Puts its work before or after other work.
    pub fn priority(self, priority: Priority) -> Self {
        Self { priority, ..self }
    }

    /// The other settings, if it has exclusive cores.
    pub(crate) fn beside_own_cores(self) -> Self {
        match self.cores {
            Cores::Exclusive(_) => Self { cores: Cores::All, ..self },
            _ => self,
        }
    }

    pub(crate) fn unsupported(&self, device: &str) -> Error {
        let cores = match self.cores {
            Cores::All => None,
            Cores::Shared(_) => Some("shared cores".to_owned()),
            Cores::Exclusive(_) => Some("cores of its own".to_owned()),
        };
        let affinity = self.affinity.map(|it| format!("the affinity `{it:?}`"));
        let priority = Some(self.priority).filter(|it| *it != Priority::Normal);
        let priority = priority.map(|it| format!("the priority `{it:?}`"));
        let settings =
            Vec::from_iter([cores, affinity, priority].into_iter().flatten()).join(" or ");
        Error::new(ErrorKind::Unsupported, format!("`{device}` cannot give a stream {settings}"))
    }
}

impl Cores {
    pub(crate) fn count(self) -> Option<usize> {
        match self {
            Self::All => None,
            Self::Shared(count) | Self::Exclusive(count) => Some(count),
        }
    }
}
