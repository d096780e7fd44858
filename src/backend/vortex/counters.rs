//! The performance counters. The device starts them afresh at each launch, so they are added up here.

use std::cell::RefCell;
use std::ops::Range;
use std::time::Instant;

use async_trait::async_trait;

use super::Vortex;
use super::capabilities::{Capabilities, Extension};
use crate::backend::Counted;
use crate::backend::gpu::Stopwatch;
use crate::kernel::emit::vortex::abi::COUNTER_SLOTS;
use crate::profile::{Counter, Counters, Counting, Counts};
use crate::support::lock;
use crate::{Error, ErrorKind, Result};

pub(super) const CLASS_VARIABLE: &str = "VORTEX_PROFILING";

/// What the slots beyond cycles and instructions count. Any other number aborts the simulator.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Class {
    #[default]
    Plain = 0,
    Pipeline = 1,
    Memory = 2,
}

impl Class {
    pub fn numbered(number: u64) -> Result<Self> {
        let found =
            [Self::Plain, Self::Pipeline, Self::Memory].into_iter().find(|it| *it as u64 == number);
        found.ok_or_else(|| {
            Error::invalid(format!("the class of counters is 0, 1 or 2, not {number}"))
        })
    }

    /// The class that the library itself sets at each launch, if any.
    pub fn from_environment() -> Result<Option<Self>> {
        let text = std::env::var(CLASS_VARIABLE).unwrap_or_default();
        let number = if text.trim().is_empty() { Some(0) } else { text.trim().parse().ok() };
        let class = number.and_then(|number| Self::numbered(number).ok());
        let wrong = || Error::invalid(format!("{CLASS_VARIABLE} must be 0, 1 or 2, not `{text}`"));
        Ok(Some(class.ok_or_else(wrong)?).filter(|class| *class != Self::Plain))
    }
}

const PLAIN: &[(usize, Counter)] = &[(0x00, Counter::CYCLES), (0x02, Counter::INSTRUCTIONS)];

const PIPELINE: &[(usize, Counter)] = &[
    (0x03, Counter::new("scheduler idles").part_of(Counter::CYCLES)),
    (0x04, Counter::new("scheduler stalls").part_of(Counter::CYCLES)),
    (0x05, Counter::new("buffer stalls").part_of(Counter::CYCLES)),
    (0x06, Counter::new("scoreboard stalls").part_of(Counter::CYCLES)),
    (0x07, Counter::new("operand stalls").part_of(Counter::CYCLES)),
    (0x08, Counter::new("alu waits")),
    (0x09, Counter::new("fpu waits")),
    (0x0a, Counter::new("lsu waits")),
    (0x0b, Counter::new("sfu waits")),
    (0x0e, Counter::new("fetches")),
    (0x0f, Counter::new("loads")),
    (0x10, Counter::new("stores")),
    (0x11, Counter::new("fetch cycles")),
    (0x12, Counter::new("load cycles")),
];

/// The six slots of a cache, from `$first` on.
macro_rules! cache {
    ($name:literal, $first:literal) => {{
        const READS: Counter = Counter::new(concat!($name, " reads"));
        const WRITES: Counter = Counter::new(concat!($name, " writes"));
        &[
            ($first, READS),
            ($first + 1, WRITES),
            ($first + 2, Counter::new(concat!($name, " read misses")).part_of(READS)),
            ($first + 3, Counter::new(concat!($name, " write misses")).part_of(WRITES)),
            ($first + 4, Counter::new(concat!($name, " bank stalls"))),
            ($first + 5, Counter::new(concat!($name, " miss stalls"))),
        ]
    }};
}

const FETCHES: Counter = Counter::new("icache reads");
const INSTRUCTION_CACHE: &[(usize, Counter)] = &[
    (0x03, FETCHES),
    (0x04, Counter::new("icache read misses").part_of(FETCHES)),
    (0x05, Counter::new("icache miss stalls")),
];
const LOCAL_MEMORY: &[(usize, Counter)] = &[
    (0x1b, Counter::new("local reads")),
    (0x1c, Counter::new("local writes")),
    (0x1d, Counter::new("local bank stalls")),
];
const OF_A_CORE: [(Extension, &[(usize, Counter)]); 4] = [
    (Extension::InstructionCache, INSTRUCTION_CACHE),
    (Extension::DataCache, cache!("dcache", 0x06)),
    (Extension::L2Cache, cache!("l2", 0x0c)),
    (Extension::LocalMemory, LOCAL_MEMORY),
];

