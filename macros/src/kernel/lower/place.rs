//! Names, fields and indexing, to read and to write.

use proc_macro2::Span;
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, Ident, Lit, Member, Result, parse_quote};

use super::pattern::Parts;
use super::{
    Binding, Lowerer, MemoryKind, POSITION_FIELDS, Position, PositionKind, Writable, bare, refuse,
};
use crate::kernel::generate::domain;
use crate::kernel::hir::{Effect, Holds, Place, Shape, Step, Value, Var, VarKind};

/// Where an assignment goes.
#[derive(Clone)]
pub enum Target {
    Variable(Place),
    /// Part of an element of a row, which is read, changed and written whole.
    Row {
        memory: Var,
        index: Var,
        steps: Vec<Step>,
    },
}

impl Target {
    pub(super) fn then(mut self, more: impl IntoIterator<Item = Step>) -> Self {
        let (Self::Variable(Place { steps, .. }) | Self::Row { steps, .. }) = &mut self;
        steps.extend(more);
        self
    }

    /// Only different fields, and different literal indexes, are known to be apart.
    pub(super) fn may_overlap(&self, other: &Self) -> bool {
        let (Self::Variable(Place { var: a, steps: to_a })
        | Self::Row { memory: a, steps: to_a, .. }) = self;
        let (Self::Variable(Place { var: b, steps: to_b })
        | Self::Row { memory: b, steps: to_b, .. }) = other;
        let apart = |steps: (&Step, &Step)| match steps {
            (Step::Field(a), Step::Field(b)) => {
                a.to_token_stream().to_string() != b.to_token_stream().to_string()
            }
            (Step::Nth(a), Step::Nth(b)) => a.index != b.index,
            _ => false,
        };
        a.id == b.id && !to_a.iter().zip(to_b).any(apart)
    }
}

