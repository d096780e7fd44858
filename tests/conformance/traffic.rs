//! Random programs on mirrors move the bytes that a model of their copies says, as the links of
//! three simulated devices count them. Under faults, whatever can be read is still right.

use std::ops::Range;

use fastrand::Rng;
use outboard::test::Sim;
use outboard::{Device, Fusion, Mirror, Result};

use crate::kernels::{add, add_into, number};

const DEVICES: usize = 3;
const MIRRORS: usize = 4;
const LEN: usize = 16;
const SIZE: u64 = size_of::<u32>() as u64;

/// As a site, after the devices.
const HOST: usize = DEVICES;

/// Room for the two ranges of one launch.
const TIGHT: &str = "sim?memory=128";

#[outboard::test(seeds = 32)]
async fn only_what_is_stale_moves(sim: Sim) -> Result<()> {
    Program::new(sim.seed(), "sim")?.count_traffic(true).await
}

#[outboard::test(seeds = 32)]
async fn eviction_moves_no_more_than_the_device_held(sim: Sim) -> Result<()> {
    Program::new(sim.seed(), TIGHT)?.count_traffic(false).await
}

#[outboard::test(seeds = 2, faults, cancel)]
async fn no_fault_shows_old_data(sim: Sim) -> Result<()> {
    let mut program = Program::new(sim.seed(), TIGHT)?;
    let mut outcome = Ok(());
    for _ in 0..20 {
        outcome = outcome.and(program.step().await.map(drop));
    }
    outcome.and(program.read_everything().await)
}

#[derive(Clone, Copy)]
struct Element {
    value: u32,
    is_valid_at: [bool; DEVICES + 1],
}

/// In elements.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Moved {
    up: u64,
    down: u64,
}

#[derive(Clone, Debug)]
struct Span {
    mirror: usize,
    range: Range<usize>,
}

struct Model {
    mirrors: Vec<Vec<Element>>,
    moved: Moved,
}

impl Model {
    fn elements(&mut self, span: &Span) -> &mut [Element] {
        &mut self.mirrors[span.mirror][span.range.clone()]
    }

    /// The values, once they have been brought to `site` through the host.
    fn read(&mut self, span: &Span, site: usize) -> Vec<u32> {
        let stale = self.mirrors[span.mirror][span.range.clone()].iter_mut();
        for element in stale.filter(|element| !element.is_valid_at[site]) {
            self.moved.down += u64::from(!element.is_valid_at[HOST]);
            self.moved.up += u64::from(site != HOST);
            (element.is_valid_at[HOST], element.is_valid_at[site]) = (true, true);
        }
        self.elements(span).iter().map(|element| element.value).collect()
    }

    fn write(&mut self, span: &Span, site: usize, values: impl IntoIterator<Item = u32>) {
        for (element, value) in self.elements(span).iter_mut().zip(values) {
            *element = Element { value, is_valid_at: std::array::from_fn(|it| it == site) };
        }
    }

    fn evict(&mut self, mirror: usize, device: usize) {
        for element in &mut self.mirrors[mirror] {
            element.is_valid_at[device] = false;
            if !element.is_valid_at.contains(&true) {
                element.is_valid_at[HOST] = true;
                self.moved.down += 1;
            }
        }
    }
}

/// What a step may move beyond what is stale, if it has to make room.
struct Allowance {
    device: usize,
    /// The elements that it reads on the device.
    inputs: usize,
}

struct Program {
    random: Rng,
    sims: Vec<Sim>,
    mirrors: Vec<Mirror<u32>>,
    model: Model,
}

impl Program {
    fn new(seed: u64, spec: &str) -> Result<Self> {
        let element = Element { value: 1, is_valid_at: std::array::from_fn(|it| it == HOST) };
        Ok(Self {
            random: Rng::with_seed(seed),
            sims: (0..DEVICES).map(|_| Sim::open(spec)).collect::<Result<_>>()?,
            mirrors: (0..MIRRORS).map(|_| Mirror::new(vec![1; LEN])).collect(),
            model: Model { mirrors: vec![vec![element; LEN]; MIRRORS], moved: Moved::default() },
        })
    }

    fn span(&mut self, mirror: usize, len: usize) -> Span {
        let start = self.random.usize(..=LEN - len);
        Span { mirror, range: start..start + len }
    }

