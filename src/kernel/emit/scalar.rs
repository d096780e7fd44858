//! Operations on scalars, with Rust's meaning and none of C's undefined behaviour (rule 7).

use super::writer::Writer;
use crate::kernel::ir::{BinaryOp, CompareOp, Constant, Layout, Scalar, UnaryOp, Value};

pub(super) fn type_name(ty: Scalar) -> &'static str {
    match ty {
        Scalar::Bool => "bool",
        Scalar::U8 => "u8",
        Scalar::U16 => "u16",
        Scalar::U32 => "u32",
        Scalar::U64 => "u64",
        Scalar::I8 => "i8",
        Scalar::I16 => "i16",
        Scalar::I32 => "i32",
        Scalar::I64 => "i64",
        Scalar::F32 => "f32",
        Scalar::F64 => "f64",
    }
}

/// OpenCL C gives `bool` no size.
pub(super) fn memory_type(ty: Scalar) -> &'static str {
    type_name(if ty == Scalar::Bool { Scalar::U8 } else { ty })
}

pub(super) fn unsigned(bytes: usize) -> Scalar {
    [Scalar::U8, Scalar::U16, Scalar::U32, Scalar::U64][bytes.ilog2() as usize]
}

/// The unsigned type in which C computes with `ty` without promoting it to a signed one.
pub(super) fn word(ty: Scalar) -> Scalar {
    unsigned(ty.size().max(4))
}

/// The type that a table of such elements is an array of.
pub(super) fn table_word(layout: &Layout) -> Scalar {
    unsigned(layout.fields.iter().map(|field| field.ty.size()).max().unwrap_or(1))
}

/// `text`, of the type `from`, as C converts it to `to`.
pub(super) fn convert(text: &str, from: Scalar, to: Scalar) -> String {
    match (from == to, text.contains(' ')) {
        (true, _) => text.to_owned(),
        (false, true) => format!("({})({text})", type_name(to)),
        (false, false) => format!("({}){text}", type_name(to)),
    }
}

