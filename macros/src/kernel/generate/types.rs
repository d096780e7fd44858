//! Has the compiler compare the user's own types, in code that never runs.
//!
//! A mismatch then reads as it does in plain Rust. It also leaves the operand without a type, so
//! that the compiler says nothing of the `Val`s that follow.

use std::collections::HashSet;

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::Type;
use syn::spanned::Spanned;

use super::{Generator, replace_names};
use crate::kernel::hir::{Effect, Value, Var, VarKind};

/// The functions of `lang` whose operands all have one type.
const ALIKE: &str = "add sub mul div rem and or xor min max copysign eq ne lt le gt ge mul_add \
                     wrapping_add wrapping_sub wrapping_mul saturating_add saturating_sub \
                     saturating_mul abs_diff";

impl Generator<'_> {
    /// `code`, in which `var` is checked to have this type.
    pub(super) fn expecting(&self, ty: &Type, var: Var, code: TokenStream) -> TokenStream {
        self.check_in(code, var, &quote_spanned!(ty.span()=> __k::zeroed::<#ty>()))
    }

    /// `code`, which defines `var` as `value`, with checks of its operands.
    pub(super) fn with_checks(&self, var: Var, value: &Value, code: TokenStream) -> TokenStream {
        let operands = match value {
            _ if !var.is_written => return code,
            Value::Op { function, args, .. }
                if ALIKE.split_whitespace().any(|name| function.to_string() == name) =>
            {
                args.clone()
            }
            Value::Contract { .. } | Value::Array(_) => value.operands(),
            Value::Select { then, otherwise, .. } => vec![*then, *otherwise],
            Value::Effect {
                effect: Effect::Store | Effect::Scatter | Effect::Tally,
                memory,
                operands,
                ..
            } => return self.check_in(code, operands[0], &quote!(__k::zero_of(#memory))),
            _ => return code,
        };
        let Some(&first) = operands.first() else { return code };
        let (like, mut seen) = (quote!(__k::plain(&#first)), HashSet::from([first.id]));
        let others = operands.into_iter().filter(|other| seen.insert(other.id));
        others.fold(code, |code, other| self.check_in(code, other, &like))
    }

    /// The check goes where the operand is, since a `let` would slow an unoptimised build.
    fn check_in(&self, code: TokenStream, var: Var, like: &TokenStream) -> TokenStream {
        let (Some(checked), name) = (self.checked(var, like), var.to_token_stream().to_string())
        else {
            return code;
        };
        replace_names(code, &|found| (*found == name).then(|| checked.clone()))
    }

    /// The variable, checked to have the type of a plain expression.
    pub(super) fn checked(&self, var: Var, like: &TokenStream) -> Option<TokenStream> {
        let is_temporary = self.body.vars[var.id].kind == VarKind::Temporary;
        // `__found` and the tuple keep an expected type from reaching what is inside them.
        (is_temporary && !self.body.is_trusted).then(|| {
            quote_spanned!(var.span=> (if false {
                let __found = __k::plain(&#var);
                let [_, __plain] = [#like, __found];
                __k::typed(__plain)
            } else {
                #var
            },).0)
        })
    }
}
