//! Calls of helpers, methods and operators.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{AngleBracketedGenericArguments, Path, PathArguments, parse_quote};

use super::{Generator, attempt, executor};
use crate::kernel::hir::{Argument, Callee, Shape, Var};
use crate::kernel::signature::member_name;

impl Generator<'_> {
    fn caller(&self, shape: Shape, span: Span) -> TokenStream {
        let ((executor, mask), fast_math) = (executor(shape), &self.fast_math);
        quote_spanned!(span=> __k::Caller::<#executor, #fast_math>(#mask))
    }

    /// The operands are paired first, so that neither is inferred from the other.
    pub(super) fn operator(&self, name: &Ident, args: &[Var; 2], shape: Shape) -> TokenStream {
        let span = name.span();
        let (caller, args) = (self.caller(shape, span), self.operands(args, shape));
        let entry = Ident::new(if shape == Shape::Index { "indexed" } else { "dense" }, span);
        attempt(quote_spanned!(span=> {
            let __operands = (#(#args),*);
            <__k::operator::#name as __k::Operator<_, _>>::#entry(#caller, __operands)
        }))
    }

    /// Its result is in the domain of indexes, unless it is uniform.
    pub(super) fn call(
        &self,
        callee: &Callee,
        args: &[Argument],
        shape: Shape,
        span: Span,
    ) -> TokenStream {
        let (caller, passed) = (self.caller(shape, span), shape.min(Shape::Index));
        let mut values: Vec<_> = args.iter().map(|arg| self.argument(*arg, passed)).collect();
        attempt(match callee {
            Callee::Helper(helper) => {
                let helper = lowered_path(helper);
                quote_spanned!(span=> #helper(#caller, #(#values),*))
            }
            Callee::Associated(path) => {
                let mut path = path.clone();
                let last = path.path.segments.last_mut().expect("a path has a segment");
                last.ident = member_name(&last.ident);
                if let PathArguments::AngleBracketed(list) = &mut last.arguments {
                    *list = with_executor(list);
                }
                let fallback = fallback(&last.ident, false);
                quote_spanned!(span=> ({
                    #fallback
                    #path(__k::zeroed(), #caller, (#(#values,)*), ())
                }))
            }
            Callee::Method { name, turbofish, is_lent, numeric } => {
                if *is_lent {
                    let (before, place) = (values.remove(0), values.remove(0));
                    values.insert(0, quote_spanned!(span=> __k::Writable(#before, #place)));
                }
                let (name, receiver) = (member_name(name), args[0].var());
                let (turbofish, fallback) =
                    (turbofish.as_ref().map(with_executor), fallback(&name, numeric.is_some()));
                let numeric = numeric.map_or(quote!(()), |var| self.operand(var, passed));
                quote_spanned!(span=> ({
                    #fallback
                    __k::plain(&#receiver).#name #turbofish(#caller, (#(#values,)*), #numeric)
                }))
            }
        })
    }

    fn argument(&self, argument: Argument, shape: Shape) -> TokenStream {
        match argument {
            Argument::Lent(var) => quote_spanned!(var.span=> &mut #var),
            Argument::LentTwice(var) => {
                let value = self.operand(var, shape);
                quote_spanned!(var.span=> __k::LentTwice(#value))
            }
            _ => self.operand(argument.var(), shape),
        }
    }
}

/// A method of every type, which a struct's own hides. It gives the result for numbers, or else
/// says what is wrong.
fn fallback(name: &Ident, is_numeric: bool) -> TokenStream {
    let (last, result) = match is_numeric {
        true => (quote!(numeric: __R), quote!(::core::result::Result::Ok(numeric))),
        false => (quote!(_: ()), quote!(::core::unreachable!())),
    };
    quote_spanned! {name.span()=>
        trait __Otherwise: ::core::marker::Sized {
            #[inline(always)]
            fn #name<__C, __A, __R>(self, _: __C, _: __A, #last) -> __k::Step<__R>
            where
                Self: __k::HasMethod<#is_numeric>,
            {
                #result
            }
        }
        impl<__T> __Otherwise for __T {}
    }
}

/// A lowered function's own generic arguments come first, so a turbofish only grows.
fn with_executor(own: &AngleBracketedGenericArguments) -> AngleBracketedGenericArguments {
    let mut list = own.clone();
    list.args.extend::<[syn::GenericArgument; 2]>([parse_quote!(_), parse_quote!(_)]);
    list
}

/// The lowered form of a helper.
pub fn lowered_path(helper: &Path) -> TokenStream {
    let generics = match &helper.segments.last().expect("a path has a segment").arguments {
        PathArguments::AngleBracketed(list) => with_executor(list).into_token_stream(),
        other => other.to_token_stream(),
    };
    helper_item(helper, quote_spanned!(helper.span()=> __lowered #generics))
}

/// An item of the enum that shares a helper's name. A plain function has no such enum, so the
/// glob's stands in and says what is wrong.
pub fn helper_item(helper: &Path, item: TokenStream) -> TokenStream {
    let (span, mut helper) = (helper.span(), helper.clone());
    helper.segments.iter_mut().for_each(|segment| segment.arguments = PathArguments::None);
    quote_spanned!(span=> ({
        use __k::not_a_helper::*;
        use #helper as __Callee;
        __Callee::#item
    }))
}
