//! The closures that iterators take, which are lowered where they are called.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, Ident, Pat, Result, ReturnType};

use super::names::{hygienic, mentions};
use super::pattern::Parts;
use super::{Binding, Lowerer, Outcome, TargetKind, Writable, bare, refuse};
use crate::kernel::hir::{Place, Var};

/// A closure, or the name of a function.
pub struct Closure {
    expr: Expr,
    /// Its own copies of the mutable variables that it takes with `move`.
    moved: Vec<(Ident, Var)>,
}

impl Closure {
    pub fn span(&self) -> Span {
        self.expr.span()
    }
}

fn names_in(tokens: TokenStream) -> Vec<Ident> {
    let names = |token| match token {
        TokenTree::Ident(name) => vec![name],
        TokenTree::Group(group) => names_in(group.stream()),
        _ => Vec::new(),
    };
    tokens.into_iter().flat_map(names).collect()
}

impl Lowerer<'_> {
    /// Evaluates the expression, without calling it.
    pub(super) fn closure(&mut self, expr: &Expr) -> Closure {
        let mut moved = Vec::<(Ident, Var)>::new();
        if let Expr::Closure(closure @ syn::ExprClosure { capture: Some(_), .. }) = bare(expr) {
            for name in names_in(closure.body.to_token_stream()) {
                if let Some(Binding::Value { var, access: Writable::Yes }) = self.lookup_name(&name)
                    && mentions(closure.inputs.to_token_stream(), &name) == 0
                    && moved.iter().all(|(other, _)| hygienic(other) != hygienic(&name))
                {
                    let value = self.read_place(Place::whole(var));
                    let copy = self.variable(&name.to_string(), Some(value), None, name.span());
                    moved.push((name, copy));
                }
            }
        }
        Closure { expr: expr.clone(), moved }
    }

    pub(super) fn closure_condition(&mut self, closure: &Closure, item: Parts) -> Result<Var> {
        let value = self.closure_value(closure, vec![item])?;
        Ok(self.ascribe(value, &syn::parse_quote!(bool)))
    }

    pub(super) fn closure_value(&mut self, closure: &Closure, args: Vec<Parts>) -> Result<Var> {
        let outcome = self.call_closure(closure, args)?;
        Ok(self.materialise(outcome, closure.span()))
    }

    /// Lowers a call of a closure, or of a function that is named in its place. As in Rust,
    /// `return` leaves only the closure, and no `break` or `continue` can.
    pub(super) fn call_closure(&mut self, closure: &Closure, args: Vec<Parts>) -> Result<Outcome> {
        let (span, Closure { expr, moved }) = (closure.span(), closure);
        self.scoped(|this| match bare(expr) {
            Expr::Closure(closure) if closure.inputs.len() == args.len() => {
                for &(ref name, var) in moved {
                    this.bind(name, Binding::Value { var, access: Writable::Yes });
                }
                for (pat, arg) in closure.inputs.iter().zip(args) {
                    match (pat, arg) {
                        (Pat::Type(typed), Parts::One(value)) => {
                            let value = this.ascribe(value, &typed.ty);
                            this.bind_value(&typed.pat, value)?;
                        }
                        (Pat::Type(typed), parts) => this.bind_parts(&typed.pat, parts)?,
                        (_, parts) => this.bind_parts(pat, parts)?,
                    }
                }
                this.refuse_reference(&closure.body)?;
                let outcome =
                    this.target(None, TargetKind::Body, span, |this| this.expr(&closure.body))?;
                Ok(match (outcome, &closure.output) {
                    (Outcome::Value(value), ReturnType::Type(_, ty)) => {
                        Outcome::Value(this.ascribe(value, ty))
                    }
                    _ => outcome,
                })
            }
            Expr::Path(function) => {
                let names = args.into_iter().enumerate().map(|(position, arg)| {
                    let name = Ident::new(&format!("__item{position}"), span);
                    let binding = match arg {
                        Parts::Borrow(target) => Binding::Alias(target),
                        parts => Binding::Value { var: this.join(parts), access: Writable::No },
                    };
                    this.bind(&name, binding);
                    name
                });
                let names: Vec<_> = names.collect();
                this.expr(&syn::parse2(quote_spanned!(span=> #function(#(#names),*)))?)
            }
            _ => refuse(
                expr,
                format!("expected a function's name, or a closure of {} parameters", args.len()),
            ),
        })
    }
}
