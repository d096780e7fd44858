//! Calls of methods and associated functions that may be a struct's.

use quote::quote_spanned;
use syn::spanned::Spanned;
use syn::{Expr, ExprMethodCall, ExprPath, Ident, Result};

use super::methods::{harmless_operands, unknown_method};
use super::place::{Target, is_constant, project};
use super::{Binding, Lowerer, MemoryKind, Writable, bare, refuse};
use crate::kernel::hir::{Argument, Callee, Place, Spacing, Value, Var};
use crate::kernel::signature::member_name;

impl Lowerer<'_> {
    /// `Type::function(..)`
    pub(super) fn call_associated(&mut self, path: &ExprPath, args: &[&Expr]) -> Result<Var> {
        if let [owner, last] = &path.path.segments.iter().collect::<Vec<_>>()[..] {
            self.refuse_recursion(owner.ident == "Self", &last.ident)?;
        }
        let (args, returned) = self.arguments(args)?;
        let callee = Callee::Associated(path.clone());
        let result = self.define(Value::Call { callee, args }, path.span());
        self.take_back(returned);
        Ok(result)
    }

    /// A method of a number or a struct.
    pub(super) fn value_method(&mut self, call: &ExprMethodCall) -> Result<Var> {
        let ExprMethodCall { method, receiver, .. } = call;
        let is_self = matches!(bare(receiver), Expr::Path(name) if name.path.is_ident("self"));
        self.refuse_recursion(is_self, method)?;
        let args: Vec<_> = call.args.iter().collect();
        let is_value = |arg: &&Expr| {
            !matches!(self.lookup(arg), Some(Binding::Memory { .. } | Binding::Tile { .. }))
                && !matches!(bare(arg), Expr::Reference(_))
        };
        if harmless_operands(method).is_some_and(|all| all.len() == args.len() + 1)
            && args.iter().all(is_value)
        {
            let operands = self.values([&**receiver].into_iter().chain(args))?;
            return self.shared_method(method, operands);
        }

        let place =
            self.is_writable(receiver).then(|| self.place_to_write(receiver)).transpose()?;
        let before = match &place {
            Some(place) => self.read_target(place),
            None => self.value(receiver)?,
        };
        if self.are_numbers(&[before]) {
            harmless_operands(method).map_or_else(|| unknown_method(method), |_| Ok(()))?;
            let operands = [vec![before], self.values(args)?].concat();
            return self.numeric_method(method, operands);
        }
        let (args, returned) = self.arguments(&args)?;
        // A method that is given the receiver's row takes a copy, which must not be written back.
        let place = place.filter(|place| {
            !matches!(place, Target::Row { memory, .. } if args.iter().any(|arg| arg.var().id == memory.id))
        });
        // As in Rust, a `&mut self` sees what the arguments did, and a temporary is mutable.
        let root = project(receiver).0;
        let now = match &place {
            Some(place) => Some(self.read_target(place)),
            None => (!is_constant(root)).then_some(before),
        };
        let lent = now.map(|now| self.variable("receiver", Some(now), None, receiver.span()));
        let callee = Callee::Method {
            name: method.clone(),
            turbofish: call.turbofish.clone(),
            is_lent: lent.is_some(),
            numeric: None,
        };
        let receiver = [Argument::Shared(before.at(receiver.span()))]
            .into_iter()
            .chain(lent.map(Argument::Lent));
        let args = receiver.chain(args).collect();
        let result = self.define(Value::Call { callee, args }, method.span());
        if let Some((place, lent)) = place.zip(lent) {
            let after = self.read_place(Place::whole(lent));
            self.write_target(place, after);
        }
        self.take_back(returned);
        Ok(result)
    }

    /// A method that numbers have, and that a struct may have too. The receiver comes first.
    pub(super) fn shared_method(&mut self, method: &Ident, operands: Vec<Var>) -> Result<Var> {
        let (receiver, span) = (operands[0], method.span());
        if self.is_unwritten
            || self.are_numbers(&[receiver])
            || method == "clone"
            || method == "into"
        {
            return self.numeric_method(method, operands);
        }
        let harmless = harmless_operands(method).expect("numbers have the method");
        let stand_ins = operands.iter().zip(harmless).map(|(&operand, harmless)| {
            let args = vec![operand, self.constant(harmless, span)];
            let function = quote_spanned!(span=> StandIn::on(&#receiver).operand);
            self.define(Value::Op { function, spacing: Spacing::Keeps, args }, span)
        });
        let stand_ins = stand_ins.collect();
        let numeric = Some(self.numeric_method(method, stand_ins)?);
        let callee =
            Callee::Method { name: method.clone(), turbofish: None, is_lent: false, numeric };
        let args = operands.into_iter().map(Argument::Shared).collect();
        Ok(self.define(Value::Call { callee, args }, span))
    }

    fn is_writable(&mut self, place: &Expr) -> bool {
        let (root, projections) = project(place);
        match self.lookup(root) {
            Some(Binding::Value { var, access }) => {
                access != Writable::No && self.check_owner(var, root).is_ok()
            }
            Some(Binding::Alias(_)) => self.apart(|this| this.place_to_write(root)).is_ok(),
            Some(Binding::OwnElement { written, .. }) => written,
            Some(Binding::Memory { kind, .. }) => {
                kind == MemoryKind::SliceMut && !projections.is_empty()
            }
            _ => false,
        }
    }

    fn refuse_recursion(&self, is_own: bool, name: &Ident) -> Result<()> {
        match is_own && member_name(name) == self.function.name {
            true => refuse(name, "a kernel cannot recurse; use a loop"),
            false => Ok(()),
        }
    }
}
