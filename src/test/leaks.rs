//! The memory that a test leaves in use.

use std::time::{Duration, Instant};

use futures::executor::block_on;

use super::attempt::Attempt;
use super::census::Census;
use crate::mirror;

/// A thread may be about to end, and to drop its buffers. It is given so long if it is the test's
/// own and busy, if it is busy and may be the test's, and in any case.
const FOR_FAMILY: Duration = Duration::from_secs(5);
const FOR_STRANGERS: Duration = Duration::from_secs(1);
const FOR_UNSEEN_THREADS: Duration = Duration::from_millis(20);

const BETWEEN_LOOKS: Duration = Duration::from_millis(2);

impl Attempt {
    /// Describes the memory that stays in use.
    pub fn find_leaks(&self) -> Vec<String> {
        let began = Instant::now();
        while !self.memory_in_use().is_empty() {
            let patience = match Census::take(self.thread, self.world.number) {
                Census { is_family_busy: true, .. } => FOR_FAMILY,
                Census { stranger: Some(_), .. } => FOR_STRANGERS,
                _ => FOR_UNSEEN_THREADS,
            };
            if began.elapsed() > patience {
                // A thread may have ended between the look and the census.
                return self.memory_in_use();
            }
            std::thread::sleep(BETWEEN_LOOKS);
        }
        Vec::new()
    }

    /// Lets pending work finish, and describes the memory that is still in use.
    fn memory_in_use(&self) -> Vec<String> {
        // The copies of a mirror in a `static` are no leak.
        self.witness.devices().iter().for_each(mirror::vacate);
        self.world.drain();
        let mut leaks = Vec::new();
        for device in self.witness.devices() {
            let is_known = block_on(device.run_dry());
            if is_known && device.memory_used() > 0 {
                leaks.push(format!(
                    "{} bytes are still in use on `{}`",
                    device.memory_used(),
                    device.info.spec
                ));
            }
        }
        if !leaks.is_empty() {
            let blocks = self.world.trial().machines.into_iter().flat_map(|it| it.blocks());
            leaks
                .extend(blocks.map(|(bytes, maker)| format!("{bytes} bytes were made by {maker}")));
        }
        let residents = self.witness.residents().into_iter();
        leaks.extend(residents.map(|name| format!("a `Resident<{name}>` was never dropped")));
        leaks
    }
}
