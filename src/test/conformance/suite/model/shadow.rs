//! The sequential model: what the rules say that each operation does, one after another.

use outboard::ErrorKind::{self, Busy, Dependency, InvalidArgument, Panicked, Poisoned};

use super::span::Span;

/// An element that may be read. `None` is whatever a failure left before `clear_poison`.
pub type Value = Option<u32>;

/// An element, and whether it is poisoned.
type Cell = (Value, bool);

/// One operation, as far as the rules care.
#[derive(Default)]
pub struct Effect {
    /// Poison in any of these fails it.
    pub reads: Vec<Span>,
    /// What the nodes of a replay read. Poison there fails only some of them.
    pub shares: Vec<Span>,
    /// Each with what it leaves there, if it runs.
    pub writes: Vec<(Span, Vec<Cell>)>,
    /// What the host is to be given for itself, which no mapping may share.
    pub claims: Option<Span>,
    pub result: Vec<Value>,
    pub is_invalid: bool,
    pub loses_dependency: bool,
    /// How it may fail once it runs: a panic, or the failure of any node of a replay.
    pub failures: Vec<ErrorKind>,
    /// The refusals that the model cannot foresee, and follows if it sees one.
    pub may_be_refused: Vec<ErrorKind>,
    /// Such work is no device's to report.
    pub may_run_on_the_host: bool,
}

impl Effect {
    pub fn writing(span: &Span, values: Vec<Value>) -> Self {
        let cells = values.into_iter().map(|value| (value, false)).collect();
        Self { writes: vec![(span.clone(), cells)], ..Self::default() }
    }

    pub fn panicking(mut self) -> Self {
        self.writes.iter_mut().for_each(|(_, cells)| cells.fill((None, true)));
        Self { failures: vec![Panicked], ..self }
    }

    pub fn written(&self) -> impl Iterator<Item = &Span> + Clone {
        self.writes.iter().map(|(span, _)| span)
    }
}

/// Where several kinds apply, the rules leave open which is reported.
#[derive(Clone, Debug)]
pub enum Verdict {
    Succeeds,
    Refused(Vec<ErrorKind>),
    NeverRuns(Vec<ErrorKind>),
    Fails(Vec<ErrorKind>),
}

#[derive(Clone, Default)]
pub struct Shadow {
    /// Every buffer and mirror that there has been.
    stores: Vec<Vec<Cell>>,
    /// Live mappings, and whether each is mutable.
    pub mappings: Vec<(Span, bool)>,
}

impl Shadow {
    pub fn add_store(&mut self, values: &[u32]) -> usize {
        self.stores.push(values.iter().map(|value| (Some(*value), false)).collect());
        self.stores.len() - 1
    }

    fn cells(&self, span: &Span) -> Vec<Cell> {
        span.indexes().into_iter().map(|index| self.stores[span.store][index]).collect()
    }

    fn change(&mut self, span: &Span, mut change: impl FnMut(usize, &mut Cell)) {
        let cells = &mut self.stores[span.store];
        span.indexes()
            .into_iter()
            .enumerate()
            .for_each(|(at, index)| change(at, &mut cells[index]));
    }

    pub fn values(&self, span: &Span) -> Vec<Value> {
        self.cells(span).into_iter().map(|(value, _)| value).collect()
    }

    pub fn reading(&self, span: &Span) -> Effect {
        Effect { result: self.values(span), reads: vec![span.clone()], ..Effect::default() }
    }

    /// One element of the span that is not poisoned.
    pub fn healthy_element(&self, span: &Span) -> Option<Span> {
        let index = span.indexes().into_iter().find(|index| !self.stores[span.store][*index].1)?;
        Some(Span::new(span.store, index..index + 1))
    }

