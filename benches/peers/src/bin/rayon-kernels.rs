//! The kernels as safe scalar Rust on rayon.

use rayon::prelude::*;
use workloads::awaited::plain_triad;
use workloads::problem::{
    KEPLER_STEPS, Problem, RATE, SOFTENING, VOLATILITY, escape_steps, hash_key,
};
use workloads::{Array, Laps, Request};

/// Items in a piece of a flat array: enough that the inner loop, not rayon, sets the pace.
const CHUNK: usize = 1 << 14;

/// Sets each element of `out` from its column and row.
fn each_cell<T: Send>(out: &mut [T], width: usize, cell: impl Fn(usize, usize) -> T + Sync) {
    out.par_chunks_mut(width).enumerate().for_each(|(y, row)| {
        for (x, out) in row.iter_mut().enumerate() {
            *out = cell(x, y);
        }
    });
}

fn map<T: Sync, U: Send>(out: &mut [U], input: &[T], item: impl Fn(&T) -> U + Sync) {
    out.par_chunks_mut(CHUNK).zip(input.par_chunks(CHUNK)).for_each(|(out, input)| {
        for (out, input) in out.iter_mut().zip(input) {
            *out = item(input);
        }
    });
}

fn triad(out: &mut [f32], b: &[f32], c: &[f32]) {
    (out.par_chunks_mut(CHUNK), b.par_chunks(CHUNK), c.par_chunks(CHUNK))
        .into_par_iter()
        .for_each(|(out, b, c)| plain_triad(out, b, c));
}

fn dot(out: &mut [f32], x: &[f32], y: &[f32]) {
    let part = |(x, y): (&[f32], &[f32])| x.iter().zip(y).map(|(x, y)| x * y).sum::<f32>();
    out[0] = x.par_chunks(CHUNK).zip(y.par_chunks(CHUNK)).map(part).sum();
}

/// Abramowitz and Stegun's formula 26.2.17.
fn normal_cdf(d: f32) -> f32 {
    let k = 1.0 / (1.0 + 0.231_641_9 * d.abs());
    let fit = [-1.821_256, 1.781_478, -0.356_563_8, 0.319_381_54]
        .iter()
        .fold(1.330_274_5, |sum, coefficient| sum * k + coefficient);
    let tail = 0.398_942_3 * (-0.5 * d * d).exp() * k * fit;
    if d > 0.0 { 1.0 - tail } else { tail }
}

fn black_scholes(out: &mut [f32], spot: &[f32], strike: &[f32], years: &[f32]) {
    (out, spot, strike, years).into_par_iter().for_each(|(call, spot, strike, years)| {
        let spread = VOLATILITY * years.sqrt();
        let d1 = ((spot / strike).ln() + RATE * years) / spread + 0.5 * spread;
        *call = spot * normal_cdf(d1) - strike * (-RATE * years).exp() * normal_cdf(d1 - spread);
    });
}

fn mandelbrot(side: usize, out: &mut [u32]) {
    each_cell(out, side, |x, y| escape_steps(x, y, side));
}

fn nbody(out: &mut [[f32; 3]], x: &[f32], y: &[f32], z: &[f32], mass: &[f32]) {
    (out, x, y, z).into_par_iter().for_each(|(out, own_x, own_y, own_z)| {
        let mut sum = [0.0; 3];
        for (((x, y), z), mass) in x.iter().zip(y).zip(z).zip(mass) {
            let (dx, dy, dz) = (x - own_x, y - own_y, z - own_z);
            let inverse = 1.0 / (dx * dx + dy * dy + dz * dz + SOFTENING).sqrt();
            let pull = mass * inverse * inverse * inverse;
            sum = [sum[0] + dx * pull, sum[1] + dy * pull, sum[2] + dz * pull];
        }
        *out = sum;
    });
}

fn stencil(side: usize, out: &mut [f32], grid: &[f32]) {
    out.par_chunks_mut(side).enumerate().for_each(|(y, out)| {
        let row = |y: usize| &grid[y * side..][..side];
        if y == 0 || y == side - 1 {
            return out.copy_from_slice(row(y));
        }
        let (above, middle, below) = (row(y - 1), row(y), row(y + 1));
        (out[0], out[side - 1]) = (middle[0], middle[side - 1]);
        let around = middle.windows(3).zip(&above[1..]).zip(&below[1..]);
        for (out, ((across, above), below)) in out[1..].iter_mut().zip(around) {
            *out = 0.2 * (across[1] + across[0] + across[2] + above + below);
        }
    });
}

fn histogram(out: &mut [u32], bytes: &[u8]) {
    let count = |bytes: &[u8]| {
        let mut counts = [0u32; 256];
        for &byte in bytes {
            counts[usize::from(byte)] += 1;
        }
        counts
    };
    let merge = |a: [u32; 256], b: [u32; 256]| std::array::from_fn(|bin| a[bin] + b[bin]);
    out.copy_from_slice(&bytes.par_chunks(1 << 18).map(count).reduce(|| [0; 256], merge));
}

fn sgemm(side: usize, out: &mut [f32], a: &[f32], b: &[f32]) {
    out.par_chunks_mut(side).zip(a.par_chunks(side)).for_each(|(out, a)| {
        out.fill(0.0);
        for (a, b) in a.iter().zip(b.chunks(side)) {
            out.iter_mut().zip(b).for_each(|(out, b)| *out += a * b);
        }
    });
}

fn blur(side: usize, out: &mut [f32], image: &[f32]) {
    each_cell(out, side, |x, y| {
        let row = y * side;
        (image[row + x.saturating_sub(1)] + image[row + x] + image[row + (x + 1).min(side - 1)])
            / 3.0
    });
}

