//! A kernel with its types erased, and one launch of it on host threads.

use std::convert::Infallible;
use std::ops::Range;

use super::{Fault, Frame, LaneWidth};

/// A kernel with its types erased.
pub struct Program(Infallible);

/// One launch of a [`Program`], cut into units that threads run in any order.
pub struct Run(Infallible);

/// The memory for a launch's partial results could not be had.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ScratchTooLarge {
    /// How much was needed.
    pub bytes: usize,
}

impl Program {
    /// Prepares a launch for at most `workers` threads.
    ///
    /// # Safety
    /// The slots match the kernel's parameters, and they and the memory that they name stay alive,
    /// unmoved and otherwise unused until the `Run` is dropped.
    pub unsafe fn start(
        &'static self,
        _frame: Frame<'_>,
        _width: LaneWidth,
        _workers: usize,
    ) -> Result<Run, ScratchTooLarge> {
        match self.0 {}
    }

    /// The kernel as a program for other compilers.
    pub fn record(&self) -> super::ir::Kernel {
        match self.0 {}
    }

    /// The extents of a group, for a group kernel.
    pub fn group(&self) -> Option<[usize; 3]> {
        match self.0 {}
    }

    /// The local memory that one group needs.
    pub fn local_bytes(&self) -> usize {
        match self.0 {}
    }
}

impl Run {
    /// How many indivisible units the launch has, in item order.
    pub fn units(&self) -> usize {
        match self.0 {}
    }

    /// Runs some of the units. Never unwinds.
    ///
    /// # Safety
    /// No unit is run twice, and calls that overlap in time have distinct `worker < workers`.
    pub unsafe fn execute(&self, _worker: usize, _units: Range<usize>) -> Result<(), Fault> {
        match self.0 {}
    }

    /// Merges tallies, and writes the kernel's reduced return value, if it has one, to `result`.
    ///
    /// # Safety
    /// Every unit has been run, and `result` is valid for a write of the kernel's return type.
    pub unsafe fn finish(&mut self, _result: *mut u8) -> Result<(), Fault> {
        match self.0 {}
    }
}
