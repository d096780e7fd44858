//! Times every operation on every device, beside its floor. `book/src/operations.md` has the method.

mod bare;
mod cell;
mod data;
mod functions;
mod options;
mod rows;

use std::env;
use std::io::{self, Write};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use cell::{Cell, Way};
use data::{Data, Plain};
use options::Options;
use outboard::Device;
use workloads::awaited::on_current_thread;
use workloads::text::seconds;

/// Prints a line for each cell: the indexes of its size, row and way, and the two times.
async fn time_cells(kind: &str, options: &Options) -> Result<()> {
    let device = Device::open(if kind == "mpi" { "mpi:1" } else { kind }).await?;
    // There is one Vortex, and one other rank.
    let twin = Device::open(if matches!(kind, "mpi" | "vortex") { "emu" } else { kind }).await?;
    let (budget, fewest_laps) = (options.budget, if kind == "vortex" { 1 } else { 3 });
    let folder = tempfile::tempdir()?;
    for (size, len) in options.sizes(kind).iter().enumerate() {
        let plain = &mut Plain::new(*len, folder.path().join("elements"));
        rows::save(plain);
        let data = &mut Data::new(&device, &twin, plain).await?;
        // Graphs come last, since they make borrowed data dearer with their buffers.
        for &way in &options.ways {
            for (index, row) in options.rows.iter().enumerate() {
                if !row.ways.contains(&way) || row.needs_rust() && !device.info().runs_rust {
                    continue;
                }
                match (row.measure)(Cell { data, plain, way, budget, fewest_laps }).await {
                    Ok([ours, plain]) => println!("{size} {index} {} {ours} {plain}", way as u8),
                    Err(error) => bail!("{} {} {len}: {error}", row.name, way.name()),
                }
            }
        }
    }
    Ok(())
}

/// Runs one side on one device, in a process of its own, and gives all the numbers that it prints.
fn run_job(side: &str, kind: &str) -> Result<Vec<f64>> {
    let program = env::current_exe()?;
    let mut job = Command::new(if kind == "mpi" { "mpiexec".as_ref() } else { program.as_path() });
    if kind == "mpi" {
        job.args(["--bind-to", "core", "-n", "2"]).arg(&program);
    }
    // Vortex's simulator leaves files where it runs.
    let folder = tempfile::tempdir()?;
    job.args(env::args().skip(1)).args(["--job", side, kind]).current_dir(&folder);
    let output = job.stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "the {side} side ended with {}", output.status);
    let text = String::from_utf8(output.stdout)?;
    let lines = text.lines().filter(|line| line.starts_with(|it: char| it.is_ascii_digit()));
    Ok(lines.flat_map(str::split_whitespace).map(str::parse).collect::<Result<_, _>>()?)
}

/// Each cell's ratio and line.
fn compare(kind: &str, options: &Options) -> Result<Vec<(f64, String)>> {
    let bare = run_job("bare", kind)?;
    let line = |&[size, row, way, ours, plain]: &[f64; 5]| {
        let (row, way) = (&options.rows[row as usize], Way::ALL[way as usize]);
        let crossing = bare[2 + size as usize];
        let floor = bare[usize::from(way != Way::Await)] + plain.max(row.crossings * crossing);
        let (name, way, len) = (row.name, way.name(), options.sizes(kind)[size as usize]);
        let (ratio, ours, floor) = (ours / floor, seconds(ours), seconds(floor));
        (ratio, format!("{name:<17}{kind:<8}{way:<7}{len:>8}{ours:>10}{floor:>10}{ratio:>9.2}x"))
    };
    Ok(run_job("outboard", kind)?.as_chunks().0.iter().map(line).collect())
}

fn is_present(kind: &str) -> bool {
    match kind {
        "mpi" => cfg!(feature = "mpi"),
        _ => on_current_thread(Device::open(kind)).is_ok(),
    }
}

fn main() -> Result<()> {
    let options = Options::from_args(rows::all())?;
    match &options.job {
        Some((side, kind)) if side == "bare" => {
            bare::measure(kind, options.sizes(kind))?.iter().for_each(|it| println!("{it}"));
        }
        Some((_, kind)) => {
            #[cfg(feature = "mpi")]
            let _world = (kind == "mpi").then(outboard::mpi::init).transpose()?;
            on_current_thread(time_cells(kind, &options))?;
        }
        None => {
            env::set_current_dir(env::temp_dir())?;
            let mut cells = Vec::new();
            for &kind in &options.devices {
                match is_present(kind) {
                    true => cells.extend(compare(kind, &options).context(kind)?),
                    false => eprintln!("skipped: there is no `{kind}` here"),
                }
            }
            cells.sort_by(|a, b| b.0.total_cmp(&a.0));
            let head = format!("{:<32}elements  Outboard     floor     ratio\n", "operation");
            let table = cells.into_iter().fold(head, |table, (_, line)| table + &line + "\n");
            // The reader may want only the worst.
            let _ = io::stdout().write_all(table.as_bytes());
        }
    }
    Ok(())
}
