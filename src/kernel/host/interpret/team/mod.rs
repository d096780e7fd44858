//! The lanes that go through the statements together: one warp, or all the warps of a group.
//!
//! A group's warps run a phase one after another, as they do in compiled code, and what lies between
//! phases together. So a barrier has nothing to do.

mod lane;

use std::borrow::Cow;

use super::code::Code;
use super::memory;
use super::observed::Observed;
use super::seat::Seat;
use super::warps::Warps;
use crate::kernel::Fault;
use crate::kernel::ir::{Constant, Label, Op, Place, Stmt, Value};
use crate::kernel::lang::{Launch, Mark};

pub struct Team {
    pub observed: Observed,
    /// The items of a row, and the lanes of the warps that they take.
    row: (usize, usize),
    /// For each lane.
    seats: Vec<Seat>,
    seated: Warps,
    /// Each lane's first value, then each lane's second, and so on.
    values: Vec<u64>,
    /// The same for the elements of each variable.
    variables: Vec<Vec<u64>>,
    locals: Vec<Vec<u8>>,
}

impl Team {
    pub fn new(code: &Code, width: usize) -> Self {
        let kernel = &code.kernel;
        let [across, down, deep] = kernel.group.unwrap_or([width, 1, 1]);
        let row = (across, across.next_multiple_of(width));
        let lanes = row.1 * down * deep;
        let (variables, locals) = (kernel.variables.iter(), kernel.locals.iter());
        Self {
            observed: Observed::new(code, width),
            row,
            seats: vec![Seat::default(); lanes],
            seated: Warps::none(lanes / width, width),
            values: vec![0; kernel.values.len() * lanes],
            variables: variables.map(|it| vec![0; it.len.unwrap_or(1) * lanes]).collect(),
            locals: locals.map(|layout| vec![0; layout.size * across * down * deep]).collect(),
        }
    }

    /// Takes on these items. A warp never spans a group's rows.
    pub fn seat(&mut self, seats: impl Iterator<Item = Seat>) {
        self.seated.take();
        let (items, lanes) = self.row;
        for (number, seat) in seats.enumerate() {
            let lane = number / items * lanes + number % items;
            self.seats[lane] = seat;
            self.seated.add(lane);
        }
    }

    /// Fails as the lowest lane does that fails; in a group, of the first phase in which any does.
    ///
    /// # Safety
    /// The launch is as `Program::start` requires, and no other thread runs the seated items.
    pub unsafe fn run(&mut self, code: &Code, launch: &Launch<'_>) -> Result<(), Fault> {
        let (mut active, is_between_phases) = (self.seated.clone(), code.kernel.group.is_some());
        let (scopes, loops) = (Vec::new(), Vec::new());
        let mut pass =
            Pass { team: self, code, launch, is_between_phases, scopes, loops, failure: None };
        pass.block(&code.kernel.body, &mut active);
        pass.failure.map_or(Ok(()), |(_, fault)| Err(fault))
    }

    /// Writes what the first `count` lanes have returned, if anything, from the position `first` on.
    ///
    /// # Safety
    /// There is room for those results.
    pub unsafe fn write_results(&self, code: &Code, results: *mut u8, first: usize, count: usize) {
        let Some(reduction) = &code.kernel.reduction else { return };
        for lane in 0..count {
            let fields = reduction.item.iter().map(|field| self.value(code, *field, lane));
            let target = results.wrapping_add((first + lane) * reduction.layout.size);
            // SAFETY: as the caller promises.
            unsafe { memory::write_all(target, &reduction.layout, fields) };
        }
    }

    #[inline]
    fn define(&mut self, value: Value, active: &Warps, compute: impl Fn(&mut Self, usize) -> u64) {
        let first = value.0 * self.seats.len();
        active.lanes().for_each(|lane| self.values[first + lane] = compute(self, lane));
    }

    #[inline]
    fn bits(&self, value: Value, lane: usize) -> u64 {
        self.values[value.0 * self.seats.len() + lane]
    }

    #[inline]
    fn value(&self, code: &Code, value: Value, lane: usize) -> Constant {
        Constant::new(code.kernel.type_of(value), self.bits(value, lane))
    }

    #[inline]
    fn variable(&mut self, Place { variable, index }: Place, lane: usize) -> &mut u64 {
        let index = index.map_or(0, |index| self.bits(index, lane) as usize);
        &mut self.variables[variable.0][index * self.seats.len() + lane]
    }
}

/// A team on its way through the body. Only [`Team::run`] makes one, so the launch is valid, the
/// items are this thread's, and the kernel's own checks keep each address in bounds.
struct Pass<'a> {
    team: &'a mut Team,
    code: &'a Code,
    launch: &'a Launch<'a>,
    /// There the compiled code runs once for the whole group, and on no warp.
    is_between_phases: bool,
    /// The open blocks and loops, with the lanes that wait at their ends.
    scopes: Vec<(Label, Warps)>,
    /// The open loops: their branches, and how many rounds each lane of their span has run.
    loops: Vec<(Option<usize>, Vec<u64>)>,
    /// The lowest lane that has failed. Only those below it go on (rule 6).
    failure: Option<(usize, Fault)>,
}

