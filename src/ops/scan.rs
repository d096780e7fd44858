//! Prefix sums: total each row, scan the totals, and scan each row from its own start.

use futures::future::try_join;

use crate::{Buffer, Item, Number, Result, Scatter, offload};

// The same on every device, because they fix the order in which floats are added.
const ROW: usize = 1024;
const BLOCK: usize = 16;

/// One core of a CPU scans so many integers sooner than the launches for their rows would start.
const ONE_CORES_WORTH: usize = 32 * ROW;

/// Replaces each element with the total up to and with it: `[1, 2, 3]` becomes `[1, 3, 6]`.
///
/// Integers wrap. Floats are added in a fixed order, which is not left to right. One launch does
/// all the writing, so dropping this future leaves `data` untouched or poisoned (rule 4).
pub async fn inclusive_scan<T: Number>(data: &mut Buffer<T>) -> Result<()> {
    scan::<T, true>(data).await
}

/// As [`inclusive_scan`], with the total before each element: `[1, 2, 3]` becomes `[0, 1, 3]`.
pub async fn exclusive_scan<T: Number>(data: &mut Buffer<T>) -> Result<()> {
    scan::<T, false>(data).await
}

async fn scan<T: Number, const INCLUSIVE: bool>(data: &mut Buffer<T>) -> Result<()> {
    let device = data.device().clone();
    let is_short = !T::IS_FLOAT && device.info().runs_rust && data.len() <= ONE_CORES_WORTH;
    let row = data.len().clamp(1, if is_short { ONE_CORES_WORTH } else { ROW });
    let rows = data.len() / row;
    let (mut whole, mut rest) = data.split_at_mut(rows * row);
    let (mut starts, rest_before) = try_join(device.zeros(rows), device.upload(&rest)).await?;
    if rows > 1 {
        total_rows(whole.rows(row), &mut starts).await?;
        Box::pin(exclusive_scan(&mut starts)).await?;
    }
    scan_rows::<T, INCLUSIVE>(&starts, whole.rows_mut(row), &rest_before, &mut rest).await
}

#[offload(kernel)]
fn total_rows<T: Number>(#[row] row: &[T], #[out] total: &mut T) {
    for element in row {
        *total += element;
    }
}

/// The last item goes on through the `rest`, which is less than a row. As a parameter, `INCLUSIVE`
/// would cost a selection for each element.
#[offload(kernel)]
fn scan_rows<T: Number, const INCLUSIVE: bool>(
    at: Item,
    start: &T,
    #[row] row: &mut [T],
    rest_before: &[T],
    rest: Scatter<T>,
) {
    // Integers run on in one sum. Floats are summed in parts, which keeps the large rounding errors
    // few, and lets a block's slow additions begin before those of the last have ended.
    let (start, mut sum) =
        if const { T::IS_FLOAT } { (*start, T::ZERO) } else { (T::ZERO, *start) };
    let mut earlier_blocks = T::ZERO;
    if row.len() == ROW {
        for block in 0..ROW / BLOCK {
            for i in 0..BLOCK {
                let place = block * BLOCK + i;
                row[place] = start + earlier_blocks + advance(INCLUSIVE, &mut sum, row[place]);
            }
            if const { T::IS_FLOAT } {
                (earlier_blocks, sum) = (earlier_blocks + sum, T::ZERO);
            }
        }
    } else {
        for i in 0..row.len() {
            row[i] = start + advance(INCLUSIVE, &mut sum, row[i]);
        }
    }
    if at.index + 1 == at.width {
        for i in 0..rest_before.len() {
            rest.set(i, start + earlier_blocks + advance(INCLUSIVE, &mut sum, rest_before[i]));
        }
    }
}

/// Adds an element to the sum, and gives the scan's value at that element.
#[offload(helper)]
fn advance<T: Number>(inclusive: bool, sum: &mut T, element: T) -> T {
    let before = *sum;
    *sum += element;
    if inclusive { *sum } else { before }
}
