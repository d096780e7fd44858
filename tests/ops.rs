//! `outboard::ops` gives what std gives, at ragged lengths and on devices of any shape.

use std::cmp::Ordering;
use std::fmt::Debug;

use bytemuck::Pod;
use fastrand::Rng;

use outboard::{Buffer, Device, ErrorKind, Number, Result, ops};

/// Around the sizes of a scan's row, and of a sort's reach and run.
const LENGTHS: [usize; 10] = [0, 1, 2, 32, 33, 1023, 1024, 1025, 2049, 33_001];

fn random<T>(len: usize, mut make: impl FnMut(&mut Rng) -> T) -> Vec<T> {
    let rng = &mut Rng::with_seed(len as u64);
    (0..len).map(|_| make(rng)).collect()
}

fn awkward_float(rng: &mut Rng) -> f32 {
    let special = [0.0, -0.0, f32::NAN, -f32::NAN, f32::INFINITY, f32::NEG_INFINITY, 1e-42];
    if rng.u8(..4) == 0 { rng.choice(special).unwrap() } else { 200.0 * rng.f32() - 100.0 }
}

/// Compares bits, so that a NaN equals itself and the zeros differ.
async fn assert_holds<T: Pod + Send + Sync + Debug>(
    buffer: Buffer<T>,
    expected: &[T],
) -> Result<()> {
    let got = buffer.into_vec().await?;
    assert_eq!(got.len(), expected.len());
    for (i, (got, wanted)) in got.iter().zip(expected).enumerate() {
        let same = bytemuck::bytes_of(got) == bytemuck::bytes_of(wanted);
        assert!(same, "{got:?} for {wanted:?}, at {i} of {}", expected.len());
    }
    Ok(())
}

