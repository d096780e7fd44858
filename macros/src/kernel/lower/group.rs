//! The phases of a group kernel, and the tiles that they yield.
//!
//! Within a phase an item works on copies of its own elements, which are loaded at its start and
//! stored at its end. A parameter that is written lives in a tile until the group is done, so that a
//! group that fails has changed nothing that it reads.

use std::mem::take;

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::spanned::Spanned;
use syn::{Expr, ExprMethodCall, Pat, PatIdent, Result};

use super::{Binding, Lowerer, Outcome, Position, PositionKind, TargetKind, bare, refuse};
use crate::kernel::generate::{cursor, domain};
use crate::kernel::hir::{Place, Shape, Stmt, Var, VarKind};

pub struct Groups {
    /// Three constant expressions.
    extents: [TokenStream; 3],
    group: Position,
    /// The extents of a group, and of the grid.
    sizes: [Var; 3],
    grid: [Var; 3],
    phase: Option<Phase>,
}

struct Phase {
    /// Variables before this one belong to the group.
    first_var: usize,
    in_group: Position,
    in_grid: Position,
    own: Vec<Own>,
    /// The tiles in which items read each other's elements.
    shared: Vec<usize>,
}

/// An item's copy of its element of a tile or a parameter.
struct Own {
    memory: Var,
    copy: Var,
    written: bool,
}

const ROW_MAJOR: &str = "(z * height + y) * width + x";

