//! The expression that computes each kind of value.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::{Member, Path};

use super::{Generator, attempt, convert, domain, executor, on_lanes, uniform};
use crate::kernel::hir::{Contraction, Effect, Shape, Value, Var};

/// The constants of `lang::Direct`.
const DIRECT: &str = "not add sub mul wrapping_add and or xor eq ne lt le";

impl Generator<'_> {
    /// The value, in the domain of the variable that it defines.
    pub(super) fn value(&self, var: Var, value: &Value) -> TokenStream {
        let (span, (shape, _)) = (var.span, self.body.shapes_of(value, self.per_item));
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
            Value::Operator { name, args, .. } => self.operator(name, args, shape),
            // The product is cheaper on its own.
            Value::Shortcut { args: [a, b, _], exact, .. }
                if self.body.join([*a, *b]) == Shape::Uniform =>
            {
                self.operand(*exact, shape)
            }
            Value::Shortcut { form, .. } => {
                let (form, fast_math) = (Ident::new(form, span), &self.fast_math);
                let args = self.operands(&value.operands(), shape);
                quote_spanned!(span=> __k::shortcut_or::<#fast_math, { __k::shortcut::#form }, _, _>(#(#args),*))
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
            Value::Call { callee, args } => {
                let call = self.call(callee, args, shape, span);
                return convert(call, shape.min(Shape::Index), self.body.shape(var), span);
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
}
