//! One item's way through the instructions.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::code::{Instruction, Watch};
use super::launch::{Launch, Stop, Traced, finding};
use super::overflow::{binary_overflow, unary_overflow};
use crate::kernel::Fault;
use crate::kernel::host::interpret::arithmetic::{binary, cast, compare, fused, left_by, unary};
use crate::kernel::host::interpret::seat::Seat;
use crate::kernel::ir::{Address, BinaryOp, Constant, Kernel, Memory, Op, Place};
use crate::kernel::ir::{Reduction, Scalar, Stmt, Value};

#[derive(PartialEq)]
pub enum Pause {
    Barrier,
    End,
}

#[derive(Clone)]
pub struct Thread {
    at: Seat,
    next: usize,
    values: Vec<Traced>,
    variables: Vec<Vec<Traced>>,
    /// The latest that it has set each element to.
    scatters: BTreeMap<(usize, usize), Vec<Constant>>,
}

impl Thread {
    pub fn new(kernel: &Kernel) -> Self {
        let zero = |ty| Traced::from(Constant::new(ty, 0));
        let variables = kernel.variables.iter().map(|it| vec![zero(it.ty); it.len.unwrap_or(1)]);
        let values = kernel.values.iter().copied().map(zero).collect();
        Self {
            at: Seat::default(),
            next: 0,
            values,
            variables: variables.collect(),
            scatters: BTreeMap::new(),
        }
    }

    pub fn begin(&mut self, at: Seat) {
        (self.at, self.next) = (at, 0);
    }

    pub fn run(&mut self, launch: &mut Launch<'_>, code: &[Instruction]) -> Result<Pause, Stop> {
        while let Some(instruction) = code.get(self.next) {
            self.next += 1;
            match instruction {
                Instruction::Plain(Stmt::Barrier) => return Ok(Pause::Barrier),
                Instruction::Plain(stmt) => self.carry_out(launch, stmt)?,
                Instruction::Jump(_) if (launch.is_cancelled)() => return Err(Stop::Abandoned),
                Instruction::Jump(target) => self.next = *target,
                Instruction::JumpUnless(test, target) if self.used(*test)?.bits() == 0 => {
                    self.next = *target
                }
                Instruction::JumpUnless(..) => {}
            }
        }
        while let Some(((param, index), value)) = self.scatters.pop_first() {
            launch.scatter(param, index, self.at.item, value)?;
        }
        if (launch.is_cancelled)() { Err(Stop::Abandoned) } else { Ok(Pause::End) }
    }

    pub fn results(&self, values: &[Value]) -> Result<Vec<Constant>, Stop> {
        values.iter().map(|value| self.used(*value)).collect()
    }

    /// `operands` are the fields of the left result, and then those of the right.
    pub fn combine(
        &mut self,
        launch: &mut Launch<'_>,
        reduction: &Reduction,
        operands: Vec<Constant>,
    ) -> Result<Vec<Constant>, Stop> {
        for (value, operand) in reduction.left.iter().chain(&reduction.right).zip(operands) {
            self.values[value.0] = operand.into();
        }
        self.next = 0;
        self.run(launch, &launch.code.combine)?;
        self.results(&reduction.combined)
    }

    /// A value on which something now depends. Beyond the grid, elements are made up.
    fn used(&self, value: Value) -> Result<Constant, Stop> {
        let Traced { value, taint } = &self.values[value.0];
        let taint = taint.as_deref().filter(|_| self.at.index.is_some());
        taint.map_or(Ok(*value), |fault| Err(Stop::Found(fault.clone())))
    }

    fn number(&self, value: Value) -> usize {
        self.values[value.0].value.bits() as usize
    }

    fn byte(&self, address: Address) -> usize {
        self.number(address.index) * address.stride + address.offset
    }

    fn variable(&mut self, Place { variable, index }: Place) -> &mut Traced {
        let index = index.map_or(0, |index| self.number(index));
        &mut self.variables[variable.0][index]
    }

