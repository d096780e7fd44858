//! In-order queues, each on its own thread, that wait for each other's sequence numbers.
//!
//! As on a GPU, a command's successors may start before the host has been told of its end.

use std::sync::{Arc, Condvar, Mutex, mpsc};
use std::thread;

use outboard::backend::{Command, Position};

/// Beyond this many, independent commands share a queue.
const MOST_QUEUES: usize = 8;

/// Runs a command and ends it. It may call the closure just before the end.
pub(super) type Runner = fn(Command, &dyn Fn());

type Entry = (Command, Vec<Position>, Position);

pub(super) struct InOrderQueues {
    run: Runner,
    /// Each queue's thread, and the last number that it was given.
    queues: Mutex<Vec<(mpsc::Sender<Entry>, u64)>>,
    progress: Arc<Progress>,
}

/// The last number that each queue has run.
#[derive(Default)]
struct Progress(Mutex<[u64; MOST_QUEUES]>, Condvar);

impl Progress {
    fn reach(&self, position: Position) {
        self.0.lock().unwrap()[position.queue as usize] = position.number;
        self.1.notify_all();
    }

    fn wait_for(&self, after: &[Position]) {
        let is_behind = |reached: &mut [u64; MOST_QUEUES]| {
            after.iter().any(|position| reached[position.queue as usize] < position.number)
        };
        drop(self.1.wait_while(self.0.lock().unwrap(), is_behind));
    }
}

impl InOrderQueues {
    pub fn new(run: Runner) -> Self {
        Self { run, queues: Mutex::default(), progress: Arc::default() }
    }

    pub fn push(&self, command: Command, after: &[Position]) -> Position {
        let mut queues = self.queues.lock().unwrap();
        let reached = *self.progress.0.lock().unwrap();
        let last_of = |index: usize| Position { queue: index as u32, number: queues[index].1 };
        let behind_a_dependency = (0..queues.len()).find(|&index| after.contains(&last_of(index)));
        let idle = (0..queues.len()).find(|&index| queues[index].1 == reached[index]);
        let index = behind_a_dependency.or(idle).unwrap_or(queues.len().min(MOST_QUEUES - 1));
        if index == queues.len() {
            queues.push((self.start_thread(), 0));
        }
        let (thread, last) = &mut queues[index];
        *last += 1;
        let position = Position { queue: index as u32, number: *last };
        thread.send((command, after.to_vec(), position)).expect("the queue's thread is alive");
        position
    }

    fn start_thread(&self) -> mpsc::Sender<Entry> {
        let (sender, entries) = mpsc::channel::<Entry>();
        let (run, progress) = (self.run, self.progress.clone());
        thread::spawn(move || {
            for (command, after, position) in entries {
                progress.wait_for(&after);
                run(command, &|| progress.reach(position));
                progress.reach(position);
            }
        });
        sender
    }
}
