//! Exact nearest-neighbour search over embeddings that stay on the device.
//!
//! ```text
//! cargo run --release --example nearest
//! ```

use std::time::Instant;

use fastrand::Rng;
use outboard::{Buffer, Device, Item, Result, offload, ops};

/// Embeddings are stored in blocks of this many, dimension by dimension. Neighbouring items then
/// read neighbouring numbers, which suits SIMD lanes and GPUs alike.
const BLOCK: usize = 32;

#[offload(kernel)]
fn similarity(at: Item, query: &[f32], blocks: &[f32], #[out] score: &mut f32) {
    let first = at.index / BLOCK * BLOCK * query.len() + at.index % BLOCK;
    for dimension in 0..query.len() {
        *score += query[dimension] * blocks[first + dimension * BLOCK];
    }
}

/// Fills the blocks with the embeddings at unit length, over a grid of `[BLOCK, dimensions, blocks]`.
#[offload(kernel)]
fn arrange(at: Item, rows: &[f32], lengths: &[f32], #[out] entry: &mut f32) {
    let embedding = at.z * BLOCK + at.x;
    if embedding < lengths.len() {
        *entry = rows[embedding * at.height + at.y] / lengths[embedding];
    }
}

#[offload(kernel)]
fn measure(#[row] embedding: &[f32], #[out] length: &mut f32) {
    for x in embedding {
        *length += x * x;
    }
    *length = length.sqrt();
}

struct Index {
    count: usize,
    dimensions: usize,
    blocks: Buffer<f32>,
}

impl Index {
    async fn new(device: &Device, embeddings: Vec<f32>, dimensions: usize) -> Result<Self> {
        let count = embeddings.len() / dimensions;
        let rows = device.upload(embeddings).await?;
        let mut lengths = device.zeros(count).await?;
        measure(rows.rows(dimensions), &mut lengths).await?;

        let grid = [BLOCK, dimensions, count.div_ceil(BLOCK)];
        let mut blocks = device.zeros(grid.iter().product()).await?;
        arrange(&rows, &lengths, &mut blocks).grid(grid).await?;
        Ok(Self { count, dimensions, blocks })
    }

    /// The `k` embeddings at the least angle to the query, nearest first. Only they leave the device.
    async fn search(&self, query: &[f32], k: usize) -> Result<Vec<usize>> {
        assert_eq!(query.len(), self.dimensions, "the query has other dimensions than the index");
        let mut scores = self.blocks.device().zeros(self.count).await?;
        similarity(query, &self.blocks, &mut scores).await?;
        let (_scores, positions) = ops::top_k(&scores, k).await?;
        positions.into_vec().await
    }
}

/// Stands in for a model's output.
fn random(rng: &mut Rng, len: usize) -> Vec<f32> {
    (0..len).map(|_| rng.f32() - 0.5).collect()
}

#[tokio::main]
async fn main() -> Result<()> {
    let (count, dimensions, wanted) = (200_000, 384, 123_456);
    let rng = &mut Rng::with_seed(1);
    let embeddings = random(rng, count * dimensions);
    let original = &embeddings[wanted * dimensions..][..dimensions];
    let query: Vec<_> =
        original.iter().zip(random(rng, dimensions)).map(|(x, noise)| x + noise).collect();

    let index = Index::new(&Device::open_default().await?, embeddings, dimensions).await?;
    let start = Instant::now();
    let nearest = index.search(&query, 5).await?;
    println!("searched {count} embeddings of {dimensions} dimensions in {:.2?}", start.elapsed());
    println!("nearest to a noisy copy of number {wanted}: {nearest:?}");
    Ok(())
}

#[tokio::test]
async fn it_finds_what_a_plain_search_finds() -> Result<()> {
    let (count, dimensions) = (3001, 21);
    let rng = &mut Rng::with_seed(2);
    let (mut embeddings, query) = (random(rng, count * dimensions), random(rng, dimensions));
    // An embedding of length zero has no direction, and must not be found.
    embeddings[..dimensions].fill(0.0);

    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| f64::from(a * b)).sum::<f64>();
    let scores: Vec<_> =
        embeddings.chunks(dimensions).map(|e| dot(e, &query) / dot(e, e).sqrt()).collect();
    let mut expected = Vec::from_iter(1..count);
    expected.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));

    let index = Index::new(&Device::open_default().await?, embeddings, dimensions).await?;
    assert_eq!(index.search(&query, 10).await?, expected[..10]);
    Ok(())
}
