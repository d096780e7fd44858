//! How a kernel's fault or result gets to the host.

use bytemuck::Zeroable;
use smallvec::SmallVec;

use super::card::Card;
use super::{At, Driver, LONGEST_CHAIN, lock};
use crate::backend::{Running, Work};
use crate::kernel::emit::Report;
use crate::kernel::{Fault, ir};
use crate::{Error, ErrorKind, Result};

/// A mailbox starts with the flag that a fault sets, and has the result further on.
const MAILBOX_BYTES: usize = 256;
pub(super) const RESULT_OFFSET: usize = 16;
pub(super) const MOST_RESULT_BYTES: usize = MAILBOX_BYTES - RESULT_OFFSET;
pub(super) const REPORTS_BYTES: usize = LONGEST_CHAIN * size_of::<Report>();

/// What one launch at a time answers in. Between launches the reports and the flag are zero.
pub(super) struct Desk<D: Driver> {
    pub report: D::Memory,
    pub mailbox: D::Memory,
    pub host: *mut u8,
}

// SAFETY: the host's part of the mailbox is this desk's alone, and is never freed.
unsafe impl<D: Driver> Send for Desk<D> {}

impl<D: Driver> Desk<D> {
    /// The desk is ready for work that is put on `queue` after this.
    pub fn new(card: &Card<D>, queue: &mut D::Queue) -> Result<Self> {
        let report = card.allocate(REPORTS_BYTES)?;
        let (mailbox, host) = card.driver.mailbox(MAILBOX_BYTES)?;
        let desk = Self { report, mailbox, host };
        desk.clear(card, queue).map(|()| desk)
    }

    fn clear(&self, card: &Card<D>, queue: &mut D::Queue) -> Result<()> {
        // SAFETY: both have these sizes, no launch has the desk, and it is kept for good.
        unsafe {
            card.driver.fill(queue, At::start(&self.mailbox), MAILBOX_BYTES, &[0])?;
            card.driver.fill(queue, At::start(&self.report), REPORTS_BYTES, &[0])
        }
    }

    /// Fetches the reports and clears the desk, on a queue that has no long work on it.
    fn take_reports(&self, card: &Card<D>, count: usize) -> Result<Vec<Report>> {
        let mut reports = vec![Report::zeroed(); count];
        let (from, to) = (At::start(&self.report), bytemuck::cast_slice_mut(&mut reports));
        card.aside(|queue| {
            // SAFETY: both hold so many reports, and the launch that wrote them is over.
            unsafe { card.driver.download(queue, from, to.as_mut_ptr(), to.len()) }?;
            self.clear(card, queue)
        })?;
        Ok(reports)
    }
}

/// Where the value of a reduction is.
pub(super) enum Value {
    /// There is none, or it is stored on the device.
    Unwanted,
    InMailbox,
    Fetched(Vec<u8>),
}

pub(super) struct Answer<D: Driver> {
    pub kernel: &'static ir::Kernel,
    pub desk: Desk<D>,
    pub value: Value,
}

/// What came back from a launch of one kernel, or of a chain.
#[derive(Default)]
pub(super) struct Mail {
    /// From the last stage to the first, or none at all.
    faults: Vec<Option<Error>>,
    /// The last stage's.
    value: Option<(&'static ir::Layout, SmallVec<[u8; 16]>)>,
}

impl<D: Driver> Answer<D> {
    /// The device has got past the launch.
    pub fn open(self, card: &Card<D>, stages: usize) -> Result<Mail> {
        let Self { kernel, desk, value } = self;
        // SAFETY: the mailbox has been posted, and nothing writes it until the desk is reused.
        let mail = unsafe { desk.host.cast::<[u8; MAILBOX_BYTES]>().read() };
        let reports = if mail[0] == 0 { Vec::new() } else { desk.take_reports(card, stages)? };
        lock(&card.spare_desks).push(desk);
        let error = |report: &Report| match report.fault(kernel) {
            Some(Fault { message, file, line, item }) => {
                Error::new(ErrorKind::Panicked, message).at_line(file, line).at_item(item)
            }
            None => Error::new(ErrorKind::DeviceLost, "the device garbled a fault's report"),
        };
        let layout = kernel.reduction.as_ref().map(|reduction| &reduction.layout);
        Ok(Mail {
            faults: reports.iter().map(|it| (!it.is_blank()).then(|| error(it))).collect(),
            value: layout.and_then(|layout| match value {
                Value::Unwanted => None,
                Value::InMailbox => Some((layout, mail[RESULT_OFFSET..][..layout.size].into())),
                Value::Fetched(bytes) => Some((layout, bytes.into())),
            }),
        })
    }

    /// For a launch that was not made, once its queue is idle.
    pub fn abandon(self, card: &Card<D>) {
        lock(&card.spare_desks).push(self.desk);
    }
}

impl Mail {
    /// Gives a command that has succeeded so far its fault, or a kernel its result.
    pub fn deliver(&self, stages_left: usize, running: &mut Running) -> Result<()> {
        if let Some(Some(fault)) = self.faults.get(stages_left) {
            return Err(fault.clone());
        }
        let is_stored = running.stored_result().is_some();
        let (Work::Kernel(call), false) = (running.work(), is_stored) else { return Ok(()) };
        let value = self.value.as_ref().filter(|_| stages_left == 0);
        // SAFETY: a kernel returns what its reduction's layout describes, or else `()`.
        unsafe {
            call.set_result(&mut |result| {
                value.iter().for_each(|(layout, bytes)| layout.write(bytes, result));
                Ok(())
            })
        }
    }
}
