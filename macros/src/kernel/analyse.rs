//! Finds the shape of each variable, the assignments that must blend, and the jumps that must park.
//!
//! A region is an arm of an `if`, or a scope. It is divergent if some lanes may be waiting for its
//! end while others run it. An assignment spares those lanes only if they can go on to read the
//! variable; if none can, a loop counter stays uniform even in a loop that lanes leave one by one.

use std::mem::take;

use super::hir::{Argument, Blend, Body, Label, Shape, Spacing, Stmt, Test, Value, Var};

pub fn analyse(body: &mut Body, is_group: bool) {
    super::counters::split_counters(body);
    let mut stmts = take(&mut body.stmts);
    let mut liveness = Liveness::new(body.vars.len());
    liveness.visit(&mut stmts);
    let mut shapes = Shapes {
        body,
        liveness,
        regions: Vec::new(),
        next_region: 0,
        changed: true,
        per_item: !is_group,
    };
    while take(&mut shapes.changed) {
        shapes.next_region = 0;
        shapes.visit(&mut stmts);
    }
    body.stmts = stmts;
}

/// Positions count statements in source order. Regions are numbered as they begin.
struct Liveness {
    position: usize,
    /// The regions that are open, each with whether it repeats.
    open: Vec<(usize, bool)>,
    region_ends: Vec<usize>,
    /// For each variable, how many regions were open at its declaration.
    depths: Vec<usize>,
    last_reads: Vec<usize>,
    /// For each variable, the last loop that reads it and began after its declaration.
    last_loops: Vec<Option<usize>>,
    unassigned: Vec<bool>,
}

impl Liveness {
    fn new(vars: usize) -> Self {
        Self {
            position: 0,
            open: Vec::new(),
            region_ends: Vec::new(),
            depths: vec![0; vars],
            last_reads: vec![0; vars],
            last_loops: vec![None; vars],
            unassigned: vec![false; vars],
        }
    }

    fn visit(&mut self, stmts: &mut [Stmt]) {
        for stmt in stmts {
            self.position += 1;
            for var in stmt.operands() {
                self.last_reads[var.id] = self.position;
                self.last_loops[var.id] = self.outermost_loop(var).or(self.last_loops[var.id]);
            }
            match stmt {
                Stmt::Declare { var, init, .. } => {
                    (self.depths[var.id], self.unassigned[var.id]) =
                        (self.open.len(), init.is_none());
                }
                Stmt::Assign { place, blend, .. } => {
                    let first = take(&mut self.unassigned[place.var.id]);
                    if first && place.steps.is_empty() && self.outermost_loop(place.var).is_none() {
                        *blend = Blend::First;
                    }
                }
                Stmt::If { then, otherwise, .. } => {
                    self.region(then, false);
                    self.region(otherwise, false);
                }
                Stmt::Scope { repeats, body, .. } => self.region(body, *repeats),
                Stmt::Phase(body) => self.visit(body),
                _ => {}
            }
        }
    }

    fn region(&mut self, stmts: &mut [Stmt], repeats: bool) {
        let region = self.region_ends.len();
        self.region_ends.push(0);
        self.open.push((region, repeats));
        self.visit(stmts);
        self.open.pop();
        self.position += 1;
        self.region_ends[region] = self.position;
    }

    fn outermost_loop(&self, var: Var) -> Option<usize> {
        self.open
            .iter()
            .skip(self.depths[var.id])
            .find(|(_, repeats)| *repeats)
            .map(|(region, _)| *region)
    }

    /// What a loop reads, its next round can read again.
    fn is_read_after(&self, var: Var, region: usize) -> bool {
        let in_loop = self.last_loops[var.id].map_or(0, |around| self.region_ends[around]);
        self.last_reads[var.id].max(in_loop) > self.region_ends[region]
    }
}

#[derive(Clone, Copy)]
struct Region {
    number: usize,
    label: Option<Label>,
    repeats: bool,
    divergent: bool,
}

/// Shapes only rise and regions only turn divergent, so repeating the pass ends.
struct Shapes<'a> {
    body: &'a mut Body,
    liveness: Liveness,
    regions: Vec<Region>,
    next_region: usize,
    changed: bool,
    per_item: bool,
}

