//! A per-item kernel: its body as a function, and the entry point that deals out the items.

use super::body::EXTENTS;
use super::effects::{Counters, rank};
use super::interface::identifier;
use super::scalar::type_name;
use super::shape::{LOAD_BYTES, ROW_STEP};
use super::writer::{Writer, say};
use super::{Buffer, Hardware, Mapping};
use crate::kernel::ir::{Access, Layout, Role};

/// A parameter of which each item has an element.
pub(super) struct Own<'a> {
    pub param: usize,
    pub name: String,
    pub layout: &'a Layout,
    pub is_read: bool,
    pub is_written: bool,
}

impl<'a> Writer<'a> {
    pub fn owns(&self) -> Vec<Own<'a>> {
        let owns = self.kernel.params.iter().enumerate().filter_map(|(at, param)| {
            let Role::Element(access) = param.role else { return None };
            let is_real = param.layout.size > 0;
            Some(Own {
                param: at,
                name: self.param(at),
                layout: &param.layout,
                is_read: is_real && access != Access::Out,
                is_written: is_real && access != Access::Read,
            })
        });
        owns.collect()
    }

    pub fn item_kernel(&mut self) {
        self.item_function();
        self.begin_entry();
        self.declare_fold_memory();
        let counters = self.counters();
        for Counters { name, ty, capacity, .. } in &counters {
            say!(self, "LOCAL_ARRAY {} {name}[{capacity}];", type_name(*ty));
        }
        if !self.shape.is_persistent {
            self.line("const u64 block = launch.first_block_x + BLOCK_X;");
            self.one_block();
            return self.line("}");
        }
        self.each_counter(&counters, |_, counters| format!("{}[at] = 0;", counters.name));
        self.line("BARRIER();");
        let (per_block, past) =
            (self.shape.threads * self.shape.run, self.kernel.reduction.is_some());
        let within = if past { "<=" } else { "<" };
        say!(
            self,
            "for (u64 block = BLOCK_X; block * {per_block} {within} launch.items; block += BLOCKS_X) {{"
        );
        self.one_block();
        self.line("}");
        self.line("BARRIER();");
        self.each_counter(&counters, |writer, Counters { param, name, .. }| {
            let add = writer.adder("GLOBAL", writer.kernel.params[*param].layout.fields[0].ty);
            format!(
                "if ({name}[at] != 0) {add}({} + at, {name}[at]);",
                writer.tally_numbers(*param)
            )
        });
        self.line("}");
    }

    fn each_counter(&mut self, all: &[Counters], step: fn(&mut Self, &Counters) -> String) {
        for counters in all {
            let (len, threads) = (self.tally_len(counters.param), self.shape.threads);
            let step = step(self, counters);
            say!(self, "if ({}) {{", self.counters_fit(counters));
            say!(self, "for (u32 at = THREAD_X; at < {len}; at += {threads}) {step}");
            self.line("}");
        }
    }

    /// The buffers that the body itself reaches into.
    fn shared_buffers(&self) -> Vec<Buffer> {
        let is_shared = |buffer: &Buffer| match *buffer {
            Buffer::Param(at) => !matches!(self.kernel.params[at].role, Role::Element(_)),
            other => other != Buffer::Results,
        };
        self.interface.buffers.iter().copied().filter(is_shared).collect()
    }

    fn item_function(&mut self) {
        let mut parameters = self.leading_parameters();
        parameters.extend(self.shared_buffers().into_iter().map(|it| self.buffer_parameter(it)));
        for Counters { name, ty, .. } in self.counters() {
            parameters.push(format!("LOCAL {}* {name}", type_name(ty)));
        }
        parameters.push("const u64 index".to_owned());
        let has_rows = self.shape.mapping == Mapping::Rows;
        parameters.extend(has_rows.then(|| "const u64 x, const u64 y, const u64 z".to_owned()));
        for own in self.owns() {
            parameters.push(format!("{}* {}", self.type_of(own.layout), own.name));
        }
        if let Some(reduction) = &self.kernel.reduction {
            parameters.push(format!("{}* result", self.type_of(&reduction.layout)));
        }
        self.function(&format!("INLINE void {}_item", identifier(self.kernel.name)), &parameters);
        if self.survey.uses_coordinates && !has_rows {
            let [index, row, z, width, height] =
                ["index", "row", "z", EXTENTS[0], EXTENTS[1]].map(|it| self.position(it));
            say!(self, "const u64 row = {index} / {width}, x = {index} - {row} * {width};");
            say!(self, "const u64 z = {row} / {height}, y = {row} - {z} * {height};");
        }
        if self.survey.can_fail {
            say!(self, "const u64 rank = {};", rank("index", "0"));
        }
        if self.interface.buffers.iter().any(|buffer| matches!(buffer, Buffer::Claims(_))) {
            self.line("const u64 writer = index;");
        }
        self.on_fault = "return;".to_owned();
        self.statements(&self.kernel.body);
        if let Some(reduction) = &self.kernel.reduction {
            self.assign_fields("*result", &reduction.layout, &reduction.item);
        }
        self.line("}");
    }

    /// Runs the items of `block`. A thread's are `step` apart from `first`, and `left` of the
    /// places from there on are in the grid.
    fn one_block(&mut self) {
        let (threads, run) = (self.shape.threads, self.shape.run);
        let (first, step) = match self.shape.mapping {
            Mapping::Consecutive => (format!("(block * {threads} + THREAD_X) * {run}"), "1".into()),
            Mapping::Interleaved => {
                (format!("block * {} + THREAD_X", threads * run), threads.to_string())
            }
            _ => {
                if self.run() == "1" {
                    self.line("const u64 x = block * THREADS_X + THREAD_X;");
                } else {
                    say!(self, "const u32 lane = THREAD_X % {ROW_STEP};");
                    let start = "(block * THREADS_X + (THREAD_X - lane))";
                    say!(self, "const u64 x = {start} * {} + lane;", self.run());
                }
                self.line("const u64 y = (launch.first_block_y + BLOCK_Y) * THREADS_Y + THREAD_Y;");
                self.line("const u64 z = (launch.first_block_z + BLOCK_Z) * THREADS_Z + THREAD_Z;");
                ("(z * launch.height + y) * launch.width + x".to_owned(), ROW_STEP.to_string())
            }
        };
        say!(self, "const u64 first = {first}, step = {step};");
        if self.shape.is_one_item() {
            self.line("const u32 k = 0;");
            return self.one_item();
        }
        self.line(match self.shape.mapping {
            Mapping::Rows => "const i64 left = (i64)(launch.width - x);",
            _ => "const i64 left = (i64)(launch.items - first);",
        });
        self.declare_run_results(run);
        let makes_lanes = run == 1 && self.shape.hardware == Hardware::Cpu;
        if makes_lanes {
            self.whole_block();
        }
        if self.shape.mapping == Mapping::Rows {
            self.line("if (y >= launch.height || z >= launch.depth) return;");
        }
        if run > 1 {
            let aligned = if self.packs_runs() { " && launch.is_aligned" } else { "" };
            say!(self, "if (left > (i64)({} * step){aligned}) {{", run - 1);
            self.whole_run();
            self.line("} else {");
        }
        self.ragged_run();
        if run > 1 || makes_lanes {
            self.line("}");
        }
        self.fold_block(run, "first", "block");
    }

    /// Opens a block that leaves the last of the grid, where lanes need masks, to its `else`.
    /// Masked stores take a processor several times as long.
    fn whole_block(&mut self) {
        let ends = match self.shape.mapping {
            Mapping::Rows => concat!(
                "launch.width",
                " && (launch.first_block_y + BLOCK_Y + 1) * THREADS_Y <= launch.height",
                " && (launch.first_block_z + BLOCK_Z + 1) * THREADS_Z <= launch.depth"
            ),
            _ => "launch.items",
        };
        say!(self, "if ((block + 1) * THREADS_X <= {ends}) {{");
        self.line("const u32 k = 0;");
        self.one_item();
        self.line("} else {");
    }

    fn run(&self) -> String {
        if self.shape.has_open_run() { "launch.run".to_owned() } else { self.shape.run.to_string() }
    }

    fn packs_runs(&self) -> bool {
        self.shape.mapping == Mapping::Consecutive && !self.owns().is_empty()
    }

    /// All the loads come before the first item, and all the stores after the last.
    fn whole_run(&mut self) {
        let (run, owns, packs) = (self.shape.run, self.owns(), self.packs_runs());
        let each = format!("for (u32 k = 0; k < {run}; k++)");
        let mut stores = Vec::new();
        for Own { name, layout, is_read, is_written, .. } in &owns {
            let element = self.type_of(layout);
            let align = LOAD_BYTES.min(1 << (layout.size.max(1) * run).trailing_zeros());
            let pack = self.define(format!("Run_{element}"), |pack| {
                format!("typedef struct ALIGNED({align}) {{ {element} of[{run}]; }} {pack};")
            });
            say!(self, "{pack} {name}_run = {{0}};");
            let (private, global) = match packs {
                true => (format!("{name}_run"), format!("*(GLOBAL {pack}*)({name} + first)")),
                false => (format!("{name}_run.of[k]"), format!("{name}[first + k * step]")),
            };
            let copy = |to: &str, from: &str| match packs {
                true => vec![format!("{to} = {from};")],
                false => vec!["#pragma unroll".to_owned(), format!("{each} {to} = {from};")],
            };
            if *is_read {
                copy(&private, &global).iter().for_each(|line| self.line(line));
            }
            if *is_written {
                stores.extend(copy(&global, &private));
            }
        }
        self.line("#pragma unroll");
        say!(self, "{each} {}", self.call_item("_run.of[k]"));
        stores.iter().for_each(|line| self.line(line));
    }

    fn ragged_run(&mut self) {
        // Results stay in registers only if their indexes are constants.
        let is_unrolled = self.kernel.reduction.is_some() || self.run() == "1";
        self.line(if is_unrolled { "#pragma unroll" } else { "#pragma unroll 1" });
        say!(self, "for (u32 k = 0; k < {}; k++) {{", self.run());
        self.line("if ((i64)(k * step) >= left) break;");
        self.one_item();
        self.line("}");
    }

    fn one_item(&mut self) {
        self.load_own("", "first + k * step");
        self.line(&self.call_item("_own"));
        self.store_own("", "first + k * step");
    }

    /// Gives the item private copies of its elements.
    pub fn load_own(&mut self, guard: &str, index: &str) {
        for Own { name, layout, is_read, .. } in self.owns() {
            self.declare_zeroed(layout, &format!("{name}_own"));
            if is_read {
                say!(self, "{guard}{name}_own = {name}[{index}];");
            }
        }
    }

    pub fn store_own(&mut self, guard: &str, index: &str) {
        for Own { name, .. } in self.owns().into_iter().filter(|own| own.is_written) {
            say!(self, "{guard}{name}[{index}] = {name}_own;");
        }
    }

    /// Runs the `k`th item, whose private elements have names that end in `private`.
    fn call_item(&self, private: &str) -> String {
        let mut arguments = vec!["launch".to_owned(), "args".to_owned()];
        arguments.extend(self.shared_buffers().into_iter().map(|buffer| self.buffer(buffer)));
        arguments.extend(self.counters().into_iter().map(|counters| counters.name));
        arguments.push("first + k * step".to_owned());
        let has_rows = self.shape.mapping == Mapping::Rows;
        arguments.extend(has_rows.then(|| "x + k * step, y, z".to_owned()));
        arguments
            .extend(self.owns().iter().map(|own| format!("&{}{private}", self.param(own.param))));
        arguments.extend(self.kernel.reduction.is_some().then(|| "&folded[k]".to_owned()));
        format!("{}_item({});", identifier(self.kernel.name), arguments.join(", "))
    }
}
