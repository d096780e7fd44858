//! Finds the checks that no item of one launch can fail, so that they can be left out.
//!
//! The body is run once over ranges of integers in place of values. Paths are kept apart while
//! they are few, which carries what a branch has learnt through `&&` and `||`. A loop is run once,
//! with each variable that it sets unknown, or within a range that is shown to hold again at the
//! end of the body. So no path defines a value twice.
//!
//! Memory safety rests on every range holding all that its value can be (rule 1).

use super::counter::{Counter, counters};
use super::range::Range;
use super::survey::walk;
use crate::kernel::ir::{
    BinaryOp, CompareOp, Constant, Kernel, Label, Op, Position, Scalar, Stmt, UnaryOp, Value,
};

const MOST_PATHS: usize = 12;

/// How far back through its operands a value is worked out again, with what is known by now.
const DEPTH: u32 = 3;

/// About a millisecond. A kernel that needs more keeps its checks.
const MOST_STEPS: usize = 40_000;

/// What is fixed for a launch.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Facts {
    /// No extent is zero.
    pub grid: [usize; 3],
    /// For each parameter, its length.
    pub lens: Vec<usize>,
    /// The by-value integers, by parameter and field.
    pub arguments: Vec<((usize, usize), Constant)>,
}

/// For each site, whether its check always passes.
pub(crate) fn prove(kernel: &Kernel, facts: &Facts) -> Vec<bool> {
    let mut prover = Prover {
        kernel,
        facts,
        definitions: vec![None; kernel.values.len()],
        proved: vec![false; kernel.sites.len()],
        broken: Vec::new(),
        steps: 0.into(),
    };
    walk(&kernel.body, &mut |stmt| match stmt {
        Stmt::Let(value, op) => prover.definitions[value.0] = Some(*op),
        Stmt::Check { site, .. } => prover.proved[site.0] = true,
        _ => {}
    });
    let types = kernel.values.iter().copied().chain(kernel.variables.iter().map(|it| it.ty));
    let coordinates = facts.grid.map(Range::below);
    let ranges: Vec<_> = types.map(Range::any).chain(coordinates).collect();
    prover.run(&kernel.body, vec![Path { same: (0..ranges.len()).collect(), ranges }]);
    if prover.steps.get() > MOST_STEPS {
        prover.proved.fill(false);
    }
    prover.proved
}

/// What is known on one way through the body. The slots are the values, then the variables, then
/// the item's coordinates.
#[derive(Clone)]
struct Path {
    ranges: Vec<Range>,
    /// The slot that holds each slot's range. Never a variable, unless it is that variable.
    same: Vec<usize>,
}

impl Path {
    fn range(&self, slot: usize) -> Range {
        self.ranges[self.same[slot]]
    }

    fn set(&mut self, slot: usize, range: Range) {
        (self.same[slot], self.ranges[slot]) = (slot, range);
    }

    fn merged(self, other: Self) -> Self {
        let slots = 0..self.same.len();
        let ranges = slots.clone().map(|at| self.range(at).hull(other.range(at))).collect();
        let same = slots.map(|at| if self.same[at] == other.same[at] { self.same[at] } else { at });
        Self { ranges, same: same.collect() }
    }
}

struct Prover<'a> {
    kernel: &'a Kernel,
    facts: &'a Facts,
    definitions: Vec<Option<Op>>,
    proved: Vec<bool>,
    /// The paths that are on their way to the end of a block or a loop.
    broken: Vec<(Label, Path)>,
    steps: std::cell::Cell<usize>,
}

