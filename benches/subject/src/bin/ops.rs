//! Sort and scan from `outboard::ops`.

use outboard::{Buffer, Result, ops};
use subject::Trial;
use workloads::Request;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let request = Request::from_args();
    let trial = Trial::new(&request).await?;
    let words = trial.input::<u32>(0).await?;
    let sort = async |out: &mut Buffer<u32>| ops::sort(&words).await.map(|sorted| *out = sorted);
    let seconds = match request.case.as_str() {
        "sort" => trial.time(sort).await?,
        "scan" => trial.time_in_place(ops::inclusive_scan::<u32>).await?,
        other => panic!("no case is called {other}"),
    };
    println!("{seconds}");
    Ok(())
}
