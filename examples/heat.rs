//! Heat spreading through a plate that is split over two devices, replayed as one graph.
//!
//! ```text
//! cargo run --release --example heat -- heat.png
//! cargo run --release --example heat --features cuda -- heat.png --devices emu cuda:0
//! ```

use std::path::PathBuf;
use std::time::Instant;

use clap::Parser;
use outboard::{Buffer, Device, Graph, Item, Result, offload};

/// Draws the heat in a plate with hot spots and cold edges.
#[derive(Parser)]
struct Options {
    /// The picture to write: PNG or JPEG.
    #[arg(default_value = "heat.png")]
    picture: PathBuf,
    /// The devices of the upper half and the lower.
    #[arg(long, num_args = 2, default_values = ["emu", "emu"])]
    devices: Vec<String>,
    /// The side of the plate, in cells.
    #[arg(long, default_value_t = 512, value_parser = clap::value_parser!(u16).range(2..=16384))]
    side: u16,
    /// Rounds of two steps each.
    #[arg(long, default_value_t = 3000)]
    rounds: usize,
    /// Prints the graph for Graphviz too.
    #[arg(long)]
    dot: bool,
}

/// One step for the rows of `from` between its first and its last.
#[offload(kernel)]
fn diffuse(at: Item, from: &[f32], source: &f32, #[out] to: &mut f32) {
    let row = (at.y + 1) * at.width;
    let (left, right) = (at.x.saturating_sub(1), (at.x + 1).min(at.width - 1));
    let across = from[row + left] + from[row + right];
    let down = from[row - at.width + at.x] + from[row + at.width + at.x];
    *to = (0.2 * (from[row + at.x] + across + down)).max(*source);
}

#[offload(kernel)]
fn glow(heat: &f32, #[out] pixel: &mut [u8; 3]) {
    let level = 765.0 * heat.sqrt();
    *pixel = [level as u8, (level - 255.0) as u8, (level - 510.0) as u8];
}

/// Some rows of the plate. Its two grids have one more row above and below: the halo, which holds
/// a copy of the neighbour's edge, or stays cold.
struct Strip {
    sources: Buffer<f32>,
    grids: [Buffer<f32>; 2],
}

impl Strip {
    async fn new(device: &Device, sources: &[f32], width: usize) -> Result<Self> {
        let grid = || device.zeros(sources.len() + 2 * width);
        Ok(Self { sources: device.upload(sources).await?, grids: [grid().await?, grid().await?] })
    }
}

/// Two steps, so that the heat ends in the grid in which it began.
fn record([upper, lower]: &mut [Strip; 2], width: usize) -> Result<Graph> {
    let mut graph = Graph::new();
    for (from, to) in [(0, 1), (1, 0)] {
        for (name, Strip { sources, grids }) in [("upper", &mut *upper), ("lower", &mut *lower)] {
            let [from, to] = grids.get_disjoint_mut([from, to]).expect("two grids");
            let mut inside = to.slice_mut(width..width + sources.len());
            let grid = [width, sources.len() / width];
            graph.add(diffuse(&*from, &*sources, &mut inside).grid(grid).label(name))?;
        }
        let last_row = upper.sources.len();
        let (above, below) = (&mut upper.grids[to], &mut lower.grids[to]);
        let edge = above.slice(last_row..last_row + width);
        graph.add(below.slice_mut(..width).copy_from(edge).label("halo down"))?;
        let edge = below.slice(width..2 * width);
        graph.add(above.slice_mut(last_row + width..).copy_from(edge).label("halo up"))?;
    }
    Ok(graph)
}

/// A few discs that are kept hot, one of them across the cut.
fn sources(side: usize) -> Vec<f32> {
    let discs = [(0.3, 0.3, 0.06, 1.0), (0.65, 0.46, 0.05, 0.9), (0.4, 0.75, 0.08, 0.6)];
    let heat = |cell: usize| {
        let [x, y] = [cell % side, cell / side].map(|at| at as f32 / side as f32);
        let disc = discs.iter().find(|(cx, cy, radius, _)| (x - cx).hypot(y - cy) < *radius);
        disc.map_or(0.0, |disc| disc.3)
    };
    (0..side * side).map(heat).collect()
}

async fn simulate(devices: [&Device; 2], side: usize, rounds: usize) -> Result<(Vec<f32>, Graph)> {
    let sources = sources(side);
    let (upper, lower) = sources.split_at(side / 2 * side);
    let mut strips =
        [Strip::new(devices[0], upper, side).await?, Strip::new(devices[1], lower, side).await?];
    let graph = record(&mut strips, side)?;
    graph.replay(rounds).await?;
    let mut plate = Vec::new();
    for Strip { sources, grids } in &strips {
        plate.extend(grids[0].slice(side..side + sources.len()).read().await?);
    }
    Ok((plate, graph))
}

async fn draw(options: Options) -> std::result::Result<(), Box<dyn std::error::Error>> {
    let Options { picture, devices, side, rounds, dot } = options;
    let name = picture.display();
    image::ImageFormat::from_path(&picture).map_err(|error| format!("{name}: {error}"))?;
    let devices = [Device::open(&devices[0]).await?, Device::open(&devices[1]).await?];
    let began = Instant::now();
    let (plate, graph) = simulate(devices.each_ref(), side.into(), rounds).await?;
    eprintln!("{rounds} rounds on {side} x {side} cells in {:.2?}", began.elapsed());
    let mut pixels = vec![0u8; 3 * plate.len()];
    glow(plate, &mut pixels).on(&devices[0]).await?;
    image::save_buffer(&picture, &pixels, side.into(), side.into(), image::ColorType::Rgb8)
        .map_err(|error| format!("{name}: {error}"))?;
    if dot {
        print!("{}", graph.to_dot());
    }
    Ok(())
}

#[tokio::main]
async fn main() -> std::process::ExitCode {
    let outcome = draw(Options::parse()).await.inspect_err(|error| eprintln!("heat: {error}"));
    u8::from(outcome.is_err()).into()
}

#[tokio::test]
async fn two_strips_give_the_bits_of_one_plate() -> Result<()> {
    let (side, rounds) = (21, 10);
    let devices = [Device::open("emu").await?, Device::open("emu").await?];
    let (split, _) = simulate(devices.each_ref(), side, rounds).await?;

    let (sources, mut whole) = (sources(side), vec![0.0; (side + 2) * side]);
    for _ in 0..2 * rounds {
        let from = whole.clone();
        diffuse(from, &sources, &mut whole[side..][..side * side]).grid([side, side]).await?;
    }
    assert_eq!(split, whole[side..][..side * side]);
    assert!(split[side / 2 * side..][..side].iter().any(|heat| *heat > 0.0));
    Ok(())
}
