//! What the library has logged, from any thread. Cases find their own lines by a unique label.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, Once};

use tokio::sync::watch;

/// Only lines with this, which every unique label has, are kept.
const MARK: &str = "logged as";

static TEXT: LazyLock<watch::Sender<String>> = LazyLock::new(watch::Sender::default);

struct Appender;

impl io::Write for Appender {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let line = String::from_utf8_lossy(bytes);
        if line.contains(MARK) {
            TEXT.send_modify(|text| *text += &line);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) fn install() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| tracing_subscriber::fmt().with_writer(|| Appender).init());
}

pub fn unique_label() -> String {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    format!("<{MARK} {}>", NEXT.fetch_add(1, Ordering::Relaxed))
}

pub fn find(label: &str) -> Option<String> {
    TEXT.borrow().lines().find(|line| line.contains(label)).map(str::to_owned)
}

pub async fn wait_for(label: &str) -> String {
    let mut text = TEXT.subscribe();
    loop {
        if let Some(line) = find(label) {
            return line;
        }
        text.changed().await.expect("the sender is static");
    }
}
