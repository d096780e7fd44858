//! The lower levels of [the reduction tree](crate::kernel::ir#the-reduction-tree), a warp at a time.
//!
//! Two warps of one level make one of the next, so results never leave the form they have in
//! registers.

use std::hint::cold_path;
use std::mem::MaybeUninit;

use outboard_macros::inline_all;

use super::Single;
use super::tree::LARGEST_SUBTREE;
use crate::kernel::element::Val;
use crate::kernel::lanes::Warp;
use crate::kernel::lang::{Alone, Kernel, Mask, Step, Uniform, attempt};

pub const LEVELS: usize = LARGEST_SUBTREE.ilog2() as usize + 1;

/// A warp of results that is larger than this would take too much of the stack.
pub const MAX_WARP_BYTES: usize = 2048;

/// For each level, the warp that waits for its later neighbour.
pub type Waiting<K, E> = [MaybeUninit<Val<E, <K as Kernel>::Output>>];

#[inline_all]
mod steps {
    use super::*;

    /// Adds a warp of `level`, which starts after `before` warps of items.
    ///
    /// # Safety
    /// Those have been added, and `before` is a multiple of `1 << level`.
    pub unsafe fn carry<K: Kernel, E: Warp>(
        waiting: &mut Waiting<K, E>,
        before: usize,
        mut level: usize,
        mut nodes: Val<E, K::Output>,
    ) -> Step<()> {
        while before >> level & 1 == 1 {
            // SAFETY: a warp waits at each level whose bit is set in the count of those added.
            let [left, right] = E::unzip(level, unsafe { waiting[level].assume_init() }, nodes);
            nodes = match K::combine::<E>(E::Mask::first(E::LANES), left, right) {
                Ok(parents) => parents,
                Err(stop) => {
                    cold_path();
                    // Only one lane alone says why it fails.
                    for lane in 0..E::LANES {
                        let left = Single::constant(E::lane(left, lane));
                        let right = Single::constant(E::lane(right, lane));
                        attempt!(K::combine::<Single>(Alone, left, right));
                    }
                    return Err(stop);
                }
            };
            level += 1;
        }
        waiting[level].write(nodes);
        Ok(())
    }

    /// Appends identities until one warp is left, with its lanes in order, and gives that.
    ///
    /// # Safety
    /// `count` warps of items have been added, which is at least one.
    pub unsafe fn top<K: Kernel, E: Warp>(
        waiting: &mut Waiting<K, E>,
        mut count: usize,
        identity: Val<E, K::Output>,
    ) -> Step<Val<E, K::Output>> {
        while !count.is_power_of_two() || !(count.ilog2() as usize).is_multiple_of(E::PERIOD) {
            let level = count.trailing_zeros() as usize;
            // SAFETY: as the caller promises.
            attempt!(unsafe { carry::<K, E>(waiting, count, level, identity) });
            count += 1 << level;
        }
        // SAFETY: that is the count's one bit.
        Ok(unsafe { waiting[count.ilog2() as usize].assume_init() })
    }
}
pub use steps::{carry, top};
