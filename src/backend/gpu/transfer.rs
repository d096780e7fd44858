//! Copies, fills, and the host memory that a kernel is given.

use smallvec::SmallVec;

use super::card::Block;
use super::timing::Timing;
use super::worker::Worker;
use super::{At, Driver};
use crate::backend::host;
use crate::backend::{Access, Place, Region, Running, Strides};
use crate::kernel::emit::Hardware;
use crate::profile::Phase;
use crate::{Error, Result};

/// A copy or a fill up to this size takes about as long as launching it.
const BRIEF_BYTES: usize = 1 << 20;

enum Side<'a, D: Driver> {
    Host(*mut u8),
    Device(At<'a, D>),
}

fn locate<'a, D: Driver>(region: Region<'a>, timing: &mut Timing<D>) -> Result<Side<'a, D>> {
    match region.place {
        Place::Host(address) => Ok(Side::Host(address)),
        Place::Device { allocation, offset } => {
            let foreign = || Error::invalid("has a buffer of another kind of device");
            let block = allocation.downcast_ref::<Block<D>>().ok_or_else(foreign)?;
            Ok(Side::Device(block.start(timing)?.plus(offset)))
        }
    }
}

impl<D: Driver> Worker<D> {
    pub(super) fn copy(&mut self, running: &Running) -> Result<()> {
        let regions: SmallVec<[_; 2]> = running.regions().collect();
        let (driver, bytes) = (&self.card.driver, regions[1].bytes);
        // SAFETY: both regions have `bytes`, and are reserved until the command ends (rule 2).
        unsafe {
            match (locate(regions[0], &mut self.timing)?, locate(regions[1], &mut self.timing)?) {
                _ if bytes == 0 => Ok(()),
                (Side::Host(from), Side::Device(to)) => self.upload(from, to, bytes),
                (Side::Device(from), Side::Host(to)) => self.download(from, to, bytes),
                (Side::Host(from), Side::Host(to)) => {
                    self.settle().map(|()| host::copy_part(from, to, bytes, bytes))
                }
                (Side::Device(from), Side::Device(to)) => {
                    self.mark_if(bytes > BRIEF_BYTES);
                    self.timed(Phase::TransferIn, |it| driver.copy(it.queue()?, from, to, bytes))
                }
            }
        }
    }

    pub(super) fn copy_strided(&mut self, running: &Running, strides: &Strides) -> Result<()> {
        let places: SmallVec<[_; 2]> = running.regions().map(|region| region.place).collect();
        let [Place::Host(from), Place::Host(to)] = places[..] else {
            unreachable!("a strided copy is within host memory")
        };
        // SAFETY: both regions hold the runs, and are reserved until the command ends (rule 2).
        self.settle().map(|()| unsafe { strides.copy(from, to, 0..strides.bytes()) })
    }

    /// Keeps the end of earlier commands from waiting for one that `may_be_long`.
    pub(super) fn mark_if(&mut self, may_be_long: bool) {
        if may_be_long {
            self.mark();
        }
    }

    /// Gets ready to copy these bytes of the host's, and says whether the device reaches them. Then
    /// the copy is only put on the queue, so the lane goes on to its next command.
    fn prepare_for(&mut self, host: *const u8, bytes: usize) -> Result<bool> {
        let is_in_reach =
            self.card.driver.hardware() == Hardware::Cpu || self.card.pinned.contain(host, bytes);
        self.mark_if(is_in_reach && bytes > BRIEF_BYTES);
        if is_in_reach { Ok(true) } else { self.settle().map(|()| false) }
    }

    /// # Safety
    /// As for [`Driver::queue_upload`].
    unsafe fn upload(&mut self, from: *const u8, to: At<D>, bytes: usize) -> Result<()> {
        let (driver, is_in_reach) = (&self.card.driver, self.prepare_for(from, bytes)?);
        // SAFETY: the caller's promise is the same.
        self.timed(Phase::TransferIn, |worker| unsafe {
            match is_in_reach {
                true => driver.queue_upload(worker.queue()?, from, to, bytes),
                false => driver.upload(worker.idle_queue()?, from, to, bytes),
            }
        })
    }

