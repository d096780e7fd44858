//! A stable radix sort, least significant digit first.
//!
//! Each pass counts the digits in each run, scans the counts digit by digit, and moves each run's
//! elements to the places that this gives. Where the top digits nearly decide the order, only they
//! get passes, and `settle` does the rest.

use bytemuck::Pod;
use futures::future::try_join;

use super::order::rank;
use super::scan::exclusive_scan;
use super::settle::{REACH, deciding_digits, settle};
use super::{Runs, require_alike};

use crate::{Buffer, Element, Item, Number, Result, Scatter, offload};

const DIGIT_BITS: u32 = 8;
const DIGITS: usize = 1 << DIGIT_BITS;
/// A core holds back the next key's count until it knows where the last was written, so places are
/// found for several keys before any is moved.
const BATCH: usize = 8;

/// The keys in ascending order. Of floats, −0 comes before +0, and NaN last.
///
/// Dropping this future stops the work, and leaves its input as it was.
pub async fn sort<K: Number>(keys: &Buffer<K>) -> Result<Buffer<K>> {
    let none = keys.device().zeros::<u8>(0).await?;
    Ok(radix_sort(keys, &none, false).await?.0)
}

/// The keys in the order of [`sort`], and their values. Equal keys keep their order.
///
/// Dropping this future stops the work, and leaves its input as it was.
pub async fn sort_by_key<K: Number, V: Element + Pod>(
    keys: &Buffer<K>,
    values: &Buffer<V>,
) -> Result<(Buffer<K>, Buffer<V>)> {
    require_alike("sort_by_key", ("keys", keys), ("values", values))?;
    radix_sort(keys, values, false).await
}

/// There is a value for each key, or none at all.
pub(super) async fn radix_sort<K: Number, V: Element + Pod>(
    keys: &Buffer<K>,
    values: &Buffer<V>,
    descending: bool,
) -> Result<(Buffer<K>, Buffer<V>)> {
    let mut sorter = Sorter { input: (keys, values), descending, latest: None, spare: None };
    // So few keys are all within each other's reach, and need no pass.
    if keys.len() <= REACH as usize
        && let Some(sorted) = sorter.settle(u64::MAX).await?
    {
        return Ok(sorted);
    }
    let shifts = digit_shifts(differing_bits(keys, keys).await?);
    let deciding = deciding_digits(keys, &shifts).await?;
    // Settling costs about as much as a pass, so it must save more than one.
    if deciding + 1 < shifts.len() {
        sorter.sort_by_digits(&shifts[..deciding]).await?;
        if let Some(sorted) = sorter.settle((1 << shifts[deciding - 1]) - 1).await? {
            return Ok(sorted);
        }
    }
    sorter.sort_by_digits(&shifts).await?;
    Ok(sorter.latest.expect("there is always a digit"))
}

/// Digits that cover the bits, most significant first. There is at least one.
fn digit_shifts(mut bits: u64) -> Vec<u32> {
    let mut shifts = Vec::new();
    loop {
        let shift = (u64::BITS - bits.leading_zeros()).saturating_sub(DIGIT_BITS);
        shifts.push(shift);
        bits &= (1 << shift) - 1;
        if bits == 0 {
            return shifts;
        }
    }
}

/// The input, and the two pairs of buffers that passes write in turn.
struct Sorter<'a, K, V> {
    input: (&'a Buffer<K>, &'a Buffer<V>),
    descending: bool,
    latest: Option<(Buffer<K>, Buffer<V>)>,
    spare: Option<(Buffer<K>, Buffer<V>)>,
}

