//! The rows on what it costs to keep track of many buffers, views, mappings and mirrors.
//!
//! Each gives the seconds for one task on one of them. A lap is the same number of tasks, spread
//! evenly over however many there are.

use outboard::{Buffer, Device, Event, Mirror, Result, Signal};
use subject::tasks::count;
use workloads::{Laps, Request, awaited};

/// How many there are in the variant `few`.
const FEW: usize = 1000;
const TASKS: usize = 100_000;

/// Signals a task on each of `live` things in turn, in bursts of `pending` that are held back
/// until the last. Returns the time, and how many tasks each thing has had.
async fn time(
    device: &Device,
    [live, pending]: [usize; 2],
    mut signal: impl FnMut(usize, &Event) -> Signal<()>,
) -> Result<(f64, u64)> {
    let (mut laps, mut tasks) = (Laps::default(), 0);
    while laps.begin() {
        for _ in 0..TASKS / pending {
            let (trigger, go) = Event::manual();
            (tasks..tasks + pending).for_each(|task| drop(signal(task % live, &go)));
            tasks += pending;
            trigger.fire();
            device.synchronize().await?;
        }
        laps.end();
    }
    Ok((laps.median() / TASKS as f64, (tasks / live) as u64))
}

async fn measure(case: &str, live: usize) -> Result<f64> {
    let (case, pending) = case.strip_suffix("_pending").map_or((case, FEW), |case| (case, live));
    let spec = if case == "evictions" { format!("emu?memory={}", 4 * live) } else { "emu".into() };
    let (device, sizes) = (&Device::open(spec).await?, [live, pending]);
    let mut counts = Vec::new();
    let (seconds, expected) = match case {
        "buffers" => {
            let mut buffers = Vec::<Buffer<u64>>::new();
            for _ in 0..live {
                buffers.push(device.zeros(1).await?);
            }
            let timed =
                time(device, sizes, |at, go| count(&mut buffers[at]).after(go).signal()).await?;
            for buffer in buffers {
                counts.extend(buffer.into_vec().await?);
            }
            timed
        }
        "views" | "mappings" => {
            let (mut buffer, mut mappings) = (device.zeros::<u64>(2 * live).await?, Vec::new());
            for at in (live..2 * live).filter(|_| case == "mappings") {
                mappings.push(buffer.slice(at..=at).map().await?);
            }
            let task = |at, go: &Event| count(&mut buffer.slice_mut(at..=at)).after(go).signal();
            let timed = time(device, sizes, task).await?;
            counts = buffer.slice(..live).read().await?;
            timed
        }
        "mirrors" | "evictions" => {
            let mut mirrors = Vec::from_iter((0..live).map(|_| Mirror::new(vec![0u64])));
            let task =
                |at: usize, go: &Event| count(&mut mirrors[at]).on(device).after(go).signal();
            let timed = time(device, sizes, task).await?;
            for mirror in mirrors {
                counts.extend(mirror.into_vec().await?);
            }
            timed
        }
        "mirror_views" => {
            let mut mirror = Mirror::new(vec![0u64; live]);
            let task = |at, go: &Event| {
                count(&mut mirror.slice_mut(at..=at)).on(device).after(go).signal()
            };
            let timed = time(device, sizes, task).await?;
            counts = mirror.into_vec().await?;
            timed
        }
        _ => panic!("there is no case `{case}`"),
    };
    assert!(counts == vec![expected; live], "a task was lost");
    Ok(seconds)
}

fn main() -> Result<()> {
    let request = Request::from_args();
    let live = if request.variant == "few" { FEW } else { request.size };
    println!("{}", awaited::on_current_thread(measure(&request.case, live))?);
    Ok(())
}
