//! Values attached to disjoint ranges of bytes.

use std::collections::BTreeMap;
use std::ops::Range;

pub(super) struct RangeMap<V> {
    /// Most buffers are only ever used whole, so a lone entry is kept out of the tree.
    lone: Option<(Range<usize>, V)>,
    /// Each entry is keyed by its start, and holds its end. Empty while there is a lone entry.
    tree: BTreeMap<usize, (usize, V)>,
}

impl<V> Default for RangeMap<V> {
    fn default() -> Self {
        Self { lone: None, tree: BTreeMap::new() }
    }
}

impl<V: Clone> RangeMap<V> {
    pub fn len(&self) -> usize {
        self.tree.len() + usize::from(self.lone.is_some())
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.lone.iter().map(|(_, value)| value).chain(self.tree.values().map(|(_, value)| value))
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&V) -> bool) {
        self.plant();
        self.tree.retain(|_, (_, value)| keep(value));
    }

    /// The value of exactly this range: the usual case, and the quick one.
    #[inline]
    pub fn exactly(&mut self, range: &Range<usize>) -> Option<&mut V> {
        match &mut self.lone {
            Some((lone, value)) => (lone == range).then_some(value),
            None => {
                self.tree.get_mut(&range.start).filter(|it| it.0 == range.end).map(|it| &mut it.1)
            }
        }
    }

    /// What lies within `range`, in order.
    pub fn within(&self, range: Range<usize>) -> impl Iterator<Item = (Range<usize>, &V)> {
        let first = self.tree.range(..=range.start).next_back().map_or(range.start, |it| *it.0);
        let planted = self.tree.range(first..range.end).map(|(at, (end, it))| (*at..*end, it));
        let all = self.lone.iter().map(|(part, it)| (part.clone(), it)).chain(planted);
        all.map(move |(part, it)| (part.start.max(range.start)..part.end.min(range.end), it))
            .filter(|(part, _)| !part.is_empty())
    }

    /// Cuts out what lies within `range`, in order.
    pub fn take(&mut self, range: Range<usize>) -> Vec<(Range<usize>, V)> {
        if range.is_empty() {
            return Vec::new();
        }
        self.plant();
        self.split(range.start);
        self.split(range.end);
        let taken = self.tree.extract_if(range, |_, _| true);
        taken.map(|(start, (end, value))| (start..end, value)).collect()
    }

    /// Nothing may lie within `range`.
    pub fn insert(&mut self, range: Range<usize>, value: V) {
        match (range.is_empty(), self.len()) {
            (true, _) => {}
            (_, 0) => self.lone = Some((range, value)),
            _ => {
                self.plant();
                self.tree.insert(range.start, (range.end, value));
            }
        }
    }

    fn plant(&mut self) {
        if let Some((range, value)) = self.lone.take() {
            self.tree.insert(range.start, (range.end, value));
        }
    }

    fn split(&mut self, at: usize) {
        if let Some((_, (end, value))) = self.tree.range_mut(..at).next_back()
            && *end > at
        {
            let rest = (std::mem::replace(end, at), value.clone());
            self.tree.insert(at, rest);
        }
    }
}
