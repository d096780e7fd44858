//! The arrays of `ndarray` and the floats of `half`.

use ndarray::{ArcArray, Array, Array2, Array3, Axis, ShapeBuilder, arr1, s};
use outboard::ErrorKind::{InvalidArgument, OutOfMemory};
use outboard::half::{bf16, f16, from_bf16, from_f16, to_bf16, to_f16};
use outboard::{Buffer, Device, Item, Result, offload};

use crate::harness::{Fails, Opener, assert_mentions};
use crate::kernels::{add, sum};

cases! {
    arrays_of_any_layout_go_in_and_out_in_logical_order,
    a_launch_takes_arrays_and_their_shape,
    a_refused_array_comes_back,
    halves_convert_as_their_own_crate_does,
}
cases! { once: an_array_in_order_keeps_its_address }

fn cube() -> Array3<u32> {
    Array::from_iter(0..120).into_shape_with_order((4, 5, 6)).unwrap()
}

async fn arrays_of_any_layout_go_in_and_out_in_logical_order(device: Device) -> Result<()> {
    let slices = [s![.., .., ..], s![1..3, .., ..], s![..;-1, 1..;2, ..;-3], s![.., 2..2, ..]];
    for (slice, axes) in
        slices.iter().flat_map(|it| [[0, 1, 2], [2, 1, 0], [1, 0, 2]].map(|a| (it, a)))
    {
        let array = cube().slice_move(slice).permuted_axes(axes);
        let (shared, in_order) =
            (ArcArray::from(array.clone()), Vec::from_iter(array.iter().copied()));
        for buffer in [
            device.upload(&array).await?,
            device.upload(array.view().into_dyn()).await?,
            device.upload(shared.clone()).await?,
            device.upload(array.clone()).await?,
        ] {
            assert_eq!(buffer.read().await?, in_order);
            assert_eq!(buffer.read_array(array.raw_dim()).await?, array);
            assert_eq!(buffer.into_array(array.raw_dim()).await?, array);
        }
        let (mut target, mut expected) = (Array3::zeros((4, 5, 6)), Array3::zeros((4, 5, 6)));
        let buffer = device.upload(in_order).await?;
        buffer.read_into(&mut target.slice_mut(slice).permuted_axes(axes)).await?;
        expected.slice_mut(slice).assign(&cube().slice(slice));
        assert_eq!(target, expected);
    }
    let row = arr1(&[1u8, 2]);
    let broadcast = device.upload(row.broadcast((2, 2)).unwrap()).await?;
    assert_eq!(broadcast.read().await?, [1, 2, 1, 2]);
    assert_eq!(broadcast.into_array((2, 2).f()).await?, ndarray::array![[1, 1], [2, 2]]);
    Ok(())
}

async fn a_launch_takes_arrays_and_their_shape(device: Device) -> Result<()> {
    #[offload(kernel)]
    fn place(at: Item, #[out] y: &mut u32) {
        *y = (10 * at.y + at.x) as u32;
    }
    let mut array = Array2::zeros((2, 3).f());
    let shape = array.raw_dim();
    place(&mut array).grid(shape).on(&device).await?;
    add(100, &mut array.column_mut(1)).on(&device).await?;
    assert_eq!(array, ndarray::array![[0, 101, 2], [10, 111, 12]]);
    assert_eq!(sum(array.row(1)).on(&device).await?, 133);

    let mut shared = array.into_shared();
    let other = shared.clone();
    add(1, &mut shared).on(&device).await?;
    assert_eq!(sum(shared).on(&device).await?, other.sum() + 6);
    Ok(())
}

async fn a_refused_array_comes_back(opener: Opener) -> Result<()> {
    let device = opener.with("memory=64").open().await?;
    for array in [cube().reversed_axes(), cube().slice_move(s![1.., .., ..])] {
        let error = device.upload(array.clone()).await.fails(OutOfMemory);
        assert_eq!(error.take_input(), Some(array));
    }
    let error = device.upload(cube()).await.fails(OutOfMemory);
    assert_eq!(error.into_vec(), Some(Vec::from_iter(0..120u32)));
    let one = arr1(&[1u32]);
    sum(one.broadcast(isize::MAX as usize).unwrap()).on(&device).await.fails(OutOfMemory);

    let error = device.zeros::<u32>(6).await?.into_array((2, 4)).await.fails(InvalidArgument);
    assert_mentions(&error, &["[2, 4]", "6 elements"]);
    let buffer = error.take_input::<Buffer<u32>>().unwrap();
    buffer.read_array((usize::MAX, 2)).await.fails(InvalidArgument);
    Ok(())
}

async fn an_array_in_order_keeps_its_address() -> Result<()> {
    let device = Device::open("emu").await?;
    let array = cube();
    let address = array.as_ptr();
    assert_eq!(device.upload(array).await?.into_array((20, 6)).await?.as_ptr(), address);

    let (part, shared) = (cube().index_axis_move(Axis(0), 2), cube().into_shared());
    let addresses = [part.as_ptr(), shared.as_ptr()];
    let mut buffers = [device.upload(part).await?, device.upload(shared.clone()).await?];
    add(1, &mut buffers[0]).await?;
    for (buffer, address) in buffers.iter().zip(addresses) {
        assert_eq!(buffer.map().await?.as_ptr(), address);
    }
    Ok(())
}

async fn halves_convert_as_their_own_crate_does(device: Device) -> Result<()> {
    #[offload(kernel)]
    fn widen(a: &f16, b: &bf16, #[out] wide: &mut [f32; 2]) {
        *wide = [from_f16(*a), from_bf16(*b)];
    }
    #[offload(kernel)]
    fn narrow(x: &f32, #[out] a: &mut f16, #[out] b: &mut bf16) {
        (*a, *b) = (to_f16(*x), to_bf16(*x));
    }
    let is_same = |a: f32, b: f32| a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan());

    let a = Vec::from_iter((0..=u16::MAX).map(f16::from_bits));
    let b = Vec::from_iter((0..=u16::MAX).map(bf16::from_bits));
    let mut wide = vec![[0.0f32; 2]; a.len()];
    widen(&device.upload(&a).await?, &b, &mut wide).await?;
    for ((a, b), wide) in a.iter().zip(&b).zip(wide) {
        assert!(is_same(wide[0], a.to_f32()) && is_same(wide[1], b.to_f32()), "{a:?} or {b:?}");
    }

    // Every sign and exponent, with fractions at, below and above a tie at each position.
    let ties = (12..23).flat_map(|bit| [1 << bit, 3 << bit, u32::MAX << bit]);
    let fractions = Vec::from_iter(ties.chain([0]).flat_map(|it| [it.wrapping_sub(1), it, it + 1]));
    let bits =
        (0..512).flat_map(|high| fractions.iter().map(move |it| high << 23 | it & 0x7f_ffff));
    let x = Vec::from_iter(bits.map(f32::from_bits));
    let (mut a, mut b) = (device.zeros(x.len()).await?, vec![bf16::ZERO; x.len()]);
    narrow(&x, &mut a, &mut b).await?;
    for ((x, a), b) in x.into_iter().zip(a.into_vec().await?).zip(b) {
        assert!(is_same(a.to_f32(), f16::from_f32(x).to_f32()), "{x:e} as {a:?}");
        assert!(is_same(b.to_f32(), bf16::from_f32(x).to_f32()), "{x:e} as {b:?}");
    }
    Ok(())
}
