//! The one error type.

use std::any::Any;
use std::borrow::Cow;
use std::fmt;
use std::panic::Location;
use std::process::ExitStatus;
use std::sync::{Arc, Mutex};

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, for code that reacts to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The device does not exist, could not start, or has been closed.
    Unavailable,
    /// The device cannot do this.
    Unsupported,
    /// A spec, range, length, grid or device does not fit the call.
    InvalidArgument,
    /// The device, or the host, has too little memory left.
    OutOfMemory,
    /// The body panicked, indexed out of bounds or divided by zero.
    Panicked,
    /// A task returned `Err`, a trigger was failed, or a module's C function did not return zero.
    /// A task's caller gets the `Err` itself, and its dependants get this as their cause.
    Failed,
    /// The process that ran the body died.
    Crashed,
    /// The offload was cancelled, or a trigger was dropped unfired.
    Cancelled,
    /// Something that this offload was `.after` failed.
    Dependency,
    /// The offload reads a range that a failed operation was to write.
    Poisoned,
    /// The offload conflicts with a live mapping, or with a transfer to or from a file or the like.
    Busy,
    /// The device has stopped working.
    DeviceLost,
    /// The device's queue is full.
    Overloaded,
    /// The offload uses a range in a way that its [`Rights`](crate::Rights) do not allow.
    Forbidden,
    /// A file, a reader or a writer failed: see [`Error::io_error`].
    Io,
}

