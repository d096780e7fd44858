//! Data that others still hold is never written, though a device may share it.

use std::sync::Arc;

use bytes::Bytes;
use outboard::ErrorKind::Busy;
use outboard::{Device, Event, Result};

use super::crates::*;
use super::harness::Fails;
use super::kernels::{add, numbers};

cases! {
    shared_data_is_copied_before_it_is_written,
    a_mapping_of_shared_data_guards_only_its_range,
}

async fn shared_data_is_copied_before_it_is_written(device: Device) -> Result<()> {
    let (shared, (trigger, go)) = (Arc::<[u32]>::from(numbers(4)), Event::manual());
    let mut y = device.upload(shared.clone()).await?;
    let earlier = y.read().after(go).signal();
    add(10, &mut y.slice_mut(2..)).signal();
    trigger.fire();
    assert_eq!((y.read().await?, earlier.await?), (vec![0, 1, 12, 13], numbers(4)));
    assert_eq!((&*shared, device.memory().used), (&[0, 1, 2, 3][..], 16));

    let constant = Bytes::from_static(b"read only");
    let mut text = device.upload(constant.clone()).await?;
    text.slice_mut(..4).map_mut().await?.make_ascii_uppercase();
    assert_eq!((text.into_bytes().await?, constant), ("READ only".into(), "read only".into()));
    Ok(())
}

async fn a_mapping_of_shared_data_guards_only_its_range(device: Device) -> Result<()> {
    let shared = Arc::<[u32]>::from(numbers(4));
    let mut y = device.upload(shared.clone()).await?;
    let mapped = y.slice(..2).map().await?;
    add(10, &mut y.slice_mut(2..)).await?;
    add(10, &mut y).await.fails(Busy);
    drop(mapped);
    add(1, &mut y).await?;
    assert_eq!((y.read().await?, &*shared), (vec![1, 2, 13, 14], &[0, 1, 2, 3][..]));
    Ok(())
}
