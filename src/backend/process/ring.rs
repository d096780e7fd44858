//! Messages of any length through a ring of words that two processes share.
//!
//! Each end keeps its own position in private memory, and only publishes it. What it reads of the
//! other's is checked, and a message is copied out before it is looked at, so nothing that is
//! written to the ring can do more than make it [`Garbled`].
//!
//! A message is a header, its bytes, padding, and a checksum of them all. It takes whole cache lines.

use std::array::from_fn;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crossbeam_utils::CachePadded;

use crate::backend::remote::mix;
use crate::support::advise_huge_pages;

const WORDS: usize = 32 << 10;
const WORD: usize = size_of::<u64>();
const LINE_WORDS: usize = 8;

/// A header is a length, this flag, and above them a check of both and of its position.
const BRIEF: u64 = 1 << 40;
pub const LONGEST_MESSAGE: u64 = BRIEF - 1;

/// Where both ends start: not zero, so that wiped memory does not say that nothing was read.
const START: u64 = 0x5eed << 16;

/// More of a buffer than this is not kept between messages.
const KEPT_CAPACITY: usize = 2 << 20;

/// A long message's position is published this often, so that both ends copy at once.
const WORDS_PER_PIECE: usize = WORDS / 8;

#[repr(C)]
pub struct Ring {
    written: CachePadded<AtomicU64>,
    consumed: CachePadded<AtomicU64>,
    words: [AtomicU64; WORDS],
}

/// What is wrong with a ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Garbled(pub &'static str);

impl Garbled {
    pub const NO_MEMORY: Self = Self("there is no memory for a message");
}

impl Ring {
    /// For new ends, when the old ones are gone.
    pub fn reset(&self) {
        self.written.store(START, Relaxed);
        self.consumed.store(START, Relaxed);
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        !self.has_news(self.consumed())
    }

    #[inline]
    fn has_news(&self, position: u64) -> bool {
        // Watching the message's line too lets both cross between the cores at once.
        std::hint::black_box(self.word(position).load(Relaxed));
        self.written.load(Acquire) != position
    }

    #[inline]
    pub fn consumed(&self) -> u64 {
        self.consumed.load(Acquire)
    }

    #[inline]
    fn word(&self, position: u64) -> &AtomicU64 {
        &self.words[position as usize % WORDS]
    }

    /// Up to `most` words from `position` on, which neither wrap around nor exceed a piece.
    #[inline]
    fn piece(&self, position: u64, most: usize) -> &[AtomicU64] {
        let rest = &self.words[position as usize % WORDS..];
        &rest[..rest.len().min(most).min(WORDS_PER_PIECE)]
    }
}

#[inline]
fn header(contents: u64, position: u64) -> u64 {
    const CHECK: u64 = !(BRIEF | LONGEST_MESSAGE);
    contents & !CHECK | mix(!position, contents & !CHECK) & CHECK
}

#[inline]
fn checksum(header: u64, words: &[[u8; WORD]]) -> [u8; WORD] {
    let add = |sum, word: &[u8; WORD]| mix(sum, u64::from_ne_bytes(*word));
    // A sum for each word of a line, since each step of one waits for the step before.
    let (lines, rest) = words.as_chunks::<LINE_WORDS>();
    let add_line = |sums: [u64; LINE_WORDS], line: &[[u8; WORD]; LINE_WORDS]| {
        from_fn(|at| add(sums[at], &line[at]))
    };
    let sums = (!lines.is_empty()).then(|| lines.iter().fold([header; LINE_WORDS], add_line));
    rest.iter().fold(sums.into_iter().flatten().fold(header, mix), add).to_ne_bytes()
}

/// All the words of a message of so many bytes.
#[inline]
fn words_of(len: usize) -> usize {
    (len.div_ceil(WORD) + 2).next_multiple_of(LINE_WORDS)
}

fn recycle(bytes: &mut Vec<u8>) {
    bytes.clear();
    if bytes.capacity() > KEPT_CAPACITY {
        *bytes = Vec::new();
    }
}

pub struct Sender {
    position: u64,
    /// The other end's position when it was last read.
    consumed: u64,
    /// Where the next message is written, before [`post`](Self::post).
    pub message: Vec<u8>,
    /// The posted message's header, until that is sent, and how many of its bytes have been.
    posted: Option<(Option<u64>, usize)>,
}

impl Default for Sender {
    fn default() -> Self {
        Self { position: START, consumed: START, message: Vec::new(), posted: None }
    }
}

