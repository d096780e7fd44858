//! `let`, `match` and their patterns.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{Arm, Expr, Local, Member, Pat, PatIdent, RangeLimits, Result};

use super::place::Target;
use super::{Binding, Lowerer, Outcome, POSITION_FIELDS, Position, Writable, bare, refuse};
use crate::kernel::hir::{Place, Spacing, Step, Stmt, Test, Value, Var};

/// A value, or a tuple that has not been built, whose parts keep their own shapes.
#[derive(Clone)]
pub enum Parts {
    One(Var),
    Tuple(Vec<Parts>, Span),
    /// A `&mut`.
    Borrow(Target),
}

impl Parts {
    fn borrows(&self) -> bool {
        match self {
            Self::One(_) => false,
            Self::Tuple(parts, _) => parts.iter().any(Self::borrows),
            Self::Borrow(_) => true,
        }
    }
}

/// Whether a name in a pattern means a constant.
fn is_constant(name: &PatIdent) -> bool {
    name.subpat.is_none()
        && name.mutability.is_none()
        && name.ident.to_string().starts_with(char::is_uppercase)
}

/// The pattern as the compiler is to check it against a value.
fn checkable(pat: &Pat) -> Pat {
    struct Strip;
    impl VisitMut for Strip {
        fn visit_field_pat_mut(&mut self, field: &mut syn::FieldPat) {
            field.colon_token.get_or_insert_default();
            self.visit_pat_mut(&mut field.pat);
        }

        fn visit_pat_mut(&mut self, pat: &mut Pat) {
            match pat {
                Pat::Reference(inner) => *pat = checkable(&inner.pat),
                // This is an error if the name is a constant's, which would otherwise match anything.
                Pat::Ident(name) if name.subpat.is_none() && !is_constant(name) => {
                    name.subpat = Some((Default::default(), Box::new(syn::parse_quote!(_))));
                }
                Pat::Guard(guarded) => {
                    *guarded.guard = syn::parse_quote!(false);
                    self.visit_pat_mut(&mut guarded.pat);
                }
                _ => visit_mut::visit_pat_mut(self, pat),
            }
        }
    }
    let mut pat = pat.clone();
    Strip.visit_pat_mut(&mut pat);
    pat
}