    /// Every write on a device is signalled, so that one that fails leaves poison (rule 5).
    async fn step(&mut self) -> Result<Allowance> {
        let (len, to) = (self.random.usize(..=LEN), self.random.usize(..MIRRORS));
        let from = (to + self.random.usize(1..MIRRORS)) % MIRRORS;
        let (x, y) = (self.span(from, len), self.span(to, len));
        let (site, value) = (self.random.usize(..DEVICES), self.random.u32(..));
        let device: Device = self.sims[site].device();
        let [source, mirror] = self.mirrors.get_disjoint_mut([from, to]).unwrap();
        let (source, model) = (source.slice(x.range.clone()), &mut self.model);
        let (choice, mut target) = (self.random.usize(..12), mirror.slice_mut(y.range.clone()));
        println!("step {choice} on device {site}, from {x:?} to {y:?}");
        let mut inputs = 0;
        match choice {
            0 | 1 => {
                Fusion::Always.scope(|| {
                    drop([value, 1].map(|amount| add(amount, &mut target).on(&device).signal()));
                });
                let sums = model.read(&y, site).into_iter().map(|y| y.wrapping_add(value));
                model.write(&y, site, sums.map(|y| y.wrapping_add(1)));
                inputs = len;
            }
            2..=4 => {
                add_into(source, &mut target).on(&device).signal();
                let pairs = model.read(&x, site).into_iter().zip(model.read(&y, site));
                model.write(&y, site, pairs.map(|(x, y)| x.wrapping_add(y)));
                inputs = 2 * len;
            }
            5 => {
                number(&mut target).on(&device).signal();
                model.write(&y, site, 0..);
            }
            6 => {
                target.fill(value).on(&device).signal();
                model.write(&y, site, vec![value; len]);
            }
            7 => {
                target.write(vec![value; len]).signal();
                model.write(&y, HOST, vec![value; len]);
            }
            8 => assert_eq!(target.read().await?, model.read(&y, HOST), "{y:?}"),
            9 => {
                let mut mapped = target.map_mut().await?;
                assert_eq!(*mapped, model.read(&y, HOST), "{y:?}");
                mapped.fill(value);
                model.write(&y, HOST, vec![value; len]);
            }
            10 => {
                mirror.prefetch_range(y.range.clone(), &device).signal();
                inputs = model.read(&y, site).len();
            }
            _ => {
                mirror.evict(&device).signal();
                model.evict(to, site);
            }
        }
        Ok(Allowance { device: site, inputs })
    }

    /// Piece by piece, so that a failure in one hides none of the others.
    async fn read_everything(&mut self) -> Result<()> {
        let mut outcome = Ok(());
        for (mirror, start) in
            (0..MIRRORS).flat_map(|it| (0..LEN).step_by(4).map(move |at| (it, at)))
        {
            let span = Span { mirror, range: start..start + 4 };
            let read = self.mirrors[mirror].slice(span.range.clone()).read().await;
            let expected = self.model.read(&span, HOST);
            outcome = outcome.and(read.map(|values| assert_eq!(values, expected, "{span:?}")));
        }
        outcome
    }

    fn reported(&self) -> Moved {
        let traffic = || self.mirrors.iter().map(Mirror::traffic);
        let up = traffic().map(|it| it.uploaded / SIZE).sum();
        Moved { up, down: traffic().map(|it| it.downloaded / SIZE).sum() }
    }

    async fn count_traffic(mut self, is_roomy: bool) -> Result<()> {
        for _ in 0..40 {
            let (before, moved_before) = (self.model.mirrors.concat(), self.model.moved);
            let Allowance { device, inputs } = self.step().await?;
            let (stale, reported) = (self.model.moved, self.reported());
            if is_roomy {
                assert_eq!(reported, stale);
            } else {
                let is_unsaved = |it: &&Element| it.is_valid_at[device] && !it.is_valid_at[HOST];
                let unsaved = before.iter().filter(is_unsaved).count() as u64;
                let up = stale.up..=moved_before.up + inputs as u64;
                assert!(up.contains(&reported.up), "{reported:?}, not {up:?} up");
                let down = stale.down..=stale.down + unsaved;
                assert!(down.contains(&reported.down), "{reported:?}, not {down:?} down");
                self.model.moved = reported;
            }
            self.compare_copies((!is_roomy).then_some(device));
        }
        self.read_everything().await?;
        assert_eq!(self.reported(), self.model.moved);
        let mut counted = Moved::default();
        for sim in &self.sims {
            sim.device().synchronize().await?;
            counted.up += sim.usage().uploaded / SIZE;
            counted.down += sim.usage().downloaded / SIZE;
        }
        assert_eq!(counted, self.model.moved, "the links count otherwise");
        Ok(())
    }

    /// The model does not choose what is evicted, and follows the device that `may_evict`.
    fn compare_copies(&mut self, may_evict: Option<usize>) {
        for (mirror, elements) in self.mirrors.iter().zip(&mut self.model.mirrors) {
            let valid: [_; DEVICES + 1] = std::array::from_fn(|site| match self.sims.get(site) {
                Some(sim) => mirror.valid_on(&sim.device()),
                None => mirror.valid_on_host(),
            });
            for (index, Element { is_valid_at: expected, .. }) in elements.iter_mut().enumerate() {
                let seen = valid.each_ref().map(|it| it.iter().any(|it| it.contains(&index)));
                if let Some(device) = may_evict.filter(|device| expected[*device]) {
                    expected[HOST] |= seen[HOST];
                    expected[device] = seen[device];
                }
                assert!(
                    seen == *expected && seen.contains(&true),
                    "{index} is not as in {valid:?}"
                );
            }
        }
    }
}
