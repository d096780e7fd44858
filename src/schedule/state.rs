//! The flags of an operation's life.

/// A set of the flags below. Apart from `QUEUED` and `DUMPING`, a flag is never cleared.
#[derive(Clone, Copy)]
pub(crate) struct State(pub(super) u32);

impl State {
    /// The backend has begun it. Never set after `ABORTED`.
    pub(super) const STARTED: u32 = 1;
    /// It will fail, with `links.error`, whatever else happens.
    pub(super) const ABORTED: u32 = 1 << 1;
    /// It was aborted before it started and left its buffers' order, so it poisons nothing.
    pub(super) const WITHDRAWN: u32 = 1 << 2;
    /// Its outcome is known to those who await it. A failure may be known before `DONE`.
    pub(super) const DECIDED: u32 = 1 << 3;
    /// It has let go of its buffers and its successors. Implies `DECIDED`.
    pub(super) const DONE: u32 = 1 << 4;
    /// `links.error` is its outcome. Set with `DECIDED`.
    pub(super) const FAILED: u32 = 1 << 5;
    /// It is waiting for room in the queue, which counts as one of its blockers.
    pub(super) const QUEUED: u32 = 1 << 6;
    /// It has been given room in the queue.
    pub(super) const ADMITTED: u32 = 1 << 7;
    /// No poll is bound to follow, so the device keeps its failure for `synchronize`.
    pub(super) const DETACHED: u32 = 1 << 8;
    /// Its owner is gone.
    pub(super) const ABANDONED: u32 = 1 << 9;
    /// Somebody has been given its failure.
    pub(super) const OBSERVED: u32 = 1 << 10;
    /// Its failure has been left with its device.
    pub(super) const REPORTED: u32 = 1 << 13;
    /// It has given its room back.
    pub(super) const LEFT_QUEUE: u32 = 1 << 12;
    /// It is a replay whose parts have each healed or poisoned their own outputs.
    pub(super) const SETTLED: u32 = 1 << 15;
    /// A scope that forces fusion holds it back, or did.
    pub(super) const HELD: u32 = 1 << 20;
    /// That scope has let go of all its kernels.
    pub(super) const RELEASED: u32 = 1 << 21;
    /// It is the last part of a replay's round.
    pub(super) const ENDS_ROUND: u32 = 1 << 22;
    /// It has a probe. Set before it is shared.
    pub(super) const PROBED: u32 = 1 << 30;
    /// Its device may end it before it can be finished: it is enqueued or fused behind unfinished
    /// work, or its outputs are to be dumped.
    pub(super) const ENDS_EARLY: u32 = 1 << 16;
    /// Its data is to be dumped. Set before it is submitted, as the next one is.
    pub(super) const DUMPED: u32 = 1 << 17;
    /// It is the host's own: a transfer of a mirror's.
    pub(super) const HOSTS: u32 = 1 << 18;
    /// It has not started, and a dump is reading its inputs. Never set after `ABORTED`.
    pub(super) const DUMPING: u32 = 1 << 27;
    /// It has failed and may never be done, behind a lost device or a closed one's neighbour.
    pub(super) const STRANDED: u32 = 1 << 11;

    #[inline]
    pub(super) fn has(self, flags: u32) -> bool {
        self.0 & flags != 0
    }

    #[inline]
    pub fn is_decided(self) -> bool {
        self.has(Self::DECIDED)
    }

    #[inline]
    pub fn is_done(self) -> bool {
        self.has(Self::DONE)
    }

    /// Whether it has stopped waiting for room, one way or the other.
    #[inline]
    pub fn is_past_the_queue(self) -> bool {
        self.has(Self::ADMITTED | Self::DECIDED)
    }

    /// Whether it failed without ever getting room in the queue.
    pub fn was_refused(self) -> bool {
        self.has(Self::FAILED) && !self.has(Self::ADMITTED)
    }

    pub(super) fn is_stranded(self) -> bool {
        self.has(Self::STRANDED)
    }

    /// Whether it is bound to poison its outputs, and has yet to.
    pub(super) fn will_poison(self) -> bool {
        self.has(Self::ABORTED) && !self.has(Self::WITHDRAWN | Self::DONE)
    }

    /// Whether its end is to heal or poison what it was to write.
    pub(super) fn owns_its_outputs(self) -> bool {
        !self.has(Self::WITHDRAWN) && (!self.has(Self::SETTLED) || self.has(Self::ABORTED))
    }

    /// Whether no backend is running it or ever will.
    pub(super) fn is_off_the_device(self) -> bool {
        self.is_done() || (self.has(Self::ABORTED) && !self.has(Self::STARTED | Self::DUMPING))
    }
}
