//! Reads a shared library without running it. The system's loader trusts a file's headers, and
//! dies of `SIGBUS` on one that is cut short.

use object::elf::*;
use object::read::elf::{Dyn, FileHeader, ProgramHeader, Sym};
use object::{NativeEndian, ReadRef};

use super::abi;

#[cfg(target_pointer_width = "64")]
type Header = FileHeader64<NativeEndian>;
#[cfg(target_pointer_width = "32")]
type Header = FileHeader32<NativeEndian>;
type Segment = <Header as FileHeader>::ProgramHeader;

/// With these, a library can leave a thread with its code to run later.
const OUTLIVING: [&str; 6] = [
    "pthread_create",
    "pthread_key_create",
    "thrd_create",
    "tss_create",
    "__cxa_thread_atexit",
    "__cxa_thread_atexit_impl",
];

const MACHINES: [(&str, u16); 8] = [
    ("x86_64", EM_X86_64),
    ("x86", EM_386),
    ("aarch64", EM_AARCH64),
    ("arm", EM_ARM),
    ("riscv64", EM_RISCV),
    ("powerpc64", EM_PPC64),
    ("s390x", EM_S390),
    ("loongarch64", EM_LOONGARCH),
];

/// Why a file cannot be loaded. It follows the file's name.
pub struct Flaw(pub String);

impl From<object::Error> for Flaw {
    fn from(error: object::Error) -> Self {
        Self(format!("is truncated or damaged: {}", error.to_string().to_lowercase()))
    }
}

fn flaw<T>(text: impl Into<String>) -> Result<T, Flaw> {
    Err(Flaw(text.into()))
}

/// Whether it starts as a library for another processor does, which the loader's search passes by.
pub fn is_foreign(start: &[u8]) -> bool {
    start.starts_with(&ELFMAG) && start.len() >= size_of::<Header>() && machine(start).is_err()
}

fn machine<'a>(file: impl ReadRef<'a>) -> Result<&'a Header, Flaw> {
    let own = std::env::consts::ARCH;
    let header = Header::parse(file).ok().filter(|header| header.endian().is_ok());
    let Some(header) = header else {
        return flaw(format!("is for another word size or byte order than {own}'s"));
    };
    let number = header.e_machine(NativeEndian);
    match MACHINES.iter().find(|it| it.1 == number) {
        Some((name, _)) if *name != own => flaw(format!("is for {name}, not for {own}")),
        None if MACHINES.iter().any(|it| it.0 == own) => {
            flaw(format!("is for the processor with ELF number {number}, not for {own}"))
        }
        _ => Ok(header),
    }
}

/// Checks what the loader is going to map. It reads only the headers.
pub fn check<'a>(file: impl ReadRef<'a>) -> Result<(&'a Header, &'a [Segment]), Flaw> {
    let len = file.len().unwrap_or(0);
    match file.read_bytes_at(0, 4) {
        Ok(magic) if magic == ELFMAG && len >= size_of::<Header>() as u64 => {}
        Ok(magic) if magic == ELFMAG => return flaw(format!("is truncated: it has {len} bytes")),
        _ if len == 0 => return flaw("is empty"),
        _ => return flaw("is not an ELF shared library"),
    }
    let header = machine(file)?;
    if header.e_type(NativeEndian) != ET_DYN {
        return flaw("is an executable or an object file, not a shared library");
    }
    let segments = header.program_headers(NativeEndian, file)?;
    let ends = segments.iter().map(|it| it.file_range(NativeEndian));
    match ends.map(|(start, size)| start.saturating_add(size)).max() {
        Some(end) if end > len => {
            flaw(format!("is truncated: it has {len} bytes of at least {end}"))
        }
        _ => Ok((header, segments)),
    }
}

#[derive(Clone, Default)]
pub struct Contents {
    pub soname: Option<String>,
    pub needed: Vec<String>,
    /// Where it has the loader look, before `LD_LIBRARY_PATH` and after.
    pub rpath: Option<String>,
    pub runpath: Option<String>,
    /// The symbols of its `#[offload(export)]` functions, and of its plain ones.
    pub exports: Vec<String>,
    pub functions: Vec<String>,
    pub metadata: String,
    /// Whether unmapping it is unsafe, or is something that the loader would not do.
    pub must_stay: bool,
}

