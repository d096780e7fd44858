//! What a module says of each of its functions.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Mutex;

use bytemuck::Pod;

use super::value::{Portable, Value, name_of_scalars};
use crate::backend::Access;
use crate::function::travel::{Decoder, Encoder};
use crate::function::{self, Descriptor};
use crate::kernel::Element;
use crate::support::lock;
use crate::{Error, Result};

/// What kind of function a module has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Form {
    /// `#[offload(export)]`
    Task,
    /// `#[offload(parallel, export)]`
    Parallel,
    /// `#[offload(kernel, export)]`
    Kernel,
    /// A plain C function, of which only the name is known.
    C,
}

/// How much of an argument the function sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Value,
    Whole,
    Text,
    Element,
    Row,
}

const FORMS: [Form; 3] = [Form::Task, Form::Parallel, Form::Kernel];
const ROLES: [Role; 5] = [Role::Value, Role::Whole, Role::Text, Role::Element, Role::Row];
const ACCESSES: [Access; 3] = [Access::Read, Access::Update, Access::Overwrite];

#[derive(Debug)]
pub struct Parameter {
    pub(super) name: &'static str,
    pub(super) role: Role,
    pub(super) access: Access,
    /// The name of the value's type or of the elements', and for those, their size and alignment.
    pub(super) ty: String,
    size: usize,
    align: usize,
}

impl Parameter {
    pub fn value<T: Value>(name: &'static str) -> Self {
        Self { name, role: Role::Value, access: Access::Read, ty: T::name(), size: 0, align: 0 }
    }

    pub fn region<T: Element + Pod>(name: &'static str, role: Role, access: Access) -> Self {
        Self { name, role, access, ty: T::name(), size: size_of::<T>(), align: align_of::<T>() }
    }

    /// How many of the caller's elements make one of its own, if they do.
    pub(super) fn chunk_of<T: Element + Pod>(&self) -> Option<usize> {
        let count = self.size.checked_div(size_of::<T>()).unwrap_or(1);
        let fits = count * size_of::<T>() == self.size && self.align <= align_of::<T>();
        (fits && count > 0 && name_of_scalars::<T>(count) == self.ty).then_some(count)
    }
}

impl fmt::Display for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, role, access, ty, .. } = self;
        let row = if *role == Role::Row { "#[row] " } else { "" };
        let out = if *access == Access::Overwrite { "#[out] " } else { "" };
        let borrow = if *access == Access::Read { "&" } else { "&mut " };
        write!(f, "{row}{out}{name}: ")?;
        match role {
            Role::Value => f.write_str(ty),
            Role::Text => f.write_str("&str"),
            Role::Element => write!(f, "{borrow}{ty}"),
            Role::Whole | Role::Row => write!(f, "{borrow}[{ty}]"),
        }
    }
}

/// One function of a [`Module`](super::Module). It displays as its signature.
#[derive(Debug)]
pub struct Function {
    name: String,
    form: Form,
    /// Its place among the bundle's symbols.
    pub(super) symbol: usize,
    pub(super) parameters: Vec<Parameter>,
    pub(super) output: String,
}

impl Function {
    /// The name to call it by.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What kind of function it is.
    pub fn form(&self) -> Form {
        self.form
    }

    pub(super) fn plain(name: String, symbol: usize) -> Self {
        Self { name, form: Form::C, symbol, parameters: Vec::new(), output: String::new() }
    }

    pub(super) fn encode(
        form: Form,
        parameters: &[Parameter],
        output: &str,
        to: &mut Encoder<'_>,
    ) -> Result<()> {
        to.choice(&FORMS, form)?;
        to.text(output)?;
        to.count(parameters.len())?;
        parameters.iter().try_for_each(|parameter| {
            to.text(parameter.name)?;
            to.choice(&ROLES, parameter.role)?;
            to.choice(&ACCESSES, parameter.access)?;
            to.text(&parameter.ty)?;
            to.count(parameter.size).and_then(|()| to.count(parameter.align))
        })
    }

    pub(super) fn decode(name: String, symbol: usize, bytes: &[u8]) -> Result<Self> {
        let from = &mut Decoder::new(bytes, None);
        let mut read = || {
            let (form, output) = (from.choice(&FORMS)?, from.text()?.to_owned());
            let parameters = (0..from.count()?).map(|_| {
                Ok(Parameter {
                    name: descriptor(from.text()?, 0).name,
                    role: from.choice(&ROLES)?,
                    access: from.choice(&ACCESSES)?,
                    ty: from.text()?.to_owned(),
                    size: from.count()?,
                    align: from.count()?,
                })
            });
            let parameters = parameters.collect::<Result<_>>()?;
            from.finish().map(|()| (form, output, parameters))
        };
        let unreadable = |_| Error::invalid(format!("the signature of `{name}` cannot be read"));
        let (form, output, parameters) = read().map_err(unreadable)?;
        Ok(Self { name, form, symbol, parameters, output })
    }
}

impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let form = match self.form {
            Form::Task => "task",
            Form::Parallel => "parallel",
            Form::Kernel => "kernel",
            Form::C => return write!(f, "extern \"C\" {}", self.name),
        };
        let parameters: Vec<_> = self.parameters.iter().map(Parameter::to_string).collect();
        write!(f, "{form} {}({})", self.name, parameters.join(", "))?;
        if self.output == <()>::name() { Ok(()) } else { write!(f, " -> {}", self.output) }
    }
}

/// The descriptor of a call with so many regions. An error may hold its name for ever, so each
/// is made once and kept, however often its module is loaded.
pub(super) fn descriptor(name: &str, regions: usize) -> &'static Descriptor {
    static KNOWN: Mutex<BTreeMap<(&str, usize), &Descriptor>> = Mutex::new(BTreeMap::new());
    let mut known = lock(&KNOWN);
    let lookup: &BTreeMap<(&str, usize), &'static Descriptor> = &known;
    if let Some(descriptor) = lookup.get(&(name, regions)) {
        return descriptor;
    }
    let region = |_| function::Parameter { name: "a region", by_value: false };
    let (name, parameters) = (name.to_owned().leak(), Vec::from_iter((0..regions).map(region)));
    let descriptor = Box::leak(Box::new(Descriptor::new(name, parameters.leak())));
    known.insert((descriptor.name, regions), descriptor);
    descriptor
}
