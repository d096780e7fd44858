//! What the host asks of a worker.

use std::sync::Arc;

use smallvec::SmallVec;

use super::events;
use super::timing::Stopwatch;
use super::visit::{Caller, Span, Visit};
use crate::backend::{Access, Cache, Place, Store, WorkKind};
use crate::function::travel::{Arrival, Decoder, Encoder, Residents, image};
use crate::function::{BoxedBody, Code, Descriptor, Keep, Keeping, Parting, named};
use crate::{Error, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Call,
    Forget,
    Leave,
    Errand,
}

const KINDS: [Kind; 4] = [Kind::Call, Kind::Forget, Kind::Leave, Kind::Errand];
pub(super) const WORK: [WorkKind; 3] = [WorkKind::Task, WorkKind::Parallel, WorkKind::Kernel];
pub(super) const KEEP: [Option<Keep>; 3] = [None, Some(Keep::Whole), Some(Keep::Success)];
pub(super) const CACHE: [Cache; 3] = [Cache::Auto, Cache::Preload, Cache::Stream];
pub(super) const ACCESS: [Access; 3] = [Access::Read, Access::Update, Access::Overwrite];

/// `number` rises from each request to the next. It names the reply, and what the call keeps.
pub(super) fn encode_head(kind: Kind, number: u64, to: &mut Encoder<'_>) -> Result<()> {
    to.choice(&KINDS, kind)?;
    to.put(number)?;
    events::encode_wanted_level(to)
}

pub fn encode_forget(number: u64, resident: u64, to: &mut Encoder<'_>) -> Result<()> {
    encode_head(Kind::Forget, number, to).and_then(|()| to.put(resident))
}

pub fn encode_errand(
    number: u64,
    errand: fn(u64),
    argument: u64,
    to: &mut Encoder<'_>,
) -> Result<()> {
    encode_head(Kind::Errand, number, to)?;
    to.count(image::offset_of(errand as *const ())?).and_then(|()| to.put(argument))
}

pub fn encode_leave(to: &mut Encoder<'_>) -> Result<()> {
    encode_head(Kind::Leave, 0, to)
}

/// Finds so many bytes that the host's [`Sharing`](super::Sharing) has named.
pub type Resolve<'a> = dyn FnMut(WorkKind, u64, usize, Access) -> Place<'static> + 'a;

pub struct Request<'a> {
    pub number: u64,
    kind: Kind,
    rest: &'a [u8],
}

impl<'a> Request<'a> {
    /// `None` tells the worker to leave.
    pub fn decode(message: &'a [u8]) -> Result<Option<Self>> {
        let mut from = Decoder::new(message, None);
        let (kind, number) = (from.choice(&KINDS)?, from.get()?);
        events::decode_wanted_level(&mut from)?;
        Ok((kind != Kind::Leave).then(|| Self { number, kind, rest: from.rest() }))
    }

    /// Makes the call. This runs the user's `Deserialize`, which may unwind.
    ///
    /// # Safety
    /// A host of the same executable wrote the request. What `resolve` gives is the call's alone,
    /// as its access says, until the call has ended.
    pub unsafe fn into_visit(
        self,
        residents: &mut Residents,
        caller: &'static dyn Caller,
        resolve: &mut Resolve<'_>,
    ) -> Result<Arc<Visit>> {
        if self.kind != Kind::Call {
            let from = &mut Decoder::new(self.rest, None);
            let resident = if self.kind == Kind::Errand {
                // SAFETY: this is the offset of such a function.
                let errand: fn(u64) =
                    unsafe { std::mem::transmute(image::address_of(from.count()?)) };
                errand(from.get()?);
                None
            } else {
                residents.remove(&from.get()?)
            };
            let body: BoxedBody = smallbox::smallbox!(Parting(resident));
            let mut visit = Visit::task(self.number, named!("drop"), body, caller);
            visit.spans.push(Span::RESIDENT);
            return Ok(Arc::new(visit));
        }
        let from = &mut Decoder::new(self.rest, Some(residents));
        // SAFETY: these are the offsets of a descriptor, and of the arrival of what follows.
        let (descriptor, mut body) = unsafe {
            let descriptor = &*image::address_of(from.count()?).cast::<Descriptor>();
            let arrival: Arrival = std::mem::transmute(image::address_of(from.count()?));
            (descriptor, arrival(from)?)
        };
        let (kind, keep, cache) = (from.choice(&WORK)?, from.choice(&KEEP)?, from.choice(&CACHE)?);
        let grid = [from.count()?, from.count()?, from.count()?];
        let program = match (kind == WorkKind::Kernel).then(|| body.code()) {
            Some(Code::Kernel(kernel)) => Some(kernel.program()),
            _ => None,
        };
        let travel = body.travel().ok_or_else(|| Error::invalid("cannot travel"))?;
        let mut spans = SmallVec::new();
        for index in 0..from.count()? {
            let (access, bytes, len) = (from.choice(&ACCESS)?, from.count()?, from.count()?);
            let is_copied = from.flag()?;
            let block = match travel.elements(index).filter(|_| is_copied) {
                Some(elements) if access == Access::Overwrite => Some(elements.allocate(bytes)?),
                Some(elements) => Some(elements.decode(bytes, from)?),
                None => None,
            };
            let place = match &block {
                Some(block) => Place::Host(block.0),
                None => resolve(kind, from.count()? as u64, bytes, access),
            };
            spans.push(Span { place, bytes, len, access, block });
        }
        if from.flag()? {
            spans.push(Span::RESIDENT);
        }
        let store = from.optional(|from| {
            let (bytes, access) = (from.count()?, Access::Overwrite);
            let place = resolve(kind, from.count()? as u64, bytes, access);
            spans.push(Span { place, bytes, len: 1, access, block: None });
            // SAFETY: this is the offset of such a function.
            Ok(unsafe { std::mem::transmute::<*const (), Store>(image::address_of(from.count()?)) })
        })?;
        let stopwatch = from.flag()?.then(Stopwatch::new);
        from.finish()?;
        if let Some(part) = keep {
            body = smallbox::smallbox!(Keeping { call: body, part, receipt: None });
        }
        let task = Visit::task(self.number, descriptor, body, caller);
        Ok(Arc::new(Visit { kind, program, store, stopwatch, cache, grid, spans, ..task }))
    }
}
