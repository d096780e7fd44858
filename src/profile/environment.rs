//! What `OUTBOARD_REPORT` and `OUTBOARD_TRACE` ask for, with no change to the program.

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use parking_lot::Mutex;

use super::output::{at_exit, say};
use super::report::{self, Fingerprint, Report};
use super::switch::Interest;
use super::{Launch, Record, Timeline};

const REPORT: &str = "OUTBOARD_REPORT";
const TRACE: &str = "OUTBOARD_TRACE";

static OUTPUTS: OnceLock<Option<Outputs>> = OnceLock::new();

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Detail {
    Table,
    Offloads,
    Steps,
}

pub(super) struct Outputs {
    report: Option<(Detail, Mutex<Report>)>,
    trace: Option<Trace>,
    _interest: Interest,
}

struct Trace {
    path: PathBuf,
    /// Opened at the start, so that a bad path is known then; and left as it was until the end.
    file: File,
    is_html: bool,
    timeline: Mutex<Timeline>,
}

#[inline]
pub(super) fn outputs() -> Option<&'static Outputs> {
    OUTPUTS.get_or_init(Outputs::read).as_ref()
}

/// Whether anybody wants records. The first call reads the environment.
pub(crate) fn is_recording() -> bool {
    super::is_on() && (outputs().is_some() || super::is_on())
}

pub(crate) fn wants_fingerprints() -> bool {
    outputs().is_some_and(|outputs| outputs.report.is_some())
}

#[inline]
pub(super) fn shows_launches() -> bool {
    outputs().and_then(|it| it.report.as_ref()).is_some_and(|it| it.0 == Detail::Steps)
}

pub(super) fn launched(launch: &Launch) {
    if shows_launches() {
        say(&report::lines::launched(launch));
    }
}

#[inline]
pub(super) fn ended(record: Record, sent: &[Fingerprint]) {
    let Some(Outputs { report, trace, .. }) = outputs() else { return };
    if let Some((detail, report)) = report {
        report.lock().add(&record, sent);
        if *detail >= Detail::Offloads {
            say(&report::lines::ended(&record, *detail == Detail::Steps));
        }
    }
    if let Some(trace) = trace {
        trace.timeline.lock().push(record);
    }
}

impl Outputs {
    #[cold]
    fn read() -> Option<Self> {
        let _interest = Interest::of_environment();
        let report = read(REPORT, parse_detail).map(|detail| (detail, Mutex::default()));
        let trace = read(TRACE, Trace::open);
        (report.is_some() || trace.is_some()).then(|| {
            at_exit(write_at_exit);
            Self { report, trace, _interest }
        })
    }
}

/// A value that is refused must not stop the program that it was to describe.
fn read<T>(name: &str, parse: impl FnOnce(&str) -> Result<Option<T>, String>) -> Option<T> {
    let value = std::env::var_os(name)?;
    let parsed = match value.to_str().map(str::trim) {
        Some("") => return None,
        Some(text) => parse(text),
        None => Err("it is not UTF-8".to_owned()),
    };
    parsed
        .inspect_err(|why| say(&format!("outboard: {name}={value:?} is ignored: {why}\n")))
        .ok()?
}

fn parse_detail(text: &str) -> Result<Option<Detail>, String> {
    match (crate::support::switch::parse(text), text) {
        (Some(is_on), _) => Ok(is_on.then_some(Detail::Table)),
        (_, "2") => Ok(Some(Detail::Offloads)),
        (_, "3") => Ok(Some(Detail::Steps)),
        _ => Err("use 0 (nothing), 1 (a table at exit), 2 (and a line per offload) or 3 (and \
                  each step of each)"
            .to_owned()),
    }
}

impl Trace {
    fn open(text: &str) -> Result<Option<Self>, String> {
        let process = std::process::id();
        let mut path = PathBuf::from(text.replace("%p", &process.to_string()));
        let extension = extension(&path);
        let is_html = match extension.as_str() {
            "json" => false,
            "html" | "htm" => true,
            _ => return Err("name a file that ends in `.json`, for Perfetto, or `.html`".into()),
        };
        let open = |path: &Path| {
            let file = File::options().write(true).create(true).truncate(false).open(path);
            file.map_err(|error| format!("the file cannot be written: {error}"))
        };
        let mut file = open(&path)?;
        // A child inherits the variable, and two writers would leave one's trace or neither's.
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            path.set_extension(format!("{process}.{extension}"));
            file = open(&path)?;
            say(&format!("outboard: another process has {text:?}, so this one writes {path:?}\n"));
        }
        Ok(Some(Self { path, file, is_html, timeline: Mutex::default() }))
    }

    fn write(&self) -> io::Result<u64> {
        let timeline = std::mem::take(&mut *self.timeline.lock());
        self.file.set_len(0)?;
        if self.is_html {
            timeline.write_html(&self.file)?
        } else {
            timeline.write_json(&self.file)?
        }
        Ok(timeline.dropped())
    }
}

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

fn write_at_exit() {
    let Some(Outputs { report, trace, .. }) = outputs() else { return };
    if let Some((_, report)) = report {
        say(&report.lock().to_string());
    }
    let Some(trace @ Trace { path, .. }) = trace else { return };
    match trace.write() {
        Ok(0) => {}
        Ok(dropped) => say(&format!(
            "outboard: the timeline was full, so {path:?} lacks the last {dropped} operations\n"
        )),
        Err(error) => say(&format!("outboard: {TRACE}: {path:?} cannot be written: {error}\n")),
    }
}
