//! The text that names a device: `kind[:index][?option=value&..]`, or `mpi:rank/` and another.

use std::fmt::Display;
use std::time::Duration;

use crate::{Error, Result};

/// A parsed spec, from which a backend takes the options that it knows.
///
/// Letter case and spaces around the parts do not matter.
#[derive(Debug)]
pub struct Spec {
    text: String,
    kind: String,
    index: Option<usize>,
    options: Vec<(String, String)>,
    known: Vec<&'static str>,
}

impl Spec {
    /// Splits `text` into its parts.
    pub fn parse(text: &str) -> Result<Self> {
        let lower = text.to_lowercase();
        let (device, options) = lower.split_once('?').unwrap_or((&lower, ""));
        // What follows the slash is the inner device's business.
        let outer = device.split_once('/').filter(|(outer, _)| outer.trim().starts_with("mpi"));
        let device = outer.map_or(device, |(outer, _)| outer);
        let (kind, index) = device.split_once(':').map_or((device, None), |(k, i)| (k, Some(i)));
        let mut spec = Self {
            text: text.trim().to_owned(),
            kind: kind.trim().to_owned(),
            index: None,
            options: Vec::new(),
            known: Vec::new(),
        };
        if let Some(index) = index.map(str::trim) {
            let refusal = |_| spec.refuse(format_args!("`{index}` is not a device number"));
            spec.index = Some(index.parse().map_err(refusal)?);
        }
        for option in options.split('&').map(str::trim).filter(|option| !option.is_empty()) {
            let Some((name, value)) = option.split_once('=') else {
                return Err(spec.refuse(format_args!("write the option `{option}` as name=value")));
            };
            let name = name.trim().replace('-', "_");
            if spec.options.iter().any(|(earlier, _)| *earlier == name) {
                return Err(spec.refuse(format_args!("`{name}` is given twice")));
            }
            spec.options.push((name, value.trim().to_owned()));
        }
        Ok(spec)
    }

    /// The part before `:` or `?`, in lower case.
    pub fn kind(&self) -> &str {
        &self.kind
    }

    /// The number after `:`, or 0.
    pub fn index(&self) -> usize {
        self.index.unwrap_or(0)
    }

    /// As it was typed.
    #[cfg(all(feature = "mpi", target_os = "linux"))]
    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn has_index(&self) -> bool {
        self.index.is_some()
    }

    /// The spec without its options.
    pub(crate) fn device(&self) -> String {
        self.index.map_or_else(|| self.kind.clone(), |index| format!("{}:{index}", self.kind))
    }

    /// Takes the option `name`, if given. `expected` describes what `read` accepts.
    pub fn take<T>(
        &mut self,
        name: &'static str,
        expected: impl Display,
        read: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        self.known.push(name);
        let Some(at) = self.options.iter().position(|(given, _)| given == name) else {
            return Ok(None);
        };
        let (_, value) = self.options.remove(at);
        let refusal = || self.refuse(format_args!("`{name}` must be {expected}, not `{value}`"));
        read(&value).map(Some).ok_or_else(refusal)
    }

    /// Takes a whole number from 1 to `most`.
    pub fn take_count(&mut self, name: &'static str, most: usize) -> Result<Option<usize>> {
        self.take(name, format_args!("a whole number from 1 to {most}"), |value| {
            value.replace('_', "").parse().ok().filter(|count| (1..=most).contains(count))
        })
    }

    /// Takes a size in bytes. `1GiB` and `1G` are 2³⁰; `1GB` is 10⁹.
    pub fn take_size(&mut self, name: &'static str) -> Result<Option<usize>> {
        self.take(name, "a size such as 65536, 512MiB or 1.5G", Self::size)
    }

    pub(crate) fn size(value: &str) -> Option<usize> {
        let binary = if value.ends_with(['k', 'm', 'g', 't']) { "ib" } else { "" };
        let size: bytesize::ByteSize = (value.replace('_', "") + binary).parse().ok()?;
        size.as_u64().try_into().ok()
    }

    /// Takes a time such as `100ms`.
    pub fn take_time(&mut self, name: &'static str) -> Result<Option<Duration>> {
        self.take(name, "a time such as 100ms or 2s", |value| {
            Duration::try_from_secs_f64(Self::nanoseconds(value)? / 1e9).ok()
        })
    }

    pub(crate) fn nanoseconds(text: &str) -> Option<f64> {
        let number = text.trim_end_matches(char::is_alphabetic);
        let unit = match &text[number.len()..] {
            "ps" => 1e-3,
            "ns" => 1.0,
            "us" | "µs" | "μs" => 1e3,
            "ms" => 1e6,
            "s" => 1e9,
            "m" | "min" => 60e9,
            "h" => 3600e9,
            "" if number == "0" => 0.0,
            _ => return None,
        };
        Some(number.trim().replace('_', "").parse::<f64>().ok()? * unit)
    }

    /// Takes the options whose names `is_wanted`, and gives names and values in the letter case
    /// that they were typed in. `known` stands for them in the list of options.
    #[cfg(all(feature = "process", target_os = "linux"))]
    pub(crate) fn take_as_typed(
        &mut self,
        known: &'static str,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Vec<(String, String)> {
        self.known.push(known);
        self.options.retain(|(name, _)| !is_wanted(name));
        let options = self.text.split_once('?').map_or("", |(_, options)| options).split('&');
        let options = options.filter_map(|option| option.split_once('='));
        let options =
            options.map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned()));
        options.filter(|(name, _)| is_wanted(&name.to_lowercase().replace('-', "_"))).collect()
    }

    /// Takes `queue`, which every device has.
    pub fn take_queue(&mut self) -> Result<usize> {
        Ok(self.take_count("queue", 1 << 30)?.unwrap_or(super::DeviceInfo::DEFAULT_QUEUE))
    }

    /// Refuses any option that was not taken.
    pub fn finish(self) -> Result<()> {
        self.options.first().map_or(Ok(()), |(name, _)| {
            let known = self.known.join(", ");
            Err(self.refuse(format_args!("`{name}` is not an option; there are {known}")))
        })
    }

    pub(crate) fn refuse_kind(&self) -> Error {
        self.refuse(format_args!("`{}` is not a kind of device; try `emu`", self.kind))
    }

    pub(crate) fn refuse(&self, why: impl Display) -> Error {
        Error::invalid(format!("in the device spec `{}`, {why}", self.text))
    }
}
