//! `#[offload(parallel)]` on the very functions that rayon is given.

use outboard::{Item, Result, offload};
use subject::Trial;
use workloads::Request;
use workloads::problem::{escape_steps, hash_key};

#[offload(parallel)]
fn hash(key: &u32, #[out] out: &mut u32) {
    *out = hash_key(*key);
}

#[offload(parallel)]
fn mandelbrot(at: Item, #[out] out: &mut u32) {
    *out = escape_steps(at.x, at.y, at.width);
}

#[offload(parallel, reduce = sum)]
fn dot(x: &f32, y: &f32) -> f32 {
    x * y
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let request = Request::from_args();
    let trial = Trial::new(&request).await?;
    let seconds = match request.case.as_str() {
        "hash" => {
            let keys = trial.input::<u32>(0).await?;
            trial.time(async |out| hash(&keys, out).await).await?
        }
        "mandelbrot" => {
            trial.time(async |out| mandelbrot(out).grid([request.size; 2]).await).await?
        }
        "dot" => {
            let [x, y] = trial.inputs::<f32, 2>().await?;
            trial.time_reduction(async || dot(&x, &y).await).await?
        }
        other => panic!("no case is called {other}"),
    };
    println!("{seconds}");
    Ok(())
}
