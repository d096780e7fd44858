//! A library and its dependencies as one run of bytes. That stays in a buffer of the device, and
//! is the first region of every call, so whichever process runs a call can load the module.

use super::value::bytes_of;
use crate::Result;
use crate::function::travel::Decoder;

pub struct Bundle<'a> {
    /// Each comes after those that it needs.
    pub dependencies: Vec<Part<'a>>,
    pub root: Part<'a>,
    /// The names that are left to the system's loader.
    pub from_system: Vec<&'a str>,
    /// The symbols that calls name, by their place in these two.
    pub exports: Vec<&'a str>,
    pub functions: Vec<&'a str>,
}

pub struct Part<'a> {
    /// What a dependency is needed as.
    pub name: &'a str,
    /// Empty if it has none.
    pub soname: &'a str,
    pub bytes: &'a [u8],
    pub must_stay: bool,
}

impl<'a> Bundle<'a> {
    pub fn encode(&self) -> Result<Vec<u8>> {
        bytes_of(|to| {
            for names in [&self.from_system, &self.exports, &self.functions] {
                to.count(names.len())?;
                names.iter().try_for_each(|name| to.text(name))?;
            }
            to.count(self.dependencies.len())?;
            self.dependencies.iter().chain([&self.root]).try_for_each(|part| {
                to.flag(part.must_stay)?;
                to.text(part.name)?;
                to.text(part.soname).and_then(|()| to.counted(part.bytes))
            })
        })
    }

    pub fn decode(bytes: &'a [u8]) -> Result<Self> {
        fn list<'a, T>(
            from: &mut Decoder<'a>,
            read: impl Fn(&mut Decoder<'a>) -> Result<T>,
        ) -> Result<Vec<T>> {
            (0..from.count()?).map(|_| read(from)).collect()
        }
        let part = |from: &mut Decoder<'a>| {
            let must_stay = from.flag()?;
            Ok(Part { must_stay, name: from.text()?, soname: from.text()?, bytes: from.counted()? })
        };
        let from = &mut Decoder::new(bytes, None);
        Ok(Self {
            from_system: list(from, Decoder::text)?,
            exports: list(from, Decoder::text)?,
            functions: list(from, Decoder::text)?,
            dependencies: list(from, part)?,
            root: part(from)?,
        })
    }
}
