//! Removes the values and variables that nothing uses.

use std::collections::HashSet;

use crate::kernel::ir::{Kernel, Op, Stmt, Value, VariableId};

#[derive(Default)]
struct Used {
    values: HashSet<Value>,
    variables: HashSet<VariableId>,
}

pub fn prune(mut kernel: Kernel) -> Kernel {
    let mut used = Used::default();
    if let Some(reduction) = &kernel.reduction {
        used.values.extend(reduction.item.iter().chain(&reduction.combined));
    }
    let combine = kernel.reduction.as_mut().map(|reduction| &mut reduction.combine);
    for body in [Some(&mut kernel.body), combine].into_iter().flatten() {
        // A loop can read a variable that is set further down, so one pass may not find all.
        let mut known = None;
        while known != Some(used.count()) {
            known = Some(used.count());
            used.mark(body);
        }
        used.sweep(body);
    }
    kernel
}

impl Used {
    fn count(&self) -> usize {
        self.values.len() + self.variables.len()
    }

    fn needs(&self, stmt: &Stmt) -> bool {
        match stmt {
            Stmt::Let(value, op) => self.values.contains(value) || matches!(op, Op::Atomic { .. }),
            Stmt::Declare(variable) => self.variables.contains(variable),
            Stmt::Set(place, _) => self.variables.contains(&place.variable),
            _ => true,
        }
    }

    fn mark(&mut self, body: &[Stmt]) {
        for stmt in body.iter().rev() {
            if !self.needs(stmt) {
                continue;
            }
            match stmt {
                Stmt::Let(_, op) => self.mark_operands(op),
                Stmt::Set(place, value) => self.values.extend(place.index.iter().chain([value])),
                Stmt::Store(address, value) => self.values.extend([address.index, *value]),
                Stmt::Output { fields, .. } => self.values.extend(fields),
                Stmt::Scatter { index, fields, .. } => {
                    self.values.extend(fields.iter().chain([index]))
                }
                Stmt::Tally { index, value, .. } => self.values.extend([index, value]),
                Stmt::Check { ok, operands, .. } => self.values.extend(operands.iter().chain([ok])),
                Stmt::If { condition, then, otherwise } => {
                    self.mark(otherwise);
                    self.mark(then);
                    self.values.insert(*condition);
                }
                Stmt::Block(_, body) | Stmt::Loop(_, body) | Stmt::Phase(body) => self.mark(body),
                Stmt::Declare(_) | Stmt::Break(_) | Stmt::Barrier => {}
            }
        }
    }

    fn mark_operands(&mut self, op: &Op) {
        match *op {
            Op::Constant(_)
            | Op::Position(_)
            | Op::Argument { .. }
            | Op::Element { .. }
            | Op::Len(_) => {}
            Op::Get(place) => {
                self.variables.insert(place.variable);
                self.values.extend(place.index);
            }
            Op::Load(address) => self.values.extend([address.index]),
            Op::Unary(_, a) | Op::Cast(a) | Op::Bitcast(a) => self.values.extend([a]),
            Op::Binary(_, a, b) | Op::Compare(_, a, b) => self.values.extend([a, b]),
            Op::MulAdd(a, b, c) | Op::Select(a, b, c) => self.values.extend([a, b, c]),
            Op::Atomic { address, value, expected, .. } => {
                self.values.extend([address.index, value, expected])
            }
        }
    }

    fn sweep(&self, body: &mut Vec<Stmt>) {
        body.retain(|stmt| self.needs(stmt));
        for stmt in body {
            match stmt {
                Stmt::If { then, otherwise, .. } => {
                    self.sweep(then);
                    self.sweep(otherwise);
                }
                Stmt::Block(_, body) | Stmt::Loop(_, body) | Stmt::Phase(body) => self.sweep(body),
                _ => {}
            }
        }
    }
}
