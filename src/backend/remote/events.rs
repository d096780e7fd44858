//! A worker's `tracing` events, which the host emits again with their targets, levels and fields.

use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, Mutex, OnceLock};

use tracing::callsite::{Callsite, Identifier};
use tracing::field::{self, Field, FieldSet, Value, Visit};
use tracing::level_filters::LevelFilter;
use tracing::metadata::Kind;
use tracing::subscriber::Interest;
use tracing::{Level, Metadata, Subscriber, span};

use super::reply;
use crate::function::travel::{Decoder, Encoder};
use crate::support::lock;
use crate::{Error, Result};

const LEVELS: [Level; 5] = [Level::ERROR, Level::WARN, Level::INFO, Level::DEBUG, Level::TRACE];
const MOST_FIELDS: usize = 32;

/// `tracing` needs a place's description for good, so a garbled worker must not make up many.
const MOST_PLACES: usize = 4096;
const LONGEST_PLACE: usize = 4096;

/// In a worker: how many of the levels the host's subscribers want.
static WANTED: AtomicUsize = AtomicUsize::new(0);

pub(super) fn encode_wanted_level(to: &mut Encoder<'_>) -> Result<()> {
    let most = LevelFilter::current();
    to.count(LEVELS.iter().take_while(|level| **level <= most).count())
}

pub(super) fn decode_wanted_level(from: &mut Decoder<'_>) -> Result<()> {
    from.count().map(|wanted| WANTED.store(wanted, Relaxed))
}

