//! Version 1 of the interface between a host and a module. Only C's types cross it, nothing
//! unwinds through it, and each side frees what it has allocated.
//!
//! The version is in the name of each symbol, so it is known before any of a library's code runs.
//! It covers this file and the bytes that `value` and `signature` write.

use std::ffi::c_void;
use std::ptr;

use crate::{Cache, Error, ErrorKind, Result};

pub const VERSION: u32 = 1;

/// A function is the [`Export`] named `outboard_v1_NAME`.
pub const PREFIX: &str = "outboard_v";

/// Lines of `key=value`.
pub const METADATA: &str = "outboard_metadata";

/// Each goes as its index, and any other as the first.
pub const CACHES: [Cache; 3] = [Cache::Auto, Cache::Preload, Cache::Stream];
const FAILURES: [ErrorKind; 6] = {
    use ErrorKind::*;
    [Unsupported, InvalidArgument, OutOfMemory, Panicked, Failed, Cancelled]
};

pub fn index_in<T: PartialEq>(choices: &[T], choice: T) -> u32 {
    choices.iter().position(|it| *it == choice).unwrap_or(0) as u32
}

pub fn chosen<T: Copy>(choices: &[T], index: u32) -> T {
    *choices.get(index as usize).unwrap_or(&choices[0])
}

/// One `#[offload(export)]` function.
#[repr(C)]
pub struct Export {
    /// Replies with the signature.
    pub(super) describe: unsafe extern "C" fn(&Reply),
    /// Gives a call and the number of its units, or else null and a failure.
    pub(super) start: unsafe extern "C" fn(&Launch, &mut usize, &Reply) -> *mut c_void,
    /// Runs a call's units, from the first and up to the last number, as the given worker.
    pub(super) run: unsafe extern "C" fn(*mut c_void, usize, usize, usize, &Reply),
    /// Frees a call, and replies with its value if it has one. It is told whether every unit has
    /// succeeded.
    pub(super) end: unsafe extern "C" fn(*mut c_void, bool, &Reply),
}

#[repr(C)]
pub struct Launch {
    pub grid: [usize; 3],
    pub values: Span<u8>,
    /// Their memory is the call's until it ends. The lengths are those of [`Slot`](crate::kernel::Slot).
    pub regions: Span<Span<u8>>,
    pub workers: usize,
    /// Answers on a thread that is in `run`.
    pub is_cancelled: extern "C" fn() -> bool,
    pub cache: u32,
}

/// Never null.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Span<T> {
    pub start: *const T,
    pub len: usize,
}

impl<T> Span<T> {
    pub fn of(elements: &[T]) -> Self {
        Self { start: elements.as_ptr(), len: elements.len() }
    }

    /// # Safety
    /// What it was made of is still borrowed.
    pub unsafe fn get(&self) -> &[T] {
        // SAFETY: as the caller promises.
        unsafe { std::slice::from_raw_parts(self.start, self.len) }
    }
}

#[repr(C)]
struct Failure {
    kind: u32,
    /// Zero if it is not known.
    line: u32,
    /// `usize::MAX` if there is none.
    item: usize,
    message: Span<u8>,
    file: Span<u8>,
}

/// How a module answers, on the thread that called it. The host copies what it is shown.
#[repr(C)]
pub struct Reply {
    context: *mut c_void,
    value: unsafe extern "C" fn(*mut c_void, Span<u8>),
    fail: unsafe extern "C" fn(*mut c_void, &Failure),
}

/// What a module has replied.
pub struct Answer {
    pub value: Option<Vec<u8>>,
    pub status: Result<()>,
}

impl Reply {
    /// The host's side.
    pub fn collect(ask: impl FnOnce(&Self)) -> Answer {
        unsafe extern "C" fn value(answer: *mut c_void, bytes: Span<u8>) {
            // SAFETY: the context is the answer below, and the module is showing the bytes.
            unsafe { (*answer.cast::<Answer>()).value = Some(bytes.get().to_vec()) };
        }
        unsafe extern "C" fn fail(answer: *mut c_void, failure: &Failure) {
            // SAFETY: the module is showing the bytes.
            let text = |span: Span<u8>| String::from_utf8_lossy(unsafe { span.get() }).into_owned();
            let mut error = Error::new(chosen(&FAILURES, failure.kind), text(failure.message));
            if failure.line != 0 {
                error = error.at_line(text(failure.file), failure.line);
            }
            if failure.item != usize::MAX {
                error = error.at_item(failure.item);
            }
            // SAFETY: the context is the answer below.
            unsafe { (*answer.cast::<Answer>()).status = Err(error) };
        }
        let mut answer = Answer { value: None, status: Ok(()) };
        ask(&Self { context: ptr::from_mut(&mut answer).cast(), value, fail });
        answer
    }

    pub fn give(&self, bytes: &[u8]) {
        // SAFETY: the host made the reply with this context, for this thread.
        unsafe { (self.value)(self.context, Span::of(bytes)) }
    }

    pub fn fail(&self, error: &Error) {
        let (file, line) = error.source_line().unwrap_or_default();
        let failure = Failure {
            kind: index_in(&FAILURES, error.kind()),
            line,
            item: error.item().unwrap_or(usize::MAX),
            message: Span::of(error.message().as_bytes()),
            file: Span::of(file.as_bytes()),
        };
        // SAFETY: the host made the reply with this context, for this thread.
        unsafe { (self.fail)(self.context, &failure) }
    }
}
