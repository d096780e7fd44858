//! `#[offload(export)]`: the symbol through which a program that loads this library calls it.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;

use super::argument::Argument;
use super::{body, hidden};
use crate::function::Function;
use crate::options::Form;
use crate::param::{Access, Role};

/// With the version of the module ABI.
const PREFIX: &str = "outboard_v1_";

pub fn expand(function: &Function, arguments: &[Argument]) -> syn::Result<TokenStream> {
    let Function { name, generics, options, .. } = function;
    if generics.type_params().next().is_some() || generics.const_params().next().is_some() {
        let message = "a generic function has no one symbol to export; export one for each type";
        return Err(syn::Error::new_spanned(generics, message));
    }
    let krate = &options.krate;
    let guest = quote!(#krate::module::guest);
    let (text, output) = (name.unraw().to_string(), body::output(function));
    let symbol = format!("{PREFIX}{text}");
    let (values, from) = (hidden("values"), hidden("from"));
    let (form, built) = match options.form {
        Form::Task => (quote!(Task), body::task(function, arguments)?),
        Form::Parallel => (quote!(Parallel), body::parallel(function, arguments)?),
        Form::Kernel | Form::Helper => (
            quote!(Kernel),
            quote!(#guest::KernelCall::<_, #output>::new(#name::__program(), #values)),
        ),
    };
    let parameters = arguments.iter().map(|argument| parameter(argument, krate));
    let parameters = parameters.collect::<syn::Result<Vec<_>>>()?;
    let described = arguments.iter().map(Argument::description);
    let decoded = arguments.iter().filter(|it| !it.is_region()).map(|it| {
        let (name, ty) = (&it.name, &it.param.ty);
        quote!(let #name = <#ty as #krate::module::Value>::decode(#from)?;)
    });
    let regions = arguments.iter().filter(|it| it.is_region()).enumerate();
    let texts = regions.filter(|(_, it)| matches!(it.param.role, Role::Text)).map(|(at, it)| {
        let name = it.name.unraw().to_string();
        quote!((#name, #at))
    });
    let by_value = body::by_value(arguments);
    Ok(quote! {
        const _: () = {
            // SAFETY: the parameters and the body are made from the one signature.
            unsafe impl #guest::Exported for #name {
                type Output = #output;
                const FORM: #guest::Form = #guest::Form::#form;
                const TEXTS: &[(&str, usize)] = &[#(#texts),*];

                fn descriptor() -> &'static #krate::__private::Descriptor {
                    static DESCRIPTOR: #krate::__private::Descriptor =
                        #krate::__private::Descriptor::new(#text, &[#(#described),*]);
                    &DESCRIPTOR
                }

                fn parameters() -> ::std::vec::Vec<#guest::Parameter> {
                    ::std::vec![#(#parameters),*]
                }

                fn body(#from: &mut #guest::Decoder<'_>) -> #krate::Result<#guest::BoxedBody> {
                    #(#decoded)*
                    let #values = #by_value;
                    ::core::result::Result::Ok(#guest::boxed(#built))
                }
            }

            #[unsafe(export_name = #symbol)]
            static EXPORT: #guest::Export = #guest::Export::of::<#name>();
        };
    })
}

fn parameter(argument: &Argument, krate: &syn::Path) -> syn::Result<TokenStream> {
    let (guest, ty) = (quote!(#krate::module::guest), &argument.param.ty);
    let name = argument.name.unraw().to_string();
    if argument.is_lent() {
        let message = "a resident or an `Arc` cannot go to a module; take a value or a slice";
        return Err(syn::Error::new_spanned(ty, message));
    }
    let Some((element, access)) = argument.region() else {
        return Ok(quote!(#guest::Parameter::value::<#ty>(#name)));
    };
    let role = match argument.param.role {
        Role::Text => quote!(Text),
        Role::Element(..) => quote!(Element),
        Role::Row(..) => quote!(Row),
        _ => quote!(Whole),
    };
    let access = match access {
        Access::Read => quote!(Read),
        Access::Update => quote!(Update),
        Access::Out => quote!(Overwrite),
    };
    let region = quote_spanned!(ty.span()=> region::<#element>);
    Ok(
        quote!(#guest::Parameter::#region(#name, #guest::Role::#role, #krate::backend::Access::#access)),
    )
}
