//! Writes an analysed body as Rust.
//!
//! The surrounding function has `__k` for the module `lang`, `__E` for its executor, and the mask of
//! its active lanes. A call that can fail takes its source's span, which `#[track_caller]` reports.

mod call;
mod control;
mod marks;
mod paired;
mod place;
mod types;
mod value;
mod written;

use proc_macro2::{Group, Ident, Span, TokenStream, TokenTree};
use quote::{quote, quote_spanned};

pub use self::call::{helper_item, lowered_path};
use super::cheap::harmless_operations;
use super::hir::{Body, Checked, Label, Shape, Stmt, Value, Var, VarKind, local};

/// How much may be run in vain after the last lane has left.
const OPERATIONS_BEFORE_A_CHECK: usize = 24;

pub fn generate(body: &Body, fast_math: TokenStream, is_group: bool) -> TokenStream {
    let mut generator = Generator {
        body,
        fast_math,
        per_item: !is_group,
        regions: Vec::new(),
        arms: 0,
        loops: 0,
        escapes: Vec::new(),
        twins: None,
    };
    generator.block(&body.stmts)
}

pub fn mask() -> Ident {
    local("__mask", Span::call_site())
}

pub fn cursor() -> Ident {
    local("__cursor", Span::call_site())
}

pub fn domain(shape: Shape) -> TokenStream {
    match shape {
        Shape::Uniform => quote!(<__E as __k::Ops>::Uniform),
        Shape::Index => quote!(<__E as __k::Exec>::Index),
        Shape::Varying => quote!(__E),
    }
}

