//! Every shape of signature that `#[offload]` accepts compiles without a warning, and runs.

#![forbid(unsafe_code)]
#![allow(clippy::needless_borrows_for_generic_args, reason = "borrowing is what is tested")]

use std::collections::HashMap;
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Barrier};

use bytes::Bytes;
use outboard::{
    Device, ErrorKind, Item, Offload, Result, Rows, RowsMut, Scatter, Signal, Tally, offload,
};

#[offload]
fn total(numbers: &[u8]) -> u64 {
    numbers.iter().map(|&n| u64::from(n)).sum()
}

#[tokio::test]
async fn a_slice_parameter_takes_every_kind_of_data() -> Result<()> {
    let device = Device::open("emu").await?;
    let mut buffer = device.upload([1u8, 2, 3]).await?;
    let vec = vec![1, 2, 3];
    let sums = [
        total(&[1, 2, 3]).await?,
        total(b"\x01\x02\x03").await?,
        total(&vec).await?,
        total(&vec[..]).await?,
        total(vec.clone()).await?,
        total(Arc::<[u8]>::from(&vec[..])).await?,
        total(Bytes::from_static(&[1, 2, 3])).await?,
        total(&buffer).await?,
        total(buffer.slice(..)).await?,
        total(&buffer.slice_mut(..)).await?,
        total(buffer).await?,
    ];
    assert_eq!(sums, [6; 11]);
    Ok(())
}

#[tokio::test]
async fn tasks_take_values_text_patterns_and_shared_state() -> Result<()> {
    struct Local(u32);

    #[offload]
    fn mixed(
        Local(base): Local,
        word: &str,
        table: &HashMap<String, u32>,
        r#type: &'static str,
    ) -> String {
        format!("{type}{}", base + table[word])
    }

    let table = Arc::new(HashMap::from([("two".to_owned(), 2)]));
    assert_eq!(mixed(Local(40), "two", &table, "n=").await?, "n=42");
    assert_eq!(mixed(Local(1), String::from("two"), table.clone(), "").await?, "3");
    assert_eq!(mixed::local(Local(0), "two", &table, ""), "2");
    assert_eq!(Arc::strong_count(&table), 1, "arguments are dropped before the result is seen");
    Ok(())
}

#[tokio::test]
async fn readers_of_a_resident_run_together() -> Result<()> {
    #[offload]
    fn place() -> Barrier {
        Barrier::new(2)
    }

    #[offload]
    fn meet(place: &Barrier) -> bool {
        place.wait().is_leader()
    }

    let place = place().on(Device::open("emu?cores=2").await?).keep().await?;
    let (first, second) = futures::try_join!(meet(&place), meet(&place))?;
    assert_ne!(first, second);
    Ok(())
}

#[tokio::test]
async fn generic_functions_need_no_extra_bounds() -> Result<()> {
    #[offload]
    fn sort<T: Ord>(values: &mut [T]) {
        values.sort();
    }

    #[offload]
    fn apply<F, R, const N: usize>(function: F) -> R
    where
        F: FnOnce(usize) -> R,
    {
        function(N)
    }

    let mut values = [3, 1, 2];
    let borrowed = &mut values;
    sort(borrowed).await?;
    sort(borrowed).await?;
    assert_eq!(values, [1, 2, 3]);
    assert_eq!(apply::<_, _, 21>(|n| n * 2).await?, 42);
    Ok(())
}

#[tokio::test]
async fn a_task_that_returns_err_gives_it_to_its_caller_and_poisons_its_output() -> Result<()> {
    #[offload]
    fn parse(text: &str, #[out] number: &mut [u32]) -> std::io::Result<()> {
        number[0] = text.parse().map_err(std::io::Error::other)?;
        Ok(())
    }

    let device = Device::open("emu").await?;
    let mut number = device.zeros::<u32>(1).await?;
    assert!(parse("x", &mut number).await?.is_err());
    let poisoned = number.read().await.unwrap_err();
    assert_eq!(poisoned.kind(), ErrorKind::Poisoned);
    assert!(poisoned.to_string().contains("invalid digit"), "{poisoned}");
    parse("7", &mut number).await?.unwrap();
    assert_eq!(number.read().await?, [7]);
    Ok(())
}

