//! A kernel: its implementation of `lang::Kernel`, its `Program` and its `local`.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Generics, Pat};

use super::analyse::analyse;
use super::cost::fit;
use super::generate::{cursor, domain, generate, mask};
use super::hir::{Place, Shape, Stmt, Var, local};
use super::lower::{
    Binding, Lowerer, POSITION_FIELDS, Position, PositionKind, Writable, is_float, refuse,
};
use super::signature::{
    MemoryType, bound_name, fast_math, generic_arguments, lints, memory_type, output, param_name,
};
use crate::function::Function;
use crate::options::Reduce;
use crate::param::{Access, Param, Role};

/// Emits `impl NAME { fn local(..); fn __program() }`.
pub fn expand(function: &Function) -> syn::Result<TokenStream> {
    let extents = group_extents(function)?;
    let (run, reduction, local) =
        (run(function, extents.clone())?, reduction(function), local_function(function));
    let Function { name, generics, options, .. } = function;
    let (krate, lints, fast_math) = (&options.krate, lints(), options.fast_math);
    let group = extents.map_or(quote!(None), |extents| quote!(Some([#(#extents),*])));
    let params = function.passed().enumerate().map(|(slot, param)| describe(function, param, slot));
    let (infos, (types, binds)): (Vec<_>, (Vec<_>, Vec<_>)) = params.collect::<syn::Result<_>>()?;

    let own = without_lifetimes(generics);
    let (bounds, arguments, clause) = own.split_for_impl();
    let (type_params, title, output) =
        (own.type_params().map(|param| &param.ident), name.to_string(), output(function));
    // Given this, a type that is not an `Element` is refused once, rather than at each use.
    let held = function.params.iter().filter(|_| generics.params.is_empty()).filter_map(|param| {
        match &param.role {
            Role::Value => Some(&param.ty),
            Role::Element(ty, _) | Role::Slice(ty, _) | Role::Row(ty, _) => Some(ty),
            _ => None,
        }
    });
    let held: Vec<_> = held.map(|ty| quote_spanned!(ty.span()=> #ty: __k::Element)).collect();
    let assumed = (clause.is_none() && !held.is_empty()).then(|| quote!(where #(#held),*));
    let (declared, declared_clause) = (generics, &generics.where_clause);
    let local_bytes = options.group.as_ref().map(|_| {
        let arguments = generic_arguments(generics);
        quote! {
            /// The local memory that one group needs.
            pub fn local_bytes #declared() -> usize #declared_clause {
                Self::__program::<#(#arguments),*>().local_bytes()
            }
        }
    });
    Ok(quote! {
        #lints
        const _: () = {
            use #krate::kernel::lang as __k;

            struct __Kernel #bounds(::core::marker::PhantomData<(#(#type_params,)*)>) #clause;

            unsafe impl #bounds __k::Kernel for __Kernel #arguments #clause #assumed {
                const NAME: &'static str = #title;
                const PARAMS: &'static [__k::ParamInfo] = &[#(#infos),*];
                const GROUP: ::core::option::Option<[usize; 3]> = ::core::option::Option::#group;
                const FAST_MATH: bool = #fast_math;
                type Output = #output;
                type Args<'__a, __U: __k::Uniform> = (#(#types,)*);

                #[inline(always)]
                unsafe fn bind<'__a, __U: __k::Uniform>(__launch: &__k::Launch<'__a>) -> Self::Args<'__a, __U> {
                    unsafe { (#(#binds,)*) }
                }

                #run
                #reduction
            }

            impl #name #assumed { #local }

            impl #name {

                #local_bytes

                #[doc(hidden)]
                #[inline]
                pub fn __program #declared() -> &'static __k::Program #declared_clause #assumed {
                    const { &__k::Program::of::<__Kernel #arguments>() }
                }
            }
        };
    })
}

fn without_lifetimes(generics: &Generics) -> Generics {
    let params =
        generics.params.iter().filter(|param| !matches!(param, syn::GenericParam::Lifetime(_)));
    Generics { params: params.cloned().collect(), ..generics.clone() }
}

fn group_extents(function: &Function) -> syn::Result<Option<[TokenStream; 3]>> {
    let parameter = function.params.iter().find(|param| matches!(param.role, Role::Group));
    match (&function.options.group, parameter) {
        (None, None) => Ok(None),
        (None, Some(param)) => refuse(
            &param.ty,
            "give the group's extents, as in `#[offload(kernel, group = [16, 16])]`",
        ),
        (Some(group), None) => refuse(
            group,
            "a group kernel takes a parameter `group: Group`, for `group.each(|t| ..)`",
        ),
        (Some(group), _) if !(1..=3).contains(&group.elems.len()) => {
            refuse(group, "a group has one to three extents")
        }
        (Some(group), _) => Ok(Some(
            [0, 1, 2]
                .map(|axis| group.elems.get(axis).map_or(quote!(1), ToTokens::to_token_stream)),
        )),
    }
}

/// A parameter's `ParamInfo`, its type among the bound arguments, and how it is bound.
fn describe(
    function: &Function,
    param: &Param,
    slot: usize,
) -> syn::Result<(TokenStream, (TokenStream, TokenStream))> {
    let (name, span) = (param_name(param, slot).to_string(), param.ty.span());
    let access = |access: &Access| match access {
        Access::Read => quote!(__k::Access::Read),
        Access::Update => quote!(__k::Access::Update),
        Access::Out => quote!(__k::Access::Out),
    };
    let role = match &param.role {
        Role::Element(_, how) => [quote!(Element), access(how)].map(Some),
        Role::Row(..) if function.options.group.is_some() => {
            return refuse(&param.ty, "a group kernel cannot take rows; take the whole slice");
        }
        Role::Row(_, how) => [quote!(Row), access(how)].map(Some),
        Role::Slice(..) => [Some(quote!(Slice)), None],
        Role::Scatter(_) => [Some(quote!(Scatter)), None],
        Role::Atomics(_) => [Some(quote!(Atomics)), None],
        _ => [Some(quote!(Value)), None],
    };
    let (element, marker) = match (&param.role, memory_type(&param.role)) {
        (Role::Element(ty, _), _) => (quote!(#ty), Some(quote!(__k::kind::Slice))),
        (_, Some(MemoryType { element, marker, .. })) => (element, Some(marker)),
        _ => (param.ty.to_token_stream(), None),
    };
    let ([variant, how], fast_math) = (role, function.options.fast_math);
    let info = match &param.role {
        Role::Tally(ty) if is_float(function, ty) && !fast_math => {
            return refuse(
                &param.ty,
                "floats are tallied in no fixed order; allow that with `#[offload(kernel, fast_math)]`",
            );
        }
        Role::Tally(_) => {
            quote_spanned!(span=> __k::ParamInfo::tally::<#element>(#name, #fast_math))
        }
        _ => {
            let how = how.iter();
            quote_spanned!(span=> __k::ParamInfo::of::<#element>(#name, __k::Role::#variant #((#how))*))
        }
    };
    Ok((
        info,
        match marker {
            Some(marker) => (
                quote!(__k::Memory<'__a, __U, #element, #marker>),
                quote!(__k::Memory::new(__U::buffer(__launch, #slot))),
            ),
            None => (quote!(__k::Val<__U, #element>), quote!(__U::argument(__launch, #slot))),
        },
    ))
}

/// `Kernel::run`, and the constants that come of lowering it.
fn run(function: &Function, extents: Option<[TokenStream; 3]>) -> syn::Result<TokenStream> {
    let mut lowerer = Lowerer::new(function);
    let group = extents.map(|extents| lowerer.begin_groups(extents)).transpose()?;
    let mut binder = Binder { lowerer, group, slot: 0, item: Vec::new(), outputs: Vec::new() };
    function.params.iter().try_for_each(|param| binder.bind(param))?;
    let Binder { mut lowerer, group, item, outputs, .. } = binder;
    let (result, cursor, mask) = (lowerer.function_body(Shape::Varying)?, cursor(), mask());
    for Output { memory, kept_in, access } in outputs {
        if group.is_some() {
            lowerer.copy_own(kept_in, memory)?;
        } else {
            let value = lowerer.read_place(Place::whole(kept_in));
            let span =
                if access == Access::Out { quote!(#cursor.fresh()) } else { quote!(#cursor.own()) };
            lowerer.store_own(memory, span, value);
        }
    }
    let (mut body, items) = lowerer.finish();
    let unread: Vec<_> = item.iter().filter(|var| !body.reads(**var)).map(|var| var.id).collect();
    let uses_coordinates = item
        .chunks(POSITION_FIELDS.len())
        .any(|fields| fields[..3].iter().any(|var| !unread.contains(&var.id)));
    body.stmts.retain(|stmt| !matches!(stmt, Stmt::Let { var, .. } if unread.contains(&var.id)));
    analyse(&mut body, group.is_some());
    let statements = generate(&body, fast_math(function), group.is_some());

    let (fit, args) = (fit(function, &body, &items), local("__args", Span::call_site()));
    Ok(quote! {
        const USES_COORDINATES: bool = #uses_coordinates;
        const FIT: __k::Fit = #fit;

        #[inline(always)]
        unsafe fn run<__E: __k::Exec>(
            #args: &Self::Args<'_, <__E as __k::Ops>::Uniform>,
            #cursor: &mut __k::Cursor,
            mut #mask: <__E as __k::Exec>::Mask,
        ) -> __k::Step<__k::Val<__E, Self::Output>> {
            #statements
            ::core::result::Result::Ok(#result)
        }
    })
}

/// Brings the parameters into the body's scope.
struct Binder<'a> {
    lowerer: Lowerer<'a>,
    group: Option<Position>,
    slot: usize,
    /// The fields of each `Item` parameter.
    item: Vec<Var>,
    outputs: Vec<Output>,
}

/// An element that is written once the body is done.
struct Output {
    memory: Var,
    /// A variable, or in a group kernel a tile.
    kept_in: Var,
    access: Access,
}

impl Binder<'_> {
    fn bind(&mut self, param @ Param { pat, role, .. }: &Param) -> syn::Result<()> {
        let (span, cursor) = (pat.span(), cursor());
        let (args, slot) = (local("__args", span), syn::Index::from(self.slot));
        self.slot += usize::from(!matches!(role, Role::Item | Role::Group));
        let argument = quote!(#args.#slot);
        match (role, self.group.clone(), memory_type(role)) {
            (Role::Group, Some(group), _) => self.lowerer.bind_position(pat, group),
            (Role::Item, Some(_), _) => self.bind_name(pat, Binding::ItemInPhase),
            (Role::Item, None, _) => {
                let position = self.item(span);
                self.lowerer.bind_position(pat, position)
            }
            (Role::Element(_, access), ..) => {
                let memory = self.lowerer.given_memory(Shape::Uniform, argument, span);
                self.lowerer.typed(memory, &param.ty);
                self.element(param, memory, *access)
            }
            (Role::Row(_, access), _, Some(MemoryType { kind, .. })) => {
                if *access == Access::Out {
                    self.lowerer
                        .push(Stmt::Verbatim(quote!(unsafe { #cursor.clear_rows(#argument) };)));
                }
                let var = self.lowerer.given_memory(
                    Shape::Index,
                    quote!(unsafe { #cursor.rows::<__E, _, _>(#argument) }),
                    span,
                );
                self.lowerer.typed(var, &param.ty);
                self.bind_name(pat, Binding::Memory { var, kind })
            }
            (.., Some(MemoryType { kind, .. })) => {
                let var = self.lowerer.given_memory(Shape::Uniform, argument, span);
                self.lowerer.typed(var, &param.ty);
                self.bind_name(pat, Binding::Memory { var, kind })
            }
            _ => {
                let value = self.lowerer.given(Shape::Uniform, argument, span);
                self.lowerer.typed(value, &param.ty);
                self.lowerer.bind_value(pat, value)
            }
        }
    }

    fn bind_name(&mut self, pat: &Pat, binding: Binding) -> syn::Result<()> {
        bound_name(pat)?.into_iter().for_each(|name| self.lowerer.bind(name, binding.clone()));
        Ok(())
    }

    fn item(&mut self, span: Span) -> Position {
        let (cursor, uniform) = (cursor(), domain(Shape::Uniform));
        let ask = |method, axis: Option<usize>| quote!(#cursor.#method::<#uniform>(#axis));
        let across = |first| (Shape::Index, quote!(<__E as __k::Exec>::consecutive(#first)));
        let shared = |method, axis| (Shape::Uniform, ask(method, Some(axis)));
        let fields = [
            across(ask(quote!(coordinate), Some(0))),
            shared(quote!(coordinate), 1),
            shared(quote!(coordinate), 2),
            across(ask(quote!(index), None)),
            shared(quote!(extent), 0),
            shared(quote!(extent), 1),
            shared(quote!(extent), 2),
        ];
        let fields = fields.map(|(shape, tokens)| self.lowerer.given(shape, tokens, span)).to_vec();
        self.item.extend(&fields);
        Position { kind: PositionKind::InGrid, fields }
    }

    fn element(&mut self, param: &Param, memory: Var, access: Access) -> syn::Result<()> {
        let (pat, span, cursor) = (&param.pat, memory.span, cursor());
        let (name, lowerer) = (param_name(param, self.slot).to_string(), &mut self.lowerer);
        let zero = |lowerer: &mut Lowerer<'_>| {
            let zero = lowerer.constant(quote!(__k::zero_of(#memory)), span);
            lowerer.typed(zero, &param.ty)
        };
        let binding = if self.group.is_some() && access == Access::Read {
            Binding::OwnElement { memory, written: false }
        } else if self.group.is_some() {
            let tile = lowerer.new_tile(&name, span);
            if access == Access::Out {
                lowerer.fill_own(tile, zero)?
            } else {
                lowerer.copy_own(memory, tile)?
            }
            self.outputs.push(Output { memory, kept_in: tile, access });
            Binding::OwnElement { memory: tile, written: true }
        } else {
            let load = quote!(unsafe { __k::load_own::<__E, _, _>(#memory, #cursor.own()) });
            let value = if access == Access::Out {
                zero(lowerer)
            } else {
                lowerer.given(Shape::Varying, load, span)
            };
            lowerer.typed(value, &param.ty);
            if access == Access::Read {
                return lowerer.bind_value(pat, value);
            }
            let var = lowerer.variable(&name, Some(value), None, span);
            self.outputs.push(Output { memory, kept_in: var, access });
            Binding::Value { var, access: Writable::Reference }
        };
        self.bind_name(pat, binding)
    }
}

fn reduction(function: &Function) -> TokenStream {
    let ok = quote!(::core::result::Result::Ok);
    let built_in = |order, op: TokenStream| {
        (
            quote!(Some(__k::Order::#order)),
            quote!(__k::identity::<{ __k::#op }, _>()),
            quote!(#ok(__k::combine::<{ __k::#op }, _, _>(__left, __right))),
        )
    };
    let (order, identity, combine) = match &function.options.reduce {
        None => (quote!(None), quote!(), quote!(#ok(__left))),
        Some(Reduce::Sum) => built_in(quote!(Sum), quote!(SUM)),
        Some(Reduce::Min) => built_in(quote!(Any), quote!(MIN)),
        Some(Reduce::Max) => built_in(quote!(Any), quote!(MAX)),
        Some(Reduce::Custom { combine, identity }) => {
            let (helper, fast_math) =
                (super::generate::lowered_path(combine), function.options.fast_math);
            let operands =
                [quote!(__left), quote!(__right)].map(|operand| quote!(__E::opaque(#operand)));
            let caller = quote!(__k::Caller::<__E, #fast_math>(__mask));
            let call = quote_spanned!(combine.span()=> #helper(#caller, #(#operands),*));
            (quote!(Some(__k::Order::Fixed)), quote!(#identity), quote!(#ok(__E::dense(#call?))))
        }
    };
    quote! {
        const REDUCTION: ::core::option::Option<__k::Order> = ::core::option::Option::#order;

        #[inline(always)]
        fn identity() -> Self::Output { #identity }

        #[inline(always)]
        fn combine<__E: __k::Exec>(
            __mask: <__E as __k::Exec>::Mask,
            __left: __k::Val<__E, Self::Output>,
            __right: __k::Val<__E, Self::Output>,
        ) -> __k::Step<__k::Val<__E, Self::Output>> { #combine }
    }
}

/// For one item, with the signature as written; or for all groups, with a slice for each element.
fn local_function(function: &Function) -> TokenStream {
    let is_group = function.options.group.is_some();
    let (mut inputs, mut slots, mut mentions, mut item) =
        (Vec::new(), Vec::new(), Vec::new(), quote!(None));
    for (position, param @ Param { ty, role, .. }) in function.params.iter().enumerate() {
        let name = param_name(param, position);
        inputs.push(match role {
            Role::Item | Role::Group if is_group => {
                // Uses the imports that the signature needs.
                mentions.push(quote!(let _: ::core::marker::PhantomData<#ty>;));
                continue;
            }
            Role::Element(element, Access::Read) if is_group => quote!(#name: &[#element]),
            Role::Element(element, _) if is_group => quote!(#name: &mut [#element]),
            _ => quote!(#name: #ty),
        });
        let slice = match role {
            Role::Item => {
                item = quote!(Some(#name));
                continue;
            }
            Role::Value => quote!(::core::slice::from_ref(&#name)),
            Role::Element(_, Access::Read) if !is_group => quote!(::core::slice::from_ref(#name)),
            Role::Element(..) if !is_group => quote!(::core::slice::from_mut(#name)),
            _ => quote!(#name),
        };
        slots.push(quote!(__k::IntoSlot::into_slot(#slice)));
    }
    let Function { generics, name, .. } = function;
    let (arguments, clause, output) =
        (generic_arguments(generics), &generics.where_clause, function.output.iter());
    let kernel = quote!(__Kernel<#(#arguments),*>);
    let (doc, grid, call) = if is_group {
        let grid = syn::Ident::new("grid", Span::mixed_site());
        let call = quote!(__k::launch_local::<#kernel>(#name::__program::<#(#arguments),*>(), #grid, &[#(#slots),*]));
        (
            "Runs every group of a grid on this thread. A fault panics.",
            Some(quote!(#grid: [usize; 3],)),
            call,
        )
    } else {
        let call =
            quote!(__k::call_local::<#kernel>(::core::option::Option::#item, &[#(#slots),*]));
        ("Runs one item on this thread. A fault panics.", None, call)
    };
    quote! {
        #[doc = #doc]
        #[inline]
        #[track_caller]
        pub fn local #generics(#grid #(#inputs),*) #(-> #output)* #clause {
            #(#mentions)*
            unsafe { #call }
        }
    }
}
