//! What the host, the start-up code and the entry points agree on. Every member is a 32-bit word,
//! on a 64-bit device too: only buffers and local memory may lie beyond the first 4 GiB.
//!
//! A launch's argument is a [`Control`], and then a [`Seat`] for each thread of the device.

use std::mem::offset_of;

use bytemuck::{Pod, Zeroable};

/// Where each core leaves its counters when it is done, one after another.
pub(crate) const COUNTERS_ADDRESS: u32 = 0x80;
pub(crate) const COUNTER_SLOTS: usize = 32;
/// The low half of the first core's second slot.
pub(crate) const EXIT_CODE_ADDRESS: u32 = COUNTERS_ADDRESS + 8;

/// An image starts with a jump, which its [`Manifest`] follows.
pub(crate) const MANIFEST_OFFSET: usize = 4;

pub(crate) const VOTES_BYTES: usize = 16;

const ENTRY_BYTES: usize = 12;

/// Defines a struct, and its members for C and for the assembler.
macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Default, Pod, Zeroable)]
        #[repr(C)]
        pub(crate) struct $name {
            $($(#[$field_doc])* pub $field: u32,)*
        }

        impl $name {
            const SHAPE: Shape = Shape {
                name: stringify!($name),
                members: &[$((stringify!($field), offset_of!($name, $field))),*],
            };
        }
    };
}

words! {
    /// What the host must know of an image.
    Manifest {
        main,
        /// Zero without a reduction.
        fold,
        /// Which of each entry point's buffers is the report, if it can fail. The flag is the next.
        main_report,
        fold_report,
        /// How many reports a thread has: one for each stage, or none.
        reports,
        /// Such a kernel runs on one core, since the cores' caches are not coherent.
        has_atomics,
        /// Where the instructions end and the constants start.
        code_end,
    }
}

words! {
    /// What is the same for all threads.
    Control {
        entry,
        /// The address of the launch, the struct of arguments, and 8 bytes for each buffer.
        parameters,
        blocks_x,
        blocks_y,
        blocks,
        /// Whether there are more counters to store than cycles and instructions.
        has_class,
        /// All ones if the pools are offsets into local memory, or zero if they are addresses.
        pools_are_local,
    }
}

words! {
    /// One thread's part in a launch.
    Seat {
        /// The threads of its warp that run at all.
        mask,
        stack,
        warp,
        /// Its number within a block.
        thread,
        /// It runs every `step`th block from this one on.
        block,
        step,
        /// Its block's local memory: a word for votes, and then the tiles.
        pool,
        reports,
    }
}

words! {
    /// The head of a warp's record, which its stack follows.
    Warp {
        top,
        /// The threads that have got to a barrier.
        parked,
        shared,
        /// Its block's hardware barrier, and how many warps meet there.
        barrier,
        peers,
        /// Its word in the core's lock, among those of all the warps.
        flag,
        first_flag,
        flags_end,
    }
}

impl Warp {
    /// With the stack. Each divergence leaves fewer threads running, and pushes at most two entries.
    pub fn record_bytes(lanes: usize) -> usize {
        size_of::<Self>() + 2 * lanes * ENTRY_BYTES
    }
}

struct Shape {
    name: &'static str,
    members: &'static [(&'static str, usize)],
}

pub(super) fn for_c() -> String {
    let define = |Shape { name, members }| {
        let members = Vec::from_iter(members.iter().map(|(member, _)| *member));
        format!("typedef struct {{ u32 {}; }} {name};", members.join(", "))
    };
    [Control::SHAPE, Seat::SHAPE].map(define).join("\n")
}

pub(super) fn for_assembler() -> String {
    let mut symbols = vec![
        ("counters_address".to_owned(), COUNTERS_ADDRESS as usize),
        ("counters_bytes".to_owned(), COUNTER_SLOTS * size_of::<u64>()),
        ("exit_code_address".to_owned(), EXIT_CODE_ADDRESS as usize),
        ("entry_bytes".to_owned(), ENTRY_BYTES),
    ];
    for Shape { name, members } in [Manifest::SHAPE, Control::SHAPE, Seat::SHAPE, Warp::SHAPE] {
        symbols.extend(members.iter().map(|(member, at)| (format!("{name}_{member}"), *at)));
        symbols.push((format!("{name}_bytes"), members.len() * size_of::<u32>()));
    }
    symbols.iter().map(|(name, value)| format!(".equ {}, {value}\n", name.to_uppercase())).collect()
}
