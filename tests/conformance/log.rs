//! What the library logs, from any thread. A subscriber belongs to the whole process.

use std::io;

use outboard::ErrorKind::Panicked;
use outboard::{Device, Event, Result};
use tokio::sync::watch;

use crate::harness::{Fails, assert_mentions};
use crate::kernels::{add, fail_from};

alone! {
    a_long_wait_for_a_trigger_is_logged_with_its_chain: None,
    only_an_unawaited_failure_is_logged: None,
}

#[derive(Clone, Default)]
struct Log(watch::Sender<String>);

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.send_modify(|text| *text += &String::from_utf8_lossy(bytes));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Log {
    fn install() -> Self {
        let log = Self::default();
        let writer = log.clone();
        tracing_subscriber::fmt().with_writer(move || writer.clone()).init();
        log
    }

    fn find(&self, label: &str) -> Option<String> {
        self.0.borrow().lines().find(|line| line.contains(label)).map(str::to_owned)
    }

    async fn wait_for(&self, label: &str) -> String {
        let mut text = self.0.subscribe();
        loop {
            if let Some(line) = self.find(label) {
                return line;
            }
            text.changed().await.expect("the sender is alive");
        }
    }
}

async fn a_long_wait_for_a_trigger_is_logged_with_its_chain() -> Result<()> {
    let (log, device) = (Log::install(), Device::open("emu").await?);
    let ((trigger, go), line) = (Event::manual(), line!());
    let mut y = device.zeros::<u32>(1).await?;
    add(1, &mut y).after(go).label("the first").signal();
    let read = y.read().label("the second").signal();
    assert_mentions(
        log.wait_for("the first").await,
        &[&format!("{}:{line}", file!()), "the second"],
    );
    trigger.fire();
    assert_eq!(read.await?, [1]);
    Ok(())
}

async fn only_an_unawaited_failure_is_logged() -> Result<()> {
    let (log, device) = (Log::install(), Device::open("emu").await?);
    let mut y = device.zeros::<u32>(4).await?;
    let mut parts = y.chunks_mut(1);
    let mut signal = |label| fail_from(0, &mut parts.next().unwrap()).label(label).signal();
    signal("was seen").await.fails(Panicked);
    let watched = signal("was seen");
    watched.event().await.fails(Panicked);
    drop(watched);
    signal("was not");
    fail_from(0, &mut y.slice_mut(3..)).label("was seen").await.fails(Panicked);
    assert_mentions(log.wait_for("was not").await, &["fail_from", "this item is too far"]);
    assert_eq!(log.find("was seen"), None);
    Ok(())
}
