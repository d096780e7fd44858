//! The mirrors of a graph.
//!
//! A replay is one operation, so all its copies are placed and brought up to date at once, and its
//! nodes are pointed at them. If they do not fit together, or if one memory would have to see
//! what is written in another, the nodes use the homes, as they would any of the host's memory.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use super::books::{with_books, with_books_soon};
use super::placement::{MirrorUse, Placed, check_usable, in_order};
use crate::Result;
use crate::offload::Draft;
use crate::schedule::{Held, Mode, Owner, Script, Undo, Use};

/// What the nodes of a script do to mirrors.
pub(crate) struct Replayed {
    /// One for all the nodes that use the same range on the same device.
    uses: Vec<Placed>,
    /// Each operand in a mirror: its node, its index there, and its use.
    operands: Vec<[usize; 3]>,
    rebound: Arc<Rebound>,
}

/// The script as it was last pointed at copies, with where each use was. It holds their memory, so
/// the eviction of any of them empties it.
#[derive(Default)]
pub(super) struct Rebound(Mutex<Option<Binding>>);

pub(super) struct Binding(Vec<(Held, usize)>, Arc<Script>);

impl Rebound {
    pub fn lock(&self) -> MutexGuard<'_, Option<Binding>> {
        crate::support::lock(&self.0)
    }
}

/// A replay's copies, between its preparation and its submission.
pub(crate) struct Pins(Vec<Placed>);

impl Replayed {
    /// `None` if the nodes are to use the homes, or have no mirrors.
    pub fn of(script: &Script) -> Result<Option<Self>> {
        let (mut uses, mut operands) = (Vec::<Placed>::new(), Vec::new());
        let mut known = HashMap::new();
        for (number, node) in script.nodes().iter().enumerate() {
            for (index, operand) in node.plan().operands.iter().enumerate() {
                // SAFETY: the node holds its operands.
                let of = unsafe { MirrorUse::of(operand) }.transpose()?;
                let Some((of, device)) = of.zip(node.device()) else { continue };
                let unlike_any = operand.lattice.as_ref().map(|_| (number, index));
                let likeness = (of.mirror(), of.range(), device.number, unlike_any);
                let at = *known.entry(likeness).or_insert_with(|| {
                    uses.push(Placed::new(of, device));
                    uses.len() - 1
                });
                // What the first of them overwrites is not needed by the others either.
                let usage = &mut uses[at].of.operand.usage;
                if *usage == Use::Read && operand.usage.writes() {
                    *usage = Use::Update;
                }
                operands.push([number, index, at]);
            }
        }
        let is_placeable = !uses.is_empty() && !spans_memories(&uses);
        Ok(is_placeable.then(|| Self { uses, operands, rebound: Arc::default() }))
    }

    /// Places the copies, if they fit, and returns `script` on those.
    pub fn place(&mut self, script: &Arc<Script>) -> Result<Option<(Arc<Script>, Pins)>> {
        let mut pins = Pins(self.uses.clone());
        let places = with_books(|books| {
            check_usable(&pins.0, false).and_then(|()| books.place(&mut pins.0)).ok()?;
            let places = pins.0.iter().map(|placed| books.locate_use(placed));
            Some(Vec::from_iter(places.map(|(held, range)| (held.clone(), range.start))))
        });
        let Some(places) = places else { return Ok(None) };
        if places.iter().all(|(held, _)| held.is_mirror()) {
            return Ok(Some((script.clone(), pins)));
        }
        let address = |(held, start): &(Held, usize)| (&raw const **held, *start);
        if let Some(Binding(earlier, script)) = &*self.rebound.lock()
            && earlier.iter().map(address).eq(places.iter().map(address))
        {
            return Ok(Some((script.clone(), pins)));
        }
        let mut nodes = script.nodes().to_vec();
        for of_node in self.operands.chunk_by(|one, other| one[0] == other[0]) {
            let node = &mut nodes[of_node[0][0]];
            let moves =
                of_node.iter().map(|[_, index, at]| (*index, &places[*at].0, places[*at].1));
            *node = Arc::new(node.moved(moves)?);
        }
        let script = Arc::new(Script::new(nodes));
        self.rebound = Arc::new(Rebound(Mutex::new(Some(Binding(places, script.clone())))));
        with_books(|books| {
            for key in pins.0.iter().filter_map(|placed| placed.replica) {
                let scripts = &mut books.replicas[key].scripts;
                scripts.retain(|it| {
                    it.strong_count() > 0 && it.as_ptr() != Arc::as_ptr(&self.rebound)
                });
                scripts.push(Arc::downgrade(&self.rebound));
            }
        });
        Ok(Some((script, pins)))
    }
}

impl Pins {
    /// # Safety
    /// As for [`Draft::submit`]. The draft replays the script that came with these.
    #[inline(never)]
    pub unsafe fn submit(self, mut draft: Draft, mode: Mode) -> (Owner, Undo) {
        with_books(|books| {
            books.call_site = Some(draft.plan.call_site);
            let verdict = draft.error.take().map_or_else(|| check_usable(&self.0, false), Err);
            let submitted = books.run(&self.0, mode, verdict, |_, verdict| {
                draft.error = verdict.err();
                // SAFETY: the caller's promise is the same.
                unsafe { draft.submit_as_bound(mode) }
            });
            drop(self);
            submitted
        })
    }
}

impl Drop for Pins {
    fn drop(&mut self) {
        let mut uses = std::mem::take(&mut self.0);
        with_books_soon(move |books| books.unplace(&mut uses));
    }
}

/// Whether one use writes what another uses in other memory.
fn spans_memories(uses: &[Placed]) -> bool {
    let memory = |it: &Placed| {
        let is_home = it.device.shares_host_memory || it.of.operand.lattice.is_some();
        (!is_home).then_some(it.device.number)
    };
    let sorted = Vec::from_iter(in_order(uses).into_iter().map(|at| &uses[at]));
    sorted.iter().enumerate().any(|(at, one)| {
        let overlaps = |it: &&&Placed| {
            it.of.mirror() == one.of.mirror() && it.of.range().start < one.of.range().end
        };
        let mut others = sorted[at + 1..].iter().take_while(overlaps);
        others.any(|it| {
            memory(it) != memory(one) && (it.of.usage().writes() || one.of.usage().writes())
        })
    })
}