impl<K: Number, V: Element + Pod> Sorter<'_, K, V> {
    fn source(&self) -> (&Buffer<K>, &Buffer<V>) {
        self.latest.as_ref().map_or(self.input, |(keys, values)| (keys, values))
    }

    async fn target(&mut self) -> Result<(Buffer<K>, Buffer<V>)> {
        let ((keys, values), device) = (self.input, self.input.0.device());
        match self.spare.take() {
            Some(spare) => Ok(spare),
            None => try_join(device.zeros(keys.len()), device.zeros(values.len())).await,
        }
    }

    /// Orders the keys that differ only in the bits of `low`, unless some lie too far apart.
    async fn settle(&mut self, low: u64) -> Result<Option<(Buffer<K>, Buffer<V>)>> {
        let (mut target, (keys, values)) = (self.target().await?, self.source());
        let settling = settle(low, self.descending, keys, values, &mut target.0, &mut target.1);
        if settling.grid([keys.len()]).await? < REACH {
            return Ok(Some(target));
        }
        self.spare = Some(target);
        Ok(None)
    }

    async fn sort_by_digits(&mut self, shifts: &[u32]) -> Result<()> {
        let (Runs { count, len }, descending) = (Runs::of(self.input.0), self.descending);
        let mut starts = self.input.0.device().zeros(DIGITS * count).await?;
        for &shift in shifts.iter().rev() {
            let ((mut new_keys, mut new_values), (keys, values)) =
                (self.target().await?, self.source());
            if count > 1 {
                count_digits(len, shift, descending, keys, &mut starts).grid([count]).await?;
                exclusive_scan(&mut starts).await?;
            }
            distribute(
                len,
                shift,
                descending,
                &starts,
                keys,
                values,
                &mut new_keys,
                &mut new_values,
            )
            .grid([count])
            .await?;
            self.spare = self.latest.replace((new_keys, new_values));
        }
        Ok(())
    }
}

#[offload(helper)]
fn either(a: u64, b: u64) -> u64 {
    a | b
}

#[offload(kernel, reduce = either, identity = 0)]
fn differing_bits<K: Number>(keys: &[K], key: &K) -> u64 {
    rank(*key, false) ^ rank(keys[0], false)
}

#[offload(helper)]
fn digit<K: Number>(key: K, shift: u32, descending: bool) -> usize {
    (rank(key, descending) >> shift) as usize % DIGITS
}

#[offload(kernel)]
fn count_digits<K: Number>(
    at: Item,
    run: usize,
    shift: u32,
    descending: bool,
    keys: &[K],
    counts: Scatter<usize>,
) {
    let mut seen = [0usize; DIGITS];
    for i in at.index * run..((at.index + 1) * run).min(keys.len()) {
        seen[digit(keys[i], shift, descending)] += 1;
    }
    for d in 0..DIGITS {
        counts.set(d * at.width + at.index, seen[d]);
    }
}

#[allow(clippy::too_many_arguments)]
#[offload(kernel)]
fn distribute<K: Number, V: Element + Pod>(
    at: Item,
    run: usize,
    shift: u32,
    descending: bool,
    starts: &[usize],
    keys: &[K],
    values: &[V],
    new_keys: Scatter<K>,
    new_values: Scatter<V>,
) {
    let mut next = [0usize; DIGITS];
    if at.width > 1 {
        for d in 0..DIGITS {
            next[d] = starts[d * at.width + at.index];
        }
    } else {
        // A lone run finds its own starts, in less time than their launches would take.
        keys.iter().for_each(|&key| next[digit(key, shift, descending)] += 1);
        let mut total = 0;
        next.iter_mut().for_each(|count| (*count, total) = (total, total + *count));
    }
    let (mut first, end) = (at.index * run, ((at.index + 1) * run).min(keys.len()));
    while first + BATCH <= end {
        let mut places = [0usize; BATCH];
        for i in 0..BATCH {
            places[i] = take(&mut next[digit(keys[first + i], shift, descending)]);
        }
        for i in 0..BATCH {
            put(first + i, places[i], keys, values, new_keys, new_values);
        }
        first += BATCH;
    }
    for i in first..end {
        let place = take(&mut next[digit(keys[i], shift, descending)]);
        put(i, place, keys, values, new_keys, new_values);
    }
}

#[offload(helper)]
fn take(next: &mut usize) -> usize {
    *next += 1;
    *next - 1
}

#[offload(helper)]
fn put<K: Number, V: Element + Pod>(
    from: usize,
    to: usize,
    keys: &[K],
    values: &[V],
    new_keys: Scatter<K>,
    new_values: Scatter<V>,
) {
    new_keys.set(to, keys[from]);
    if !values.is_empty() {
        new_values.set(to, values[from]);
    }
}
