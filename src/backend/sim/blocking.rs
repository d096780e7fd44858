//! Waits for a future in code that cannot await, such as an assertion.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

use super::world::{Mover, Next, World};

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Takes the steps of this thread's simulated devices meanwhile, since their driver cannot.
/// Unlike the one of `futures`, it may be called within any executor.
pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    let (world, waker) =
        (World::of_this_thread(), Waker::from(Arc::new(Unpark(thread::current()))));
    let mut future = pin!(future);
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return output;
        }
        if let Next::Sleep(_) = world.step(Mover::Outsider) {
            thread::park();
        }
    }
}
