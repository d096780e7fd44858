//! A graph in Graphviz's language.

use std::fmt::{self, Write};
use std::sync::Arc;

use crate::schedule::Script;

pub(super) fn write(script: &Script, out: &mut impl Write) -> fmt::Result {
    writeln!(out, "digraph {{\n  node [shape=box];")?;
    let devices = script.schedulers.iter().map(Some).chain([None]);
    for (cluster, device) in devices.enumerate() {
        let is_here = |node: &usize| {
            script.nodes()[*node].device().map(Arc::as_ptr) == device.map(Arc::as_ptr)
        };
        let mut nodes = (0..script.nodes().len()).filter(is_here).peekable();
        if nodes.peek().is_none() {
            continue;
        }
        let name = device.map_or("default".into(), |it| it.observers.name.to_string());
        writeln!(out, "  subgraph cluster_{cluster} {{\n    label=\"{}\";", Text(&name))?;
        for node in nodes {
            let plan = script.nodes()[node].plan();
            write!(out, "    n{node} [label=\"{}", Text(plan.descriptor.name))?;
            plan.label.iter().try_for_each(|label| write!(out, "\\n{}", Text(label)))?;
            writeln!(out, "\"];")?;
        }
        writeln!(out, "  }}")?;
    }
    for node in 0..script.nodes().len() {
        script.follows(node).iter().try_for_each(|it| writeln!(out, "  n{it} -> n{node};"))?;
    }
    writeln!(out, "}}")
}

/// Shown as it is, inside quotes. Graphviz reads entities and backslashes there.
struct Text<'a>(&'a str);

impl fmt::Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|character| match character {
            '"' | '\\' => write!(f, "\\{character}"),
            '&' => f.write_str("&amp;"),
            '\n' => f.write_str("\\n"),
            _ if character.is_control() => f.write_char(char::REPLACEMENT_CHARACTER),
            _ => f.write_char(character),
        })
    }
}
