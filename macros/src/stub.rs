//! What stands in for a function that was refused, so that one mistake gives one message.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Error, FnArg, ItemFn};

use crate::param::is_supplied_by_device;

/// The error becomes part of a type. The compiler then stays silent about everything that has
/// that type: each call's result, and `name::local`.
pub fn expand(item: TokenStream, error: Error) -> TokenStream {
    let is_method = |function: &ItemFn| crate::function::is_member(&function.sig);
    let Some(ItemFn { vis, sig, .. }) = syn::parse2(item.clone()).ok().filter(|f| !is_method(f))
    else {
        let error = error.into_compile_error();
        return quote!(#error #item);
    };
    let mut errors = error.into_iter().map(Error::into_compile_error);
    let first = errors.next();
    let name = sig.ident;
    let is_passed =
        |input: &&FnArg| !matches!(input, FnArg::Typed(it) if is_supplied_by_device(it));
    let params = sig.inputs.iter().filter(is_passed).map(|_| quote!(_: impl ::core::marker::Sized));
    quote! {
        #[allow(non_camel_case_types)]
        #vis type #name = [(); #first];
        #vis fn #name(#(#params),*) -> #name { loop {} }
        #(#errors)*
    }
}
