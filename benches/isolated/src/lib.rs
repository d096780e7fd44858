//! What both sides of the process rows share.

use rustix::thread::{CpuSet, sched_getcpu, sched_setaffinity};
use workloads::Request;

/// Reads the request. For a case that ends in `-one-core`, this process and those that it starts
/// are kept to one core, and the ending is dropped.
pub fn request() -> Request {
    let mut request = Request::from_args();
    if let Some(case) = request.case.strip_suffix("-one-core") {
        let mut core = CpuSet::new();
        core.set(sched_getcpu());
        sched_setaffinity(None, &core).expect("the affinity can be narrowed");
        request.case = case.to_owned();
    }
    request
}

/// Wipes what a worker has marked, so that each lap must bring the pattern back anew.
pub fn unmark(bytes: &mut [u8]) {
    bytes.fill(0);
}