impl Sender {
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Frames the message. A brief one may be taken by any thread of the other process.
    #[inline]
    pub fn post(&mut self, is_brief: bool) {
        let len = self.message.len();
        let header = header(len as u64 | if is_brief { BRIEF } else { 0 }, self.position);
        let padding = (words_of(len) - 2) * WORD - len;
        self.message.reserve_exact(padding + WORD);
        self.message.resize(len + padding, 0);
        let checksum = checksum(header, self.message.as_chunks().0);
        self.message.extend_from_slice(&checksum);
        self.posted = Some((Some(header), 0));
    }

    pub fn is_flushed(&self) -> bool {
        self.posted.is_none()
    }

    /// Whether the other end has made room since the last flush.
    pub fn has_new_room(&self, ring: &Ring) -> bool {
        ring.consumed() != self.consumed
    }

    /// Sends as much of the posted message as there is room for.
    #[inline]
    pub fn flush(&mut self, ring: &Ring) -> Result<(), Garbled> {
        let Some((header, sent)) = &mut self.posted else { return Ok(()) };
        let unsent = self.message[*sent..].as_chunks::<WORD>().0;
        if (self.position - self.consumed) as usize + unsent.len() >= WORDS {
            let consumed = ring.consumed();
            if !(self.consumed..=self.position).contains(&consumed) {
                return Err(Garbled("its reading position is impossible"));
            }
            self.consumed = consumed;
        }
        let end = self.consumed + WORDS as u64;
        if let Some(header) = header.take_if(|_| self.position < end) {
            ring.word(self.position).store(header, Relaxed);
            self.position += 1;
        }
        let mut fitting = &unsent[..unsent.len().min((end - self.position) as usize)];
        loop {
            let piece = ring.piece(self.position, fitting.len());
            piece
                .iter()
                .zip(fitting)
                .for_each(|(to, it)| to.store(u64::from_ne_bytes(*it), Relaxed));
            (self.position, *sent) =
                (self.position + piece.len() as u64, *sent + piece.len() * WORD);
            ring.written.store(self.position, Release);
            fitting = &fitting[piece.len()..];
            if fitting.is_empty() {
                break;
            }
        }
        if *sent == self.message.len() {
            self.posted = None;
            recycle(&mut self.message);
        }
        Ok(())
    }
}

pub struct Message<'a> {
    pub bytes: &'a [u8],
    pub is_brief: bool,
}

pub struct Receiver {
    position: u64,
    /// That of the message that has arrived in part.
    header: Option<u64>,
    bytes: Vec<u8>,
}

impl Default for Receiver {
    fn default() -> Self {
        Self { position: START, header: None, bytes: Vec::new() }
    }
}

impl Receiver {
    #[inline]
    pub fn has_news(&self, ring: &Ring) -> bool {
        ring.has_news(self.position)
    }

    /// For a time when nothing can have been sent.
    #[inline]
    pub fn check_is_idle(&self, ring: &Ring) -> Result<(), Garbled> {
        let is_idle = ring.consumed() == self.position && !self.has_news(ring);
        if is_idle { Ok(()) } else { Err(Garbled("its positions have been overwritten")) }
    }

    /// Whether the next message claims to be brief, to have at most so many bytes, and to be all there.
    #[inline]
    pub fn is_at_brief(&self, ring: &Ring, most: usize) -> bool {
        let arrived = ring.written.load(Acquire).wrapping_sub(self.position);
        let header = ring.word(self.position).load(Relaxed);
        let len = header & LONGEST_MESSAGE;
        let is_brief = header & BRIEF != 0 && len <= most as u64;
        self.header.is_none() && is_brief && arrived >= words_of(len as usize) as u64
    }

    /// Whether a message has arrived in part.
    pub fn is_midway(&self) -> bool {
        self.header.is_some()
    }

    /// Lets go of the last message.
    pub fn tidy(&mut self) {
        if self.header.is_none() {
            recycle(&mut self.bytes);
        }
    }

