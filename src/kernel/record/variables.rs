//! How the scalars of a Rust variable map to the variables of the IR.
//!
//! A variable that is never indexed at run time would do as one IR variable for each scalar. To let
//! any be, all the scalars of one type in it share an array, in source order. The same scalar of
//! successive elements of a Rust array is then a fixed distance apart, however deeply it is nested.

use super::tape::Tape;
use crate::kernel::ir::{BinaryOp, Op, Place, Scalar, Stmt, Value, Variable, VariableId};

/// One scalar of a recorded value.
#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Handle {
    Value(Value),
    /// An index into the tape's slots.
    Slot(usize),
}

/// One scalar of a variable: element `offset + computed` of it, if it is an array.
#[derive(Clone, Copy)]
pub struct Slot {
    variable: VariableId,
    offset: usize,
    computed: Option<Value>,
}

impl Tape {
    /// Declares storage for scalars of these types.
    pub fn declare(&mut self, name: &'static str, types: &[Scalar]) -> Vec<usize> {
        let mut next: Vec<(Scalar, Slot)> = Vec::new();
        let mut slot_of = |ty: Scalar| {
            let known = next.iter().position(|&(other, _)| other == ty).unwrap_or_else(|| {
                let count = types.iter().filter(|&&other| other == ty).count();
                let variable = VariableId(self.kernel.variables.len());
                self.kernel.variables.push(Variable {
                    name,
                    ty,
                    len: (count > 1).then_some(count),
                });
                self.push(Stmt::Declare(variable));
                next.push((ty, Slot { variable, offset: 0, computed: None }));
                next.len() - 1
            });
            self.slots.push(next[known].1);
            next[known].1.offset += 1;
            self.slots.len() - 1
        };
        types.iter().map(|&ty| slot_of(ty)).collect()
    }

    /// Declares a variable that holds these values.
    pub fn store_in_new(&mut self, name: &'static str, handles: &[Handle]) -> Vec<Handle> {
        let values: Vec<_> = handles.iter().map(|&handle| self.get(handle)).collect();
        let types: Vec<_> = values.iter().map(|&value| self.kernel.type_of(value)).collect();
        let slots: Vec<_> = self.declare(name, &types).into_iter().map(Handle::Slot).collect();
        slots.iter().zip(values).for_each(|(&slot, value)| self.set(slot, value));
        slots
    }

    pub fn get(&mut self, handle: Handle) -> Value {
        match handle {
            Handle::Value(value) => value,
            Handle::Slot(slot) => {
                let place = self.place(slot);
                self.define(self.kernel.variables[place.variable.0].ty, Op::Get(place))
            }
        }
    }

    pub fn set(&mut self, handle: Handle, value: Value) {
        let Handle::Slot(slot) = handle else { unreachable!("only variables are assigned") };
        let place = self.place(slot);
        self.push(Stmt::Set(place, value));
    }

    /// The scalars of one of the `len` elements of an array, given those of them all.
    pub fn element(&mut self, mut array: Vec<Handle>, len: usize, index: Value) -> Vec<Handle> {
        let width = array.len() / len;
        let known = if len == 1 { Some(0) } else { self.bits_of(index) };
        if let Some(index) = known {
            // Beyond the end, a check has already failed.
            return array[(index as usize).min(len - 1) * width..][..width].to_vec();
        }
        if matches!(array.first(), Some(Handle::Value(_))) {
            array = self.store_in_new("array", &array);
        }
        let slots = (0..width).map(|field| {
            let (Handle::Slot(first), Handle::Slot(second)) = (array[field], array[width + field])
            else {
                unreachable!("the array is in a variable")
            };
            let (first, second) = (self.slots[first], self.slots[second]);
            let stride = self.size(second.offset - first.offset);
            let step = self.arithmetic(BinaryOp::Mul, index, stride);
            let computed =
                first.computed.map_or(step, |outer| self.arithmetic(BinaryOp::Add, outer, step));
            self.slots.push(Slot { computed: Some(computed), ..first });
            Handle::Slot(self.slots.len() - 1)
        });
        slots.collect()
    }

    fn place(&mut self, slot: usize) -> Place {
        let Slot { variable, offset, computed } = self.slots[slot];
        let index = self.kernel.variables[variable.0].len.map(|_| {
            let offset = self.size(offset);
            computed.map_or(offset, |computed| self.arithmetic(BinaryOp::Add, computed, offset))
        });
        Place { variable, index }
    }
}
