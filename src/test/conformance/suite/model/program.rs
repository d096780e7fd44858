//! Draws each step of a program, and tells the model what the step means.

use std::ops::Deref;
use std::sync::Arc;

use outboard::{Buffer, Device, Offload, Result, Stream, View, ViewMut};

use super::super::harness::assert_clean;
use super::super::kernels::{add, add_into, churn, fail_from, number, sum};
use super::driver::{Driver, Manner, Numbers};
use super::shadow::{Effect, Span, Value};

const STEPS: usize = 60;
const BUFFERS: usize = 3;
const LEN: usize = 12;
const CHURN_ROUNDS: u32 = 100;

#[derive(Clone, Copy, Debug)]
enum Step {
    Fill,
    Write,
    Copy,
    Number,
    Add,
    AddInto,
    Churn,
    Panic,
    Store,
    Read,
    Sum,
}

const OFFLOADS: [Step; 15] = {
    use Step::*;
    [Fill, Fill, Write, Copy, Copy, Number, Add, Add, AddInto, Churn, Panic, Store, Read, Read, Sum]
};

const MANNERS: [Manner; 16] = {
    use Manner::*;
    #[rustfmt::skip]
    let manners = [
        Await, Await, Signal, Signal, Signal, Signal, Submit, Submit, Submit, Submit,
        DropBeforeStart, DropBeforeStart, DropAfterEnd, DropAtAnyTime, CancelBeforeStart, CancelAtAnyTime,
    ];
    manners
};

type Guard = Box<dyn Deref<Target = [u32]>>;

struct Program {
    driver: Driver,
    /// Each with its number in the model.
    buffers: Vec<(Buffer<u32>, usize)>,
    /// Two on each device.
    streams: Vec<Stream>,
    /// In step with the model's mappings, each with what it must go on showing.
    guards: Vec<(Guard, Vec<u32>)>,
    /// Uploaded data that the program shares with a buffer.
    shared: Arc<[u32]>,
    is_traced: bool,
}

pub async fn run(
    seed: u64,
    devices: [Device; 2],
    keeps_devices: bool,
    is_traced: bool,
) -> Result<()> {
    let streams = devices.iter().flat_map(|device| [device.stream(), device.stream()]).collect();
    let (driver, shared) = (Driver::new(seed, devices), Arc::<[u32]>::from([77; LEN]));
    let (buffers, guards) = Default::default();
    let mut program = Program { driver, buffers, streams, guards, shared, is_traced };
    for _ in 0..STEPS {
        while program.buffers.len() < BUFFERS {
            program.create_buffer().await?;
        }
        program.step().await;
    }
    program.read_everything_later().await;

    let Program { mut driver, buffers, streams, guards, shared, .. } = program;
    if !keeps_devices && driver.random.bool() {
        driver.close_a_device().await;
    }
    drop((buffers, streams, guards));
    if !keeps_devices {
        driver.devices.clear();
    }
    driver.settle().await;
    for device in &driver.devices {
        assert_clean(device).await;
    }
    assert_eq!(*shared, [77; LEN]);
    // A leak would keep the data for ever, which the watchdog reports.
    while Arc::strong_count(&shared) > 1 {
        std::thread::yield_now();
    }
    Ok(())
}

impl Program {
    fn trace(&self, step: std::fmt::Arguments<'_>) {
        if self.is_traced {
            println!("{step}");
        }
    }

    async fn step(&mut self) {
        let random = &mut self.driver.random;
        match random.usize(..32) {
            0 => self.retire_buffer().await,
            1 | 2 => self.map().await,
            3..=5 => self.unmap(),
            6 | 7 => {
                let (slot, span) = self.span(None);
                self.trace(format_args!("clear_poison {span:?}"));
                self.buffers[slot].0.slice_mut(span.range.clone()).clear_poison();
                self.driver.shadow.clear_poison(&span);
            }
            8 => {
                let index = random.usize(..self.streams.len());
                self.streams[index] = self.streams[index].device().stream();
            }
            _ => {
                let (step, manner) = (random.choice(OFFLOADS), random.choice(MANNERS));
                self.offload(step.unwrap(), manner.unwrap()).await;
            }
        }
    }

    /// A range of a random buffer, with that buffer's slot.
    fn span(&mut self, len: Option<usize>) -> (usize, Span) {
        let random = &mut self.driver.random;
        let len = len.unwrap_or_else(|| if random.bool() { random.usize(..=LEN) } else { 4 });
        let (slot, start) = (random.usize(..BUFFERS), random.usize(..=LEN - len));
        (slot, Span { buffer: self.buffers[slot].1, range: start..start + len })
    }

