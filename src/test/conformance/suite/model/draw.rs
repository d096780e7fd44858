//! Draws the operations of a program.

use outboard::Device;
use outboard::argument::Target;

use super::operation::{Operation, Step};
use super::program::{GRAINS, Program};
use super::span::{Lattice, Span};
use super::store::slot_of;

pub const ANY_STEP: [Step; 16] = {
    use Step::*;
    #[rustfmt::skip]
    let steps = [
        Fill, Fill, Write, Copy, Copy, Read, Read,
        Number, Add, Add, AddInto, Reverse, Churn, Panic, Store, Sum,
    ];
    steps
};

/// Mostly what may be fused.
pub const KERNELS: [Step; 16] = {
    use Step::*;
    #[rustfmt::skip]
    let steps = [
        Number, Number, Add, Add, Add, AddInto, AddInto, AddInto, AddInto,
        Reverse, Churn, Panic, Store, Sum, Sum, Copy,
    ];
    steps
};

/// What neighbouring operations mostly have in common, so that they can be fused.
#[derive(Clone)]
pub struct Theme {
    start: usize,
    len: usize,
    place: Target,
    device: Device,
}

impl Program {
    pub fn theme(&mut self) -> Theme {
        let range = self.span(None).range;
        let stream = self.driver.random.choice(&self.streams).unwrap();
        let device = stream.device().clone();
        let place = if self.driver.one_in(3) { stream.into() } else { (&device).into() };
        Theme { start: range.start, len: range.len(), place, device }
    }

    /// A range of a random store.
    pub fn span(&mut self, len: Option<usize>) -> Span {
        let (random, grain) = (&mut self.driver.random, self.setting.grain);
        let grains = if random.bool() { random.usize(..=GRAINS) } else { 4 };
        let len = len.unwrap_or(grains * grain);
        let start = random.usize(..=GRAINS - len.div_ceil(grain)) * grain;
        Span::new(random.choice(&self.stores).unwrap().number, start..start + len)
    }

    fn span_after(&mut self, theme: &Theme) -> Span {
        let mut span = self.span(Some(theme.len));
        let is_near = |device: &Device| *device == theme.device;
        let near = Vec::from_iter(self.stores.iter().filter(|it| it.device().is_none_or(is_near)));
        span.store = self.driver.random.choice(near).map_or(span.store, |store| store.number);
        if !self.driver.one_in(6) {
            span.range = theme.start..theme.start + theme.len;
        }
        span
    }

    /// Rows or columns, with or without gaps.
    fn window(&mut self, shape: [usize; 2]) -> Span {
        let (gap, grain) = (self.driver.random.usize(..3), self.setting.grain);
        let is_transposed = self.driver.one_in(4);
        let strides = if is_transposed { [shape[1] + gap, 1] } else { [1, shape[0] + gap * grain] };
        let lattice = Lattice { shape, strides };
        if lattice.reach() > GRAINS * grain {
            return self.window(shape);
        }
        Span { lattice: Some(lattice), ..self.span(Some(lattice.reach())) }
    }

    fn source_and_target(&mut self, step: Step, theme: Option<&Theme>) -> (Span, Span) {
        let (source, target) = match theme {
            Some(theme) => (self.span_after(theme), self.span_after(theme)),
            None if step.is_transfer() && self.driver.one_in(3) => {
                let random = &mut self.driver.random;
                let shape = [random.usize(1..=3) * self.setting.grain, random.usize(1..=3)];
                let mut spans = [self.window(shape), self.window(shape)];
                let plain = self.span(Some(shape[0] * shape[1]));
                let side = self.driver.random.usize(..4);
                if side < 2 && plain.store != spans[1 - side].store {
                    spans[side] = plain;
                }
                spans.into()
            }
            None => {
                let source = self.span(None);
                let target = self.span(Some(source.range.len()));
                (source, target)
            }
        };
        if step == Step::Store {
            let start = target.range.start.min(GRAINS * self.setting.grain - 1);
            return (source, Span::new(target.store, start..start + 1));
        }
        (source, target)
    }

    pub fn operation(&mut self, steps: &[Step], theme: Option<&Theme>) -> Operation {
        let step = *self.driver.random.choice(steps).unwrap();
        let (source, target) = self.source_and_target(step, theme);
        let source = step.has_source().then_some(source);
        // Only a copy can be asked to overlap itself.
        if step != Step::Copy && source.as_ref().is_some_and(|source| source.overlaps(&target)) {
            return self.operation(steps, theme);
        }
        let random = &mut self.driver.random;
        let value =
            if step == Step::Churn { 100 / self.setting.grain as u32 } else { random.u32(..) };
        let is_invalid = source.as_ref().is_some_and(|it| it.shares_an_element_with(&target));
        let (place, may_run_on_the_host) = (None, false);
        let mut it =
            Operation { step, value, target, source, place, is_invalid, may_run_on_the_host };
        self.place(&mut it, theme);
        it
    }

    fn place(&mut self, operation: &mut Operation, theme: Option<&Theme>) {
        let device_of =
            |span: &Span| self.stores[slot_of(&self.stores, span.store)?].device().cloned();
        let homes = Vec::from_iter(operation.spans().filter_map(device_of));
        let has_mirror = homes.len() < operation.spans().count();
        let has_window = operation.spans().any(|span| span.lattice.is_some());
        let (step, random) = (operation.step, &mut self.driver.random);

        let stream = random.choice(&self.streams).unwrap();
        let (place, device) = match theme {
            Some(theme) => (theme.place.clone(), &theme.device),
            None if random.bool() => (stream.into(), stream.device()),
            None => (stream.device().into(), stream.device()),
        };
        let is_wrong = homes.last().is_some_and(|home| home != device);
        // The wrong device is rare, and for a copy between devices not always wrong.
        let is_placed = match is_wrong {
            true => step != Step::Copy && random.usize(..8) == 0,
            false if has_mirror && has_window => false,
            false => theme.is_some() || (homes.is_empty() && !step.is_transfer()) || random.bool(),
        };
        let mixes_devices = step != Step::Copy && homes.first() != homes.last();
        operation.place = is_placed.then_some(place);
        operation.is_invalid |= mixes_devices || (is_placed && is_wrong);
        operation.may_run_on_the_host = has_mirror && !is_placed;
    }
}
