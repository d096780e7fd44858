//! Every reduction follows the one tree.

use outboard::{Element, Item, Result, offload};

use crate::support::{Random, devices};

/// The tree as the book gives it.
pub fn tree<T: Copy>(mut values: Vec<T>, identity: T, combine: impl Fn(T, T) -> T) -> T {
    values.resize((values.len() + 1).next_power_of_two(), identity);
    while values.len() > 1 {
        values = values.chunks(2).map(|pair| combine(pair[0], pair[1])).collect();
    }
    values[0]
}

#[offload(kernel, reduce = sum)]
pub fn dot(x: &f32, y: &f32) -> f32 {
    x * y
}

#[offload(kernel, reduce = sum)]
fn moments(at: Item, x: &f32) -> (f64, [u64; 2]) {
    (*x as f64 / (at.x + 1) as f64, [at.y as u64, 1])
}

#[tokio::test]
async fn a_float_sum_has_the_bits_of_the_tree() -> Result<()> {
    let devices = devices().await?;
    for len in [0, 1, 2, 5, 64, 65, 1023, 1025, 4096, 9001, 70_001] {
        let (x, y) = (Random(1).fractions(len), Random(2).fractions(len));
        let expected = tree(x.iter().zip(&y).map(|(x, y)| x * y).collect(), 0.0, |a, b| a + b);
        for device in &devices {
            assert_eq!(
                dot(&x, &y).on(device).await?.to_bits(),
                expected.to_bits(),
                "{len} on {device:?}"
            );
        }
    }
    Ok(())
}

#[tokio::test]
async fn the_tree_ignores_the_shape_of_the_grid() -> Result<()> {
    let (width, height) = (37, 51);
    let x = Random(1).fractions(width * height);
    let terms = x.iter().enumerate().map(|(i, &x)| f64::from(x) / (i % width + 1) as f64);
    let expected = (tree(terms.collect(), 0.0, |a, b| a + b), [37 * (50 * 51 / 2), 37 * 51]);
    for device in devices().await? {
        assert_eq!(moments(&x).grid([width, height]).on(&device).await?, expected);
    }
    Ok(())
}

#[offload(kernel, reduce = min)]
fn least(x: &f32) -> (f32, i8, bool) {
    (*x, *x as i8, *x != 3.0)
}

#[offload(kernel, reduce = max)]
fn greatest(x: &f32) -> f32 {
    *x
}

#[tokio::test]
async fn min_and_max_skip_nan_and_have_identities() -> Result<()> {
    let mut x: Vec<_> = (2..200).map(|i| i as f32).collect();
    x[77] = f32::NAN;
    for device in devices().await? {
        assert_eq!(least(&x).on(&device).await?, (2.0, 0, false));
        assert_eq!(greatest(&x).on(&device).await?, 199.0);
        assert_eq!(least(&x[..0]).on(&device).await?, (f32::INFINITY, i8::MAX, true));
        assert_eq!(greatest(&x[..0]).on(&device).await?, f32::NEG_INFINITY);
    }
    Ok(())
}

#[derive(Clone, Copy, Debug, PartialEq, Element)]
struct Best {
    score: f32,
    index: usize,
}

#[offload(helper)]
fn better(a: Best, b: Best) -> Best {
    if b.score > a.score { b } else { a }
}

#[offload(kernel, reduce = better, identity = Best { score: f32::NEG_INFINITY, index: usize::MAX })]
fn arg_max(at: Item, score: &f32) -> Best {
    Best { score: *score, index: at.index }
}

/// Of the maps `x -> a * x + b`, which do not commute.
#[offload(helper)]
fn compose(f: [u32; 2], g: [u32; 2]) -> [u32; 2] {
    [f[0] * g[0], f[1] * g[0] + g[1]]
}

#[offload(kernel, reduce = compose, identity = [1, 0])]
fn chain(x: &u32) -> [u32; 2] {
    [x | 1, *x]
}