    /// Takes what has arrived of the next message, and gives that if it is whole.
    #[inline]
    pub fn receive(&mut self, ring: &Ring, limit: usize) -> Result<Option<Message<'_>>, Garbled> {
        let written = ring.written.load(Acquire);
        if written == self.position {
            return Ok(None);
        }
        if written.wrapping_sub(self.position) > WORDS as u64 {
            return Err(Garbled("its writing position is impossible"));
        }
        let header = self.header.map_or_else(|| self.begin(ring, limit), Ok)?;
        let len = (header & LONGEST_MESSAGE) as usize;
        let missing = words_of(len) - 1 - self.bytes.len() / WORD;
        let end = written.min(self.position + missing as u64);
        let is_whole = end - self.position == missing as u64;
        loop {
            let piece = ring.piece(self.position, (end - self.position) as usize);
            self.bytes.extend(piece.iter().flat_map(|word| word.load(Relaxed).to_ne_bytes()));
            self.position += piece.len() as u64;
            ring.consumed.store(self.position, Release);
            if self.position == end {
                break;
            }
        }
        self.header = (!is_whole).then_some(header);
        match self.bytes.as_chunks().0.split_last().filter(|_| is_whole) {
            Some((sum, words)) if *sum == checksum(header, words) => {
                Ok(Some(Message { bytes: &self.bytes[..len], is_brief: header & BRIEF != 0 }))
            }
            Some(_) => Err(Garbled("a message has a wrong checksum")),
            None => Ok(None),
        }
    }

    #[inline]
    fn begin(&mut self, ring: &Ring, limit: usize) -> Result<u64, Garbled> {
        let word = ring.word(self.position).load(Relaxed);
        if word != header(word, self.position) {
            return Err(Garbled("a message has a wrong header"));
        }
        self.bytes.clear();
        let len = word & LONGEST_MESSAGE;
        if len > limit as u64 {
            return Err(Garbled("a message is too large"));
        }
        self.position += 1;
        if self.bytes.try_reserve(words_of(len as usize) * WORD).is_err() {
            // It has been seen, so it is not sent again.
            ring.consumed.store(self.position, Release);
            return Err(Garbled::NO_MEMORY);
        }
        advise_huge_pages(self.bytes.as_mut_ptr(), len as usize);
        Ok(word)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ring() -> Box<Ring> {
        // SAFETY: a ring is atomics, for which zero is valid.
        let ring: Box<Ring> = unsafe { Box::new_zeroed().assume_init() };
        ring.reset();
        ring
    }

    /// Sends a random message, letting `meddle` at the ring after each part.
    fn carry(
        (ring, sender, receiver): (&Ring, &mut Sender, &mut Receiver),
        random: &mut fastrand::Rng,
        meddle: impl Fn(&mut fastrand::Rng, u64),
    ) -> Result<(), Garbled> {
        let longest = if random.u8(..64) == 0 { 3 * WORDS * WORD } else { 200 };
        let mut message = vec![0; random.usize(..longest)];
        random.fill(&mut message);
        sender.message.clone_from(&message);
        sender.post(false);
        loop {
            sender.flush(ring)?;
            meddle(random, sender.position);
            if let Some(received) = receiver.receive(ring, usize::MAX)? {
                assert!(received.bytes == message, "a changed message was taken for good");
                return Ok(());
            }
            if sender.is_flushed() {
                return Err(Garbled("the end never came"));
            }
        }
    }

    #[test]
    fn messages_of_any_length_arrive_whole() {
        let (ring, random) = (ring(), &mut fastrand::Rng::with_seed(1));
        let (mut sender, mut receiver) = Default::default();
        for _ in 0..500 {
            carry((&ring, &mut sender, &mut receiver), random, |_, _| ()).unwrap();
        }
    }

    #[test]
    fn a_garbled_ring_gives_the_right_message_or_an_error() {
        let ring = ring();
        let meddle = |random: &mut fastrand::Rng, position: u64| {
            let word = match random.u8(..12) {
                0 => &*ring.written,
                1 => &*ring.consumed,
                2..6 => ring.word(position.wrapping_sub(random.u64(1..20))),
                _ => return,
            };
            word.fetch_xor(
                if random.bool() { random.u64(..) } else { 1 << random.u8(..64) },
                Relaxed,
            );
        };
        for seed in 0..1000 {
            ring.reset();
            let (random, (mut sender, mut receiver)) =
                (&mut fastrand::Rng::with_seed(seed), Default::default());
            let noticed = (0..1000)
                .try_for_each(|_| carry((&ring, &mut sender, &mut receiver), random, meddle));
            assert!(noticed.is_err(), "seed {seed}");
        }
    }

    #[test]
    fn an_oversized_message_is_refused_before_it_is_read() {
        let (ring, mut sender) = (ring(), Sender { message: vec![0; 101], ..Sender::default() });
        sender.post(false);
        sender.flush(&ring).unwrap();
        let refusal = Receiver::default().receive(&ring, 100).err();
        assert_eq!(refusal, Some(Garbled("a message is too large")));
    }
}
