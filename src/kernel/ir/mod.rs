//! A kernel as a typed, structured program, for backends that compile it themselves.
//!
//! [`Program::record`](super::Program::record) gives a [`Kernel`]. It describes one item, with
//! every helper inlined and every struct, tuple and array taken apart into scalars.
//!
//! - A [`Value`] is defined once, by [`Stmt::Let`], and is visible until its block ends. What
//!   changes, or crosses the end of a block, lives in a [`Variable`].
//! - No operation checks anything. Each bounds check and division by zero is a [`Stmt::Check`]
//!   ahead of the operation that it guards.
//! - `usize` and `isize` appear as the integer of their width.
//! - Results must match the host bit for bit, apart from a NaN's sign and payload, unless
//!   [`Kernel::fast_math`] is set: no contraction, exact division and square root, denormals kept.
//!
//! # Groups
//!
//! In a group kernel every thread of the group runs the whole body. Code outside a
//! [`Stmt::Phase`] computes the same values in each, and its effects are already guarded so that
//! only one thread has them. The grid is rounded up to whole groups, and the threads beyond it run
//! too. A thread that fails a check inside a phase skips the rest of the phase; the whole group
//! then stops at the phase's end. Its item is the nearest one inside the grid. A check that fails
//! outside a phase blames the group's first item.
//!
//! # The reduction tree
//!
//! Put the items' results in item order (for a group kernel, the groups' results in group order),
//! and append identities, at least one, up to any power of two. Replace each pair of neighbours
//! `(v[2i], v[2i + 1])` by their combination, the earlier one on the left, until one value is left.
//!
//! Every aligned power-of-two block is a subtree, so a device may choose its block sizes freely. A
//! GPU thread folds the neighbours that one 16-byte load brings, a warp folds by shuffling down by
//! 1, 2, 4, 8 and 16, and so on upwards. Where [`Reduction::any_order`] holds, any tree will do.

mod op;
mod types;

use std::panic::Location;

pub use op::{AtomicOp, BinaryOp, CompareOp, UnaryOp};
#[doc(hidden)]
pub use op::{atomic, binary, compare, unary};
pub use types::{Constant, Field, Layout, Scalar};

use super::Fault;

/// The most operands that a [`Stmt::Check`] has.
pub const MAX_OPERANDS: usize = 4;

/// A recorded kernel.
#[derive(Clone, Debug)]
pub struct Kernel {
    /// The function's name.
    pub name: &'static str,
    /// One for each slot of the [`Frame`](super::Frame), in order.
    pub params: Vec<Param>,
    /// The extents of a group, for a group kernel.
    pub group: Option<[usize; 3]>,
    /// Whether the kernel has given up exact results for speed.
    pub fast_math: bool,
    /// What each item runs.
    pub body: Vec<Stmt>,
    /// How the items' results are folded.
    pub reduction: Option<Reduction>,
    /// The type of each [`Value`].
    pub values: Vec<Scalar>,
    /// Indexed by [`VariableId`].
    pub variables: Vec<Variable>,
    /// Indexed by [`Memory::Table`].
    pub tables: Vec<Table>,
    /// Indexed by [`Memory::Local`]: arrays with one element for each item of a group.
    pub locals: Vec<Layout>,
    /// Indexed by [`SiteId`].
    pub sites: Vec<Site>,
}

impl Kernel {
    pub(crate) fn empty(
        name: &'static str,
        params: Vec<Param>,
        group: Option<[usize; 3]>,
        fast_math: bool,
    ) -> Self {
        Self {
            name,
            params,
            group,
            fast_math,
            body: Vec::new(),
            reduction: None,
            values: Vec::new(),
            variables: Vec::new(),
            tables: Vec::new(),
            locals: Vec::new(),
            sites: Vec::new(),
        }
    }

    /// The type of a value.
    pub fn type_of(&self, value: Value) -> Scalar {
        self.values[value.0]
    }

    /// The local memory that one group needs.
    pub fn local_bytes(&self) -> usize {
        let items: usize = self.group.map_or(0, |extents| extents.iter().product());
        self.locals.iter().map(|element| element.size * items).sum()
    }
}

/// A parameter that the caller passes.
#[derive(Clone, Debug)]
pub struct Param {
    /// Its name in the source. Not necessarily unique, nor legal in another language.
    pub name: &'static str,
    /// How the kernel uses it.
    pub role: Role,
    /// The layout of one element, or of the value itself.
    pub layout: Layout,
}

