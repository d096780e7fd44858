//! One launch or transfer: what it means in the model, and the offload that does it.

use outboard::argument::Target;
use outboard::{Offload, View, ViewMut};

use super::super::kernels::{add, add_into, churn, fail_from, gather, number, sum};
use super::shadow::{Effect, Shadow, Value};
use super::span::Span;
use super::store::{Store, slot_of};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Fill,
    Write,
    Copy,
    Read,
    Number,
    Add,
    AddInto,
    /// Each item reads another's element, so it cannot share tiles with what wrote them.
    Reverse,
    Churn,
    Panic,
    Store,
    Sum,
}

impl Step {
    pub fn is_transfer(self) -> bool {
        matches!(self, Self::Fill | Self::Write | Self::Copy | Self::Read)
    }

    pub fn has_source(self) -> bool {
        matches!(self, Self::Copy | Self::AddInto | Self::Reverse | Self::Store)
    }

    pub fn writes(self) -> bool {
        !matches!(self, Self::Read | Self::Sum)
    }
}

#[derive(Clone, Debug)]
pub struct Operation {
    pub step: Step,
    pub value: u32,
    /// What it writes, or reads if it writes nothing.
    pub target: Span,
    pub source: Option<Span>,
    pub place: Option<Target>,
    pub is_invalid: bool,
    pub may_run_on_the_host: bool,
}

/// An offload, by what it yields.
pub enum Made<'a> {
    Nothing(Offload<'a, ()>),
    Elements(Offload<'a, Vec<u32>>),
    Total(Offload<'a, u32>),
}

impl Operation {
    pub fn spans(&self) -> impl Iterator<Item = &Span> {
        self.source.iter().chain([&self.target])
    }

    pub fn effect(&self, shadow: &Shadow) -> Effect {
        let Self { step, value, ref target, is_invalid, may_run_on_the_host, .. } = *self;
        let x = self.source.as_ref().map(|source| shadow.values(source)).unwrap_or_default();
        let y = shadow.values(target);
        let total =
            |of: &[Value]| of.iter().try_fold(0u32, |sum, it| Some(sum.wrapping_add((*it)?)));
        let updating = |change: &dyn Fn(usize, u32) -> Value| {
            let values = y.iter().enumerate().map(|(index, y)| change(index, (*y)?)).collect();
            Effect { reads: vec![target.clone()], ..Effect::writing(target, values) }
        };
        let mut effect = match step {
            Step::Read => shadow.reading(target),
            Step::Sum => Effect { result: vec![total(&y)], ..shadow.reading(target) },
            Step::Fill => Effect::writing(target, vec![Some(value); y.len()]),
            Step::Write => {
                Effect::writing(target, self.host_data().into_iter().map(Some).collect())
            }
            Step::Number => Effect::writing(target, (0..y.len() as u32).map(Some).collect()),
            Step::Copy => Effect::writing(target, x),
            Step::Reverse => Effect::writing(target, x.into_iter().rev().collect()),
            Step::Store => Effect::writing(target, vec![total(&x)]),
            Step::Panic if !y.is_empty() => updating(&|_, _| None).panicking(),
            Step::Add | Step::Panic => updating(&|_, y| Some(y.wrapping_add(value))),
            Step::AddInto => updating(&|at, y| Some(y.wrapping_add(x[at]?))),
            Step::Churn => updating(&|_, mut y| {
                churn::local(value, &mut y);
                Some(y)
            }),
        };
        effect.reads.extend(self.source.clone());
        Effect { is_invalid, may_run_on_the_host, ..effect }
    }

    fn host_data(&self) -> Vec<u32> {
        (0..self.target.indexes().len() as u32).map(|at| self.value.wrapping_add(at)).collect()
    }

    /// Lends the offload to `user`. It borrows views that cannot outlive this call.
    pub async fn lend<R>(&self, stores: &mut [Store], user: impl AsyncFnOnce(Made<'_>) -> R) -> R {
        let slot = |span: &Span| slot_of(stores, span.store).expect("the program has it");
        let (to, y) = (slot(&self.target), self.target.range.clone());
        let Some((from, source)) = self.source.as_ref().map(|source| (slot(source), source)) else {
            return self.lend_on(None, stores[to].view_mut().slice_mut(y), user).await;
        };
        let x = source.range.clone();
        if let Ok([source, target]) = stores.get_disjoint_mut([from, to]) {
            return self
                .lend_on(Some(source.view().slice(x)), target.view_mut().slice_mut(y), user)
                .await;
        }
        let mut whole = stores[to].view_mut();
        if self.step == Step::Copy {
            let offload = match source.lattice.zip(self.target.lattice) {
                Some((a, b)) => whole.copy_window(a.window_at(x.start), b.window_at(y.start)),
                None => whole.copy_within(x, y.start),
            };
            return user(Made::Nothing(self.placed(offload))).await;
        }
        let (before, mut rest) = whole.split_at_mut(y.start);
        let (target, after) = rest.split_at_mut(y.len());
        let source = match x.start.checked_sub(y.end) {
            Some(start) => after.slice(start..start + x.len()),
            None if x.is_empty() => before.slice(..0),
            None => before.slice(x),
        };
        self.lend_on(Some(source), target, user).await
    }

    async fn lend_on<R>(
        &self,
        x: Option<View<'_, u32>>,
        mut y: ViewMut<'_, u32>,
        user: impl AsyncFnOnce(Made<'_>) -> R,
    ) -> R {
        let host = if self.step == Step::Write { self.host_data() } else { Vec::new() };
        let from = self.source.as_ref().and_then(|it| it.lattice).map(|it| it.window_at(0));
        let (is_borrowed, len) = (self.value.is_multiple_of(2), y.len());
        // A window has the transfers of a view, and no trait in common with it.
        macro_rules! transfer {
            ($y:expr) => {
                match (self.step, x, from) {
                    (Step::Read, ..) => return user(Made::Elements(self.placed($y.read()))).await,
                    (Step::Fill, ..) => $y.fill(self.value),
                    (Step::Write, ..) if is_borrowed => $y.write(&host),
                    (Step::Write, ..) => $y.write(host.clone()),
                    (Step::Copy, Some(x), None) => $y.copy_from(x),
                    (Step::Copy, Some(x), Some(from)) => $y.copy_from(x.window(from)),
                    _ => unreachable!("{self:?} is no transfer"),
                }
            };
        }
        let mut window;
        let offload = match (self.step, self.target.lattice) {
            (_, Some(lattice)) => {
                window = y.window_mut(lattice.window_at(0));
                transfer!(window)
            }
            (Step::Sum, _) => return user(Made::Total(self.placed(sum(&y)))).await,
            (Step::Number, _) => number(&mut y),
            (Step::Add, _) => add(self.value, &mut y),
            (Step::Churn, _) => churn(self.value, &mut y),
            (Step::Panic, _) => fail_from(len / 2, &mut y),
            (Step::AddInto, _) => add_into(x.unwrap(), &mut y),
            (Step::Reverse, _) => gather(Vec::from_iter((0..len as u32).rev()), x.unwrap(), &mut y),
            (Step::Store, _) => sum(x.unwrap()).store(&mut y),
            _ => transfer!(y),
        };
        user(Made::Nothing(self.placed(offload))).await
    }

    fn placed<'a, T>(&self, offload: Offload<'a, T>) -> Offload<'a, T> {
        self.place.iter().cloned().fold(offload, Offload::on)
    }
}
