//! A body with its names resolved, its sugar removed, and one operation to a statement.

use proc_macro2::{Ident, Span, TokenStream};
use quote::ToTokens;
use syn::{AngleBracketedGenericArguments, ExprPath, Member, Path, Type};

/// What is known of a value across the lanes of a warp. Each converts to those after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shape {
    /// The same in every lane.
    Uniform,
    /// Perhaps evenly spaced.
    Index,
    Varying,
}

/// A mention of a variable or a temporary.
#[derive(Clone, Copy)]
pub struct Var {
    pub id: usize,
    pub span: Span,
    /// That of the function's name. The compiler then takes the mention for the user's own, and it
    /// resolves alike wherever a `macro_rules!` has put it.
    pub hygiene: Span,
    /// Whether it comes of the user's own text, and not of a method's definition or of regrouping.
    pub is_written: bool,
}

impl Var {
    pub fn at(self, span: Span) -> Self {
        Self { span, ..self }
    }
}

impl ToTokens for Var {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        Ident::new(&format!("__v{}", self.id), self.hygiene.located_at(self.span))
            .to_tokens(tokens);
    }
}

/// The name of a local of the expansion, which resolves alike wherever it is shown.
pub fn local(name: &str, span: Span) -> Ident {
    Ident::new(name, Span::call_site().located_at(span))
}

pub struct VarInfo {
    /// For the IR.
    pub name: String,
    /// A floor until the analysis has run.
    pub shape: Shape,
    pub kind: VarKind,
    pub holds: Holds,
}

/// What the syntax shows of a value's type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Holds {
    /// Numbers and `bool`s, alone or in arrays and tuples.
    Numbers,
    /// It is a constant of an unknown type.
    Constant,
    Anything,
}

impl Holds {
    pub fn numbers_if(known: bool) -> Self {
        if known { Self::Numbers } else { Self::Anything }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum VarKind {
    Temporary,
    /// Never assigned, but indexed at run time.
    Indexed,
    Mutable,
    /// A slice or the like.
    Memory,
    /// What a phase yields, and whether items read each other's.
    Tile {
        shared: bool,
    },
}

/// Names a [`Stmt::Scope`].
pub type Label = usize;

pub struct Body {
    pub stmts: Vec<Stmt>,
    pub vars: Vec<VarInfo>,
    /// For each label, whether lanes reach the scope's end at different times.
    pub divergent: Vec<bool>,
    /// Whether it is the library's own, whose errors no user reads.
    pub is_trusted: bool,
}

#[derive(Clone)]
pub struct Place {
    pub var: Var,
    pub steps: Vec<Step>,
}

impl Place {
    pub fn whole(var: Var) -> Self {
        Self { var, steps: Vec::new() }
    }

    pub fn indexes(&self) -> impl Iterator<Item = Var> {
        self.steps.iter().filter_map(|step| match step {
            Step::Index(index) => Some(*index),
            _ => None,
        })
    }
}

#[derive(Clone)]
pub enum Step {
    Field(Member),
    /// An index that the compiler checks.
    Nth(syn::Index),
    Index(Var),
}

pub enum Stmt {
    Let {
        var: Var,
        ty: Option<Box<Type>>,
        value: Value,
    },
    /// A mutable variable. Without a value it starts at zero.
    Declare {
        var: Var,
        ty: Option<Box<Type>>,
        init: Option<Var>,
    },
    Assign {
        place: Place,
        value: Var,
        blend: Blend,
    },
    If {
        test: Test,
        then: Vec<Stmt>,
        otherwise: Vec<Stmt>,
        origin: Origin,
    },
    Scope {
        label: Label,
        repeats: bool,
        body: Vec<Stmt>,
        span: Span,
    },
    /// `parks` if other lanes may still have work to do inside the scope.
    Break {
        label: Label,
        parks: bool,
    },
    Check {
        what: Checked,
        message: TokenStream,
        span: Span,
    },
    Tile {
        var: Var,
        extents: TokenStream,
    },
    Phase(Vec<Stmt>),
    /// Lets the compiler check the arms of a `match` on the value.
    Patterns {
        value: Var,
        arms: TokenStream,
    },
    /// Mentions only temporaries whose shape is fixed.
    Verbatim(TokenStream),
}

/// Whether an assignment must spare the inactive lanes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Blend {
    /// No lane has a value yet.
    First,
    Unneeded,
    Needed,
}

/// What a [`Stmt::If`] is to a branch trace.
#[derive(Clone, Copy)]
pub enum Origin {
    Written(Span),
    /// Leaves its loop ahead of a round.
    BeforeRound,
    /// Nothing of its own: an assertion, or the test after a round.
    Implied,
}

pub enum Test {
    Value(Var),
    /// Known when the body is instantiated, so that only one arm is compiled.
    Constant(TokenStream),
}

pub enum Checked {
    Holds { ok: Var, shown: Vec<Var> },
    Divisor(Var),
}

/// What an operation does to evenly spaced operands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Spacing {
    Keeps,
    /// It is faster for them, but its result is a float.
    Uses,
    /// It is faster if the second operand is uniform, whatever the first is.
    Divides,
    Ignores,
}

