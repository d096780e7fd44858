//! `#[derive(Element)]`

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Error, Fields, Path, parse_quote};

pub fn derive_element(input: TokenStream) -> syn::Result<TokenStream> {
    let input: DeriveInput = syn::parse2(input)?;
    let Data::Struct(data) = &input.data else {
        let message = "only a struct can be an `Element`; stand for an enum by integer constants";
        return Err(Error::new_spanned(&input.ident, message));
    };
    let krate = crate_path(&input)?;
    let (name, lang) = (&input.ident, quote!(#krate::kernel::lang));

    let mut generics = input.generics.clone();
    for param in generics.type_params_mut() {
        param.bounds.push(parse_quote!(#lang::Element));
    }
    let (bounds, arguments, clause) = generics.split_for_impl();
    let mut with_domain = generics.clone();
    with_domain.params.insert(0, parse_quote!(__D: #lang::Domain));
    let (parts_bounds, parts_arguments, _) = with_domain.split_for_impl();

    let types: Vec<_> = data.fields.iter().map(|field| &field.ty).collect();
    let members: Vec<_> = data.fields.members().collect();
    let fields = data.fields.iter().map(|syn::Field { vis, ident, colon_token, ty, .. }| {
        quote_spanned!(ty.span()=> #vis #ident #colon_token #lang::Val<__D, #ty>)
    });
    let parts = match &data.fields {
        _ if types.is_empty() => {
            return Err(Error::new_spanned(name, "an `Element` needs a field"));
        }
        Fields::Named(_) => quote!(#clause { #(#fields),* }),
        _ => quote!((#(#fields),*) #clause;),
    };
    Ok(quote! {
        const _: () = {
            #[derive(::core::clone::Clone, ::core::marker::Copy)]
            #[doc(hidden)]
            pub struct __Parts #parts_bounds #parts

            unsafe impl #bounds #lang::Element for #name #arguments #clause {
                type Parts<__D: #lang::Domain> = __Parts #parts_arguments;
                const CENSUS: #lang::Census = #lang::Census::NONE #(.and(<#types as #lang::Element>::CENSUS))*;

                #[inline(always)]
                fn zip<__Z: #lang::Zip>(
                    zip: &mut __Z,
                    offset: usize,
                    a: &#lang::Val<__Z::A, Self>,
                    b: &#lang::Val<__Z::B, Self>,
                ) -> #lang::Val<__Z::Out, Self> {
                    #lang::Val(__Parts {
                        #(#members: #lang::Element::zip(
                            zip,
                            offset + ::core::mem::offset_of!(Self, #members),
                            &a.0.#members,
                            &b.0.#members,
                        ),)*
                    })
                }
            }

            impl #bounds #lang::Receiver for #name #arguments #clause {
                type Operand<__G: #lang::Element, __H: #lang::Element> = __H;

                #[inline(always)]
                fn operand<__D: #lang::Ops, __G: #lang::Element, __H: #lang::Element>(
                    _: #lang::Val<__D, __G>,
                    harmless: #lang::Val<__D, __H>,
                ) -> #lang::Val<__D, __H> {
                    harmless
                }
            }
        };
    })
}

/// Reads `#[element(crate = path)]`, and refuses a layout that may misalign a field.
fn crate_path(input: &DeriveInput) -> syn::Result<Path> {
    let mut krate = crate::krate::default_path();
    for attr in &input.attrs {
        if attr.path().is_ident("element") {
            attr.parse_nested_meta(|meta| {
                if !meta.path.is_ident("crate") {
                    return Err(meta.error("expected `crate = ..`"));
                }
                krate = meta.value()?.parse()?;
                Ok(())
            })?;
        } else if attr.path().is_ident("repr")
            && attr.meta.require_list()?.tokens.to_string().contains("packed")
        {
            return Err(Error::new_spanned(attr, "an `Element` cannot be packed"));
        }
    }
    Ok(krate)
}
