//! How a call of plain Rust travels.

use std::sync::Arc;

use super::codec::Codec;
use super::elements::Regions;
use super::{Arrival, Decoder, Elements, Encoder, Travel};
use crate::Result;
use crate::function::repeat::Repeat;
use crate::function::{Body, Keep, Kept, Recipe, RustCall};

/// The codecs of a function's by-value arguments, of its result and of its regions.
pub trait Manifest<A, R>: Copy + Send + 'static {
    type Arguments: Codec<A>;
    type Output: Codec<R>;

    fn elements(&self, region: usize) -> Option<&dyn Elements>;
    fn keep_whole(output: R) -> Arc<Kept>;
}

impl<A, R: Send + 'static, CA: Codec<A>, CR: Codec<R>, E: Regions> Manifest<A, R> for (CA, CR, E) {
    type Arguments = CA;
    type Output = CR;

    fn elements(&self, region: usize) -> Option<&dyn Elements> {
        self.2.get(region)
    }

    fn keep_whole(output: R) -> Arc<Kept> {
        Kept::new(output)
    }
}

fn output_of<B: Body + RustCall + 'static>(body: &mut B) -> &mut Option<B::Output> {
    body.output().downcast_mut().expect("a call's output has its declared type")
}

impl<B, Make, P, M> Travel for Recipe<B, Make, P, M>
where
    B: Body + RustCall + 'static,
    Make: Fn(B::Arguments) -> B + Copy + Send + 'static,
    P: Repeat<B::Arguments>,
    M: Manifest<B::Arguments, B::Output>,
{
    fn arrival(&self) -> Arrival {
        |from| {
            let arguments = M::Arguments::decode(from)?;
            // SAFETY: an arrival is had only from a value of this type.
            Ok(smallbox::smallbox!(unsafe { Self::remake(arguments) }))
        }
    }

    fn check_output(&self, keep: Option<Keep>) -> Result<()> {
        match keep {
            None => M::Output::check(),
            Some(Keep::Success) => M::Output::check_failure(),
            Some(Keep::Whole) => Ok(()),
        }
    }

    fn encode_arguments(&self, to: &mut Encoder<'_>) -> Result<()> {
        M::Arguments::encode(self.body.arguments().expect("the call has not run"), to)
    }

    fn elements(&self, region: usize) -> Option<&dyn Elements> {
        self.manifest.elements(region)
    }

    fn keep_output(&mut self, keep: Keep) -> Option<Arc<Kept>> {
        match keep {
            Keep::Whole => output_of(&mut self.body).take().map(M::keep_whole),
            Keep::Success => M::Output::keep_success(output_of(&mut self.body)),
        }
    }

    fn encode_output(&mut self, to: &mut Encoder<'_>) -> Result<()> {
        M::Output::encode(output_of(&mut self.body).as_ref().expect("the call has returned"), to)
    }

    fn decode_output(&mut self, from: &mut Decoder<'_>) -> Result<()> {
        M::Output::decode(from).map(|output| *output_of(&mut self.body) = Some(output))
    }
}
