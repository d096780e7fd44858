//! What reaching each kind of device costs without Outboard.

use std::hint::black_box;
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Command;

use anyhow::{Result, anyhow};
use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::device::{CL_DEVICE_TYPE_ALL, Device, get_all_devices};
use opencl3::kernel::{ExecuteKernel, Kernel};
use opencl3::program::Program;
use tokio::sync::oneshot;
use workloads::Laps;
use workloads::awaited::on_current_thread;

use crate::cell::BATCH;
use crate::functions::flip;

/// The seconds of an empty command that is waited for, of one in a batch, and then of one crossing
/// at each size.
pub fn measure(kind: &str, sizes: &[usize]) -> Result<Vec<f64>> {
    let trips = match kind {
        "emu" | "sim" => trips(on_rayon())?,
        "process" => trips(over_socket()?)?,
        "opencl" => trips(on_opencl()?)?,
        "vortex" => trips(smallest_launch()?)?,
        #[cfg(feature = "mpi")]
        "mpi" => return between_ranks(sizes),
        _ => return Err(anyhow!("`{kind}` has no floor in this build")),
    };
    let crossing = |len: &usize| {
        let (from, mut to) = (vec![1u32; *len], vec![0; *len]);
        if kind == "emu" { 0.0 } else { Laps::time(|| black_box(&mut to).copy_from_slice(&from)) }
    };
    Ok(trips.into_iter().chain(sizes.iter().map(crossing)).collect())
}

/// `run` queues so many empty commands, and waits for them.
fn trips(mut run: impl FnMut(usize) -> Result<()>) -> Result<[f64; 2]> {
    run(1)?;
    Ok([1, BATCH].map(|batch| Laps::time(|| run(batch).expect("it has worked")) / batch as f64))
}

fn on_rayon() -> impl FnMut(usize) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().build().expect("a runtime");
    move |batch| {
        let spawn = |_| {
            let (sender, receiver) = oneshot::channel();
            rayon::spawn(move || _ = sender.send(()));
            receiver
        };
        runtime.block_on(futures::future::try_join_all((0..batch).map(spawn)))?;
        Ok(())
    }
}

/// A byte each, which `cat` echoes until the socket closes.
fn over_socket() -> Result<impl FnMut(usize) -> Result<()>> {
    let (mut near, far) = UnixStream::pair()?;
    let far = OwnedFd::from(far);
    Command::new("cat").stdin(far.try_clone()?).stdout(far).spawn()?;
    Ok(move |batch| {
        (0..batch).try_for_each(|_| near.write_all(&[0]))?;
        Ok(near.read_exact(&mut [0; BATCH][..batch])?)
    })
}

fn on_opencl() -> Result<impl FnMut(usize) -> Result<()>> {
    let first = *get_all_devices(CL_DEVICE_TYPE_ALL)?.first().ok_or(anyhow!("no OpenCL device"))?;
    let context = Context::from_device(&Device::new(first))?;
    let program = Program::create_and_build_from_source(&context, "kernel void empty() {}", "");
    let kernel = Kernel::create(&program.map_err(|log| anyhow!(log))?, "empty")?;
    let queue = CommandQueue::create_default(&context, 0)?;
    Ok(move |batch| {
        for _ in 0..batch {
            // SAFETY: the kernel does nothing.
            unsafe {
                ExecuteKernel::new(&kernel).set_global_work_size(1).enqueue_nd_range(&queue)
            }?;
        }
        Ok(queue.finish()?)
    })
}

/// The simulator's start dwarfs any driver, so Outboard's own smallest launch stands in.
fn smallest_launch() -> Result<impl FnMut(usize) -> Result<()>> {
    let device = on_current_thread(outboard::Device::open("vortex"))?;
    let zero = || on_current_thread(device.zeros(1));
    let (x, mut y) = (zero()?, zero()?);
    Ok(move |batch| Ok((0..batch).try_for_each(|_| on_current_thread(flip(&x, &mut y)))?))
}

/// Returns only on rank 0. Rank 1 echoes messages until one has another tag.
#[cfg(feature = "mpi")]
fn between_ranks(sizes: &[usize]) -> Result<Vec<f64>> {
    use mpi::traits::{Communicator, Destination, Equivalence, Source};

    let universe = mpi::initialize().expect("MPI has not been started");
    let world = universe.world();
    let other = world.process_at_rank(1 - world.rank());
    let mut elements = vec![1u32; sizes.iter().copied().max().unwrap_or(1)];
    if world.rank() == 1 {
        while let status = other.receive_into(&mut elements[..])
            && status.tag() == 0
        {
            other.send(&elements[..status.count(u32::equivalent_datatype()) as usize]);
        }
        drop(universe);
        std::process::exit(0);
    }
    let mut echo = |len: usize, batch| {
        (0..batch).for_each(|_| other.send(&elements[..len]));
        (0..batch).for_each(|_| _ = other.receive_into(&mut elements[..len]));
        Ok(())
    };
    let mut figures = trips(|batch| echo(1, batch))?.to_vec();
    figures.extend(sizes.iter().map(|len| Laps::time(|| drop(echo(*len, 1))) / 2.0));
    other.send_with_tag(&0u32, 1);
    Ok(figures)
}
