//! Brief nodes, run one after another inside one call.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Recorded, Replay};
use crate::Result;
use crate::backend::{Command, HostRun, WorkKind};
use crate::function::{Code, Descriptor, TaskCall, cancelled, run_within_body};
use crate::kernel::{LaneWidth, Slot};
use crate::schedule::recycle::recycle;
use crate::schedule::{NewOp, Op};

static BATCH: Descriptor = Descriptor::new("replay", &[]);

/// A batch is slow if it takes longer than this for each node, and the grace besides.
const BRIEF: Duration = Duration::from_micros(2);
const GRACE: Duration = Duration::from_micros(50);

pub(in crate::schedule) fn is_batch(op: &Op) -> bool {
    std::ptr::eq(op.plan.descriptor, &BATCH)
}

pub(super) fn plan(
    replay: Arc<Replay>,
    nodes: Range<usize>,
    rounds: usize,
    width: LaneWidth,
) -> NewOp {
    let mut plan = NewOp::new(&BATCH);
    // Kernels and transfers must not wait for a thread that runs tasks (rule 8).
    let has_tasks = replay.script.nodes()[nodes.clone()].iter().any(|node| node.is_task());
    let kind = if has_tasks { WorkKind::Task } else { WorkKind::Parallel };
    let body = TaskCall::new((replay, nodes, rounds, width), |_, arguments| {
        let (replay, nodes, rounds, width) = arguments;
        (run(&replay, nodes, rounds, width), None)
    });
    plan.call(kind, body);
    plan
}

fn run(replay: &Replay, nodes: Range<usize>, rounds: usize, width: LaneWidth) {
    let (nodes, began) = (&replay.script.nodes()[nodes], Instant::now());
    // A register may have changed it since the layout was made.
    let width = nodes[0].scheduler().backend.built_in().host_lanes().unwrap_or(width);
    for node in (0..rounds).flat_map(|_| nodes).take_while(|_| !cancelled()) {
        let outcome = match &node.slots {
            Some(slots) if !node.buffers.iter().any(|it| it.has_poison()) => run_task(node, slots),
            _ => run_operation(node, width),
        };
        outcome.unwrap_or_else(|failure| replay.note_failure(&failure));
    }
    let allowed = BRIEF.mul_f32((rounds * nodes.len()) as f32) + GRACE;
    replay.script.pacing.lock().note_batch(began.elapsed() <= allowed);
}

/// Without an operation, which would cost several times what the task does.
#[inline]
fn run_task(node: &Recorded, slots: &[Slot]) -> Result<()> {
    let outcome = run_within_body(|| {
        let mut body = node.body.lock().as_ref().and_then(|body| body.again());
        match body.as_mut().map(|body| body.code()) {
            // SAFETY: the replay has the node's operands to itself, and the batch has waited for
            // the nodes that this one follows.
            Some(Code::Task(task)) => unsafe { task.run(slots) },
            _ => unreachable!("only a task that can be repeated has slots"),
        }
    })
    .flatten();
    outcome.map_err(|error| {
        let error = error.during(&node.plan().origin());
        // SAFETY: the node holds its operands.
        unsafe { node.plan().settle_outputs(Some(&error)) };
        error
    })
}

fn run_operation(node: &Recorded, width: LaneWidth) -> Result<()> {
    let (op, refusal) = node.again();
    let op = op.share();
    refusal.into_iter().for_each(|refusal| op.abort(refusal));
    let running = Command::new(op.clone()).start();
    if let Some(run) = running.and_then(|running| HostRun::new(running, width, 1)) {
        // SAFETY: these are all the units, once.
        unsafe {
            let outcome = run.execute(0, 0..run.units());
            run.end(outcome, || ());
        }
    }
    let outcome = op.observe();
    recycle(op);
    outcome
}
