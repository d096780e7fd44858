//! Draws each step of a program, and tells the model what the step means.

use std::future::poll_fn;
use std::ops::Deref;
use std::pin::pin;
use std::sync::Arc;

use outboard::ErrorKind::Busy;
use outboard::{Device, Fusion, Mirror, Result, Stream};

use super::super::harness::{assert_clean, let_others_run};
use super::draw::{ANY_STEP, KERNELS};
use super::driver::{Driver, Manner};
use super::graphs::Recorded;
use super::operation::{Made, Operation};
use super::shadow::Effect;
use super::span::Span;
use super::store::{Memory, Store, slot_of};

const STEPS: usize = 60;

/// The length of every buffer and mirror, in grains.
pub const GRAINS: usize = 12;

const MANNERS: [Manner; 16] = {
    use Manner::*;
    #[rustfmt::skip]
    let manners = [
        Await, Await, Signal, Signal, Signal, Signal, Submit, Submit, Submit, Submit,
        DropBeforeStart, DropBeforeStart, DropAfterEnd, DropAtAnyTime, CancelBeforeStart, CancelAtAnyTime,
    ];
    manners
};

/// What the programs that share some devices have in common.
#[derive(Clone, Copy, Debug)]
pub struct Setting {
    /// The elements in a grain. Ranges are mostly whole grains.
    pub grain: usize,
    pub buffers: usize,
    pub mirrors: usize,
    /// Whether a device has room only for one buffer and the ranges of one launch.
    pub is_tight: bool,
}

impl Setting {
    fn len(&self) -> usize {
        GRAINS * self.grain
    }

    pub fn tight_memory(&self) -> usize {
        3 * self.len() * size_of::<u32>()
    }
}

type Guard = Box<dyn Deref<Target = [u32]>>;

pub struct Program {
    pub setting: Setting,
    pub driver: Driver,
    pub stores: Vec<Store>,
    /// Two on each device.
    pub streams: Vec<Stream>,
    pub graphs: [Recorded; 2],
    /// In step with the model's mappings, each with what it must go on showing.
    guards: Vec<(Guard, Vec<u32>)>,
    /// Uploaded data that the program shares with a buffer.
    shared: Arc<[u32]>,
}

pub async fn run(
    seed: u64,
    setting: Setting,
    devices: Vec<Device>,
    keeps_devices: bool,
) -> Result<()> {
    let mut program = Program {
        setting,
        streams: devices.iter().flat_map(|device| [device.stream(), device.stream()]).collect(),
        driver: Driver::new(seed, devices),
        stores: Vec::new(),
        graphs: Default::default(),
        guards: Vec::new(),
        shared: vec![77; setting.len()].into(),
    };
    program.trace(format_args!("{setting:?}"));
    for _ in 0..STEPS {
        program.restock().await?;
        program.step().await;
    }
    program.read_everything_later().await;

    let Program { mut driver, stores, streams, graphs, guards, shared, .. } = program;
    if !keeps_devices && driver.random.bool() {
        driver.close_a_device().await;
    }
    drop((stores, streams, graphs, guards));
    if !keeps_devices {
        driver.devices.clear();
    }
    driver.settle().await;
    for device in &driver.devices {
        assert_clean(device).await;
    }
    assert!(shared.iter().all(|element| *element == 77));
    // A leak would keep the data for ever, which the watchdog reports.
    while Arc::strong_count(&shared) > 1 {
        let_others_run().await;
    }
    Ok(())
}

impl Program {
    pub fn trace(&self, step: std::fmt::Arguments<'_>) {
        if self.driver.is_traced {
            println!("{step}");
        }
    }

    fn store(&mut self, span: &Span) -> &mut Store {
        let slot = slot_of(&self.stores, span.store).expect("the program has it");
        &mut self.stores[slot]
    }

