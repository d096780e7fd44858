//! What a device has counted, for each core and in all.

use std::fmt;
use std::time::Duration;

use super::columns::{percent, write_columns};

/// How many counters the summary puts side by side.
const COLUMNS: usize = 6;

/// How much a device counts, for [`Device::count`](crate::Device::count).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Counting {
    /// Nothing more. What has been counted can still be read.
    #[default]
    Off,
    /// What can be counted without changing how kernels run.
    Work,
    /// That, and what each warp does at each step: its active lanes, its loads and stores, and the
    /// [`BranchTrace`](super::BranchTrace). Kernels run many times slower.
    Branches,
}

/// Something that a device may count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Counter {
    name: &'static str,
    unit: Unit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Unit {
    Events,
    Bytes,
    Nanoseconds,
    /// Some of the events of the counter with this name.
    PartOf(&'static str),
}

impl Counter {
    /// Clock cycles spent on work.
    pub const CYCLES: Self = Self::new("cycles");
    /// Machine instructions.
    pub const INSTRUCTIONS: Self = Self::new("instructions");
    /// Nanoseconds spent on work.
    pub const BUSY: Self = Self { name: "busy", unit: Unit::Nanoseconds };
    /// Nanoseconds without work.
    pub const IDLE: Self = Self { name: "idle", unit: Unit::Nanoseconds };
    /// Items of kernels and of `parallel` functions.
    pub const ITEMS: Self = Self::new("items");
    /// Groups of group kernels.
    pub const GROUPS: Self = Self::new("groups");
    /// Bytes that copies and fills have written.
    pub const BYTES_COPIED: Self = Self::bytes("copied");
    /// Bytes that kernels have read from their buffers.
    pub const BYTES_READ: Self = Self::bytes("read");
    /// Bytes that kernels have written to their buffers.
    pub const BYTES_WRITTEN: Self = Self::bytes("written");
    /// The lanes of a warp, active or not, added up over each operation that a warp has run.
    pub const LANES: Self = Self::new("lanes");
    /// Those of [`LANES`](Self::LANES) that were active.
    pub const ACTIVE_LANES: Self = Self::new("active lanes").part_of(Self::LANES);

    /// A device's own counter of events.
    pub const fn new(name: &'static str) -> Self {
        Self { name, unit: Unit::Events }
    }

    /// A device's own counter of bytes.
    pub const fn bytes(name: &'static str) -> Self {
        Self { name, unit: Unit::Bytes }
    }

    /// Makes it count some of the events of `whole`, so that it has a [share](Counts::share).
    pub const fn part_of(self, whole: Self) -> Self {
        Self { unit: Unit::PartOf(whole.name), ..self }
    }

    /// What the summary calls it. Counters of one name are the same counter.
    pub const fn name(self) -> &'static str {
        self.name
    }
}

/// The counters of one core, or of a whole device. One that was not measured is absent.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Counts(Vec<(Counter, u64)>);

impl Counts {
    /// The counter's value, if it was measured.
    pub fn get(&self, counter: Counter) -> Option<u64> {
        self.named(counter.name)
    }

    /// The value of a counter of time, such as [`Counter::IDLE`].
    pub fn time(&self, counter: Counter) -> Option<Duration> {
        self.get(counter).filter(|_| counter.unit == Unit::Nanoseconds).map(Duration::from_nanos)
    }

    /// How much of its whole a counter such as [`Counter::ACTIVE_LANES`] is, from 0 to 1.
    /// There is no share of nothing.
    pub fn share(&self, counter: Counter) -> Option<f64> {
        let Unit::PartOf(whole) = counter.unit else { return None };
        let whole = self.named(whole).filter(|whole| *whole > 0)?;
        Some(self.get(counter)? as f64 / whole as f64)
    }

    /// Each counter that was measured.
    pub fn iter(&self) -> impl Iterator<Item = (Counter, u64)> {
        self.0.iter().copied()
    }

    fn named(&self, name: &str) -> Option<u64> {
        self.0.iter().find(|(counter, _)| counter.name == name).map(|(_, value)| *value)
    }

    fn since(&self, earlier: &Self) -> Self {
        let grown = |(counter, now): (Counter, u64)| {
            Some((counter, now.checked_sub(earlier.get(counter)?)?))
        };
        self.iter().filter_map(grown).collect()
    }

