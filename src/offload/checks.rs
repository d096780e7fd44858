//! Whether a launch's grid, buffers and groups fit its arguments and its device.

use std::sync::Arc;

use crate::backend::{DeviceInfo, WorkKind};
use crate::kernel::Program;
use crate::schedule::{Plan, Scheduler, Step};
use crate::support::describe_bytes;
use crate::{Error, ErrorKind, Result};

#[inline]
pub(super) fn resolve_grid(
    grid: Option<[usize; 3]>,
    items: Option<(usize, &str)>,
) -> Result<[usize; 3]> {
    let Some(grid @ [width, height, depth]) = grid else {
        let unknown = || {
            Error::invalid("has no per-item argument to count; say how many items with `.grid(..)`")
        };
        return items.map(|(items, _)| [items, 1, 1]).ok_or_else(unknown);
    };
    let product = width.checked_mul(height).and_then(|plane| plane.checked_mul(depth));
    let product = if grid.contains(&0) { Some(0) } else { product };
    match (product.filter(|product| isize::try_from(*product).is_ok()), items) {
        (None, _) => Err(Error::invalid(format!("the grid {grid:?} has too many items to count"))),
        (Some(product), Some((items, name))) if product != items => Err(Error::invalid(format!(
            "the grid {grid:?} has {product} items, but `{name}` has {items}"
        ))),
        _ => Ok(grid),
    }
}

#[inline]
pub(super) fn check_device(plan: &Plan, scheduler: &Arc<Scheduler>) -> Result<()> {
    let info = &scheduler.info;
    let is_call = matches!(plan.step, Step::Call(_));
    // SAFETY: the plan is yet to be submitted.
    for (storage, ..) in unsafe { plan.buffers() } {
        if !Arc::ptr_eq(&storage.scheduler, scheduler) && !plan.is_replay() && !storage.is_mirror()
        {
            // A copy between buffers may reach into the other device's, if it is in reach.
            // SAFETY: the plan is yet to be submitted.
            let is_between_buffers =
                (!is_call || plan.is_strided()) && unsafe { plan.buffers() }.count() == 2;
            if !is_between_buffers || !storage.is_in_reach_of(scheduler) {
                return Err(wrong_device(&storage.scheduler, scheduler));
            }
            storage.scheduler.refusal().map_or(Ok(()), Err)?;
        }
    }
    if !info.runs_rust
        && let Step::Call(kind) = plan.step
    {
        if matches!(kind, WorkKind::Task | WorkKind::Parallel) {
            let message =
                format!("is plain Rust, and `{}` runs only `#[offload(kernel)]`", info.spec);
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        scheduler.backend.built_in().screen(kind, plan.grid)?;
    }
    plan.program().map_or(Ok(()), |program| check_group(program, info))
}

#[cold]
pub(super) fn wrong_device(of_buffer: &Scheduler, running: &Scheduler) -> Error {
    let [of_buffer, running] = [of_buffer, running].map(|it| &it.observers.name);
    Error::invalid(format!(
        "runs on the device `{running}`, but has a buffer of another device, `{of_buffer}`; move the data with `copy_from`"
    ))
}

#[inline]
fn check_group(program: &Program, info: &DeviceInfo) -> Result<()> {
    let Some(group) = program.group() else { return Ok(()) };
    let (size, most) = (group.iter().product::<usize>(), info.max_group_size());
    if size <= most && program.local_bytes() <= info.local_memory {
        return Ok(());
    }
    let [needed, local] =
        [program.local_bytes(), info.local_memory].map(|n| describe_bytes(n as u128));
    let message = format!(
        "has groups of {size} items and {needed} of local memory, but `{}` allows {most} items and {local}",
        info.spec
    );
    Err(Error::new(ErrorKind::Unsupported, message))
}
