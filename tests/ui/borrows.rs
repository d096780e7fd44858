//! Rule 1: the borrow checker keeps an offload from outliving or aliasing what it uses.

use outboard::{Buffer, offload};

#[offload]
fn add(from: &[u32], to: &mut [u32]) {
    to[0] += from[0];
}

async fn aliased(mut buffer: Buffer<u32>) {
    let _ = add(&buffer, &mut buffer).await;
}

async fn dropped_early(mut buffer: Buffer<u32>) {
    let offload = buffer.fill(0);
    drop(buffer);
    let _ = offload.await;
}

async fn read_meanwhile(mut host: Vec<u32>) {
    let offload = add(&[1], &mut host);
    println!("{host:?}");
    let _ = offload.await;
}

fn main() {
    let _ = (aliased, dropped_early, read_meanwhile);
}
