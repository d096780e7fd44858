//! An annotated function, with each parameter classified.

use proc_macro2::{Span, TokenStream};
use quote::ToTokens;
use syn::{
    Attribute, Block, Error, FnArg, Generics, Ident, ItemFn, ReturnType, Safety, Type, Visibility,
};

use crate::kernel::mentions;
use crate::options::{Form, Options};
use crate::param::{Param, Role, owned};

pub struct Function {
    pub options: Options,
    pub attrs: Vec<Attribute>,
    pub vis: Visibility,
    pub name: Ident,
    pub generics: Generics,
    pub params: Vec<Param>,
    /// `None` where the function returns `()`.
    pub output: Option<Type>,
    pub body: Block,
}

/// Whether the signature shows that the function is in an `impl`.
pub fn is_member(signature: &syn::Signature) -> bool {
    signature.receiver().is_some()
        || mentions(signature.to_token_stream(), &Ident::new("Self", Span::call_site())) > 0
}

impl Function {
    pub fn parse(options: TokenStream, item: TokenStream) -> syn::Result<Self> {
        let options = Options::parse(options)?;
        let function = match syn::parse2(item)? {
            syn::Item::Fn(function) => function,
            other => return Err(Error::new_spanned(other, "`#[offload]` goes on a function")),
        };
        if options.form == Form::Helper && is_member(&function.sig) {
            let message = "put `#[offload(helper)]` on the whole `impl` block";
            return Err(Error::new_spanned(&function.sig.ident, message));
        }
        Self::new(options, function)
    }

    pub fn new(options: Options, function: ItemFn) -> syn::Result<Self> {
        let ItemFn { mut attrs, vis, mut sig, block, .. } = function;
        if let Some(asyncness) = sig.asyncness {
            let message = "an offloaded body is plain code; remove `async` and `.await` the call";
            return Err(Error::new_spanned(asyncness, message));
        }
        if let Safety::Unsafe(unsafety) = sig.safety {
            let message = "an offloaded function is safe to call; put `unsafe` blocks in its body";
            return Err(Error::new_spanned(unsafety, message));
        }
        // A parameter stands in more than one generated function, so its lints go on them all.
        for input in &mut sig.inputs {
            if let FnArg::Typed(input) = input {
                attrs.extend(input.attrs.extract_if(.., |attr| attr.path().is_ident("allow")));
            }
        }
        let params = sig.inputs.into_iter().map(|input| Param::parse(input, options.form));
        let params = params.collect::<syn::Result<_>>()?;
        let output = match sig.output {
            ReturnType::Type(_, ty) if !matches!(&*ty, Type::Tuple(t) if t.elems.is_empty()) => {
                Some(*ty)
            }
            _ => None,
        };
        let function = Self {
            params,
            options,
            attrs,
            vis,
            name: sig.ident,
            generics: sig.generics,
            output,
            body: *block,
        };
        function.check_output()?;
        Ok(function)
    }

    /// The parameters that the caller passes: one slot of the frame each.
    pub fn passed(&self) -> impl Iterator<Item = &Param> {
        self.params
            .iter()
            .filter(|param| !matches!(param.role, Role::Item | Role::Group | Role::Fold(_)))
    }

    /// The types of the `#[fold]` parameters, of which there is at most one.
    pub fn folded(&self) -> impl Iterator<Item = &Type> {
        self.params.iter().filter_map(|param| match &param.role {
            Role::Fold(ty) => Some(ty),
            _ => None,
        })
    }

    /// The type of what the body returns, or of what it folds into.
    pub fn result(&self) -> Option<&Type> {
        self.output.iter().chain(self.folded()).next()
    }

    fn check_output(&self) -> syn::Result<()> {
        if let Some(folded) = self.folded().next() {
            return match (self.folded().nth(1), &self.output, &self.options.reduce) {
                (Some(second), ..) => {
                    Err(Error::new_spanned(second, "fold into one parameter, which may be a tuple"))
                }
                (_, Some(output), _) => Err(Error::new_spanned(
                    output,
                    "the result is what `#[fold]` collects, so the function returns nothing",
                )),
                (.., None) => Err(Error::new_spanned(
                    folded,
                    "say how these start and merge: `reduce = a_function, identity = EXPR`",
                )),
                _ => Ok(()),
            };
        }
        match (&self.output, &self.options.reduce) {
            (None, Some(_)) => Err(Error::new_spanned(
                &self.name,
                "`reduce` folds return values, and this function returns none; \
                 in `parallel`, it can instead add to a `#[fold] &mut` parameter",
            )),
            (Some(output), None) if self.options.form == Form::Kernel => Err(Error::new_spanned(
                output,
                "a kernel's return values need `reduce = sum`, `min`, `max` or a helper; \
                 to keep each one, write it to an `#[out] &mut` parameter",
            )),
            (Some(output), _) if self.options.form != Form::Helper => owned(
                output,
                "the result outlives the arguments, so it cannot borrow; return an owned value",
            ),
            _ => Ok(()),
        }
    }
}