    async fn create_buffer(&mut self) -> Result<()> {
        let random = &mut self.driver.random;
        let device = self.driver.devices[usize::from(random.usize(..3) == 0)].clone();
        let values = Vec::from_iter((0..LEN).map(|_| random.u32(..)));
        let (creation, values) = match random.usize(..4) {
            0 => (device.zeros(LEN), &[0; LEN][..]),
            1 => (device.upload(self.shared.clone()), &*self.shared),
            2 => (device.upload(values.clone()), &*values),
            _ => (device.upload(&values), &*values),
        };
        let (buffer, number) =
            (self.driver.drive(creation).await?, self.driver.shadow.add_buffer(values));
        self.trace(format_args!("buffer {number} is {buffer:?}: {values:?}"));
        self.buffers.push((buffer, number));
        Ok(())
    }

    async fn retire_buffer(&mut self) {
        let (buffer, number) = self.buffers.swap_remove(self.driver.random.usize(..BUFFERS));
        self.trace(format_args!("retire {number}"));
        if self.driver.random.bool() {
            let span = Span { buffer: number, range: 0..LEN };
            let effect = Effect { claims: Some(span.clone()), ..self.reading(span) };
            let manner = self.driver.random.choice(MANNERS).unwrap();
            self.driver.issue(manner, buffer.into_vec(), effect, |vec| vec).await;
        }
    }

    fn reading(&self, span: Span) -> Effect {
        Effect { result: self.driver.shadow.values(&span), reads: vec![span], ..Effect::default() }
    }

    async fn map(&mut self) {
        let ((slot, span), is_mutable) = (self.span(None), self.driver.random.bool());
        self.trace(format_args!("map {span:?}, mutable: {is_mutable}"));
        let effect =
            Effect { claims: is_mutable.then(|| span.clone()), ..self.reading(span.clone()) };
        let (verdict, written) = (self.driver.shadow.verdict(&effect), self.driver.random.u32(..));
        let buffer = &mut self.buffers[slot].0;
        let seen_and_guard = if is_mutable {
            let mapped = self.driver.drive(buffer.slice_mut(span.range.clone()).map_mut()).await;
            mapped.map(|mut mapped| {
                let seen = mapped.to_vec();
                mapped.fill(written);
                self.driver.shadow.write(&span, &vec![Some(written); seen.len()]);
                (seen, Box::new(mapped) as Guard)
            })
        } else {
            let mapped = self.driver.drive(buffer.slice(span.range.clone()).map()).await;
            mapped.map(|mapped| (mapped.to_vec(), Box::new(mapped) as Guard))
        };
        let seen = seen_and_guard.map(|(seen, guard)| {
            let shown = guard.to_vec();
            self.guards.push((guard, shown));
            self.driver.shadow.mappings.push((span, is_mutable));
            seen
        });
        verdict.check(&effect.result, seen);
    }

    fn unmap(&mut self) {
        if let Some((guard, shown)) = self.guards.pop() {
            assert_eq!(**guard, shown, "a live mapping has changed");
            let mapping = self.driver.shadow.mappings.pop();
            self.trace(format_args!("unmap {mapping:?}"));
        }
    }

    async fn read_everything_later(&mut self) {
        while !self.guards.is_empty() {
            self.unmap();
        }
        for (buffer, number) in &self.buffers {
            for start in (0..LEN).step_by(3) {
                let effect = self.reading(Span { buffer: *number, range: start..start + 3 });
                let read = buffer.slice(start..start + 3).read();
                self.driver.issue(Manner::Submit, read, effect, |vec| vec).await;
            }
        }
    }

    async fn offload(&mut self, step: Step, manner: Manner) {
        let (from, source) = self.span(None);
        let len = if let Step::Store = step { 1 } else { source.range.len() };
        let (to, target) = self.span(Some(len));
        let is_apart =
            source.range.end <= target.range.start || target.range.end <= source.range.start;
        let has_source = matches!(step, Step::Copy | Step::AddInto | Step::Store);
        if has_source && from == to && !is_apart {
            return;
        }
        let value = self.driver.random.u32(..);
        let mut effect = self.effect(step, value, &source, &target);

        let home = if effect.writes.is_some() { to } else { from };
        let is_home = |device: &Device| device == self.buffers[home].0.device();
        let stream = self.driver.random.choice(&self.streams).filter(|_| self.driver.random.bool());
        // A stream of the wrong device is rare, and for a copy between devices not always wrong.
        let may_be_wrong = self.driver.one_in(8) && !matches!(step, Step::Copy);
        let stream = stream.filter(|stream| may_be_wrong || is_home(stream.device())).cloned();
        let mixes_devices =
            matches!(step, Step::AddInto | Step::Store) && !is_home(self.buffers[from].0.device());
        effect.is_invalid =
            mixes_devices || stream.as_ref().is_some_and(|it| !is_home(it.device()));
        let verdict = self.driver.shadow.verdict(&effect);
        self.trace(format_args!("{verdict:?}: {manner:?} {step:?} on {stream:?}, {effect:?}"));

        let mut issuer = Issuer { driver: &mut self.driver, manner, stream, effect };
        let (x, y) = (source.range, target.range);
        let undecided = match step {
            Step::Read => issuer.issue(self.buffers[from].0.slice(x).read(), |vec| vec).await,
            Step::Sum => {
                issuer.issue(sum(self.buffers[from].0.slice(x)), |total| vec![total]).await
            }
            _ if !has_source => {
                issuer.write(step, value, None, self.buffers[to].0.slice_mut(y)).await
            }
            _ if from != to => {
                let [(source, _), (target, _)] = self.buffers.get_disjoint_mut([from, to]).unwrap();
                issuer.write(step, value, Some(source.slice(x)), target.slice_mut(y)).await
            }
            _ => {
                let (before, mut rest) = self.buffers[to].0.split_at_mut(y.start);
                let (target, after) = rest.split_at_mut(y.len());
                let source = match x.start.checked_sub(y.end) {
                    Some(start) => after.slice(start..start + x.len()),
                    None => before.slice(x),
                };
                issuer.write(step, value, Some(source), target).await
            }
        };
        if let Some(effect) = undecided {
            self.follow_race(to, effect).await;
        }
    }

