//! The libraries that this process has loaded for modules.
//!
//! Each is loaded from a sealed copy in memory, so its file may be rewritten or removed meanwhile.

use std::collections::BTreeMap;
use std::error::Error as _;
use std::ffi::{c_int, c_void};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use libc::{RTLD_LAZY, RTLD_LOCAL, RTLD_NODELETE, RTLD_NOLOAD, RTLD_NOW};
use libloading::os::unix::Library as Handle;
use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};

use super::bundle::{Bundle, Part};
use super::elf;
use crate::support::lock;
use crate::{Error, Result};

/// By the module's number. Calls take only this lock, which nobody holds for long.
static OPEN: RwLock<BTreeMap<u64, Arc<Opened>>> = RwLock::new(BTreeMap::new());

/// Held while anything is loaded or unloaded.
static LINKER: Mutex<Linker> = Mutex::new(Linker { entries: Vec::new(), copies: 0 });

/// A module whose code is in this process.
pub struct Opened {
    /// The addresses of the exports, and then of the plain functions.
    pub symbols: Vec<Option<usize>>,
    pub exports: usize,
    _libraries: Vec<Arc<Mapped>>,
}

/// The module with this number, which is loaded from `bundle` if this is its first call here.
///
/// # Safety
/// The library's constructors and destructors are sound.
pub unsafe fn open(module: u64, bundle: &[u8]) -> Result<Arc<Opened>> {
    let find = || OPEN.read().unwrap_or_else(PoisonError::into_inner).get(&module).cloned();
    if let Some(opened) = find() {
        return Ok(opened);
    }
    let mut linker = lock(&LINKER);
    if let Some(opened) = find() {
        return Ok(opened);
    }
    // SAFETY: the caller's promise is the same.
    let opened = unsafe { linker.link(&Bundle::decode(bundle)?) };
    let opened = Arc::new(opened.inspect_err(|_| linker.sweep())?);
    OPEN.write().unwrap_or_else(PoisonError::into_inner).insert(module, opened.clone());
    Ok(opened)
}

/// Unloads what only this module has used. That runs the libraries' destructors, so it may block.
pub fn close(module: u64) {
    let mut linker = lock(&LINKER);
    OPEN.write().unwrap_or_else(PoisonError::into_inner).remove(&module);
    linker.sweep();
}

struct Linker {
    /// Each comes after those that it needs.
    entries: Vec<Entry>,
    copies: u64,
}

struct Entry {
    library: Arc<Mapped>,
    title: String,
    /// What the loader takes it for, when another library needs that.
    soname: String,
    must_stay: bool,
}

struct Mapped {
    handle: Handle,
    path: String,
    file: File,
}

impl Mapped {
    fn holds(&self, bytes: &[u8]) -> bool {
        const CHUNK: usize = 64 << 10;
        let mut held = vec![0; CHUNK];
        self.file.metadata().is_ok_and(|it| it.len() == bytes.len() as u64)
            && bytes.chunks(CHUNK).zip((0..).step_by(CHUNK)).all(|(chunk, at)| {
                let held = &mut held[..chunk.len()];
                self.file.read_exact_at(held, at).is_ok() && held == chunk
            })
    }
}

impl Linker {
    /// # Safety
    /// That of [`open`].
    unsafe fn link(&mut self, bundle: &Bundle<'_>) -> Result<Opened> {
        let mut libraries = Vec::new();
        for part in &bundle.dependencies {
            // The program's own comes first, as it would for `dlopen`.
            if self.holder_of(part.name).is_none() && keep_if_loaded(part.name) {
                continue;
            }
            // SAFETY: the caller's promise is the same.
            libraries.extend(unsafe { self.provide(part) }?);
        }
        // SAFETY: as above.
        let root = unsafe { self.load(&bundle.root) }?;
        libraries.push(root.clone());
        // The threads of an OpenMP runtime, say, outlive the module that has started them.
        bundle.from_system.iter().for_each(|name| _ = keep_if_loaded(name));
        // One library's thread may be in another's code.
        let must_stay = bundle.dependencies.iter().chain([&bundle.root]).any(|it| it.must_stay);
        for entry in &mut self.entries {
            let is_used = libraries.iter().any(|it| Arc::ptr_eq(it, &entry.library));
            entry.must_stay |= must_stay && is_used;
        }
        let address = |name: &&str| {
            // SAFETY: any symbol is an address.
            let symbol = unsafe { root.handle.get::<*mut c_void>(*name) }.ok()?;
            Some(symbol.into_raw().expose_provenance()).filter(|address| *address != 0)
        };
        let symbols = bundle.exports.iter().chain(&bundle.functions).map(address).collect();
        Ok(Opened { symbols, exports: bundle.exports.len(), _libraries: libraries })
    }

