//! Operators, and the regrouping that `fast_math` allows.

use proc_macro2::{Ident, Span};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{BinOp, Expr, ExprBinary, ExprUnary, Lit, Result, UnOp};

use super::expr::literal;
use super::{Lowerer, Outcome, bare};
use crate::kernel::hir::{Checked, Contraction, Spacing, Stmt, Value, Var};
use crate::options::Form;

/// The sign of each, its function of `lang`, its trait, and what it does to spacing.
pub const ARITHMETIC: [(&str, &str, &str, Spacing); 10] = [
    ("+", "add", "Add", Spacing::Keeps),
    ("-", "sub", "Sub", Spacing::Keeps),
    ("*", "mul", "Mul", Spacing::Keeps),
    ("<<", "shl", "Shl", Spacing::Keeps),
    ("/", "div", "Div", Spacing::Divides),
    ("%", "rem", "Rem", Spacing::Divides),
    (">>", "shr", "Shr", Spacing::Ignores),
    ("&", "and", "BitAnd", Spacing::Ignores),
    ("|", "or", "BitOr", Spacing::Ignores),
    ("^", "xor", "BitXor", Spacing::Ignores),
];

const COMPARISONS: [(&str, &str); 6] =
    [("==", "eq"), ("!=", "ne"), ("<", "lt"), ("<=", "le"), (">", "gt"), (">=", "ge")];

/// An arithmetic operator where it is written.
#[derive(Clone, Copy)]
pub struct Operator {
    function: &'static str,
    name: &'static str,
    spacing: Spacing,
    assigns: bool,
    /// Whether it divides by what may be zero.
    checks: bool,
    span: Span,
}

impl Operator {
    pub fn of(sign: &str, span: Span) -> Option<Self> {
        let (assigns, sign) = (sign.ends_with('='), sign.trim_end_matches('='));
        let &(_, function, name, spacing) = ARITHMETIC.iter().find(|entry| entry.0 == sign)?;
        Some(Self { function, name, spacing, assigns, checks: spacing == Spacing::Divides, span })
    }

    pub fn known(sign: &str, span: Span) -> Self {
        Self::of(sign, span).expect("the sign is listed")
    }

    /// With what a literal on its right shows.
    fn before(self, right: &Expr) -> Self {
        match literal(right) {
            Some(Lit::Float(_)) if self.checks => {
                Self { spacing: Spacing::Ignores, checks: false, ..self }
            }
            Some(Lit::Int(divisor)) if divisor.base10_digits() != "0" => {
                Self { checks: false, ..self }
            }
            _ => self,
        }
    }
}

/// An operand of `+` or `-`, whose multiplication may yet be fused with it.
#[derive(Clone, Copy)]
pub enum Term {
    Whole(Var),
    /// Of numbers, and not yet computed.
    Product([Var; 2], Span),
    /// Computed, from factors that may not be numbers.
    Overloaded(Var, [Var; 2]),
}

impl Term {
    /// A variable of the term's type.
    pub fn sample(self) -> Var {
        let (Self::Whole(var) | Self::Product([var, _], _) | Self::Overloaded(var, _)) = self;
        var
    }

    fn factors(self) -> Option<[Var; 2]> {
        match self {
            Self::Whole(_) => None,
            Self::Product(factors, _) | Self::Overloaded(_, factors) => Some(factors),
        }
    }
}

/// The `x` of `x.sqrt()`, and the method's name.
pub fn radicand(expr: &Expr) -> Option<(&Expr, &Ident)> {
    match bare(expr) {
        Expr::MethodCall(call) if call.method == "sqrt" && call.args.is_empty() => {
            Some((&call.receiver, &call.method))
        }
        _ => None,
    }
}

