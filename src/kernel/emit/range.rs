//! Ranges of integers, and arithmetic on them.

use crate::kernel::ir::{BinaryOp, CompareOp, Constant, Scalar};

/// The integers from `low` to `high`, both included. A `Bool` is 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Range {
    low: i128,
    high: i128,
}

impl Range {
    fn between(low: i128, high: i128) -> Option<Self> {
        (low <= high).then_some(Self { low, high })
    }

    fn only(value: i128) -> Self {
        Self { low: value, high: value }
    }

    /// Everything that the type holds. Nothing reads a float's.
    pub fn any(ty: Scalar) -> Self {
        let count = if ty == Scalar::Bool { 2 } else { 1 << (8 * ty.size()) };
        let low = if ty.is_signed() { -count / 2 } else { 0 };
        Self { low, high: low + count - 1 }
    }

    pub fn of(constant: Constant) -> Self {
        let is_signed = constant.ty().is_signed();
        Self::only(if is_signed { constant.signed().into() } else { constant.bits().into() })
    }

    pub fn truth(holds: bool) -> Self {
        Self::only(holds.into())
    }

    pub fn size(size: usize) -> Self {
        Self::only(size as i128)
    }

    pub fn below(extent: usize) -> Self {
        Self { low: 0, high: extent as i128 - 1 }
    }

    pub fn fits(self, ty: Scalar) -> bool {
        self.within(Self::any(ty)) == Some(self)
    }

    /// Without what a counter cannot be that has risen from `start` by steps, and not wrapped.
    pub fn stepping(self, start: Self, step: Constant) -> Option<Self> {
        let step = if start.low == start.high { Self::of(step).low } else { 1 };
        let high = self.high - (self.high - start.low).rem_euclid(step);
        Self::between(self.low.max(start.low), high)
    }

    pub fn hull(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.max(other.high) }
    }

    pub fn within(self, other: Self) -> Option<Self> {
        Self::between(self.low.max(other.low), self.high.min(other.high))
    }

    /// The results of `op` on operands of type `ty`, before they wrap. `None` if unknown.
    pub fn apply(self, op: BinaryOp, other: Self, ty: Scalar) -> Option<Self> {
        let (Self { low: a, high: b }, Self { low: c, high: d }) = (self, other);
        let are_natural = a >= 0 && c >= 0;
        let is_shift = are_natural && d < 8 * ty.size() as i128;
        match op {
            BinaryOp::Add => Self::between(a + c, b + d),
            BinaryOp::Sub => Self::between(a - d, b - c),
            BinaryOp::Min => Self::between(a.min(c), b.min(d)),
            BinaryOp::Max => Self::between(a.max(c), b.max(d)),
            BinaryOp::Mul => {
                let corner = |x: i128, y| x.checked_mul(y).map(Self::only);
                Some(corner(a, c)?.hull(corner(a, d)?).hull(corner(b, c)?).hull(corner(b, d)?))
            }
            BinaryOp::Div if are_natural && c > 0 => Self::between(a / d, b / c),
            BinaryOp::Rem if are_natural && c > 0 => Self::between(0, b.min(d - 1)),
            BinaryOp::And if ty == Scalar::Bool => Self::between(a & c, b & d),
            BinaryOp::Or if ty == Scalar::Bool => Self::between(a | c, b | d),
            BinaryOp::And if are_natural => Self::between(0, b.min(d)),
            BinaryOp::Or | BinaryOp::Xor if are_natural => {
                Self::between(0, (b.max(d) as u128 + 1).next_power_of_two() as i128 - 1)
            }
            BinaryOp::Shl if is_shift => Self::between(a << c, b << d),
            BinaryOp::Shr if is_shift => Self::between(a >> d, b >> c),
            _ => None,
        }
    }

    /// What is left of both operands where the comparison is as `holds` says, if anything.
    pub fn narrow(self, op: CompareOp, other: Self, holds: bool) -> Option<(Self, Self)> {
        let ordered = |less: Self, more: Self, gap: i128| {
            let lesser = Self::between(less.low, less.high.min(more.high - gap))?;
            Some((lesser, Self::between(more.low.max(less.low + gap), more.high)?))
        };
        let without = |range: Self, point: Self| {
            let is_cut = |end: i128| i128::from(point == Self::only(end));
            Self::between(range.low + is_cut(range.low), range.high - is_cut(range.high))
        };
        let gap = i128::from(op == CompareOp::Lt);
        match (op, holds) {
            (CompareOp::Eq, true) | (CompareOp::Ne, false) => self.within(other).map(|it| (it, it)),
            (CompareOp::Eq | CompareOp::Ne, _) => {
                Some((without(self, other)?, without(other, self)?))
            }
            (_, true) => ordered(self, other, gap),
            (_, false) => ordered(other, self, 1 - gap).map(|(other, this)| (this, other)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every range with its ends among some awkward bytes, and the bytes that it holds.
    fn ranges() -> impl Iterator<Item = (Range, Vec<i8>)> + Clone {
        const POINTS: [i8; 9] = [-128, -7, -1, 0, 1, 2, 7, 8, 127];
        let ends = (0..9).flat_map(|low| (low..9).map(move |high| &POINTS[low..=high]));
        ends.map(|it| (Range { low: it[0].into(), high: it[it.len() - 1].into() }, it.to_vec()))
    }

    fn each_pair(mut check: impl FnMut(Range, Range, i8, i8)) {
        for ((left, xs), (right, ys)) in
            ranges().flat_map(|a| ranges().map(move |b| (a.clone(), b)))
        {
            xs.iter().for_each(|&x| ys.iter().for_each(|&y| check(left, right, x, y)));
        }
    }

    fn holds(range: Range, value: i8) -> bool {
        range.within(Range::only(value.into())).is_some()
    }

    #[test]
    fn arithmetic_leaves_no_result_out() {
        each_pair(|left, right, x, y| {
            for (op, result) in [
                (BinaryOp::Add, Some(x.wrapping_add(y))),
                (BinaryOp::Sub, Some(x.wrapping_sub(y))),
                (BinaryOp::Mul, Some(x.wrapping_mul(y))),
                (BinaryOp::Div, (y != 0).then(|| x.wrapping_div(y))),
                (BinaryOp::Rem, (y != 0).then(|| x.wrapping_rem(y))),
                (BinaryOp::And, Some(x & y)),
                (BinaryOp::Or, Some(x | y)),
                (BinaryOp::Xor, Some(x ^ y)),
                (BinaryOp::Shl, Some(x.wrapping_shl(y as u32))),
                (BinaryOp::Shr, Some(x.wrapping_shr(y as u32))),
                (BinaryOp::Min, Some(x.min(y))),
                (BinaryOp::Max, Some(x.max(y))),
            ] {
                let range = left.apply(op, right, Scalar::I8).filter(|it| it.fits(Scalar::I8));
                let is_right = range.zip(result).is_none_or(|(range, result)| holds(range, result));
                assert!(is_right, "{x} {op:?} {y} is not in {range:?}");
            }
        });
    }

    #[test]
    fn narrowing_leaves_no_operand_out() {
        each_pair(|left, right, x, y| {
            use CompareOp::{Eq, Le, Lt, Ne};
            for (op, outcome) in [(Eq, x == y), (Ne, x != y), (Lt, x < y), (Le, x <= y)] {
                let narrowed = left.narrow(op, right, outcome);
                let is_right = narrowed.is_some_and(|(a, b)| holds(a, x) && holds(b, y));
                assert!(is_right, "{x} {op:?} {y} is not in {narrowed:?}");
            }
        });
    }
}