impl Lowerer<'_> {
    /// Makes this a group kernel, and gives the group's position.
    pub fn begin_groups(&mut self, extents: [TokenStream; 3]) -> Result<Position> {
        let (span, cursor, uniform) = (Span::call_site(), cursor(), domain(Shape::Uniform));
        let sizes = extents
            .each_ref()
            .map(|extent| self.constant(quote!(::core::convert::identity::<usize>(#extent)), span));
        let grid = [0usize, 1, 2].map(|axis| {
            self.given(Shape::Uniform, quote!(#cursor.extent::<#uniform>(#axis)), span)
        });
        let at = [0usize, 1, 2]
            .map(|axis| self.given(Shape::Uniform, quote!(#cursor.group::<#uniform>(#axis)), span));
        let counts = self.per_axis("(a + b - 1) / b", [grid, sizes, at])?;
        let group = self.position(PositionKind::Group, at, counts)?;
        self.groups = Some(Groups { extents, group: group.clone(), sizes, grid, phase: None });
        Ok(group)
    }

    fn per_axis(&mut self, source: &str, [a, b, c]: [[Var; 3]; 3]) -> Result<[Var; 3]> {
        let mut along = |axis: usize| {
            self.template(
                source,
                &[("a", a[axis]), ("b", b[axis]), ("c", c[axis])],
                Span::call_site(),
            )
        };
        Ok([along(0)?, along(1)?, along(2)?])
    }

    fn position(
        &mut self,
        kind: PositionKind,
        [x, y, z]: [Var; 3],
        [width, height, depth]: [Var; 3],
    ) -> Result<Position> {
        let operands = [("x", x), ("y", y), ("z", z), ("width", width), ("height", height)];
        let index = self.template(ROW_MAJOR, &operands, Span::call_site())?;
        Ok(Position { kind, fields: vec![x, y, z, index, width, height, depth] })
    }

    fn current_phase(&mut self) -> Option<&mut Phase> {
        self.groups.as_mut()?.phase.as_mut()
    }

    pub(super) fn in_phase(&self) -> bool {
        self.groups.as_ref().is_some_and(|groups| groups.phase.is_some())
    }

    pub(super) fn is_phase(&self, call: &ExprMethodCall) -> bool {
        call.method == "each"
            && matches!(
                self.lookup(&call.receiver),
                Some(Binding::Position(Position { kind: PositionKind::Group, .. }))
            )
    }

    pub(super) fn is_tile(&self, expr: &Expr) -> bool {
        matches!(bare(expr), Expr::MethodCall(call) if self.is_phase(call))
            || matches!(self.lookup(expr), Some(Binding::Tile { .. }))
    }

    pub(super) fn is_own_index(&self, index: &Expr) -> bool {
        matches!(
            self.lookup(index),
            Some(Binding::Position(Position { kind: PositionKind::InGroup, .. }))
        )
    }

    pub(super) fn item_in_phase(&mut self, name: &Expr) -> Result<Position> {
        self.current_phase().map_or_else(|| outside_phase(name), |phase| Ok(phase.in_grid.clone()))
    }

    /// The fields of an `Item` that the whole group shares.
    pub(super) fn grid_extent(&self, field: &syn::Member) -> Option<Var> {
        let syn::Member::Named(name) = field else { return None };
        let axis = ["width", "height", "depth"].iter().position(|extent| name == extent)?;
        Some(self.groups.as_ref()?.grid[axis].at(name.span()))
    }

    pub(super) fn check_atomic_use(&self, is_atomic: bool, name: &Expr) -> Result<()> {
        if is_atomic && self.groups.is_some() && !self.in_phase() {
            outside_phase(name)
        } else {
            Ok(())
        }
    }

    pub(super) fn check_owner(&mut self, var: Var, name: &Expr) -> Result<()> {
        if self.current_phase().is_some_and(|phase| var.id < phase.first_var) {
            return refuse(
                name,
                "every item of the group would write this at once; let the phase yield the values",
            );
        }
        Ok(())
    }

    /// The item's copy of its own element.
    pub(super) fn own(&mut self, memory: Var, written: bool, name: &Expr) -> Result<Var> {
        if self.in_phase() {
            Ok(self.own_copy(memory, written).at(name.span()))
        } else {
            outside_phase(name)
        }
    }

    fn own_copy(&mut self, memory: Var, written: bool) -> Var {
        let fresh = self.var(VarKind::Mutable, Shape::Varying, memory.span);
        self.body.vars[fresh.id].name = self.body.vars[memory.id].name.clone();
        self.alike(fresh, memory);
        let own = &mut self.current_phase().expect("a phase is open").own;
        let known = own.iter().position(|own| own.memory.id == memory.id).unwrap_or_else(|| {
            own.push(Own { memory, copy: fresh, written });
            own.len() - 1
        });
        own[known].written |= written;
        own[known].copy
    }

    /// Notes that the tile is read at other items' positions.
    pub(super) fn share(&mut self, tile: Var) -> Var {
        self.body.vars[tile.id].kind = VarKind::Tile { shared: true };
        self.current_phase().into_iter().for_each(|phase| phase.shared.push(tile.id));
        tile
    }

    /// A position in row-major order, or `[x, y]` or `[x, y, z]`.
    pub(super) fn tile_index(&mut self, tile: Var, index: &Expr) -> Result<Var> {
        self.share(tile);
        let Expr::Array(coordinates) = bare(index) else { return self.index(index) };
        let (span, [width, height, _]) =
            (index.span(), self.groups.as_ref().expect("only groups have tiles").sizes);
        let (x, y, z) = match coordinates
            .elems
            .iter()
            .map(|at| self.index(at))
            .collect::<Result<Vec<_>>>()?[..]
        {
            [x, y] => (x, y, self.constant(quote!(0usize), span)),
            [x, y, z] => (x, y, z),
            _ => return refuse(index, "expected `[x, y]` or `[x, y, z]`"),
        };
        let source = format!(
            r#"{{ assert!(x < width && y < height, "[{{x}}, {{y}}] is outside the group"); {ROW_MAJOR} }}"#
        );
        self.template(
            &source,
            &[("x", x), ("y", y), ("z", z), ("width", width), ("height", height)],
            span,
        )
    }

    pub fn new_tile(&mut self, name: &str, span: Span) -> Var {
        let var = self.var(VarKind::Tile { shared: false }, Shape::Uniform, span);
        self.body.vars[var.id].name = name.into();
        let extents = &self.groups.as_ref().expect("only groups have tiles").extents;
        self.push(Stmt::Tile { var, extents: quote!(#({ #extents }),*) });
        var
    }

    pub(super) fn declare_tile(&mut self, name: &PatIdent, source: &Expr) -> Result<()> {
        let var = self.new_tile(&name.ident.to_string(), name.span());
        self.fill_tile(var, source)?;
        self.bind(&name.ident, Binding::Tile { var, mutable: name.mutability.is_some() });
        Ok(())
    }

    pub(super) fn fill_tile(&mut self, tile: Var, source: &Expr) -> Result<()> {
        match (bare(source), self.lookup(source)) {
            _ if self.in_phase() => {
                refuse(source, "a phase cannot hold another, nor copy a whole tile")
            }
            (Expr::MethodCall(call), _) if self.is_phase(call) => self.each(call, Some(tile)),
            (_, Some(Binding::Tile { var, .. })) => self.copy_own(var, tile),
            _ => refuse(source, "expected `group.each(..)` or another tile"),
        }
    }

    pub(super) fn phase_alone(&mut self, call: &ExprMethodCall) -> Result<Outcome> {
        if self.in_phase() {
            return refuse(call, "a phase cannot hold another");
        }
        self.each(call, None).map(|()| Outcome::Unit)
    }

    fn each(&mut self, call: &ExprMethodCall, tile: Option<Var>) -> Result<()> {
        let closure = match call.args.iter().map(bare).collect::<Vec<_>>()[..] {
            [Expr::Closure(closure)] if closure.inputs.len() == 1 => closure,
            _ => return refuse(call, "write a phase as `group.each(|t| ..)`"),
        };
        let mut staging = None;
        let stmts = self.phase(call, |this| {
            let in_group = this.current_phase().expect("a phase is open").in_group.clone();
            this.bind_position(
                closure.inputs.first().map_or(&Pat::Verbatim(quote!(_)), |pat| pat),
                in_group,
            )?;
            let outcome = this
                .target(None, TargetKind::Body, closure.span(), |this| this.expr(&closure.body))?;
            let Some(mut tile) = tile else { return Ok(None) };
            // Others may have yet to read what this item would overwrite.
            if this.current_phase().is_some_and(|phase| phase.shared.contains(&tile.id)) {
                let (declaration, spare) =
                    this.apart(|this| Ok(this.new_tile("next", tile.span)))?;
                (staging, tile) = (Some((declaration, spare)), spare);
            }
            Ok(Some((tile, this.materialise(outcome, closure.body.span()))))
        })?;
        let (declaration, spare) = staging.unzip();
        self.body.stmts.extend(declaration.into_iter().flatten().chain([stmts]));
        spare.zip(tile).map_or(Ok(()), |(spare, tile)| self.copy_own(spare, tile))
    }

    /// A phase in which each item copies its element of a tile or parameter to another.
    pub fn copy_own(&mut self, from: Var, to: Var) -> Result<()> {
        self.fill_own(to, |this| {
            let copy = this.own_copy(from, false);
            this.read_place(Place::whole(copy))
        })
    }

    pub fn fill_own(&mut self, to: Var, value: impl FnOnce(&mut Self) -> Var) -> Result<()> {
        let phase = self.phase(to, |this| Ok(Some((to, value(this)))))?;
        self.push(phase);
        Ok(())
    }

    /// `lower` gives the value that each item yields, and where it goes.
    fn phase(
        &mut self,
        source: impl ToTokens,
        lower: impl FnOnce(&mut Self) -> Result<Option<(Var, Var)>>,
    ) -> Result<Stmt> {
        let (stmts, ()) = self.apart(|this| {
            this.open_phase()?;
            let (body, yielded) = this.apart(lower)?;
            let Phase { own, shared, .. } = take(&mut this.groups.as_mut().expect("it is a group kernel").phase).expect("a phase is open");
            for &Own { memory, copy, written } in &own {
                if written && shared.contains(&memory.id) {
                    return refuse(source, "this phase writes a tile whose other elements it reads; assign the tile a new `group.each(..)` instead");
                }
                let span = this.span_in(memory);
                let init = Some(this.given(Shape::Varying, quote!(unsafe { __k::load_own::<__E, _, _>(#memory, #span) }), memory.span));
                this.push(Stmt::Declare { var: copy, ty: None, init });
            }
            this.body.stmts.extend(body);
            for Own { memory, copy, .. } in own.into_iter().filter(|own| own.written) {
                let value = this.read_place(Place::whole(copy));
                this.store_own(memory, this.span_in(memory), value);
            }
            yielded.into_iter().for_each(|(memory, value)| this.store_own(memory, this.span_in(memory), value));
            Ok(())
        })?;
        Ok(Stmt::Phase(stmts))
    }

    fn open_phase(&mut self) -> Result<()> {
        let (span, cursor, uniform) = (Span::call_site(), cursor(), domain(Shape::Uniform));
        let first_var = self.body.vars.len();
        let Groups { group, sizes, grid, .. } = self.groups.as_ref().expect("it is a group kernel");
        let (group, sizes, grid) = ([0, 1, 2].map(|axis| group.fields[axis]), *sizes, *grid);
        let mut at = [0usize, 1, 2].map(|axis| {
            self.given(Shape::Uniform, quote!(#cursor.in_group::<#uniform>(#axis)), span)
        });
        let first = at[0];
        at[0] = self.given(Shape::Index, quote!(<__E as __k::Exec>::consecutive(#first)), span);
        let global = self.per_axis("a * b + c", [group, sizes, at])?;
        let in_group = self.position(PositionKind::InGroup, at, sizes)?;
        let in_grid = self.position(PositionKind::InGrid, global, grid)?;
        let phase = Phase { first_var, in_group, in_grid, own: Vec::new(), shared: Vec::new() };
        self.groups.as_mut().expect("it is a group kernel").phase = Some(phase);
        Ok(())
    }

    fn span_in(&self, memory: Var) -> TokenStream {
        let cursor = cursor();
        match self.body.vars[memory.id].kind {
            VarKind::Tile { .. } => quote!(#cursor.in_tile::<__E>()),
            _ => quote!(#cursor.own()),
        }
    }

    pub fn store_own(&mut self, memory: Var, span: TokenStream, value: Var) {
        self.alike(memory, value);
        let value = self.widen(value, Shape::Varying);
        self.push(Stmt::Verbatim(
            quote!(unsafe { __k::store_own::<__E, _, _>(#memory, #span, #value) };),
        ));
    }
}

fn outside_phase<T>(name: &Expr) -> Result<T> {
    refuse(name, "this belongs to one item; use it inside `group.each(|t| ..)`")
}
