//! Branches, loops and jumps, around the mask of active lanes.
//!
//! A lane that jumps while others go on is parked in its target's mask. When that leaves no lane
//! active, control goes to the end of the innermost divergent region, where some may be waiting.

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::Lifetime;

use super::{Generator, cursor, domain, mask, uniform};
use crate::kernel::hir::{Label, Shape, Stmt, Test, is_cheap, local};

fn scope_label(label: Label) -> Lifetime {
    Lifetime::new(&format!("'__scope{label}"), Span::call_site())
}

fn parked(label: Label) -> syn::Ident {
    local(&format!("__parked{label}"), Span::call_site())
}

/// The function of a mask that says whether to run what follows.
fn runs(harmless: bool) -> TokenStream {
    if harmless { quote!(<__E as __k::Exec>::speculate) } else { quote!(__k::Mask::any) }
}

impl Generator<'_> {
    pub(super) fn branch(&mut self, test: &Test, then: &[Stmt], otherwise: &[Stmt]) -> TokenStream {
        let test = match test {
            Test::Value(test) => *test,
            Test::Constant(test) => {
                let (then, otherwise) = (self.block(then), self.block(otherwise));
                return quote!(if const { #test } { #then } else { #otherwise });
            }
        };
        let (turn, close, mask) = (uniform("otherwise"), uniform("close"), mask());
        if self.body.shape(test) == Shape::Uniform {
            let (takes, skips) = (uniform("then"), uniform("skips"));
            let then = self.block(then);
            let otherwise = (!otherwise.is_empty()).then(|| {
                let otherwise = self.block(otherwise);
                quote!(#turn(); if #skips(#test) { #otherwise })
            });
            return quote!(if #takes(#test) { #then } #otherwise #close(););
        }
        let before = self.escapes.len();
        let branch = if self.body.shape(test) == Shape::Index {
            quote!(branch_index)
        } else {
            quote!(branch)
        };
        let then = self.arm(then);
        let otherwise = (!otherwise.is_empty()).then(|| {
            let otherwise = self.arm(otherwise);
            quote!(#turn(); #otherwise)
        });
        let rejoin = self.rejoin(before, quote!(__finished));
        quote!({
            let __entered = #mask;
            let (__taken, __skipped) = <__E as __k::Exec>::#branch(#mask, #test);
            #mask = __taken;
            #then
            let __finished = #mask;
            #mask = __skipped;
            #otherwise
            #close();
            #rejoin
        })
    }

    fn arm(&mut self, stmts: &[Stmt]) -> TokenStream {
        self.arms += 1;
        let (label, mask) =
            (Lifetime::new(&format!("'__arm{}", self.arms), Span::call_site()), mask());
        let runs = runs(is_cheap(stmts));
        self.regions.push(label.clone());
        let body = self.block(stmts);
        self.regions.pop();
        quote!(if #runs(#mask) { #label: { #body } })
    }

    /// Sets the mask after a divergent construct, where the lanes of `waiting` resume.
    fn rejoin(&self, escapes_before: usize, waiting: TokenStream) -> TokenStream {
        let mask = mask();
        if self.escapes.len() == escapes_before {
            return quote!(#mask = __entered;);
        }
        quote!(#mask = __k::Mask::or(#mask, #waiting);)
    }

    pub(super) fn is_divergent(&self, stmt: &Stmt) -> bool {
        match stmt {
            Stmt::If { test: Test::Value(test), .. } => self.body.shape(*test) != Shape::Uniform,
            Stmt::Scope { label, .. } => self.body.divergent[*label],
            _ => false,
        }
    }

    /// Leaves the region if no lane is active, or with `harmless` if that is worth asking.
    pub(super) fn leave_if_idle(&self, harmless: bool) -> TokenStream {
        let (runs, mask, region) = (runs(harmless), mask(), self.regions.last());
        quote!(if !#runs(#mask) { break #region; })
    }

    pub(super) fn scope(&mut self, label: Label, repeats: bool, stmts: &[Stmt]) -> TokenStream {
        let (name, divergent, before) =
            (scope_label(label), self.body.divergent[label], self.escapes.len());
        self.regions.extend(divergent.then(|| name.clone()));
        let body = self.block(stmts);
        let (open, close, records) = (uniform("open"), uniform("close"), uniform("RECORDS"));
        let number = label as u32;
        let scope = match repeats {
            true => {
                quote!(#open(__k::Opening::Loop(#number)); #name: loop { #body if #records { break #name; } } #close();)
            }
            false => quote!(#open(__k::Opening::Block(#number)); #name: { #body } #close();),
        };
        if !divergent {
            return scope;
        }
        self.regions.pop();
        self.escapes.retain(|target| *target != label);
        let (mask, parked) = (mask(), parked(label));
        let rejoin = self.rejoin(before, quote!(#parked));
        quote!({
            let __entered = #mask;
            let mut #parked = <<__E as __k::Exec>::Mask as __k::Mask>::none();
            #scope
            #rejoin
        })
    }

    pub(super) fn jump(&mut self, label: Label, parks: bool) -> TokenStream {
        let (jump, number) = (uniform("jump"), label as u32);
        if !parks {
            let name = scope_label(label);
            return quote!(if #jump(#number) { break #name; });
        }
        self.escapes.push(label);
        let (mask, parked, region) = (mask(), parked(label), self.regions.last());
        quote!(if #jump(#number) {
            #parked = __k::Mask::or(#parked, #mask);
            #mask = __k::Mask::none();
            break #region;
        })
    }

    pub(super) fn phase(&mut self, stmts: &[Stmt]) -> TokenStream {
        self.per_item = true;
        let body = self.block(stmts);
        self.per_item = false;
        let (mask, cursor, executor) = (mask(), cursor(), domain(Shape::Varying));
        quote! {
            #cursor.begin_phase::<#executor>();
            loop {
                let mut #mask = #cursor.enter_warp::<#executor>();
                #body
                if !#cursor.next_warp::<#executor>() { break; }
            }
        }
    }
}
