//! Which bytes of a buffer are poisoned, and by what (rule 5).
//!
//! A strided transfer leaves its lattice as a layer over all that it spans, so that poisoning or
//! healing a column does not take an entry for each row.

use std::ops::Range;
use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::Lattice;
use super::range_map::RangeMap;
use crate::{Error, ErrorKind, Result};

/// A range with more than this is cut up into plain entries.
const MOST_LAYERS: usize = 8;

#[derive(Clone)]
struct Layer {
    /// `None` for every byte.
    runs: Option<Arc<Lattice>>,
    /// `None` if it heals.
    cause: Option<Error>,
}

impl Layer {
    fn is_of(&self, lattice: &Lattice) -> bool {
        self.runs.as_ref().is_some_and(|runs| runs.has_bytes_of(lattice))
    }

    fn may_poison(&self, lattice: &Lattice, range: &Range<usize>) -> bool {
        self.cause.is_some()
            && self.runs.as_ref().is_none_or(|it| it.overlaps(lattice, range.clone()))
    }
}

/// The oldest first. A byte has the first cause since it was last healed.
type Layers = SmallVec<[Layer; 1]>;

/// The poisoned parts of `range`, in order.
fn resolve(layers: &Layers, range: Range<usize>) -> impl Iterator<Item = (Range<usize>, &Error)> {
    let mut at = range.start;
    let next_part = move || {
        let (start, mut end, mut cause) = (at, range.end, None);
        for layer in layers {
            let run = layer.runs.as_ref().map_or(Some(start..end), |runs| runs.run_from(start));
            match run {
                Some(run) if run.start > start => end = end.min(run.start),
                Some(run) => {
                    end = end.min(run.end);
                    cause = layer.cause.as_ref().map(|own| cause.unwrap_or(own));
                }
                None => {}
            }
        }
        at = end;
        (start < end).then_some((start..end, cause))
    };
    std::iter::from_fn(next_part).filter_map(|(part, cause)| Some((part, cause?)))
}

/// In each method, a lattice narrows the range to its runs.
#[derive(Default)]
pub(super) struct Poison(RangeMap<Layers>);

impl Poison {
    /// It may say no when several windows have healed everything between them.
    pub fn is_empty(&self) -> bool {
        self.0.len() == 0
    }

    /// The poisoned parts of `range`, in order.
    pub fn within(&self, range: Range<usize>) -> impl Iterator<Item = (Range<usize>, &Error)> {
        self.0.within(range).flat_map(|(part, layers)| resolve(layers, part))
    }

    pub fn check(&self, range: Range<usize>, lattice: Option<&Lattice>) -> Result<()> {
        let may_meet = |(part, layers): &(Range<usize>, &Layers)| {
            lattice.is_none_or(|lattice| {
                let heals = |layer: &&Layer| layer.cause.is_none() && layer.is_of(lattice);
                layers
                    .iter()
                    .rev()
                    .take_while(|it| !heals(it))
                    .any(|it| it.may_poison(lattice, part))
            })
        };
        let entries = self.0.within(range).filter(may_meet);
        let mut parts = entries.flat_map(|(part, layers)| resolve(layers, part));
        let met = parts.find(|(part, _)| lattice.is_none_or(|it| it.meets(part.clone())));
        met.map_or(Ok(()), |(_, cause)| {
            let message = "reads data that a failed operation was to write";
            Err(Error::new(ErrorKind::Poisoned, message).caused_by(cause))
        })
    }

    /// What is already poisoned keeps its first cause.
    pub fn add(&mut self, range: Range<usize>, lattice: Option<&Arc<Lattice>>, cause: &Error) {
        let layer = Layer { runs: lattice.cloned(), cause: Some(cause.clone()) };
        let mut covered = range.start;
        for (part, mut layers) in self.0.take(range.clone()) {
            self.0.insert(covered..part.start, smallvec![layer.clone()]);
            covered = part.end;
            let is_implied = (layers.iter().rev().take_while(|it| it.cause.is_some()))
                .any(|it| it.runs.is_none() || lattice.is_some_and(|lattice| it.is_of(lattice)));
            layers.extend((!is_implied).then(|| layer.clone()));
            self.put(part, layers);
        }
        self.0.insert(covered..range.end, smallvec![layer]);
    }

    pub fn heal(&mut self, range: Range<usize>, lattice: Option<&Arc<Lattice>>) {
        let taken = self.0.take(range);
        let Some(lattice) = lattice else { return };
        for (part, mut layers) in taken {
            layers.retain(|layer| !layer.is_of(lattice));
            if lattice.meets(part.clone())
                && layers.iter().any(|layer| layer.may_poison(lattice, &part))
            {
                layers.push(Layer { runs: Some(lattice.clone()), cause: None });
            }
            self.put(part, layers);
        }
    }

    fn put(&mut self, range: Range<usize>, layers: Layers) {
        if layers.len() > MOST_LAYERS {
            for (part, cause) in resolve(&layers, range) {
                self.0.insert(part, smallvec![Layer { runs: None, cause: Some(cause.clone()) }]);
            }
        } else if layers.iter().any(|layer| layer.cause.is_some()) {
            self.0.insert(range, layers);
        }
    }
}
