//! Which kernels may run together, tile by tile, and how a device takes them early.
//!
//! A device that starts a kernel may *claim* a successor that waits for nothing else. The edges
//! to it then become those of a device with queues: it runs at once, and is finished after its
//! predecessors, with its inputs checked then. So poison spreads as between separate launches.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::link::link;
use super::op::{Edge, Wait};
use super::ready::Ready;
use super::{Node, Op, Plan, Scheduler, State, Storage, Use};
use crate::backend::{Command, Follower, Fusing};
use crate::kernel::count_items;
use crate::support::spin::spin;
use crate::support::sync::{AcqRel, Acquire, Relaxed};

/// Less than this stays in a core's caches from one launch to the next anyway.
const WORTH_FUSING: usize = 1 << 20;

/// Two whole arguments that are larger would push each other out of a core's caches at each tile.
const LARGEST_TABLE: usize = 64 << 10;

/// As many as [`Follower`]'s masks have bits.
const LONGEST_CHAIN: usize = u32::BITS as usize;

/// Of an operation's successors, those that are looked at.
const EDGES_SEEN: usize = 8;

/// A signalled kernel waits for the next about a hundredth of the time that it will run.
const BYTES_PER_MICROSECOND_OF_PATIENCE: usize = 2 << 20;
const MOST_MICROSECONDS_OF_PATIENCE: usize = 100;

/// Whether consecutive kernels over the same items run together, tile by tile, while the data is
/// in cache. Results and failures are those of separate launches either way.
///
/// ```
/// # use outboard::{Device, Fusion, offload};
/// # #[offload(kernel)] fn scale(by: f32, x: &mut f32) { *x *= by; }
/// # futures::executor::block_on(async {
/// # let mut x = Device::open("emu").await?.upload(vec![1.0; 64]).await?;
/// Fusion::Always.scope(|| {
///     scale(2.0, &mut x).signal();
///     scale(3.0, &mut x).signal();
/// });
/// assert_eq!(x.read().await?[0], 6.0);
/// # outboard::Result::<()>::Ok(()) }).unwrap();
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fusion {
    /// In a graph; and elsewhere for kernels without loops, over 1 MiB or more, that are submitted
    /// back to back.
    #[default]
    Auto,
    /// Whatever their size and loops. None starts before the scope ends, so none is missed.
    Always,
    /// Each finishes before the next that needs it starts.
    Never,
}

thread_local! {
    static SCOPE: Cell<Fusion> = const { Cell::new(Fusion::Auto) };
    /// The kernels of a scope that forces fusion, each with a blocker of this list's.
    static HELD: RefCell<Vec<Op>> = const { RefCell::new(Vec::new()) };
    /// Whether there are any, in a variable that every wait can afford to read.
    static IS_HOLDING: Cell<bool> = const { Cell::new(false) };
}

impl Fusion {
    /// Applies to the kernels that `submit` signals, or adds to a graph, on this thread.
    pub fn scope<R>(self, submit: impl FnOnce() -> R) -> R {
        struct Leave(Fusion);

        impl Drop for Leave {
            fn drop(&mut self) {
                if self.0 != Fusion::Always {
                    release_held();
                }
                SCOPE.set(self.0);
            }
        }
        let _leave = Leave(SCOPE.replace(self));
        submit()
    }
}

/// Also for a thread that is about to wait inside the scope, perhaps for one of them.
#[inline]
pub(super) fn release_held() {
    if IS_HOLDING.get() {
        IS_HOLDING.set(false);
        let mut ready = Ready::default();
        let held = HELD.take();
        held.iter().for_each(|op| ready.release(op));
        ready.run();
        for op in held {
            op.set(State::RELEASED);
        }
    }
}

impl Plan {
    /// Decides, for a kernel whose grid is known.
    #[inline]
    pub fn choose_fusion(&mut self, is_recorded: bool) {
        let Some(program) = self.program().filter(|it| it.group().is_none()) else { return };
        self.may_share_launch = SCOPE.get() != Fusion::Never;
        self.fusion = match SCOPE.get() {
            Fusion::Auto if is_recorded => Fusion::Always,
            // One that may take any time must not hold up the end of those before it.
            Fusion::Auto if self.per_item_bytes() < WORTH_FUSING || program.has_loops() => {
                Fusion::Never
            }
            chosen => chosen,
        };
    }

    #[inline]
    fn per_item_bytes(&self) -> usize {
        let operands = self.operands.iter().zip(self.per_item());
        operands.filter(|(_, per_item)| *per_item).map(|(operand, _)| operand.bytes).sum()
    }