#[tokio::test]
async fn scans_give_running_totals_that_wrap() -> Result<()> {
    let device = Device::open_default().await?;
    for len in LENGTHS.into_iter().chain([32_768, 2 * 1024 * 1024 + 7777]) {
        let numbers = random(len, |rng| rng.u32(..));
        let mut totals = vec![0u32];
        numbers.iter().for_each(|&n| totals.push(n.wrapping_add(totals[totals.len() - 1])));

        let (mut with, mut without) =
            (device.upload(&numbers).await?, device.upload(numbers).await?);
        ops::inclusive_scan(&mut with).await?;
        assert_holds(with, &totals[1..]).await?;
        ops::exclusive_scan(&mut without).await?;
        assert_holds(without, &totals[..len]).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_float_scan_is_accurate_and_the_same_on_any_device() -> Result<()> {
    let numbers = random(9001, Rng::f32);
    let mut results = Vec::new();
    for spec in ["emu?cores=1", "emu?cores=7&queue=1"] {
        let device = Device::open(spec).await?;
        let mut data = device.upload(&numbers).await?;
        ops::inclusive_scan(&mut data).await?;
        results.push(data.into_vec().await?);
    }
    assert_eq!(results[0], results[1]);
    let mut exact = 0.0;
    for (&number, &total) in numbers.iter().zip(&results[0]) {
        exact += f64::from(number);
        assert!((f64::from(total) - exact).abs() <= 1e-6 * exact, "{total} for {exact}");
    }
    Ok(())
}

#[tokio::test]
async fn compact_keeps_what_is_flagged() -> Result<()> {
    let device = Device::open_default().await?;
    for len in LENGTHS {
        for share in [0.0, 0.001, 0.5, 1.0] {
            let values = random(len, |rng| [rng.u8(..), rng.u8(..), rng.u8(..)]);
            let flags = random(len, |rng| if rng.f32() < share { rng.u8(1..) } else { 0 });
            let kept: Vec<_> = (0..len).filter(|&i| flags[i] != 0).map(|i| values[i]).collect();
            let (values, flags) = (device.upload(values).await?, device.upload(flags).await?);
            assert_holds(ops::compact(&values, &flags).await?, &kept).await?;
        }
    }
    Ok(())
}

/// Checks sorting and top-k against a stable sort by `order`, with NaN last in both.
async fn check_order<K: Number>(
    make: fn(&mut Rng) -> K,
    order: fn(&K, &K) -> Ordering,
) -> Result<()> {
    let device = Device::open_default().await?;
    for len in LENGTHS {
        let keys = random(len, make);
        let ranked = |order: &dyn Fn(&K, &K) -> Ordering| {
            let is_number = |&i: &usize| keys[i].partial_cmp(&keys[i]).is_some();
            let (mut positions, nans): (Vec<_>, Vec<_>) = (0..len).partition(is_number);
            positions.sort_by(|&a, &b| order(&keys[a], &keys[b]));
            positions.extend(nans);
            (positions.iter().map(|&i| keys[i]).collect::<Vec<_>>(), positions)
        };
        let on_device = device.upload(&keys).await?;

        let (expected, positions) = ranked(&order);
        let values = device.upload(Vec::from_iter(0..len)).await?;
        let (sorted, values) = ops::sort_by_key(&on_device, &values).await?;
        assert_holds(sorted, &expected).await?;
        assert_holds(values, &positions).await?;

        let (expected, positions) = ranked(&|a, b| order(b, a));
        for k in [0, 10, len * 9 / 10, usize::MAX] {
            let (top, found) = ops::top_k(&on_device, k).await?;
            assert_holds(top, &expected[..k.min(len)]).await?;
            assert_holds(found, &positions[..k.min(len)]).await?;
        }
        assert_holds(on_device, &keys).await?;
    }
    Ok(())
}

#[tokio::test]
async fn unsigned_keys_are_ordered() -> Result<()> {
    check_order(|rng| rng.u64(..), Ord::cmp).await?;
    check_order(|rng| rng.u64(..4) << 62 | rng.u64(..3) << 21, Ord::cmp).await?;
    // A cluster that is too small for a sample to show, and too large to settle among neighbours.
    check_order(|rng| if rng.u8(..) < 2 { rng.u64(..99) } else { rng.u64(..) }, Ord::cmp).await?;
    check_order(|rng| rng.u64(..20_000) << 40 | rng.u64(..2), Ord::cmp).await?;
    check_order(|_| 5u64, Ord::cmp).await
}

#[tokio::test]
async fn signed_keys_are_ordered() -> Result<()> {
    check_order(|rng| rng.i8(..), Ord::cmp).await
}

#[tokio::test]
async fn float_keys_are_ordered_with_nan_last() -> Result<()> {
    check_order(awkward_float, f32::total_cmp).await
}

#[tokio::test]
async fn keys_are_sorted_without_values() -> Result<()> {
    let device = Device::open_default().await?;
    for len in LENGTHS {
        let mut keys = random(len, |rng| 1.0 / (rng.f64() - 0.5));
        let sorted = ops::sort(&device.upload(&keys).await?).await?;
        keys.sort_by(f64::total_cmp);
        assert_holds(sorted, &keys).await?;
    }
    Ok(())
}

#[tokio::test]
async fn buffers_that_do_not_match_are_refused() -> Result<()> {
    let (device, other) = (Device::open("emu").await?, Device::open("emu").await?);
    let (keys, pixels) = (device.zeros::<u64>(3).await?, device.zeros::<[u8; 3]>(3).await?);
    let errors = [
        (
            ops::sort_by_key(&keys, &device.zeros::<usize>(0).await?).await.err(),
            "`keys` has 3 elements but `values` has 0",
        ),
        (ops::compact(&pixels, &device.zeros::<u8>(4).await?).await.err(), "`flags` has 4"),
        (ops::compact(&pixels, &other.zeros::<u8>(3).await?).await.err(), "different devices"),
    ];
    for (error, words) in errors {
        let error = error.expect(words);
        assert_eq!(error.kind(), ErrorKind::InvalidArgument);
        assert!(error.to_string().contains(words), "{error}");
    }
    let outside = ops::gather(&keys, &device.upload([0, 3]).await?).await.unwrap_err();
    assert_eq!(outside.kind(), ErrorKind::Panicked);
    Ok(())
}

#[test]
fn ranges_find_lines_and_short_chunks() {
    let text = String::from("é\r\n\nend");
    assert_eq!(ops::ranges_of(&text, text.lines().chain([""])), [0..2, 4..4, 5..8, 0..0]);
    let numbers = vec![0u32; 5];
    assert_eq!(ops::ranges_of(&numbers, numbers.chunks(2)), [0..2, 2..4, 4..5]);
}

#[test]
#[should_panic = "part 1 lies outside the whole"]
fn ranges_refuse_a_part_of_something_else() {
    let numbers = [0u32; 5];
    ops::ranges_of(&numbers[..3], numbers.chunks(2));
}

#[test]
#[should_panic = "part 0 lies outside the whole"]
fn ranges_refuse_a_part_that_straddles_elements() {
    let pixels = [[0u8; 3]; 4];
    ops::ranges_of(&pixels, [pixels.as_flattened()[1..].as_chunks::<3>().0]);
}
