//! The Sun and the four giant planets: structs in buffers, helpers, and a reduction.
//!
//! ```text
//! cargo run --release --example nbody
//! ```

use std::f64::consts::PI;

use bytemuck::{Pod, Zeroable};
use outboard::{Buffer, Device, Element, Item, Result, offload};

/// In astronomical units and years, with the mass such that the gravitational constant is 1.
#[derive(Clone, Copy, Element, Pod, Zeroable)]
#[repr(C)]
struct Body {
    position: [f64; 3],
    mass: f64,
}

/// Each item reads every body, and changes only its own velocity.
#[offload(kernel)]
fn kick(at: Item, dt: f64, bodies: &[Body], body: &Body, velocity: &mut [f64; 3]) {
    for j in 0..bodies.len() {
        let offset = between(*body, bodies[j]);
        let square = length_squared(offset);
        let pull = if j == at.index { 0.0 } else { dt * bodies[j].mass / (square * square.sqrt()) };
        for axis in 0..3 {
            velocity[axis] += pull * offset[axis];
        }
    }
}

#[offload(kernel)]
fn drift(dt: f64, velocity: &[f64; 3], body: &mut Body) {
    for axis in 0..3 {
        body.position[axis] += dt * velocity[axis];
    }
}

#[offload(kernel, reduce = sum)]
fn energy(at: Item, bodies: &[Body], body: &Body, velocity: &[f64; 3]) -> f64 {
    let mut per_mass = 0.5 * length_squared(*velocity);
    for j in 0..at.index {
        per_mass -= bodies[j].mass / length_squared(between(*body, bodies[j])).sqrt();
    }
    body.mass * per_mass
}

#[offload(helper)]
fn between(from: Body, to: Body) -> [f64; 3] {
    let (a, b) = (from.position, to.position);
    [b[0] - a[0], b[1] - a[1], b[2] - a[2]]
}

#[offload(helper)]
fn length_squared(v: [f64; 3]) -> f64 {
    v[0] * v[0] + v[1] * v[1] + v[2] * v[2]
}

/// Gives the energy before and after. A good integrator keeps it nearly constant.
async fn simulate(steps: usize, dt: f64) -> Result<(f64, f64)> {
    let (mut bodies, mut velocities) = solar_system(&Device::open_default().await?).await?;
    let before = energy(&bodies, &bodies, &velocities).await?;
    for _ in 0..steps {
        // Submitted without waiting: their buffers order them, and pass on any failure.
        kick(dt, &bodies, &bodies, &mut velocities).submit().await?;
        drift(dt, &velocities, &mut bodies).submit().await?;
    }
    Ok((before, energy(&bodies, &bodies, &velocities).await?))
}

/// The initial state of the Computer Language Benchmarks Game's n-body problem.
async fn solar_system(device: &Device) -> Result<(Buffer<Body>, Buffer<[f64; 3]>)> {
    const SUN: f64 = 4.0 * PI * PI;
    /// The position, the velocity per day and the mass in suns, of Jupiter to Neptune.
    const PLANETS: [([f64; 3], [f64; 3], f64); 4] = [
        (
            [4.841431442464721, -1.1603200440274284, -0.10362204447112311],
            [0.001660076642744037, 0.007699011184197404, -6.90460016972063e-05],
            0.0009547919384243266,
        ),
        (
            [8.34336671824458, 4.124798564124305, -0.4035234171143214],
            [-0.002767425107268624, 0.004998528012349172, 2.3041729757376393e-05],
            0.0002858859806661308,
        ),
        (
            [12.894369562139131, -15.111151401698631, -0.22330757889265573],
            [0.002964601375647616, 0.0023784717395948095, -2.9658956854023756e-05],
            4.366244043351563e-05,
        ),
        (
            [15.379697114850917, -25.919314609987964, 0.17925877295037118],
            [0.0026806777249038932, 0.001628241700382423, -9.515922545197159e-05],
            5.1513890204661145e-05,
        ),
    ];

    let mut bodies = vec![Body { position: [0.0; 3], mass: SUN }];
    let mut velocities = vec![[0.0; 3]];
    for (position, per_day, suns) in PLANETS {
        let velocity = per_day.map(|v| v * 365.24);
        bodies.push(Body { position, mass: suns * SUN });
        velocities.push(velocity);
        // The Sun recoils, so that the whole has no momentum.
        velocities[0] = std::array::from_fn(|axis| velocities[0][axis] - suns * velocity[axis]);
    }
    Ok((device.upload(bodies).await?, device.upload(velocities).await?))
}

#[tokio::main]
async fn main() -> Result<()> {
    let (before, after) = simulate(1000, 0.01).await?;
    println!("energy at the start:    {before:.9}\nenergy after ten years: {after:.9}");
    Ok(())
}

#[tokio::test]
async fn the_energies_are_the_published_ones() -> Result<()> {
    let (before, after) = simulate(1000, 0.01).await?;
    assert_eq!(format!("{before:.9} {after:.9}"), "-0.169075164 -0.169087605");
    Ok(())
}
