//! Memory that is dropped on a thread which must not wait for the driver (rule 3).
//!
//! A driver may wait for every running kernel before it frees. That is kept from the library's own
//! thread, whose timers others await. It holds up at most two of the threads that files are read
//! on, however much is dropped meanwhile.

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use crate::support::{background, lock};

/// Waking two threads costs more than a small free, and an allocation collects by itself.
const DELAY: Duration = Duration::from_millis(2);

pub(super) struct Garbage<T> {
    /// Never locked for longer than a push.
    waiting: Mutex<Vec<T>>,
    /// Held while garbage is freed, so that an allocation finds all of it gone.
    collecting: Mutex<()>,
    /// Whether a thread is yet to come for it.
    is_due: AtomicBool,
}

impl<T> Default for Garbage<T> {
    fn default() -> Self {
        Self { waiting: Mutex::default(), collecting: Mutex::default(), is_due: false.into() }
    }
}

impl<T: Send> Garbage<T> {
    /// With no thread to spare, it is kept until the next [`collect`](Self::collect).
    pub fn add(&'static self, memory: T) {
        lock(&self.waiting).push(memory);
        if let Ok(runtime) = background::runtime()
            && !self.is_due.swap(true, SeqCst)
        {
            runtime.spawn(async {
                tokio::time::sleep(DELAY).await;
                let due = Due(&self.is_due);
                // Inside a task, because it panics if the system refuses a thread.
                tokio::task::spawn_blocking(|| self.collect_after(|| drop(due))).await
            });
        }
    }

    /// May wait for the driver.
    pub fn collect(&self) {
        self.collect_after(|| ());
    }

    fn collect_after(&self, when_alone: impl FnOnce()) {
        let _alone = lock(&self.collecting);
        when_alone();
        let garbage = std::mem::take(&mut *lock(&self.waiting));
        drop(garbage);
    }
}

/// Lowers the flag, also if no thread ever comes.
struct Due(&'static AtomicBool);

impl Drop for Due {
    fn drop(&mut self) {
        self.0.store(false, SeqCst);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::sync::mpsc;
    use std::thread::{self, ThreadId};

    use super::*;

    /// Says which thread frees it, and then waits for the gate.
    struct Slow(mpsc::Sender<ThreadId>, &'static Mutex<()>);

    impl Drop for Slow {
        fn drop(&mut self) {
            self.0.send(thread::current().id()).unwrap();
            drop(lock(self.1));
        }
    }

    #[test]
    fn frees_that_wait_hold_up_two_threads_and_never_the_caller() {
        static GATE: Mutex<()> = Mutex::new(());
        let garbage: &Garbage<Slow> = Box::leak(Box::default());
        let (closed, (tell, freed)) = (lock(&GATE), mpsc::channel());
        garbage.add(Slow(tell.clone(), &GATE));
        let mut threads = HashSet::from([freed.recv().unwrap()]);
        (0..100).for_each(|_| garbage.add(Slow(tell.clone(), &GATE)));
        drop(closed);
        threads.extend(freed.iter().take(100));
        assert!(threads.len() <= 2 && !threads.contains(&thread::current().id()), "{threads:?}");
    }
}
