//! Branches, loops and jumps. All become `if`, scopes, and breaks out of scopes.

use proc_macro2::Span;
use quote::{ToTokens, quote};
use syn::spanned::Spanned;
use syn::{BinOp, Expr, ExprBinary, ExprIf, Ident, Lifetime, Result};

use super::{Lowerer, Outcome, Target, TargetKind, bare, outside_subset, refuse};
use crate::kernel::cheap::is_cheap_value;
use crate::kernel::hir::{Label, Origin, Place, Shape, Spacing, Stmt, Test, Value, Var, VarKind};

pub fn label_name(label: &Option<syn::Label>) -> Option<Ident> {
    label.as_ref().map(|label| label.name.ident.clone())
}

impl Lowerer<'_> {
    pub(super) fn control(&mut self, expr: &Expr) -> Result<Outcome> {
        let span = expr.span();
        match expr {
            Expr::Block(block) => match label_name(&block.label) {
                None => self.block(&block.block),
                name => self.target(name, TargetKind::Block, span, |this| this.block(&block.block)),
            },
            Expr::If(branch) => self.if_else(branch),
            Expr::Match(choice) => self.choice(&choice.expr, &choice.arms, span),
            Expr::Loop(repeat) => self.repeat(label_name(&repeat.label), span, |this| {
                this.round(span, |this| this.block(&repeat.body))
            }),
            Expr::While(repeat) => self.repeat(label_name(&repeat.label), span, |this| {
                this.go_on_while(&repeat.cond)?;
                this.round(span, |this| this.block(&repeat.body))
            }),
            Expr::ForLoop(repeat) => self.for_loop(repeat),
            Expr::Break(jump) => {
                let target = self.find(expr, jump.label.as_ref(), TargetKind::Loop)?;
                self.jump(target, jump.expr.as_deref())
            }
            Expr::Continue(jump) => {
                let target = self.find(expr, jump.label.as_ref(), TargetKind::Round)?;
                self.jump(target, None)
            }
            Expr::Return(jump) => {
                let target =
                    self.targets.iter().rposition(|target| target.kind == TargetKind::Body);
                self.jump(target.expect("every statement is in a body"), jump.expr.as_deref())
            }
            Expr::Let(_) => refuse(expr, "in a kernel, test a pattern with `match` or `matches!`"),
            Expr::Try(_) => refuse(expr, "a kernel has no `?`; fail with `assert!` or `panic!`"),
            Expr::Unsafe(block) => outside_subset(block.unsafe_token, "`unsafe`"),
            _ => outside_subset(expr, "this expression"),
        }
    }

    pub(super) fn condition(&mut self, expr: &Expr) -> Result<Var> {
        let value = self.value(expr)?;
        Ok(self.ascribe(value, &syn::parse_quote!(bool)))
    }

    fn if_else(&mut self, branch: &ExprIf) -> Result<Outcome> {
        let test = match bare(&branch.cond) {
            Expr::Const(constant) => Test::Constant(constant.block.to_token_stream()),
            Expr::Macro(call) if call.mac.path.is_ident("fast_math") => {
                Test::Constant(crate::kernel::signature::fast_math(self.function))
            }
            test => Test::Value(self.condition(test)?),
        };
        let otherwise = |this: &mut Self| match &branch.else_branch {
            Some((_, otherwise)) => this.expr(otherwise),
            None => Ok(Outcome::Unit),
        };
        self.branch(test, branch.if_token.span, |this| this.block(&branch.then_branch), otherwise)
    }

    pub(super) fn branch(
        &mut self,
        test: Test,
        span: Span,
        then: impl FnOnce(&mut Self) -> Result<Outcome>,
        otherwise: impl FnOnce(&mut Self) -> Result<Outcome>,
    ) -> Result<Outcome> {
        let (mut then, first) = self.apart(then)?;
        let (mut otherwise, second) = self.apart(otherwise)?;
        let outcome = match (&test, first, second) {
            (Test::Value(test), Outcome::Value(a), Outcome::Value(b))
                if is_cheap_value(&then) && is_cheap_value(&otherwise) =>
            {
                self.body.stmts.extend(then.into_iter().chain(otherwise));
                return Ok(Outcome::Value(
                    self.define(Value::Select { test: *test, then: a, otherwise: b }, span),
                ));
            }
            (_, Outcome::Never, Outcome::Never) => Outcome::Never,
            (_, Outcome::Value(_), _) | (_, _, Outcome::Value(_)) => {
                let result = self.variable("chosen", None, None, span);
                self.deliver(&mut then, first, result)?;
                self.deliver(&mut otherwise, second, result)?;
                Outcome::Value(result)
            }
            _ => Outcome::Unit,
        };
        self.push(Stmt::If { test, then, otherwise, origin: Origin::Written(span) });
        Ok(self.snapshot(outcome))
    }

    /// Ends a block by assigning its outcome to `result`.
    fn deliver(&mut self, block: &mut Vec<Stmt>, outcome: Outcome, result: Var) -> Result<()> {
        if !matches!(outcome, Outcome::Never) {
            let (assignment, ()) = self.apart(|this| {
                let value = this.materialise(outcome, result.span);
                this.assign(Place::whole(result), value);
                Ok(())
            })?;
            block.extend(assignment);
        }
        Ok(())
    }

    fn snapshot(&mut self, outcome: Outcome) -> Outcome {
        match outcome {
            Outcome::Value(result) => Outcome::Value(self.read_place(Place::whole(result))),
            other => other,
        }
    }

    /// `&&` and `||`. A right side that is harmless and cheap is evaluated regardless.
    pub(super) fn short_circuit(&mut self, binary: &ExprBinary) -> Result<Var> {
        let left = self.condition(&binary.left)?;
        self.logic(left, matches!(binary.op, BinOp::And(_)), binary.op.span(), |this| {
            this.condition(&binary.right)
        })
    }

    pub(super) fn logic(
        &mut self,
        left: Var,
        is_and: bool,
        span: Span,
        right: impl FnOnce(&mut Self) -> Result<Var>,
    ) -> Result<Var> {
        let (mut stmts, right) = self.apart(right)?;
        if is_cheap_value(&stmts) {
            self.body.stmts.extend(stmts);
            return Ok(self.op(
                if is_and { "and" } else { "or" },
                Spacing::Keeps,
                &[left, right],
                span,
            ));
        }
        let result = self.variable("holds", Some(left), None, span);
        self.deliver(&mut stmts, Outcome::Value(right), result)?;
        let test = if is_and { left } else { self.op("not", Spacing::Keeps, &[left], span) };
        let (test, origin) = (Test::Value(test), Origin::Written(span));
        self.push(Stmt::If { test, then: stmts, otherwise: Vec::new(), origin });
        Ok(self.read_place(Place::whole(result)))
    }

    /// Lowers something that jumps may leave, and wraps it in a scope if any does.
    pub(super) fn target(
        &mut self,
        name: Option<Ident>,
        kind: TargetKind,
        span: Span,
        lower: impl FnOnce(&mut Self) -> Result<Outcome>,
    ) -> Result<Outcome> {
        let label: Label = self.body.divergent.len();
        self.body.divergent.push(false);
        self.targets.push(Target { name, kind, label, result: None, is_used: false });
        let lowered = self.apart(lower);
        let Target { result, is_used, .. } = self.targets.pop().expect("it was just pushed");
        let ((mut body, outcome), repeats) = (lowered?, kind == TargetKind::Loop);
        if !is_used && !repeats {
            self.body.stmts.extend(body);
            return Ok(outcome);
        }
        if let Some(result) = result {
            self.push(Stmt::Declare { var: result.at(span), ty: None, init: None });
            self.deliver(&mut body, outcome, result)?;
        }
        self.push(Stmt::Scope { label, repeats, body, span });
        let ends = if is_used { Outcome::Unit } else { Outcome::Never };
        Ok(self.snapshot(result.map_or(ends, Outcome::Value)))
    }

    pub(super) fn repeat(
        &mut self,
        name: Option<Ident>,
        span: Span,
        lower: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<Outcome> {
        self.target(name, TargetKind::Loop, span, |this| lower(this).map(|()| Outcome::Never))
    }

    /// The part of the innermost loop that `continue` leaves.
    pub(super) fn round(
        &mut self,
        span: Span,
        lower: impl FnOnce(&mut Self) -> Result<Outcome>,
    ) -> Result<()> {
        let name = self.targets.last().and_then(|repeat| repeat.name.clone());
        self.target(name, TargetKind::Round, span, lower).map(drop)
    }

    /// Tests the parts of `a && b` one by one, so that a uniform part costs no lanes.
    fn go_on_while(&mut self, condition: &Expr) -> Result<()> {
        if let Expr::Binary(ExprBinary { left, op: BinOp::And(_), right, .. }) = bare(condition) {
            return self.go_on_while(left).and_then(|()| self.go_on_while(right));
        }
        self.condition(condition).map(|test| self.leave_unless(test, Origin::BeforeRound))
    }

    /// Leaves the loop that is being lowered, outside its round.
    pub(super) fn leave_unless(&mut self, goes_on: Var, origin: Origin) {
        let test = Test::Value(self.op("not", Spacing::Keeps, &[goes_on], goes_on.span));
        let repeat = self.targets.last_mut().expect("a loop is open");
        repeat.is_used = true;
        let then = vec![Stmt::Break { label: repeat.label, parks: false }];
        self.push(Stmt::If { test, then, otherwise: Vec::new(), origin });
    }

    fn find(&self, jump: &Expr, label: Option<&Lifetime>, kind: TargetKind) -> Result<usize> {
        let open = self
            .targets
            .iter()
            .enumerate()
            .rev()
            .take_while(|(_, target)| target.kind != TargetKind::Body);
        let mut fitting = open.filter(|(_, target)| match label {
            None => target.kind == kind,
            Some(label) => {
                let fits = target.kind == kind
                    || (target.kind, kind) == (TargetKind::Block, TargetKind::Loop);
                fits && target.name.as_ref() == Some(&label.ident)
            }
        });
        fitting.next().map_or_else(
            || refuse(jump, "there is no such loop around this, within its function or closure"),
            |(found, _)| Ok(found),
        )
    }

    fn jump(&mut self, target: usize, value: Option<&Expr>) -> Result<Outcome> {
        if let Some(value) = value {
            self.refuse_reference(value)?;
            let value = self.value(value)?;
            let result = self.targets[target].result.unwrap_or_else(|| {
                let result = self.var(VarKind::Mutable, Shape::Uniform, value.span);
                self.body.vars[result.id].name = "result".into();
                result
            });
            self.targets[target].result = Some(result);
            self.assign(Place::whole(result), value);
        } else if let (0, Some(output)) = (target, &self.function.output) {
            let message = format!("this function must return a `{}`", quote!(#output));
            return refuse(output, message);
        }
        Ok(self.leave(target))
    }

    pub(super) fn leave_loop(&mut self) -> Outcome {
        let innermost = self.targets.iter().rposition(|target| target.kind == TargetKind::Loop);
        self.leave(innermost.expect("a loop is open"))
    }

    fn leave(&mut self, target: usize) -> Outcome {
        self.targets[target].is_used = true;
        self.push(Stmt::Break { label: self.targets[target].label, parks: false });
        Outcome::Never
    }
}
