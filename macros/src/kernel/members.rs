//! `#[offload(helper)]` on an `impl` block: of a struct's own functions, or of an operator.

use proc_macro2::{Group, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::{
    FnArg, Ident, ImplItem, ImplItemFn, ItemFn, ItemImpl, Pat, PatIdent, PathArguments,
    ReceiverKind, Result, Type, parse_quote,
};

use super::helper::{Helper, inline, with_executor};
use super::lower::{ARITHMETIC, refuse};
use super::signature::{generic_arguments, lints, member_name, output};
use crate::function::Function;
use crate::options::{Form, Options};
use crate::param::ungrouped;

pub fn expand_impl(options: TokenStream, mut block: ItemImpl) -> Result<TokenStream> {
    let Options { form, krate, .. } = Options::parse(options.clone())?;
    if form != Form::Helper {
        return refuse(
            block.impl_token,
            "only `#[offload(helper)]` goes on an `impl`; the other forms go on a free function",
        );
    }
    let lowered = match block.trait_.clone() {
        None => methods(&options, &mut block)?,
        Some((operator, _)) => self::operator(&options, &operator, &mut block)?,
    };
    let lints = lints();
    Ok(quote! {
        #block

        #lints
        const _: () = {
            use #krate::kernel::lang as __k;
            #lowered
        };
    })
}

/// Makes each function of the block call its lowered form, and gives those.
fn methods(options: &TokenStream, block: &mut ItemImpl) -> Result<TokenStream> {
    let (whole, mut lowered) = (block.clone(), Vec::new());
    for method in functions(block) {
        check_name(method)?;
        let name = member_name(&method.sig.ident);
        let function = as_function(options, &whole, method, name.clone(), &parse_quote!(Self))?;
        let helper = Helper::member(&function, method.sig.receiver().is_some())?;
        let (vis, generics) = (&method.vis, with_executor(&method.sig.generics));
        let (bounds, _, clause) = generics.split_for_impl();
        let conditions = method.attrs.iter().filter(|attr| attr.path().is_ident("cfg"));
        let (rest, (names, types)) = (helper.body(clause), helper.inputs());
        let (caller, inline) = (Helper::caller(), inline());
        // `self` only lets a call find the type. The last parameter is for numbers' methods.
        lowered.push(quote! {
            #(#conditions)*
            #[doc(hidden)]
            #inline
            #vis fn #name #bounds(self, #caller, (#(#names,)*): (#(#types,)*), _: impl ::core::marker::Sized) #rest
        });
        // Kernels call only the lowered form.
        method.attrs.push(parse_quote!(#[allow(dead_code)]));
        // A `const fn` cannot call the lowered form, so it stays as it is written.
        if method.sig.constness.is_none() {
            let own = generic_arguments(&method.sig.generics);
            let body = helper.plain_body(|caller, args| {
                quote!(Self::#name::<#(#own,)* _, _>(__k::zeroed(), #caller, (#(#args,)*), ()))
            });
            replace_body(method, &helper, body);
        }
    }
    let ((bounds, _, clause), owner) = (whole.generics.split_for_impl(), &whole.self_ty);
    Ok(quote!(impl #bounds #owner #clause { #(#lowered)* }))
}

fn operator(options: &TokenStream, path: &syn::Path, block: &mut ItemImpl) -> Result<TokenStream> {
    let segment = path.segments.last().expect("a path has a segment");
    let (name, text) = (&segment.ident, segment.ident.to_string());
    let (is_unary, assigns) = (name == "Neg" || name == "Not", text.ends_with("Assign"));
    if !is_unary && !ARITHMETIC.iter().any(|entry| entry.2 == text.trim_end_matches("Assign")) {
        return refuse(
            path,
            "of traits, a kernel can use only the operators `Add`, `AddAssign`, `Neg` and their \
             kin; put these functions in a plain `impl`",
        );
    }
    let (whole, left) = (block.clone(), with_turbofish(&block.self_ty));
    let result = whole.items.iter().find_map(|item| match item {
        ImplItem::Type(item) => Some(with_turbofish(&item.ty)),
        _ => None,
    });
    let resolve = |tokens| without_self(tokens, &left, result.as_ref().unwrap_or(&left));
    let Some(method) = functions(block).next() else {
        return refuse(path, "write the operator's function");
    };
    let resolved = syn::parse2(resolve(method.to_token_stream()))?;
    let hidden = Ident::new("__operator", method.sig.ident.span());
    let function = as_function(options, &whole, &resolved, hidden.clone(), &left)?;
    let right = function.params.get(1).map_or(parse_quote!(()), |param| param.ty.clone());
    if let Some(reference) = [&left, &right].into_iter().find(|ty| matches!(ty, Type::Reference(_)))
    {
        return refuse(
            reference,
            "mark the `impl` that takes values; a kernel uses that for references too",
        );
    }

    let helper = Helper::member(&function, false)?;
    let (lowered, result) = (helper.as_enum(), output(&function));
    let (own, second) = (generic_arguments(&whole.generics), (!is_unary).then(|| quote!(__b)));
    let call = |first| quote!(#hidden::__lowered::<#(#own,)* _, _>(__caller, #first, #second));
    let (result, body) = if assigns {
        let call = call(quote!(&mut __left));
        let body = quote! {
            let mut __left = __E::declare("self", __E::dense(__a));
            #call?;
            ::core::result::Result::Ok(__E::opaque(__E::read(&__left)))
        };
        (quote!(#left), body)
    } else {
        (result, call(quote!(__a)))
    };

    let (names, krate) = (helper.names(), &function.options.krate);
    let (this, other) = (&names[0], names.get(1).map_or(quote!(()), |name| quote!(#name)));
    let (this, store) =
        if assigns { (quote!(*#this), quote!(*#this =)) } else { (quote!(#this), quote!()) };
    let implemented = quote!(__k::Operator<#left, #right>);
    let plain = quote!({
        use #krate::kernel::lang::{self as __k, Uniform as _};
        #store __k::Single::expect(<__k::operator::#name as #implemented>::indexed(
            __k::Caller::<__k::Single, false>(__k::Alone),
            (__k::Single::constant(#this), __k::Single::constant(#other)),
        ))
    });
    replace_body(method, &helper, plain);

    let ((bounds, _, clause), inline) = (whole.generics.split_for_impl(), inline());
    Ok(quote! {
        enum #hidden {}
        #lowered

        impl #bounds #implemented for __k::operator::#name #clause {
            type Output = #result;

            #inline
            fn indexed<__E: __k::Exec, const __FAST_MATH: bool>(
                __caller: __k::Caller<__E, __FAST_MATH>,
                (__a, __b): (__k::Indexed<__E, #left>, __k::Indexed<__E, #right>),
            ) -> __k::Step<__k::Indexed<__E, #result>> {
                #body
            }
        }
    })
}

fn functions(block: &mut ItemImpl) -> impl Iterator<Item = &mut ImplItemFn> {
    block.items.iter_mut().filter_map(|item| match item {
        ImplItem::Fn(function) => Some(function),
        _ => None,
    })
}

/// A call is lowered by the method's name alone, and these cannot wait for the receiver's type.
fn check_name(method: &ImplItemFn) -> Result<()> {
    let (name, Some(receiver)) = (&method.sig.ident, method.sig.receiver()) else { return Ok(()) };
    if ["len", "is_empty", "swap", "clone", "into"].iter().any(|taken| name == taken) {
        return refuse(
            name,
            format!(
                "in a kernel, `.{name}(..)` always means the standard method; rename this one, \
                 or move it to an `impl` that kernels do not call"
            ),
        );
    }
    let is_numeric = super::lower::harmless_operands(name)
        .is_some_and(|operands| operands.len() == method.sig.inputs.len());
    if is_numeric && matches!(receiver.kind, ReceiverKind::Reference(_, _, Some(_))) {
        return refuse(
            name,
            format!("numbers have a `{name}` too, so this one must take `self` or `&self`"),
        );
    }
    Ok(())
}

/// The method as a free function, with the block's generics too. `owner` is the type of `self`.
fn as_function(
    options: &TokenStream,
    block: &ItemImpl,
    method: &ImplItemFn,
    name: Ident,
    owner: &Type,
) -> Result<Function> {
    let (mut sig, body) = (method.sig.clone(), &method.block);
    sig.ident = name;
    sig.generics.params =
        block.generics.params.iter().cloned().chain(sig.generics.params).collect();
    let predicates = block.generics.where_clause.iter().flat_map(|clause| &clause.predicates);
    sig.generics.make_where_clause().predicates.extend(predicates.cloned());
    if let Some(input) = sig.inputs.first_mut()
        && let FnArg::Receiver(receiver) = input.clone()
    {
        let ty = match &receiver.kind {
            ReceiverKind::Value => owner.clone(),
            ReceiverKind::Reference(_, _, mutability) => parse_quote!(&#mutability #owner),
            _ => return refuse(receiver, "take `self`, `&self` or `&mut self`"),
        };
        let mut typed: syn::PatType = parse_quote!(this: #ty);
        *typed.pat = Pat::Ident(PatIdent {
            attrs: Vec::new(),
            by_ref: None,
            mutability: receiver.mutability,
            ident: Ident::new("self", receiver.self_token.span),
            subpat: None,
        });
        *input = FnArg::Typed(typed);
    }
    let mut item: ItemFn = parse_quote!(fn placeholder() #body);
    item.sig = sig;
    Function::new(Options::parse(options.clone())?, item)
}

/// The new body names each parameter, and changes none.
fn replace_body(method: &mut ImplItemFn, helper: &Helper<'_>, body: TokenStream) {
    for (input, name) in method.sig.inputs.iter_mut().zip(helper.names()) {
        match input {
            FnArg::Receiver(receiver) => receiver.mutability = None,
            FnArg::Typed(typed) => *typed.pat = parse_quote!(#name),
        }
    }
    if !method.attrs.iter().any(|attr| attr.path().is_ident("inline")) {
        method.attrs.push(parse_quote!(#[inline]));
    }
    method.attrs.push(parse_quote!(#[allow(clippy::all, clippy::pedantic, clippy::restriction)]));
    method.block = parse_quote!(#body);
}

/// The type as an expression can name it.
fn with_turbofish(ty: &Type) -> Type {
    let mut ty = ungrouped(ty).clone();
    if let Type::Path(ty) = &mut ty {
        for segment in &mut ty.path.segments {
            if let PathArguments::AngleBracketed(list) = &mut segment.arguments {
                list.colon2_token.get_or_insert_default();
            }
        }
    }
    ty
}

/// Spells out `Self` and `Self::Output`, for code that stands outside the operator's `impl`.
fn without_self(tokens: TokenStream, owner: &Type, output: &Type) -> TokenStream {
    let (trees, mut resolved): (Vec<_>, _) = (tokens.into_iter().collect(), TokenStream::new());
    let mut rest = &trees[..];
    while let Some((tree, after)) = rest.split_first() {
        rest = after;
        match (tree, after) {
            (TokenTree::Ident(this), [TokenTree::Punct(colon), _, TokenTree::Ident(item), ..])
                if this == "Self" && colon.as_char() == ':' && item == "Output" =>
            {
                resolved.extend(without_self(output.to_token_stream(), owner, owner));
                rest = &after[3..];
            }
            (TokenTree::Ident(this), _) if this == "Self" => owner.to_tokens(&mut resolved),
            (TokenTree::Group(group), _) => {
                let mut inner =
                    Group::new(group.delimiter(), without_self(group.stream(), owner, output));
                inner.set_span(group.span());
                inner.to_tokens(&mut resolved);
            }
            _ => tree.to_tokens(&mut resolved),
        }
    }
    resolved
}