/// Sends a message, which it is given the means to write.
pub type Post = fn(&mut dyn FnMut(&mut Encoder<'_>) -> Result<()>);

/// Makes this process's events go to its host.
pub fn forward(post: Post) {
    // A constructor of the user's may have chosen otherwise.
    let _ = tracing::subscriber::set_global_default(Forwarder(post));
}

struct Forwarder(Post);

impl Subscriber for Forwarder {
    fn register_callsite(&self, _: &'static Metadata<'static>) -> Interest {
        Interest::sometimes()
    }

    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        let mut wanted = LEVELS.iter().take(WANTED.load(Relaxed));
        !metadata.is_span() && wanted.any(|level| level == metadata.level())
    }

    fn event(&self, event: &tracing::Event<'_>) {
        // Before posting, since this runs the user's `Debug`.
        let mut values = Values::default();
        event.record(&mut values);
        (self.0)(&mut |to| encode(event.metadata(), &values.0, to));
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

enum Datum {
    Signed(i64),
    Unsigned(u64),
    Float(f64),
    Bool(bool),
    Text(String),
    Shown(String),
}

#[derive(Default)]
struct Values(Vec<(&'static str, Datum)>);

macro_rules! record {
    ($($method:ident($value:ident: $ty:ty) => $datum:expr;)*) => {$(
        fn $method(&mut self, field: &Field, $value: $ty) {
            self.0.push((field.name(), $datum));
        }
    )*};
}

impl Visit for Values {
    record! {
        record_i64(value: i64) => Datum::Signed(value);
        record_u64(value: u64) => Datum::Unsigned(value);
        record_f64(value: f64) => Datum::Float(value);
        record_bool(value: bool) => Datum::Bool(value);
        record_str(value: &str) => Datum::Text(value.to_owned());
        record_debug(value: &dyn Debug) => Datum::Shown(format!("{value:?}"));
    }
}

fn encode(metadata: &Metadata<'_>, values: &[(&str, Datum)], to: &mut Encoder<'_>) -> Result<()> {
    let values = &values[..values.len().min(MOST_FIELDS)];
    to.choice(&reply::KINDS, reply::Kind::Event)?;
    to.choice(&LEVELS, *metadata.level())?;
    to.text(metadata.name())?;
    to.text(metadata.target())?;
    to.optional(metadata.module_path(), Encoder::text)?;
    to.optional(metadata.file(), Encoder::text)?;
    to.optional(metadata.line(), Encoder::put)?;
    to.count(values.len())?;
    values.iter().try_for_each(|(name, _)| to.text(name))?;
    values.iter().try_for_each(|(_, datum)| match datum {
        Datum::Signed(number) => to.count(0).and_then(|()| to.put(*number)),
        Datum::Unsigned(number) => to.count(1).and_then(|()| to.put(*number)),
        Datum::Float(number) => to.count(2).and_then(|()| to.put(*number)),
        Datum::Bool(flag) => to.count(3).and_then(|()| to.flag(*flag)),
        Datum::Text(text) => to.count(4).and_then(|()| to.text(reply::shortened(text))),
        Datum::Shown(text) => to.count(5).and_then(|()| to.text(reply::shortened(text))),
    })
}

/// Where an event is in the source.
struct Place<'a> {
    level: Level,
    name: &'a str,
    target: &'a str,
    module: Option<&'a str>,
    file: Option<&'a str>,
    line: Option<u32>,
    fields: Vec<&'a str>,
}

impl<'a> Place<'a> {
    fn decode(from: &mut Decoder<'a>) -> Result<Self> {
        Ok(Self {
            level: from.choice(&LEVELS)?,
            name: from.text()?,
            target: from.text()?,
            module: from.optional(Decoder::text)?,
            file: from.optional(Decoder::text)?,
            line: from.optional(Decoder::get)?,
            fields: (0..from.count()?.min(MOST_FIELDS))
                .map(|_| from.text())
                .collect::<Result<_>>()?,
        })
    }
}

pub struct Event<'a> {
    /// As encoded, which identifies it.
    place: &'a [u8],
    values: Vec<Box<dyn Value + 'a>>,
}

impl<'a> Event<'a> {
    pub(super) fn decode(from: &mut Decoder<'a>) -> Result<Self> {
        let start = from.rest();
        let fields = Place::decode(from)?.fields;
        let place = &start[..start.len() - from.rest().len()];
        let values = fields.iter().map(|_| -> Result<Box<dyn Value + 'a>> {
            Ok(match from.count()? {
                0 => Box::new(from.get::<i64>()?),
                1 => Box::new(from.get::<u64>()?),
                2 => Box::new(from.get::<f64>()?),
                3 => Box::new(from.flag()?),
                4 => Box::new(from.text()?),
                5 => Box::new(field::display(from.text()?)),
                _ => return Err(Error::invalid("an event has a field of no known type")),
            })
        });
        Ok(Self { place, values: values.collect::<Result<_>>()? })
    }

    /// This runs the user's subscriber.
    pub fn emit(&self) {
        let Some(metadata) = describe(self.place) else { return };
        let fields: Vec<Field> = metadata.fields().iter().collect();
        let Some(first) = fields.first() else { return };
        let values: [(&Field, Option<&dyn Value>); MOST_FIELDS] = std::array::from_fn(|at| {
            (fields.get(at).unwrap_or(first), self.values.get(at).map(|value| &**value as _))
        });
        tracing::dispatcher::get_default(|dispatch| {
            if dispatch.enabled(metadata) {
                dispatch
                    .event(&tracing::Event::new(metadata, &metadata.fields().value_set(&values)));
            }
        });
    }
}

struct Site(OnceLock<Metadata<'static>>);

impl Callsite for Site {
    fn set_interest(&self, _: Interest) {}

    fn metadata(&self) -> &Metadata<'_> {
        self.0.get().expect("it is described before it is registered")
    }
}

fn describe(place: &[u8]) -> Option<&'static Metadata<'static>> {
    static SITES: LazyLock<Mutex<HashMap<&[u8], &Site>>> = LazyLock::new(Mutex::default);
    let mut sites = lock(&SITES);
    if let Some(site) = sites.get(place) {
        return site.0.get();
    }
    if sites.len() >= MOST_PLACES || place.len() > LONGEST_PLACE {
        return None;
    }
    let place: &'static [u8] = place.to_vec().leak();
    let Place { level, name, target, module, file, line, fields } =
        Place::decode(&mut Decoder::new(place, None)).ok()?;
    let site: &'static Site = Box::leak(Box::new(Site(OnceLock::new())));
    let fields = FieldSet::new(fields.leak(), Identifier(site));
    let metadata = Metadata::new(name, target, level, file, line, module, fields, Kind::EVENT);
    let metadata = site.0.get_or_init(|| metadata);
    tracing::callsite::register(site);
    sites.insert(place, site);
    Some(metadata)
}

/// An event with a field of each type.
#[cfg(test)]
pub(super) fn sample() -> Vec<u8> {
    static SITE: Site = Site(OnceLock::new());
    let fields = FieldSet::new(&[], Identifier(&SITE));
    let metadata =
        Metadata::new("a", "b", Level::WARN, Some("c"), Some(1), None, fields, Kind::EVENT);
    let data = [Datum::Signed(-1), Datum::Unsigned(1), Datum::Float(0.5), Datum::Bool(true)];
    let data = data.into_iter().chain([Datum::Text("d".into()), Datum::Shown("e".into())]);
    let (values, mut bytes) = (data.map(|datum| ("f", datum)).collect::<Vec<_>>(), Vec::new());
    encode(&metadata, &values, &mut Encoder::new(&mut bytes, usize::MAX, 0)).unwrap();
    bytes
}
