//! `#[offload(helper)]`: a plain function, and an enum of the same name that holds its lowered form.

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::spanned::Spanned;
use syn::{Type, parse_quote};

use super::analyse::analyse;
use super::cost::helper_cost;
use super::generate::{domain, generate, mask};
use super::hir::{Place, Shape, Stmt, local};
use super::lower::{Binding, Lowerer, MemoryKind, Writable, is_float};
use super::signature::{
    MemoryType, bound_name, fast_math, generic_arguments, lints, memory_type, output, param_name,
};
use crate::function::Function;
use crate::options::Form;
use crate::param::{Access, Param, Role, ungrouped};

/// How an argument is passed.
enum Passed {
    /// The type, and whether the plain function takes a reference to it.
    Value(Type, bool),
    Lent(Type),
    Memory(MemoryType),
}

/// A helper's parameters read as a kernel's do, with `&mut [T]` for a row.
fn passed(param: &Param) -> syn::Result<Passed> {
    let Param { pat, ty, .. } = param;
    let is_row = matches!(ungrouped(ty), Type::Reference(reference)
        if reference.mutability.is_some() && matches!(ungrouped(&reference.elem), Type::Slice(_)));
    let row = is_row.then(|| quote!(#[row]));
    Ok(match Param::parse(parse_quote!(#row #pat: #ty), Form::Kernel)?.role {
        Role::Element(ty, Access::Read) => Passed::Value(ty, true),
        Role::Element(ty, _) => Passed::Lent(ty),
        role => memory_type(&role).map_or_else(|| Passed::Value(ty.clone(), false), Passed::Memory),
    })
}

/// Emits a helper: the plain function and its lowered form.
pub fn expand_helper(function: &Function) -> syn::Result<TokenStream> {
    let passed = function.params.iter().map(passed).collect::<syn::Result<Vec<_>>>()?;
    let (lowered, plain) = (lowered(function, &passed)?, plain(function, &passed));
    let Function { vis, name, options, .. } = function;
    let (krate, lints) = (&options.krate, lints());
    Ok(quote! {
        #plain

        #[doc(hidden)]
        #[allow(non_camel_case_types, dead_code)]
        #vis enum #name {}

        #lints
        const _: () = {
            use #krate::kernel::lang as __k;
            impl #name { #lowered }
        };
    })
}

fn lowered(function: &Function, passed: &[Passed]) -> syn::Result<TokenStream> {
    let (mut lowerer, index) = (Lowerer::new(function), domain(Shape::Index));
    let (mut inputs, mut lent) = (Vec::new(), Vec::new());
    for (position, (Param { pat, .. }, passed)) in function.params.iter().zip(passed).enumerate() {
        let (input, span) =
            (local(&format!("__argument{position}"), Span::call_site()), pat.span());
        match passed {
            Passed::Value(ty, by_reference) => {
                let (passed, value) = match by_reference {
                    true => {
                        (quote!(impl __k::Borrowed<__E, #ty>), quote!(__k::Borrowed::value(#input)))
                    }
                    false => (quote!(__k::Val<#index, #ty>), quote!(#input)),
                };
                inputs.push(quote!(#input: #passed));
                let value = lowerer.given(Shape::Index, value, span);
                let value = if is_float(function, ty) {
                    lowerer.widen(value, Shape::Varying)
                } else {
                    value
                };
                lowerer.bind_value(pat, value)?;
            }
            Passed::Lent(ty) => {
                inputs.push(quote!(#input: &mut __k::Val<__E, #ty>));
                let value =
                    lowerer.given(Shape::Varying, quote!(<__E as __k::Ops>::read(#input)), span);
                let Some(name) = bound_name(pat)? else { continue };
                let var = lowerer.variable(&name.to_string(), Some(value), None, span);
                lowerer.bind(name, Binding::Value { var, access: Writable::Reference });
                lent.push((input, var));
            }
            Passed::Memory(MemoryType { kind, element, marker }) => {
                let marker =
                    if *kind == MemoryKind::Slice { &quote!(impl __k::Readable) } else { marker };
                inputs.push(quote!(#input: __k::Memory<'_, #index, #element, #marker>));
                let var = lowerer.given_memory(Shape::Index, quote!(#input), span);
                bound_name(pat)?
                    .into_iter()
                    .for_each(|name| lowerer.bind(name, Binding::Memory { var, kind: *kind }));
            }
        }
    }
    let result = lowerer.function_body(Shape::Index)?;
    for (input, var) in lent {
        let value = lowerer.read_place(Place::whole(var));
        lowerer.push(Stmt::Verbatim(quote!(<__E as __k::Ops>::assign(#input, #value);)));
    }
    let (mut body, items) = lowerer.finish();
    analyse(&mut body, false);
    let statements = generate(&body, fast_math(function), false);
    let result = if body.shape(result) == Shape::Varying {
        quote!(<__E as __k::Exec>::opaque(#result))
    } else {
        quote!(#result)
    };

    let may_index =
        |passed: &Passed| !matches!(passed, Passed::Value(ty, _) if is_float(function, ty));
    let indexes = passed
        .iter()
        .take(u64::BITS as usize)
        .rev()
        .fold(0, |bits, passed| bits << 1 | u64::from(may_index(passed)));
    let (cost, name) = (helper_cost(function, &body, &items, indexes), &function.name);
    let separable =
        if indexes == 0 { quote!({ #name::__cost(0).is_worth_a_call() }) } else { quote!(false) };
    let mut generics = function.generics.clone();
    generics.params.extend::<[syn::GenericParam; 2]>([
        parse_quote!(__E: __k::Exec),
        parse_quote!(const __FAST_MATH: bool),
    ]);
    let ((bounds, _, clause), output, mask) = (generics.split_for_impl(), output(function), mask());
    Ok(quote! {
        #cost

        #[doc(hidden)]
        #[cfg_attr(not(debug_assertions), inline(always))]
        pub fn __lowered #bounds(
            __k::Caller(mut #mask): __k::Caller<__E, __FAST_MATH>,
            #(#inputs),*
        ) -> __k::Step<__k::Val<#index, #output>> #clause {
            <__E as __k::Exec>::helper::<#separable, _>(#[cfg_attr(not(debug_assertions), inline(always))] move || {
                #statements
                ::core::result::Result::Ok(#result)
            })
        }
    })
}

/// Runs the lowered form on one lane, so that the host gets the same bits (rule 7).
fn plain(function: &Function, passed: &[Passed]) -> TokenStream {
    let Function { attrs, vis, name, generics, params, options, .. } = function;
    let names: Vec<_> =
        params.iter().enumerate().map(|(position, param)| param_name(param, position)).collect();
    let (mut before, mut after) = (Vec::new(), Vec::new());
    let constant = quote!(<__k::Single as __k::Uniform>::constant);
    let args = names.iter().zip(passed).enumerate().map(|(position, (name, passed))| match passed {
        Passed::Value(_, false) => quote!(#constant(#name)),
        Passed::Value(_, true) => quote!(#constant(*#name)),
        Passed::Lent(_) => {
            let copy = local(&format!("__lent{position}"), Span::call_site());
            before.push(quote!(let mut #copy = #constant(*#name);));
            after.push(quote!(*#name = __k::Single::plain(#copy);));
            quote!(&mut #copy)
        }
        Passed::Memory(MemoryType { element, marker, .. }) => {
            quote!(unsafe { __k::Single::memory::<#element, #marker>(__k::IntoSlot::into_slot(#name)) })
        }
    });
    let args: Vec<_> = args.collect();
    let (types, generic_arguments) =
        (params.iter().map(|param| &param.ty), generic_arguments(generics));
    let (clause, krate, lints) = (&generics.where_clause, &options.krate, lints());
    let output = function.output.iter();
    let inline =
        (!attrs.iter().any(|attr| attr.path().is_ident("inline"))).then(|| quote!(#[inline]));
    quote! {
        #(#attrs)*
        #inline
        #lints
        #vis fn #name #generics(#(#names: #types),*) #(-> #output)* #clause {
            use #krate::kernel::lang as __k;
            #(#before)*
            let __result = __k::Single::expect(#name::__lowered::<#(#generic_arguments,)* __k::Single, false>(
                __k::Caller(__k::Alone),
                #(#args),*
            ));
            #(#after)*
            __result
        }
    }
}
