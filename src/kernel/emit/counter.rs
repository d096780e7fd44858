//! Finds the variables that a loop only ever steps upwards.

use super::survey::walk;
use crate::kernel::ir::{BinaryOp, Constant, Op, Place, Stmt, Value, VariableId};

/// A variable that each turn of a loop leaves as it was, or raises by a constant.
pub(super) struct Counter {
    pub variable: VariableId,
    pub step: Constant,
    /// Something that the loop compares it with. Only a guess at where it stops.
    pub limit: Value,
}

pub(super) fn counters(body: &[Stmt], definitions: &[Option<Op>]) -> Vec<Counter> {
    let (mut sets, mut gets, mut compared) = (Vec::new(), Vec::new(), Vec::new());
    walk(body, &mut |stmt| match *stmt {
        Stmt::Set(Place { variable, .. }, value) => sets.push((variable, Some(value))),
        Stmt::Declare(variable) => sets.push((variable, None)),
        // What an inner loop sets may change any number of times.
        Stmt::Loop(_, ref inner) => walk(inner, &mut |stmt| {
            if let Stmt::Set(place, _) = stmt {
                sets.push((place.variable, None));
            }
        }),
        Stmt::Let(value, Op::Get(Place { variable, index: None })) => gets.push((variable, value)),
        Stmt::Let(_, Op::Compare(_, a, b) | Op::Binary(BinaryOp::Min | BinaryOp::Max, a, b)) => {
            compared.extend([(a, b), (b, a)]);
        }
        _ => {}
    });
    let counter = |&(variable, value): &(VariableId, Option<Value>)| {
        let Op::Binary(BinaryOp::Add, before, step) = definitions[value?.0]? else { return None };
        let Op::Constant(step) = definitions[step.0]? else { return None };
        let is_it = |value: Value| gets.contains(&(variable, value));
        let is_only_change = sets.iter().filter(|(other, _)| *other == variable).count() == 1;
        let &(_, limit) = compared.iter().find(|(value, _)| is_it(*value))?;
        let rises = step.ty().is_integer() && step.signed() > 0;
        (is_only_change && is_it(before) && rises).then_some(Counter { variable, step, limit })
    };
    sets.iter().filter_map(counter).collect()
}
