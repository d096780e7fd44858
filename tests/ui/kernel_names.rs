use outboard::offload;

const SCALE: u32 = 5;
#[allow(non_upper_case_globals)]
const limit: u32 = 7;

#[offload(kernel)]
fn configured_out(x: &mut u32) {
    #[cfg(any())]
    {
        *x += 1;
    }
}

#[offload(kernel)]
fn inner_constant(x: &mut u32) {
    {
        const SCALE: u32 = 9;
        *x += SCALE;
    }
    *x *= SCALE;
}

#[offload(kernel)]
fn lower_case_constant(x: &mut u32) {
    *x = match *x {
        limit => 1,
        _ => 0,
    };
}

#[offload(kernel)]
fn unassigned(x: &mut u32) {
    let y;
    if *x == 9 {
        y = 4;
    }
    *x = y;
}

#[offload(helper)]
fn exchange(a: &mut u32, b: &mut u32) {
    (*a, *b) = (*b, *a);
}

#[offload(kernel)]
fn lent_twice(i: usize, x: &mut [u32; 2]) {
    exchange(&mut x[i], &mut x[1]);
}

#[offload(kernel)]
fn chooses_a_borrow(first: bool, a: &mut u32, b: &mut u32) {
    let mut either = if first { a } else { b };
    *either = 1;
}

#[offload(kernel)]
fn lent_twice_by_name(i: usize, x: &mut [u32; 2]) {
    let a = &mut x[i];
    let b = &mut x[1];
    exchange(a, b);
}

fn main() {}
