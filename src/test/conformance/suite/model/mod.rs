//! Random programs on two devices give what a sequential model gives: values, poison and errors.
//!
//! A seed fixes the program, apart from the steps that race the device on purpose. There the
//! model accepts either side of the race, and follows the one that it sees.

mod driver;
mod program;
mod shadow;

use std::env;
use std::sync::{Arc, Mutex};

use outboard::{Device, Result};

use super::harness::{Opener, watched};

const DEFAULT_SEEDS: u64 = 128;

/// So many seeds in a row share their devices, and the last of them closes or drops those,
/// with work pending.
const BATCH: u64 = 16;

fn variable(name: &str) -> Option<u64> {
    let text = env::var(name).ok()?;
    Some(text.trim().parse().unwrap_or_else(|_| panic!("{name} must be a number, not {text:?}")))
}

async fn open_pair(opener: &Opener, batch: u64) -> Result<[Device; 2]> {
    let queue = format!("queue={}", [1, 3, 8, 100][batch as usize % 4]);
    let partner = if batch % 8 < 4 { opener } else { &Opener::emu() };
    Ok([opener.with(&queue).open().await?, partner.with(&queue).open().await?])
}

#[test]
fn random_programs_match_a_sequential_model() {
    let replayed = variable("OUTBOARD_SEED");
    let all = 0..variable("OUTBOARD_TEST_SEEDS").unwrap_or(DEFAULT_SEEDS);
    for opener in Opener::under_test() {
        let kept = Arc::new(Mutex::new(None));
        for seed in replayed.map_or(all.clone(), |seed| seed..seed + 1) {
            let (opener, kept) = (opener.clone(), kept.clone());
            watched(&format!(" on `{opener}` with OUTBOARD_SEED={seed}"), move || async move {
                let open = kept.lock().unwrap().take();
                let devices = match open {
                    Some(devices) => devices,
                    None => open_pair(&opener, seed / BATCH).await?,
                };
                let keeps_devices = seed % BATCH != BATCH - 1;
                *kept.lock().unwrap() = keeps_devices.then(|| devices.clone());
                program::run(seed, devices, keeps_devices, replayed.is_some()).await
            });
        }
    }
}
