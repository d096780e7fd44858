//! The messages between the host and another process of the same executable: a call one way; its
//! outcome and `tracing` events the other. A device supplies the transport and the memory.
//!
//! | Side | Sends | Receives |
//! |---|---|---|
//! | host | [`Departure::encode`], [`request::encode_forget`], [`request::encode_leave`] | [`Reply::decode`], [`Departure::conclude`] |
//! | worker | [`Visit::encode_outcome`], [`reply::encode_ready`], [`events::forward`] | [`Request::decode`] |
//!
//! A worker trusts its host. The host trusts nothing: any bytes are a reply or an error.

mod departure;
pub(super) mod events;
#[cfg(test)]
mod fuzz;
pub(super) mod reply;
pub(super) mod request;
mod timing;
pub(super) mod turns;
mod visit;

use std::panic::{AssertUnwindSafe, catch_unwind};

pub(super) use departure::{Departure, Sharing, alignment_of, involves_residents};
pub(super) use reply::Reply;
pub(super) use request::Request;
pub(crate) use visit::{Caller, Visit};

/// One step of a checksum, which is against accidents only.
#[inline]
pub(super) fn mix(sum: u64, word: u64) -> u64 {
    (sum.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// A subscriber's panic must not take the thread that carries the messages along.
pub(super) fn logged(log: impl FnOnce()) {
    let _ = catch_unwind(AssertUnwindSafe(log));
}
