//! What a run that failed has to say.

use std::any::Any;
use std::fmt::{self, Write};

use super::attempt::{Attempt, Twist};
use crate::Error;
use crate::backend::sim::{Fault, Request, seed_to_replay};

/// Longer lists are cut, unless a seed is being replayed.
const MOST_LINES: usize = 40;

pub(super) enum Failure {
    Setup(String),
    Panic(String),
    Returned(String),
    Leak(Vec<String>),
    Unobserved(Vec<Error>),
    /// How it is stuck, and who waits for what.
    Stuck(String, Vec<String>),
}

impl Failure {
    pub fn panic(payload: &(dyn Any + Send)) -> Self {
        Self::Panic(crate::support::panic_message(payload))
    }
}

impl Attempt {
    pub fn report(&self, failure: &Failure) -> String {
        let most = if matches!(seed_to_replay(), Ok(Some(_))) { usize::MAX } else { MOST_LINES };
        let (headline, details) = match failure {
            Failure::Setup(why) => return why.clone(),
            Failure::Panic(message) => (format!("the test panicked: {message}"), Vec::new()),
            Failure::Returned(error) => {
                (format!("the test returned an error: {error}"), Vec::new())
            }
            Failure::Leak(lines) => ("the test leaked device memory:".to_owned(), lines.clone()),
            Failure::Stuck(how, waits) => (how.clone(), waits.clone()),
            Failure::Unobserved(errors) => (
                "the test left a failure unobserved; await its signal, or `synchronize()`:"
                    .to_owned(),
                errors.iter().map(|error| format!("{error:?}")).collect(),
            ),
        };
        let mut text = headline + "\n";
        self.write_body(&mut text, &details, most).expect("a string takes any text");
        text
    }

    fn write_body(&self, text: &mut String, details: &[String], most: usize) -> fmt::Result {
        details.iter().take(most).try_for_each(|line| writeln!(text, "    {line}"))?;
        if details.len() > most {
            writeln!(text, "    and {} more", details.len() - most)?;
        }
        let machines = self.world.trial().machines;
        if machines.is_empty() {
            return write!(text, "\nIt ran on `{}`{}.", self.spec, self.twist);
        }
        writeln!(text, "\nIt ran on `{}` with seed {}{}.", self.spec, self.seed, self.twist)?;
        let mut steps = Vec::new();
        for (index, machine) in machines.iter().enumerate() {
            steps.extend(machine.steps().into_iter().map(|(place, step)| (place, index + 1, step)));
        }
        steps.sort_by_key(|(place, ..)| *place);
        let cut = steps.len().saturating_sub(most);
        match cut {
            _ if steps.is_empty() => {
                writeln!(text, "The order of events: none reached the device.")?
            }
            0 => writeln!(text, "The order of events:")?,
            _ => writeln!(
                text,
                "The order of events, without the first {cut}, which a replay shows:"
            )?,
        }
        for (_, device, step) in &steps[cut..] {
            let device =
                if machines.len() > 1 { format!("  sim {device:<3}") } else { String::new() };
            writeln!(text, "{device}{step}")?;
        }
        let name = std::thread::current().name().filter(|name| *name != "main").map(str::to_owned);
        write!(
            text,
            "\nTo replay it: OUTBOARD_SEED={} cargo test {}",
            self.seed,
            name.unwrap_or_default()
        )
    }
}

impl fmt::Display for Twist {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => Ok(()),
            Self::Drop { number, of } => {
                write!(f, ", and `cancel` dropped its future at await point {number} of {of}")
            }
            Self::Fault { request, fault, .. } => {
                let what = match (fault, request) {
                    (Fault::Memory, _) => "running out of memory",
                    (Fault::Loss, _) => "losing the device",
                    (Fault::Work, Request::Launch(_)) => "panicking after doing its work",
                    (Fault::Work, _) => "failing",
                };
                match request {
                    Request::Allocation(bytes) => {
                        write!(f, ", and `faults` had an allocation of {bytes} bytes {what}")
                    }
                    Request::Transfer(origin) | Request::Launch(origin) => {
                        write!(f, ", and `faults` had {origin} {what}")
                    }
                }
            }
        }
    }
}
