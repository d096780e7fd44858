//! How near a split launch comes to the ideal time. The time is `sim`'s, so nothing here depends
//! on the host's speed.

use std::time::Duration;

use outboard::test::Sim;
use outboard::{ErrorKind, Pool, Result};

use crate::common::rough_sum;

/// One item on a device of one core and speed 1, in seconds.
const ITEM: f64 = 1e-3;

fn pool_of(speeds: &[f64]) -> Result<(Vec<Sim>, Pool)> {
    let open = |speed| Sim::open(format!("sim?cores=1&item=1ms&latency=50us&speed={speed}"));
    let sims: Vec<_> = speeds.iter().map(open).collect::<Result<_>>()?;
    let pool = Pool::new(sims.iter().map(Sim::device))?;
    Ok((sims, pool.split_from(2)))
}

#[outboard::test]
async fn devices_get_shares_by_their_speed() -> Result<()> {
    const ITEMS: usize = 100_000;
    for speeds in [&[10.0, 10.0][..], &[5.0, 10.0, 20.0, 40.0], &[1.0, 1000.0]] {
        let (sims, pool) = pool_of(speeds)?;
        rough_sum().grid(ITEMS).on(&pool).await?;
        let ideal = ITEMS as f64 * ITEM / speeds.iter().sum::<f64>();
        let ratio = sims[0].elapsed().as_secs_f64() / ideal;
        println!("{speeds:?} took {ratio:.3} of the ideal time");
        assert!(ratio < 1.05, "{speeds:?} took {ratio} of the ideal time");
    }
    Ok(())
}

/// In the ideal, no device is ever idle or does anything twice, and one that is to be lost works
/// until then.
#[outboard::test]
async fn a_pool_of_256_mixed_devices_finishes_near_the_ideal_despite_faults(
    reference: Sim,
) -> Result<()> {
    const ITEMS: usize = 3_000_000;
    let mut random = fastrand::Rng::with_seed(reference.seed());
    let speeds = Vec::from_iter((0..256).map(|_| 2f64.powf(1.0 + 5.0 * random.f64())));
    let (sims, pool) = pool_of(&speeds)?;
    let mut capacity: f64 = speeds.iter().sum::<f64>() / ITEM;
    let step = Duration::from_millis((ITEMS as f64 / capacity / 50.0 * 1e3) as u64);

    let signal = rough_sum().grid(ITEMS).on(pool.clone().with_retries(4)).signal();
    let mut victims = Vec::from_iter(0..256);
    random.shuffle(&mut victims);
    let mut left = ITEMS as f64;
    for (number, &victim) in victims[..48].iter().enumerate() {
        let kind = [ErrorKind::DeviceLost, ErrorKind::Crashed, ErrorKind::OutOfMemory][number % 3];
        sims[victim].fail_next("rough_sum", kind);
        tokio::time::sleep(step).await;
        left -= capacity * step.as_secs_f64();
        capacity -= if kind == ErrorKind::DeviceLost { speeds[victim] / ITEM } else { 0.0 };
    }
    let ideal = 48.0 * step.as_secs_f64() + left / capacity;
    let sum = signal.await?;
    let ratio = sims[0].elapsed().as_secs_f64() / ideal;

    let parts: u64 = sims.iter().map(|sim| sim.usage().launches).sum();
    println!("{ratio:.3} of the ideal {ideal:.3} s, in {parts} parts");
    assert!(ratio < 1.15, "it took {ratio} of the ideal time");
    assert_eq!(pool.working().len(), 256 - 16);
    assert_eq!(sum.to_bits(), rough_sum().grid(ITEMS).on(&reference).await?.to_bits());
    Ok(())
}
