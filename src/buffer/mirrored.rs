//! A mirror as the buffer that its home is, which gives it a buffer's views and transfers.

use std::sync::Arc;

use bytemuck::Pod;

use super::read::{download, downloaded};
use super::{Span, ViewMut, named};
use crate::backend::host::HostBlock;
use crate::offload::{Delivery, Draft, Yield};
use crate::schedule::Use;
use crate::{Mirror, Offload, Result};

impl<T: Pod + Send + Sync> Mirror<T> {
    /// Gives up the mirror for its contents, in the `Vec` that it was made of. If that fails,
    /// [`Error::take_input`](crate::Error::take_input) gives the mirror back.
    #[track_caller]
    pub fn into_vec(self) -> Offload<'static, Vec<T>> {
        let mut draft = Draft::new(named!("into_vec"));
        draft.bind(self.span().into_data(), 0, Use::Claim);
        // SAFETY: the offload holds the mirror itself.
        unsafe { Offload::new(draft, Yield::Delivered(Box::new(Dissolving(self, None)))) }
    }

    pub(crate) fn view_mut(&self) -> ViewMut<'_, T> {
        ViewMut(self.span())
    }

    #[inline]
    pub(super) fn span(&self) -> Span<'_, T> {
        let (home, len) = self.parts();
        Span::whole(home, len)
    }

    #[inline]
    pub(super) fn span_mut(&mut self) -> Span<'_, T> {
        self.span()
    }
}

/// With the block that the elements are copied to, if others still hold the home.
struct Dissolving<T>(Mirror<T>, Option<Arc<HostBlock>>);

impl<T: Pod + Send + Sync> Delivery<Vec<T>> for Dissolving<T> {
    fn prepare(&mut self, draft: &mut Draft) -> Result<()> {
        if !self.0.is_sole() {
            self.1 = Some(download::<T>(draft, self.0.len())?);
        }
        Ok(())
    }

    fn deliver(self: Box<Self>, outcome: Result<()>) -> Result<Vec<T>> {
        let Self(mirror, block) = *self;
        if let Err(error) = outcome {
            return Err(error.handing_back(mirror));
        }
        let (home, len) = mirror.parts();
        // SAFETY: the claim has followed all earlier work, and left the home as the only holder,
        // so no eviction writes it. With the mirror given up, nothing else can use it.
        unsafe {
            let own = if block.is_none() { home.take_block() } else { None };
            Ok(own.map_or_else(|| downloaded(block, len), |own| own.into_vec(len)))
        }
    }
}
