//! The offload that replays a graph.

use std::sync::Arc;

use super::{Contents, Graph, Shared};
use crate::device::default_device;
use crate::function::named;
use crate::mirror::Replayed;
use crate::offload::{Delivery, Draft, Yield};
use crate::schedule::{Op, Script};
use crate::{Error, ErrorKind, Offload, Result};

/// What each replay of an unchanged graph needs.
pub(super) struct Ready {
    script: Arc<Script>,
    after: Vec<Op>,
    mirrors: Option<Replayed>,
}

#[track_caller]
pub(super) fn offload(graph: &Graph, times: usize) -> Offload<'_, ()> {
    let mut draft = Draft::new(named!("replay"));
    let contents = graph.shared.contents();
    // Without a device of its own it waits for the default one, as a node may need it to.
    if contents.ready.is_some() || !contents.needs_default_device() {
        let nodes = contents.recordings.first().map(|first| (&first.target, first.nodes.last()));
        match nodes {
            Some((Some(target), _)) => draft.target = Some(target.clone()),
            Some((None, Some(node))) => {
                node.device().into_iter().for_each(|it| draft.settle_on(it))
            }
            _ => {}
        }
    }
    let replaying = Replaying { graph: Some(graph.shared.clone()), times };
    // SAFETY: its operands are shared storages that the graph holds, and the graph is borrowed.
    unsafe { Offload::new(draft, Yield::Delivered(Box::new(replaying))) }
}

impl Contents {
    fn needs_default_device(&self) -> bool {
        self.recordings.iter().flat_map(|it| &it.nodes).any(|node| node.device().is_none())
    }

    fn ready(&mut self) -> Result<&mut Ready> {
        if let Some(ready) = self.ready.take().filter(|it| !it.script.has_moved_buffers()) {
            return Ok(self.ready.insert(ready));
        }
        let still_opening = |_| {
            let why = "needs the default device, which is not open; await the replay, or \
                       `Device::open_default()` before it";
            Error::new(ErrorKind::Unavailable, why)
        };
        let default = self.needs_default_device().then(default_device).transpose();
        let default = default.map_err(still_opening)?.map(|device| device.scheduler().clone());
        self.recordings.iter_mut().try_for_each(|it| it.amend(default.as_ref()))?;
        let after = self.recordings.iter().flat_map(|it| &it.after).cloned().collect();
        let script = Arc::new(self.script());
        let mirrors = Replayed::of(&script)?;
        Ok(self.ready.insert(Ready { script, after, mirrors }))
    }
}

struct Replaying {
    /// Only until it is prepared: a finished signal must not keep the buffers.
    graph: Option<Arc<Shared>>,
    times: usize,
}

impl Delivery<()> for Replaying {
    fn prepare(&mut self, draft: &mut Draft) -> Result<()> {
        let graph = self.graph.take().expect("it is prepared once");
        let mut contents = graph.contents();
        let outcome = self.prepare_from(&mut contents, &graph, draft);
        if outcome.is_err() && !draft.plan.is_replay() {
            // So that a signal poisons what it was to write (rule 5).
            draft.plan.replay(Arc::new(contents.script()), graph.tail.clone(), self.times);
        }
        outcome
    }

    fn deliver(self: Box<Self>, outcome: Result<()>) -> Result<()> {
        outcome
    }
}

impl Replaying {
    fn prepare_from(
        &self,
        contents: &mut Contents,
        graph: &Shared,
        draft: &mut Draft,
    ) -> Result<()> {
        let Ready { script, after, mirrors } = contents.ready()?;
        // Copies have no rights of their own, so one that is to be refused stays on the homes.
        let mirrors = mirrors.as_mut().filter(|_| self.times > 0 && script.is_allowed());
        let (placed, pins) = mirrors.map(|it| it.place(script)).transpose()?.flatten().unzip();
        pins.into_iter().for_each(|pins| draft.hold(pins));
        draft.plan.replay(placed.unwrap_or_else(|| script.clone()), graph.tail.clone(), self.times);
        draft.after.extend(after.iter().filter(|_| self.times > 0).cloned());
        let is_ours = |named| script.schedulers.iter().any(|it| Arc::ptr_eq(it, named));
        let named = draft.target.as_ref().map(|target| target.device().scheduler());
        if !script.schedulers.is_empty() && !named.is_none_or(is_ours) {
            let why = "is `.on` a device that the graph does not use; each node runs where it was recorded to";
            return Err(Error::invalid(why));
        }
        script.schedulers.iter().find_map(|it| it.refusal()).map_or(Ok(()), Err)
    }
}
