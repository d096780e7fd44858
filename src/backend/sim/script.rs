//! What a test has asked to happen to operations of a label or a name.

use std::task::Waker;
use std::time::Duration;

use slab::Slab;

use super::job::Job;
use crate::ErrorKind;
use crate::error::Origin;

#[derive(Default)]
pub(super) struct Script {
    pub holds: Slab<Hold>,
    pub failures: Vec<(String, ErrorKind)>,
    pub latencies: Vec<(String, Duration)>,
}

#[derive(Default)]
pub(super) struct Hold {
    pub label: String,
    pub is_open: bool,
    pub arrivals: usize,
    pub jobs: Vec<Job>,
    pub watchers: Vec<Waker>,
}

fn is_meant(origin: &Origin, label: &str) -> bool {
    origin.label.as_deref() == Some(label) || origin.name == label
}

impl Script {
    pub fn closed_gate(&mut self, origin: &Origin) -> Option<&mut Hold> {
        let mut holds = self.holds.iter_mut().map(|(_, hold)| hold);
        holds.find(|hold| !hold.is_open && is_meant(origin, &hold.label))
    }

    pub fn take_failure(&mut self, origin: &Origin) -> Option<ErrorKind> {
        let first = self.failures.iter().position(|(label, _)| is_meant(origin, label))?;
        Some(self.failures.remove(first).1)
    }

    /// The latest that was given.
    pub fn latency(&self, origin: &Origin) -> Option<Duration> {
        self.latencies.iter().rfind(|(label, _)| is_meant(origin, label)).map(|(_, time)| *time)
    }
}
