//! Writes a body's `lang::Cost`, from which a kernel learns whether to run on SIMD lanes.

use std::collections::BTreeMap;

use proc_macro2::{Ident, Span, TokenStream};
use quote::{quote, quote_spanned};

use super::generate::helper_item;
use super::hir::{
    Argument, Body, Callee, Effect, Place, Shape, Spacing, Stmt, Test, Value, local, walk,
};
use crate::function::Function;
use crate::options::Reduce;
use crate::param::{Access, Role};

/// A constant expression of the type `lang::Fit`.
pub fn fit(function: &Function, body: &Body, items: &[syn::Item]) -> TokenStream {
    if !can_be_rerun(function, body) {
        return quote!(__k::Fit::ONE_LANE);
    }
    let elements = function.params.iter().filter_map(|param| match &param.role {
        Role::Element(ty, _) => Some(ty),
        _ => None,
    });
    let slices = function.params.iter().filter_map(|param| match &param.role {
        Role::Slice(ty, _) => Some(ty),
        _ => None,
    });
    let kept = function.params.iter().filter_map(|param| match &param.role {
        Role::Row(ty, _) | Role::Element(ty, Access::Update | Access::Out) => Some(ty),
        _ => None,
    });
    let kept = kept.chain(&function.output);
    let estimate = Estimator { body, in_helper: false }.whole(function, items);
    // The optimiser does not vectorise a custom fold.
    let is_custom = matches!(function.options.reduce, Some(Reduce::Custom { .. }));
    let (output, straight) = (function.output.iter(), is_straight(body) && !is_custom);
    let fast_math = function.options.fast_math;
    quote!({
        let __body = #estimate;
        __body #(.with_kept::<#kept>())* #(.with_slice::<#slices>())* #(.with_element::<#elements>(__body))* #(.with_element::<(#output,)>(__body))*.fit(#straight, #fast_math)
    })
}

/// The function `__cost` of a helper. Its argument has a bit for each parameter that is scattered
/// across lanes, and `indexes` has one for each that may be an index or a row.
pub fn helper_cost(
    function: &Function,
    body: &Body,
    items: &[syn::Item],
    indexes: u64,
) -> TokenStream {
    let (estimate, scattered) =
        (Estimator { body, in_helper: true }.whole(function, items), scattered());
    quote! {
        #[doc(hidden)]
        pub const fn __cost(__arguments: u64) -> __k::Cost {
            let #scattered = __arguments & #indexes != 0;
            #estimate
        }
    }
}

/// A statement for a method or an operator, whose callers cannot name its cost.
pub fn assert_fits_lanes(function: &Function, body: &Body, items: &[syn::Item]) -> TokenStream {
    let (estimate, scattered) =
        (Estimator { body, in_helper: true }.whole(function, items), scattered());
    quote_spanned!(function.name.span()=> const {
        let #scattered = false;
        #estimate.assert_fits_lanes()
    };)
}

fn scattered() -> Ident {
    local("__scattered", Span::call_site())
}

struct Estimator<'a> {
    body: &'a Body,
    in_helper: bool,
}

