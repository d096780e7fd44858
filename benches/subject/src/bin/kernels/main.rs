//! The kernel rows on Outboard. Inputs are on the device before the clock starts.

mod source;

use outboard::Result;
use source::*;
use subject::Trial;
use workloads::Request;

async fn measure(trial: &Trial, name: &str, side: usize) -> Result<f64> {
    match name {
        "triad" => {
            let [b, c] = trial.inputs::<f32, 2>().await?;
            trial.time(async |out| triad(&b, &c, out).await).await
        }
        "dot" => {
            let [x, y] = trial.inputs::<f32, 2>().await?;
            trial.time_reduction(async || dot(&x, &y).await).await
        }
        "black_scholes" => {
            let [spot, strike, years] = trial.inputs::<f32, 3>().await?;
            trial.time(async |out| black_scholes(&spot, &strike, &years, out).await).await
        }
        "mandelbrot" => trial.time(async |out| mandelbrot(out).grid([side; 2]).await).await,
        "nbody" => {
            let [x, y, z, mass] = trial.inputs::<f32, 4>().await?;
            trial.time::<f32>(async |out| nbody(&x, &y, &z, &mass, out).await).await
        }
        "stencil" => {
            let grid = trial.input::<f32>(0).await?;
            trial.time(async |out| stencil(&grid, out).grid([side; 2]).await).await
        }
        "histogram" => {
            let bytes = trial.input::<u8>(0).await?;
            let count = async |counts: &mut outboard::Buffer<u32>| {
                counts.fill(0).await?;
                histogram(&bytes, counts).await
            };
            trial.time(count).await
        }
        "sgemm" => {
            let [a, b] = trial.inputs::<f32, 2>().await?;
            trial.time(async |out| sgemm(&a, &b, side, out).grid([side; 2]).await).await
        }
        "blur" => {
            let image = trial.input::<f32>(0).await?;
            trial.time(async |out| blur(&image, out).grid([side; 2]).await).await
        }
        "hash" => {
            let keys = trial.input::<u32>(0).await?;
            trial.time(async |out| hash(&keys, out).await).await
        }
        "grey" => {
            let pixels = trial.input::<[u8; 3]>(0).await?;
            trial.time(async |out| grey(&pixels, out).await).await
        }
        "lookup" => {
            let (codes, table) = (trial.input::<u16>(0).await?, trial.input::<f32>(1).await?);
            trial.time(async |out| lookup(&codes, &table, out).await).await
        }
        "sparse" => {
            let [starts, columns] = trial.inputs::<u32, 2>().await?;
            let (values, vector) = (trial.input::<f32>(2).await?, trial.input::<f32>(3).await?);
            trial.time(async |out| sparse(&starts, &columns, &values, &vector, out).await).await
        }
        "stencil3d" => {
            let grid = trial.input::<f32>(0).await?;
            trial.time(async |out| stencil3d(&grid, out).grid([side; 3]).await).await
        }
        "kepler" => {
            let [mean, eccentricity] = trial.inputs::<f64, 2>().await?;
            trial.time(async |out| kepler(&mean, &eccentricity, out).await).await
        }
        other => panic!("no kernel is called {other}"),
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let request = Request::from_args();
    let trial = Trial::new(&request).await?;
    println!("{}", measure(&trial, &request.case, request.size).await?);
    Ok(())
}
