//! Expressions: literals, casts and aggregates.

use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, Lit, Result, Type, UnOp};

use super::{Lowerer, Outcome, bare, outside_subset, refuse};
use crate::kernel::hir::{Spacing, Value};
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
            Expr::Const(_) => return Ok(Outcome::Value(self.unknown_constant(expr, span))),
            Expr::Unary(_) if literal(expr).is_some() => Value::Constant(expr.to_token_stream()),
            Expr::Unary(unary) => return self.unary(unary).map(Outcome::Value),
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
                    "in a kernel, only an iterator takes a closure; write an `#[offload(helper)]` function",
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
}
