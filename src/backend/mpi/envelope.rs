//! The head of a letter: a payload, mostly one of [`remote`](crate::backend::remote)'s messages,
//! and then what it is and whom it is for. That comes last, so the payload need not be moved.

use bytemuck::{CheckedBitPattern, NoUninit, Pod, Zeroable};

use super::letter::{pop, pop_many};
use crate::Result;
use crate::backend::DeviceInfo;
use crate::backend::remote::reply;
use crate::function::travel::{Decoder, Encoder};

#[derive(Clone, Copy, Debug, PartialEq, Eq, NoUninit, CheckedBitPattern)]
#[repr(u32)]
pub enum Kind {
    /// The payload is the inner spec. This and the next are answered.
    Open,
    Close,
    /// The payload is a request.
    Call,
    /// From the first spot to the second.
    Copy,
    /// The payload is the pattern.
    Fill,
    /// A download, which goes to the rank `argument` with the payload as its head.
    Push,
    Cancel,
    /// The host will send nothing more that is to follow this failed or returned command.
    Absolve,
    /// The number is a block's.
    Free,
    /// The number is a resident's.
    Forget,
    /// The number is the offset of a function, which takes the argument.
    Errand,
    Leave,

    /// The payload describes the device, and the argument is its largest alignment.
    Opened,
    /// The payload is a bare outcome, of a `Close` or of an `Open` that has failed.
    Closed,
    /// The payload is an outcome. The argument counts the parcels: what it wrote of host memory.
    Outcome,
    /// The payload is a failure, after which the device is of no use.
    Lost,
    /// The command has not run, because one that it was to follow has not succeeded.
    Returned,
    /// The argument is the bits of a fraction.
    Progress,
    /// The payload is a `tracing` event.
    Event,
}

#[derive(Clone, Copy, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub struct Envelope {
    /// A command's, unless the kind says otherwise.
    pub number: u64,
    pub argument: u64,
    pub kind: Kind,
    pub device: u32,
    spots: u32,
    after: u32,
}

/// A region of a command.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Spot {
    pub bytes: usize,
    /// The block that it is in, which the rank allocates when it first hears of it. Zero is for
    /// the host's memory, and means a block for this command alone.
    pub block: u64,
    pub block_bytes: usize,
    pub align: usize,
    pub offset: usize,
    /// For the host's memory: [`COMES`](Self::COMES), [`GOES`](Self::GOES) or both.
    pub travel: u64,
}

impl Spot {
    /// It is a parcel of the command.
    pub const COMES: u64 = 1;
    /// It is a parcel of the outcome, if that is a success.
    pub const GOES: u64 = 2;

    pub fn staged(bytes: usize, align: usize, travel: u64) -> Self {
        Self { bytes, block: 0, block_bytes: bytes, align, offset: 0, travel }
    }
}

/// A head that has been taken apart.
pub struct Head<'a> {
    pub envelope: Envelope,
    pub payload: &'a [u8],
    pub spots: Vec<Spot>,
    /// The commands that this one must follow.
    pub after: Vec<u64>,
}

impl Envelope {
    pub fn new(kind: Kind, device: u32, number: u64) -> Self {
        Self { number, argument: 0, kind, device, spots: 0, after: 0 }
    }

    pub fn with_argument(self, argument: u64) -> Self {
        Self { argument, ..self }
    }

    pub fn alone(self) -> Vec<u8> {
        self.around(new_payload())
    }

    #[inline]
    pub fn around(self, payload: Vec<u8>) -> Vec<u8> {
        self.around_command(payload, &[], &[])
    }

    #[inline]
    pub fn around_command(self, mut payload: Vec<u8>, spots: &[Spot], after: &[u64]) -> Vec<u8> {
        payload.extend_from_slice(bytemuck::cast_slice(spots));
        payload.extend_from_slice(bytemuck::cast_slice(after));
        let counted = Self { spots: spots.len() as u32, after: after.len() as u32, ..self };
        payload.extend_from_slice(bytemuck::bytes_of(&counted));
        payload
    }
}

impl<'a> Head<'a> {
    #[inline]
    pub fn read(mut payload: &'a [u8]) -> Self {
        let envelope: Envelope = pop(&mut payload);
        let after = pop_many(&mut payload, envelope.after);
        let spots = pop_many(&mut payload, envelope.spots);
        Self { envelope, payload, spots, after }
    }
}

/// With room for most letters, so that they are allocated once.
#[inline]
pub fn new_payload() -> Vec<u8> {
    Vec::with_capacity(256)
}

#[inline]
pub fn written(write: impl FnOnce(&mut Encoder<'_>) -> Result<()>) -> Result<Vec<u8>> {
    let mut payload = new_payload();
    write(&mut Encoder::new(&mut payload, usize::MAX, 0)).map(|()| payload)
}

pub fn bare_outcome(status: &Result<()>) -> Vec<u8> {
    written(|to| reply::encode_bare(0, status, to)).expect("an error is small")
}

pub fn encode_info(info: &DeviceInfo, to: &mut Encoder<'_>) -> Result<()> {
    to.text(&info.spec).and_then(|()| to.text(&info.name))?;
    to.put([info.cores, info.warps, info.lanes, info.memory, info.local_memory, info.queue])?;
    to.put(info.clock_mhz.unwrap_or(0))?;
    to.flag(info.runs_rust)
}

pub fn decode_info(payload: &[u8]) -> Result<DeviceInfo> {
    let from = &mut Decoder::new(payload, None);
    let (spec, name) = (from.text()?.to_owned(), from.text()?.to_owned());
    let [cores, warps, lanes, memory, local_memory, queue] = from.get::<[usize; 6]>()?;
    let clock_mhz = Some(from.get::<u32>()?).filter(|mhz| *mhz > 0);
    let runs_rust = from.flag()?;
    Ok(DeviceInfo {
        spec,
        name,
        cores,
        warps,
        lanes,
        clock_mhz,
        memory,
        local_memory,
        runs_rust,
        queue,
    })
}
