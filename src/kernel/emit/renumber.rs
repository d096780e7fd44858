//! A stage's statements, in the names of the chain that it is a part of.

use super::chain::Stage;
use crate::kernel::ir::{
    Address, Kernel, Label, Memory, Op, Place, Reduction, SiteId, Stmt, Table, Value, VariableId,
};

pub(super) struct Renumbering<'a> {
    params: &'a [usize],
    /// For each of the chain's parameters, the variables that hold the item's element.
    elements: &'a [Vec<Place>],
    tables: Vec<usize>,
    first_value: usize,
    first_variable: usize,
    first_site: usize,
    first_label: usize,
    /// How many the chain has used so far.
    labels: &'a mut usize,
}

impl<'a> Renumbering<'a> {
    /// Gives `whole` the stage's values, variables, sites and tables.
    pub fn within(
        whole: &mut Kernel,
        Stage { kernel, params }: &Stage<'a>,
        elements: &'a [Vec<Place>],
        labels: &'a mut usize,
    ) -> Self {
        let share = |table: &Table| {
            whole.tables.iter().position(|known| known == table).unwrap_or_else(|| {
                whole.tables.push(table.clone());
                whole.tables.len() - 1
            })
        };
        let renumbering = Self {
            params,
            elements,
            tables: kernel.tables.iter().map(share).collect(),
            first_value: whole.values.len(),
            first_variable: whole.variables.len(),
            first_site: whole.sites.len(),
            first_label: *labels,
            labels,
        };
        whole.values.extend(&kernel.values);
        whole.variables.extend_from_slice(&kernel.variables);
        whole.sites.extend(&kernel.sites);
        renumbering
    }

    pub fn reduction(&mut self, reduction: &Reduction) -> Reduction {
        Reduction {
            item: self.values(&reduction.item),
            left: self.values(&reduction.left),
            right: self.values(&reduction.right),
            combine: self.statements(&reduction.combine),
            combined: self.values(&reduction.combined),
            ..reduction.clone()
        }
    }

    pub fn statements(&mut self, body: &[Stmt]) -> Vec<Stmt> {
        let mut renumbered = Vec::with_capacity(body.len());
        for stmt in body {
            let stmt = match *stmt {
                Stmt::Output { param, ref fields } => {
                    let places = self.elements[self.params[param]].iter();
                    let sets = places.zip(self.values(fields)).map(|(to, it)| Stmt::Set(*to, it));
                    renumbered.extend(sets);
                    continue;
                }
                Stmt::Let(value, op) => Stmt::Let(self.value(value), self.op(op)),
                Stmt::Declare(variable) => Stmt::Declare(self.variable(variable)),
                Stmt::Set(place, value) => Stmt::Set(self.place(place), self.value(value)),
                Stmt::Store(at, value) => Stmt::Store(self.address(at), self.value(value)),
                Stmt::Scatter { param, index, ref fields } => Stmt::Scatter {
                    param: self.params[param],
                    index: self.value(index),
                    fields: self.values(fields),
                },
                Stmt::Tally { param, index, value } => Stmt::Tally {
                    param: self.params[param],
                    index: self.value(index),
                    value: self.value(value),
                },
                Stmt::Check { ok, site, ref operands } => Stmt::Check {
                    ok: self.value(ok),
                    site: SiteId(self.first_site + site.0),
                    operands: self.values(operands),
                },
                Stmt::If { condition, ref then, ref otherwise } => Stmt::If {
                    condition: self.value(condition),
                    then: self.statements(then),
                    otherwise: self.statements(otherwise),
                },
                Stmt::Block(label, ref body) => {
                    Stmt::Block(self.label(label), self.statements(body))
                }
                Stmt::Loop(label, ref body) => Stmt::Loop(self.label(label), self.statements(body)),
                Stmt::Break(label) => Stmt::Break(self.label(label)),
                Stmt::Phase(_) | Stmt::Barrier => unreachable!("a group kernel is never a stage"),
            };
            renumbered.push(stmt);
        }
        renumbered
    }

    fn op(&self, op: Op) -> Op {
        let new = |value| self.value(value);
        match op {
            Op::Constant(_) | Op::Position(_) => op,
            Op::Argument { param, field } => Op::Argument { param: self.params[param], field },
            Op::Element { param, field } => Op::Get(self.elements[self.params[param]][field]),
            Op::Len(param) => Op::Len(self.params[param]),
            Op::Get(place) => Op::Get(self.place(place)),
            Op::Load(address) => Op::Load(self.address(address)),
            Op::Unary(op, a) => Op::Unary(op, new(a)),
            Op::Binary(op, a, b) => Op::Binary(op, new(a), new(b)),
            Op::Compare(op, a, b) => Op::Compare(op, new(a), new(b)),
            Op::MulAdd(a, b, c) => Op::MulAdd(new(a), new(b), new(c)),
            Op::Select(a, b, c) => Op::Select(new(a), new(b), new(c)),
            Op::Cast(a) => Op::Cast(new(a)),
            Op::Bitcast(a) => Op::Bitcast(new(a)),
            Op::Atomic { op, address, value, expected } => {
                let address = self.address(address);
                Op::Atomic { op, address, value: new(value), expected: new(expected) }
            }
        }
    }

    fn value(&self, value: Value) -> Value {
        Value(self.first_value + value.0)
    }

    fn values(&self, values: &[Value]) -> Vec<Value> {
        values.iter().map(|value| self.value(*value)).collect()
    }

    fn variable(&self, variable: VariableId) -> VariableId {
        VariableId(self.first_variable + variable.0)
    }

    fn label(&mut self, label: Label) -> Label {
        *self.labels = (*self.labels).max(self.first_label + label.0 + 1);
        Label(self.first_label + label.0)
    }

    fn place(&self, Place { variable, index }: Place) -> Place {
        Place { variable: self.variable(variable), index: index.map(|index| self.value(index)) }
    }

    fn address(&self, address: Address) -> Address {
        let memory = match address.memory {
            Memory::Param(param) => Memory::Param(self.params[param]),
            Memory::Table(table) => Memory::Table(self.tables[table]),
            Memory::Local(_) => unreachable!("a group kernel is never a stage"),
        };
        Address { memory, index: self.value(address.index), ..address }
    }
}
