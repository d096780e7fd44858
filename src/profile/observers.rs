//! Who is watching one device.

use std::fmt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Weak};

use super::clock::VirtualClock;
#[cfg(feature = "metrics")]
use super::metrics::Metrics;
use super::sampling::{Sampler, Ticket};
use super::switch::Interest;
use super::{DeviceName, Launch, Profile, environment};
use crate::support::lock;

pub(super) type Callback = dyn Fn(&Launch) + Send + Sync;

/// Keeps a function of [`Device::on_launch`](crate::Device::on_launch) installed. Once it is
/// dropped, only calls that have already begun go on.
#[must_use = "dropping a hook removes it"]
pub struct Hook(#[allow(dead_code, reason = "held for their drop")] (Arc<Callback>, Interest));

impl fmt::Debug for Hook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hook").finish_non_exhaustive()
    }
}

pub(crate) struct Observers {
    pub name: Arc<DeviceName>,
    pub(super) clock: Option<VirtualClock>,
    has_any: AtomicBool,
    list: Mutex<List>,
    #[cfg(feature = "metrics")]
    pub metrics: std::sync::OnceLock<Arc<Metrics>>,
}

#[derive(Default)]
struct List {
    samplers: Vec<Arc<Sampler>>,
    hooks: Vec<Weak<Callback>>,
    is_closed: bool,
}

impl Observers {
    pub fn new(number: u32, spec: String, clock: Option<VirtualClock>) -> Self {
        Self {
            name: Arc::new(DeviceName { number, spec }),
            clock,
            has_any: AtomicBool::new(false),
            list: Mutex::default(),
            #[cfg(feature = "metrics")]
            metrics: std::sync::OnceLock::new(),
        }
    }

    pub fn profile(&self, stream: Option<u32>, samples: usize) -> Profile {
        let profile = Profile::new(stream, samples);
        self.with_list(|list| match list.is_closed {
            true => profile.stop(),
            false => list.samplers.push(profile.sampler()),
        });
        profile
    }

    pub fn hook(&self, callback: impl Fn(&Launch) + Send + Sync + 'static) -> Hook {
        let callback: Arc<Callback> = Arc::new(callback);
        self.with_list(|list| list.hooks.push(Arc::downgrade(&callback)));
        Hook((callback, Interest::new()))
    }

    /// No operation will follow, so the profiles can end.
    pub fn close(&self) {
        let samplers = self.with_list(|list| {
            list.is_closed = true;
            std::mem::take(&mut list.samplers)
        });
        samplers.iter().for_each(|sampler| sampler.stop());
    }

    /// Whether somebody would miss the nodes of a graph if they ran as one operation.
    pub fn see_every_node(&self) -> bool {
        environment::outputs().is_some() || self.with_list(|list| list.has_any())
    }

    /// Those who want a new operation on this stream, if any do.
    pub(super) fn enrol(
        &self,
        stream: Option<u32>,
        is_tentative: bool,
    ) -> Option<(Vec<Ticket>, Vec<Weak<Callback>>)> {
        self.has_any.load(Relaxed).then(|| {
            self.with_list(|list| {
                let tickets = list.samplers.iter().filter_map(|it| it.ticket(stream, is_tentative));
                (tickets.collect(), list.hooks.clone())
            })
        })
    }

    fn with_list<R>(&self, act: impl FnOnce(&mut List) -> R) -> R {
        let mut list = lock(&self.list);
        list.samplers.retain(|sampler| sampler.is_sampling());
        list.hooks.retain(|hook| hook.strong_count() > 0);
        let result = act(&mut list);
        self.has_any.store(list.has_any(), Relaxed);
        result
    }
}

impl List {
    fn has_any(&self) -> bool {
        !self.samplers.is_empty() || !self.hooks.is_empty()
    }
}
