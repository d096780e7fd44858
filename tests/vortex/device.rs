//! Capabilities, memory and registers.

use std::thread;

use futures::executor::block_on;
use outboard::profile::Register;
use outboard::{Device, ErrorKind, Result, Rights};

use crate::images::{adder, start_adder};
use crate::support::memory_end;

cases!(
    the_device_is_listed_with_its_capabilities,
    fresh_memory_is_zero_and_any_range_is_copied,
    a_range_is_reserved_only_where_buffers_may_be,
    a_buffer_larger_than_any_free_range_is_refused,
    rights_hold_for_images_too,
    only_known_registers_and_classes_reach_the_library,
    devices_on_several_threads_take_turns,
);

async fn the_device_is_listed_with_its_capabilities(device: Device) -> Result<()> {
    let info = device.info();
    let flags = device.register(Register::<u64>::named("isa_flags")).await?;
    let (isa, end) = (format!("RV{}IMF", 16 << (flags >> 30 & 3)), memory_end(&device));
    assert!(Device::list().await.contains(info) && info.name.contains(&isa) && !info.runs_rust);
    assert!((end - (64 << 20)..end).contains(&(info.memory as u64)));
    assert_eq!(info.occupancy(info.lanes + 1)?.groups_per_core, info.warps / 2);
    assert!(info.occupancy(0).is_err() && info.occupancy(info.warps * info.lanes + 1).is_err());
    assert_eq!(device.register(Register::LANES).await?, info.lanes);
    assert_eq!(device.register(Register::<u64>::named("bank_size")).await?, end / 2);
    assert_eq!(Device::open("vortex:1").await.unwrap_err().kind(), ErrorKind::Unavailable);
    Ok(())
}

async fn fresh_memory_is_zero_and_any_range_is_copied(device: Device) -> Result<()> {
    let (mut buffer, mut expected) = (device.zeros::<u8>(300).await?, vec![0; 300]);
    let source = device.upload(Vec::from_iter(0..=255)).await?;
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..40 {
        let (len, from, to) = (random.usize(..150), random.usize(..100), random.usize(..150));
        buffer.slice_mut(to..to + len).copy_from(source.slice(from..from + len)).await?;
        expected[to..to + len].copy_from_slice(&Vec::from_iter(0..=255)[from..from + len]);
        assert_eq!(buffer.read().await?, expected);
    }
    Ok(())
}

async fn a_range_is_reserved_only_where_buffers_may_be(device: Device) -> Result<()> {
    let at = |address| device.allocate::<u32>(2000).at(address);
    let placed = at(0x2000_0010).await?;
    assert_eq!((placed.address()?, placed.read().await?), (0x2000_0010, vec![0; 2000]));
    let end = memory_end(&device);
    let (console, image, stack, local) = (0x40, end - (2 << 30), end - 0x1_8000, end - 0x1_0000);
    for address in [0x2000_1000, console, 0x8000_0000, image, stack, local, end, u64::MAX - 3] {
        assert_eq!(
            at(address).await.unwrap_err().kind(),
            ErrorKind::InvalidArgument,
            "{address:#x}"
        );
    }
    assert_eq!(device.allocate::<u8>(1).aligned(1 << 16).await?.address()? % (1 << 16), 0);
    Ok(())
}

async fn a_buffer_larger_than_any_free_range_is_refused(device: Device) -> Result<()> {
    // Images are in the middle of the memory, so no buffer can have more than half.
    for bytes in [memory_end(&device) as usize + 16, memory_end(&device) as usize / 2] {
        assert_eq!(device.zeros::<u8>(bytes).await.unwrap_err().kind(), ErrorKind::OutOfMemory);
    }
    assert_eq!(device.zeros::<u8>(3).await?.read().await?, [0; 3]);
    Ok(())
}

async fn rights_hold_for_images_too(device: Device) -> Result<()> {
    let (from, mut to) = (device.zeros(1).await?, device.zeros(1).await?);
    to.protect(Rights::Read)?;
    let error = start_adder(&adder(1), 0, &from, &mut to).await.unwrap_err();
    assert_eq!((error.kind(), to.read().await?), (ErrorKind::Forbidden, vec![0]));
    Ok(())
}

async fn only_known_registers_and_classes_reach_the_library(device: Device) -> Result<()> {
    let (entry, class) = (Register::at(1), Register::at(5));
    device.set_register(class, 2).await?;
    assert!(
        device.set_register(class, 3).await.is_err()
            && device.set_register(entry, 0).await.is_err()
    );
    for unknown in [0, 6, 0xfff].map(Register::at) {
        assert!(
            device.register(unknown).await.is_err()
                && device.set_register(unknown, 0).await.is_err()
        );
    }
    let (from, mut to) = (device.zeros(1).await?, device.zeros(1).await?);
    start_adder(&adder(1), 0, &from, &mut to).await?;
    assert_eq!((device.register(entry).await?, device.register(class).await?), (0x8000_0000, 2));
    Ok(())
}

async fn devices_on_several_threads_take_turns(_: Device) -> Result<()> {
    let count = async |step| {
        let (device, image) = (Device::open("vortex").await?, adder(step));
        let (mut from, mut to) = (device.zeros(1).await?, device.zeros(1).await?);
        for _ in 0..10 {
            start_adder(&image, 0, &from, &mut to).await?;
            from = device.upload(to.read().await?).await?;
        }
        assert_eq!(from.read().await?, [10 * step]);
        device.close().await
    };
    thread::scope(|scope| {
        let threads = [1, 2, 3, 4].map(|step| scope.spawn(move || block_on(count(step))));
        threads.into_iter().try_for_each(|thread| thread.join().unwrap())
    })
}
