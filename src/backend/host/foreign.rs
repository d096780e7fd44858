//! Host memory that stays with the value that owns it: a `Bytes`, an `Arc<[T]>`, any `Vec`.

use crate::Error;
use crate::support::aside::aside;
use crate::support::background;

pub(crate) struct Foreign {
    start: *mut u8,
    bytes: usize,
    is_writable: bool,
    /// Behind a raw pointer, because moving a box would invalidate pointers derived from it.
    owner: *mut dyn Value,
}

trait Value: Send + Sync {
    fn hand_back(self: Box<Self>, error: Error) -> Error;
}

impl<Owner: Send + Sync + 'static> Value for Owner {
    fn hand_back(self: Box<Self>, error: Error) -> Error {
        error.handing_back(*self)
    }
}

// SAFETY: the owner is `Send + Sync`, and `start` points into what it owns.
unsafe impl Send for Foreign {}
// SAFETY: as above.
unsafe impl Sync for Foreign {}

impl Foreign {
    /// `unique` gives the elements if nobody else can see them; otherwise `shared` does.
    pub fn new<Owner: Send + Sync + 'static, T>(
        owner: Owner,
        unique: fn(&mut Owner) -> Option<&mut [T]>,
        shared: fn(&Owner) -> &[T],
    ) -> Self {
        let owner = Box::into_raw(Box::new(owner));
        // SAFETY: the box was just made, and nothing touches it again until it is dropped.
        let (elements, is_writable) = match unique(unsafe { &mut *owner }) {
            Some(elements) => (&raw mut *elements, true),
            // SAFETY: as above.
            None => (std::ptr::from_ref(shared(unsafe { &*owner })).cast_mut(), false),
        };
        Self { start: elements.cast(), bytes: elements.len() * size_of::<T>(), is_writable, owner }
    }

    pub fn start(&self) -> *mut u8 {
        self.start
    }

    pub fn is_writable(&self) -> bool {
        self.is_writable
    }

    /// Gives the owner to the error of the call that consumed it.
    pub fn hand_back(self, error: Error) -> Error {
        // SAFETY: it came from `Box::into_raw` in `new`, and is not dropped here.
        Value::hand_back(unsafe { Box::from_raw(std::mem::ManuallyDrop::new(self).owner) }, error)
    }
}

impl Drop for Foreign {
    fn drop(&mut self) {
        // SAFETY: it came from `Box::into_raw` in `new`.
        let owner = unsafe { Box::from_raw(self.owner) };
        aside(|| background::discard(owner, self.bytes));
    }
}