impl Pass<'_> {
    /// Leaves in `active` the lanes that reach the end.
    fn block(&mut self, body: &[Stmt], active: &mut Warps) {
        // The branch and the condition of the `if` that the latest mark has announced.
        let mut announced = None;
        for stmt in body {
            let before = self.team.observed.trace.lanes;
            if let Some((failed, _)) = self.failure {
                active.split_off(|lane| lane >= failed);
            }
            if active.is_empty() {
                break;
            }
            match stmt {
                Stmt::If { condition, then, otherwise } => {
                    self.count_operation(active);
                    let mut taking = active.split_off(|lane| self.team.bits(*condition, lane) != 0);
                    self.block(then, &mut taking);
                    self.block(otherwise, active);
                    *active |= taking;
                    if let Some((branch, _)) = announced.take_if(|(_, test)| test == condition) {
                        self.team.observed.charge(branch, before);
                    }
                }
                Stmt::Block(label, body) => self.scope(*label, body, false, active),
                Stmt::Loop(label, body) => {
                    let entered = self.counted(active).into_owned();
                    self.loops.push((None, vec![0; active.span().len()]));
                    self.scope(*label, body, true, active);
                    if let Some((Some(branch), rounds)) = self.loops.pop() {
                        self.team.observed.charge(branch, before);
                        self.team
                            .observed
                            .visit(branch, &entered, |lane| rounds[lane - active.span().start]);
                    }
                }
                Stmt::Break(label) => {
                    let scope = self.scopes.iter_mut().rfind(|(open, _)| open == label);
                    scope.expect("a jump is inside its target").1 |= active.take();
                }
                Stmt::Phase(body) => {
                    self.is_between_phases = false;
                    active.one_by_one().for_each(|mut warp| self.block(body, &mut warp));
                    self.is_between_phases = true;
                    if let Some((failed, _)) = &mut self.failure {
                        *failed = 0;
                    }
                }
                Stmt::Check { ok, site, operands } => match self.code.marks[site.0] {
                    Some((mark, branch)) => {
                        if matches!(mark, Mark::If) {
                            announced = branch.map(|branch| (branch, operands[0]));
                        }
                        self.mark(mark, branch, operands, active);
                    }
                    None => {
                        self.count_operation(active);
                        if let Some(lane) = active.lanes().find(|it| self.team.bits(*ok, *it) == 0)
                        {
                            let shown: Vec<_> = self.values(operands, lane).collect();
                            let item = self.team.seats[lane].item;
                            self.failure =
                                Some((lane, self.code.kernel.sites[site.0].fault(item, &shown)));
                        }
                    }
                },
                Stmt::Declare(_) | Stmt::Barrier => {}
                Stmt::Set(place, value) => active.lanes().for_each(|lane| {
                    *self.team.variable(*place, lane) = self.team.bits(*value, lane);
                }),
                Stmt::Let(value, op) => {
                    if !matches!(op, Op::Constant(_) | Op::Get(_)) {
                        self.count_operation(active);
                    }
                    self.define(*value, *op, active);
                }
                Stmt::Store(..)
                | Stmt::Output { .. }
                | Stmt::Scatter { .. }
                | Stmt::Tally { .. } => {
                    self.count_operation(active);
                    active.lanes().for_each(|lane| self.write(stmt, lane));
                }
            }
        }
    }

    fn scope(&mut self, label: Label, body: &[Stmt], repeats: bool, active: &mut Warps) {
        let mut inside = active.take();
        self.scopes.push((label, active.clone()));
        self.block(body, &mut inside);
        while repeats && !inside.is_empty() {
            self.block(body, &mut inside);
        }
        *active = self.scopes.pop().expect("it was just pushed").1;
        *active |= inside;
    }

    fn mark(&mut self, mark: Mark, branch: Option<usize>, operands: &[Value], active: &Warps) {
        let (counted, first) = (self.counted(active), active.span().start);
        let Team { observed, values, seats, .. } = &mut *self.team;
        let holds = |lane| values[operands[0].0 * seats.len() + lane];
        match (mark, self.loops.last_mut()) {
            (Mark::Round, Some((own, rounds))) => {
                *own = branch;
                counted.lanes().for_each(|lane| rounds[lane - first] += 1);
            }
            (Mark::NoRound, Some((_, rounds))) => {
                counted.lanes().for_each(|lane| rounds[lane - first] -= holds(lane));
            }
            _ => branch.into_iter().for_each(|branch| observed.visit(branch, &counted, holds)),
        }
    }

    /// Between phases, the first lane stands for the group.
    fn counted<'w>(&self, active: &'w Warps) -> Cow<'w, Warps> {
        match self.is_between_phases {
            true => Cow::Owned(active.clone().split_off(|lane| lane == 0)),
            false => Cow::Borrowed(active),
        }
    }

    fn count_operation(&mut self, active: &Warps) {
        if !self.is_between_phases {
            self.team.observed.operation(active);
        }
    }
}
