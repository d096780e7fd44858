//! What `process` adds: the library is never in the host, and a crash costs one call.

use std::fs;

use outboard::{Device, ErrorKind, Result};

use crate::common::{Workshop, assert_fails, load, number_from, sample, wait_until};

fn has_mapped(process: u32, name: &str) -> bool {
    fs::read_to_string(format!("/proc/{process}/maps")).unwrap().contains(name)
}

#[outboard::offload]
fn worker_id() -> u32 {
    std::process::id()
}

#[tokio::test]
async fn a_replacement_worker_gets_the_library_again() -> Result<()> {
    let (device, workshop) = (Device::open("process?workers=1").await?, Workshop::new());
    let path = workshop.build("libremote.so", &[]);
    let (plain, rust) = (load(&device, &path).await?, load(&device, sample()).await?);
    fs::remove_file(path).unwrap();
    let first = rust.call("process_id").launch::<u32>().await?;
    assert!(has_mapped(first, "libremote.so") && !has_mapped(std::process::id(), "libremote.so"));
    assert_eq!(number_from(&plain, "count").await?, 1);

    // SAFETY: it brings down only a worker.
    let crash = unsafe { plain.call_c("write_to").value(8usize).launch(1) }.signal();
    let queued = rust.call("process_id").launch::<u32>().signal();
    assert_fails(crash.await, ErrorKind::Crashed, "SIGSEGV");
    assert_ne!(queued.await?, first);
    assert_fails(rust.call("abort").launch::<()>().await, ErrorKind::Crashed, "SIGABRT");
    assert_eq!(number_from(&plain, "count").await?, 1);

    // SAFETY: as above.
    let crash = unsafe { plain.call_c("write_to").value(8usize).launch(4) }.await;
    assert_fails(crash, ErrorKind::Crashed, "SIGSEGV");
    assert_eq!(rust.call("dot").read([2.0f32]).read([3.0f32]).launch::<f32>().await?, 6.0);
    device.close().await
}

#[tokio::test]
async fn a_crash_while_loading_fails_the_load() -> Result<()> {
    let (device, workshop) = (Device::open("process?workers=1").await?, Workshop::new());
    let loaded = load(&device, workshop.build("libbad.so", &["--cfg=aborts_when_loaded"])).await;
    assert_fails(loaded, ErrorKind::Crashed, "libbad.so");
    assert_ne!(worker_id().on(&device).await?, std::process::id());
    device.close().await
}

#[tokio::test]
async fn every_worker_unloads() -> Result<()> {
    let (device, workshop) = (Device::open("process?workers=1").await?, Workshop::new());
    let module = load(&device, workshop.build("libeverywhere.so", &[])).await?;
    // SAFETY: it reads one number.
    unsafe { module.call_c("fail_from").value(9usize).launch(2) }.await?;
    let launch_worker = on_all_cores([0u8]).on(&device).await?[0];
    let workers = [worker_id().on(&device).await?, launch_worker];
    assert!(workers[0] != workers[1] && workers.iter().all(|it| has_mapped(*it, "libeverywhere")));
    module.unload().await?;
    wait_until(|| !workers.iter().any(|it| has_mapped(*it, "libeverywhere")));
    assert_eq!(worker_id().on(&device).await?, workers[0]);
    device.close().await
}

#[outboard::offload(parallel)]
fn on_all_cores(_item: &u8) -> u32 {
    std::process::id()
}

#[tokio::test]
async fn a_cdylib_is_told_why_it_cannot_have_workers() -> Result<()> {
    let module = load(&Device::open("emu").await?, sample()).await?;
    let why = module.call("open_workers").launch::<Option<String>>().await?.unwrap();
    assert!(why.starts_with("Unavailable") && why.contains("`cdylib`"), "{why}");
    Ok(())
}
