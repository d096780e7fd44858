//! The methods of numbers.

use proc_macro2::{Group, Span, TokenStream, TokenTree};
use quote::quote;
use syn::{Ident, Result, parse_quote_spanned};

use super::{Binding, Lowerer, Writable, refuse};
use crate::kernel::hir::{Argument, Callee, Spacing, Value, Var};

/// Each is the function of `lang` with its name, and takes so many operands.
const PRIMITIVES: [(usize, Spacing, &str); 4] = [
    (
        2,
        Spacing::Keeps,
        "min max wrapping_add wrapping_sub wrapping_mul saturating_add saturating_sub",
    ),
    (
        1,
        Spacing::Ignores,
        "abs sqrt floor ceil trunc round round_ties_even signum to_bits wrapping_neg count_ones \
         leading_zeros trailing_zeros reverse_bits swap_bytes",
    ),
    (2, Spacing::Ignores, "copysign saturating_mul abs_diff rotate_left rotate_right"),
    (3, Spacing::Ignores, "mul_add"),
];

/// Each is the helper of `math` with its name.
const MATH: &str = "exp exp2 exp_m1 ln ln_1p log log2 log10 powf cbrt hypot sin cos sin_cos tan asin acos \
                    atan atan2 sinh cosh tanh asinh acosh atanh erf erfc";

/// Each is written in the kernel language, with operands `x`, `y` and `z`. A call in it names a
/// function of `lang`. Being lowered in place, it fails on the caller's line.
const DEFINED: [(&str, usize, &str); 35] = [
    ("clone", 1, "x"),
    ("into", 1, "widen(x)"),
    ("clamp", 3, r#"{ assert!(y <= z, "min > max. min = {y:?}, max = {z:?}"); clamp(x, y, z) }"#),
    ("recip", 1, "cast_like(1, float(x)) / x"),
    ("fract", 1, "x - x.trunc()"),
    ("is_nan", 1, "float(x) != x"),
    ("is_infinite", 1, "float(x).abs() == cast_like(f32::INFINITY, x)"),
    ("is_finite", 1, "float(x).abs() < cast_like(f32::INFINITY, x)"),
    ("is_sign_negative", 1, "cast_like(1, x).copysign(x) < cast_like(0, x)"),
    ("is_sign_positive", 1, "!x.is_sign_negative()"),
    ("to_radians", 1, "float(x) * (cast_like(::core::f64::consts::PI, x) / cast_like(180, x))"),
    ("to_degrees", 1, "float(x) * cast_like(180.0 / ::core::f64::consts::PI, x)"),
    (
        "powi",
        2,
        "{ let n: i32 = y; let power = float(x).__power(n.unsigned_abs()); if n < 0 { power.recip() } else { power } }",
    ),
    ("pow", 2, "integer(x).__power(y)"),
    ("wrapping_pow", 2, "x.pow(y)"),
    (
        "__power",
        2,
        "{
            let (mut base, mut power) = (x, cast_like(1, x));
            let mut left: u32 = y;
            while left != 0 {
                if left & 1 == 1 { power *= base; }
                base *= base;
                left >>= 1;
            }
            power
        }",
    ),
    ("wrapping_shl", 2, "x << y"),
    ("wrapping_shr", 2, "x >> y"),
    ("wrapping_div", 2, "integer(x) / y"),
    ("wrapping_rem", 2, "integer(x) % y"),
    ("wrapping_abs", 1, "integer(x).abs()"),
    ("wrapping_add_signed", 2, "x.wrapping_add(cast(integer(y)))"),
    ("unsigned_abs", 1, "magnitude(x)"),
    ("is_positive", 1, "integer(x) > cast_like(0, x)"),
    ("is_negative", 1, "integer(x) < cast_like(0, x)"),
    ("count_zeros", 1, "(!x).count_ones()"),
    ("leading_ones", 1, "(!x).leading_zeros()"),
    ("trailing_ones", 1, "(!x).trailing_zeros()"),
    ("rem_euclid", 2, "{ let r = x % y; if r < cast_like(0, r) { r + absolute(y) } else { r } }"),
    (
        "div_euclid",
        2,
        "{
            let (q, zero, one) = (whole(x / y), cast_like(0, x), cast_like(1, x));
            if x % y < zero { if y > zero { q - one } else { q + one } } else { q }
        }",
    ),
    (
        "div_ceil",
        2,
        "{ let q = integer(x) / y; q + cast(x - q * y != cast_like(0, x) && (x ^ y) >= cast_like(0, x)) }",
    ),
    ("next_multiple_of", 2, "x.div_ceil(y) * y"),
    (
        "is_multiple_of",
        2,
        "if y == cast_like(0, y) { x == y } else { integer(x) % y == cast_like(0, x) }",
    ),
    ("is_power_of_two", 1, "x.count_ones() == 1"),
    (
        "ilog2",
        1,
        r#"{
            assert!(x > cast_like(0, x), "argument of integer logarithm must be positive");
            63 - (integer(x) as u64).leading_zeros()
        }"#,
    ),
];

