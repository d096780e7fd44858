//! G5: chunks that are uploaded, computed on and downloaded, several at once.

use std::sync::Arc;

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use outboard::{Buffer, offload};

use crate::raw::Raw;
use crate::{Bench, median};

const CHUNKS: usize = 64;
const AT_ONCE: usize = 12;
const ROUNDS: usize = 5;

#[offload(kernel)]
fn churn(steps: u32, word: &mut u32) {
    for _ in 0..steps {
        *word = (*word ^ *word >> 15).wrapping_mul(0x2c1b_3c6d);
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Upload,
    Compute,
    Download,
}

impl<R: Raw> Bench<R> {
    pub async fn pipeline(&self) -> Result<()> {
        if !self.wants(&["G5"]) {
            return Ok(());
        }
        // The steps make computing take about as long as a transfer.
        let (len, steps) = if self.is_large { (2 << 20, 1000) } else { (1 << 18, 1) };
        let chunk = |number: usize| (0..len).map(|at| (number * len + at) as u32).collect();
        let inputs: Vec<Arc<[u32]>> = (0..CHUNKS).map(chunk).collect();
        let mut buffers = Vec::new();
        for input in &inputs {
            buffers.push(self.device.upload(input.clone()).await?);
        }
        let mut time = async |stages: &[Stage], at_once| {
            let round = async || {
                let chunks = stream::iter(buffers.iter_mut().zip(&inputs));
                let work = chunks.map(|(buffer, input)| process(stages, steps, input, buffer));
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
            "G5 {CHUNKS} chunks of {} MiB {overlapped:.1} ms, one at a time {serial:.1} ms; alone, upload {up:.1}, \
             compute {compute:.1}, download {down:.1} ms: {:.2}x the slowest",
            (4 * len) >> 20,
            overlapped / up.max(compute).max(down),
        );
        if let Some(mut both_ways) = self.raw.both_ways(CHUNKS * 4 * len)? {
            let floor = median(ROUNDS, async || both_ways()).await? * 1e3;
            println!(
                "G5 the bus alone, pinned and both ways at once, {floor:.1} ms: {:.2}x that",
                overlapped / floor
            );
        }
        Ok(())
    }
}

async fn process(
    stages: &[Stage],
    steps: u32,
    input: &Arc<[u32]>,
    buffer: &mut Buffer<u32>,
) -> Result<()> {
    if stages.contains(&Stage::Upload) {
        buffer.write(input.clone()).await?;
    }
    if stages.contains(&Stage::Compute) {
        churn(steps, buffer).await?;
    }
    if stages.contains(&Stage::Download) {
        let output = buffer.map().await?;
        let mut expected = input[input.len() - 1];
        churn::local(steps, &mut expected);
        ensure!(stages.len() == 1 || output.last() == Some(&expected), "a chunk is wrong");
    }
    Ok(())
}
