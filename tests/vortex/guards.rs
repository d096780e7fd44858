//! Libraries, devices and settings that would abort, or give wrong results, if they were used.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;

use outboard::{Device, Error, ErrorKind, offload};

use crate::images::{adder, start_adder};
use crate::support::{Child, build_library, compiler, mock_directory};

#[track_caller]
fn assert_says(error: Error, kind: ErrorKind, words: &str) {
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
}

fn refuses_to_open(child: Child, words: &str) {
    child.run(async || {
        for _ in 0..2 {
            assert_says(Device::open("vortex").await.unwrap_err(), ErrorKind::Unavailable, words);
        }
        assert!(Device::list().await.iter().all(|info| !info.spec.starts_with("vortex")));
        assert_eq!(Device::open("vortex, emu").await?.info().spec, "emu");
        Ok(())
    });
}

macro_rules! refusals {
    ($($test:ident: $quirk:literal => $words:literal,)*) => {$(
        #[test]
        fn $test() {
            refuses_to_open(Child::on_mock($quirk), $words);
        }
    )*};
}

refusals! {
    a_later_dcr_read_is_refused: "later-dcr-read" => "`vx_dcr_read` has other parameters",
    a_later_mpm_query_is_refused: "later-mpm-query" => "`vx_mpm_query` has other parameters",
    a_later_occupancy_is_refused: "later-occupancy" => "`vx_check_occupancy` has other parameters",
    another_version_of_the_device_is_refused: "version-1" => "version 1",
    an_unknown_word_size_is_refused: "128-bit" => "128-bit",
    a_driver_that_finds_no_device_is_named: "no-device" => "the driver `simx`",
}

/// A library that exports one function, which must not be called.
fn library_with_only(function: &str) -> PathBuf {
    let source = tempfile::Builder::new().suffix(".rs").tempfile().unwrap();
    let text = format!("#[unsafe(no_mangle)] extern \"C\" fn {function}() {{ panic!() }}");
    std::fs::write(&source, text).unwrap();
    build_library(function, source.path())
}

fn with_only(function: &str) -> Child {
    Child::new().with("LD_LIBRARY_PATH", library_with_only(function))
}

#[test]
fn a_simulator_that_cannot_vote_is_refused() {
    let earlier = library_with_only("_ZNK6vortex8Emulator6decodeEj").join("libvortex.so");
    let drivers = tempfile::tempdir().unwrap();
    symlink(earlier, drivers.path().join("libvortex-simx.so")).unwrap();
    let paths = std::env::join_paths([mock_directory(), drivers.path()]).unwrap();
    let child = Child::on_mock("").with("LD_LIBRARY_PATH", paths);
    refuses_to_open(child, "no instructions for voting");
}

#[test]
fn a_library_with_a_later_function_is_refused() {
    refuses_to_open(with_only("vx_start_wg"), "it has `vx_start_wg`");
}

#[test]
fn a_library_that_lacks_a_function_is_refused() {
    refuses_to_open(with_only("vx_dev_open"), "it lacks `vx_dev_caps`");
}

#[test]
fn a_class_of_counters_that_would_abort_is_refused() {
    refuses_to_open(Child::on_mock("").with("VORTEX_PROFILING", "3"), "must be 0, 1 or 2");
}

#[test]
fn a_failed_wait_loses_the_device_and_leaves_the_library_alone() {
    Child::on_mock("wait-fails").run(async || {
        let device = Device::open("vortex").await?;
        let (from, mut to) = (device.upload(vec![1]).await?, device.zeros(1).await?);
        let error = start_adder(&adder(0), 1, &from, &mut to).await.unwrap_err();
        assert_says(error, ErrorKind::DeviceLost, "vx_ready_wait");
        assert_eq!(from.read().await.unwrap_err().kind(), ErrorKind::DeviceLost);
        assert_eq!(Device::open("vortex").await.unwrap_err().kind(), ErrorKind::Unavailable);
        Ok(())
    });
}

#[offload(kernel)]
fn double(x: &mut u32) {
    *x *= 2;
}

/// And their buffers stay as they were (rule 5).
fn refuses_kernels(child: Child, kind: ErrorKind, words: &str) {
    child.run(async || {
        let device = Device::open("vortex").await?;
        let mut x = device.upload(vec![1, 2]).await?;
        assert_says(double(&mut x).await.unwrap_err(), kind, words);
        assert_eq!(x.read().await?, [1, 2]);
        Ok(())
    });
}

#[test]
fn a_compiler_of_another_kind_is_named() {
    // It has a version, and none of the options.
    let child = Child::on_mock("").with("OUTBOARD_VORTEX_CC", env!("CARGO"));
    refuses_kernels(child, ErrorKind::Unavailable, "needs a RISC-V GCC");
}

/// The simulator aborts at a compressed instruction.
#[test]
fn a_libgcc_for_more_than_the_device_has_is_refused() {
    #[offload(kernel)]
    fn square(x: &mut f64) {
        *x *= *x;
    }

    let Some(gcc) = compiler() else { return };
    let directory = tempfile::tempdir().unwrap();
    let wrapper = directory.path().join("gcc");
    let script = format!(
        r#"#!/bin/sh
case "$*" in *-lgcc*) folder=$(dirname $({gcc} "${{1%f}}afc" "$2" -print-libgcc-file-name)); esac
exec {gcc} -L"${{folder:-.}}" "$@""#
    );
    std::fs::write(&wrapper, script).unwrap();
    std::fs::set_permissions(&wrapper, PermissionsExt::from_mode(0o755)).unwrap();
    for quirks in ["", "64-bit"] {
        Child::on_mock(quirks).with("OUTBOARD_VORTEX_CC", &wrapper).run(async || {
            let error = square(&mut [3.0]).on(&Device::open("vortex").await?).await.unwrap_err();
            assert_says(error, ErrorKind::Unavailable, "has the extension `c`");
            Ok(())
        });
    }
}

#[test]
fn a_missing_compiler_is_named() {
    let child = Child::on_mock("").with("OUTBOARD_VORTEX_CC", "no-such-gcc");
    refuses_kernels(child, ErrorKind::Unavailable, "`no-such-gcc` does not run");
}

#[test]
fn a_device_without_floats_refuses_kernels() {
    refuses_kernels(Child::on_mock("no-floats"), ErrorKind::Unsupported, "is RV32IM");
}

#[test]
fn hardware_that_cannot_vote_gives_no_result() {
    if compiler().is_some() {
        Child::on_mock("no-votes").run(async || {
            let error = double(&mut [1]).on(&Device::open("vortex").await?).await.unwrap_err();
            assert_says(error, ErrorKind::Unavailable, "voting");
            Ok(())
        });
    }
}

#[test]
fn the_flags_of_optional_units_reach_the_user() {
    Child::on_mock("all-units").run(async || {
        let device = Device::open("vortex").await?;
        let flags = device.register(outboard::profile::Register::<u64>::named("isa_flags")).await?;
        assert_eq!(flags >> 38, 0b1111);
        Ok(())
    });
}

#[test]
fn an_fpga_of_the_known_release_is_asked_for_its_banks() {
    Child::on_mock("").with("VORTEX_DRIVER", "xrt").run(async || {
        let banks = outboard::profile::Register::<u64>::named("memory_banks");
        assert_eq!(Device::open("vortex").await?.register(banks).await?, 2);
        Ok(())
    });
}
