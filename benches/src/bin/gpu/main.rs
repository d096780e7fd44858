//! Times a GPU device beside its own driver: `gpu SPEC [ROW..]`, with rows such as `G1` or `dot`.

mod kernels;
mod launches;
mod pipeline;
mod raw;
#[allow(dead_code, reason = "the processor's table has more rows")]
#[path = "../../../subject/src/bin/kernels/source.rs"]
mod source;

use std::time::Instant;

use anyhow::{Context, Result, bail};
use outboard::Device;
use raw::Raw;

/// The median of `rounds` timings of `work`, in seconds, after one that is not timed.
async fn median(rounds: usize, mut work: impl AsyncFnMut() -> Result<()>) -> Result<f64> {
    work().await?;
    let mut times = Vec::new();
    for _ in 0..rounds {
        let began = Instant::now();
        work().await?;
        times.push(began.elapsed().as_secs_f64());
    }
    Ok(middle(times))
}

fn middle(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

struct Bench<R> {
    device: Device,
    raw: R,
    rows: Vec<String>,
    /// Whether the device is a real GPU, which needs far more work to fill it.
    is_large: bool,
}

impl<R: Raw> Bench<R> {
    fn wants(&self, names: &[&str]) -> bool {
        self.rows.is_empty()
            || self.rows.iter().any(|row| names.iter().any(|it| row.eq_ignore_ascii_case(it)))
    }

    async fn run(device: Device, index: usize, rows: Vec<String>) -> Result<()> {
        let raw = R::open(index)?;
        let bench = Self { is_large: raw.is_gpu(), device, raw, rows };
        bench.launches().await?;
        bench.kernels().await?;
        bench.pipeline().await
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let device = Device::open(arguments.next().context("usage: gpu SPEC [ROW..]")?).await?;
    let info = device.info().clone();
    println!("{} on {}, {} cores", info.spec, info.name, info.cores);
    match info.spec.split_once(':') {
        Some(("cuda", index)) => {
            Bench::<raw::Cuda>::run(device, index.parse()?, arguments.collect()).await
        }
        Some(("opencl", index)) => {
            Bench::<raw::OpenCl>::run(device, index.parse()?, arguments.collect()).await
        }
        _ => bail!("`{}` is not a `cuda` or an `opencl` device", info.spec),
    }
}
