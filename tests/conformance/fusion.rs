//! Which kernels are fused, as a backend that fuses sees it.

use std::sync::{Arc, Mutex, mpsc};
use std::thread;

use outboard::ErrorKind::{Panicked, Poisoned};
use outboard::backend::{BuiltIn, Command, HostRun, WorkKind};
use outboard::kernel::LaneWidth;
use outboard::{Backend, Buffer, Device, DeviceInfo, Event, Fusion, Graph, Result, offload};

use crate::harness::Fails;
use crate::kernels::{add, add_into, churn, fail_from, gather, number, sum};

cases! {
    once: large_kernels_without_loops_are_fused_unasked,
        a_scope_forces_or_forbids_it,
        a_graph_fuses_its_large_kernels_and_batches_its_small_ones,
        a_wait_inside_a_forcing_scope_starts_its_kernels,
        a_kernel_never_runs_on_a_failed_ones_output,
        kernels_with_different_large_tables_are_fused_only_by_force,
}

const LARGE: usize = 1 << 18;

struct Counting(mpsc::Sender<Command>);

impl Backend for Counting {
    fn info(&self) -> DeviceInfo {
        DeviceInfo::new("counting", "counts the kernels of each run", 1 << 30)
    }

    fn submit(&self, command: Command) {
        self.0.send(command).expect("the thread serves until the backend is dropped");
    }

    fn built_in(&self) -> &dyn BuiltIn {
        self
    }
}

impl BuiltIn for Counting {
    fn host_lanes(&self) -> Option<LaneWidth> {
        Some(LaneWidth::best())
    }
}

struct Bench {
    device: Device,
    runs: Arc<Mutex<Vec<usize>>>,
}

impl Bench {
    async fn new(len: usize) -> Result<(Self, [Buffer<u32>; 3])> {
        let ((commands, queue), runs) =
            (mpsc::channel::<Command>(), Arc::<Mutex<Vec<_>>>::default());
        let noted = runs.clone();
        thread::spawn(move || {
            let width = LaneWidth::best();
            for run in queue.iter().filter_map(|it| HostRun::new(it.start()?, width, 1)) {
                let run = run.fuse(width, 1);
                if run.running().command().kind() == WorkKind::Kernel {
                    noted.lock().unwrap().push(run.commands());
                }
                // SAFETY: these are all the units, once.
                unsafe {
                    let outcome = run.execute(0, 0..run.units());
                    run.end(outcome, || ());
                }
            }
        });
        let device = Device::from_backend(Box::new(Counting(commands)));
        let buffers =
            [device.zeros(len).await?, device.zeros(len).await?, device.zeros(len).await?];
        Ok((Self { device, runs }, buffers))
    }

    /// How many kernels each run since the last call had.
    async fn runs(&self) -> Result<Vec<usize>> {
        self.device.synchronize().await?;
        Ok(std::mem::take(&mut self.runs.lock().unwrap()))
    }
}

async fn large_kernels_without_loops_are_fused_unasked() -> Result<()> {
    for (len, expected) in [(LARGE, vec![3, 1, 1, 1]), (100, vec![1; 6])] {
        let ((bench, [mut x, mut y, _]), (trigger, go)) = (Bench::new(len).await?, Event::manual());
        number(&mut x).after(go).signal();
        add(0, &mut x).signal();
        add_into(&x, &mut y).signal();
        churn(0, &mut y).signal();
        gather(&y, &y, &mut x).signal();
        gather(&x, &x, &mut y).signal();
        trigger.fire();
        assert_eq!(bench.runs().await?, expected);
    }
    Ok(())
}

async fn a_scope_forces_or_forbids_it() -> Result<()> {
    let (bench, [mut x, ..]) = Bench::new(100).await?;
    Fusion::Always.scope(|| (0..40).for_each(|rounds| drop(churn(rounds, &mut x).signal())));
    assert_eq!(bench.runs().await?, [32, 8]);

    let (bench, [x, mut y, mut z]) = Bench::new(LARGE).await?;
    // The first two need nothing of each other, and share an input.
    Fusion::Always.scope(|| {
        drop((add_into(&x, &mut y).signal(), add_into(&x, &mut z).signal(), sum(&z).signal()));
    });
    assert_eq!(bench.runs().await?, [3]);
    let (trigger, go) = Event::manual();
    Fusion::Never.scope(|| drop((add(1, &mut y).after(go).signal(), add(1, &mut y).signal())));
    trigger.fire();
    assert_eq!(bench.runs().await?, [1, 1]);
    Ok(())
}

async fn a_graph_fuses_its_large_kernels_and_batches_its_small_ones() -> Result<()> {
    for (len, expected) in [(LARGE, vec![6]), (100, vec![])] {
        let ((bench, [x, mut y, mut z]), mut graph) = (Bench::new(len).await?, Graph::new());
        graph.add(add_into(&x, &mut y))?;
        graph.add(add_into(&x, &mut z))?;
        graph.add(add(1, &mut z))?;
        graph.replay(2).await?;
        assert_eq!((bench.runs().await?, z.read().await?), (expected, vec![2; len]));
    }
    Ok(())
}

async fn a_wait_inside_a_forcing_scope_starts_its_kernels() -> Result<()> {
    let (_bench, [mut x, ..]) = Bench::new(1).await?;
    Fusion::Always.scope(|| futures::executor::block_on(add(1, &mut x).signal()))?;
    Fusion::Always.scope(|| {
        let held = add(1, &mut x).signal();
        Fusion::Auto.scope(|| futures::executor::block_on(held))
    })
}

/// It would never end on a zero.
#[offload(kernel)]
fn make_odd(y: &mut u32) {
    while *y % 2 == 0 {
        *y /= 2;
    }
}

async fn a_kernel_never_runs_on_a_failed_ones_output() -> Result<()> {
    let (bench, [mut y, mut z, _]) = Bench::new(LARGE).await?;
    let (failed, fed) =
        Fusion::Always.scope(|| (fail_from(9000, &mut y).signal(), make_odd(&mut y).signal()));
    failed.await.fails(Panicked);
    fed.await.fails(Poisoned);
    assert_eq!(bench.runs().await?, [2]);

    let (stream, mut graph) = (bench.device.stream(), Graph::new());
    graph.add(add(1, &mut z).on(&stream))?;
    graph.add(make_odd(&mut y).on(&stream))?;
    graph.replay(1).await.fails(Poisoned);
    assert_eq!((bench.runs().await?, z.read().await?), (vec![2], vec![1; LARGE]));
    Ok(())
}

async fn kernels_with_different_large_tables_are_fused_only_by_force() -> Result<()> {
    let (bench, [index, table, mut y]) = Bench::new(LARGE).await?;
    let mut graph = Graph::new();
    for table in [&table, &table, &bench.device.zeros(LARGE).await?] {
        graph.add(gather(&index, table, &mut y))?;
    }
    graph.replay(1).await?;
    assert_eq!(bench.runs().await?, [2, 1]);
    let other = bench.device.zeros(LARGE).await?;
    Fusion::Always.scope(|| [&table, &other].map(|it| gather(&index, it, &mut y).signal()));
    assert_eq!(bench.runs().await?, [2]);
    Ok(())
}
