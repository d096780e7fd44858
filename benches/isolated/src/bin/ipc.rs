//! The process rows on ipc-channel and procspawn.

use ipc_channel::ipc::{self, IpcReceiver, IpcSender, IpcSharedMemory};
use workloads::{Array, Laps, transfer};

type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

/// The argument with which this program is a worker for ipc-channel.
const SERVE: &str = "--serve";

/// The ends of a worker's channels, and the memory that it marks at each request.
type Service = (IpcReceiver<u64>, IpcSender<u64>, Option<IpcSharedMemory>);

fn serve(host: String) -> Outcome<()> {
    let (sender, service) = ipc::channel::<Service>()?;
    IpcSender::connect(host)?.send(sender)?;
    let (requests, replies, mut memory) = service.recv()?;
    while let Ok(value) = requests.recv() {
        // SAFETY: the host leaves the memory alone until it has the reply.
        memory.iter_mut().for_each(|memory| transfer::mark(unsafe { memory.deref_mut() }));
        replies.send(value + 1)?;
    }
    Ok(())
}

/// `time` is given the way to call a worker.
fn with_worker(
    memory: Option<IpcSharedMemory>,
    time: impl FnOnce(&dyn Fn(u64) -> u64) -> f64,
) -> Outcome<f64> {
    let (server, name) = ipc::IpcOneShotServer::<IpcSender<Service>>::new()?;
    let mut worker =
        std::process::Command::new(std::env::current_exe()?).args([SERVE, &name]).spawn()?;
    let ((ask, requests), (replies, answers)) = (ipc::channel()?, ipc::channel()?);
    server.accept()?.1.send((requests, replies, memory))?;
    let figure = time(&|value| {
        ask.send(value).expect("the worker listens");
        answers.recv().expect("the worker answers")
    });
    drop(ask);
    worker.wait()?;
    Ok(figure)
}

fn empty(calls: usize, increment: &dyn Fn(u64) -> u64) -> f64 {
    let lap = || (0..calls as u64).for_each(|value| assert_eq!(increment(value), value + 1));
    Laps::time(lap) / calls as f64
}

fn there_and_back(len: usize) -> Outcome<f64> {
    let (mut memory, mut host) = (IpcSharedMemory::from_byte(0, len), Array::zeros::<u8>(len));
    with_worker(Some(memory.clone()), |call| {
        let mut laps = Laps::default();
        while laps.begin() {
            // SAFETY: the worker touches the memory only between a request and its reply.
            unsafe { memory.deref_mut() }.copy_from_slice(host.as_slice());
            call(0);
            host.as_mut_slice().copy_from_slice(&memory);
            laps.end();
            transfer::check(host.as_slice(), len);
            isolated::unmark(host.as_mut_slice());
        }
        laps.median()
    })
}

fn main() -> Outcome<()> {
    // SAFETY: all of this program's code is in its executable.
    unsafe { procspawn::assert_spawn_is_safe() };
    procspawn::init();
    if let [_, first, host] = &std::env::args().collect::<Vec<_>>()[..]
        && first == SERVE
    {
        return serve(host.clone());
    }
    let request = isolated::request();
    let figure = match (request.variant.as_str(), request.case.as_str()) {
        ("ipc-channel", "empty") => with_worker(None, |call| empty(request.size, call))?,
        ("ipc-channel", "there-and-back") => there_and_back(request.size)?,
        ("procspawn", "empty") => {
            let pool = procspawn::Pool::new(1)?;
            let call = |value| pool.spawn(value, |value: u64| value + 1).join().expect("it ran");
            let figure = empty(request.size, &call);
            pool.shutdown();
            figure
        }
        (variant, case) => panic!("{variant} has no case called {case}"),
    };
    println!("{figure}");
    Ok(())
}
