//! Finds the values that plainly hold no struct, so that their operators and methods are built in.
//!
//! For the others the compiler chooses, through `lang::Operator` and `lang::Receiver`. That gives
//! the same results, but compiles more slowly and cannot be run ahead of a branch.

use proc_macro2::Span;
use quote::ToTokens;
use syn::{Type, TypeParamBound};

use super::Lowerer;
use super::expr::{FLOATS, INTEGERS, is_one_of};
use crate::function::Function;
use crate::kernel::hir::{Holds, Value, Var};
use crate::param::ungrouped;

/// Whether the type is one of the function's parameters with one of these bounds.
fn is_bounded(function: &Function, ty: &Type, bounds: &[&str]) -> bool {
    let is_wanted = |bound: &TypeParamBound| {
        matches!(bound, TypeParamBound::Trait(bound)
            if bound.path.segments.last().is_some_and(|name| bounds.iter().any(|it| name.ident == it)))
    };
    let mut bounded =
        function.generics.type_params().filter(|param| param.bounds.iter().any(is_wanted));
    bounded.any(|param| is_one_of(ty, &[&param.ident.to_string()]))
}

/// Whether the type is plainly a float.
pub fn is_float(function: &Function, ty: &Type) -> bool {
    is_one_of(ty, &FLOATS) || is_bounded(function, ty, &["Float"])
}

/// Whether the type plainly consists of numbers and `bool`s.
pub fn is_numbers(function: &Function, ty: &Type) -> bool {
    match ungrouped(ty) {
        Type::Array(syn::TypeArray { elem, .. })
        | Type::Slice(syn::TypeSlice { elem, .. })
        | Type::Reference(syn::TypeReference { elem, .. }) => is_numbers(function, elem),
        Type::Tuple(tuple) => tuple.elems.iter().all(|part| is_numbers(function, part)),
        _ => {
            [&INTEGERS[..], &FLOATS, &["bool", "Item"]].iter().any(|names| is_one_of(ty, names))
                || is_bounded(function, ty, &["Number", "Integer", "Signed", "Float"])
        }
    }
}

impl Lowerer<'_> {
    pub(super) fn holds(&self, var: Var) -> Holds {
        if self.function.options.only_numbers {
            Holds::Numbers
        } else {
            self.body.vars[var.id].holds
        }
    }

    pub(super) fn are_numbers(&self, vars: &[Var]) -> bool {
        vars.iter().all(|var| self.holds(*var) == Holds::Numbers)
    }

    pub fn set_holds(&mut self, var: Var, holds: Holds) -> Var {
        self.body.vars[var.id].holds = holds;
        var
    }

    /// Notes the type that the variable is declared with.
    pub fn typed(&mut self, var: Var, ty: &Type) -> Var {
        self.set_holds(var, Holds::numbers_if(is_numbers(self.function, ty)))
    }

    /// Notes that `var` has the type of `other`, or is memory of that type.
    pub(super) fn alike(&mut self, var: Var, other: Var) {
        if self.are_numbers(&[other]) {
            self.set_holds(var, Holds::Numbers);
        }
    }

    /// What a value holds, unless the one who defines it knows better.
    pub(super) fn holds_of(&self, value: &Value) -> Holds {
        Holds::numbers_if(match value {
            Value::Constant(_) | Value::Given(_) | Value::Len(_) | Value::Effect { .. } => true,
            Value::Op { .. } | Value::Contract { .. } => true,
            Value::Struct { .. } | Value::Call { .. } => false,
            Value::Operator { .. } | Value::Shortcut { .. } => false,
            _ => self.are_numbers(&value.operands()),
        })
    }

    /// A constant of any type.
    pub(super) fn unknown_constant(&mut self, tokens: impl ToTokens, span: Span) -> Var {
        let var = self.constant(tokens, span);
        self.set_holds(var, Holds::Constant)
    }

    pub(super) fn named_constant(&mut self, path: &syn::ExprPath, span: Span) -> Var {
        let mut names = path.path.segments.iter().map(|segment| &segment.ident);
        let is_number = names.any(|name| {
            syn::parse2(name.to_token_stream()).is_ok_and(|ty| is_numbers(self.function, &ty))
                || self.function.generics.const_params().any(|param| param.ident == *name)
        });
        if is_number { self.constant(path, span) } else { self.unknown_constant(path, span) }
    }

    /// Whether an operator is that of numbers. Only `*` and `/` may join a number to a constant
    /// that is a struct, so that `i < LEN - 1` and the like stay built in.
    pub(super) fn is_built_in(&self, operation: &str, operands: &[Var]) -> bool {
        let count = |holds| operands.iter().filter(|var| self.holds(**var) == holds).count();
        let scales = matches!(operation, "mul" | "div");
        self.is_unwritten
            || self.are_numbers(operands)
            || !scales && count(Holds::Numbers) > 0 && count(Holds::Anything) == 0
    }
}
