//! What stands between the parentheses of `#[offload(..)]`.

use proc_macro2::{Span, TokenStream};
use syn::meta::ParseNestedMeta;
use syn::parse::Parser;
use syn::spanned::Spanned;
use syn::{Error, Expr, ExprArray, Path};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Task,
    Parallel,
    Kernel,
    Helper,
}

pub enum Reduce {
    Sum,
    Min,
    Max,
    Custom { combine: Path, identity: Box<Expr> },
}

pub struct Options {
    pub form: Form,
    pub reduce: Option<Reduce>,
    pub group: Option<ExprArray>,
    pub fast_math: bool,
    pub export: bool,
    /// Whether every operand is known to be a number, as in the library's own `math`.
    pub only_numbers: bool,
    /// The path of the `outboard` crate.
    pub krate: Path,
}

/// The options as written, each with the span to blame.
#[derive(Default)]
struct Written {
    form: Option<Form>,
    reduce: Option<Path>,
    identity: Option<Expr>,
    group: Option<ExprArray>,
    fast_math: Option<Span>,
    export: Option<Span>,
    krate: Option<Path>,
}

impl Options {
    pub fn parse(tokens: TokenStream) -> syn::Result<Self> {
        let mut written = Written::default();
        syn::meta::parser(|meta| written.add(&meta)).parse2(tokens)?;
        written.validate()
    }
}

impl Written {
    fn add(&mut self, meta: &ParseNestedMeta) -> syn::Result<()> {
        let name = meta.path.get_ident().map(ToString::to_string).unwrap_or_default();
        let form = match name.as_str() {
            "parallel" => Form::Parallel,
            "kernel" => Form::Kernel,
            "helper" => Form::Helper,
            "reduce" => {
                let combine = meta.value()?.parse().map_err(|error| {
                    let message = "`reduce` takes `sum`, `min`, `max` or the name of a function; \
                                   write a closure as a `fn(T, T) -> T`";
                    Error::new(error.span(), message)
                })?;
                return set_once(&mut self.reduce, combine, meta);
            }
            "identity" => return set_once(&mut self.identity, meta.value()?.parse()?, meta),
            "group" => return set_once(&mut self.group, meta.value()?.parse()?, meta),
            "crate" => return set_once(&mut self.krate, meta.value()?.parse()?, meta),
            "fold" => {
                return Err(meta.error(
                    "to fold in place, take a parameter `#[fold] total: &mut T`, \
                     and merge those with `reduce = a_function, identity = EXPR`",
                ));
            }
            "fast_math" => return set_once(&mut self.fast_math, meta.path.span(), meta),
            "export" => return set_once(&mut self.export, meta.path.span(), meta),
            _ => {
                return Err(meta.error(
                    "unknown option; expected `parallel`, `kernel`, `helper`, `reduce = ..`, \
                     `identity = ..`, `group = [..]`, `fast_math`, `export` or `crate = ..`",
                ));
            }
        };
        match self.form.replace(form) {
            None => Ok(()),
            Some(_) => Err(meta.error("choose one of `parallel`, `kernel` and `helper`")),
        }
    }

    fn validate(self) -> syn::Result<Options> {
        let form = self.form.unwrap_or(Form::Task);
        if let (Some(reduce), Form::Task | Form::Helper) = (&self.reduce, form) {
            let message = "`reduce` folds the results of many items; add `kernel` or `parallel`";
            return Err(Error::new_spanned(reduce, message));
        }
        if let (Some(group), false) = (&self.group, form == Form::Kernel) {
            return Err(Error::new_spanned(group, "`group` needs `kernel`"));
        }
        if let (Some(span), Form::Task | Form::Parallel) = (self.fast_math, form) {
            return Err(Error::new(span, "`fast_math` needs `kernel`"));
        }
        if let (Some(span), Form::Helper) = (self.export, form) {
            return Err(Error::new(span, "a helper cannot be launched, so it has no `export`"));
        }
        Ok(Options {
            export: self.export.is_some(),
            only_numbers: false,
            form,
            reduce: reduction(self.reduce, self.identity)?,
            group: self.group,
            fast_math: self.fast_math.is_some(),
            krate: self.krate.unwrap_or_else(crate::krate::default_path),
        })
    }
}

fn reduction(reduce: Option<Path>, identity: Option<Expr>) -> syn::Result<Option<Reduce>> {
    match (reduce, identity) {
        (None, None) => Ok(None),
        (None, Some(identity)) => {
            Err(Error::new_spanned(identity, "`identity` needs `reduce = a_function`"))
        }
        (Some(combine), Some(identity)) => {
            Ok(Some(Reduce::Custom { combine, identity: Box::new(identity) }))
        }
        (Some(name), None) if name.is_ident("sum") => Ok(Some(Reduce::Sum)),
        (Some(name), None) if name.is_ident("min") => Ok(Some(Reduce::Min)),
        (Some(name), None) if name.is_ident("max") => Ok(Some(Reduce::Max)),
        (Some(name), None) => Err(Error::new_spanned(
            name,
            "a reduction other than `sum`, `min` or `max` needs `identity = ..`, its result for no items",
        )),
    }
}

pub fn set_once<T>(slot: &mut Option<T>, value: T, meta: &ParseNestedMeta) -> syn::Result<()> {
    match slot.replace(value) {
        None => Ok(()),
        Some(_) => Err(meta.error("this option is given twice")),
    }
}
