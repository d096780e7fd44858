//! Any Rust value, kept on a device between calls.

mod arguments;

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

pub use arguments::Shared;

use crate::Signal;
use crate::backend::WorkKind;
use crate::backend::host::HostBlock;
use crate::function::{Kept, Parting, named};
use crate::offload::Yield;
use crate::schedule::{Held, Memory, Mode, NewOp, Operand, Owner, Scheduler, Submission, Use};

/// A value that stays on a device between calls, from [`Offload::keep`](crate::Offload::keep)
/// or [`try_keep`](crate::Offload::try_keep).
///
/// Pass `&resident` for a task's `&T` or a `#[shared] &T`, and `&mut resident` for a task's
/// `&mut T`. The call then runs on the resident's device, and is ordered and poisoned as one that
/// reads or writes a buffer is (rules 2 and 5). Dropping the handle never waits: the device drops
/// the value after its last use.
///
/// ```
/// # use outboard::offload;
/// #[offload]
/// fn load(words: &str) -> Vec<String> {
///     words.split(' ').map(str::to_owned).collect()
/// }
///
/// #[offload]
/// fn learn(words: &mut Vec<String>, word: String) -> usize {
///     words.push(word);
///     words.len()
/// }
/// # futures::executor::block_on(async {
/// let mut words = load("one two").keep().await?;
/// assert_eq!(learn(&mut words, "three".to_owned()).await?, 3);
/// # outboard::Result::<()>::Ok(()) }).unwrap();
/// ```
pub struct Resident<T> {
    /// Taken only when the handle is dropped.
    kept: Option<Arc<Kept>>,
    /// One byte, which stands for the value in the order of calls and carries its poison.
    order: Held,
    /// The handle itself never touches the value, so it may be shared whatever that is.
    value: PhantomData<fn(T) -> T>,
    #[cfg(feature = "test-util")]
    _witnessed: Option<Arc<str>>,
}

impl<T> Resident<T> {
    pub(crate) fn new(kept: Arc<Kept>, scheduler: &Arc<Scheduler>) -> Self {
        let order = Held::new(scheduler, Memory::Host(HostBlock::from_vec(vec![0u8])), 1, None);
        Self {
            kept: Some(kept),
            order,
            value: PhantomData,
            #[cfg(feature = "test-util")]
            _witnessed: crate::schedule::Witness::note_resident(std::any::type_name::<T>()),
        }
    }

    /// Declares the value good as it is, for work submitted from now on. It is as the failed
    /// call left it. There is no need to await this.
    #[track_caller]
    pub fn clear_poison(&mut self) -> Signal<()> {
        let mut plan = NewOp::new(named!("clear_poison"));
        plan.operands.push(self.operand(Use::Overwrite));
        let scheduler = &self.order.scheduler;
        let owner = Owner::new(scheduler.clone().adopt(plan, None), Mode::Internal);
        // SAFETY: the resident is borrowed exclusively.
        unsafe { scheduler.submit(owner.op(), Submission::internal()) };
        Signal::new(owner, Yield::nothing())
    }

    fn operand(&self, usage: Use) -> Operand {
        Operand::in_buffer(&self.order, 0..1, 0, usage)
    }

    fn kept(&self) -> Arc<Kept> {
        self.kept.clone().expect("the handle has not been dropped")
    }
}

impl<T> Drop for Resident<T> {
    fn drop(&mut self) {
        let mut plan = NewOp::new(named!("drop"));
        plan.call(WorkKind::Task, Parting(self.kept.take()));
        // It follows every user, runs in spite of poison, and leaves that as it is.
        plan.operands.push(self.operand(Use::Restore));
        let scheduler = &self.order.scheduler;
        // SAFETY: the resident is borrowed exclusively.
        unsafe { scheduler.submit_chore(plan) };
    }
}

impl<T> fmt::Debug for Resident<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Resident<{}> on {}", std::any::type_name::<T>(), self.order.scheduler.info.spec)
    }
}
