//! Libraries that need others. A name is the whole process's, so each test has its own.

use std::fs;
use std::path::Path;

use outboard::module::Library;
use outboard::{Device, Result};

use crate::common::{Workshop, assert_refused, load, number_from, unload_mark};

const ORIGIN: &str = "-Clink-arg=-Wl,-rpath,$ORIGIN/..";

fn in_memory(name: &str, path: &Path) -> Library {
    Library::from_bytes(name, fs::read(path).unwrap())
}

#[outboard::test(devices = "emu,process")]
async fn one_is_found_from_the_librarys_own_folder(device: Device) -> Result<()> {
    let workshop = Workshop::new();
    let near = workshop.build("libnear.so", &["--cfg=answers=\"1\""]);
    let asker = workshop.build("plugins/libasker.so", &["--cfg=asks", "-lnear", ORIGIN]);
    let module = load(&device, &asker).await?;
    assert_eq!(number_from(&module, "ask").await?, 1);
    module.unload().await?;

    let whole = fs::read(&near).unwrap();
    fs::write(&near, &whole[..whole.len() / 4]).unwrap();
    assert_refused(load(&device, &asker).await, "libnear.so` is truncated");
    Ok(())
}

#[outboard::test(devices = "emu")]
async fn one_that_the_loader_would_find_is_checked_first(device: Device) -> Result<()> {
    let workshop = Workshop::new();
    let far = workshop.build("libfar.so", &["--cfg=answers=\"2\""]);
    let rpath = format!("-Clink-arg=-Wl,-rpath,{}", workshop.path("").display());
    let asker = workshop.build("libasker.so", &["--cfg=asks", "-lfar", &rpath]);
    let whole = fs::read(&far).unwrap();
    fs::write(&far, &whole[..1000]).unwrap();
    assert_refused(load(&device, &asker).await, "libfar.so` is truncated");
    fs::write(&far, whole).unwrap();
    assert_eq!(number_from(&load(&device, &asker).await?, "ask").await?, 2);
    Ok(())
}

#[outboard::test(devices = "emu,process")]
async fn one_can_be_offered_from_memory(device: Device) -> Result<()> {
    let workshop = Workshop::new();
    let soname = "-Clink-arg=-Wl,-soname,liboffered.so.1";
    let offered = workshop.build("liboffered.so", &["--cfg=answers=\"2\"", soname]);
    let asker = in_memory("asker", &workshop.build("libasker.so", &["--cfg=asks", "-loffered"]));
    assert_refused(load(&device, asker.clone()).await, "`asker` cannot be linked: liboffered.so.1");
    let module = load(&device, asker.dependency(in_memory("any name", &offered))).await?;
    assert_eq!(number_from(&module, "ask").await?, 2);
    module.unload().await
}

#[outboard::test(devices = "emu")]
async fn two_by_one_name_are_never_confused(device: Device) -> Result<()> {
    let workshop = Workshop::new();
    let first = workshop.build("libtwice.so", &["--cfg=answers=\"1\""]);
    let second = workshop.build("new/libtwice.so", &["--cfg=answers=\"2\""]);
    let asker = Library::from(workshop.build("libasker.so", &["--cfg=asks", "-ltwice"]));
    let with = |dependency| load(&device, asker.clone().dependency(dependency));
    let (one, same) = (with(&first).await?, with(&first).await?);
    assert_refused(with(&second).await, "a different library by that name");
    one.unload().await?;
    assert_eq!(number_from(&same, "ask").await?, 1);
    assert!(!unload_mark(&first).exists());
    same.unload().await?;
    assert!(unload_mark(&first).exists());
    assert_eq!(number_from(&with(&second).await?, "ask").await?, 2);
    Ok(())
}
