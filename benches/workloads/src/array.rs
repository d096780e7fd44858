//! Memory for inputs and outputs.

use bytemuck::Pod;
use memmap2::MmapMut;

/// Page-aligned memory on huge pages, so that no side wins by its allocator alone.
pub struct Array(MmapMut);

impl Array {
    /// `len` zeroed elements.
    pub fn zeros<T: Pod>(len: usize) -> Self {
        let memory = MmapMut::map_anon(len * size_of::<T>()).expect("out of memory");
        // Where huge pages are refused, they are refused to every side.
        #[cfg(target_os = "linux")]
        let _ = memory.advise(memmap2::Advice::HugePage);
        Self(memory)
    }

    /// `len` elements, each made from its index.
    pub fn from_fn<T: Pod>(len: usize, mut element: impl FnMut(usize) -> T) -> Self {
        let mut array = Self::zeros::<T>(len);
        for (index, slot) in array.as_mut_slice().iter_mut().enumerate() {
            *slot = element(index);
        }
        array
    }

    /// The memory as elements of `T`.
    pub fn as_slice<T: Pod>(&self) -> &[T] {
        bytemuck::cast_slice(&self.0)
    }

    /// The memory as elements of `T`, to write.
    pub fn as_mut_slice<T: Pod>(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}
