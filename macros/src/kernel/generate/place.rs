//! Reads and writes of a variable, or of a field or element of one.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};

use super::{Generator, attempt, convert, dense, domain, executor, mask, zero};
use crate::kernel::hir::{Blend, Place, Shape, Step, Var, local};

/// A place expression, once to read and once to write.
#[derive(Clone)]
struct Reached {
    shared: TokenStream,
    exclusive: TokenStream,
    /// Whether the mask has been narrowed to the lanes that mean this element.
    narrowed: bool,
}

impl Generator<'_> {
    /// The place's value, in the shape that the analysis gives it.
    pub(super) fn read(&self, place: &Place) -> TokenStream {
        let (shape, span, mask) = (self.body.shape(place.var), place.var.span, mask());
        let domain = domain(shape);
        let read = |Reached { shared, .. }: Reached| quote_spanned!(span=> <#domain as __k::Ops>::read(&#shared));
        let varying: Vec<_> =
            place.indexes().filter(|index| self.body.shape(*index) != Shape::Uniform).collect();
        match (&varying[..], place.steps.split_last()) {
            ([], None) => self.operand(place.var, shape),
            ([], _) => self.reach(place.var, &place.steps, &read),
            ([only], Some((Step::Index(last), steps)))
                if only.id == last.id && shape == Shape::Uniform =>
            {
                self.reach(place.var, steps, &|Reached { shared, .. }| {
                    let (check, index) =
                        (self.check_index(&shared, *last), self.operand(*last, Shape::Varying));
                    quote!({ #check <__E as __k::Exec>::pick(#mask, &#shared, #index) })
                })
            }
            _ => {
                let gather = self.reach(place.var, &place.steps, &|reached| {
                    let value = convert(read(reached), shape, Shape::Varying, span);
                    quote!(<__E as __k::Exec>::blend(#mask, &mut __picked, #value))
                });
                let zero = zero(Shape::Varying, span);
                quote!({
                    let mut __picked = <__E as __k::Ops>::declare("picked", #zero);
                    #gather;
                    <__E as __k::Ops>::read(&__picked)
                })
            }
        }
    }

    pub(super) fn assign(&self, place: &Place, value: Var, blend: Blend) -> TokenStream {
        let (shape, mask) = (self.body.shape(place.var), mask());
        let (domain, new) = (domain(shape), self.operand(value, shape));
        let assignment = self.reach(place.var, &place.steps, &|Reached { shared, exclusive, narrowed }| {
            let check = self.checked(value, &quote!(__k::plain(&#shared))).into_iter();
            let write = match shape {
                _ if blend != Blend::Needed && !narrowed => {
                    quote_spanned!(value.span=> <#domain as __k::Ops>::assign(&mut #exclusive, #new))
                }
                Shape::Index => quote_spanned!(value.span=> <__E as __k::Exec>::blend_index(#mask, &mut #exclusive, #new)),
                _ => quote_spanned!(value.span=> <__E as __k::Exec>::blend(#mask, &mut #exclusive, #new)),
            };
            quote!({ #(let #value = #check;)* #write })
        });
        quote!(#assignment;)
    }

    /// An expression that follows the steps and does `action` where they lead.
    fn reach(
        &self,
        var: Var,
        steps: &[Step],
        action: &dyn Fn(Reached) -> TokenStream,
    ) -> TokenStream {
        let start = Reached { shared: quote!(#var), exclusive: quote!(#var), narrowed: false };
        self.follow(start, &domain(self.body.shape(var)), steps, action)
    }

    /// Where the lanes disagree on an index, `action` is done for each of its values in turn.
    fn follow(
        &self,
        Reached { shared, exclusive, narrowed }: Reached,
        domain: &TokenStream,
        steps: &[Step],
        action: &dyn Fn(Reached) -> TokenStream,
    ) -> TokenStream {
        let project = |suffix: TokenStream| {
            let reached = Reached {
                shared: quote!(#shared #suffix),
                exclusive: quote!(#exclusive #suffix),
                narrowed,
            };
            self.follow(reached, domain, &steps[1..], action)
        };
        let index = match steps.first() {
            None => return action(Reached { shared, exclusive, narrowed }),
            Some(Step::Field(member)) => return project(quote!(.0 .#member)),
            Some(Step::Nth(nth)) => return project(quote_spanned!(nth.span=> .0[#nth])),
            Some(Step::Index(index)) => *index,
        };
        let shape = dense(self.body.shape(index));
        let (check, value) = (self.check_index(&shared, index), self.operand(index, shape));
        let at = local(&format!("__at{}", steps.len()), index.span);
        let reached = Reached {
            shared: quote_spanned!(index.span=> (*<#domain as __k::Ops>::at(&#shared, #at))),
            exclusive: quote_spanned!(index.span=> (*<#domain as __k::Ops>::at_mut(&mut #exclusive, #at))),
            narrowed: narrowed || shape != Shape::Uniform,
        };
        let (rest, mask) = (self.follow(reached, domain, &steps[1..], action), mask());
        if shape == Shape::Uniform {
            return quote!({ #check let #at = #value; #rest });
        }
        quote!({
            #check
            let mut __pending = #mask;
            loop {
                let (#mask, #at) = <__E as __k::Exec>::agreeing(&mut __pending, #value);
                #rest;
                if !<__E as __k::Exec>::more(__pending) { break; }
            }
        })
    }

    fn check_index(&self, array: &TokenStream, index: Var) -> TokenStream {
        let shape = dense(self.body.shape(index));
        let ((executor, mask), value) = (executor(shape), self.operand(index, shape));
        let call = attempt(
            quote_spanned!(index.span=> __k::check_index::<#executor>(#mask, #value, __k::array_len(&#array))),
        );
        quote!(#call;)
    }
}
