//! A run of launches as a CUDA graph. It is a chain, so its order is that of the stream.

use std::ffi::c_void;
use std::ptr;

use cudarc::driver::sys;
use smallvec::SmallVec;

use super::status::{Shared, call, fetch};
use super::stream::Stream;
use super::{Cuda, Function};
use crate::Result;
use crate::backend::gpu::{Geometry, Held, Packed, Replays};

/// It is dropped with its context current.
pub(crate) struct Graph {
    /// Kept because its nodes name those of the executable.
    template: Shared<sys::CUgraph>,
    nodes: Vec<Shared<sys::CUgraphNode>>,
    executable: Option<Shared<sys::CUgraphExec>>,
}

/// Lends a launch as the driver takes it. The driver copies what it is lent.
pub(super) fn as_node<T>(
    function: &Function,
    geometry: Geometry,
    parameters: &Packed,
    take: impl FnOnce(&sys::CUDA_KERNEL_NODE_PARAMS) -> T,
) -> T {
    // The driver refuses what has saturated.
    let narrow = |extent: usize| u32::try_from(extent).unwrap_or(u32::MAX);
    let mut pointers: SmallVec<[_; 16]> =
        parameters.iter().map(|bytes| bytes.as_ptr().cast::<c_void>().cast_mut()).collect();
    // SAFETY: it is numbers and pointers, and zero is the default of those not set here.
    let mut node: sys::CUDA_KERNEL_NODE_PARAMS = unsafe { std::mem::zeroed() };
    [node.gridDimX, node.gridDimY, node.gridDimZ] = geometry.blocks.map(narrow);
    [node.blockDimX, node.blockDimY, node.blockDimZ] = geometry.threads.map(narrow);
    node.sharedMemBytes = narrow(geometry.local_bytes);
    (node.func, node.kernelParams) = (function.handle.0, pointers.as_mut_ptr());
    take(&node)
}

impl Graph {
    fn executable(&self) -> sys::CUgraphExec {
        self.executable.expect("only a graph that was instantiated is handed out").0
    }
}

impl Replays<Self> for Cuda {
    fn record(&self, launches: &[Held<Self>]) -> Result<Graph> {
        // SAFETY: the context is current.
        let template = unsafe { fetch!(cuGraphCreate(0)) }?;
        let mut graph = Graph { template: Shared(template), nodes: Vec::new(), executable: None };
        for Held { function, geometry, parameters } in launches {
            let earlier = graph.nodes.last().map(|node| node.0);
            let earlier = earlier.as_slice();
            let first = earlier.first().map_or(ptr::null(), ptr::from_ref);
            // SAFETY: the handles are the graph's own, and the parameters are the function's.
            let node = as_node(function, *geometry, parameters, |node| unsafe {
                fetch!(cuGraphAddKernelNode_v2(template, first, earlier.len(), node))
            });
            graph.nodes.push(Shared(node?));
        }
        // SAFETY: the template is whole.
        let executable = unsafe { fetch!(cuGraphInstantiateWithFlags(template, 0)) }?;
        graph.executable = Some(Shared(executable));
        Ok(graph)
    }

    fn amend(&self, graph: &mut Graph, at: usize, launch: &Held<Self>) -> Result<()> {
        let (executable, node) = (graph.executable(), graph.nodes[at].0);
        // SAFETY: the handles are the graph's own, and the parameters are the function's.
        as_node(launch.function, launch.geometry, &launch.parameters, |new| unsafe {
            call!(cuGraphExecKernelNodeSetParams_v2(executable, node, new))
        })
    }

    unsafe fn replay(&self, queue: &mut Stream, graph: &Graph) -> Result<()> {
        // SAFETY: the caller's promise is the same.
        unsafe { call!(cuGraphLaunch(graph.executable(), queue.raw())) }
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
