//! A `&mut` that is bound to a name becomes another name for its place.

use syn::{Expr, Pat, Result};

use super::pattern::subpatterns;
use super::place::Target;
use super::{Binding, Lowerer, MemoryKind, Writable, refuse};
use crate::kernel::hir::{Step, Var};

/// Unlike `bare`, this keeps `*` and `&`.
pub fn unwrapped(expr: &Expr) -> &Expr {
    match expr {
        Expr::Paren(inner) => unwrapped(&inner.expr),
        Expr::Group(inner) => unwrapped(&inner.expr),
        _ => expr,
    }
}

/// What a `for` runs over mutably.
pub enum Elements {
    Row(Var),
    Array(Target),
}

impl Elements {
    pub fn at(&self, index: Var) -> Target {
        match self {
            Self::Row(memory) => Target::Row { memory: *memory, index, steps: Vec::new() },
            Self::Array(array) => array.clone().then([Step::Index(index)]),
        }
    }
}

impl Lowerer<'_> {
    /// Whether the expression is the name of a `&mut` to a value.
    pub(super) fn names_reference(&self, expr: &Expr) -> bool {
        matches!(unwrapped(expr), Expr::Path(_))
            && matches!(
                self.lookup(expr),
                Some(
                    Binding::Value { access: Writable::Reference, .. }
                        | Binding::OwnElement { written: true, .. }
                        | Binding::Alias(_)
                )
            )
    }

    /// The place that the expression borrows, if it is a `&mut`.
    pub(super) fn borrowed<'e>(&self, expr: &'e Expr) -> Option<&'e Expr> {
        match unwrapped(expr) {
            Expr::Reference(reference) if reference.mutability.is_some() => Some(&reference.expr),
            name => self.names_reference(name).then_some(name),
        }
    }

    /// For where a `&mut` would be copied, and writes through it lost.
    pub(super) fn refuse_reference(&self, expr: &Expr) -> Result<()> {
        match self.names_reference(expr) {
            true => refuse(
                expr,
                "a kernel cannot pass a `&mut` on from here; write `*` before it for its value",
            ),
            false => Ok(()),
        }
    }

    pub(super) fn mutable_elements(&mut self, place: &Expr) -> Result<Elements> {
        match self.lookup(place) {
            Some(Binding::Memory { var, kind: MemoryKind::SliceMut }) => Ok(Elements::Row(var)),
            _ => self.place_to_write(place).map(Elements::Array),
        }
    }

    pub(super) fn bind_alias(&mut self, pat: &Pat, target: Target) -> Result<()> {
        match pat {
            Pat::Ident(name) if name.subpat.is_none() => {
                self.bind(&name.ident, Binding::Alias(target))
            }
            Pat::Paren(inner) => return self.bind_alias(&inner.pat, target),
            _ => {
                let value = self.read_target(&target);
                self.bind_value(pat, value)?;
                for (part, step) in subpatterns(pat)?.unwrap_or_default() {
                    // In a part, `mut` makes a copy.
                    if !matches!(part, Pat::Ident(name) if name.mutability.is_some() && name.by_ref.is_none())
                    {
                        self.bind_alias(part, target.clone().then(step))?;
                    }
                }
            }
        }
        Ok(())
    }
}
