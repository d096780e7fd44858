//! Calls of helpers, of associated functions, and of the methods of slices and outputs.

use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, ExprCall, ExprMethodCall, Ident, Member, RangeLimits, Result, Type, parse_quote};

use super::expr::{FLOATS, INTEGERS};
use super::methods::harmless_operands;
use super::numbers::is_numbers;
use super::operator::radicand;
use super::place::{Target, is_constant};
use super::{Binding, Lowerer, MemoryKind, Outcome, bare, is_float, refuse};
use crate::kernel::hir::{Argument, Callee, Effect, Place, Spacing, Stmt, Value, Var};

const ATOMIC_METHODS: [(&str, &str); 12] = [
    ("load", "LOAD"),
    ("store", "SWAP"),
    ("swap", "SWAP"),
    ("fetch_add", "ADD"),
    ("fetch_sub", "SUB"),
    ("fetch_and", "AND"),
    ("fetch_or", "OR"),
    ("fetch_xor", "XOR"),
    ("fetch_min", "MIN"),
    ("fetch_max", "MAX"),
    ("compare_exchange", "COMPARE_EXCHANGE"),
    ("compare_exchange_weak", "COMPARE_EXCHANGE"),
];

/// The places that a call is lent, each with the variable that stands in for it.
type Loans = Vec<(Target, Var)>;

/// Whether numbers have an associated function of this name, with so many parameters.
fn is_of_numbers(name: &Ident, count: usize) -> bool {
    ["default", "from", "from_bits"].iter().any(|known| name == known)
        || harmless_operands(name).is_some_and(|operands| operands.len() == count)
}

fn lent(expr: &Expr) -> Option<&Expr> {
    match bare(expr) {
        Expr::Reference(reference) => Some(&reference.expr),
        _ => None,
    }
}

