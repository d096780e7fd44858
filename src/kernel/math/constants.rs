//! Constants beyond a float's precision. Written by `derive.py`: change that, not this.

#![allow(clippy::approx_constant, reason = "they are parts of those constants")]

use super::bits::Format;
use crate::Float;

impl<T: Float> Format<T> {
    /// `ln(2)` in parts, the first short enough to multiply exactly by an exponent.
    pub const LN_2_HIGH: f64 = Self::either(0.69314575, 0.6931471805598903);
    pub const LN_2_LOW: f64 = Self::either(1.4286068e-06, 5.497923018708371e-14);
    /// `log10(2)` in parts, the first short enough to multiply exactly by an exponent.
    pub const LOG10_2_HIGH: f64 = Self::either(0.3010254, 0.3010299956640665);
    pub const LOG10_2_LOW: f64 = Self::either(4.605039e-06, -8.532344317057107e-14);
    /// `log2(e)` in parts, the first short enough to multiply exactly by half a float.
    pub const LOG2_E_HIGH: f64 = Self::either(1.4428711, 1.4426950514316559);
    pub const LOG2_E_LOW: f64 = Self::either(-0.00017605285, -1.0542692476429138e-08);
    /// `log10(e)` in parts, the first short enough to multiply exactly by half a float.
    pub const LOG10_E_HIGH: f64 = Self::either(0.43432617, 0.4342944845557213);
    pub const LOG10_E_LOW: f64 = Self::either(-3.168997e-05, -2.6524694553078553e-09);
    /// `ln(√π)`, to twice the precision.
    pub const LN_ROOT_PI_HIGH: f64 = Self::either(0.5723649, 0.5723649429247001);
    pub const LN_ROOT_PI_LOW: f64 = Self::either(1.6586505e-08, 5.132975581353913e-18);
    /// π/2, to twice the precision.
    pub const HALF_PI_HIGH: f64 = Self::either(1.5707964, 1.5707963267948966);
    pub const HALF_PI_LOW: f64 = Self::either(-4.371139e-08, 6.123233995736766e-17);
    /// π/2 in parts, all but the last short enough to multiply exactly by 2¹² or 2²⁰.
    pub const QUARTER_TURN_1: f64 = Self::either(1.5708008, 1.5707963267341256);
    pub const QUARTER_TURN_2: f64 = Self::either(-4.4703484e-06, 6.077105485502443e-11);
    pub const QUARTER_TURN_3: f64 = Self::either(1.5890691e-08, -4.9789962508669555e-17);
    pub const QUARTER_TURN_4: f64 = Self::either(2.563344e-12, 3.5215598651832e-27);
}

/// The bits of 2/π, from 64 places before the point.
pub const TWO_OVER_PI: [u32; 40] = [
    0x00000000, 0x00000000, 0xa2f9836e, 0x4e441529, 0xfc2757d1, 0xf534ddc0, 0xdb629599, 0x3c439041,
    0xfe5163ab, 0xdebbc561, 0xb7246e3a, 0x424dd2e0, 0x06492eea, 0x09d1921c, 0xfe1deb1c, 0xb129a73e,
    0xe88235f5, 0x2ebb4484, 0xe99c7026, 0xb45f7e41, 0x3991d639, 0x835339f4, 0x9c845f8b, 0xbdf9283b,
    0x1ff897ff, 0xde05980f, 0xef2f118b, 0x5a0a6d1f, 0x6d367ecf, 0x27cb09b7, 0x4f463f66, 0x9e5fea2d,
    0x7527bac7, 0xebe5f17b, 0x3d0739f7, 0x8a5292ea, 0x6bfb5fb1, 0x1f8d5d08, 0x56033046, 0xfc7b6bab,
];
