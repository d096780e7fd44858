//! One parameter of the launcher: what it accepts, and how it is bound.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Ident, Pat, Path, Type, WherePredicate, parse_quote};

use super::{borrow_lifetime, hidden};
use crate::function::Function;
use crate::options::Form;
use crate::param::{Access, Param, Role, last_segment, ungrouped};

pub struct Argument<'a> {
    pub param: &'a Param,
    pub name: Ident,
    form: Form,
    krate: &'a Path,
}

impl<'a> Argument<'a> {
    pub fn new(function: &'a Function, position: usize, param: &'a Param) -> Self {
        let name = match &param.pat {
            Pat::Ident(pat) => pat.ident.clone(),
            _ => format_ident!("argument_{}", position + 1),
        };
        Self { param, name, form: function.options.form, krate: &function.options.krate }
    }

    /// The element type and access of a parameter that stands for memory.
    pub fn region(&self) -> Option<(Type, Access)> {
        match &self.param.role {
            Role::Value | Role::Shared(_) | Role::Exclusive(_) => None,
            Role::Item | Role::Group | Role::Fold(_) => None,
            Role::Text => Some((parse_quote!(u8), Access::Read)),
            Role::Slice(element, access)
            | Role::Element(element, access)
            | Role::Row(element, access) => Some((element.clone(), *access)),
            Role::Scatter(element) | Role::Tally(element) => {
                Some((element.clone(), Access::Update))
            }
            Role::Atomics(atomic) => Some((plain_of(atomic), Access::Update)),
        }
    }

    pub fn is_region(&self) -> bool {
        self.region().is_some()
    }

    /// Whether the argument may be a resident.
    pub fn is_lent(&self) -> bool {
        matches!(self.param.role, Role::Shared(_) | Role::Exclusive(_))
    }

    pub fn declaration(&self) -> TokenStream {
        let Self { name, krate, .. } = self;
        let (traits, life) = (quote!(#krate::argument), borrow_lifetime());
        let Some((element, access)) = self.region() else {
            let ty = &self.param.ty;
            return match &self.param.role {
                Role::Shared(shared) => quote!(#name: impl #traits::Shared<#life, #shared>),
                Role::Exclusive(value) => quote!(#name: &#life mut #krate::Resident<#value>),
                _ => quote!(#name: #ty),
            };
        };
        let of = match ungrouped(&element) {
            Type::Array(_) => quote!(Element: #traits::Part<#element>),
            _ => quote!(Element = #element),
        };
        match (&self.param.role, access) {
            (Role::Text, _) => quote!(#name: impl #traits::Text<#life>),
            (Role::Row(..), Access::Read) => quote!(#name: impl #traits::RowInput<#life, #of>),
            (Role::Row(..), _) => quote!(#name: impl #traits::RowOutput<#life, #of>),
            (_, Access::Read) => quote!(#name: impl #traits::Input<#life, #of>),
            // A reference, so that callers reborrow.
            _ => quote!(#name: &#life mut (impl #traits::Output<#of> + ?::core::marker::Sized)),
        }
    }

    pub fn bounds(&self) -> Option<WherePredicate> {
        let (krate, ty) = (self.krate, &self.param.ty);
        let shareable = quote!(::core::marker::Send + ::core::marker::Sync + 'static);
        Some(match (self.region(), &self.param.role, self.form) {
            (Some((element, _)), _, Form::Kernel) => {
                parse_quote!(#element: #krate::bytemuck::Pod + #shareable)
            }
            (Some((element, Access::Out)), ..) => {
                parse_quote!(#element: #krate::bytemuck::Zeroable + #shareable)
            }
            (Some((element, _)), ..) => parse_quote!(#element: #shareable),
            (None, Role::Shared(shared), _) => parse_quote!(#shared: #shareable),
            (None, Role::Exclusive(value), _) => {
                parse_quote!(#value: ::core::marker::Send + 'static)
            }
            (None, _, Form::Task) => parse_quote!(#ty: ::core::marker::Send + 'static),
            (None, ..) => parse_quote!(#ty: ::core::clone::Clone + #shareable),
        })
    }

    pub fn description(&self) -> TokenStream {
        let (krate, name, by_value) =
            (self.krate, self.name.unraw().to_string(), !self.is_region());
        quote!(#krate::__private::Parameter { name: #name, by_value: #by_value })
    }

    pub fn binding(&self) -> TokenStream {
        let Self { name, krate, .. } = self;
        let (traits, extent) = (quote!(#krate::argument), quote!(#krate::__private::Extent));
        let (call, data, row) = (hidden("call"), hidden("data"), hidden("row"));
        let Some((element, access)) = self.region() else {
            let lend = match self.param.role {
                Role::Shared(_) => quote!(#traits::Shared::lend),
                Role::Exclusive(_) => quote!(#krate::Resident::__lend_mut),
                _ => return TokenStream::new(),
            };
            return quote! {
                // SAFETY: the regions are bound first, and this goes into the body.
                let #name = unsafe { #lend(#name, &mut #call) };
            };
        };
        let (unpack, extent) = match (&self.param.role, access) {
            (Role::Text, _) => (quote!(#data = #traits::Text::into_text), quote!(#extent::Whole)),
            (Role::Row(..), Access::Read) => {
                (quote!((#data, #row) = #traits::RowInput::into_rows), quote!(#extent::Row(#row)))
            }
            (Role::Row(..), _) => {
                (quote!((#data, #row) = #traits::RowOutput::into_rows), quote!(#extent::Row(#row)))
            }
            (role, access) => (
                match access {
                    Access::Read => quote!(#data = #traits::Input::into_data),
                    _ => quote!(#data = #traits::Output::data_mut),
                },
                match role {
                    Role::Element(..) => quote!(#extent::Element),
                    _ => quote!(#extent::Whole),
                },
            ),
        };
        let access = match access {
            Access::Read => quote!(Read),
            Access::Update => quote!(Update),
            Access::Out => quote!(Overwrite),
        };
        let text = name.unraw().to_string();
        quote! {
            let #unpack(#name);
            // SAFETY: what is written came through `Output` or `RowOutput`.
            unsafe { #call.bind::<#element, _>(#text, #data, #extent, #krate::backend::Access::#access) };
        }
    }
}

fn atomic_name(atomic: &Type) -> &Ident {
    &last_segment(atomic).expect("an atomic is recognised by its name").ident
}

/// The real thing, so that a type that only has an atomic's name is a mismatch.
pub fn standard_atomic(atomic: &Type) -> Type {
    let name = atomic_name(atomic);
    parse_quote!(::core::sync::atomic::#name)
}

/// `u32` for `AtomicU32`.
fn plain_of(atomic: &Type) -> Type {
    let plain = atomic_name(atomic).to_string().trim_start_matches("Atomic").to_lowercase();
    let plain = Ident::new(&plain, atomic.span());
    parse_quote!(::core::primitive::#plain)
}
