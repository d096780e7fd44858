//! Where a module comes from, and the search for its dependencies.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::{env, fmt};

use bytes::Bytes;
use object::ReadCache;

use super::bundle::{Bundle, Part};
use super::elf::{self, Contents, Flaw};
use crate::{Error, Result};

/// A shared library to load, in a file or in memory. A path converts to one.
#[derive(Clone)]
pub struct Library {
    source: Source,
    offered: Vec<Library>,
}

#[derive(Clone)]
enum Source {
    File(PathBuf),
    Memory(String, Bytes),
}

impl<P: AsRef<Path>> From<P> for Library {
    fn from(path: P) -> Self {
        Self { source: Source::File(path.as_ref().to_owned()), offered: Vec::new() }
    }
}

impl fmt::Debug for Library {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Library").field(&self.source.title()).field(&self.offered).finish()
    }
}

/// A library, read and checked together with what it needs.
pub(super) struct Packed {
    pub title: String,
    pub bundle: Vec<u8>,
    pub contents: Contents,
}

impl Library {
    /// The contents of a library's file. `name`, such as `libfilters.so`, stands for the file's.
    pub fn from_bytes(name: impl Into<String>, bytes: impl Into<Bytes>) -> Self {
        Self { source: Source::Memory(name.into(), bytes.into()), offered: Vec::new() }
    }

    /// Offers a library that this one may need, directly or not, ahead of any search. It is taken
    /// if it is needed by its file's name or by its `SONAME`.
    #[must_use]
    pub fn dependency(mut self, library: impl Into<Self>) -> Self {
        let mut library = library.into();
        self.offered.append(&mut library.offered);
        self.offered.push(library);
        self
    }

    /// This reads files, so it may block.
    pub(super) fn pack(self) -> Result<Packed> {
        let root = self.source.read()?;
        let offered = self.offered.iter().map(|it| it.source.read()).collect::<Result<Vec<_>>>()?;
        let mut search = Search { offered: &offered, found: Vec::new(), begun: BTreeMap::new() };
        search.add_needs_of(&root, &[])?;
        let all = search.found.iter().map(|(_, image)| image).chain([&root]);
        let parts = search.found.iter().map(|(name, image)| image.part(name));
        let needed = all.flat_map(|image| &image.contents.needed).map(String::as_str);
        let Contents { exports, functions, .. } = &root.contents;
        let bundle = Bundle {
            dependencies: parts.collect(),
            root: root.part(&root.title),
            from_system: needed
                .filter(|name| search.found.iter().all(|it| it.0 != *name))
                .collect(),
            exports: exports.iter().map(String::as_str).collect(),
            functions: functions.iter().map(String::as_str).collect(),
        };
        Ok(Packed { bundle: bundle.encode()?, title: root.title, contents: root.contents })
    }
}

#[derive(Clone)]
struct Image {
    title: String,
    /// What `$ORIGIN` stands for.
    folder: Option<PathBuf>,
    bytes: Bytes,
    contents: Contents,
}

impl Image {
    fn part<'a>(&'a self, name: &'a str) -> Part<'a> {
        let Contents { soname, must_stay, .. } = &self.contents;
        Part {
            name,
            soname: soname.as_deref().unwrap_or(""),
            bytes: &self.bytes,
            must_stay: *must_stay,
        }
    }

    fn answers_to(&self, name: &str) -> bool {
        self.contents.soname.as_deref() == Some(name) || Path::new(&self.title).ends_with(name)
    }

    /// The folders of a search path.
    fn folders(&self, list: Option<&str>) -> Vec<Folder> {
        let folder = |entry: &str| {
            let rest = entry.strip_prefix("$ORIGIN").or_else(|| entry.strip_prefix("${ORIGIN}"));
            Some(match rest {
                Some(rest) => Folder::Own(self.folder.as_ref()?.join(rest.trim_start_matches('/'))),
                None => Folder::System(entry.into()),
            })
        };
        list.into_iter().flat_map(|list| list.split(':')).filter_map(folder).collect()
    }
}

impl Source {
    fn title(&self) -> String {
        match self {
            Self::File(path) => path.display().to_string(),
            Self::Memory(name, _) => name.clone(),
        }
    }