    fn describe(&self, counter: Counter) -> String {
        let Some(value) = self.get(counter) else { return "-".into() };
        match (counter.unit, self.share(counter)) {
            (Unit::Bytes, _) => bytesize::ByteSize(value).to_string(),
            (Unit::Nanoseconds, _) => format!("{:.2?}", Duration::from_nanos(value)),
            (_, Some(share)) => format!("{value} ({})", percent(share)),
            (_, None) => value.to_string(),
        }
    }
}

/// Values of the same counter are added up.
impl FromIterator<(Counter, u64)> for Counts {
    fn from_iter<I: IntoIterator<Item = (Counter, u64)>>(values: I) -> Self {
        let mut counts = Self::default();
        for (counter, value) in values {
            match counts.0.iter_mut().find(|(known, _)| known.name == counter.name) {
                Some((_, sum)) => *sum = sum.saturating_add(value),
                None => counts.0.push((counter, value)),
            }
        }
        counts
    }
}

/// A reading of a device's counters, from [`Device::counters`](crate::Device::counters).
/// It prints as a table.
///
/// ```
/// # use outboard::profile::{Counter, Counting};
/// # futures::executor::block_on(async {
/// let device = outboard::Device::open("emu").await?;
/// let mut bytes = device.zeros::<u8>(100).await?;
/// device.count(Counting::Work).await?;
/// bytes.fill(1).await?;
/// assert_eq!(device.counters().await?.total().get(Counter::BYTES_COPIED), Some(100));
/// # outboard::Result::<()>::Ok(()) }).unwrap();
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Counters {
    cores: Vec<Counts>,
    total: Counts,
}

impl Counters {
    /// A backend's reading. `shared` is what it has counted for no core in particular.
    pub fn new(cores: Vec<Counts>, shared: Counts) -> Self {
        let is_whole =
            |(counter, _): &(Counter, u64)| cores.iter().all(|core| core.get(*counter).is_some());
        let total = cores.iter().flat_map(Counts::iter).filter(is_whole).chain(shared.0).collect();
        Self { cores, total }
    }

    /// Each core's counts. A device that cannot tell its cores apart has none.
    pub fn cores(&self) -> &[Counts] {
        &self.cores
    }

    /// The sums. A counter that only some cores have has no sum.
    pub fn total(&self) -> &Counts {
        &self.total
    }

    /// What has been counted since an earlier reading of the same count.
    pub fn since(&self, earlier: &Self) -> Self {
        let cores = self.cores.iter().zip(&earlier.cores).map(|(now, then)| now.since(then));
        Self { cores: cores.collect(), total: self.total.since(&earlier.total) }
    }

    /// All the cores' instructions for each cycle of the slowest core.
    pub fn instructions_per_cycle(&self) -> Option<f64> {
        let slowest = self.cores.iter().filter_map(|core| core.get(Counter::CYCLES)).max();
        let cycles = slowest.filter(|cycles| *cycles > 0)?;
        Some(self.total.get(Counter::INSTRUCTIONS)? as f64 / cycles as f64)
    }
}

impl fmt::Display for Counters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cores = self.cores.iter().enumerate().map(|(core, counts)| (core.to_string(), counts));
        let rows: Vec<_> = cores.chain([("all".into(), &self.total)]).collect();
        let present: Counts = rows.iter().flat_map(|(_, counts)| counts.iter()).collect();
        if present.0.is_empty() {
            return writeln!(f, "nothing was counted");
        }
        for (part, counters) in present.0.chunks(COLUMNS).enumerate() {
            let line = |first: &str, cell: &dyn Fn(Counter) -> String| {
                [first.into()].into_iter().chain(counters.iter().map(|it| cell(it.0))).collect()
            };
            let mut lines = vec![line("core", &|counter| counter.name.into())];
            lines.extend(rows.iter().map(|(core, counts)| line(core, &|it| counts.describe(it))));
            f.write_str(if part > 0 { "\n" } else { "" })?;
            write_columns(f, &lines, 1)?;
        }
        let Some(rate) = self.instructions_per_cycle() else { return Ok(()) };
        writeln!(f, "{rate:.3} instructions for each cycle of the slowest core")
    }
}
