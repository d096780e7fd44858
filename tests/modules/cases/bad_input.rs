//! Files that cannot be loaded. These run in the host, where a mistake would end the tests.

use std::fs;

use outboard::module::Library;
use outboard::{Device, ErrorKind, Result};

use crate::common::{Workshop, assert_fails, assert_refused, load, number_from};

#[outboard::test(devices = "emu")]
async fn a_library_cut_anywhere_is_refused(device: Device) -> Result<()> {
    let workshop = Workshop::new();
    let (whole, cut) =
        (fs::read(workshop.build("libwhole.so", &[])).unwrap(), workshop.path("cut"));
    for len in (4..whole.len()).step_by(7).chain([whole.len() - 1]) {
        let library = Library::from_bytes("part", whole[..len].to_vec());
        assert_refused(load(&device, library).await, "`part` is truncated");
    }
    fs::write(&cut, &whole[..1000]).unwrap();
    assert_refused(load(&device, &cut).await, "cut` is truncated: it has 1000 bytes of at least");

    // As a download leaves it, that had reserved the room.
    let mut unfinished = whole.clone();
    unfinished[whole.len() / 2..].fill(0);
    assert_refused(load(&device, Library::from_bytes("part", unfinished)).await, "damaged");
    assert_eq!(device.memory().used, 0);
    Ok(())
}

#[outboard::test(devices = "emu")]
async fn foreign_files_are_refused(device: Device) -> Result<()> {
    let workshop = Workshop::new();
    let path = workshop.build("libplain.so", &[]);
    let changed = |at: usize, bytes: &[u8]| {
        let mut file = fs::read(&path).unwrap();
        file[at..][..bytes.len()].copy_from_slice(bytes);
        Library::from_bytes("changed", file)
    };
    let class = fs::read(&path).unwrap()[4];
    for (library, words) in [
        (Library::from_bytes("it", ""), "`it` is empty"),
        (Library::from_bytes("it", "GROUP ( libc.so.6 )"), "`it` is not an ELF shared library"),
        (changed(0, b"MZ"), "is not an ELF shared library"),
        (changed(4, &[3 - class]), "another word size"),
        (changed(16, &1u16.to_ne_bytes()), "an object file"),
        (changed(18, &22u16.to_ne_bytes()), "is for s390x, not for"),
        (changed(18, &999u16.to_ne_bytes()), "ELF number 999"),
        (workshop.path("").into(), "is not a regular file"),
        (std::env::current_exe().unwrap().into(), "is an executable"),
        (
            workshop.build("libnext.so", &["--cfg=next_abi", "--cfg=aborts_when_loaded"]).into(),
            "has version 2",
        ),
    ] {
        assert_refused(load(&device, library).await, words);
    }
    let missing = load(&device, workshop.path("libnone.so")).await;
    assert_fails(missing, ErrorKind::Io, "libnone.so` cannot be read");
    assert_eq!(number_from(&load(&device, &path).await?, "count").await?, 1);
    Ok(())
}

#[outboard::test(devices = "emu,process")]
async fn a_missing_symbol_fails_the_load(device: Device) -> Result<()> {
    let workshop = Workshop::new();
    let loaded = load(&device, workshop.build("libasks.so", &["--cfg=asks"])).await;
    assert!(loaded.as_ref().unwrap_err().call_site().unwrap().file().ends_with("common.rs"));
    assert_refused(loaded, "libasks.so` cannot be linked: undefined symbol: answer");
    Ok(())
}

/// Damage that the headers do not show is the loader's to meet, so this is done in workers.
#[outboard::test(devices = "process", start_paused = false)]
async fn garbled_headers_never_reach_the_host(device: Device) -> Result<()> {
    let (workshop, mut random) = (Workshop::new(), fastrand::Rng::with_seed(1));
    let whole = fs::read(workshop.build("libwhole.so", &[])).unwrap();
    let mut refused = 0;
    for _ in 0..200 {
        let mut file = whole.clone();
        for _ in 0..4 {
            let at =
                if random.bool() { random.usize(..64) } else { file.len() - random.usize(1..1500) };
            file[at] = random.u8(..);
        }
        refused += usize::from(load(&device, Library::from_bytes("garbled", file)).await.is_err());
    }
    assert!((1..200).contains(&refused), "{refused}");
    Ok(())
}