impl Prover<'_> {
    /// Gives the paths that reach the end of `body`.
    fn run(&mut self, body: &[Stmt], mut paths: Vec<Path>) -> Vec<Path> {
        for stmt in body {
            if paths.len() > MOST_PATHS {
                paths = paths.into_iter().reduce(Path::merged).into_iter().collect();
            }
            if self.spend(paths.len()) > MOST_STEPS {
                return Vec::new();
            }
            paths = self.step(stmt, paths);
        }
        paths
    }

    fn spend(&self, steps: usize) -> usize {
        self.steps.update(|spent| spent + steps);
        self.steps.get()
    }

    fn step(&mut self, stmt: &Stmt, mut paths: Vec<Path>) -> Vec<Path> {
        let variables = self.kernel.values.len();
        match stmt {
            Stmt::Let(value, op) => paths.iter_mut().for_each(|it| self.define(it, *value, *op)),
            Stmt::Set(place, value) if place.index.is_none() => {
                let variable = variables + place.variable.0;
                paths.iter_mut().for_each(|path| path.same[variable] = path.same[value.0]);
            }
            Stmt::Check { ok, site, .. } => {
                let passes = |path: &Path| self.range(path, *ok, DEPTH) == Range::truth(true);
                let always = paths.iter().all(passes);
                self.proved[site.0] &= always;
                paths.retain_mut(|path| self.assume(path, *ok, true));
            }
            Stmt::If { condition, then, otherwise } => {
                let [taken, skipped] = [true, false].map(|holds| {
                    paths.iter().filter_map(|it| self.supposing(it, *condition, holds)).collect()
                });
                paths = self.run(then, taken);
                paths.extend(self.run(otherwise, skipped));
            }
            Stmt::Block(label, body) => {
                paths = self.run(body, paths);
                paths.extend(self.arrivals(*label));
            }
            Stmt::Loop(label, body) => {
                self.run_loop(body, paths);
                paths = self.arrivals(*label);
            }
            Stmt::Break(label) => self.broken.extend(paths.drain(..).map(|path| (*label, path))),
            Stmt::Phase(body) => paths = self.run(body, paths),
            _ => {}
        }
        paths
    }

    fn run_loop(&mut self, body: &[Stmt], mut paths: Vec<Path>) {
        let variables = self.kernel.values.len();
        let guess = |Counter { variable, step, limit }| {
            let hull = |slot| paths.iter().map(|path| path.range(slot)).reduce(Range::hull);
            let (slot, start) = (variables + variable.0, hull(variables + variable.0)?);
            let limit = match self.definitions[limit.0] {
                Some(Op::Constant(constant)) => Range::of(constant),
                _ => hull(limit.0)?,
            };
            let reach = start.hull(limit).stepping(start, step)?;
            let cannot_wrap =
                reach.apply(BinaryOp::Add, Range::of(step), step.ty())?.fits(step.ty());
            cannot_wrap.then_some((slot, start, step, reach))
        };
        let guesses: Vec<_> =
            counters(body, &self.definitions).into_iter().filter_map(guess).collect();
        walk(body, &mut |stmt| {
            self.spend(1);
            if let Stmt::Set(place, _) = stmt {
                let unknown = Range::any(self.kernel.variables[place.variable.0].ty);
                paths.iter_mut().for_each(|it| it.set(variables + place.variable.0, unknown));
            }
        });
        if !guesses.is_empty() {
            let (proved, broken, mut hopeful) =
                (self.proved.clone(), self.broken.len(), paths.clone());
            for &(slot, .., reach) in &guesses {
                hopeful.iter_mut().for_each(|path| path.set(slot, reach));
            }
            let holds_again = |path: &Path| {
                guesses.iter().all(|&(slot, start, step, reach)| {
                    path.range(slot).stepping(start, step).is_some_and(|it| it.hull(reach) == reach)
                })
            };
            if self.run(body, hopeful).iter().all(holds_again) {
                return;
            }
            self.proved = proved;
            self.broken.truncate(broken);
        }
        self.run(body, paths);
    }

    fn arrivals(&mut self, label: Label) -> Vec<Path> {
        self.broken.extract_if(.., |(to, _)| *to == label).map(|(_, path)| path).collect()
    }

    fn coordinate(&self, axis: usize) -> usize {
        self.kernel.values.len() + self.kernel.variables.len() + axis
    }

    fn define(&self, path: &mut Path, value: Value, op: Op) {
        let ty = self.kernel.type_of(value);
        match op {
            Op::Position(Position::Coordinate(axis)) => path.same[value.0] = self.coordinate(axis),
            Op::Get(place) if place.index.is_none() => {
                let variable = self.kernel.values.len() + place.variable.0;
                if path.same[variable] == variable {
                    path.set(value.0, path.range(variable));
                    path.same[variable] = value.0;
                } else {
                    path.same[value.0] = path.same[variable];
                }
            }
            Op::Select(condition, a, b) if ty.is_integer() => {
                let sides = [(true, a), (false, b)].into_iter().filter_map(|(holds, side)| {
                    Some(self.range(&self.supposing(path, condition, holds)?, side, DEPTH))
                });
                let range = sides.reduce(Range::hull).unwrap_or(Range::any(ty));
                path.set(value.0, range);
            }
            Op::Binary(which @ (BinaryOp::Min | BinaryOp::Max), a, b) if ty.is_integer() => {
                let is_at_least = |a: Value, b: Value| {
                    path.range(a.0).narrow(CompareOp::Lt, path.range(b.0), true).is_none()
                };
                match [(a, b), (b, a)].into_iter().find(|&(more, less)| is_at_least(more, less)) {
                    Some((_, less)) if which == BinaryOp::Min => {
                        path.same[value.0] = path.same[less.0]
                    }
                    Some((more, _)) => path.same[value.0] = path.same[more.0],
                    None => path.set(value.0, self.evaluate(path, op, ty, 1)),
                }
            }
            _ => path.set(value.0, self.evaluate(path, op, ty, 1)),
        }
    }

    fn definition(&self, path: &Path, value: Value) -> Option<Op> {
        self.definitions.get(path.same[value.0]).copied().flatten()
    }

    fn range(&self, path: &Path, value: Value, depth: u32) -> Range {
        let known = path.range(value.0);
        let Some(op) = self.definition(path, value).filter(|_| depth > 0) else { return known };
        let again = self.evaluate(path, op, self.kernel.type_of(value), depth - 1);
        known.within(again).unwrap_or(known)
    }

    fn evaluate(&self, path: &Path, op: Op, ty: Scalar, depth: u32) -> Range {
        let Facts { grid, lens, arguments } = self.facts;
        let group = self.kernel.group.unwrap_or([1; 3]);
        let of = |value: Value| self.range(path, value, depth);
        let is_float = |value: Value| self.kernel.type_of(value).is_float();
        let exact = match op {
            _ if ty.is_float() => None,
            Op::Constant(constant) => Some(Range::of(constant)),
            Op::Len(param) => Some(Range::size(lens[param])),
            Op::Argument { param, field } => {
                let given = arguments.iter().find(|(which, _)| *which == (param, field));
                given.map(|(_, constant)| Range::of(*constant))
            }
            Op::Position(Position::Extent(axis)) => Some(Range::size(grid[axis])),
            Op::Position(Position::Group(axis)) => {
                Some(Range::below(grid[axis].div_ceil(group[axis])))
            }
            Op::Position(Position::InGroup(axis)) => Some(Range::below(group[axis])),
            Op::Position(Position::Index) => {
                (0..3).rev().try_fold(Range::size(0), |above, axis| {
                    let start = above.apply(BinaryOp::Mul, Range::size(grid[axis]), ty)?;
                    start.apply(BinaryOp::Add, path.range(self.coordinate(axis)), ty)
                })
            }
            Op::Unary(UnaryOp::Not, a) if ty == Scalar::Bool => {
                Range::truth(true).apply(BinaryOp::Sub, of(a), ty)
            }
            Op::Binary(op, a, b) => of(a).apply(op, of(b), ty),
            Op::Compare(op, a, b) if !is_float(a) => {
                let (a, b) = (of(a), of(b));
                let is_possible = |holds| a.narrow(op, b, holds).is_some();
                (is_possible(true) != is_possible(false)).then(|| Range::truth(is_possible(true)))
            }
            Op::Cast(a) if !is_float(a) => Some(of(a)),
            _ => None,
        };
        // What does not fit has wrapped.
        exact.filter(|range| range.fits(ty)).unwrap_or(Range::any(ty))
    }

    fn supposing(&self, path: &Path, condition: Value, holds: bool) -> Option<Path> {
        if self.spend(path.ranges.len() / 32) > MOST_STEPS {
            return None;
        }
        let mut path = path.clone();
        self.assume(&mut path, condition, holds).then_some(path)
    }

    /// Narrows `path` to where the condition is as `holds` says. False if that is nowhere.
    fn assume(&self, path: &mut Path, condition: Value, holds: bool) -> bool {
        let Some(known) = path.range(condition.0).within(Range::truth(holds)) else { return false };
        path.ranges[path.same[condition.0]] = known;
        if self.spend(1) > MOST_STEPS {
            return true;
        }
        match self.definition(path, condition) {
            Some(Op::Unary(UnaryOp::Not, a)) => self.assume(path, a, !holds),
            Some(Op::Binary(op, a, b))
                if op == if holds { BinaryOp::And } else { BinaryOp::Or } =>
            {
                self.assume(path, a, holds) && self.assume(path, b, holds)
            }
            Some(Op::Compare(op, a, b)) if !self.kernel.type_of(a).is_float() => {
                self.assume_order(path, op, [a, b], holds)
            }
            _ => true,
        }
    }

    fn assume_order(
        &self,
        path: &mut Path,
        op: CompareOp,
        [a, b]: [Value; 2],
        holds: bool,
    ) -> bool {
        let narrowed = self.range(path, a, DEPTH).narrow(op, self.range(path, b, DEPTH), holds);
        let Some((left, right)) = narrowed else { return false };
        self.confine(path, a, left);
        self.confine(path, b, right);
        true
    }

    /// A difference that has not wrapped also confines what was subtracted.
    fn confine(&self, path: &mut Path, value: Value, range: Range) {
        path.ranges[path.same[value.0]] = range;
        let Some(Op::Binary(BinaryOp::Sub, a, b)) = self.definition(path, value) else { return };
        let (ty, from, taken) = (self.kernel.type_of(value), path.range(a.0), path.range(b.0));
        if from.apply(BinaryOp::Sub, taken, ty).is_some_and(|exact| exact.fits(ty))
            && let Some(taken) =
                from.apply(BinaryOp::Sub, range, ty).and_then(|it| it.within(taken))
        {
            path.ranges[path.same[b.0]] = taken;
        }
    }
}
