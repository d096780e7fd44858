//! loom models of the scheduler's protocols, through the public API and on the real code.
//!
//! In each, one thread plays the device. loom tries the interleavings, and fails a model if a
//! thread is never woken or if two accesses to an operation's payload race.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use futures::FutureExt;
use loom::future::block_on;
use loom::sync::{Condvar, Mutex};
use loom::thread;

use crate::backend::{Backend, Command, DeviceInfo, HostRun, Position, Queues};
use crate::kernel::LaneWidth;
use crate::{Buffer, Device, ErrorKind, Event, offload};

#[derive(Default)]
struct Inbox {
    commands: Mutex<VecDeque<Command>>,
    arrived: Condvar,
}

impl Inbox {
    fn push(&self, command: Command) {
        self.commands.lock().unwrap().push_back(command);
        self.arrived.notify_one();
    }

    fn run_next(&self) {
        let mut commands = self.commands.lock().unwrap();
        let command = loop {
            match commands.pop_front() {
                Some(command) => break command,
                None => commands = self.arrived.wait(commands).unwrap(),
            }
        };
        drop(commands);
        command.start().into_iter().for_each(|it| HostRun::run(it, LaneWidth::best()));
    }

    fn run_all(&self) {
        while !self.commands.lock().unwrap().is_empty() {
            self.run_next();
        }
    }

    fn run_in_thread(self: &Arc<Self>, commands: usize) -> thread::JoinHandle<()> {
        let inbox = self.clone();
        thread::spawn(move || (0..commands).for_each(|_| inbox.run_next()))
    }
}

struct Mock {
    inbox: Arc<Inbox>,
    queue: usize,
    has_queues: bool,
}

impl Backend for Mock {
    fn info(&self) -> DeviceInfo {
        DeviceInfo { queue: self.queue, ..DeviceInfo::new("mock", "mock", 1024) }
    }

    fn submit(&self, command: Command) {
        self.inbox.push(command);
    }

    fn queues(&self) -> Option<&dyn Queues> {
        self.has_queues.then_some(self)
    }
}

// SAFETY: one in-order queue satisfies every wait.
unsafe impl Queues for Mock {
    fn enqueue(&self, command: Command, _: &[Position]) -> Position {
        self.inbox.push(command);
        Position { queue: 0, number: 0 }
    }
}

/// Checks `scenario` on a device without queues of its own, and on one with.
fn model(queue: usize, scenario: fn(Device, Arc<Inbox>)) {
    for has_queues in [false, true] {
        let mut model = loom::model::Builder::new();
        // `LOOM_MAX_PREEMPTIONS` asks for a deeper search.
        model.preemption_bound.get_or_insert(2);
        model.max_branches = 10_000;
        model.check(move || {
            // The default stack of a loom thread is too small for unoptimised futures.
            let main = thread::Builder::new().stack_size(1 << 16).spawn(move || {
                let inbox = Arc::new(Inbox::default());
                let mock = Mock { inbox: inbox.clone(), queue, has_queues };
                scenario(Device::from_backend(Box::new(mock)), inbox);
            });
            main.unwrap().join().unwrap();
        });
    }
}

fn counter(device: &Device) -> Buffer<u32> {
    block_on(device.upload(vec![0])).unwrap()
}

#[offload]
fn identity(value: Arc<u32>) -> Arc<u32> {
    value
}

#[offload]
fn increment(counter: &mut [u32]) {
    counter[0] += 1;
}

#[offload]
fn refuse(_counter: &mut [u32]) -> Result<(), &'static str> {
    Err("no")
}

#[test]
fn the_owner_is_woken_with_the_result() {
    model(8, |device, inbox| {
        let worker = inbox.run_in_thread(1);
        assert_eq!(*block_on(identity(Arc::new(7)).on(&device)).unwrap(), 7);
        worker.join().unwrap();
    });
}

#[test]
fn a_successor_linked_as_its_predecessor_finishes_runs_after_it() {
    model(8, |device, inbox| {
        let mut count = counter(&device);
        increment(&mut count).signal();
        let worker = inbox.run_in_thread(2);
        block_on(increment(&mut count)).unwrap();
        assert_eq!(block_on(count.into_vec()).unwrap(), [2]);
        worker.join().unwrap();
    });
}

#[test]
fn a_failure_that_races_with_its_reader_poisons_it() {
    model(8, |device, inbox| {
        let mut count = counter(&device);
        refuse(&mut count).signal();
        let worker = inbox.run_in_thread(1);
        assert_eq!(block_on(count.map()).unwrap_err().kind(), ErrorKind::Poisoned);
        assert_eq!(block_on(device.synchronize()).unwrap_err().kind(), ErrorKind::Failed);
        worker.join().unwrap();
    });
}

