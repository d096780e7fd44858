//! The unsafe way in.

use outboard::native::{Arguments, Handles, Kernel};
use outboard::{Device, Error, ErrorKind, Result, offload};

use crate::{gpus, skip};

const CUDA: &str = r#"extern "C" __global__ void flip(unsigned by, const unsigned* x, unsigned* y) {
    extern __shared__ unsigned tile[];
    tile[threadIdx.x] = x[threadIdx.x] * by;
    __syncthreads();
    y[threadIdx.x] = tile[blockDim.x - 1 - threadIdx.x];
}"#;

const OPENCL: &str =
    "kernel void flip(uint by, global const uint* x, global uint* y, local uint* tile) {
    size_t i = get_local_id(0);
    tile[i] = x[i] * by;
    barrier(CLK_LOCAL_MEM_FENCE);
    y[i] = tile[get_local_size(0) - 1 - i];
}";

const PTX: &str = ".version 7.0
.target sm_50
.address_size 64
.visible .entry seven(.param .u64 out) {
    .reg .b64 address;
    ld.param.u64 address, [out];
    st.u32 [address], 7;
    ret;
}
.visible .entry stop() { trap; }";

#[offload(kernel)]
fn increment(word: &mut u32) {
    *word += 1;
}

fn is_cuda(device: &Device) -> bool {
    device.info().spec.starts_with("cuda")
}

/// In the device's own language, and in the other.
fn kernels(device: &Device, entry: &str, [cuda, opencl]: [&str; 2]) -> [Kernel; 2] {
    let [cuda, opencl] = [Kernel::cuda(entry, cuda), Kernel::opencl(entry, opencl)];
    if is_cuda(device) { [cuda, opencl] } else { [opencl, cuda] }
}

#[tokio::test]
async fn a_native_kernel_takes_its_place_among_the_others() -> Result<()> {
    for gpu in gpus().await? {
        let [flip, _] = kernels(&gpu, "flip", [CUDA, OPENCL]).map(|it| it.local_memory(12));
        let (mut x, mut y) = (gpu.upload(vec![0u32, 1, 2]).await?, gpu.zeros::<u32>(1027).await?);
        drop(increment(&mut x).signal());
        let mut end = y.slice_mut(1024..);
        // SAFETY: these are its parameters, and each has an element for each thread.
        drop(
            unsafe {
                Arguments::new().value(10u32).read(&x).overwrite(&mut end).launch(&flip, [1], [3])
            }
            .signal(),
        );
        increment(&mut y).await?;
        assert_eq!(y.slice(1023..).read().await?, [1, 31, 21, 11]);

        let mut host = [0u32; 3];
        // SAFETY: as above.
        unsafe {
            Arguments::new().value(2u32).read(&x).overwrite(&mut host).launch(&flip, [1], [3])
        }
        .await?;
        assert_eq!(host, [6, 4, 2]);
        if is_cuda(&gpu) {
            // SAFETY: it writes the first word.
            unsafe { Arguments::new().update(&mut x).launch(&Kernel::ptx("seven", PTX), [1], [1]) }
                .await?;
            assert_eq!(x.read().await?, [7, 2, 3]);
        }
    }
    Ok(())
}

