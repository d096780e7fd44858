//! Memory bandwidth, by the five kernels of the BabelStream benchmark, checked to its error bounds.
//!
//! ```text
//! cargo run --release --example babel_stream
//! ```

use std::time::{Duration, Instant};

use outboard::{Device, Offload, Result, offload};

const SCALAR: f64 = 0.4;
const START: [f64; 3] = [0.1, 0.2, 0.0];

/// Each kernel, and how many arrays it reads and writes.
const KERNELS: [(&str, usize); 5] = [("copy", 2), ("mul", 2), ("add", 3), ("triad", 3), ("dot", 2)];

#[offload(kernel)]
fn copy(a: &f64, #[out] c: &mut f64) {
    *c = *a;
}

#[offload(kernel)]
fn mul(c: &f64, #[out] b: &mut f64) {
    *b = SCALAR * c;
}

#[offload(kernel)]
fn add(a: &f64, b: &f64, #[out] c: &mut f64) {
    *c = a + b;
}

#[offload(kernel)]
fn triad(b: &f64, c: &f64, #[out] a: &mut f64) {
    *a = b + SCALAR * c;
}

#[offload(kernel, reduce = sum)]
fn dot(a: &f64, b: &f64) -> f64 {
    a * b
}

async fn timed<T>(best: &mut Duration, offload: Offload<'_, T>) -> Result<T> {
    let start = Instant::now();
    let result = offload.await;
    *best = start.elapsed().min(*best);
    result
}

/// Gives each kernel's best time, and whether the results are within the bounds.
async fn run(len: usize, rounds: usize) -> Result<([Duration; 5], bool)> {
    let device = Device::open_default().await?;
    let [a, b, c] = START.map(|value| device.upload(vec![value; len]));
    let (mut a, mut b, mut c) = futures::try_join!(a, b, c)?;

    let (mut best, mut sum) = ([Duration::MAX; 5], 0.0);
    for _ in 0..rounds {
        timed(&mut best[0], copy(&a, &mut c)).await?;
        timed(&mut best[1], mul(&c, &mut b)).await?;
        timed(&mut best[2], add(&a, &b, &mut c)).await?;
        timed(&mut best[3], triad(&b, &c, &mut a)).await?;
        sum = timed(&mut best[4], dot(&a, &b)).await?;
    }

    let expected = (0..rounds).fold(START, |[a, _, _], _| {
        let (b, c) = (SCALAR * a, a + SCALAR * a);
        [b + SCALAR * c, b, c]
    });
    let within = |epsilons: f64, got: f64, wanted: f64| {
        (got / wanted - 1.0).abs() <= epsilons * f64::EPSILON
    };
    let mut passed = within(1e7, sum, expected[0] * expected[1] * len as f64);
    for (array, wanted) in [a, b, c].into_iter().zip(expected) {
        passed &= array.into_vec().await?.iter().all(|&got| within(100.0, got, wanted));
    }
    Ok((best, passed))
}

#[tokio::main]
async fn main() -> Result<()> {
    let len = 1 << 25;
    let (best, passed) = run(len, 100).await?;
    assert!(passed, "the results are outside BabelStream's error bounds");
    for ((name, arrays), time) in KERNELS.into_iter().zip(best) {
        let bytes = arrays * len * size_of::<f64>();
        println!("{name:6}{:8.1} GB/s", bytes as f64 / 1e9 / time.as_secs_f64());
    }
    Ok(())
}

#[tokio::test]
async fn the_results_are_within_the_error_bounds() -> Result<()> {
    let (_, passed) = run(10_007, 100).await?;
    assert!(passed);
    Ok(())
}
