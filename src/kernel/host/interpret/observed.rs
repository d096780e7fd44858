//! What an interpreter has counted.

use super::code::Code;
use super::warps::Warps;
use crate::profile::{BranchKind, KernelTrace};

pub struct Observed {
    /// Without its launches.
    pub trace: KernelTrace,
    pub bytes_read: u64,
    pub bytes_written: u64,
}

impl Observed {
    pub(super) fn new(code: &Code, width: usize) -> Self {
        let (name, branches) = (code.kernel.name, code.branches.clone());
        let trace = KernelTrace { name, width, launches: 0, lanes: 0, active_lanes: 0, branches };
        Self { trace, bytes_read: 0, bytes_written: 0 }
    }

    pub(super) fn operation(&mut self, active: &Warps) {
        self.trace.lanes += (active.warps().count() * self.trace.width) as u64;
        self.trace.active_lanes += active.count();
    }

    /// Charges a branch with the operations since the trace had `before` lanes.
    pub(super) fn charge(&mut self, branch: usize, before: u64) {
        self.trace.branches[branch].lanes += self.trace.lanes - before;
    }

    /// `outcome` is each lane's: whether its condition held, or how many rounds it ran.
    pub(super) fn visit(&mut self, branch: usize, active: &Warps, outcome: impl Fn(usize) -> u64) {
        let branch = &mut self.trace.branches[branch];
        for warp in active.warps() {
            let (mut least, mut most) = (u64::MAX, 0);
            for outcome in warp.map(&outcome) {
                (least, most) = (least.min(outcome), most.max(outcome));
                branch.arrived += 1;
                branch.taken += outcome;
                if branch.kind == BranchKind::Loop {
                    *branch.lanes_by_rounds.entry(outcome).or_default() += 1;
                }
            }
            branch.visits += 1;
            branch.divergent += u64::from(least != most);
            if branch.kind == BranchKind::Loop {
                branch.rounds += most;
                branch.longest = branch.longest.max(most);
            }
        }
    }
}
