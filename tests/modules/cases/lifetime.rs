//! When a library goes, and what it leaves.

use std::fs;
use std::pin::pin;

use futures::poll;
use outboard::{Device, Event, Result};

use crate::common::{Workshop, load, number_from, sample, unload_mark, wait_until};

#[outboard::test(devices = "emu,process")]
async fn unloading_waits_for_pending_work(device: Device) -> Result<()> {
    let workshop = Workshop::new();
    let path = workshop.build("libdrained.so", &[]);
    let (module, (trigger, event)) = (load(&device, &path).await?, Event::manual());
    let mut count = device.zeros::<u32>(1).await?;
    // SAFETY: it takes one pointer, and writes one number.
    let held = unsafe { module.call_c("count").write(&mut count).launch(1) }.after(event).signal();
    let mut unloading = pin!(module.unload());
    assert!(poll!(&mut unloading).is_pending());
    assert!(!unload_mark(&path).exists());
    trigger.fire();
    unloading.await?;
    assert!(held.is_done());
    assert_eq!(count.read().await?, [1]);
    wait_until(|| unload_mark(&path).exists());
    Ok(())
}

#[outboard::test(devices = "emu,process")]
async fn a_dropped_module_lasts_until_its_last_call(device: Device) -> Result<()> {
    let workshop = Workshop::new();
    let path = workshop.build("libdropped.so", &[]);
    let (module, (trigger, event)) = (load(&device, &path).await?, Event::manual());
    let mut count = device.zeros::<u32>(1).await?;
    // SAFETY: it takes one pointer, and writes one number.
    let held = unsafe { module.call_c("count").write(&mut count).launch(1) }.after(event).signal();
    drop(module);
    assert_eq!(device.zeros::<u8>(1).await?.len(), 1);
    assert!(!unload_mark(&path).exists());
    trigger.fire();
    held.await?;
    assert_eq!(count.read().await?, [1]);
    wait_until(|| unload_mark(&path).exists());
    Ok(())
}

fn mappings_of(name: &str) -> usize {
    fs::read_to_string("/proc/self/maps").unwrap().matches(name).count()
}

#[outboard::test(devices = "emu")]
async fn each_load_starts_afresh_and_leaves_nothing(device: Device) -> Result<()> {
    let workshop = Workshop::new();
    let path = workshop.build("libafresh.so", &[]);
    for _ in 0..20 {
        let module = load(&device, &path).await?;
        assert_eq!(number_from(&module, "count").await?, 1);
        assert_eq!(number_from(&module, "count").await?, 2);
        assert!(mappings_of("libafresh.so") > 0);
        module.unload().await?;
        assert_eq!(mappings_of("libafresh.so"), 0);
    }
    Ok(())
}

#[outboard::test(devices = "emu,process")]
async fn its_file_may_be_overwritten_and_loaded_again(device: Device) -> Result<()> {
    let workshop = Workshop::new();
    let path = workshop.build("librebuilt.so", &[]);
    let old = load(&device, &path).await?;
    fs::write(&path, fs::read(workshop.build("libnew.so", &["--cfg=by_hand"])).unwrap()).unwrap();
    let new = load(&device, &path).await?;
    fs::write(&path, "").unwrap();
    assert_eq!(new.call("negate").value(1).launch::<i32>().await?, -1);
    assert_eq!(number_from(&old, "count").await?, 1);
    Ok(())
}

/// The device's threads run the library's thread-local destructors as they exit.
#[tokio::test]
async fn threads_outlive_a_rust_module_and_one_copy_serves_every_load() -> Result<()> {
    let workshop = Workshop::new();
    let (path, mut mappings) = (workshop.path("libmarking.so"), Vec::new());
    fs::write(&path, [fs::read(sample()).unwrap(), b"another".into()].concat()).unwrap();
    for _ in 0..3 {
        let device = Device::open("emu").await?;
        let module = load(&device, &path).await?;
        assert!(module.call("mark_thread").launch::<usize>().await? > 0);
        assert!(module.call("complain").value(vec!["once"]).launch::<()>().await.is_err());
        module.unload().await?;
        device.close().await?;
        mappings.push(mappings_of("libmarking.so"));
    }
    assert!(mappings[0] > 0 && mappings[0] == mappings[2], "{mappings:?}");
    assert!(std::panic::catch_unwind(|| panic!("the host's own hook still works")).is_err());
    Ok(())
}
