//! Times a GPU device beside its own driver: `gpu SPEC [ROW..]`, with rows such as `G1` or `dot`.

mod kernels;
mod launches;
mod pipeline;
mod raw;
#[allow(dead_code, reason = "the processor's table has more rows")]
#[path = "../../../subject/src/bin/kernels/source.rs"]
mod source;
mod timing;

use anyhow::{Context, Result, bail};
use outboard::Device;
use pipeline::Host;
use raw::Raw;
use timing::{median, middle};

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

    async fn pipeline(&self) -> Result<()> {
        if !self.wants(&["G5"]) {
            return Ok(());
        }
        // The steps make computing take about as long as a transfer.
        let (len, steps) = if self.is_large { (2 << 20, 1000) } else { (1 << 18, 1) };
        pipeline::report(&self.device, Host::Ordinary, len, steps).await?;
        let pinned = pipeline::report(&self.device, Host::Pinned, len, steps).await?;
        if let Some(mut both_ways) = self.raw.both_ways(pipeline::CHUNKS * 4 * len)? {
            let floor = median(pipeline::ROUNDS, async || both_ways()).await? * 1e3;
            println!(
                "G5 the bus alone, pinned and both ways at once, {floor:.1} ms: {:.2}x that",
                pinned / floor
            );
        }
        Ok(())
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
