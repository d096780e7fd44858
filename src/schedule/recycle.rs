//! New operations, built in place in the memory of finished ones.
//!
//! The allocator is slow at this pattern, in which hundreds are freed together, and so is moving
//! a whole operation through each step of its builder.

use std::cell::RefCell;
use std::mem::MaybeUninit;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use super::op::{Home, Residence};
use super::{Node, Op, Plan, State};
use crate::function::Descriptor;
use crate::profile::Probe;
use crate::support::sync::Relaxed;

/// About 100 KB a thread.
const MOST_SPARE: usize = 256;

thread_local! {
    static SPARE: RefCell<Vec<Arc<MaybeUninit<Node>>>> = const { RefCell::new(Vec::new()) };
}

/// An operation that nobody else has seen yet, whose plan can still be changed.
pub(crate) struct NewOp(Op);

impl NewOp {
    #[inline]
    #[track_caller]
    pub fn new(descriptor: &'static Descriptor) -> Self {
        let memory = spare();
        // SAFETY: nobody else has a count on the memory, and the write initialises it.
        unsafe {
            Node::write(Arc::as_ptr(&memory).cast::<Node>().cast_mut(), descriptor);
            Self(memory.assume_init())
        }
    }

    #[inline]
    pub fn share(self) -> Op {
        self.0
    }

    /// For an operation that will be submitted once its device has opened.
    pub fn share_homeless(mut self) -> Op {
        self.node().home = Residence::Awaited(Box::default());
        self.0
    }

    #[inline]
    pub(super) fn share_at(mut self, home: Home) -> Op {
        let state = self.0.state.load(Relaxed) | home.scheduler.flags_for(&self);
        self.0.state.store(state, Relaxed);
        self.node().home = Residence::Known(home);
        self.0
    }

    #[inline]
    pub fn probe(&self) -> Option<&Probe> {
        self.0.probe()
    }

    #[inline]
    pub fn set_probe(&mut self, probe: Probe) {
        self.node().probe = Some(probe);
        self.0.state.store(State::PROBED, Relaxed);
    }

    #[inline]
    fn node(&mut self) -> &mut Node {
        // SAFETY: this is the only count on it.
        unsafe { &mut *Arc::as_ptr(&self.0).cast_mut() }
    }
}

impl Deref for NewOp {
    type Target = Plan;

    #[inline]
    fn deref(&self) -> &Plan {
        &self.0.plan
    }
}

impl DerefMut for NewOp {
    #[inline]
    fn deref_mut(&mut self) -> &mut Plan {
        &mut self.node().plan
    }
}

fn spare() -> Arc<MaybeUninit<Node>> {
    SPARE.try_with(|spare| spare.borrow_mut().pop()).ok().flatten().unwrap_or_else(Arc::new_uninit)
}

/// Drops a count on an operation, and keeps the memory if that was the last.
#[inline]
pub(super) fn recycle(mut op: Op) {
    if Arc::strong_count(&op) == 1 && Arc::get_mut(&mut op).is_some() {
        keep_memory(op);
    }
}

fn keep_memory(op: Op) {
    let node = Arc::into_raw(op).cast_mut();
    // SAFETY: this was the only count. The node is dropped once, and the memory then has a type
    // of the same layout that drops nothing.
    let memory = unsafe {
        node.drop_in_place();
        Arc::from_raw(node.cast::<MaybeUninit<Node>>())
    };
    let _ = SPARE.try_with(|spare| {
        let mut spare = spare.borrow_mut();
        if spare.len() < MOST_SPARE {
            spare.push(memory);
        }
    });
}
