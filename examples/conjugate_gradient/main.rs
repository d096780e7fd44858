//! Sparse conjugate gradient, with its scalars kept on the device.
//!
//! ```text
//! cargo run --release --example conjugate_gradient
//! ```
//!
//! The solver is in [`solver`]. This file puts it to the CG problem of the NAS Parallel Benchmarks,
//! class S: finding an eigenvalue of a random sparse matrix by inverse iteration.

mod nas;
mod solver;

use std::time::Instant;

use outboard::{Device, Result, offload};

use solver::{Matrix, dot};

const PUBLISHED_ZETA: f64 = 8.5971775078648;

#[offload(kernel)]
fn scale(factor: f64, z: &f64, #[out] x: &mut f64) {
    *x = factor * z;
}

async fn zeta() -> Result<f64> {
    let device = Device::open_default().await?;
    let matrix = Matrix::upload(&device, &nas::matrix()).await?;
    let mut x = device.upload(vec![1.0; nas::ORDER]).await?;
    let mut zeta = f64::NAN;
    for _ in 0..15 {
        let z = matrix.solve(&x, 25).await?;
        let (along, square) = futures::try_join!(dot(&x, &z), dot(&z, &z))?;
        zeta = nas::SHIFT + 1.0 / along;
        scale(1.0 / square.sqrt(), &z, &mut x).await?;
    }
    Ok(zeta)
}

#[tokio::main]
async fn main() -> Result<()> {
    let start = Instant::now();
    let zeta = zeta().await?;
    println!("zeta = {zeta:.13} in {:.2?}; NAS publishes {PUBLISHED_ZETA}", start.elapsed());
    Ok(())
}

#[tokio::test]
async fn zeta_is_the_published_one() -> Result<()> {
    let zeta = zeta().await?;
    assert!((zeta - PUBLISHED_ZETA).abs() <= 1e-10, "{zeta}");
    Ok(())
}

#[tokio::test]
async fn steps_after_the_exact_solution_leave_it_alone() -> Result<()> {
    let device = Device::open_default().await?;
    let matrix = Matrix::upload(&device, &[[(0, 2.0)].into(), [(1, 2.0)].into()]).await?;
    let x = matrix.solve(&device.upload([2.0, 6.0]).await?, 5).await?;
    assert_eq!(x.into_vec().await?, [1.0, 3.0]);
    Ok(())
}