impl Lowerer<'_> {
    pub(super) fn call(&mut self, call: &ExprCall) -> Result<Outcome> {
        let Expr::Path(function @ syn::ExprPath { qself, path, .. }) = bare(&call.func) else {
            return refuse(&call.func, "a kernel calls `#[offload(helper)]` functions by name");
        };
        let mut names = path.segments.iter().rev().map(|segment| &segment.ident);
        let (name, parent) = (names.next().expect("a path has a segment"), names.next());
        let (span, args): (_, Vec<_>) = (name.span(), call.args.iter().collect());
        let is_type = |name: &Ident| name.to_string().starts_with(char::is_uppercase);
        let value = match (parent, qself) {
            (None, None) if self.is_unwritten => {
                let args = self.values(args)?;
                self.op(&name.to_string(), super::methods::spacing_of(name), &args, span)
            }
            (None, Some(owner))
                if !is_numbers(self.function, &owner.ty) && !is_of_numbers(name, args.len()) =>
            {
                self.call_associated(function, &args)?
            }
            (None, Some(owner)) => self.associated(&owner.ty, name, &args)?,
            (Some(owner), _)
                if self.is_generic(path)
                    || INTEGERS.iter().chain(&FLOATS).any(|number| owner == number) =>
            {
                self.associated(&parse_quote!(#owner), name, &args)?
            }
            (Some(module), _) if module == "cmp" && (name == "min" || name == "max") => {
                let args = self.values(args)?;
                self.numeric_method(name, args)?
            }
            (Some(module), _) if module == "mem" && name == "swap" => {
                let (Some(a), Some(b)) =
                    (args.first().and_then(|a| lent(a)), args.get(1).and_then(|b| lent(b)))
                else {
                    return refuse(call, "write `mem::swap(&mut a, &mut b)`");
                };
                return self.swap(a, b);
            }
            _ if name == "size_of" => self.constant(call, span),
            _ if is_type(name) => {
                let fields =
                    (0..).map(|index: usize| Member::from(index)).zip(self.values(args)?).collect();
                self.define(Value::Struct { path: path.clone(), fields, rest: None }, span)
            }
            (Some(owner), None) if is_type(owner) && name == "default" && args.is_empty() => {
                self.unknown_constant(call, span)
            }
            (Some(owner), _) if is_type(owner) => self.call_associated(function, &args)?,
            (None, _) if *name == self.function.name => {
                return refuse(call, "a kernel cannot recurse; use a loop");
            }
            _ => {
                let (args, returned) = self.arguments(&args)?;
                let callee = Callee::Helper(path.clone());
                let result = self.define(Value::Call { callee, args }, path.span());
                self.take_back(returned);
                result
            }
        };
        Ok(Outcome::Value(value))
    }

    /// `f32::from(x)`, `T::max(a, b)` and the like.
    fn associated(&mut self, owner: &Type, name: &Ident, args: &[&Expr]) -> Result<Var> {
        let (span, mut values) = (name.span(), self.values(args.iter().copied())?);
        let (function, spacing) = match (name.to_string().as_str(), values.first_mut()) {
            ("default", None) if !is_numbers(self.function, owner) => {
                return Ok(self.unknown_constant(quote_spanned!(span=> <#owner>::default()), span));
            }
            ("default", None) => {
                return Ok(self.constant(quote_spanned!(span=> __k::zeroed::<#owner>()), span));
            }
            ("from", Some(_)) => {
                let spacing =
                    if is_float(self.function, owner) { Spacing::Uses } else { Spacing::Keeps };
                (quote_spanned!(span=> widen::<#owner, _, _>), spacing)
            }
            ("from_bits", Some(_)) => {
                (quote_spanned!(span=> from_bits::<#owner, _>), Spacing::Ignores)
            }
            (_, Some(receiver)) => {
                *receiver = self.ascribe(*receiver, owner);
                return match is_of_numbers(name, values.len()) {
                    true => self.shared_method(name, values),
                    false => self.numeric_method(name, values),
                };
            }
            (_, None) => {
                return refuse(
                    name,
                    "a kernel cannot call this; wrap a constant in `const { .. }`",
                );
            }
        };
        Ok(self.define(Value::Op { function, spacing, args: values }, span))
    }

    /// What is lent as `&mut` is copied in and out, so that the helper need not know the caller's mask.
    pub(super) fn arguments(&mut self, args: &[&Expr]) -> Result<(Vec<Argument>, Loans)> {
        let mut returned = Loans::new();
        let mut lowered = Vec::new();
        for &arg in args {
            let (place, span) = (lent(arg).unwrap_or(arg), arg.span());
            lowered.push(match self.lookup(place) {
                Some(Binding::Memory { var, kind: MemoryKind::Slice }) => {
                    Argument::Shared(var.at(span))
                }
                Some(Binding::Memory { var, kind }) => {
                    let atomic = kind == MemoryKind::Atomics;
                    self.check_atomic_use(atomic, arg)?;
                    Argument::Written { memory: var.at(span), atomic }
                }
                Some(Binding::Tile { var, .. }) => Argument::Shared(self.share(var).at(span)),
                None if matches!(arg, Expr::Reference(_)) && is_constant(bare(arg)) => {
                    Argument::Shared(self.table(bare(arg)))
                }
                _ if self.borrowed(arg).is_some() => {
                    let target = self.place_to_write(place)?;
                    let twice = returned.iter().any(|(other, _)| other.may_overlap(&target));
                    if twice && lent(arg).is_some() {
                        return refuse(arg, "this may be lent as `&mut` twice");
                    }
                    let value = self.read_target(&target);
                    if twice {
                        Argument::LentTwice(value.at(span))
                    } else {
                        let copy = self.variable("lent", Some(value), None, span);
                        returned.push((target, copy));
                        Argument::Lent(copy)
                    }
                }
                _ => Argument::Shared(self.value(arg)?),
            });
        }
        Ok((lowered, returned))
    }

    pub(super) fn take_back(&mut self, returned: Loans) {
        for (target, copy) in returned {
            let value = self.read_place(Place::whole(copy));
            self.write_target(target, value);
        }
    }

    fn swap(&mut self, a: &Expr, b: &Expr) -> Result<Outcome> {
        let (a, b) = (self.place_to_write(a)?, self.place_to_write(b)?);
        let (first, second) = (self.read_target(&a), self.read_target(&b));
        self.write_target(a, second);
        self.write_target(b, first);
        Ok(Outcome::Unit)
    }

    pub(super) fn method_call(&mut self, call: &ExprMethodCall) -> Result<Outcome> {
        let (receiver, span) = (bare(&call.receiver), call.method.span());
        let (name, args): (_, Vec<_>) = (call.method.to_string(), call.args.iter().collect());
        if self.is_phase(call) {
            return self.phase_alone(call);
        }
        if let Some(outcome) = self.atomic(call)? {
            return Ok(outcome);
        }
        if let Some(outcome) = self.ending(call)? {
            return Ok(outcome);
        }
        let value = match (self.lookup(receiver), name.as_str(), &args[..]) {
            (_, "len" | "is_empty", []) => {
                let of = match self.lookup(receiver) {
                    Some(Binding::Tile { var, .. }) => var,
                    _ => self.indexable(receiver)?,
                };
                let len = self.define(Value::Len(of), span);
                if name == "len" { len } else { self.template("len == 0", &[("len", len)], span)? }
            }
            (
                Some(Binding::Memory { var, kind: kind @ MemoryKind::Scatter }),
                "set",
                [index, value],
            )
            | (
                Some(Binding::Memory { var, kind: kind @ MemoryKind::Tally }),
                "add",
                [index, value],
            ) => {
                let effect =
                    if kind == MemoryKind::Scatter { Effect::Scatter } else { Effect::Tally };
                let (index, operands) = (self.index(index)?, vec![self.value(value)?]);
                self.define(Value::Effect { effect, memory: var, index, operands }, span);
                return Ok(Outcome::Unit);
            }
            (_, "swap", [i, j]) => {
                return self.swap(&parse_quote!(#receiver[#i]), &parse_quote!(#receiver[#j]));
            }
            (Some(Binding::Memory { kind, .. }), ..) => return refuse(&call.method, kind.usage()),
            (None, "recip", []) if let Some(root) = radicand(receiver) => {
                self.over_root(None, root, span)?
            }
            (None, "contains", [value]) if let Expr::Range(range) = receiver => {
                let syn::ExprRange { start: Some(start), limits, end: Some(end), .. } = range
                else {
                    return refuse(range, "in a kernel, `contains` goes on a range with both ends");
                };
                let test = if matches!(limits, RangeLimits::Closed(_)) {
                    "start <= x && x <= end"
                } else {
                    "start <= x && x < end"
                };
                let operands = [
                    ("start", self.value(start)?),
                    ("end", self.value(end)?),
                    ("x", self.value(value)?),
                ];
                self.template(test, &operands, span)?
            }
            _ => self.value_method(call)?,
        };
        Ok(Outcome::Value(value))
    }

    /// `atomics[i].method(..)`, and a `compare_exchange` with what reads its result.
    fn atomic(&mut self, call: &ExprMethodCall) -> Result<Option<Outcome>> {
        let (reader, call) = match bare(&call.receiver) {
            Expr::MethodCall(inner) if inner.method.to_string().starts_with("compare_exchange") => {
                (Some(&call.method), inner)
            }
            _ => (None, call),
        };
        let Expr::Index(element) = bare(&call.receiver) else { return Ok(None) };
        let Some(Binding::Memory { var: memory, kind: MemoryKind::Atomics }) =
            self.lookup(&element.expr)
        else {
            return Ok(None);
        };
        self.check_atomic_use(true, &call.receiver)?;
        let Some((_, code)) = ATOMIC_METHODS.iter().find(|(name, _)| call.method == name) else {
            return refuse(
                &call.method,
                "a kernel's atomics have `load`, `store`, `swap`, `compare_exchange` and `fetch_add` and its kin",
            );
        };
        let (value_count, ordering_count) = match *code {
            "LOAD" => (0, 1),
            "COMPARE_EXCHANGE" => (2, 2),
            _ => (1, 1),
        };
        if call.args.len() != value_count + ordering_count {
            return refuse(
                call,
                format!("`{}` takes {} arguments", call.method, value_count + ordering_count),
            );
        }
        let (span, index) = (call.method.span(), self.index(&element.index)?);
        let values = self.values(call.args.iter().take(value_count))?;
        let orderings = call.args.iter().skip(value_count);
        self.push(Stmt::Verbatim(quote!(#(let _: ::core::sync::atomic::Ordering = #orderings;)*)));
        let operands = match values[..] {
            [expected, new] => vec![new, expected],
            [value] => vec![value, value],
            _ => vec![self.constant(quote!(__k::zeroed()), span); 2],
        };
        let (effect, expected) = (Effect::Atomic(Ident::new(code, span)), operands[1]);
        let previous = self.define(Value::Effect { effect, memory, index, operands }, span);
        let outcome = match reader.map(ToString::to_string).as_deref() {
            None if call.method == "store" || value_count == 2 => Outcome::Unit,
            None => Outcome::Value(previous),
            Some("is_ok") => {
                Outcome::Value(self.op("eq", Spacing::Keeps, &[previous, expected], span))
            }
            Some("is_err") => {
                Outcome::Value(self.op("ne", Spacing::Keeps, &[previous, expected], span))
            }
            Some(_) => {
                return refuse(
                    reader,
                    "in a kernel, follow `compare_exchange` by `.is_ok()` or `.is_err()`",
                );
            }
        };
        Ok(Some(outcome))
    }
}
