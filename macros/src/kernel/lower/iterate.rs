//! Loops over a range, a slice or an array, and the adaptors that may follow those.

use proc_macro2::Span;
use quote::quote;
use syn::spanned::Spanned;
use syn::{Expr, ExprForLoop, Ident, RangeLimits, Result};

use super::alias::{Elements, unwrapped};
use super::closure::Closure;
use super::control::label_name;
use super::pattern::Parts;
use super::{Binding, Lowerer, MemoryKind, Outcome, bare, refuse};
use crate::kernel::hir::{Origin, Place, Spacing, Test, Value, Var};

/// The values of a counter, and what each round makes of it.
pub struct Sequence {
    first: Var,
    end: Var,
    inclusive: bool,
    reversed: bool,
    step: Option<Var>,
    /// What the counter indexes: nothing, one thing, or two that are zipped.
    sources: Vec<Source>,
    stages: Vec<Stage>,
    span: Span,
}

impl Sequence {
    /// Whether an item is a `&mut`, or has one in it.
    pub fn lends(&self) -> bool {
        !self.is_mapped() && self.sources.iter().any(|source| source.mutable.is_some())
    }

    fn is_mapped(&self) -> bool {
        self.stages.iter().any(|stage| matches!(stage, Stage::Map(_)))
    }
}

/// What is done to each item on its way to the body.
enum Stage {
    /// With the variable that counts.
    Enumerate(Var),
    Map(Closure),
    Filter(Closure),
}

type Visitor<'v, 'a> = &'v mut dyn FnMut(&mut Lowerer<'a>, Parts) -> Result<Outcome>;

struct Source {
    whole: Var,
    /// If the loop may write the elements.
    mutable: Option<Elements>,
}

const SUPPORTED: &str = "a kernel loops over a range, a slice or an array, with `.iter()` or `.iter_mut()`, `.zip(..)`, `.rev()` \
                         and `.step_by(..)` in that order, and then `.enumerate()`, `.map(..)` and `.filter(..)`; otherwise loop over indexes";

impl<'a> Lowerer<'a> {
    pub(super) fn for_loop(&mut self, repeat: &ExprForLoop) -> Result<Outcome> {
        let sequence = self.sequence(&repeat.expr)?;
        self.each_item(sequence, label_name(&repeat.label), &mut |this, item| {
            let body = |this: &mut Self| {
                this.bind_parts(&repeat.pat, item)?;
                this.block(&repeat.body)
            };
            this.round(repeat.expr.span(), body).map(|()| Outcome::Unit)
        })
    }

    /// A loop with this label, whose body `visitor` lowers.
    pub(super) fn each_item(
        &mut self,
        sequence: Sequence,
        name: Option<Ident>,
        visitor: Visitor<'_, 'a>,
    ) -> Result<Outcome> {
        let Sequence { first, end, inclusive, reversed, step, span, .. } = sequence;
        if !inclusive && !reversed && step.is_none() {
            let counter = self.variable("i", Some(first), None, span);
            return self.repeat(name, span, |this| {
                let now = this.read_place(Place::whole(counter));
                let goes_on = this.op("lt", Spacing::Keeps, &[now, end], span);
                this.leave_unless(goes_on, Origin::BeforeRound);
                this.visit(&sequence, now, visitor)?;
                this.advance(counter, "wrapping_add", None);
                Ok(())
            });
        }
        // The counter never goes beyond its last value, where it could wrap.
        let any = self.op(if inclusive { "le" } else { "lt" }, Spacing::Keeps, &[first, end], span);
        let lower = |this: &mut Self| {
            let last = if inclusive { end } else { this.offset(end, "wrapping_sub", None) };
            let (from, to) = if reversed { (last, first) } else { (first, last) };
            let counter = this.variable("i", Some(from), None, span);
            this.repeat(name, span, |this| {
                let now = this.read_place(Place::whole(counter));
                this.visit(&sequence, now, visitor)?;
                let goes_on = match step {
                    None => this.op("ne", Spacing::Keeps, &[now, to], span),
                    Some(step) => this.template(
                        "abs_diff(now, to) as usize >= step",
                        &[("now", now), ("to", to), ("step", step)],
                        span,
                    )?,
                };
                this.leave_unless(goes_on, Origin::Implied);
                this.advance(counter, if reversed { "wrapping_sub" } else { "wrapping_add" }, step);
                Ok(())
            })
        };
        self.branch(Test::Value(any), span, lower, |_| Ok(Outcome::Unit))
    }

    fn visit(&mut self, sequence: &Sequence, counter: Var, visitor: Visitor<'_, 'a>) -> Result<()> {
        let span = counter.span;
        let mut elements: Vec<_> = sequence
            .sources
            .iter()
            .map(|source| match &source.mutable {
                None => Parts::One(self.element_of(source.whole, counter, span)),
                Some(elements) => Parts::Borrow(elements.at(counter)),
            })
            .collect();
        let item = match elements.len() {
            0 => Parts::One(counter),
            1 => elements.remove(0),
            _ => Parts::Tuple(elements, span),
        };
        self.feed(&sequence.stages, item, visitor).map(drop)
    }

