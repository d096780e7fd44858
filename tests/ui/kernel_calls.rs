use outboard::offload;

fn plain(x: f32) -> f32 {
    x
}

#[offload(kernel)]
fn calls_a_plain_function(x: &mut f32) {
    *x = plain(*x);
}

#[offload(kernel)]
fn calls_a_constructor(x: &mut f32) {
    *x = Vec::new();
}

fn main() {}
