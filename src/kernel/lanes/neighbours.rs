//! Brings the values of neighbouring items into the same lane of two warps.
//!
//! Where moving lanes between two quads is slow, the nodes of a register are left out of order. The
//! first level unzips each quad, which leaves the parents as `0 1 4 5 | 2 3 6 7`. The second does so
//! again, and leaves `0 2 4 6 | 1 3 5 7`. The third unzips whole quads, which restores the order.

use std::marker::PhantomData;

use outboard_macros::inline_all;

use super::class::{Class, Reg};
use super::isa::{Isa, by_lane};
use super::warp::{Lanes, by_register, each};
use super::word::Word;
use crate::kernel::element::{Element, Val, zip};
use crate::kernel::host::Single;
use crate::kernel::lang::Exec;
use crate::kernel::number::Prim;

/// An executor of the host, whose values can move between lanes.
pub trait Warp: Exec<Uniform = Single> {
    /// The lanes are in order at each multiple of this many levels.
    const PERIOD: usize;

    /// The even nodes of two successive warps of a tree's `level`, and the odd ones.
    fn unzip<T: Element>(
        level: usize,
        first: Val<Self, T>,
        second: Val<Self, T>,
    ) -> [Val<Self, T>; 2];

    fn lane<T: Element>(value: Val<Self, T>, lane: usize) -> T;
}

impl Warp for Single {
    const PERIOD: usize = 1;

    fn unzip<T: Element>(_: usize, first: Val<Self, T>, second: Val<Self, T>) -> [Val<Self, T>; 2] {
        [first, second]
    }

    fn lane<T: Element>(value: Val<Self, T>, _: usize) -> T {
        Self::plain(value)
    }
}

#[inline_all(optimised)]
impl<I: Isa, const R: usize> Warp for Lanes<I, R> {
    const PERIOD: usize = if I::DEALS_BY_QUADS && I::LANES == 8 { 3 } else { 1 };

    fn unzip<T: Element>(
        level: usize,
        first: Val<Self, T>,
        second: Val<Self, T>,
    ) -> [Val<Self, T>; 2] {
        if const { Self::PERIOD == 1 } {
            Self::unzip_by::<LANES, T>(first, second)
        } else if 0o3333_3333_3333u64 >> level & 1 == 1 {
            // Each octal digit stands for three levels.
            Self::unzip_by::<LANES_OF_QUADS, T>(first, second)
        } else {
            Self::unzip_by::<QUADS, T>(first, second)
        }
    }

    fn lane<T: Element>(value: Val<Self, T>, lane: usize) -> T {
        Self::spill(value).get(lane)
    }
}

/// What is unzipped.
const LANES: u8 = 0;
const LANES_OF_QUADS: u8 = 1;
const QUADS: u8 = 2;

#[inline_all(optimised)]
impl<I: Isa, const R: usize> Lanes<I, R> {
    fn unzip_by<const BY: u8, T: Element>(
        first: Val<Self, T>,
        second: Val<Self, T>,
    ) -> [Val<Self, T>; 2] {
        [
            T::zip(&mut Alternate::<I, R, BY, 0>(PhantomData), 0, &first, &second),
            T::zip(&mut Alternate::<I, R, BY, 1>(PhantomData), 0, &first, &second),
        ]
    }
}

/// Takes every other node of two warps, from the node `FROM` on.
struct Alternate<I, const R: usize, const BY: u8, const FROM: usize>(PhantomData<I>);

zip!(
    #[cfg_attr(not(debug_assertions), inline(always))]
    impl[I: Isa, const R: usize, const BY: u8, const FROM: usize] Alternate<I, R, BY, FROM>:
        (Lanes<I, R>, Lanes<I, R>) -> Lanes<I, R>,
    |self, P, _, first, second| {
        let both = [first.0, second.0];
        let earlier = each::<_, R>(|r| both[2 * r / R][2 * r % R]);
        let later = each::<_, R>(|r| both[(2 * r + 1) / R][(2 * r + 1) % R]);
        Val(by_register!(I, |earlier, later| alternate::<I, P, BY, FROM>(earlier, later)))
    }
);

#[cfg_attr(not(debug_assertions), inline(always))]
fn alternate<I: Isa, P: Prim, const BY: u8, const FROM: usize>(
    a: Reg<I, P>,
    b: Reg<I, P>,
) -> Reg<I, P> {
    let (a, b) = (P::Class::to_words::<I>(a), P::Class::to_words::<I>(b));
    // An `f64` lies whole in one register, where other types have a word for each lane.
    if const { P::IS_FLOAT && size_of::<P>() == 8 } {
        let source = |lane: usize| match BY {
            LANES => 2 * lane + FROM,
            LANES_OF_QUADS => lane / 2 % 2 * 8 + lane / 4 * 4 + lane % 2 * 2 + FROM,
            _ => lane / 4 * 8 + 4 * FROM + lane % 4,
        };
        let both = [a, b];
        return P::Class::from_words(by_lane::collect(|lane| {
            by_lane::get::<f64, _>(&both, source(lane))
        }));
    }
    let words = each(
        #[cfg_attr(not(debug_assertions), inline(always))]
        |half| {
            let pair = [a[half].0, b[half].0];
            Word(match BY {
                LANES => I::unzip(pair)[FROM],
                LANES_OF_QUADS => I::unzip_quads(pair)[FROM],
                _ => I::from_quads(|quad| I::quad(pair[quad], FROM)),
            })
        },
    );
    P::Class::from_words(words)
}
