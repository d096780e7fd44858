use outboard::{Element, offload};

#[offload(kernel)]
fn mixes_types(n: u32, x: &mut f32) {
    *x = *x + n;
}

#[offload(kernel)]
fn root_of_an_integer(x: &mut u32) {
    *x = x.sqrt();
}

#[offload(kernel)]
fn index_is_not_usize(i: &u32, all: &[f32], #[out] out: &mut f32) {
    *out = all[*i];
}

#[offload(kernel)]
fn match_is_not_exhaustive(x: &mut u8) {
    *x = match *x {
        0 => 1,
        1 => 0,
    };
}

#[derive(Clone, Copy, Element)]
enum Colour {
    Red,
}

#[offload(kernel)]
fn adds_arrays(a: [f32; 3], x: &mut f32) {
    *x = (a + a)[0];
}

#[offload(helper)]
fn halved(x: f32) -> f32 {
    x / 2.0
}

#[offload(kernel)]
fn passes_and_assigns_other_types(n: &u32, wide: &f64, x: &mut f32) {
    *x = halved(*n);
    *x = *wide;
    if *n {}
}

fn main() {}
