//! Expressions that never panic, and whose bits Rust defines.

use crate::{FLOATS, Writer};

impl Writer {
    /// Parenthesised as needed, and of a type that the compiler knows at once.
    pub fn expression(&mut self, ty: &'static str, depth: usize) -> String {
        if depth == 0 {
            return self.leaf(ty);
        }
        let a = self.expression(ty, depth - 1);
        let shallower = self.below(depth);
        let b = self.expression(ty, shallower);
        match self.below(10) {
            0 => format!("(if {} {{ {a} }} else {{ {b} }})", self.condition(depth - 1)),
            1 | 2 => {
                let from = self.any_type();
                format!("({} as {ty})", self.expression(from, depth - 1))
            }
            3 if ty == "u32" => format!("all[{} % all.len()]", self.expression("usize", depth - 1)),
            _ if FLOATS.contains(&ty) => match self.below(3) {
                0 => format!(
                    "{a}.{}()",
                    self.one_of(&["abs", "sqrt", "floor", "ceil", "round", "trunc"])
                ),
                _ => format!("({a} {} {b})", self.one_of(&["+", "-", "*", "/"])),
            },
            _ => self.integer_operation(ty, &a, &b),
        }
    }

    fn integer_operation(&mut self, ty: &str, a: &str, b: &str) -> String {
        match self.below(10) {
            0 => format!("({a} {} {b})", self.one_of(&["&", "|", "^"])),
            1 => format!(
                "({a} {} {})",
                self.one_of(&["/", "%"]),
                self.one_of(&[1, 2, 3, 7, 16, 100])
            ),
            2 => format!("{a}.wrapping_{}({b} | 1)", self.one_of(&["div", "rem"])),
            3 => format!(
                "{a}.{}({b} as u32)",
                self.one_of(&["wrapping_shl", "wrapping_shr", "rotate_left"])
            ),
            4 => format!(
                "({a}.{}() as {ty})",
                self.one_of(&["count_ones", "leading_zeros", "wrapping_neg"])
            ),
            5 | 6 => format!(
                "{a}.{}({b})",
                self.one_of(&["min", "max", "saturating_add", "saturating_sub"])
            ),
            _ => format!("{a}.wrapping_{}({b})", self.one_of(&["add", "add", "sub", "mul"])),
        }
    }

    fn leaf(&mut self, ty: &'static str) -> String {
        match self.below(10) {
            0 | 1 => self.constant(ty),
            2 => format!("({} as {ty})", self.one_of(&["at.x", "at.index"])),
            3 => format!("({} as {ty})", self.one_of(&["n", "at.y", "at.width"])),
            4 if FLOATS.contains(&ty) => format!("(b[{}] as {ty})", self.below(2)),
            4 => format!("(a[{}] as {ty})", self.below(2)),
            _ => match self.place(|variable| !variable.is_array) {
                Some((name, _)) => format!("({name} as {ty})"),
                None => format!("(a[0] as {ty})"),
            },
        }
    }

    pub fn constant(&mut self, ty: &str) -> String {
        match self.below(8) {
            0 => format!("{ty}::{}", self.one_of(&["MIN", "MAX"])),
            _ => format!("{}{ty}", self.one_of(&[0, 1, 1, 2, 3, 5, 17, 40, 127])),
        }
    }

    pub fn condition(&mut self, depth: usize) -> String {
        match self.below(8) {
            0 | 1 if depth > 0 => {
                let (a, b) = (self.condition(depth - 1), self.condition(depth - 1));
                format!("({a} {} {b})", self.one_of(&["&&", "||"]))
            }
            2 => format!("(at.x {} {})", self.one_of(&["<", ">=", "!="]), self.below(70)),
            3 => format!("(n % 2 == {})", self.below(2)),
            4 | 5 => format!("({} & {} == 0)", self.expression("u32", depth), 1 << self.below(3)),
            _ => {
                let ty = self.any_type();
                let (a, b) = (self.expression(ty, depth), self.expression(ty, 0));
                format!("({a} {} {b})", self.one_of(&["<", "<=", ">", "!=", "=="]))
            }
        }
    }
}
