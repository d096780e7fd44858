//! What a kernel uses.

use std::collections::BTreeSet;

use super::interface::is_stored_at_once;
use super::steering::data_steers_a_loop;
use crate::kernel::ir::{Kernel, Memory, Op, Param, Position, Role, Scalar, Stmt};

#[derive(Default)]
pub(crate) struct Survey {
    /// Whether a check is left.
    pub can_fail: bool,
    pub has_loops: bool,
    /// Whether a loop might never end on what a failed operation left in a buffer.
    pub has_steered_loops: bool,
    pub uses_f32: bool,
    pub uses_f64: bool,
    pub needs_wide_atomics: bool,
    /// Whether the grid's shape matters, and not only its size.
    pub uses_grid: bool,
    pub(super) uses_coordinates: bool,
    /// Whether it reads or writes a buffer at indexes of its own choosing.
    pub(super) gathers: bool,
    /// About how many instructions the body is.
    pub size: usize,
    /// The parameter and field of each by-value scalar.
    pub arguments: BTreeSet<(usize, usize)>,
    /// The parameters whose length it asks for.
    pub(super) lengths: BTreeSet<usize>,
}

impl Survey {
    pub(super) fn of(kernel: &Kernel, proved: &[bool]) -> Self {
        let mut survey = Self::default();
        walk(&kernel.body, &mut |stmt| survey.note(stmt));
        survey.has_steered_loops = survey.has_loops && data_steers_a_loop(kernel);
        let combine = kernel.reduction.as_ref().map_or(&[][..], |reduction| &reduction.combine);
        survey.can_fail = can_fail(&kernel.body, proved) || can_fail(combine, proved);
        let layouts = kernel.params.iter().map(|param| &param.layout).chain(&kernel.locals);
        let fields = layouts.flat_map(|layout| &layout.fields).map(|field| field.ty);
        for ty in fields.chain(kernel.values.iter().copied()) {
            survey.uses_f32 |= ty == Scalar::F32;
            survey.uses_f64 |= ty == Scalar::F64;
        }
        let is_wide = |param: &Param| match param.role {
            Role::Tally | Role::Atomics => param.layout.fields.iter().any(|it| it.ty.size() == 8),
            Role::Scatter => !is_stored_at_once(&param.layout),
            _ => false,
        };
        survey.needs_wide_atomics = survey.can_fail || kernel.params.iter().any(is_wide);
        survey
    }

    fn note(&mut self, stmt: &Stmt) {
        let is_free = matches!(
            stmt,
            Stmt::Let(_, Op::Constant(_) | Op::Get(_)) | Stmt::Declare(_) | Stmt::Set(..)
        );
        self.size += usize::from(!is_free);
        match *stmt {
            Stmt::Loop(..) => self.has_loops = true,
            Stmt::Let(_, Op::Position(Position::Coordinate(_))) => {
                (self.uses_coordinates, self.uses_grid) = (true, true);
            }
            Stmt::Let(_, Op::Position(Position::Extent(_))) => self.uses_grid = true,
            Stmt::Let(_, Op::Argument { param, field }) => {
                self.arguments.insert((param, field));
            }
            Stmt::Let(_, Op::Len(param)) => {
                self.lengths.insert(param);
            }
            Stmt::Let(_, Op::Load(address)) | Stmt::Store(address, _) => {
                self.gathers |= matches!(address.memory, Memory::Param(_));
            }
            Stmt::Scatter { .. } => self.gathers = true,
            _ => {}
        }
    }
}

pub(super) fn can_fail(body: &[Stmt], proved: &[bool]) -> bool {
    let mut found = false;
    walk(body, &mut |stmt| {
        found |= matches!(stmt, Stmt::Check { site, .. } if proved.get(site.0) != Some(&true));
    });
    found
}

/// Visits each statement before those inside it.
pub(crate) fn walk(body: &[Stmt], visit: &mut dyn FnMut(&Stmt)) {
    for stmt in body {
        visit(stmt);
        match stmt {
            Stmt::If { then, otherwise, .. } => {
                walk(then, visit);
                walk(otherwise, visit);
            }
            Stmt::Block(_, body) | Stmt::Loop(_, body) | Stmt::Phase(body) => walk(body, visit),
            _ => {}
        }
    }
}
