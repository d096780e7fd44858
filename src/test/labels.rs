//! Labels in a test's script that no operation has, such as misspelt ones.
//!
//! They are judged over all the test's devices and runs: a pool sends an operation to just one of
//! its devices, some seed may cancel it before it gets to any, and only a fault may lead to it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::backend::sim::Machine;

#[derive(Default)]
pub(super) struct Labels {
    /// Each with the call that gave it.
    scripted: BTreeMap<String, &'static str>,
    met: BTreeSet<String>,
    is_incomplete: bool,
}

impl Labels {
    /// Adds those of a run that is over. Unless it `is_plain`, it may have been cut short.
    pub fn add(&mut self, machines: &[Arc<Machine>], is_plain: bool) {
        for machine in machines {
            if is_plain {
                self.scripted.extend(machine.scripted_labels());
            }
            match machine.labels_met() {
                Some(met) => self.met.extend(met),
                None => self.is_incomplete = true,
            }
        }
    }

    /// A run has been left out, which might have met any label.
    pub fn miss_a_run(&mut self) {
        self.is_incomplete = true;
    }

    pub fn check(&self) -> Result<(), String> {
        let unmet = self.scripted.iter().find(|(label, _)| !self.met.contains(*label));
        let Some((label, call)) = unmet.filter(|_| !self.is_incomplete) else { return Ok(()) };
        Err(format!(
            "`{call}({label:?}, ..)` did nothing: no operation with that label or name reached a \
             `sim` device. Those that did are {:?}",
            Vec::from_iter(&self.met)
        ))
    }
}
