//! The data that the transfer rows move.

use crate::{Array, Laps};

/// Every this many bytes, one is marked.
const STRIDE: usize = 4093;

fn mark_at(place: usize) -> u8 {
    (place % 251) as u8 + 1
}

/// Writes a pattern into nearly every page of `bytes`.
pub fn mark(bytes: &mut [u8]) {
    for (place, byte) in bytes.iter_mut().step_by(STRIDE).enumerate() {
        *byte = mark_at(place);
    }
}

/// Panics unless `bytes` is `len` long and holds the pattern of [`mark`].
pub fn check(bytes: &[u8], len: usize) {
    assert_eq!(bytes.len(), len);
    for (place, &byte) in bytes.iter().step_by(STRIDE).enumerate() {
        assert_eq!(byte, mark_at(place), "byte {} came back changed", place * STRIDE);
    }
}

/// The seconds that `echo` takes to have `len` bytes of the host's [`mark`]ed elsewhere.
pub async fn time_echo<E>(
    mut laps: Laps,
    len: usize,
    mut echo: impl AsyncFnMut(&mut [u8]) -> Result<(), E>,
) -> Result<f64, E> {
    let mut host = Array::zeros::<u8>(len);
    while laps.begin() {
        echo(host.as_mut_slice()).await?;
        laps.end();
        check(host.as_slice(), len);
        host.as_mut_slice::<u8>().fill(0);
    }
    Ok(laps.median())
}
