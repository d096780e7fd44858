//! Rust's `as`, on the lanes of one register.

use outboard_macros::inline_all;

use super::class::{Class, Reg, by_lane};
use super::float::limit;
use super::isa::Isa;
use super::word::{Word, Words};
use crate::kernel::ir::{binary, compare, unary};
use crate::kernel::number::Prim;

const TWO_TO_31: f64 = 2_147_483_648.0;

#[inline_all(optimised)]
mod conversions {
    use super::*;

    pub fn cast<I: Isa, A: Prim, B: Prim>(a: Reg<I, A>) -> Reg<I, B> {
        let words @ [first, second] = A::Class::to_words::<I>(a);
        if const { A::IS_FLOAT && B::IS_FLOAT } {
            B::Class::from_words(if const { size_of::<A>() == size_of::<B>() } {
                words
            } else if const { size_of::<A>() == 4 } {
                Word::from_pair(I::widen::<f32>(first.0))
            } else {
                Word(I::narrow::<f32>([first.0, second.0])).twice()
            })
        } else if const { A::IS_FLOAT } {
            float_to_integer::<I, A, B>(a)
        } else if const { B::IS_FLOAT } {
            integer_to_float::<I, A, B>(a)
        } else if const { size_of::<A>() == 8 } {
            B::Class::from_words([first.wrap::<B>(), second])
        } else {
            B::Class::from_words([first.wrap::<B>(), extension::<I, A>(first)])
        }
    }

    pub fn bitcast<I: Isa, A: Prim, B: Prim>(a: Reg<I, A>) -> Reg<I, B> {
        let words = A::Class::to_words::<I>(a);
        B::Class::from_words(if const { size_of::<A>() == 4 } {
            words
        } else if const { A::IS_FLOAT } {
            Word::unzip(words)
        } else {
            Word::zip(words)
        })
    }

    /// The high half of a `P` that fits in its low half.
    fn extension<I: Isa, P: Prim>(low: Word<I>) -> Word<I> {
        if const { P::IS_SIGNED } { low.sign() } else { Word::splat(0) }
    }

    fn integer_to_float<I: Isa, A: Prim, B: Prim>(a: Reg<I, A>) -> Reg<I, B> {
        let [low, high] = A::Class::to_words::<I>(a);
        // Each sum below adds two exact parts, and so rounds once.
        B::Class::from_words(
            if const { size_of::<A>() < 4 || size_of::<A>() == 4 && A::IS_SIGNED } {
                from_i32::<I, B>(low)
            } else if const { size_of::<A>() == 4 && size_of::<B>() == 4 } {
                u32_to_singles(low).twice()
            } else if const { size_of::<A>() == 4 } {
                u32_to_doubles(low)
            } else if const { size_of::<B>() == 8 } {
                let upper = if const { A::IS_SIGNED } {
                    from_i32::<I, f64>(high)
                } else {
                    u32_to_doubles(high)
                };
                let upper = doubles::<I, { binary::MUL }>(upper, splat_double(2.0 * TWO_TO_31));
                doubles::<I, { binary::ADD }>(upper, u32_to_doubles(low))
            } else if high.equals(extension::<I, A>(low)).all() {
                if const { A::IS_SIGNED } {
                    from_i32::<I, f32>(low)
                } else {
                    u32_to_singles(low).twice()
                }
            } else {
                return by_lane::<I, A, B>(a, a, |a, _| A::cast_to(a));
            },
        )
    }

    fn float_to_integer<I: Isa, A: Prim, B: Prim>(a: Reg<I, A>) -> Reg<I, B> {
        let zero = A::cast_f32(0.0);
        if const { size_of::<B>() < 4 || size_of::<B>() == 4 && B::IS_SIGNED && size_of::<A>() == 8 }
        {
            // `A` holds both bounds exactly.
            let raised = at_least::<I, A>(a, B::cast_to(B::LEAST));
            let greatest = A::Class::splat::<I, A>(B::cast_to(B::GREATEST));
            let mut result = to_i32::<I, A>(limit::<I, false, A>(greatest, raised));
            if const { B::IS_SIGNED } {
                result =
                    A::Class::compare::<I, { compare::EQ }, A>(a, a).select(result, Word::splat(0));
            }
            B::Class::from_words(result.twice())
        } else if const { size_of::<B>() == 4 && B::IS_SIGNED } {
            let limit = A::Class::splat::<I, A>(A::cast_f64(TWO_TO_31));
            let over = A::Class::compare::<I, { compare::LE }, A>(limit, a);
            let number = A::Class::compare::<I, { compare::EQ }, A>(a, a);
            let result = number.select(to_i32::<I, A>(a) ^ over.then(u32::MAX), Word::splat(0));
            B::Class::from_words(result.twice())
        } else {
            let low =
                to_i32::<I, A>(if const { B::IS_SIGNED } { a } else { at_least::<I, A>(a, zero) });
            if (!low.equals(Word::splat(1 << 31))).all() {
                B::Class::from_words([low, extension::<I, B>(low)])
            } else {
                by_lane::<I, A, B>(a, a, |a, _| A::cast_to(a))
            }
        }
    }

    /// A NaN gives the bound.
    fn at_least<I: Isa, P: Prim>(a: Reg<I, P>, bound: P) -> Reg<I, P> {
        limit::<I, true, P>(P::Class::splat::<I, P>(bound), a)
    }

    fn to_i32<I: Isa, P: Prim>(a: Reg<I, P>) -> Word<I> {
        let [first, second] = P::Class::to_words::<I>(a);
        Word(if const { size_of::<P>() == 4 } {
            I::to_integer(first.0)
        } else {
            I::narrow::<i32>([first.0, second.0])
        })
    }

    fn from_i32<I: Isa, P: Prim>(a: Word<I>) -> Words<I> {
        if const { size_of::<P>() == 4 } {
            Word(I::to_float(a.0)).twice()
        } else {
            Word::from_pair(I::widen::<i32>(a.0))
        }
    }

    fn u32_to_singles<I: Isa>(a: Word<I>) -> Word<I> {
        let upper = Word::<I>(I::to_float(a.shr(16).0));
        let upper = upper.op::<{ binary::MUL }, f32>(Word::splat(65536f32.to_bits()));
        upper.op::<{ binary::ADD }, f32>(Word(I::to_float(a.wrap::<u16>().0)))
    }

    pub fn u32_to_doubles<I: Isa>(a: Word<I>) -> Words<I> {
        let centred = from_i32::<I, f64>(a ^ Word::splat(1 << 31));
        doubles::<I, { binary::ADD }>(centred, splat_double(TWO_TO_31))
    }

    /// For values within the range of `u32`.
    pub fn doubles_to_u32<I: Isa>(a: Words<I>) -> Word<I> {
        let whole = <f64 as Prim>::Class::unary::<I, { unary::TRUNC }, f64>(a);
        to_i32::<I, f64>(doubles::<I, { binary::SUB }>(whole, splat_double(TWO_TO_31)))
            ^ Word::splat(1 << 31)
    }

    fn doubles<I: Isa, const OP: u8>(a: Words<I>, b: Words<I>) -> Words<I> {
        <f64 as Prim>::Class::binary::<I, OP, f64>(a, b)
    }

    fn splat_double<I: Isa>(value: f64) -> Words<I> {
        <f64 as Prim>::Class::splat::<I, f64>(value)
    }
}
pub use conversions::{bitcast, cast, doubles_to_u32, u32_to_doubles};
