//! A program for the device, and starting one that was built elsewhere.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use super::library::Permission;
use super::machine::Shared;
use super::memory::PAGE;
use super::word::Word;
use crate::backend::Access;
use crate::backend::gpu::native::Handles;
use crate::kernel::emit::Dialect;
use crate::{Error, ErrorKind, Result};

/// A kernel that Vortex's own tools have built, for
/// [`Arguments::start`](crate::native::Arguments::start). Clones share the bytes.
///
/// The file does not say whether its code is 32-bit or 64-bit, and that must match the device.
#[derive(Clone)]
pub struct Vxbin {
    start: u64,
    end: u64,
    contents: Arc<[u8]>,
}

impl Vxbin {
    /// Takes the contents of a `.vxbin` file.
    ///
    /// # Errors
    /// `InvalidArgument` if they are not an image.
    pub fn new(file: impl AsRef<[u8]>) -> Result<Self> {
        let refuse = |why: &str| Error::invalid(format!("this is no .vxbin image: {why}"));
        let file = file.as_ref();
        if file.starts_with(b"\x7fELF") {
            return Err(refuse("it is an ELF file, which Vortex's `vxbin.py` converts"));
        }
        let parts = file.split_first_chunk::<16>().filter(|(_, contents)| contents.len() >= 4);
        let (header, contents) = parts.ok_or_else(|| refuse("it is too short to hold any code"))?;
        let [start, end] = bytemuck::cast::<_, [u64; 2]>(*header).map(u64::from_le);
        let why = if start >= end || end > Word::Bits64.memory_end() - PAGE {
            "which is no range of Vortex's memory".to_owned()
        } else if contents.len() as u64 > end - start {
            format!("but {} bytes follow", contents.len())
        } else if !start.is_multiple_of(PAGE) {
            "which does not start at a page".to_owned()
        } else {
            return Ok(Self { start, end, contents: contents.into() });
        };
        Err(refuse(&format!("its header says {start:#x}..{end:#x}, {why}")))
    }

    /// Reads a `.vxbin` file. This blocks.
    ///
    /// # Errors
    /// `Io` if it cannot be read, and otherwise as [`new`](Self::new).
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let (path, shown) = (path.as_ref(), path.as_ref().display());
        let file =
            std::fs::read(path).map_err(|error| Error::io(format!("reading {shown}"), error))?;
        Self::new(file).map_err(|error| Error::invalid(format!("{shown}: {}", error.message())))
    }

    pub(super) fn start(&self) -> u64 {
        self.start
    }

    pub(super) fn contents(&self) -> &[u8] {
        &self.contents
    }

    pub(super) fn bytes_in_memory(&self) -> u64 {
        self.end - self.start
    }
}

impl fmt::Debug for Vxbin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Vxbin({:#x}..{:#x})", self.start, self.end)
    }
}

/// An image and its struct of arguments, which still lacks the buffers' addresses.
pub(crate) struct Start {
    image: Vxbin,
    argument: Vec<u8>,
    /// For each buffer, where in the struct its address goes.
    pointers: Vec<(usize, Access)>,
}

impl Start {
    pub fn of(image: &Vxbin) -> Self {
        Self { image: image.clone(), argument: Vec::new(), pointers: Vec::new() }
    }

    pub fn add_value(&mut self, bytes: &[u8], align: usize) {
        self.argument.resize(self.argument.len().next_multiple_of(align), 0);
        self.argument.extend(bytes);
    }

    pub fn add_pointer(&mut self, access: Access) {
        self.add_value(&[0; 8], 8);
        self.pointers.push((self.argument.len() - 8, access));
    }

    pub fn run(&self, handles: &Handles) -> Result<()> {
        if handles.dialect != Dialect::Vortex {
            return Err(Error::new(ErrorKind::Unsupported, "is an image for Vortex"));
        }
        let (mut argument, mut inputs) = (self.argument.clone(), Vec::new());
        for (&(at, access), buffer) in self.pointers.iter().zip(&handles.buffers) {
            argument[at..][..8].copy_from_slice(&buffer.address.to_le_bytes());
            inputs
                .extend((access == Access::Read).then_some((buffer.address, buffer.bytes as u64)));
        }
        let shared = Shared::get()?;
        let exit_code = shared.with(|machine| {
            let address = machine.workspace(argument.len() as u64)?;
            machine.memory.write(address, &argument)?;
            let permit = |memory: &super::memory::Memory, to| {
                inputs.iter().try_for_each(|&(address, bytes)| memory.permit(address, bytes, to))
            };
            permit(&machine.memory, Permission::Read)?;
            match machine.run(shared, &self.image, address) {
                Err(error) if error.kind() == ErrorKind::DeviceLost => Err(error),
                outcome => permit(&machine.memory, Permission::ReadWrite).and(outcome),
            }
        })?;
        match exit_code as i32 {
            0 => Ok(()),
            code => Err(Error::new(ErrorKind::Crashed, format!("exited with the code {code}"))),
        }
    }
}
