//! An interpreter of RV32IMF and RV64IMF on warps, which take their turns in a shuffled order.

use crate::memory::{Fault, Memory};

#[derive(Clone, Copy)]
pub struct Shape {
    pub cores: u32,
    pub warps: u32,
    pub lanes: u32,
    pub bits: u32,
    pub votes: bool,
}

#[derive(Clone, Copy)]
struct Thread {
    /// On a 32-bit device, each is extended with its sign.
    integers: [u64; 32],
    floats: [f32; 32],
}

#[derive(Clone)]
struct Warp {
    address: u64,
    mask: u64,
    barrier: Option<u64>,
    threads: Vec<Thread>,
}

struct Core {
    shape: Shape,
    number: u32,
    argument: u64,
    warps: Vec<Warp>,
    /// A cycle is an instruction of a warp, and an instruction counts for each of its threads.
    cycles: u64,
    instructions: u64,
}

#[derive(Clone, Copy)]
struct Word(u32);

impl Word {
    fn bits(self, from: u32, count: u32) -> u32 {
        self.0 >> from & ((1 << count) - 1)
    }

    /// The highest bits, from `from` on, extended with the sign.
    fn signed(self, from: u32) -> u64 {
        (self.0 as i32 >> from) as u64
    }

    /// The destination, and three sources.
    fn registers(self) -> [usize; 4] {
        [7, 15, 20, 27].map(|from| self.bits(from, 5) as usize)
    }
}

/// The low `bits`, extended with their sign.
fn signed(value: u64, bits: u32) -> u64 {
    ((value << (64 - bits)) as i64 >> (64 - bits)) as u64
}

fn unsigned(value: u64, bits: u32) -> u64 {
    value & u64::MAX >> (64 - bits)
}

pub fn run(shape: Shape, memory: &mut Memory, entry: u64, argument: u64) -> Result<(), Fault> {
    let mut garbage = Thread { integers: [signed(0xdead_beef, 32); 32], floats: [f32::NAN; 32] };
    garbage.integers[0] = 0;
    let threads = vec![garbage; shape.lanes as usize];
    let warps =
        vec![Warp { address: entry, mask: 0, barrier: None, threads }; shape.warps as usize];
    let core =
        |number| Core { shape, number, argument, warps: warps.clone(), cycles: 0, instructions: 0 };
    let mut cores = Vec::from_iter((0..shape.cores).map(core));
    cores.iter_mut().for_each(|core| core.warps[0].mask = 1);
    let mut random = 1u32;
    loop {
        let mut is_anything_ready = false;
        for (core, warp) in
            (0..cores.len()).flat_map(|core| (0..warps.len()).map(move |it| (core, it)))
        {
            let Warp { mask, barrier, .. } = cores[core].warps[warp];
            let is_ready = mask != 0 && barrier.is_none();
            is_anything_ready |= is_ready;
            random = random.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            if is_ready && random >> 30 != 0 {
                cores[core].step(warp, memory)?;
            }
        }
        if !is_anything_ready {
            let mut warps = cores.iter().flat_map(|core| &core.warps);
            assert!(warps.all(|warp| warp.mask == 0), "a barrier hangs");
            return Ok(());
        }
    }
}

impl Core {
    fn step(&mut self, number: usize, memory: &mut Memory) -> Result<(), Fault> {
        let Warp { address, mask, .. } = self.warps[number];
        let word = Word(memory.load(self.number, address, 4) as u32);
        let lanes = (0..self.shape.lanes as usize).filter(|lane| mask >> lane & 1 == 1);
        self.cycles += 1;
        self.instructions += u64::from(mask.count_ones());
        if word.bits(0, 7) == 0x0b {
            self.control(number, word, &Vec::from_iter(lanes));
            return Ok(());
        }
        let mut next = None;
        for lane in lanes {
            let own = self.execute(number, lane, word, memory)?;
            assert!(*next.get_or_insert(own) == own, "a divergent branch at {address:#x}");
        }
        self.warps[number].address = next.unwrap();
        Ok(())
    }

