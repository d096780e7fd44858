//! Each kernel's right output, an element at a time, in double precision where it rounds.

use super::{MANDELBROT_STEPS, Problem, RATE, SOFTENING, TRIAD_SCALE, VOLATILITY, hash_key};

/// Reads an `f32` input in double precision.
fn floats(problem: &Problem, input: usize) -> impl Fn(usize) -> f64 {
    let values = problem.input::<f32>(input);
    |index| f64::from(values[index])
}

pub fn triad(problem: &Problem, index: usize) -> f64 {
    floats(problem, 0)(index) + f64::from(TRIAD_SCALE) * floats(problem, 1)(index)
}

pub fn six_passes(problem: &Problem, index: usize) -> f64 {
    let x = floats(problem, 0)(index);
    ((3.0 * x + 0.5).powi(2) - x).min(8.0).abs()
}

pub fn dot(problem: &Problem, _: usize) -> f64 {
    let (x, y) = (floats(problem, 0), floats(problem, 1));
    (0..problem.size).map(|index| x(index) * y(index)).sum()
}

/// The normal distribution function by Simpson's rule, which shares nothing with the kernels' fit.
fn normal_cdf(limit: f64) -> f64 {
    const PANELS: usize = 64;
    let width = limit.clamp(-8.0, 8.0) / PANELS as f64;
    let density = |at: f64| (-0.5 * (at * width).powi(2)).exp() / std::f64::consts::TAU.sqrt();
    let panel = |at: f64| density(at) + 4.0 * density(at + 0.5) + density(at + 1.0);
    0.5 + width / 6.0 * (0..PANELS).map(|at| panel(at as f64)).sum::<f64>()
}

pub fn black_scholes(problem: &Problem, index: usize) -> f64 {
    let [spot, strike, years] = [0, 1, 2].map(|input| floats(problem, input)(index));
    let (rate, spread) = (f64::from(RATE), f64::from(VOLATILITY) * years.sqrt());
    let d1 = ((spot / strike).ln() + rate * years) / spread + 0.5 * spread;
    spot * normal_cdf(d1) - strike * (-rate * years).exp() * normal_cdf(d1 - spread)
}

pub fn mandelbrot(problem: &Problem, index: usize) -> f64 {
    let side = problem.size;
    let place = |at: usize, low: f64| low + 3.0 * at as f64 / side as f64;
    let c = (place(index % side, -2.0), place(index / side, -1.5));
    let orbit = std::iter::successors(Some((0.0, 0.0)), |&(re, im): &(f64, f64)| {
        Some((re * re - im * im + c.0, 2.0 * re * im + c.1))
    });
    let bounded =
        orbit.take(MANDELBROT_STEPS as usize).take_while(|z| z.0 * z.0 + z.1 * z.1 <= 4.0);
    bounded.count() as f64
}

pub fn nbody(problem: &Problem, index: usize) -> f64 {
    let (body, axis) = (index / 3, index % 3);
    let (axes, mass) = ([0, 1, 2].map(|axis| floats(problem, axis)), floats(problem, 3));
    let pull = |other| {
        let offset = [0, 1, 2].map(|axis| axes[axis](other) - axes[axis](body));
        let squared = offset.iter().map(|d| d * d).sum::<f64>() + f64::from(SOFTENING);
        mass(other) * offset[axis] / (squared * squared.sqrt())
    };
    (0..problem.size).map(pull).sum()
}

pub fn stencil(problem: &Problem, index: usize) -> f64 {
    let (side, cell) = (problem.size, floats(problem, 0));
    if [index % side, index / side].iter().any(|&at| at == 0 || at == side - 1) {
        return cell(index);
    }
    [index, index - 1, index + 1, index - side, index + side].map(cell).iter().sum::<f64>() / 5.0
}

pub fn histogram(problem: &Problem, bin: usize) -> f64 {
    problem.whole_answer(bin, || {
        let mut counts = vec![0; 256];
        problem.input::<u8>(0).iter().for_each(|&byte| counts[usize::from(byte)] += 1);
        counts
    })
}

pub fn sort(problem: &Problem, index: usize) -> f64 {
    problem.whole_answer(index, || {
        let mut keys = problem.input::<u32>(0).to_vec();
        keys.sort_unstable();
        keys
    })
}

pub fn scan(problem: &Problem, index: usize) -> f64 {
    let add = |sum: &mut u32, &word: &u32| {
        *sum = sum.wrapping_add(word);
        Some(*sum)
    };
    problem.whole_answer(index, || problem.input(0).iter().scan(0, add).collect())
}

pub fn sgemm(problem: &Problem, index: usize) -> f64 {
    let (side, a, b) = (problem.size, floats(problem, 0), floats(problem, 1));
    (0..side).map(|k| a(index / side * side + k) * b(k * side + index % side)).sum()
}

/// The sum of a cell's two neighbours along the axis of `stride`, clamped to the grid.
fn neighbours(problem: &Problem, index: usize, stride: usize) -> f64 {
    let (at, cell) = (index / stride % problem.size, floats(problem, 0));
    let before = if at == 0 { index } else { index - stride };
    let after = if at == problem.size - 1 { index } else { index + stride };
    cell(before) + cell(after)
}

pub fn blur(problem: &Problem, index: usize) -> f64 {
    (floats(problem, 0)(index) + neighbours(problem, index, 1)) / 3.0
}

pub fn stencil3d(problem: &Problem, index: usize) -> f64 {
    let around: f64 = (0..3).map(|axis| neighbours(problem, index, problem.size.pow(axis))).sum();
    around - 6.0 * floats(problem, 0)(index)
}

pub fn hash(problem: &Problem, index: usize) -> f64 {
    f64::from(hash_key(problem.input::<u32>(0)[index]))
}

pub fn grey(problem: &Problem, index: usize) -> f64 {
    let [red, green, blue] = problem.input::<[u8; 3]>(0)[index].map(f64::from);
    ((77.0 * red + 150.0 * green + 29.0 * blue) / 256.0).round()
}

pub fn lookup(problem: &Problem, index: usize) -> f64 {
    floats(problem, 1)(usize::from(problem.input::<u16>(0)[index]))
}

pub fn sparse(problem: &Problem, row: usize) -> f64 {
    let (starts, columns) = (problem.input::<u32>(0), problem.input::<u32>(1));
    let (value, vector) = (floats(problem, 2), floats(problem, 3));
    let entries = starts[row] as usize..starts[row + 1] as usize;
    entries.map(|entry| value(entry) * vector(columns[entry] as usize)).sum()
}

/// Kepler's equation by fixed-point iteration, which the kernels' Newton steps must agree with.
pub fn kepler(problem: &Problem, index: usize) -> f64 {
    let (mean, eccentricity) = (problem.input::<f64>(0)[index], problem.input::<f64>(1)[index]);
    (0..60).fold(mean, |anomaly, _| mean + eccentricity * anomaly.sin())
}
