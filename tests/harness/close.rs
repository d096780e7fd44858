//! `assert_close!`

use std::panic::{AssertUnwindSafe, catch_unwind};

use outboard::test::Sim;
use outboard::{Device, ErrorKind, Mirror, Result, assert_close};

use crate::common::assert_mentions;

#[track_caller]
fn complaint(assertion: impl FnOnce()) -> String {
    *catch_unwind(AssertUnwindSafe(assertion)).expect_err("it passed").downcast().unwrap()
}

#[outboard::test(devices = "sim,emu")]
async fn it_takes_buffers_slices_and_floats(device: Device) -> Result<()> {
    let expected = vec![1.0f32.next_up(), 2.0];
    let mut buffer = device.upload(vec![1.0f32, 2.0]).await?;
    assert_close!(buffer, expected);
    assert_close!(Mirror::new(expected.clone()), buffer);
    assert_close!(&buffer, &expected, ulps = 1);
    assert_close!(buffer.slice(1..), expected[1..], ulps = 0,);
    assert_close!(buffer.slice_mut(..1), 1.0, rel = 0);
    assert_close!(buffer.map().await?, &[1.0, 2.001], relative = 1e-3, "round {}", 1);
    assert_close!(buffer.read().await?, buffer, abs = 0.0, ulps = 0usize);
    outboard::test::assert_close!(0.1 + 0.2, 0.3, "a message alone");
    assert_close!([f64::NAN, f64::INFINITY, -0.0], [f64::NAN, f64::INFINITY, 0.0], ulps = 0);
    assert_close!(f64::from_bits(1), -f64::from_bits(1), ulps = 2);
    Ok(())
}

#[test]
fn it_reads_a_buffer_within_another_executor() {
    futures::executor::block_on(async {
        assert_close!(Sim::new(1).device().zeros::<f64>(2).await.unwrap(), [0.0; 2]);
    });
}

#[test]
fn it_shows_the_first_and_the_worst() {
    let actual = [1.0f32, 2.5, 3.0, 8.0, 5.5];
    let text =
        complaint(|| assert_close!(actual, [1.0, 2.0, 3.0, 4.0, 5.0], rel = 0.01, "round {}", 7));
    assert_mentions(&text, &["`actual`", "round 7", "3 of 5 elements", "relative 1e-2"]);
    assert_mentions(
        &text,
        &["first at [1]: 2.5, expected 2.0", "worst at [3]: 8.0, expected 4.0 (8388608 ulps"],
    );
}

#[test]
fn nothing_is_close_to_nan_or_infinity_or_another_length() {
    assert_mentions(&complaint(|| assert_close!(f32::NAN, 1.0, rel = 1e9)), &["NaN, expected 1.0"]);
    // A bound that is scaled by the data overflows with it.
    assert_mentions(&complaint(|| assert_close!(f32::NAN, 1.0, abs = f32::INFINITY)), &["NaN"]);
    assert_mentions(&complaint(|| assert_close!(f32::MAX, f32::INFINITY)), &["expected inf"]);
    assert_mentions(&complaint(|| assert_close!([1.0f32], [1.0, 2.0])), &["length is 1, and 2"]);
    assert_mentions(&complaint(|| assert_close!(1.0, 1.0, rel = -1.0)), &["from 0 up"]);
}

#[outboard::test]
async fn a_poisoned_buffer_shows_its_cause(sim: Sim) -> Result<()> {
    let mut buffer = sim.device().zeros::<f32>(1).await?;
    sim.fail_next("fill", ErrorKind::Failed);
    buffer.fill(1.0).await.unwrap_err();
    assert_mentions(
        &complaint(|| assert_close!(buffer, [1.0])),
        &["Poisoned", concat!("`read` (called at ", file!()), "`fill`"],
    );
    Ok(())
}

#[outboard::test(faults, cancel, seeds = 3)]
async fn a_read_that_meets_an_injected_fault_is_as_an_error(device: Device) -> Result<()> {
    let mut buffer = device.zeros::<f32>(1).await?;
    buffer.fill(1.0).signal();
    assert_close!(buffer, [1.0]);
    Ok(())
}
