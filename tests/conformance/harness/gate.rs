//! Stops a running body until the case lets it go on.

use tokio::sync::watch;

/// The body's side.
#[derive(Clone)]
pub struct Gate {
    arrivals: watch::Sender<usize>,
    closed: watch::Receiver<()>,
}

/// The case's side. Dropping it opens the gate, so a failed case leaves no thread stuck.
pub struct Keeper {
    arrivals: watch::Receiver<usize>,
    _closed: watch::Sender<()>,
}

pub fn gate() -> (Keeper, Gate) {
    let (arriving, arrivals) = watch::channel(0);
    let (closing, closed) = watch::channel(());
    (Keeper { arrivals, _closed: closing }, Gate { arrivals: arriving, closed })
}

impl Gate {
    /// Blocks the thread until the gate is open.
    pub fn pass(&self) {
        self.arrivals.send_modify(|count| *count += 1);
        let _opened = futures::executor::block_on(self.closed.clone().changed());
    }
}

impl Keeper {
    /// Waits until the gate has been reached so many times.
    pub async fn reached(&mut self, times: usize) {
        self.arrivals.wait_for(|count| *count >= times).await.expect("the body ran");
    }

    pub fn open(self) {}

    /// Opens the gate, and returns how often it was passed once no body is left that could.
    pub async fn open_and_count(self) -> usize {
        let Self { mut arrivals, _closed: closed } = self;
        drop(closed);
        while arrivals.changed().await.is_ok() {}
        *arrivals.borrow()
    }
}