/// Every core has these, for the whole device.
const L3_CACHE: &[(usize, Counter)] = cache!("l3", 0x12);
const MEMORY: &[(usize, Counter)] = &[
    (0x18, Counter::new("memory reads")),
    (0x19, Counter::new("memory writes")),
    (0x1a, Counter::new("memory read cycles")),
    (0x1e, Counter::new("memory bank stalls")),
];

/// The counts so far.
pub(super) struct Ledger {
    cores: Vec<Counts>,
    shared: Counts,
    is_counting: bool,
}

impl Ledger {
    pub fn new(cores: usize) -> Self {
        let zero = PLAIN.iter().map(|&(_, counter)| (counter, 0)).collect();
        Self { cores: vec![zero; cores], shared: Counts::default(), is_counting: true }
    }

    /// Adds what each core has stored at the end of a launch.
    pub fn add(&mut self, device: &Capabilities, class: Class, cores: &[[u64; COUNTER_SLOTS]]) {
        if !self.is_counting {
            return;
        }
        let (mut own, mut shared) = (vec![PLAIN], Vec::new());
        own.extend((class == Class::Pipeline).then_some(PIPELINE));
        if class == Class::Memory {
            own.extend(OF_A_CORE.iter().filter(|(part, _)| device.has(*part)).map(|it| it.1));
            shared.extend(
                device.has(Extension::L3Cache).then_some(L3_CACHE).into_iter().chain([MEMORY]),
            );
        }
        let add = |counts: &mut Counts, tables: &[&[(usize, Counter)]], slots: &[u64; _]| {
            let fresh = tables.concat().into_iter().map(|(slot, counter)| (counter, slots[slot]));
            *counts = counts.iter().chain(fresh).collect();
        };
        self.cores.iter_mut().zip(cores).for_each(|(counts, slots)| add(counts, &own, slots));
        add(&mut self.shared, &shared, &cores[0]);
        LAP.with_borrow_mut(|lap| {
            let Some(lap) = lap else { return };
            cores.iter().for_each(|slots| add(lap, &own, slots));
            add(lap, &shared, &cores[0]);
        });
    }
}

thread_local! {
    /// The counts for this thread's running [`Lap`]. A launch is over when its call returns.
    static LAP: RefCell<Option<Counts>> = const { RefCell::new(None) };
}

/// The time and the counts of one profiled command.
pub(super) struct Lap {
    time: Range<Instant>,
    counts: Option<Counts>,
}

impl Lap {
    pub fn start() -> Self {
        LAP.set(Some(Counts::default()));
        let now = Instant::now();
        Self { time: now..now, counts: None }
    }
}

impl Stopwatch<Vortex> for Lap {
    fn stop(&mut self, (): &mut ()) {
        self.time.end = Instant::now();
        self.counts = LAP.take().filter(|counts| *counts != Counts::default());
    }

    fn counts(&self) -> Option<&Counts> {
        self.counts.as_ref()
    }

    fn read(self: Box<Self>, _: &Vortex) -> Option<Range<Instant>> {
        Some(self.time)
    }
}

#[async_trait]
impl Counted for Vortex {
    async fn count(&self, counting: Counting) -> Result<()> {
        let mut ledger = lock(&self.0.ledger);
        match counting {
            Counting::Off => ledger.is_counting = false,
            Counting::Work => *ledger = Ledger::new(ledger.cores.len()),
            _ => return Err(Error::new(ErrorKind::Unsupported, "Vortex cannot trace branches")),
        }
        Ok(())
    }

    async fn counters(&self) -> Result<Option<Counters>> {
        let ledger = lock(&self.0.ledger);
        Ok(Some(Counters::new(ledger.cores.clone(), ledger.shared.clone())))
    }
}
