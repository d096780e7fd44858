//! Opening and describing the built-in devices.

use outboard::ErrorKind::{InvalidArgument, Unavailable, Unsupported};
use outboard::{Device, Result};

use crate::harness::{Fails, assert_invalid, assert_mentions};

cases! { once:
    a_bad_spec,
    specs_as_people_type_them,
    the_list_has_the_emulated_device,
    occupancy_shares_local_memory_among_groups,
}

async fn a_bad_spec() -> Result<()> {
    for (spec, cause) in [
        ("", "emu"),
        ("emv", "`emv`"),
        ("emu:first", "`first`"),
        ("emu?cores", "name=value"),
        ("emu?cores=0", "`0`"),
        ("emu?cores=99999999999999999999", "whole number"),
        ("emu?cores=2&cores=3", "twice"),
        ("emu?core=2", "cores"),
        ("emu?lanes=3", "`3`"),
    ] {
        assert_invalid(Device::open(spec).await, &[spec, cause]);
    }
    for absent in ["emu:1", "cuda:999", "opencl:999"] {
        assert_mentions(Device::open(absent).await.fails(Unavailable), &[&absent[..3]]);
    }
    Ok(())
}

async fn specs_as_people_type_them() -> Result<()> {
    for (spec, memory) in [
        ("emu?cores=3&memory=1GiB", 1 << 30),
        (" EMU:0 ? Cores = 3 & memory = 1.5 MiB ", 3 << 19),
        ("emu?memory=2g&cores=3&", 2 << 30),
        ("emu?cores=3&memory=1MB", 1_000_000),
        ("emu?cores=3&memory=65_536", 65_536),
    ] {
        let device = Device::open(spec).await?;
        assert_eq!((device.info().cores, device.info().memory), (3, memory), "{spec}");
    }
    Ok(())
}

async fn the_list_has_the_emulated_device() -> Result<()> {
    let emu = Device::open("emu").await?;
    assert!(Device::list().await.contains(emu.info()));
    Ok(())
}

async fn occupancy_shares_local_memory_among_groups() -> Result<()> {
    let device = Device::open("emu?warps=16&local_memory=48KiB").await?;
    let (info, lanes) = (device.info(), device.info().lanes);
    let fit = info.occupancy(4 * lanes + 1)?;
    assert_eq!((fit.warps_per_group, fit.groups_per_core), (5, 3));
    assert_eq!(fit.local_memory_per_group, 16 << 10);
    assert_eq!(info.occupancy(16 * lanes)?.local_memory_per_group, 48 << 10);
    let too_large = info.occupancy(16 * lanes + 1).fails(Unsupported);
    assert_mentions(too_large, &[&(16 * lanes + 1).to_string(), &(16 * lanes).to_string()]);
    info.occupancy(0).fails(InvalidArgument);
    Ok(())
}
