//! The task that takes the steps, between the other tasks of a tokio runtime.
//!
//! On a single-threaded runtime, its turns among them are the same in every run. While a step is
//! ready it yields and never sleeps, so tokio has no chance to move a paused clock.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, MutexGuard};
use std::task::{Poll, Waker};

use tokio::runtime::{Handle, Id};
use tokio::task::yield_now;
use tokio::time::{Instant, sleep_until};

use super::threads::Thread;
use super::world::{Mover, Next, State, World};

/// The most steps in one poll.
const LONGEST_BURST: usize = 64;

pub(super) struct Driver {
    runtime: Id,
    /// Set while it sleeps.
    waker: Option<Waker>,
    /// Whether anybody has come by since it last looked.
    is_called: bool,
    /// Tells the standby that it is keeping up.
    pub turns: u64,
}

impl Driver {
    pub fn is_current(&self) -> bool {
        Handle::try_current().is_ok_and(|runtime| runtime.id() == self.runtime)
    }

    pub fn is_asleep(&self) -> bool {
        self.waker.is_some()
    }
}

/// Starts a driver on the current runtime, if there is none or its thread has left its runtime.
pub(super) fn attach<'a>(
    world: &'a Arc<World>,
    mut state: MutexGuard<'a, State>,
) -> MutexGuard<'a, State> {
    let Ok(runtime) = Handle::try_current() else { return state };
    let (id, thread) = (runtime.id(), Thread::current());
    if state.driver.as_ref().is_some_and(|driver| driver.runtime == id || state.host != thread) {
        return state;
    }
    let driver = Driver { runtime: id, waker: None, is_called: true, turns: 0 };
    let former = state.driver.replace(driver);
    state.host = thread;
    state.clock.join();
    drop(state);
    former.and_then(|driver| driver.waker).into_iter().for_each(Waker::wake);
    runtime.spawn(Post { world: world.clone(), runtime: id }.drive());
    world.state()
}

pub(super) fn wake(mut state: MutexGuard<'_, State>) {
    let waker = state.driver.as_mut().and_then(|driver| {
        driver.is_called = true;
        driver.waker.take()
    });
    drop(state);
    waker.into_iter().for_each(Waker::wake);
}

/// Being the driver. It passes to the standby when the runtime drops the task.
struct Post {
    world: Arc<World>,
    runtime: Id,
}

impl Post {
    async fn drive(self) {
        let (mut rests, mut burst) = (0u8, 0);
        while self.check_in() {
            match self.world.step(Mover::Driver { rests }) {
                Next::Step if burst < LONGEST_BURST => (rests, burst) = (0, burst + 1),
                Next::Step | Next::Yield => {
                    yield_now().await;
                    (rests, burst) = (rests.saturating_add(1), 0);
                }
                Next::Sleep(until) => {
                    self.sleep(until).await;
                    (rests, burst) = (0, 0);
                }
            }
        }
    }

    fn driver<'a>(&self, state: &'a mut State) -> Option<&'a mut Driver> {
        state.driver.as_mut().filter(|driver| driver.runtime == self.runtime)
    }

    /// Says whether it still has the post.
    fn check_in(&self) -> bool {
        let mut state = self.world.state();
        let Some(driver) = self.driver(&mut state) else { return false };
        (driver.waker, driver.is_called) = (None, false);
        driver.turns += 1;
        state.host = Thread::current();
        true
    }

    async fn sleep(&self, until: Option<Instant>) {
        let mut timer = pin!(until.map(sleep_until));
        poll_fn(|cx| {
            if timer.as_mut().as_pin_mut().is_some_and(|timer| timer.poll(cx).is_ready()) {
                return Poll::Ready(());
            }
            let mut state = self.world.state();
            let Some(driver) = self.driver(&mut state).filter(|driver| !driver.is_called) else {
                return Poll::Ready(());
            };
            driver.waker = Some(cx.waker().clone());
            Poll::Pending
        })
        .await;
    }
}

impl Drop for Post {
    fn drop(&mut self) {
        let mut state = self.world.state();
        if self.driver(&mut state).is_some() {
            state.driver = None;
            state.clock.leave();
            if state.has_work() {
                state.rouse();
            }
        }
    }
}
