//! The branch trace. That traced launches give the same bits is tested by `tests/kernels`.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use outboard::kernel::LaneWidth;
use outboard::profile::{Branch, BranchKind, Counter, Counting, KernelTrace, Register};
use outboard::{Device, ErrorKind, Group, Item, Pool, Result, Scatter, offload};

const HALVE: u32 = line!();
#[offload(helper)]
fn halvings(mut n: u32) -> u32 {
    let mut steps = 0;
    while n > 1 {
        n /= 2;
        steps += 1;
    }
    steps
}

const MIXED: u32 = line!();
#[offload(kernel)]
fn mixed(at: Item, table: &[u32], x: &mut u32) {
    assert!(*x < 1000);
    if at.index < 32 {
        *x += table[0];
    }
    if at.index % 2 == 1 {
        *x += table[1];
    }
    for _ in 0..3 {
        *x += 1;
    }
    let bonus = if at.index % 4 == 0 { 1 } else { 2 };
    *x += bonus + halvings(at.index as u32) + halvings(1);
}

#[offload(helper)]
fn is_rare(x: usize, y: usize) -> bool {
    (x * x + y) % 37 < 3
}

/// On one core this leaves a 1 at the first item of each warp, since a warp's lanes all make the
/// first write before any makes the second.
#[offload(kernel)]
pub fn find_warps(at: Item, starts: Scatter<u32>) {
    starts.set(at.index, 1);
    starts.set(at.index + 1, 0);
    if is_rare(at.x, at.y) {
        starts.set(at.index + 1, 0);
    }
}

#[offload(kernel, group = [8])]
fn take_turns(group: Group, lock: &[AtomicU32]) {
    group.each(|_| {
        while lock[0].swap(1, Relaxed) == 1 {}
        lock[1].fetch_add(1, Relaxed);
        lock[0].store(0, Relaxed);
    });
}

/// Running a failed item again would not find what it found.
#[offload(kernel)]
fn bump_and_check(at: Item, #[row] row: &mut [u32]) {
    row[0] += 1;
    assert!(at.index != 9, "the early check");
    assert!(at.index != 5 || row[0] != 1, "the late check");
}

#[offload(kernel, group = [12, 2])]
fn first_row(group: Group, table: &[u32], #[out] out: &mut u32) {
    for _ in 0..2 {
        group.each(|t| {
            if t.y == 0 && t.x < 9 {
                *out += table[t.x];
            }
        });
    }
}

#[offload(kernel)]
fn triad(a: &f32, b: &f32, #[out] c: &mut f32) {
    *c = a + 3.0 * b;
}

#[offload(kernel)]
fn look_up(table: &[u32], x: &mut u32) {
    *x = table[*x as usize];
}

#[offload(kernel)]
fn locate(at: Item, #[out] place: &mut u32) {
    *place = (at.y * 1000 + at.x) as u32;
}

async fn tracing(spec: &str, lanes: usize) -> Result<Device> {
    let device = Device::open(spec).await?;
    device.set_register(Register::TRACED_LANES, lanes).await?;
    device.count(Counting::Branches).await?;
    Ok(device)
}

async fn only_trace(device: &Device) -> Result<KernelTrace> {
    let [trace] = device.branch_trace().await?.kernels.try_into().expect("one kernel has run");
    Ok(trace)
}

fn figures(branch: &Branch) -> (BranchKind, [u64; 6]) {
    let Branch { kind, visits, divergent, arrived, taken, rounds, longest, .. } = *branch;
    (kind, [visits, divergent, arrived, taken, rounds, longest])
}

