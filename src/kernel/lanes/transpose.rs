//! Between consecutive elements in memory and one register for each of their scalars.
//!
//! Elements are first dealt into planes: plane `k` holds bytes `4k..4k + 4` of each lane's element.
//! That takes shuffles alone, and a scalar is then a shift away, since it never straddles planes
//! unless it fills two.

use std::marker::PhantomData;

use outboard_macros::inline_all;

use super::cast::bitcast;
use super::class::{Class, Reg};
use super::isa::{Isa, Quad};
use super::word::Word;
use crate::kernel::element::Element;
use crate::kernel::number::Prim;

const MAX_PLANES: usize = 16;
/// Shuffling by quads takes the square of this many steps.
const MAX_QUAD_PLANES: usize = 8;

pub type Planes<I> = [Word<I>; MAX_PLANES];

/// `patterns[to][from]` says which bytes of the quad `from` go where in the quad `to`.
type Patterns = [[Quad; MAX_QUAD_PLANES]; MAX_QUAD_PLANES];

/// How elements of `T` are dealt.
pub struct Dealing<I, T>(PhantomData<(I, T)>);

/// Runs the body for each number below a constant, without leaving a loop for the optimiser.
macro_rules! unrolled {
    ($i:ident in 0..$count:expr => $body:block) => {
        unrolled!(@ $i, $count, $body, 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)
    };
    (@ $i:ident, $count:expr, $body:block, $($n:literal)*) => {
        $(if const { $n < $count } {
            let $i: usize = $n;
            $body
        })*
    };
}

#[inline_all(optimised)]
impl<I: Isa, T: Element> Dealing<I, T> {
    const SIZE: usize = size_of::<T>();
    pub const PLANES: usize = Self::SIZE.div_ceil(4);
    const BY_HALVING: bool = Self::SIZE.is_power_of_two() && Self::PLANES <= MAX_PLANES;
    /// Whether each quad of a register is loaded from among the elements of its own four lanes.
    const BY_QUADS: bool = !Self::BY_HALVING || I::DEALS_BY_QUADS && Self::PLANES > 1;
    pub const CAN_STORE: bool = cfg!(target_endian = "little")
        && (Self::BY_HALVING || I::PERMUTES && Self::SIZE > 0 && Self::PLANES <= MAX_QUAD_PLANES);
    /// Padding cannot be read into a register.
    pub const CAN_LOAD: bool = Self::CAN_STORE && T::CENSUS.bytes == Self::SIZE;

    const DEAL: Patterns = patterns(Self::SIZE, true);
    const COLLECT: Patterns = patterns(Self::SIZE, false);

    pub fn empty() -> Planes<I> {
        // SAFETY: any bits are valid for a register.
        unsafe { std::mem::zeroed() }
    }

    /// # Safety
    /// There is an element for each lane.
    pub unsafe fn load(source: *const u8) -> Planes<I> {
        let mut planes = Self::empty();
        // SAFETY: each read is of the caller's elements.
        unsafe {
            if const { Self::SIZE == 1 } {
                planes[0] = Word(I::load_small::<1>(source));
            } else if const { Self::SIZE == 2 } {
                planes[0] = Word(I::load_small::<2>(source));
            } else {
                unrolled!(k in 0..Self::PLANES => { planes[k] = Self::load_chunk(source, k) });
                if const { Self::BY_HALVING } {
                    unrolled!(_stage in 0..Self::PLANES.trailing_zeros() => { planes = Self::halve(planes) });
                } else {
                    planes = Self::shuffle(planes, &Self::DEAL);
                }
            }
        }
        planes
    }

    /// # Safety
    /// There is room for an element for each lane.
    pub unsafe fn store(target: *mut u8, mut planes: Planes<I>) {
        // SAFETY: each write is to the caller's elements.
        unsafe {
            if const { Self::SIZE == 1 } {
                I::store_small::<1>(target, planes[0].0);
            } else if const { Self::SIZE == 2 } {
                I::store_small::<2>(target, planes[0].0);
            } else {
                if const { Self::BY_HALVING } {
                    unrolled!(_stage in 0..Self::PLANES.trailing_zeros() => { planes = Self::unhalve(planes) });
                } else {
                    planes = Self::shuffle(planes, &Self::COLLECT);
                }
                unrolled!(k in 0..Self::PLANES => { Self::store_chunk(target, k, planes[k]) });
            }
        }
    }

