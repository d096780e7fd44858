//! The command line.

use std::time::Duration;

use anyhow::{Result, bail};
use lexopt::prelude::*;

use crate::cell::Way;
use crate::rows::Row;

const USAGE: &str = "\
Times every operation on every device beside its floor, and prints the worst ratios first.

Usage: operations [OPERATION | DEVICE | WAY | ELEMENTS].. [--millis N]

Each kind of word narrows the sweep. An operation's first word, such as `upload`, stands for all
that begin with it. --millis is how long a cell is timed for [default: 20].";

const DEVICES: [&str; 6] = ["emu", "process", "opencl", "sim", "mpi", "vortex"];

pub struct Options {
    pub rows: Vec<Row>,
    pub devices: Vec<&'static str>,
    pub ways: Vec<Way>,
    sizes: Vec<usize>,
    pub budget: Duration,
    /// In a process that the driver has started: the side that it times, and on which device.
    pub job: Option<(String, String)>,
}

impl Options {
    pub fn from_args(rows: Vec<Row>) -> Result<Self> {
        let (mut words, mut sizes, mut millis, mut job) = (Vec::new(), Vec::new(), 20, None);
        let mut parser = lexopt::Parser::from_env();
        while let Some(argument) = parser.next()? {
            match argument {
                Value(word) if let Ok(size @ 1..) = word.parse() => sizes.push(size),
                Value(word) => words.push(word.string()?.to_lowercase()),
                Long("millis") => millis = parser.value()?.parse()?,
                Long("job") => job = Some((parser.value()?.string()?, parser.value()?.string()?)),
                _ => bail!("{USAGE}"),
            }
        }
        let row_names = rows.iter().map(|row| row.name);
        let known =
            Vec::from_iter(DEVICES.into_iter().chain(Way::ALL.map(Way::name)).chain(row_names));
        if let Some(word) = words.iter().find(|word| !known.iter().any(|it| stands_for(word, it))) {
            bail!("`{word}` is none of: {}", known.join(" "));
        }
        Ok(Self {
            rows: chosen(rows, &words, |row| row.name),
            devices: chosen(DEVICES.to_vec(), &words, |device| device),
            ways: chosen(Way::ALL.to_vec(), &words, |way| way.name()),
            sizes,
            budget: Duration::from_millis(millis),
            job,
        })
    }

    /// One element, a usual size, and ten times that.
    pub fn sizes(&self, device: &str) -> &[usize] {
        match device {
            _ if !self.sizes.is_empty() => &self.sizes,
            "vortex" => &[1, 4, 40],
            _ => &[1, 250_000, 2_500_000],
        }
    }
}

fn stands_for(word: &str, name: &str) -> bool {
    name == word || name.split('-').next() == Some(word)
}

/// Those that a word stands for, or all if there are none.
fn chosen<T>(all: Vec<T>, words: &[String], name: fn(&T) -> &str) -> Vec<T> {
    let is_named = |it: &T| words.iter().any(|word| stands_for(word, name(it)));
    if all.iter().any(is_named) { all.into_iter().filter(is_named).collect() } else { all }
}
