//! What each lane computes, reads and writes.

use super::Pass;
use crate::kernel::host::interpret::arithmetic::{
    binary, binary_of, cast, compare_of, fused, left_by, unary,
};
use crate::kernel::host::interpret::memory;
use crate::kernel::host::interpret::warps::Warps;
use crate::kernel::ir::{Address, AtomicOp, BinaryOp, Constant, Memory, Op, Scalar, Stmt, Value};
use crate::kernel::shared::write_whole_bytes;

impl Pass<'_> {
    /// How many of the bytes that a lane uses count.
    fn traffic(&self, memory: Memory, bytes: usize, lane: usize) -> u64 {
        let counts = matches!(memory, Memory::Param(_)) && (lane == 0 || !self.is_between_phases);
        if counts { bytes as u64 } else { 0 }
    }

    pub(super) fn values(&self, values: &[Value], lane: usize) -> impl Iterator<Item = Constant> {
        values.iter().map(move |value| self.team.value(self.code, *value, lane))
    }

    fn address(
        &mut self,
        Address { memory, index, stride, offset }: Address,
        lane: usize,
    ) -> *mut u8 {
        let start = match memory {
            Memory::Param(param) => self.launch.slots[param].ptr,
            Memory::Table(table) => self.code.tables[table].as_ptr().cast_mut(),
            Memory::Local(local) => self.team.locals[local].as_mut_ptr(),
        };
        start.wrapping_add(self.team.bits(index, lane) as usize * stride + offset)
    }

    fn element(&self, param: usize, index: usize) -> *mut u8 {
        self.launch.slots[param]
            .ptr
            .wrapping_add(index * self.code.kernel.params[param].layout.size)
    }

    pub(super) fn write(&mut self, stmt: &Stmt, lane: usize) {
        let (code, team) = (self.code, &*self.team);
        let layout = |param: usize| &code.kernel.params[param].layout;
        let indexed = |param, index| self.element(param, team.bits(index, lane) as usize);
        // SAFETY: as `Pass` says. An item's elements and rows, a worker's tallies and a team's local
        // memory are this thread's, and a scatter is written as its other writers do it (rule 1).
        let (memory, bytes) = unsafe {
            match *stmt {
                Stmt::Store(address, value) => {
                    let value = team.value(code, value, lane);
                    memory::write(self.address(address, lane), value);
                    (address.memory, value.ty().size())
                }
                Stmt::Output { param, ref fields } => {
                    let Some(index) = team.seats[lane].index else { return };
                    let target = self.element(param, index);
                    memory::write_all(target, layout(param), self.values(fields, lane));
                    (Memory::Param(param), layout(param).size)
                }
                Stmt::Scatter { param, index, ref fields } => {
                    let bytes = memory::bytes_of(layout(param), self.values(fields, lane));
                    write_whole_bytes(indexed(param, index), &bytes);
                    (Memory::Param(param), bytes.len())
                }
                Stmt::Tally { param, index, value } => {
                    let amount = team.value(code, value, lane);
                    let offset = team.bits(index, lane) as usize * amount.ty().size();
                    let target = self.element(param, 0).add(offset);
                    let total = memory::read(target, amount.ty());
                    memory::write(target, binary(BinaryOp::Add, total, amount));
                    (Memory::Param(param), amount.ty().size())
                }
                _ => unreachable!("it writes no memory"),
            }
        };
        self.team.observed.bytes_written += self.traffic(memory, bytes, lane);
    }

    pub(super) fn define(&mut self, value: Value, op: Op, active: &Warps) {
        let (code, launch, ty) = (self.code, self.launch, self.code.kernel.type_of(value));
        macro_rules! in_each_lane {
            (|$team:pat_param, $lane:pat_param| $bits:expr) => {
                self.team.define(value, active, |$team, $lane| $bits)
            };
        }
        match op {
            Op::Constant(constant) => in_each_lane!(|_, _| constant.bits()),
            Op::Position(which) => {
                in_each_lane!(|team, lane| team.seats[lane].position(which, launch.grid) as u64);
            }
            Op::Len(param) => in_each_lane!(|_, _| launch.slots[param].len as u64),
            Op::Get(place) => in_each_lane!(|team, lane| *team.variable(place, lane)),
            Op::Unary(op, a) => {
                in_each_lane!(|team, lane| unary(op, team.value(code, a, lane)).bits())
            }
            Op::Binary(op, a, b) => {
                let binary = binary_of(ty);
                in_each_lane!(|team, lane| binary(op, team.bits(a, lane), team.bits(b, lane)));
            }
            Op::Compare(op, a, b) => {
                let compare = compare_of(code.kernel.type_of(a));
                in_each_lane!(|team, lane| compare(op, team.bits(a, lane), team.bits(b, lane)));
            }
            Op::MulAdd(a, b, c) => in_each_lane!(|team, lane| {
                let [a, b, c] = [a, b, c].map(|operand| team.value(code, operand, lane));
                fused(a, b, c).bits()
            }),
            Op::Select(test, a, b) => in_each_lane!(|team, lane| {
                team.bits(if team.bits(test, lane) != 0 { a } else { b }, lane)
            }),
            Op::Cast(a) => in_each_lane!(|team, lane| cast(team.value(code, a, lane), ty).bits()),
            Op::Bitcast(a) => in_each_lane!(|team, lane| team.bits(a, lane)),
            Op::Argument { .. } | Op::Element { .. } | Op::Load(_) | Op::Atomic { .. } => {
                let first = value.0 * self.team.seats.len();
                active.lanes().for_each(|lane| {
                    self.team.values[first + lane] = self.read(op, ty, lane).bits()
                });
            }
        }
    }

    fn read(&mut self, op: Op, ty: Scalar, lane: usize) -> Constant {
        let field_of = |param: usize, field: usize, index| {
            let offset = self.code.kernel.params[param].layout.fields[field].offset;
            self.element(param, index).wrapping_add(offset)
        };
        // SAFETY: as `Pass` says. Only atomics are written by other threads meanwhile.
        let (memory, found) = unsafe {
            match op {
                Op::Argument { param, field } => {
                    return memory::read(field_of(param, field, 0), ty);
                }
                Op::Element { param, field } => match self.team.seats[lane].index {
                    Some(own) => {
                        (Memory::Param(param), memory::read(field_of(param, field, own), ty))
                    }
                    None => return Constant::new(ty, 0),
                },
                Op::Load(address) => {
                    (address.memory, memory::read(self.address(address, lane), ty))
                }
                Op::Atomic { op, address, value, expected } => {
                    let [value, expected] =
                        [value, expected].map(|it| self.team.value(self.code, it, lane));
                    if op != AtomicOp::Load {
                        self.team.observed.bytes_written +=
                            self.traffic(address.memory, ty.size(), lane);
                    }
                    let change = |found| left_by(op, found, value, expected);
                    (address.memory, memory::update(self.address(address, lane), ty, change))
                }
                _ => unreachable!("it reads no memory"),
            }
        };
        self.team.observed.bytes_read += self.traffic(memory, ty.size(), lane);
        found
    }
}
