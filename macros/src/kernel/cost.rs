//! Decides whether a kernel is to run on SIMD lanes, or one item at a time.

use proc_macro2::TokenStream;
use quote::quote;

use super::hir::{Argument, Body, Effect, Shape, Stmt, Value, walk};
use crate::function::Function;
use crate::param::{Access, Role};

/// A write at a computed index is made lane by lane, at the cost of about this many operations more
/// than one item would pay for it.
const SERIAL_WRITE: u64 = 8;
const HELPER_CALL: u64 = 20;
const ROUNDS_OF_A_LOOP: u64 = 8;

/// A warp holds up to 64 of each array on its thread's stack.
const MAX_ARRAY_LEN: usize = 512;
const MAX_ELEMENT_BYTES: usize = 2048;

/// A constant expression that says so.
pub fn suits_lanes(function: &Function, body: &Body, items: &[syn::Item]) -> TokenStream {
    if !can_be_rerun(function, body) || !lanes_pay(body) {
        return quote!(false);
    }
    let elements = function.params.iter().filter_map(|param| match &param.role {
        Role::Element(ty, _) => Some(ty),
        _ => None,
    });
    let (output, lengths) = (function.output.iter(), array_lengths(body));
    let (most_bytes, longest) = (MAX_ELEMENT_BYTES, MAX_ARRAY_LEN);
    quote!({
        #(#items)*
        true #(&& ::core::mem::size_of::<#elements>() <= #most_bytes)*
            #(&& ::core::mem::size_of::<#output>() <= #most_bytes / 4)*
            #(&& #lengths <= #longest)*
    })
}

/// A warp that fails is run again item by item, which shows the same fault only if the first run
/// changed nothing that the body reads. Lanes that wait on each other's atomics would also hang.
fn can_be_rerun(function: &Function, body: &Body) -> bool {
    let mut reads_atomics = false;
    walk(&body.stmts, 0, &mut |stmt, _| match stmt {
        Stmt::Let { var, value: Value::Effect { effect: Effect::Atomic(_), .. }, .. } => {
            reads_atomics |= body.reads(*var);
        }
        Stmt::Let { value: Value::Call { args, .. }, .. } => {
            reads_atomics |=
                args.iter().any(|arg| matches!(arg, Argument::Written { atomic: true, .. }));
        }
        _ => {}
    });
    !reads_atomics
        && !function.params.iter().any(|param| matches!(param.role, Role::Row(_, Access::Update)))
}

fn lanes_pay(body: &Body) -> bool {
    let (mut gained, mut lost) = (0u64, 0u64);
    walk(&body.stmts, 0, &mut |stmt, loops| {
        let Stmt::Let { var, value, .. } = stmt else { return };
        let rounds = ROUNDS_OF_A_LOOP.pow(loops.min(8));
        match value {
            _ if body.shape(*var) == Shape::Uniform => {}
            Value::Effect { .. } => lost += SERIAL_WRITE * rounds,
            Value::Call { .. } => gained += HELPER_CALL * rounds,
            Value::Contract { .. } => gained += 2 * rounds,
            Value::Op { .. } | Value::Select { .. } => gained += rounds,
            _ => {}
        }
    });
    gained >= lost
}

/// The number of elements that each `[x; N]` makes, those of nested ones multiplied.
fn array_lengths(body: &Body) -> Vec<TokenStream> {
    let mut lengths: Vec<(usize, TokenStream)> = Vec::new();
    walk(&body.stmts, 0, &mut |stmt, _| {
        if let Stmt::Let { var, value: Value::Repeat { value, len }, .. } = stmt
            && len.to_string() != "_"
        {
            let inner = lengths.iter().filter(|(id, _)| *id == value.id).map(|(_, len)| len);
            let total = quote!((#len) #(* #inner)*);
            lengths.push((var.id, total));
        }
    });
    lengths.into_iter().map(|(_, len)| len).collect()
}
