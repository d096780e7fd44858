//! What the recorder writes for each operation, compiled once for all types.

use super::tape::{Tape, with_tape};
use super::variables::Handle;
use crate::kernel::ir::{
    Address, BinaryOp, CompareOp, Constant, Field, Layout, Memory, Op, Position, Scalar, Site,
    SiteId, Stmt, Table, Value,
};
use crate::kernel::lang::{EffectKind, Opening};

#[derive(Clone, Copy)]
pub enum Storage {
    Memory(Memory),
    /// One of the tape's private tiles.
    Private(usize),
}

impl Storage {
    fn at(self, index: Value, stride: usize, offset: usize) -> Address {
        let Self::Memory(memory) = self else { unreachable!("a private tile is never indexed") };
        Address { memory, index, stride, offset }
    }
}

pub fn get(handle: Handle) -> Value {
    with_tape(|tape| tape.get(handle))
}

pub fn bits_of(value: Value) -> Option<u64> {
    with_tape(|tape| tape.bits_of(value))
}

pub fn get_all(handles: Vec<Handle>) -> Vec<Value> {
    handles.into_iter().map(get).collect()
}

pub fn set_all(places: Vec<Handle>, values: Vec<Value>) {
    with_tape(|tape| {
        places.into_iter().zip(values).for_each(|(place, value)| tape.set(place, value))
    });
}

pub fn define(ty: Scalar, op: Op) -> Handle {
    Handle::Value(with_tape(|tape| tape.define(ty, op)))
}

pub fn define_fields(
    layout: Layout,
    define: &dyn Fn(&mut Tape, usize, Field) -> Value,
) -> Vec<Handle> {
    let fields = layout.fields.into_iter().enumerate();
    with_tape(|tape| fields.map(|(i, field)| Handle::Value(define(tape, i, field))).collect())
}

pub fn element(array: Vec<Handle>, len: usize, index: Handle) -> Vec<Handle> {
    let index = get(index);
    with_tape(|tape| tape.element(array, len, index))
}

pub fn check(ok: Value, site: Site, operands: &[Handle]) {
    let operands = get_all(operands.to_vec());
    with_tape(|tape| {
        if tape.bits_of(ok) != Some(1) {
            tape.kernel.sites.push(site);
            tape.push(Stmt::Check { ok, site: SiteId(tape.kernel.sites.len() - 1), operands });
        }
    });
}

pub fn load(storage: Storage, index: Value, layout: Layout) -> Vec<Handle> {
    let size = layout.size;
    let fields = define_fields(layout, &|tape, _, field| {
        tape.define(field.ty, Op::Load(storage.at(index, size, field.offset)))
    });
    with_tape(|tape| {
        // No thread may go on to overwrite what another has yet to read.
        if matches!(storage, Storage::Memory(Memory::Local(_))) && tape.is_between_phases() {
            tape.push(Stmt::Barrier);
        }
    });
    fields
}

fn store(tape: &mut Tape, storage: Storage, index: Value, layout: &Layout, values: Vec<Value>) {
    for (field, value) in layout.fields.iter().zip(values) {
        tape.push(Stmt::Store(storage.at(index, layout.size, field.offset), value));
    }
}

pub fn apply(
    kind: EffectKind,
    storage: Storage,
    index: Value,
    layout: Layout,
    fields: Vec<Value>,
) -> Vec<Handle> {
    let Storage::Memory(Memory::Param(param)) = storage else {
        unreachable!("only parameters are written")
    };
    with_tape(|tape| {
        let once_for_the_group = tape.is_between_phases();
        if once_for_the_group {
            let (item, zero) = (tape.index_in_group(), tape.size(0));
            let is_first = tape.define(Scalar::Bool, Op::Compare(CompareOp::Eq, item, zero));
            tape.then(is_first);
        }
        let mut results = Vec::new();
        match kind {
            EffectKind::Store => store(tape, storage, index, &layout, fields),
            EffectKind::Scatter => tape.push(Stmt::Scatter { param, index, fields }),
            EffectKind::Tally => {
                let count = tape.size(fields.len());
                let first = tape.arithmetic(BinaryOp::Mul, index, count);
                for (field, value) in fields.into_iter().enumerate() {
                    let field = tape.size(field);
                    let index = tape.arithmetic(BinaryOp::Add, first, field);
                    tape.push(Stmt::Tally { param, index, value });
                }
            }
            EffectKind::Atomic(op) => {
                let address = storage.at(index, layout.size, 0);
                let op = Op::Atomic { op, address, value: fields[0], expected: fields[1] };
                results.push(Handle::Value(tape.define(layout.fields[0].ty, op)));
            }
        }
        if once_for_the_group {
            tape.close();
        }
        results
    })
}

pub fn load_own(storage: Storage, layout: Layout) -> Vec<Handle> {
    match storage {
        Storage::Memory(Memory::Param(param)) => {
            define_fields(layout, &|tape, field, Field { ty, .. }| {
                tape.define(ty, Op::Element { param, field })
            })
        }
        Storage::Memory(_) => load(storage, with_tape(Tape::index_in_group), layout),
        Storage::Private(tile) => {
            define_fields(layout, &|tape, i, _| tape.get(Handle::Slot(tape.private_tiles[tile][i])))
        }
    }
}

pub fn store_own(storage: Storage, layout: Layout, fields: Vec<Value>) {
    with_tape(|tape| match storage {
        Storage::Memory(Memory::Param(param)) => tape.push(Stmt::Output { param, fields }),
        Storage::Memory(_) => {
            let index = tape.index_in_group();
            store(tape, storage, index, &layout, fields);
        }
        Storage::Private(tile) => {
            for (slot, value) in tape.private_tiles[tile].clone().into_iter().zip(fields) {
                tape.set(Handle::Slot(slot), value);
            }
        }
    });
}

pub fn add_table(table: Table) -> Storage {
    with_tape(|tape| {
        let tables = &mut tape.kernel.tables;
        let known = tables.iter().position(|other| *other == table);
        Storage::Memory(Memory::Table(known.unwrap_or_else(|| {
            tables.push(table);
            tables.len() - 1
        })))
    })
}

pub fn add_tile(name: &'static str, layout: Layout, shared: bool) -> Storage {
    with_tape(|tape| {
        if shared {
            tape.kernel.locals.push(layout);
            return Storage::Memory(Memory::Local(tape.kernel.locals.len() - 1));
        }
        let types: Vec<_> = layout.fields.iter().map(|field| field.ty).collect();
        let slots = tape.declare(name, &types);
        tape.private_tiles.push(slots);
        Storage::Private(tape.private_tiles.len() - 1)
    })
}

pub fn clear_row(storage: Storage, len: Value, layout: Layout) {
    with_tape(|tape| {
        let item = tape.define(Scalar::U64, Op::Position(Position::Index));
        let (start, one) = (tape.arithmetic(BinaryOp::Mul, item, len), tape.size(1));
        let end = tape.arithmetic(BinaryOp::Add, start, len);
        let cursor = tape.store_in_new("cleared", &[Handle::Value(start)])[0];
        tape.open(Opening::Loop(0));
        let index = tape.get(cursor);
        let done = tape.define(Scalar::Bool, Op::Compare(CompareOp::Le, end, index));
        tape.then(done);
        tape.jump(0);
        tape.close();
        let zeros =
            layout.fields.iter().map(|field| tape.constant(Constant::new(field.ty, 0))).collect();
        store(tape, storage, index, &layout, zeros);
        let next = tape.arithmetic(BinaryOp::Add, index, one);
        tape.set(cursor, next);
        tape.close();
    });
}
