//! `#[offload(helper)]`: a plain function, and an enum of the same name that holds its lowered form.

use proc_macro2::{Ident, Span, TokenStream};
use quote::quote;
use syn::spanned::Spanned;
use syn::{Generics, Type, WhereClause, parse_quote};

use super::analyse::analyse;
use super::cost::{assert_fits_lanes, helper_cost};
use super::generate::{domain, generate, mask};
use super::hir::{Body, Place, Shape, Stmt, Var, local};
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
    let ty = &param.ty;
    let is_row = matches!(ungrouped(ty), Type::Reference(reference)
        if reference.mutability.is_some() && matches!(ungrouped(&reference.elem), Type::Slice(_)));
    let row = is_row.then(|| quote!(#[row]));
    Ok(match Param::parse(parse_quote!(#row _: #ty), Form::Kernel)?.role {
        Role::Element(ty, Access::Read) => Passed::Value(ty, true),
        Role::Element(ty, _) => Passed::Lent(ty),
        role => memory_type(&role).map_or_else(|| Passed::Value(ty.clone(), false), Passed::Memory),
    })
}

/// Emits a helper: the plain function and its lowered form.
pub fn expand_helper(function: &Function) -> syn::Result<TokenStream> {
    let helper = Helper::new(function)?;
    let Function { attrs, vis, name, generics, params, options, .. } = function;
    let (lowered, krate, lints) = (helper.as_enum(), &options.krate, lints());
    let own = generic_arguments(generics);
    let body = helper
        .plain_body(|caller, args| quote!(#name::__lowered::<#(#own,)* _, _>(#caller, #(#args),*)));
    let (names, types) = (helper.names(), params.iter().map(|param| &param.ty));
    let (output, clause) = (function.output.iter(), &generics.where_clause);
    let inline =
        (!attrs.iter().any(|attr| attr.path().is_ident("inline"))).then(|| quote!(#[inline]));
    Ok(quote! {
        #(#attrs)*
        #inline
        #lints
        #vis fn #name #generics(#(#names: #types),*) #(-> #output)* #clause #body

        #[doc(hidden)]
        #[allow(non_camel_case_types, dead_code)]
        #vis enum #name {}

        #lints
        const _: () = {
            use #krate::kernel::lang as __k;
            #lowered
        };
    })
}

pub fn inline() -> TokenStream {
    quote!(#[cfg_attr(not(debug_assertions), inline(always))])
}

/// The generics of a lowered function.
pub fn with_executor(own: &Generics) -> Generics {
    let mut generics = own.clone();
    generics.params.extend::<[syn::GenericParam; 2]>([
        parse_quote!(__E: __k::Exec),
        parse_quote!(const __FAST_MATH: bool),
    ]);
    generics
}

/// A function that kernels call, lowered.
pub struct Helper<'a> {
    function: &'a Function,
    passed: Vec<Passed>,
    /// Whether it is of an `impl`, and whether it is then called as a method.
    is_member: bool,
    has_receiver: bool,
    body: Body,
    items: Vec<syn::Item>,
    result: Var,
}

fn input(position: usize) -> Ident {
    local(&format!("__argument{position}"), Span::call_site())
}

impl<'a> Helper<'a> {
    fn new(function: &'a Function) -> syn::Result<Self> {
        let passed = function.params.iter().map(passed).collect::<syn::Result<Vec<_>>>()?;
        let (mut lowerer, mut lent) = (Lowerer::new(function), Vec::new());
        for (position, (Param { pat, ty, .. }, passed)) in
            function.params.iter().zip(&passed).enumerate()
        {
            let (input, span) = (input(position), pat.span());
            match passed {
                Passed::Value(ty, _) => {
                    let mut value = lowerer.given(Shape::Index, quote!(#input), span);
                    lowerer.typed(value, ty);
                    if is_float(function, ty) {
                        value = lowerer.widen(value, Shape::Varying);
                    }
                    lowerer.bind_value(pat, value)?;
                }
                Passed::Lent(_) => {
                    let read = quote!(<__E as __k::Ops>::read(#input));
                    let value = lowerer.given(Shape::Varying, read, span);
                    lowerer.typed(value, ty);
                    let Some(name) = bound_name(pat)? else { continue };
                    let var = lowerer.variable(&name.to_string(), Some(value), None, span);
                    lowerer.bind(name, Binding::Value { var, access: Writable::Reference });
                    lent.push((input, var));
                }
                Passed::Memory(MemoryType { kind, .. }) => {
                    let var = lowerer.given_memory(Shape::Index, quote!(#input), span);
                    lowerer.typed(var, ty);
                    if let Some(name) = bound_name(pat)? {
                        lowerer.bind(name, Binding::Memory { var, kind: *kind });
                    }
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
        Ok(Self { function, passed, is_member: false, has_receiver: false, body, items, result })
    }

    pub fn member(function: &'a Function, has_receiver: bool) -> syn::Result<Self> {
        Ok(Self { is_member: true, has_receiver, ..Self::new(function)? })
    }

    /// The first parameter of a lowered function.
    pub fn caller() -> TokenStream {
        let mask = mask();
        quote!(__k::Caller(mut #mask): __k::Caller<__E, __FAST_MATH>)
    }

    /// The type of a lowered parameter, and the function that unwraps it if it needs one.
    fn input_type(&self, position: usize) -> (TokenStream, Option<TokenStream>) {
        let (index, is_receiver) = (domain(Shape::Index), self.has_receiver && position == 0);
        match &self.passed[position] {
            Passed::Value(ty, by_reference) if *by_reference || is_receiver => {
                (quote!(impl __k::Borrowed<__E, #ty>), Some(quote!(__k::Borrowed::value)))
            }
            Passed::Value(ty, _) => {
                (quote!(__k::Val<#index, impl __k::Is<#ty>>), Some(quote!(__k::Is::same)))
            }
            Passed::Lent(ty) if is_receiver => {
                (quote!(impl __k::Lent<__E, #ty>), Some(quote!(__k::Lent::place)))
            }
            Passed::Lent(ty) => (quote!(&mut __k::Val<__E, #ty>), None),
            Passed::Memory(MemoryType { kind, element, marker }) => {
                let marker =
                    if *kind == MemoryKind::Slice { &quote!(impl __k::Readable) } else { marker };
                (quote!(__k::Memory<'_, #index, #element, #marker>), None)
            }
        }
    }

    /// The names and the types of the other parameters.
    pub fn inputs(&self) -> (Vec<Ident>, Vec<TokenStream>) {
        (0..self.passed.len()).map(|at| (input(at), self.input_type(at).0)).unzip()
    }

    /// A bit for each parameter that may be an index or a row.
    fn indexes(&self) -> u64 {
        let may_index = |passed: &Passed| !matches!(passed, Passed::Value(ty, _) if is_float(self.function, ty));
        let passed = self.passed.iter().take(u64::BITS as usize);
        passed.rev().fold(0, |bits, passed| bits << 1 | u64::from(may_index(passed)))
    }

    /// What follows the parameters of the lowered function.
    pub fn body(&self, clause: Option<&WhereClause>) -> TokenStream {
        let Self { function, body, result, .. } = self;
        let statements = generate(body, fast_math(function), false);
        let result = match body.shape(*result) {
            Shape::Varying => quote!(<__E as __k::Exec>::opaque(#result)),
            _ => quote!(#result),
        };
        let name = &function.name;
        let separable = match self.indexes() {
            0 if !self.is_member => quote!({ #name::__cost(0).is_worth_a_call() }),
            _ => quote!(false),
        };
        let check = self.is_member.then(|| assert_fits_lanes(function, body, &self.items));
        let unwrapped = (0..self.passed.len()).filter_map(|at| {
            let (input, unwrap) = (input(at), self.input_type(at).1?);
            Some(match self.passed[at] {
                Passed::Lent(_) => {
                    quote!(let mut #input = #input; let #input = #unwrap(&mut #input);)
                }
                Passed::Value(ref ty, _) => quote!(let #input: __k::Val<_, #ty> = #unwrap(#input);),
                Passed::Memory(_) => return None,
            })
        });
        let (index, output, inline) = (domain(Shape::Index), output(function), inline());
        quote! {
            -> __k::Step<__k::Val<#index, #output>> #clause {
                #check
                #(#unwrapped)*
                <__E as __k::Exec>::helper::<#separable, _>(#inline move || {
                    #statements
                    ::core::result::Result::Ok(#result)
                })
            }
        }
    }

    /// The lowered function and its cost, as items of an enum that has the function's name.
    pub fn as_enum(&self) -> TokenStream {
        let Self { function, body, items, .. } = self;
        let cost = (!self.is_member).then(|| helper_cost(function, body, items, self.indexes()));
        let (name, generics) = (&function.name, with_executor(&function.generics));
        let (bounds, _, clause) = generics.split_for_impl();
        let ((names, types), rest) = (self.inputs(), self.body(clause));
        let (caller, inline) = (Self::caller(), inline());
        quote! {
            impl #name {
                #cost

                #[doc(hidden)]
                #inline
                pub fn __lowered #bounds(#caller, #(#names: #types),*) #rest
            }
        }
    }

    /// The names of the plain function's parameters.
    pub fn names(&self) -> Vec<Ident> {
        let params = self.function.params.iter().enumerate();
        params.map(|(position, param)| param_name(param, position)).collect()
    }

    /// Runs the lowered form on one lane, so that the host gets the same bits (rule 7). `call` is
    /// given the caller and the other arguments.
    pub fn plain_body(
        &self,
        call: impl FnOnce(TokenStream, &[TokenStream]) -> TokenStream,
    ) -> TokenStream {
        let (mut before, mut after) = (Vec::new(), Vec::new());
        let (constant, names) = (quote!(<__k::Single as __k::Uniform>::constant), self.names());
        let args = names.iter().zip(&self.passed).enumerate().map(|(position, (name, passed))| match passed {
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
        let call = call(quote!(__k::Caller::<__k::Single, false>(__k::Alone)), &args);
        let krate = &self.function.options.krate;
        quote!({
            use #krate::kernel::lang as __k;
            #(#before)*
            let __result = __k::Single::expect(#call);
            #(#after)*
            __result
        })
    }
}
