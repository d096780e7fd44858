//! Lets a device's thread step aside while it runs a user's `Drop`, which may take any time.

use std::cell::Cell;
use std::mem::needs_drop;

/// Tells the thread's owner that it is about to be held up, and is given the way to say that it
/// is back.
pub type Hook = fn() -> Option<fn()>;

thread_local! {
    static HOOK: Cell<Option<Hook>> = const { Cell::new(None) };
}

pub fn set_hook_of_this_thread(hook: Hook) {
    HOOK.set(Some(hook));
}

/// Comes back even if the code unwinds.
struct Away(Option<fn()>);

impl Drop for Away {
    fn drop(&mut self) {
        self.0.into_iter().for_each(|come_back| come_back());
    }
}

pub fn aside<R>(code: impl FnOnce() -> R) -> R {
    let _away = Away(HOOK.get().and_then(|step_aside| step_aside()));
    code()
}

#[inline]
pub fn drop_aside<T>(value: &mut Option<T>) {
    if needs_drop::<T>() && value.is_some() {
        let value = value.take();
        aside(|| drop(value));
    }
}