pub enum Projection<'e> {
    Field(&'e Member),
    Index(&'e Expr),
}

/// Takes `root.a[i].b` apart.
pub fn project(expr: &Expr) -> (&Expr, Vec<Projection<'_>>) {
    let (base, last) = match bare(expr) {
        Expr::Field(field) => (&field.base, Projection::Field(&field.member)),
        Expr::Index(index) => (&index.expr, Projection::Index(&index.index)),
        root => return (root, Vec::new()),
    };
    let (root, mut projections) = project(base);
    projections.push(last);
    (root, projections)
}

impl Lowerer<'_> {
    pub(super) fn read(&mut self, expr: &Expr) -> Result<Var> {
        let (root, projections) = project(expr);
        if let (Some(Binding::ItemInPhase), [Projection::Field(member)]) =
            (self.lookup(root), &projections[..])
            && let Some(extent) = self.grid_extent(member)
        {
            return Ok(extent);
        }
        let (span, binding) = (root.span(), self.resolve(root)?);
        let (var, rest) = match (binding, &projections[..]) {
            (Some(Binding::Value { var, .. }), all) => (var.at(span), all),
            (Some(Binding::Alias(target)), all) => {
                let steps = self.steps(all)?;
                return Ok(self.read_target(&target.then(steps)));
            }
            (Some(Binding::Position(position)), [Projection::Field(member), rest @ ..]) => {
                (position.field(member)?, rest)
            }
            (Some(Binding::Position(position)), all) => (self.position_value(&position, span), all),
            (Some(Binding::Tile { var, .. }), [Projection::Index(index), rest @ ..]) => {
                if self.is_own_index(index) {
                    (self.own(var, false, root)?, rest)
                } else {
                    let index = self.tile_index(var, index)?;
                    self.load(var, index, rest, span)?
                }
            }
            (
                Some(Binding::Memory { var, kind: MemoryKind::Slice | MemoryKind::SliceMut }),
                [Projection::Index(index), rest @ ..],
            ) => {
                let index = self.index(index)?;
                self.load(var.at(span), index, rest, span)?
            }
            (Some(Binding::Memory { kind, .. }), _) => return refuse(expr, kind.usage()),
            (Some(_), _) => return refuse(expr, "index this, as in `tile[t]` or `tile[i]`"),
            (None, [Projection::Index(index), rest @ ..])
                if is_constant(root) && self.nth(index).is_none() =>
            {
                let (table, index) = (self.table(root), self.index(index)?);
                self.load(table, index, rest, span)?
            }
            (None, all) if let Expr::Path(path) = root => (self.named_constant(path, span), all),
            (None, [Projection::Index(index), rest @ ..]) if is_constant(root) => {
                (self.unknown_constant(quote_spanned!(span=> const { #root[#index] }), span), rest)
            }
            (None, all) => (self.value(root)?, all),
        };
        let steps = self.steps(rest)?;
        Ok(self.read_place(Place { var, steps }))
    }

    /// What a root names, with the parameters of a group kernel as the current phase sees them.
    pub(super) fn resolve(&mut self, root: &Expr) -> Result<Option<Binding>> {
        Ok(match self.lookup(root) {
            Some(Binding::OwnElement { memory, written }) => {
                let access = if written { Writable::Reference } else { Writable::No };
                Some(Binding::Value { var: self.own(memory, false, root)?, access })
            }
            Some(Binding::ItemInPhase) => Some(Binding::Position(self.item_in_phase(root)?)),
            other => other,
        })
    }

    /// A temporary that holds what the place does now.
    pub fn read_place(&mut self, place: Place) -> Var {
        let kind = &mut self.body.vars[place.var.id].kind;
        if *kind == VarKind::Temporary && place.indexes().next().is_some() {
            *kind = VarKind::Indexed;
        }
        if *kind != VarKind::Mutable && place.steps.is_empty() {
            return place.var;
        }
        let span = place.var.span;
        self.define(Value::Read(place), span)
    }

    fn load<'p, 'e>(
        &mut self,
        memory: Var,
        index: Var,
        rest: &'p [Projection<'e>],
        span: Span,
    ) -> Result<(Var, &'p [Projection<'e>])> {
        let (inner, rest) = match rest {
            [Projection::Index(inner), rest @ ..] => (Some(self.index(inner)?), rest),
            _ => (None, rest),
        };
        Ok((self.define(Value::Load { memory, index, inner }, span), rest))
    }

    pub(super) fn table(&mut self, constant: &Expr) -> Var {
        let (span, uniform) = (constant.span(), domain(Shape::Uniform));
        let table = quote_spanned!(span=> __k::table::<#uniform, _>(&#constant[..]));
        let table = self.given_memory(Shape::Uniform, table, span);
        self.set_holds(table, Holds::Anything)
    }

    /// A memory or an array.
    pub(super) fn indexable(&mut self, expr: &Expr) -> Result<Var> {
        match self.lookup(expr) {
            Some(Binding::Memory { var, .. }) => Ok(var.at(expr.span())),
            Some(Binding::Tile { var, .. }) => Ok(self.share(var)),
            None if is_constant(bare(expr)) => Ok(self.table(bare(expr))),
            _ => self.value(expr),
        }
    }

    pub(super) fn element_of(&mut self, source: Var, index: Var, span: Span) -> Var {
        match self.body.vars[source.id].kind {
            VarKind::Memory | VarKind::Tile { .. } => {
                self.define(Value::Load { memory: source, index, inner: None }, span)
            }
            _ => self.read_place(Place { var: source, steps: vec![Step::Index(index)] }),
        }
    }

    pub(super) fn index(&mut self, index: &Expr) -> Result<Var> {
        if let Expr::Range(range) = bare(index) {
            return refuse(
                range,
                "a kernel cannot take part of a slice; add the offset to each index",
            );
        }
        let value = self.value(index)?;
        Ok(self.ascribe(value, &parse_quote!(usize)))
    }

    /// An index that the compiler can check, as it can if no length is generic.
    fn nth(&self, index: &Expr) -> Option<syn::Index> {
        match bare(index) {
            Expr::Lit(syn::ExprLit { lit: Lit::Int(index), .. })
                if self.function.generics.params.is_empty() =>
            {
                Some(syn::Index { index: index.base10_parse().ok()?, span: index.span() })
            }
            _ => None,
        }
    }

    fn steps(&mut self, projections: &[Projection<'_>]) -> Result<Vec<Step>> {
        let step = |projection: &Projection<'_>| match *projection {
            Projection::Field(member) => Ok(Step::Field(member.clone())),
            Projection::Index(index) => self
                .nth(index)
                .map_or_else(|| self.index(index).map(Step::Index), |nth| Ok(Step::Nth(nth))),
        };
        projections.iter().map(step).collect()
    }

    pub(super) fn position_value(&mut self, position: &Position, span: Span) -> Var {
        let path = if position.kind == PositionKind::Group {
            parse_quote!(__k::Group)
        } else {
            parse_quote!(__k::Item)
        };
        let members = POSITION_FIELDS.map(|name| Member::Named(Ident::new(name, span)));
        let fields = members.into_iter().zip(position.fields.iter().copied()).collect();
        self.define(Value::Struct { path, fields, rest: None }, span)
    }

    pub(super) fn assignment(&mut self, left: &Expr, right: &Expr) -> Result<()> {
        if let Some(Binding::Tile { var, mutable }) = self.lookup(left) {
            return if mutable {
                self.fill_tile(var, right)
            } else {
                refuse(left, "declare this with `let mut`")
            };
        }
        if self.names_reference(left) {
            return refuse(
                left,
                "a kernel cannot point a `&mut` elsewhere; write `*` before it to assign its value",
            );
        }
        self.refuse_reference(right)?;
        let value = self.parts(right)?;
        self.assign_parts(left, value)
    }

    fn assign_parts(&mut self, left: &Expr, value: Parts) -> Result<()> {
        match (bare(left), value) {
            (Expr::Infer(_), _) => Ok(()),
            (Expr::Tuple(tuple), Parts::Tuple(parts, _)) if tuple.elems.len() == parts.len() => {
                tuple
                    .elems
                    .iter()
                    .zip(parts)
                    .try_for_each(|(left, part)| self.assign_parts(left, part))
            }
            (
                Expr::Tuple(syn::ExprTuple { elems, .. })
                | Expr::Array(syn::ExprArray { elems, .. }),
                value,
            ) => {
                let (whole, holes) = (self.join(value), elems.iter().map(|_| quote!(_)));
                let is_array = matches!(bare(left), Expr::Array(_));
                let arms = if is_array {
                    quote!([#(#holes),*] => {})
                } else {
                    quote!((#(#holes,)*) => {})
                };
                self.push(crate::kernel::hir::Stmt::Patterns { value: whole, arms });
                elems.iter().enumerate().try_for_each(|(index, left)| {
                    let step =
                        if is_array { Step::Nth(index.into()) } else { Step::Field(index.into()) };
                    let part = self.read_place(Place { var: whole, steps: vec![step] });
                    self.assign_parts(left, Parts::One(part))
                })
            }
            (_, value) => {
                let (value, target) = (self.join(value), self.place_to_write(left)?);
                self.write_target(target, value);
                Ok(())
            }
        }
    }

    pub(super) fn place_to_write(&mut self, expr: &Expr) -> Result<Target> {
        let (root, projections) = project(expr);
        let (var, rest) = match (self.lookup(root), &projections[..]) {
            (Some(Binding::Alias(target)), all) => {
                if let Target::Variable(place) = &target {
                    self.check_owner(place.var, root)?;
                }
                return Ok(target.then(self.steps(all)?));
            }
            (Some(Binding::Value { var, access: Writable::Yes | Writable::Reference }), all) => {
                self.check_owner(var, root)?;
                (var, all)
            }
            (Some(Binding::OwnElement { memory, written: true }), all) => {
                (self.own(memory, true, root)?, all)
            }
            (Some(Binding::Tile { var, mutable: true }), [Projection::Index(index), rest @ ..])
                if self.is_own_index(index) =>
            {
                (self.own(var, true, root)?, rest)
            }
            (Some(Binding::Tile { mutable: true, .. }), _) => {
                return refuse(
                    expr,
                    "an item may write only its own element, `tile[t]`; or assign a new `group.each(..)`",
                );
            }
            (
                Some(Binding::Memory { var, kind: MemoryKind::SliceMut }),
                [Projection::Index(index), rest @ ..],
            ) => {
                return Ok(Target::Row {
                    memory: var.at(root.span()),
                    index: self.index(index)?,
                    steps: self.steps(rest)?,
                });
            }
            (Some(Binding::Memory { kind, .. }), _) => return refuse(expr, kind.usage()),
            _ => return refuse(expr, format!("`{}` is not mutable", root.to_token_stream())),
        };
        Ok(Target::Variable(Place { var: var.at(root.span()), steps: self.steps(rest)? }))
    }

    pub(super) fn read_target(&mut self, target: &Target) -> Var {
        match target {
            Target::Variable(place) => self.read_place(place.clone()),
            Target::Row { memory, index, steps } => {
                let var = self.element_of(*memory, *index, memory.span);
                self.read_place(Place { var, steps: steps.clone() })
            }
        }
    }

    pub(super) fn write_target(&mut self, target: Target, mut value: Var) {
        match target {
            Target::Variable(place) => self.assign(place, value),
            Target::Row { memory, index, steps } => {
                if !steps.is_empty() {
                    let old = self.element_of(memory, index, memory.span);
                    let var = self.variable("element", Some(old), None, memory.span);
                    self.assign(Place { var, steps }, value);
                    value = self.read_place(Place::whole(var));
                }
                self.define(
                    Value::Effect { effect: Effect::Store, memory, index, operands: vec![value] },
                    memory.span,
                );
            }
        }
    }
}

/// For what is not a local name.
pub fn is_constant(expr: &Expr) -> bool {
    matches!(
        expr,
        Expr::Path(_) | Expr::Const(_) | Expr::Lit(syn::ExprLit { lit: Lit::ByteStr(_), .. })
    )
}

impl MemoryKind {
    pub(super) fn usage(self) -> &'static str {
        match self {
            Self::Slice => {
                "a kernel can read this slice by index, loop over it with `for`, or pass it to a helper"
            }
            Self::SliceMut => "a kernel can index this row, loop over it, or pass it to a helper",
            Self::Scatter => "write a `Scatter` with `.set(index, value)`",
            Self::Tally => "add to a `Tally` with `.add(index, value)`",
            Self::Atomics => "use an atomic as in `counters[i].fetch_add(1, Ordering::Relaxed)`",
        }
    }
}
