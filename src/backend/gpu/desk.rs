//! How a kernel's fault or result gets to the host.

use bytemuck::Zeroable;

use super::card::Card;
use super::{At, Driver, lock};
use crate::backend::{Running, Work};
use crate::kernel::emit::Report;
use crate::kernel::ir;
use crate::{Error, ErrorKind, Result};

/// A mailbox starts with the flag that a fault sets, and has the result further on.
const MAILBOX_BYTES: usize = 256;
pub(super) const RESULT_OFFSET: usize = 16;
pub(super) const MOST_RESULT_BYTES: usize = MAILBOX_BYTES - RESULT_OFFSET;

/// What one launch at a time answers in. Between launches the report and the flag are zero.
pub(super) struct Desk<D: Driver> {
    pub report: D::Memory,
    pub mailbox: D::Memory,
    pub host: *mut u8,
}

// SAFETY: the host's part of the mailbox is this desk's alone, and is never freed.
unsafe impl<D: Driver> Send for Desk<D> {}

impl<D: Driver> Desk<D> {
    /// The desk is ready for work that is put on `queue` after this.
    pub fn take(card: &Card<D>, queue: &mut D::Queue) -> Result<Self> {
        if let Some(desk) = lock(&card.spare_desks).pop() {
            return Ok(desk);
        }
        let report = card.allocate(size_of::<Report>())?;
        let (mailbox, host) = card.driver.mailbox(MAILBOX_BYTES)?;
        let desk = Self { report, mailbox, host };
        desk.clear(card, queue).map(|()| desk)
    }

    fn clear(&self, card: &Card<D>, queue: &mut D::Queue) -> Result<()> {
        // SAFETY: both have these sizes, no launch has the desk, and it is kept for good.
        unsafe {
            card.driver.fill(queue, At::start(&self.mailbox), MAILBOX_BYTES, &[0])?;
            card.driver.fill(queue, At::start(&self.report), size_of::<Report>(), &[0])
        }
    }

    /// Fetches the report and clears the desk, on a queue that has no long work on it.
    fn take_report(&self, card: &Card<D>) -> Result<Report> {
        let (mut queue, mut report) = (card.take_queue()?, Report::zeroed());
        let (from, to) = (At::start(&self.report), bytemuck::bytes_of_mut(&mut report));
        // SAFETY: both hold a report, and the launch that wrote it is over.
        unsafe { card.driver.download(&mut queue, from, to.as_mut_ptr(), to.len()) }?;
        self.clear(card, &mut queue)?;
        let cleared = card.driver.mark(&mut queue)?;
        while !card.driver.is_reached(&cleared)? {
            card.driver.doze(&cleared, std::time::Duration::ZERO);
        }
        card.return_queue(queue);
        Ok(report)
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

impl<D: Driver> Answer<D> {
    /// Gives the command its result, or its fault. The device has got past the launch.
    pub fn deliver(self, card: &Card<D>, running: &mut Running) -> Result<()> {
        let Self { kernel, desk, value } = self;
        // SAFETY: the mailbox has been posted, and nothing writes it until the desk is reused.
        let mail = unsafe { desk.host.cast::<[u8; MAILBOX_BYTES]>().read() };
        let report = (mail[0] != 0).then(|| desk.take_report(card)).transpose()?;
        lock(&card.spare_desks).push(desk);
        if let Some(report) = report {
            let garbled =
                || Error::new(ErrorKind::DeviceLost, "the device garbled a fault's report");
            let fault = report.fault(kernel).ok_or_else(garbled)?;
            let error = Error::new(ErrorKind::Panicked, fault.message);
            return Err(error.at_line(fault.file, fault.line).at_item(fault.item));
        }
        let bytes = match &value {
            Value::Unwanted => &[][..],
            Value::InMailbox => &mail[RESULT_OFFSET..],
            Value::Fetched(bytes) => bytes,
        };
        set_result(kernel, running, bytes)
    }
}

/// Sets the result of a launch that has succeeded, unless it is stored.
pub(super) fn set_result(kernel: &ir::Kernel, running: &mut Running, bytes: &[u8]) -> Result<()> {
    let is_stored = running.stored_result().is_some();
    let (Work::Kernel(call), false) = (running.work(), is_stored) else { return Ok(()) };
    let layout = kernel.reduction.as_ref().map(|reduction| &reduction.layout);
    // SAFETY: a kernel returns what its reduction's layout describes, or else `()`.
    unsafe {
        call.set_result(&mut |result| {
            layout.iter().for_each(|layout| layout.write(bytes, result));
            Ok(())
        })
    }
}