/// How a kernel uses a parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The same for every item: [`Op::Argument`].
    Value,
    /// One element for each item: [`Op::Element`] and [`Stmt::Output`].
    Element(Access),
    /// Read by [`Op::Load`].
    Slice,
    /// Read by [`Op::Load`] and written by [`Stmt::Store`], with indexes into the whole buffer.
    Row(Access),
    /// Written by [`Stmt::Scatter`].
    Scatter,
    /// Added to by [`Stmt::Tally`].
    Tally,
    /// Used by [`Op::Atomic`].
    Atomics,
}

/// What a kernel does with an item's own element or row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// `&`
    Read,
    /// `&mut`
    Update,
    /// `#[out] &mut`. An element is never read and always written; the body zeroes a row itself.
    Out,
}

/// A scalar that is computed once. An index into [`Kernel::values`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value(pub usize);

/// An index into [`Kernel::variables`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct VariableId(pub usize);

/// An index into [`Kernel::sites`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SiteId(pub usize);

/// Names a [`Stmt::Block`] or [`Stmt::Loop`]. Unique in its kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Label(pub usize);

/// Mutable storage that is private to one item.
#[derive(Clone, Debug)]
pub struct Variable {
    /// A name from the source. Not necessarily unique, nor legal in another language.
    pub name: &'static str,
    /// The type of it, or of its elements.
    pub ty: Scalar,
    /// The length, if it is an array.
    pub len: Option<usize>,
}

/// A scalar variable, or one element of an array variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    /// The variable.
    pub variable: VariableId,
    /// For an array, a `U64` index that is in bounds.
    pub index: Option<Value>,
}

/// A constant array that the kernel indexes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Table {
    /// The layout of one element.
    pub layout: Layout,
    /// The elements, each as one constant for each field.
    pub elements: Vec<Vec<Constant>>,
}

/// An array of elements that share a [`Layout`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Memory {
    /// The buffer of a parameter.
    Param(usize),
    /// One of [`Kernel::tables`].
    Table(usize),
    /// One of [`Kernel::locals`].
    Local(usize),
}

/// One scalar in memory, at the byte `index * stride + offset`, aligned for its type.
///
/// The stride is the element's size, unless the element is an array that is itself being indexed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    /// The array.
    pub memory: Memory,
    /// A `U64` that is in bounds.
    pub index: Value,
    /// In bytes.
    pub stride: usize,
    /// In bytes.
    pub offset: usize,
}

/// Where an item is. Each is a `U64`; axes 0, 1 and 2 are x, y and z.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Position {
    /// The item's index in row-major order. Not used by group kernels.
    Index,
    /// The item's coordinate in the grid. Not used by group kernels.
    Coordinate(usize),
    /// The grid's extent, in items.
    Extent(usize),
    /// The group's coordinate among the groups.
    Group(usize),
    /// The item's coordinate within its group.
    InGroup(usize),
}

/// What a [`Stmt::Let`] computes. Its type is that of the value being defined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// A literal.
    Constant(Constant),
    /// Where the item is.
    Position(Position),
    /// A field of a by-value parameter.
    Argument {
        /// An index into [`Kernel::params`].
        param: usize,
        /// An index into the layout's fields.
        field: usize,
    },
    /// A field of the item's own element as it was before the launch; zero beyond the grid.
    Element {
        /// An index into [`Kernel::params`].
        param: usize,
        /// An index into the layout's fields.
        field: usize,
    },
    /// The [`Slot::len`](super::Slot::len) of a parameter, as a `U64`.
    Len(usize),
    /// What a variable holds now.
    Get(Place),
    /// What memory holds now.
    Load(Address),
    /// The operand has the result's type.
    Unary(UnaryOp, Value),
    /// Both operands have the result's type, for shifts too.
    Binary(BinaryOp, Value, Value),
    /// The operands have one type, and the result is a `Bool`.
    Compare(CompareOp, Value, Value),
    /// `a * b + c` on floats, rounded once.
    MulAdd(Value, Value, Value),
    /// The second operand if the first is true, else the third.
    Select(Value, Value, Value),
    /// Rust's `as`. Integers truncate or extend, and round to the nearest float, ties to even.
    /// Floats truncate and saturate to integers, NaN giving 0. A `Bool` gives 0 or 1.
    Cast(Value),
    /// The same bits as another type of the same size.
    Bitcast(Value),
    /// A relaxed atomic operation with device scope, which gives the previous contents. It must be
    /// run even if nothing uses the result.
    Atomic {
        /// What to do.
        op: AtomicOp,
        /// A 32- or 64-bit integer.
        address: Address,
        /// The operand. [`AtomicOp::Load`] ignores it.
        value: Value,
        /// What [`AtomicOp::CompareExchange`] must find. The others ignore it.
        expected: Value,
    },
}

