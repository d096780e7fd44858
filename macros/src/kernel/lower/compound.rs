//! The order in which the sides of `a[i] += b` are evaluated.
//!
//! Rust takes `b` first if both sides are numbers, and otherwise `i`. The macro sees no types, so
//! where the order could show it lowers `b` in both places, and the types choose one.

use std::collections::HashSet;

use syn::spanned::Spanned;
use syn::{ExprBinary, Result};

use super::Lowerer;
use super::operator::Term;
use super::place::Target;
use crate::kernel::hir::{Argument, Origin, Place, Spacing, Stmt, Test, Value, Var, walk};

/// The variables and memories that a statement itself writes.
fn written(stmt: &Stmt) -> Vec<Var> {
    match stmt {
        Stmt::Assign { place, .. } => vec![place.var],
        Stmt::Let { value: Value::Effect { memory, .. }, .. } => vec![*memory],
        Stmt::Let { value: Value::Call { args, .. }, .. } => {
            let memories = args.iter().filter(|arg| matches!(arg, Argument::Written { .. }));
            memories.map(|arg| arg.var()).collect()
        }
        _ => Vec::new(),
    }
}

fn disturbs(writer: &[Stmt], other: &[Stmt]) -> bool {
    let (mut changed, mut found) = (HashSet::new(), false);
    walk(writer, 0, &mut |stmt, _| changed.extend(written(stmt).iter().map(|var| var.id)));
    walk(other, 0, &mut |stmt, _| {
        found |= stmt.operands().iter().chain(&written(stmt)).any(|var| changed.contains(&var.id))
    });
    found
}

impl Lowerer<'_> {
    /// Gives the place, what it holds, and the right side.
    pub(super) fn compound_operands(
        &mut self,
        binary: &ExprBinary,
        may_fuse: bool,
    ) -> Result<(Target, Var, Term)> {
        let (right_side, right) = self.apart(|this| this.term(&binary.right, may_fuse))?;
        let (left_side, target) = self.apart(|this| this.place_to_write(&binary.left))?;
        let (Target::Variable(Place { var: root, .. }) | Target::Row { memory: root, .. }) = target;
        if self.are_numbers(&[root, right.sample()])
            || !disturbs(&right_side, &left_side) && !disturbs(&left_side, &right_side)
        {
            self.body.stmts.extend(right_side.into_iter().chain(left_side));
            let left = self.read_target(&target);
            return Ok((target, left, right));
        }

        let span = binary.op.span();
        let sides = ["left", "right"].map(|name| self.variable(name, None, None, span));
        let samples = sides.map(|side| self.read_place(Place::whole(side)));
        let are_scalars = self.op("are_scalars", Spacing::Ignores, &samples, span);
        let branch = |then, otherwise| Stmt::If {
            test: Test::Value(are_scalars),
            then,
            otherwise,
            origin: Origin::Implied,
        };
        let keep = |this: &mut Self, term| {
            let value = this.whole(term);
            this.assign(Place::whole(sides[1]), value);
        };
        let (early, ()) = self.apart(|this| {
            this.body.stmts.extend(right_side);
            keep(this, right);
            Ok(())
        })?;
        let items = self.items.len();
        let (late, ()) =
            self.apart(|this| this.term(&binary.right, false).map(|term| keep(this, term)))?;
        self.items.truncate(items);

        self.push(branch(early, Vec::new()));
        self.body.stmts.extend(left_side);
        self.push(branch(Vec::new(), late));
        let left = self.read_target(&target);
        // This only tells the compiler the type of the sample.
        self.assign(Place::whole(sides[0]), left);
        Ok((target, left, Term::Whole(self.read_place(Place::whole(sides[1])))))
    }
}