#[tokio::test]
async fn each_line_has_its_own_figures() -> Result<()> {
    for spec in ["emu", "sim"] {
        let (device, table) = (tracing(spec, 16).await?, [10, 100]);
        let (mut found, mut expected) = ([0; 64], [0; 64]);
        mixed(&table[..], &mut found[..]).on(&device).await?;
        for (index, x) in expected.iter_mut().enumerate() {
            mixed::local(Item::new(index, [64, 1, 1]), &table, x);
        }
        assert_eq!(found, expected);

        let trace = only_trace(&device).await?;
        assert_eq!((trace.name, trace.width, trace.launches), ("mixed", 16, 1));
        assert!(trace.branches.iter().all(|branch| branch.file == file!()), "{trace}");
        let halved = (1..64u64).map(|n| u64::from(n.ilog2())).sum();
        assert_eq!(
            Vec::from_iter(trace.branches.iter().map(|it| (it.line, figures(it)))),
            [
                // Only the first warp has numbers of different lengths. The second call has no round.
                (HALVE + 4, (BranchKind::Loop, [8, 1, 128, halved, 3 + 4 + 5 + 5, 5])),
                (MIXED + 4, (BranchKind::If, [4, 0, 64, 32, 0, 0])),
                (MIXED + 7, (BranchKind::If, [4, 4, 64, 32, 0, 0])),
                (MIXED + 10, (BranchKind::Loop, [4, 0, 64, 192, 12, 3])),
                (MIXED + 13, (BranchKind::Select, [4, 4, 64, 16, 0, 0])),
            ],
            "{spec}"
        );
        assert_eq!(Vec::from_iter(trace.divergent().map(|it| it.line)), [HALVE + 4, MIXED + 7]);
        let share = device.counters().await?.total().share(Counter::ACTIVE_LANES);
        assert_eq!(share, trace.active_lane_share());
        assert!(share.is_some_and(|share| 0.5 < share && share < 1.0));
        let work = 100.0 * trace.branches[2].lanes as f64 / trace.lanes as f64;
        let row = format!("{}:{}:5  if {work:.1}% 4 100.0% 50.0%", file!(), MIXED + 7);
        let is_row = |line: &str| line.split_whitespace().eq(row.split_whitespace());
        assert!(trace.to_string().lines().any(is_row), "{trace}");
    }
    Ok(())
}

#[tokio::test]
async fn each_line_has_its_work_and_each_loop_its_rounds() -> Result<()> {
    let device = tracing("emu", 16).await?;
    mixed(&[10, 100][..], &mut [0; 64][..]).on(&device).await?;
    let trace = only_trace(&device).await?;
    let [halving, in_half_the_warps, in_all_warps, thrice, select] = &trace.branches[..] else {
        panic!("{trace}")
    };
    // Each of the four warps tests the condition, and the two bodies are alike.
    let body = |branch: &Branch| branch.lanes - 4 * 16;
    assert!(body(in_half_the_warps) > 0, "{trace}");
    assert_eq!(2 * body(in_half_the_warps), body(in_all_warps));
    assert!(halving.lanes > thrice.lanes && select.lanes == 0, "{trace}");
    assert!(trace.branches.iter().map(|it| it.lanes).sum::<u64>() < trace.lanes);

    assert_eq!(thrice.lanes_by_rounds, [(3, 64)].into());
    let halved = [(0, 2 + 64), (1, 2), (2, 4), (3, 8), (4, 16), (5, 32)];
    assert_eq!(halving.lanes_by_rounds, halved.into());
    Ok(())
}

