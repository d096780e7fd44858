//! The adaptors and endings of what a `for` could loop over.

like_plain_rust!(sums_of_floats_keep_their_order_and_sign, |a: [f32; 3],
                                                            b: [f32; 3]|
 -> [f32; 3] {
    let distance = a.iter().zip(&b).map(|(x, y)| (x - y) * (x - y)).sum::<f32>().sqrt();
    [distance, a.iter().rev().sum(), (0..0).map(|i| a[i]).sum()]
});

like_plain_rust!(sums_nest_and_hide_no_names, |a: u8, b: u8, at, all| -> [u32; 2] {
    let (total, start, item) = (u32::from(a), u32::from(b % 4), at.index as u32);
    let nested = (0..total % 5).map(|i| (start..=i).map(|j| j * total + item).sum::<u32>()).sum();
    let larger = all.iter().map(|&x| if x > a { 1 } else { 0 }).sum();
    [nested, larger]
});

like_plain_rust!(items_are_filtered_counted_and_folded, |a: [u8; 5], b: u8| -> [u32; 5] {
    let mut weighted = 0;
    for (i, x) in a.iter().filter(|&&x| x > b).map(|&x| x as u32).enumerate() {
        if x % 3 == 0 {
            continue;
        }
        weighted += i as u32 * x;
    }
    let (mut copy, mut calls) = (a, 0);
    copy.iter_mut().filter(|x| **x < b).for_each(|x| *x = b);
    let hash = copy.iter().fold(7u32, |hash, &x| {
        calls += 1;
        hash.wrapping_mul(31) ^ x as u32
    });
    let odd = a.iter().enumerate().filter(|(i, x)| (**x as usize + i) % 2 == 1).count();
    [weighted, hash, calls, odd as u32, (1..=u32::from(b % 9)).product()]
});

like_plain_rust!(searches_stop_at_the_first_match, |a: [u8; 4], b: u8| -> [u32; 5] {
    let mut tried = 0;
    let any = a.iter().any(|&x| {
        tried += 1;
        x > b
    });
    [
        any as u32,
        tried,
        a.iter().all(|x: &u8| -> bool { *x != b }) as u32,
        a.iter().filter(|&&x| x % 2 == 0).position(|&x| x < b).unwrap_or(9) as u32,
        (1..50u32).find(|i| i * i > b as u32).expect("16 is enough"),
    ]
});

like_plain_rust!(extremes_have_a_default_for_no_items, |a: [i32; 4], b: i32| -> [i32; 4] {
    [
        a.iter().copied().min().unwrap(),
        a.iter().copied().filter(|&x| x < b).max().unwrap_or(b),
        a.iter().copied().fold(b, i32::max),
        a.iter().copied().reduce(|so_far, x| so_far.wrapping_mul(3).wrapping_sub(x)).unwrap(),
    ]
});

like_plain_rust!(a_jump_stays_in_its_closure, |a: [u8; 4], b: u8| -> u32 {
    let mut total = 0;
    for round in 0..3 {
        let term = a
            .iter()
            .map(|&x| {
                if x > b {
                    return round;
                }
                loop {
                    break x as u32;
                }
            })
            .sum::<u32>();
        total += term;
    }
    total
});

#[outboard::offload(kernel)]
fn first_above(limit: &u32, all: &[u32], #[out] found: &mut u32) {
    *found = *all.iter().find(|x| *x > limit).expect("none is {above}");
}

#[tokio::test]
async fn unwrapping_nothing_fails_the_item() -> outboard::Result<()> {
    for device in crate::support::devices().await? {
        let error = first_above([1, 9], [2, 5], &mut [0; 2]).on(&device).await.unwrap_err();
        assert!(error.to_string().contains("none is {above}"), "{error}");
    }
    Ok(())
}

like_plain_rust!(a_move_closure_has_its_own_copies, |a: [u8; 3], b: u8| -> [u32; 4] {
    let (mut step, mut calls, mut total) = (b as u32, 0u32, 0);
    for x in a.iter().map(move |&x| x as u32 + step) {
        step += x;
        total += x;
    }
    let numbered = a.iter().fold(0, move |sum, &x| {
        calls += 1;
        sum + calls * x as u32
    });
    [step, calls, total, numbered]
});

like_plain_rust!(a_search_writes_and_reads_only_up_to_its_match, |a: [u8; 4], b: u8| -> [u8; 6] {
    let mut copy = a;
    copy[3] = b;
    let beyond = (0..9).any(|i| copy[i] == b) && !(0..9).all(|i| copy[i] != b);
    let at = copy
        .iter_mut()
        .rev()
        .enumerate()
        .position(|(i, x)| {
            *x ^= i as u8 + 1;
            *x % 3 == 0
        })
        .unwrap_or(7);
    [copy[0], copy[1], copy[2], copy[3], at as u8, beyond as u8]
});