    /// Vortex's own instructions.
    fn control(&mut self, number: usize, word: Word, lanes: &[usize]) {
        let ([rd, rs1, rs2, _], shape) = (word.registers(), self.shape);
        let others_run = self.warps.iter().filter(|warp| warp.mask != 0).count() > 1;
        let warp = &mut self.warps[number];
        let [a, b] = [rs1, rs2].map(|it| warp.threads[lanes[0]].integers[it]);
        let operands = || lanes.iter().map(|lane| (lane, warp.threads[*lane].integers[rs1]));
        let ballot: u64 = operands().map(|(lane, bit)| (bit & 1) << lane).sum();
        assert!(
            word.bits(25, 7) == 1 || operands().all(|it| it.1 == a),
            "threads disagree on a mask"
        );
        warp.address += 4;
        match (word.bits(25, 7), word.bits(12, 3)) {
            (0, 0) => warp.mask = unsigned(a, shape.lanes),
            (0, 1) if others_run => warp.address -= 4,
            (0, 1) => self.warps[1..a as usize]
                .iter_mut()
                .for_each(|it| (it.address, it.mask) = (unsigned(b, shape.bits), 1)),
            (0, 4) => {
                assert!(a < u64::from(shape.warps / 2), "there is no such barrier");
                warp.barrier = Some(a);
                let waiting =
                    Vec::from_iter(self.warps.iter_mut().filter(|it| it.barrier == Some(a)));
                if waiting.len() == b as usize {
                    waiting.into_iter().for_each(|warp| warp.barrier = None);
                }
            }
            (1, kind @ (0 | 1 | 3)) => {
                let result =
                    [(ballot == warp.mask).into(), (ballot != 0).into(), 0, ballot][kind as usize];
                for lane in lanes.iter().filter(|_| shape.votes) {
                    warp.threads[*lane].integers[rd] = signed(result, shape.bits);
                }
            }
            _ => panic!("an unknown instruction, {:#x}", word.0),
        }
    }

    fn status_register(&self, warp: usize, lane: usize, address: u32, memory: &Memory) -> u64 {
        let Shape { warps, lanes, bits, .. } = self.shape;
        match address {
            1..=3 | 0xb03..=0xb1f => 0,
            0x340 => self.argument,
            0xb00 => self.cycles,
            0xb02 => self.instructions,
            0xb80..=0xb9f if bits == 32 => {
                self.status_register(warp, lane, address - 0x80, memory) >> 32
            }
            0xcc1 => warp as u64,
            0xcc2 => self.number.into(),
            0xcc4 => self.warps[warp].mask,
            0xf14 => ((self.number * warps + warp as u32) * lanes + lane as u32).into(),
            0xfc1 => warps.into(),
            0xfc3 => memory.local_address(),
            _ => panic!("an unknown status register, {address:#x}"),
        }
    }

