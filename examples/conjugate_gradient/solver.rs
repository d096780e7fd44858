//! The solver. No step waits for the one before it to come back to the host.

use std::collections::BTreeMap;

use outboard::{Buffer, Device, Item, Result, offload};

/// A row's entries, by column.
pub type Row = BTreeMap<u32, f64>;

/// A symmetric, definite matrix, in compressed sparse rows.
pub struct Matrix {
    /// Where each row begins in the other two, and where the last one ends.
    starts: Buffer<u32>,
    columns: Buffer<u32>,
    values: Buffer<f64>,
}

impl Matrix {
    pub async fn upload(device: &Device, rows: &[Row]) -> Result<Self> {
        let (mut starts, mut columns, mut values) = (vec![0], Vec::new(), Vec::new());
        for row in rows {
            columns.extend(row.keys());
            values.extend(row.values());
            starts.push(columns.len().try_into().expect("fewer than 2³² entries"));
        }
        let (starts, columns, values) = futures::try_join!(
            device.upload(starts),
            device.upload(columns),
            device.upload(values)
        )?;
        Ok(Self { starts, columns, values })
    }

    /// Submits `steps` steps towards the `x` of `A x = b`, and gives it without waiting for them.
    /// Whatever reads `x` runs after them, and fails if any of them did.
    pub async fn solve(&self, b: &Buffer<f64>, steps: usize) -> Result<Buffer<f64>> {
        let (device, Self { starts, columns, values }) = (b.device(), self);
        let (mut x, mut q) = (device.zeros(b.len()).await?, device.zeros(b.len()).await?);
        let (mut r, mut p) = (device.upload(b).await?, device.upload(b).await?);

        // `.store` leaves each sum in a buffer of one element, for the next kernel to read.
        let scalar = || device.zeros::<f64>(1);
        let (mut rr, mut next_rr, mut pq) = futures::try_join!(scalar(), scalar(), scalar())?;
        dot(&r, &r).store(&mut rr).submit().await?;
        for _ in 0..steps {
            multiply(starts, columns, values, &p, &mut q).store(&mut pq).submit().await?;
            descend(&rr, &pq, &p, &q, &mut x, &mut r).store(&mut next_rr).submit().await?;
            turn(&next_rr, &rr, &r, &mut p).submit().await?;
            std::mem::swap(&mut rr, &mut next_rr);
        }
        Ok(x)
    }
}

#[offload(kernel, reduce = sum)]
pub fn dot(x: &f64, y: &f64) -> f64 {
    x * y
}

/// `q = A p`. The launch gives `p · q`.
#[offload(kernel, reduce = sum)]
fn multiply(
    row: Item,
    starts: &[u32],
    columns: &[u32],
    values: &[f64],
    p: &[f64],
    #[out] q: &mut f64,
) -> f64 {
    for entry in starts[row.index]..starts[row.index + 1] {
        *q += values[entry as usize] * p[columns[entry as usize] as usize];
    }
    p[row.index] * *q
}

/// Moves `x` along the direction `p`, and updates the residual `r`. The launch gives `r · r`.
#[offload(kernel, reduce = sum)]
fn descend(rr: &[f64], pq: &[f64], p: &f64, q: &f64, x: &mut f64, r: &mut f64) -> f64 {
    let alpha = ratio(rr[0], pq[0]);
    *x += alpha * p;
    *r -= alpha * q;
    *r * *r
}

/// Chooses the next direction.
#[offload(kernel)]
fn turn(next_rr: &[f64], rr: &[f64], r: &f64, p: &mut f64) {
    *p = r + ratio(next_rr[0], rr[0]) * *p;
}

/// Once the residual is zero, so is everything that would be divided.
#[offload(helper)]
fn ratio(above: f64, below: f64) -> f64 {
    if above == 0.0 { 0.0 } else { above / below }
}
