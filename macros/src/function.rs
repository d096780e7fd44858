//! An annotated function, with each parameter classified.

use proc_macro2::TokenStream;
use syn::{
    Attribute, Block, Error, FnArg, Generics, Ident, ItemFn, ReturnType, Safety, Type, Visibility,
};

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

impl Function {
    pub fn parse(options: TokenStream, item: TokenStream) -> syn::Result<Self> {
        let options = Options::parse(options)?;
        let ItemFn { mut attrs, vis, mut sig, block, .. } = match syn::parse2(item)? {
            syn::Item::Fn(function) => function,
            other => return Err(Error::new_spanned(other, "`#[offload]` goes on a function")),
        };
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
        self.params.iter().filter(|param| !matches!(param.role, Role::Item | Role::Group))
    }

    fn check_output(&self) -> syn::Result<()> {
        match (&self.output, &self.options.reduce) {
            (None, Some(_)) => Err(Error::new_spanned(
                &self.name,
                "`reduce` folds return values, and this function returns none",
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
