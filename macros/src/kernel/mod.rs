//! Lowers the body of a kernel or helper.

use proc_macro2::TokenStream;

use crate::function::Function;

/// Emits `impl NAME { fn local(..); fn __program() }`.
pub fn expand(function: &Function) -> syn::Result<TokenStream> {
    Err(syn::Error::new_spanned(&function.name, "kernels are not lowered yet"))
}

/// Emits a helper: the plain function and its lowered form.
pub fn expand_helper(function: &Function) -> syn::Result<TokenStream> {
    expand(function)
}
