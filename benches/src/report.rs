//! Prints the lines, as a table while they come or as JSON at the end.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use workloads::text::{decimals, seconds, three_digits};

use crate::chart;
use crate::measure::Figure;
use crate::options::Options;
use crate::row::{Target, Unit};
use crate::side::Side;
use crate::verdict::{Line, Verdict};

pub struct Report<'a> {
    options: &'a Options,
    lines: Vec<Line>,
}

impl<'a> Report<'a> {
    pub fn new(options: &'a Options) -> Self {
        if !options.json {
            println!("{}, {} cores, device {}\n", processor(), cores(), options.device);
            print_columns(["row", "", "Outboard", "ratio", "target", "verdict", "peers"]);
        }
        Self { options, lines: Vec::new() }
    }

    pub fn add(&mut self, line: Line) {
        if !self.options.json {
            print_line(&line);
        }
        self.lines.push(line);
    }

    pub fn finish(self) -> Result<()> {
        self.print_end();
        let Some(path) = &self.options.chart else { return Ok(()) };
        std::fs::write(path, chart::draw(&self.lines)).with_context(|| format!("writing {path:?}"))
    }

    fn print_end(&self) {
        if self.options.json {
            let rows: Vec<_> = self.lines.iter().map(line_json).collect();
            let device = &self.options.device;
            let report = json!({ "processor": processor(), "cores": cores(), "device": device, "rows": rows });
            return println!("{report:#}");
        }
        let count = |verdict| self.lines.iter().filter(|line| line.verdict == verdict).count();
        let targets = self.lines.len() - count(Verdict::NoTarget);
        println!("\n{} of {targets} targets met.", count(Verdict::Met));
        println!("A ratio is the best peer's time over Outboard's, so more is better.");
    }
}

fn processor() -> String {
    let info = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = info.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
    model.map_or(std::env::consts::ARCH, |(_, name)| name.trim()).to_owned()
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

fn print_columns([tag, title, ours, ratio, target, verdict, peers]: [&str; 7]) {
    let line = format!("{tag:<9}{title:<35}{ours:>9}{ratio:>8}  {target:<17}{verdict:<14}{peers}");
    println!("{}", line.trim_end());
}

fn print_line(line: &Line) {
    let show = |figure: &Figure| match figure.median() {
        Some(value) => quantity(value, line.unit),
        None => absence(figure).to_owned(),
    };
    let peer = |(side, figure): &(Side, Figure)| format!("{} {}", side.name(), show(figure));
    let target = match line.target {
        Target::Ratio(least) => format!("≥ {}x", (least * 100.0).floor() / 100.0),
        Target::RatioOnAvx512(least) => format!("≥ {least}x, AVX-512"),
        Target::Under(limit) => format!("< {}", quantity(limit, line.unit)),
        Target::Adds(most) => format!("adds < {}", quantity(most, line.unit)),
        Target::None => String::new(),
    };
    // A line without a target repeats the peers of the one above it.
    let peers = if target.is_empty() { &[] } else { &line.peers[..] };
    print_columns([
        line.tag,
        &line.title,
        &line.ours.as_ref().map(|(_, figure)| show(figure)).unwrap_or_default(),
        &line.ratio.map(ratio_text).unwrap_or_default(),
        &target,
        verdict_text(line.verdict),
        &peers.iter().map(peer).collect::<Vec<_>>().join(", "),
    ]);
}

fn absence(figure: &Figure) -> &'static str {
    if matches!(figure, Figure::Failed) { "failed" } else { "missing" }
}

fn verdict_text(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Met => "met",
        Verdict::NotMet => "not met",
        Verdict::PeerMissing => "peer missing",
        Verdict::Failed => "failed",
        Verdict::NoTarget => "-",
    }
}

/// A ratio just short of its target must not print as the target.
pub fn ratio_text(ratio: f64) -> String {
    let scale = 10f64.powi(decimals(ratio) as i32);
    three_digits((ratio * scale).floor() / scale) + "x"
}

fn quantity(value: f64, unit: Unit) -> String {
    match unit {
        Unit::Seconds => seconds(value),
        Unit::CpuShare => three_digits(value * 100.0) + "%",
        Unit::Bytes => three_digits(value / f64::from(1 << 20)) + " MiB",
    }
}

fn line_json(line: &Line) -> Value {
    let side = |(side, figure): &(Side, Figure)| match figure {
        Figure::Rounds(rounds) => {
            json!({ "name": side.name(), "status": "ran", "median": figure.median(), "rounds": rounds })
        }
        _ => json!({ "name": side.name(), "status": absence(figure) }),
    };
    json!({
        "row": line.tag,
        "title": line.title,
        "unit": match line.unit {
            Unit::Seconds => "seconds",
            Unit::CpuShare => "cores",
            Unit::Bytes => "bytes",
        },
        "outboard": line.ours.as_ref().map(side),
        "peers": line.peers.iter().map(side).collect::<Vec<_>>(),
        "ratio": line.ratio,
        "target": match line.target {
            Target::Ratio(least) => json!({ "ratio_at_least": least }),
            Target::RatioOnAvx512(least) => json!({ "ratio_at_least": least, "on": "avx512" }),
            Target::Under(limit) => json!({ "under": limit }),
            Target::Adds(most) => json!({ "adds_under": most }),
            Target::None => Value::Null,
        },
        "verdict": (line.verdict != Verdict::NoTarget).then(|| verdict_text(line.verdict)),
    })
}
