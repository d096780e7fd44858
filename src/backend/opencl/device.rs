//! Finding OpenCL devices, and what they can do.

use opencl3::device::{
    CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_GPU,
    CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT, CL_FP_DENORM, CL_FP_INF_NAN, CL_FP_ROUND_TO_NEAREST,
    Device,
};
use opencl3::error_codes::{ClError, DLOPEN_RUNTIME_LOAD_FAILED};
use opencl3::platform::get_platforms;

use super::failure;
use crate::backend::DeviceInfo;
use crate::kernel::emit::Survey;
use crate::{Error, ErrorKind, Result};

/// What the emitter keeps for itself in a group's local memory.
const RESERVED_LOCAL_BYTES: usize = 16;

/// The devices of all platforms, GPUs before CPUs.
pub(super) fn all() -> Result<Vec<Device>> {
    let platforms = get_platforms().map_err(|ClError(status)| {
        let missing = match status {
            DLOPEN_RUNTIME_LOAD_FAILED => "OpenCL (libOpenCL) is not installed",
            _ => "no OpenCL driver is installed",
        };
        Error::new(ErrorKind::Unavailable, missing)
    })?;
    // One broken driver does not hide the others' devices.
    let ids =
        platforms.iter().flat_map(|it| it.get_devices(CL_DEVICE_TYPE_ALL).unwrap_or_default());
    let is_usable = |device: &Device| {
        let needs = [device.available(), device.compiler_available(), device.endian_little()];
        needs.into_iter().all(|need| need.unwrap_or(false))
            && device.version().is_ok_and(|version| is_recent(&version))
    };
    let mut devices: Vec<_> = ids.map(Device::new).filter(is_usable).collect();
    devices.sort_by_key(is_cpu);
    Ok(devices)
}

/// Fills, markers and barriers came with 1.2. The text starts `OpenCL major.minor`.
fn is_recent(version: &str) -> bool {
    let numbers = version.split_whitespace().nth(1).and_then(|it| it.split_once('.'));
    let number = |text: &str| text.parse::<u32>().ok();
    numbers.and_then(|(major, minor)| number(major).zip(number(minor))) >= Some((1, 2))
}

/// A simulator that claims to be both is taken for a GPU.
pub(super) fn is_cpu(device: &Device) -> bool {
    device
        .dev_type()
        .is_ok_and(|kind| kind & (CL_DEVICE_TYPE_CPU | CL_DEVICE_TYPE_GPU) == CL_DEVICE_TYPE_CPU)
}

pub(super) fn describe(index: usize, device: &Device) -> Result<DeviceInfo> {
    let ask = || {
        let memory = device.global_mem_size()?.try_into().unwrap_or(usize::MAX);
        let widest = device.max_work_item_sizes()?.first().copied().unwrap_or(1);
        Ok(DeviceInfo {
            cores: device.max_compute_units()? as usize,
            // A fault's rank has room for no more threads.
            warps: device.max_work_group_size()?.min(widest).min(1024),
            local_memory: (device.local_mem_size()? as usize).saturating_sub(RESERVED_LOCAL_BYTES),
            clock_mhz: device.max_clock_frequency().ok().filter(|mhz| *mhz > 0),
            runs_rust: false,
            ..DeviceInfo::new(format!("opencl:{index}"), device.name()?.trim(), memory)
        })
    };
    ask().map_err(failure("describing the device"))
}

/// What the rules need and OpenCL leaves optional.
pub(super) struct Abilities {
    /// The options that make `f32` arithmetic exact, if any do.
    pub exact_f32: Option<&'static str>,
    has_f64: bool,
    has_wide_atomics: bool,
}

impl Abilities {
    pub fn of(device: &Device) -> Result<Self, ClError> {
        let ieee = CL_FP_DENORM | CL_FP_INF_NAN | CL_FP_ROUND_TO_NEAREST;
        let floats = device.single_fp_config()?;
        let extensions = device.extensions()?;
        let has = |wanted: &str| extensions.split_whitespace().any(|extension| extension == wanted);
        Ok(Self {
            exact_f32: match floats & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT {
                _ if floats & ieee != ieee => None,
                0 => has("cl_khr_fp64").then_some("-w -DEXACT_THROUGH_F64"),
                _ => Some("-w -cl-fp32-correctly-rounded-divide-sqrt"),
            },
            has_f64: has("cl_khr_fp64"),
            has_wide_atomics: has("cl_khr_int64_base_atomics")
                && has("cl_khr_int64_extended_atomics"),
        })
    }

    pub fn admit(&self, survey: &Survey, fast_math: bool) -> Result<()> {
        let why = if survey.uses_f64 && !self.has_f64 {
            "uses `f64`, which this device lacks (cl_khr_fp64)"
        } else if survey.uses_f32 && !fast_math && self.exact_f32.is_none() {
            "needs exact `f32` division and denormals, which this device lacks; `fast_math` does without"
        } else if survey.needs_wide_atomics && !self.has_wide_atomics {
            "needs 64-bit atomics, as any kernel that can fail does, and this device lacks them \
             (cl_khr_int64_extended_atomics)"
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::Unsupported, why))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_driver_before_1_2_is_left_out() {
        let versions =
            ["OpenCL 1.1 Mesa", "OpenCL 1.2 ", "OpenCL 3.0 PoCL HSTR", "OpenCL 10.0", ""];
        assert_eq!(versions.map(is_recent), [false, true, true, true, false]);
    }

    #[test]
    fn what_a_device_lacks_is_refused_by_name() {
        let poor = Abilities { exact_f32: None, has_f64: false, has_wide_atomics: false };
        let refusal = |needs: fn(&mut Survey), fast_math| {
            let mut survey = Survey::default();
            needs(&mut survey);
            poor.admit(&survey, fast_math).err().map(|error| error.message().to_owned())
        };
        assert!(refusal(|it| it.uses_f64 = true, true).unwrap().contains("`f64`"));
        assert!(refusal(|it| it.uses_f32 = true, false).unwrap().contains("`fast_math`"));
        assert!(
            refusal(|it| it.needs_wide_atomics = true, true).unwrap().contains("64-bit atomics")
        );
        assert_eq!(refusal(|it| it.uses_f32 = true, true), None);
    }
}
