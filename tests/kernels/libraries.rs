//! Helpers reached by path and from another crate, and `crate = path`.

use outboard::{Result, offload};
use sample_library::Complex;

use crate::support::devices;

mod vendored {
    pub use outboard as framework;

    #[derive(Clone, Copy, framework::Element)]
    #[element(crate = framework)]
    pub struct Range {
        pub low: f32,
        pub high: f32,
    }

    #[framework::offload(helper, crate = framework)]
    pub fn width(range: Range) -> f32 {
        range.high - range.low
    }
}

#[offload(kernel)]
fn stretch(low: f32, x: &mut f32) {
    use outboard::kernel::math::exp2 as power_of_two;
    *x = power_of_two(vendored::width(vendored::Range { low, high: *x }));
}

#[tokio::test]
async fn helpers_are_found_as_functions_are() -> Result<()> {
    for device in devices().await? {
        let mut x = vec![4.0; 40];
        stretch(1.0, &mut x).on(&device).await?;
        assert_eq!(x, [8.0; 40]);
    }
    Ok(())
}

#[offload(kernel)]
fn spirals(turn: Complex<f32>, steps: &u32, #[out] real: &mut f32) {
    let mut z = Complex::new(1.0, 0.0);
    for _ in 0..*steps {
        z *= 2.0 * turn;
        z.conjugate();
    }
    *real = (-z).abs() + z.real();
}

#[tokio::test]
async fn methods_and_operators_are_found_in_another_crate() -> Result<()> {
    for device in devices().await? {
        let mut found = [0.0; 5];
        spirals(Complex::new(0.0, 1.0), [0, 1, 2, 3, 4], &mut found).on(&device).await?;
        assert_eq!(found, [2.0, 2.0, 8.0, 8.0, 32.0]);
    }
    Ok(())
}

macro_rules! map {
    ($name:ident, |$input:ident| $result:expr) => {
        #[offload(kernel)]
        fn $name(io: &mut u32) {
            let $input = *io;
            let x = 100;
            *io = $result + x;
        }
    };
}
map!(double, |x| x * 2);

#[test]
fn a_macro_does_not_capture_the_names_of_its_caller() {
    let mut io = 1;
    double::local(&mut io);
    assert_eq!(io, 102);
}
