//! Running a case in its own process, on the library that it asks for.

use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::{env, fs, thread};

use outboard::test::skip;
use outboard::{Device, Error, Result};

const IS_CHILD: &str = "OUTBOARD_TEST_CHILD";

/// The default, and a 64-bit one with more cores, fewer warps and more threads.
const MOCKS: [(&str, &str); 2] = [("", "1x4x4"), ("64-bit", "3x2x8")];

/// Makes a test of each case, which is given the device. A heading says that it needs a compiler.
macro_rules! cases {
    (compiled: $($case:ident),+ $(,)?) => {
        mod compiled {$(
            #[test]
            fn $case() {
                if crate::support::compiler().is_some() {
                    crate::support::on_the_device(super::$case);
                }
            }
        )+}
    };
    ($($case:ident),+ $(,)?) => {
        mod on_the_device {$(
            #[test]
            fn $case() {
                crate::support::on_the_device(super::$case);
            }
        )+}
    };
}

pub fn is_required() -> bool {
    env::var("OUTBOARD_REQUIRE").is_ok_and(|kinds| kinds.contains("vortex"))
}

/// Without one, the test has been skipped.
pub fn compiler() -> Option<String> {
    let named = env::var("OUTBOARD_VORTEX_CC").ok().filter(|name| !name.is_empty());
    let runs = |name: &String| Command::new(name).arg("--version").output().is_ok();
    let usual = [64, 32].map(|bits| format!("riscv{bits}-unknown-elf-gcc"));
    let found = named.or_else(|| usual.into_iter().find(runs));
    if found.is_none() {
        assert!(!is_required(), "OUTBOARD_REQUIRE names `vortex`, which needs a cross-compiler");
        skip("there is no RISC-V cross-compiler");
    }
    found
}

pub fn on_the_device(case: impl AsyncFn(Device) -> Result<()>) {
    let case = async || case(Device::open("vortex").await?).await;
    if is_required() {
        return Child::new().run(case);
    }
    for (quirks, shape) in MOCKS.iter().take(if is_child() { 1 } else { MOCKS.len() }) {
        Child::on_mock(quirks).with("MOCK_VORTEX_SHAPE", shape).run(case);
    }
}

fn is_child() -> bool {
    env::var_os(IS_CHILD).is_some()
}

/// The current test, to be run again in another process.
pub struct Child(Command);

impl Child {
    pub fn new() -> Self {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(["--exact", thread::current().name().unwrap(), "--include-ignored"]);
        Self(command).with(IS_CHILD, "1")
    }

    pub fn on_mock(quirks: &str) -> Self {
        let child = Self::new().with("LD_LIBRARY_PATH", mock_directory());
        child.with("VORTEX_DRIVER", "simx").with("MOCK_VORTEX", quirks)
    }

    pub fn with(mut self, variable: &str, value: impl AsRef<std::ffi::OsStr>) -> Self {
        self.0.env(variable, value);
        self
    }

    /// In the child, this runs `case`.
    pub fn run(mut self, case: impl AsyncFn() -> Result<()>) {
        if is_child() {
            return futures::executor::block_on(case()).unwrap();
        }
        // The simulator leaves its logs in the working directory.
        let directory = tempfile::tempdir().unwrap();
        self.0.current_dir(&directory).env("OUTBOARD_CACHE_DIR", directory.path());
        let output = self.0.output().unwrap();
        let text =
            String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && text.contains("1 passed"), "{}\n{text}", output.status);
    }
}

pub fn mock_directory() -> &'static Path {
    static MOCK: OnceLock<PathBuf> = OnceLock::new();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/vortex/mock/lib.rs");
    MOCK.get_or_init(|| build_library("mock", source.as_ref()))
}

/// Gives a directory with a `libvortex.so` of this source. A child has been given it already.
pub fn build_library(name: &str, source: &Path) -> PathBuf {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("vortex-{name}"));
    if !is_child() {
        fs::create_dir_all(&directory).unwrap();
        // Other processes may be using the one that is there.
        let workshop = tempfile::tempdir_in(&directory).unwrap();
        let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()));
        rustc.args(["--edition=2024", "--crate-type=cdylib", "--crate-name=vortex", "-O"]);
        assert!(
            rustc.arg(source).arg("--out-dir").arg(workshop.path()).status().unwrap().success()
        );
        fs::rename(workshop.path().join("libvortex.so"), directory.join("libvortex.so")).unwrap();
    }
    directory
}

/// The device must give the same value as `emu`, or the same fault. Says which that was.
pub async fn agree<T: PartialEq + Debug>(
    device: &Device,
    work: impl AsyncFn(&Device) -> Result<T>,
) -> Result<T> {
    let fault = |it: &Error| (it.kind(), it.to_string(), it.item());
    let (expected, found) = (work(&Device::open("emu").await?).await, work(device).await);
    assert_eq!(found.as_ref().map_err(fault), expected.as_ref().map_err(fault));
    found
}

pub fn is_64_bit(device: &Device) -> bool {
    device.info().name.contains("RV64")
}

/// Where Vortex's map of memory ends.
pub fn memory_end(device: &Device) -> u64 {
    if is_64_bit(device) { 8 << 30 } else { 4 << 30 }
}

pub fn words(len: usize) -> Vec<u32> {
    let mut random = fastrand::Rng::with_seed(len as u64);
    (0..len).map(|_| random.u32(..)).collect()
}

/// It is many times faster than the simulator.
pub fn is_mock() -> bool {
    env::var_os("MOCK_VORTEX").is_some()
}
