//! What transfers send over the simulated link, and when.

use outboard::test::Sim;
use outboard::{Result, Window, offload};
use tokio::time::Instant;

#[offload(kernel)]
fn double(x: &mut u32) {
    *x *= 2;
}

/// The bytes that go up and down while `work` is awaited.
async fn moved<T>(sim: &Sim, work: impl Future<Output = Result<T>>) -> Result<[u64; 2]> {
    let before = sim.usage();
    work.await?;
    sim.device().synchronize().await?;
    let after = sim.usage();
    Ok([after.uploaded - before.uploaded, after.downloaded - before.downloaded])
}

#[outboard::test]
async fn only_a_windows_own_bytes_cross_the_link(sim: Sim) -> Result<()> {
    let (other, column) = (Sim::open("sim")?, Window::new([64, 100], [3..4, 0..100]));
    let (mut x, mut host) = (sim.device().zeros::<u32>(6400).await?, vec![1; 6400]);
    let mut y = other.device().zeros::<u32>(6400).await?;
    assert_eq!(moved(&sim, x.window_mut(column).write(column.of(&host))).await?, [400, 0]);
    assert_eq!(moved(&sim, x.window_mut(column).fill(2)).await?, [4, 0]);
    let read = async { x.window(column).read_into(&mut column.of_mut(&mut host)).await };
    assert_eq!(moved(&sim, read).await?, [0, 400]);
    assert_eq!(moved(&sim, y.window_mut(column).copy_from(x.window(column))).await?, [0, 400]);
    assert_eq!(other.usage().uploaded, 400);
    assert_eq!(moved(&sim, x.copy_window(column, Window::strided(0, [100], [64]))).await?, [0, 0]);
    Ok(())
}

#[outboard::test]
async fn a_mapping_moves_only_what_its_kind_needs(sim: Sim) -> Result<()> {
    let mut x = sim.device().zeros::<u32>(100).await?;
    assert_eq!(moved(&sim, x.map()).await?, [0, 400]);
    assert_eq!(moved(&sim, x.map_mut()).await?, [400, 400]);
    assert_eq!(moved(&sim, x.map_overwrite()).await?, [400, 0]);
    let mut pinned = sim.device().allocate::<u32>(100).pinned().await?;
    assert_eq!(moved(&sim, pinned.map_mut()).await?, [0, 0]);
    Ok(())
}

#[outboard::test(seeds = 5)]
async fn signalled_chunks_keep_both_channels_and_the_cores_busy() -> Result<()> {
    let sim = Sim::open("sim?bandwidth=1MB&item=16us&latency=10us")?;
    let mut host = sim.device().allocate::<u32>(64 * 256).pinned().await?;
    let mut ring = sim.device().zeros::<u32>(4 * 256).await?;
    host.map_mut().await?.fill(21);
    let (before, began) = (sim.usage(), Instant::now());
    for (number, mut part) in host.chunks_mut(256).enumerate() {
        let mut slot = ring.slice_mut(number % 4 * 256..number % 4 * 256 + 256);
        slot.copy_from(&part).signal();
        double(&mut slot).signal();
        part.copy_from(&slot).signal();
    }
    assert!(host.map().await?.iter().all(|it| *it == 42));
    let (time, usage) = (began.elapsed(), sim.usage());
    let stage = usage.compute_time - before.compute_time;
    assert_eq!([usage.upload_time, usage.download_time], [stage; 2]);
    assert!(time <= stage.mul_f64(1.2), "{time:?} for stages of {stage:?}");
    Ok(())
}
