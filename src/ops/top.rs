//! Top-k: histograms narrow down the rank of the k-th key, and the few keys within it are sorted.

use bytemuck::Pod;

use super::compact::{gather, positions};
use super::order::rank;
use super::sort::radix_sort;

use crate::{Buffer, Number, Result, Tally, offload};

const BUCKET_BITS: u32 = 11;

/// Sorting this share of the keys costs about as much as another histogram of all of them.
const FEW_ENOUGH: usize = 32;
/// So many keys are sorted sooner than a histogram is made and read.
const ALWAYS_FEW: usize = 512;

/// The `k` greatest keys, greatest first, and their positions. If there are fewer, all of them.
///
/// Of equal keys the earlier comes first, and a NaN is taken only when nothing else is left.
///
/// Dropping this future stops the work, and leaves its input as it was.
pub async fn top_k<K: Number>(keys: &Buffer<K>, k: usize) -> Result<(Buffer<K>, Buffer<usize>)> {
    let k = k.min(keys.len());
    let (keys, positions) = if keys.len() <= ALWAYS_FEW {
        radix_sort(keys, &keys.device().upload(Vec::from_iter(0..keys.len())).await?, true).await?
    } else {
        let mut flags = keys.device().zeros(keys.len()).await?;
        flag_up_to(cutoff(keys, k).await?, keys, &mut flags).await?;
        let positions = positions(&flags).await?;
        radix_sort(&gather(keys, &positions).await?, &positions, true).await?
    };
    Ok((first(k, keys).await?, first(k, positions).await?))
}

/// A rank that `k` keys reach, and not many more unless they are equal.
async fn cutoff<K: Number>(keys: &Buffer<K>, k: usize) -> Result<u64> {
    // The k-th key is among `within` keys, of rank `low` or up to `2^bits - 1` more.
    let (mut low, mut bits, mut within, mut before) = (0, K::BITS, keys.len(), 0);
    while bits > 0 && within > ALWAYS_FEW.max(keys.len() / FEW_ENOUGH) {
        let shift = bits.saturating_sub(BUCKET_BITS);
        let mut counts = keys.device().zeros(1 << (bits - shift)).await?;
        count_buckets(low, shift, keys, &mut counts).await?;
        for count in counts.into_vec().await? {
            within = count as usize;
            if before + within >= k {
                break;
            }
            (before, low) = (before + within, low + (1 << shift));
        }
        bits = shift;
    }
    Ok(low | u64::MAX.unbounded_shr(u64::BITS - bits))
}

async fn first<T: Pod + Send + Sync>(count: usize, all: Buffer<T>) -> Result<Buffer<T>> {
    if count == all.len() { Ok(all) } else { all.device().upload(all.slice(..count)).await }
}

#[offload(kernel)]
fn count_buckets<K: Number>(low: u64, shift: u32, key: &K, counts: Tally<u64>) {
    let bucket = (rank(*key, true).wrapping_sub(low) >> shift) as usize;
    if bucket < counts.len() {
        counts.add(bucket, 1);
    }
}

#[offload(kernel)]
fn flag_up_to<K: Number>(cutoff: u64, key: &K, #[out] flag: &mut u8) {
    *flag = (rank(*key, true) <= cutoff) as u8;
}
