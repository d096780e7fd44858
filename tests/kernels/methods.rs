//! Methods, associated functions and operators of structs.

use outboard::bytemuck::{Pod, Zeroable, cast_slice_mut};
use outboard::{Device, Element, ErrorKind, Float, Group, Item, Pool, Result, RowsMut, offload};

use crate::support::{Random, assert_same, devices};

/// Defines the types once with the attribute and once as plain Rust.
macro_rules! geometry {
    ($module:ident $(, $mark:meta)?) => {
        #[allow(clippy::all, reason = "the bodies are odd on purpose")]
        mod $module {
            use std::ops::{Add, AddAssign, Div, Mul, Neg, Shl, Sub};

            use super::*;

            #[derive(Clone, Copy, Element, Pod, Zeroable)]
            #[bytemuck(crate = "outboard::bytemuck")]
            #[repr(C)]
            pub struct V { pub x: f32, pub y: f32 }

            $(#[$mark])?
            impl V {
                pub const UP: V = V::new(0.0, 1.0);

                pub const fn new(x: f32, y: f32) -> Self { Self { x, y } }
                fn splat(k: f32) -> V { Self::new(k, k) }
                fn dot(self, other: V) -> f32 { self.x * other.x + self.y * other.y }
                fn unit(&self) -> V { *self * (1.0 / self.dot(*self).sqrt()) }
                fn turn(&mut self) { (self.x, self.y) = (-self.y, self.x); }
                fn doubled(mut self) -> V { self += self; self }
                // These are methods of numbers too, some with other parameters.
                fn abs(self) -> V { V::new(self.x.abs(), self.y.abs()) }
                fn sqrt(&self) -> V { V::new(self.x.sqrt(), self.y.sqrt()) }
                pub fn min(self, V { x, y }: V) -> V { if self.x < x { self } else { V::new(x, y) } }
                fn max(self) -> f32 { if self.x > self.y { self.x } else { self.y } }
                fn clamp(self, low: f32, high: f32) -> V { V::new(self.x.clamp(low, high), self.y) }
                fn sum(self) -> f32 { self.x + self.y }
            }

            $(#[$mark])?
            impl Add for V { type Output = Self; fn add(self, o: Self) -> Self::Output { Self::new(self.x + o.x, self.y + o.y) } }
            $(#[$mark])?
            impl Sub for V { type Output = V; fn sub(self, o: V) -> V { self + -o } }
            $(#[$mark])?
            impl Neg for V { type Output = V; fn neg(self) -> V { Self { x: -self.x, y: -self.y } } }
            $(#[$mark])?
            impl Mul for V { type Output = f32; fn mul(self, o: V) -> f32 { self.dot(o) } }
            $(#[$mark])?
            impl Mul<f32> for V { type Output = V; fn mul(self, k: f32) -> V { V::new(self.x * k, self.y * k) } }
            $(#[$mark])?
            impl Mul<V> for f32 { type Output = V; fn mul(self, v: V) -> V { v * self } }
            $(#[$mark])?
            impl Div<V> for f32 { type Output = V; fn div(self, v: V) -> V { V::new(self / v.x, self / v.y) } }
            $(#[$mark])?
            impl AddAssign for V { fn add_assign(&mut self, o: V) { if o.x > 9.0 { return; } *self = *self + o; } }

            #[derive(Clone, Copy, Element)]
            pub struct Seed(u32);

            $(#[$mark])?
            impl Seed {
                fn next(&mut self) -> u32 { self.0 = (*self << 5).0 ^ self.0 >> 3 ^ 77; self.0 }
                fn mix(self, other: u32) -> u32 { self.0 ^ other.rotate_left(1) }
                fn absorb(&mut self, other: u32) { self.0 = self.0.wrapping_add(other); }
                fn pick<const N: usize>(&mut self, from: &[f32]) -> f32 { from[self.next() as usize % N] }
            }

            $(#[$mark])?
            impl Shl<u32> for Seed { type Output = Seed; fn shl(self, by: u32) -> Seed { Self(self.0 << by) } }

            impl Default for V { fn default() -> V { V::UP } }

            $(#[$mark])?
            impl V {
                fn spread(self, row: &mut [V]) { row[0].x = self.y + 1.0; }
            }

            $(#[$mark])?
            pub fn disturb(bits: u32, row: &mut [V]) {
                let (mut seed, mut bins) = (Seed(bits), [V::default(), <V>::default()]);
                if bits % 3 != 0 {
                    bins[seed.next() as usize % 2] += V::splat((seed.next() % 8) as f32);
                    bins[seed.next() as usize % 2].y += (seed.next() % 8) as f32;
                }
                (row[0], row[1]) = (bins[0], bins[1]);
                row[0].spread(row);
            }

            $(#[$mark])?
            pub fn work(a: [f32; 2], b: [f32; 2], scale: V, all: &[f32]) -> [f32; 8] {
                let (mut v, w) = (V::new(a[0], a[1]), V::new(b[0], b[1]));
                let mut seed = Seed(a[0].to_bits());
                while seed.next() % 4 != 0 && seed.0 % 5 != 0 && v.x < 1e9 {
                    v.turn();
                    v += w.abs() + V::splat(1.0);
                    seed.absorb(v.x.to_bits());
                }
                let mixed = seed.mix(seed.next()) ^ seed.0 ^ Seed(3).next();
                let mut pair = [v, w];
                pair[mixed as usize % 2].turn();
                let chosen = if a[1] > 0.5 { 2.0 * V::UP - w } else { (v + scale).unit() };
                let total = pair.iter().fold(V::UP, |total, &v| total + v.doubled());
                [
                    V::dot(chosen, scale.unit()),
                    v * w + scale.max() * 0.5,
                    (1.0 / w.sqrt()).sum() + 1.0 / w.x.sqrt(),
                    v.min(w).clamp(0.25, 0.5).x,
                    (mixed >> 8) as f32,
                    seed.pick::<3>(all),
                    total.x.powi(2).min(total.y.abs()),
                    pair[0].y,
                ]
            }
        }
    };
}
geometry!(marked, offload(helper));
geometry!(plain);

#[offload(kernel)]
fn works(a: &[f32; 2], b: &[f32; 2], scale: marked::V, all: &[f32], #[out] out: &mut [f32; 8]) {
    *out = marked::work(*a, *b, scale, all);
}

#[tokio::test]
async fn methods_and_operators_mean_what_they_do_in_rust() -> Result<()> {
    let mut random = Random(1);
    let [a, b] = [(); 2].map(|()| random.fractions(2 * 67).as_chunks::<2>().0.to_vec());
    let (all, scale) = (random.fractions(3), marked::V::new(0.5, 3.0));
    let pairs = || a.iter().zip(&b);
    let expected: Vec<_> =
        pairs().map(|(a, b)| plain::work(*a, *b, plain::V::new(0.5, 3.0), &all)).collect();
    let on_host: Vec<_> = pairs().map(|(a, b)| marked::work(*a, *b, scale, &all)).collect();
    assert_eq!(on_host, expected);
    for device in devices().await? {
        let mut found = vec![[0.0; 8]; a.len()];
        works(&a, &b, scale, &all, &mut found).on(&device).await?;
        assert_same(&device, &found, &expected, |i| format!("given {:?} and {:?}", a[i], b[i]));
    }
    Ok(())
}

#[offload(kernel)]
fn disturbs(bits: &u32, #[row] row: &mut [marked::V]) {
    marked::disturb(*bits, row);
}

#[tokio::test]
async fn side_effects_come_in_the_order_of_rust() -> Result<()> {
    let (bits, mut expected) = (Random(2).samples::<u32>(67), vec![[0f32; 4]; 67]);
    for (bits, row) in bits.iter().zip(&mut expected) {
        plain::disturb(*bits, cast_slice_mut(row));
    }
    for device in devices().await? {
        let mut found = vec![[0f32; 4]; 67];
        disturbs(&bits, RowsMut::new(cast_slice_mut(&mut found), 2)).on(&device).await?;
        assert_same(&device, &found, &expected, |i| format!("given {}", bits[i]));
    }
    Ok(())
}

#[derive(Clone, Copy, Debug, PartialEq, Element, Pod, Zeroable)]
#[bytemuck(crate = "outboard::bytemuck")]
#[repr(transparent)]
struct Pair<T>([T; 2]);

#[offload(helper)]
impl<T: Float> Pair<T> {
    fn of(x: T) -> Self {
        Self([x, x + T::ONE])
    }

    fn swell(&mut self, by: &T) {
        self.0.iter_mut().for_each(|x| *x *= by);
    }
}

#[offload(helper)]
impl<T: Float> std::ops::SubAssign<T> for Pair<T> {
    fn sub_assign(&mut self, x: T) {
        *self = Self([self.0[0] - x, self.0[1] - x]);
    }
}

#[offload(helper)]
impl std::ops::Div<u32> for Pair<u32> {
    type Output = u32;

    fn div(self, by: u32) -> u32 {
        assert!(by != 7, "not by seven");
        if by == 0 { 0 } else { self.0[1] / (by - 1) }
    }
}

#[offload(kernel, group = [4])]
fn swells<T: Float>(group: Group, at: Item, pair: &mut Pair<T>) {
    group.each(|_| {
        pair.swell(&Pair::of(at.index as T).0[1]);
        *pair -= T::ONE;
    });
}

#[tokio::test]
async fn a_generic_struct_is_changed_in_place_on_devices_and_on_the_host() -> Result<()> {
    let mut expected = vec![Pair::of(2.0f32); 8];
    for (i, pair) in expected.iter_mut().enumerate() {
        pair.swell(&(i as f32 + 1.0));
        *pair -= 1.0;
    }
    assert_eq!(expected[2], Pair([5.0, 8.0]));
    for device in devices().await? {
        let mut pairs = vec![Pair::of(2.0f32); 8];
        swells(&mut pairs).on(&device).await?;
        assert_eq!(pairs, expected);
    }
    Ok(())
}

#[offload(kernel)]
fn divides(pair: Pair<u32>, spared: u32, by: &mut u32) {
    *by = if *by != spared { pair / *by } else { 1 };
}

#[tokio::test]
async fn an_operator_fails_only_where_it_runs() -> Result<()> {
    for device in devices().await? {
        let mut by = [0, 7, 4];
        divides(Pair([0, 6]), 7, &mut by).on(&device).await?;
        assert_eq!(by, [0, 1, 2]);
        for (by, message) in [(7, "not by seven"), (1, "divide by zero")] {
            let error = divides(Pair([0, 6]), 9, &mut [2, by]).on(&device).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Panicked);
            let text = error.to_string();
            assert!(text.contains(message) && text.contains("methods.rs"), "{text}");
        }
    }
    Ok(())
}

#[offload(kernel, fast_math)]
fn hurries(a: &[f32; 2], #[out] out: &mut [f32; 3]) {
    let (v, k) = (marked::V::new(a[0], a[1]), a[0]);
    *out = [(v * k * k + 2.0 * v - v * 4.0).y, v.x * v.x - v.y * v.y + v * v, 8.0 / v.y.sqrt()];
}

#[tokio::test]
async fn fast_math_regroups_only_numbers() -> Result<()> {
    for device in devices().await? {
        let mut out = vec![[0.0; 3]; 40];
        hurries(&[[3.0, 4.0]; 40], &mut out).on(&device).await?;
        assert!(out.iter().all(|&[a, b, c]| [a, b] == [28.0, 18.0] && (c - 4.0).abs() < 1e-5));
    }
    Ok(())
}

macro_rules! smaller_corner {
    ($name:ident, $ty:ty) => {
        #[offload(helper)]
        fn $name(a: f32, b: f32) -> f32 {
            <$ty>::min(<$ty>::new(a, 1.0), <$ty>::new(b, 2.0)).y
        }
    };
}
smaller_corner!(corner, marked::V);

#[test]
fn a_macro_may_name_the_struct() {
    assert_eq!([corner(0.0, 1.0), corner(1.0, 0.0)], [1.0, 2.0]);
}

#[derive(Clone, Copy, Element)]
struct Count(u32);

#[offload(helper)]
impl Count {
    fn factorial(self) -> u32 {
        if self.0 == 0 { 1 } else { self.0 * Count(self.0 - 1).factorial() }
    }
}

#[offload(kernel)]
fn recurses(n: &mut u32) {
    *n = Count(*n).factorial();
}

#[tokio::test]
async fn a_method_that_recurses_does_not_unwind_the_scheduler() -> Result<()> {
    let pool = Pool::new([Device::open("emu").await?, Device::open("emu").await?])?;
    let mut n = [0, 3, 4];
    recurses(&mut n).on(&pool).await?;
    assert_eq!(n, [1, 6, 24]);
    let traced = Device::open("emu?count=branches").await?;
    recurses(&mut n[..2]).on(&traced).await?;
    assert_eq!(n, [1, 720, 24]);
    let error = recurses(&mut [1]).on(&Device::open("sim?checks=true").await?).await.unwrap_err();
    assert!(error.to_string().contains("its methods recurse"), "{error}");
    Ok(())
}
