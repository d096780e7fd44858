//! Calling the driver, and what its answers mean.

use std::ffi::CStr;

use cudarc::driver::sys::{self, CUresult};

use crate::{Error, ErrorKind, Result};

/// A handle of the driver's.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Shared<T>(pub T);

// SAFETY: the driver's handles may be used on any thread, and it does its own locking.
unsafe impl<T> Send for Shared<*mut T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Shared<*mut T> {}

/// Calls a function of the driver's.
macro_rules! call {
    ($function:ident($($argument:expr),*)) => {
        $crate::backend::cuda::status::check(
            stringify!($function),
            cudarc::driver::sys::$function($($argument),*),
        )
    };
}

/// Calls one that leaves its result where its first parameter points.
macro_rules! fetch {
    ($function:ident($($argument:expr),*)) => {{
        let mut result = std::mem::MaybeUninit::uninit();
        call!($function(result.as_mut_ptr() $(, $argument)*)).map(|()| result.assume_init())
    }};
}
pub(super) use {call, fetch};

#[inline]
pub(super) fn check(function: &str, status: CUresult) -> Result<()> {
    if status == CUresult::CUDA_SUCCESS { Ok(()) } else { Err(failure(function, status)) }
}

/// Only the errors named here are known to leave the context usable.
#[cold]
fn failure(function: &str, status: CUresult) -> Error {
    use CUresult::*;
    let kind = match status {
        CUDA_ERROR_OUT_OF_MEMORY => ErrorKind::OutOfMemory,
        CUDA_ERROR_INVALID_VALUE
        | CUDA_ERROR_INVALID_IMAGE
        | CUDA_ERROR_INVALID_PTX
        | CUDA_ERROR_INVALID_SOURCE
        | CUDA_ERROR_NOT_FOUND => ErrorKind::InvalidArgument,
        CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES
        | CUDA_ERROR_NOT_SUPPORTED
        | CUDA_ERROR_NO_BINARY_FOR_GPU
        | CUDA_ERROR_JIT_COMPILER_NOT_FOUND
        | CUDA_ERROR_JIT_COMPILATION_DISABLED
        | CUDA_ERROR_UNSUPPORTED_PTX_VERSION => ErrorKind::Unsupported,
        _ => ErrorKind::DeviceLost,
    };
    let mut text = c"unknown error".as_ptr();
    // SAFETY: the driver gives a static string, or null.
    let text = unsafe {
        sys::cuGetErrorString(status, &raw mut text);
        if text.is_null() { c"unknown error" } else { CStr::from_ptr(text) }
    };
    Error::new(
        kind,
        format!("{function} failed: {} (CUDA error {})", text.to_string_lossy(), status as u32),
    )
}
