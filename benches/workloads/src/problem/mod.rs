//! The kernel rows' inputs, and the answers that every side is held to.

mod answers;

use std::sync::OnceLock;

use bytemuck::Pod;

use crate::Array;

/// The factor in `b + TRIAD_SCALE * c`.
pub const TRIAD_SCALE: f32 = 3.0;
/// The Black-Scholes risk-free rate.
pub const RATE: f32 = 0.02;
/// The Black-Scholes volatility.
pub const VOLATILITY: f32 = 0.3;
/// The most steps that a Mandelbrot point takes.
pub const MANDELBROT_STEPS: u32 = 256;
/// Added to every squared distance between bodies.
pub const SOFTENING: f32 = 0.01;
/// The Newton steps taken on Kepler's equation.
pub const KEPLER_STEPS: u32 = 4;

/// About this many elements of an output are compared with the answer.
const SAMPLES: usize = 2000;

/// The type of an output's elements.
#[derive(Clone, Copy)]
enum Element {
    U8,
    U32,
    F32,
    F64,
}

/// One kernel's inputs at one size.
pub struct Problem {
    /// The side of a square or cubic grid, else the number of items.
    pub size: usize,
    /// The kernel's arrays, in the order of its parameters.
    pub inputs: Vec<Array>,
    output_len: usize,
    element: Element,
    /// One element of the right output.
    answer: fn(&Problem, usize) -> f64,
    whole_answer: OnceLock<Vec<u32>>,
    tolerance: f64,
    /// The share of elements that may differ, where one rounding can change an element outright.
    chaotic_share: f64,
}

impl Problem {
    /// Makes the inputs of the kernel called `name`.
    pub fn new(name: &str, size: usize) -> Self {
        use Element::{F32, F64, U8, U32};
        let area = size * size;
        let signed = |seed, len| uniform(seed, len, -1.0, 1.0);
        let exact = |inputs, element, output_len, answer| Self {
            size,
            inputs,
            output_len,
            element,
            answer,
            whole_answer: OnceLock::new(),
            tolerance: 0.0,
            chaotic_share: 0.0,
        };
        match name {
            "triad" => exact(vec![signed(1, size), signed(2, size)], F32, size, answers::triad)
                .within(1e-5),
            "dot" => {
                exact(vec![signed(1, size), signed(2, size)], F32, 1, answers::dot).within(2.0)
            }
            "black_scholes" => {
                let (spot, strike) = (uniform(1, size, 5.0, 30.0), uniform(2, size, 1.0, 100.0));
                let years = uniform(3, size, 0.25, 10.0);
                exact(vec![spot, strike, years], F32, size, answers::black_scholes).within(1e-3)
            }
            "mandelbrot" => {
                Self { chaotic_share: 0.01, ..exact(vec![], U32, area, answers::mandelbrot) }
            }
            "nbody" => {
                let mut bodies: Vec<_> = (1..=3).map(|axis| signed(axis, size)).collect();
                bodies.push(uniform(4, size, 0.0, 2.0 / size as f32));
                exact(bodies, F32, 3 * size, answers::nbody).within(1e-3)
            }
            "stencil" => exact(vec![signed(1, area)], F32, area, answers::stencil).within(1e-5),
            "histogram" => exact(vec![bytes(size)], U32, 256, answers::histogram),
            "sgemm" => exact(vec![signed(1, area), signed(2, area)], F32, area, answers::sgemm)
                .within(1e-3),
            "six_passes" => {
                exact(vec![signed(1, size)], F32, size, answers::six_passes).within(1e-5)
            }
            "blur" => exact(vec![signed(1, area)], F32, area, answers::blur).within(1e-5),
            "hash" => exact(vec![words(size)], U32, size, answers::hash),
            "grey" => exact(vec![bytes(3 * area)], U8, area, answers::grey),
            "lookup" => {
                exact(vec![bytes(2 * size), signed(2, 1 << 16)], F32, size, answers::lookup)
            }
            "sparse" => exact(sparse_product(size), F32, size, answers::sparse).within(1e-4),
            "stencil3d" => {
                let volume = area * size;
                exact(vec![signed(1, volume)], F32, volume, answers::stencil3d).within(1e-5)
            }
            "kepler" => {
                let scaled = |seed, top| Array::from_fn(size, |i| f64::from(unit(seed, i)) * top);
                exact(vec![scaled(1, 6.0), scaled(2, 0.5)], F64, size, answers::kepler).within(1e-9)
            }
            "sort" => exact(vec![words(size)], U32, size, answers::sort),
            "scan" => exact(vec![words(size)], U32, size, answers::scan),
            other => panic!("no kernel is called {other}"),
        }
    }

