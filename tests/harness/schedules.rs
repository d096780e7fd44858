//! A seed decides the order, and the seeds cover every order that the rules allow.

use std::collections::HashSet;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use outboard::test::{Harness, Sim, Step};
use outboard::{Device, ErrorKind, Item, Result, Scatter, offload};

use crate::common::{add, echo, total};

/// What the runs of a test yield, seed by seed.
pub fn outcomes<T, Run>(seeds: u64, test: impl Fn(Device) -> Run + Send + 'static) -> Vec<T>
where
    T: Send + 'static,
    Run: Future<Output = Result<T>> + 'static,
{
    let all = Arc::new(Mutex::new(Vec::new()));
    let shared = all.clone();
    Harness::new().seeds(seeds).run(move |device| {
        let (run, all) = (test(device), shared.clone());
        async move { run.await.map(|outcome| all.lock().unwrap().push(outcome)) }
    });
    std::mem::take(&mut all.lock().unwrap())
}

/// Tasks, kernels and transfers from several futures, as the device and the host saw them.
async fn busy_program(seed: u64) -> Result<(Vec<Step>, Vec<u32>)> {
    let sim = Sim::new(seed);
    let device = &sim.device();
    let pipeline = async |number| {
        let mut y = device.upload(vec![number; 100]).await?;
        for _ in 0..3 {
            add(1, &mut y).signal();
        }
        echo(total(&y).await?).on(device).await
    };
    let arrivals: Vec<_> = (0..4).map(pipeline).collect::<FuturesUnordered<_>>().collect().await;
    Ok((sim.steps(), arrivals.into_iter().collect::<Result<_>>()?))
}

async fn assert_repeatable() {
    let mut orders = HashSet::new();
    for seed in 0..20 {
        let first = busy_program(seed).await.unwrap();
        assert_eq!(busy_program(seed).await.unwrap(), first, "seed {seed}");
        orders.insert(first);
    }
    assert_eq!(orders.len(), 20);
}

#[outboard::test]
async fn a_seed_repeats_under_the_harness() {
    assert_repeatable().await;
}

#[tokio::test(start_paused = true)]
async fn a_seed_repeats_on_a_paused_clock() {
    assert_repeatable().await;
}

#[tokio::test]
async fn a_seed_repeats_on_a_running_clock() {
    assert_repeatable().await;
}

#[test]
fn a_seed_repeats_without_tokio() {
    futures::executor::block_on(assert_repeatable());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn it_works_on_many_threads() -> Result<()> {
    let (_, mut totals) = tokio::spawn(async { busy_program(1).await }).await.unwrap()?;
    totals.sort();
    assert_eq!(totals, [300, 400, 500, 600]);
    Ok(())
}

#[test]
fn operations_complete_in_every_order() {
    let orders = outcomes(1500, async |_| {
        let arrivals = (0..4).map(echo).collect::<FuturesUnordered<_>>();
        Ok(arrivals.map(Result::unwrap).collect::<Vec<_>>().await)
    });
    assert_eq!(orders[0], [0, 1, 2, 3], "seed 0 is the plain schedule");
    assert_eq!(HashSet::<_>::from_iter(orders).len(), 24);
}

#[test]
fn a_long_operation_can_overtake_a_short_one() {
    let overtakes = outcomes(100, async |device| {
        let (short, long) = (device.zeros::<u32>(1).await?, device.zeros::<u32>(5000).await?);
        let (short, long) = (total(&short).signal(), total(&long).signal());
        long.await?;
        Ok(!short.is_done())
    });
    assert!(overtakes.contains(&true) && overtakes.contains(&false));
}

#[test]
fn items_run_in_every_order() {
    #[offload(kernel)]
    fn take_ticket(counter: &[AtomicU32], #[out] ticket: &mut u32) {
        *ticket = counter[0].fetch_add(1, Ordering::Relaxed);
    }
    let orders = outcomes(60, async |_| {
        let mut tickets = [0; 3];
        take_ticket(&mut [0][..], &mut tickets).await?;
        Ok(tickets)
    });
    assert_eq!(HashSet::<_>::from_iter(orders).len(), 6);
}

#[test]
fn any_of_the_clashing_scatters_can_win() {
    #[offload(kernel)]
    fn claim(at: Item, winner: Scatter<u32>) {
        winner.set(0, at.index as u32);
    }
    let winners = outcomes(40, async |_| {
        let mut winner = [0];
        claim(&mut winner).grid(3).await?;
        Ok(winner)
    });
    assert_eq!(HashSet::<_>::from_iter(winners).len(), 3);
}

#[outboard::test(seeds = 30)]
async fn the_lowest_failing_item_is_reported_in_any_order() {
    #[offload(kernel)]
    fn fail_from(at: Item, first: usize) {
        assert!(at.index < first);
    }
    let error = fail_from(777).grid(20_000).await.unwrap_err();
    assert_eq!((error.kind(), error.item()), (ErrorKind::Panicked, Some(777)));
}

#[outboard::test(seeds = 30)]
async fn results_are_those_of_submission_order(device: Device) -> Result<()> {
    #[offload(kernel)]
    fn append(digit: u32, y: &mut u32) {
        *y = *y * 10 + digit;
    }
    let mut y = device.zeros::<u32>(3).await?;
    append(1, &mut y).signal();
    append(2, &mut y.slice_mut(1..)).signal();
    let earlier = y.read().signal();
    append(3, &mut y.slice_mut(..2)).signal();
    assert_eq!((y.read().await?, earlier.await?), (vec![13, 123, 12], vec![1, 12, 12]));
    Ok(())
}

#[test]
#[cfg(tokio_unstable)]
fn a_seed_decides_select_too() {
    let program = async |_| {
        let mut picks = Vec::new();
        for _ in 0..32 {
            picks.push(tokio::select! { () = async {} => 0, () = async {} => 1 });
        }
        Ok(picks)
    };
    assert_eq!(outcomes(5, program), outcomes(5, program));
}

#[test]
fn a_seed_repeats_with_files_loaded_side_by_side() {
    let program = async |_| {
        let sim = Sim::open("sim")?;
        let load = async |_| sim.device().load::<u8>(file!()).await?.read().await;
        futures::future::try_join_all([(); 3].map(load)).await?;
        Ok(sim.steps())
    };
    assert_eq!(outcomes(10, program), outcomes(10, program));
}
