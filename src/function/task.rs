//! The body of a task: any Rust, run once.

use std::any::Any;

use super::repeat::Repeat;
use super::{Body, BoxedBody, Code, Task};
use crate::kernel::Slot;
use crate::support::aside::drop_aside;
use crate::{Error, ErrorKind, Result};

/// `A` is the tuple of by-value arguments. `F` captures nothing.
pub struct TaskCall<A, P, F, R> {
    arguments: Option<A>,
    repeat: P,
    call: F,
    output: Option<R>,
}

impl<A, P, F, R> TaskCall<A, P, F, R> {
    /// `call` yields the task's value and, if that is an `Err`, what to tell its dependants.
    pub fn new(repeat: P, arguments: A, call: F) -> Self
    where
        F: Fn(&[Slot], A) -> (R, Option<String>),
    {
        Self { arguments: Some(arguments), repeat, call, output: None }
    }
}

impl<A, P, F, R> Body for TaskCall<A, P, F, R>
where
    A: Send + 'static,
    P: Repeat<A>,
    F: Fn(&[Slot], A) -> (R, Option<String>) + Copy + Send + 'static,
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

    fn again(&self) -> Option<BoxedBody> {
        let arguments = P::again(self.arguments.as_ref()?)?;
        Some(smallbox::smallbox!(Self::new(self.repeat, arguments, self.call)))
    }
}

impl<A, P, F: Fn(&[Slot], A) -> (R, Option<String>), R> Task for TaskCall<A, P, F, R> {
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