    /// Gives the address of the thread's next instruction.
    fn execute(
        &mut self,
        warp: usize,
        lane: usize,
        word: Word,
        memory: &mut Memory,
    ) -> Result<u64, Fault> {
        let (here, core, opcode) = (self.warps[warp].address, self.number, word.bits(0, 7));
        let status =
            (opcode == 0x73).then(|| self.status_register(warp, lane, word.bits(20, 12), memory));
        let Thread { integers, floats } = &mut self.warps[warp].threads[lane];
        let ([rd, rs1, rs2, rs3], kind, group) =
            (word.registers(), word.bits(12, 3), word.bits(25, 7));
        let (a, b, immediate, mut next) = (integers[rs1], integers[rs2], word.signed(20), here + 4);
        let (x, y, z) = (floats[rs1], floats[rs2], floats[rs3]);
        let [loaded, stored] = [immediate, word.signed(25) << 5 | rd as u64]
            .map(|offset| unsigned(a.wrapping_add(offset), self.shape.bits));
        let is_narrow = matches!(opcode, 0x1b | 0x3b);
        assert!(!is_narrow || self.shape.bits == 64, "a 64-bit instruction, {:#x}", word.0);
        let bits = if is_narrow { 32 } else { self.shape.bits };
        match opcode {
            0x37 => integers[rd] = word.signed(12) << 12,
            0x17 => integers[rd] = here.wrapping_add(word.signed(12) << 12),
            0x6f => {
                let low = word.bits(12, 8) << 12 | word.bits(20, 1) << 11 | word.bits(21, 10) << 1;
                (integers[rd], next) =
                    (next, here.wrapping_add(word.signed(31) << 20 | u64::from(low)));
            }
            0x67 => (integers[rd], next) = (next, loaded),
            0x63 => {
                let holds = [a == b, false, (a as i64) < b as i64, a < b][kind as usize / 2];
                let low = word.bits(7, 1) << 11 | word.bits(25, 6) << 5 | word.bits(8, 4) << 1;
                if holds != (kind & 1 == 1) {
                    next = here.wrapping_add(word.signed(31) << 12 | u64::from(low));
                }
            }
            0x03 => {
                let value = memory.load(core, loaded, 1 << (kind & 3));
                integers[rd] = if kind < 4 { signed(value, 8 << kind) } else { value };
            }
            0x07 => floats[rd] = f32::from_bits(memory.load(core, loaded, 4) as u32),
            0x23 => memory.store(core, stored, 1 << kind, b)?,
            0x27 => memory.store(core, stored, 4, y.to_bits().into())?,
            // As in simx, an `srai` by 32 or more loses the sign.
            0x13 | 0x1b => {
                integers[rd] = arithmetic(kind, kind == 5 && group == 0x20, a, immediate, bits)
            }
            0x33 | 0x3b if group == 1 => integers[rd] = product(kind, a, b, bits),
            0x33 | 0x3b => integers[rd] = arithmetic(kind, group == 0x20, a, b, bits),
            0x0f => {}
            0x73 => integers[rd] = status.unwrap(),
            0x43 => floats[rd] = x.mul_add(y, z),
            0x47 => floats[rd] = x.mul_add(y, -z),
            0x4b => floats[rd] = (-x).mul_add(y, z),
            0x4f => floats[rd] = (-x).mul_add(y, -z),
            0x53 => match (group, kind, rs2) {
                (0x00, ..) => floats[rd] = x + y,
                (0x04, ..) => floats[rd] = x - y,
                (0x08, ..) => floats[rd] = x * y,
                (0x0c, ..) => floats[rd] = x / y,
                (0x2c, ..) => floats[rd] = x.sqrt(),
                (0x10, 0, _) => floats[rd] = x.copysign(y),
                (0x10, 1, _) => floats[rd] = x.copysign(-y),
                (0x10, 2, _) => floats[rd] = f32::from_bits(x.to_bits() ^ y.to_bits() & 1 << 31),
                (0x50, ..) => integers[rd] = [x <= y, x < y, x == y][kind as usize].into(),
                (0x60, 1, _) => integers[rd] = truncated(x, rs2),
                (0x68, _, 0..4) => {
                    floats[rd] = [a as i32 as f32, a as u32 as f32, a as i64 as f32, a as f32][rs2]
                }
                (0x70, 0, _) => integers[rd] = x.to_bits() as i32 as u64,
                (0x78, ..) => floats[rd] = f32::from_bits(a as u32),
                _ => panic!("an unknown instruction, {:#x}", word.0),
            },
            _ => panic!("an unknown instruction, {:#x}", word.0),
        }
        integers[rd] = signed(integers[rd], bits);
        integers[0] = 0;
        Ok(next)
    }
}

fn truncated(x: f32, format: usize) -> u64 {
    let x = if x.is_nan() { f32::INFINITY } else { x };
    [x as i32 as u64, x as u32 as i32 as u64, x as i64 as u64, x as u64][format]
}

/// Only the low `bits` of the result count.
fn arithmetic(kind: u32, is_other: bool, a: u64, b: u64, bits: u32) -> u64 {
    let places = b as u32 % bits;
    match kind {
        0 if is_other => a.wrapping_sub(b),
        0 => a.wrapping_add(b),
        1 => a << places,
        2 => ((a as i64) < b as i64).into(),
        3 => (a < b).into(),
        4 => a ^ b,
        5 if is_other => (signed(a, bits) as i64 >> places) as u64,
        5 => unsigned(a, bits) >> places,
        6 => a | b,
        _ => a & b,
    }
}

fn product(kind: u32, a: u64, b: u64, bits: u32) -> u64 {
    let [p, q] = [a, b].map(|it| i128::from(signed(it, bits) as i64));
    let [a, b] = [a, b].map(|it| unsigned(it, bits));
    match kind {
        0 => a.wrapping_mul(b),
        1 => ((p * q) >> bits) as u64,
        2 => ((p * i128::from(b)) >> bits) as u64,
        3 => ((u128::from(a) * u128::from(b)) >> bits) as u64,
        4 => p.checked_div(q).map_or(u64::MAX, |it| it as u64),
        5 => a.checked_div(b).unwrap_or(u64::MAX),
        6 => p.checked_rem(q).map_or(a, |it| it as u64),
        _ => a.checked_rem(b).unwrap_or(a),
    }
}
