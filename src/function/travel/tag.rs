//! The format of serde's values.
//!
//! Each value starts with a tag, so `flatten`, `untagged` and `serde_json::Value` work; `Some`
//! has one too, so nested options stay apart. Nothing is ever borrowed from a message. A literal
//! goes as its place in the executable, which is how a `&'static str` can arrive.

use std::fmt::{self, Display};

use super::bytes::malformed;
use crate::Error;

macro_rules! tags {
    ($($tag:ident)*) => {
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub(super) enum Tag { $($tag),* }

        pub(super) const TAGS: &[Tag] = &[$(Tag::$tag),*];
    };
}

tags! {
    Unit None Some False True U8 U16 U32 U64 U128 I8 I16 I32 I64 I128 F32 F64 Char
    Text Literal Bytes List Map End
}

/// Decoding recurses, on a stack that it does not own.
const DEEPEST: usize = 512;

#[derive(Default)]
pub(super) struct Depth(usize);

impl Depth {
    pub fn enter(&mut self) -> Result<(), Refusal> {
        self.0 += 1;
        if self.0 > DEEPEST {
            let message = format!("a value nested more than {DEEPEST} deep cannot travel");
            return Err(Refusal(Error::invalid(message)));
        }
        Ok(())
    }

    pub fn leave(&mut self) {
        self.0 -= 1;
    }
}

/// Keeps serde's traits off the public error.
#[derive(Debug)]
pub(super) struct Refusal(pub Error);

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Refusal {}

impl serde::ser::Error for Refusal {
    fn custom<T: Display>(why: T) -> Self {
        Self(Error::invalid(format!("a value cannot be serialised: {why}")))
    }
}

impl serde::de::Error for Refusal {
    fn custom<T: Display>(why: T) -> Self {
        Self(malformed(why))
    }
}
