//! Expressions: literals, operators, casts and aggregates.

use proc_macro2::Span;
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{BinOp, Expr, ExprBinary, Lit, Result, Type, UnOp};

use super::{Lowerer, Outcome, bare, outside_subset, refuse};
use crate::kernel::hir::{Checked, Contraction, Spacing, Stmt, Value, Var};
use crate::options::Form;
use crate::param::ungrouped;

pub const INTEGERS: [&str; 10] =
    ["u8", "u16", "u32", "u64", "usize", "i8", "i16", "i32", "i64", "isize"];
pub const FLOATS: [&str; 2] = ["f32", "f64"];

pub fn is_one_of(ty: &Type, names: &[&str]) -> bool {
    matches!(ungrouped(ty), Type::Path(ty) if names.iter().any(|name| ty.path.is_ident(name)))
}

/// A number as it is typed, with its sign.
pub fn literal(expr: &Expr) -> Option<&Lit> {
    match bare(expr) {
        Expr::Lit(syn::ExprLit { lit: lit @ (Lit::Int(_) | Lit::Float(_)), .. }) => Some(lit),
        Expr::Unary(syn::ExprUnary { op: UnOp::Neg(_), expr, .. }) => literal(expr),
        _ => None,
    }
}

/// The `x` of `x.sqrt()`.
pub fn radicand(expr: &Expr) -> Option<&Expr> {
    match bare(expr) {
        Expr::MethodCall(call) if call.method == "sqrt" && call.args.is_empty() => {
            Some(&call.receiver)
        }
        _ => None,
    }
}

/// The function of an operator, what it does to spacing, and whether it assigns.
fn operator(op: BinOp) -> Option<(&'static str, Spacing, bool)> {
    let text = op.to_token_stream().to_string();
    let (name, spacing) = match text.as_str() {
        "==" => ("eq", Spacing::Keeps),
        "!=" => ("ne", Spacing::Keeps),
        "<" => ("lt", Spacing::Keeps),
        "<=" => ("le", Spacing::Keeps),
        ">" => ("gt", Spacing::Keeps),
        ">=" => ("ge", Spacing::Keeps),
        "+" | "+=" => ("add", Spacing::Keeps),
        "-" | "-=" => ("sub", Spacing::Keeps),
        "*" | "*=" => ("mul", Spacing::Keeps),
        "<<" | "<<=" => ("shl", Spacing::Keeps),
        "/" | "/=" => ("div", Spacing::Divides),
        "%" | "%=" => ("rem", Spacing::Divides),
        ">>" | ">>=" => ("shr", Spacing::Ignores),
        "&" | "&=" => ("and", Spacing::Ignores),
        "|" | "|=" => ("or", Spacing::Ignores),
        "^" | "^=" => ("xor", Spacing::Ignores),
        _ => return None,
    };
    let compares = matches!(name, "eq" | "ne" | "le" | "ge");
    Some((name, spacing, !compares && text.ends_with('=')))
}

/// An operand of `+` or `-`, whose multiplication may yet be fused with it.
#[derive(Clone, Copy)]
enum Term {
    Whole(Var),
    Product([Var; 2], Span),
}

