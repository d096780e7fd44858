//! Submitting an offload that has mirrors among its arguments.
//!
//! A mirror is bound as a buffer whose storage is its home. Here, at the last moment, each such
//! operand is pointed at the copy that the device is to use.

use smallvec::SmallVec;

use super::books::{Books, with_books};
use super::host::host;
use super::placement::{MirrorUse, Placed, check_usable};
use super::validity::Site;
use super::{prefetching, submit_internally};
use crate::offload::Draft;
use crate::schedule::{Mode, NewOp, Operand, Owner, Step, Undo};
use crate::{Error, Result};

/// # Safety
/// As for [`Draft::submit`].
#[inline(never)]
pub(crate) unsafe fn submit(mut draft: Draft, mode: Mode) -> (Owner, Undo) {
    let device = draft.checked_device();
    let runner = device.clone().unwrap_or_else(host);
    let (mut indexes, mut uses) = (SmallVec::<[usize; 4]>::new(), SmallVec::<[Placed; 4]>::new());
    for index in 0..draft.plan.operands.len() {
        // SAFETY: the draft is yet to be submitted.
        match unsafe { MirrorUse::of(&draft.plan.operands[index]) } {
            Some(Ok(of)) => {
                indexes.push(index);
                uses.push(Placed::new(of, &runner));
            }
            Some(Err(error)) => draft.refuse(error),
            None => {}
        }
    }
    let arguments = if draft.plan.is_replay() { &[] } else { &uses[..] };
    let verdict =
        draft.error.take().map_or_else(|| check_apart(arguments.iter().map(|it| &it.of)), Err);
    with_books(|books| {
        books.call_site = Some(draft.plan.call_site);
        let verdict = verdict
            .and_then(|()| check_usable(&uses, draft.ignores_leases))
            // Or each retry against a stalled device would queue more evictions (rule 8).
            .and_then(|()| if mode == Mode::Signalled { runner.check_room() } else { Ok(()) })
            .and_then(|()| place(books, &draft, &mut uses));
        let submitted = books.run(&uses, mode, verdict, |books, verdict| {
            draft.error = verdict.err();
            if device.is_none() && draft.error.is_none() {
                // SAFETY: the caller's promise is the same.
                return unsafe { submit_before_opening(draft, mode, &indexes) };
            }
            draft.require_device(&runner).expect("it was chosen so");
            for (index, placed) in indexes.iter().zip(&uses) {
                let (storage, range) = books.locate_use(placed);
                draft.plan.operands[*index].move_within(storage, range.start);
            }
            // SAFETY: the caller's promise is the same, and the books hold the mirrors' storages.
            unsafe { draft.submit_as_bound(mode) }
        });
        books.unplace(&mut uses);
        submitted
    })
}

/// Only [`shared_mut`](super::Mirror::shared_mut) can make two arguments overlap (rule 1).
pub(crate) fn check_apart<'a>(uses: impl Iterator<Item = &'a MirrorUse> + Clone) -> Result<()> {
    for (at, one) in uses.clone().enumerate() {
        if let Some(other) = uses.clone().take(at).find(|other| other.conflicts_with(one)) {
            let [one, other] = [other, one].map(MirrorUse::range);
            return Err(Error::invalid(format!(
                "has two arguments that overlap in a mirror, at bytes {one:?} and {other:?}, \
                 and writes one of them"
            )));
        }
    }
    Ok(())
}

/// A transfer uses the home, unless it is to read what its device has already.
fn place(books: &mut Books, draft: &Draft, uses: &mut [Placed]) -> Result<()> {
    let plan = &draft.plan;
    match plan.step {
        // A mapping shows the home, whoever runs it.
        _ if draft.ignores_leases => Ok(()),
        Step::Call(_) | Step::Fill(_) => books.place(uses),
        Step::Wait if std::ptr::eq(plan.descriptor, prefetching()) => books.place(uses),
        Step::Copy => {
            for Placed { of, device, replica } in uses {
                let covering = books.covering(of.mirror(), device.number, &of.range());
                if let site @ Site::Replica(key) = books.site_of(covering)
                    && let pieces = books.mirrors[of.mirror()].validity.pieces(of.range())
                    && !of.usage().excludes_readers()
                    && pieces.iter().all(|(_, holders)| holders.has(site))
                {
                    books.pin(key);
                    *replica = Some(key);
                }
            }
            Ok(())
        }
        Step::Strided(_) if uses.iter().any(|it| !it.device.backend.copies_strided()) => Err(
            Error::invalid("is the host's to run, as it has a window of a mirror; leave out `.on`"),
        ),
        _ => Ok(()),
    }
}

/// For a signal to a default device that is still opening, which cannot take a place in any
/// order yet. It gets the homes as plain host memory, and the host holds their place for it: one
/// operation before it, and one that ends as it does.
///
/// # Safety
/// As for [`Draft::submit`]. The operands at `indexes` are all that are in storages.
#[cold]
unsafe fn submit_before_opening(mut draft: Draft, mode: Mode, indexes: &[usize]) -> (Owner, Undo) {
    let [before, during] = [(); 2].map(|()| {
        let mut plan = NewOp::new(draft.plan.descriptor);
        (plan.call_site, plan.label) = (draft.plan.call_site, draft.plan.label.clone());
        plan.operands.extend(indexes.iter().map(|index| draft.plan.operands[*index].clone()));
        host().adopt(plan, None)
    });
    for index in indexes {
        let operand = &draft.plan.operands[*index];
        // SAFETY: the draft is yet to be submitted.
        let (home, range) = unsafe { operand.buffer() }.expect("it is in a home");
        let start = home.host_address().expect("a home is host memory").wrapping_add(range.start);
        draft.plan.operands[*index] =
            Operand::on_host(start, range.len(), operand.len, operand.usage);
        draft.plan.keep(Box::new(home.hold()));
    }
    draft.after.push(before.clone());
    // SAFETY: the homes are borrowed, and the books are locked, so nothing comes between these.
    unsafe {
        submit_internally(&before, &[]);
        let (owner, undo) = draft.submit_as_bound(mode);
        during.hold_behind(owner.op(), true);
        submit_internally(&during, &[]);
        (owner, undo)
    }
}
