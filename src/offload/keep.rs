//! Leaving a call's result on its device.

use std::any::Any;
use std::mem;
use std::sync::Arc;

use super::{ALREADY_OVER, Delivery, Draft, Offload, Stage, Yield};
use crate::backend::WorkKind;
use crate::function::{Keep, Keeping, Kept};
use crate::schedule::{Operand, Scheduler, Step, Use};
use crate::{Error, Resident, Result};

/// Makes an offload's value of the output of a [`Keeping`].
pub(crate) type Settle<T> = fn(&mut dyn Any, &Arc<Scheduler>) -> Option<T>;

impl<'a, T: Send + 'static> Offload<'a, T> {
    /// Leaves the result of a task or a `parallel` function on its device, and yields a handle
    /// to it. The value never travels, so it may be of any type on any device that runs Rust.
    pub fn keep(self) -> Offload<'a, Resident<T>> {
        self.keeping(Keep::Whole, |output, scheduler| {
            let keeping = output.downcast_mut::<Keeping>()?;
            let kept = keeping.receipt.take().or_else(|| returned::<T>(keeping).map(Kept::new))?;
            Some(Resident::new(kept, scheduler))
        })
    }

    fn keeping<U>(mut self, part: Keep, settle: Settle<U>) -> Offload<'a, U> {
        self = self.build(|_| ());
        let Stage::Drafted(mut draft, yields) = mem::replace(&mut self.stage, Stage::Over) else {
            panic!("{ALREADY_OVER}")
        };
        let is_rust = matches!(draft.plan.step, Step::Call(WorkKind::Task | WorkKind::Parallel));
        let yields = if is_rust && matches!(yields, Yield::Returned(_)) {
            draft.plan.wrap_body(|call| Keeping { call, part, receipt: None });
            // Like any resident, the one to be has a slot, by which a device knows of it early.
            draft.plan.operands.push(Operand::on_host(std::ptr::dangling_mut(), 0, 0, Use::Read));
            Yield::Kept(settle)
        } else {
            draft.refuse(Error::invalid(
                "has no result for `.keep` to keep: that is for tasks and `parallel` functions",
            ));
            Yield::Delivered(Box::new(Refused(yields)))
        };
        // SAFETY: the borrows are the same.
        unsafe { Offload::new(draft, yields) }
    }
}

impl<'a, T: Send + 'static, E: Send + 'static> Offload<'a, Result<T, E>> {
    /// As [`keep`](Self::keep), for what is in an `Ok`. An `Err` comes back to the caller, so
    /// this is awaited with `??`.
    pub fn try_keep(self) -> Offload<'a, Result<Resident<T>, E>> {
        self.keeping(Keep::Success, |output, scheduler| {
            let keeping = output.downcast_mut::<Keeping>()?;
            let kept = match keeping.receipt.take() {
                Some(receipt) => Ok(receipt),
                None => returned::<Result<T, E>>(keeping)?.map(Kept::new),
            };
            Some(kept.map(|kept| Resident::new(kept, scheduler)))
        })
    }
}

fn returned<T: 'static>(keeping: &mut Keeping) -> Option<T> {
    keeping.call.output().downcast_mut::<Option<T>>()?.take()
}

/// Holds a transfer's operands until its refusal, and hands back what it consumed.
struct Refused<T>(Yield<T>);

impl<T, U> Delivery<U> for Refused<T> {
    fn prepare(&mut self, _: &mut Draft) -> Result<()> {
        Ok(())
    }

    fn deliver(self: Box<Self>, outcome: Result<()>) -> Result<U> {
        let refusal = outcome.expect_err("the draft was refused");
        Err(match self.0 {
            Yield::Delivered(delivery) => delivery.deliver(Err(refusal.clone())).err(),
            _ => None,
        }
        .unwrap_or(refusal))
    }
}