impl Lowerer<'_> {
    pub(super) fn expr(&mut self, expr: &Expr) -> Result<Outcome> {
        let (expr, span) = (bare(expr), expr.span());
        let value = match expr {
            Expr::Lit(lit) => match &lit.lit {
                Lit::Int(_) | Lit::Float(_) | Lit::Bool(_) | Lit::Byte(_) => {
                    Value::Constant(lit.to_token_stream())
                }
                Lit::ByteStr(_) => Value::Constant(quote_spanned!(span=> *#lit)),
                _ => {
                    return refuse(
                        lit,
                        "a kernel has no strings or characters; write `b'a'` or `b\"text\"`",
                    );
                }
            },
            Expr::Const(_) => Value::Constant(expr.to_token_stream()),
            Expr::Unary(_) if literal(expr).is_some() => Value::Constant(expr.to_token_stream()),
            Expr::Unary(unary) => {
                let operand = self.value(&unary.expr)?;
                let name = if matches!(unary.op, UnOp::Neg(_)) { "neg" } else { "not" };
                return Ok(Outcome::Value(self.op(name, Spacing::Keeps, &[operand], span)));
            }
            Expr::Path(_) | Expr::Field(_) | Expr::Index(_) => {
                return self.read(expr).map(Outcome::Value);
            }
            Expr::Binary(binary) => return self.binary(binary),
            Expr::Cast(cast) => self.cast(cast)?,
            Expr::Tuple(tuple) if tuple.elems.is_empty() => return Ok(Outcome::Unit),
            Expr::Tuple(tuple) => Value::Tuple(self.values(&tuple.elems)?),
            Expr::Array(array) => {
                array.elems.iter().try_for_each(|part| self.refuse_reference(part))?;
                Value::Array(self.values(&array.elems)?)
            }
            Expr::Repeat(repeat) => Value::Repeat {
                value: self.value(&repeat.expr)?,
                len: repeat.len.to_token_stream(),
            },
            Expr::Struct(literal) => {
                let values = self.values(literal.fields.iter().map(|field| &field.expr))?;
                let fields =
                    literal.fields.iter().map(|field| field.member.clone()).zip(values).collect();
                let rest = literal.rest.as_deref().map(|rest| self.value(rest)).transpose()?;
                Value::Struct { path: literal.path.clone(), fields, rest }
            }
            Expr::Assign(assign) => {
                return self.assignment(&assign.left, &assign.right).map(|()| Outcome::Unit);
            }
            Expr::Call(call) => return self.call(call),
            Expr::MethodCall(call) => return self.method_call(call),
            Expr::Macro(call) => return self.macro_call(&call.mac),
            Expr::Reference(_) => {
                return refuse(
                    expr,
                    "in a kernel, `&mut` goes in a `let`, a `for` or a call of a helper",
                );
            }
            Expr::Closure(_) => {
                return refuse(
                    expr,
                    "a kernel has no closures; write an `#[offload(helper)]` function",
                );
            }
            Expr::Range(_) => {
                return refuse(
                    expr,
                    "in a kernel, a range goes in a `for` or before `.contains(..)`",
                );
            }
            _ => return self.control(expr),
        };
        Ok(Outcome::Value(self.define(value, span)))
    }

    fn cast(&mut self, cast: &syn::ExprCast) -> Result<Value> {
        if is_one_of(&cast.ty, &["u128", "i128", "char"]) {
            return outside_subset(&cast.ty, "this type");
        }
        let to_float = super::is_float(self.function, &cast.ty);
        // The target gives a literal its type, and only Rust can cast an enum's constant.
        let is_constant = literal(&cast.expr).is_some()
            || matches!(bare(&cast.expr), Expr::Path(path) if path.path.segments.len() > 1 && !self.is_generic(&path.path));
        if is_constant && (is_one_of(&cast.ty, &FLOATS) || is_one_of(&cast.ty, &INTEGERS)) {
            return Ok(Value::Constant(cast.to_token_stream()));
        }
        let (ty, written) = (&cast.ty, &cast.expr);
        let operand = match literal(written) {
            // Where the target is generic, the literal must not fall back to `i32`.
            Some(Lit::Int(int)) if int.suffix().is_empty() => {
                let widest =
                    if matches!(bare(written), Expr::Lit(_)) { quote!(u64) } else { quote!(i64) };
                self.constant(quote_spanned!(int.span()=> #written as #widest), int.span())
            }
            _ => self.value(written)?,
        };
        Ok(Value::Op {
            function: quote_spanned!(ty.span()=> cast::<#ty, _, _>),
            spacing: if to_float { Spacing::Uses } else { Spacing::Keeps },
            args: vec![operand],
        })
    }

    /// Whether the path begins with one of the function's type parameters.
    pub(super) fn is_generic(&self, path: &syn::Path) -> bool {
        self.function.generics.type_params().any(|param| param.ident == path.segments[0].ident)
    }

    fn binary(&mut self, binary: &ExprBinary) -> Result<Outcome> {
        let span = binary.op.span();
        let Some((name, spacing, assigns)) = operator(binary.op) else {
            return self.short_circuit(binary).map(Outcome::Value);
        };
        if let (BinOp::Div(_), Some(radicand)) = (binary.op, radicand(&binary.right)) {
            let dividend = self.value(&binary.left)?;
            return self.over_root(dividend, radicand, span).map(Outcome::Value);
        }
        if let Some(sum) = self.products_and_a_term(binary)? {
            return Ok(Outcome::Value(sum));
        }
        if let BinOp::Mul(_) = binary.op {
            let factors = self.factors(&binary.left, &binary.right, span)?;
            return Ok(Outcome::Value(self.whole(Term::Product(factors, span))));
        }
        let fuses = matches!(name, "add" | "sub");
        if !assigns {
            let (left, right) = (self.term(&binary.left, fuses)?, self.term(&binary.right, fuses)?);
            return Ok(Outcome::Value(self.apply(name, spacing, left, right, &binary.right, span)));
        }
        let right = self.term(&binary.right, fuses)?;
        let target = self.place_to_write(&binary.left)?;
        let left = Term::Whole(self.read_target(&target));
        let result = self.apply(name, spacing, left, right, &binary.right, span);
        self.write_target(target, result);
        Ok(Outcome::Unit)
    }

    /// A helper keeps its order, because it may have chosen that to cancel rounding errors.
    fn may_regroup(&self) -> bool {
        self.function.options.fast_math && self.function.options.form == Form::Kernel
    }

    /// `a * b ± c * d + e` as `a * b + (e ± c * d)`, so that each of any number of products fuses.
    fn products_and_a_term(&mut self, sum: &ExprBinary) -> Result<Option<Var>> {
        let products = signed_products(&sum.left).filter(|products| products.len() > 1);
        let (BinOp::Add(_), Some(products), true) = (sum.op, products, self.may_regroup()) else {
            return Ok(None);
        };
        let terms = products.iter().map(|(_, product)| self.term(product, true));
        let terms = terms.collect::<Result<Vec<_>>>()?;
        let (last, span) = (self.term(&sum.right, true)?, sum.op.span());
        let mut total = self.whole(last);
        for ((sign, written), term) in products.into_iter().zip(terms).rev() {
            total = self.unwritten(|this| {
                this.apply(sign, Spacing::Keeps, Term::Whole(total), term, written, span)
            });
        }
        Ok(Some(total))
    }

    /// The factors of a product. In `a * x * x`, the square need not wait for `a`.
    fn factors(&mut self, left: &Expr, right: &Expr, span: Span) -> Result<[Var; 2]> {
        match (bare(left), bare(right)) {
            (
                Expr::Binary(ExprBinary { left, op: BinOp::Mul(_), right: middle, .. }),
                Expr::Path(last),
            ) if self.may_regroup()
                && matches!(bare(middle), Expr::Path(middle)
                        if last.path.get_ident().is_some_and(|name| middle.path.is_ident(name))) =>
            {
                let (first, root) = (self.value(left)?, self.value(right)?);
                Ok([
                    first,
                    self.unwritten(|this| this.op("mul", Spacing::Keeps, &[root, root], span)),
                ])
            }
            _ => Ok([self.value(left)?, self.value(right)?]),
        }
    }

    pub(super) fn over_root(&mut self, dividend: Var, radicand: &Expr, span: Span) -> Result<Var> {
        let fast_math = crate::kernel::signature::fast_math(self.function);
        let function = quote_spanned!(span=> over_root::<#fast_math, _, _>);
        let args = vec![dividend, self.value(radicand)?];
        Ok(self.define(Value::Op { function, spacing: Spacing::Ignores, args }, span))
    }

    fn term(&mut self, expr: &Expr, may_fuse: bool) -> Result<Term> {
        let options = &self.function.options;
        match bare(expr) {
            Expr::Binary(ExprBinary { left, op: BinOp::Mul(op), right, .. })
                if may_fuse && (options.fast_math || options.form == Form::Helper) =>
            {
                Ok(Term::Product(self.factors(left, right, op.span)?, op.span))
            }
            _ => self.value(expr).map(Term::Whole),
        }
    }

    fn whole(&mut self, term: Term) -> Var {
        match term {
            Term::Whole(var) => var,
            Term::Product(factors, span) => self.op("mul", Spacing::Keeps, &factors, span),
        }
    }

    fn apply(
        &mut self,
        name: &str,
        mut spacing: Spacing,
        left: Term,
        right: Term,
        written: &Expr,
        span: Span,
    ) -> Var {
        let (product, other, how) = match (left, right) {
            (other, Term::Product(product, _)) => (product, other, Contraction::ProductLast),
            (Term::Product(product, _), other) => (product, other, Contraction::ProductFirst),
            (Term::Whole(left), Term::Whole(right)) => {
                match literal(written) {
                    _ if spacing != Spacing::Divides => {}
                    Some(Lit::Float(_)) => spacing = Spacing::Ignores,
                    Some(Lit::Int(divisor)) if divisor.base10_digits() != "0" => {}
                    _ => self.check_divisor(name, right, span),
                }
                return self.op(name, spacing, &[left, right], span);
            }
        };
        let (how, other) = (if name == "add" { Contraction::Add } else { how }, self.whole(other));
        self.define(Value::Contract { how, product, other }, span)
    }

    fn check_divisor(&mut self, operation: &str, divisor: Var, span: Span) {
        let text = match operation {
            "div" => "attempt to divide by zero",
            _ => "attempt to calculate the remainder with a divisor of zero",
        };
        let message = quote_spanned!(span=> |_| ::std::string::String::from(#text));
        self.push(Stmt::Check { what: Checked::Divisor(divisor), message, span });
    }
}

/// The terms of a sum of nothing but products, each with the operation that joins it.
fn signed_products(sum: &Expr) -> Option<Vec<(&'static str, &Expr)>> {
    let is_product =
        |expr| matches!(bare(expr), Expr::Binary(ExprBinary { op: BinOp::Mul(_), .. }));
    match bare(sum) {
        _ if is_product(sum) => Some(vec![("add", sum)]),
        Expr::Binary(ExprBinary {
            left, op: op @ (BinOp::Add(_) | BinOp::Sub(_)), right, ..
        }) if is_product(right) => {
            let mut products = signed_products(left)?;
            products.push((if let BinOp::Add(_) = op { "add" } else { "sub" }, right));
            Some(products)
        }
        _ => None,
    }
}