pub enum Value {
    /// A plain Rust expression.
    Constant(TokenStream),
    /// An expression in the domain of the variable's floor.
    Given(TokenStream),
    Copy(Var),
    Read(Place),
    /// A function of `lang` that cannot fail.
    Op {
        function: TokenStream,
        spacing: Spacing,
        args: Vec<Var>,
    },
    /// `product` plus or minus `other`, where `fast_math` may fuse the two.
    Contract {
        how: Contraction,
        product: [Var; 2],
        other: Var,
    },
    /// An operator whose operands may be structs, by the name of its trait.
    Operator {
        name: Ident,
        spacing: Spacing,
        args: [Var; 2],
    },
    /// `exact`, unless `fast_math` has a quicker form of it, which `lang::shortcut` names.
    Shortcut {
        form: &'static str,
        args: [Var; 3],
        exact: Var,
    },
    Select {
        test: Var,
        then: Var,
        otherwise: Var,
    },
    Tuple(Vec<Var>),
    Array(Vec<Var>),
    Repeat {
        value: Var,
        len: TokenStream,
    },
    Struct {
        path: Path,
        fields: Vec<(Member, Var)>,
        rest: Option<Var>,
    },
    /// Of a memory or an array.
    Len(Var),
    /// `memory[index]`, or `memory[index][inner]`.
    Load {
        memory: Var,
        index: Var,
        inner: Option<Var>,
    },
    Effect {
        effect: Effect,
        memory: Var,
        index: Var,
        operands: Vec<Var>,
    },
    Call {
        callee: Callee,
        args: Vec<Argument>,
    },
}

pub enum Callee {
    Helper(Path),
    /// `Type::function`
    Associated(ExprPath),
    /// The receiver is the first argument, and if it `is_lent` the second too.
    Method {
        name: Ident,
        turbofish: Option<AngleBracketedGenericArguments>,
        is_lent: bool,
        /// The result if the receiver is a number.
        numeric: Option<Var>,
    },
}

impl Callee {
    pub fn numeric(&self) -> Option<Var> {
        if let Self::Method { numeric, .. } = self { *numeric } else { None }
    }
}

#[derive(Clone, Copy)]
pub enum Contraction {
    Add,
    ProductFirst,
    ProductLast,
}

pub enum Effect {
    Store,
    Scatter,
    Tally,
    /// The name of the operation's code.
    Atomic(Ident),
}

#[derive(Clone, Copy)]
pub enum Argument {
    /// A value, or memory that is only read.
    Shared(Var),
    /// Memory that the helper may write.
    Written { memory: Var, atomic: bool },
    /// A variable that stands in for what the source lends as `&mut`.
    Lent(Var),
    /// The value behind a `&mut` that an earlier argument may borrow too, so only a `&T` takes it.
    LentTwice(Var),
}

impl Argument {
    pub fn var(self) -> Var {
        match self {
            Self::Shared(var)
            | Self::Written { memory: var, .. }
            | Self::Lent(var)
            | Self::LentTwice(var) => var,
        }
    }

    pub fn lent(self) -> Option<Var> {
        if let Self::Lent(var) = self { Some(var) } else { None }
    }
}

