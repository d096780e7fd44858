//! The expression that computes each kind of value.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Member, Path, PathArguments, parse_quote};

use super::{Generator, attempt, convert, domain, executor, on_lanes, uniform};
use crate::kernel::hir::{Argument, Contraction, Effect, Shape, Value, Var};

/// The constants of `lang::Direct`.
const DIRECT: &str = "not add sub mul wrapping_add and or xor eq ne lt le";

impl Generator<'_> {
    /// The value, in the domain of the variable that it defines.
    pub(super) fn value(&self, var: Var, value: &Value) -> TokenStream {
        let (span, (shape, result)) = (var.span, self.body.shapes_of(value, self.per_item));
        let tokens = match value {
            Value::Given(tokens) => return tokens.clone(),
            Value::Constant(tokens) => {
                let constant = uniform("constant");
                quote_spanned!(span=> #constant(#tokens))
            }
            Value::Copy(source) => self.operand(*source, shape),
            Value::Read(place) => self.read(place),
            Value::Op { function, args, .. } => {
                let args = self.operands(args, shape);
                match DIRECT.split(' ').any(|name| function.to_string() == name) {
                    true => quote_spanned!(span=> __k::Direct::#function(#(#args),*)),
                    false => quote_spanned!(span=> __k::#function(#(#args),*)),
                }
            }
            Value::Contract { how, product, other } => {
                let sum = self.contract(*how, product, *other, shape, span);
                // A loop overlaps its own rounds, and has no registers to spare.
                match (shape, self.loops) {
                    (Shape::Varying, 0) => {
                        on_lanes(quote_spanned!(span=> <__E as __k::Ops>::in_step(#sum)), sum)
                    }
                    _ => sum,
                }
            }
            Value::Select { test, then, otherwise } => {
                let (domain, arms) = (domain(shape), self.operands(&[*then, *otherwise], shape));
                if self.body.shape(*test) == Shape::Uniform {
                    quote_spanned!(span=> <#domain as __k::Ops>::choose(#test, #(#arms),*))
                } else {
                    let test = self.operand(*test, shape);
                    quote_spanned!(span=> <#domain as __k::Ops>::select(#test, #(#arms),*))
                }
            }
            Value::Tuple(parts) => {
                let (domain, parts) = (domain(shape), self.operands(parts, shape));
                quote_spanned!(span=> __k::tuple::<#domain, _>((#(#parts,)*)))
            }
            Value::Array(parts) => {
                let (domain, parts) = (domain(shape), self.operands(parts, shape));
                quote_spanned!(span=> __k::array::<#domain, _, _>([#(#parts),*]))
            }
            Value::Repeat { value, len } => {
                let value = self.operand(*value, shape);
                quote_spanned!(span=> __k::array([#value; #len]))
            }
            Value::Struct { path, fields, rest } => {
                self.structure(path, fields, *rest, shape, span)
            }
            Value::Len(of) if self.body.is_memory(*of) => quote!(#of.len),
            Value::Len(of) => quote_spanned!(span=> __k::array_len(&#of)),
            Value::Load { memory, index, inner } => self.load(*memory, *index, *inner, shape, span),
            Value::Effect { effect, memory, index, operands } => {
                let (executor, mask) = executor(shape);
                let function = match effect {
                    Effect::Store => quote_spanned!(span=> store::<#executor, _>),
                    Effect::Scatter => quote_spanned!(span=> scatter::<#executor, _>),
                    Effect::Tally => quote_spanned!(span=> tally::<#executor, _>),
                    Effect::Atomic(op) => {
                        quote_spanned!(span=> update::<#executor, { __k::atomic::#op }, _>)
                    }
                };
                let (at, operands) = (
                    self.operands(&[*memory, *index], shape.min(Shape::Index)),
                    self.operands(operands, shape),
                );
                attempt(quote_spanned!(span=> __k::#function(#mask, #(#at,)* #(#operands),*)))
            }
            Value::Call { helper, args } => {
                return convert(
                    self.call(helper, args, shape, span),
                    result,
                    self.body.shape(var),
                    span,
                );
            }
        };
        convert(super::written::mark(var, value, tokens), shape, self.body.shape(var), span)
    }

    fn contract(
        &self,
        how: Contraction,
        product: &[Var; 2],
        other: Var,
        shape: Shape,
        span: Span,
    ) -> TokenStream {
        let (other, narrower) = (self.operand(other, shape), self.body.join(*product));
        let factors = self.operands(product, narrower);
        if narrower == shape {
            let (fast_math, function) = (
                &self.fast_math,
                match how {
                    Contraction::Add => quote_spanned!(span=> contract),
                    Contraction::ProductFirst => quote_spanned!(span=> contract_sub),
                    Contraction::ProductLast => quote_spanned!(span=> contract_from),
                },
            );
            return quote_spanned!(span=> __k::#function::<#fast_math, _, _>(#(#factors,)* #other));
        }
        // The product is cheaper on its own.
        let product =
            convert(quote_spanned!(span=> __k::mul(#(#factors),*)), narrower, shape, span);
        match how {
            Contraction::Add => quote_spanned!(span=> __k::add(#product, #other)),
            Contraction::ProductFirst => quote_spanned!(span=> __k::sub(#product, #other)),
            Contraction::ProductLast => quote_spanned!(span=> __k::sub(#other, #product)),
        }
    }

    fn structure(
        &self,
        path: &Path,
        fields: &[(Member, Var)],
        rest: Option<Var>,
        shape: Shape,
        span: Span,
    ) -> TokenStream {
        let (members, vars): (Vec<_>, Vec<_>) = fields.iter().cloned().unzip();
        let (domain, values) = (domain(shape), self.operands(&vars, shape));
        let plain = vars.iter().map(|var| quote_spanned!(var.span=> __k::plain(&#var)));
        let plain_rest = rest.map(|rest| quote_spanned!(rest.span=> ..__k::plain(&#rest)));
        let literal = quote_spanned!(span=> #path { #(#members: #plain,)* #plain_rest });
        let rest = rest.map(|rest| self.operand(rest, shape)).into_iter();
        quote!({
            let mut __struct = __k::blank::<#domain, _>(|| #literal);
            #(__struct = #rest;)*
            #(__struct.0 .#members = #values;)*
            __struct
        })
    }

    fn load(
        &self,
        memory: Var,
        index: Var,
        inner: Option<Var>,
        shape: Shape,
        span: Span,
    ) -> TokenStream {
        let (executor, mask) = executor(shape);
        let indexed = shape.min(Shape::Index);
        let at = self.operands(&[memory, index], indexed);
        attempt(match inner {
            None => {
                let likely_line = self.body.shape(index) != Shape::Varying;
                quote_spanned!(span=> <#executor as __k::Exec>::load::<#likely_line, _, _>(#mask, #(#at),*))
            }
            Some(inner) if self.body.shape(inner) == Shape::Uniform => {
                quote_spanned!(span=> __k::load_channel::<#executor, _, _, _>(#mask, #(#at,)* #inner))
            }
            Some(inner) => {
                let inner = self.operand(inner, indexed);
                quote_spanned!(span=> __k::load_inner::<#executor, _, _, _>(#mask, #(#at,)* #inner))
            }
        })
    }

    fn call(&self, helper: &Path, args: &[Argument], shape: Shape, span: Span) -> TokenStream {
        let helper = lowered_path(helper);
        let ((executor, mask), fast_math) = (executor(shape), &self.fast_math);
        let args = args.iter().map(|arg| match *arg {
            Argument::Lent(var) => quote_spanned!(var.span=> &mut #var),
            Argument::LentTwice(var) => {
                let value = self.operand(var, shape.min(Shape::Index));
                quote_spanned!(var.span=> __k::LentTwice(#value))
            }
            _ => self.operand(arg.var(), shape.min(Shape::Index)),
        });
        attempt(
            quote_spanned!(span=> #helper(__k::Caller::<#executor, #fast_math>(#mask), #(#args),*)),
        )
    }
}

/// The lowered form of a helper. Its own generic arguments come first, so a turbofish only grows.
pub fn lowered_path(helper: &Path) -> TokenStream {
    let mut generics = helper.segments.last().expect("a path has a segment").arguments.clone();
    if let PathArguments::AngleBracketed(list) = &mut generics {
        list.args.extend::<[syn::GenericArgument; 2]>([parse_quote!(_), parse_quote!(_)]);
    }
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
