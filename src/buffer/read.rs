//! Transfers from a buffer to the host.

use std::marker::PhantomData;
use std::sync::Arc;

use bytemuck::Pod;

use super::copy::unequal_lengths;
use super::create::layout_of;
use super::{Buffer, Data, Span, named};
use crate::backend::host::HostBlock;
use crate::offload::{Delivery, Draft, Loan, Yield};
use crate::schedule::{Operand, Step, Use};
use crate::{Offload, Result};

/// Makes the draft a copy of its one operand, of `len` elements, into a new block.
pub(super) fn download<T>(draft: &mut Draft, len: usize) -> Result<Arc<HostBlock>> {
    let block = Arc::new(HostBlock::new(layout_of::<T>(len), size_of::<T>())?);
    draft.plan.step = Step::Copy;
    draft.plan.operands.push(Operand::on_host(
        block.start(),
        len * size_of::<T>(),
        0,
        Use::Overwrite,
    ));
    draft.plan.keep(Box::new(block.clone()));
    Ok(block)
}

/// # Safety
/// The download into `block` has succeeded.
pub(super) unsafe fn downloaded<T: Pod>(block: Option<Arc<HostBlock>>, len: usize) -> Vec<T> {
    let block = block.and_then(Arc::into_inner).expect("a finished operation has let go of it");
    // SAFETY: the copy has written all of it.
    unsafe { block.into_vec(len) }
}

#[track_caller]
pub(super) fn read<T: Pod + Send + Sync>(source: Span<'_, T>) -> Offload<'_, Vec<T>> {
    let mut draft = Draft::new(named!("read"));
    let reading = Reading { len: source.len, block: None, elements: PhantomData };
    draft.bind(source.into_data(), 0, Use::Read);
    // SAFETY: the span is borrowed for as long.
    unsafe { Offload::new(draft, Yield::Delivered(Box::new(reading))) }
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

#[track_caller]
pub(super) fn read_into<'a, T: Pod + Send + Sync>(
    source: Span<'a, T>,
    target: &'a mut [T],
) -> Offload<'a, ()> {
    let mut draft = Draft::new(named!("read_into"));
    let (from, to) = (source.len, target.len());
    let address = source.held.host_address().filter(|_| !source.held.is_shared());
    let address = address.map(|start| start.wrapping_add(source.bytes().start));
    draft.bind(source.into_data(), 0, Use::Read);
    if from != to {
        draft.refuse(unequal_lengths(from, to));
    } else if let Some(address) = address {
        // SAFETY: the buffer is borrowed, so nothing writes it until the offload is over.
        draft.lend(unsafe { Loan::direct(target, address, Use::Overwrite) });
    } else {
        draft.plan.step = Step::Copy;
        draft.bind(Data::borrowed_mut(target), 0, Use::Overwrite);
    }
    // SAFETY: both are borrowed for `'a`, and the target exclusively.
    unsafe { Offload::new(draft, Yield::nothing()) }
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
