//! A recorded kernel as a list of instructions, so that a thread can stop at a barrier.

use std::collections::HashMap;
use std::panic::Location;

use crate::kernel::Program;
use crate::kernel::ir::{BinaryOp, Kernel, Label, Op, Stmt, Value};
use crate::kernel::record::watch::watching;

pub enum Instruction {
    /// One that holds no others.
    Plain(Stmt),
    Jump(usize),
    JumpUnless(Value, usize),
}

/// Whether an operation's overflow is a finding.
#[derive(Clone, Copy, Default)]
pub enum Watch {
    #[default]
    No,
    At(&'static Location<'static>),
    InSum,
}

pub struct Code {
    pub kernel: Kernel,
    pub body: Vec<Instruction>,
    pub combine: Vec<Instruction>,
    /// For each value.
    pub watches: Vec<Watch>,
}

impl Code {
    pub fn of(program: &Program) -> Self {
        let (kernel, watched) = watching(|| program.record());
        let mut watches = vec![Watch::No; kernel.values.len()];
        watched.into_iter().for_each(|(value, place)| watches[value.0] = Watch::At(place));
        let combine = kernel.reduction.as_ref().map_or(&[][..], |reduction| &reduction.combine);
        if kernel.reduction.as_ref().is_some_and(|reduction| reduction.any_order) {
            for stmt in combine {
                if let Stmt::Let(value, Op::Binary(BinaryOp::Add, ..)) = stmt {
                    watches[value.0] = Watch::InSum;
                }
            }
        }
        Self { body: flatten(&kernel.body), combine: flatten(combine), watches, kernel }
    }
}

fn flatten(body: &[Stmt]) -> Vec<Instruction> {
    let mut flattener = Flattener::default();
    flattener.add(body);
    flattener.list
}

#[derive(Default)]
struct Flattener {
    list: Vec<Instruction>,
    /// The jumps that wait for the end of a block or a loop.
    breaks: HashMap<Label, Vec<usize>>,
}

impl Flattener {
    fn add(&mut self, body: &[Stmt]) {
        for stmt in body {
            match stmt {
                Stmt::If { condition, then, otherwise } => {
                    let test = self.placeholder();
                    self.add(then);
                    let exit = self.placeholder();
                    self.list[test] = Instruction::JumpUnless(*condition, self.list.len());
                    self.add(otherwise);
                    self.jump_here(exit);
                }
                Stmt::Block(label, body) | Stmt::Loop(label, body) => {
                    let start = self.list.len();
                    self.add(body);
                    if matches!(stmt, Stmt::Loop(..)) {
                        self.list.push(Instruction::Jump(start));
                    }
                    self.breaks
                        .remove(label)
                        .into_iter()
                        .flatten()
                        .for_each(|at| self.jump_here(at));
                }
                Stmt::Break(label) => {
                    let jump = self.placeholder();
                    self.breaks.entry(*label).or_default().push(jump);
                }
                Stmt::Phase(body) => self.add(body),
                plain => self.list.push(Instruction::Plain(plain.clone())),
            }
        }
    }

    fn placeholder(&mut self) -> usize {
        self.list.push(Instruction::Jump(usize::MAX));
        self.list.len() - 1
    }

    fn jump_here(&mut self, from: usize) {
        self.list[from] = Instruction::Jump(self.list.len());
    }
}
