//! Which elements of which buffer or mirror an operation uses.

use std::ops::Range;

use outboard::Window;

#[derive(Clone, Debug, PartialEq)]
pub struct Span {
    /// Its number in the model.
    pub store: usize,
    /// From the first element to the last.
    pub range: Range<usize>,
    /// Without one, it is the whole range.
    pub lattice: Option<Lattice>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lattice {
    pub shape: [usize; 2],
    pub strides: [usize; 2],
}

impl Lattice {
    /// How many elements lie between the first and the last, those included.
    pub fn reach(&self) -> usize {
        (self.shape[0] - 1) * self.strides[0] + (self.shape[1] - 1) * self.strides[1] + 1
    }

    pub fn window_at(&self, first: usize) -> Window {
        Window::strided(first, self.shape, self.strides)
    }
}

impl Span {
    pub fn new(store: usize, range: Range<usize>) -> Self {
        Self { store, range, lattice: None }
    }

    /// In the order in which a transfer takes them.
    pub fn indexes(&self) -> Vec<usize> {
        let Some(Lattice { shape: [width, height], strides }) = self.lattice else {
            return self.range.clone().collect();
        };
        let index = |at| self.range.start + at % width * strides[0] + at / width * strides[1];
        (0..width * height).map(index).collect()
    }

    /// By all that each reaches over, as mappings and borrows see it.
    pub fn overlaps(&self, other: &Self) -> bool {
        let [a, b] = [&self.range, &other.range];
        self.store == other.store && a.start.max(b.start) < a.end.min(b.end)
    }

    pub fn shares_an_element_with(&self, other: &Self) -> bool {
        let mut own = self.indexes();
        own.sort_unstable();
        self.store == other.store && other.indexes().iter().any(|it| own.binary_search(it).is_ok())
    }
}
