//! Runs a row's sides in turn, round after round.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader, IsTerminal};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use workloads::{Laps, quantile};

use crate::build::{Workshop, output_of};
use crate::options::Options;
use crate::row::{Method, Row};
use crate::side::{Program, Side};

/// What one side made of one row.
#[derive(Clone)]
pub enum Figure {
    /// One value for each round.
    Rounds(Vec<f64>),
    /// It is not installed, or was left out.
    Missing,
    /// It crashed or gave a wrong result.
    Failed,
}

impl Figure {
    pub fn median(&self) -> Option<f64> {
        match self {
            Self::Rounds(values) => Some(quantile(values.clone(), 0.5)),
            Self::Missing | Self::Failed => None,
        }
    }
}

pub type Figures = BTreeMap<Side, Figure>;

/// The sides that could be built.
pub struct Programs<'a> {
    shop: Workshop,
    built: BTreeMap<Side, Program>,
    options: &'a Options,
}

impl<'a> Programs<'a> {
    /// Builds every side of `rows`, so that no compiler runs beside a timing.
    pub fn build(shop: Workshop, rows: &[Row], options: &'a Options) -> Result<Self> {
        let sides: BTreeSet<Side> = rows.iter().flat_map(Row::sides).collect();
        if std::io::stderr().is_terminal() {
            eprintln!("Building the programs; the first time, this takes a minute or two.");
        }
        let mut built = BTreeMap::new();
        for side in sides.into_iter().filter(|side| side.is_ours() || !options.no_peers) {
            match side.build(&shop) {
                Ok(program) => drop(built.insert(side, program)),
                Err(why) if side.is_optional() => eprintln!("{} is missing: {why:#}", side.name()),
                Err(why) => return Err(why.context(format!("cannot build {}", side.name()))),
            }
        }
        Ok(Self { shop, built, options })
    }

    /// Measures every side of `row`. Slow rows get the fewest rounds.
    pub fn measure(&self, row: &Row) -> Figures {
        let (least, most, budget) = match row.method {
            Method::Once | Method::CleanBuild | Method::KernelBuild => (1, 1, Duration::ZERO),
            _ if self.options.quick => (1, 3, Duration::from_millis(700)),
            _ => (3, 11, Duration::from_millis(2500)),
        };
        let blank = |side| match self.built.contains_key(&side) {
            true => (side, Figure::Rounds(Vec::new())),
            false => (side, Figure::Missing),
        };
        let mut figures: Vec<_> = row.sides().into_iter().map(blank).collect();
        let start = Instant::now();
        for _ in (0..most).take_while(|&round| round < least || start.elapsed() < budget) {
            for (side, figure) in &mut figures {
                let Figure::Rounds(values) = figure else { continue };
                match self.sample(row, *side) {
                    Ok(value) => values.push(value),
                    Err(why) => {
                        eprintln!("{} failed on {}: {why:#}", side.name(), row.title);
                        *figure = Figure::Failed;
                    }
                }
            }
            // No side always runs first, or always after the same other.
            figures.reverse();
        }
        figures.into_iter().collect()
    }

    fn sample(&self, row: &Row, side: Side) -> Result<f64> {
        let mut command = self.built[&side].command(row.case, row.size);
        command.env("OUTBOARD_DEVICE", &self.options.device);
        let value = match row.method {
            Method::Rounds | Method::Once => {
                output_of(&mut command)?.parse().context("it printed no figure")?
            }
            Method::Startup => time_startup(&mut command)?,
            Method::CleanBuild => return self.shop.time_clean_build(),
            Method::KernelBuild => return self.shop.time_kernel_build(),
        };
        if self.options.verbose {
            eprintln!("{value:.3e} from {command:?}");
        }
        Ok(value)
    }
}

/// The median seconds from starting a program to reading its result, which must be 1.
fn time_startup(command: &mut Command) -> Result<f64> {
    let mut laps = Laps::default();
    while laps.begin() {
        let mut child = command.stdout(Stdio::piped()).spawn()?;
        let mut line = String::new();
        let read = BufReader::new(child.stdout.as_mut().context("no pipe")?).read_line(&mut line);
        laps.end();
        let status = child.wait()?;
        read?;
        ensure!(
            status.success() && line.trim() == "1",
            "it printed {line:?} and ended with {status}"
        );
    }
    Ok(laps.median())
}
