//! G5: chunks that are uploaded, computed on and downloaded, several at once.

use std::sync::Arc;

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use outboard::{Buffer, Device, offload};

use crate::timing::median;

pub const CHUNKS: usize = 64;
pub const ROUNDS: usize = 5;
const AT_ONCE: usize = 12;

#[offload(kernel)]
fn churn(steps: u32, word: &mut u32) {
    for _ in 0..steps {
        *word = (*word ^ *word >> 15).wrapping_mul(0x2c1b_3c6d);
    }
}

/// The memory that chunks come from and go to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Host {
    Ordinary,
    Pinned,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Upload,
    Compute,
    Download,
}

struct Chunk {
    input: Arc<[u32]>,
    on_device: Buffer<u32>,
    /// The input again, and room for the output.
    pinned: Option<[Buffer<u32>; 2]>,
}

/// Prints the row for chunks of `len` words, and gives the overlapped time in ms.
pub async fn report(device: &Device, host: Host, len: usize, steps: u32) -> Result<f64> {
    let mut chunks = Vec::new();
    for number in 0..CHUNKS {
        let input = Arc::from_iter((0..len).map(|at| (number * len + at) as u32));
        let mut pinned = None;
        if host == Host::Pinned {
            let both = [device.allocate(len).pinned().await?, device.allocate(len).pinned().await?];
            pinned.insert(both)[0].write(&input).await?;
        }
        chunks.push(Chunk { on_device: device.upload(&input).await?, input, pinned });
    }
    let mut time = async |stages: &[Stage], at_once| {
        let round = async || {
            let work = stream::iter(&mut chunks).map(|chunk| chunk.process(stages, steps));
            work.buffer_unordered(at_once).try_collect().await
        };
        anyhow::Ok(median(ROUNDS, round).await? * 1e3)
    };
    let all = [Stage::Upload, Stage::Compute, Stage::Download];
    let up = time(&[Stage::Upload], AT_ONCE).await?;
    let compute = time(&[Stage::Compute], AT_ONCE).await?;
    let down = time(&[Stage::Download], AT_ONCE).await?;
    let (serial, overlapped) = (time(&all, 1).await?, time(&all, AT_ONCE).await?);
    println!(
        "G5 {host:?}: {CHUNKS} chunks of {} KiB {overlapped:.1} ms, one at a time {serial:.1} ms; \
         alone, upload {up:.1}, compute {compute:.1}, download {down:.1} ms: {:.2}x the slowest",
        (4 * len) >> 10,
        overlapped / up.max(compute).max(down),
    );
    Ok(overlapped)
}

impl Chunk {
    async fn process(&mut self, stages: &[Stage], steps: u32) -> Result<()> {
        let Self { input, on_device, pinned } = self;
        if stages.contains(&Stage::Upload) {
            match pinned {
                Some([from, _]) => on_device.copy_from(&*from).await?,
                None => on_device.write(input.clone()).await?,
            }
        }
        if stages.contains(&Stage::Compute) {
            churn(steps, on_device).await?;
        }
        if stages.contains(&Stage::Download) {
            let output = match pinned {
                Some([_, to]) => {
                    to.copy_from(&*on_device).await?;
                    to.map().await?
                }
                None => on_device.map().await?,
            };
            let mut expected = input[input.len() - 1];
            churn::local(steps, &mut expected);
            ensure!(stages.len() == 1 || output.last() == Some(&expected), "a chunk is wrong");
        }
        Ok(())
    }
}
