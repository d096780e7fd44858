use outboard::offload;

fn plain(x: f32) -> f32 {
    x
}

#[offload(kernel)]
fn calls_a_plain_function(x: &mut f32) {
    *x = plain(*x);
}

fn main() {}
