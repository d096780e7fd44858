//! Lets a library hand source files to the crates that use it.

use std::env;
use std::path::Path;

use proc_macro2::TokenStream;
use quote::quote;
use syn::parse::{ParseStream, Parser};
use syn::{Ident, LitStr, Token};

/// Given `name, "path/in/this/package.rs"`, exports a macro `name!(module)` that declares the file
/// as a module. `#[path]` takes only a literal, so no `macro_rules!` could work that path out.
pub fn expand(input: TokenStream) -> syn::Result<TokenStream> {
    let arguments = |input: ParseStream<'_>| -> syn::Result<(Ident, Token![,], LitStr)> {
        Ok((input.parse()?, input.parse()?, input.parse()?))
    };
    let (name, _, file) = arguments.parse2(input)?;
    let package = env::var("CARGO_MANIFEST_DIR")
        .map_err(|error| syn::Error::new(file.span(), format!("CARGO_MANIFEST_DIR: {error}")))?;
    let path = Path::new(&package).join(file.value()).display().to_string();
    Ok(quote! {
        #[doc(hidden)]
        #[macro_export]
        macro_rules! #name {
            ($module:ident) => {
                #[macro_use]
                #[path = #path]
                mod $module;
            };
        }
    })
}
