//! The one place that names the backends.

use super::emu::Emu;
use super::{Backend, DeviceInfo, Spec};
use crate::{Error, ErrorKind, Result};

pub(crate) const KINDS: [&str; 7] = ["emu", "sim", "process", "cuda", "opencl", "vortex", "mpi"];

/// Opens the backend that `spec` names, for a backend that wraps another.
/// Everybody else calls [`Device::open`](crate::Device::open).
///
/// Dropping this future gives up the device, if it had been opened.
pub async fn open(spec: &str) -> Result<Box<dyn Backend>> {
    let spec = Spec::parse(spec)?;
    match spec.kind() {
        "emu" => Ok(Box::new(Emu::open(spec)?)),
        #[cfg(feature = "cuda")]
        "cuda" => super::gpu::open::<super::cuda::Cuda>(spec).await,
        #[cfg(feature = "opencl")]
        "opencl" => super::gpu::open::<super::opencl::OpenCl>(spec).await,
        #[cfg(all(feature = "vortex", target_os = "linux"))]
        "vortex" => super::gpu::open::<super::vortex::Vortex>(spec).await,
        #[cfg(all(feature = "process", target_os = "linux"))]
        "process" => Ok(Box::new(super::process::Process::open(spec).await?)),
        #[cfg(all(feature = "mpi", target_os = "linux"))]
        "mpi" => super::mpi::open(spec).await,
        #[cfg(not(target_os = "linux"))]
        kind @ ("process" | "mpi" | "vortex") => {
            Err(Error::new(ErrorKind::Unavailable, format!("the `{kind}` device needs Linux")))
        }
        #[cfg(feature = "test-util")]
        "sim" => Ok(Box::new(super::sim::Simulated::open(spec)?)),
        #[cfg(not(feature = "test-util"))]
        "sim" => Err(Error::new(
            ErrorKind::Unavailable,
            "this build of Outboard has no `sim` device; turn on its `test-util` feature",
        )),
        kind if matches!(kind, "cuda" | "mpi" | "opencl" | "process" | "vortex") => {
            Err(Error::new(
                ErrorKind::Unavailable,
                format!(
                    "this build of Outboard has no `{kind}` device; turn on its `{kind}` feature"
                ),
            ))
        }
        _ => Err(spec.refuse_kind()),
    }
}

pub(crate) async fn list() -> Vec<DeviceInfo> {
    let kinds = [
        vec![Emu::default_info()],
        #[cfg(all(feature = "process", target_os = "linux"))]
        vec![super::process::default_info()],
        #[cfg(feature = "cuda")]
        super::gpu::list::<super::cuda::Cuda>().await,
        #[cfg(feature = "opencl")]
        super::gpu::list::<super::opencl::OpenCl>().await,
        #[cfg(all(feature = "vortex", target_os = "linux"))]
        super::gpu::list::<super::vortex::Vortex>().await,
        #[cfg(all(feature = "mpi", target_os = "linux"))]
        super::mpi::list().await,
    ];
    kinds.concat()
}
