//! `#[inline_all]`: marks every function of an item, so that the item need not repeat it.

use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::visit_mut::{self, VisitMut};
use syn::{Attribute, Expr, parse_quote};

/// With `optimised`, only builds without debug assertions inline.
pub fn inline_all(options: TokenStream, item: TokenStream) -> syn::Result<TokenStream> {
    let mut marker = match options.to_string().as_str() {
        "" => Marker(parse_quote!(#[inline(always)])),
        "optimised" => Marker(parse_quote!(#[cfg_attr(not(debug_assertions), inline(always))])),
        _ => return Err(syn::Error::new_spanned(options, "expected `optimised` or nothing")),
    };
    let mut item = syn::parse2(item)?;
    marker.visit_item_mut(&mut item);
    Ok(item.into_token_stream())
}

struct Marker(Attribute);

impl Marker {
    fn mark(&self, attrs: &mut Vec<Attribute>) {
        if !attrs.iter().any(|attr| attr.path().is_ident("inline")) {
            attrs.push(self.0.clone());
        }
    }

    /// A closure may carry an attribute only where it is an argument.
    fn mark_closures<'a>(&self, args: impl Iterator<Item = &'a mut Expr>) {
        for arg in args {
            if let Expr::Closure(closure) = arg {
                self.mark(&mut closure.attrs);
            }
        }
    }
}

impl VisitMut for Marker {
    fn visit_item_fn_mut(&mut self, function: &mut syn::ItemFn) {
        self.mark(&mut function.attrs);
        visit_mut::visit_item_fn_mut(self, function);
    }

    fn visit_impl_item_fn_mut(&mut self, function: &mut syn::ImplItemFn) {
        self.mark(&mut function.attrs);
        visit_mut::visit_impl_item_fn_mut(self, function);
    }

    fn visit_trait_item_fn_mut(&mut self, function: &mut syn::TraitItemFn) {
        if function.default.is_some() {
            self.mark(&mut function.attrs);
        }
        visit_mut::visit_trait_item_fn_mut(self, function);
    }

    fn visit_expr_call_mut(&mut self, call: &mut syn::ExprCall) {
        self.mark_closures(call.args.iter_mut());
        visit_mut::visit_expr_call_mut(self, call);
    }
}
