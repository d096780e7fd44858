//! Runs two rows of a group through a phase's loop together.
//!
//! A loop that adds to one sum waits for each addition before the next. With a second row's sum in
//! flight the core has twice as much to do meanwhile, and what both rows read is loaded once.

use std::collections::HashSet;
use std::slice::from_ref;

use proc_macro2::{Ident, TokenStream};
use quote::ToTokens;

use super::{cursor, replace_names};
use crate::kernel::hir::{Body, Shape, Stmt, Value, Var, walk};

/// The names that the second row needs twins of.
pub struct Twins(HashSet<String>);

impl Twins {
    /// `None` unless the phase has a loop that would gain, and every row leaves each loop together.
    pub fn of(body: &Body, phase: &[Stmt]) -> Option<Self> {
        let mut twins = Self(HashSet::from([cursor().to_string()]));
        while twins.spread(body, phase) {}
        let (mut gains, mut forks) = (false, false);
        walk(phase, 0, &mut |stmt, _| match stmt {
            Stmt::If { .. } if twins.is_per_row(stmt) => {
                walk(from_ref(stmt), 0, &mut |inner, _| {
                    forks |= matches!(inner, Stmt::Break { .. });
                })
            }
            Stmt::Scope { repeats: true, body: round, .. } => gains |= has_one_sum(body, round),
            _ => {}
        });
        (gains && !forks).then_some(twins)
    }

    /// Whether each row needs its own copy of the whole statement.
    pub fn is_per_row(&self, stmt: &Stmt) -> bool {
        match stmt {
            Stmt::Verbatim(code) => self.rename(code.clone()).to_string() != code.to_string(),
            _ => stmt.operands().into_iter().chain(written(stmt)).any(|var| self.has(var)),
        }
    }

    /// The second row's form of some code.
    pub fn rename(&self, code: TokenStream) -> TokenStream {
        replace_names(code, &|name| {
            self.0.contains(&name.to_string()).then(|| twin(name).into_token_stream())
        })
    }

    fn has(&self, var: Var) -> bool {
        self.0.contains(&var.to_token_stream().to_string())
    }

    /// Adds what may differ from row to row, and says whether any of it is new.
    fn spread(&mut self, body: &Body, phase: &[Stmt]) -> bool {
        let known = self.0.len();
        walk(phase, 0, &mut |stmt, _| {
            if matches!(stmt, Stmt::Let { value: Value::Given(_), .. })
                || written(stmt).iter().any(|var| body.shape(*var) != Shape::Uniform)
                || self.is_per_row(stmt)
            {
                walk(from_ref(stmt), 0, &mut |inner, _| {
                    self.0
                        .extend(written(inner).iter().map(|var| var.to_token_stream().to_string()));
                });
            }
        });
        self.0.len() > known
    }
}

pub fn twin(name: &Ident) -> Ident {
    Ident::new(&format!("{name}_below"), name.span())
}

/// What the statement itself defines or assigns.
fn written(stmt: &Stmt) -> Vec<Var> {
    match stmt {
        Stmt::Let { var, value: Value::Call { args, .. }, .. } => {
            args.iter().filter_map(|arg| arg.lent()).chain([*var]).collect()
        }
        Stmt::Let { var, .. } | Stmt::Declare { var, .. } => vec![*var],
        Stmt::Assign { place, .. } => vec![place.var],
        _ => Vec::new(),
    }
}

/// Whether a round of a loop leaves just one number in each lane for the next.
fn has_one_sum(body: &Body, round: &[Stmt]) -> bool {
    let (mut numbers, mut locals, mut carried) = (Vec::new(), Vec::new(), HashSet::new());
    let mut is_simple = true;
    walk(round, 0, &mut |stmt, loops| match stmt {
        _ if loops > 0 => is_simple = false,
        Stmt::Let { var, value, .. } if value.is_arithmetic() => {
            numbers.push(var.id);
        }
        Stmt::Declare { var, .. } => locals.push(var.id),
        Stmt::Assign { place, value, .. }
            if body.shape(place.var) == Shape::Varying && !locals.contains(&place.var.id) =>
        {
            is_simple &= place.steps.is_empty() && numbers.contains(&value.id);
            carried.insert(place.var.id);
        }
        _ => {}
    });
    is_simple && carried.len() == 1
}
