//! Long runs of launches, sent to the driver as one graph.
//!
//! A launch costs the host several times what a graph's node costs the device. So launches are
//! held until something else is put on their stream, which is at the latest the mark that follows
//! them. A run whose kernels have come in that order before is given its new arguments in the
//! graph that was made for it. A graph is a chain, so the order is that of the stream.

use std::collections::VecDeque;
use std::ffi::c_void;
use std::ops::Range;
use std::ptr;

use cudarc::driver::sys;
use smallvec::SmallVec;

use super::status::{Shared, call, fetch};
use crate::Result;
use crate::backend::gpu::{BATCH, Geometry};

/// The orders of kernels that a stream remembers.
const MOST_PATTERNS: usize = 32;

/// Sending a graph costs as much as about two launches.
const SHORTEST_GRAPH: usize = 4;

/// Making a graph costs as much as launching its run twice, so the run must have come this often.
const WORTH_A_GRAPH: usize = 3;

/// A call of a kernel. Its parameters are elsewhere.
struct Held {
    function: Shared<sys::CUfunction>,
    geometry: Geometry,
    parameters: Range<usize>,
}

#[derive(Default)]
pub(super) struct Batch {
    launches: Vec<Held>,
    /// Where each parameter starts in `words`.
    starts: Vec<usize>,
    words: Vec<u64>,
    /// The most recently used come first.
    patterns: VecDeque<Pattern>,
}

struct Pattern {
    functions: Vec<Shared<sys::CUfunction>>,
    sightings: usize,
    graph: Option<Graph>,
}

struct Graph {
    template: Shared<sys::CUgraph>,
    nodes: Vec<Shared<sys::CUgraphNode>>,
    executable: Option<Shared<sys::CUgraphExec>>,
}

impl Batch {
    pub fn begin_launch(&mut self, function: Shared<sys::CUfunction>, geometry: Geometry) {
        let first = self.starts.len();
        self.launches.push(Held { function, geometry, parameters: first..first });
    }

    pub fn add_parameter(&mut self, bytes: &[u8]) {
        let start = self.words.len();
        self.starts.push(start);
        self.words.resize(start + bytes.len().div_ceil(8), 0);
        bytemuck::cast_slice_mut(&mut self.words[start..])[..bytes.len()].copy_from_slice(bytes);
        self.launches.last_mut().into_iter().for_each(|launch| launch.parameters.end += 1);
    }

    /// Puts what is held on the stream, and forgets it even if that fails.
    ///
    /// # Safety
    /// Each launch is one that [`Driver::launch`](crate::backend::gpu::Driver::launch) allows.
    pub unsafe fn send(&mut self, stream: sys::CUstream) -> Result<()> {
        let (mut sent, mut outcome) = (0, Ok(()));
        while sent < self.launches.len() && outcome.is_ok() {
            // Cut at powers of two, runs of any length share a few graphs.
            let part = sent..sent + (1 << (self.launches.len() - sent).min(BATCH).ilog2());
            sent = part.end;
            // SAFETY: the caller's promise is the same. A failed replay has launched nothing.
            unsafe {
                if part.len() < SHORTEST_GRAPH || !self.replay(part.clone(), stream) {
                    outcome = self.each(part, |_, it| {
                        let (x, y, z) = (it.gridDimX, it.gridDimY, it.gridDimZ);
                        let (width, height, depth) = (it.blockDimX, it.blockDimY, it.blockDimZ);
                        let (local, given) = (it.sharedMemBytes, it.kernelParams);
                        let none = ptr::null_mut();
                        call!(cuLaunchKernel(
                            it.func, x, y, z, width, height, depth, local, stream, given, none
                        ))
                    });
                }
            }
        }
        self.launches.clear();
        self.starts.clear();
        self.words.clear();
        outcome
    }

