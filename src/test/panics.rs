//! Panics in a test's tasks, which tokio catches and the test may take for a mere error.

use std::cell::RefCell;
use std::panic::{self, PanicHookInfo};
use std::sync::{Arc, Once, OnceLock};

use crate::function::{hook_panics, inside_body};
use crate::support::panic_message;

thread_local! {
    static FIRST: RefCell<Option<Arc<OnceLock<String>>>> = const { RefCell::new(None) };
}

/// Has the first panic of a task on this thread described in `first`.
pub(super) fn note_task_panics(first: Arc<OnceLock<String>>) {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        hook_panics();
        let previous = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            note(info);
            previous(info);
        }));
    });
    FIRST.set(Some(first));
}

fn note(info: &PanicHookInfo<'_>) {
    if let Ok(Some(first)) = FIRST.try_with(|first| first.borrow().clone())
        && let Some(place) = info.location()
        && tokio::task::try_id().is_some()
        && !inside_body()
    {
        first.get_or_init(|| format!("{}, in a task at {place}", panic_message(info.payload())));
    }
}