/// One step of a kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stmt {
    /// Defines a value.
    Let(Value, Op),
    /// Brings a variable into scope until the block ends. It is set before it is read.
    Declare(VariableId),
    /// Writes a variable.
    Set(Place, Value),
    /// Writes memory that no other item touches meanwhile.
    Store(Address, Value),
    /// Writes the item's own element, one value for each field; ignored beyond the grid. It comes
    /// once for each written parameter, after all that can fail, and under no condition.
    Output {
        /// An index into [`Kernel::params`].
        param: usize,
        /// In the order of the layout's fields.
        fields: Vec<Value>,
    },
    /// Writes an element that other items may write too. One whole element must win.
    Scatter {
        /// An index into [`Kernel::params`].
        param: usize,
        /// A `U64` that is in bounds.
        index: Value,
        /// In the order of the layout's fields.
        fields: Vec<Value>,
    },
    /// Adds to a number that other items add to too, in any order. Integers wrap.
    Tally {
        /// An index into [`Kernel::params`].
        param: usize,
        /// A `U64` that is in bounds. It counts numbers, of which an element may have several.
        index: Value,
        /// What to add.
        value: Value,
    },
    /// Unless `ok` is true, the item stops here and the launch fails. The lowest item is reported.
    Check {
        /// A `Bool`.
        ok: Value,
        /// Makes the [`Fault`].
        site: SiteId,
        /// What the message shows: at most [`MAX_OPERANDS`].
        operands: Vec<Value>,
    },
    /// A branch.
    If {
        /// A `Bool`.
        condition: Value,
        /// Run if it is true.
        then: Vec<Stmt>,
        /// Run if it is false.
        otherwise: Vec<Stmt>,
    },
    /// Runs once. `continue` and `return` are breaks out of such blocks.
    Block(Label, Vec<Stmt>),
    /// Repeats until a break leaves it.
    Loop(Label, Vec<Stmt>),
    /// Goes to just after the enclosing block or loop with this label. Never leaves a phase.
    Break(Label),
    /// The part of a group kernel in which items differ. Phases do not nest.
    Phase(Vec<Stmt>),
    /// Waits for the whole group, and orders its local memory. Never inside a phase.
    Barrier,
}

/// How the results of the items are folded: see [the tree](self#the-reduction-tree).
#[derive(Clone, Debug)]
pub struct Reduction {
    /// The layout of the kernel's return type. Each list below has one entry for each field.
    pub layout: Layout,
    /// The item's or group's result, defined at the top level of [`Kernel::body`].
    pub item: Vec<Value>,
    /// The result for no items.
    pub identity: Vec<Constant>,
    /// Whether every tree gives the same bits: true of `min`, `max` and an integer `sum`.
    pub any_order: bool,
    /// The earlier operand of `combine`, which no statement defines.
    pub left: Vec<Value>,
    /// The later operand.
    pub right: Vec<Value>,
    /// Uses no parameter and no position, and nothing from [`Kernel::body`]. A check that fails in
    /// it may blame any of the items being combined.
    pub combine: Vec<Stmt>,
    /// The combination, defined at the top level of `combine`, or among its operands.
    pub combined: Vec<Value>,
}

/// A place in the source where an item can fail.
#[derive(Clone, Copy, Debug)]
pub struct Site {
    /// The file and line.
    pub location: &'static Location<'static>,
    /// Words the message, given the operands of the check.
    pub message: fn(&[Constant]) -> String,
}

impl Site {
    /// The fault of `item`, whose check had these operands.
    pub fn fault(&self, item: usize, operands: &[Constant]) -> Fault {
        let (file, line) = (self.location.file(), self.location.line());
        Fault { message: (self.message)(operands), file, line, item }
    }
}
