//! The rows' data, twice over: on a device, and in plain vectors for the floor.

use std::path::PathBuf;

use outboard::{Buffer, Device, Mirror, Pool, Resident, Result, Stream, Window};
use rayon::prelude::*;

use crate::functions::{self, BINS, Table};

/// What a row's outputs hold before it runs.
const UNWRITTEN: u32 = 3;

pub struct Plain {
    pub x: Vec<u32>,
    pub flags: Vec<u32>,
    pub places: Vec<usize>,
    pub y: Vec<u32>,
    pub out: Vec<u32>,
    pub bins: Vec<u32>,
    pub total: u32,
    pub file: PathBuf,
    /// The parts that work is cut into, each for a thread of rayon's.
    pub parts: usize,
}

impl Plain {
    pub fn new(len: usize, file: PathBuf) -> Self {
        let scramble =
            |at: usize| ((at as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32;
        let x = Vec::from_iter((0..len).map(scramble));
        let flags = x.iter().map(|x| x >> 31).collect();
        let places = x.iter().map(|x| *x as usize % len).collect();
        let [y, out, bins] = [len, len, BINS].map(|len| vec![UNWRITTEN; len]);
        Self { x, flags, places, y, out, bins, total: UNWRITTEN, file, parts: 1 }
    }

    pub fn reset(&mut self) {
        [&mut self.y, &mut self.out, &mut self.bins].into_iter().for_each(|it| it.fill(UNWRITTEN));
        self.total = UNWRITTEN;
    }

    pub fn part_len(&self) -> usize {
        self.x.len().div_ceil(self.parts).next_multiple_of(functions::GROUP)
    }

    /// Calls `work` on matching parts of `x` and `y`.
    pub fn each(&mut self, work: impl Fn(&[u32], &mut [u32]) + Sync) {
        let len = self.part_len();
        self.x.par_chunks(len).zip(self.y.par_chunks_mut(len)).for_each(|(x, y)| work(x, y));
    }

    /// The same for `x` and `out`.
    pub fn each_out(&mut self, work: impl Fn(&[u32], &mut [u32]) + Sync) {
        std::mem::swap(&mut self.y, &mut self.out);
        self.each(work);
        std::mem::swap(&mut self.y, &mut self.out);
    }

    /// What `work` makes of each part of `x`.
    pub fn fold<T: Send>(&self, work: impl Fn(&[u32]) -> T + Sync + Send) -> Vec<T> {
        self.x.par_chunks(self.part_len()).map(work).collect()
    }

    /// A new vector of what `element` gives for each index.
    pub fn collect(&self, element: impl Fn(usize) -> u32 + Sync + Send) -> Vec<u32> {
        (0..self.x.len()).into_par_iter().with_min_len(self.part_len() / 2).map(element).collect()
    }
}

pub struct Data {
    pub device: Device,
    pub stream: Stream,
    pub pool: Pool,
    pub x: Buffer<u32>,
    pub flags: Buffer<u32>,
    pub places: Buffer<usize>,
    pub y: Buffer<u32>,
    pub bins: Buffer<u32>,
    pub total: Buffer<u32>,
    pub result: Mirror<u32>,
    pub out: Vec<u32>,
    pub file: PathBuf,
    /// These four hold what `x` does.
    pub host: Vec<u32>,
    pub on_twin: Buffer<u32>,
    pub mirror: Mirror<u32>,
    pub resident: Option<Resident<Table>>,
}

impl Data {
    /// `twin` is a second device of the same kind.
    pub async fn new(device: &Device, twin: &Device, plain: &Plain) -> Result<Self> {
        let x = device.upload(&plain.x).await?;
        Ok(Self {
            device: device.clone(),
            stream: device.stream(),
            pool: Pool::new([device.clone(), twin.clone()])?,
            flags: device.upload(&plain.flags).await?,
            places: device.upload(&plain.places).await?,
            y: device.upload(&plain.y).await?,
            bins: device.upload(&plain.bins).await?,
            total: device.zeros(1).await?,
            result: Mirror::new(plain.y.clone()),
            out: plain.out.clone(),
            file: plain.file.clone(),
            host: plain.x.clone(),
            on_twin: twin.upload(&plain.x).await?,
            mirror: Mirror::new(plain.x.clone()),
            resident: match device.info().runs_rust {
                true => Some(functions::table(&x).keep().await?),
                false => None,
            },
            x,
        })
    }

    pub async fn reset(&mut self) -> Result<()> {
        self.out.fill(UNWRITTEN);
        self.y.fill(UNWRITTEN).await?;
        self.total.fill(UNWRITTEN).await?;
        self.bins.fill(UNWRITTEN).await
    }

    pub async fn matches(&self, plain: &Plain) -> Result<bool> {
        let (y, bins) = (self.y.read().await?, self.bins.read().await?);
        let total = self.total.read().await?[0];
        Ok(total == plain.total && y == plain.y && bins == plain.bins && self.out == plain.out)
    }

    /// Every fourth element.
    pub fn column(&self) -> Window {
        Window::strided(0, [1, self.x.len().div_ceil(4)], [1, 4])
    }
}

/// An input that lives as long as a result would, as that of a signal does.
pub struct Spent(#[allow(dead_code, reason = "held for its drop")] pub Vec<u32>);

/// A result, which can be compared with the floor's.
pub trait Outcome {
    async fn elements(self) -> Result<Vec<u32>>;
}

macro_rules! outcomes {
    ($($kind:ty: |$it:pat_param| $elements:expr,)*) => {$(
        impl Outcome for $kind {
            async fn elements(self) -> Result<Vec<u32>> {
                let $it = self;
                Ok($elements)
            }
        }
    )*};
}

outcomes! {
    (): |()| Vec::new(),
    Spent: |_| Vec::new(),
    u32: |it| vec![it],
    Vec<u32>: |it| it,
    Buffer<u32>: |it| it.into_vec().await?,
    Buffer<usize>: |it| it.map().await?.iter().map(|place| *place as u32).collect(),
    Resident<Table>: |it| vec![functions::table_sum(&it).await?],
}