/// The path of a function of the trait `Uniform`.
pub fn uniform(function: &str) -> TokenStream {
    let (domain, function) = (domain(Shape::Uniform), Ident::new(function, Span::call_site()));
    quote!(<#domain as __k::Uniform>::#function)
}

/// The executor and the mask for work of this shape.
fn executor(shape: Shape) -> (TokenStream, TokenStream) {
    let mask = mask();
    match shape {
        Shape::Uniform => (domain(shape), quote!(__k::Alone)),
        _ => (quote!(__E), quote!(#mask)),
    }
}

/// One of two expressions, of which an unoptimised build compiles only the plain one.
fn on_lanes(tuned: TokenStream, plain: TokenStream) -> TokenStream {
    quote!(if const { <__E as __k::Exec>::MASKS } { #tuned } else { #plain })
}

/// `?`, at less cost in an unoptimised build.
fn attempt(call: TokenStream) -> TokenStream {
    quote!(match #call {
        ::core::result::Result::Ok(__value) => __value,
        ::core::result::Result::Err(__stop) => return ::core::result::Result::Err(__stop),
    })
}

fn convert(value: TokenStream, from: Shape, to: Shape, span: Span) -> TokenStream {
    match (from, to) {
        _ if from == to => value,
        (Shape::Uniform, Shape::Index) => quote_spanned!(span=> __k::lift::<__E, _>(#value)),
        (Shape::Uniform, _) => quote_spanned!(span=> <__E as __k::Ops>::splat(#value)),
        (Shape::Index, _) => quote_spanned!(span=> <__E as __k::Exec>::dense(#value)),
        (Shape::Varying, _) => quote_spanned!(span=> <__E as __k::Exec>::opaque(#value)),
    }
}

fn replace_names(
    code: TokenStream,
    replace: &dyn Fn(&Ident) -> Option<TokenStream>,
) -> TokenStream {
    let replace_one = |tree| match tree {
        TokenTree::Ident(name) if let Some(other) = replace(&name) => other,
        TokenTree::Group(group) => {
            let mut inner = Group::new(group.delimiter(), replace_names(group.stream(), replace));
            inner.set_span(group.span());
            TokenTree::from(inner).into()
        }
        other => other.into(),
    };
    code.into_iter().flat_map(replace_one).collect()
}

struct Generator<'a> {
    body: &'a Body,
    fast_math: TokenStream,
    per_item: bool,
    /// The labels of the divergent regions that are open.
    regions: Vec<syn::Lifetime>,
    arms: usize,
    /// How many loops are open.
    loops: usize,
    /// The open scopes for which lanes have parked so far.
    escapes: Vec<Label>,
    /// Set while a phase is written for two rows at once.
    twins: Option<paired::Twins>,
}

impl Generator<'_> {
    fn block(&mut self, stmts: &[Stmt]) -> TokenStream {
        let (mut tokens, mut unchecked) = (TokenStream::new(), false);
        for (position, stmt) in stmts.iter().enumerate() {
            let escapes = self.escapes.len();
            tokens.extend(marks::before(self.body, stmt));
            tokens.extend(self.for_each_row(stmt));
            if self.escapes.len() > escapes && self.is_divergent(stmt) {
                // Asking at the end of a short loop keeps less alive across the branch.
                unchecked = harmless_operations(&stmts[position + 1..])
                    .is_some_and(|rest| rest <= OPERATIONS_BEFORE_A_CHECK);
                tokens.extend((!unchecked).then(|| self.leave_if_idle()));
            }
        }
        tokens.extend(unchecked.then(|| self.leave_if_idle()));
        tokens
    }

    fn for_each_row(&mut self, stmt: &Stmt) -> TokenStream {
        let Some(twins) = self.twins.take_if(|twins| twins.is_per_row(stmt)) else {
            return self.stmt(stmt);
        };
        let code = self.stmt(stmt);
        let twin = self.twins.insert(twins).rename(code.clone());
        quote!(#code #twin)
    }

    fn stmt(&mut self, stmt: &Stmt) -> TokenStream {
        match stmt {
            Stmt::Let { var, ty, value } => {
                let code = match (ty, value) {
                    (Some(ty), Value::Copy(source)) => {
                        self.expecting(ty, *source, self.value(*var, value))
                    }
                    _ => self.with_checks(*var, value, self.value(*var, value)),
                };
                self.bind(*var, ty.as_deref(), code)
            }
            Stmt::Declare { var, ty, init } => {
                let shape = self.body.shape(*var);
                let init =
                    init.map_or_else(|| zero(shape, var.span), |init| self.operand(init, shape));
                self.bind(*var, ty.as_deref(), init)
            }
            Stmt::Assign { place, value, blend } => self.assign(place, *value, *blend),
            Stmt::If { test, then, otherwise, .. } => self.branch(test, then, otherwise),
            Stmt::Scope { label, repeats, body, span } => self.scope(*label, *repeats, body, *span),
            Stmt::Break { label, parks } => self.jump(*label, *parks),
            Stmt::Check { what, message, span } => self.check(stmt, what, message, *span),
            Stmt::Tile { var, extents } => {
                let info = &self.body.vars[var.id];
                let (name, shared) = (&info.name, info.kind == VarKind::Tile { shared: true });
                let uniform = domain(Shape::Uniform);
                quote! {
                    let mut __storage = __k::TileStorage::<#uniform, _, #extents>::uninit::<Self>();
                    let #var = unsafe { __storage.tile(#name, #shared) };
                }
            }
            Stmt::Phase(body) => self.phase(body),
            Stmt::Patterns { value, arms } => {
                quote_spanned!(value.span=> if false { match __k::plain(&#value) { #arms } })
            }
            Stmt::Verbatim(tokens) => tokens.clone(),
        }
    }

    fn bind(&self, var: Var, ty: Option<&syn::Type>, value: TokenStream) -> TokenStream {
        let info = &self.body.vars[var.id];
        let (name, domain) = (&info.name, domain(info.shape));
        let ty = ty.map(|ty| quote!(: __k::Val<#domain, #ty>));
        match info.kind {
            VarKind::Mutable | VarKind::Indexed => {
                quote_spanned!(var.span=> let mut #var #ty = <#domain as __k::Ops>::declare(#name, #value);)
            }
            _ => quote_spanned!(var.span=> let #var #ty = #value;),
        }
    }

    /// The variable's value in the domain of `shape`.
    fn operand(&self, var: Var, shape: Shape) -> TokenStream {
        let info = &self.body.vars[var.id];
        let value = match info.kind {
            VarKind::Memory | VarKind::Tile { .. } if info.shape != shape => {
                return quote!(#var.lift::<__E>());
            }
            VarKind::Mutable | VarKind::Indexed => {
                // The call would cost an unoptimised build more than the read.
                let domain = domain(info.shape);
                quote_spanned!(var.span=> if const { <#domain as __k::Ops>::IS_PLAIN } {
                    #var
                } else {
                    <#domain as __k::Ops>::read(&#var)
                })
            }
            _ => quote!(#var),
        };
        convert(value, info.shape, shape, var.span)
    }

    fn operands(&self, vars: &[Var], shape: Shape) -> Vec<TokenStream> {
        vars.iter().map(|var| self.operand(*var, shape)).collect()
    }

    fn check(&self, stmt: &Stmt, what: &Checked, message: &TokenStream, span: Span) -> TokenStream {
        let shape = dense(self.body.join(stmt.operands()));
        let (executor, mask) = executor(shape);
        let call = attempt(match what {
            Checked::Divisor(divisor) => {
                let divisor = self.operand(*divisor, shape);
                quote_spanned!(span=> __k::check_divisor::<#executor, _>(#mask, #divisor, #message))
            }
            Checked::Holds { ok, shown } => {
                let (ok, shown) = (self.operand(*ok, shape), self.operands(shown, shape));
                quote_spanned!(span=> <#executor as __k::Exec>::check(
                    #mask, #ok, #message, [#(<#executor as __k::Exec>::operand(#shown)),*]
                ))
            }
        });
        quote!(#call;)
    }
}

/// The shape in which an executor holds a value of this shape.
fn dense(shape: Shape) -> Shape {
    if shape == Shape::Uniform { shape } else { Shape::Varying }
}

fn zero(shape: Shape, span: Span) -> TokenStream {
    let constant = uniform("constant");
    convert(quote_spanned!(span=> #constant(__k::zeroed())), Shape::Uniform, shape, span)
}
