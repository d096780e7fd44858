//! Parts of a slice or a text, in a form that can be sent along with it.

use std::ops::Range;

/// Where each of `parts` lies in `whole`.
///
/// An element cannot borrow, so a `parallel` function takes the whole and a range for each item.
/// The parts may be lines, chunks with a short last one, windows, or anything else cut from it.
///
/// ```
/// use std::ops::Range;
/// use outboard::{offload, ops::ranges_of};
///
/// #[offload(parallel)]
/// fn words(line: &Range<usize>, text: &str) -> usize {
///     text[line.clone()].split(' ').count()
/// }
/// # futures::executor::block_on(async {
/// let text = "one two\nthree\n";
/// assert_eq!(words(ranges_of(text, text.lines()), text).await?, [2, 1]);
/// # outboard::Result::<()>::Ok(()) }).unwrap();
/// ```
///
/// # Panics
/// If a part that is not empty lies outside `whole`, as a part of a copy does, or begins in the
/// middle of an element.
#[track_caller]
pub fn ranges_of<'a, T: 'a, Part: AsRef<[T]> + ?Sized + 'a>(
    whole: &(impl AsRef<[T]> + ?Sized),
    parts: impl IntoIterator<Item = &'a Part>,
) -> Vec<Range<usize>> {
    const { assert!(size_of::<T>() != 0, "elements of no size have no place to find") };
    let (whole, parts) = (whole.as_ref(), parts.into_iter());
    let mut ranges = Vec::with_capacity(parts.size_hint().0);
    for part in parts.map(Part::as_ref) {
        let bytes = part.as_ptr().addr().wrapping_sub(whole.as_ptr().addr());
        let start = bytes / size_of::<T>();
        let is_inside = bytes.is_multiple_of(size_of::<T>())
            && whole.len().checked_sub(start).is_some_and(|room| part.len() <= room);
        assert!(is_inside || part.is_empty(), "part {} lies outside the whole", ranges.len());
        ranges.push(if is_inside { start..start + part.len() } else { 0..0 });
    }
    ranges
}
