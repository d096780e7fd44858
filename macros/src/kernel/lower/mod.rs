//! Checks that a body keeps to the subset, and flattens it.

mod alias;
mod call;
mod closure;
mod compound;
mod control;
mod ending;
mod expr;
mod group;
mod iterate;
mod macros;
mod member;
mod methods;
mod names;
mod numbers;
mod operator;
mod pattern;
mod place;

use std::collections::HashMap;
use std::mem::replace;

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Block, Error, Expr, Ident, Result, Type};

pub use self::group::Groups;
pub use self::methods::harmless_operands;
pub use self::names::mentions;
pub use self::numbers::is_float;
pub use self::operator::ARITHMETIC;
use super::hir::{
    Blend, Body, Holds, Label, Place, Shape, Spacing, Stmt, Value, Var, VarInfo, VarKind,
};
use crate::function::Function;

/// What a name stands for.
#[derive(Clone)]
pub enum Binding {
    Value {
        var: Var,
        access: Writable,
    },
    Memory {
        var: Var,
        kind: MemoryKind,
    },
    /// A `&mut` to this place.
    Alias(place::Target),
    Position(Position),
    Tile {
        var: Var,
        mutable: bool,
    },
    /// In a group kernel, a parameter with one element for each item.
    OwnElement {
        memory: Var,
        written: bool,
    },
    /// In a group kernel, the `Item` parameter.
    ItemInPhase,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Writable {
    No,
    Yes,
    /// A `&mut` parameter, which a helper is lent without more ado.
    Reference,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MemoryKind {
    Slice,
    SliceMut,
    Scatter,
    Tally,
    Atomics,
}

/// An `Item` or a `Group`, held field by field because they differ in shape.
#[derive(Clone)]
pub struct Position {
    pub kind: PositionKind,
    /// In the order of `POSITION_FIELDS`.
    pub fields: Vec<Var>,
}

pub const POSITION_FIELDS: [&str; 7] = ["x", "y", "z", "index", "width", "height", "depth"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PositionKind {
    InGrid,
    InGroup,
    Group,
}

/// What evaluating an expression gives.
#[derive(Clone, Copy)]
pub enum Outcome {
    Value(Var),
    Unit,
    Never,
}

/// A loop, labelled block or body that jumps can leave.
struct Target {
    name: Option<Ident>,
    kind: TargetKind,
    label: Label,
    /// Takes the value of a jump, once one has a value.
    result: Option<Var>,
    is_used: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum TargetKind {
    Loop,
    /// One round of a loop.
    Round,
    Block,
    Body,
}

pub struct Lowerer<'a> {
    function: &'a Function,
    /// Its statements are those of the block being lowered.
    body: Body,
    scopes: Vec<HashMap<String, Binding>>,
    targets: Vec<Target>,
    groups: Option<Groups>,
    /// Inside code of our own, such as a method's definition, whose calls name functions of `lang`.
    is_unwritten: bool,
    /// The `const` and `use` items of the body.
    items: Vec<syn::Item>,
    /// The variables of each `let x;`.
    deferred: Vec<usize>,
}

pub fn refuse<T>(tokens: impl ToTokens, message: impl std::fmt::Display) -> Result<T> {
    Err(Error::new_spanned(tokens, message))
}

/// Refuses what only a `parallel` function can do.
fn outside_subset<T>(tokens: impl ToTokens, what: &str) -> Result<T> {
    refuse(tokens, format!("a kernel cannot use {what}; `#[offload(parallel)]` runs any Rust"))
}

/// Looks through what does not change an expression's value here. References are copies.
fn bare(expr: &Expr) -> &Expr {
    match expr {
        Expr::Paren(inner) => bare(&inner.expr),
        Expr::Group(inner) => bare(&inner.expr),
        Expr::Reference(inner) if inner.mutability.is_none() => bare(&inner.expr),
        Expr::Unary(syn::ExprUnary { op: syn::UnOp::Deref(_), expr, .. }) => bare(expr),
        _ => expr,
    }
}

impl<'a> Lowerer<'a> {
    pub fn new(function: &'a Function) -> Self {
        Self {
            function,
            body: Body {
                stmts: Vec::new(),
                vars: Vec::new(),
                divergent: Vec::new(),
                is_trusted: function.options.only_numbers,
            },
            scopes: vec![HashMap::new()],
            targets: Vec::new(),
            groups: None,
            is_unwritten: false,
            items: Vec::new(),
            deferred: Vec::new(),
        }
    }

    pub fn finish(self) -> (Body, Vec<syn::Item>) {
        (self.body, self.items)
    }

    /// Lowers the function's block, and gives its result in at least this shape.
    pub fn function_body(&mut self, shape: Shape) -> Result<Var> {
        let Function { body, output, .. } = self.function;
        names::check_body(body)?;
        let outcome = self.target(None, TargetKind::Body, body.span(), |this| this.block(body))?;
        super::assigned::check_assigned(&self.body.stmts, &self.deferred)?;
        let span = body.stmts.last().map_or_else(|| body.span(), Spanned::span);
        let value = self.materialise(outcome, span);
        let ty = output.clone().unwrap_or_else(|| syn::parse_quote!(()));
        let result = self.ascribe(value, &ty);
        Ok(self.widen(result, shape))
    }

    pub fn push(&mut self, stmt: Stmt) {
        self.body.stmts.push(stmt);
    }

    fn var(&mut self, kind: VarKind, shape: Shape, span: Span) -> Var {
        self.body.vars.push(VarInfo { name: "value".into(), shape, kind, holds: Holds::Anything });
        Var {
            id: self.body.vars.len() - 1,
            span,
            hygiene: self.function.name.span(),
            is_written: !self.is_unwritten,
        }
    }

    fn define(&mut self, value: Value, span: Span) -> Var {
        let var = self.var(VarKind::Temporary, Shape::Uniform, span);
        self.set_holds(var, self.holds_of(&value));
        self.push(Stmt::Let { var, ty: None, value });
        var
    }

    /// A temporary that holds an expression of this shape.
    pub fn given(&mut self, shape: Shape, tokens: TokenStream, span: Span) -> Var {
        let var = self.define(Value::Given(tokens), span);
        self.body.vars[var.id].shape = shape;
        var
    }

    pub fn given_memory(&mut self, shape: Shape, tokens: TokenStream, span: Span) -> Var {
        let var = self.given(shape, tokens, span);
        self.body.vars[var.id].kind = VarKind::Memory;
        var
    }

    /// A temporary copy in at least this shape.
    pub fn widen(&mut self, value: Var, shape: Shape) -> Var {
        let copy = self.define(Value::Copy(value), value.span);
        self.body.vars[copy.id].shape = shape;
        copy
    }

    fn ascribe(&mut self, value: Var, ty: &Type) -> Var {
        let var = self.var(VarKind::Temporary, Shape::Uniform, value.span);
        self.push(Stmt::Let {
            var,
            ty: Some(Box::new(without_reference(ty))),
            value: Value::Copy(value),
        });
        self.typed(var, ty);
        self.alike(var, value);
        var
    }

    pub fn constant(&mut self, tokens: impl ToTokens, span: Span) -> Var {
        self.define(Value::Constant(tokens.into_token_stream()), span)
    }

    fn op(&mut self, name: &str, spacing: Spacing, args: &[Var], span: Span) -> Var {
        let function = Ident::new(name, span).into_token_stream();
        self.define(Value::Op { function, spacing, args: args.to_vec() }, span)
    }

    pub fn variable(
        &mut self,
        name: &str,
        init: Option<Var>,
        ty: Option<&Type>,
        span: Span,
    ) -> Var {
        let var = self.var(VarKind::Mutable, Shape::Uniform, span);
        self.body.vars[var.id].name = name.into();
        if let Some(ty) = ty {
            self.typed(var, ty);
        }
        init.into_iter().for_each(|init| self.alike(var, init));
        self.push(Stmt::Declare { var, ty: ty.map(|ty| Box::new(without_reference(ty))), init });
        var
    }

    fn assign(&mut self, place: Place, value: Var) {
        if place.steps.is_empty() {
            self.alike(place.var, value);
        }
        self.push(Stmt::Assign { place, value, blend: Blend::Unneeded });
    }

    fn materialise(&mut self, outcome: Outcome, span: Span) -> Var {
        match outcome {
            Outcome::Value(var) => var,
            Outcome::Unit => self.constant(quote_spanned!(span=> ()), span),
            Outcome::Never => self.unknown_constant(quote!(__k::zeroed()), span),
        }
    }

    fn value(&mut self, expr: &Expr) -> Result<Var> {
        let outcome = self.expr(expr)?;
        Ok(self.materialise(outcome, expr.span()))
    }

    fn values<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) -> Result<Vec<Var>> {
        exprs.into_iter().map(|expr| self.value(expr)).collect()
    }

    pub fn bind(&mut self, name: &Ident, binding: Binding) {
        let scope = self.scopes.last_mut().expect("there is always a scope");
        scope.extend([(name.to_string(), binding.clone()), (names::hygienic(name), binding)]);
    }

    /// Another procedural macro can give one name several contexts, so the bare name comes second.
    fn lookup_name(&self, name: &Ident) -> Option<Binding> {
        let find = |key: String| self.scopes.iter().rev().find_map(|scope| scope.get(&key));
        find(names::hygienic(name)).or_else(|| find(name.to_string())).cloned()
    }

    /// What the expression names, if it is a local name.
    fn lookup(&self, expr: &Expr) -> Option<Binding> {
        let Expr::Path(path) = bare(expr) else { return None };
        self.lookup_name(path.path.get_ident()?)
    }

    fn scoped<T>(&mut self, lower: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.scopes.push(HashMap::new());
        let result = lower(self);
        self.scopes.pop();
        result
    }

    /// Lowers into a block of its own.
    fn apart<T>(&mut self, lower: impl FnOnce(&mut Self) -> Result<T>) -> Result<(Vec<Stmt>, T)> {
        let outer = std::mem::take(&mut self.body.stmts);
        let result = self.scoped(lower);
        let inner = replace(&mut self.body.stmts, outer);
        Ok((inner, result?))
    }

    fn block(&mut self, block: &Block) -> Result<Outcome> {
        self.scoped(|this| {
            let (mut last, mut left) = (Outcome::Unit, false);
            for stmt in &block.stmts {
                last = this.stmt(stmt)?;
                left |= matches!(last, Outcome::Never);
            }
            Ok(if left && matches!(last, Outcome::Unit) { Outcome::Never } else { last })
        })
    }

    fn stmt(&mut self, stmt: &syn::Stmt) -> Result<Outcome> {
        let (outcome, discarded) = match stmt {
            syn::Stmt::Local(local) => (self.local(local).map(|()| Outcome::Unit)?, false),
            syn::Stmt::Expr(expr, semicolon) => {
                self.refuse_reference(expr)?;
                (self.expr(expr)?, semicolon.is_some())
            }
            syn::Stmt::Macro(call) => (self.macro_call(&call.mac)?, call.semi_token.is_some()),
            syn::Stmt::Item(
                item @ (syn::Item::Const(_) | syn::Item::Use(_) | syn::Item::Static(_)),
            ) => {
                self.push(Stmt::Verbatim(item.to_token_stream()));
                self.items.push(item.clone());
                (Outcome::Unit, false)
            }
            syn::Stmt::Item(item) => return refuse(item, "define this outside the kernel"),
        };
        Ok(match outcome {
            Outcome::Value(_) if discarded => Outcome::Unit,
            outcome => outcome,
        })
    }
}

fn without_reference(ty: &Type) -> Type {
    match crate::param::ungrouped(ty) {
        Type::Reference(reference) => without_reference(&reference.elem),
        _ => ty.clone(),
    }
}
