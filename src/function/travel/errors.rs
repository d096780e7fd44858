//! Errors that are not `Serialize`, and go as what they say.

use std::error::Error;
use std::{io, iter};

use super::bytes::malformed;
use super::codec::Codec;
use super::{Decoder, Encoder};
use crate::Result;
use crate::function::probe::{Report, Retold};

/// A chain is dropped by recursion.
const LONGEST_CHAIN: usize = 256;

// SAFETY: it is not plain.
unsafe impl<E: From<Retold> + AsRef<dyn Error + Send + Sync>> Codec<E> for Report {
    fn encode(error: &E, to: &mut Encoder<'_>) -> Result<()> {
        let first: &dyn Error = error.as_ref();
        let chain = iter::successors(Some(first), |&error| error.source());
        let chain: Vec<_> = chain.take(LONGEST_CHAIN).collect();
        to.count(chain.len())?;
        chain.iter().rev().try_for_each(|error| to.text(&error.to_string()))
    }

    fn decode(from: &mut Decoder<'_>) -> Result<E> {
        let mut error = None;
        for _ in 0..from.count()?.min(LONGEST_CHAIN) {
            error = Some(Retold { message: from.text()?.to_owned(), source: error.map(Box::new) });
        }
        error.map(E::from).ok_or_else(|| malformed("an error has no message"))
    }
}

/// The system's code, or else a kind and a message.
#[derive(Clone, Copy)]
pub struct Io;

const IO_KINDS: &[io::ErrorKind] = {
    use io::ErrorKind::*;
    &[
        Other,
        NotFound,
        PermissionDenied,
        ConnectionRefused,
        ConnectionReset,
        HostUnreachable,
        NetworkUnreachable,
        ConnectionAborted,
        NotConnected,
        AddrInUse,
        AddrNotAvailable,
        NetworkDown,
        BrokenPipe,
        AlreadyExists,
        WouldBlock,
        NotADirectory,
        IsADirectory,
        DirectoryNotEmpty,
        ReadOnlyFilesystem,
        StaleNetworkFileHandle,
        InvalidInput,
        InvalidData,
        TimedOut,
        WriteZero,
        StorageFull,
        NotSeekable,
        QuotaExceeded,
        FileTooLarge,
        ResourceBusy,
        ExecutableFileBusy,
        Deadlock,
        CrossesDevices,
        TooManyLinks,
        InvalidFilename,
        ArgumentListTooLong,
        Interrupted,
        Unsupported,
        UnexpectedEof,
        OutOfMemory,
    ]
};

// SAFETY: it is not plain.
unsafe impl Codec<io::Error> for Io {
    fn encode(error: &io::Error, to: &mut Encoder<'_>) -> Result<()> {
        to.flag(error.raw_os_error().is_some())?;
        match error.raw_os_error() {
            Some(code) => to.put(code),
            None => to.choice(IO_KINDS, error.kind()).and_then(|()| to.text(&error.to_string())),
        }
    }

    fn decode(from: &mut Decoder<'_>) -> Result<io::Error> {
        if from.flag()? {
            return from.get().map(io::Error::from_raw_os_error);
        }
        Ok(io::Error::new(from.choice(IO_KINDS)?, from.text()?))
    }
}