impl Value {
    pub fn operands(&self) -> Vec<Var> {
        match self {
            Self::Constant(_) | Self::Given(_) | Self::Len(_) => Vec::new(),
            Self::Copy(var) | Self::Repeat { value: var, .. } => vec![*var],
            Self::Read(place) => place.indexes().chain([place.var]).collect(),
            Self::Op { args, .. } | Self::Tuple(args) | Self::Array(args) => args.clone(),
            Self::Contract { product: [a, b], other, .. } => vec![*a, *b, *other],
            Self::Operator { args, .. } => args.to_vec(),
            Self::Shortcut { args: [a, b, c], exact, .. } => vec![*a, *b, *c, *exact],
            Self::Select { test, then, otherwise } => vec![*test, *then, *otherwise],
            Self::Struct { fields, rest, .. } => {
                fields.iter().map(|field| field.1).chain(*rest).collect()
            }
            Self::Load { memory, index, inner } => {
                [*memory, *index].into_iter().chain(*inner).collect()
            }
            Self::Effect { memory, index, operands, .. } => {
                [&[*memory, *index], &operands[..]].concat()
            }
            Self::Call { callee, args } => {
                args.iter().map(|arg| arg.var()).chain(callee.numeric()).collect()
            }
        }
    }

    pub fn is_arithmetic(&self) -> bool {
        matches!(
            self,
            Self::Op { .. } | Self::Contract { .. } | Self::Operator { .. } | Self::Shortcut { .. }
        )
    }
}

impl Stmt {
    pub fn blocks(&self) -> Vec<&[Stmt]> {
        match self {
            Self::If { then, otherwise, .. } => vec![then, otherwise],
            Self::Scope { body, .. } | Self::Phase(body) => vec![body],
            _ => Vec::new(),
        }
    }

    pub fn blocks_mut(&mut self) -> Vec<&mut Vec<Stmt>> {
        match self {
            Self::If { then, otherwise, .. } => vec![then, otherwise],
            Self::Scope { body, .. } | Self::Phase(body) => vec![body],
            _ => Vec::new(),
        }
    }

    /// What the statement itself reads, apart from its blocks.
    pub fn operands(&self) -> Vec<Var> {
        match self {
            Self::Let { value, .. } => value.operands(),
            Self::Declare { init, .. } => init.iter().copied().collect(),
            Self::Assign { place, value, .. } => place.indexes().chain([*value]).collect(),
            Self::If { test: Test::Value(var), .. }
            | Self::Check { what: Checked::Divisor(var), .. } => vec![*var],
            Self::Check { what: Checked::Holds { ok, shown }, .. } => [&[*ok], &shown[..]].concat(),
            _ => Vec::new(),
        }
    }
}

/// Calls `visit` with each statement and the number of loops around it.
pub fn walk<'a>(stmts: &'a [Stmt], loops: u32, visit: &mut impl FnMut(&'a Stmt, u32)) {
    for stmt in stmts {
        visit(stmt, loops);
        let inner = loops + u32::from(matches!(stmt, Stmt::Scope { repeats: true, .. }));
        stmt.blocks().into_iter().for_each(|block| walk(block, inner, visit));
    }
}

impl Body {
    pub fn shape(&self, var: Var) -> Shape {
        self.vars[var.id].shape
    }

    pub fn is_memory(&self, var: Var) -> bool {
        matches!(self.vars[var.id].kind, VarKind::Memory | VarKind::Tile { .. })
    }

    pub fn join(&self, vars: impl IntoIterator<Item = Var>) -> Shape {
        vars.into_iter().map(|var| self.shape(var)).max().unwrap_or(Shape::Uniform)
    }

    pub fn is_constant(&self, wanted: Var) -> bool {
        let mut found = false;
        walk(
            &self.stmts,
            0,
            &mut |stmt, _| found |= matches!(stmt, Stmt::Let { var, value: Value::Constant(_), .. } if var.id == wanted.id),
        );
        found
    }

    pub fn reads(&self, var: Var) -> bool {
        let mut found = false;
        walk(&self.stmts, 0, &mut |stmt, _| {
            found |= stmt.operands().iter().any(|read| read.id == var.id)
        });
        found
    }
}
