//! Branches, loops and jumps that the items of a warp disagree on.

use outboard::{Item, Result, offload};

use crate::support::{assert_same, devices};

like_plain_rust!(lanes_leave_a_loop_one_by_one, |a: u32, b: u32| -> [u32; 2] {
    let (mut n, mut steps) = (a % 200 + 1, 0);
    while n != 1 && steps < b % 64 {
        n = if n % 2 == 0 { n / 2 } else { 3 * n + 1 };
        steps += 1;
    }
    [n, steps]
});

like_plain_rust!(labelled_jumps_cross_loops, |a: u8, b: u8| -> u32 {
    let mut total = 0u32;
    'rows: for i in 0..a % 7 {
        let mut j = 0;
        loop {
            j += 1;
            if j > 5 {
                break;
            } else if (b >> j) & 3 == 0 {
                continue;
            } else if (b >> i) & 7 == j {
                continue 'rows;
            } else if total > 300 {
                break 'rows;
            }
            total += (i * j) as u32 + 17;
        }
        total ^= 1;
    }
    total
});

like_plain_rust!(loops_and_blocks_yield_values, |a: u16, b: u16| -> [u32; 2] {
    let mut bit = 0;
    let lowest = loop {
        if bit == 16 || (a ^ b) >> bit & 1 == 1 {
            break bit;
        }
        bit += 1;
    };
    let kind = 'kind: {
        if a < 10 {
            break 'kind 1;
        }
        if b < 50 {
            break 'kind 2;
        }
        3
    };
    [lowest, kind]
});

like_plain_rust!(ranges_run_to_the_ends_of_their_types, |a: u8, b: i8| -> u32 {
    let mut hash = 0u32;
    for i in a.max(250)..=255 {
        hash = hash.wrapping_mul(31) ^ i as u32;
    }
    for (round, i) in (-128..b).rev().step_by(50).enumerate() {
        hash = hash.wrapping_mul(31) ^ i as u32 ^ round as u32;
    }
    for i in (b..=127).step_by(a as usize + 30) {
        if i % 3 == 0 {
            continue;
        }
        hash = hash.wrapping_mul(31) ^ i as u32;
    }
    hash
});

like_plain_rust!(match_takes_the_first_arm_that_fits, |a: i32, b: u8| -> [i32; 3] {
    const LUCKY: i32 = 7;
    let first = match a {
        0 | 1 => -1,
        LUCKY => 77,
        n @ 2..=40 if n % 2 == 0 => 100 / n,
        ..0 => a / 3,
        _ => 5,
    };
    let second = match (a > 9, b % 3) {
        (true, 0) => 1,
        (false, rest) => rest as i32,
        (_, _) => 9,
    };
    [first, second, matches!(b, b'0'..=b'9' | 0) as i32]
});

like_plain_rust!(the_right_of_and_and_or_waits_for_the_left, |a: u32,
                                                              b: u32,
                                                              at,
                                                              all|
 -> [u32; 2] {
    let i = a as usize;
    [(b != 0 && a / b > 2) as u32, (i >= all.len() || all[i] % 2 == 0) as u32]
});

like_plain_rust!(a_counter_is_seen_as_each_lane_left_it, |a: u8, b: u8| -> [u32; 3] {
    let (mut kept, mut dropped, mut found) = (0, 0, 99);
    let late;
    while kept < a as u32 % 9 {
        kept += 1;
        dropped += 2;
        if dropped == b as u32 % 16 {
            found = dropped;
        }
    }
    if b > 60 {
        late = 1;
    } else {
        late = 2;
    }
    (kept, found) = (found, kept);
    [kept, found, late]
});

#[offload(helper)]
fn first_factor(n: u32, tried: &mut u32) -> u32 {
    for factor in 2..n {
        *tried += 1;
        if n.is_multiple_of(factor) {
            return factor;
        }
    }
    n
}

#[offload(kernel)]
fn factorise(at: Item, tried: &mut u32, #[out] factor: &mut u32) {
    if at.index.is_multiple_of(5) {
        return;
    }
    *factor = first_factor(at.index as u32, tried);
}

#[tokio::test]
async fn an_early_return_keeps_what_was_written() -> Result<()> {
    let (mut tried, mut factors) = (vec![10; 150], vec![0; 150]);
    for n in (0..150).filter(|n| n % 5 != 0) {
        factors[n] = first_factor(n as u32, &mut tried[n]);
    }
    assert_eq!((factors[49], tried[49]), (7, 16));
    for device in devices().await? {
        let (mut found_tried, mut found) = (vec![10; 150], device.upload(vec![9; 150]).await?);
        factorise(&mut found_tried, &mut found).await?;
        assert_eq!((&found_tried, &found.read().await?), (&tried, &factors));
    }
    Ok(())
}

fn escape_time(at: Item, limit: u32) -> u32 {
    let cx = at.x as f32 / at.width as f32 * 3.0 - 2.0;
    let cy = at.y as f32 / at.height as f32 * 2.0 - 1.0;
    let orbit = std::iter::successors(Some((0.0, 0.0)), |&(x, y): &(f32, f32)| {
        Some((x * x - y * y + cx, 2.0 * x * y + cy))
    });
    orbit.take(limit as usize).take_while(|(x, y): &(f32, f32)| x * x + y * y <= 4.0).count() as u32
}

#[offload(kernel)]
fn mandelbrot(at: Item, limit: u32, #[out] steps: &mut u32) {
    let cx = at.x as f32 / at.width as f32 * 3.0 - 2.0;
    let cy = at.y as f32 / at.height as f32 * 2.0 - 1.0;
    let (mut x, mut y) = (0.0f32, 0.0f32);
    while *steps < limit && x * x + y * y <= 4.0 {
        (x, y) = (x * x - y * y + cx, 2.0 * x * y + cy);
        *steps += 1;
    }
}

#[tokio::test]
async fn mandelbrot_matches_a_scalar_loop() -> Result<()> {
    let (grid, limit) = ([75, 21, 1], 40);
    let items = (0..75 * 21).map(|index| Item::new(index, grid));
    let expected: Vec<_> = items.map(|at| escape_time(at, limit)).collect();
    for device in devices().await? {
        let mut found = vec![0; expected.len()];
        mandelbrot(limit, &mut found).grid(grid).on(&device).await?;
        assert_same(&device, &found, &expected, |_| String::new());
    }
    Ok(())
}