    /// A dropped offload has poisoned all of its output or changed none of it, so one look tells.
    async fn follow_race(&mut self, slot: usize, effect: Effect) {
        let Some((span, _)) = &effect.writes else { return };
        let Some(element) = self.driver.shadow.healthy_element(span) else { return };
        let outcome =
            self.driver.drive(self.buffers[slot].0.slice(element.range.clone()).read()).await;
        if outcome.is_err() {
            self.driver.shadow.poison(&effect);
        }
        let read = self.reading(element);
        self.driver.shadow.verdict(&read).check(&read.result, outcome);
    }

    fn effect(&self, step: Step, value: u32, source: &Span, target: &Span) -> Effect {
        let (x, y) = (self.driver.shadow.values(source), self.driver.shadow.values(target));
        let total = x.iter().try_fold(0u32, |total, x| Some(total.wrapping_add((*x)?)));
        let updated = |change: &dyn Fn(usize, u32) -> Value| {
            y.iter().enumerate().map(|(index, y)| change(index, (*y)?)).collect()
        };
        let (reads, values) = match step {
            Step::Read => return self.reading(source.clone()),
            Step::Sum => return Effect { result: vec![total], ..self.reading(source.clone()) },
            Step::Fill | Step::Write => (vec![], vec![Some(value); y.len()]),
            Step::Number => (vec![], (0..y.len() as u32).map(Some).collect()),
            Step::Copy => (vec![source], x.clone()),
            Step::Store => (vec![source], vec![total]),
            Step::Add | Step::Panic => (vec![target], updated(&|_, y| Some(y.wrapping_add(value)))),
            Step::AddInto => (vec![source, target], updated(&|at, y| Some(y.wrapping_add(x[at]?)))),
            Step::Churn => {
                let churned = |_, mut y| {
                    churn::local(CHURN_ROUNDS, &mut y);
                    Some(y)
                };
                (vec![target], updated(&churned))
            }
        };
        Effect {
            reads: reads.into_iter().cloned().collect(),
            writes: Some((target.clone(), values)),
            panics: matches!(step, Step::Panic) && !y.is_empty(),
            ..Effect::default()
        }
    }
}

/// An offload that lacks only its buffers.
struct Issuer<'a> {
    driver: &'a mut Driver,
    manner: Manner,
    stream: Option<Stream>,
    effect: Effect,
}

impl Issuer<'_> {
    async fn issue<T: 'static>(
        &mut self,
        offload: Offload<'_, T>,
        numbers: Numbers<T>,
    ) -> Option<Effect> {
        let offload = self.stream.iter().fold(offload, Offload::on);
        self.driver.issue(self.manner, offload, std::mem::take(&mut self.effect), numbers).await
    }

    async fn write(
        &mut self,
        step: Step,
        value: u32,
        x: Option<View<'_, u32>>,
        mut y: ViewMut<'_, u32>,
    ) -> Option<Effect> {
        let host = vec![value; y.len()];
        let offload = match (step, x) {
            (Step::Fill, _) => y.fill(value),
            (Step::Write, _) if value.is_multiple_of(2) => y.write(&host),
            (Step::Write, _) => y.write(host.clone()),
            (Step::Number, _) => number(&mut y),
            (Step::Add, _) => add(value, &mut y),
            (Step::Churn, _) => churn(CHURN_ROUNDS, &mut y),
            (Step::Panic, _) => fail_from(host.len() / 2, &mut y),
            (Step::Copy, Some(x)) => y.copy_from(x),
            (Step::AddInto, Some(x)) => add_into(x, &mut y),
            (Step::Store, Some(x)) => sum(x).store(&mut y),
            _ => unreachable!("{step:?} writes nothing, or lacks its source"),
        };
        self.issue(offload, |()| Vec::new()).await
    }
}