/// Rule 4.
#[test]
fn a_dropped_offload_either_never_ran_or_left_poison() {
    model(8, |device, inbox| {
        let mut count = counter(&device);
        let mut offload = increment(&mut count);
        assert!((&mut offload).now_or_never().is_none());
        let worker = inbox.run_in_thread(1);
        drop(offload);
        match block_on(count.map()) {
            Ok(untouched) => assert_eq!(*untouched, [0]),
            Err(error) => assert_eq!(error.kind(), ErrorKind::Poisoned),
        }
        worker.join().unwrap();
    });
}

#[test]
fn withdrawing_a_write_keeps_the_one_before_it_in_order() {
    model(8, |device, inbox| {
        let mut count = counter(&device);
        increment(&mut count).signal();
        let mut offload = increment(&mut count);
        assert!((&mut offload).now_or_never().is_none());
        let worker = inbox.run_in_thread(1);
        drop(offload);
        assert_eq!(*block_on(count.map()).unwrap(), [1]);
        worker.join().unwrap();
        inbox.run_all();
    });
}

#[test]
fn a_cancellation_that_races_with_a_trigger_finishes_once() {
    model(1, |device, inbox| {
        let (trigger, event) = Event::manual();
        let signal = identity(Arc::new(7)).on(&device).after(event).signal();
        let firing = thread::spawn(move || trigger.fire());
        signal.cancel();
        assert_eq!(block_on(signal).unwrap_err().kind(), ErrorKind::Cancelled);
        firing.join().unwrap();
        inbox.run_all();
        // The room was freed exactly once.
        let signals = [0, 1].map(|n| identity(Arc::new(n)).on(&device).signal());
        inbox.run_all();
        assert_eq!(signals.map(|signal| block_on(signal).is_ok()), [true, false]);
    });
}

/// Rule 1.
#[test]
fn a_dropped_buffer_is_freed_once_and_after_its_user() {
    static FREED: AtomicUsize = AtomicUsize::new(0);

    struct Watched([u8; 1]);

    impl AsRef<[u8]> for Watched {
        fn as_ref(&self) -> &[u8] {
            &self.0
        }
    }

    impl Drop for Watched {
        fn drop(&mut self) {
            FREED.fetch_add(1, Relaxed);
        }
    }

    #[offload]
    fn times_freed(_bytes: &[u8]) -> usize {
        FREED.load(Relaxed)
    }

    model(8, |device, inbox| {
        FREED.store(0, Relaxed);
        let buffer = block_on(device.upload(bytes::Bytes::from_owner(Watched([1])))).unwrap();
        let seen = times_freed(&buffer).signal();
        let worker = inbox.run_in_thread(1);
        drop(buffer);
        block_on(device.synchronize()).unwrap();
        assert_eq!((FREED.load(Relaxed), device.memory().used), (1, 0));
        assert_eq!(block_on(seen).unwrap(), 0);
        worker.join().unwrap();
    });
}

#[test]
fn an_abandoned_result_is_dropped_by_whoever_is_last() {
    model(8, |device, inbox| {
        let value = Arc::new(7);
        let signal = identity(value.clone()).on(&device).signal();
        let worker = inbox.run_in_thread(1);
        drop(signal);
        worker.join().unwrap();
        assert_eq!(Arc::strong_count(&value), 1);
    });
}

/// Rule 8.
#[test]
fn room_freed_as_a_waiter_arrives_admits_it() {
    model(1, |device, inbox| {
        identity(Arc::new(1)).on(&device).signal();
        let worker = inbox.run_in_thread(2);
        let signal = block_on(identity(Arc::new(2)).on(&device).submit()).unwrap();
        assert_eq!(*block_on(signal).unwrap(), 2);
        worker.join().unwrap();
    });
}

#[test]
fn a_waiter_that_gives_up_as_it_is_admitted_loses_no_room() {
    model(1, |device, inbox| {
        identity(Arc::new(1)).on(&device).signal();
        let mut waiter = identity(Arc::new(2)).on(&device);
        assert!((&mut waiter).now_or_never().is_none());
        let worker = inbox.run_in_thread(1);
        drop(waiter);
        worker.join().unwrap();
        inbox.run_all();
        let signal = identity(Arc::new(3)).on(&device).signal();
        inbox.run_all();
        assert_eq!(*block_on(signal).unwrap(), 3);
    });
}
