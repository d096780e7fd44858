//! Has the compiler compare the user's own types, in code that never runs.
//!
//! A mismatch then reads as it does in plain Rust. It also leaves the operand without a type, so
//! that the compiler says nothing of the `Val`s that follow.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::Type;
use syn::spanned::Spanned;

use super::Generator;
use crate::kernel::hir::{Effect, Value, Var, VarKind};

/// The functions of `lang` whose operands all have one type.
const ALIKE: &str = "add sub mul div rem and or xor min max copysign eq ne lt le gt ge mul_add \
                     wrapping_add wrapping_sub wrapping_mul saturating_add saturating_sub \
                     saturating_mul abs_diff";

impl Generator<'_> {
    /// `code`, after a check that `var` has this type.
    pub(super) fn expecting(&self, ty: &Type, var: Var, code: TokenStream) -> TokenStream {
        let check = self.check_like(quote_spanned!(ty.span()=> __k::zeroed::<#ty>()), var);
        quote!({ #check #code })
    }

    /// A statement that checks that `var` has the type of a plain expression.
    pub(super) fn check_like(&self, like: TokenStream, var: Var) -> Option<TokenStream> {
        let is_temporary = self.body.vars[var.id].kind == VarKind::Temporary;
        // The value is bound first, or the expected type would reach into `plain`.
        (is_temporary && !self.body.is_trusted).then(|| {
            quote_spanned!(var.span=> let #var = if false {
                let __found = __k::plain(&#var);
                let [_, __plain] = [#like, __found];
                __k::typed(__plain)
            } else {
                #var
            };)
        })
    }

    /// `code`, which defines `var` as `value`, after checks of its operands.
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
            } => {
                let check = self.check_like(quote!(__k::zero_of(#memory)), operands[0]);
                return quote!({ #check #code });
            }
            _ => return code,
        };
        let Some((first, others)) = operands.split_first() else { return code };
        let checks =
            others.iter().map(|other| self.check_like(quote!(__k::plain(&#first)), *other));
        quote!({ #(#checks)* #code })
    }
}
