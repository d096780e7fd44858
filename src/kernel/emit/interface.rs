//! What passes between the host and an emitted kernel.
//!
//! An entry point takes a [`Launch`], then the [`Argument`]s as one struct, then its [`Buffer`]s.

use bytemuck::{Pod, Zeroable};

use super::{Dialect, Survey};
use crate::kernel::Fault;
use crate::kernel::ir::{Constant, Kernel, Layout, MAX_OPERANDS, Role, Scalar, Stmt};

/// A fault's rank has this many bits for the item, and the rest for its thread within a group.
pub(super) const ITEM_BITS: u32 = 45;
pub(super) const THREAD_BITS: u32 = 10;

/// How the name of the entry point that folds partial results ends.
pub(crate) const FOLD_SUFFIX: &str = "_fold";

/// The most items of one launch.
pub(crate) const MOST_ITEMS: usize = ((1u64 << ITEM_BITS) - 2) as usize;

/// The grid, and the part of it that one call of an entry point covers.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Launch {
    pub grid: [u64; 3],
    /// For the fold kernel, the number of partial results.
    pub items: u64,
    /// The first block along each axis.
    pub first: [u64; 3],
    /// Whether the items' own elements start on a multiple of 16 bytes.
    pub is_aligned: u32,
    /// The items of a thread, where the kernel leaves that open.
    pub run: u32,
}

impl Launch {
    pub(super) const DEFINITION: &str = "typedef struct {\n    \
        u64 width, height, depth, items;\n    \
        u64 first_block_x, first_block_y, first_block_z;\n    \
        u32 is_aligned, run;\n\
        } Launch;";
}

/// A member of the struct of arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Argument {
    /// A scalar of a by-value parameter.
    Field { param: usize, field: usize },
    /// The length of a parameter.
    Len(usize),
    /// Where one of the buffers starts in its allocation, in bytes.
    Offset(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Buffer {
    Param(usize),
    /// A zeroed `u64` for each element of a scatter, in which one writer claims it.
    Claims(usize),
    /// A zeroed [`Report`] for each stage, from the last to the first.
    Report,
    /// A `u32` that a fault sets, so that the host need not fetch the report.
    Flag,
    /// One partial result for each block.
    Results,
}

pub(crate) struct Interface {
    /// The name of the entry point, and of the one that folds partial results. That one takes a
    /// launch, the offset of its results, the partial results, the results, and if the kernel can
    /// fail the report and the flag.
    pub entry: String,
    pub fold_entry: String,
    /// The largest come first, so that no padding lies between them.
    pub arguments: Vec<Argument>,
    /// Whether the struct is too large for a parameter, and is passed in a buffer.
    pub spills: bool,
    pub buffers: Vec<Buffer>,
}

impl Interface {
    pub(super) fn of(kernel: &Kernel, survey: &Survey, dialect: Dialect) -> Self {
        let traits = dialect.traits();
        let mut buffers = Vec::new();
        let mut lengths = survey.lengths.clone();
        for (at, param) in kernel.params.iter().enumerate() {
            buffers.extend((param.role != Role::Value).then_some(Buffer::Param(at)));
            if param.role == Role::Scatter && !is_stored_at_once(&param.layout) {
                buffers.push(Buffer::Claims(at));
            }
            lengths.extend((param.role == Role::Tally).then_some(at));
        }
        if survey.can_fail {
            buffers.extend([Buffer::Report, Buffer::Flag]);
        }
        buffers.extend(kernel.reduction.is_some().then_some(Buffer::Results));

        let has_offset = |at: &usize| {
            traits.passes_offsets && matches!(buffers[*at], Buffer::Param(_) | Buffer::Results)
        };
        let fields =
            survey.arguments.iter().map(|&(param, field)| Argument::Field { param, field });
        let mut arguments: Vec<_> = fields.collect();
        arguments.extend(lengths.into_iter().map(Argument::Len));
        arguments.extend((0..buffers.len()).filter(has_offset).map(Argument::Offset));
        arguments.sort_by_key(|argument| std::cmp::Reverse(argument.ty(kernel).size()));

        let bytes: usize = arguments.iter().map(|argument| argument.ty(kernel).size()).sum();
        let others = size_of::<Launch>() + 8 * buffers.len();
        let name = identifier(kernel.name);
        Self {
            entry: format!("{name}_kernel"),
            fold_entry: format!("{name}{FOLD_SUFFIX}"),
            spills: Self::padded(bytes) + others > traits.parameter_bytes,
            arguments,
            buffers,
        }
    }

    /// The size of the struct whose members take `bytes`. A last byte keeps it from being empty.
    pub fn padded(bytes: usize) -> usize {
        (bytes + 1).next_multiple_of(8)
    }
}

impl Argument {
    pub fn ty(self, kernel: &Kernel) -> Scalar {
        match self {
            Self::Field { param, field } => kernel.params[param].layout.fields[field].ty,
            Self::Len(_) | Self::Offset(_) => Scalar::U64,
        }
    }
}

pub(super) fn is_stored_at_once(layout: &Layout) -> bool {
    layout.fields.len() <= 1
}

/// What is left of a Rust name in C. A suffix must follow, to keep it from C's own words.
pub(super) fn identifier(name: &str) -> String {
    let name = name.trim_start_matches("r#");
    let kept: String = name.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '_').collect();
    let kept = kept.trim_start_matches(|c: char| !c.is_ascii_alphabetic());
    if kept.is_empty() { "unnamed" } else { kept }.to_owned()
}

/// The lowest fault of a launch, written without a lock.
///
/// Each word holds the inverted rank of a fault above one byte of its site and operands. Every
/// failing thread takes the atomic maximum of every word, so all end up as the lowest fault's.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Report([[u64; 8]; 1 + MAX_OPERANDS]);

impl Report {
    pub fn is_blank(&self) -> bool {
        self.0[0][0] == 0
    }

    /// Keeps the lower of two faults.
    #[cfg_attr(not(feature = "vortex"), allow(dead_code))]
    pub fn merge(&mut self, other: &Self) {
        let words = self.0.as_flattened_mut().iter_mut().zip(other.0.as_flattened());
        words.for_each(|(word, other)| *word = (*word).max(*other));
    }

    /// `None` if something other than this kernel has written the report.
    pub fn fault(&self, kernel: &Kernel) -> Option<Fault> {
        let [site, operands @ ..] = self.0.map(|words| u64::from_le_bytes(words.map(|w| w as u8)));
        let item = (!self.0[0][0] >> (8 + THREAD_BITS)) & ((1 << ITEM_BITS) - 1);
        let mut fault = None;
        let combine = kernel.reduction.iter().map(|reduction| &reduction.combine);
        for body in combine.chain([&kernel.body]) {
            super::survey::walk(body, &mut |stmt| match stmt {
                Stmt::Check { site: id, operands: values, .. } if id.0 as u64 == site => {
                    let typed = |(value, bits)| Constant::new(kernel.type_of(value), bits);
                    let shown: Vec<_> = values.iter().copied().zip(operands).map(typed).collect();
                    fault = Some(kernel.sites[id.0].fault(item as usize, &shown));
                }
                _ => {}
            });
        }
        fault
    }
}