#[tokio::test]
async fn code_that_cannot_run_is_an_error_that_says_why() -> Result<()> {
    for gpu in gpus().await? {
        let [misnamed, foreign] = kernels(&gpu, "flop", [CUDA, OPENCL]);
        let [broken, _] = kernels(&gpu, "flip", ["nonsense_word x;"; 2]);
        let [empty, _] = kernels(&gpu, "flip", [""; 2]);
        let [cut_short, _] = kernels(&gpu, "fl\0ip", [CUDA, OPENCL]);
        for (kernel, device, kind, words) in [
            (&empty, &gpu, ErrorKind::InvalidArgument, "`flip`"),
            (&cut_short, &gpu, ErrorKind::InvalidArgument, "NUL"),
            (&misnamed, &gpu, ErrorKind::InvalidArgument, "`flop`"),
            (&broken, &gpu, ErrorKind::InvalidArgument, "nonsense_word"),
            (&foreign, &gpu, ErrorKind::Unsupported, "does not run"),
            (&misnamed, &Device::open("emu").await?, ErrorKind::Unsupported, "GPU"),
        ] {
            // SAFETY: none of them runs.
            let error =
                unsafe { Arguments::new().launch(kernel, [1], [1]) }.on(device).await.unwrap_err();
            assert!(error.kind() == kind && error.message().contains(words), "{error:?}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn an_opencl_kernel_takes_two_views_of_a_buffer_or_says_why_not() -> Result<()> {
    for gpu in gpus().await?.into_iter().filter(|it| !is_cuda(it)) {
        let flip = Kernel::opencl("flip", OPENCL).local_memory(12);
        let mut words = gpu.upload(Vec::from_iter(0..1027u32)).await?;
        let mut launch = async |middle, threads| {
            let (x, mut y) = words.split_at_mut(middle);
            let arguments = Arguments::new().value(10u32).read(&x).overwrite(&mut y);
            // SAFETY: these are its parameters, and only the launch of three threads is made.
            unsafe { arguments.launch(&flip, [1], [threads]) }.await?;
            y.read().await
        };
        assert_eq!(launch(1024, 3).await?, [20, 10, 0]);
        let error = launch(1024, 1 << 20).await.unwrap_err();
        assert!(error.message().contains("allows this kernel"), "{error}");
        let error = launch(3, 3).await.unwrap_err();
        assert!(error.message().contains("starts at byte 12"), "{error}");
    }
    Ok(())
}

/// Sets every byte of the first buffer, as a vendor's library would.
fn set_bytes(handles: &Handles) -> Result<()> {
    let (buffer, queue) = (handles.buffers[0], handles.queue);
    // SAFETY: the handles are lent to this call, and the fill stays within the buffer.
    let is_enqueued = unsafe {
        match handles.dialect {
            #[cfg(feature = "cuda")]
            outboard::kernel::Dialect::Cuda => {
                cudarc::driver::sys::cuMemsetD8Async(buffer.address, 1, buffer.bytes, queue.cast())
                    .result()
                    .is_ok()
            }
            #[cfg(feature = "opencl")]
            outboard::kernel::Dialect::OpenCl => {
                let (memory, one, none) =
                    (buffer.address as _, [1u8].as_ptr().cast(), std::ptr::null());
                opencl3::command_queue::enqueue_fill_buffer(
                    queue,
                    memory,
                    one,
                    1,
                    buffer.offset,
                    buffer.bytes,
                    0,
                    none,
                )
                .map(opencl3::event::Event::new)
                .is_ok()
            }
            _ => false,
        }
    };
    if is_enqueued { Ok(()) } else { Err(Error::new(ErrorKind::Failed, "the fill was refused")) }
}

#[tokio::test]
async fn a_library_gets_the_queue_and_the_pointers() -> Result<()> {
    for gpu in gpus().await? {
        let mut words = gpu.zeros::<u32>(3).await?;
        let mut middle = words.slice_mut(1..2);
        // SAFETY: the one buffer is written whole, on the queue.
        drop(unsafe { Arguments::new().overwrite(&mut middle).call(set_bytes) }.signal());
        increment(&mut words).await?;
        assert_eq!(words.read().await?, [1, 0x0101_0102, 1]);

        // SAFETY: the closure uses no handle.
        let panicked =
            unsafe { Arguments::new().update(&mut words).call(|_| panic!("on purpose")) }.await;
        assert_eq!(panicked.unwrap_err().kind(), ErrorKind::Panicked);
        assert_eq!(words.read().await.unwrap_err().kind(), ErrorKind::Poisoned);
    }
    Ok(())
}

#[tokio::test]
async fn other_codes_memory_is_adopted_and_its_owner_outlives_the_work() -> Result<()> {
    use futures::channel::oneshot;
    use outboard::native::adopt;

    // SAFETY: it is refused.
    let refused = unsafe { adopt::<u32>(&Device::open("emu").await?, 16, 1, ()) };
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::Unsupported);
    for gpu in gpus().await? {
        // It stands for the other library's allocation.
        let mut theirs = gpu.upload(vec![1u32, 2, 3]).await?;
        let (tell, address) = oneshot::channel();
        let find = |handles: &Handles| {
            tell.send(handles.buffers[0].address).unwrap();
            Ok(())
        };
        // SAFETY: the closure uses no handle.
        unsafe { Arguments::new().update(&mut theirs).call(find) }.await?;
        let (address, (alive, mut gone)) = (address.await.unwrap(), oneshot::channel::<()>());
        if !is_cuda(&gpu) {
            // SAFETY: the handle is live.
            let error = unsafe { adopt::<u32>(&gpu, address, 1 << 28, ()) }.unwrap_err();
            assert!(error.message().contains("cannot adopt 1073741824 bytes"), "{error}");
        }

        // SAFETY: `theirs` is idle, and is left alone until `alive` has been dropped.
        let mut ours = unsafe { adopt::<u32>(&gpu, address, 3, alive) }?;
        assert_eq!(ours.read().await?, [1, 2, 3]);
        let (trigger, go) = outboard::Event::manual();
        let work = increment(&mut ours).after(go).signal();
        drop(ours);
        assert_eq!(gone.try_recv(), Ok(None));
        trigger.fire();
        work.await?;
        gone.await.unwrap_err();
        assert_eq!(theirs.read().await?, [2, 3, 4]);
    }
    Ok(())
}

#[cfg(feature = "opencl")]
#[tokio::test]
async fn a_cl_mem_over_misaligned_host_memory_is_refused() -> Result<()> {
    use opencl3::command_queue::{CL_QUEUE_CONTEXT, get_command_queue_info};
    use opencl3::memory::{self, CL_MEM_USE_HOST_PTR, ClMem};

    #[offload(kernel, reduce = sum)]
    fn total(x: &u32) -> u32 {
        *x
    }
    for gpu in gpus().await?.iter().filter(|gpu| !is_cuda(gpu)) {
        let (tell, context) = futures::channel::oneshot::channel();
        let find = |handles: &Handles| {
            let context = get_command_queue_info(handles.queue, CL_QUEUE_CONTEXT).unwrap();
            tell.send(context.to_ptr()).unwrap();
            Ok(())
        };
        // SAFETY: the closure only asks about the queue.
        unsafe { Arguments::new().call(find) }.on(gpu).await?;
        let context = context.await.unwrap();
        for skipped in [0, 1] {
            let mut host = vec![1u32; 4100];
            let start = host.as_ptr().align_offset(16) + skipped;
            // SAFETY: the host's memory has the elements, and goes with the handle to the owner.
            let adopted = unsafe {
                let (flags, start) = (CL_MEM_USE_HOST_PTR, host.as_mut_ptr().add(start).cast());
                let theirs = memory::create_buffer(context as _, flags, 4 * 4096, start).unwrap();
                let theirs = memory::Buffer::<u32>::new(theirs);
                outboard::native::adopt::<u32>(gpu, theirs.get() as u64, 4096, (theirs, host))
            };
            match skipped {
                0 => assert_eq!(total(&adopted?).await?, 4096),
                _ => assert_eq!(adopted.unwrap_err().kind(), ErrorKind::InvalidArgument),
            }
        }
    }
    Ok(())
}

/// Spins until the host's word is set, or for ten seconds if the test has failed to set it.
#[cfg(feature = "cuda")]
const HOLD: &str = r#"extern "C" __global__ void hold(volatile unsigned* gate) {
    for (long long began = clock64(); *gate == 0 && clock64() - began < 20000000000LL;) {}
}"#;

#[cfg(feature = "cuda")]
#[tokio::test]
#[ignore = "loading a kernel waits for those that are running, so it must run alone"]
async fn other_work_passes_a_long_kernel() -> Result<()> {
    use std::sync::atomic::{AtomicU32, Ordering};

    let Some(gpu) = gpus().await?.into_iter().find(is_cuda) else {
        skip("it needs a `cuda` device");
        return Ok(());
    };
    let context = cudarc::driver::CudaContext::new(gpu.info().spec[5..].parse().unwrap()).unwrap();
    // SAFETY: the word is set before it is read, and outlasts the kernel.
    let mut pinned = unsafe { context.alloc_pinned::<u32>(1) }.unwrap();
    let gate = pinned.as_mut_ptr().unwrap();
    // SAFETY: as above.
    let open = |value| unsafe { AtomicU32::from_ptr(gate) }.store(value, Ordering::SeqCst);
    let hold = Kernel::cuda("hold", HOLD);
    // SAFETY: the kernel only reads the word, which has one address for the host and the device.
    let launch =
        || unsafe { Arguments::new().value(gate.addr()).launch(&hold, [1], [1]) }.on(&gpu).signal();
    let chain = async |len: usize| {
        let mut words = gpu.upload(vec![1u32; len]).await?;
        increment(&mut words).await?;
        words.read().await.map(|words| assert_eq!(words[len - 1], 2))
    };
    open(1);
    launch().await?;
    chain(1).await?;

    open(0);
    let held = launch();
    let follower = increment(&mut gpu.zeros::<u32>(1).await?).after(&held).signal();
    for chains in [1, 6, 30] {
        futures::future::try_join_all((0..chains).map(|number| chain(1 << (number % 24)))).await?;
        assert!(!held.is_done(), "{chains} chains waited for it");
    }
    open(1);
    follower.await
}

#[tokio::test]
#[ignore = "ends CUDA for the whole process, so it must run alone"]
async fn a_trap_fails_everything_pending() -> Result<()> {
    let Some(gpu) = gpus().await?.into_iter().find(is_cuda) else {
        skip("it needs a `cuda` device");
        return Ok(());
    };
    let mut words = gpu.zeros::<u32>(64).await?;
    increment(&mut words).await?;
    let (trigger, gate) = outboard::Event::manual();
    // SAFETY: it has no parameters, and touches nothing.
    let trap = unsafe { Arguments::new().launch(&Kernel::ptx("stop", PTX), [1], [1]) }
        .on(&gpu)
        .after(gate)
        .signal();
    let pending: Vec<_> = (0..100).map(|_| increment(&mut words).after(&trap).signal()).collect();
    trigger.fire();
    for signal in pending.into_iter().chain([trap]) {
        assert_eq!(signal.await.unwrap_err().first_cause().kind(), ErrorKind::DeviceLost);
    }
    assert_eq!(words.read().await.unwrap_err().kind(), ErrorKind::DeviceLost);
    assert_eq!(Device::open(&gpu.info().spec).await.unwrap_err().kind(), ErrorKind::Unavailable);
    Ok(())
}
