//! Completions that can be awaited by many, combined, and made by hand.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project::pin_project;

use crate::function::named;
use crate::schedule::{Needs, NewOp, Op, State, Watch, join};
use crate::support::background;
use crate::{Error, ErrorKind, Result};

/// A completion: of a [`Signal`](crate::Signal), of several events, or of something on the host.
///
/// Await it, or hand it to [`Offload::after`](crate::Offload::after). It fails if what it stands
/// for does. Clones are cheap, and dropping one changes nothing.
///
/// ```
/// # use outboard::{Event, offload};
/// # #[offload] fn answer() -> u32 { 42 }
/// # futures::executor::block_on(async {
/// let (trigger, go) = Event::manual();
/// let answer = answer().after(go).signal();
/// assert!(!answer.is_done());
/// trigger.fire();
/// assert_eq!(answer.await?, 42);
/// # outboard::Result::<()>::Ok(()) }).unwrap();
/// ```
#[must_use = "an event does nothing unless it is awaited or passed to `.after`"]
pub struct Event(pub(crate) Watch);

impl Event {
    /// Happens when all of `events` have, and fails as soon as one of them does.
    #[track_caller]
    pub fn all(events: impl IntoIterator<Item: Into<Event>>) -> Self {
        Self::of(join(NewOp::new(named!("Event::all")), Needs::All(watches(events))))
    }

    /// Ends as the first of `events` to end does. With no events it is `InvalidArgument`.
    #[track_caller]
    pub fn any(events: impl IntoIterator<Item: Into<Event>>) -> Self {
        let events = watches(events);
        let is_empty = events.is_empty();
        let op = join(NewOp::new(named!("Event::any")), Needs::Any(events));
        if is_empty {
            op.abort(Error::invalid("has no events, so it could never happen"));
        }
        Self::of(op)
    }

    /// An event that happens when its trigger is fired, and fails if that is dropped instead.
    #[track_caller]
    pub fn manual() -> (Trigger, Self) {
        Self::triggered(NewOp::new(named!("Event::manual")))
    }

    /// Happens when `future` completes, and fails if that yields `Err` or `None`, or panics.
    ///
    /// The future is spawned at once: on the current tokio runtime, or outside one on a library
    /// thread that has tokio's timers. Like any spawned task it runs to its end even if the event is
    /// dropped, so for something long-lived make one event and clone it.
    #[track_caller]
    pub fn when(future: impl Future<Output: Completion> + Send + 'static) -> Self {
        let (trigger, event) = Self::triggered(NewOp::new(named!("Event::when")));
        match tokio::runtime::Handle::try_current().or_else(|_| background::runtime().cloned()) {
            Ok(runtime) => drop(runtime.spawn(Firing { future, trigger: Some(trigger) })),
            Err(error) => trigger.0.abort(error),
        }
        event
    }

    /// Whether awaiting it would return at once.
    pub fn is_done(&self) -> bool {
        self.0.op().state().is_decided()
    }

    #[inline]
    pub(crate) fn of(op: Op) -> Self {
        Self(Watch::new(op))
    }

    fn triggered(plan: NewOp) -> (Trigger, Self) {
        let op = join(plan, Needs::Trigger);
        (Trigger(op.clone()), Self::of(op))
    }
}

fn watches(events: impl IntoIterator<Item: Into<Event>>) -> Vec<Watch> {
    events.into_iter().map(|event| event.into().0).collect()
}

impl Future for Event {
    type Output = Result<()>;

    #[cfg_attr(feature = "test-util", track_caller)]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
        self.0.op().check_may_wait()?;
        #[cfg(feature = "test-util")]
        if !self.is_done() {
            crate::schedule::Witness::note_wait(self.0.op(), Some(std::panic::Location::caller()));
        }
        self.0.poll(cx, State::is_decided).map(|()| self.0.op().observe())
    }
}

impl Clone for Event {
    fn clone(&self) -> Self {
        Self::of(self.0.op().clone())
    }
}

impl From<&Event> for Event {
    fn from(event: &Event) -> Self {
        event.clone()
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.0.op().plan.descriptor.name;
        f.debug_struct("Event").field("of", &name).field("is_done", &self.is_done()).finish()
    }
}

/// Completes an event from [`Event::manual`]. Dropping it unfired fails the event as `Cancelled`.
#[must_use = "dropping a trigger fails its event"]
pub struct Trigger(Op);

impl Trigger {
    /// Lets everything that waits for the event go on.
    pub fn fire(self) {
        self.0.clone().fire();
    }

    /// Fails the event, and everything that is `.after` it, for this reason.
    pub fn fail(self, why: impl fmt::Display) {
        self.0.abort(Error::new(ErrorKind::Failed, why.to_string()));
    }
}

impl Drop for Trigger {
    fn drop(&mut self) {
        if !self.0.state().is_decided() {
            self.0.abort(Error::new(ErrorKind::Cancelled, "its trigger was dropped unfired"));
        }
    }
}

impl fmt::Debug for Trigger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Trigger").finish_non_exhaustive()
    }
}

/// What a future given to [`Event::when`] may yield.
#[diagnostic::on_unimplemented(note = "discard the value with `async move {{ future.await; }}`")]
pub trait Completion {
    /// Why the event should fail, if it should.
    fn failure(&self) -> Option<String>;
}

impl Completion for () {
    fn failure(&self) -> Option<String> {
        None
    }
}

impl<T, E: fmt::Display> Completion for Result<T, E> {
    fn failure(&self) -> Option<String> {
        self.as_ref().err().map(E::to_string)
    }
}

impl<T> Completion for Option<T> {
    fn failure(&self) -> Option<String> {
        self.is_none().then(|| "its future yielded `None`".to_owned())
    }
}

/// If the future panics, or its runtime shuts down, dropping this drops the trigger.
#[pin_project]
struct Firing<F> {
    #[pin]
    future: F,
    trigger: Option<Trigger>,
}

impl<F: Future<Output: Completion>> Future for Firing<F> {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let this = self.project();
        match (ready!(this.future.poll(cx)).failure(), this.trigger.take()) {
            (None, Some(trigger)) => trigger.fire(),
            (Some(why), Some(trigger)) => trigger.fail(why),
            (_, None) => {}
        }
        Poll::Ready(())
    }
}
