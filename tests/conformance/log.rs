//! What the library has logged, from any thread. Cases find their own lines by a unique label.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, Once};

use outboard::ErrorKind::Panicked;
use outboard::{Device, Event, Result};
use tokio::sync::watch;

use crate::harness::{Fails, assert_mentions};
use crate::kernels::{add, fail_from};

cases! { once:
    a_long_wait_for_a_trigger_is_logged_with_its_chain,
    only_an_unawaited_failure_is_logged,
}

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

fn install() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| tracing_subscriber::fmt().with_writer(|| Appender).init());
}

fn unique_label() -> String {
    install();
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    format!("<{MARK} {}>", NEXT.fetch_add(1, Ordering::Relaxed))
}

fn find(label: &str) -> Option<String> {
    TEXT.borrow().lines().find(|line| line.contains(label)).map(str::to_owned)
}

async fn wait_for(label: &str) -> String {
    let mut text = TEXT.subscribe();
    loop {
        if let Some(line) = find(label) {
            return line;
        }
        text.changed().await.expect("the sender is static");
    }
}

async fn a_long_wait_for_a_trigger_is_logged_with_its_chain() -> Result<()> {
    let device = Device::open("emu").await?;
    let (first, second) = (unique_label(), unique_label());
    let ((trigger, go), line) = (Event::manual(), line!());
    let mut y = device.zeros::<u32>(1).await?;
    add(1, &mut y).after(go).label(&first).signal();
    let read = y.read().label(&second).signal();
    assert_mentions(wait_for(&first).await, &[&format!("{}:{line}", file!()), &second]);
    trigger.fire();
    assert_eq!(read.await?, [1]);
    Ok(())
}

async fn only_an_unawaited_failure_is_logged() -> Result<()> {
    let (device, awaited, unawaited) = (Device::open("emu").await?, unique_label(), unique_label());
    let mut y = device.zeros::<u32>(4).await?;
    let mut parts = y.chunks_mut(1);
    let mut signal = |label| fail_from(0, &mut parts.next().unwrap()).label(label).signal();
    signal(&awaited).await.fails(Panicked);
    let watched = signal(&awaited);
    watched.event().await.fails(Panicked);
    drop(watched);
    signal(&unawaited);
    fail_from(0, &mut y.slice_mut(3..)).label(&awaited).await.fails(Panicked);
    assert_mentions(wait_for(&unawaited).await, &["fail_from", "this item is too far"]);
    assert_eq!(find(&awaited), None);
    Ok(())
}
