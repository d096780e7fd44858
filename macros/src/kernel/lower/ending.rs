//! What consumes an iterator, such as `sum` or `any`, as the loop that it stands for.

use proc_macro2::Span;
use quote::quote;
use syn::{Expr, ExprMethodCall, GenericArgument, Result};

use super::iterate::Sequence;
use super::operator::{Operator, Term};
use super::pattern::Parts;
use super::{Lowerer, Outcome, bare, refuse};
use crate::kernel::hir::{Place, Spacing, Test, Var};

const ENDINGS: &str = "a kernel ends an iterator with `sum`, `product`, `count`, `fold`, `any`, \
                       `all` or `for_each`, or with `min`, `max`, `reduce`, `find` or `position` \
                       and then `unwrap` or `unwrap_or`; otherwise write a `for` loop";

/// Whether the expression begins with a range, or has `.iter()` or the like in it and no ending.
fn is_iterator(expr: &Expr) -> bool {
    const ENDS: &str = "sum product count fold any all unwrap unwrap_or expect contains len";
    match bare(expr) {
        Expr::Range(_) => true,
        Expr::MethodCall(call) if !ENDS.split(' ').any(|name| call.method == name) => {
            ["iter", "iter_mut", "into_iter", "chunks", "chunks_exact", "windows"]
                .iter()
                .any(|name| call.method == name)
                || is_iterator(&call.receiver)
        }
        _ => false,
    }
}