impl Shapes<'_> {
    fn visit(&mut self, stmts: &mut [Stmt]) {
        for stmt in stmts {
            match stmt {
                Stmt::Let { var, value, .. } => self.define(*var, value),
                Stmt::Declare { var, init, .. } => self.raise(*var, self.body.join(*init)),
                Stmt::Assign { place, value, blend } => {
                    let mut shape = self.body.join([place.var, *value]);
                    let around = &self.regions[self.liveness.depths[place.var.id]..];
                    let mut divergent = around.iter().filter(|region| region.divergent);
                    // An index stays evenly spaced only if most warps agree on what is done to it.
                    if shape == Shape::Index && divergent.clone().any(|region| region.repeats) {
                        shape = Shape::Varying;
                    }
                    if *blend != Blend::First
                        && divergent
                            .any(|region| self.liveness.is_read_after(place.var, region.number))
                    {
                        *blend = Blend::Needed;
                        if shape == Shape::Uniform {
                            shape = Shape::Varying;
                        }
                    }
                    if self.body.join(place.indexes()) != Shape::Uniform {
                        shape = Shape::Varying;
                    }
                    self.raise(place.var, shape);
                }
                Stmt::If { test, then, otherwise, .. } => {
                    let divergent = matches!(test, Test::Value(test) if self.body.shape(*test) != Shape::Uniform);
                    self.region(then, None, false, divergent);
                    self.region(otherwise, None, false, divergent);
                }
                Stmt::Scope { label, repeats, body, .. } => {
                    self.region(body, Some(*label), *repeats, self.body.divergent[*label]);
                }
                Stmt::Break { label, parks } => {
                    let mut crossed =
                        self.regions.iter().rev().take_while(|region| region.label != Some(*label));
                    if !*parks && crossed.any(|region| region.divergent) {
                        (*parks, self.body.divergent[*label], self.changed) = (true, true, true);
                    }
                }
                Stmt::Phase(body) => {
                    self.per_item = true;
                    self.visit(body);
                    self.per_item = false;
                }
                _ => {}
            }
        }
    }

    fn define(&mut self, var: Var, value: &Value) {
        let (domain, shape) = self.body.shapes_of(value, self.per_item);
        self.raise(var, shape);
        if let Value::Call { args, .. } = value {
            args.iter().filter_map(|arg| arg.lent()).for_each(|lent| self.raise(lent, domain));
        }
    }

    fn region(&mut self, stmts: &mut [Stmt], label: Option<Label>, repeats: bool, divergent: bool) {
        self.regions.push(Region { number: self.next_region, label, repeats, divergent });
        self.next_region += 1;
        self.visit(stmts);
        self.regions.pop();
    }

    fn raise(&mut self, var: Var, shape: Shape) {
        let current = &mut self.body.vars[var.id].shape;
        self.changed |= shape > *current;
        *current = shape.max(*current);
    }
}

impl Body {
    /// The domain in which a value is computed, and the shape that it then has.
    ///
    /// `per_item` is false only between the phases of a group, where an effect happens once.
    pub fn shapes_of(&self, value: &Value, per_item: bool) -> (Shape, Shape) {
        let joined = self.join(value.operands());
        let dense = if joined == Shape::Uniform { joined } else { Shape::Varying };
        let effectful = if per_item { Shape::Varying } else { Shape::Uniform };
        match value {
            Value::Op { spacing, .. } | Value::Operator { spacing, .. } => match spacing {
                Spacing::Keeps => (joined, joined),
                Spacing::Uses => (joined, dense),
                Spacing::Divides => {
                    (self.shape(value.operands()[1]).max(joined.min(Shape::Index)), joined)
                }
                Spacing::Ignores => (dense, dense),
            },
            Value::Load { .. } => (dense, dense),
            Value::Read(place) if self.join(place.indexes()) != Shape::Uniform => (dense, dense),
            Value::Select { then, otherwise, test } => {
                let arms = self.join([*then, *otherwise]);
                let shape = if arms == Shape::Index || self.shape(*test) == Shape::Uniform {
                    arms
                } else {
                    dense
                };
                (shape, shape)
            }
            Value::Effect { .. } => (effectful, effectful),
            Value::Call { callee, args } => {
                let writes = args.iter().any(|arg| matches!(arg, Argument::Written { .. }));
                let executor = if writes { effectful } else { dense };
                (executor, executor.min(Shape::Index).max(self.join(callee.numeric())))
            }
            _ => (joined, joined),
        }
    }
}
