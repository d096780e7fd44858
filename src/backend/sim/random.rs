//! The source of every choice. It is our own, so that no update of a dependency changes what a
//! seed means.

/// SplitMix64. Seed 0 is the plain schedule, which leaves everything in order.
pub(super) struct Random {
    state: u64,
    /// One step in this many is put off. It varies by seed, since some bugs need one straggler
    /// and others general disorder.
    rarity: u64,
    is_plain: bool,
}

impl Random {
    pub fn new(seed: u64) -> Self {
        let mut random = Self { state: seed, rarity: 0, is_plain: seed == 0 };
        random.rarity = 2 << random.below(3);
        random
    }

    pub fn is_plain(&self) -> bool {
        self.is_plain
    }

    pub fn next(&mut self) -> u64 {
        self.state = self.state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.state ^ (self.state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    /// A number in `0..bound`. The plain schedule always takes 0.
    pub fn below(&mut self, bound: u64) -> u64 {
        if self.is_plain { 0 } else { ((u128::from(self.next()) * u128::from(bound)) >> 64) as u64 }
    }

    /// How far to put a step off: mostly not at all, and at times past `horizon` many times over.
    pub fn delay(&mut self, horizon: u64) -> u64 {
        if self.below(self.rarity) != 1 {
            return self.below(2);
        }
        let stretch = 2 << self.below(6);
        self.below(horizon.saturating_mul(stretch))
    }

    /// How many turns the host's tasks get before a step. With none, they find several done.
    pub fn host_turns(&mut self) -> u8 {
        [1, 1, 1, 0, 0, 0, 2, 4][self.below(8) as usize]
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, last - self.below(last as u64 + 1) as usize);
        }
    }
}

/// The seed of a run's device number `ordinal`. The first has the run's own.
pub(super) fn seed_of_device(seed: u64, ordinal: usize) -> u64 {
    if seed == 0 || ordinal == 0 { seed } else { Random::new(seed ^ (ordinal as u64) << 32).next() }
}

/// The seed that `OUTBOARD_SEED` asks to replay.
pub(crate) fn seed_to_replay() -> Result<Option<u64>, String> {
    number_in("OUTBOARD_SEED")
}

/// The whole number in an environment variable, unless that is unset or blank.
pub(crate) fn number_in(variable: &str) -> Result<Option<u64>, String> {
    let text = std::env::var_os(variable).unwrap_or_default().to_string_lossy().into_owned();
    let refusal = || format!("{variable} must be a whole number, not `{text}`");
    (!text.trim().is_empty()).then(|| parse_number(&text).ok_or_else(refusal)).transpose()
}

pub(super) fn parse_number(text: &str) -> Option<u64> {
    let text = text.trim().replace('_', "");
    text.strip_prefix("0x").map_or_else(|| text.parse(), |hex| u64::from_str_radix(hex, 16)).ok()
}
