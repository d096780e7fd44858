//! A recording in progress.

use std::any::Any;
use std::cell::RefCell;
use std::collections::HashMap;

use super::variables::Slot;
use crate::kernel::ir::{
    BinaryOp, Constant, Kernel, Label, Memory, Op, Param, Position, Reduction, Scalar, Stmt, Value,
};
use crate::kernel::lang::Opening;

thread_local! {
    static TAPE: RefCell<Option<Tape>> = const { RefCell::new(None) };
}

pub fn with_tape<T>(action: impl FnOnce(&mut Tape) -> T) -> T {
    TAPE.with_borrow_mut(|tape| action(tape.as_mut().expect("a kernel is being recorded")))
}

pub struct Tape {
    pub kernel: Kernel,
    /// How many calls of helpers are open.
    pub calls: usize,
    /// The constructs that are open, innermost last.
    open: Vec<Open>,
    constants: HashMap<Value, Constant>,
    labels: usize,
    /// The parts of variables that handles name.
    pub slots: Vec<Slot>,
    /// For each tile whose elements only their own items read, the slot of each field.
    pub private_tiles: Vec<Vec<usize>>,
    /// What the body has been given references to.
    pub lent: Vec<Box<dyn Any>>,
}

struct Open {
    kind: Kind,
    body: Vec<Stmt>,
    /// What has been computed here already.
    known: HashMap<(Op, Scalar), Value>,
}

enum Kind {
    Top,
    Then(Value),
    Otherwise(Value, Vec<Stmt>),
    Construct(Opening, Label),
}

impl Tape {
    /// The compiler refuses helpers that call each other, but cannot see that methods do.
    pub fn enter_call(&mut self) {
        self.calls += 1;
        assert!(self.calls <= 48, "a kernel's methods cannot recurse; use a loop");
    }

    pub fn begin(
        name: &'static str,
        params: Vec<Param>,
        group: Option<[usize; 3]>,
        fast_math: bool,
    ) {
        let kernel = Kernel::empty(name, params, group, fast_math);
        let mut tape = Self {
            kernel,
            calls: 0,
            open: Vec::new(),
            constants: HashMap::new(),
            labels: 0,
            slots: Vec::new(),
            private_tiles: Vec::new(),
            lent: Vec::new(),
        };
        tape.enter(Kind::Top);
        TAPE.set(Some(tape));
    }

    /// Takes what has been recorded, and starts on a body that shares nothing with it.
    pub fn take_body(&mut self) -> Vec<Stmt> {
        let body = self.leave().body;
        self.enter(Kind::Top);
        body
    }

    pub fn end(body: Vec<Stmt>, reduction: Option<Reduction>) -> Kernel {
        Kernel { body, reduction, ..TAPE.take().expect("a kernel is being recorded").kernel }
    }

    pub fn push(&mut self, stmt: Stmt) {
        self.innermost().body.push(stmt);
    }

    /// A value that nothing defines yet.
    pub fn value(&mut self, ty: Scalar) -> Value {
        self.kernel.values.push(ty);
        Value(self.kernel.values.len() - 1)
    }

    pub fn define(&mut self, ty: Scalar, op: Op) -> Value {
        if let Some(same) = self.simplify(ty, op) {
            return same;
        }
        let repeatable = !matches!(op, Op::Get(_) | Op::Load(_) | Op::Atomic { .. });
        if let Some(known) = self.open.iter().find_map(|open| open.known.get(&(op, ty))) {
            return *known;
        }
        let value = self.value(ty);
        if repeatable {
            self.innermost().known.insert((op, ty), value);
        }
        if let Op::Constant(constant) = op {
            self.constants.insert(value, constant);
        }
        self.push(Stmt::Let(value, op));
        value
    }

    pub fn constant(&mut self, constant: Constant) -> Value {
        self.define(constant.ty(), Op::Constant(constant))
    }

    pub fn size(&mut self, size: usize) -> Value {
        self.constant(Constant::new(Scalar::U64, size as u64))
    }

    pub fn arithmetic(&mut self, op: BinaryOp, a: Value, b: Value) -> Value {
        self.define(Scalar::U64, Op::Binary(op, a, b))
    }

    pub fn bits_of(&self, value: Value) -> Option<u64> {
        self.constants.get(&value).map(|constant| constant.bits())
    }

