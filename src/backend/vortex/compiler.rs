//! From emitted C to an image, with a stock RISC-V GCC.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs};

use super::image::Vxbin;
use super::machine::IMAGE_ADDRESS;
use super::word::Word;
use super::{elf, shifts};
use crate::kernel::emit::vortex::abi::{MANIFEST_OFFSET, Manifest};
use crate::kernel::emit::vortex::{COMPILER_OPTIONS, for_warps};
use crate::{Error, ErrorKind, Result};

const VARIABLE: &str = "OUTBOARD_VORTEX_CC";
const USUAL_NAMES: [&str; 2] = ["riscv64-unknown-elf-gcc", "riscv32-unknown-elf-gcc"];

const OPTIONS: &[&str] = &[
    "-std=gnu11",
    "-O2",
    "-funroll-loops",
    "--param=max-unroll-times=4",
    "-w",
    "-ffreestanding",
    "-fno-strict-aliasing",
    "-fno-math-errno",
    "-fno-tree-loop-distribute-patterns",
    "-fno-asynchronous-unwind-tables",
    "-fstack-usage",
];

/// What the routines of a `libgcc` may have been built for: I, M and F, their parts under their newer
/// names, and atomics, which none of those that we call has.
const EXTENSIONS: [&str; 9] = ["i", "m", "f", "zicsr", "zifencei", "zmmul", "a", "zaamo", "zalrsc"];

/// The stack of the start-up code and of libgcc, which the compiler's figures leave out.
const SPARE_STACK: u32 = 512;

/// A compiled kernel.
#[derive(Clone)]
pub(crate) struct Module {
    pub(super) image: Vxbin,
    pub(super) manifest: Manifest,
    /// The most that one thread needs.
    pub(super) stack_bytes: u32,
}

impl Module {
    /// A binary is the size of a stack, and then a `.vxbin`.
    pub(super) fn load(binary: &[u8]) -> Result<Self> {
        let (stack_bytes, file) = binary.split_first_chunk().ok_or_else(cut_short)?;
        let image = Vxbin::new(file)?;
        let manifest = manifest_of(image.contents())?;
        Ok(Self { image, manifest, stack_bytes: u32::from_le_bytes(*stack_bytes) })
    }
}

fn cut_short() -> Error {
    Error::invalid("was compiled to an image that is cut short")
}

fn manifest_of(contents: &[u8]) -> Result<Manifest> {
    let bytes = contents.get(MANIFEST_OFFSET..MANIFEST_OFFSET + size_of::<Manifest>());
    bytes.map(bytemuck::pod_read_unaligned).ok_or_else(cut_short)
}

pub(super) struct Compiler {
    word: Word,
    program: OsString,
    version: String,
}

impl Compiler {
    /// This blocks.
    pub fn find(word: Word) -> Result<Self> {
        let named = env::var_os(VARIABLE).filter(|name| !name.is_empty());
        let names = named.map_or_else(|| USUAL_NAMES.map(OsString::from).to_vec(), |it| vec![it]);
        let found = names.iter().find_map(|program| {
            let version = run(program, &["--version"], &env::temp_dir()).ok()?;
            Some(Self {
                word,
                program: program.clone(),
                version: version.lines().next()?.to_owned(),
            })
        });
        let missing = || {
            let message = format!(
                "needs a RISC-V cross-compiler, and `{}` does not run: install \
                 `gcc-riscv64-unknown-elf`, or name one in {VARIABLE}",
                names[0].display()
            );
            Error::new(ErrorKind::Unavailable, message)
        };
        let found = found.ok_or_else(missing)?;
        found.check_options().map(|()| found)
    }

    /// The rewriting of assembly counts on options that only GCC has.
    fn check_options(&self) -> Result<()> {
        let arguments =
            [target(self.word), COMPILER_OPTIONS, &["-Werror", "-fsyntax-only", "-xc", "-"]];
        run(&self.program, &arguments.concat(), &env::temp_dir()).map(drop).map_err(|error| {
            let (name, why) = (self.program.display(), error.message());
            let message = format!("needs a RISC-V GCC, which `{name}` is not: an empty file {why}");
            Error::new(ErrorKind::Unavailable, message)
        })
    }

    /// All that a binary depends on, apart from its source.
    pub fn identity(&self, fast_math: bool) -> Result<String> {
        // A sample shows how assembly is rewritten, and has the start-up code.
        let sample =
            ".type f, @function\nf:\n.L1:\nblt a0,a1,.L1\nbeq a0,a1,.L2\ncall g\n.L2:\nret";
        let (options, release) = (self.options(fast_math).join(" "), env!("CARGO_PKG_VERSION"));
        Ok([&self.version, release, &options, &linker_script(), &for_warps(sample)?].join("\n"))
    }

