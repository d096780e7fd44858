//! What a `sim` spec can say.

use std::time::Duration;

use super::model::{LONGEST, Speeds};
use super::random::parse_number;
use crate::backend::{DeviceInfo, Spec};
use crate::{Error, ErrorKind, Result};

/// Fixed, like the cores, so that a seed means the same on every machine.
const DEFAULT_MEMORY: u64 = 16 << 30;
const DEFAULT_CORES: usize = 4;

pub(super) struct Options {
    pub info: DeviceInfo,
    pub seed: Option<u64>,
    pub speeds: Speeds,
    pub has_own_memory: bool,
    pub checks: Option<bool>,
}

impl Options {
    pub fn read(mut spec: Spec) -> Result<Self> {
        if spec.index() != 0 {
            let message = format!("there is no `sim:{}`; each `sim` is a new device", spec.index());
            return Err(Error::new(ErrorKind::Unavailable, message));
        }
        let seed = spec.take("seed", "a whole number", parse_number)?;
        let memory = DEFAULT_MEMORY.try_into().unwrap_or(usize::MAX);
        let mut info = DeviceInfo::new("sim", "simulated device", memory);
        info.cores = spec.take_count("cores", 4096)?.unwrap_or(DEFAULT_CORES);
        info.memory = spec.take_size("memory")?.unwrap_or(info.memory);
        info.local_memory = spec.take_size("local_memory")?.unwrap_or(info.local_memory);
        info.queue = spec.take_queue()?;
        info.runs_rust = take_switch(&mut spec, "runs_rust")?.unwrap_or(true);
        let has_own_memory = take_switch(&mut spec, "own_memory")?.unwrap_or(true);
        let checks = take_switch(&mut spec, "checks")?;
        let speeds = take_speeds(&mut spec)?;
        spec.finish()?;
        Ok(Self { info, seed, speeds, has_own_memory, checks })
    }
}

fn take_speeds(spec: &mut Spec) -> Result<Speeds> {
    let mut take_time = |name| spec.take(name, "a time such as 500ns, 5us, 1.5ms or 2s", time);
    let [latency, item, task] = [take_time("latency")?, take_time("item")?, take_time("task")?];
    let bandwidth =
        spec.take("bandwidth", "bytes a second, such as 16GB or 500MiB/s", |value| {
            Spec::size(value.trim_end_matches("/s")).filter(|bytes| *bytes > 0)
        })?;
    let speed = spec.take("speed", "a factor above 0, such as 0.5 or 2", |value| {
        value.trim_end_matches('x').parse().ok().filter(|it: &f64| it.is_normal() && *it > 0.0)
    })?;
    if [latency, item, task, speed].iter().all(Option::is_none) && bandwidth.is_none() {
        return Ok(Speeds::UNTIMED);
    }
    let (usual, speed) = (Speeds::TIMED, speed.unwrap_or(1.0));
    Ok(Speeds {
        latency: latency.unwrap_or(usual.latency),
        byte: bandwidth.map_or(usual.byte, |bytes| 1e9 / bytes as f64),
        item: item.unwrap_or(usual.item) / speed,
        task: task.unwrap_or(usual.task) / speed,
        is_timed: true,
    })
}

/// In nanoseconds, of which an item may take a fraction.
fn time(text: &str) -> Option<f64> {
    let nanos = Spec::nanoseconds(text)?;
    Duration::try_from_secs_f64(nanos / 1e9).is_ok_and(|time| time <= LONGEST).then_some(nanos)
}

fn take_switch(spec: &mut Spec, name: &'static str) -> Result<Option<bool>> {
    spec.take(name, "true or false", |value| match value {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    })
}
