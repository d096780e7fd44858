use outboard::offload;

#[offload(gpu)]
fn unknown() {}

#[offload(kernel, parallel)]
fn two_forms() {}

#[offload(reduce = sum)]
fn task_reduces() -> u32 {
    1
}

#[offload(parallel, reduce = product)]
fn no_identity(x: &u32) -> u32 {
    *x
}

#[offload(parallel, identity = 0)]
fn no_reduce(x: &u32) -> u32 {
    *x
}

#[offload(parallel, fast_math)]
fn fast_parallel(_x: &f32) {}

#[offload(kernel, reduce = sum)]
fn nothing_to_reduce(_x: &f32) {}

#[offload(kernel)]
fn result_without_reduce(x: &f32) -> f32 {
    *x
}

#[offload(parallel, reduce = |a, b| a + b, identity = 0)]
fn reduces_by_a_closure(x: &u32) -> u32 {
    *x
}

// Uses of a refused function add no errors of their own.
async fn caller() -> outboard::Result<f32> {
    unknown().await?;
    let _: u32 = task_reduces::local();
    result_without_reduce(&[1.0]).label("x").await
}

fn main() {
    let _ = caller();
}

#[offload(parallel)]
fn folds_without_merging(#[fold] all: &mut Vec<u8>, x: &u8) {}
