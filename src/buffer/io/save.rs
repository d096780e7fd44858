//! From a device to a file, which is replaced whole or not at all.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use bytemuck::Pod;
use futures::SinkExt;
use futures::channel::mpsc;
use futures::executor::block_on_stream;

use super::send::Chunks;
use crate::buffer::blocking::blocking;
use crate::buffer::{CallSite, Span, read};
use crate::{Error, Result};

pub(in crate::buffer) async fn save<T: Pod + Send + Sync>(
    source: Span<'_, T>,
    path: PathBuf,
    site: CallSite,
) -> Result<()> {
    // Copies, because a mapping on the writer's thread could outlast this future.
    let (len, copy) = (source.len, |chunk| read::read(Span::into_data(chunk)));
    let (first, mut chunks) = Chunks::begin(source, copy, site).await?;
    let (mut sender, rest) = mpsc::channel(1);
    let written = blocking(move || {
        let written = replace(&path, |file| {
            let mut left = len;
            for chunk in std::iter::once(first).chain(block_on_stream(rest)) {
                file.write_all(if size_of::<T>() == 0 {
                    &[]
                } else {
                    bytemuck::cast_slice(&chunk)
                })?;
                left -= chunk.len();
            }
            if left == 0 { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
        });
        written.map_err(|error| Error::io(format!("cannot write `{}`", path.display()), error))
    });
    let fetched = async move {
        // If the writer has gone, its own error says why.
        while let Some(chunk) = chunks.next().await?
            && sender.feed(chunk).await.is_ok()
        {}
        Ok(())
    };
    fetched.await.and(written.await.flatten())
}

/// Writes beside a file and then renames. What is not a file, such as a pipe, is written directly.
fn replace(path: &Path, write: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
    let permissions = match File::options().write(true).open(path) {
        Ok(mut existing) => match existing.metadata()? {
            metadata if metadata.is_file() => Some(metadata.permissions()),
            _ => return write(&mut existing),
        },
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        Err(error) => return Err(error),
    };
    // A link stays one. Had the links made a circle, opening would have failed.
    let mut path = std::path::absolute(path)?;
    while let Ok(target) = fs::read_link(&path) {
        path.pop();
        path.push(target);
    }
    let folder = path.parent().unwrap_or(&path);
    let mut new = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
    permissions.map_or(Ok(()), |permissions| new.as_file().set_permissions(permissions))?;
    write(new.as_file_mut())?;
    new.persist(&path).map(drop).map_err(|error| error.error)
}
