//! Where the lanes of each kernel's warps went.

use std::collections::BTreeMap;
use std::fmt;

use super::columns::{percent, write_columns};

/// What each kernel's warps did at its branches and loops, from
/// [`Device::branch_trace`](crate::Device::branch_trace). It prints as a table for each kernel.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct BranchTrace {
    /// In the order of their first launches. A kernel comes once for each width that it ran at.
    pub kernels: Vec<KernelTrace>,
}

/// One kernel's part of a [`BranchTrace`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelTrace {
    /// The function's name.
    pub name: &'static str,
    /// The lanes of each of its warps.
    pub width: usize,
    /// How many launches were traced.
    pub launches: u64,
    /// [`Counter::LANES`](super::Counter::LANES), for this kernel.
    pub lanes: u64,
    /// [`Counter::ACTIVE_LANES`](super::Counter::ACTIVE_LANES), for this kernel.
    pub active_lanes: u64,
    /// Its branches and loops, those of its helpers too, in the order of the source.
    pub branches: Vec<Branch>,
}

/// One place in a kernel's source where lanes can part.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Branch {
    /// The source file.
    pub file: &'static str,
    /// The line in it.
    pub line: u32,
    /// The column in that.
    pub column: u32,
    /// What stands there.
    pub kind: BranchKind,
    /// How many times a warp came to it.
    pub visits: u64,
    /// The visits at which the lanes disagreed: on the condition, or on the number of rounds.
    pub divergent: u64,
    /// The active lanes of all the visits.
    pub arrived: u64,
    /// Those for which the condition held. For a loop, the rounds of all those lanes.
    pub taken: u64,
    /// For a loop, the rounds that warps ran: at each visit, as many as its slowest lane needed.
    pub rounds: u64,
    /// For a loop, the most rounds of any visit.
    pub longest: u64,
    /// For a loop, how many lanes left it after each number of rounds.
    pub lanes_by_rounds: BTreeMap<u64, u64>,
    /// The part of [`KernelTrace::lanes`] that was spent inside it, on both sides of an `if`.
    pub lanes: u64,
}

/// What a [`Branch`] is in the source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum BranchKind {
    /// An `if`, an arm of a `match`, `&&` or `||`. Lanes wait while others run the other side.
    If,
    /// The same, between values so cheap that every lane computes both. No lane waits.
    Select,
    /// A `for`, `while` or `loop`. Lanes that have left wait for the last.
    Loop,
}

impl BranchTrace {
    /// The first kernel of this name.
    pub fn kernel(&self, name: &str) -> Option<&KernelTrace> {
        self.kernels.iter().find(|kernel| kernel.name == name)
    }
}

impl KernelTrace {
    /// The share of its lanes that were active, from 0 to 1, if any warp ran.
    pub fn active_lane_share(&self) -> Option<f64> {
        share(self.active_lanes, self.lanes)
    }

    /// The places at which lanes have had to wait for others.
    pub fn divergent(&self) -> impl Iterator<Item = &Branch> {
        self.branches.iter().filter(|it| it.divergent > 0 && it.kind != BranchKind::Select)
    }

    /// Adds more of the same kernel's trace.
    pub(crate) fn absorb(&mut self, more: &Self) {
        self.launches += more.launches;
        self.lanes += more.lanes;
        self.active_lanes += more.active_lanes;
        for (branch, more) in self.branches.iter_mut().zip(&more.branches) {
            branch.visits += more.visits;
            branch.divergent += more.divergent;
            branch.arrived += more.arrived;
            branch.taken += more.taken;
            branch.rounds += more.rounds;
            branch.longest = branch.longest.max(more.longest);
            branch.lanes += more.lanes;
            for (rounds, lanes) in &more.lanes_by_rounds {
                *branch.lanes_by_rounds.entry(*rounds).or_default() += lanes;
            }
        }
    }
}

fn share(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

fn describe_share(part: u64, whole: u64) -> String {
    share(part, whole).map_or("-".into(), percent)
}

impl Branch {
    pub(crate) fn unvisited(
        (file, line, column, kind): (&'static str, u32, u32, BranchKind),
    ) -> Self {
        let [visits, divergent, arrived, taken, rounds, longest, lanes] = [0; _];
        let lanes_by_rounds = BTreeMap::new();
        Self {
            file,
            line,
            column,
            kind,
            visits,
            divergent,
            arrived,
            taken,
            rounds,
            longest,
            lanes_by_rounds,
            lanes,
        }
    }

    fn cells(&self, all_lanes: u64) -> Vec<String> {
        let Self { file, line, column, visits, divergent, arrived, taken, longest, .. } = *self;
        let kind = format!("{:?}", self.kind).to_lowercase();
        let mut cells =
            vec![format!("{file}:{line}:{column}"), kind, describe_share(self.lanes, all_lanes)];
        cells.extend([visits.to_string(), describe_share(divergent, visits)]);
        if self.kind != BranchKind::Loop {
            cells.push(describe_share(taken, arrived));
        } else if let Some((lane, warp)) = share(taken, arrived).zip(share(self.rounds, visits)) {
            cells.extend([String::new(), format!("{lane:.1}"), format!("{warp:.1}")]);
            cells.push(longest.to_string());
        }
        cells
    }
}

impl fmt::Display for KernelTrace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, width, launches, .. } = self;
        let plural = if *launches == 1 { "" } else { "es" };
        write!(f, "{name}: {launches} launch{plural}, ")?;
        if *width == 1 {
            writeln!(f, "one item at a time (see `Register::TRACED_LANES`)")?;
        } else {
            let active = describe_share(self.active_lanes, self.lanes);
            writeln!(f, "warps of {width} lanes, {active} active")?;
        }
        if self.branches.is_empty() {
            return writeln!(f, "no branch and no loop");
        }
        let heads = [
            "line",
            "kind",
            "work",
            "warps",
            "diverged",
            "taken",
            "rounds/lane",
            "rounds/warp",
            "longest",
        ];
        let mut lines = vec![heads.map(String::from).to_vec()];
        lines.extend(self.branches.iter().map(|branch| branch.cells(self.lanes)));
        write_columns(f, &lines, 2)
    }
}

impl fmt::Display for BranchTrace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((first, others)) = self.kernels.split_first() else {
            return writeln!(f, "no kernel was traced");
        };
        write!(f, "{first}")?;
        others.iter().try_for_each(|kernel| write!(f, "\n{kernel}"))
    }
}
