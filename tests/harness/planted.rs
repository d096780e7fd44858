//! Five bugs of the kind that users write. Each passes an ordinary run, is caught by the harness,
//! and fails in the same way when its seed is replayed.

use std::cell::Cell;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use futures::stream::FuturesUnordered;
use futures::{TryStreamExt, try_join};
use outboard::{Device, Event, Result, offload};

use crate::common::{add, assert_mentions, echo, run_apart};

/// Makes three tests of a program: the ordinary run, the one that fails, and the proof of that.
macro_rules! planted {
    ($bug:ident, found by ($($options:tt)*) as $($finding:expr),+) => {
        mod $bug {
            use super::*;

            #[outboard::test]
            async fn passes_an_ordinary_run(device: Device) -> Result<()> {
                $bug(device).await
            }

            #[outboard::test($($options)*)]
            #[ignore = "it fails, as `is_caught_and_replays` checks"]
            async fn explored(device: Device) -> Result<()> {
                $bug(device).await
            }

            #[test]
            fn is_caught_and_replays() {
                assert_caught(concat!("planted::", stringify!($bug), "::explored"), &[$($finding),+]);
            }
        }
    };
}

fn assert_caught(test: &str, findings: &[&str]) {
    let report = |variables: &[_]| {
        let (has_passed, text) = run_apart(test, variables);
        assert!(!has_passed, "the bug was missed:\n{text}");
        let (from, to) = (text.find("\nthe test ").unwrap(), text.find(" cargo test ").unwrap());
        text[from..to].to_owned()
    };
    let found = report(&[]);
    assert_mentions(&found, findings);
    assert_mentions(&found, &["The order of events:", "started"]);
    let (_, seed) = found.rsplit_once("OUTBOARD_SEED=").unwrap();
    assert_eq!(report(&[("OUTBOARD_SEED", seed)]), found);
}

async fn results_assumed_in_order(_: Device) -> Result<()> {
    let results: Vec<_> =
        FuturesUnordered::from_iter([echo(0), echo(1), echo(2)]).try_collect().await?;
    assert_eq!(results, [0, 1, 2]);
    Ok(())
}
planted!(results_assumed_in_order, found by (seeds = 200) as "right: [0, 1, 2]");

async fn missing_after(_: Device) -> Result<()> {
    #[offload]
    fn configure(setting: Arc<AtomicU32>) {
        setting.store(7, Ordering::Relaxed);
    }
    #[offload]
    fn apply(setting: Arc<AtomicU32>) -> u32 {
        setting.load(Ordering::Relaxed)
    }
    let setting = Arc::new(AtomicU32::new(0));
    let configured = configure(setting.clone()).signal();
    // They share no buffer, so only `.after(&configured)` would order them.
    assert_eq!(apply(setting).await?, 7);
    configured.await
}
planted!(missing_after, found by (seeds = 200) as "left: 0", "`configure`", "`apply`");

async fn retry_ignores_poison(device: Device) -> Result<()> {
    let mut balance = device.upload(vec![100]).await?;
    if add(10, &mut balance).await.is_err() {
        // The launch may have done its work before it failed.
        balance.clear_poison().await?;
        add(10, &mut balance).await?;
    }
    assert_eq!(balance.read().await?, [110]);
    Ok(())
}
planted!(retry_ignores_poison, found by (faults) as "left: [120]", "`faults` had `add`");

async fn cycle_of_events(_: Device) -> Result<()> {
    let (left_done, left) = Event::manual();
    let (right_done, right) = Event::manual();
    let left_is_ready = Cell::new(false);
    let left_side = async {
        echo(1).await?;
        left_is_ready.set(true);
        echo(2).after(right).label("left").await.map(|_| left_done.fire())
    };
    let right_side = async {
        echo(3).await?;
        // Whoever is first gives way to the other, but the left side always does.
        let turn = if left_is_ready.get() { Event::all(None::<Event>) } else { left };
        echo(4).after(turn).label("right").await.map(|_| right_done.fire())
    };
    try_join!(left_side, right_side).map(drop)
}
planted!(cycle_of_events, found by (seeds = 200) as "deadlock", "`echo` \"left\"", "`echo` \"right\"", "waits for [1] `Event::manual`", "waits for [2] `Event::manual`");

async fn leak_on_an_error_path(device: Device) -> Result<()> {
    // As when it is handed to C for a while.
    let mut scratch = mem::ManuallyDrop::new(device.zeros::<u32>(256).label("scratch").await?);
    add(1, &mut *scratch).await?;
    drop(mem::ManuallyDrop::into_inner(scratch));
    Ok(())
}
planted!(leak_on_an_error_path, found by (faults) as "leaked", "1024 bytes were made by `zeros` \"scratch\"");
