//! What the process's threads are doing, as Linux's `/proc` tells it.
//!
//! That is how a blocked body is told from a slow one, and a deadlock from a wait for a thread.
//! Elsewhere every look is [`Activity::Unknown`], and those who ask fall back on time limits.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::fs;
use std::sync::Mutex;
use std::time::Duration;

use crate::Result;
use crate::support::background::thread_refused;
use crate::support::lock;

/// As much as a body has on `emu`.
const STACK: usize = 8 << 20;

/// The system calls `futex`, and `epoll_wait` in its two forms.
const FUTEX: u64 = if cfg!(target_arch = "x86_64") { 202 } else { 98 };
const EPOLL: [u64; 2] = if cfg!(target_arch = "x86_64") { [232, 281] } else { [22, 22] };

/// What the locks of `std` and of the C library hold while somebody waits for them.
const CONTENDED: u64 = 2;

/// Those of the harness and the simulator, which serve one test each.
static ENROLLED: Mutex<BTreeSet<Thread>> = Mutex::new(BTreeSet::new());

thread_local! {
    static IS_MOVER: Cell<bool> = const { Cell::new(false) };
}

/// The system's number for a thread, or 0 if that is unknown.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Thread(u32);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Activity {
    Running,
    /// Waiting for a mutex.
    Locking,
    /// Waiting to be woken by another thread.
    Waiting {
        has_timeout: bool,
    },
    /// Asleep for a time, or waiting for input or output.
    Outside,
    #[default]
    Unknown,
}

/// Two equal looks at a thread that is not running mean that it did not run in between.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Look {
    pub activity: Activity,
    pub processor_time: Duration,
}

impl Look {
    /// Whether only another thread could make it go on.
    pub fn is_stuck(self) -> bool {
        matches!(self.activity, Activity::Locking | Activity::Waiting { has_timeout: false })
    }
}

impl Thread {
    pub fn current() -> Self {
        thread_local!(static CURRENT: Thread = {
            let link = fs::read_link("/proc/thread-self").unwrap_or_default();
            Thread(link.file_name().and_then(|name| name.to_str()?.parse().ok()).unwrap_or(0))
        });
        CURRENT.with(|thread| *thread)
    }

    pub fn all() -> impl Iterator<Item = Self> {
        let entries = fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok().map(Self))
    }

    pub fn is_main(self) -> bool {
        self.0 == std::process::id()
    }

    pub fn is_enrolled(self) -> bool {
        lock(&ENROLLED).contains(&self)
    }

    /// Its name in the system. A thread that is given none has that of the one that started it.
    pub fn name(self) -> String {
        self.read("comm").unwrap_or_default().trim_end().to_owned()
    }

    pub fn look(self) -> Look {
        let activity = self.read("syscall").map_or(Activity::Unknown, |call| activity(&call));
        let nanos = self.read("schedstat").and_then(|line| line.split(' ').next()?.parse().ok());
        match nanos {
            Some(nanos @ 1..) => Look { activity, processor_time: Duration::from_nanos(nanos) },
            // It has yet to be charged for its first run.
            Some(0) if activity == Activity::Running && Self::keeps_time() => {
                Look { activity, processor_time: Duration::ZERO }
            }
            _ => Look::default(),
        }
    }

    fn keeps_time() -> bool {
        Self(std::process::id()).read("schedstat").is_some_and(|line| !line.starts_with("0 "))
    }

    fn read(self, file: &str) -> Option<String> {
        fs::read_to_string(format!("/proc/self/task/{}/{file}", self.0)).ok()
    }
}

/// From a line with the number of the call that the thread is in, and its arguments.
fn activity(line: &str) -> Activity {
    let mut numbers = line.split(' ').map(super::random::parse_number);
    let [Some(call), Some(first), _, Some(third), Some(fourth)] =
        [(); 5].map(|()| numbers.next()?)
    else {
        return Activity::Running;
    };
    match call {
        FUTEX if third == CONTENDED && fourth == 0 => Activity::Locking,
        FUTEX => Activity::Waiting { has_timeout: fourth != 0 },
        _ if EPOLL.contains(&call) && !has_sources(first) => {
            Activity::Waiting { has_timeout: fourth as i32 >= 0 }
        }
        _ => Activity::Outside,
    }
}

/// Whether a tokio runtime's `epoll` watches anything but its own waker and signals, 0 and 1.
fn has_sources(descriptor: u64) -> bool {
    let Ok(info) = fs::read_to_string(format!("/proc/self/fdinfo/{descriptor}")) else {
        return true;
    };
    let mut tokens = info.split("data:").skip(1).map(|rest| rest.split_whitespace().next());
    tokens.any(|token| !matches!(token, Some("0" | "1")))
}

/// The name in the system of a test's own thread, and so of the threads that it starts.
pub(crate) fn name_of_test(world: u32) -> String {
    format!("outboard#{world}")
}

/// The same for the threads that run its bodies.
pub(crate) fn name_of_crew(world: u32) -> String {
    format!("{CREW}{world}")
}

const CREW: &str = "outboard+";

/// Marks the current thread as the harness's own, until it is dropped.
pub(crate) struct Enrolment(Thread);

impl Enrolment {
    /// `name` is for the system alone: panics still show the name that Rust knows.
    pub fn new(name: Option<String>) -> Self {
        lock(&ENROLLED).insert(Thread::current());
        let _ = name.map(|name| fs::write("/proc/thread-self/comm", name));
        Self(Thread::current())
    }
}

impl Drop for Enrolment {
    fn drop(&mut self) {
        lock(&ENROLLED).remove(&self.0);
    }
}

/// Starts a thread that takes steps: one of a world's crew, or else its standby.
pub(super) fn spawn_mover(
    crew_of: Option<u32>,
    work: impl FnOnce() + Send + 'static,
) -> Result<std::thread::Thread> {
    let run = move || {
        let _enrolment = Enrolment::new(crew_of.map(name_of_crew));
        IS_MOVER.set(true);
        work();
    };
    let builder = std::thread::Builder::new().name("outboard-sim".into()).stack_size(STACK);
    Ok(builder.spawn(run).map_err(thread_refused)?.thread().clone())
}

pub(super) fn is_mover() -> bool {
    IS_MOVER.get()
}

/// Whether any thread that a body started is at work.
pub(super) fn is_helper_busy() -> bool {
    let is_helper = |thread: &Thread| !thread.is_enrolled() && thread.name().starts_with(CREW);
    Thread::all().filter(is_helper).any(|thread| !thread.look().is_stuck())
}
