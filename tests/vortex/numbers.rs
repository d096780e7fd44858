//! Operations that are written or mended for the device.

use outboard::{Device, Result, offload};

use crate::support::agree;

cases!(compiled: software_floats_round_as_hardware_does, long_shifts_keep_the_sign);

#[offload(kernel)]
fn compute(&[a, b, c]: &[f64; 3], #[out] out: &mut [f64; 6]) {
    *out = [a.mul_add(b, c), a.abs().sqrt(), a % b, a.floor(), a.ceil(), a.round_ties_even()];
}

async fn long_shifts_keep_the_sign(device: Device) -> Result<()> {
    /// The division is compiled to such a shift, and `libgcc` has one for the conversion.
    #[offload(kernel)]
    fn shift(&x: &i64, #[out] out: &mut [i64; 6]) {
        *out = [x >> 31, x >> 32, x >> 62, x >> 63, x / 7, (x as f64).to_bits() as i64];
    }

    let work = async |device: &Device| {
        let mut out = [[0; 6]; 6];
        shift(vec![i64::MIN, -(3 << 40) - 1, -9, 0, 5 << 50, i64::MAX], &mut out)
            .on(device)
            .await?;
        Ok(out)
    };
    agree(&device, work).await.map(drop)
}

/// Few bits make ties, and the extreme exponents make denormals and overflows.
fn number(random: &mut fastrand::Rng) -> f64 {
    let exponent = match random.u8(..8) {
        0 => random.u64(..3),
        1 => random.u64(2045..2048),
        2 => random.u64(480..540),
        _ => random.u64(1000..1080),
    };
    let digits = random.u64(..1 << 52) >> random.u32(..53) << random.u32(..53) & ((1 << 52) - 1);
    f64::from_bits(random.u64(..2) << 63 | exponent << 52 | digits)
}

async fn software_floats_round_as_hardware_does(device: Device) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(1);
    let operands =
        Vec::from_iter((0..if crate::support::is_mock() { 4000 } else { 100 }).map(|_| {
            let [a, b, c] = [(); 3].map(|()| number(&mut random));
            // An addend near the product cancels most of it.
            [a, b, [c, -a * b, (-a * b).next_up()][random.usize(..3)]]
        }));
    let work = async |device: &Device| {
        let mut out = vec![[0.0; 6]; operands.len()];
        compute(&operands, &mut out).on(device).await?;
        Ok(Vec::from_iter(out.iter().flatten().map(|it| (!it.is_nan()).then_some(it.to_bits()))))
    };
    agree(&device, work).await.map(drop)
}
