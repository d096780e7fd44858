//! Which files to read, and what to call the results.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

use walkdir::{DirEntry, WalkDir};

const EXTENSIONS: [&str; 5] = ["png", "jpg", "jpeg", "jpe", "jfif"];

pub enum Source {
    File(PathBuf),
    Mandelbrot,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Mandelbrot => f.write_str("the Mandelbrot set"),
        }
    }
}

/// The files named and the pictures under the folders named, each once; and what went wrong.
///
/// The list is complete before anything is written, so a run never reads its own results.
pub fn find(inputs: &[PathBuf], out: &Path) -> (Vec<Source>, Vec<String>) {
    let (mut files, mut problems) = (Vec::new(), Vec::new());
    for input in inputs {
        let before = files.len();
        if input.is_dir() {
            search(input, &real_path(out), &mut files, &mut problems);
        } else if let Err(error) = input.metadata() {
            problems.push(format!("{}: {error}", input.display()));
            continue;
        } else {
            files.push(input.clone());
        }
        if files.len() == before {
            problems.push(format!("{}: found no PNG or JPEG files in it", input.display()));
        }
    }
    let mut seen = HashSet::new();
    files.retain(|path| seen.insert(real_path(path)));
    (files.into_iter().map(Source::File).collect(), problems)
}

/// Passes over hidden files, links to folders, and the output folder.
fn search(folder: &Path, out: &Path, files: &mut Vec<PathBuf>, problems: &mut Vec<String>) {
    let is_wanted = |entry: &DirEntry| {
        let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
        !(is_hidden || entry.file_type().is_dir() && real_path(entry.path()) == out)
    };
    for entry in
        WalkDir::new(folder).min_depth(1).sort_by_file_name().into_iter().filter_entry(is_wanted)
    {
        match entry {
            Ok(entry) if is_picture(entry.path()) => files.push(entry.into_path()),
            Ok(_) => {}
            Err(error) => problems.push(error.to_string()),
        }
    }
}

fn is_picture(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)) && !path.is_dir()
}

fn real_path(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

/// Hands out names that nothing in the output folder has, even if letter case is ignored.
pub struct Names {
    folder: PathBuf,
    taken: HashSet<String>,
}

impl Names {
    pub fn in_folder(folder: &Path) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        let names = fs::read_dir(folder)?.map(|entry| Ok(fold_case(&entry?.file_name())));
        Ok(Self { folder: folder.to_owned(), taken: names.collect::<io::Result<_>>()? })
    }

    /// `cat.png` for `cat.jpg`, or if that is taken `cat-2.png`, and so on.
    pub fn claim(&mut self, source: &Source) -> PathBuf {
        let stem = match source {
            Source::File(path) => path.file_stem().unwrap_or_default(),
            Source::Mandelbrot => OsStr::new("mandelbrot"),
        };
        let mut number = 1;
        loop {
            let mut name = stem.to_owned();
            name.push(if number == 1 { ".png".to_owned() } else { format!("-{number}.png") });
            if self.taken.insert(fold_case(&name)) {
                return self.folder.join(name);
            }
            number += 1;
        }
    }
}

fn fold_case(name: &OsStr) -> String {
    name.to_string_lossy().to_lowercase()
}
