//! Making buffers.

use std::alloc::Layout;
use std::sync::Arc;

use bytemuck::Pod;

use super::copy::{self, Copying};
use super::{Buffer, Data, Origin, named};
use crate::backend::Walk;
use crate::backend::host::HostBlock;
use crate::offload::{Delivery, Draft, Loan, Yield};
use crate::schedule::{Claim, Held, Memory, Operand, Scheduler, Step, Use};
use crate::{Device, Error, Offload, Result, mirror};

pub(super) fn layout_of<T>(len: usize) -> Layout {
    Layout::array::<T>(len).expect("the size has been claimed, or is that of existing memory")
}

fn claim<T>(scheduler: &Arc<Scheduler>, len: usize, draft: &mut Draft) -> Result<Claim> {
    scheduler.refusal().map_or(Ok(()), Err)?;
    let (claim, room) = mirror::claim_memory(scheduler, len as u128 * size_of::<T>() as u128)?;
    draft.after.extend(room);
    Ok(claim)
}

/// Where a new buffer goes.
pub(super) enum Site {
    /// At a multiple of this, as well as of its elements' alignment.
    Aligned(usize),
    Reserved(Memory),
}

impl Site {
    const ANY: Self = Self::Aligned(1);
}

/// Uninitialised memory. No buffer is made of it until an operation has written all of it.
fn allocate<T>(
    scheduler: &Arc<Scheduler>,
    len: usize,
    site: Site,
    draft: &mut Draft,
) -> Result<Held> {
    let claim = claim::<T>(scheduler, len, draft)?;
    let layout = layout_of::<T>(len);
    let memory = match site {
        Site::Reserved(memory) => memory,
        Site::Aligned(align) => {
            let layout = layout.align_to(align).expect("the alignment has been checked");
            match scheduler.backend.own_memory() {
                Some(memory) => Memory::Device(memory.allocate(layout)?),
                None => Memory::Host(HostBlock::new(layout, size_of::<T>())?),
            }
        }
    };
    Ok(Held::new(scheduler, memory, layout.size(), Some(claim)))
}

fn whole(held: &Held, usage: Use) -> Operand {
    Operand::in_buffer(held, 0..held.bytes, held.bytes, usage)
}

#[track_caller]
pub(crate) fn zeros<T: Pod + Send + Sync>(
    device: &Device,
    len: usize,
) -> Offload<'static, Buffer<T>> {
    zeros_at(device, len, Site::ANY)
}

#[track_caller]
pub(super) fn zeros_at<T: Pod + Send + Sync>(
    device: &Device,
    len: usize,
    site: Site,
) -> Offload<'static, Buffer<T>> {
    let mut draft = Draft::new(named!("zeros"));
    draft.target = Some(device.into());
    let creation =
        Creation::<T> { device: device.clone(), len, content: Content::Zeros, site, held: None };
    // SAFETY: it borrows nothing.
    unsafe { Offload::new(draft, Yield::Delivered(Box::new(creation))) }
}

#[track_caller]
pub(crate) fn upload<'a, T: Pod + Send + Sync>(
    device: &Device,
    data: Data<'a, T>,
) -> Offload<'a, Buffer<T>> {
    let mut draft = Draft::new(named!("upload"));
    draft.target = Some(device.into());
    let len = data.len;
    let scheduler = device.scheduler();
    let is_in_reach = scheduler.shares_host_memory || scheduler.mapped_memory().is_some();
    let on_loan = data.on_loan().filter(|_| is_in_reach);
    if on_loan.is_some() {
        draft.note_sent(&data);
    }
    let content = match data.origin {
        Origin::Vec(vec) if device.scheduler().shares_host_memory => {
            Content::Adopted(Some(Memory::Host(HostBlock::from_vec(vec))))
        }
        Origin::Foreign(foreign) if device.scheduler().shares_host_memory => {
            Content::Adopted(Some(Memory::Foreign(foreign)))
        }
        _ if let Some((host, walk)) = on_loan => {
            data.error.into_iter().for_each(|error| draft.refuse(error));
            Content::Borrowed(host, walk)
        }
        origin => Content::Copied(Copying::from(Data { origin, ..data }, &mut draft)),
    };
    let creation = Creation { device: device.clone(), len, content, site: Site::ANY, held: None };
    // SAFETY: the data is borrowed for `'a`.
    unsafe { Offload::new(draft, Yield::Delivered(Box::new(creation))) }
}

