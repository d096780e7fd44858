//! Finishing a sort whose top digits leave only a few neighbours out of order.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use bytemuck::Pod;

use super::compact::gather;
use super::order::rank;
use crate::{Buffer, Element, Item, Number, Result, Scatter, offload};

/// How far [`settle`] looks to either side.
pub const REACH: u32 = 32;

/// A sample of `4√n` keys holds 8 tied pairs if each of the `n` keys ties with one other.
const SAMPLE_FACTOR: usize = 4;
const MOST_TIES: usize = 14;

/// How many of the digits, from the top, seem from a sample to leave few keys tied; or all of them.
pub async fn deciding_digits<K: Number>(keys: &Buffer<K>, shifts: &[u32]) -> Result<usize> {
    if shifts.len() <= 2 {
        return Ok(shifts.len());
    }
    // Evenly spaced positions would miss the ties among keys that are already in order.
    let scramble = |n| BuildHasherDefault::<DefaultHasher>::new().hash_one(n) as usize % keys.len();
    let mut positions: Vec<_> = (0..SAMPLE_FACTOR * keys.len().isqrt()).map(scramble).collect();
    positions.sort_unstable();
    positions.dedup();

    let sample = gather(keys, &keys.device().upload(positions).await?).await?.into_vec().await?;
    let mut ranks: Vec<_> = sample.into_iter().map(|key| rank(key, false)).collect();
    ranks.sort_unstable();
    let ties = |shift| ranks.windows(2).filter(|pair| (pair[0] ^ pair[1]) >> shift == 0).count();
    Ok(shifts.len().min(1 + shifts.partition_point(|&shift| ties(shift) > MOST_TIES)))
}

/// Given keys in order of their bits above the mask `low`, moves each past the neighbours that it ties
/// with there. The launch gives the furthest tie: if that is [`REACH`], the outputs are no good.
#[offload(kernel, reduce = max)]
pub fn settle<K: Number, V: Element + Pod>(
    at: Item,
    low: u64,
    descending: bool,
    keys: &[K],
    values: &[V],
    new_keys: Scatter<K>,
    new_values: Scatter<V>,
) -> u32 {
    let (i, last) = (at.index, keys.len() - 1);
    let own = rank(keys[i], descending);
    let (mut moved, mut furthest) = (0i32, 0);
    for distance in 1..=REACH {
        let step = distance as usize;
        let before = rank(keys[i.saturating_sub(step)], descending);
        let after = rank(keys[(i + step).min(last)], descending);
        let ties_before = (step <= i) & (before | low == own | low);
        let ties_after = (i + step <= last) & (after | low == own | low);
        if !(ties_before | ties_after) {
            break;
        }
        moved += (ties_after & (after < own)) as i32 - (ties_before & (before > own)) as i32;
        furthest = distance;
    }
    let place = i.wrapping_add_signed(moved as isize);
    new_keys.set(place, keys[i]);
    if !values.is_empty() {
        new_values.set(place, values[i]);
    }
    furthest
}
