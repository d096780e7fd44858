//! Brief nodes, run one after another inside one task.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Recorded, Replay};
use crate::Result;
use crate::backend::{Command, HostRun, Operation, Place, Slots, WorkKind};
use crate::function::{Code, Descriptor, TaskCall, cancelled, run_within_body};
use crate::kernel::LaneWidth;
use crate::schedule::recycle::recycle;
use crate::schedule::{NewOp, Op};

static BATCH: Descriptor = Descriptor::new("replay", &[]);

/// A batch is slow if it takes longer than this for each node, and the grace besides.
const BRIEF: Duration = Duration::from_micros(2);
const GRACE: Duration = Duration::from_micros(50);

pub(super) fn is_batch(op: &Op) -> bool {
    std::ptr::eq(op.plan.descriptor, &BATCH)
}

pub(super) fn plan(
    replay: Arc<Replay>,
    nodes: Range<usize>,
    rounds: usize,
    width: LaneWidth,
) -> NewOp {
    let mut plan = NewOp::new(&BATCH);
    let body = TaskCall::new((replay, nodes, rounds, width), |_, arguments| {
        let (replay, nodes, rounds, width) = arguments;
        (run(&replay, nodes, rounds, width), None)
    });
    plan.call(WorkKind::Task, body);
    plan
}

fn run(replay: &Replay, nodes: Range<usize>, rounds: usize, width: LaneWidth) {
    let (nodes, began) = (&replay.script.nodes()[nodes], Instant::now());
    let mut slots = Slots::new();
    for node in (0..rounds).flat_map(|_| nodes).take_while(|_| !cancelled()) {
        let outcome =
            if node.is_task() { run_task(node, &mut slots) } else { run_other(node, width) };
        outcome.unwrap_or_else(|failure| replay.note_failure(&failure));
    }
    let allowed = BRIEF.mul_f32((rounds * nodes.len()) as f32) + GRACE;
    replay.script.pacing.lock().note_batch(began.elapsed() <= allowed);
}

/// Without an operation, which would cost several times what the task does.
#[inline]
fn run_task(node: &Recorded, slots: &mut Slots) -> Result<()> {
    let template = &node.template;
    slots.clear();
    // SAFETY: the node holds its operands, and the replay has them to itself; the batch has waited
    // for the nodes that this one follows, and the device is in the host's memory.
    unsafe {
        let outcome = template.check_inputs().and_then(|()| {
            let mut body = node.body()?.expect("a task has a body");
            assert!(template.add_slots(slots), "the device shares the host's memory");
            run_within_body(move || {
                let Code::Task(task) = body.code() else { unreachable!("it is a task") };
                task.run(slots)?;
                if let Some(Place::Host(target)) = template.stored_place() {
                    template.plan.store.inspect(|store| store(body.output(), target));
                }
                Ok(())
            })?
        });
        let outcome = outcome.map_err(|error| error.during(&template.plan.origin()));
        template.plan.settle_outputs(outcome.as_ref().err());
        outcome
    }
}

fn run_other(node: &Recorded, width: LaneWidth) -> Result<()> {
    let op = node.again().0.share();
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
