//! Device memory at a chosen address.

use std::mem::MaybeUninit;

use cudarc::driver::sys::{self, CUdevice_attribute, CUmemAllocationGranularity_flags};

use super::memory::write_location;
use super::status::{call, fetch};
use crate::{Error, ErrorKind, Result};

/// A range of addresses. It is dropped with its context current.
pub(super) struct Reserved {
    pub start: sys::CUdeviceptr,
    bytes: usize,
    is_mapped: bool,
}

impl Reserved {
    /// Backs the granules that hold `bytes` from `address` on. The context is current.
    pub fn new(device: sys::CUdevice, address: u64, bytes: usize) -> Result<Self> {
        let is_able = CUdevice_attribute::CU_DEVICE_ATTRIBUTE_VIRTUAL_ADDRESS_MANAGEMENT_SUPPORTED;
        if super::attribute(device, is_able)? == 0 {
            return Err(Error::new(ErrorKind::Unsupported, "the card does not manage addresses"));
        }
        let mut properties = MaybeUninit::<sys::CUmemAllocationProp>::zeroed();
        let mut access = MaybeUninit::<sys::CUmemAccessDesc>::zeroed();
        let (properties, access) = (properties.as_mut_ptr(), access.as_mut_ptr());
        let smallest = CUmemAllocationGranularity_flags::CU_MEM_ALLOC_GRANULARITY_MINIMUM;
        // SAFETY: zero is the default of every other property. The range is of whole granules,
        // and is reserved before it is mapped.
        unsafe {
            (*properties).type_ = sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
            write_location(&raw mut (*properties).location, device);
            (*access).flags = sys::CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
            write_location(&raw mut (*access).location, device);

            let granule = fetch!(cuMemGetAllocationGranularity(properties, smallest))?;
            let skipped = (address % granule as u64) as usize;
            let (wanted, bytes) =
                (address - skipped as u64, (skipped + bytes).next_multiple_of(granule));
            let start = fetch!(cuMemAddressReserve(bytes, 0, wanted, 0))?;
            let mut range = Self { start, bytes, is_mapped: false };
            // The driver takes the address as a hint.
            if start != wanted {
                return Err(Error::invalid("the driver declined: it is taken, or out of reach"));
            }
            let memory = fetch!(cuMemCreate(bytes, properties, 0))?;
            let mapped = call!(cuMemMap(start, bytes, 0, memory, 0));
            range.is_mapped = mapped.is_ok();
            // From here on, the mapping alone keeps the memory.
            mapped.and(call!(cuMemRelease(memory)))?;
            call!(cuMemSetAccess(start, bytes, access, 1)).map(|()| range)
        }
    }
}

impl Drop for Reserved {
    fn drop(&mut self) {
        // SAFETY: the range is ours, and no queue uses it. These fail only on a lost device.
        unsafe {
            if self.is_mapped {
                let _ = call!(cuMemUnmap(self.start, self.bytes));
            }
            let _ = call!(cuMemAddressFree(self.start, self.bytes));
        }
    }
}
