//! Finds whether what is in a kernel's buffers can decide how long its loops go on.

use std::collections::HashSet;

use crate::kernel::ir::{Kernel, Label, Memory, Op, Place, Stmt, Value, VariableId};

/// Something that the contents of a buffer may decide.
#[derive(PartialEq, Eq, Hash)]
enum Steered {
    Value(Value),
    Variable(VariableId),
    /// Whether this block or loop is left early.
    Exit(Label),
    SomeLoop,
}

/// It errs towards yes.
pub(super) fn data_steers_a_loop(kernel: &Kernel) -> bool {
    let mut search = Search(HashSet::new());
    let reduction = kernel.reduction.iter();
    search.0.extend(
        reduction.flat_map(|it| it.left.iter().chain(&it.right)).copied().map(Steered::Value),
    );
    loop {
        let known = search.0.len();
        search.visit(&kernel.body, false, false);
        kernel.reduction.iter().for_each(|it| search.visit(&it.combine, false, false));
        if search.0.len() == known {
            return search.0.contains(&Steered::SomeLoop);
        }
    }
}

struct Search(HashSet<Steered>);

impl Search {
    /// `is_steered` says that the data may decide whether `body` runs.
    fn visit(&mut self, body: &[Stmt], is_steered: bool, is_in_loop: bool) {
        for stmt in body {
            match *stmt {
                Stmt::Let(value, op) => self.note(self.reads_data(op), Steered::Value(value)),
                Stmt::Set(Place { variable, index }, value) => {
                    let is_data = is_steered || self.any(index) || self.any([value]);
                    self.note(is_data, Steered::Variable(variable));
                }
                Stmt::If { condition, ref then, ref otherwise } => {
                    let is_steered = is_steered || self.any([condition]);
                    self.visit(then, is_steered, is_in_loop);
                    self.visit(otherwise, is_steered, is_in_loop);
                }
                Stmt::Block(label, ref body) => {
                    let is_steered = is_steered || self.0.contains(&Steered::Exit(label));
                    self.visit(body, is_steered, is_in_loop);
                }
                Stmt::Loop(_, ref body) => {
                    self.note(is_steered, Steered::SomeLoop);
                    self.visit(body, is_steered, true);
                }
                Stmt::Break(label) => {
                    self.note(is_steered, Steered::Exit(label));
                    self.note(is_steered && is_in_loop, Steered::SomeLoop);
                }
                Stmt::Phase(ref body) => self.visit(body, is_steered, is_in_loop),
                _ => {}
            }
        }
    }

    fn reads_data(&self, op: Op) -> bool {
        match op {
            Op::Constant(_) | Op::Position(_) | Op::Argument { .. } | Op::Len(_) => false,
            Op::Element { .. } | Op::Atomic { .. } => true,
            Op::Load(at) => !matches!(at.memory, Memory::Table(_)) || self.any([at.index]),
            Op::Get(Place { variable, index }) => {
                self.0.contains(&Steered::Variable(variable)) || self.any(index)
            }
            Op::Unary(_, a) | Op::Cast(a) | Op::Bitcast(a) => self.any([a]),
            Op::Binary(_, a, b) | Op::Compare(_, a, b) => self.any([a, b]),
            Op::MulAdd(a, b, c) | Op::Select(a, b, c) => self.any([a, b, c]),
        }
    }

    fn any(&self, values: impl IntoIterator<Item = Value>) -> bool {
        values.into_iter().any(|value| self.0.contains(&Steered::Value(value)))
    }

    fn note(&mut self, is_steered: bool, what: Steered) {
        self.0.extend(is_steered.then_some(what));
    }
}
