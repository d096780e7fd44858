//! Branches, loops and jumps, around the mask of active lanes.
//!
//! A lane that jumps while others go on is parked in its target's mask. When that leaves no lane
//! active, control goes to the end of the innermost divergent region, where some may be waiting.

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::Lifetime;

use super::paired::{Twins, twin};
use super::{Generator, cursor, domain, marks, mask, uniform};
use crate::kernel::cheap::is_cheap;
use crate::kernel::hir::{Label, Shape, Stmt, Test, local};

fn scope_label(label: Label) -> Lifetime {
    Lifetime::new(&format!("'__scope{label}"), Span::call_site())
}

fn parked(label: Label) -> syn::Ident {
    local(&format!("__parked{label}"), Span::call_site())
}

/// Code for the executors that keep a mask. The others compile none of it.
fn with_masks(code: TokenStream) -> TokenStream {
    quote!(if const { <__E as __k::Exec>::MASKS } { #code })
}

/// A call that only the recorder needs.
fn recorded(function: &str, argument: TokenStream) -> TokenStream {
    let (records, function) = (uniform("RECORDS"), uniform(function));
    quote!(if const { #records } { #function(#argument); })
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
        let (turn, close) = (recorded("otherwise", quote!()), recorded("close", quote!()));
        let (shape, records, mask) = (self.body.shape(test), uniform("RECORDS"), mask());
        if shape == Shape::Uniform {
            let (uniform, then) = (domain(shape), self.block(then));
            let otherwise = (!otherwise.is_empty()).then(|| {
                let otherwise = self.block(otherwise);
                quote!(#turn if !__takes || const { #records } { #otherwise })
            });
            return quote!({
                let __takes = <#uniform as __k::Exec>::takes(#test);
                if __takes { #then }
                #otherwise
                #close
            });
        }
        let before = self.escapes.len();
        let then = self.arm(then, quote!(__takes));
        let otherwise = (!otherwise.is_empty()).then(|| {
            let otherwise = self.arm(otherwise, quote!(!__takes || const { #records }));
            quote!(#turn #otherwise)
        });
        let branch = if shape == Shape::Index { quote!(branch_index) } else { quote!(branch) };
        let (dense, rejoin) =
            (self.operand(test, Shape::Varying), self.rejoin(before, quote!(__other)));
        let swap =
            with_masks(quote!(let __finished = #mask; #mask = __other; __other = __finished;));
        quote!({
            let (__entered, mut __other) = (#mask, #mask);
            let __takes = if const { <__E as __k::Exec>::MASKS } {
                (#mask, __other) = <__E as __k::Exec>::#branch(#mask, #test);
                true
            } else {
                <__E as __k::Exec>::takes(#dense)
            };
            #then
            #swap
            #otherwise
            #close
            #rejoin
        })
    }

    /// An arm that is harmless and cheap is run without asking whether any lane takes it.
    fn arm(&mut self, stmts: &[Stmt], runs_alone: TokenStream) -> TokenStream {
        self.arms += 1;
        let (label, mask) =
            (Lifetime::new(&format!("'__arm{}", self.arms), Span::call_site()), mask());
        let runs = if is_cheap(stmts) { quote!(true) } else { quote!(__k::Mask::any(#mask)) };
        self.regions.push(label.clone());
        let body = self.block(stmts);
        self.regions.pop();
        quote!(if if const { <__E as __k::Exec>::MASKS } { #runs } else { #runs_alone } { #label: { #body } })
    }

    /// Sets the mask after a divergent construct, where the lanes of `waiting` resume.
    fn rejoin(&self, escapes_before: usize, waiting: TokenStream) -> TokenStream {
        let mask = mask();
        with_masks(match self.escapes.len() == escapes_before {
            true => quote!(#mask = __entered;),
            false => quote!(#mask = __k::Mask::or(#mask, #waiting);),
        })
    }

    pub(super) fn is_divergent(&self, stmt: &Stmt) -> bool {
        match stmt {
            Stmt::If { test: Test::Value(test), .. } => self.body.shape(*test) != Shape::Uniform,
            Stmt::Scope { label, .. } => self.body.divergent[*label],
            _ => false,
        }
    }

    pub(super) fn leave_if_idle(&self) -> TokenStream {
        let (mask, region) = (mask(), self.regions.last());
        with_masks(quote!(if !__k::Mask::any(#mask) { break #region; }))
    }

    pub(super) fn scope(
        &mut self,
        label: Label,
        repeats: bool,
        stmts: &[Stmt],
        span: Span,
    ) -> TokenStream {
        let (name, divergent, before) =
            (scope_label(label), self.body.divergent[label], self.escapes.len());
        self.regions.extend(divergent.then(|| name.clone()));
        self.loops += usize::from(repeats);
        let body = self.block(stmts);
        self.loops -= usize::from(repeats);
        let (number, records) = (label as u32, uniform("RECORDS"));
        let (construct, scope) = match repeats {
            true => {
                let round = marks::round(span);
                (
                    quote!(Loop),
                    quote!(#name: loop { #round #body if const { #records } { break #name; } }),
                )
            }
            false => (quote!(Block), quote!(#name: { #body })),
        };
        let (open, close) = (
            recorded("open", quote!(__k::Opening::#construct(#number))),
            recorded("close", quote!()),
        );
        let scope = quote!(#open #scope #close);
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
        let (records, record, name) = (uniform("RECORDS"), uniform("jump"), scope_label(label));
        let (number, mask, parked, region) =
            (label as u32, mask(), parked(label), self.regions.last());
        let park = parks.then(|| {
            let park = with_masks(quote! {
                #parked = __k::Mask::or(#parked, #mask);
                #mask = __k::Mask::none();
                break #region;
            });
            quote!(#park else)
        });
        self.escapes.extend(parks.then_some(label));
        quote!(#park if const { #records } { #record(#number); } else { break #name; })
    }

    pub(super) fn phase(&mut self, stmts: &[Stmt]) -> TokenStream {
        let single = self.warps(stmts);
        let Some(twins) = Twins::of(self.body, stmts) else { return single };
        self.twins = Some(twins);
        let paired = self.warps(stmts);
        self.twins = None;
        quote!(if const { __k::pairs_rows::<Self, __E>() } { #paired } else { #single })
    }

    /// The loop over a group's warps.
    fn warps(&mut self, stmts: &[Stmt]) -> TokenStream {
        self.per_item = true;
        let body = self.block(stmts);
        self.per_item = false;
        let (mask, cursor, executor) = (mask(), cursor(), domain(Shape::Varying));
        let (below, rows) = (twin(&cursor), 1 + usize::from(self.twins.is_some()));
        let below = self.twins.as_ref().map(|_| quote!(let #below = #cursor.below::<#executor>();));
        quote! {
            #cursor.begin_phase::<#executor>();
            loop {
                let mut #mask = #cursor.enter_warp::<#executor>();
                #below
                #body
                if !#cursor.next_warp::<#executor, #rows>() { break; }
            }
        }
    }
}
