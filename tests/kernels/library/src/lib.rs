//! A generic struct with private parts, whose methods and operators kernels of other crates call.

use std::ops::{Mul, MulAssign, Neg};

use outboard::{Element, Float, offload};

/// A complex number.
#[derive(Clone, Copy, Element)]
pub struct Complex<T> {
    re: T,
    im: T,
}

#[offload(helper)]
impl<T: Float> Complex<T> {
    /// From its parts.
    pub fn new(re: T, im: T) -> Self {
        Self { re, im }
    }

    /// Its real part.
    pub fn real(&self) -> T {
        self.re
    }

    /// Its distance from zero.
    pub fn abs(self) -> T {
        self.squared().sqrt()
    }

    /// Reflects it in the real axis.
    pub fn conjugate(&mut self) {
        self.im = -self.im;
    }

    fn squared(self) -> T {
        self.re * self.re + self.im * self.im
    }
}

#[offload(helper)]
impl<T: Float> MulAssign for Complex<T> {
    fn mul_assign(&mut self, Self { re, im }: Self) {
        *self = Self::new(self.re * re - self.im * im, self.re * im + self.im * re);
    }
}

#[offload(helper)]
impl<T: Float> Neg for Complex<T> {
    type Output = Self;

    fn neg(self) -> Self {
        Self::new(-self.re, -self.im)
    }
}

#[offload(helper)]
impl Mul<Complex<f32>> for f32 {
    type Output = Complex<f32>;

    fn mul(self, z: Complex<f32>) -> Complex<f32> {
        Complex::new(self * z.re, self * z.im)
    }
}