    /// Loads a dependency so that the loader finds it by its name. That takes an alias if it has
    /// another `SONAME`, or none.
    ///
    /// # Safety
    /// That of [`open`].
    unsafe fn provide(&mut self, part: &Part<'_>) -> Result<Vec<Arc<Mapped>>> {
        let alias = |library: &Mapped| elf::alias(part.name, &library.path, part.bytes);
        let is_ours = |holder: &Mapped| {
            let library = self.find(part.bytes);
            library.is_some_and(|it| std::ptr::eq(&*it, holder) || holder.holds(&alias(&it)))
        };
        if self.holder_of(part.name).is_some_and(|holder| !is_ours(holder)) {
            let name = part.name;
            return Err(Error::invalid(format!(
                "needs a `{name}`, but another module has loaded a different library by that name"
            )));
        }
        // SAFETY: the caller's promise is the same.
        let mut libraries = vec![unsafe { self.load(part) }?];
        if part.soname != part.name {
            let bytes = &alias(&libraries[0]);
            // SAFETY: it has no code.
            libraries.push(unsafe { self.load(&Part { soname: part.name, bytes, ..*part }) }?);
        }
        Ok(libraries)
    }

    /// What the loader would take for a dependency of that name.
    fn holder_of(&self, name: &str) -> Option<&Mapped> {
        self.entries.iter().find(|entry| entry.soname == name).map(|entry| &*entry.library)
    }

    fn find(&self, bytes: &[u8]) -> Option<Arc<Mapped>> {
        self.entries.iter().map(|entry| &entry.library).find(|it| it.holds(bytes)).cloned()
    }

    /// The same bytes are loaded only once.
    ///
    /// # Safety
    /// That of [`open`].
    unsafe fn load(&mut self, part: &Part<'_>) -> Result<Arc<Mapped>> {
        if let Some(library) = self.find(part.bytes) {
            return Ok(library);
        }
        let no_copy = |error| Error::io(format_args!("`{}` cannot be copied", part.name), error);
        let file = sealed_copy(part).map_err(no_copy)?;
        // The loader knows a library by its path, and a descriptor's number comes round again.
        self.copies += 1;
        let unique = format!("{:b}", self.copies).replace('0', "/").replace('1', "./");
        let path = format!("/proc/self/fd/{unique}{}", file.as_raw_fd());
        // SAFETY: as the caller promises. The file is whole, and cannot change.
        let handle = unsafe { Handle::open(Some(&*path), RTLD_NOW | RTLD_LOCAL) };
        let handle = handle.map_err(|error| self.explain(&error, part.name, &path))?;
        let library = Arc::new(Mapped { handle, path, file });
        let (title, soname) = (part.name.to_owned(), part.soname.to_owned());
        self.entries.push(Entry {
            library: library.clone(),
            title,
            soname,
            must_stay: part.must_stay,
        });
        Ok(library)
    }

    /// The loader's words, with the libraries' names in place of the copies' paths.
    fn explain(&self, error: &libloading::Error, name: &str, path: &str) -> Error {
        let why = error.source().map_or_else(|| error.to_string(), ToString::to_string);
        let why = why.strip_prefix(&format!("{path}: ")).unwrap_or(&why).replace(path, name);
        let why = self.entries.iter().fold(why, |why, it| why.replace(&it.library.path, &it.title));
        Error::invalid(format!("`{name}` cannot be linked: {why}"))
    }

    fn sweep(&mut self) {
        for at in (0..self.entries.len()).rev() {
            if !self.entries[at].must_stay && Arc::strong_count(&self.entries[at].library) == 1 {
                self.entries.remove(at);
            }
        }
    }
}

/// Says whether the process has the library, which is then never unloaded.
fn keep_if_loaded(name: &str) -> bool {
    const FLAGS: c_int = RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE;
    // SAFETY: nothing is loaded or unloaded, so no code runs.
    unsafe { Handle::open(Some(name), FLAGS) }.is_ok()
}

fn sealed_copy(part: &Part<'_>) -> io::Result<File> {
    // The name shows in the process's map, and may be of any length.
    let name = part.name.rsplit('/').next().unwrap_or_default().replace('\0', "");
    let name = &name[..name.floor_char_boundary(200)];
    let mut file = File::from(memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?);
    file.write_all(part.bytes)?;
    fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::WRITE)?;
    Ok(file)
}
