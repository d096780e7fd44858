//! Finds the edges in pictures.
//!
//! ```text
//! cargo run --release --example edges -- [FILES or FOLDERS] [--out DIR] [--device SPEC]
//! ```
//!
//! Start at [`pipeline`], which takes one picture through the tasks of [`codec`] and the kernels
//! of [`filter`]. This file runs several at once, and reports on them.

mod codec;
mod files;
mod filter;
mod pipeline;
#[cfg(test)]
mod tests;

use std::error::Error;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use futures::{StreamExt, stream};
use indicatif::{ProgressBar, ProgressStyle};
use outboard::Device;

use files::{Names, Source};
use pipeline::{Pipeline, Totals};

type Result<T, E = Box<dyn Error + Send + Sync>> = std::result::Result<T, E>;

/// Finds the edges in PNG and JPEG pictures, and writes them as new PNG files.
#[derive(Parser)]
#[command(name = "edges")]
struct Options {
    /// Pictures, or folders to search for them. With none, it draws a Mandelbrot set.
    #[arg(value_name = "FILES or FOLDERS")]
    inputs: Vec<PathBuf>,

    /// Where the results go. No file there is ever replaced.
    #[arg(long, value_name = "DIR", default_value = "edges-out")]
    out: PathBuf,

    /// Where the kernels run, such as `emu?cores=4` [default: OUTBOARD_DEVICE, else emu]
    #[arg(long, value_name = "SPEC")]
    device: Option<String>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    run(Options::parse(), &mut io::stdout(), &mut io::stderr()).await
}

/// Exits with 0 if all went well, 1 if some picture failed, and 2 if nothing could be tried.
async fn run(options: Options, results: &mut impl Write, errors: &mut impl Write) -> ExitCode {
    match process_all(options, results, errors).await {
        Ok(0) => ExitCode::SUCCESS,
        Ok(_) => ExitCode::FAILURE,
        Err(error) => {
            _ = writeln!(errors, "edges: {error}");
            ExitCode::from(2)
        }
    }
}

/// Gives the number of failures. A report that cannot be printed does not stop the work.
async fn process_all(
    options: Options,
    results: &mut impl Write,
    errors: &mut impl Write,
) -> Result<usize> {
    let start = Instant::now();
    let device = match &options.device {
        Some(spec) => Device::open(spec).await?,
        None => Device::open_default().await?,
    };
    let pipeline = &Pipeline::new(device).await?;
    let mut names = Names::in_folder(&options.out)
        .map_err(|error| format!("cannot write to {}: {error}", options.out.display()))?;

    let (sources, problems) = if options.inputs.is_empty() {
        (vec![Source::Mandelbrot], Vec::new())
    } else {
        files::find(&options.inputs, &options.out)
    };
    for problem in &problems {
        _ = writeln!(errors, "edges: {problem}");
    }

    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len}, {eta} left")?;
    let bar = ProgressBar::new(sources.len() as u64).with_style(style);
    bar.tick();

    let mut finished = stream::iter(&sources)
        .map(|source| {
            let output = names.claim(source);
            async move { (source, pipeline.process(source, &output).await, output) }
        })
        .buffer_unordered(pipeline.depth());

    let (mut totals, mut failures) = (Totals::default(), problems.len());
    while let Some((source, outcome, output)) = finished.next().await {
        _ = bar.suspend(|| match outcome {
            Ok(picture) => {
                totals += picture;
                writeln!(results, "{source} -> {}", output.display())
            }
            Err(error) => {
                failures += 1;
                writeln!(errors, "edges: {source}: {error}")
            }
        });
        bar.inc(1);
    }
    bar.finish_and_clear();

    let Totals { pictures, pixels, decode, kernels, encode } = totals;
    _ = writeln!(
        results,
        "{pictures} written, {failures} failed: {:.1} megapixels in {:.2?} on {} \
         (summed over pictures: decode {decode:.2?}, kernels {kernels:.2?}, encode {encode:.2?})",
        pixels as f64 / 1e6,
        start.elapsed(),
        pipeline.device.info().spec,
    );
    Ok(failures)
}