enum Term {
    Free,
    /// A constant of `Cost`, so many times.
    Named(&'static str, u64),
    Computed(TokenStream),
}

impl Estimator<'_> {
    fn whole(&self, function: &Function, items: &[syn::Item]) -> TokenStream {
        // A helper's cost is the same for all its generic arguments, so it cannot name them.
        let is_generic = self.in_helper && !function.generics.params.is_empty();
        let (steps, lengths) = (
            self.block(&self.body.stmts),
            if is_generic { Vec::new() } else { array_lengths(self.body) },
        );
        let items = if is_generic { &[] } else { items };
        quote!({ #(#items)* #steps #(.plus(__k::Cost::of_array(#lengths), 1))* })
    }

    fn block(&self, stmts: &[Stmt]) -> TokenStream {
        let (mut counts, mut computed) = (BTreeMap::<_, u64>::new(), Vec::new());
        for stmt in stmts {
            if let Stmt::If { test: Test::Constant(_), then, otherwise, .. } = stmt {
                let (then, otherwise) = (self.block(then), self.block(otherwise));
                computed.push(quote!(#then.or(#otherwise)));
                continue;
            }
            let blocks = stmt
                .blocks()
                .into_iter()
                .filter(|block| !block.is_empty())
                .map(|block| self.block(block));
            computed.extend(blocks.map(|block| match stmt {
                Stmt::Scope { label, repeats: true, .. } => {
                    let divergent = self.body.divergent[*label];
                    quote!(#block.repeated(#divergent))
                }
                _ => block,
            }));
            match self.stmt(stmt) {
                Term::Free => {}
                Term::Named(name, times) => *counts.entry(name).or_default() += times,
                Term::Computed(term) => computed.push(term),
            }
        }
        let (names, times) =
            (counts.keys().map(|name| Ident::new(name, Span::call_site())), counts.values());
        quote!(__k::Cost::NONE #(.plus(__k::Cost::#names, #times))* #(.plus(#computed, 1))*)
    }

    fn stmt(&self, stmt: &Stmt) -> Term {
        match stmt {
            Stmt::Let { var, value, .. } => self.value(self.body.shape(*var), value),
            Stmt::Assign { place, .. } => self.place(place),
            Stmt::If { test: Test::Value(test), then, .. }
                if self.body.shape(*test) == Shape::Varying =>
            {
                Term::Named(
                    if matches!(then.last(), Some(Stmt::Break { .. })) { "EXIT" } else { "BRANCH" },
                    1,
                )
            }
            _ => Term::Free,
        }
    }

    fn place(&self, place: &Place) -> Term {
        match (self.body.join(place.indexes()), self.body.shape(place.var)) {
            (Shape::Uniform, _) => Term::Free,
            (_, Shape::Uniform) => Term::Named("GATHER", 1),
            _ => Term::Named("INDEXING", 1),
        }
    }

    fn value(&self, shape: Shape, value: &Value) -> Term {
        let scattered = scattered();
        let name = match value {
            Value::Read(place) => return self.place(place),
            Value::Shortcut { .. } => return Term::Free,
            Value::Op { .. }
            | Value::Operator { .. }
            | Value::Contract { .. }
            | Value::Load { .. }
                if shape == Shape::Uniform =>
            {
                "SHARED_OPERATION"
            }
            _ if shape == Shape::Uniform => return Term::Free,
            Value::Op { function, args, .. }
                if function.to_string() == "rem" && self.body.is_constant(args[1]) =>
            {
                "REMAINDER"
            }
            Value::Op { spacing: Spacing::Divides, .. }
            | Value::Operator { spacing: Spacing::Divides, .. } => "DIVISION",
            Value::Op { spacing: Spacing::Uses, .. } => "CONVERSION",
            Value::Op { .. } | Value::Operator { .. } => "OPERATION",
            Value::Contract { .. } => return Term::Named("OPERATION", 2),
            Value::Select { .. } => "BRANCH",
            Value::Load { index, .. } if self.body.shape(*index) == Shape::Varying => "GATHER",
            Value::Load { memory, .. } if self.body.shape(*memory) == Shape::Uniform => {
                "CONSECUTIVE_LOAD"
            }
            Value::Load { .. } if self.in_helper => {
                return Term::Computed(quote!(__k::Cost::of_load(#scattered)));
            }
            Value::Load { .. } => "ROW_LOAD",
            Value::Effect { .. } => "SERIAL_WRITE",
            Value::Call { callee: Callee::Helper(helper), args } => {
                return Term::Computed(self.call(helper, args));
            }
            Value::Call { callee, .. } if callee.numeric().is_none() => "METHOD",
            _ => return Term::Free,
        };
        Term::Named(name, 1)
    }

    fn call(&self, helper: &syn::Path, args: &[Argument]) -> TokenStream {
        let bits = |wanted: &dyn Fn(Shape, bool) -> bool| {
            let numbered = args.iter().map(|arg| arg.var()).take(u64::BITS as usize).enumerate();
            numbered
                .map(|(i, var)| {
                    u64::from(wanted(self.body.shape(var), self.body.is_memory(var))) << i
                })
                .sum::<u64>()
        };
        let always = bits(&|shape, is_memory| {
            shape == Shape::Varying || shape == Shape::Index && is_memory && !self.in_helper
        });
        let (inherited, scattered) = (bits(&|shape, _| shape == Shape::Index), scattered());
        let inherited = self.in_helper.then(|| quote!(| #inherited * #scattered as u64));
        let cost = helper_item(helper, quote!(__cost));
        quote!(#cost(#always #inherited))
    }
}

/// Whether the body only computes, with no branch, load or call.
fn is_straight(body: &Body) -> bool {
    body.stmts.iter().all(|stmt| match stmt {
        Stmt::Let { value: Value::Call { callee, .. }, .. } => callee.numeric().is_some(),
        Stmt::Let { value, .. } => !matches!(value, Value::Load { .. } | Value::Effect { .. }),
        _ => stmt.blocks().is_empty() && !matches!(stmt, Stmt::Check { .. }),
    })
}

/// A warp that fails is run again item by item, which shows the same fault only if the first run
/// changed nothing that the body reads. Lanes that wait on each other's atomics would also hang.
fn can_be_rerun(function: &Function, body: &Body) -> bool {
    let mut reads_atomics = false;
    walk(&body.stmts, 0, &mut |stmt, _| match stmt {
        Stmt::Let { var, value: Value::Effect { effect: Effect::Atomic(_), .. }, .. } => {
            reads_atomics |= body.reads(*var);
        }
        Stmt::Let { value: Value::Call { args, .. }, .. } => {
            reads_atomics |=
                args.iter().any(|arg| matches!(arg, Argument::Written { atomic: true, .. }));
        }
        _ => {}
    });
    !reads_atomics
        && !function.params.iter().any(|param| matches!(param.role, Role::Row(_, Access::Update)))
}

/// The number of elements that each `[x; N]` makes, those of nested ones multiplied.
fn array_lengths(body: &Body) -> Vec<TokenStream> {
    let mut lengths: Vec<(usize, TokenStream)> = Vec::new();
    walk(&body.stmts, 0, &mut |stmt, _| {
        if let Stmt::Let { var, value: Value::Repeat { value, len }, .. } = stmt
            && len.to_string() != "_"
        {
            let inner = lengths.iter().filter(|(id, _)| *id == value.id).map(|(_, len)| len);
            let total = quote!((#len) #(* #inner)*);
            lengths.push((var.id, total));
        }
    });
    lengths.into_iter().map(|(_, len)| len).collect()
}