    /// The effect of submitting the nodes one by one, as a single operation.
    pub fn replaying<'a, Node: 'a>(
        &self,
        nodes: impl Iterator<Item = &'a Node>,
        effect_of: impl Fn(&Node, &Self) -> Effect,
    ) -> Effect {
        let mut after = Self { mappings: Vec::new(), ..self.clone() };
        let (mut whole, mut written) = (Effect::default(), Vec::new());
        for node in nodes {
            let effect = effect_of(node, &after);
            whole.failures.extend(after.play(&effect, true).kinds());
            whole.may_run_on_the_host |= effect.may_run_on_the_host;
            written.extend(effect.written().cloned());
            whole.shares.extend(effect.reads);
        }
        whole.writes = written.into_iter().map(|span| (span.clone(), after.cells(&span))).collect();
        whole
    }

    pub fn verdict(&self, effect: &Effect) -> Verdict {
        let exclusive = effect.written().chain(&effect.claims);
        let shared = effect.reads.iter().chain(&effect.shares);
        let conflicts = |(mapped, is_mutable): &(Span, bool)| {
            exclusive.clone().any(|span| span.overlaps(mapped))
                || (*is_mutable && shared.clone().any(|span| span.overlaps(mapped)))
        };
        let is_busy = self.mappings.iter().any(conflicts);
        let reads_poison = effect.reads.iter().flat_map(|it| self.cells(it)).any(|cell| cell.1);
        let kinds = |pairs: [(bool, ErrorKind); 2]| {
            pairs.into_iter().filter_map(|(applies, kind)| applies.then_some(kind)).collect()
        };
        if effect.is_invalid || is_busy {
            Verdict::Refused(kinds([(effect.is_invalid, InvalidArgument), (is_busy, Busy)]))
        } else if effect.loses_dependency || reads_poison {
            let causes = [(effect.loses_dependency, Dependency), (reads_poison, Poisoned)];
            Verdict::NeverRuns(kinds(causes))
        } else if !effect.failures.is_empty() {
            Verdict::Fails(effect.failures.clone())
        } else {
            Verdict::Succeeds
        }
    }

    /// Plays an operation that was not called off, and returns its verdict.
    pub fn play(&mut self, effect: &Effect, is_signalled: bool) -> Verdict {
        let verdict = self.verdict(effect);
        match verdict {
            Verdict::Succeeds | Verdict::Fails(_) => {
                for (span, cells) in &effect.writes {
                    self.change(span, |at, cell| *cell = cells[at]);
                }
            }
            Verdict::Refused(_) if !is_signalled => {}
            _ => self.poison(effect),
        }
        verdict
    }

    pub fn fill(&mut self, span: &Span, value: u32) {
        self.change(span, |_, cell| *cell = (Some(value), false));
    }

    pub fn poison(&mut self, effect: &Effect) {
        effect.written().for_each(|span| self.change(span, |_, cell| *cell = (None, true)));
    }

    pub fn clear_poison(&mut self, span: &Span) {
        self.change(span, |_, cell| cell.1 = false);
    }
}

impl Verdict {
    pub fn kinds(&self) -> &[ErrorKind] {
        match self {
            Self::Succeeds => &[],
            Self::Refused(kinds) | Self::NeverRuns(kinds) | Self::Fails(kinds) => kinds,
        }
    }

    #[track_caller]
    pub fn check(&self, expected: &[Value], outcome: outboard::Result<Vec<u32>>) {
        match (self, outcome) {
            (Self::Succeeds, Ok(values)) => {
                assert_eq!(values.len(), expected.len());
                for (index, (value, expected)) in values.into_iter().zip(expected).enumerate() {
                    assert_eq!(
                        value,
                        expected.unwrap_or(value),
                        "element {index} is not the model's"
                    );
                }
            }
            (_, Ok(_)) => panic!("the model says {self:?}, but it succeeded"),
            (_, Err(error)) => {
                assert!(
                    self.kinds().contains(&error.kind()),
                    "the model says {self:?}, not {error:?}"
                )
            }
        }
    }
}