    /// Gives a binary for [`Module::load`].
    pub fn compile(&self, source: &str, fast_math: bool) -> Result<Vec<u8>> {
        let failed = |error| Error::io("compiling in a temporary directory", error);
        let directory = tempfile::tempdir().map_err(failed)?;
        let write = |name, text: &str| fs::write(directory.path().join(name), text).map_err(failed);
        let read = |name| fs::read(directory.path().join(name)).map_err(failed);
        let read_text = |name| read(name).map(|it| String::from_utf8_lossy(&it).into_owned());
        let gcc = |arguments: &[&[&str]]| run(&self.program, &arguments.concat(), directory.path());

        write("kernel.c", source)?;
        gcc(&[&self.options(fast_math), &["-S", "kernel.c"]])?;
        write("warps.s", &for_warps(&read_text("kernel.s")?)?)?;
        write("image.ld", &linker_script())?;
        gcc(&[target(self.word), &["-nostdlib", "-Timage.ld", "warps.s", "-lgcc", "-o", "image"]])?;

        // No function calls itself, so all the frames together are enough.
        let frames = read_text("kernel.su")?;
        let frames = frames.lines().filter_map(|line| line.rsplit('\t').nth(1)?.parse().ok());
        let stack_bytes = frames.fold(SPARE_STACK, u32::saturating_add);
        let elf = read("image")?;
        if let Some(extension) = elf::extensions(&elf).find(|it| !EXTENSIONS.contains(it)) {
            let message = format!(
                "needs a `libgcc` for {}, but that of `{}` has the extension `{extension}`",
                self.word.isa(),
                self.program.display()
            );
            return Err(Error::new(ErrorKind::Unavailable, message));
        }
        let mut contents = elf::loaded_bytes(&elf).ok_or_else(cut_short)?.to_vec();
        let code_bytes = u64::from(manifest_of(&contents)?.code_end) - IMAGE_ADDRESS;
        shifts::mend(&mut contents, code_bytes as usize)?;
        let [start, end] = [0, contents.len() as u64].map(|it| (IMAGE_ADDRESS + it).to_le_bytes());
        Ok([&stack_bytes.to_le_bytes()[..], &start, &end, &contents].concat())
    }

    fn options(&self, fast_math: bool) -> Vec<&'static str> {
        let contraction = if fast_math { "-ffp-contract=fast" } else { "-ffp-contract=off" };
        [target(self.word), OPTIONS, COMPILER_OPTIONS, &[contraction]].concat()
    }
}

/// The options for both compiling and assembling. `XLEN` is for the start-up code.
fn target(word: Word) -> &'static [&'static str] {
    match word {
        Word::Bits32 => {
            &["-march=rv32imf", "-mabi=ilp32f", "-Wa,--defsym,XLEN=32", "-mcmodel=medlow"]
        }
        // `medlow` ends where the image starts. Explicit relocations would put labels in blocks
        // that are copied.
        Word::Bits64 => &[
            "-march=rv64imf",
            "-mabi=lp64f",
            "-Wa,--defsym,XLEN=64",
            "-mcmodel=medany",
            "-mno-explicit-relocs",
        ],
    }
}

/// Everything is in one segment, which is never written.
fn linker_script() -> String {
    format!(
        "ENTRY(_start)
PHDRS {{ image PT_LOAD; }}
SECTIONS {{
    .image {IMAGE_ADDRESS:#x} : {{
        *(.start) *(.manifest) *(.text*) code_end = .; *(.rodata* .srodata*)
    }} :image
    .variables : {{ *(.data* .sdata* .bss* .sbss*) }}
    /DISCARD/ : {{ *(.eh_frame) }}
}}
ASSERT(SIZEOF(.variables) == 0, \"a kernel has no variables in its image\")
"
    )
}

/// Gives what the program prints.
fn run(program: &OsStr, arguments: &[&str], directory: &Path) -> Result<String> {
    let failed = |error| Error::io(format!("running {}", program.display()), error);
    // A relative path is meant from the user's directory.
    let is_path = Path::new(program).components().count() > 1;
    let path = if is_path { std::path::absolute(program).map_err(failed)? } else { program.into() };
    let mut command = Command::new(path);
    let output = command.args(arguments).current_dir(directory).stdin(Stdio::null()).output();
    let output = output.map_err(failed)?;
    if !output.status.success() {
        let log = String::from_utf8_lossy(&output.stderr);
        return Err(Error::invalid(format!(
            "did not compile ({}):\n{}",
            output.status,
            log.trim_end()
        )));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
