//! Times transfers beside the plain way to do each: `transfers [SPEC]`. Then G5 on `sim`.

mod io;
#[path = "../gpu/pipeline.rs"]
mod pipeline;
#[path = "../gpu/timing.rs"]
mod timing;
mod windows;

use anyhow::Result;
use outboard::Device;
use pipeline::Host;
use timing::{median, middle};
use tokio::runtime::Builder;

/// A link of 16 GB/s each way, and cores that take as long over a chunk as it does.
const SIM: &str = "sim?cores=4&bandwidth=16GB&latency=5us&item=1ns";

/// Prints both times for work on so many bytes. They are taken in turns, as the machine drifts.
async fn compare(
    what: &str,
    bytes: usize,
    mut ours: impl AsyncFnMut() -> Result<()>,
    mut plain: impl AsyncFnMut() -> Result<()>,
) -> Result<()> {
    let (rounds, mut times) = (if bytes < 8 << 20 { 31 } else { 1 }, [Vec::new(), Vec::new()]);
    for _ in 0..5 {
        times[0].push(median(rounds, &mut ours).await?);
        times[1].push(median(rounds, &mut plain).await?);
    }
    let [ours, plain] = times.map(|times| middle(times) * 1e6);
    let (size, ratio) = (bytes >> 10, ours / plain);
    println!(
        "{what:<22} {size:>7} KiB {ours:>9.1} us, plain {plain:>9.1} us: {ratio:.2}x the time"
    );
    Ok(())
}

fn main() -> Result<()> {
    let spec = std::env::args().nth(1).unwrap_or("emu".into());
    Builder::new_current_thread().enable_time().build()?.block_on(async {
        let device = Device::open(spec).await?;
        for bytes in [4 << 10, 1 << 20, 128 << 20] {
            io::compare_all(&device, bytes).await?;
        }
        windows::compare_all(&device).await
    })?;
    Builder::new_current_thread().enable_time().start_paused(true).build()?.block_on(async {
        println!("In the virtual time of {SIM}:");
        let device = Device::open(SIM).await?;
        for host in [Host::Ordinary, Host::Pinned] {
            pipeline::report(&device, host, 1 << 18, 1).await?;
        }
        Ok(())
    })
}