    /// # Safety
    /// As for [`Driver::queue_download`].
    unsafe fn download(&mut self, from: At<D>, to: *mut u8, bytes: usize) -> Result<()> {
        let (driver, is_in_reach) = (&self.card.driver, self.prepare_for(to, bytes)?);
        // SAFETY: the caller's promise is the same.
        self.timed(Phase::TransferOut, |worker| unsafe {
            match is_in_reach {
                true => driver.queue_download(worker.queue()?, from, to, bytes),
                false => driver.download(worker.idle_queue()?, from, to, bytes),
            }
        })
    }

    pub(super) fn fill(&mut self, running: &Running, pattern: &[u8]) -> Result<()> {
        let region = running.regions().next().expect("a fill has a region");
        self.mark_if(region.bytes > BRIEF_BYTES);
        // SAFETY: the region is reserved until the command ends (rule 2).
        unsafe {
            match locate(region, &mut self.timing)? {
                _ if region.bytes == 0 => Ok(()),
                Side::Host(to) => self.settle().map(|()| host::fill(to, region.bytes, pattern)),
                Side::Device(to) => {
                    self.timed(Phase::TransferIn, |it| it.repeat(pattern, to, region.bytes))
                }
            }
        }
    }

    /// # Safety
    /// As for [`Driver::fill`], but any pattern will do of which `bytes` holds a whole number.
    pub(super) unsafe fn repeat(&mut self, pattern: &[u8], to: At<D>, bytes: usize) -> Result<()> {
        if bytes == 0 {
            return Ok(());
        }
        let repeats = |period: &usize| {
            to.offset.is_multiple_of(*period)
                && pattern.len() >= *period
                && pattern.chunks(*period).all(|part| part == &pattern[..*period])
        };
        let driver = &self.card.driver;
        // SAFETY: every write ends within `bytes`, and each copy reads what is already filled.
        unsafe {
            if let Some(period) = [1, 2, 4].into_iter().find(repeats) {
                return driver.fill(self.queue()?, to, bytes, &pattern[..period]);
            }
            let seed = pattern.repeat(bytes.min(64 << 10).div_ceil(pattern.len()));
            self.settle()?;
            driver.upload(self.idle_queue()?, seed.as_ptr(), to, seed.len())?;
            let mut filled = seed.len();
            while filled < bytes {
                let more = filled.min(bytes - filled);
                driver.copy(self.queue()?, to, to.plus(filled), more)?;
                filled += more;
            }
        }
        Ok(())
    }

    /// Calls `work` with an address on the device for each region. One that is in the host's
    /// memory is taken there and back, as its access demands.
    pub(super) fn on_device(
        &mut self,
        regions: &[Region],
        work: impl FnOnce(&mut Self, &[At<D>]) -> Result<()>,
    ) -> Result<()> {
        let mut staged = Vec::new();
        for region in regions {
            if let Place::Host(host) = region.place {
                let memory = self.timing.allocating(|| self.card.allocate(region.bytes))?;
                staged.push((memory, host, region));
            }
        }
        let mut copies = staged.iter().map(|(memory, ..)| At::start(memory));
        let addresses = regions.iter().map(|&region| match locate(region, &mut self.timing)? {
            Side::Device(at) => Ok(at),
            Side::Host(_) => Ok(copies.next().expect("each host region has been staged")),
        });
        let addresses = addresses.collect::<Result<SmallVec<[_; 8]>>>()?;
        if staged.is_empty() {
            return work(self, &addresses);
        }
        let but =
            |access| staged.iter().filter(move |(.., it)| it.access != access && it.bytes > 0);
        let there_and_back = || {
            for (memory, host, region) in but(Access::Overwrite) {
                // SAFETY: the region is reserved for the command, and the memory is new.
                unsafe { self.upload(*host, At::start(memory), region.bytes) }?;
            }
            work(self, &addresses)?;
            // SAFETY: as for the uploads.
            but(Access::Read).try_for_each(|(memory, host, region)| unsafe {
                self.download(At::start(memory), *host, region.bytes)
            })
        };
        let outcome = there_and_back();
        // Whatever the outcome, the copies may be in use until now.
        self.settle().and(outcome)
    }
}
