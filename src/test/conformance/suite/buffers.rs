//! Every method of `Buffer`, `View` and `ViewMut`.

use std::ops::Bound;
use std::sync::Arc;

use bytes::Bytes;
use outboard::ErrorKind::InvalidArgument;
use outboard::bytemuck::{self, Pod, Zeroable};
use outboard::{Buffer, Device, Result};

use super::crates::*;
use super::harness::{Fails, Opener, assert_clean, assert_mentions};
use super::kernels::{add, numbers, sum};

cases! {
    every_kind_of_data_uploads,
    transfers_of_every_size_arrive_whole,
    fill_repeats_an_element_of_any_size,
    views_address_their_own_range,
    split_and_chunks_cover_each_element_once,
    write_and_copy_replace_only_their_range,
    mappings_show_and_change_the_elements,
    cast_keeps_the_bytes,
    wide_elements_are_aligned_in_every_range,
    memory_counts_live_buffers,
    data_moves_between_devices,
}

async fn every_kind_of_data_uploads(device: Device) -> Result<()> {
    let vec = vec![1u8, 2, 3];
    let first = device.upload(&vec).await?;
    let others = [
        device.upload(&vec[..]).await?,
        device.upload(vec.clone()).await?,
        device.upload([1, 2, 3]).await?,
        device.upload(Box::<[u8]>::from(&vec[..])).await?,
        device.upload(Arc::<[u8]>::from(&vec[..])).await?,
        device.upload(Bytes::from_static(&[1, 2, 3])).await?,
        device.upload(&first).await?,
    ];
    for buffer in others {
        assert_eq!((buffer.len(), buffer.is_empty(), buffer.device()), (3, false, &device));
        assert_eq!(buffer.read().await?, vec);
        assert_eq!(buffer.into_vec().await?, vec);
    }
    assert_eq!(first.into_bytes().await?, vec);
    Ok(())
}

/// The sizes lie on both sides of where copies are cut up, pooled or streamed.
async fn transfers_of_every_size_arrive_whole(device: Device) -> Result<()> {
    let pattern: Vec<u8> = (0..251).collect();
    for len in [1, 63, 4097, (64 << 10) + 1, (1 << 20) + 3, (16 << 20) + 5] {
        let data = &pattern.repeat(len / 251 + 1)[..len];
        let borrowed = device.upload(data).await?;
        assert!(borrowed.read().await? == data, "read of {len}");
        let mut copy = device.upload(vec![0; len + 1]).await?;
        copy.slice_mut(1..).copy_from(&borrowed).await?;
        let mut host = vec![0; len];
        copy.slice(1..).read_into(&mut host).await?;
        assert!(host == data, "read_into of {len}");
        copy.slice_mut(..len).write(data).await?;
        assert!(copy.into_vec().await?[..len] == *data, "into_vec of {len}");
    }
    Ok(())
}

async fn fill_repeats_an_element_of_any_size(device: Device) -> Result<()> {
    async fn check<T: Pod + PartialEq + Send + Sync>(device: &Device, value: T) -> Result<()> {
        let len = 30_001;
        let mut buffer = device.zeros::<T>(len).await?;
        buffer.slice_mut(1..len - 1).fill(value).await?;
        let mut expected = vec![value; len];
        (expected[0], expected[len - 1]) = (T::zeroed(), T::zeroed());
        assert!(buffer.read().await? == expected, "elements of {} bytes", size_of::<T>());
        Ok(())
    }
    check(&device, 7u8).await?;
    check(&device, 0x0102u16).await?;
    check(&device, [1u8, 2, 3]).await?;
    check(&device, -1.5f32).await?;
    check(&device, 0x0102_0304_0506_0708u64).await?;
    check(&device, [1u32, 2, 3, 4, 5]).await
}

async fn views_address_their_own_range(device: Device) -> Result<()> {
    let mut buffer = device.upload(numbers(10)).await?;
    assert_eq!(buffer.slice(7..).read().await?, [7, 8, 9]);
    assert_eq!(buffer.slice(..=1).read().await?, [0, 1]);
    assert_eq!(buffer.slice((Bound::Excluded(7), Bound::Unbounded)).read().await?, [8, 9]);
    let view = buffer.slice(2..8).slice(1..3);
    assert_eq!((view.len(), view.is_empty(), view.slice(2..).is_empty()), (2, false, true));
    assert_eq!((sum(view.clone()).await?, view.read().await?), (7, vec![3, 4]));

    let mut outer = buffer.slice_mut(4..9);
    add(10, &mut outer.slice_mut(1..3)).await?;
    assert_eq!((outer.len(), outer.slice(..3).read().await?), (5, vec![4, 15, 16]));
    assert_eq!(buffer.read().await?, [0, 1, 2, 3, 4, 15, 16, 7, 8, 9]);
    Ok(())
}