    /// Drops what the lowering itself adds, such as offsets of zero.
    fn simplify(&self, ty: Scalar, op: Op) -> Option<Value> {
        match op {
            Op::Cast(a) if self.kernel.type_of(a) == ty => Some(a),
            Op::Binary(op @ (BinaryOp::Add | BinaryOp::Mul), a, b) if ty.is_integer() => {
                let neutral = Some(u64::from(op == BinaryOp::Mul));
                [(a, b), (b, a)]
                    .into_iter()
                    .find(|&(_, other)| self.bits_of(other) == neutral)
                    .map(|(kept, _)| kept)
            }
            _ => None,
        }
    }

    pub fn then(&mut self, condition: Value) {
        self.enter(Kind::Then(condition));
    }

    pub fn otherwise(&mut self) {
        let Open { kind: Kind::Then(condition), body, .. } = self.leave() else {
            unreachable!("`otherwise` follows `then`")
        };
        self.enter(Kind::Otherwise(condition, body));
    }

    pub fn open(&mut self, construct: Opening) {
        self.labels += 1;
        self.enter(Kind::Construct(construct, Label(self.labels - 1)));
    }

    pub fn close(&mut self) {
        let Open { kind, body, .. } = self.leave();
        match kind {
            Kind::Top => unreachable!("nothing is open"),
            Kind::Then(condition) => {
                self.push(Stmt::If { condition, then: body, otherwise: Vec::new() })
            }
            Kind::Otherwise(condition, then) => {
                self.push(Stmt::If { condition, then, otherwise: body })
            }
            Kind::Construct(Opening::Block(_), label) => self.push(Stmt::Block(label, body)),
            Kind::Construct(Opening::Loop(_), label) => self.push(Stmt::Loop(label, body)),
            Kind::Construct(Opening::Phase, _) => {
                let shares = uses_local_memory(&body);
                self.push(Stmt::Phase(body));
                if shares {
                    self.push(Stmt::Barrier);
                }
            }
        }
    }

    /// A helper's labels are closed before it returns, so the innermost of that number is meant.
    pub fn jump(&mut self, number: u32) {
        let label = self.open.iter().rev().find_map(|open| match open.kind {
            Kind::Construct(Opening::Block(n) | Opening::Loop(n), label) if n == number => {
                Some(label)
            }
            _ => None,
        });
        self.push(Stmt::Break(label.expect("a jump is inside its target")));
    }

    /// Whether every thread of a group is computing the same.
    pub fn is_between_phases(&self) -> bool {
        let in_phase = |open: &Open| matches!(open.kind, Kind::Construct(Opening::Phase, _));
        self.kernel.group.is_some() && !self.open.iter().any(in_phase)
    }

    /// The item's position within its group, in row-major order.
    pub fn index_in_group(&mut self) -> Value {
        let mut index = self.size(0);
        for (axis, extent) in self
            .kernel
            .group
            .into_iter()
            .flatten()
            .enumerate()
            .collect::<Vec<_>>()
            .into_iter()
            .rev()
        {
            if extent > 1 {
                let (extent, at) = (self.size(extent), Op::Position(Position::InGroup(axis)));
                let at = self.define(Scalar::U64, at);
                let before = if self.bits_of(index) == Some(0) {
                    index
                } else {
                    self.arithmetic(BinaryOp::Mul, index, extent)
                };
                index = self.arithmetic(BinaryOp::Add, before, at);
            }
        }
        index
    }

    fn enter(&mut self, kind: Kind) {
        self.open.push(Open { kind, body: Vec::new(), known: HashMap::new() });
    }

    fn leave(&mut self) -> Open {
        self.open.pop().expect("constructs are balanced")
    }

    fn innermost(&mut self) -> &mut Open {
        self.open.last_mut().expect("constructs are balanced")
    }
}

fn uses_local_memory(body: &[Stmt]) -> bool {
    body.iter().any(|stmt| match stmt {
        Stmt::Let(_, Op::Load(address)) | Stmt::Store(address, _) => {
            matches!(address.memory, Memory::Local(_))
        }
        Stmt::If { then, otherwise, .. } => uses_local_memory(then) || uses_local_memory(otherwise),
        Stmt::Block(_, body) | Stmt::Loop(_, body) => uses_local_memory(body),
        _ => false,
    })
}
