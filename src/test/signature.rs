//! What a test may take and return.

use std::fmt::Debug;
use std::process::ExitCode;

use super::Sim;
use crate::Device;

/// What a test may take as an argument, by value or by reference.
#[diagnostic::on_unimplemented(message = "a test can take a `Device` or a `Sim`, not `{Self}`")]
pub trait Fixture {
    /// Makes it from the test's default device.
    fn of(device: &Device) -> Self;
}

impl Fixture for Device {
    fn of(device: &Device) -> Self {
        device.clone()
    }
}

impl Fixture for Sim {
    fn of(device: &Device) -> Self {
        let refuse = || panic!("the test takes a `Sim`, and runs on `{}`", device.info().spec);
        Self::of_test(device).unwrap_or_else(refuse)
    }
}

/// What a test may return.
#[diagnostic::on_unimplemented(message = "a test returns `()` or a `Result`, not `{Self}`")]
pub trait Outcome {
    /// The text of the error, if it is one.
    fn into_result(self) -> Result<(), String>;
}

impl Outcome for () {
    fn into_result(self) -> Result<(), String> {
        Ok(())
    }
}

impl<T, E: Debug> Outcome for Result<T, E> {
    fn into_result(self) -> Result<(), String> {
        self.map(drop).map_err(|error| format!("{error:?}"))
    }
}

impl Outcome for ExitCode {
    fn into_result(self) -> Result<(), String> {
        if self == Self::SUCCESS { Ok(()) } else { Err(format!("{self:?}")) }
    }
}
