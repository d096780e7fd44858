//! A loop that ends only on good data never runs on what a failed operation left.

use outboard::{Buffer, ErrorKind, Fusion, Result, Signal, offload};

use crate::fusion::hold;
use crate::gpus;

#[offload(kernel)]
fn seed(start: u32, #[out] word: &mut u32) {
    assert!(start > 0, "no seed");
    *word = start;
}

#[offload(kernel)]
fn double(word: &mut u32) {
    *word *= 2;
}

/// It never ends on zero.
#[offload(kernel)]
fn collatz(word: &u32, #[out] steps: &mut u32) {
    let mut now = *word;
    while now != 1 {
        now = if now % 2 == 0 { now / 2 } else { 3 * now + 1 };
        *steps += 1;
    }
}

/// The same, but the data reaches the loop only through a branch.
#[offload(kernel)]
fn climb(word: &u32, #[out] steps: &mut u32) {
    let (mut stride, mut height) = (0u32, 0u32);
    if *word > 0 {
        stride = 1;
    }
    while height != 8 {
        height = (height + stride) % 9;
        *steps += 1;
    }
}

type Looping = fn(&Buffer<u32>, &mut Buffer<u32>) -> Signal<()>;

#[tokio::test]
async fn a_loop_does_not_run_behind_a_fault_or_a_cancellation() -> Result<()> {
    let loops: [Looping; 2] =
        [|x, steps| collatz(x, steps).signal(), |x, steps| climb(x, steps).signal()];
    for gpu in gpus().await? {
        for (looping, fusion) in
            loops.into_iter().flat_map(|it| [(it, Fusion::Never), (it, Fusion::Always)])
        {
            // The first compiles the kernels, which would make the lane wait anyway.
            for (start, is_cancelled) in [(3, false), (0, false), (3, true)] {
                let mut x = gpu.zeros::<u32>(9).await?;
                let (mut near, mut far) = (gpu.zeros(9).await?, gpu.zeros(9).await?);
                let open = hold(&mut x);
                // Only one of the two can be on the lane of `seed`.
                let (seeded, both) = fusion.scope(|| {
                    let seeded = seed(start, &mut x).signal();
                    double(&mut x).signal();
                    (seeded, [looping(&x, &mut near), looping(&x, &mut far)])
                });
                if is_cancelled {
                    seeded.cancel();
                }
                drop(open);
                let is_sound = seeded.await.is_ok();
                assert_eq!(is_sound, start > 0 && !is_cancelled);
                for (signal, steps) in both.into_iter().zip([near, far]) {
                    match is_sound {
                        true => assert_eq!(steps.read().await?, [8; 9]),
                        false => assert_eq!(signal.await.unwrap_err().kind(), ErrorKind::Poisoned),
                    }
                }
            }
        }
    }
    Ok(())
}
