//! The elementary functions, written once in the kernel language.
//!
//! In a kernel, `x.exp()` is a call to the helper [`exp()`] of this module, and so on for its kin.
//! Each is also a plain function, which gives the host the same bits as any device (rule 7):
//!
//! ```
//! assert_eq!(outboard::kernel::math::exp2(10.0f32), 1024.0);
//! ```
//!
//! They use only correctly rounded operations, none of them fused, and `f32` needs no `f64`.
//! Infinities, NaN and the sign of zero are treated as in C. The book gives each one's error.

mod bits;
mod constants;
mod error_function;
mod exponential;
mod hyperbolic;
mod inverse;
mod logarithm;
mod pair;
mod polynomials;
mod power;
mod trigonometric;

pub use error_function::{erf, erfc};
pub use exponential::{exp, exp_m1, exp2};
pub use hyperbolic::{acosh, asinh, atanh, cosh, sinh, tanh};
pub use inverse::{acos, asin, atan, atan2};
pub use logarithm::{ln, ln_1p, log, log2, log10};
pub use power::{cbrt, hypot, powf};
pub use trigonometric::{cos, sin, sin_cos, tan};
