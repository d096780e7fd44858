//! Runs cargo and the C compilers.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Instant, SystemTime};

use anyhow::{Context, Result, ensure};

use crate::side::{KERNELS, START};

const SOURCES: &str = env!("CARGO_MANIFEST_DIR");

/// A Rust program of this workspace, and how to compile it.
#[derive(Clone, Copy)]
pub struct Binary {
    package: &'static str,
    name: &'static str,
    optimised: bool,
    /// For rustc, on this crate alone.
    flag: Option<&'static str>,
}

impl Binary {
    pub const fn new(package: &'static str, name: &'static str) -> Self {
        Self { package, name, optimised: true, flag: None }
    }

    pub fn unoptimised(self) -> Self {
        Self { optimised: false, ..self }
    }

    pub fn flag(self, flag: &'static str) -> Self {
        Self { flag: Some(flag), ..self }
    }
}

/// Builds things under cargo's target directory.
pub struct Workshop {
    target: PathBuf,
}

impl Workshop {
    pub fn new() -> Result<Self> {
        let executable = std::env::current_exe()?;
        let target = executable.ancestors().nth(2).context("this is not in a target directory")?;
        let shop = Self { target: target.to_owned() };
        fs::create_dir_all(shop.path(""))?;
        Ok(shop)
    }

    /// A place among the built sides.
    pub fn path(&self, name: &str) -> PathBuf {
        self.target.join("sides").join(name)
    }

    fn own_cargo(&self, verb: &str) -> Command {
        cargo(verb, Path::new(SOURCES), &self.target)
    }

    /// Builds a Rust program, and returns its path.
    pub fn cargo(&self, binary: Binary) -> Result<PathBuf> {
        let Binary { package, name, optimised, flag } = binary;
        let (profile, folder) = if optimised { ("release", "release") } else { ("dev", "debug") };
        let mut command = self.own_cargo("rustc");
        command.args(["--profile", profile, "--package", package, "--bin", name, "--"]).args(flag);
        output_of(&mut command)?;
        // Cargo puts every variant of a program at one path.
        let variant = flag.and_then(|flag| flag.rsplit('=').next()).unwrap_or(folder);
        let kept = self.path(&format!("{name}-{variant}"));
        fs::copy(self.target.join(folder).join(name), &kept)?;
        Ok(kept)
    }

    /// Compiles a C or C++ peer unless that is already done, and returns the library's path.
    pub fn shared_library(
        &self,
        name: &str,
        compiler: &str,
        source: &str,
        flags: &str,
    ) -> Result<PathBuf> {
        let folder = Path::new(SOURCES).join("peers/c");
        let library = self.path(&format!("{name}.so"));
        let mut command = Command::new(compiler);
        command.current_dir(&folder).args(["-shared", "-fPIC", source, "-o"]).arg(&library);
        command.args(flags.split_whitespace());

        let stamp = library.with_extension("stamp");
        let recipe = format!("{command:?} {:?}", last_change(&folder)?);
        if !library.exists() || fs::read_to_string(&stamp).ok().as_ref() != Some(&recipe) {
            output_of(&mut command)?;
            fs::write(stamp, recipe)?;
        }
        Ok(library)
    }

    /// The seconds that two jobs take to build Outboard and its dependencies from nothing.
    pub fn time_clean_build(&self) -> Result<f64> {
        let scratch = self.path("clean-build");
        let library = Path::new(SOURCES).join("..");
        if scratch.exists() {
            fs::remove_dir_all(&scratch)?;
        }
        let mut build = cargo("build", &library, &scratch);
        let seconds = timed(|| output_of(build.args(["--release", "--jobs", "2"])))?;
        fs::remove_dir_all(&scratch)?;
        Ok(seconds)
    }

    /// The seconds that each kernel adds to a release build.
    pub fn time_kernel_build(&self) -> Result<f64> {
        let source = Path::new(SOURCES).join("subject/src/bin/kernels/source.rs");
        let attributes = fs::read_to_string(source)?;
        let is_kernel =
            |line: &&str| line.contains("offload(kernel") && !line.contains(", fast_math");
        let kernels = attributes.lines().filter(is_kernel).count();
        output_of(self.own_cargo("clean").args(["--release", "--package", KERNELS.package]))?;
        // The first build also brings back the package's own library.
        self.cargo(START.flag("--cfg=warm_up"))?;
        let (with, without) = (timed(|| self.cargo(KERNELS))?, timed(|| self.cargo(START))?);
        Ok((with - without) / kernels as f64)
    }
}

/// A cargo command as a user of the library would run it: with default flags, and out of reach of
/// this repository's cargo configuration, which gives debug builds SIMD lanes for the tests' sake.
fn cargo(verb: &str, workspace: &Path, target: &Path) -> Command {
    let mut command = Command::new(env!("CARGO"));
    command.current_dir("/").args([verb, "--quiet"]).env("CARGO_TARGET_DIR", target);
    command.arg("--manifest-path").arg(workspace.join("Cargo.toml"));
    command.env("CARGO_ENCODED_RUSTFLAGS", "").env("RUSTC_WRAPPER", "");
    command.env_remove("OUTBOARD_DEBUG_LANES");
    command
}

fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<f64> {
    let start = Instant::now();
    work()?;
    Ok(start.elapsed().as_secs_f64())
}

fn last_change(folder: &Path) -> Result<SystemTime> {
    fs::read_dir(folder)?
        .try_fold(SystemTime::UNIX_EPOCH, |last, file| Ok(last.max(file?.metadata()?.modified()?)))
}

/// Debian names each clang by its version, and plain `clang` is often the oldest.
pub fn newest_clang() -> Result<String> {
    let names = (14..=30).rev().map(|version| format!("clang-{version}"));
    let runs = |name: &String| output_of(Command::new(name).arg("--version")).is_ok();
    names.chain(["clang".to_owned()]).find(runs).context("there is no clang")
}

/// Runs `command` and returns what it printed. If it fails, the error holds its complaints.
pub fn output_of(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot run {program}"))?;
    let complaints = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "{program} ended with {}\n{}",
        output.status,
        complaints.trim()
    );
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
