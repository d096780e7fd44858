//! Helpers reached by path and from another crate, and `crate = path`.

use outboard::{Result, offload};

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
