//! What an `emu` spec can say.

use std::num::NonZero;
use std::thread::available_parallelism;

use super::affinity::take_cpus;
use super::crew::STACK;
use super::system::{clock_mhz, memory};
use crate::backend::{DeviceInfo, Spec};
use crate::kernel::LaneWidth;
use crate::profile::Counting;
use crate::{Error, ErrorKind, Result};

pub(super) const MOST_CORES: usize = 4096;

/// What GPUs allow, so that a group that fits here fits there.
const DEFAULT_GROUP_SIZE: usize = 1024;

/// A few threads saturate the memory bus.
const DEFAULT_CHANNELS: usize = 8;

pub(super) struct Options {
    pub info: DeviceInfo,
    pub width: LaneWidth,
    /// How many threads `cpus`, affinity and the cgroup let run at once.
    pub host_threads: usize,
    pub cpus: Option<Vec<usize>>,
    pub stack: usize,
    pub channels: usize,
    pub counting: Counting,
}

impl Default for Options {
    fn default() -> Self {
        let host_threads = available_parallelism().map_or(1, NonZero::get);
        let info = DeviceInfo { clock_mhz: clock_mhz(), ..DeviceInfo::new("emu", "", memory()) };
        let width = LaneWidth::best();
        let (cpus, stack, counting) = (None, STACK, Counting::Off);
        let mut options = Self { info, width, host_threads, cpus, stack, channels: 0, counting };
        options.set_cores(host_threads);
        options.set_width(width);
        options
    }
}

impl Options {
    pub fn read(mut spec: Spec) -> Result<Self> {
        if spec.index() != 0 {
            let message = format!("there is no `emu:{}`; each `emu` is a new device", spec.index());
            return Err(Error::new(ErrorKind::Unavailable, message));
        }
        let mut options = Self::default();
        if let Some(cpus) = take_cpus(&mut spec)? {
            options.host_threads = options.host_threads.min(cpus.len());
            options.set_cores(options.host_threads);
            options.cpus = Some(cpus);
        }
        options.stack = take_stack(&mut spec, options.info.memory)?;
        if let Some(cores) = spec.take_count("cores", MOST_CORES)? {
            options.set_cores(cores);
        }
        if let Some(width) = take_width(&mut spec)? {
            options.set_width(width);
        }
        let Self { info, channels, .. } = &mut options;
        info.warps = spec.take_count("warps", 1 << 16)?.unwrap_or(info.warps);
        info.memory = spec.take_size("memory")?.unwrap_or(info.memory);
        info.local_memory = spec.take_size("local_memory")?.unwrap_or(info.local_memory);
        *channels = spec.take_count("channels", MOST_CORES)?.unwrap_or(*channels);
        info.queue = spec.take_queue()?;
        options.counting = take_counting(&mut spec)?.unwrap_or_default();
        spec.finish()?;
        Ok(options)
    }

    fn set_cores(&mut self, cores: usize) {
        self.info.cores = cores;
        self.channels = cores.min(self.host_threads).min(DEFAULT_CHANNELS);
    }

    fn set_width(&mut self, width: LaneWidth) {
        self.width = width;
        self.info.name = format!("emulated many-core device ({} lanes)", width.name());
        self.info.lanes = width.lanes();
        self.info.warps = DEFAULT_GROUP_SIZE / width.lanes();
    }
}

/// Never less than the default, which kernels count on: an overflow would abort the host.
fn take_stack(spec: &mut Spec, host_memory: usize) -> Result<usize> {
    let fits = |value: &str| Spec::size(value).filter(|size| *size <= host_memory);
    let stack = spec.take("stack", "a size such as 64MiB, within the host's memory", fits)?;
    Ok(stack.unwrap_or(STACK).max(STACK))
}

fn take_counting(spec: &mut Spec) -> Result<Option<Counting>> {
    spec.take("count", "off, work or branches", |value| match value {
        "off" => Some(Counting::Off),
        "work" => Some(Counting::Work),
        "branches" => Some(Counting::Branches),
        _ => None,
    })
}

/// The widest with no more lanes than a power of two; of equals, the fastest.
pub(super) fn width_within(most: usize) -> Option<LaneWidth> {
    let fits = |width: &LaneWidth| most.is_power_of_two() && width.lanes() <= most;
    LaneWidth::available().into_iter().filter(fits).max_by_key(|width| width.lanes())
}

fn take_width(spec: &mut Spec) -> Result<Option<LaneWidth>> {
    let available = LaneWidth::available();
    let names: Vec<_> = available.iter().map(|width| width.name()).collect();
    let expected = format_args!("a power of two, or on this host one of {}", names.join(", "));
    spec.take("lanes", expected, |value| {
        let name = value.replace(['-', '_'], "");
        let named = available.iter().copied().find(|width| width.name() == name);
        named.or_else(|| width_within(value.parse().ok()?))
    })
}
