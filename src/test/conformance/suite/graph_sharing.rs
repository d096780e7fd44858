//! A graph uses buffers and mirrors without borrowing them, so it must keep what borrows ensure.

use outboard::ErrorKind::{Cancelled, Forbidden, InvalidArgument};
use outboard::{Device, Graph, Mirror, Result, Rights};

use super::crates::*;
use super::harness::{Fails, assert_mentions};
use super::kernels::{add, add_into, number};

cases! {
    overlapping_arguments_are_not_recorded,
    a_replay_does_not_overtake_a_long_write_to_a_mirror,
    a_replay_needs_the_rights_of_every_node,
}
cases! { once: an_endless_replay_on_the_host_can_be_cancelled }

async fn overlapping_arguments_are_not_recorded(device: Device) -> Result<()> {
    let (y, mut graph) = (Mirror::new(vec![1u32; 4]), Graph::new());
    let mut view = y.shared_mut();
    assert_mentions(
        graph.add(add_into(&y, &mut view).on(&device)).fails(InvalidArgument),
        &["overlap"],
    );
    graph.add(view.slice_mut(1..).copy_from(y.slice(..3))).fails(InvalidArgument);
    graph.add(add_into(y.slice(..2), &mut view.slice_mut(2..)).on(&device))?;
    graph.replay(1).await?;
    assert_eq!(y.read().await?, [1, 1, 2, 2]);
    Ok(())
}

async fn a_replay_does_not_overtake_a_long_write_to_a_mirror(device: Device) -> Result<()> {
    let more_than_a_poll_copies = vec![7u32; 1 << 18];
    let mut x = Mirror::new(vec![0u32; more_than_a_poll_copies.len()]);
    let (mut y, mut graph) = (device.zeros::<u32>(1).await?, Graph::new());
    graph.add(add_into(x.slice(..1), &mut y))?;
    futures::try_join!(x.write(&more_than_a_poll_copies), graph.replay(1))?;
    assert_eq!(y.read().await?, [7]);
    Ok(())
}

async fn a_replay_needs_the_rights_of_every_node(device: Device) -> Result<()> {
    let (mut y, mut graph) = (Mirror::new(vec![7u32; 2]), Graph::new());
    graph.add(number(&mut y).on(&device))?;
    graph.add(add(1, &mut y).on(&device))?;
    y.protect(Rights::Write)?;
    graph.replay(1).await.fails(Forbidden);
    y.protect(Rights::ReadWrite)?;
    assert_eq!(y.read().await?, [7, 7]);
    graph.replay(1).await?;
    assert_eq!(y.read().await?, [1, 2]);
    Ok(())
}

async fn an_endless_replay_on_the_host_can_be_cancelled() -> Result<()> {
    let (mut y, mut graph) = (Mirror::new(vec![0u32]), Graph::new());
    graph.add(y.fill(1))?;
    let endless = graph.replay(usize::MAX).signal();
    endless.cancel();
    endless.await.fails(Cancelled);
    Ok(())
}
