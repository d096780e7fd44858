//! What Outboard's benchmark programs share.

pub mod tasks;

use bytemuck::Pod;
use outboard::{Buffer, Device, Result};
use workloads::problem::Problem;
use workloads::{Laps, Request};

/// A kernel's problem, and the device that it is solved on.
pub struct Trial {
    device: Device,
    problem: Problem,
}

impl Trial {
    /// Makes the requested problem, for the default device.
    pub async fn new(request: &Request) -> Result<Self> {
        let device = Device::open_default().await?;
        Ok(Self { device, problem: Problem::new(&request.case, request.size) })
    }

    /// Uploads one of the inputs.
    pub async fn input<T: Pod + Send + Sync>(&self, index: usize) -> Result<Buffer<T>> {
        self.device.upload(self.problem.input::<T>(index)).await
    }

    /// Uploads the first `N` inputs.
    pub async fn inputs<T: Pod + Send + Sync, const N: usize>(&self) -> Result<[Buffer<T>; N]> {
        let mut buffers = Vec::new();
        for index in 0..N {
            buffers.push(self.input(index).await?);
        }
        Ok(std::array::from_fn(|_| buffers.remove(0)))
    }

    /// The median seconds that `launch` takes to fill its output, which is then checked.
    pub async fn time<T: Pod + Send + Sync>(
        &self,
        mut launch: impl AsyncFnMut(&mut Buffer<T>) -> Result<()>,
    ) -> Result<f64> {
        let mut out = self.device.zeros(self.problem.output_bytes() / size_of::<T>()).await?;
        let mut laps = Laps::default();
        while laps.begin() {
            launch(&mut out).await?;
            laps.end();
        }
        self.problem.check(&out.into_vec().await?);
        Ok(laps.median())
    }

    /// The same for a launch that works in place. The input is restored before each lap.
    pub async fn time_in_place<T: Pod + Send + Sync>(
        &self,
        launch: impl AsyncFn(&mut Buffer<T>) -> Result<()>,
    ) -> Result<f64> {
        let (mut laps, mut data) = (Laps::default(), self.input(0).await?);
        while laps.begin() {
            launch(&mut data).await?;
            laps.end();
            self.problem.check(&data.map().await?);
            data.write(self.problem.input::<T>(0)).await?;
        }
        Ok(laps.median())
    }

    /// The same for a launch that returns one value.
    pub async fn time_reduction(&self, launch: impl AsyncFn() -> Result<f32>) -> Result<f64> {
        let (mut laps, mut result) = (Laps::default(), f32::NAN);
        while laps.begin() {
            result = launch().await?;
            laps.end();
        }
        self.problem.check(&[result]);
        Ok(laps.median())
    }
}