    unsafe fn load_chunk(source: *const u8, k: usize) -> Word<I> {
        if const { !Self::BY_QUADS } {
            // SAFETY: the caller has this many registers' worth.
            return unsafe { Word::load(source.add(4 * I::LANES * k)) };
        }
        Word(I::from_quads(|quad| {
            let ((offset, len), mut bytes) = (Self::chunk(quad, k), [0; 16]);
            // SAFETY: the chunk lies among the elements of the quad's four lanes.
            unsafe { bytes.as_mut_ptr().copy_from_nonoverlapping(source.add(offset), len) };
            bytes
        }))
    }

    unsafe fn store_chunk(target: *mut u8, k: usize, chunk: Word<I>) {
        if const { !Self::BY_QUADS } {
            // SAFETY: the caller has room for this many registers.
            return unsafe { chunk.store(target.add(4 * I::LANES * k)) };
        }
        unrolled!(quad in 0..I::LANES / 4 => {
            let (offset, len) = Self::chunk(quad, k);
            // SAFETY: the chunk lies among the elements of the quad's four lanes.
            unsafe { target.add(offset).copy_from_nonoverlapping(I::quad(chunk.0, quad).as_ptr(), len) };
        });
    }

    /// The offset and length of the `k`th 16 bytes of the elements of a quad's four lanes.
    fn chunk(quad: usize, k: usize) -> (usize, usize) {
        (
            4 * Self::SIZE * quad + 16 * k,
            if k + 1 < Self::PLANES { 16 } else { 4 * Self::SIZE - 16 * k },
        )
    }

    fn halve(words: Planes<I>) -> Planes<I> {
        let mut out = Self::empty();
        unrolled!(k in 0..Self::PLANES / 2 => {
            [out[k], out[Self::PLANES / 2 + k]] = Word::from_pair(I::unzip_quads([words[2 * k % MAX_PLANES].0, words[(2 * k + 1) % MAX_PLANES].0]));
        });
        out
    }

    fn unhalve(words: Planes<I>) -> Planes<I> {
        let mut out = Self::empty();
        unrolled!(k in 0..Self::PLANES / 2 => {
            [out[2 * k % MAX_PLANES], out[(2 * k + 1) % MAX_PLANES]] = Word::from_pair(I::zip_quads([words[k].0, words[Self::PLANES / 2 + k].0]));
        });
        out
    }

    fn shuffle(words: Planes<I>, patterns: &Patterns) -> Planes<I> {
        let mut out = Self::empty();
        unrolled!(to in 0..Self::PLANES => { out[to] = Self::merge(&words, &patterns[to % MAX_QUAD_PLANES]) });
        out
    }

    fn merge(words: &Planes<I>, patterns: &[Quad; MAX_QUAD_PLANES]) -> Word<I> {
        let mut merged = Word::splat(0);
        unrolled!(from in 0..Self::PLANES => {
            merged = merged | Word(I::shuffle_quads(words[from].0, patterns[from % MAX_QUAD_PLANES]));
        });
        merged
    }
}

/// The shuffles that deal four elements of `size` bytes into planes, or collect them again.
const fn patterns(size: usize, deal: bool) -> Patterns {
    let mut patterns = [[[128; 16]; MAX_QUAD_PLANES]; MAX_QUAD_PLANES];
    let mut byte = 0;
    while byte < 4 * size && size <= 4 * MAX_QUAD_PLANES {
        let (lane, offset) = (byte / size, byte % size);
        let (plane, in_plane) = (offset / 4, 4 * lane + offset % 4);
        let (chunk, in_chunk) = (byte / 16, byte % 16);
        if deal {
            patterns[plane][chunk][in_plane] = in_chunk as u8;
        } else {
            patterns[chunk][plane][in_chunk] = in_plane as u8;
        }
        byte += 1;
    }
    patterns
}

