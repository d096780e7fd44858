//! Times calls to another MPI rank beside raw MPI, and one job on one rank and on two.
//!
//! ```text
//! cargo run --release --manifest-path benches/Cargo.toml -p ranks --features mpi [-- WORD]
//! ```
//!
//! Each figure is from a job of its own, which this program starts with `mpiexec`, a core to a rank.
//! A word chooses the rows that have it in their titles.

mod ours;
mod raw;

use std::env;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use workloads::text::seconds as show;
use workloads::{Request, quantile};

const ROUNDS: usize = 3;
const ECHOED: usize = 64 << 20;

/// The ranks, and the arguments of each: the variant, the case and its size.
type Job = (usize, &'static str, &'static str, usize);

enum Target {
    /// Outboard takes at most so many seconds longer.
    Within(f64),
    /// Outboard takes at most so many times as long.
    Times(f64),
    /// The first job is at least so many times as fast.
    Faster(f64),
    None,
}

const RAW_CALL: Job = (2, "raw", "call", 1000);
const RAW_ECHO: Job = (2, "raw", "echo", ECHOED);

const ROWS: [(&str, Job, Job, Target); 7] = [
    ("M1 empty call", (2, "outboard", "call", 1000), RAW_CALL, Target::Within(3e-6)),
    ("M1 empty call in a chain", (2, "outboard", "chain", 10_000), RAW_CALL, Target::None),
    ("M1 64 MiB echo, pinned", (2, "outboard", "pinned", ECHOED), RAW_ECHO, Target::Times(1.25)),
    ("M1 64 MiB echo, owned", (2, "outboard", "owned", ECHOED), RAW_ECHO, Target::Times(1.25)),
    ("M1 64 MiB echo, borrowed", (2, "outboard", "borrowed", ECHOED), RAW_ECHO, Target::None),
    (
        "two ranks against one",
        (2, "outboard", "compute", 4 << 20),
        (1, "outboard", "compute", 4 << 20),
        Target::Faster(1.8),
    ),
    ("idle rank, CPU in a second", (2, "outboard", "idle", 3), (2, "raw", "idle", 1), Target::None),
];

fn measure((ranks, variant, case, size): Job) -> Result<f64> {
    let mut job = Command::new("mpiexec");
    job.args(["--bind-to", "core", "-n", &ranks.to_string()]).arg(env::current_exe()?);
    let output = job.args([variant, case, &size.to_string()]).stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "{variant} {case} ended with {}", output.status);
    Ok(String::from_utf8(output.stdout)?.trim().parse()?)
}

fn main() -> Result<()> {
    if env::args().len() > 2 {
        let Request { variant, case, size } = Request::from_args();
        let figure =
            if variant == "raw" { raw::measure(&case, size) } else { ours::measure(&case, size)? };
        println!("{figure}");
        return Ok(());
    }
    let word = env::args().nth(1).unwrap_or_default();
    println!("{:<28}{:>12}{:>12}{:>8}  target", "", "Outboard", "peer", "ratio");
    for (title, ours, peer, target) in ROWS.into_iter().filter(|row| row.0.contains(&word)) {
        let rounds = (0..ROUNDS).map(|_| Ok((measure(ours)?, measure(peer)?)));
        let (ours, peer) = rounds.collect::<Result<(Vec<_>, Vec<_>)>>()?;
        let (ours, peer) = (quantile(ours, 0.5), quantile(peer, 0.5));
        let verdict = |is_met| if is_met { "met" } else { "NOT MET" };
        let target = match target {
            Target::Within(more) => {
                format!("within {}: {}", show(more), verdict(ours <= peer + more))
            }
            Target::Times(most) => format!("within {most}x: {}", verdict(ours <= peer * most)),
            Target::Faster(least) => format!("{least}x faster: {}", verdict(ours * least <= peer)),
            Target::None => String::new(),
        };
        println!("{title:<28}{:>12}{:>12}{:>8.2}  {target}", show(ours), show(peer), peer / ours);
    }
    Ok(())
}

/// The seconds that this process's threads have run for.
fn cpu_time() -> f64 {
    let threads = std::fs::read_dir("/proc/self/task").expect("this is Linux").flatten();
    let nanoseconds = threads.filter_map(|thread| {
        let text = std::fs::read_to_string(thread.path().join("schedstat")).ok()?;
        text.split(' ').next()?.parse::<f64>().ok()
    });
    nanoseconds.sum::<f64>() / 1e9
}
