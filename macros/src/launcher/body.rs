//! The end of the launcher: the body that the device will run.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;

use super::argument::{Argument, standard_atomic};
use super::probes::Probes;
use super::{hidden, list, turbofish};
use crate::function::Function;
use crate::options::{Form, Reduce};
use crate::param::{Access, Role};

/// What the offload yields.
pub fn output(function: &Function) -> TokenStream {
    let gathers = function.options.form == Form::Parallel && function.options.reduce.is_none();
    match function.result() {
        None => quote!(()),
        Some(output) if gathers => quote!(::std::vec::Vec<#output>),
        Some(output) => quote!(#output),
    }
}

pub fn finish(function: &Function, arguments: &[Argument]) -> syn::Result<TokenStream> {
    let (name, generics) = (&function.name, turbofish(function));
    let (call, body) = (hidden("call"), hidden("body"));
    let (kind, built) = match function.options.form {
        Form::Task => (quote!(Task), task(function, arguments)?),
        Form::Parallel => (quote!(Parallel), parallel(function, arguments)?),
        Form::Kernel | Form::Helper => {
            let values = by_value(arguments);
            return Ok(quote! {
                // SAFETY: the arguments are those of the signature that the program was made from.
                unsafe { #call.finish_kernel(#name::__program #generics(), #values) }
            });
        }
    };
    let (krate, values, repeat) = (&function.options.krate, hidden("values"), hidden("repeat"));
    let (by_value, manifest) = (by_value(arguments), hidden("manifest"));
    let probes = Probes(krate);
    let (of_values, of_regions) = (probes.values(arguments), probes.regions(arguments));
    let of_output = probes.output(quote!(#body.probe_output()));
    Ok(quote! {
        let #manifest = (#of_values, #of_regions);
        let #values = #by_value;
        let #repeat = {
            use #krate::__private::repeat::{AnyArguments as _, CloneArguments as _};
            (&&#krate::__private::repeat::Arguments(&#values)).repeat()
        };
        let #body = #krate::__private::Recipe::new(#values, #repeat, |#values| #built);
        let #manifest = (#manifest.0, #of_output, #manifest.1);
        // SAFETY: the body reads each slot as the parameter that it was bound for.
        unsafe { #call.finish_rust(#krate::backend::WorkKind::#kind, #body.with(#manifest)) }
    })
}

/// The list of the arguments that the body holds, as an expression or a pattern.
pub fn by_value(arguments: &[Argument]) -> TokenStream {
    list(arguments.iter().filter(|it| !it.is_region()).map(|it| &it.name))
}

pub fn task(function: &Function, arguments: &[Argument]) -> syn::Result<TokenStream> {
    let krate = &function.options.krate;
    let (slots, value, failure) = (hidden("slots"), hidden("value"), hidden("failure"));
    let call = call_local(function, arguments)?;
    let (values, by_value) = (hidden("values"), by_value(arguments));
    Ok(quote! {
        #krate::__private::TaskCall::new(#values, |#slots, #by_value| {
            use #krate::__private::outcome::{AnyResult as _, AnyValue as _, PrintableResult as _};
            let #value = #call;
            let #failure = (&&&#krate::__private::outcome::Returned(&#value)).failure();
            (#value, #failure)
        })
    })
}

pub fn parallel(function: &Function, arguments: &[Argument]) -> syn::Result<TokenStream> {
    let krate = &function.options.krate;
    let private = quote!(#krate::__private);
    let builtin = |operation: TokenStream| {
        let (output, reduce) = (function.result(), quote!(#private::reduce));
        let of_output = quote_spanned!(output.span()=> <#output as #reduce::Reducible>);
        let operation = quote!(::<{ #reduce::#operation }>);
        // In closures, so that a type that cannot be folded is reported once.
        let (left, right) = (hidden("left"), hidden("right"));
        quote!(#private::Fold::new(
            || #of_output::identity #operation(),
            |#left, #right| #of_output::combine #operation(#left, #right),
        ))
    };
    let collect = match (&function.options.reduce, &function.output) {
        (None, None) => quote!(#private::Discard),
        (None, Some(_)) => quote!(#private::Gather::default()),
        (Some(Reduce::Sum), _) => builtin(quote!(SUM)),
        (Some(Reduce::Min), _) => builtin(quote!(MIN)),
        (Some(Reduce::Max), _) => builtin(quote!(MAX)),
        (Some(Reduce::Custom { combine, identity }), _) => {
            quote!(#private::Fold::new(|| #identity, #combine))
        }
    };
    let in_place = function.folded().map(|_| quote!(.in_place()));
    let regions = || arguments.iter().filter(|it| it.is_region());
    let reaches = regions().enumerate().filter_map(|(region, it)| {
        let reach = match &it.param.role {
            Role::Element(..) => quote!(Element),
            Role::Row(..) => quote!(Row),
            Role::Tally(ty) => quote!(Tally(#krate::kernel::TallyType::of::<#ty>())),
            _ => return None,
        };
        Some(quote!(#region => #krate::kernel::Reach::#reach,))
    });
    let (region, own) = (hidden("region"), hidden("own"));
    let reaches =
        quote!(|#region| match #region { #(#reaches)* _ => #krate::kernel::Reach::Whole });
    let regions = regions().count();
    let positions = function.params.iter().any(|param| matches!(param.role, Role::Item));
    let (slots, at, call) = (hidden("slots"), hidden("at"), call_local(function, arguments)?);
    let (values, by_value, lent) = (hidden("values"), by_value(arguments), hidden("lent"));
    Ok(quote!(#private::ParallelCall::<_, _, _, _, #regions, #positions>::new(
        #values, #collect #(#in_place)*, #reaches, #[inline(always)] |#slots, #own, #at, #by_value, #lent| #call
    )))
}

/// `name::local(..)`, with each argument made from its slot or its captured value.
fn call_local(function: &Function, arguments: &[Argument]) -> syn::Result<TokenStream> {
    let (name, krate, generics) = (&function.name, &function.options.krate, turbofish(function));
    let (slots, own, at) = (hidden("slots"), hidden("own"), hidden("at"));
    let (mut arguments, mut regions) = (arguments.iter(), 0usize..);
    let is_task = function.options.form == Form::Task;
    let values = function.params.iter().map(|param| {
        match param.role {
            Role::Item => return Ok(quote!(#at)),
            Role::Fold(_) => return Ok(hidden("lent").into_token_stream()),
            Role::Group => {
                return Err(syn::Error::new_spanned(
                    &param.ty,
                    "groups need `#[offload(kernel, group = [..])]`",
                ));
            }
            _ => {}
        }
        let value = &arguments.next().expect("one argument for each passed parameter").name;
        let by_access = |access, [read, update, out]: [TokenStream; 3]| match access {
            Access::Read => read,
            Access::Update => update,
            Access::Out => out,
        };
        let rows = [quote!(row), quote!(row_mut), quote!(row_out)];
        let elements = [quote!(element), quote!(element_mut), quote!(element_out)];
        let (accessor, index) = match &param.role {
            Role::Exclusive(_) => return Ok(quote!(&mut *{ #value })),
            Role::Shared(_) if is_task => return Ok(quote!(&*#value)),
            Role::Shared(_) => return Ok(quote!(&**#value)),
            Role::Value | Role::Item | Role::Group | Role::Fold(_) => {
                let cloned = quote_spanned!(param.ty.span()=> ::core::clone::Clone::clone(#value));
                return Ok(if is_task { quote!(#value) } else { cloned });
            }
            Role::Text => (quote!(text), quote!()),
            Role::Atomics(_) => (quote!(row), quote!(0)),
            Role::Slice(_, access) => (by_access(*access, rows), quote!(0)),
            Role::Row(_, access) => (by_access(*access, rows), quote!(#own)),
            Role::Element(_, access) => (by_access(*access, elements), quote!(#own)),
            Role::Scatter(_) => (quote!(scatter), quote!()),
            Role::Tally(_) => (quote!(tally), quote!()),
        };
        let region = regions.next();
        let accessor = quote!(#krate::__private::slots::#accessor);
        // The type is spelled out so that no coercion can choose another than the one bound.
        let seen = match &param.role {
            Role::Atomics(atomic) => Some(standard_atomic(atomic)),
            role => role.element().cloned(),
        };
        let seen = seen.map(|element| quote!(::<#element>));
        Ok(quote!(unsafe { #accessor #seen(&#slots[#region], #index) }))
    });
    let values = values.collect::<syn::Result<Vec<_>>>()?;
    Ok(quote!(#name::local #generics(#(#values),*)))
}
