//! The stopwatch.

use std::time::{Duration, Instant};

/// Times repetitions of some work: one to warm up, then as many as fit in a time budget.
///
/// Whatever lies between [`end`](Self::end) and the next [`begin`](Self::begin) is not timed.
pub struct Laps {
    least: usize,
    budget: Duration,
    /// Unset until the warm-up lap has ended.
    deadline: Option<Instant>,
    began: Instant,
    seconds: Vec<f64>,
}

impl Default for Laps {
    fn default() -> Self {
        Self::at_least(3, Duration::from_millis(60))
    }
}

impl Laps {
    /// Goes on until there are `least` laps and `budget` has passed.
    pub fn at_least(least: usize, budget: Duration) -> Self {
        Self { least, budget, deadline: None, began: Instant::now(), seconds: Vec::new() }
    }

    /// Starts a lap, or returns `false` when there are enough.
    pub fn begin(&mut self) -> bool {
        self.began = Instant::now();
        self.seconds.len() < self.least || self.deadline.is_none_or(|end| self.began < end)
    }

    /// Ends the lap.
    pub fn end(&mut self) {
        let now = Instant::now();
        match self.deadline {
            Some(_) => self.seconds.push((now - self.began).as_secs_f64()),
            None => self.deadline = Some(now + self.budget),
        }
    }

    /// The median lap, in seconds.
    pub fn median(self) -> f64 {
        quantile(self.seconds, 0.5)
    }

    /// The 99th percentile, in seconds.
    pub fn p99(self) -> f64 {
        quantile(self.seconds, 0.99)
    }

    /// The median seconds that `work` takes.
    pub fn time(mut work: impl FnMut()) -> f64 {
        let mut laps = Self::default();
        while laps.begin() {
            work();
            laps.end();
        }
        laps.median()
    }
}

/// The value `fraction` of the way through `values` in order, interpolated between neighbours.
pub fn quantile(mut values: Vec<f64>, fraction: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    let place = (values.len() - 1) as f64 * fraction;
    let (below, above) = (values[place.floor() as usize], values[place.ceil() as usize]);
    below + (above - below) * place.fract()
}