pub fn read(file: &[u8]) -> Result<Contents, Flaw> {
    let (header, segments) = check(file)?;
    let sections = header.sections(NativeEndian, file)?;
    let Some((entries, strings)) = sections.dynamic(NativeEndian, file)? else {
        return flaw("is damaged, or stripped of its section headers: it has no dynamic section");
    };
    let strings = sections.strings(NativeEndian, file, strings)?;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let mut contents = Contents::default();
    for entry in entries {
        let string = || entry.string(NativeEndian, strings).map(text);
        let has_flag = |flag| entry.val32(NativeEndian).is_some_and(|flags| flags & flag != 0);
        match entry.tag32(NativeEndian) {
            Some(DT_NULL) => break,
            Some(DT_SONAME) => contents.soname = Some(string()?),
            Some(DT_NEEDED) => contents.needed.push(string()?),
            Some(DT_RPATH) => contents.rpath = Some(string()?),
            Some(DT_RUNPATH) => contents.runpath = Some(string()?),
            Some(DT_FLAGS_1) if has_flag(DF_1_PIE) => {
                return flaw("is an executable, not a shared library");
            }
            Some(DT_FLAGS_1) => contents.must_stay |= has_flag(DF_1_NODELETE),
            _ => {}
        }
    }
    let symbols = sections.symbols(NativeEndian, file, SHT_DYNSYM)?;
    for symbol in symbols.iter().filter(|symbol| !symbol.is_local()) {
        let name = text(symbols.symbol_name(NativeEndian, symbol)?);
        contents.must_stay |= symbol.st_bind() == STB_GNU_UNIQUE;
        match symbol.st_type() {
            _ if symbol.is_undefined(NativeEndian) => {
                contents.must_stay |= OUTLIVING.contains(&name.as_str());
            }
            STT_FUNC | STT_GNU_IFUNC => contents.functions.push(name),
            STT_OBJECT if name == abi::METADATA => {
                let (start, size) = (symbol.st_value(NativeEndian), symbol.st_size(NativeEndian));
                contents.metadata = text(constant(file, segments, start, size)?);
            }
            STT_OBJECT => match split_export(&name) {
                Some((abi::VERSION, _)) => contents.exports.push(name),
                Some((version, _)) => {
                    let own = abi::VERSION;
                    return flaw(format!(
                        "has version {version} of Outboard's module ABI, and this program has \
                         version {own}; build both with the same release"
                    ));
                }
                None => {}
            },
            _ => {}
        }
    }
    // A name comes once for each of its versions.
    for names in [&mut contents.exports, &mut contents.functions] {
        names.sort_unstable();
        names.dedup();
    }
    Ok(contents)
}

/// The ABI's version and the function's name.
pub fn split_export(symbol: &str) -> Option<(u32, &str)> {
    let (version, name) = symbol.strip_prefix(abi::PREFIX)?.split_once('_')?;
    Some((version.parse().ok()?, name))
}

/// The text of a `char[]`.
fn constant<'a>(
    file: &'a [u8],
    segments: &[Segment],
    start: impl Into<u64>,
    size: impl Into<u64>,
) -> Result<&'a [u8], Flaw> {
    let (start, size) = (start.into(), size.into());
    let mut loaded = segments.iter().filter(|it| it.p_type(NativeEndian) == PT_LOAD);
    let bytes = loaded.find_map(|it| it.data_range(NativeEndian, file, start, size).ok()?);
    let text = bytes.and_then(|bytes| bytes.split(|byte| *byte == 0).next());
    text.ok_or_else(|| Flaw(format!("has an `{}` that is not a constant", abi::METADATA)))
}

/// A library of no code, which is named `name` and needs `path`. Loading it makes the loader take
/// `path` for `name`, as only a `SONAME` otherwise would. `like` is a library that has been checked.
pub fn alias(name: &str, path: &str, like: &[u8]) -> Vec<u8> {
    const WORD: usize = size_of::<usize>();
    const SEGMENTS: usize = 3;
    const ENTRIES: usize = 7;
    let entries = size_of::<Header>() + SEGMENTS * size_of::<Segment>();
    let (symbols, symbol_size) =
        (entries + ENTRIES * 2 * WORD, size_of::<<Header as FileHeader>::Sym>());
    let (strings, text) = (symbols + symbol_size, format!("\0{name}\0{path}\0"));
    let len = strings + text.len();

    let mut header = *Header::parse(like).expect("it has been checked");
    header.e_phoff.set(NativeEndian, size_of::<Header>() as _);
    header.e_phnum.set(NativeEndian, SEGMENTS as _);
    header.e_entry.set(NativeEndian, 0);
    header.e_shoff.set(NativeEndian, 0);
    header.e_shnum.set(NativeEndian, 0);
    header.e_shstrndx.set(NativeEndian, 0);
    let mut file = object::bytes_of(&header).to_vec();
    let spans: [_; SEGMENTS] =
        [(PT_LOAD, 0..len), (PT_DYNAMIC, entries..symbols), (PT_GNU_STACK, 0..0)];
    for (kind, span) in spans {
        let at = file.len();
        file.resize(at + size_of::<Segment>(), 0);
        let (segment, _) = object::from_bytes_mut::<Segment>(&mut file[at..]).expect("it has room");
        segment.p_type.set(NativeEndian, kind);
        segment.p_flags.set(NativeEndian, PF_R | PF_W);
        segment.p_offset.set(NativeEndian, span.start as _);
        segment.p_vaddr.set(NativeEndian, span.start as _);
        segment.p_filesz.set(NativeEndian, span.len() as _);
        segment.p_memsz.set(NativeEndian, span.len() as _);
        let align = if kind == PT_LOAD { rustix::param::page_size() } else { WORD };
        segment.p_align.set(NativeEndian, align as _);
    }
    let table: [_; ENTRIES] = [
        (DT_SONAME, 1),
        (DT_NEEDED, name.len() + 2),
        (DT_STRTAB, strings),
        (DT_STRSZ, text.len()),
        (DT_SYMTAB, symbols),
        (DT_SYMENT, symbol_size),
        (DT_NULL, 0),
    ];
    file.extend(
        table
            .into_iter()
            .flat_map(|(tag, value)| [tag as usize, value])
            .flat_map(usize::to_ne_bytes),
    );
    file.resize(strings, 0);
    file.extend(text.bytes());
    file
}