fn has(list: &str, name: &Ident) -> bool {
    list.split_whitespace().any(|listed| name == listed)
}

/// For a function of `lang` that a definition calls.
pub fn spacing_of(function: &Ident) -> Spacing {
    if has("clamp widen cast integer float cast_like", function) {
        Spacing::Keeps
    } else {
        Spacing::Ignores
    }
}

/// The methods that only floats have, apart from those of `MATH`.
const OF_FLOATS: &str = "sqrt floor ceil trunc round round_ties_even to_bits copysign mul_add recip fract \
                         is_nan is_infinite is_finite is_sign_negative is_sign_positive to_radians \
                         to_degrees powi";

/// Operands for which a method of numbers cannot fail, the receiver first. `None` for other methods.
pub fn harmless_operands(method: &Ident) -> Option<Vec<TokenStream>> {
    let primitive = PRIMITIVES.iter().find(|(.., names)| has(names, method)).map(|entry| entry.0);
    let defined = DEFINED.iter().find(|(name, ..)| method == name).map(|entry| entry.1);
    let math = has(MATH, method).then(|| 1 + usize::from(has("log powf hypot atan2", method)));
    let one = if math.is_some() || has(OF_FLOATS, method) { quote!(1f32) } else { quote!(1i32) };
    let mut operands = vec![one; primitive.or(defined).or(math)?];
    if method == "powi" {
        operands[1] = quote!(1i32);
    } else if has("pow wrapping_pow rotate_left rotate_right", method) {
        operands[1] = quote!(1u32);
    }
    Some(operands)
}

pub fn unknown_method<T>(method: &Ident) -> Result<T> {
    let instead = match method.to_string() {
        name if name.starts_with("checked_") || name.starts_with("overflowing_") => {
            "use the `wrapping_` or `saturating_` form"
        }
        _ if has("iter into_iter iter_mut map fold for_each filter any all", method) => {
            "begin with `.iter()` and end with `.sum()` or the like, or write a `for` loop"
        }
        _ => "write a free `#[offload(helper)]` function and call that",
    };
    refuse(
        method,
        format!("a kernel cannot call `{method}`; {instead}, or use `#[offload(parallel)]`"),
    )
}

fn respan(tokens: TokenStream, span: Span) -> TokenStream {
    let respan_one = |mut token| {
        if let TokenTree::Group(group) = &token {
            token = Group::new(group.delimiter(), respan(group.stream(), span)).into();
        }
        token.set_span(span);
        token
    };
    tokens.into_iter().map(respan_one).collect()
}

impl Lowerer<'_> {
    /// The receiver is the first operand.
    pub(super) fn numeric_method(&mut self, method: &Ident, operands: Vec<Var>) -> Result<Var> {
        let Some(count) = harmless_operands(method).map(|all| all.len()) else {
            return unknown_method(method);
        };
        if operands.len() != count {
            return refuse(method, format!("`{method}` takes {} arguments here", count - 1));
        }
        let span = method.span();
        if let Some((_, spacing, _)) = PRIMITIVES.iter().find(|(.., names)| has(names, method)) {
            return Ok(self.op(&method.to_string(), *spacing, &operands, span));
        }
        if let Some((.., source)) = DEFINED.iter().find(|(name, ..)| method == name) {
            return self.template(
                source,
                &["x", "y", "z"].into_iter().zip(operands).collect::<Vec<_>>(),
                span,
            );
        }
        let callee = Callee::Helper(parse_quote_spanned!(span=> __k::math::#method));
        let result = self.define(
            Value::Call { callee, args: operands.into_iter().map(Argument::Shared).collect() },
            span,
        );
        Ok(self.op("unspaced", Spacing::Ignores, &[result], span))
    }

    /// Lowers an expression of the kernel language as if it stood at `span`.
    pub(super) fn template(
        &mut self,
        source: &str,
        operands: &[(&str, Var)],
        span: Span,
    ) -> Result<Var> {
        let expr = syn::parse2(respan(source.parse()?, span))?;
        self.unwritten(|this| {
            this.scoped(|this| {
                for &(name, var) in operands {
                    this.bind(
                        &Ident::new(name, span),
                        Binding::Value { var, access: Writable::No },
                    );
                }
                this.value(&expr)
            })
        })
    }

    /// Lowers operations that are not in the user's text, so that `sim` lets them overflow.
    pub(super) fn unwritten<T>(&mut self, lower: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.is_unwritten, true);
        let value = lower(self);
        self.is_unwritten = outer;
        value
    }
}