#[tokio::test]
async fn a_custom_reduction_keeps_the_order_of_the_items() -> Result<()> {
    let mut scores = Random(1).fractions(5000);
    (scores[1234], scores[1301], scores[4000]) = (2.0, 2.0, 2.0);
    let numbers = Random(2).samples::<u32>(5000);
    let chained = numbers.iter().map(chain::local).fold([1, 0], compose);
    for device in devices().await? {
        assert_eq!(arg_max(&scores).on(&device).await?, Best { score: 2.0, index: 1234 });
        assert_eq!(chain(&numbers).on(&device).await?, chained);
    }
    Ok(())
}

/// Neither associative nor commutative, so that only the one tree gives its result.
#[offload(helper)]
fn tangle(a: Mixed, b: Mixed) -> Mixed {
    if a.3 && b.3 {
        (a.0 * 0.75 - b.0, a.1 * 31 + (b.1 ^ b.1 >> 7), a.2 * 3 - b.2, true)
    } else if a.3 {
        a
    } else {
        b
    }
}

type Mixed = (f64, u64, i8, bool);

#[offload(kernel, reduce = tangle, identity = (0.0, 0, 0, false))]
fn tangled(x: &u32) -> Mixed {
    (*x as f64, *x as u64 * 0x1_0001_0001, *x as i8, true)
}

#[tokio::test]
async fn scalars_of_every_size_follow_the_tree_together() -> Result<()> {
    let devices = devices().await?;
    for len in [1, 16, 17, 33, 64, 100, 129, 513, 1024, 2049, 20_011] {
        let x = Random(3).samples::<u32>(len);
        let expected = tree(x.iter().map(tangled::local).collect(), (0.0, 0, 0, false), tangle);
        for device in &devices {
            assert_eq!(tangled(&x).on(device).await?, expected, "{len} on {device:?}");
        }
    }
    Ok(())
}

#[offload(helper)]
fn add_within_limit(a: u32, b: u32) -> u32 {
    assert!(a + b < 100, "{a} and {b} are too much");
    a + b
}

#[offload(kernel, reduce = add_within_limit, identity = 0)]
fn limited_sum(x: &u32) -> u32 {
    *x
}

#[tokio::test]
async fn a_fold_that_fails_says_why() -> Result<()> {
    let mut x = vec![0; 5000];
    (x[1234], x[1237]) = (60, 70);
    for device in devices().await? {
        let error = limited_sum(&x).on(&device).await.unwrap_err().to_string();
        assert!(error.contains("60 and 70 are too much"), "{error} on {device:?}");
    }
    Ok(())
}

#[offload(parallel, reduce = sum)]
fn total_in_plain_rust(at: Item, x: &f64) -> f64 {
    x + (at.y * at.width + at.x) as f64
}

#[tokio::test]
async fn a_parallel_sum_of_floats_takes_each_item_once() -> Result<()> {
    for grid @ [width, height] in [[8191, 1], [8192, 1], [2731, 3], [33, 1001]] {
        let len = width * height;
        let total = total_in_plain_rust(vec![1.0; len]).grid(grid).await?;
        assert_eq!(total, (len * (len + 1) / 2) as f64);
    }
    Ok(())
}

fn later(a: f32, b: f32) -> f32 {
    if b == 0.0 { a } else { b }
}

#[offload(parallel, reduce = later, identity = 0.0)]
fn last_mark(x: &f32) -> f32 {
    assert!(*x >= 0.0);
    *x
}

#[tokio::test]
async fn a_parallel_fold_of_floats_keeps_their_order_and_blames_the_lowest() -> Result<()> {
    for last in [17, 31, 32, 9000] {
        let mut marks: Vec<_> = (0..9001).map(|i| if i <= last { i as f32 } else { 0.0 }).collect();
        assert_eq!(last_mark(&marks).await?, last as f32);
        marks[last..].fill(-1.0);
        let text = last_mark(&marks).await.unwrap_err().to_string();
        assert!(text.contains(&format!("item {last}")), "{text}");
    }
    Ok(())
}