struct Creation<T> {
    device: Device,
    len: usize,
    content: Content<T>,
    site: Site,
    held: Option<Held>,
}

enum Content<T> {
    Zeros,
    /// Host memory that becomes the buffer's, where memory is shared.
    Adopted(Option<Memory>),
    /// Likewise, host memory that the polls copy straight into the buffer.
    Borrowed(*mut [T], Walk),
    Copied(Copying<T>),
}

// SAFETY: the pointer is a `&[T]`, which is only handed to a loan.
unsafe impl<T: Send + Sync> Send for Content<T> {}
// SAFETY: as above.
unsafe impl<T: Send + Sync> Sync for Content<T> {}

impl<T: Pod + Send + Sync> Delivery<Buffer<T>> for Creation<T> {
    fn prepare(&mut self, draft: &mut Draft) -> Result<()> {
        let scheduler = self.device.scheduler();
        draft.require_device(scheduler)?;
        if let Content::Adopted(memory) = &mut self.content {
            let claim = Some(claim::<T>(scheduler, self.len, draft)?);
            let bytes = self.len * size_of::<T>();
            self.held = memory.take().map(|memory| Held::new(scheduler, memory, bytes, claim));
            return Ok(());
        }
        let site = std::mem::replace(&mut self.site, Site::ANY);
        let held = self.held.insert(allocate::<T>(scheduler, self.len, site, draft)?);
        match (&mut self.content, held.host_address()) {
            (Content::Borrowed(host, walk), Some(address)) => {
                // SAFETY: nobody else has the new memory.
                draft.lend(unsafe { Loan::direct(*host, address, Use::Read) }.along(walk.clone()));
            }
            (Content::Copied(copying), _) => {
                draft.plan.operands.push(whole(held, Use::Overwrite));
                copying.prepare(draft)?;
            }
            _ => {
                draft.plan.step = Step::Fill(Box::new([0]));
                draft.plan.operands.push(whole(held, Use::Overwrite));
            }
        }
        Ok(())
    }

    fn deliver(self: Box<Self>, outcome: Result<()>) -> Result<Buffer<T>> {
        let Self { device, len, content, held, .. } = *self;
        let Err(error) = outcome else {
            return Ok(Buffer::new(held.expect("it was prepared"), device, len));
        };
        let block = match content {
            Content::Adopted(Some(Memory::Host(block))) => Some(block),
            Content::Adopted(Some(Memory::Foreign(foreign))) => {
                return Err(foreign.hand_back(error));
            }
            // SAFETY: no operation was given the adopted memory.
            Content::Adopted(None) => held.and_then(|held| unsafe { held.take_block() }),
            Content::Copied(copying) => return Err(copying.hand_back(error)),
            _ => None,
        };
        // SAFETY: the block is the `Vec` that it was made of.
        let vec = block.map(|block| unsafe { block.into_vec::<T>(len) });
        Err(vec.into_iter().fold(error, Error::handing_back))
    }
}

/// Moves a buffer in host memory to a block of its own, of the same size, with this layout.
#[cold]
pub(super) fn relocate(held: &mut Held, layout: Layout) -> Result<()> {
    // Zeroed, because `clear_poison` could show it after a failed copy.
    let memory = Memory::Host(HostBlock::zeroed(layout)?);
    let own = Held::new(&held.scheduler, memory, held.bytes, held.take_claim());
    let operands = [whole(held, Use::Read), whole(&own, Use::Overwrite)];
    // SAFETY: both are held here, and nobody else has the new one.
    unsafe { own.scheduler.submit_chore(copy::copy_plan(named!("relocate"), operands)) };
    own.replaces(held);
    *held = own;
    Ok(())
}