impl Lowerer<'_> {
    pub(super) fn unary(&mut self, unary: &ExprUnary) -> Result<Var> {
        let (operand, span) = (self.value(&unary.expr)?, unary.span());
        let (function, name) =
            if matches!(unary.op, UnOp::Neg(_)) { ("neg", "Neg") } else { ("not", "Not") };
        if self.is_built_in(function, &[operand]) {
            return Ok(self.op(function, Spacing::Keeps, &[operand], span));
        }
        let (name, args) = (Ident::new(name, span), [operand, self.constant(quote!(()), span)]);
        Ok(self.define(Value::Operator { name, spacing: Spacing::Keeps, args }, span))
    }

    pub(super) fn binary(&mut self, binary: &ExprBinary) -> Result<Outcome> {
        let (sign, span) = (binary.op.to_token_stream().to_string(), binary.op.span());
        if let Some((_, function)) = COMPARISONS.iter().find(|entry| entry.0 == sign) {
            let operands = self.values([&*binary.left, &binary.right])?;
            return Ok(Outcome::Value(self.op(function, Spacing::Keeps, &operands, span)));
        }
        let Some(operator) = Operator::of(&sign, span) else {
            return self.short_circuit(binary).map(Outcome::Value);
        };
        if let (BinOp::Div(_), Some(root)) = (binary.op, radicand(&binary.right)) {
            let dividend = self.value(&binary.left)?;
            return self.over_root(Some(dividend), root, span).map(Outcome::Value);
        }
        if let Some(sum) = self.products_and_a_term(binary)? {
            return Ok(Outcome::Value(sum));
        }
        if let BinOp::Mul(_) = binary.op {
            let product = self.product(&binary.left, &binary.right, span)?;
            return Ok(Outcome::Value(self.whole(product)));
        }
        let (operator, fuses) =
            (operator.before(&binary.right), matches!(operator.function, "add" | "sub"));
        if !operator.assigns {
            let (left, right) = (self.term(&binary.left, fuses)?, self.term(&binary.right, fuses)?);
            return Ok(Outcome::Value(self.apply(operator, left, right)));
        }
        let (target, left, right) = self.compound_operands(binary, fuses)?;
        let result = self.apply(operator, Term::Whole(left), right);
        self.write_target(target, result);
        Ok(Outcome::Unit)
    }

    /// A helper keeps its order, because it may have chosen that to cancel rounding errors.
    fn may_regroup(&self) -> bool {
        self.function.options.fast_math && self.function.options.form == Form::Kernel
    }

    fn may_be_fast(&self) -> bool {
        self.function.options.fast_math || self.function.options.form == Form::Helper
    }

    /// `a * b ± c * d + e` as `a * b + (e ± c * d)`, so that each of any number of products fuses.
    fn products_and_a_term(&mut self, sum: &ExprBinary) -> Result<Option<Var>> {
        let products = signed_products(&sum.left).filter(|products| products.len() > 1);
        let (BinOp::Add(_), Some(products), true) = (sum.op, products, self.may_regroup()) else {
            return Ok(None);
        };
        let (span, mut terms) = (sum.op.span(), Vec::new());
        for (sign, term) in products.into_iter().chain([("+", &*sum.right)]) {
            terms.push((Operator::known(sign, span), self.term(term, true)?));
        }
        let samples: Vec<_> = terms.iter().map(|(_, term)| term.sample()).collect();
        let regroups = self.is_built_in("add", &samples);
        if regroups {
            terms.reverse();
        }
        let (_, first) = terms.remove(0);
        let total = terms.into_iter().fold(first, |total, (operator, term)| {
            let add = |this: &mut Self| this.apply(operator, total, term);
            Term::Whole(if regroups { self.unwritten(add) } else { add(self) })
        });
        Ok(Some(self.whole(total)))
    }

    /// In `a * x * x`, the square need not wait for `a`.
    fn product(&mut self, left: &Expr, right: &Expr, span: Span) -> Result<Term> {
        let factors = match (bare(left), bare(right)) {
            (
                Expr::Binary(ExprBinary { left, op: BinOp::Mul(_), right: middle, .. }),
                Expr::Path(last),
            ) if self.may_regroup()
                && matches!(bare(middle), Expr::Path(middle)
                        if last.path.get_ident().is_some_and(|name| middle.path.is_ident(name))) =>
            {
                let (first, root) = (self.value(left)?, self.value(right)?);
                if self.are_numbers(&[first, root]) {
                    [first, self.unwritten(|this| this.op("mul", Spacing::Keeps, &[root; 2], span))]
                } else {
                    [self.overloaded(Operator::known("*", span), [first, root]), root]
                }
            }
            _ => [self.value(left)?, self.value(right)?],
        };
        Ok(if self.is_built_in("mul", &factors) {
            Term::Product(factors, span)
        } else {
            Term::Overloaded(self.overloaded(Operator::known("*", span), factors), factors)
        })
    }

    /// `dividend / x.sqrt()`, or without a dividend `x.sqrt().recip()`.
    pub(super) fn over_root(
        &mut self,
        dividend: Option<Var>,
        (radicand, sqrt): (&Expr, &Ident),
        span: Span,
    ) -> Result<Var> {
        let radicand = self.value(radicand)?;
        if self.is_built_in("div", &[dividend.unwrap_or(radicand), radicand]) {
            let fast_math = crate::kernel::signature::fast_math(self.function);
            let function = quote_spanned!(span=> over_root::<#fast_math, _, _>);
            let dividend = dividend.unwrap_or_else(|| self.constant(quote!(__k::one()), span));
            let args = vec![dividend, radicand];
            return Ok(self.define(Value::Op { function, spacing: Spacing::Ignores, args }, span));
        }
        let root = self.shared_method(sqrt, vec![radicand])?;
        let (dividend, exact) = match dividend {
            Some(dividend) => {
                let operator = Operator { spacing: Spacing::Ignores, ..Operator::known("/", span) };
                (dividend, self.overloaded(operator, [dividend, root]))
            }
            None => (
                self.constant(quote!(1f32), span),
                self.shared_method(&Ident::new("recip", span), vec![root])?,
            ),
        };
        Ok(self.shortcut("OVER_ROOT", [dividend, radicand, radicand], exact))
    }

    pub(super) fn term(&mut self, expr: &Expr, may_fuse: bool) -> Result<Term> {
        match bare(expr) {
            Expr::Binary(ExprBinary { left, op: BinOp::Mul(op), right, .. })
                if may_fuse && self.may_be_fast() =>
            {
                self.product(left, right, op.span)
            }
            _ => self.value(expr).map(Term::Whole),
        }
    }

    /// The value as a term. If it is a product that has just been made, that is taken back.
    pub(super) fn as_term(&mut self, value: Var) -> Term {
        match self.body.stmts.last() {
            Some(Stmt::Let { var, value: made, .. })
                if var.id == value.id && self.may_be_fast() =>
            {
                match made {
                    Value::Op { function, args, .. } if function.to_string() == "mul" => {
                        let product = Term::Product([args[0], args[1]], var.span);
                        self.body.stmts.pop();
                        product
                    }
                    Value::Operator { name, args, .. } if name == "Mul" => {
                        Term::Overloaded(value, *args)
                    }
                    _ => Term::Whole(value),
                }
            }
            _ => Term::Whole(value),
        }
    }

    pub(super) fn whole(&mut self, term: Term) -> Var {
        match term {
            Term::Whole(var) | Term::Overloaded(var, _) => var,
            Term::Product(factors, span) => self.op("mul", Spacing::Keeps, &factors, span),
        }
    }

    fn apply(&mut self, operator: Operator, left: Term, right: Term) -> Var {
        let is_built_in = self.is_built_in(operator.function, &[left.sample(), right.sample()]);
        self.apply_as(is_built_in, operator, left, right)
    }

    pub(super) fn apply_as(
        &mut self,
        is_built_in: bool,
        operator: Operator,
        left: Term,
        right: Term,
    ) -> Var {
        let Operator { function, spacing, span, .. } = operator;
        let (product, other, how) = match right.factors() {
            Some(_) => (right, left, Contraction::ProductLast),
            None => (left, right, Contraction::ProductFirst),
        };
        let how = if function == "add" { Contraction::Add } else { how };
        if let (Term::Product(product, _), true) = (product, is_built_in) {
            let other = self.whole(other);
            return self.define(Value::Contract { how, product, other }, span);
        }
        let args = [self.whole(left), self.whole(right)];
        let exact = if is_built_in {
            if operator.checks {
                self.check_divisor(function, args[1], span);
            }
            self.op(function, spacing, &args, span)
        } else {
            self.overloaded(operator, args)
        };
        let Some([a, b]) = product.factors() else { return exact };
        let form = match how {
            Contraction::Add => "ADD",
            Contraction::ProductFirst => "PRODUCT_FIRST",
            Contraction::ProductLast => "PRODUCT_LAST",
        };
        self.shortcut(form, [a, b, args[usize::from(right.factors().is_none())]], exact)
    }

    fn overloaded(&mut self, operator: Operator, args: [Var; 2]) -> Var {
        let Operator { name, spacing, assigns, span, .. } = operator;
        let name = Ident::new(&[name, if assigns { "Assign" } else { "" }].concat(), span);
        self.define(Value::Operator { name, spacing, args }, span)
    }

    fn shortcut(&mut self, form: &'static str, args: [Var; 3], exact: Var) -> Var {
        if self.may_be_fast() {
            self.define(Value::Shortcut { form, args, exact }, exact.span)
        } else {
            exact
        }
    }

    fn check_divisor(&mut self, operation: &str, divisor: Var, span: Span) {
        let message = match operation {
            "div" => quote_spanned!(span=> __k::division_by_zero),
            _ => quote_spanned!(span=> __k::remainder_of_zero),
        };
        self.push(Stmt::Check { what: Checked::Divisor(divisor), message, span });
    }
}

/// The terms of a sum of nothing but products, each with the sign that joins it.
fn signed_products(sum: &Expr) -> Option<Vec<(&'static str, &Expr)>> {
    let is_product =
        |expr| matches!(bare(expr), Expr::Binary(ExprBinary { op: BinOp::Mul(_), .. }));
    match bare(sum) {
        _ if is_product(sum) => Some(vec![("+", sum)]),
        Expr::Binary(ExprBinary {
            left, op: op @ (BinOp::Add(_) | BinOp::Sub(_)), right, ..
        }) if is_product(right) => {
            let mut products = signed_products(left)?;
            products.push((if let BinOp::Add(_) = op { "+" } else { "-" }, right));
            Some(products)
        }
        _ => None,
    }
}
