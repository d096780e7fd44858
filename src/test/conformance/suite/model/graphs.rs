//! The steps of a program that record, change and replay graphs.

use outboard::{Graph, NodeId};

use super::draw::{ANY_STEP, KERNELS, Theme};
use super::driver::Manner;
use super::operation::{Made, Operation};
use super::program::Program;
use super::shadow::Verdict;
use super::store::slot_of;

#[derive(Default)]
pub struct Recorded {
    graph: Graph,
    nodes: Vec<(NodeId, Operation)>,
}

impl Program {
    /// Drops a graph, perhaps with replays pending, and records another in its place.
    pub async fn record_graph(&mut self) {
        let slot = self.driver.random.usize(..self.graphs.len());
        self.trace(format_args!("new graph {slot}"));
        self.graphs[slot] = Recorded::default();
        let theme = self.driver.random.bool().then(|| self.theme());
        for _ in 0..self.driver.random.usize(1..=6) {
            self.record(slot, None, theme.as_ref()).await;
        }
    }

    pub async fn change_graph(&mut self) {
        let slot = self.driver.random.usize(..self.graphs.len());
        let nodes = self.graphs[slot].nodes.len();
        let replaced = Some(self.driver.random.usize(..=nodes)).filter(|index| *index < nodes);
        self.record(slot, replaced, None).await;
    }

    async fn record(&mut self, slot: usize, replaced: Option<usize>, theme: Option<&Theme>) {
        let operation = self.operation(if theme.is_some() { &KERNELS } else { &ANY_STEP }, theme);
        if !operation.step.writes() {
            return;
        }
        self.trace(format_args!("graph {slot} records, replacing {replaced:?}: {operation:?}"));
        for span in operation.spans() {
            let store = slot_of(&self.stores, span.store).unwrap();
            self.stores[store].was_recorded = true;
        }
        let effect = operation.effect(&self.driver.shadow);
        let Recorded { graph, nodes, .. } = &mut self.graphs[slot];
        let record = async |made: Made<'_>| match (made, replaced.map(|index| nodes[index].0)) {
            (Made::Nothing(offload), None) => graph.add(offload),
            (Made::Nothing(offload), Some(node)) => graph.replace(node, offload).map(|()| node),
            _ => unreachable!("what writes yields nothing"),
        };
        match operation.lend(&mut self.stores, record).await {
            Ok(_) if operation.is_invalid => panic!("{operation:?} was recorded"),
            Ok(node) => match replaced {
                Some(index) => nodes[index].1 = operation,
                None => nodes.push((node, operation)),
            },
            // What would be refused if it were submitted now may be refused here.
            Err(error) => match self.driver.shadow.verdict(&effect) {
                refusal @ Verdict::Refused(_) => refusal.check(&[], Err(error)),
                _ => panic!("{operation:?} was not recorded: {error:?}"),
            },
        }
        assert_eq!(graph.len(), nodes.len());
    }

    pub async fn replay(&mut self, mut manner: Manner) {
        let slot = self.driver.random.usize(..self.graphs.len());
        let Recorded { graph, nodes, .. } = &self.graphs[slot];
        if nodes.is_empty() {
            return self.record_graph().await;
        }
        let times = self.driver.random.choice([0, 1, 1, 1, 2, 2, 3, 5]).unwrap();
        let rounds = (0..times).flat_map(|_| nodes.iter().map(|(_, operation)| operation));
        let effect = self.driver.shadow.replaying(rounds, Operation::effect);
        // Only a look at what it wrote can tell who won that race.
        let is_hidden = effect.written().any(|span| slot_of(&self.stores, span.store).is_none());
        if is_hidden && matches!(manner, Manner::DropAtAnyTime | Manner::DropAfterEnd) {
            manner = Manner::CancelAtAnyTime;
        }
        let verdict = self.driver.shadow.verdict(&effect);
        self.trace(format_args!("{verdict:?}: {manner:?} graph {slot}, {times} times"));
        let undecided = self.driver.issue(manner, graph.replay(times), effect, |()| Vec::new());
        if let Some(effect) = undecided.await {
            self.follow_race(effect).await;
        }
    }
}
