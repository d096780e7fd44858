//! Values attached to disjoint ranges of bytes.

use std::collections::BTreeMap;
use std::ops::Range;

/// Each entry is keyed by its start, and holds its end.
pub(super) struct RangeMap<V>(BTreeMap<usize, (usize, V)>);

impl<V> Default for RangeMap<V> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<V: Clone> RangeMap<V> {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.0.values().map(|(_, value)| value)
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&V) -> bool) {
        self.0.retain(|_, (_, value)| keep(value));
    }

    /// The value of exactly this range: the usual case, and the quick one.
    #[inline]
    pub fn exactly(&mut self, range: &Range<usize>) -> Option<&mut V> {
        self.0.get_mut(&range.start).filter(|(end, _)| *end == range.end).map(|(_, value)| value)
    }

    pub fn any_within(&self, range: Range<usize>) -> Option<&V> {
        let (_, (end, value)) = self.0.range(..range.end).next_back()?;
        (*end > range.start && !range.is_empty()).then_some(value)
    }

    /// Cuts out what lies within `range`, in order.
    pub fn take(&mut self, range: Range<usize>) -> Vec<(Range<usize>, V)> {
        if range.is_empty() {
            return Vec::new();
        }
        self.split(range.start);
        self.split(range.end);
        let taken = self.0.extract_if(range, |_, _| true);
        taken.map(|(start, (end, value))| (start..end, value)).collect()
    }

    /// Nothing may lie within `range`.
    pub fn insert(&mut self, range: Range<usize>, value: V) {
        if !range.is_empty() {
            self.0.insert(range.start, (range.end, value));
        }
    }

    fn split(&mut self, at: usize) {
        if let Some((_, (end, value))) = self.0.range_mut(..at).next_back()
            && *end > at
        {
            let rest = (std::mem::replace(end, at), value.clone());
            self.0.insert(at, rest);
        }
    }
}