    fn feed(&mut self, stages: &[Stage], item: Parts, visitor: Visitor<'_, 'a>) -> Result<Outcome> {
        let Some((stage, rest)) = stages.split_first() else { return visitor(self, item) };
        let item = match stage {
            Stage::Enumerate(count) => {
                let number = self.read_place(Place::whole(*count));
                self.advance(*count, "wrapping_add", None);
                Parts::Tuple(vec![Parts::One(number), item], count.span)
            }
            Stage::Map(closure) => Parts::One(self.closure_value(closure, vec![item])?),
            Stage::Filter(closure) => {
                let test = Test::Value(self.closure_condition(closure, item.clone())?);
                let then = |this: &mut Self| this.feed(rest, item, visitor).map(|_| Outcome::Unit);
                return self.branch(test, closure.span(), then, |_| Ok(Outcome::Unit));
            }
        };
        self.feed(rest, item, visitor)
    }

    pub(super) fn advance(&mut self, counter: Var, direction: &str, step: Option<Var>) {
        let now = self.read_place(Place::whole(counter));
        let next = self.offset(now, direction, step);
        self.assign(Place::whole(counter), next);
    }

    /// The step is a `usize`, or else one.
    fn offset(&mut self, from: Var, direction: &str, step: Option<Var>) -> Var {
        let step = match step {
            Some(step) => self.op("cast", Spacing::Keeps, &[step], from.span),
            None => self.constant(quote!(__k::one()), from.span),
        };
        self.op(direction, Spacing::Keeps, &[from, step], from.span)
    }

    pub(super) fn sequence(&mut self, expr: &Expr) -> Result<Sequence> {
        let span = expr.span();
        let plain = |first, end, sources| Sequence {
            first,
            end,
            inclusive: false,
            reversed: false,
            step: None,
            sources,
            stages: Vec::new(),
            span,
        };
        let is_row =
            matches!(self.lookup(expr), Some(Binding::Memory { kind: MemoryKind::SliceMut, .. }));
        let mutable = match unwrapped(expr) {
            Expr::MethodCall(call) if call.method == "iter_mut" => Some(&*call.receiver),
            Expr::Path(_) if is_row => Some(expr),
            _ => self.borrowed(expr),
        };
        match bare(expr) {
            Expr::Range(range) => {
                let (Some(first), Some(end)) = (&range.start, &range.end) else {
                    return refuse(range, "give this range both its ends, or use `loop`");
                };
                let (first, end) = (self.value(first)?, self.value(end)?);
                Ok(Sequence {
                    inclusive: matches!(range.limits, RangeLimits::Closed(_)),
                    ..plain(first, end, Vec::new())
                })
            }
            Expr::MethodCall(call) if mutable.is_none() => self.adapt(call, span),
            _ => {
                let source = self.indexable(mutable.unwrap_or(expr))?;
                let (first, end) =
                    (self.constant(quote!(0usize), span), self.define(Value::Len(source), span));
                let elements = mutable.map(|place| self.mutable_elements(place)).transpose()?;
                Ok(plain(first, end, vec![Source { whole: source, mutable: elements }]))
            }
        }
    }

    fn adapt(&mut self, call: &syn::ExprMethodCall, span: Span) -> Result<Sequence> {
        let mut sequence = self.sequence(&call.receiver)?;
        let is_plain = |sequence: &Sequence| {
            !sequence.reversed && sequence.step.is_none() && sequence.stages.is_empty()
        };
        match (call.method.to_string().as_str(), call.args.first()) {
            ("into_iter", None) => {}
            ("copied" | "cloned", None) if sequence.is_mapped() => {}
            ("iter" | "copied" | "cloned", None) => {
                sequence.sources.iter_mut().for_each(|source| source.mutable = None)
            }
            ("rev", None) if is_plain(&sequence) => sequence.reversed = true,
            ("enumerate", None) => {
                let zero = self.constant(quote!(0usize), span);
                let count = self.variable("round", Some(zero), None, span);
                sequence.stages.push(Stage::Enumerate(count));
            }
            ("map", Some(closure)) => sequence.stages.push(Stage::Map(self.closure(closure))),
            ("filter", Some(closure)) => sequence.stages.push(Stage::Filter(self.closure(closure))),
            ("step_by", Some(step)) if sequence.step.is_none() && sequence.stages.is_empty() => {
                let step = self.value(step)?;
                let checked =
                    "{ let step: usize = step; assert!(step != 0, \"the step is zero\"); step }";
                sequence.step =
                    Some(self.template(checked, &[("step", step)], call.method.span())?);
            }
            ("zip", Some(other)) if is_plain(&sequence) && sequence.sources.len() == 1 => {
                let other = self.sequence(other)?;
                if !is_plain(&other) || other.sources.len() != 1 {
                    return refuse(&call.args, SUPPORTED);
                }
                sequence.end = self.op("min", Spacing::Keeps, &[sequence.end, other.end], span);
                sequence.sources.extend(other.sources);
            }
            _ => return refuse(&call.method, SUPPORTED),
        }
        Ok(sequence)
    }
}
