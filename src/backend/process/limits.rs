//! What a worker imposes on itself.

use std::{fs, io};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CpuSet, sched_setaffinity};

use super::entry::Setup;

pub fn impose(setup: &Setup) -> io::Result<()> {
    if setup.cpus != [0; _] {
        let mut cpus = CpuSet::new();
        let is_given = |cpu: &usize| setup.cpus[cpu / 8] >> (cpu % 8) & 1 == 1;
        (0..8 * setup.cpus.len()).filter(is_given).for_each(|cpu| cpus.set(cpu));
        sched_setaffinity(None, &cpus)?;
    }
    // If the machine runs out of memory, a worker is to go before its host.
    let _ = fs::write("/proc/self/oom_score_adj", "1000");
    let _ = rustix::thread::set_name(c"outboard-worker");
    // SAFETY: it installs no handler. Rust's runtime, which has not started, would do the same.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
    Ok(())
}

/// Allows so much private, writable memory beyond what the process has now. Buffers are shared
/// memory, and do not count.
pub fn limit_heap(heap: usize) -> io::Result<()> {
    let status = fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmData:"));
    let kilobytes = line.and_then(|line| line.trim_end_matches("kB").trim().parse::<u64>().ok());
    let used = kilobytes.ok_or_else(|| io::Error::other("the size of its heap is unknown"))? << 10;
    set_limit(used.saturating_add(heap as u64))
}

/// Makes room for memory that is not the calls' own.
pub fn raise_heap_limit(bytes: usize) -> io::Result<()> {
    let limit = getrlimit(Resource::Data).current;
    limit.map_or(Ok(()), |limit| set_limit(limit.saturating_add(bytes as u64)))
}

fn set_limit(bytes: u64) -> io::Result<()> {
    let maximum = getrlimit(Resource::Data).maximum;
    let current = Some(maximum.map_or(bytes, |maximum| maximum.min(bytes)));
    Ok(setrlimit(Resource::Data, Rlimit { current, maximum })?)
}
