//! Rule 3 on the executors that the exported suite does without.

use futures::executor::block_on;
use outboard::{Device, Result};

use crate::conformance::rule3_executors::work_in_a_few_polls;

cases! { smol_and_threaded_tokio_complete_an_offload_in_a_few_polls }

async fn smol_and_threaded_tokio_complete_an_offload_in_a_few_polls(device: Device) -> Result<()> {
    let on_each_executor = move || {
        let smol = async_executor::Executor::new();
        block_on(smol.run(smol.spawn(work_in_a_few_polls(device.clone()))))?;
        let tokio = tokio::runtime::Builder::new_multi_thread().build().unwrap();
        tokio.block_on(tokio.spawn(work_in_a_few_polls(device))).unwrap()
    };
    // On a thread that knows nothing of the case's own runtime.
    std::thread::spawn(on_each_executor).join().unwrap()
}
