//! What is known of every mirror and every copy, under one lock.
//!
//! One lock, because a launch may use several mirrors and evict any other. It is held while work
//! is submitted, so the books are in the order of submission (rule 2). It comes before all of the
//! scheduler's locks, and whatever a submission sets going is put off until it is released.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::panic::Location;
use std::sync::{Arc, LazyLock, Mutex};

use slab::Slab;

use super::Traffic;
use super::residence::{Replica, Residents};
use super::validity::{Site, Validity};
use super::withdrawal::Tentative;
use crate::function::Descriptor;
use crate::schedule::{Held, NewOp, Operand, Step, Use, deferring};
use crate::support::lock;

#[derive(Default)]
pub(super) struct Books {
    pub mirrors: Slab<Entry>,
    pub replicas: Slab<Replica>,
    /// By the device's number.
    pub devices: BTreeMap<u32, Residents>,
    pub clock: u64,
    /// Of the offload that is being submitted, for the moves that it causes.
    pub call_site: Option<&'static Location<'static>>,
}

pub(super) struct Entry {
    pub home: Arc<Held>,
    pub align: usize,
    pub validity: Validity,
    /// Writes that could still be withdrawn, by their start. They do not overlap.
    pub tentative: BTreeMap<usize, Tentative>,
    /// Its replicas, each with its device's number.
    pub replicas: BTreeSet<(u32, usize)>,
    /// Those that new work may use, by device and start. None lies within another.
    pub windows: BTreeMap<(u32, usize), usize>,
    pub traffic: Traffic,
    /// How many writes have been submitted.
    pub writes: u64,
}

type Chore = Box<dyn FnOnce(&mut Books) + Send>;

static BOOKS: LazyLock<Mutex<Books>> = LazyLock::new(Mutex::default);

/// What the thread that has the books has left for itself.
static CHORES: Mutex<Vec<Chore>> = Mutex::new(Vec::new());

thread_local! {
    static HAS_BOOKS: Cell<bool> = const { Cell::new(false) };
    static HAS_CHORES: Cell<bool> = const { Cell::new(false) };
}

/// Whether the program has made a mirror.
pub(super) fn are_open() -> bool {
    LazyLock::get(&BOOKS).is_some()
}

pub(super) fn with_books<R>(act: impl FnOnce(&mut Books) -> R) -> R {
    struct Holding;
    impl Drop for Holding {
        fn drop(&mut self) {
            HAS_BOOKS.set(false);
        }
    }
    deferring(|| {
        let mut books = lock(&BOOKS);
        HAS_BOOKS.set(true);
        let _holding = Holding;
        let result = act(&mut books);
        while HAS_CHORES.replace(false) {
            let chores = std::mem::take(&mut *lock(&CHORES));
            chores.into_iter().for_each(|chore| chore(&mut books));
        }
        books.call_site = None;
        result
    })
}

/// For a `Drop`, which may come while this thread has the books.
pub(super) fn with_books_soon(chore: impl FnOnce(&mut Books) + Send + 'static) {
    if HAS_BOOKS.get() {
        HAS_CHORES.set(true);
        lock(&CHORES).push(Box::new(chore));
    } else {
        with_books(chore);
    }
}

impl Books {
    pub fn add_mirror(&mut self, home: Arc<Held>, align: usize) -> usize {
        self.mirrors.insert(Entry {
            validity: Validity::at_home(home.bytes),
            home,
            align,
            tentative: BTreeMap::new(),
            replicas: BTreeSet::new(),
            windows: BTreeMap::new(),
            traffic: Traffic::default(),
            writes: 0,
        })
    }

    pub fn remove_mirror(&mut self, mirror: usize) {
        for (_, key) in self.mirrors.remove(mirror).replicas {
            self.replicas[key].mirror = None;
            self.evict(key);
        }
    }

    /// The storage of a site, and where in it the mirror's bytes `range` are.
    pub fn locate(&self, mirror: usize, site: Site, range: &Range<usize>) -> (&Held, Range<usize>) {
        let Site::Replica(key) = site else { return (&self.mirrors[mirror].home, range.clone()) };
        let Replica { memory, window, .. } = &self.replicas[key];
        let memory = memory.as_ref().expect("a replica that is a site has memory");
        (memory, range.start - window.start..range.end - window.start)
    }

    pub fn plan(&self, name: &'static Descriptor, step: Step) -> NewOp {
        let mut plan = NewOp::new(name);
        (plan.step, plan.call_site) = (step, self.call_site.unwrap_or(plan.call_site));
        plan
    }

    pub fn operand(&self, mirror: usize, site: Site, range: &Range<usize>, usage: Use) -> Operand {
        let (storage, range) = self.locate(mirror, site, range);
        Operand::in_buffer(storage, range, 0, usage)
    }
}