    async fn step(&mut self) {
        let random = &mut self.driver.random;
        let manner = random.choice(MANNERS).unwrap();
        match random.usize(..44) {
            0 => self.retire(manner).await,
            1 | 2 => self.map().await,
            3..=5 => self.unmap(),
            6..=8 => {
                let span = self.span(None);
                self.trace(format_args!("clear_poison {span:?}"));
                self.store(&span).view_mut().slice_mut(span.range.clone()).clear_poison();
                self.driver.shadow.clear_poison(&span);
            }
            9 => {
                let index = random.usize(..self.streams.len());
                self.streams[index] = self.streams[index].device().stream();
            }
            10 => self.record_graph().await,
            11 => self.change_graph().await,
            12..=15 => self.replay(manner).await,
            16..=18 => self.burst().await,
            19..=21 => self.prefetch_or_evict(manner).await,
            _ => {
                let operation = self.operation(&ANY_STEP, None);
                self.issue(manner, &operation).await;
            }
        }
    }

    async fn restock(&mut self) -> Result<()> {
        let Setting { buffers, mirrors, is_tight, .. } = self.setting;
        while self.stores.len() < buffers + mirrors {
            let (random, len) = (&mut self.driver.random, self.setting.len());
            let mut values = Vec::from_iter((0..len).map(|_| random.u32(..)));
            let made = self.stores.iter().filter_map(Store::device).count();
            let memory = if made == buffers {
                Memory::Mirror(Mirror::new(values.clone()))
            } else {
                let index =
                    if is_tight { made } else { random.choice([0, 0, 0, 0, 1, 2]).unwrap() };
                let device = self.driver.devices[index].clone();
                let creation = match random.usize(..4) {
                    0 => {
                        values.fill(0);
                        device.zeros(len)
                    }
                    // Writing it takes a second block, for a while.
                    1 if !is_tight => {
                        values.copy_from_slice(&self.shared);
                        device.upload(self.shared.clone())
                    }
                    2 => device.upload(values.clone()),
                    _ => device.upload(&values),
                };
                Memory::Buffer(self.driver.drive(creation).await?)
            };
            let number = self.driver.shadow.add_store(&values);
            let store = Store { number, memory, was_recorded: false };
            self.trace(format_args!("store {number} is on {:?}", store.device()));
            self.stores.push(store);
        }
        Ok(())
    }

    async fn retire(&mut self, manner: Manner) {
        let slot = self.driver.random.usize(..self.stores.len());
        // The next buffer would not fit until the work on this one is done.
        if self.setting.is_tight && self.stores[slot].device().is_some() {
            return;
        }
        let store = self.stores.swap_remove(slot);
        let is_taken = self.driver.random.bool();
        self.trace(format_args!("retire {}, {:?}", store.number, is_taken.then_some(manner)));
        if is_taken {
            let span = Span::new(store.number, 0..self.setting.len());
            let mut effect = self.driver.shadow.reading(&span);
            // What a graph shares is copied, so it need not be had alone.
            effect.claims = (!store.was_recorded).then_some(span);
            effect.may_be_refused.extend(store.was_recorded.then_some(Busy));
            effect.may_run_on_the_host = store.device().is_none();
            self.driver.issue(manner, store.into_vec(), effect, |vec| vec).await;
        }
    }

    async fn map(&mut self) {
        let (span, is_mutable) = (self.span(None), self.driver.random.bool());
        self.trace(format_args!("map {span:?}, mutable: {is_mutable}"));
        let claims = is_mutable.then(|| span.clone());
        let effect = Effect { claims, ..self.driver.shadow.reading(&span) };
        let (verdict, written) = (self.driver.shadow.verdict(&effect), self.driver.random.u32(..));
        let slot = slot_of(&self.stores, span.store).unwrap();
        let mut whole = self.stores[slot].view_mut();
        let mut view = whole.slice_mut(span.range.clone());
        let seen_and_guard = if is_mutable {
            self.driver.drive(view.map_mut()).await.map(|mut mapped| {
                let seen = mapped.to_vec();
                mapped.fill(written);
                self.driver.shadow.fill(&span, written);
                (seen, Box::new(mapped) as Guard)
            })
        } else {
            self.driver.drive(view.map()).await.map(|it| (it.to_vec(), Box::new(it) as Guard))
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
            assert!(**guard == shown, "a live mapping has changed");
            let mapping = self.driver.shadow.mappings.pop();
            self.trace(format_args!("unmap {mapping:?}"));
        }
    }

