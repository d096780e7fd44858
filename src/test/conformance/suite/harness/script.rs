//! A wrapper for any backend, which stops labelled commands on their way to it.
//!
//! It shows no queues, since a stopped command has no position for its successors to follow.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use futures::channel::oneshot;
use outboard::backend::{Command, OwnMemory};
use outboard::{Backend, DeviceInfo, Result};

use super::super::crates::*;
use super::checks::eventually;

#[derive(Clone)]
pub struct Script(Arc<Shared>);

struct Shared {
    inner: Box<dyn Backend>,
    traps: Mutex<HashMap<String, oneshot::Sender<Command>>>,
}

impl Script {
    pub fn wrap(inner: Box<dyn Backend>) -> (Box<dyn Backend>, Self) {
        let script = Self(Arc::new(Shared { inner, traps: Mutex::default() }));
        (Box::new(script.clone()), script)
    }

    /// Stops the next command with this label, or else name. The future gives it to the case, to
    /// [`release`](Self::release) it, or start, fail or lose it as a backend would.
    pub fn hold(&self, label: &str) -> impl Future<Output = Command> + use<> {
        let (trap, caught) = oneshot::channel();
        self.0.traps.lock().unwrap().insert(label.to_owned(), trap);
        async { eventually(caught).await.expect("the script outlives its device") }
    }

    pub fn release(&self, command: Command) {
        match self.0.inner.queues() {
            Some(queues) => _ = queues.enqueue(command, &[]),
            None => self.0.inner.submit(command),
        }
    }
}

#[async_trait::async_trait]
impl Backend for Script {
    fn info(&self) -> DeviceInfo {
        self.0.inner.info()
    }

    fn submit(&self, command: Command) {
        let trap = self.0.traps.lock().unwrap().remove(command.label().unwrap_or(command.name()));
        match trap {
            Some(trap) => drop(trap.send(command)),
            None => self.release(command),
        }
    }

    fn copies_strided(&self) -> bool {
        self.0.inner.copies_strided()
    }

    fn replies(&self) -> Option<&dyn outboard::backend::Replies> {
        self.0.inner.replies()
    }

    fn own_memory(&self) -> Option<&dyn OwnMemory> {
        self.0.inner.own_memory()
    }

    async fn close(&self) -> Result<()> {
        self.0.inner.close().await
    }
}
