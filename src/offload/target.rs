//! What the builders of an offload accept.

use crate::{Device, Stream};

/// Where an offload runs: what [`Offload::on`](crate::Offload::on) makes of a `&Device` or a
/// `&Stream`.
#[derive(Clone, Debug)]
pub struct Target(Place);

#[derive(Clone, Debug)]
enum Place {
    Device(Device),
    Stream(Stream),
}

impl Target {
    #[inline]
    pub(crate) fn device(&self) -> &Device {
        match &self.0 {
            Place::Device(device) => device,
            Place::Stream(stream) => stream.device(),
        }
    }

    #[inline]
    pub(crate) fn stream(&self) -> Option<&Stream> {
        match &self.0 {
            Place::Device(_) => None,
            Place::Stream(stream) => Some(stream),
        }
    }
}

impl From<Device> for Target {
    #[inline]
    fn from(device: Device) -> Self {
        Self(Place::Device(device))
    }
}

impl From<Stream> for Target {
    #[inline]
    fn from(stream: Stream) -> Self {
        Self(Place::Stream(stream))
    }
}

impl<T: Clone + Into<Target>> From<&T> for Target {
    #[inline]
    fn from(target: &T) -> Self {
        target.clone().into()
    }
}

/// The shape of a launch: one to three extents, or a plain number of items.
#[diagnostic::on_unimplemented(
    message = "a grid is `[width]`, `[width, height]` or `[width, height, depth]`, of `usize`"
)]
pub trait Grid {
    /// Width, height and depth.
    fn extents(self) -> [usize; 3];
}

impl Grid for usize {
    fn extents(self) -> [usize; 3] {
        [self, 1, 1]
    }
}

impl Grid for [usize; 1] {
    fn extents(self) -> [usize; 3] {
        [self[0], 1, 1]
    }
}

impl Grid for [usize; 2] {
    fn extents(self) -> [usize; 3] {
        [self[0], self[1], 1]
    }
}

impl Grid for [usize; 3] {
    fn extents(self) -> [usize; 3] {
        self
    }
}
