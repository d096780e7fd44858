//! How a call of a kernel travels: its values go as their scalars, whatever their types.

use std::mem::MaybeUninit;
use std::sync::Arc;

use super::{Arrival, Decoder, Elements, Encoder, Travel, image};
use crate::Result;
use crate::function::{Keep, Kept, Kernel, KernelCall, Values};
use crate::kernel::Program;

impl<V: Values, R: Send + 'static> Travel for KernelCall<V, R> {
    fn arrival(&self) -> Arrival {
        |from| {
            // SAFETY: the offset is that of a program, whose by-value parameters are a `V`. Each
            // is made of scalars, for which zero and whatever `write` leaves are valid.
            unsafe {
                let program = &*image::address_of(from.count()?).cast::<Program>();
                let mut values = MaybeUninit::<V>::zeroed();
                for (index, layout) in program.value_layouts().enumerate() {
                    let address = values.assume_init_ref().address(index).addr();
                    let value = values.as_mut_ptr().cast::<u8>().with_addr(address);
                    layout.write(from.raw(layout.size)?, value);
                }
                Ok(smallbox::smallbox!(Self::new(program, values.assume_init())))
            }
        }
    }

    fn check_output(&self, _: Option<Keep>) -> Result<()> {
        Ok(())
    }

    fn encode_arguments(&self, to: &mut Encoder<'_>) -> Result<()> {
        to.count(image::offset_of(std::ptr::from_ref(self.program()).cast())?)?;
        self.program().value_layouts().enumerate().try_for_each(|(index, layout)| {
            // SAFETY: the layout is that of the value.
            to.raw(&unsafe { layout.bytes_of(self.value(index)) })
        })
    }

    fn elements(&self, _: usize) -> Option<&dyn Elements> {
        None
    }

    fn keep_output(&mut self, _: Keep) -> Option<Arc<Kept>> {
        None
    }

    fn encode_output(&mut self, to: &mut Encoder<'_>) -> Result<()> {
        let (Some(layout), Some(result)) = (self.program().result_layout(), &self.output) else {
            return Ok(());
        };
        // SAFETY: the layout is that of the result.
        to.raw(&unsafe { layout.bytes_of(std::ptr::from_ref(result).cast()) })
    }

    fn decode_output(&mut self, from: &mut Decoder<'_>) -> Result<()> {
        let layout = self.program().result_layout();
        // SAFETY: `write` leaves a valid result whatever the bytes. Without a layout it is `()`.
        unsafe {
            self.set_result(&mut |result| {
                layout.iter().try_for_each(|it| from.raw(it.size).map(|raw| it.write(raw, result)))
            })
        }
    }
}
