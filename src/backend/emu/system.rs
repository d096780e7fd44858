//! What the system says of the host.

use std::fs::{self, File};
use std::io::Read;
use std::sync::LazyLock;

#[cfg(target_os = "linux")]
pub(super) fn memory() -> usize {
    let system = rustix::system::sysinfo();
    let ram = (system.totalram as usize).saturating_mul(system.mem_unit as usize);
    // In a container, going past this is not an error but the end of the process.
    let limit = fs::read_to_string("/sys/fs/cgroup/memory.max").unwrap_or_default();
    limit.trim().parse().map_or(ram, |limit: usize| limit.min(ram))
}

/// The allocator sets the limit.
#[cfg(not(target_os = "linux"))]
pub(super) fn memory() -> usize {
    isize::MAX as usize
}

/// The highest rate, or without frequency scaling the present one.
pub(super) fn clock_mhz() -> Option<u32> {
    static RATE: LazyLock<Option<u32>> = LazyLock::new(|| highest_mhz().or_else(present_mhz));
    *RATE
}

fn highest_mhz() -> Option<u32> {
    let khz = fs::read_to_string("/sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq").ok()?;
    Some(khz.trim().parse::<u32>().ok()? / 1000)
}

fn present_mhz() -> Option<u32> {
    // The kernel writes out only as many processors as are read.
    let mut first = [0; 512];
    File::open("/proc/cpuinfo").ok()?.read_exact(&mut first).ok()?;
    let line = str::from_utf8(&first).ok()?.lines().find(|line| line.starts_with("cpu MHz"))?;
    Some(line.split_once(':')?.1.trim().parse::<f64>().ok()?.round() as u32)
}
