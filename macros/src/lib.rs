//! The procedural macros of Outboard. Use them through the `outboard` crate.

mod function;
mod kernel;
mod options;
mod param;

use proc_macro::TokenStream;

use function::Function;
use options::Form;

/// Turns a function into one that returns an `Offload`.
#[proc_macro_attribute]
pub fn offload(options: TokenStream, item: TokenStream) -> TokenStream {
    let expanded =
        Function::parse(options.into(), item.into()).and_then(|function| expand(&function));
    expanded.unwrap_or_else(syn::Error::into_compile_error).into()
}

fn expand(function: &Function) -> syn::Result<proc_macro2::TokenStream> {
    let (name, vis) = (&function.name, &function.vis);
    let body = match function.options.form {
        Form::Helper => return kernel::expand_helper(function),
        _ => kernel::expand(function)?,
    };
    Ok(quote::quote! {
        #[doc(hidden)]
        #[allow(non_camel_case_types)]
        #vis enum #name {}
        #body
    })
}