    /// For each operand. A stored result is nobody's own.
    #[inline]
    fn per_item(&self) -> impl Iterator<Item = bool> {
        self.program().into_iter().flat_map(|it| it.regions_are_per_item()).chain([false])
    }

    pub(super) fn items(&self) -> usize {
        count_items(self.grid)
    }

    /// Only the addresses of the storages, which need not be alive.
    fn spans(&self) -> impl Iterator<Item = (*const Storage, Range<usize>, Use, bool)> {
        self.operands.iter().zip(self.per_item()).filter_map(|(operand, per_item)| {
            operand.span().map(|(storage, range)| (storage, range, operand.usage, per_item))
        })
    }
}

/// Each pair of operands that overlap: their uses, and whether each item has the same bytes of both.
fn overlaps<'a>(earlier: &'a Plan, later: &'a Plan) -> impl Iterator<Item = (Use, Use, bool)> + 'a {
    earlier.spans().flat_map(move |(storage, range, usage, per_item)| {
        later.spans().filter_map(move |other| {
            let overlaps =
                storage == other.0 && range.start < other.1.end && other.1.start < range.end;
            overlaps.then_some((usage, other.2, per_item && other.3 && range == other.1))
        })
    })
}

/// Whether no item of one depends on any item of the other but its own.
pub(super) fn go_item_by_item(earlier: &Plan, later: &Plan) -> bool {
    earlier.items() == later.items()
        && overlaps(earlier, later)
            .all(|(first, second, is_aligned)| is_aligned || !(first.writes() || second.writes()))
}

fn may_fuse(earlier: &Plan, later: &Plan) -> bool {
    earlier.fusion != Fusion::Never
        && later.fusion != Fusion::Never
        && go_item_by_item(earlier, later)
}

/// Whether each has a large whole argument that the other has not.
fn compete_for_cache(one: &Plan, other: &Plan) -> bool {
    let has_own_table = |one: &Plan, other: &Plan| {
        one.spans().any(|(storage, range, _, per_item)| {
            !per_item && range.len() > LARGEST_TABLE && other.spans().all(|it| it.0 != storage)
        })
    };
    has_own_table(one, other) && has_own_table(other, one)
}

/// How a device with queues, which sees the successors for itself, should treat a kernel.
pub(super) fn fusing(op: &Node) -> Fusing {
    let state = op.state();
    match op.plan.fusion {
        _ if !op.plan.may_share_launch => Fusing::Never,
        _ if state.has(State::HELD) => Fusing::Forced { is_whole: state.has(State::RELEASED) },
        Fusion::Always => Fusing::Gladly,
        Fusion::Auto | Fusion::Never => Fusing::WithoutLoops,
    }
}

/// Whether `later` should wait for `earlier` even if it need not, to share its tiles.
pub(super) fn gains_by_following(earlier: &Plan, later: &Plan) -> bool {
    may_fuse(earlier, later)
        && later.per_item_bytes() >= WORTH_FUSING
        && overlaps(earlier, later).any(|(.., is_aligned)| is_aligned)
}

/// The latest kernels that may be fused and wait for nothing but each other.
pub(super) type Streak = Vec<Weak<Node>>;

impl Scheduler {
    /// For a kernel that may be fused, while its submitter still blocks it.
    #[cold]
    pub(super) fn offer_for_fusion(&self, op: &Op, ready: &mut Ready) {
        let is_held = SCOPE.get() == Fusion::Always;
        if self.host_lanes.is_some() {
            self.extend_streak(op, is_held, ready);
        }
        if is_held && (self.host_lanes.is_some() || self.has_queues) {
            op.set(State::HELD);
            op.blockers.fetch_add(1, Relaxed);
            HELD.with_borrow_mut(|held| held.push(op.clone()));
            IS_HOLDING.set(true);
        }
    }

    fn extend_streak(&self, op: &Op, is_held: bool, ready: &mut Ready) {
        let mut streak = self.streak.lock();
        let members = streak.iter().filter_map(Weak::upgrade).filter(|it| !it.is_done());
        let members: Vec<Op> = members.collect();
        let is_unhindered = op.blockers.load(Acquire) == 1 + count_edges(&members, op);
        if let Some(last) = members.last()
            && is_beside(last, op)
            && gains_by_following(&last.plan, &op.plan)
            && (is_held || last.plan.fusion == Fusion::Auto)
        {
            link(last, op, Wait::Done, false, ready);
        }
        let kept = &members[members.len().saturating_sub(LONGEST_CHAIN)..];
        streak.clear();
        streak.extend(kept.iter().chain(is_unhindered.then_some(op)).map(Arc::downgrade));
    }
}