#[inline_all(optimised)]
mod scalars {
    use super::*;

    /// The scalar at `offset` of each lane's element.
    pub fn extract<I: Isa, P: Prim>(planes: &Planes<I>, offset: usize) -> Reg<I, P> {
        let word = planes[offset / 4];
        if const { size_of::<P>() < 4 } {
            P::Class::from_words(word.shr(8 * (offset % 4) as u32).wrap::<P>().twice())
        } else if const { size_of::<P>() == 4 } {
            P::Class::from_words(word.twice())
        } else if const { P::IS_FLOAT } {
            bitcast::<I, u64, P>([word, planes[offset / 4 + 1]])
        } else {
            P::Class::from_words([word, planes[offset / 4 + 1]])
        }
    }

    /// The inverse, into planes that began empty.
    pub fn insert<I: Isa, P: Prim>(planes: &mut Planes<I>, offset: usize, value: Reg<I, P>) {
        let (plane, words) = (offset / 4, P::Class::to_words::<I>(value));
        if const { size_of::<P>() < 4 } {
            let bits = if const { size_of::<P>() == 1 } {
                words[0].wrap::<u8>()
            } else {
                words[0].wrap::<u16>()
            };
            planes[plane] = planes[plane] | bits.shl(8 * (offset % 4) as u32);
        } else if const { size_of::<P>() == 4 } {
            planes[plane] = words[0];
        } else {
            [planes[plane], planes[plane + 1]] =
                if const { P::IS_FLOAT } { Word::unzip(words) } else { words };
        }
    }

    /// # Safety
    /// There is a scalar for each lane.
    pub unsafe fn load_scalars<I: Isa, P: Prim>(source: *const P) -> Reg<I, P> {
        let source = source.cast::<u8>();
        // SAFETY: as the caller promises.
        P::Class::from_words(unsafe {
            if const { size_of::<P>() < 4 } {
                let word = Word(if const { size_of::<P>() == 1 } {
                    I::load_small::<1>(source)
                } else {
                    I::load_small::<2>(source)
                });
                (if const { P::IS_SIGNED } { word.wrap::<P>() } else { word }).twice()
            } else if const { size_of::<P>() == 4 } {
                Word::load(source).twice()
            } else {
                let words = [Word::load(source), Word::load(source.add(4 * I::LANES))];
                if const { P::IS_FLOAT } { words } else { Word::unzip(words) }
            }
        })
    }

    /// # Safety
    /// There is room for a scalar for each lane.
    pub unsafe fn store_scalars<I: Isa, P: Prim>(target: *mut P, value: Reg<I, P>) {
        // SAFETY: as the caller promises.
        unsafe {
            if const { size_of::<P>() == 1 } {
                I::store_small::<1>(target.cast(), P::Class::to_words::<I>(value)[0].0);
            } else if const { size_of::<P>() == 2 } {
                I::store_small::<2>(target.cast(), P::Class::to_words::<I>(value)[0].0);
            } else {
                write_words::<I, P, false>(target, value);
            }
        }
    }

    /// Stores scalars of four or eight bytes.
    ///
    /// # Safety
    /// There is room for a scalar for each lane, at a multiple of 16 if `STREAM`.
    pub unsafe fn write_words<I: Isa, P: Prim, const STREAM: bool>(
        target: *mut P,
        value: Reg<I, P>,
    ) {
        let mut words = P::Class::to_words::<I>(value);
        if const { size_of::<P>() == 8 && !P::IS_FLOAT } {
            words = Word::zip(words);
        }
        unrolled!(k in 0..size_of::<P>() / 4 => {
            // SAFETY: as the caller promises.
            unsafe {
                let target = target.cast::<u8>().add(4 * I::LANES * k);
                if const { STREAM } {
                    unrolled!(quad in 0..I::LANES / 4 => { I::stream(target.add(16 * quad), I::quad(words[k % 2].0, quad)) });
                } else {
                    words[k % 2].store(target);
                }
            }
        });
    }
}
pub use scalars::{extract, insert, load_scalars, store_scalars, write_words};
