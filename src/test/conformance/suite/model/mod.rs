//! Random programs on three devices give what a sequential model gives: values, poison and errors.
//!
//! A seed fixes the program, apart from the steps that race the device on purpose. There the
//! model accepts either side of the race, and follows the one that it sees.

mod draw;
mod driver;
mod graphs;
mod operation;
mod program;
mod shadow;
mod span;
mod store;

use std::sync::{Arc, Mutex};

use outboard::{Device, Result};

use super::crates::*;
use super::harness::{Opener, is_present, number_in, watched};
use program::Setting;

const DEFAULT_SEEDS: u64 = 64;

/// So many seeds in a row share their devices, and the last of them closes or drops those,
/// with work pending.
const BATCH: u64 = 8;

fn setting(seed: u64) -> Setting {
    let mut random = fastrand::Rng::with_seed(seed / BATCH);
    let (buffers, mirrors, is_tight) =
        [(3, 0, false), (2, 2, false), (2, 4, true), (0, 4, true)][(seed / BATCH % 4) as usize];
    // The larger span several tiles, and the largest are fused unasked.
    let grain = match seed / BATCH {
        batch if batch % 257 == 256 => 1 << 16,
        batch if batch % 7 == 6 => random.usize(200..700),
        _ => 1,
    };
    Setting { grain, buffers, mirrors, is_tight }
}

async fn open_devices(opener: &Opener, seed: u64) -> Result<Vec<Device>> {
    let (batch, setting, emu) = ((seed / BATCH) as usize, setting(seed), Opener::emu());
    let mut options = format!("queue={}", [100, 1, 8, 3, 100][batch % 5]);
    if setting.is_tight {
        options += &format!("&memory={}", setting.tight_memory());
    }
    let opener =
        &if opener.is_simulated() { opener.with(&format!("seed={seed}")) } else { opener.clone() };
    let openers = if batch % 3 == 0 { [opener; 3] } else { [opener, &emu, opener] };
    let mut devices = Vec::new();
    for opener in openers {
        devices.push(opener.with(&options).open().await?);
    }
    Ok(devices)
}

#[test]
fn random_programs_match_a_sequential_model() {
    let replayed = number_in("OUTBOARD_SEED");
    let all = 0..number_in("OUTBOARD_SEEDS").unwrap_or(DEFAULT_SEEDS);
    for opener in Opener::under_test().into_iter().filter(is_present) {
        let kept = Arc::new(Mutex::new(None));
        for seed in replayed.map_or(all.clone(), |seed| seed..seed + 1) {
            let (opener, kept) = (opener.clone(), kept.clone());
            watched(&format!(" on `{opener}` with OUTBOARD_SEED={seed}"), move || async move {
                let open = kept.lock().unwrap().take();
                let devices = match open {
                    Some(devices) => devices,
                    None => open_devices(&opener, seed).await?,
                };
                let keeps_devices = seed % BATCH != BATCH - 1;
                // A simulated device belongs to one seed.
                let is_reused = keeps_devices && !opener.is_simulated();
                *kept.lock().unwrap() = is_reused.then(|| devices.clone());
                program::run(seed, setting(seed), devices, keeps_devices).await
            });
        }
    }
}