#[tokio::test]
async fn traced_warps_are_those_of_the_compiled_code() -> Result<()> {
    for width in LaneWidth::available() {
        let device = Device::open(format!("emu?cores=1&lanes={}", width.name())).await?;
        // Rows of whole warps, and rows that are shorter than most warps.
        for grid @ [across, down] in [[128, 9], [8, 40]] {
            let [mut compiled, mut traced] = [(); 2].map(|()| vec![0; across * down + 1]);
            for (counting, starts) in
                [(Counting::Work, &mut compiled), (Counting::Branches, &mut traced)]
            {
                device.count(counting).await?;
                find_warps(&mut starts[..]).grid(grid).on(&device).await?;
            }
            assert_eq!(traced, compiled, "{grid:?} on {}", width.name());

            let items = Vec::from_iter(
                (0..across * down).map(|it| (compiled[it] == 1, is_rare(it % across, it / across))),
            );
            let warps = Vec::from_iter(items.chunk_by(|_, (is_first, _)| !is_first));
            // An optimised build has lanes only where they pay.
            assert!((warps[0].len() > 1) == (width.lanes() > 1) || !cfg!(debug_assertions));
            let divergent = warps.iter().filter(|warp| warp.iter().any(|it| it.1 != warp[0].1));
            let Branch { visits, divergent: found, .. } = only_trace(&device).await?.branches[0];
            assert_eq!([visits, found], [warps.len(), divergent.count()].map(|it| it as u64));
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_partial_warp_has_idle_lanes_and_every_byte_is_counted() -> Result<()> {
    let device = tracing("emu", 32).await?;
    let (a, mut c) = (device.zeros(40).await?, device.zeros(40).await?);
    triad(&a, &a, &mut c).await?;
    triad(&a, &a, &mut c).await?;
    let counters = device.counters().await?;
    let total = counters.total();
    assert_eq!(total.share(Counter::ACTIVE_LANES), Some(40.0 / 64.0));
    let bytes = [Counter::BYTES_READ, Counter::BYTES_WRITTEN].map(|counter| total.get(counter));
    assert_eq!(bytes, [Some(2 * 320), Some(2 * 160)]);
    let summary = "triad: 2 launches, warps of 32 lanes, 62.5% active\nno branch and no loop\n";
    assert_eq!(device.branch_trace().await?.to_string(), summary);
    Ok(())
}

#[tokio::test]
async fn a_groups_warps_never_span_its_rows() -> Result<()> {
    let (device, mut out) = (tracing("emu", 8).await?, [0; 24 * 2]);
    first_row(&[1; 9][..], &mut out[..]).grid([24, 2]).on(&device).await?;
    assert_eq!(out.iter().sum::<u32>(), 2 * 9 * 2);
    assert_eq!(
        Vec::from_iter(only_trace(&device).await?.branches.iter().map(figures)),
        [
            // Between phases a group is one lane.
            (BranchKind::Loop, [2, 0, 2, 4, 4, 2]),
            // Two groups go twice through two rows, each of a whole warp and one of four lanes.
            (BranchKind::If, [16, 4, 96, 36, 0, 0]),
        ]
    );
    Ok(())
}

#[tokio::test]
async fn a_traced_launch_fails_as_any_other() -> Result<()> {
    for lanes in [1, 32] {
        let (device, mut x) = (tracing("emu", lanes).await?, [0; 100]);
        (x[41], x[43]) = (7, 8);
        let error = look_up(&[0][..], &mut x[..]).on(&device).await.unwrap_err();
        assert_eq!((error.kind(), error.item()), (ErrorKind::Panicked, Some(41)));
        assert!(error.to_string().contains("the len is 1 but the index is 7"), "{error}");
        assert_eq!(only_trace(&device).await?.launches, 1);
    }
    Ok(())
}

#[tokio::test]
async fn the_lowest_failing_item_is_blamed_without_running_it_again() -> Result<()> {
    let device = tracing("emu", 16).await?;
    let mut rows = device.zeros::<u32>(32).await?;
    let error = bump_and_check(rows.rows_mut(2)).await.unwrap_err();
    assert_eq!(error.item(), Some(5));
    assert!(error.to_string().contains("the late check"), "{error}");
    assert_eq!(only_trace(&device).await?.width, 16);
    Ok(())
}

#[tokio::test]
async fn items_that_wait_for_each_other_are_traced_one_at_a_time() -> Result<()> {
    let (device, mut lock) = (tracing("emu", 32).await?, [0; 2]);
    take_turns(&mut lock[..]).grid([64]).on(&device).await?;
    assert_eq!((lock, only_trace(&device).await?.width), ([0, 64], 1));
    Ok(())
}

#[tokio::test]
async fn the_parts_of_a_pools_launch_are_traced_where_they_run() -> Result<()> {
    let pool = Pool::new([tracing("emu", 16).await?, tracing("emu", 8).await?])?.split_from(2);
    let mut places = vec![0; 50 * 40];
    locate(&mut places[..]).grid([50, 40]).on(&pool).await?;
    assert!(places.iter().zip(0..).all(|(place, index)| *place == index / 50 * 1000 + index % 50));
    let mut items = 0;
    for device in pool.devices() {
        items += device.counters().await?.total().get(Counter::ITEMS).unwrap();
    }
    assert_eq!(items, 2000);
    Ok(())
}
