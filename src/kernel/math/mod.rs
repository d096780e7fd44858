//! The elementary functions, written once in the kernel language.
//!
//! In a kernel, `x.exp()` is a call to the helper `exp` of this module, and so on for its kin.
