//! Arrays, tuples and structs, in registers and interleaved in memory.

use outboard::bytemuck::{Pod, Zeroable};
use outboard::{Element, Item, Number, Result, offload};

use crate::support::{RAGGED, Random, Sample, assert_same, devices};

#[derive(Clone, Copy, Debug, PartialEq, Element, Pod, Zeroable)]
#[repr(C)]
struct Particle {
    position: [f32; 2],
    mass: f64,
    id: u32,
    charge: i16,
    flags: [u8; 2],
}

impl Sample for Particle {
    fn sample(random: &mut Random) -> Self {
        let [x, y, mass] = [(); 3].map(|()| random.below(1000) as f32 - 500.0);
        let (id, charge, flags) =
            (u32::sample(random), i16::sample(random), Sample::sample(random));
        Self { position: [x, y], mass: mass.into(), id, charge, flags }
    }
}

#[derive(Clone, Copy, Element)]
struct Pair<T>(T, bool);

macro_rules! interleaved {
    ($($name:ident: [$t:ty; $n:literal];)*) => {$(
        like_plain_rust!($name, |a: [$t; $n], b: $t, at, all| -> [$t; $n] {
            let (next, far) = (all[(at.index + 1).min(all.len() - 1)], all[at.index * 7 % all.len()]);
            let mut out = a;
            out[0] = next[$n - 1];
            out[$n - 1] = if b > 50 as $t { far[0] } else { a[0] };
            out
        });
    )*};
}

interleaved! {
    two_bytes: [u8; 2];
    rgb_bytes: [u8; 3];
    rgba_bytes: [i8; 4];
    rgb_words: [u16; 3];
    two_floats: [f32; 2];
    three_floats: [f32; 3];
    eight_floats: [f32; 8];
    two_doubles: [f64; 2];
    eleven_integers: [i32; 11];
}

like_plain_rust!(structs_are_built_taken_apart_and_chosen, |a: Particle,
                                                            b: Particle|
 -> Particle {
    let Particle { position: [x, y], charge, .. } = a;
    let mut heavier = if a.mass > b.mass { a } else { Particle { id: 7, position: [y, x], ..b } };
    if charge < 0 {
        heavier.position[1] -= b.position[0];
        heavier.flags = [a.flags[1], b.flags[0]];
    }
    let pair = Pair(heavier.charge / 2, x < y);
    let nested = (pair, (1u8, [2.0f64; 2]));
    if nested.0.1 {
        heavier.charge = nested.0.0;
        heavier.mass += nested.1.1[1];
    }
    heavier
});

like_plain_rust!(arrays_are_indexed_at_run_time, |a: [u8; 6], b: u32| -> [u32; 4] {
    const WEIGHTS: [u32; 5] = [2, 3, 5, 7, 11];
    let mut counts = [[0u32; 2]; 3];
    for (i, &byte) in a.iter().enumerate() {
        counts[byte as usize % 3][i % 2] += WEIGHTS[byte as usize % WEIGHTS.len()];
    }
    let mut sorted = a;
    for i in 1..sorted.len() {
        let mut j = i;
        while j > 0 && sorted[j - 1] > sorted[j] {
            sorted.swap(j - 1, j);
            j -= 1;
        }
    }
    let (shared, mut dot) = ([10, 20, 30], 0);
    for (weight, byte) in WEIGHTS.iter().zip(sorted) {
        dot += weight * byte as u32;
    }
    let pick = b as usize % 3;
    [counts[pick][b as usize & 1], shared[pick], dot, b"0123456789abcdef"[b as usize & 15] as u32]
});

#[offload(helper)]
fn dot<T: Number, const N: usize>(a: &[T; N], b: [T; N]) -> T {
    let mut total = T::ZERO;
    for i in 0..N {
        total += a[i] * b[i];
    }
    total
}

#[offload(kernel)]
fn project<T: Number, const N: usize>(onto: [T; N], x: &[T; N], #[out] out: &mut T) {
    *out = dot(x, onto) + dot::<T, N>(&onto, onto) / 2 as T;
}

#[tokio::test]
async fn kernels_and_helpers_are_generic() -> Result<()> {
    for device in devices().await? {
        let (mut integers, mut floats) = (vec![0; 40], vec![0.0; 40]);
        project([1, 2, 3], vec![[4i16, 5, 6]; 40], &mut integers).on(&device).await?;
        project([0.5, 1.5], vec![[2.0f64, 4.0]; 40], &mut floats).on(&device).await?;
        assert_eq!((integers, floats), (vec![39; 40], vec![8.25; 40]));
    }
    assert_eq!(dot(&[1u8, 2], [3, 4]), 11);
    Ok(())
}

#[offload(kernel)]
fn stamp(at: Item, template: Particle, #[out] out: &mut Particle) {
    if at.index % 2 == 1 {
        *out = Particle { id: at.index as u32, ..template };
    }
}

#[tokio::test]
async fn an_out_element_starts_at_zero() -> Result<()> {
    let template = Particle::sample(&mut Random(1));
    for device in devices().await? {
        for len in RAGGED {
            let mut out = device.upload(vec![template; len]).await?;
            stamp(template, &mut out).await?;
            let stamped = |i| {
                if i % 2 == 1 { Particle { id: i as u32, ..template } } else { Particle::zeroed() }
            };
            assert_same(
                &device,
                &out.read().await?,
                &(0..len).map(stamped).collect::<Vec<_>>(),
                |_| String::new(),
            );
        }
    }
    Ok(())
}

like_plain_rust!(writes_go_through_a_named_borrow, |a: [u16; 3], b: Particle| -> [u16; 3] {
    let (mut out, mut particle) = (a, b);
    for (i, part) in out.iter_mut().enumerate() {
        *part ^= i as u16;
    }
    let Particle { flags: [_, flag], id, .. } = &mut particle;
    *flag |= 1;
    let chosen = &mut out[*id as usize % 3];
    if a[0] > 9 {
        *chosen = particle.flags[1].into();
    }
    out
});

#[offload(helper)]
fn mix(a: &mut u16, b: &mut u16) {
    (*a, *b) = (*b, *a ^ *b);
}

#[offload(helper)]
fn common_bits(a: &u16, b: &u16) -> u16 {
    a & b
}

like_plain_rust!(borrows_that_are_apart_or_only_read_go_together, |a: [u16; 3],
                                                                   b: u16|
 -> [u16; 3] {
    let mut out = a;
    let [first, second, third] = &mut out;
    mix(first, second);
    *third = common_bits(first, first) ^ b;
    out
});

#[offload(kernel)]
fn normalise(x: &mut [f32; 2], #[row] row: &mut [f32]) {
    let length = dot(x, *x).sqrt();
    for part in x {
        *part /= length;
    }
    for entry in row {
        *entry += length;
    }
}

#[test]
fn a_for_over_a_mutable_parameter_writes_it() {
    let (mut x, mut row) = ([3.0, 4.0], [1.0, 2.0]);
    normalise::local(&mut x, &mut row);
    assert_eq!((x, row), ([0.6, 0.8], [6.0, 7.0]));
}
