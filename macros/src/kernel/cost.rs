//! Estimates whether a kernel is faster on SIMD lanes than one item at a time.

use proc_macro2::TokenStream;
use quote::quote;

use super::hir::{Argument, Body, Effect, Place, Shape, Spacing, Stmt, Test, Value, walk};
use crate::function::Function;
use crate::param::{Access, Role};

/// Tenths of a cycle for each item, roughly as measured on Zen 3.
#[derive(Clone, Copy, Default)]
struct Cost {
    alone: u64,
    /// On lanes with instructions for gathers and masks.
    native: u64,
    portable: u64,
}

const fn cost(alone: u64, native: u64, portable: u64) -> Cost {
    Cost { alone, native, portable }
}

const SHARED_OPERATION: Cost = cost(4, 0, 1);
const OPERATION: Cost = cost(4, 1, 2);
const DIVISION: Cost = cost(20, 5, 15);
/// One item pays for the mispredictions.
const BRANCH: Cost = cost(20, 2, 5);
const HELPER_CALL: Cost = cost(200, 30, 100);
const CONSECUTIVE_LOAD: Cost = cost(7, 1, 2);
const GATHER: Cost = cost(7, 23, 80);
const ROW_LOAD: Cost = cost(7, 12, 80);
const SERIAL_WRITE: Cost = cost(12, 35, 60);
/// Of a local array, at an index that differs between lanes.
const INDEXING: Cost = cost(5, 40, 60);

const ROUNDS_OF_A_LOOP: u64 = 8;
/// In a loop that lanes leave one by one, about half of them idle.
const IDLE_FACTOR: u64 = 2;

/// A loop that costs more than this on lanes has too much alive for four registers to a value.
const ROOMY_LOOP: u64 = 16;
/// Up to this many operations, the optimiser's own vectors do as well as lanes.
const TRIVIAL_OPERATIONS: usize = 4;

/// A warp holds up to 64 of each array on its thread's stack.
const MAX_ARRAY_LEN: usize = 512;
const MAX_ELEMENT_BYTES: usize = 2048;

/// A constant expression of the type `lang::Fit`.
pub fn fit(function: &Function, body: &Body, items: &[syn::Item]) -> TokenStream {
    let elements: Vec<_> = function
        .params
        .iter()
        .filter_map(|param| match &param.role {
            Role::Element(ty, _) => Some(ty),
            _ => None,
        })
        .collect();
    let mut estimator = Estimator { body, crowded: false };
    let total = estimator.block(&body.stmts).plus(CONSECUTIVE_LOAD, elements.len() as u64);
    if !can_be_rerun(function, body) || total.native > total.alone {
        return quote!(__k::Fit::ONE_LANE);
    }
    let operations = straight_operations(body);
    let (portable, crowded) =
        (total.portable < total.alone && operations.is_none(), estimator.crowded);
    let trivial =
        operations.is_some_and(|count| count <= TRIVIAL_OPERATIONS) && function.output.is_none();
    let (output, lengths) = (function.output.iter(), array_lengths(body));
    let (most_bytes, longest) = (MAX_ELEMENT_BYTES, MAX_ARRAY_LEN);
    quote!({
        #(#items)*
        let fits = true #(&& ::core::mem::size_of::<#elements>() <= #most_bytes)*
            #(&& ::core::mem::size_of::<#output>() <= #most_bytes / 4)*
            #(&& #lengths <= #longest)*;
        // Splitting a 64-bit integer into halves costs more than a few operations on it.
        let native = fits #(&& !(#trivial && __k::is_wide::<#elements>()))*;
        __k::Fit { native, portable: fits && #portable, crowded: #crowded }
    })
}

impl Cost {
    fn plus(self, other: Self, times: u64) -> Self {
        let add = |a: u64, b: u64| a.saturating_add(b.saturating_mul(times));
        cost(
            add(self.alone, other.alone),
            add(self.native, other.native),
            add(self.portable, other.portable),
        )
    }
}

struct Estimator<'a> {
    body: &'a Body,
    crowded: bool,
}

impl Estimator<'_> {
    fn block(&mut self, stmts: &[Stmt]) -> Cost {
        stmts.iter().fold(Cost::default(), |total, stmt| total.plus(self.stmt(stmt), 1))
    }

    fn stmt(&mut self, stmt: &Stmt) -> Cost {
        let inner = stmt
            .blocks()
            .into_iter()
            .fold(Cost::default(), |total, block| total.plus(self.block(block), 1));
        match stmt {
            Stmt::Let { var, value, .. } => self.value(self.body.shape(*var), value),
            Stmt::Assign { place, .. } => self.place(place),
            Stmt::If { test: Test::Value(test), .. }
                if self.body.shape(*test) == Shape::Varying =>
            {
                inner.plus(BRANCH, 1)
            }
            Stmt::Scope { label, repeats: true, body } => {
                let (divergent, mut is_innermost) = (self.body.divergent[*label], true);
                walk(body, 0, &mut |stmt, _| {
                    is_innermost &=
                        !matches!(stmt, Stmt::Scope { repeats: true, .. } | Stmt::Phase(_))
                });
                self.crowded |= divergent || is_innermost && inner.native > ROOMY_LOOP;
                let idle = cost(0, inner.native, inner.portable);
                Cost::default().plus(
                    inner.plus(idle, if divergent { IDLE_FACTOR - 1 } else { 0 }),
                    ROUNDS_OF_A_LOOP,
                )
            }
            _ => inner,
        }
    }

    fn place(&self, place: &Place) -> Cost {
        if self.body.join(place.indexes()) == Shape::Uniform { Cost::default() } else { INDEXING }
    }

    fn value(&self, shape: Shape, value: &Value) -> Cost {
        match value {
            Value::Read(place) => self.place(place),
            Value::Op { .. } | Value::Contract { .. } | Value::Load { .. }
                if shape == Shape::Uniform =>
            {
                SHARED_OPERATION
            }
            _ if shape == Shape::Uniform => Cost::default(),
            Value::Op { spacing: Spacing::Divides, .. } => DIVISION,
            Value::Op { .. } => OPERATION,
            Value::Contract { .. } => OPERATION.plus(OPERATION, 1),
            Value::Select { .. } => BRANCH,
            Value::Load { index, .. } if self.body.shape(*index) == Shape::Varying => GATHER,
            Value::Load { memory, .. } if self.body.shape(*memory) == Shape::Index => ROW_LOAD,
            Value::Load { .. } => CONSECUTIVE_LOAD,
            Value::Effect { .. } => SERIAL_WRITE,
            Value::Call { args, .. } => {
                let takes_row = |arg: &Argument| {
                    self.body.is_memory(arg.var()) && self.body.shape(arg.var()) == Shape::Index
                };
                HELPER_CALL.plus(
                    ROW_LOAD,
                    ROUNDS_OF_A_LOOP * args.iter().filter(|arg| takes_row(arg)).count() as u64,
                )
            }
            _ => Cost::default(),
        }
    }
}

/// How many operations the body has, if it has nothing else.
fn straight_operations(body: &Body) -> Option<usize> {
    let count = |stmt: &Stmt| match stmt {
        Stmt::If { .. } | Stmt::Scope { .. } | Stmt::Phase(_) | Stmt::Check { .. } => None,
        Stmt::Let {
            value: Value::Load { .. } | Value::Call { .. } | Value::Effect { .. }, ..
        } => None,
        Stmt::Let {
            value: Value::Op { .. } | Value::Contract { .. } | Value::Select { .. },
            ..
        } => Some(1),
        _ => Some(0),
    };
    body.stmts.iter().map(count).sum()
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
