//! In-order queues.

use std::fmt;
use std::sync::Arc;

use crate::device::refuse_inside_body;
use crate::schedule::StreamState;
use crate::{Device, Result};

/// An in-order queue on a device, from [`Device::stream`]. Clones are the same stream.
///
/// Buffers order their users without one. A stream adds order between offloads that share no
/// data, and a failure on it does not stop the unrelated work behind. Dropping it lets its work
/// finish.
///
/// ```
/// # use outboard::{Device, offload};
/// #[offload]
/// fn say(word: &str) {
///     println!("{word}");
/// }
/// # futures::executor::block_on(async {
/// # let device = Device::open("emu").await?;
/// let stream = device.stream();
/// say("first").on(&stream).signal();
/// say("second").on(&stream).signal();
/// stream.synchronize().await
/// # }).unwrap();
/// ```
#[derive(Clone)]
pub struct Stream(Arc<(StreamState, Device)>);

impl Stream {
    pub(crate) fn new(device: &Device, cores: u32, reserved: Option<Box<dyn Send + Sync>>) -> Self {
        Self(Arc::new((StreamState::new(device.scheduler(), cores, reserved), device.clone())))
    }

    /// The device that it belongs to.
    pub fn device(&self) -> &Device {
        &self.0.1
    }

    /// Whether everything submitted to it has finished.
    pub fn is_idle(&self) -> bool {
        self.state().unfinished_last().is_none()
    }

    /// Waits for everything submitted to it before the first poll.
    ///
    /// Returns the first failure on this stream that nobody has awaited (rule 5).
    /// Dropping this future changes nothing.
    pub async fn synchronize(&self) -> Result<()> {
        refuse_inside_body()?;
        self.state().synchronize().await
    }

    #[inline]
    pub(crate) fn state(&self) -> &StreamState {
        &self.0.0
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Stream").field(self.device()).finish()
    }
}
