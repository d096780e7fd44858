//! What a profile, a log and a dump show of a split launch.

use std::io::Write;
use std::sync::{Arc, Mutex};

use futures::StreamExt;
use outboard::profile::Dump;
use outboard::{Device, Result};
use tracing_subscriber::fmt::format::FmtSpan;

use crate::common::{LARGE, append, sims};

#[outboard::test]
async fn each_part_is_a_record_of_its_device() -> Result<()> {
    let (sims, pool) = sims(["sim"; 2]);
    let profiles = sims.each_ref().map(|sim| sim.device().profile());
    let mut y = outboard::Mirror::new(vec![1; LARGE]);
    let mut signal = append(2, &mut y).on(&pool).label("wide").timed().signal();
    (&mut signal).await?;
    assert!(signal.timings().is_some());
    let mut items = 0;
    for profile in profiles {
        profile.stop();
        for record in profile.collect::<Vec<_>>().await {
            assert_eq!(
                (record.launch.name, record.launch.label.as_deref()),
                ("append", Some("wide"))
            );
            items += record.launch.grid[0];
        }
    }
    assert_eq!(items, LARGE);
    Ok(())
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[outboard::test]
async fn the_spans_of_the_parts_lie_within_that_of_the_launch() -> Result<()> {
    let (log, (sims, pool)) = (Log::default(), sims(["sim"; 2]));
    let writer = log.clone();
    let subscriber = tracing_subscriber::fmt().with_span_events(FmtSpan::CLOSE).with_ansi(false);
    let subscriber = subscriber.with_max_level(tracing::Level::DEBUG);
    let _default =
        tracing::subscriber::set_default(subscriber.with_writer(move || writer.clone()).finish());
    append(2, &mut vec![1; LARGE]).on(&pool).label("spanned").await?;

    let log = String::from_utf8(log.0.lock().unwrap().clone()).unwrap();
    let is_part =
        |line: &&str| line.split_once("device=pool").is_some_and(|it| it.1.contains("device=sim"));
    let parts: u64 = sims.iter().map(|sim| sim.usage().launches).sum();
    assert_eq!(log.lines().filter(is_part).count() as u64, parts, "{log}");
    Ok(())
}

#[outboard::test(devices = "emu")]
async fn a_dump_has_the_whole_launch_once(device: Device) -> Result<()> {
    let folder = tempfile::tempdir().expect("there is a temporary folder");
    let pool = outboard::Pool::new([device, Device::open("emu").await?])?.split_from(2);
    let dumping = Dump::to(folder.path()).only("dumped").start();
    append(2, &mut vec![1; LARGE]).on(&pool).label("dumped").await?;
    assert_eq!(dumping.finish()?, 1);
    let file = |name| std::fs::read(folder.path().join("0000-append-dumped").join(name)).unwrap();
    assert!(file("digit.in.npy").ends_with(&2u32.to_ne_bytes()));
    assert!(file("y.out.npy").ends_with(&12u32.to_ne_bytes().repeat(LARGE)));
    Ok(())
}