async fn split_and_chunks_cover_each_element_once(device: Device) -> Result<()> {
    let mut buffer = device.zeros::<u32>(7).await?;
    let (mut left, mut right) = buffer.split_at_mut(2);
    futures::try_join!(add(10, &mut left), add(20, &mut right))?;
    let chunks = buffer.chunks_mut(3);
    assert_eq!(chunks.len(), 3);
    for (amount, mut chunk) in (1..).zip(chunks) {
        add(amount, &mut chunk).signal();
    }
    assert_eq!(buffer.read().await?, [11, 11, 21, 22, 22, 22, 23]);
    Ok(())
}

async fn write_and_copy_replace_only_their_range(device: Device) -> Result<()> {
    let mut buffer = device.zeros::<u32>(8).await?;
    buffer.slice_mut(0..2).write(&[1, 2]).await?;
    buffer.slice_mut(2..3).write(vec![3]).await?;
    let (front, mut back) = buffer.split_at_mut(4);
    back.slice_mut(1..3).copy_from(front.slice(1..3)).await?;
    assert_eq!(buffer.read().await?, [1, 2, 3, 0, 0, 2, 3, 0]);
    Ok(())
}

async fn mappings_show_and_change_the_elements(device: Device) -> Result<()> {
    let mut buffer = device.upload(numbers(6)).await?;
    assert_eq!(*buffer.slice(4..).map().await?, [4, 5]);
    let mut mapped = buffer.slice_mut(1..4).map_mut().await?;
    assert_eq!(*mapped, [1, 2, 3]);
    mapped[1] = 20;
    drop(mapped);
    add(1, &mut buffer).await?;
    assert_eq!(*buffer.map().await?, [1, 2, 21, 4, 5, 6]);
    Ok(())
}

async fn cast_keeps_the_bytes(device: Device) -> Result<()> {
    let mut words = device.zeros::<u8>(12).await?.cast::<u32>()?;
    add(0x0102_0304, &mut words).signal();
    let bytes = words.cast::<u8>()?;
    assert_eq!(bytes.read().await?, 0x0102_0304u32.to_ne_bytes().repeat(3));

    let error = bytes.cast::<u64>().fails(InvalidArgument);
    assert_mentions(&error, &["12", "u64"]);
    let bytes: Buffer<u8> = error.take_input().expect("the buffer comes back");
    assert_eq!(bytes.cast::<u32>()?.into_vec().await?, [0x0102_0304; 3]);

    let unaligned = device.upload(Bytes::from(vec![1; 9]).slice(1..)).await?;
    assert_eq!(*unaligned.cast::<u32>()?.map().await?, [0x0101_0101; 2]);
    Ok(())
}

async fn wide_elements_are_aligned_in_every_range(device: Device) -> Result<()> {
    #[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
    #[bytemuck(crate = "outboard::bytemuck")]
    #[repr(C, align(64))]
    struct Line([u64; 8]);

    async fn check<T: Pod + PartialEq + Send + Sync>(device: &Device, data: Vec<T>) -> Result<()> {
        let is_good = |elements: &[T], from: usize| {
            elements.as_ptr().is_aligned() && *elements == data[from..]
        };
        for mut buffer in [device.upload(&data).await?, device.upload(data.clone()).await?] {
            assert!(is_good(&buffer.slice(1..).read().await?, 1));
            assert!(is_good(&buffer.slice(3..).map().await?, 3));
            assert!(is_good(&buffer.slice_mut(2..).map_mut().await?, 2));
            assert!(is_good(&buffer.into_vec().await?, 0));
        }
        Ok(())
    }
    for len in [5, 20_000] {
        check(&device, (0..len).collect::<Vec<u64>>()).await?;
        check(&device, (0..len).map(|n| Line([n; 8])).collect()).await?;
    }
    Ok(())
}

async fn memory_counts_live_buffers(device: Device) -> Result<()> {
    let (zeros, uploaded) = (device.zeros::<u64>(100).await?, device.upload(numbers(50)).await?);
    assert_eq!((device.memory().used, device.memory().free), (1000, device.info().memory - 1000));
    drop(zeros);
    assert_eq!(device.memory().used, 200);
    let bytes = uploaded.into_bytes().await?;
    assert_eq!((&bytes[..], device.memory().used), (bytemuck::cast_slice(&numbers(50)), 0));
    Ok(())
}

async fn data_moves_between_devices(opener: Opener) -> Result<()> {
    let devices = [opener.open().await?, opener.open().await?, Device::open("emu").await?];
    let mut travelling = devices[0].upload(numbers(4)).await?;
    for next in [1, 2, 0] {
        let mut arrived = devices[next].zeros::<u32>(4).await?;
        add(1, &mut travelling).signal();
        arrived.copy_from(&travelling).signal();
        travelling.fill(99).signal();
        travelling = arrived;
    }
    assert_eq!(devices[1].upload(travelling).await?.into_vec().await?, [3, 4, 5, 6]);
    for device in &devices {
        assert_clean(device).await;
    }
    Ok(())
}