#[tokio::test]
async fn parallel_gathers_values_of_any_type_in_order() -> Result<()> {
    #[offload(parallel)]
    fn greet(at: Item, name: &String, suffix: String, #[shared] prefix: &str) -> String {
        format!("{prefix}{name}{suffix}{}", at.index)
    }

    let names: Vec<String> = (0..1000).map(|n| n.to_string()).collect();
    let greetings = greet(names, "!".to_owned(), Arc::<str>::from("hi ")).await?;
    assert!(greetings.iter().enumerate().all(|(n, text)| *text == format!("hi {n}!{n}")));
    assert_eq!(greetings.len(), 1000);
    Ok(())
}

#[tokio::test]
async fn parallel_reduces_in_item_order() -> Result<()> {
    fn concatenate(left: String, right: String) -> String {
        left + &right
    }

    #[offload(parallel, reduce = concatenate, identity = String::new())]
    fn spell(at: Item) -> String {
        format!("{},{},{};", at.x, at.y, at.z)
    }

    #[offload(parallel, reduce = min)]
    fn least(x: &f64) -> f64 {
        *x
    }

    let grid = [17, 13, 11];
    let expected: String =
        (0..17 * 13 * 11).map(|index| spell::local(Item::new(index, grid))).collect();
    assert_eq!(spell().grid(grid).await?, expected);
    assert_eq!(least(&[3.0, f64::NAN, -2.0]).await?, -2.0);
    assert_eq!(least(Vec::new()).await?, f64::INFINITY);
    Ok(())
}

#[tokio::test]
async fn parallel_takes_chunks_rows_and_atomics() -> Result<()> {
    #[offload(parallel)]
    fn spread(
        pixel: &[u8; 3],
        #[row] weights: &[u8],
        #[out]
        #[row]
        out: &mut [u32],
        count: &[AtomicU32],
    ) {
        out[1] += pixel.iter().zip(weights).map(|(p, w)| u32::from(p * w)).sum::<u32>();
        count[0].fetch_add(1, Ordering::Relaxed);
    }

    let (mut out, mut count) = (vec![9; 4], [0]);
    let weights = Rows::new(vec![1, 1, 1, 0, 0, 2], 3);
    spread(&[1u8, 2, 3, 4, 5, 6], weights, RowsMut::new(&mut out, 2), &mut count).await?;
    assert_eq!((out, count), (vec![0, 6, 0, 12], [2]));
    Ok(())
}

#[tokio::test]
async fn a_library_can_name_the_crate() -> Result<()> {
    mod library {
        pub use outboard as engine;
    }

    #[offload(crate = library::engine)]
    fn one() -> u8 {
        1
    }

    assert_eq!(tokio::spawn(one()).await.unwrap()?, 1);
    Ok(())
}

#[tokio::test]
async fn everyday_signatures_need_no_ceremony() -> Result<()> {
    #[offload]
    fn parts(path: &Path, #[allow(unused_variables)] unused: u8) -> usize {
        path.components().count()
    }

    #[offload]
    fn up_to(end: u32) -> impl Iterator<Item = u32> + Send {
        0..end
    }

    #[offload(parallel, reduce = sum)]
    fn widen(x: &u64) -> u128 {
        (*x).into()
    }

    assert_eq!(parts(Path::new("a/b"), 0).await?, 2);
    assert_eq!(widen(vec![u64::MAX; 2]).await?, 2 * u128::from(u64::MAX));
    let mut signal = up_to(4).signal();
    futures::select! { numbers = signal => assert_eq!(numbers?.sum::<u32>(), 6) }
    Ok(())
}

