//! Dumping a launch's data, within its own turn.
//!
//! A dumped launch has its inputs written once all its predecessors are done. Only then does its
//! device get it, and it is finished only when its outputs have been written too. It is never
//! fused, and nothing is enqueued behind it. So its ranges are its own throughout (rule 2), and no
//! other operation takes a place in any order on its account.
//!
//! While its inputs are read it is `DUMPING`. It has not started, so dropping it changes nothing
//! (rule 4); but it keeps its payload and its place in its buffers' order, as if it had.

mod arrays;
mod npy;
mod reading;
mod writers;

use std::sync::{Arc, Mutex, MutexGuard};

use arrays::Arrays;
pub(crate) use npy::RustType;

use super::finish::give_to_device;
use super::ready::{Next, Ready};
use super::{Op, Plan, State};
use crate::profile::dump::{self, Folder, Sink};
use crate::support::lock;
use crate::support::sync::{AcqRel, Acquire, Relaxed};

/// What a plan has if it was made while a dump was on, and keeps if one chooses it.
#[derive(Default)]
pub(crate) struct Dumped {
    pub arrays: Arrays,
    /// For a graph's node, each of whose runs is numbered when its turn comes.
    choosers: Vec<Arc<Sink>>,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    stage: Stage,
    folders: Vec<Folder>,
}

#[derive(Clone, Copy, Default)]
enum Stage {
    #[default]
    Waiting,
    Running,
    Over,
}

/// For another run of the same node.
impl Clone for Dumped {
    fn clone(&self) -> Self {
        Self { arrays: self.arrays.clone(), choosers: self.choosers.clone(), ..Self::default() }
    }
}

impl Dumped {
    fn progress(&self) -> MutexGuard<'_, Progress> {
        lock(&self.progress)
    }
}

impl Plan {
    /// For a call that is about to be bound.
    #[cold]
    pub fn offer_for_dumping(&mut self) {
        self.dump = Some(Box::default());
    }

    /// Decides, for a call whose label and fusion are known.
    #[cold]
    pub fn choose_dumping(&mut self, is_recorded: bool) {
        let Some(mut dumped) = self.dump.take() else { return };
        let choosers = dump::choosing(self.descriptor.name, self.label.as_deref());
        if is_recorded {
            dumped.choosers = choosers;
        } else {
            dumped.progress().folders.extend(self.folders_of(&choosers));
        }
        if !dumped.choosers.is_empty() || !dumped.progress().folders.is_empty() {
            self.forgo_fusion();
            dumped.arrays.add_values(self);
            self.dump = Some(dumped);
        }
    }

    fn folders_of(&self, choosers: &[Arc<Sink>]) -> impl Iterator<Item = Folder> {
        choosers.iter().filter_map(|sink| sink.admit(self.descriptor.name, self.label.as_deref()))
    }
}

/// For an operation whose predecessors are all done, and that is not on its device. Says whether
/// it has been taken on; if not, it is to be finished.
#[cold]
pub(super) fn take_turn(op: &Op) -> bool {
    let Some(dumped) = &op.plan.dump else { return false };
    let mut progress = dumped.progress();
    let has_failed = || {
        op.state().has(State::ABORTED)
            || op.links.lock().rare.as_ref().is_some_and(|rare| rare.ended.is_some())
    };
    let begin = |state| (state & State::ABORTED == 0).then_some(state | State::DUMPING);
    let (next, step): (_, writers::Step) = match progress.stage {
        Stage::Waiting if op.state.fetch_update(AcqRel, Acquire, begin).is_ok() => {
            progress.folders.extend(op.plan.folders_of(&dumped.choosers));
            (Stage::Running, write_inputs_and_run)
        }
        Stage::Running if !has_failed() => (Stage::Over, write_outputs_and_finish),
        _ => return false,
    };
    progress.stage = next;
    let has_files = !progress.folders.is_empty();
    drop(progress);
    // The simulator's schedule must follow from its seed alone, so no other thread comes into it.
    let is_simulated = op.scheduler().is_some_and(|it| it.info.spec == "sim");
    if !has_files || is_simulated {
        step(op.clone());
    } else if let Err(refusal) = writers::give(op.clone(), step) {
        let folders = std::mem::take(&mut dumped.progress().folders);
        folders.iter().for_each(|folder| folder.fail(refusal.kind().into()));
        step(op.clone());
    }
    true
}

fn write_inputs_and_run(op: Op) {
    let dumped = op.plan.dump.as_ref().expect("it is being dumped");
    let mut folders = std::mem::take(&mut dumped.progress().folders);
    folders.retain(|folder| folder.prepare(dumped.arrays.names().iter().map(|it| &**it)));
    // SAFETY: it is `DUMPING`.
    unsafe {
        if op.check_inputs().is_ok() {
            folders.iter().for_each(|folder| dumped.arrays.write_inputs(&op, folder));
        }
    }
    dumped.progress().folders = folders;
    // Its end brings it back to `take_turn`.
    op.unended.store(1, Relaxed);
    let scheduler = op.scheduler().expect("a launch whose turn has come has a device");
    let state = State(op.state.fetch_and(!State::DUMPING, AcqRel));
    if state.has(State::ABORTED) { finish(op.clone()) } else { _ = give_to_device(scheduler, &op) }
}

fn write_outputs_and_finish(op: Op) {
    let dumped = op.plan.dump.as_ref().expect("it is being dumped");
    for folder in &std::mem::take(&mut dumped.progress().folders) {
        // SAFETY: its device has ended it with success, and it is not finished.
        unsafe { dumped.arrays.write_outputs(&op, folder) };
    }
    finish(op);
}

fn finish(op: Op) {
    let mut ready = Ready::default();
    ready.push(op, Next::Finish);
    ready.run();
}
