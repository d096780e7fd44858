//! Nested control flow that always ends.

use crate::{FLOATS, Target, Variable, Writer};

const DEPTH: usize = 3;

impl Writer {
    /// Only some variables reach the output, so that the others die early.
    pub fn body(&mut self) -> String {
        let mut lines: Vec<_> = (0..4).map(|_| self.declaration()).collect();
        lines.extend((0..4).map(|_| self.statement(DEPTH)));
        lines.extend((0..3).map(|_| self.output()));
        lines.join("\n")
    }

    fn block(&mut self, depth: usize) -> String {
        let (visible, count) = (self.variables.len(), 1 + self.below(3));
        let lines: Vec<_> = (0..count).map(|_| self.statement(depth)).collect();
        self.variables.truncate(visible);
        lines.join("\n")
    }

    fn statement(&mut self, depth: usize) -> String {
        match self.below(if depth == 0 { 8 } else { 17 }) {
            0 => self.declaration(),
            1 | 2 => self.output(),
            3 | 4 if depth < DEPTH => self.jump(),
            3..=7 => self.assignment(),
            8 | 9 => format!("if {} {{\n{}\n}}", self.condition(1), self.block(depth - 1)),
            10 | 11 => {
                let test = self.condition(1);
                format!(
                    "if {test} {{\n{}\n}} else {{\n{}\n}}",
                    self.block(depth - 1),
                    self.block(depth - 1)
                )
            }
            12 => {
                let (value, first, second) =
                    (self.expression("u8", 1), self.block(depth - 1), self.block(0));
                format!(
                    "match {value} % 5 {{\n0 | 3 => {{ {first} }}\n1..=2 => {{ {second} }}\n_ => {{}}\n}}"
                )
            }
            13 => self.labelled(false, |this| format!("{{\n{}\n}}", this.block(depth - 1))),
            14 | 15 => self.for_loop(depth - 1),
            _ => self.while_loop(depth - 1),
        }
    }

    fn declare(&mut self, ty: &'static str, mutable: bool, is_array: bool) -> String {
        let name = self.name("v");
        self.variables.push(Variable { name: name.clone(), ty, mutable, is_array });
        name
    }

    fn declaration(&mut self) -> String {
        let (ty, kind) = (self.any_type(), self.below(8));
        let value = match kind {
            0 => format!(
                "[{}, {}, {}]",
                self.expression(ty, 0),
                self.constant(ty),
                self.constant(ty)
            ),
            1..=3 => self.constant(ty),
            _ => self.expression(ty, 1),
        };
        format!("let mut {} = {value};", self.declare(ty, true, kind == 0))
    }

    fn assignment(&mut self) -> String {
        let (place, ty) = self.place(|variable| variable.mutable).expect("the body declares some");
        match self.below(3) {
            0 if FLOATS.contains(&ty) => format!("{place} += {};", self.expression(ty, 0)),
            0 => format!("{place} = {place}.wrapping_add({});", self.constant(ty)),
            _ => format!("{place} = {};", self.expression(ty, 2)),
        }
    }

    fn output(&mut self) -> String {
        let (place, ty) = self.place(|_| true).expect("the body declares some");
        let bits = match FLOATS.contains(&ty) {
            true => format!("(if {place}.is_nan() {{ 7 }} else {{ {place}.to_bits() as u64 }})"),
            false => format!("{place} as u64"),
        };
        format!("out[{0}] = out[{0}].rotate_left(9) ^ {bits};", self.below(4))
    }

    fn jump(&mut self) -> String {
        let (target, continues) = (self.below(2 * self.targets.len() + 1) / 2, self.below(3) == 0);
        let jump = match self.targets.get(target) {
            None => "return".into(),
            Some(Target { label, is_loop: true }) if continues => format!("continue {label}"),
            Some(Target { label, .. }) => format!("break {label}"),
        };
        let before = if self.below(2) == 0 { self.assignment() } else { String::new() };
        format!("if {} {{ {before} {jump}; }}", self.condition(1))
    }

    fn labelled(&mut self, is_loop: bool, write: impl FnOnce(&mut Self) -> String) -> String {
        let label = self.name("'l");
        self.targets.push(Target { label: label.clone(), is_loop });
        let construct = write(self);
        self.targets.pop();
        format!("{label}: {construct}")
    }

    fn for_loop(&mut self, depth: usize) -> String {
        let end = format!("{} % 5", self.expression("u32", 0));
        let range = match self.below(5) {
            0 => "0..3u32".into(),
            1 => format!("(1..={end}).rev()"),
            2 => format!("({} % 3..{end} + 2).step_by(2)", self.expression("u32", 0)),
            _ => format!("0..{end}"),
        };
        self.labelled(true, |this| {
            let counter = this.declare("u32", false, false);
            let body = this.block(depth);
            this.variables.pop();
            format!("for {counter} in {range} {{\n{body}\n}}")
        })
    }

    /// Its counter stays in scope after it.
    fn while_loop(&mut self, depth: usize) -> String {
        let counter = self.declare("u32", false, false);
        let test = self.condition(1);
        let repeat = self.labelled(true, |this| {
            format!("while {counter} < 4 && {test} {{\n{counter} += 1;\n{}\n}}", this.block(depth))
        });
        format!("let mut {counter} = 0u32;\n{repeat}")
    }
}
