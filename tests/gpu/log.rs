//! What the lanes say that they have done.

use std::io;
use std::sync::{Mutex, Once};

static LINES: Mutex<Vec<String>> = Mutex::new(Vec::new());

struct Log;

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        LINES.lock().unwrap().push(String::from_utf8_lossy(bytes).into_owned());
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Takes the `field` of each event that has all these words. Events are kept from the first call.
pub fn take(words: &[&str], field: &str) -> Vec<usize> {
    static INSTALLED: Once = Once::new();
    let log = tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE);
    INSTALLED.call_once(|| log.with_ansi(false).with_writer(|| Log).init());
    let mut lines = LINES.lock().unwrap();
    let found = lines.extract_if(.., |line| {
        words.iter().all(|word| line.split_whitespace().any(|it| it == *word))
    });
    let value = |line: String| {
        let value =
            line.split_whitespace().find_map(|it| it.strip_prefix(field)?.strip_prefix('='));
        value.and_then(|value| value.parse().ok()).unwrap_or_else(|| panic!("{line}"))
    };
    found.map(value).collect()
}
