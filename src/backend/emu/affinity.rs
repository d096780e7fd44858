//! Ties the work of a device or a stream to some of the host's processors.
//!
//! No thread belongs to a stream. Whichever runs its work moves there first, and back after.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard};

use crate::backend::{Affinity, Command, Spec};
use crate::{Error, ErrorKind, Result};

/// Where the system says that one of its processors is.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Processor {
    package: usize,
    /// The last level of cache.
    cache: usize,
    core: usize,
    number: usize,
}

struct Tie {
    processors: Arc<[usize]>,
    is_exclusive: bool,
}

pub(super) struct Ties {
    /// The device's own processors, if its spec names any.
    cpus: Option<Arc<[usize]>>,
    /// By the number of the stream.
    streams: Mutex<HashMap<u32, Tie>>,
}

thread_local! {
    /// Where this thread may run, while it is away on a stream's processors.
    static OWN: RefCell<Option<Vec<usize>>> = const { RefCell::new(None) };
    /// Where it could run before its device kept it to its `cpus`.
    static UNCONFINED: RefCell<Option<Vec<usize>>> = const { RefCell::new(None) };
}

/// Takes the option `cpus`, and gives each processor once, in order.
pub(crate) fn take_cpus(spec: &mut Spec) -> Result<Option<Vec<usize>>> {
    spec.take("cpus", "a list such as 0-3,6 of CPUs that this process may use", |list| {
        let (allowed, mut cpus) = (system::allowed()?, BTreeSet::new());
        for part in list.split([',', '+']) {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let [first, last] = [first, last].map(|it| it.trim().parse::<usize>().ok());
            for cpu in Some(first?..=last?).filter(|it| !it.is_empty())? {
                allowed.contains(&cpu).then(|| cpus.insert(cpu))?;
            }
        }
        Some(Vec::from_iter(cpus))
    })
}

impl Ties {
    pub fn within(cpus: Option<&[usize]>) -> Self {
        Self { cpus: cpus.map(Arc::from), streams: Mutex::default() }
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<u32, Tie>> {
        crate::support::lock(&self.streams)
    }

    /// Takes the processors that other streams use least.
    pub fn add(&self, stream: u32, count: usize, how: Affinity, is_exclusive: bool) -> Result<()> {
        let unknown = "cannot give a stream an affinity: this system does not let threads be tied";
        let allowed = self.cpus.as_deref().map(Vec::from).or_else(system::allowed);
        let allowed = allowed.ok_or_else(|| Error::new(ErrorKind::Unsupported, unknown))?;
        let mut order = in_order(allowed.into_iter().map(locate).collect(), how);
        let mut ties = self.lock();
        order.sort_by_cached_key(|number| {
            let users = || ties.values().filter(|tie| tie.processors.contains(number));
            (users().filter(|tie| tie.is_exclusive).count(), users().count())
        });
        order.truncate(count);
        ties.insert(stream, Tie { processors: order.into(), is_exclusive });
        Ok(())
    }

    pub fn remove(&self, stream: u32) {
        self.lock().remove(&stream);
    }

    /// Moves this thread to the processors of the command's stream, and says whether it has.
    #[cold]
    pub fn enter(&self, command: &Command) -> bool {
        let tie =
            command.stream().and_then(|(it, _)| Some(self.lock().get(&it)?.processors.clone()));
        let Some((processors, own)) = tie.zip(system::allowed()) else { return false };
        OWN.set(Some(own));
        system::allow(&processors);
        true
    }

    /// What a thread that this one starts for the device is to do first. It inherits this one's
    /// processors, which may be those of a stream or of another device.
    pub fn for_new_thread(&self) -> impl FnOnce() + Send + use<> {
        let copy = |kept: &RefCell<Option<Vec<usize>>>| kept.borrow().clone();
        let own = [&UNCONFINED, &OWN].into_iter().find_map(|it| it.try_with(copy).ok()?);
        let cpus = self.cpus.clone();
        move || {
            own.into_iter().for_each(|own| system::allow(&own));
            if let Some(cpus) = cpus {
                UNCONFINED.set(system::allowed());
                system::allow(&cpus);
            }
        }
    }
}

#[cold]
pub(super) fn leave() {
    OWN.take().into_iter().for_each(|own| system::allow(&own));
}

/// A system that does not say has one package and cache, and a core for each processor.
fn locate(number: usize) -> Processor {
    let read = |file: &str| {
        let text = std::fs::read_to_string(format!("/sys/devices/system/cpu/cpu{number}/{file}"));
        text.ok()?.trim().parse().ok()
    };
    Processor {
        package: read("topology/physical_package_id").unwrap_or(0),
        cache: read("cache/index3/id").unwrap_or(0),
        core: read("topology/core_id").unwrap_or(number),
        number,
    }
}

/// The numbers of the processors, in the order in which a stream takes them.
fn in_order(mut processors: Vec<Processor>, how: Affinity) -> Vec<usize> {
    processors.sort_unstable();
    // Each one's place in its core, its core's in its cache, and so on up.
    let mut places = vec![[0; 4]; processors.len()];
    for (at, [earlier, this]) in processors.array_windows().enumerate() {
        let [thread, core, cache, package] = places[at];
        places[at + 1] = match () {
            () if this.package != earlier.package => [0, 0, 0, package + 1],
            () if this.cache != earlier.cache => [0, 0, cache + 1, package],
            () if this.core != earlier.core => [0, core + 1, cache, package],
            () => [thread + 1, core, cache, package],
        };
    }
    let mut order = Vec::from_iter(places.into_iter().zip(processors.iter().map(|it| it.number)));
    if how == Affinity::Scatter {
        order.sort_unstable();
    }
    order.into_iter().map(|(_, number)| number).collect()
}

#[cfg(target_os = "linux")]
mod system {
    use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

    pub fn allowed() -> Option<Vec<usize>> {
        let set = sched_getaffinity(None).ok()?;
        Some((0..CpuSet::MAX_CPU).filter(|number| set.is_set(*number)).collect())
    }

    /// If they have all been taken from the process since, the thread stays where it is.
    pub fn allow(processors: &[usize]) {
        let mut set = CpuSet::new();
        processors.iter().for_each(|number| set.set(*number));
        let _ = sched_setaffinity(None, &set);
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    pub fn allowed() -> Option<Vec<usize>> {
        None
    }

    pub fn allow(_: &[usize]) {}
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compact_fills_a_core_first_and_scatter_last() {
        // As Linux numbers them: two packages of two cores, and then each core's second thread.
        let of = |number| Processor { package: number / 2 % 2, cache: 0, core: number % 2, number };
        let order = |how| in_order((0..8).map(of).collect(), how);
        assert_eq!(order(Affinity::Compact), [0, 4, 1, 5, 2, 6, 3, 7]);
        assert_eq!(order(Affinity::Scatter), [0, 2, 1, 3, 4, 6, 5, 7]);
    }
}
