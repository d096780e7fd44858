//! Owned data moves in and out of the emulated device without a copy.

use std::sync::Arc;

use bytes::Bytes;
use outboard::{Device, Result, offload};

use crate::kernels::add;

cases! { once:
    a_vec_keeps_its_address,
    bytes_and_arcs_keep_their_address,
    a_launch_sees_owned_arguments_in_place,
}

async fn a_vec_keeps_its_address() -> Result<()> {
    let device = Device::open("emu").await?;
    for len in [1, 1000, 1 << 19] {
        let mut vec = Vec::with_capacity(len + 7);
        vec.resize(len, 0);
        let address = vec.as_ptr();
        let mut buffer = device.upload(vec).await?;
        add(1, &mut buffer.slice_mut(..1)).await?;
        assert_eq!(buffer.map().await?.as_ptr(), address);
        let vec = buffer.into_vec().await?;
        assert_eq!((vec.as_ptr(), vec.len(), vec[0]), (address, len, 1));
    }
    let made_by_the_device = device.zeros::<u32>(1 << 19).await?;
    let address = made_by_the_device.map().await?.as_ptr().addr();
    let vec = made_by_the_device.into_vec().await?;
    assert_eq!(vec.as_ptr().addr(), address);
    Ok(())
}

async fn bytes_and_arcs_keep_their_address() -> Result<()> {
    let device = Device::open("emu").await?;
    let (bytes, arc) = (Bytes::from(vec![1; 100]).slice(3..), Arc::<[u8]>::from([1; 100]));
    let addresses = [bytes.as_ptr(), arc.as_ptr()];
    let shared = [device.upload(bytes.clone()).await?, device.upload(arc.clone()).await?];
    for (buffer, address) in shared.into_iter().zip(addresses) {
        assert_eq!(buffer.into_bytes().await?.as_ptr(), address);
    }
    let unique = [device.upload(bytes).await?, device.upload(arc).await?];
    for (mut buffer, address) in unique.into_iter().zip(addresses) {
        buffer.fill(2).await?;
        let bytes = buffer.into_bytes().await?;
        assert_eq!((bytes.as_ptr(), bytes[0]), (address, 2));
    }
    Ok(())
}

async fn a_launch_sees_owned_arguments_in_place() -> Result<()> {
    #[offload]
    fn address_of(data: &[u8]) -> usize {
        data.as_ptr().addr()
    }
    let device = Device::open("emu").await?;
    let (vec, bytes, arc) = (vec![0; 9], Bytes::from(vec![0; 9]), Arc::<[u8]>::from([0; 9]));
    let addresses = [vec.as_ptr(), bytes.as_ptr(), arc.as_ptr()].map(<*const u8>::addr);
    assert_ne!(address_of(&vec).on(&device).await?, addresses[0]);
    for (launch, address) in
        [address_of(vec), address_of(bytes), address_of(arc)].into_iter().zip(addresses)
    {
        assert_eq!(launch.on(&device).await?, address);
    }
    Ok(())
}
