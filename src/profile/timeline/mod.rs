//! Records, kept so that they can be drawn against time.

mod chart;
mod html;
mod json;

use std::fmt;
use std::io::{self, BufWriter, Write};

use chart::Chart;

use super::{Record, Slice};
use crate::support::advise_huge_pages;
use crate::support::cache::prefetch;

/// About 300,000 small operations, whose trace Perfetto can still load in a browser.
const DEFAULT_LIMIT: usize = 64 << 20;

const PREFETCHED_AHEAD: usize = 4 * size_of::<Record>();

/// Operations against time, for [Perfetto](https://ui.perfetto.dev) or as a page of its own.
///
/// Each device has a track for each stream, core and copy channel. Arrows show what each operation
/// had to follow. Collect one from [`Record`]s, in any order and of any devices.
///
/// ```
/// # use futures::StreamExt;
/// # futures::executor::block_on(async {
/// let device = outboard::Device::open("emu").await?;
/// let profile = device.profile_next(1);
/// device.zeros::<u8>(1 << 20).await?;
/// let timeline: outboard::profile::Timeline = profile.collect().await;
/// timeline.write_json(std::io::stdout())?;
/// # Ok::<_, Box<dyn std::error::Error>>(()) }).unwrap();
/// ```
#[derive(Clone)]
pub struct Timeline {
    records: Vec<Record>,
    /// The bytes that more records may take.
    room: usize,
    dropped: u64,
}

impl Timeline {
    /// An empty one that keeps up to 64 MiB of records.
    pub fn new() -> Self {
        Self::with_limit(DEFAULT_LIMIT)
    }

    /// An empty one that keeps about so many bytes of records.
    pub fn with_limit(bytes: usize) -> Self {
        Self { records: Vec::new(), room: bytes, dropped: 0 }
    }

    /// Adds a record. From the first that does not fit, they are only counted.
    #[inline]
    pub fn push(&mut self, record: Record) {
        let bytes = size_of::<Record>()
            + record.slices().len().saturating_sub(1) * size_of::<Slice>()
            + size_of_val(record.after())
            + record.launch.label.as_deref().map_or(0, str::len);
        let Some(room) = self.room.checked_sub(bytes) else {
            (self.room, self.dropped) = (0, self.dropped + 1);
            return;
        };
        if self.records.len() == self.records.capacity() {
            self.grow();
        }
        self.room = room;
        self.records.push(record);
        // Fresh memory is in no cache, and the next unlock would wait for it.
        let ahead = self.records.as_ptr_range().end.addr() + PREFETCHED_AHEAD;
        (ahead..ahead + size_of::<Record>()).step_by(64).for_each(prefetch);
    }

    /// Faults on fresh pages are most of what a record costs.
    #[cold]
    fn grow(&mut self) {
        // Large steps cost only addresses until they are used, and keep the huge pages whole.
        let step = if self.records.is_empty() { 1024 } else { DEFAULT_LIMIT / size_of::<Record>() };
        self.records
            .reserve_exact(step.max(self.records.len()).min(self.room / size_of::<Record>()));
        let spare = self.records.spare_capacity_mut();
        advise_huge_pages(spare.as_mut_ptr().cast(), size_of_val(spare));
    }

    /// Counts records that were lost before they got here, so that the files tell of those too.
    pub fn add_dropped(&mut self, records: u64) {
        self.dropped = self.dropped.saturating_add(records);
    }

    /// How many records it lacks. Both kinds of file say so.
    pub fn dropped(&self) -> u64 {
        self.dropped
    }

    /// The records that it has kept, as they came.
    pub fn records(&self) -> &[Record] {
        &self.records
    }

    /// Writes it in the Trace Event format, which Perfetto and `chrome://tracing` read.
    /// This blocks, and does its own buffering.
    pub fn write_json(&self, out: impl Write) -> io::Result<()> {
        self.write(out, json::write)
    }

    /// Writes it as one web page that needs no other file and no network.
    /// This blocks, and does its own buffering.
    pub fn write_html(&self, out: impl Write) -> io::Result<()> {
        self.write(out, html::write)
    }

    fn write(
        &self,
        out: impl Write,
        format: fn(&Chart, &mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut out = BufWriter::with_capacity(64 << 10, out);
        format(&Chart::new(&self.records, self.dropped), &mut out)?;
        out.flush()
    }
}

impl Default for Timeline {
    fn default() -> Self {
        Self::new()
    }
}

impl Extend<Record> for Timeline {
    fn extend<I: IntoIterator<Item = Record>>(&mut self, records: I) {
        records.into_iter().for_each(|record| self.push(record));
    }
}

impl FromIterator<Record> for Timeline {
    fn from_iter<I: IntoIterator<Item = Record>>(records: I) -> Self {
        let mut timeline = Self::new();
        timeline.extend(records);
        timeline
    }
}

impl fmt::Debug for Timeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Timeline");
        fields.field("records", &self.records.len()).field("dropped", &self.dropped).finish()
    }
}
