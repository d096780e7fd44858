//! An in-order queue, and the marks in it.

use std::ptr::null;
use std::time::Instant;

use opencl3::command_queue::{self as queues, CL_QUEUE_PROFILING_ENABLE, CommandQueue};
use opencl3::context::Context;
use opencl3::error_codes::ClError;
use opencl3::types::{cl_command_queue, cl_command_queue_properties, cl_event, cl_int};

use super::failure;
use super::handles::Event;
use crate::Result;

/// A driver's queue times all of its commands or none, so profiled work goes on a second one. Only
/// one is in use at a time, and it waits for the other when they change places.
pub(crate) struct Queue {
    queue: CommandQueue,
    other: Option<CommandQueue>,
    is_timed: bool,
    /// The event of the latest work, which serves as a mark.
    last: Option<Event>,
    /// Whether a lap has begun that has no work yet.
    wants_first: bool,
    first: Option<(Event, Instant)>,
}

fn create(context: &Context, properties: cl_command_queue_properties) -> Result<CommandQueue> {
    #[allow(deprecated, reason = "its successor needs OpenCL 2.0")]
    CommandQueue::create_default(context, properties).map_err(failure("making a queue"))
}

impl Queue {
    pub fn new(context: &Context) -> Result<Self> {
        let queue = create(context, 0)?;
        Ok(Self {
            queue,
            other: None,
            is_timed: false,
            last: None,
            wants_first: false,
            first: None,
        })
    }

    pub fn raw(&self) -> cl_command_queue {
        self.queue.get()
    }

    /// Others are about to put work on the queue, so its latest event will not be its last.
    pub fn lend(&mut self) -> cl_command_queue {
        if self.wants_first {
            // Without it, the lap has no times.
            let _ = self.add_marker();
        }
        self.last = None;
        self.raw()
    }

    /// Takes what one of the driver's `enqueue` calls on this queue has returned.
    pub fn note(&mut self, doing: &'static str, enqueued: Result<cl_event, cl_int>) -> Result<()> {
        let event =
            self.last.insert(Event::new(enqueued.map_err(ClError).map_err(failure(doing))?));
        if std::mem::take(&mut self.wants_first) {
            self.first = event.try_clone().zip(Some(Instant::now()));
        }
        Ok(())
    }

    fn add_marker(&mut self) -> Result<()> {
        // SAFETY: the list of events is empty.
        let marker = unsafe { queues::enqueue_marker_with_wait_list(self.raw(), 0, null()) };
        self.note("marking", marker)
    }

    /// The event that is complete once all the work so far is.
    fn end(&mut self) -> Result<&mut Option<Event>> {
        if self.last.is_none() {
            self.add_marker()?;
        }
        Ok(&mut self.last)
    }

    /// Waits for the latest work, which also starts it.
    pub fn wait(&self) -> Result<()> {
        self.last.iter().try_for_each(Event::wait)
    }

    /// A failure ends the queue's commands and frees their host memory, so it first waits for them.
    pub fn mark(&mut self) -> Result<Event> {
        let event = self.end().map(|last| last.take().expect("a marker has been added"));
        event
            .and_then(|event| self.queue.flush().map(|()| event).map_err(failure("flushing")))
            .inspect_err(|_| _ = self.queue.finish())
    }

    pub fn follow(&mut self, mark: &Event) -> Result<()> {
        // SAFETY: the event is of this context, and its queue has been flushed.
        let barrier = unsafe { queues::enqueue_barrier_with_wait_list(self.raw(), 1, &mark.raw()) };
        self.note("waiting", barrier)
    }

    pub fn begin_lap(&mut self, context: &Context) -> Result<()> {
        if self.other.is_none() {
            self.other = Some(create(context, CL_QUEUE_PROFILING_ENABLE)?);
        }
        self.set_timed(true).map(|()| self.wants_first = true)
    }

    /// The first event of the lap, with when it had been enqueued, and the last.
    pub fn end_lap(&mut self) -> Option<((Event, Instant), Event)> {
        self.wants_first = false;
        Some((self.first.take()?, self.end().ok()?.as_ref()?.try_clone()?))
    }

    /// After a failure the queue is as it was.
    pub fn set_timed(&mut self, is_timed: bool) -> Result<()> {
        if self.is_timed == is_timed {
            return Ok(());
        }
        let end = self.mark()?;
        self.change_places();
        self.follow(&end).inspect_err(|_| self.change_places())
    }

    fn change_places(&mut self) {
        if let Some(other) = &mut self.other {
            std::mem::swap(&mut self.queue, other);
            self.is_timed = !self.is_timed;
        }
    }
}