    fn within(self, tolerance: f64) -> Self {
        Self { tolerance, ..self }
    }

    /// One element of an answer that can only be worked out whole.
    fn whole_answer(&self, index: usize, work_out: impl FnOnce() -> Vec<u32>) -> f64 {
        f64::from(self.whole_answer.get_or_init(work_out)[index])
    }

    /// One of the inputs.
    pub fn input<T: Pod>(&self, index: usize) -> &[T] {
        self.inputs[index].as_slice()
    }

    /// The output's size in bytes.
    pub fn output_bytes(&self) -> usize {
        match self.element {
            Element::U8 => self.output_len,
            Element::U32 | Element::F32 => 4 * self.output_len,
            Element::F64 => 8 * self.output_len,
        }
    }

    /// Panics unless `output` is right at its ends and at places spread between them.
    pub fn check<T: Pod>(&self, output: &[T]) {
        let bytes: &[u8] = bytemuck::cast_slice(output);
        assert_eq!(bytes.len(), self.output_bytes(), "the output's size");
        let value = |index: usize| match self.element {
            Element::U8 => f64::from(bytes[index]),
            Element::U32 => f64::from(bytemuck::cast_slice::<_, u32>(bytes)[index]),
            Element::F32 => f64::from(bytemuck::cast_slice::<_, f32>(bytes)[index]),
            Element::F64 => bytemuck::cast_slice::<_, f64>(bytes)[index],
        };
        // An odd stride visits every lane, and every column of a grid.
        let stride = (self.output_len / SAMPLES) | 1;
        let last = self.output_len - 1;
        let wrong: Vec<_> = (0..last)
            .step_by(stride)
            .chain([last])
            .map(|index| (index, value(index), (self.answer)(self, index)))
            .filter(|(_, got, answer)| got.is_nan() || (got - answer).abs() > self.tolerance)
            .collect();
        if wrong.len() as f64 > self.chaotic_share * SAMPLES as f64 {
            let (index, got, answer) = wrong[0];
            panic!("{} samples are wrong; element {index} is {got}, not {answer}", wrong.len());
        }
    }
}

/// The `mandelbrot` kernel as plain Rust.
#[inline]
pub fn escape_steps(x: usize, y: usize, side: usize) -> u32 {
    let scale = 3.0 / side as f32;
    let (c_re, c_im) = (x as f32 * scale - 2.0, y as f32 * scale - 1.5);
    let (mut re, mut im, mut steps) = (0.0f32, 0.0f32, 0);
    while steps < MANDELBROT_STEPS && re * re + im * im <= 4.0 {
        (re, im) = (re * re - im * im + c_re, 2.0 * re * im + c_im);
        steps += 1;
    }
    steps
}

/// The `hash` kernel as plain Rust.
#[inline]
pub fn hash_key(key: u32) -> u32 {
    (0..4).fold(key, |word, round| scramble(word.rotate_left(5) ^ round))
}

/// MurmurHash3's finaliser, which also makes every input.
#[inline]
fn scramble(mut word: u32) -> u32 {
    word = (word ^ (word >> 16)).wrapping_mul(0x85eb_ca6b);
    word = (word ^ (word >> 13)).wrapping_mul(0xc2b2_ae35);
    word ^ (word >> 16)
}

fn random(seed: u32, index: usize) -> u32 {
    scramble((index as u32).wrapping_add(seed << 28))
}

fn unit(seed: u32, index: usize) -> f32 {
    (random(seed, index) >> 8) as f32 / (1 << 24) as f32
}

fn uniform(seed: u32, len: usize, low: f32, high: f32) -> Array {
    Array::from_fn(len, |index| low + (high - low) * unit(seed, index))
}

fn words(len: usize) -> Array {
    Array::from_fn(len, |index| random(1, index))
}

fn bytes(len: usize) -> Array {
    words(len / 4)
}

/// A banded matrix in compressed rows of 1 to 32 entries (starts, columns, values), and a vector.
fn sparse_product(rows: usize) -> Vec<Array> {
    const BAND: u32 = 4096;
    let mut columns = Vec::new();
    let starts = Array::from_fn(rows + 1, |row| {
        let start = columns.len();
        let entries = if row < rows { 1 + random(1, row) as usize % 32 } else { 0 };
        let column = |entry| (row as u32 + random(2, entry) % BAND) % rows as u32;
        columns.extend((start..start + entries).map(column));
        start as u32
    });
    let (values, vector) = (uniform(3, columns.len(), -1.0, 1.0), uniform(4, rows, -1.0, 1.0));
    vec![starts, Array::from_fn(columns.len(), |entry| columns[entry]), values, vector]
}
