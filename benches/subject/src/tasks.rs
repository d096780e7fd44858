//! The tasks of the rows on dependent work.

use outboard::offload;
use workloads::graph;

/// One link of the chain.
#[offload]
pub fn count(counter: &mut [u64]) {
    counter[0] += 1;
}

/// One cell of the stencil graph.
#[offload]
pub fn mix(left: &[u64], middle: &[u64], right: &[u64], #[out] next: &mut [u64]) {
    next[0] = graph::mix(left[0], middle[0], right[0]);
}
