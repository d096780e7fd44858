//! A web service that makes thumbnails of untrusted pictures. They are decoded in worker
//! processes, so one that crashes its decoder, hangs it or fills its memory costs one request.
//!
//! ```sh
//! cargo run --release -p thumbnails
//! curl --data-binary @photo.jpg -o small.png 'http://127.0.0.1:3000/thumbnail?size=200'
//! ```

mod connections;
mod picture;
mod service;
#[cfg(test)]
mod tests;

use std::error::Error;
use std::net::Ipv4Addr;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Parser, value_parser};
use outboard::Device;
use tokio::net::TcpListener;

use service::Limits;

/// Serves `POST /thumbnail?size=N` on loopback: a PNG or a JPEG in, a small PNG out.
#[derive(Parser)]
struct Options {
    /// Zero picks a free one.
    #[arg(long, default_value_t = 3000)]
    port: u16,
    /// Where pictures are decoded.
    #[arg(long, default_value = "process?heap=512MiB&kill_after=100ms")]
    device: String,
    /// How long a request's headers may take, and then how long its thumbnail may.
    #[arg(long, default_value_t = 5000, value_parser = value_parser!(u64).range(1..))]
    timeout_ms: u64,
    /// How many requests may be under way before more are turned down [default: 4 for each worker]
    #[arg(long, value_parser = value_parser!(u16).range(1..))]
    in_flight: Option<u16>,
}

#[tokio::main]
async fn main() -> ExitCode {
    let served = serve(Options::parse()).await;
    served
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

async fn serve(
    Options { port, device, timeout_ms, in_flight }: Options,
) -> Result<(), Box<dyn Error>> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
    let listener = listener.map_err(|error| format!("cannot listen on port {port}: {error}"))?;
    let device = Device::open(device).await?;
    let limits = Limits {
        time: Duration::from_millis(timeout_ms),
        in_flight: in_flight.map_or(4 * device.info().cores, usize::from),
    };
    println!("listening on http://{}/thumbnail", listener.local_addr()?);
    let interrupted = async { drop(tokio::signal::ctrl_c().await) };
    let (patience, router) = (limits.time, service::router(device.clone(), limits));
    connections::serve(listener, router, patience, interrupted).await;
    Ok(device.close().await?)
}
