//! What a GPU would be given to compile.

use super::{Offload, Stage};
use crate::kernel::emit::{self, Dialect};

impl<T> Offload<'_, T> {
    /// The C that a GPU compiles for this kernel, with all its checks. It needs no GPU,
    /// and runs nothing.
    ///
    /// `None` if this is not a kernel, or has been submitted.
    ///
    /// ```
    /// # use outboard::{kernel::emit::Dialect, offload};
    /// #[offload(kernel)]
    /// fn double(x: &mut f32) {
    ///     *x *= 2.0;
    /// }
    /// let source = double(&mut [0.0f32]).source(Dialect::Cuda).unwrap();
    /// assert!(source.contains("double_kernel"));
    /// ```
    pub fn source(self, dialect: Dialect) -> Option<String> {
        let Stage::Drafted(draft, _) = &self.stage else { return None };
        draft.plan.program().map(|program| emit::source(&program.record(), dialect))
    }
}
