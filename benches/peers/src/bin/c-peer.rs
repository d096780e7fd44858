//! Times a C or C++ peer, loaded as a shared library, with the inputs and checks of the Rust sides.
//!
//! The variant is the library's path. `c/peer.h` declares what it may export.

use libloading::Library;
use workloads::problem::Problem;
use workloads::{Array, Laps, Request, graph, transfer};

type In = *const u8;
type Out = *mut u8;

struct Peer(&'static Library);

impl Peer {
    fn load(path: &str) -> Self {
        // SAFETY: the driver compiled this library from `c/`. It is never unloaded, because its
        // runtime's threads outlive `main`.
        let library = unsafe { Library::new(path) }.expect("the peer loads");
        Self(Box::leak(Box::new(library)))
    }

    /// # Safety
    /// `F` is the type that `c/peer.h` gives `name`.
    unsafe fn function<F: Copy>(&self, name: &str) -> F {
        // SAFETY: the caller vouches for the type, and the library stays loaded.
        *unsafe { self.0.get::<F>(name.as_bytes()) }.expect("the peer has this case")
    }

    /// A function that launches some tasks and returns what they computed.
    fn launcher(&self, name: &str) -> extern "C" fn(usize) -> u64 {
        // SAFETY: every `launch_*` function has this type, and takes any count.
        unsafe { self.function(&format!("launch_{name}")) }
    }

    /// Seconds a task.
    fn launches(&self, name: &str, tasks: usize, expected: u64) -> f64 {
        let launch = self.launcher(name);
        Laps::time(|| assert_eq!(launch(tasks), expected)) / tasks as f64
    }

    fn kernel(&self, name: &str, size: usize) -> f64 {
        let problem = Problem::new(name, size);
        let mut output = Array::zeros::<u8>(problem.output_bytes());
        let out = output.as_mut_slice().as_mut_ptr();
        let inputs: Vec<In> =
            problem.inputs.iter().map(|input| input.as_slice().as_ptr()).collect();
        macro_rules! time {
            ($($input:ident: $type:ty),*) => {{
                type Kernel = unsafe extern "C" fn(usize, Out $(, $type)*);
                // SAFETY: a kernel takes its size, its output, then its problem's inputs.
                let kernel: Kernel = unsafe { self.function(name) };
                // SAFETY: the arrays are live, aligned and of the lengths that `size` implies.
                Laps::time(|| unsafe { kernel(size, out $(, $input)*) })
            }};
        }
        let seconds = match inputs[..] {
            [] => time!(),
            [a] => time!(a: In),
            [a, b] => time!(a: In, b: In),
            [a, b, c] => time!(a: In, b: In, c: In),
            [a, b, c, d] => time!(a: In, b: In, c: In, d: In),
            _ => panic!("{name} has too many inputs"),
        };
        problem.check(output.as_slice::<u8>());
        seconds
    }

    fn round_trip(&self, name: &str, len: usize) -> f64 {
        // SAFETY: both `*_round_trip` functions have this type.
        let round_trip: unsafe extern "C" fn(usize, Out) -> Out =
            unsafe { self.function(&format!("{name}_round_trip")) };
        let mut host = Array::zeros::<u8>(len);
        transfer::mark(host.as_mut_slice());
        let host = host.as_mut_slice().as_mut_ptr();
        let mut back = std::ptr::null_mut();
        // SAFETY: `host` is `len` bytes long, and is not freed before the last call.
        let seconds = Laps::time(|| back = unsafe { round_trip(len, host) });
        // SAFETY: the function returns `len` bytes that stay valid until its next call.
        transfer::check(unsafe { std::slice::from_raw_parts(back, len) }, len);
        seconds
    }
}

fn main() {
    let Request { variant, case, size } = Request::from_args();
    let peer = Peer::load(&variant);
    let figure = match case.as_str() {
        "start" => peer.launcher("empty")(1) as f64,
        "empty" | "stream" | "chain" | "replayed_chain" => peer.launches(&case, size, size as u64),
        "graph" | "replayed_graph" => peer.launches(&case, size, graph::stencil_result(size)),
        "borrowed" | "owned" => peer.round_trip(&case, size),
        "small-triad" => peer.kernel("triad", size),
        kernel => peer.kernel(kernel, size),
    };
    println!("{figure}");
}
