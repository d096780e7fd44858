//! What items do to memory that they share: faults, atomics, scatters and tallies.

use super::interface::{ITEM_BITS, THREAD_BITS};
use super::scalar::{convert, type_name, word};
use super::shape::TALLY_BYTES;
use super::writer::{Writer, say};
use super::{Argument, Buffer, Report};
use crate::kernel::ir::{AtomicOp, MAX_OPERANDS, Role, Scalar, SiteId, Value};

/// A tally's counters in a block's local memory.
pub(super) struct Counters {
    pub param: usize,
    pub name: String,
    pub ty: Scalar,
    /// A longer tally is added to in global memory.
    pub capacity: usize,
}

/// Among faults the lowest rank wins. `thread` tells apart those who blame the same item.
pub(super) fn rank(item: &str, thread: &str) -> String {
    format!("{item} << {THREAD_BITS} | {thread}")
}

/// Set in the rank of a fault while combining, which may be the consequence of an item's.
pub(super) const WHILE_COMBINING: u64 = 1 << (ITEM_BITS + THREAD_BITS);

impl Writer<'_> {
    /// Expects `report`, `flag` and `rank` in scope. See [`Report`].
    pub fn check(&mut self, ok: Value, site: SiteId, operands: &[Value]) {
        let max = self.dialect.report_max();
        let fail = self.define("fail".to_owned(), |name| {
            format!(
                "/* Leaves the fault of the lowest rank in the report, a byte to a word. */
COLD void {name}(GLOBAL u64* report, GLOBAL u32* flag, u64 rank, u64 site, u64 a, u64 b, u64 c, u64 d) {{
    const u64 key = ~rank << 8;
    const u64 before = {max}(report, key | (site & 255));
    if (before == 0) *flag = 1;
    if (before >= key) return;
    for (u32 at = 1; at < 40; at++) {{
        const u64 part = at < 8 ? site : at < 16 ? a : at < 24 ? b : at < 32 ? c : d;
        {max}(report + at, key | (part >> at % 8 * 8 & 255));
    }}
}}"
            )
        });
        let mut shown: Vec<_> = operands.iter().map(|&it| self.bits(it, Scalar::U64)).collect();
        shown.resize(MAX_OPERANDS, "0".to_owned());
        let line = self.kernel.sites[site.0].location.line();
        let report = match self.stages_left * size_of::<Report>() / size_of::<u64>() {
            0 => "report".to_owned(),
            words => format!("report + {words}"),
        };
        let report = format!("{fail}({report}, flag, rank, {}, {});", site.0, shown.join(", "));
        say!(self, "if (!{}) {{ {report} {} }} /* line {line} */", self.value(ok), self.on_fault);
    }

    pub fn atomic(&self, op: AtomicOp, target: &str, operand: Value, expected: Value) -> String {
        let ty = self.kernel.type_of(operand);
        let seen = if matches!(op, AtomicOp::Min | AtomicOp::Max) { ty } else { word(ty) };
        let operand = self.converted(operand, seen);
        let operands = match op {
            AtomicOp::Load => format!("({})0", type_name(seen)),
            AtomicOp::Sub => format!("0 - {operand}"),
            AtomicOp::CompareExchange => format!("{}, {operand}", self.converted(expected, seen)),
            _ => operand,
        };
        let function = self.dialect.atomic(op, ty);
        convert(
            &format!("{function}((GLOBAL {}*)&{target}, {operands})", type_name(seen)),
            seen,
            ty,
        )
    }

    /// An element of several stores is written only by the first thread to claim it, whom
    /// `writer` names.
    pub fn scatter(&mut self, param: usize, index: Value, fields: &[Value]) {
        let (layout, index) = (&self.kernel.params[param].layout, self.value(index));
        let target = format!("{}[{index}]", self.param(param));
        if !self.interface.buffers.contains(&Buffer::Claims(param)) {
            return self.assign_fields(&target, layout, fields);
        }
        let exchange = self.dialect.atomic(AtomicOp::CompareExchange, Scalar::U64);
        let claim = self.define("claim".to_owned(), |name| {
            format!(
                "INLINE bool {name}(GLOBAL u64* owner, u64 writer) {{
    const u64 before = {exchange}(owner, (u64)0, writer + 1);
    return before == 0 || before == writer + 1;
}}"
            )
        });
        say!(self, "if ({claim}({} + {index}, writer)) {{", self.buffer(Buffer::Claims(param)));
        self.assign_fields(&target, layout, fields);
        self.line("}");
    }

    /// A group adds too little to be worth counters of its own.
    pub fn counters(&self) -> Vec<Counters> {
        let params = self.kernel.params.iter().enumerate();
        let tallies = params.filter(|(_, it)| it.role == Role::Tally && self.shape.is_persistent);
        let share = TALLY_BYTES / tallies.clone().count().max(1);
        let counters = tallies.map(|(param, tally)| {
            let ty = tally.layout.fields[0].ty;
            let ty = if ty.is_float() { ty } else { word(ty) };
            Counters {
                param,
                name: self.param(param) + "_counters",
                ty,
                capacity: share / ty.size(),
            }
        });
        counters.collect()
    }

    /// Whether this launch keeps the tally in `counters`.
    pub fn counters_fit(&self, counters: &Counters) -> String {
        format!("{} <= {}", self.tally_len(counters.param), counters.capacity)
    }

    /// How many numbers a tally has.
    pub fn tally_len(&self, param: usize) -> String {
        let each = self.kernel.params[param].layout.fields.len();
        format!("{} * {each}", self.argument(Argument::Len(param)))
    }

    /// A pointer to a tally's first number.
    pub fn tally_numbers(&self, param: usize) -> String {
        let ty = self.kernel.params[param].layout.fields[0].ty;
        format!("(GLOBAL {}*){}", type_name(ty), self.param(param))
    }

    pub fn tally(&mut self, param: usize, index: Value, value: Value) {
        let (ty, index) = (self.kernel.type_of(value), self.value(index));
        let mut otherwise = "";
        if let Some(counters) = self.counters().into_iter().find(|it| it.param == param) {
            let (add, value) =
                (self.adder("LOCAL", counters.ty), self.converted(value, counters.ty));
            let fit = self.counters_fit(&counters);
            say!(self, "if ({fit}) {add}({} + {index}, {value});", counters.name);
            otherwise = "else ";
        }
        let add = self.adder("GLOBAL", ty);
        let (numbers, value) = (self.tally_numbers(param), self.value(value));
        say!(self, "{otherwise}{add}({numbers} + {index}, {value});");
    }

    /// A function that atomically adds to a number in this address space.
    pub fn adder(&mut self, space: &str, ty: Scalar) -> String {
        let (name, bits) = (type_name(ty), type_name(word(ty)));
        let add = self.dialect.atomic(AtomicOp::Add, word(ty));
        let exchange = self.dialect.atomic(AtomicOp::CompareExchange, word(ty));
        let retry = |word: &str, sum: &str| {
            format!(
                "{space} {bits}* word = ({space} {bits}*){word};
    for ({bits} old = 0;;) {{
        const {bits} found = {exchange}(word, old, {sum});
        if (found == old) break;
        old = found;
    }}"
            )
        };
        let body = if space == "LOCAL" && self.shape.threads == 1 {
            "*total += value;".to_owned()
        } else if ty.is_float() && self.dialect.traits().adds_floats_atomically {
            format!("{add}(total, value);")
        } else if ty.is_float() {
            retry("total", &format!("{name}_to_bits({name}_from_bits(old) + value)"))
        } else if ty.size() < 4 {
            let all = (1u32 << (8 * ty.size())) - 1;
            format!(
                "const u32 skipped = (u32)((size_t)total % 4), mask = {all:#x}u << 8 * skipped;\n    "
            ) + &retry(
                &format!("(({space} u8*)total - skipped)"),
                "(old & ~mask) | ((old + ((u32)value << 8 * skipped)) & mask)",
            )
        } else {
            format!("{add}(({space} {bits}*)total, ({bits})value);")
        };
        self.define(format!("add_{}_{name}", space.to_lowercase()), |function| {
            format!(
                "INLINE void {function}({space} {name}* total, {name} value) {{\n    {body}\n}}"
            )
        })
    }
}
