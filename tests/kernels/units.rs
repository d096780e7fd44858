//! However a device cuts a launch into chunks, the result is the same.

use outboard::kernel::{Frame, LaneWidth, Program, Slot};
use outboard::offload;

use crate::reductions::{dot, tree};
use crate::support::Random;

const WORKERS: usize = 3;

/// Runs random chunks, the last first.
///
/// # Safety
/// The kernel reads one element of each input, and returns an `R`.
unsafe fn reduce<R: Default>(
    program: &'static Program,
    inputs: &[&[f32]],
    width: LaneWidth,
    random: &mut Random,
) -> R {
    let slots: Vec<_> = inputs
        .iter()
        .map(|input| Slot { ptr: input.as_ptr().cast_mut().cast(), len: input.len() })
        .collect();
    let (frame, mut result) =
        (Frame { grid: [inputs[0].len(), 1, 1], slots: &slots }, R::default());
    // SAFETY: as the caller promises, and each unit is run once.
    unsafe {
        let mut run = program.start(frame, width, WORKERS).expect("the scratch is small");
        let mut end = run.units();
        while end > 0 {
            let start = random.below(end);
            run.execute(random.below(WORKERS), start..end).expect("nothing fails");
            end = start;
        }
        run.finish((&raw mut result).cast()).expect("nothing fails");
    }
    result
}

#[offload(kernel, reduce = sum)]
fn count_large(x: &f32) -> u64 {
    (*x > 0.5) as u64
}

#[test]
fn a_reduction_does_not_depend_on_the_chunks() {
    let mut random = Random(1);
    for len in [0, 63, 300, 2049, 20_000] {
        let x = random.fractions(len);
        let squares = tree(x.iter().map(|x| x * x).collect(), 0.0, |a, b| a + b);
        let large = x.iter().filter(|&&x| x > 0.5).count() as u64;
        for width in LaneWidth::available().repeat(3) {
            // SAFETY: these are the kernels' signatures.
            unsafe {
                assert_eq!(reduce::<f32>(dot::__program(), &[&x, &x], width, &mut random), squares);
                assert_eq!(
                    reduce::<u64>(count_large::__program(), &[&x], width, &mut random),
                    large
                );
            }
        }
    }
}