    /// Neither changes any result.
    async fn prefetch_or_evict(&mut self, manner: Manner) {
        let span = self.span(None);
        let device = self.driver.random.choice(&self.driver.devices).unwrap().clone();
        let store = &self.stores[slot_of(&self.stores, span.store).unwrap()];
        let Memory::Mirror(mirror) = &store.memory else { return };
        let (offload, effect) = if self.driver.random.bool() {
            self.trace(format_args!("{manner:?} evict {} from {device:?}", span.store));
            (mirror.evict(&device), Effect { may_run_on_the_host: true, ..Effect::default() })
        } else {
            self.trace(format_args!("{manner:?} prefetch {span:?} to {device:?}"));
            let effect = Effect { reads: vec![span.clone()], ..Effect::default() };
            (mirror.prefetch_range(span.range, &device), effect)
        };
        self.driver.issue(manner, offload, effect, |()| Vec::new()).await;
    }

    /// Kernels over the same items, mostly signalled back to back, in a scope for fusion.
    async fn burst(&mut self) {
        use Fusion::{Always, Auto, Never};
        let policy = self.driver.random.choice([Always, Always, Always, Auto, Never]).unwrap();
        self.trace(format_args!("scope {policy:?} {{"));
        {
            let mut burst = pin!(async {
                let theme = self.theme();
                for _ in 0..self.driver.random.usize(2..=6) {
                    let any_manner = self.driver.random.choice(MANNERS).unwrap();
                    let manner = if self.driver.one_in(4) { any_manner } else { Manner::Signal };
                    let operation = self.operation(&KERNELS, Some(&theme));
                    self.issue(manner, &operation).await;
                }
            });
            poll_fn(|cx| policy.scope(|| burst.as_mut().poll(cx))).await;
        }
        self.trace(format_args!("}}"));
    }

    async fn read_everything_later(&mut self) {
        while !self.guards.is_empty() {
            self.unmap();
        }
        let piece = 2 * self.setting.grain;
        for store in &self.stores {
            for start in (0..self.setting.len()).step_by(piece) {
                let span = Span::new(store.number, start..start + piece);
                let mut effect = self.driver.shadow.reading(&span);
                effect.may_run_on_the_host = store.device().is_none();
                self.trace(format_args!(
                    "{:?}: last read of {span:?}",
                    self.driver.shadow.verdict(&effect)
                ));
                let read = store.view().slice(span.range).read();
                self.driver.issue(Manner::Submit, read, effect, |vec| vec).await;
            }
        }
    }

    async fn issue(&mut self, manner: Manner, operation: &Operation) {
        let effect = operation.effect(&self.driver.shadow);
        let verdict = self.driver.shadow.verdict(&effect);
        self.trace(format_args!("{verdict:?}: {manner:?} {operation:?}"));
        let driver = &mut self.driver;
        let issue = async |made: Made<'_>| match made {
            Made::Nothing(it) => driver.issue(manner, it, effect, |()| Vec::new()).await,
            Made::Elements(it) => driver.issue(manner, it, effect, |vec| vec).await,
            Made::Total(it) => driver.issue(manner, it, effect, |total| vec![total]).await,
        };
        if let Some(effect) = operation.lend(&mut self.stores, issue).await {
            self.follow_race(effect).await;
        }
    }

    /// A dropped offload has poisoned all of its output or changed none of it, so one look tells.
    pub async fn follow_race(&mut self, effect: Effect) {
        let shadow = &self.driver.shadow;
        let Some(element) = effect.written().find_map(|it| shadow.healthy_element(it)) else {
            return;
        };
        let store = &self.stores[slot_of(&self.stores, element.store).unwrap()];
        let outcome = self.driver.drive(store.view().slice(element.range.clone()).read()).await;
        self.trace(format_args!("  which left {element:?} as {outcome:?}"));
        if outcome.is_err() {
            self.driver.shadow.poison(&effect);
        }
        let read = self.driver.shadow.reading(&element);
        self.driver.shadow.verdict(&read).check(&read.result, outcome);
    }
}
