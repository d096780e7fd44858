//! What the expansions of kernels and helpers share.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::{GenericParam, Generics, Pat, Type};

use super::lower::MemoryKind;
use crate::function::Function;
use crate::options::Form;
use crate::param::{Access, Param, Role};

/// A const argument that says whether the body may give up rule 7. A helper follows its caller.
pub fn fast_math(function: &Function) -> TokenStream {
    match function.options.fast_math {
        false if function.options.form == Form::Helper => quote!(__FAST_MATH),
        fast_math => quote!(#fast_math),
    }
}

/// The lowered body has the user's spans, but is not theirs to tidy.
pub fn lints() -> TokenStream {
    quote! {
        #[allow(warnings, clippy::all, clippy::pedantic, clippy::nursery, clippy::restriction)]
        #[deny(unsafe_op_in_unsafe_fn)]
    }
}

/// The type and const parameters, as the arguments of a turbofish.
pub fn generic_arguments(generics: &Generics) -> Vec<&Ident> {
    let name = |param| match param {
        &GenericParam::Type(syn::TypeParam { ref ident, .. })
        | &GenericParam::Const(syn::ConstParam { ref ident, .. }) => Some(ident),
        GenericParam::Lifetime(_) => None,
    };
    generics.params.iter().filter_map(name).collect()
}

/// The name of a parameter in a plain function that passes it on.
pub fn param_name(param: &Param, position: usize) -> Ident {
    match &param.pat {
        Pat::Ident(name) => name.ident.clone(),
        _ => format_ident!("argument{position}", span = Span::mixed_site()),
    }
}

/// The name of the lowered form of a function in an `impl`.
pub fn member_name(name: &Ident) -> Ident {
    format_ident!("__helper_{name}", name = name, span = name.span())
}

pub fn output(function: &Function) -> TokenStream {
    function.output.as_ref().map_or(quote!(()), Type::to_token_stream)
}

/// How the body sees a parameter that is memory: its element type and its kind.
pub struct MemoryType {
    pub kind: MemoryKind,
    pub element: TokenStream,
    pub marker: TokenStream,
}

pub fn memory_type(role: &Role) -> Option<MemoryType> {
    let (kind, element, marker) = match role {
        Role::Slice(ty, _) | Role::Row(ty, Access::Read) => {
            (MemoryKind::Slice, quote!(#ty), quote!(Slice))
        }
        Role::Row(ty, _) => (MemoryKind::SliceMut, quote!(#ty), quote!(SliceMut)),
        Role::Scatter(ty) => (MemoryKind::Scatter, quote!(#ty), quote!(Scatter)),
        Role::Tally(ty) => (MemoryKind::Tally, quote!(#ty), quote!(Tally)),
        Role::Atomics(ty) => {
            (MemoryKind::Atomics, quote!(__k::AtomicValue<#ty>), quote!(Atomics<#ty>))
        }
        _ => return None,
    };
    Some(MemoryType { kind, element, marker: quote!(__k::kind::#marker) })
}

/// The name that a parameter binds, if it is to be more than a value.
pub fn bound_name(pat: &Pat) -> syn::Result<Option<&Ident>> {
    match pat {
        Pat::Ident(name) => Ok(Some(&name.ident)),
        Pat::Wild(_) => Ok(None),
        _ => Err(syn::Error::new_spanned(pat, "give this parameter a name")),
    }
}
