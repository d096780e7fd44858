//! The sequential model: what the rules say that each operation does, one after another.

use std::ops::Range;

use outboard::ErrorKind::{self, Busy, Dependency, InvalidArgument, Panicked, Poisoned};

/// An element that may be read. `None` is whatever a failure left before `clear_poison`.
pub type Value = Option<u32>;

#[derive(Clone, Debug, PartialEq)]
pub struct Span {
    pub buffer: usize,
    pub range: Range<usize>,
}

impl Span {
    fn overlaps(&self, other: &Self) -> bool {
        let [a, b] = [&self.range, &other.range];
        self.buffer == other.buffer && a.start.max(b.start) < a.end.min(b.end)
    }
}

/// One operation, as far as the rules care.
#[derive(Debug, Default)]
pub struct Effect {
    pub reads: Vec<Span>,
    /// With what it leaves there on success.
    pub writes: Option<(Span, Vec<Value>)>,
    /// What the host is to be given for itself, which no mapping may share.
    pub claims: Option<Span>,
    pub result: Vec<Value>,
    pub is_invalid: bool,
    pub panics: bool,
    pub loses_dependency: bool,
}

/// Where several kinds apply, the rules leave open which is reported.
#[derive(Clone, Debug)]
pub enum Verdict {
    Succeeds,
    Refused(Vec<ErrorKind>),
    Fails(Vec<ErrorKind>),
}

#[derive(Default)]
pub struct Shadow {
    /// Every buffer that there has been: each element, and whether it is poisoned.
    buffers: Vec<Vec<(Value, bool)>>,
    /// Live mappings, and whether each is mutable.
    pub mappings: Vec<(Span, bool)>,
}

impl Shadow {
    pub fn add_buffer(&mut self, values: &[u32]) -> usize {
        self.buffers.push(values.iter().map(|value| (Some(*value), false)).collect());
        self.buffers.len() - 1
    }

    pub fn values(&self, span: &Span) -> Vec<Value> {
        self.buffers[span.buffer][span.range.clone()].iter().map(|(value, _)| *value).collect()
    }

    /// One element of the span that is not poisoned.
    pub fn healthy_element(&self, span: &Span) -> Option<Span> {
        let index = span.range.clone().find(|index| !self.buffers[span.buffer][*index].1)?;
        Some(Span { buffer: span.buffer, range: index..index + 1 })
    }

    pub fn verdict(&self, effect: &Effect) -> Verdict {
        let exclusive = effect.writes.iter().map(|(span, _)| span).chain(&effect.claims);
        let conflicts = |(mapped, is_mutable): &(Span, bool)| {
            exclusive.clone().any(|span| span.overlaps(mapped))
                || (*is_mutable && effect.reads.iter().any(|span| span.overlaps(mapped)))
        };
        let is_busy = self.mappings.iter().any(conflicts);
        let elements = |span: &Span| &self.buffers[span.buffer][span.range.clone()];
        let reads_poison = effect.reads.iter().flat_map(elements).any(|(_, poisoned)| *poisoned);
        let kinds = |pairs: [(bool, ErrorKind); 2]| {
            pairs.into_iter().filter_map(|(applies, kind)| applies.then_some(kind)).collect()
        };
        if effect.is_invalid || is_busy {
            Verdict::Refused(kinds([(effect.is_invalid, InvalidArgument), (is_busy, Busy)]))
        } else if effect.loses_dependency || reads_poison {
            Verdict::Fails(kinds([(effect.loses_dependency, Dependency), (reads_poison, Poisoned)]))
        } else if effect.panics {
            Verdict::Fails(vec![Panicked])
        } else {
            Verdict::Succeeds
        }
    }

    /// Plays an operation that was not called off, and returns its verdict.
    pub fn play(&mut self, effect: &Effect, is_signalled: bool) -> Verdict {
        let verdict = self.verdict(effect);
        match (&verdict, &effect.writes) {
            (Verdict::Succeeds, Some((span, values))) => self.write(span, values),
            (Verdict::Refused(_), _) if !is_signalled => {}
            _ => self.poison(effect),
        }
        verdict
    }

    pub fn write(&mut self, span: &Span, values: &[Value]) {
        let written: Vec<_> = values.iter().map(|value| (*value, false)).collect();
        self.elements(span).copy_from_slice(&written);
    }

    pub fn poison(&mut self, effect: &Effect) {
        if let Some((span, _)) = &effect.writes {
            self.elements(span).fill((None, true));
        }
    }

    pub fn clear_poison(&mut self, span: &Span) {
        self.elements(span).iter_mut().for_each(|(_, poisoned)| *poisoned = false);
    }

    fn elements(&mut self, span: &Span) -> &mut [(Value, bool)] {
        &mut self.buffers[span.buffer][span.range.clone()]
    }
}

impl Verdict {
    #[track_caller]
    pub fn check(&self, expected: &[Value], outcome: outboard::Result<Vec<u32>>) {
        let agrees = match (self, &outcome) {
            (Self::Succeeds, Ok(values)) => {
                let is_same = |(a, b): (&u32, &Value)| b.is_none_or(|b| *a == b);
                values.len() == expected.len() && values.iter().zip(expected).all(is_same)
            }
            (Self::Refused(kinds) | Self::Fails(kinds), Err(error)) => {
                kinds.contains(&error.kind())
            }
            _ => false,
        };
        assert!(agrees, "the model says {self:?} {expected:?}, but the device {outcome:?}");
    }
}
