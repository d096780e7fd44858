//! A graph's rounds go to the driver as recordings, which never outlive a change.

use outboard::test::skip;
use outboard::{Buffer, Device, ErrorKind, Graph, Item, Result, offload};

use crate::{agree, gpus, log, words};

const LEN: usize = 64;

/// Not a power of two, and enough that a batch is one round.
const NODES: u32 = 38;

/// It cannot fail, and is given shifted views, so that no two are fused.
#[offload(kernel)]
fn shift(salt: u32, from: &u32, #[out] to: &mut u32) {
    *to = from.rotate_left(7) + salt;
}

async fn relay(device: &Device) -> Result<(Graph, [Buffer<u32>; 2], outboard::NodeId)> {
    let mut buffers = [device.upload(words(LEN)).await?, device.zeros(LEN).await?];
    let (mut graph, mut last) = (Graph::new(), None);
    for salt in 0..NODES {
        let [from, to] = &mut buffers;
        last = Some(graph.add(shift(salt, from.slice(1..), &mut to.slice_mut(..LEN - 1)))?);
        buffers.reverse();
    }
    Ok((graph, buffers, last.unwrap()))
}

#[tokio::test]
async fn a_round_is_replayed_as_one_and_amended_only_where_it_was_replaced() -> Result<()> {
    // No other test has a run of this length.
    let amended = || log::take(&["replayed", &format!("launches={NODES}")], "amended");
    amended();
    agree(async |device| {
        let (mut graph, [mut x, y], last) = relay(device).await?;
        let mut seen = Vec::new();
        for salt in 0..4 {
            graph.replace(last, shift(salt, y.slice(1..), &mut x.slice_mut(..LEN - 1)))?;
            graph.replay(20).await?;
            seen.push(x.read().await?);
        }
        Ok(seen)
    })
    .await?;
    for gpu in gpus().await? {
        if gpu.info().spec.starts_with("opencl")
            && std::env::var_os("OUTBOARD_TEST_TAPES").is_none()
        {
            skip("OpenCL has no recordings without OUTBOARD_TEST_TAPES");
            continue;
        }
        // How much of a round a lane finds waiting depends on the threads' speeds.
        let (mut graph, [mut x, y], last) = relay(&gpu).await?;
        graph.replay(20).await?;
        amended();
        for wanted in [0, 1] {
            for salt in 0.. {
                graph.replace(last, shift(salt, y.slice(1..), &mut x.slice_mut(..LEN - 1)))?;
                graph.replay(20).await?;
                if amended().contains(&wanted) {
                    break;
                }
            }
        }
    }
    Ok(())
}

#[offload(kernel)]
fn count_down(at: Item, from: &[u32], #[out] to: &mut u32) {
    let left = from[LEN - 1 - at.index];
    assert!(left > 0, "item {} has run out", at.index);
    *to = left - 1;
}

#[tokio::test]
async fn a_fault_in_a_late_round_comes_back_and_a_cancelled_replay_stops() -> Result<()> {
    agree(async |device| {
        let mut start = vec![1000u32; LEN];
        start[9] = 301;
        let (mut x, mut y) = (device.upload(start).await?, device.zeros::<u32>(LEN).await?);
        let mut graph = Graph::new();
        for _ in 0..3 {
            graph.add(count_down(&x, &mut y))?;
            graph.add(count_down(&y, &mut x))?;
        }
        graph.replay(50).await?;
        let before = x.read().await?;
        let error = graph.replay(5).await.unwrap_err();
        assert_eq!(x.read().await.unwrap_err().kind(), ErrorKind::Poisoned);

        x.fill(u32::MAX).await?;
        let endless = graph.replay(1 << 28).signal();
        endless.cancel();
        assert_eq!(endless.await.unwrap_err().kind(), ErrorKind::Cancelled);
        x.fill(60).await?;
        graph.replay(10).await?;
        Ok((before, error.message().to_owned(), x.read().await?))
    })
    .await
}