impl Lowerer<'_> {
    pub(super) fn local(&mut self, local: &Local) -> Result<()> {
        let (pat, ty) = match &local.pat {
            Pat::Type(typed) => (&*typed.pat, Some(&*typed.ty)),
            pat => (pat, None),
        };
        let Some(init) = &local.init else {
            let Pat::Ident(name) = pat else {
                return refuse(pat, "give these variables their values here");
            };
            let var = self.variable(&name.ident.to_string(), None, ty, name.span());
            self.deferred.push(var.id);
            self.bind(&name.ident, Binding::Value { var, access: Writable::Yes });
            return Ok(());
        };
        if let Some((keyword, _)) = &init.diverge {
            return refuse(keyword, "a kernel has no `let … else`; use `match`");
        }
        match (self.lookup(&init.expr), pat) {
            (_, Pat::Ident(name)) if self.is_tile(&init.expr) => {
                self.declare_tile(name, &init.expr)
            }
            (Some(binding @ Binding::Memory { .. }), Pat::Ident(name)) => {
                self.bind(&name.ident, binding);
                Ok(())
            }
            _ if self.is_tile(&init.expr) => {
                refuse(pat, "give the tile one name, and take its elements apart")
            }
            (Some(Binding::Position(position)), _) => self.bind_position(pat, position),
            _ => {
                let value = match ty {
                    Some(ty) if self.borrowed(&init.expr).is_none() => {
                        Parts::One(self.value(&init.expr).map(|value| self.ascribe(value, ty))?)
                    }
                    _ => self.parts(&init.expr)?,
                };
                self.bind_parts(pat, value)
            }
        }
    }

    pub(super) fn parts(&mut self, expr: &Expr) -> Result<Parts> {
        if let Some(place) = self.borrowed(expr) {
            return self.place_to_write(place).map(Parts::Borrow);
        }
        match bare(expr) {
            Expr::Tuple(tuple) if !tuple.elems.is_empty() => Ok(Parts::Tuple(
                tuple.elems.iter().map(|part| self.parts(part)).collect::<Result<_>>()?,
                tuple.span(),
            )),
            _ => self.value(expr).map(Parts::One),
        }
    }

    pub(super) fn join(&mut self, parts: Parts) -> Var {
        match parts {
            Parts::One(var) => var,
            Parts::Borrow(target) => self.read_target(&target),
            Parts::Tuple(parts, span) => {
                let parts = parts.into_iter().map(|part| self.join(part)).collect();
                self.define(Value::Tuple(parts), span)
            }
        }
    }

    pub(super) fn bind_parts(&mut self, pat: &Pat, parts: Parts) -> Result<()> {
        match (pat, parts) {
            (Pat::Tuple(tuple), Parts::Tuple(parts, _))
                if tuple.elems.len() == parts.len()
                    && !tuple.elems.iter().any(|pat| matches!(pat, Pat::Rest(_))) =>
            {
                tuple.elems.iter().zip(parts).try_for_each(|(pat, part)| self.bind_parts(pat, part))
            }
            (_, Parts::Borrow(target)) => self.bind_alias(pat, target),
            (_, parts) if parts.borrows() => {
                refuse(pat, "name each part of this tuple, since one is a `&mut`")
            }
            (_, parts) => {
                let value = self.join(parts);
                self.bind_value(pat, value)
            }
        }
    }

    /// Binds a pattern that must match.
    pub fn bind_value(&mut self, pat: &Pat, value: Var) -> Result<()> {
        let checkable = checkable(pat);
        let is_name = |name: &PatIdent| {
            name.subpat.as_ref().is_none_or(|(_, inner)| matches!(**inner, Pat::Wild(_)))
        };
        if !matches!(&checkable, Pat::Wild(_))
            && !matches!(&checkable, Pat::Ident(name) if is_name(name))
        {
            self.push(Stmt::Patterns { value, arms: quote!(#checkable => {}) });
        }
        self.destructure(pat, value, false).map(drop)
    }

    pub fn bind_position(&mut self, pat: &Pat, position: Position) -> Result<()> {
        match pat {
            Pat::Ident(name) if name.mutability.is_none() => {
                self.bind(&name.ident, Binding::Position(position))
            }
            Pat::Type(typed) => return self.bind_position(&typed.pat, position),
            Pat::Wild(_) => {}
            Pat::Struct(fields) => {
                for field in &fields.fields {
                    let value = position.field(&field.member)?;
                    self.bind_value(&field.pat, value)?;
                }
            }
            _ => {
                let value = self.position_value(&position, pat.span());
                self.bind_value(pat, value)?;
            }
        }
        Ok(())
    }

    /// Binds the pattern's names, and gives the test of whether it matches unless it always does.
    fn destructure(&mut self, pat: &Pat, value: Var, refutable: bool) -> Result<Option<Var>> {
        let span = pat.span();
        let (parts, combine): (Subpatterns<'_>, _) = match pat {
            Pat::Wild(_) | Pat::Rest(_) => return Ok(None),
            Pat::Paren(inner) => return self.destructure(&inner.pat, value, refutable),
            Pat::Reference(inner) => return self.destructure(&inner.pat, value, refutable),
            Pat::Ident(name) if !(refutable && is_constant(name)) => {
                self.bind_name(name, value)?;
                return name
                    .subpat
                    .as_ref()
                    .map_or(Ok(None), |(_, inner)| self.destructure(inner, value, refutable));
            }
            Pat::Ident(_) | Pat::Lit(_) | Pat::Path(_) | Pat::Const(_) => {
                return Ok(Some(self.compare_with("eq", value, pat)));
            }
            Pat::Range(range) => {
                let below =
                    if matches!(range.limits, RangeLimits::Closed(_)) { "le" } else { "lt" };
                let ends = [("ge", &range.start), (below, &range.end)];
                let tests: Vec<_> = ends
                    .iter()
                    .filter_map(|(op, end)| Some(self.compare_with(op, value, end.as_ref()?)))
                    .collect();
                return Ok(self.fold("and", tests, span));
            }
            Pat::Or(cases) => (cases.cases.iter().map(|case| (case, None)).collect(), "or"),
            _ => match subpatterns(pat)? {
                Some(parts) => (parts, "and"),
                None => return refuse(pat, "a kernel cannot use this pattern"),
            },
        };
        let (mut tests, names) = (Vec::new(), self.scopes.last().map(|scope| scope.len()));
        for (part, step) in parts {
            let part_value =
                self.read_place(Place { var: value, steps: step.into_iter().collect() });
            tests.push(self.destructure(part, part_value, refutable)?);
        }
        if combine == "or" && names != self.scopes.last().map(|scope| scope.len()) {
            return refuse(
                pat,
                "in a kernel, the cases of `|` cannot bind names; write `name @ (a | b)`",
            );
        }
        if combine == "or" && tests.iter().any(Option::is_none) {
            return Ok(None);
        }
        Ok(self.fold(combine, tests.into_iter().flatten().collect(), span))
    }

    fn bind_name(&mut self, name: &PatIdent, value: Var) -> Result<()> {
        if name.by_ref.is_some() && name.mutability.is_some() {
            return refuse(name, "a kernel has no `ref mut`; name the place again instead");
        }
        let (text, span) = (name.ident.to_string(), name.ident.span());
        let binding = if name.mutability.is_some() {
            Binding::Value {
                var: self.variable(&text, Some(value), None, span),
                access: Writable::Yes,
            }
        } else {
            Binding::Value { var: value, access: Writable::No }
        };
        self.bind(&name.ident, binding);
        Ok(())
    }

    fn compare_with(&mut self, op: &str, value: Var, constant: &impl ToTokens) -> Var {
        let constant = self.constant(constant, constant.span());
        self.op(op, Spacing::Keeps, &[value, constant], constant.span)
    }

    fn fold(&mut self, op: &str, tests: Vec<Var>, span: Span) -> Option<Var> {
        tests.into_iter().reduce(|a, b| self.op(op, Spacing::Keeps, &[a, b], span))
    }

    pub(super) fn choice(&mut self, scrutinee: &Expr, arms: &[Arm], span: Span) -> Result<Outcome> {
        let value = self.value(scrutinee)?;
        let checked = arms.iter().map(|arm| {
            let pat = checkable(&arm.pat);
            quote_spanned!(span=> #pat => {})
        });
        self.push(Stmt::Patterns { value, arms: checked.collect::<TokenStream>() });
        self.arms(value, arms)
    }

    /// The compiler checks that the arms are exhaustive, so the last needs no test.
    fn arms(&mut self, value: Var, arms: &[Arm]) -> Result<Outcome> {
        let Some((arm, rest)) = arms.split_first() else { return Ok(Outcome::Never) };
        let (pat, guard) = match &arm.pat {
            Pat::Guard(guarded) => (&*guarded.pat, Some(&*guarded.guard)),
            pat => (pat, None),
        };
        let (test, names) = self.scoped(|this| {
            let test = match (this.destructure(pat, value, true)?, guard) {
                (Some(matches), Some(guard)) => {
                    Some(this.logic(matches, true, guard.span(), |this| this.condition(guard))?)
                }
                (None, Some(guard)) => Some(this.condition(guard)?),
                (matches, None) => matches,
            };
            Ok((test, this.scopes.last().cloned().unwrap_or_default()))
        })?;
        let body = |this: &mut Self| {
            this.scoped(|this| {
                this.scopes.last_mut().expect("it was just pushed").extend(names);
                this.refuse_reference(&arm.body)?;
                this.expr(&arm.body)
            })
        };
        match test {
            Some(test) if !rest.is_empty() => {
                self.branch(Test::Value(test), pat.span(), body, |this| this.arms(value, rest))
            }
            _ => body(self),
        }
    }
}

/// Each with the step to the part that it matches, unless that is the whole.
type Subpatterns<'p> = Vec<(&'p Pat, Option<Step>)>;

/// Those of a tuple, array or struct pattern.
pub fn subpatterns(pat: &Pat) -> Result<Option<Subpatterns<'_>>> {
    Ok(Some(match pat {
        Pat::Tuple(syn::PatTuple { elems, .. })
        | Pat::TupleStruct(syn::PatTupleStruct { elems, .. }) => {
            numbered(elems, |index| Step::Field(Member::Unnamed(index)))?
        }
        Pat::Slice(array) => numbered(&array.elems, Step::Nth)?,
        Pat::Struct(fields) => fields
            .fields
            .iter()
            .map(|field| (&*field.pat, Some(Step::Field(field.member.clone()))))
            .collect(),
        _ => return Ok(None),
    }))
}

/// Pairs the parts of a tuple or array pattern with the steps to them.
fn numbered<'p>(
    parts: impl IntoIterator<Item = &'p Pat>,
    step: impl Fn(syn::Index) -> Step,
) -> Result<Subpatterns<'p>> {
    let mut parts: Vec<_> = parts.into_iter().collect();
    parts.pop_if(|last| matches!(last, Pat::Rest(_)));
    let with_step = |(index, part): (usize, &'p Pat)| match part {
        Pat::Rest(_) => refuse(part, "in a kernel, `..` goes last"),
        Pat::Ident(PatIdent { subpat: Some((_, inner)), .. })
            if matches!(**inner, Pat::Rest(_)) =>
        {
            refuse(part, "in a kernel, `..` cannot be bound")
        }
        _ => Ok((part, Some(step(syn::Index { index: index as u32, span: part.span() })))),
    };
    parts.into_iter().enumerate().map(with_step).collect()
}

impl Position {
    pub(super) fn field(&self, member: &Member) -> Result<Var> {
        let name = member.to_token_stream().to_string();
        match POSITION_FIELDS.iter().position(|field| *field == name) {
            Some(field) => Ok(self.fields[field].at(member.span())),
            None => refuse(member, "expected `x`, `y`, `z`, `index`, `width`, `height` or `depth`"),
        }
    }
}