/// Whether the two would run on the same cores.
pub(super) fn is_beside(one: &Node, other: &Node) -> bool {
    one.home.get().zip(other.home.get()).is_some_and(|(one, other)| {
        Arc::ptr_eq(&one.scheduler, &other.scheduler) && one.stream == other.stream
    })
}

fn for_each_edge(from: &[Op], to: &Op, mut visit: impl FnMut(&mut Edge)) {
    for member in from {
        let mut links = member.links.lock();
        let edges = links.successors.iter_mut().take(EDGES_SEEN);
        edges
            .filter(|it| it.wait == Wait::Done && Arc::ptr_eq(&it.successor, to))
            .for_each(&mut visit);
    }
}

fn count_edges(from: &[Op], to: &Op) -> u32 {
    let mut count = 0;
    for_each_edge(from, to, |_| count += 1);
    count
}

/// Takes the kernels that can run with `head`, which has started and not ended.
pub(super) fn claim_followers(head: Op) -> Vec<Follower> {
    let patience = (head.plan.per_item_bytes() / BYTES_PER_MICROSECOND_OF_PATIENCE)
        .clamp(1, MOST_MICROSECONDS_OF_PATIENCE);
    let (mut chain, mut followers) = (vec![head], Vec::new());
    while chain.len() < LONGEST_CHAIN {
        let mut next = None;
        spin(Duration::from_micros(patience as u64), || {
            next = claim_next(&chain);
            next.is_some() || !may_yet_be_followed(&chain[chain.len() - 1])
        });
        let Some(next) = next else { break };
        let has_started = next.try_start();
        next.announce();
        if let (Some(probe), Some(head)) = (next.probe(), chain[0].probe()) {
            probe.fuse_into(head);
        }
        followers.push(follower(&chain, &next, has_started));
        // One that was withdrawn poisons nothing, so nothing may count on it to.
        if !has_started {
            break;
        }
        chain.push(next);
    }
    followers
}

/// Whether its submitter may be about to signal another, or is doing so.
fn may_yet_be_followed(last: &Node) -> bool {
    let links = last.links.lock();
    let is_watched = links.rare.as_ref().is_some_and(|rare| !rare.watchers.is_empty());
    let is_hopeful = |edge: &Edge| may_fuse(&last.plan, &edge.successor.plan);
    last.plan.fusion == Fusion::Auto
        && last.state().has(State::DETACHED)
        && links.owner.is_none()
        && !is_watched
        && links.successors.iter().take(EDGES_SEEN).all(is_hopeful)
}

fn claim_next(chain: &[Op]) -> Option<Op> {
    chain.iter().rev().find_map(|member| {
        let links = member.links.lock();
        let edges = links.successors.iter().take(EDGES_SEEN).filter(|it| it.wait == Wait::Done);
        let waiting: Vec<Op> = edges.map(|edge| edge.successor.clone()).collect();
        drop(links);
        waiting.into_iter().find(|next| claim(chain, next))
    })
}

/// No member can finish meanwhile, so the edges that are counted are all still blockers. If there
/// is no other blocker, the submission is over too.
fn claim(chain: &[Op], next: &Op) -> bool {
    let is_forced = next.state().has(State::HELD);
    let goes_with = |it: &Op| {
        may_fuse(&it.plan, &next.plan) && (is_forced || !compete_for_cache(&it.plan, &next.plan))
    };
    if !is_beside(&chain[0], next) || !chain.iter().all(goes_with) {
        return false;
    }
    let edges = count_edges(chain, next);
    if next.blockers.compare_exchange(edges, 0, AcqRel, Relaxed).is_err() {
        return false;
    }
    next.unended.fetch_add(edges, Relaxed);
    next.set(State::ENDS_EARLY);
    for_each_edge(chain, next, |edge| edge.wait = Wait::Ended);
    true
}

fn follower(chain: &[Op], next: &Op, has_started: bool) -> Follower {
    let (mut reads, mut reuses, mut reads_poison) = (0, 0, false);
    for operand in &next.plan.operands {
        let Some((storage, range)) = operand.span() else { continue };
        let writes_it = |member: &Op| {
            member.plan.spans().any(|it| it.0 == storage && it.1 == range && it.2.writes())
        };
        let last_writer = chain.iter().rposition(writes_it).map_or(0, |member| 1 << member);
        reuses |= last_writer;
        reads |= if operand.usage.reads() { last_writer } else { 0 };
        // SAFETY: it has started. All its predecessors but the chain are done.
        reads_poison |=
            has_started && last_writer == 0 && unsafe { operand.check_poison() }.is_err();
    }
    Follower { command: Command::new(next.clone()), reads, reuses, reads_poison }
}
