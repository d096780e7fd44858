//! Timings on tokio's clock, which is the wall's unless it is paused for a simulated device.

use anyhow::Result;
use tokio::time::Instant;

/// The median of `rounds` timings of `work`, in seconds, after one that is not timed.
pub async fn median(rounds: usize, mut work: impl AsyncFnMut() -> Result<()>) -> Result<f64> {
    work().await?;
    let mut times = Vec::new();
    for _ in 0..rounds {
        let began = Instant::now();
        work().await?;
        times.push(began.elapsed().as_secs_f64());
    }
    Ok(middle(times))
}

pub fn middle(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}
