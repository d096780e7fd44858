//! The libraries that the tests load.

use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use outboard::module::{Library, Module};
use outboard::{Device, ErrorKind, Result};
use tempfile::TempDir;

pub async fn load(device: &Device, library: impl Into<Library>) -> Result<Module> {
    // SAFETY: the tests load only their own libraries, and those that crash only in workers.
    unsafe { Module::load(device, library) }.await
}

/// This package's own library, which cargo has put beside the tests.
pub fn sample() -> PathBuf {
    env::current_exe().unwrap().with_file_name("libsample_module.so")
}

/// A folder of small C-like libraries. No two have the same bytes.
pub struct Workshop(TempDir);

impl Workshop {
    pub fn new() -> Self {
        Self(TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn build(&self, name: &str, options: &[&str]) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let output = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()))
            .args(["--edition=2024", "--crate-type=cdylib", "-Cpanic=abort", "-Copt-level=1"])
            .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/plain.rs"))
            .args(["-L".as_ref(), self.0.path(), "-o".as_ref(), &path])
            .args(options)
            .env("MARK", unload_mark(&path))
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        path
    }
}

/// The file that a library of the workshop makes when it is unloaded.
pub fn unload_mark(library: &Path) -> PathBuf {
    library.with_extension("unloaded")
}

/// Calls a C function that writes one number.
pub async fn number_from(module: &Module, function: &str) -> Result<u32> {
    let mut number = [0u32];
    // SAFETY: each such function takes one pointer, and writes one number.
    unsafe { module.call_c(function).write(&mut number).launch(1) }.await?;
    Ok(number[0])
}

#[track_caller]
pub fn assert_fails<T: Debug>(result: Result<T>, kind: ErrorKind, words: &str) {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
}

#[track_caller]
pub fn assert_refused<T: Debug>(result: Result<T>, words: &str) {
    assert_fails(result, ErrorKind::InvalidArgument, words);
}

/// For what no event announces.
pub fn wait_until(is_so: impl Fn() -> bool) {
    while !is_so() {
        std::thread::yield_now();
    }
}