    fn read(&self) -> Result<Image> {
        let title = self.title();
        let (bytes, folder) = match self {
            Self::File(path) => {
                let (mut file, mut bytes) = (open_checked(path)?, Vec::new());
                let read = io::Seek::rewind(&mut file).and_then(|()| file.read_to_end(&mut bytes));
                read.map_err(|error| unreadable(path, error))?;
                (bytes.into(), path.parent().map(Path::to_owned))
            }
            Self::Memory(_, bytes) => (bytes.clone(), None),
        };
        let contents = elf::read(&bytes).map_err(|flaw| refuse(&title, flaw))?;
        Ok(Image { title, folder, bytes, contents })
    }
}

/// Reads no more than the headers, since the file may be anything and of any size.
fn open_checked(path: &Path) -> Result<File> {
    // Opening a pipe could wait for ever.
    if !fs::metadata(path).map_err(|error| unreadable(path, error))?.is_file() {
        return Err(refuse(path.display(), Flaw("is not a regular file".to_owned())));
    }
    let file = ReadCache::new(File::open(path).map_err(|error| unreadable(path, error))?);
    elf::check(&file).map_err(|flaw| refuse(path.display(), flaw))?;
    Ok(file.into_inner())
}

fn refuse(title: impl fmt::Display, Flaw(flaw): Flaw) -> Error {
    Error::invalid(format!("`{title}` {flaw}"))
}

fn unreadable(path: &Path, error: io::Error) -> Error {
    Error::io(format_args!("`{}` cannot be read", path.display()), error)
}

#[derive(Clone)]
enum Folder {
    /// Found from `$ORIGIN`, which a copy has lost. What is there goes along with the module.
    Own(PathBuf),
    /// The loader finds what is there.
    System(PathBuf),
}

struct Search<'a> {
    offered: &'a [Image],
    /// Each with the name that it is needed by, and after those that it needs.
    found: Vec<(String, Image)>,
    /// The names that have come up, and whether their own needs have been met.
    begun: BTreeMap<String, bool>,
}

impl Search<'_> {
    /// Looks where the system's loader would, up to its cache and its default folders.
    /// `inherited` is the `RPATH` of the libraries that led here.
    fn add_needs_of(&mut self, image: &Image, inherited: &[Folder]) -> Result<()> {
        let Contents { needed, rpath, runpath, .. } = &image.contents;
        let rpath = [&image.folders(rpath.as_deref())[..], inherited].concat();
        let mut folders = if runpath.is_some() { Vec::new() } else { rpath.clone() };
        folders.extend(
            env::var_os("LD_LIBRARY_PATH").iter().flat_map(env::split_paths).map(Folder::System),
        );
        folders.extend(image.folders(runpath.as_deref()));
        for name in needed {
            match self.begun.get(name) {
                Some(true) => continue,
                Some(false) => {
                    let flaw = format!("needs `{name}`, which needs it in turn");
                    return Err(refuse(&image.title, Flaw(flaw)));
                }
                None => self.begun.insert(name.clone(), false),
            };
            if let Some(dependency) = self.find(name, &folders)? {
                self.add_needs_of(&dependency, &rpath)?;
                self.found.push((name.clone(), dependency));
            }
            self.begun.insert(name.clone(), true);
        }
        Ok(())
    }

    /// `None` leaves it to the loader.
    fn find(&self, name: &str, folders: &[Folder]) -> Result<Option<Image>> {
        if let Some(offered) = self.offered.iter().find(|image| image.answers_to(name)) {
            return Ok(Some(offered.clone()));
        }
        let as_it_is = [Folder::System(PathBuf::new())];
        for folder in if name.contains('/') { &as_it_is } else { folders } {
            let (Folder::Own(path) | Folder::System(path)) = folder;
            let (path, mut start) = (path.join(name), Vec::new());
            let is_there = path.is_file()
                && File::open(&path).and_then(|file| file.take(64).read_to_end(&mut start)).is_ok();
            match folder {
                _ if !is_there || elf::is_foreign(&start) => {}
                Folder::Own(_) => return Source::File(path).read().map(Some),
                Folder::System(_) => return open_checked(&path).map(|_| None),
            }
        }
        Ok(None)
    }
}