#[test]
fn the_futures_cross_threads() {
    fn is_send<T: Send>() {}
    fn is_shareable<T: Send + Sync + 'static>() {}
    is_send::<Offload<'_, std::cell::Cell<u8>>>();
    is_shareable::<Signal<std::cell::Cell<u8>>>();
    is_shareable::<(outboard::Error, outboard::Event, outboard::Buffer<u8>, outboard::Mapped<u8>)>(
    );
    assert_eq!(futures::executor::block_on(total(&[1, 2])).unwrap(), 3);
}

#[tokio::test]
async fn parallel_scatters_and_tallies() -> Result<()> {
    #[offload(parallel)]
    fn count(at: Item, last_digits: Tally<u32>, reversed: Scatter<u64>) {
        last_digits.add(at.index % 10, 1);
        reversed.set(reversed.len() - 1 - at.index, at.index as u64);
    }

    let (mut digits, mut reversed) = ([1; 10], vec![0; 100_000]);
    count(&mut digits, &mut reversed).grid(100_000).await?;
    assert_eq!(digits, [10_001; 10]);
    assert!(reversed.into_iter().eq((0..100_000).rev()));
    Ok(())
}

fn joined<T>(mut earlier: Vec<T>, later: Vec<T>) -> Vec<T> {
    earlier.extend(later);
    earlier
}

#[offload(parallel, reduce = joined, identity = Vec::new())]
fn matching<T: Clone + PartialEq>(#[fold] found: &mut Vec<(usize, T)>, at: Item, x: &T, like: T) {
    if *x == like {
        found.push((at.index, x.clone()));
    }
}

#[offload(parallel, reduce = sum)]
fn harmonic(at: Item, #[fold] (total, count): &mut (f32, usize)) {
    assert!(at.index != 200_000, "too far");
    *total += 1.0 / (at.index + 1) as f32;
    *count += 1;
}

#[tokio::test]
async fn a_fold_keeps_item_order_and_its_bits_on_any_cores() -> Result<()> {
    let [one, four] = [Device::open("emu?cores=1").await?, Device::open("emu?cores=4").await?];
    let pool = outboard::Pool::new([one.clone(), four.clone()])?;
    for len in [0, 1, 33, 100_003] {
        let digits: Vec<_> = (0..len).map(|i| (i % 7) as u8).collect();
        let expected: Vec<_> = (0..len).step_by(7).map(|i| (i, 0)).collect();
        assert_eq!(matching(&digits, 0).on(&four).await?, expected);
        let alone = harmonic().grid(len).on(&one).await?;
        assert_eq!(alone.1, len);
        assert_eq!(harmonic().grid(len).on(&four).await?, alone);
        assert_eq!(harmonic().grid(len).on(&pool).await?, alone);
    }
    let error = harmonic().grid(300_000).on(&four).await.unwrap_err().to_string();
    assert!(error.contains("too far") && error.contains("200000"), "{error}");
    Ok(())
}

/// Closes its channel once the last of its clones is dropped.
type Token = futures::channel::mpsc::UnboundedSender<()>;

fn joined_unless_long(all: Vec<Token>, more: Vec<Token>) -> Vec<Token> {
    assert!(all.len() < 500, "too long");
    joined(all, more)
}

#[offload(parallel, reduce = joined_unless_long, identity = Vec::new())]
fn hoard(#[fold] all: &mut Vec<Token>, at: Item, token: Token, last: usize) {
    assert!(at.index <= last, "too far");
    all.push(token);
}

#[tokio::test]
async fn a_fold_that_panics_drops_its_accumulators() -> Result<()> {
    let [one, four] = [Device::open("emu?cores=1").await?, Device::open("emu?cores=4").await?];
    let pool = outboard::Pool::new([one, four.clone()])?;
    for (last, message) in [(300, "too far"), (usize::MAX, "too long")] {
        for is_pooled in [false, true] {
            let (token, mut closed) = futures::channel::mpsc::unbounded();
            let call = hoard(token, last).grid(1000);
            let error = if is_pooled { call.on(&pool) } else { call.on(&four) }.await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Panicked);
            assert!(error.to_string().contains(message), "{error}");
            assert_eq!(futures::StreamExt::next(&mut closed).await, None);
        }
    }
    Ok(())
}