    fn carry_out(&mut self, launch: &mut Launch<'_>, stmt: &Stmt) -> Result<(), Stop> {
        match stmt {
            Stmt::Let(value, op) => self.values[value.0] = self.evaluate(launch, *value, *op)?,
            Stmt::Set(place, value) => *self.variable(*place) = self.values[value.0].clone(),
            Stmt::Store(address, value) => {
                if !matches!(address.memory, Memory::Local(_)) {
                    self.used(*value)?;
                }
                launch.store(address.memory, self.byte(*address), self.values[value.0].clone());
            }
            Stmt::Output { fields, .. } => drop(self.results(fields)?),
            Stmt::Scatter { param, index, fields } => {
                self.scatters.insert((*param, self.number(*index)), self.results(fields)?);
            }
            Stmt::Tally { param, index, value } => {
                let (index, amount) = (self.number(*index), self.used(*value)?);
                let (memory, at) = (Memory::Param(*param), index * amount.ty().size());
                let total = launch.load(memory, at, amount.ty()).value;
                let overflow = || binary_overflow(BinaryOp::Add, total, amount);
                if let Some(overflow) = amount.ty().is_integer().then(overflow).flatten() {
                    let tally = &launch.code.kernel.params[*param];
                    let (name, index) = (tally.name, index / tally.layout.fields.len());
                    return Err(Stop::Found(finding(
                        self.at.item,
                        format!("{overflow}, at `{name}[{index}]`"),
                    )));
                }
                launch.store(memory, at, binary(BinaryOp::Add, total, amount).into());
            }
            Stmt::Check { ok, .. } if self.used(*ok)?.bits() == 0 => return Err(Stop::Abandoned),
            _ => {}
        }
        Ok(())
    }

    fn evaluate(&mut self, launch: &mut Launch<'_>, result: Value, op: Op) -> Result<Traced, Stop> {
        let (kernel, watch) = (&launch.code.kernel, launch.code.watches[result.0]);
        let ty = kernel.type_of(result);
        let size = |size: usize| Constant::new(Scalar::U64, size as u64).into();
        let of = |value: Value| self.values[value.0].value;
        let derived = |value, operands: &[Value]| {
            let taint = operands.iter().find_map(|operand| self.values[operand.0].taint.clone());
            Traced { value, taint }
        };
        Ok(match op {
            Op::Constant(constant) => constant.into(),
            Op::Len(param) => size(launch.frame.slots[param].len),
            Op::Position(which) => size(self.at.position(which, launch.frame.grid)),
            Op::Argument { param, field } | Op::Element { param, field } => {
                let layout = &kernel.params[param].layout;
                let index = if matches!(op, Op::Argument { .. }) { Some(0) } else { self.at.index };
                let at = index.map(|index| index * layout.size + layout.fields[field].offset);
                at.map_or(Constant::new(ty, 0).into(), |at| {
                    launch.load(Memory::Param(param), at, ty)
                })
            }
            Op::Get(place) => self.variable(place).clone(),
            Op::Load(address) => launch.load(address.memory, self.byte(address), ty),
            Op::Unary(op, a) => {
                self.watched(watch, derived(unary(op, of(a)), &[a]), || unary_overflow(op, of(a)))
            }
            Op::Binary(op, a, b) => {
                // As in `&&` and `||`, the right side may be one that was not to be evaluated.
                let decides = ty == Scalar::Bool
                    && matches!((op, of(a).bits()), (BinaryOp::And, 0) | (BinaryOp::Or, 1));
                let result = derived(binary(op, of(a), of(b)), &[a, if decides { a } else { b }]);
                self.watched(watch, result, || binary_overflow(op, of(a), of(b)))
            }
            Op::Compare(op, a, b) => derived(compare(op, of(a), of(b)), &[a, b]),
            Op::MulAdd(a, b, c) => derived(fused(of(a), of(b), of(c)), &[a, b, c]),
            Op::Select(test, a, b) => {
                let chosen = if of(test).bits() == 0 { b } else { a };
                derived(of(chosen), &[test, chosen])
            }
            Op::Cast(a) => derived(cast(of(a), ty), &[a]),
            Op::Bitcast(a) => derived(Constant::new(ty, of(a).bits()), &[a]),
            Op::Atomic { op, address, value, expected } => {
                let (at, value) = (self.byte(address), self.used(value)?);
                let found = launch.load(address.memory, at, ty);
                launch.store(
                    address.memory,
                    at,
                    left_by(op, found.value, value, of(expected)).into(),
                );
                found
            }
        })
    }

    fn watched(
        &self,
        watch: Watch,
        mut result: Traced,
        overflow: impl FnOnce() -> Option<String>,
    ) -> Traced {
        let item = self.at.item;
        let fault = || match watch {
            Watch::No => None,
            Watch::At(place) => {
                Some(Fault { message: overflow()?, file: place.file(), line: place.line(), item })
            }
            Watch::InSum => Some(finding(item, overflow()? + ", in the sum of the results")),
        };
        result.taint = result.taint.or_else(|| fault().map(Rc::new));
        result
    }
}
