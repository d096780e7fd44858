//! The function that users call: it binds the arguments and returns an `Offload`.

mod argument;
mod body;
mod export;
mod probes;

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::{Attribute, Ident, Lifetime, parse_quote};

use crate::function::Function;
use crate::options::Form;
use argument::Argument;

/// `name::local` for a body that is plain Rust.
pub fn plain_local(function: &Function) -> TokenStream {
    let Function { name, vis, generics, body, .. } = function;
    let attrs = function.attrs.iter().filter(|attr| !describes_the_interface(attr));
    let params = function.params.iter().map(|param| {
        let (pat, ty) = (&param.pat, &param.ty);
        quote!(#pat: #ty)
    });
    let output = function.output.iter();
    let where_clause = &generics.where_clause;
    // The loop over items is compiled apart from the body unless it may inline it.
    let chooses = function.attrs.iter().any(|attr| attr.path().is_ident("inline"));
    let inline = (function.options.form == Form::Parallel && !chooses).then(|| quote!(#[inline]));
    quote! {
        impl #name {
            /// The function as written, run on the calling thread.
            #(#attrs)*
            #inline
            #vis fn local #generics (#(#params),*) #(-> #output)* #where_clause #body
        }
    }
}

pub fn expand(function: &Function) -> syn::Result<TokenStream> {
    let Function { name, vis, options, .. } = function;
    let krate = &options.krate;
    let arguments: Vec<_> =
        function.passed().enumerate().map(|(at, it)| Argument::new(function, at, it)).collect();
    let borrows = arguments.iter().any(|it| it.is_region() || it.is_lent());
    let lifetime = if borrows { borrow_lifetime() } else { parse_quote!('static) };

    let mut generics = function.generics.clone();
    if borrows {
        generics.params.insert(0, parse_quote!(#lifetime));
    }
    // What a call needs of a generic type is asked for here, so that users need not repeat it.
    let types: Vec<_> = function.generics.type_params().map(|param| &param.ident).collect();
    let predicates = &mut generics.make_where_clause().predicates;
    for ty in types {
        predicates.push(parse_quote!(#ty: 'static));
    }
    if function.generics.type_params().next().is_some() {
        predicates.extend(arguments.iter().flat_map(Argument::bounds));
        if let Some(output) = function.result() {
            predicates.push(parse_quote!(#output: ::core::marker::Send + 'static));
        }
    }
    let where_clause = &generics.where_clause;

    let attrs = function
        .attrs
        .iter()
        .filter(|it| describes_the_interface(it) || it.path().is_ident("allow"));
    let params = arguments.iter().map(Argument::declaration);
    let described = arguments.iter().map(Argument::description);
    // A resident's slot comes after the regions', whose numbers the body knows.
    let (regions, others): (Vec<_>, Vec<_>) = arguments.iter().partition(|it| it.is_region());
    let bindings = regions.into_iter().chain(others).map(Argument::binding);
    let (output, finish) = (body::output(function), body::finish(function, &arguments)?);
    let (call, text) = (hidden("call"), name.to_string());
    let text = text.trim_start_matches("r#");
    let export = options.export.then(|| export::expand(function, &arguments)).transpose()?;
    // A module's own code need not call what it exports.
    let unused = options.export.then(|| quote!(#[allow(dead_code)]));
    Ok(quote! {
        #export
        #unused
        #(#attrs)*
        #[inline]
        #[track_caller]
        #[allow(clippy::too_many_arguments, clippy::multiple_bound_locations, clippy::unused_unit)]
        #vis fn #name #generics (#(#params),*) -> #krate::Offload<#lifetime, #output> #where_clause {
            #[allow(unused_mut)]
            let mut #call = #krate::__private::Call::new({
                static DESCRIPTOR: #krate::__private::Descriptor =
                    #krate::__private::Descriptor::new(#text, &[#(#described),*]);
                &DESCRIPTOR
            });
            #(#bindings)*
            #finish
        }
    })
}

fn describes_the_interface(attr: &Attribute) -> bool {
    ["doc", "deprecated", "must_use"].iter().any(|name| attr.path().is_ident(name))
}

/// A name that cannot clash with the user's.
fn hidden(name: &str) -> Ident {
    Ident::new(name, Span::mixed_site())
}

/// `(first, (second, ()))`
fn list(items: impl DoubleEndedIterator<Item: ToTokens>) -> TokenStream {
    items.rfold(quote!(()), |rest, item| quote!((#item, #rest)))
}

fn borrow_lifetime() -> Lifetime {
    parse_quote!('offload)
}

/// The function's type and const parameters, as `::<T, N>`.
fn turbofish(function: &Function) -> TokenStream {
    let names = function.generics.params.iter().filter_map(|param| match param {
        syn::GenericParam::Type(param) => Some(param.ident.to_token_stream()),
        syn::GenericParam::Const(param) => Some(param.ident.to_token_stream()),
        syn::GenericParam::Lifetime(_) => None,
    });
    quote!(::<#(#names),*>)
}
