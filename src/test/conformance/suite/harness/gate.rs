//! Stops a running body until the case lets it go on, in whichever process that body runs.
//!
//! A gate is a file that its keeper has locked. Each arrival adds a byte to a second file.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex};
use std::time::{Duration, SystemTime};
use std::{env, process};

use outboard::{Device, Result};

use super::super::crates::*;
use super::checks::eventually;

/// This process's closed gates. `sim` takes a body that waits here to be blocked, and goes on; one
/// that waits for a file might be at work.
static CLOSED: Mutex<Vec<Gate>> = Mutex::new(Vec::new());
static OPENED: Condvar = Condvar::new();

/// The body's side. As a plain path, it travels to a device in another process.
pub type Gate = PathBuf;

pub trait Pass {
    /// Blocks the thread until the gate is open.
    fn pass(&self);
}

/// The case's side. Dropping it opens the gate, so a failed case leaves no thread stuck.
pub struct Keeper {
    gate: Gate,
    lock: File,
}

pub fn gate() -> (Keeper, Gate) {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    let number = NEXT.fetch_add(1, Ordering::Relaxed);
    // A killed run leaves its files behind, and process ids come round again.
    let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
    let gate = env::temp_dir().join(format!("outboard-gate-{}-{number}-{time}", process::id()));
    let [lock, _] = [&gate, &arrivals_at(&gate)].map(|it| File::create_new(it).expect("a file"));
    lock.lock().expect("a temporary file can be locked");
    CLOSED.lock().unwrap().push(gate.clone());
    (Keeper { gate: gate.clone(), lock }, gate)
}

fn arrivals_at(gate: &Path) -> PathBuf {
    gate.with_extension("arrivals")
}

impl Pass for Gate {
    fn pass(&self) {
        // The files go with the keeper, and the gate is then open.
        let Ok(lock) = File::open(self) else { return };
        let Ok(mut arrivals) = File::options().append(true).open(arrivals_at(self)) else { return };
        arrivals.write_all(b".").expect("there is room for a byte");
        drop(OPENED.wait_while(CLOSED.lock().unwrap(), |closed| closed.contains(self)));
        lock.lock_shared().expect("a temporary file can be locked");
    }
}

impl Keeper {
    fn arrivals(&self) -> usize {
        fs::metadata(arrivals_at(&self.gate)).expect("the keeper's own file").len() as usize
    }

    /// Waits until the gate has been reached so many times.
    pub async fn reached(&self, times: usize) {
        let began = tokio::time::Instant::now();
        eventually(async {
            while self.arrivals() < times {
                tokio::time::sleep(began.elapsed() / 8 + Duration::from_millis(1)).await;
            }
        })
        .await;
    }

    fn unlock(&self) {
        // Closing would not do, while a process that is being started has a copy of the handle.
        let _ = self.lock.unlock();
        CLOSED.lock().unwrap().retain(|gate| *gate != self.gate);
        OPENED.notify_all();
    }

    pub fn open(self) {}

    /// Opens the gate, and returns how often it was passed by the time the device is idle.
    pub async fn open_and_count(self, device: &Device) -> Result<usize> {
        self.unlock();
        device.synchronize().await?;
        Ok(self.arrivals())
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.unlock();
        let _ = fs::remove_file(&self.gate).and(fs::remove_file(arrivals_at(&self.gate)));
    }
}
