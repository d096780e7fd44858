//! Which elements a strided transfer takes.

use std::ops::Range;

use super::Windowed;
use crate::{Error, Result};

/// A block of one to three dimensions among the elements of a buffer or a slice.
///
/// As in [`grid`](crate::Offload::grid), the axes are x, y and z, and x is the fastest. Making a
/// window never fails: a bad one fails the offload that uses it.
///
/// ```
/// # use outboard::{Device, Window};
/// # futures::executor::block_on(async {
/// let device = Device::open("emu").await?;
/// let image = device.upload(Vec::from_iter(0..12)).await?; // 4 wide and 3 high
/// let corner = Window::new([4, 3], [2..4, 1..3]);
/// assert_eq!(image.window(corner).read().await?, [6, 7, 10, 11]);
/// # outboard::Result::<()>::Ok(()) }).unwrap();
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    dimensions: usize,
    form: Form,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Form {
    Within { extents: [usize; 3], ranges: [(usize, usize); 3] },
    Strided(Placed),
}

/// A window, in elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Placed {
    pub first: usize,
    pub shape: [usize; 3],
    pub strides: [usize; 3],
}

fn padded<const N: usize, T: Copy>(axes: [T; N], rest: T) -> [T; 3] {
    const { assert!(N >= 1 && N <= 3, "a window has one to three dimensions") };
    std::array::from_fn(|axis| axes.get(axis).copied().unwrap_or(rest))
}

fn product(extents: [usize; 3]) -> Option<usize> {
    let product = extents.into_iter().try_fold(1, usize::checked_mul);
    if extents.contains(&0) { Some(0) } else { product }
}

impl Window {
    /// These ranges of x, y and z, where all the elements make a grid of `extents`.
    pub fn new<const N: usize>(extents: [usize; N], ranges: [Range<usize>; N]) -> Self {
        let ranges = padded(ranges.map(|range| (range.start, range.end)), (0, 1));
        Self { dimensions: N, form: Form::Within { extents: padded(extents, 1), ranges } }
    }

    /// The elements at `first + x * strides[0] + y * strides[1] + z * strides[2]`, for each
    /// position in `shape`.
    ///
    /// The strides may come in any order, which transposes. Each must step over all that the
    /// smaller ones span.
    pub fn strided<const N: usize>(first: usize, shape: [usize; N], strides: [usize; N]) -> Self {
        let placed = Placed { first, shape: padded(shape, 1), strides: padded(strides, 0) };
        Self { dimensions: N, form: Form::Strided(placed) }
    }

    /// This window of host memory, as the input of a transfer or a launch.
    pub fn of<T>(self, elements: &[T]) -> Windowed<&[T]> {
        Windowed::new(elements, self)
    }

    /// This window of host memory, as an output.
    pub fn of_mut<T>(self, elements: &mut [T]) -> Windowed<&mut [T]> {
        Windowed::new(elements, self)
    }

    pub(super) fn describe(&self, axes: [usize; 3]) -> String {
        format!("{:?}", &axes[..self.dimensions])
    }

    /// Where it lies among `len` elements.
    pub(super) fn place(&self, len: usize) -> Result<Placed> {
        let placed = match self.form {
            Form::Strided(placed) => placed,
            Form::Within { extents, ranges } => self.place_within(extents, ranges, len)?,
        };
        if placed.shape.contains(&0) {
            return Ok(Placed { first: 0, shape: placed.shape, strides: [0; 3] });
        }
        let Placed { first, shape, strides } = placed;
        let last = shape.into_iter().zip(strides).try_fold(first, |last, (count, stride)| {
            last.checked_add((count - 1).checked_mul(stride)?)
        });
        let what = match (last, product(shape)) {
            (Some(last), Some(count)) if last < len && count <= len => return Ok(placed),
            (Some(last), _) if last < len => return Err(self.overlapping(placed)),
            (Some(last), _) => format!("reaches element {last}"),
            (None, _) => "overflows".to_owned(),
        };
        let (shape, strides) = (self.describe(shape), self.describe(strides));
        Err(Error::invalid(format!(
            "a window of {shape} with strides {strides}, from element {first}, {what}, \
             but there are {len} elements"
        )))
    }

    pub(super) fn overlapping(&self, Placed { shape, strides, .. }: Placed) -> Error {
        let (shape, strides) = (self.describe(shape), self.describe(strides));
        Error::invalid(format!(
            "the rows of a window of {shape} with strides {strides} overlap or interleave"
        ))
    }

    fn place_within(
        &self,
        extents: [usize; 3],
        ranges: [(usize, usize); 3],
        len: usize,
    ) -> Result<Placed> {
        let grid = || self.describe(extents);
        if product(extents) != Some(len) {
            let message = format!("a window's grid is {}, but there are {len} elements", grid());
            return Err(Error::invalid(message));
        }
        for ((start, end), (extent, axis)) in
            ranges.into_iter().zip(extents.iter().zip("xyz".chars()))
        {
            if start > end || end > *extent {
                return Err(Error::invalid(format!(
                    "a window's range {start}..{end} of {axis} does not fit the grid {}",
                    grid()
                )));
            }
        }
        // These overflow only for a window that is empty, and then go unused.
        let strides = [1, extents[0], extents[0].wrapping_mul(extents[1])];
        let offsets = ranges.iter().zip(strides).map(|(range, by)| range.0.wrapping_mul(by));
        let first = offsets.fold(0, usize::wrapping_add);
        Ok(Placed { first, shape: ranges.map(|(start, end)| end - start), strides })
    }
}