impl Writer<'_> {
    pub fn literal(&self, constant: Constant) -> String {
        let (ty, bits, long) = (constant.ty(), constant.bits(), self.dialect.traits().long);
        let is_plain =
            |class| matches!(class, std::num::FpCategory::Normal | std::num::FpCategory::Zero);
        let text = match ty {
            Scalar::Bool => constant.to_string(),
            Scalar::F32 if is_plain(f32::from_bits(bits as u32).classify()) => {
                format!("{constant:?}f")
            }
            Scalar::F64 if is_plain(f64::from_bits(bits).classify()) => format!("{constant:?}"),
            Scalar::F32 | Scalar::F64 => format!("{}_from_bits({bits:#x}u)", type_name(ty)),
            Scalar::I32 | Scalar::I64 if bits == 1 << (8 * ty.size() - 1) => {
                format!("({}){bits:#x}u", type_name(ty))
            }
            Scalar::U32 => format!("{constant}u"),
            Scalar::U64 => format!("{constant}U{long}"),
            Scalar::I64 => format!("{constant}{long}"),
            _ => constant.to_string(),
        };
        if text.starts_with('-') { format!("({text})") } else { text }
    }

    pub fn converted(&self, value: Value, to: Scalar) -> String {
        convert(&self.value(value), self.kernel.type_of(value), to)
    }

    /// The bits of a value of any type, extended with zeros to `to`.
    pub fn bits(&self, value: Value, to: Scalar) -> String {
        let ty = self.kernel.type_of(value);
        let same_size = unsigned(ty.size());
        let bits = match ty.is_float() {
            true => format!("{}_to_bits({})", type_name(ty), self.value(value)),
            false => self.converted(value, same_size),
        };
        convert(&bits, same_size, to)
    }

    /// Defines a function of `a`, and perhaps `b`, that is named after its job and their type.
    fn helper(
        &mut self,
        job: &str,
        types: (Scalar, Scalar),
        operands: &[String],
        body: &str,
    ) -> String {
        let (takes, gives) = (type_name(types.0), type_name(types.1));
        let parameters = if operands.len() == 1 {
            format!("{takes} a")
        } else {
            format!("{takes} a, {takes} b")
        };
        let name = self.define(format!("{job}_{takes}"), |name| {
            format!(
                "INLINE {gives} {name}({parameters}) {{\n    {}\n}}",
                body.replace('\n', "\n    ")
            )
        });
        format!("{name}({})", operands.join(", "))
    }

    fn math(&self, name: &str, operands: &[Value]) -> String {
        let function = self.dialect.math(name, self.kernel.type_of(operands[0]));
        let operands: Vec<_> = operands.iter().map(|&operand| self.value(operand)).collect();
        format!("{function}({})", operands.join(", "))
    }

    pub fn unary(&mut self, op: UnaryOp, value: Value) -> String {
        let (ty, a) = (self.kernel.type_of(value), self.value(value));
        let (wide, width) = (word(ty), 8 * ty.size());
        let (name, spare) = (type_name(wide), 8 * wide.size() - width);
        let (bits, widened) = (self.bits(value, wide), self.converted(value, wide));
        let computed = match op {
            UnaryOp::Neg if ty.is_float() => return format!("-{a}"),
            UnaryOp::Not if ty == Scalar::Bool => return format!("!{a}"),
            UnaryOp::Abs if ty.is_float() => return self.math("fabs", &[value]),
            UnaryOp::Sqrt if ty == Scalar::F32 => {
                return format!("{}(EXACT({a}))", self.dialect.math("sqrt", ty));
            }
            UnaryOp::Sqrt => return self.math("sqrt", &[value]),
            UnaryOp::Floor => return self.math("floor", &[value]),
            UnaryOp::Ceil => return self.math("ceil", &[value]),
            UnaryOp::Trunc => return self.math("trunc", &[value]),
            UnaryOp::RoundEven => return self.math("rint", &[value]),
            UnaryOp::Neg => format!("0 - {widened}"),
            UnaryOp::Not => format!("~{widened}"),
            UnaryOp::Abs => format!("{a} < 0 ? 0 - {widened} : {widened}"),
            UnaryOp::CountOnes => format!("count_ones_{name}({bits})"),
            UnaryOp::LeadingZeros => format!("leading_zeros_{name}({bits}) - {spare}"),
            UnaryOp::TrailingZeros => {
                format!("{a} == 0 ? {width} : count_ones_{name}(~{bits} & ({bits} - 1))")
            }
            UnaryOp::ReverseBits => format!("{} >> {spare}", self.reversed(wide, 1, bits)),
            UnaryOp::SwapBytes => format!("{} >> {spare}", self.reversed(wide, 8, bits)),
        };
        convert(&computed, wide, ty)
    }

    /// Reverses the order of the pieces of `piece` bits. Compilers know the pattern.
    fn reversed(&mut self, ty: Scalar, piece: u32, operand: String) -> String {
        let mut body = String::new();
        for shift in (piece.ilog2()..(8 * ty.size()).ilog2()).map(|power| 1 << power) {
            let mask = Constant::new(ty, u64::MAX / ((1 << shift) + 1));
            body += &format!("a = (a >> {shift} & {mask:#x}u) | (a & {mask:#x}u) << {shift};\n");
        }
        let job = if piece == 1 { "reverse_bits" } else { "swap_bytes" };
        self.helper(job, (ty, ty), &[operand], &(body + "return a;"))
    }

    pub fn binary(&mut self, op: BinaryOp, left: Value, right: Value) -> String {
        let (ty, a, b) = (self.kernel.type_of(left), self.value(left), self.value(right));
        let (wide, name) = (word(ty), type_name(ty));
        let infix = |sign: &str| format!("{a} {sign} {b}");
        let (x, y) = (self.converted(left, wide), self.converted(right, wide));
        let wrapping = |sign: &str| match ty.is_float() {
            true => infix(sign),
            false => convert(&format!("{x} {sign} {y}"), wide, ty),
        };
        let places = format!("({y} & {})", 8 * ty.size() - 1);
        let operands = [a.clone(), b.clone()];
        match op {
            BinaryOp::Add => wrapping("+"),
            BinaryOp::Sub => wrapping("-"),
            BinaryOp::Mul => wrapping("*"),
            BinaryOp::Div if ty.is_signed() => {
                let body =
                    format!("return b == -1 ? ({name})(0 - ({})a) : a / b;", type_name(wide));
                self.helper("divide", (ty, ty), &operands, &body)
            }
            BinaryOp::Rem if ty.is_signed() => {
                self.helper("remainder", (ty, ty), &operands, "return b == -1 ? 0 : a % b;")
            }
            BinaryOp::Rem if ty.is_float() => self.math("fmod", &[left, right]),
            BinaryOp::Div if ty == Scalar::F32 => format!("EXACT({a}) / {b}"),
            BinaryOp::Div => infix("/"),
            BinaryOp::Rem => infix("%"),
            BinaryOp::And => infix("&"),
            BinaryOp::Or => infix("|"),
            BinaryOp::Xor => infix("^"),
            BinaryOp::Shl => convert(&format!("{x} << {places}"), wide, ty),
            BinaryOp::Shr => format!("{a} >> {places}"),
            BinaryOp::Min | BinaryOp::Max if ty.is_float() => {
                // Equal operands differ at most in the sign of a zero.
                let (job, better, zeros) =
                    if op == BinaryOp::Min { ("least", "<", "|") } else { ("greatest", ">", "&") };
                let body = format!(
                    "if (a == b) return {name}_from_bits({name}_to_bits(a) {zeros} {name}_to_bits(b));\n\
                     return b {better} a || a != a ? b : a;"
                );
                self.helper(job, (ty, ty), &operands, &body)
            }
            BinaryOp::Min => format!("{b} < {a} ? {b} : {a}"),
            BinaryOp::Max => format!("{b} > {a} ? {b} : {a}"),
            BinaryOp::CopySign => self.math("copysign", &[left, right]),
        }
    }

    pub fn compare(&self, op: CompareOp, left: Value, right: Value) -> String {
        let sign = match op {
            CompareOp::Eq => "==",
            CompareOp::Ne => "!=",
            CompareOp::Lt => "<",
            CompareOp::Le => "<=",
        };
        format!("{} {sign} {}", self.value(left), self.value(right))
    }

    pub fn mul_add(&self, operands: [Value; 3]) -> String {
        self.math("fma", &operands)
    }

    pub fn cast(&mut self, value: Value, to: Scalar) -> String {
        let from = self.kernel.type_of(value);
        if !from.is_float() || to.is_float() {
            return self.converted(value, to);
        }
        // Both bounds are powers of two, or zero, so the float holds them exactly.
        let magnitude = 8 * to.size() as i32 - i32::from(to.is_signed());
        let above = 2f64.powi(magnitude);
        let float = |bound: f64| match from {
            Scalar::F32 => Constant::new(from, (bound as f32).to_bits().into()),
            _ => Constant::new(from, bound.to_bits()),
        };
        let most = u64::MAX >> (64 - magnitude);
        let (low, least) = if to.is_signed() { (-above, !most) } else { (0.0, 0) };
        let [low, above, least, most] =
            [float(low), float(above), Constant::new(to, least), Constant::new(to, most)]
                .map(|bound| self.literal(bound));
        let name = type_name(to);
        let body = format!(
            "return a != a ? 0 : a <= {low} ? {least} : a >= {above} ? {most} : ({name})a;"
        );
        self.helper(&format!("{name}_saturated_from"), (from, to), &[self.value(value)], &body)
    }

    pub fn bitcast(&self, value: Value, to: Scalar) -> String {
        let same_size = unsigned(to.size());
        let bits = self.bits(value, same_size);
        match to.is_float() {
            true => format!("{}_from_bits({bits})", type_name(to)),
            false => convert(&bits, same_size, to),
        }
    }
}