/// Why an operation failed: the kind, the numbers involved, and which offload it was.
///
/// ```
/// # use outboard::{ErrorKind, offload};
/// #[offload(kernel)]
/// fn invert(x: &mut u32) {
///     *x = 1000 / *x;
/// }
/// # futures::executor::block_on(async {
/// let error = invert(&mut [1, 2, 0, 4]).await.unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::Panicked);
/// assert_eq!((error.name(), error.item()), (Some("invert"), Some(2)));
/// # outboard::Result::<()>::Ok(()) }).unwrap();
/// ```
#[derive(Clone)]
pub struct Error(Arc<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: Cow<'static, str>,
    origin: Option<Origin>,
    source_line: Option<(Cow<'static, str>, u32)>,
    item: Option<usize>,
    exit_status: Option<ExitStatus>,
    cause: Option<Error>,
    input: Option<Arc<Input>>,
    io: Option<Arc<std::io::Error>>,
}

/// What a failed call consumed, until somebody takes it back.
type Input = Mutex<Option<Box<dyn Any + Send>>>;

/// Which offload something happened to.
#[derive(Clone)]
pub(crate) struct Origin {
    pub name: &'static str,
    pub call_site: &'static Location<'static>,
    pub label: Option<Arc<str>>,
}

impl Error {
    /// An error as a [`Backend`](crate::Backend) reports it. Outboard adds which offload it hit.
    pub fn new(kind: ErrorKind, message: impl Into<Cow<'static, str>>) -> Self {
        Self(Arc::new(Details {
            kind,
            message: message.into(),
            origin: None,
            source_line: None,
            item: None,
            exit_status: None,
            cause: None,
            input: None,
            io: None,
        }))
    }

    /// Records the line of a body that failed.
    #[must_use]
    pub fn at_line(self, file: impl Into<Cow<'static, str>>, line: u32) -> Self {
        self.with(|details| details.source_line = Some((file.into(), line)))
    }

    /// Records the lowest item that failed.
    #[must_use]
    pub fn at_item(self, item: usize) -> Self {
        self.with(|details| details.item = Some(item))
    }

    /// Records how the process that ran the body has ended, if that is known.
    #[doc(hidden)]
    #[must_use]
    pub fn with_exit_status(self, status: Option<ExitStatus>) -> Self {
        self.with(|details| details.exit_status = status)
    }

    /// The kind of failure.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What happened, without where. For a panic, its own message.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The offloaded function, or the transfer (`"upload"`, `"read"` and so on).
    pub fn name(&self) -> Option<&'static str> {
        Some(self.0.origin.as_ref()?.name)
    }

    /// What [`Offload::label`](crate::Offload::label) was given.
    pub fn label(&self) -> Option<&str> {
        self.0.origin.as_ref()?.label.as_deref()
    }

    /// Where the offload was created.
    pub fn call_site(&self) -> Option<&'static Location<'static>> {
        Some(self.0.origin.as_ref()?.call_site)
    }

    /// The file and line at which a body panicked.
    pub fn source_line(&self) -> Option<(&str, u32)> {
        self.0.source_line.as_ref().map(|(file, line)| (&**file, *line))
    }

    /// The lowest item of a launch that failed.
    pub fn item(&self) -> Option<usize> {
        self.0.item
    }

    /// The exit code or the signal of a worker process that has died.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.0.exit_status
    }

    /// The failure that began it all: for `Poisoned` and `Dependency` an earlier one, else this.
    pub fn first_cause(&self) -> &Error {
        self.0.cause.as_ref().unwrap_or(self)
    }

    /// What the file, reader or writer reported, for an error of the kind `Io`.
    pub fn io_error(&self) -> Option<&std::io::Error> {
        self.0.io.as_deref()
    }

    /// Takes back what a failed call consumed: the `Vec` of an `upload` or `write`, or the
    /// `Buffer` of an `into_vec`. Among clones of the error, the first to ask gets it.
    pub fn take_input<V: 'static>(&self) -> Option<V> {
        let mut input = crate::support::lock(self.0.input.as_ref()?);
        input.take_if(|input| input.is::<V>())?.downcast().ok().map(|input| *input)
    }

    /// The `Vec` that a failed `upload` or `write` was given.
    pub fn into_vec<T: 'static>(self) -> Option<Vec<T>> {
        self.take_input()
    }

    pub(crate) fn invalid(message: impl Into<Cow<'static, str>>) -> Self {
        Self::new(ErrorKind::InvalidArgument, message)
    }

    pub(crate) fn io(doing: impl fmt::Display, error: std::io::Error) -> Self {
        Self::new(ErrorKind::Io, format!("{doing}: {error}"))
            .with(|details| details.io = Some(Arc::new(error)))
    }

    /// Ends a command that was told to stop. The reason for stopping takes its place.
    pub(crate) fn stopped() -> Self {
        Self::new(ErrorKind::Cancelled, "was stopped")
    }

    /// Only the first cause is kept, so a long chain of failures stays one link deep.
    pub(crate) fn caused_by(self, earlier: &Error) -> Self {
        self.with(|details| details.cause = Some(earlier.first_cause().clone()))
    }

    pub(crate) fn during(self, origin: &Origin) -> Self {
        self.with(|details| details.origin = Some(origin.clone()))
    }

    pub(crate) fn handing_back(self, input: impl Any + Send) -> Self {
        self.with(|details| details.input = Some(Arc::new(Mutex::new(Some(Box::new(input))))))
    }

    fn with(mut self, change: impl FnOnce(&mut Details)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`", self.name)?;
        if let Some(label) = &self.label {
            write!(f, " {label:?}")?;
        }
        write!(f, " (called at {}:{})", self.call_site.file(), self.call_site.line())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { kind, message, origin, source_line, item, cause, .. } = &*self.0;
        if let Some(origin) = origin {
            write!(f, "{origin}: ")?;
        }
        if *kind == ErrorKind::Panicked {
            f.write_str("panicked")?;
            if let Some((file, line)) = source_line {
                write!(f, " at {file}:{line}")?;
            }
            if let Some(item) = item {
                write!(f, " on item {item}")?;
            }
            f.write_str(": ")?;
        }
        f.write_str(message)?;
        cause.iter().try_for_each(|cause| write!(f, "; first cause: {cause}"))
    }
}

/// One readable line, since this is what `fn main() -> Result<()>` and `unwrap` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.cause.as_ref().map(|cause| cause as _)
    }
}
