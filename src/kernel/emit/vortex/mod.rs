//! What Vortex needs beyond the common source. It has no driver that deals out blocks, and a stock
//! compiler knows nothing of its warps.
//!
//! | File | Job |
//! |---|---|
//! | `prelude.h`, `numbers.h` | the dialect's words, atomics, and the C library's part |
//! | `abi` | what the host passes to the start-up code |
//! | `branches`, `flow` | making the compiler's assembly safe for threads that disagree |
//! | `runtime.s` | the start-up code, and what that assembly calls |

#![cfg_attr(
    not(feature = "vortex"),
    allow(dead_code, unused_imports, reason = "only the backend assembles what is emitted")
)]

pub(crate) mod abi;
mod branches;
mod flow;

pub(crate) use branches::{COMPILER_OPTIONS, for_warps};

use super::writer::{Writer, say};
use super::{Buffer, Mapping};
use crate::kernel::ir::Role;

/// The functions that the start-up code calls have names that end in this.
const ENTRY_SUFFIX: &str = "_entry";

/// Where the fold kernel has its report, after the partial results and the results.
const FOLD_REPORT: usize = 2;

/// The function of a kernel, as its entry point calls it.
struct Callee<'a> {
    name: &'a str,
    /// The type of what lies between the launch and the buffers.
    arguments: &'a str,
    buffers: usize,
    report: Option<usize>,
    threads: usize,
    /// The number that the blocks stay below, unless it goes round them itself.
    blocks: Option<&'a str>,
}

impl Writer<'_> {
    /// Writes the entry points, and the manifest that names them.
    pub fn vortex_entries(&mut self) {
        let (kernel, interface, shape) = (self.kernel, self.interface, self.shape);
        self.define("Seat".to_owned(), |_| abi::for_c());
        let report = interface.buffers.iter().position(|it| *it == Buffer::Report);
        let blocks = if shape.is_one_item() { "(u32)launch.items" } else { "control->blocks" };
        let main = self.vortex_entry(Callee {
            name: &interface.entry,
            arguments: "Arguments",
            buffers: interface.buffers.len(),
            report,
            threads: shape.threads,
            blocks: (!shape.is_persistent).then_some(blocks),
        });
        let fold = kernel.reduction.is_some().then(|| {
            self.vortex_entry(Callee {
                name: &interface.fold_entry,
                arguments: "u64",
                buffers: FOLD_REPORT + report.map_or(0, |_| 2),
                report: report.and(Some(FOLD_REPORT)),
                threads: shape.fold.0,
                blocks: Some("control->blocks"),
            })
        });
        let is_atomic = |buffer: &Buffer| match *buffer {
            Buffer::Param(at) => matches!(kernel.params[at].role, Role::Tally | Role::Atomics),
            other => matches!(other, Buffer::Claims(_)),
        };
        let members = [
            ("MAIN", main),
            ("FOLD", fold.unwrap_or_else(|| "0".to_owned())),
            ("MAIN_REPORT", report.unwrap_or(0).to_string()),
            ("FOLD_REPORT", FOLD_REPORT.to_string()),
            ("REPORTS", report.map_or(0, |_| self.stages).to_string()),
            ("HAS_ATOMICS", u8::from(interface.buffers.iter().any(is_atomic)).to_string()),
            ("CODE_END", "code_end".to_owned()),
        ];
        // In C, half of a 64-bit address is no constant.
        self.line(r#"__asm__(".pushsection .manifest, \"a\"\n""#);
        for (member, value) in members {
            say!(self, r#"".org MANIFEST_{member}\n.word {value}\n""#);
        }
        self.line(r#"".popsection");"#);
    }

    /// Runs a thread's share of the blocks. Gives the function's name.
    fn vortex_entry(&mut self, callee: Callee) -> String {
        let Callee { name, arguments, buffers, report, threads, blocks } = callee;
        let entry = format!("{name}{ENTRY_SUFFIX}");
        say!(self, "void {entry}(const Seat* seat, const Control* control) {{");
        // A pointer that was cast from a `u64` gets slower loops.
        self.line("typedef struct ALIGNED(8) { void* at; } Address;");
        say!(
            self,
            "typedef struct {{ Launch launch; {arguments} args; Address buffers[]; }} Given;"
        );
        self.line("const Given* given = (const Given*)(size_t)control->parameters;");
        self.line("const Launch wide = given->launch;");
        // The host refuses a larger grid, and the compiler makes much of knowing it.
        self.line("const Launch launch = {");
        self.line("(u32)wide.width, (u32)wide.height, (u32)wide.depth, (u32)wide.items,");
        self.line(".is_aligned = wide.is_aligned,");
        self.line("};");
        say!(self, "const {arguments} args = given->args;");
        let mut passed = vec!["launch".to_owned(), "args".to_owned()];
        for at in 0..buffers {
            match Some(at) == report {
                true => say!(self, "void* const buffer{at} = (void*)(size_t)seat->reports;"),
                false => {
                    say!(self, "void* const buffer{at} = given->buffers[{at}].at;")
                }
            }
            passed.push(format!("buffer{at}"));
        }
        let thread = if threads == 1 { "0" } else { "seat->thread" };
        say!(self, "Place place = {{{thread}, {threads}, seat->block, .blocks_x = seat->step}};");
        self.line(
            "const size_t pool = seat->pool + (local_memory() & (i32)control->pools_are_local);",
        );
        say!(self, "place.votes = (u32*)pool, place.pool = (u64*)(pool + {});", abi::VOTES_BYTES);
        let call = format!("{name}({}, place);", passed.join(", "));
        if let Some(blocks) = blocks {
            say!(self, "const u32 blocks = {blocks}, step = seat->step;");
            self.line("for (u32 block = seat->block; block < blocks; block += step) {");
            if name == self.interface.entry && matches!(self.shape.mapping, Mapping::Groups(_)) {
                self.line("const u32 row = block / control->blocks_x;");
                self.line("place.block_x = block % control->blocks_x;");
                self.line("place.block_y = row % control->blocks_y;");
                self.line("place.block_z = row / control->blocks_y;");
            } else {
                self.line("place.block_x = block;");
            }
            self.line(&call);
            // The next block has the same local memory.
            self.line("BARRIER();");
            self.line("}");
        } else {
            say!(self, "if (seat->block < seat->step) {call}");
        }
        self.line("}");
        entry
    }
}
