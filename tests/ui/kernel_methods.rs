use outboard::{Element, offload};

#[derive(Clone, Copy, Element)]
struct V {
    x: f32,
}

impl V {
    fn new(x: f32) -> V {
        V { x }
    }

    fn abs(self) -> V {
        self
    }

    #[offload(helper)]
    fn alone(self) -> f32 {
        self.x
    }
}

#[offload(helper)]
impl V {
    fn clear(&mut self) {
        self.x = 0.0;
    }
}

#[offload(kernel)]
fn calls_what_is_not_marked(v: V, x: &mut f32) {
    *x = V::new(1.0).x;
    let _ = v.abs();
    *x = (v * 2.0).x;
}

#[offload(kernel)]
fn changes_what_is_not_mutable(v: V, x: &mut f32) {
    v.clear();
}

#[offload(helper)]
impl V {
    fn len(self) -> f32 {
        self.x
    }
}

#[offload(helper)]
#[allow(unconditional_recursion)]
impl V {
    fn forever(self) -> f32 {
        self.forever()
    }
}

#[offload(helper)]
impl Default for V {
    fn default() -> V {
        V { x: 0.0 }
    }
}

fn main() {}
