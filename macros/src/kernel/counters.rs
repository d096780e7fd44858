//! Keeps a loop's counter uniform inside the loop, though it is read after it.
//!
//! In `let mut n = 0; while varying { n += 1 }`, lanes leave with different values of `n`, but all
//! that are still looping agree. So the loop reads a twin that nothing after it needs.

use super::hir::{Blend, Body, Place, Shape, Stmt, Value, Var, VarInfo, VarKind, walk};

pub fn split_counters(body: &mut Body) {
    visit(&mut body.stmts, &mut body.vars);
}

fn visit(stmts: &mut Vec<Stmt>, vars: &mut Vec<VarInfo>) {
    // The variables of this block that still hold the constant that they began with.
    let (mut constants, mut untouched) = (Vec::new(), Vec::<(Var, Var)>::new());
    for mut stmt in std::mem::take(stmts) {
        stmt.blocks_mut().into_iter().for_each(|block| visit(block, vars));
        match &mut stmt {
            Stmt::Let { var, value: Value::Constant(_), .. } => constants.push(var.id),
            Stmt::Declare { var, init: Some(init), .. } if constants.contains(&init.id) => {
                untouched.push((*var, *init))
            }
            Stmt::Scope { repeats: true, body, .. } => {
                for &(counter, init) in &untouched {
                    if counts(body, counter) {
                        let (name, kind) = (vars[counter.id].name.clone(), VarKind::Mutable);
                        vars.push(VarInfo {
                            name,
                            shape: Shape::Uniform,
                            kind,
                            ..vars[counter.id]
                        });
                        let twin = Var { id: vars.len() - 1, ..counter };
                        stmts.push(Stmt::Declare { var: twin, ty: None, init: Some(init) });
                        redirect(body, counter, twin);
                    }
                }
            }
            _ => {}
        }
        untouched.retain(|&(var, _)| assignments(std::slice::from_ref(&stmt), var) == 0);
        stmts.push(stmt);
    }
}

/// Lending a variable to a helper counts.
fn assignments(stmts: &[Stmt], var: Var) -> usize {
    let mut count = 0;
    walk(stmts, 0, &mut |stmt, _| {
        count += usize::from(match stmt {
            Stmt::Assign { place, .. } => place.var.id == var.id,
            Stmt::Let { value: call @ Value::Call { .. }, .. } => {
                call.operands().iter().any(|arg| arg.id == var.id)
            }
            _ => false,
        });
    });
    count
}

/// Whether the loop's one assignment to the variable is unconditional, and of itself and constants.
fn counts(body: &[Stmt], counter: Var) -> bool {
    let mut derived = Vec::new();
    for stmt in body {
        match stmt {
            Stmt::Let { var, value: Value::Constant(_), .. } => derived.push(var.id),
            Stmt::Let { var, value: Value::Read(place), .. }
                if place.var.id == counter.id && place.steps.is_empty() =>
            {
                derived.push(var.id);
            }
            Stmt::Let { var, value: Value::Op { args, .. }, .. }
                if args.iter().all(|arg| derived.contains(&arg.id)) =>
            {
                derived.push(var.id);
            }
            Stmt::Assign { place, value, .. } if place.var.id == counter.id => {
                return place.steps.is_empty()
                    && derived.contains(&value.id)
                    && assignments(body, counter) == 1;
            }
            _ => {}
        }
    }
    false
}

/// Reads the twin in place of the counter, and assigns both.
fn redirect(stmts: &mut Vec<Stmt>, counter: Var, twin: Var) {
    for mut stmt in std::mem::take(stmts) {
        stmt.blocks_mut().into_iter().for_each(|block| redirect(block, counter, twin));
        match &mut stmt {
            Stmt::Let { value: Value::Read(place), .. } if place.var.id == counter.id => {
                place.var.id = twin.id
            }
            Stmt::Assign { place, value, .. } if place.var.id == counter.id => {
                stmts.push(Stmt::Assign {
                    place: Place::whole(twin),
                    value: *value,
                    blend: Blend::Unneeded,
                });
            }
            _ => {}
        }
        stmts.push(stmt);
    }
}
