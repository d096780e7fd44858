//! One picture's way from file to file.

use std::ops::AddAssign;
use std::path::Path;
use std::time::{Duration, Instant};

use outboard::{Buffer, Device};
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::files::Source;
use crate::{Result, codec, filter};

/// Room for two 50-megapixel pictures at once. A larger picture goes through alone.
const PIXELS_IN_FLIGHT: usize = 110_000_000;

/// What [`find_edges`] keeps on the device: two 16-bit pictures.
const DEVICE_BYTES_PER_PIXEL: usize = 4;

const MANDELBROT_SIZE: [usize; 2] = [1920, 1280];

pub struct Pipeline {
    /// Runs the kernels.
    pub device: Device,
    /// Runs the tasks. It is the same device, unless that is one such as a GPU.
    cpu: Device,
    /// A permit for each pixel. Counting pictures alone would not bound memory.
    room: Semaphore,
    capacity: usize,
}

impl Pipeline {
    pub async fn new(device: Device) -> Result<Self> {
        let cpu =
            if device.info().runs_rust { device.clone() } else { Device::open("emu").await? };
        let capacity = PIXELS_IN_FLIGHT.min(device.memory().free / DEVICE_BYTES_PER_PIXEL);
        Ok(Self { device, cpu, room: Semaphore::new(capacity), capacity })
    }

    /// How many pictures to have under way: enough that no core waits for the next.
    pub fn depth(&self) -> usize {
        self.cpu.info().cores + 1
    }

    pub async fn process(&self, source: &Source, output: &Path) -> Result<Totals> {
        let size = match source {
            Source::File(path) => codec::measure(path.clone()).on(&self.cpu).await??,
            Source::Mandelbrot => MANDELBROT_SIZE,
        };
        let pixels = size[0] * size[1];
        let _room = self.wait_for_room(pixels).await?;

        let start = Instant::now();
        let (size, grey) = self.load(source).await?;
        let loaded = Instant::now();
        let edges = find_edges(size, grey).await?;
        let filtered = Instant::now();
        codec::save(output.to_owned(), size, edges).on(&self.cpu).await??;

        let (decode, kernels, encode) = (loaded - start, filtered - loaded, filtered.elapsed());
        Ok(Totals { pictures: 1, pixels, decode, kernels, encode })
    }

    async fn wait_for_room(&self, pixels: usize) -> Result<SemaphorePermit<'_>> {
        Ok(self.room.acquire_many(pixels.min(self.capacity).try_into()?).await?)
    }

    async fn load(&self, source: &Source) -> Result<([usize; 2], Buffer<u16>)> {
        match source {
            Source::File(path) => {
                let (size, grey) = codec::decode(path.clone()).on(&self.cpu).await??;
                // Passed by value, the `Vec` is not copied on a device that shares our memory.
                Ok((size, self.device.upload(grey).await?))
            }
            Source::Mandelbrot => {
                let mut grey = self.device.zeros(MANDELBROT_SIZE.iter().product()).await?;
                filter::mandelbrot(&mut grey).grid(MANDELBROT_SIZE).await?;
                Ok((MANDELBROT_SIZE, grey))
            }
        }
    }
}

/// Kernels run where their buffers are, so none of these names a device.
async fn find_edges(size: [usize; 2], mut grey: Buffer<u16>) -> outboard::Result<Vec<u8>> {
    let device = grey.device().clone();
    let mut other = device.zeros::<u16>(grey.len()).await?;
    filter::blur_across(&grey, &mut other).grid(size).await?;
    filter::blur_down(&other, &mut grey).grid(size).await?;
    let total = filter::sobel(&grey, &mut other).grid(size).await?;
    drop(grey);

    let mean = total as f32 / other.len() as f32;
    let mut edges = device.zeros::<u8>(other.len()).await?;
    filter::expose(mean, &other, &mut edges).await?;
    edges.into_vec().await
}

/// What was done, and how long each stage took, its wait for a core included.
#[derive(Default)]
pub struct Totals {
    pub pictures: usize,
    pub pixels: usize,
    pub decode: Duration,
    pub kernels: Duration,
    pub encode: Duration,
}

impl AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        self.pictures += other.pictures;
        self.pixels += other.pixels;
        self.decode += other.decode;
        self.kernels += other.kernels;
        self.encode += other.encode;
    }
}
