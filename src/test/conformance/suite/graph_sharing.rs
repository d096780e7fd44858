//! A graph uses buffers and mirrors without borrowing them, so it must keep what borrows ensure.

use outboard::ErrorKind::InvalidArgument;
use outboard::{Device, Graph, Mirror, Result};

use super::harness::{Fails, assert_mentions};
use super::kernels::add_into;

cases! {
    overlapping_arguments_are_not_recorded,
}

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
