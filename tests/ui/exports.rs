use outboard::offload;

#[offload(export)]
fn generic<T: Copy>(x: T) -> T {
    x
}

#[offload(export)]
fn resident(_model: &String) {}

#[offload(helper, export)]
fn helper(x: f32) -> f32 {
    x
}

fn main() {}
