//! The body of a task: any Rust, run once.

use std::any::Any;

use super::{Body, Code, RustCall, Task};
use crate::kernel::Slot;
use crate::support::aside::drop_aside;
use crate::{Error, ErrorKind, Result};

/// `A` is the list of by-value arguments. `F` captures nothing.
pub struct TaskCall<A, F, R> {
    arguments: Option<A>,
    call: F,
    output: Option<R>,
}

impl<A, F, R> TaskCall<A, F, R> {
    /// `call` yields the task's value and, if that is an `Err`, what to tell its dependants.
    pub fn new(arguments: A, call: F) -> Self
    where
        F: Fn(&[Slot], A) -> (R, Option<String>),
    {
        Self { arguments: Some(arguments), call, output: None }
    }
}

impl<A, F, R> Body for TaskCall<A, F, R>
where
    A: Send + 'static,
    F: Fn(&[Slot], A) -> (R, Option<String>) + Send,
    R: Send + 'static,
{
    fn code(&mut self) -> Code<'_> {
        Code::Task(self)
    }

    fn release(&mut self) {
        drop_aside(&mut self.arguments);
    }

    fn output(&mut self) -> &mut dyn Any {
        &mut self.output
    }

    fn discard_output(&mut self) {
        drop_aside(&mut self.output);
    }
}

impl<A, F, R> RustCall for TaskCall<A, F, R> {
    type Arguments = A;
    type Output = R;

    fn arguments(&self) -> Option<&A> {
        self.arguments.as_ref()
    }
}

impl<A, F: Fn(&[Slot], A) -> (R, Option<String>), R> Task for TaskCall<A, F, R> {
    unsafe fn run(&mut self, slots: &[Slot]) -> Result<()> {
        let (output, failure) =
            (self.call)(slots, self.arguments.take().expect("a task runs once"));
        self.output = Some(output);
        failure.map_or(Ok(()), |message| Err(Error::new(ErrorKind::Failed, message)))
    }
}

/// Tells an `Err` from any other value without adding a bound to the task's return type:
/// `(&&&Returned(&value)).failure()` resolves to the first of these traits that applies.
pub mod outcome {
    use std::fmt::Display;

    pub struct Returned<'a, R>(pub &'a R);

    pub trait PrintableResult {
        fn failure(&self) -> Option<String>;
    }

    impl<T, E: Display> PrintableResult for &&Returned<'_, Result<T, E>> {
        fn failure(&self) -> Option<String> {
            self.0.as_ref().err().map(|error| format!("returned an error: {error}"))
        }
    }

    pub trait AnyResult {
        fn failure(&self) -> Option<String>;
    }

    impl<T, E> AnyResult for &Returned<'_, Result<T, E>> {
        fn failure(&self) -> Option<String> {
            self.0.is_err().then(|| "returned an error".to_owned())
        }
    }

    pub trait AnyValue {
        fn failure(&self) -> Option<String> {
            None
        }
    }

    impl<R> AnyValue for Returned<'_, R> {}
}