fn hash(out: &mut [u32], keys: &[u32]) {
    map(out, keys, |&key| hash_key(key));
}

fn grey(out: &mut [u8], pixels: &[[u8; 3]]) {
    map(out, pixels, |&[red, green, blue]| {
        ((77 * u32::from(red) + 150 * u32::from(green) + 29 * u32::from(blue) + 128) >> 8) as u8
    });
}

fn lookup(out: &mut [f32], codes: &[u16], table: &[f32]) {
    map(out, codes, |&code| table[usize::from(code)]);
}

fn sparse(out: &mut [f32], starts: &[u32], columns: &[u32], values: &[f32], vector: &[f32]) {
    out.par_iter_mut().zip(starts.par_windows(2)).for_each(|(out, ends)| {
        let entries = ends[0] as usize..ends[1] as usize;
        let row = columns[entries.clone()].iter().zip(&values[entries]);
        *out = row.map(|(&column, value)| value * vector[column as usize]).sum();
    });
}

fn stencil3d(side: usize, out: &mut [f32], grid: &[f32]) {
    let (before, after) = (|at: usize| at.saturating_sub(1), |at: usize| (at + 1).min(side - 1));
    out.par_chunks_mut(side).enumerate().for_each(|(line, out)| {
        let (y, z) = (line % side, line / side);
        let row = |y: usize, z: usize| &grid[(z * side + y) * side..][..side];
        let (middle, north, south) = (row(y, z), row(before(y), z), row(after(y), z));
        let (front, back) = (row(y, before(z)), row(y, after(z)));
        for (x, out) in out[..side].iter_mut().enumerate() {
            let across = middle[before(x)] + middle[after(x)];
            *out = across + north[x] + south[x] + front[x] + back[x] - 6.0 * middle[x];
        }
    });
}

fn kepler(out: &mut [f64], mean: &[f64], eccentricity: &[f64]) {
    (out, mean, eccentricity).into_par_iter().for_each(|(out, &mean, eccentricity)| {
        *out = (0..KEPLER_STEPS).fold(mean, |anomaly, _| {
            let (sin, cos) = anomaly.sin_cos();
            anomaly - (anomaly - eccentricity * sin - mean) / (1.0 - eccentricity * cos)
        });
    });
}

fn sort(out: &mut [u32], keys: &[u32]) {
    map(out, keys, |&key| key);
    out.par_sort_unstable();
}

/// rayon has no scan, so this is the usual one: total each chunk, then scan each from its offset.
fn scan(words: &mut [u32]) {
    fn accumulate(words: &mut [u32], mut sum: u32) {
        for word in words {
            sum = sum.wrapping_add(*word);
            *word = sum;
        }
    }
    let total = |chunk: &[u32]| chunk.iter().copied().fold(0, u32::wrapping_add);
    let mut offsets: Vec<u32> = words.par_chunks(CHUNK).map(total).collect();
    offsets.insert(0, 0);
    accumulate(&mut offsets, 0);
    words.par_chunks_mut(CHUNK).zip(offsets).for_each(|(words, offset)| accumulate(words, offset));
}

/// The scan works in place, so its input is restored between laps.
fn time_scan(problem: &Problem, words: &mut [u32]) -> f64 {
    let mut laps = Laps::default();
    loop {
        words.copy_from_slice(problem.input(0));
        if !laps.begin() {
            return laps.median();
        }
        scan(words);
        laps.end();
        problem.check(words);
    }
}

fn run(name: &str, problem: &Problem, out: &mut Array) {
    let side = problem.size;
    let floats = |index| problem.input::<f32>(index);
    match name {
        "triad" => triad(out.as_mut_slice(), floats(0), floats(1)),
        "dot" => dot(out.as_mut_slice(), floats(0), floats(1)),
        "black_scholes" => black_scholes(out.as_mut_slice(), floats(0), floats(1), floats(2)),
        "mandelbrot" => mandelbrot(side, out.as_mut_slice()),
        "nbody" => nbody(out.as_mut_slice(), floats(0), floats(1), floats(2), floats(3)),
        "stencil" => stencil(side, out.as_mut_slice(), floats(0)),
        "histogram" => histogram(out.as_mut_slice(), problem.input(0)),
        "sgemm" => sgemm(side, out.as_mut_slice(), floats(0), floats(1)),
        "blur" => blur(side, out.as_mut_slice(), floats(0)),
        "hash" => hash(out.as_mut_slice(), problem.input(0)),
        "grey" => grey(out.as_mut_slice(), problem.input(0)),
        "lookup" => lookup(out.as_mut_slice(), problem.input(0), floats(1)),
        "sparse" => {
            sparse(out.as_mut_slice(), problem.input(0), problem.input(1), floats(2), floats(3));
        }
        "stencil3d" => stencil3d(side, out.as_mut_slice(), floats(0)),
        "kepler" => kepler(out.as_mut_slice(), problem.input(0), problem.input(1)),
        "sort" => sort(out.as_mut_slice(), problem.input(0)),
        other => panic!("no kernel is called {other}"),
    }
}

fn main() {
    let Request { case, size, .. } = Request::from_args();
    let problem = Problem::new(&case, size);
    let mut out = Array::zeros::<u8>(problem.output_bytes());
    if case == "scan" {
        return println!("{}", time_scan(&problem, out.as_mut_slice()));
    }
    let seconds = Laps::time(|| run(&case, &problem, &mut out));
    problem.check(out.as_slice::<u8>());
    println!("{seconds}");
}