    /// Lends each launch as the driver takes it. The driver copies what it is lent.
    fn each(
        &self,
        part: Range<usize>,
        mut take: impl FnMut(usize, &sys::CUDA_KERNEL_NODE_PARAMS) -> Result<()>,
    ) -> Result<()> {
        // The driver refuses what has saturated.
        let narrow = |extent: usize| u32::try_from(extent).unwrap_or(u32::MAX);
        self.launches[part].iter().enumerate().try_for_each(
            |(at, Held { function, geometry, parameters })| {
                let address =
                    |start: &usize| self.words[*start..].as_ptr().cast::<c_void>().cast_mut();
                let mut pointers: SmallVec<[_; 16]> =
                    self.starts[parameters.clone()].iter().map(address).collect();
                // SAFETY: it is numbers and pointers, and zero is the default of those not set here.
                let mut node: sys::CUDA_KERNEL_NODE_PARAMS = unsafe { std::mem::zeroed() };
                [node.gridDimX, node.gridDimY, node.gridDimZ] = geometry.blocks.map(narrow);
                [node.blockDimX, node.blockDimY, node.blockDimZ] = geometry.threads.map(narrow);
                node.sharedMemBytes = narrow(geometry.local_bytes);
                (node.func, node.kernelParams) = (function.0, pointers.as_mut_ptr());
                take(at, &node)
            },
        )
    }

    /// Says whether the launches have gone as a graph.
    unsafe fn replay(&mut self, part: Range<usize>, stream: sys::CUstream) -> bool {
        let functions: Vec<_> =
            self.launches[part.clone()].iter().map(|launch| launch.function).collect();
        let known = self.patterns.iter().position(|pattern| pattern.functions == functions);
        let known = known.and_then(|at| self.patterns.remove(at));
        let mut pattern = known.unwrap_or(Pattern { functions, sightings: 0, graph: None });
        pattern.sightings += 1;
        // SAFETY: the caller's promise is the same, and the pattern's graph has these functions.
        let has_gone = pattern.sightings >= WORTH_A_GRAPH
            && unsafe { self.launch_graph(part, &mut pattern.graph, stream) }.is_ok();
        self.patterns.truncate(MOST_PATTERNS - 1);
        self.patterns.push_front(pattern);
        has_gone
    }

    /// New arguments do not reach a replay that is already on the stream.
    unsafe fn launch_graph(
        &self,
        part: Range<usize>,
        kept: &mut Option<Graph>,
        stream: sys::CUstream,
    ) -> Result<()> {
        // SAFETY: the handles are the graph's own, and the caller vouches for the launches.
        unsafe {
            let executable = match kept {
                Some(Graph { nodes, executable: Some(executable), .. }) => {
                    self.each(part, |at, it| {
                        call!(cuGraphExecKernelNodeSetParams_v2(executable.0, nodes[at].0, it))
                    })?;
                    executable.0
                }
                _ => {
                    let template = fetch!(cuGraphCreate(0))?;
                    let graph = kept.insert(Graph {
                        template: Shared(template),
                        nodes: Vec::new(),
                        executable: None,
                    });
                    self.each(part, |_, it| {
                        let earlier = graph.nodes.last().map(|node| node.0);
                        let earlier = earlier.as_slice();
                        let first = earlier.first().map_or(ptr::null(), ptr::from_ref);
                        let node =
                            fetch!(cuGraphAddKernelNode_v2(template, first, earlier.len(), it))?;
                        graph.nodes.push(Shared(node));
                        Ok(())
                    })?;
                    graph
                        .executable
                        .insert(Shared(fetch!(cuGraphInstantiateWithFlags(template, 0))?))
                        .0
                }
            };
            call!(cuGraphLaunch(executable, stream))
        }
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: both are ours. The driver lets a replay that is under way finish.
        unsafe {
            let _ = self.executable.map(|executable| call!(cuGraphExecDestroy(executable.0)));
            let _ = call!(cuGraphDestroy(self.template.0));
        }
    }
}
