//! Finds code that is cheaper to run needlessly than to branch around.

use super::hir::{Stmt, Value};

/// Whether computing it can neither fail nor have an effect.
fn is_harmless(value: &Value) -> bool {
    match value {
        Value::Read(place) => place.indexes().next().is_none(),
        Value::Load { .. } | Value::Effect { .. } | Value::Repeat { .. } => false,
        Value::Call { .. } | Value::Operator { .. } => false,
        _ => true,
    }
}

/// An arm of more operations than this is worth asking whether any lane takes it.
const CHEAP_OPERATIONS: usize = 8;

/// Whether the statements only compute a few values, so that running them needlessly does no harm.
pub fn is_cheap_value(stmts: &[Stmt]) -> bool {
    stmts.iter().all(|stmt| matches!(stmt, Stmt::Let { .. })) && is_cheap(stmts)
}

/// The same, for a warp that may have no lane active.
pub fn is_cheap(stmts: &[Stmt]) -> bool {
    harmless_operations(stmts).is_some_and(|count| count <= CHEAP_OPERATIONS)
}

/// How many operations the statements take, if they do no harm in a warp with no lane active.
pub fn harmless_operations(stmts: &[Stmt]) -> Option<usize> {
    let cost = |stmt: &Stmt| match stmt {
        Stmt::Let { value, .. } if !is_harmless(value) => None,
        Stmt::Let { value: Value::Constant(_) | Value::Copy(_) | Value::Read(_), .. } => Some(0),
        Stmt::Let { .. } | Stmt::Break { .. } => Some(1),
        Stmt::Assign { place, .. } if place.indexes().next().is_none() => Some(1),
        Stmt::If { then, otherwise, .. } => {
            Some(1 + harmless_operations(then)? + harmless_operations(otherwise)?)
        }
        _ => None,
    };
    stmts.iter().map(cost).sum()
}