impl Lowerer<'_> {
    /// `None` if the call is not on an iterator.
    pub(super) fn ending(&mut self, call: &ExprMethodCall) -> Result<Option<Outcome>> {
        let (items, span) = (&*call.receiver, call.method.span());
        let (name, args): (_, Vec<_>) = (call.method.to_string(), call.args.iter().collect());
        let is_items = is_iterator(items) || name == "sum" && self.is_summable(items);
        if !is_items || name == "contains" {
            return Ok(None);
        }
        let value = match (name.as_str(), &args[..]) {
            ("sum" | "product", []) => self.total(call)?,
            ("count", []) => {
                let zero = self.constant(quote!(0usize), span);
                let sequence = self.sequence(items)?;
                self.accumulate(sequence, zero, |this, count, _| {
                    this.template("count + 1", &[("count", count)], span)
                })?
            }
            ("fold", [start, step]) => {
                let sequence = self.sequence(items)?;
                self.refuse_reference(start)?;
                let (start, step) = (self.value(start)?, self.closure(step));
                self.accumulate(sequence, start, |this, so_far, item| {
                    this.closure_value(&step, vec![Parts::One(so_far), item])
                })?
            }
            ("for_each", [visit]) => {
                let (sequence, visit) = (self.sequence(items)?, self.closure(visit));
                self.each_item(sequence, None, &mut |this, item| {
                    this.call_closure(&visit, vec![item])
                })?;
                return Ok(Some(Outcome::Unit));
            }
            (name @ ("any" | "all"), [test]) => {
                let (sequence, is_any) = (self.sequence(items)?, name == "any");
                let found = self.search(sequence, test, is_any, span)?.found;
                if is_any { found } else { self.op("not", Spacing::Keeps, &[found], span) }
            }
            ("unwrap", []) | ("expect" | "unwrap_or", [_]) => self.unwrap(call)?,
            _ => return self.refuse_ending(call),
        };
        Ok(Some(Outcome::Value(value)))
    }

    /// Blames an adaptor that is not supported, if there is one, before the ending.
    fn refuse_ending<T>(&mut self, call: &ExprMethodCall) -> Result<T> {
        let mut first = call;
        while let Expr::MethodCall(inner) = bare(&first.receiver)
            && self.apart(|this| this.sequence(&first.receiver)).is_err()
        {
            first = inner;
        }
        refuse(&first.method, ENDINGS)
    }

    /// `sum` also follows a slice or an array of numbers without `.iter()`.
    fn is_summable(&mut self, items: &Expr) -> bool {
        match bare(items) {
            Expr::MethodCall(call) if call.method == "map" || call.method == "zip" => {
                self.is_summable(&call.receiver)
            }
            _ => self
                .apart(|this| this.indexable(items))
                .is_ok_and(|(_, whole)| self.body.is_memory(whole) || self.are_numbers(&[whole])),
        }
    }

    fn total(&mut self, call: &ExprMethodCall) -> Result<Var> {
        let (span, is_sum) = (call.method.span(), call.method == "sum");
        // Rust's sums of floats start from -0, which leaves every value as it is.
        let mut start =
            self.template(if is_sum { "cast(-0.0f32)" } else { "cast(1)" }, &[], span)?;
        if let Some(GenericArgument::Type(ty)) =
            call.turbofish.iter().flat_map(|it| &it.args).next()
        {
            start = self.ascribe(start, ty);
        }
        let operator = Operator::known(if is_sum { "+" } else { "*" }, span);
        let sequence = self.sequence(&call.receiver)?;
        // Not `accumulate`, which reads the total first: `as_term` needs the item's product to be
        // the last statement, or `fast_math` could not fuse it with the addition.
        let total = self.variable("total", Some(start), None, span);
        self.each_item(sequence, None, &mut |this, item| {
            let item = this.join(item);
            let term = if is_sum { this.as_term(item) } else { Term::Whole(item) };
            let so_far = Term::Whole(this.read_place(Place::whole(total)));
            let next = this.apply_as(true, operator, so_far, term);
            this.assign(Place::whole(total), next);
            Ok(Outcome::Unit)
        })?;
        Ok(self.read_place(Place::whole(total)))
    }

    fn accumulate(
        &mut self,
        sequence: Sequence,
        start: Var,
        mut step: impl FnMut(&mut Self, Var, Parts) -> Result<Var>,
    ) -> Result<Var> {
        let state = self.variable("folded", Some(start), None, start.span);
        self.each_item(sequence, None, &mut |this, item| {
            let so_far = this.read_place(Place::whole(state));
            let next = step(this, so_far, item)?;
            this.assign(Place::whole(state), next);
            Ok(Outcome::Unit)
        })?;
        Ok(self.read_place(Place::whole(state)))
    }

    /// Stops at the first item for which the test gives `wanted`.
    fn search(
        &mut self,
        sequence: Sequence,
        test: &Expr,
        wanted: bool,
        span: Span,
    ) -> Result<Search> {
        let test = self.closure(test);
        let [no, yes, zero] =
            [quote!(false), quote!(true), quote!(0usize)].map(|it| self.constant(it, span));
        let found = self.variable("found", Some(no), None, span);
        let [passed, position] =
            [(); 2].map(|()| self.variable("position", Some(zero), None, span));
        let kept = self.variable("item", None, None, span);
        self.each_item(sequence, None, &mut |this, item| {
            let holds = this.closure_condition(&test, item.clone())?;
            let item = this.join(item);
            let stops = if wanted { holds } else { this.op("not", Spacing::Keeps, &[holds], span) };
            let stop = |this: &mut Self| {
                let here = this.read_place(Place::whole(passed));
                for (variable, value) in [(found, yes), (position, here), (kept, item)] {
                    this.assign(Place::whole(variable), value);
                }
                Ok(this.leave_loop())
            };
            this.branch(Test::Value(stops), span, stop, |_| Ok(Outcome::Unit))?;
            this.advance(passed, "wrapping_add", None);
            Ok(Outcome::Unit)
        })?;
        Ok(Search { found: self.read_place(Place::whole(found)), position, item: kept })
    }

    /// Gives whether there was an item, and what they combine to.
    fn reduce(
        &mut self,
        sequence: Sequence,
        span: Span,
        mut combine: impl FnMut(&mut Self, Var, Var) -> Result<Var>,
    ) -> Result<(Var, Var)> {
        let no = self.constant(quote!(false), span);
        let state = self.variable("reduced", None, None, span);
        let any = self.accumulate(sequence, no, |this, any, item| {
            let (item, is_first) = (this.join(item), this.op("not", Spacing::Keeps, &[any], span));
            let first = |this: &mut Self| {
                this.assign(Place::whole(state), item);
                Ok(Outcome::Unit)
            };
            this.branch(Test::Value(is_first), span, first, |this| {
                let so_far = this.read_place(Place::whole(state));
                let next = combine(this, so_far, item)?;
                this.assign(Place::whole(state), next);
                Ok(Outcome::Unit)
            })?;
            Ok(this.constant(quote!(true), span))
        })?;
        Ok((any, state))
    }

    /// An ending that gives an `Option`, with what takes that apart.
    fn unwrap(&mut self, call: &ExprMethodCall) -> Result<Var> {
        let Expr::MethodCall(ending) = bare(&call.receiver) else {
            return self.refuse_ending(call);
        };
        let (name, span) = (ending.method.to_string(), call.method.span());
        let items = |this: &mut Self| match this.sequence(&ending.receiver)? {
            // The item would be a copy, and writes to it lost.
            sequence if sequence.lends() && name != "position" => refuse(
                &ending.method,
                "a kernel cannot keep a `&mut` from an iterator; index with `position`, or use `.iter()`",
            ),
            sequence => Ok(sequence),
        };
        let (is_some, variable) = match (name.as_str(), ending.args.first()) {
            ("min" | "max", None) => {
                let sequence = items(self)?;
                self.reduce(sequence, span, |this, a, b| {
                    Ok(this.op(&name, Spacing::Keeps, &[a, b], ending.method.span()))
                })?
            }
            ("reduce", Some(step)) => {
                let (sequence, step) = (items(self)?, self.closure(step));
                self.reduce(sequence, span, |this, a, b| {
                    this.closure_value(&step, vec![Parts::One(a), Parts::One(b)])
                })?
            }
            ("find" | "position", Some(test)) => {
                let sequence = items(self)?;
                let search = self.search(sequence, test, true, span)?;
                (search.found, if name == "find" { search.item } else { search.position })
            }
            _ => return self.refuse_ending(ending),
        };
        let value = self.read_place(Place::whole(variable));
        let message = match call.args.first() {
            Some(default) if call.method == "unwrap_or" => {
                let default = self.value(default)?;
                let operands = [("is_some", is_some), ("value", value), ("default", default)];
                return self.template("if is_some { value } else { default }", &operands, span);
            }
            Some(Expr::Lit(syn::ExprLit { lit: syn::Lit::Str(message), .. })) => message.value(),
            Some(other) => return refuse(other, "in a kernel, `expect` takes a string literal"),
            None => "called `Option::unwrap()` on a `None` value".into(),
        };
        let message = message.replace('{', "{{").replace('}', "}}");
        self.template(&format!("assert!(is_some, {message:?})"), &[("is_some", is_some)], span)?;
        Ok(value)
    }
}

struct Search {
    found: Var,
    /// These two are variables, to be read only if they are wanted.
    position: Var,
    item: Var,
}
