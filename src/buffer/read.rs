//! Transfers from a buffer to the host.

use std::marker::PhantomData;
use std::sync::Arc;

use bytemuck::Pod;

use super::create::layout_of;
use super::{Buffer, Data, Origin, Span, copy, named, strided};
use crate::backend::host::HostBlock;
use crate::offload::{Delivery, Draft, Loan, Yield};
use crate::schedule::{Operand, Use};
use crate::{Offload, Result};

/// Makes the draft a copy of its one operand, of `len` elements, into a new block.
pub(super) fn download<T>(draft: &mut Draft, len: usize) -> Result<Arc<HostBlock>> {
    let block = Arc::new(HostBlock::new(layout_of::<T>(len), size_of::<T>())?);
    draft.plan.operands.push(Operand::on_host(
        block.start(),
        len * size_of::<T>(),
        0,
        Use::Overwrite,
    ));
    draft.plan.keep(Box::new(block.clone()));
    copy_to_host(draft);
    Ok(block)
}

/// Makes the draft a copy from its first operand, a buffer's, to its second, in host memory.
fn copy_to_host(draft: &mut Draft) {
    // SAFETY: the draft is yet to be submitted.
    unsafe {
        let (source, _) = draft.plan.operands[0].buffer().expect("the source is a buffer's");
        strided::choose_step(&mut draft.plan, &source.scheduler);
    }
}

/// # Safety
/// The download into `block` has succeeded.
pub(super) unsafe fn downloaded<T: Pod>(block: Option<Arc<HostBlock>>, len: usize) -> Vec<T> {
    let block = block.and_then(Arc::into_inner).expect("a finished operation has let go of it");
    // SAFETY: the copy has written all of it.
    unsafe { block.into_vec(len) }
}

#[track_caller]
pub(super) fn read<T: Pod + Send + Sync>(source: Data<'_, T>) -> Offload<'_, Vec<T>> {
    let mut draft = Draft::new(named!("read"));
    let reading = Reading { len: source.len, block: None, elements: PhantomData };
    strided::bind(&mut draft, source, Use::Read);
    // SAFETY: the source is borrowed for as long.
    unsafe { Offload::new(draft, Yield::Delivered(Box::new(reading))) }
}

/// Waits for earlier writes, and fails as a read would.
pub(super) fn wait_until_readable<T: Pod + Send + Sync>(source: Span<'_, T>) -> Offload<'_, ()> {
    let mut draft = Draft::new(named!("read"));
    draft.bind(source.into_data(), 0, Use::Read);
    // SAFETY: the span is borrowed for as long.
    unsafe { Offload::new(draft, Yield::nothing()) }
}

struct Reading<T> {
    len: usize,
    block: Option<Arc<HostBlock>>,
    elements: PhantomData<T>,
}

impl<T: Pod + Send + Sync> Delivery<Vec<T>> for Reading<T> {
    fn prepare(&mut self, draft: &mut Draft) -> Result<()> {
        download::<T>(draft, self.len).map(|block| self.block = Some(block))
    }

    fn deliver(self: Box<Self>, outcome: Result<()>) -> Result<Vec<T>> {
        // SAFETY: it has succeeded.
        outcome.map(|()| unsafe { downloaded(self.block, self.len) })
    }
}

/// The source is a buffer's, and the target came from an exclusive borrow.
#[track_caller]
pub(super) fn read_into<'a, T: Pod + Send + Sync>(
    source: Data<'a, T>,
    target: Data<'a, T>,
) -> Offload<'a, ()> {
    let Some((host, walk)) = target.on_loan() else {
        return copy::copy(named!("read_into"), source, target);
    };
    let (mut draft, mismatch) =
        (Draft::new(named!("read_into")), strided::mismatch(&source, &target));
    let address = match source.origin {
        Origin::Buffer(held, start) if !held.is_shared() => {
            held.host_address().map(|address| address.wrapping_add(start))
        }
        _ => None,
    };
    strided::bind(&mut draft, source, Use::Read);
    let mut yields = Yield::nothing();
    if let Some(error) = target.error.clone().or(mismatch) {
        draft.refuse(error);
    } else if let Some(address) = address {
        // SAFETY: the buffer is borrowed, so nothing writes it until the offload is over.
        draft.lend(unsafe { Loan::direct(host, address, Use::Overwrite) }.along(walk));
    } else {
        draft.bind(target, 0, Use::Overwrite);
        yields = Yield::Delivered(Box::new(ReadingInto));
    }
    // SAFETY: both are borrowed for `'a`, and the target exclusively.
    unsafe { Offload::new(draft, yields) }
}

struct ReadingInto;

impl Delivery<()> for ReadingInto {
    fn prepare(&mut self, draft: &mut Draft) -> Result<()> {
        copy_to_host(draft);
        Ok(())
    }

    fn deliver(self: Box<Self>, outcome: Result<()>) -> Result<()> {
        outcome
    }
}

#[track_caller]
pub(super) fn into_vec<T: Pod + Send + Sync>(buffer: Buffer<T>) -> Offload<'static, Vec<T>> {
    let mut draft = Draft::new(named!("into_vec"));
    draft.bind(buffer.span().into_data(), 0, Use::Claim);
    // SAFETY: the offload holds the buffer itself.
    unsafe { Offload::new(draft, Yield::Delivered(Box::new(Emptying { buffer, block: None }))) }
}

struct Emptying<T> {
    buffer: Buffer<T>,
    /// Where the elements are copied, if the buffer's own memory cannot become the `Vec`.
    block: Option<Arc<HostBlock>>,
}

impl<T: Pod + Send + Sync> Delivery<Vec<T>> for Emptying<T> {
    fn prepare(&mut self, draft: &mut Draft) -> Result<()> {
        let held = &self.buffer.held;
        if !held.is_sole() || held.inspect_block(HostBlock::moves_into_vec::<T>) != Some(true) {
            self.block = Some(download::<T>(draft, self.buffer.len)?);
        }
        Ok(())
    }

    fn deliver(self: Box<Self>, outcome: Result<()>) -> Result<Vec<T>> {
        let Self { buffer, block } = *self;
        if let Err(error) = outcome {
            return Err(error.handing_back(buffer));
        }
        // SAFETY: the claim has followed all earlier work and found no mapping, and with the
        // buffer given up there can be none later.
        unsafe {
            let own = if block.is_none() { buffer.held.take_block() } else { None };
            Ok(own.map_or_else(|| downloaded(block, buffer.len), |own| own.into_vec(buffer.len)))
        }
    }
}
