//! Where an offload's value comes from.

use std::any::Any;

use super::Draft;
use super::keep::Settle;
use crate::schedule::Owner;
use crate::{Error, ErrorKind, Result};

/// The host's part in a transfer.
pub(crate) trait Delivery<T>: Send + Sync {
    /// Allocates and completes the draft, when the offload is first polled.
    fn prepare(&mut self, draft: &mut Draft) -> Result<()>;

    /// Whether the prepared plan is the whole transfer, so that a graph can run it again.
    fn is_recordable(&self) -> bool {
        false
    }

    /// Makes the value. After an error, a device may still be using the operands.
    fn deliver(self: Box<Self>, outcome: Result<()>) -> Result<T>;
}

pub(crate) enum Yield<T> {
    /// What the body returned.
    Returned(fn(&mut dyn Any) -> Option<T>),
    /// The same, left on its device.
    Kept(Settle<T>),
    Constant(fn() -> T),
    Delivered(Box<dyn Delivery<T>>),
}

impl Yield<()> {
    #[inline]
    pub fn nothing() -> Self {
        Self::Constant(|| ())
    }
}

impl<T> Yield<T> {
    #[inline]
    pub fn returned() -> Self
    where
        T: 'static,
    {
        Self::Returned(|output| output.downcast_mut::<Option<T>>()?.take())
    }

    /// The same with no value. A transfer's part is kept, because it holds the operands.
    pub fn discarded(self) -> Yield<()>
    where
        T: 'static,
    {
        match self {
            Self::Delivered(delivery) => Yield::Delivered(Box::new(Discarding(delivery))),
            _ => Yield::nothing(),
        }
    }

    /// The error of an offload that was never submitted, with whatever it has to hand back.
    pub fn refused(self, error: Error) -> Error {
        let Self::Delivered(delivery) = self else { return error };
        delivery.deliver(Err(error.clone())).err().unwrap_or(error)
    }

    /// The value of a decided operation.
    #[inline]
    pub fn take(self, owner: &mut Owner) -> Result<T> {
        let outcome = owner.op().observe();
        match (self, outcome) {
            (Self::Delivered(delivery), outcome) => delivery.deliver(outcome),
            (Self::Constant(value), outcome) => outcome.map(|()| value()),
            (Self::Returned(take), outcome) => take_returned(owner, outcome, take),
            (Self::Kept(settle), outcome) => {
                let scheduler = owner.op().scheduler().cloned();
                take_returned(owner, outcome, |output| settle(output, &scheduler?))
            }
        }
    }
}

#[inline]
fn take_returned<T>(
    owner: &mut Owner,
    outcome: Result<()>,
    take: impl FnOnce(&mut dyn Any) -> Option<T>,
) -> Result<T> {
    match outcome {
        Ok(()) => owner.take_output(take).ok_or_else(|| {
            Error::new(ErrorKind::DeviceLost, "the device reported success without a result")
        }),
        // A task's own `Err` is a failure for its dependants, and a value for its caller.
        Err(error) if error.kind() == ErrorKind::Failed => owner.take_output(take).ok_or(error),
        Err(error) => Err(error),
    }
}

struct Discarding<T>(Box<dyn Delivery<T>>);

impl<T> Delivery<()> for Discarding<T> {
    fn prepare(&mut self, draft: &mut Draft) -> Result<()> {
        self.0.prepare(draft)
    }

    fn deliver(self: Box<Self>, outcome: Result<()>) -> Result<()> {
        self.0.deliver(outcome).map(drop)
    }
}
