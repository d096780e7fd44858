//! Calls that may wait, made on a library thread so that any executor can await them (rule 3).

use std::panic::{self, AssertUnwindSafe};

use crate::support::background;
use crate::{Error, ErrorKind, Result};

/// Starts `work` at once. Dropping the future lets it finish.
pub(crate) fn blocking<T: Send + 'static, F: FnOnce() -> T + Send + 'static>(
    work: F,
) -> impl Future<Output = Result<T>> + use<T, F> {
    let started = background::runtime().and_then(|runtime| {
        // This is how tokio says that it has no thread.
        let started = panic::catch_unwind(AssertUnwindSafe(|| runtime.spawn_blocking(work)));
        started.map_err(|_| background::thread_refused(std::io::ErrorKind::WouldBlock.into()))
    });
    #[cfg(feature = "test-util")]
    started.iter().for_each(|job| crate::schedule::Witness::note_chore(job.abort_handle()));
    async { started?.await.map_err(|error| Error::new(ErrorKind::Panicked, error.to_string())) }
}
