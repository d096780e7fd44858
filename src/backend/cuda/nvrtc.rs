//! CUDA C to machine code, through NVRTC.

use std::ffi::{CStr, CString, c_char};
use std::ptr;
use std::sync::OnceLock;

use cudarc::nvrtc::sys::{self, nvrtcResult};

use crate::backend::gpu::Language;
use crate::{Error, ErrorKind, Result};

struct Nvrtc {
    version: [i32; 2],
    /// In rising order.
    architectures: Vec<i32>,
}

fn check(status: nvrtcResult) -> Result<()> {
    let kind = match status {
        nvrtcResult::NVRTC_SUCCESS => return Ok(()),
        nvrtcResult::NVRTC_ERROR_OUT_OF_MEMORY => ErrorKind::OutOfMemory,
        nvrtcResult::NVRTC_ERROR_COMPILATION => ErrorKind::InvalidArgument,
        _ => ErrorKind::Unavailable,
    };
    Err(Error::new(kind, format!("did not compile ({status:?})")))
}

fn nvrtc() -> Result<&'static Nvrtc> {
    static NVRTC: OnceLock<Result<Nvrtc>> = OnceLock::new();
    // SAFETY: loading NVIDIA's library is sound, and without it nothing else is called. The list
    // has room for as many architectures as there are.
    let loaded = NVRTC.get_or_init(|| unsafe {
        if !sys::is_culib_present() {
            let message = "needs NVRTC to compile, but libnvrtc is not on the library path; it comes \
                with the CUDA toolkit, and with `pip install nvidia-cuda-nvrtc`";
            return Err(Error::new(ErrorKind::Unavailable, message));
        }
        let (mut major, mut minor, mut count) = (0, 0, 0);
        check(sys::nvrtcVersion(&raw mut major, &raw mut minor))?;
        if [major, minor] < [11, 4] {
            return Err(Error::new(ErrorKind::Unavailable, format!("needs NVRTC 11.4, not {major}.{minor}")));
        }
        check(sys::nvrtcGetNumSupportedArchs(&raw mut count))?;
        let mut architectures = vec![0; count as usize];
        check(sys::nvrtcGetSupportedArchs(architectures.as_mut_ptr()))?;
        Ok(Nvrtc { version: [major, minor], architectures })
    });
    loaded.as_ref().map_err(Error::clone)
}

/// A device that is newer than NVRTC gets PTX, which its driver finishes.
fn options(architecture: i32, language: Language) -> Result<Vec<String>> {
    let Nvrtc { version: [major, minor], architectures } = nvrtc()?;
    let Some(&nearest) = architectures.iter().rfind(|known| **known <= architecture) else {
        let message = format!(
            "NVRTC {major}.{minor} no longer compiles for sm_{architecture}; use an older one"
        );
        return Err(Error::new(ErrorKind::Unsupported, message));
    };
    let target = if nearest == architecture { "sm" } else { "compute" };
    let mut options = vec![format!("--gpu-architecture={target}_{nearest}")];
    if let Language::Emitted { fast_math } = language {
        let is_exact = !fast_math;
        options.push(format!("--fmad={fast_math}"));
        options.push(format!("--prec-div={is_exact}"));
        options.push(format!("--prec-sqrt={is_exact}"));
        options.push("--disable-warnings".to_owned());
    }
    Ok(options)
}

pub(super) fn describe(architecture: i32, language: Language) -> Result<String> {
    let [major, minor] = nvrtc()?.version;
    Ok(format!("NVRTC {major}.{minor} {}", options(architecture, language)?.join(" ")))
}

struct Program(sys::nvrtcProgram);

impl Program {
    /// # Safety
    /// The functions are one of NVRTC's pairs that measure and copy an output.
    unsafe fn output(
        &self,
        measure: unsafe fn(sys::nvrtcProgram, *mut usize) -> nvrtcResult,
        copy: unsafe fn(sys::nvrtcProgram, *mut c_char) -> nvrtcResult,
    ) -> Result<Vec<u8>> {
        let mut size = 0;
        // SAFETY: the bytes are as many as were asked for.
        unsafe {
            check(measure(self.0, &raw mut size))?;
            let mut bytes = vec![0u8; size];
            if size > 0 {
                check(copy(self.0, bytes.as_mut_ptr().cast()))?;
            }
            Ok(bytes)
        }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: the program is ours, and is not used again.
        unsafe { sys::nvrtcDestroyProgram(&raw mut self.0) };
    }
}

/// A cubin, or PTX that ends in a NUL.
pub(super) fn compile(source: &CStr, architecture: i32, language: Language) -> Result<Vec<u8>> {
    let options: Vec<_> =
        options(architecture, language)?.into_iter().flat_map(CString::new).collect();
    let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
    let (mut handle, name) = (ptr::null_mut(), c"kernel.cu".as_ptr());
    // SAFETY: the library is loaded, and the strings outlast the calls.
    unsafe {
        check(sys::nvrtcCreateProgram(
            &raw mut handle,
            source.as_ptr(),
            name,
            0,
            ptr::null(),
            ptr::null(),
        ))?;
        let program = Program(handle);
        if let Err(error) =
            check(sys::nvrtcCompileProgram(handle, options.len() as i32, options.as_ptr()))
        {
            let log = program.output(sys::nvrtcGetProgramLogSize, sys::nvrtcGetProgramLog)?;
            let log = String::from_utf8_lossy(&log);
            return Err(Error::new(
                error.kind(),
                format!("{}:\n{}", error.message(), log.trim_end_matches(['\0', '\n'])),
            ));
        }
        match program.output(sys::nvrtcGetCUBINSize, sys::nvrtcGetCUBIN)? {
            cubin if cubin.is_empty() => program.output(sys::nvrtcGetPTXSize, sys::nvrtcGetPTX),
            cubin => Ok(cubin),
        }
    }
}
